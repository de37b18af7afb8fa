"""From RF to I/Q and back."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from scipy.fft import next_fast_len

from .acquisition import Channels

_TAPS = 12  # samples that each interpolated value is made from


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


def demodulate(channels: Channels) -> Channels:
    """Turn RF into I/Q at the same sampling rate: mix down, low-pass and double.

    Mixing moves the band at +fc to 0 and its twin at -fc to -2 fc, which sampling folds back to
    some distance from 0. The filter cuts halfway there at most, so RF that was sampled below
    twice its frequency (band-pass sampling) works too. I/Q is returned as it is.
    """
    if np.iscomplexobj(channels.data):
        return channels
    probe, rate = channels.setup.probe, channels.sampling_rate
    band = probe.bandwidth * probe.frequency
    twin = abs(2 * probe.frequency - rate * round(2 * probe.frequency / rate))
    if twin < band:
        raise ValueError(
            f"at {rate / 1e6:g} MHz sampling, the {band / 1e6:g} MHz band around "
            f"{probe.frequency / 1e6:g} MHz folds onto itself and cannot be demodulated"
        )
    samples = channels.data.shape[-1]
    size = next_fast_len(samples + 32)
    low_pass = 1 / (1 + (torch.fft.fftfreq(size, 1 / rate) / min(twin / 2, 1.2 * band)) ** 16)
    carrier, iq = _carrier(channels, -channels.times), np.empty(channels.data.shape, np.complex64)
    for wave, rf in enumerate(channels.data):  # one at a time, which stays in the cache
        spectra = torch.fft.fft(torch.from_numpy(rf.astype(np.float32) * carrier), size)
        iq[wave] = torch.fft.ifft(spectra * (2 * low_pass))[:, :samples].numpy()
    return replace(channels, data=iq)


def modulate(channels: Channels, *, samples_per_cycle: int = 4) -> Channels:
    """Turn I/Q into RF with at least `samples_per_cycle` samples per cycle of the carrier."""
    if not np.iscomplexobj(channels.data):
        raise ValueError("the channel data is real, so it is RF already")
    factor = int(
        np.ceil(samples_per_cycle * channels.setup.probe.frequency / channels.sampling_rate)
    )
    rate, samples = factor * channels.sampling_rate, factor * channels.data.shape[-1]
    carrier = torch.from_numpy(_carrier(channels, channels.start_time + np.arange(samples) / rate))
    rf = np.empty((*channels.data.shape[:2], samples), np.float32)
    for wave, iq in enumerate(channels.data):
        fine = upsample(torch.from_numpy(iq.astype(np.complex64)), factor)
        rf[wave] = fine.mul_(carrier).real.numpy()
    return replace(channels, data=rf, sampling_rate=rate)
