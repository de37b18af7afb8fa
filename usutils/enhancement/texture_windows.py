"""Texture features of the window around every pixel, without building a GLCM for each.

Neighbouring windows share nearly all their pixels, so they can share the work. Autocorrelation and
skewness are made of sums over boxes, and two small boxes add up to a large one. Entropy needs each
window's counts, but when a window moves down, only one row of pairs leaves it and one enters.
This file turns each feature into such sums, and `boxes` adds them up.
"""

import math
import operator
from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy.special import xlogy

from .boxes import box_sum, histogram_sum
from .texture import DIRECTIONS, FEATURES, masked_image, pairs, quantize

MAX_WINDOW = 127
UNIT = 2.0**-36  # n ln n is summed in whole numbers of this, so that no rounding error builds up
# Tiles keep the work in the cache. A side is so many pixels or so many windows, whichever is more.
GLCM_TILE, SKEWNESS_TILE = (300, 20), (140, 5)


def texture_maps(
    image: Any, window: int = 15, levels: int = 32, *, mask: Any = None
) -> dict[str, np.ndarray]:
    """Maps of ``"entropy"``, ``"autocorrelation"`` and ``"skewness"``, each (rows, columns).

    A pixel gets the `texture_features` of the square window centred on it. The first two are NaN
    where a window holds no two neighbouring pixels.

    Parameters
    ----------
    image : (rows, columns) floats in 0..1 or bytes, grey stored as RGB, or a Scan.
    window : its side in pixels, odd, 3 to 127. At an edge of image or mask, the part inside counts.
    levels : the number of grey levels of the GLCM, at most 256.
    mask : pixels outside it, or under a Scan's coloured overlay, change nothing and become NaN.

    Examples
    --------
    >>> stripes = np.tile([0.0, 1.0], (5, 3))
    >>> float(texture_maps(stripes, window=3, levels=2)["autocorrelation"][2, 2])
    2.25
    """
    if operator.index(window) % 2 == 0 or not 3 <= window <= MAX_WINDOW:
        raise ValueError(f"window must be odd and lie in 3..{MAX_WINDOW}, not {window}.")
    window = int(window)
    values, inside = masked_image(image, mask)
    values, padded = np.pad(values, window // 2), np.pad(inside, window // 2)
    grey, maps = quantize(values, levels), np.empty((len(FEATURES), *inside.shape))
    for tile, covered in _tiles(inside.shape, window, *GLCM_TILE):
        maps[:2, *tile] = _glcm_features(grey[covered], padded[covered], window)
    for tile, covered in _tiles(inside.shape, window, *SKEWNESS_TILE):
        maps[2, *tile] = _skewness(values[covered], padded[covered], window)
    maps[:, ~inside] = np.nan
    return dict(zip(FEATURES, maps, strict=True))


def _tiles(shape: tuple, window: int, pixels: int, windows: int) -> Iterator[tuple[tuple, tuple]]:
    """Even tiles of the image, each with the part of the padded image that its windows cover."""
    side = max(pixels, windows * window)
    edges = (np.linspace(0, n, 2 + n // side, dtype=int) for n in shape)
    for (top, bottom), (left, right) in product(*map(pairwise, edges)):
        covered = np.s_[top : bottom + window - 1, left : right + window - 1]
        yield np.s_[top:bottom, left:right], covered


def _glcm_features(grey: np.ndarray, inside: np.ndarray, window: int) -> np.ndarray:
    """Entropy and autocorrelation of every whole window, stacked."""
    shape = np.subtract(grey.shape, window - 1)
    entropy, autocorrelation, directions = np.zeros((3, *shape))
    for down, right in DIRECTIONS.values():
        box = window - abs(down), window - abs(right)  # The pairs of one window fill this box.
        valid = np.logical_and(*pairs(inside, (down, right)))
        i, j = (valid * level for level in pairs(grey + 1, (down, right)))  # 0 outside the mask
        count = box_sum(valid.astype(np.int16), box)
        share = 1 / np.maximum(count, 1)
        entropy += _summed_entropy(i, j, count, box) * share
        autocorrelation += box_sum(i * j, box) * share
        directions += count > 0
    return np.array([entropy, autocorrelation]) / np.where(directions > 0, directions, np.nan)


def _summed_entropy(
    i: np.ndarray, j: np.ndarray, count: np.ndarray, box: tuple[int, int]
) -> np.ndarray:
    """N times the entropy of each box's N = `count` pairs: N ln N - sum n ln n over their bins."""
    low, high = np.minimum(i, j), np.maximum(i, j)
    bins = high * (high - 1) // 2 + low  # numbers the unordered pairs; bin 0 is the outside
    n = np.arange(math.prod(box) + 1)
    n_log_n = np.round(xlogy(n, n) / UNIT).astype(np.int64)
    # Bin 0 holds the rest of the box, so the reversed table takes its term back out of the sum.
    disorder = (n_log_n + n_log_n[::-1]).take(count) - histogram_sum(bins, box, n_log_n)
    # Telling (i, j) from (j, i), as the GLCM does, adds ln 2 for each unequal pair.
    unequal = box_sum((i != j).astype(np.int16), box)
    return disorder * UNIT + np.log(2) * unequal


def _skewness(values: np.ndarray, inside: np.ndarray, window: int) -> np.ndarray:
    """g1 of every whole window. Sums of x, x^2 and x^3 would cancel to noise in smooth regions."""
    moments = np.zeros((4, *values.shape))  # Each pixel starts as a group of one, or of none.
    moments[0], moments[1] = inside, values * inside
    n, _, m2, m3 = box_sum(moments, (window, window), add=_pool_moments)
    spread = m2 * np.sqrt(m2)
    return np.divide(m3 * np.sqrt(n), spread, out=np.zeros_like(m3), where=spread > 0)


def _pool_moments(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Join two groups, each given as (size, mean, summed squared and cubed deviations)."""
    both = size, mean, squares, cubes = a + b  # Right for the size; the others are mended below.
    share_b = b[0] / np.maximum(size, 1)
    share_a, gap = 1 - share_b, b[1] - a[1]
    shift = gap * share_b
    between = a[0] * gap * shift  # The squared deviations that the gap between the means adds.
    np.add(a[1], shift, out=mean)
    squares += between
    cubes += gap * (between * (share_a - share_b) + 3 * (share_a * b[2] - share_b * a[2]))
    return both
