"""Multiplicative speckle noise: adding it, predicting its effect and measuring it."""

import numpy as np
import pywt
from numpy.typing import ArrayLike
from scipy import fft
from skimage.util import view_as_blocks

from .checks import unit_image

MAX_VARIANCE = 1.0
MIN_ADDED = 0.001  # less than this may be no more than the rounding to 8 bits
DARK_TAIL = -0.25  # the skewness of fine detail: about -0.7 in raw speckle, and 0 in added noise
STRONG = 0.3  # such noise swamps any grain and clips the bright half, so all the scan is asked
WHITE_RATIO = 3  # of middling to highest frequencies' energy: 1 in added noise, 4 to 60 in grain
BLOCK = 16  # pixels on each side of the squares in which noise is measured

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

    `image` is (rows, columns). Lone black pixels count as picture, because strong noise makes them.
    """
    lit = np.pad(np.asarray(image) > 0, 1, mode="edge")
    return ~grown(~grown(lit, 1), 1)[1:-1, 1:-1]


def grown(mask: np.ndarray, reach: int) -> np.ndarray:
    """Dilate a boolean mask by a square of `reach` pixels each way. SciPy's is ten times slower."""
    mask = np.pad(mask, reach)
    for _ in range(2 * reach):
        mask = mask[1:] | mask[:-1]
        mask = mask[:, 1:] | mask[:, :-1]
    return mask


def flat_patches(image: np.ndarray, reach: int) -> np.ndarray:
    """Mark the squares of one grey, `reach` pixels each way or larger: they hold no speckle."""
    steps = np.zeros(image.shape, bool)
    down, across = image[1:] != image[:-1], image[:, 1:] != image[:, :-1]
    steps[1:] |= down
    steps[:-1] |= down
    steps[:, 1:] |= across
    steps[:, :-1] |= across
    return grown(~grown(steps, max(reach - 1, 1)), reach)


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
    if min(image.shape) < BLOCK:
        return 0.0
    coarse = image[tuple(slice(n - n % BLOCK) for n in image.shape)]
    for _ in range(level):
        coarse, (_, _, diagonal) = pywt.dwt2(coarse, "db2", mode="periodization")
    energy = np.mean(blocks_of(diagonal, BLOCK >> level) ** 2, axis=(1, 2))
    power, usable = _lit_blocks(image, energy)
    return _matching_variance(power[usable], energy[usable]) if usable.any() else 0.0


def added_variance(image: ArrayLike) -> float | None:
    """Estimate the variance of added speckle, or return None if the scan has only its own grain.

    Added noise is white: it is as strong at the highest frequencies as at middling ones. A
    scanner's grain is wider than a pixel, and has 4 to 60 times less energy there. Only the
    brighter half of the scan is asked, because added noise grows with brightness and grain less so.
    `image` is (rows, columns), 0..1.
    """
    image = unit_image(image)
    if min(image.shape) < BLOCK:
        return None
    blocks = blocks_of(image, BLOCK)
    spectra = fft.dctn(blocks, axes=(1, 2), norm="ortho")
    middle, highest = (np.mean(spectra[:, k, k] ** 2, (1, 2)) for k in (np.s_[6:11], np.s_[11:]))
    power, usable = _lit_blocks(image, highest)
    if not usable.any():
        return None
    bright = usable & (power >= np.median(power[usable]))
    if np.median(middle[bright] / highest[bright]) > WHITE_RATIO:
        return None
    # Raw speckle on pixels as large as its grains is white too, but full of dark holes.
    # Added noise is as often bright as dark, unless it is clipped at white.
    unclipped = np.mean(blocks[bright] == 1) < 0.01
    if unclipped and _fine_skewness(spectra[bright]) < DARK_TAIL:
        return None
    variance = _matching_variance(power[bright], highest[bright])
    if variance > STRONG:
        return estimate_variance(image)
    return variance if variance > MIN_ADDED else None


def _fine_skewness(spectra: np.ndarray) -> float:
    """The median skewness of the fine detail in blocks, given their cosine transforms."""
    frequency = np.add.outer(np.arange(BLOCK), np.arange(BLOCK))
    fine = fft.idctn(spectra * (frequency >= 10), axes=(1, 2), norm="ortho")
    return np.median(np.mean(fine * fine**2, (1, 2)) / np.mean(fine**2, (1, 2)) ** 1.5)


def blocks_of(image: np.ndarray, side: int) -> np.ndarray:
    """Cut into whole squares, row by row: (squares, side, side)."""
    whole = image[tuple(slice(n - n % side) for n in image.shape)]
    return view_as_blocks(whole, (side, side)).reshape(-1, side, side)


def _lit_blocks(image: np.ndarray, energy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's mean square, and whether it is lit, textured and clear of the surround."""
    power = np.mean(blocks_of(image, BLOCK) ** 2, axis=(1, 2))
    inside = blocks_of(scan_mask(image), BLOCK).all(axis=(1, 2))
    return power, inside & (power > 0.03**2) & (energy > 1e-10)


def _matching_variance(power: np.ndarray, energy: np.ndarray) -> float:
    """The variance at which the median block has the noise `energy` that its `power` predicts."""
    candidates = np.geomspace(1e-6, MAX_VARIANCE, 25)
    shortfall = []
    for outcomes in map(speckle_outcomes, candidates):
        expected = np.interp(power, np.mean(outcomes**2, axis=1), outcomes.var(axis=1))
        shortfall.append(np.log(np.median(expected / energy)))
    return float(np.exp(np.interp(0, shortfall, np.log(candidates))))
