"""The homomorphic wavelet filter: take the log, shrink the wavelet details, undo the log."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from .checks import unit_image
from .speckle import BRIGHTNESS, scan_mask, speckle_outcomes
from .wavelets import band_responses

WINDOWS = (9, 11, 17, 25, 41, 65)  # pixels over which a band's energy is averaged, by level
MARGIN = 20  # mirrored pixels that keep the FFT from joining opposite sides


@dataclass(frozen=True)
class Mode:
    """One setting of the filter.

    Attributes
    ----------
    wavelet : name of an orthogonal wavelet of PyWavelets
    strengths : one number for each level, finest first. A band is erased wherever its local
        energy is below this many times the noise's, so 0 leaves the level alone.
    horizontal : multiplies the strengths in the bands of horizontal edges. Tissue layers lie
        across the beam, so these bands hold most of a scan's detail and deserve a lighter hand.
    """

    wavelet: str
    strengths: tuple[float, ...]
    horizontal: float = 1.0

    def __post_init__(self) -> None:
        signs = [value >= 0 for value in (*self.strengths, self.horizontal)]
        if not 1 <= len(self.strengths) <= len(WINDOWS) or not all(signs):
            raise ValueError(f"a mode has 1 to {len(WINDOWS)} strengths, none negative: {self}")

    def strength(self, level: int, direction: str) -> float:
        """The strength in one band."""
        return self.strengths[level - 1] * (self.horizontal if direction == "horizontal" else 1)


LIGHT, MEDIUM = (2.6, 1.5, 1.3, 1.0), (5.5, 2.6, 1.7, 1.4, 1.0)
STRONG, HEAVY = (10.0, 5.0, 2.0, 1.5, 1.2), (10.0, 10.0, 4.0, 1.7, 1.2)

#: How hard the fine levels are shrunk, and how much the horizontal bands are spared.
MODES = {
    "light-even": Mode("sym4", LIGHT, 0.85),
    "light-layers": Mode("sym4", LIGHT, 0.6),
    "light-streaks": Mode("sym4", LIGHT, 0.42),
    "medium-even": Mode("sym4", MEDIUM, 0.65),
    "medium-layers": Mode("sym4", MEDIUM, 0.45),
    "medium-streaks": Mode("sym4", MEDIUM, 0.3),
    "strong-even": Mode("sym4", STRONG, 0.45),
    "strong-layers": Mode("sym4", STRONG, 0.3),
    "strong-streaks": Mode("sym4", STRONG, 0.2),
    "heavy-even": Mode("sym4", HEAVY, 0.5),
    "heavy-layers": Mode("sym4", HEAVY, 0.32),
    "heavy-streaks": Mode("sym4", HEAVY, 0.2),
}
DEFAULT_MODE = "medium-layers"
GRAIN_MODE = Mode("sym4", (4.0, 1.6, 0.25))  # the coarser a band, the more of it is anatomy


def wavelet_filter(
    image: ArrayLike, variance: float | None, mode: Mode | str | None = None, *, offset: float = 1
) -> np.ndarray:
    """Remove speckle by shrinking the stationary wavelet details of ``log(image + offset)``.

    Parameters
    ----------
    image : (rows, columns), 0..1
    variance : that of the added speckle. None reduces the scan's own grain instead, whose energy
        is measured in each band.
    mode : a `Mode`, or the name of one in `MODES`. By default `DEFAULT_MODE` for added speckle
        and `GRAIN_MODE` for the scan's own grain.
    offset : keeps the log finite at black. Small values give dark outliers great weight.

    Returns
    -------
    float32 (rows, columns), 0..1. The black surround stays black.
    """
    if mode is None:
        mode = GRAIN_MODE if variance is None else DEFAULT_MODE
    return apply_modes(image, variance, [mode], offset=offset)[0]


def apply_modes(
    image: ArrayLike, variance: float | None, modes: Sequence[Mode | str], *, offset: float = 1
) -> list[np.ndarray]:
    """Run `wavelet_filter` in several `modes`, which share the log and the transform."""
    image, chosen = unit_image(image), [as_mode(mode) for mode in modes]
    if not offset > 0:
        raise ValueError(f"offset must be positive, got {offset}")
    log_outcomes = np.log(speckle_outcomes(variance or 0) + offset)
    log_mean, log_variance = log_outcomes.mean(axis=1), log_outcomes.var(axis=1)
    if variance == 0 or np.ptp(image) < 1e-6:
        return [image.copy() for _ in chosen]

    inside = scan_mask(image)
    log = np.log(image + np.float32(offset))
    log = np.where(inside, log, _mean_inside(log, inside, 17))  # the sector's rim is no edge
    smooth = ndimage.uniform_filter(log, 7)
    if variance is None:
        brightness = _mean_inside(image, inside, 15)
        tissue = inside & (brightness >= brightness[inside].mean() / 2)
        noise = np.minimum(brightness / np.median(brightness[tissue]), 1)  # fluid has less grain
    else:
        tissue, noise = None, np.interp(smooth, log_mean, log_variance).astype(np.float32)

    results = []
    for filtered in shrink(log, noise, chosen, tissue):
        result = np.exp(filtered) - np.float32(offset)
        if variance is not None:
            # Averaging logs gives the mean of the log, so look up which brightness has that mean.
            # Where no noise was averaged away (text, flat banners) there is no bias to mend.
            unbiased = np.interp(filtered, log_mean, BRIGHTNESS).astype(np.float32)
            removed = ndimage.uniform_filter((log - filtered) ** 2, 15)
            result += np.clip(1.25 * removed / (noise + 1e-12), 0, 1) * (unbiased - result)
        results.append(np.clip(result, 0, 1) * inside)
    return results


def shrink(
    log: np.ndarray, noise: np.ndarray, modes: Sequence[Mode], tissue: np.ndarray | None = None
) -> list[np.ndarray]:
    """Scale each detail by ``max(0, 1 - strength * noise / local energy)``, once for each mode.

    `noise` is each pixel's variance. With a mask of `tissue` it is a relative weight instead, and
    a band's median energy in that tissue gives the scale.
    """
    shape = tuple(fft.next_fast_len(n + 2 * MARGIN, real=True) for n in log.shape)
    padding = [(MARGIN, full - n - MARGIN) for full, n in zip(shape, log.shape, strict=True)]
    picture = tuple(slice(MARGIN, MARGIN + n) for n in log.shape)
    spectrum = fft.rfft2(np.pad(log, padding, "symmetric"))
    noise = ndimage.uniform_filter(np.pad(noise, padding, "symmetric"), WINDOWS[0])

    spectra = [spectrum.copy() for _ in modes]
    for wavelet in {mode.wavelet for mode in modes}:
        depth = max(len(mode.strengths) for mode in modes if mode.wavelet == wavelet)
        for level, direction, response in band_responses(wavelet, depth, shape):
            band = fft.irfft2(spectrum * response, shape)
            energy = np.maximum(ndimage.uniform_filter(band**2, WINDOWS[level - 1]), 1e-14)
            if tissue is None:
                share = noise / 4**level / energy
            else:
                share = noise * np.median(energy[picture][tissue]) / energy
            for mode, kept in zip(modes, spectra, strict=True):
                if mode.wavelet == wavelet and level <= len(mode.strengths):
                    removed = band * np.minimum(mode.strength(level, direction) * share, 1)
                    kept -= fft.rfft2(removed) * response.conj()
    return [fft.irfft2(kept, shape)[picture] for kept in spectra]


def for_grain(name: str) -> Mode:
    """Carry one of the `MODES`, which are made for added noise, over to a scan's own grain.

    The result differs from `GRAIN_MODE` by the factors by which it differs from `DEFAULT_MODE`.
    """
    mode, usual = as_mode(name), MODES[DEFAULT_MODE]
    levels = zip(GRAIN_MODE.strengths, mode.strengths, usual.strengths, strict=False)
    strengths = tuple(grain * (chosen / default) for grain, chosen, default in levels)
    return Mode(mode.wavelet, strengths, mode.horizontal / usual.horizontal)


def as_mode(mode: Mode | str) -> Mode:
    """Look up a mode by name, or pass one through."""
    if isinstance(mode, Mode):
        return mode
    if mode not in MODES:
        raise ValueError(f"unknown mode {mode!r}; choose from {', '.join(MODES)}")
    return MODES[mode]


def _mean_inside(values: np.ndarray, inside: np.ndarray, window: int) -> np.ndarray:
    """Average over the pixels of each window that are inside; far outside, over all of them."""
    weights = inside.astype(np.float32)
    total = ndimage.uniform_filter(values * weights, window) + 1e-3 * values[inside].mean()
    return total / (ndimage.uniform_filter(weights, window) + 1e-3)
