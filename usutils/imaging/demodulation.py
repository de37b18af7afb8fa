"""From RF to I/Q and back."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import fft, ndimage

from ..torch_state import torch_defaults
from . import _checks
from .recording import Channels

_TAPS = 12  # samples that each interpolated value is made from
_FLAT = 0.85  # the share of the low-pass filter's width that it leaves untouched
_FADE = 8  # how slowly a recording's ends fade, in beats between drift and the filter's edge


def upsample(iq: torch.Tensor, factor: int) -> torch.Tensor:
    """Put `factor` samples in place of each one along the last axis, with a windowed sinc."""
    padded = torch.nn.functional.pad(iq, (_TAPS // 2 - 1, _TAPS // 2))
    neighbours = padded.unfold(-1, _TAPS, 1).reshape(-1, _TAPS)
    return (neighbours @ _sinc_weights(factor).to(iq.device)).reshape(*iq.shape[:-1], -1)


@cache
def _sinc_weights(factor: int) -> torch.Tensor:
    """(taps, factor) weight of each neighbour for each new position."""
    distance = np.arange(1 - _TAPS // 2, 1 + _TAPS // 2)[:, None] - np.arange(factor) / factor
    kaiser = np.i0(6 * np.sqrt(1 - (2 * distance / _TAPS) ** 2)) / np.i0(6)
    return torch.tensor(np.sinc(distance) * kaiser, dtype=torch.complex64)


def _carrier(channels: Channels, times: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * channels.setup.probe.frequency * times).astype(np.complex64)


def _folded(frequency: float, rate: float) -> float:
    """How far from 0 a frequency appears, once sampled at `rate`."""
    return abs(frequency - rate * round(frequency / rate))


def demodulate(channels: Channels) -> Channels:
    """Turn RF `channels` into I/Q at the same sampling rate: mix down, low-pass and double.

    Mixing moves the band at +fc to 0, any offset or slow drift to -fc, and the band's twin to
    -2 fc. Sampling folds those back to some distance from 0, and the filter stops short of both,
    so RF that was sampled below twice its frequency (band-pass sampling) works too. I/Q is
    returned as it is.
    """
    if np.iscomplexobj(channels.data):
        return channels
    probe, rate = channels.setup.probe, channels.sampling_rate
    band = probe.bandwidth * probe.frequency
    drift, twin = _folded(probe.frequency, rate), _folded(2 * probe.frequency, rate)
    if twin < band:
        raise ValueError(
            f"at {rate / 1e6:g} MHz sampling, the {band / 1e6:g} MHz band around "
            f"{probe.frequency / 1e6:g} MHz folds onto itself and cannot be demodulated"
        )
    # A probe's response ends 0.85 bands from its centre. Leave some room, where there is any.
    width = np.clip(0.75 * probe.frequency, 0.85 * band, 1.1 * band)
    width = min(width, 0.9 * drift, twin / (1 + _FLAT))

    # Where drift or ring-down is cut off by the recording's end, the step has every frequency.
    # So each end is continued by its point reflection, and faded out slowly.
    samples, extra = channels.data.shape[-1], int(_FADE * rate / (drift - width))
    position = np.arange(-extra, samples + extra)
    fade = _rise(np.minimum(position + extra, samples + extra - 1 - position) / extra)
    size = fft.next_fast_len(len(position))
    low_pass = 2 * _rise((1 - np.abs(fft.fftfreq(size, 1 / rate)) / width) / (1 - _FLAT))
    iq = np.empty(channels.data.shape, np.complex64)
    for wave, start in enumerate(channels.start_times):  # one at a time, which stays in the cache
        rf = channels.data[wave] - channels.data[wave].mean(axis=1, keepdims=True, dtype=float)
        rf = np.pad(rf.astype(np.float32), ((0, 0), (extra, extra)), "reflect", reflect_type="odd")
        spectra = fft.fft(rf * (fade * _carrier(channels, -start - position / rate)), size)
        iq[wave] = fft.ifft(spectra * low_pass, overwrite_x=True)[:, extra : extra + samples]
    return replace(channels, data=iq)


def _rise(u: np.ndarray) -> np.ndarray:
    """A raised cosine, from 0 where u <= 0 to 1 where u >= 1."""
    return np.sin(np.pi / 2 * u.clip(0, 1), dtype=np.float32) ** 2


def centre_frequency(rf: ArrayLike, sampling_rate: float, pitch: float) -> float:
    """Guess a probe's centre frequency, in hertz, as the middle of its echoes' spectrum.

    Offsets, drift, ring-down and narrow lines of interference are left out.

    Parameters
    ----------
    rf : (..., samples) real RF, sampled at more than twice its highest frequency.
    sampling_rate : in hertz.
    pitch : of the array, in metres. No array has elements closer than a quarter of its
        wavelength, so what lies below that frequency is not an echo.
    """
    signals = _checks.finite("rf", rf)
    _checks.between("pitch", pitch, 1e-5, 5e-3, "metres")
    _checks.between("sampling_rate", sampling_rate, 1e5, 1e9, "hertz")
    if np.iscomplexobj(signals):
        raise ValueError("I/Q no longer shows its centre frequency: use the one it was mixed by")
    signals = signals.reshape(-1, signals.shape[-1])
    signals = signals[:: 1 + len(signals) // 256].astype(float)  # a few hundred are plenty
    samples = signals.shape[1]
    window = _rise(np.minimum(np.arange(samples), np.arange(samples)[::-1]) / (samples / 4))
    power = np.abs(fft.rfft((signals - signals.mean(axis=1, keepdims=True)) * window)) ** 2
    frequencies = fft.rfftfreq(samples, 1 / sampling_rate)
    lowest = 1540 / (4 * pitch)
    line = 2 * int(lowest / 4 * samples / sampling_rate) + 1  # bins: narrower than any probe's band
    power = ndimage.median_filter(power.sum(axis=0), line) * (frequencies > lowest)
    if not power.any():
        raise ValueError(f"the RF holds no echoes above {lowest / 1e6:.2g} MHz")
    # Of the humps that reach a tenth of the highest, the band is the one with most power.
    power = (power - power.max() / 10).clip(0)
    humps = ndimage.label(power)[0]
    band = humps == np.bincount(humps, power).argmax()
    return float(np.average(frequencies[band], weights=power[band]))


@torch_defaults()
def modulate(channels: Channels, *, samples_per_cycle: int = 4) -> Channels:
    """Turn I/Q `channels` into RF with at least `samples_per_cycle` samples per carrier cycle."""
    if not np.iscomplexobj(channels.data):
        raise ValueError("the channel data is real, so it is RF already")
    wanted = samples_per_cycle * channels.setup.probe.frequency
    factor = int(np.ceil(wanted / channels.sampling_rate))
    rate, samples = factor * channels.sampling_rate, factor * channels.data.shape[-1]
    times = channels.start_times[:, None] + np.arange(samples) / rate
    carriers = torch.from_numpy(_carrier(channels, times))
    rf = np.empty((*channels.data.shape[:2], samples), np.float32)
    for wave, iq in enumerate(channels.data):
        fine = upsample(torch.from_numpy(iq.astype(np.complex64)), factor)
        rf[wave] = fine.mul_(carriers[wave]).real.numpy()
    return replace(channels, data=rf, sampling_rate=rate)
