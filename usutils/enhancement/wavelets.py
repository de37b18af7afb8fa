"""The stationary wavelet transform, as a bank of frequency responses.

`pywt.swt2` gives the same bands. By FFT they take a fraction of the time, the image may have any
size, and only one band is in memory at once.
"""

from collections.abc import Iterator

import numpy as np
import pywt
from scipy import fft


def band_responses(
    wavelet: str, levels: int, shape: tuple[int, ...]
) -> Iterator[tuple[int, str, np.ndarray]]:
    """Yield the level, direction and frequency response of each detail band, finest first.

    With ``spectrum = rfft2(image)``, a band is ``irfft2(spectrum * response)``, and its share of
    the spectrum is ``rfft2(band) * response.conj()``. Each level has three bands: horizontal,
    vertical and diagonal. White noise of variance v has variance ``v / 4**level`` in each.

    Parameters
    ----------
    wavelet : name of an orthogonal wavelet of PyWavelets, such as "haar", "db2" or "sym4"
    levels : depth of the transform; level 1 is the finest
    shape : (rows, columns) of the image
    """
    bank = pywt.Wavelet(wavelet)
    if not bank.orthogonal:
        raise ValueError(f"the wavelet must be orthogonal, like 'sym4'; {wavelet!r} is not")
    down = _octaves(bank, levels, fft.fftfreq(shape[0]))
    across = _octaves(bank, levels, fft.rfftfreq(shape[1]))
    for level, ((low_y, high_y), (low_x, high_x)) in enumerate(zip(down, across, strict=True), 1):
        yield level, "horizontal", np.outer(high_y, low_x)
        yield level, "vertical", np.outer(low_y, high_x)
        yield level, "diagonal", np.outer(high_y, high_x)


def _octaves(
    bank: pywt.Wavelet, levels: int, frequencies: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Split the remaining low frequencies in two, again and again, along one axis."""

    def response(taps: list[float], spacing: int) -> np.ndarray:
        positions = spacing * np.arange(len(taps))
        # Centred, so that the bands line up with the image.
        positions -= round(float(positions @ np.square(taps)))
        return np.exp(-2j * np.pi * np.outer(frequencies, positions)) @ taps / np.sqrt(2)

    low = np.ones(len(frequencies))
    for spacing in (2**level for level in range(levels)):
        low, high = low * response(bank.dec_lo, spacing), low * response(bank.dec_hi, spacing)
        yield low.astype(np.complex64), high.astype(np.complex64)
