"""Texture: the grey-level co-occurrence matrix (GLCM) and the features that are read from it.

Haralick, Shanmugam and Dinstein, "Textural features for image classification", 1973.
"""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from .checks import as_array, as_mask, unit_image, unit_values

#: Haralick's four directions, in degrees, as (rows down, columns right).
DIRECTIONS = {0: (0, 1), 45: (-1, 1), 90: (-1, 0), 135: (-1, -1)}
FEATURES = ("entropy", "autocorrelation", "skewness")  # the three that the DBN's paper uses
MAX_LEVELS = 256


def quantize(image: ArrayLike, levels: int = 32) -> np.ndarray:
    """Turn brightness (0..1, or bytes) into the integers 0..levels-1; white joins the top level.

    >>> quantize([0.0, 0.24, 0.25, 1.0], levels=4).tolist()
    [0, 0, 1, 3]
    """
    _check_levels(levels)
    values = unit_values(as_array(image), dtype=float)
    return np.minimum((values * levels).astype(np.int32), levels - 1)


def glcm(
    image: ArrayLike,
    offset: tuple[int, int] = (0, 1),
    levels: int = 32,
    *,
    mask: ArrayLike | None = None,
) -> np.ndarray:
    """Count how often each two grey levels lie `offset` apart.

    Parameters
    ----------
    image : (rows, columns) integers in 0..levels-1: see `quantize`.
    offset : (rows down, columns right), in whole pixels. `DIRECTIONS` holds Haralick's four.
    levels : the number of grey levels, at most 256.
    mask : (rows, columns). A pair counts only if both of its pixels are inside.

    Returns
    -------
    int64 (levels, levels), symmetric because each pair is counted once in each order.

    Examples
    --------
    >>> glcm([[0, 0, 1], [0, 1, 1]], offset=(0, 1), levels=2).tolist()
    [[2, 2], [2, 2]]
    """
    _check_levels(levels)
    grey = as_array(image)
    if grey.ndim != 2:
        raise ValueError(f"Expected a grey image (rows, columns), not shape {grey.shape}.")
    if grey.dtype.kind not in "biu":
        raise TypeError(f"glcm needs integer levels, not {grey.dtype}. Call quantize(image) first.")
    inside = as_mask(mask, grey.shape)
    grey = grey * inside
    if grey.min() < 0 or grey.max() >= levels:
        raise ValueError(f"Levels must lie in 0..{levels - 1}, not {grey.min()}..{grey.max()}.")
    if len(offset) != 2 or any(step != int(step) for step in offset):
        raise ValueError(f"offset must be two whole numbers of pixels, not {offset}.")

    first, second = pairs(grey.astype(np.int32, copy=False), offset)
    cells = (first * levels + second)[np.logical_and(*pairs(inside, offset))]
    counts = np.bincount(cells, minlength=int(levels) ** 2).reshape(levels, levels)
    return counts + counts.T


def entropy(counts: ArrayLike) -> float:
    """The entropy -sum p ln p of a GLCM, in nats: 0 for a flat image, 2 ln(levels) at most.

    >>> round(entropy([[1, 1], [1, 1]]), 4)  # ln 4
    1.3863
    """
    return float(entr(_probabilities(counts)).sum())


def autocorrelation(counts: ArrayLike) -> float:
    """The mean product sum i j p(i, j) of a GLCM, with the levels numbered from 1.

    >>> autocorrelation([[1, 0], [0, 1]])  # (1 * 1 + 2 * 2) / 2
    2.5
    """
    p = _probabilities(counts)
    level = np.arange(1, len(p) + 1)
    return float(level @ p @ level)


def haralick_features(counts: ArrayLike) -> dict[str, float]:
    """The contrast, homogeneity, energy and correlation of a GLCM, as scikit-image defines them.

    `counts` is from `glcm`. Where all pairs have one level, the correlation, 0 / 0, is given as 1.

    >>> haralick_features([[1, 1], [1, 1]])
    {'contrast': 0.5, 'homogeneity': 0.75, 'energy': 0.5, 'correlation': 0.0}
    """
    p = _probabilities(counts)
    i, j = np.indices(p.shape)
    di, dj = i - np.sum(p * i), j - np.sum(p * j)
    spread = np.sqrt(np.sum(p * di**2) * np.sum(p * dj**2))
    return {
        "contrast": float(np.sum(p * (i - j) ** 2)),
        "homogeneity": float(np.sum(p / (1 + (i - j) ** 2))),
        "energy": float(np.sqrt(np.sum(p**2))),
        "correlation": float(np.sum(p * di * dj) / spread) if spread > 0 else 1.0,
    }


def skewness(values: ArrayLike, *, adjusted: bool = False) -> float:
    """The skewness g1 = m3 / m2^1.5 of all the values, or 0 if they are all equal.

    With `adjusted`, the small-sample form G1 = g1 sqrt(n (n - 1)) / (n - 2).

    >>> round(skewness([1, 2, 3, 4, 10]), 4), round(skewness([1, 2, 3, 4, 10], adjusted=True), 4)
    (1.1384, 1.6971)
    """
    x = np.asarray(values).astype(float).ravel()
    n, needed = x.size, 3 if adjusted else 1
    if n < needed or not np.isfinite(x).all():
        raise ValueError(f"Skewness needs at least {needed} value(s), all of them finite.")
    x -= x[0]  # Equal values become exact zeros, which subtracting a rounded mean would not give.
    x -= x.mean()
    squares = x * x
    m2, m3 = squares.mean(), (squares * x).mean()
    g1 = m3 / m2**1.5 if m2 > 0 else 0.0
    return float(g1 * np.sqrt(n * (n - 1.0)) / (n - 2) if adjusted else g1)


def texture_features(
    image: Any, *, mask: ArrayLike | None = None, levels: int = 32, haralick: bool = False
) -> dict[str, float]:
    """Describe a whole image, or a region of it, by three numbers, or by seven.

    They are the ``"entropy"`` and ``"autocorrelation"`` of the GLCM, averaged over those of the
    four directions that have a pair, and the ``"skewness"`` g1 of the unquantised brightness.

    Parameters
    ----------
    image : (rows, columns) floats in 0..1 or bytes, grey stored as RGB, or a Scan, whose coloured
        overlay, such as Doppler flow and calipers, is left out.
    mask : (rows, columns). Pixels outside it, such as a sector's black surround, change nothing.
    levels : the number of grey levels of the GLCM.
    haralick : add ``"contrast"``, ``"homogeneity"``, ``"energy"`` and ``"correlation"``.
    """
    values, inside = masked_image(image, mask)
    grey = quantize(values, levels)
    matrices = [glcm(grey, offset, levels, mask=inside) for offset in DIRECTIONS.values()]
    matrices = [counts for counts in matrices if counts.any()]
    if not matrices:
        raise ValueError("Texture needs two neighbouring pixels; the image or its mask has none.")
    features = {
        "entropy": float(np.mean([entropy(counts) for counts in matrices])),
        "autocorrelation": float(np.mean([autocorrelation(counts) for counts in matrices])),
        "skewness": skewness(values[inside]),
    }
    if haralick:
        each = [haralick_features(counts) for counts in matrices]
        features |= {name: float(np.mean([one[name] for one in each])) for name in each[0]}
    return features


def pairs(image: np.ndarray, offset: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Two views of one shape: every pixel that has a neighbour at `offset`, and that neighbour."""

    def overlap(step: int, size: int) -> slice:
        return slice(max(-step, 0), max(size - step, 0))

    (rows, columns), (down, right) = image.shape, map(int, offset)
    return (
        image[overlap(down, rows), overlap(right, columns)],
        image[overlap(-down, rows), overlap(-right, columns)],
    )


def masked_image(image: Any, mask: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The brightness in 0..1, and where it counts: inside the mask, and under no Scan's overlay."""
    values = as_array(image)
    inside = as_mask(mask, values.shape[:2]) & ~getattr(image, "overlay", np.False_)
    if not inside.any():
        raise ValueError("A coloured overlay covers all of the mask, so no tissue is left.")
    if values.ndim == 2 and values.dtype.kind == "f":
        values = np.where(inside, values, 0)  # What lies outside may be anything, even NaN.
    return unit_image(values, dtype=float), inside


def _check_levels(levels: int) -> None:
    if not 1 <= operator.index(levels) <= MAX_LEVELS:
        raise ValueError(f"levels must lie in 1..{MAX_LEVELS}, not {levels}.")


def _probabilities(counts: ArrayLike) -> np.ndarray:
    p = np.asarray(counts).astype(float)
    if p.ndim != 2 or p.shape[0] != p.shape[1]:
        raise ValueError(f"Expected a GLCM (levels, levels), not shape {p.shape}.")
    if not (p.min() >= 0 and p.sum() > 0):
        raise ValueError("A GLCM needs at least one pair, and no negative counts.")
    return p / p.sum()
