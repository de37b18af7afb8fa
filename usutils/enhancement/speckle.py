"""Multiplicative speckle noise: adding it, predicting its effect and measuring it."""

import numpy as np
import pywt
from numpy.typing import ArrayLike

from .checks import unit_image

MAX_VARIANCE = 1.0

# Finer near black, where a logarithm bends most.
BRIGHTNESS = np.linspace(0, 1, 64) ** 2


def add_speckle(
    image: ArrayLike, variance: float, *, seed: int | np.random.Generator | None = None
) -> np.ndarray:
    """Return ``image * (1 + n)``, clipped to 0..1, with n uniform, white and of zero mean.

    This is MATLAB's speckle, which the DBN paper adds. The speckle that a scanner makes is
    not white: its grains are several pixels wide.

    Parameters
    ----------
    image : (rows, columns), 0..1
    variance : variance of n, 0..1
    seed : seed or generator of the noise
    """
    image = unit_image(image)
    uniform = np.random.default_rng(seed).uniform(-1, 1, image.shape)
    return _speckled(image, variance, uniform).astype(np.float32)


def speckle_outcomes(variance: float) -> np.ndarray:
    """Tabulate what the noise makes of each of the 64 grey values in `BRIGHTNESS`.

    Row i holds 128 equally likely outcomes, so a mean along it is an expectation.
    """
    return _speckled(BRIGHTNESS[:, None], variance, np.linspace(-1, 1, 257)[1::2])


def check_variance(variance: float) -> None:
    """Refuse a variance that added speckle cannot have, such as a percentage."""
    if not 0 <= variance <= MAX_VARIANCE:
        raise ValueError(
            f"variance must be between 0 and {MAX_VARIANCE:g} (10 % is 0.1), got {variance}"
        )


def _speckled(image: np.ndarray, variance: float, uniform: np.ndarray) -> np.ndarray:
    check_variance(variance)
    return np.clip(image * (1 + np.sqrt(3 * variance) * uniform), 0, 1)


def scan_mask(image: ArrayLike) -> np.ndarray:
    """Mark the pixels that hold a picture: all but the patches of pure black, 3 x 3 or larger.

    Lone black pixels count as picture, because strong noise makes them.
    """
    lit = np.pad(np.asarray(image) > 0, 2, mode="edge")
    for combine in (np.logical_or, np.logical_and):  # a closing; ten times faster than SciPy's
        lit = combine(combine(lit[:-2], lit[1:-1]), lit[2:])
        lit = combine(combine(lit[:, :-2], lit[:, 1:-1]), lit[:, 2:])
    return lit


def estimate_variance(image: ArrayLike, *, level: int = 1) -> float:
    """Estimate the variance of added speckle from the diagonal wavelet details.

    Anatomy leaves little in the finest diagonal band. Each 16 x 16 block compares its energy
    there with what noise would give at its brightness, clipping included. The answer is the
    variance at which the median block agrees.

    Parameters
    ----------
    image : (rows, columns), 0..1
    level : 1 to 3, the band to look at. White noise gives the same answer at every level.

    Returns
    -------
    The variance, or 0 if no block is both lit and textured.
    """
    image = unit_image(image)
    rows, columns = image.shape[0] // 16, image.shape[1] // 16
    if not rows or not columns:
        return 0.0
    image = image[: 16 * rows, : 16 * columns]

    def block_means(values: np.ndarray) -> np.ndarray:
        return values.reshape(rows, len(values) // rows, columns, -1).mean(axis=(1, 3))

    coarse = image
    for _ in range(level):
        coarse, (_, _, diagonal) = pywt.dwt2(coarse, "db2", mode="periodization")
    power, energy = block_means(image**2), block_means(diagonal**2)
    usable = (block_means(scan_mask(image)) == 1) & (power > 0.03**2) & (energy > 1e-10)
    if not usable.any():
        return 0.0
    candidates = np.geomspace(1e-6, MAX_VARIANCE, 25)
    shortfall = []
    for outcomes in map(speckle_outcomes, candidates):
        expected = np.interp(power[usable], np.mean(outcomes**2, axis=1), outcomes.var(axis=1))
        shortfall.append(np.log(np.median(expected / energy[usable])))
    return float(np.exp(np.interp(0, shortfall, np.log(candidates))))


def added_variance(image: ArrayLike) -> float | None:
    """Estimate the variance of added speckle, or return None if the scan has only its own grain.

    Added noise is white, so wavelet levels 1 and 2 hold about as much of it. A scanner's grain is
    wider than a pixel: level 2 holds several times more, and level 1 almost none.
    """
    finest = estimate_variance(image)
    white = finest > 0.008 or estimate_variance(image, level=2) < 3 * finest
    return finest if white else None
