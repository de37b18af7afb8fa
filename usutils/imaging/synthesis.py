"""Waves that were never sent, made from the echoes of those that were.

Echoes are linear in what the elements send. So if a weighted sum of the recorded transmits' firings
equals the firing of a wanted wave, the same sum of their echoes is that wave's echo. A delay is a
phase at each frequency, which leaves one small least-squares problem per frequency.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import fft

from ..torch_state import torch_defaults
from . import _checks
from .acquisition import Probe, Setup
from .beamforming import phasor
from .demodulation import demodulate
from .recording import Channels

_FREQUENCIES_AT_ONCE = 32  # bounds the memory


@dataclass(eq=False)
class Transmits:
    """A recording of transmits of any kind, such as focused beams or one element at a time.

    Parameters
    ----------
    data : (transmits, elements, samples) RF or I/Q, as in `Channels`.
    probe : the array.
    sampling_rate : in hertz.
    delays : (transmits, elements) times at which the elements fired, in seconds, and NaN where one
        did not. By default a full matrix: in transmit i, element i fired alone at time zero.
    start_time : time of the first sample on the clock of `delays`; one for all, or (transmits,).
    """

    data: np.ndarray
    probe: Probe
    sampling_rate: float
    delays: np.ndarray | None = None
    start_time: float | np.ndarray = 0.0


@torch_defaults()
def synthesise(transmits: Transmits, setup: Setup, *, damping: float = 0.02) -> Channels:
    """The I/Q that the waves of `setup` would have given, at about two samples per cycle.

    The scene must have held still. Focused beams can only add up to waves that lie within the
    angles they contain: up to about arctan(1 / 2F) for a transmit f-number F.

    Parameters
    ----------
    transmits : what was recorded.
    setup : the wanted waves, on the same probe.
    damping : what the transmits sent with less than this share of their greatest power is let
        fade, and not amplified with its noise. A full matrix needs none, and gets none.
    """
    if transmits.probe != setup.probe:
        raise ValueError("the setup must have the probe that recorded the transmits")
    _checks.between("damping", damping, 1e-5, 1, "shares of the greatest power")
    delays, rate = _firing_times(transmits), transmits.sampling_rate
    stand_in = Setup(setup.probe, np.zeros(len(delays)))  # demodulating needs only the probe
    recorded = Channels(transmits.data, stand_in, rate, transmits.start_time)

    # The new echoes come earlier or later than the old, by as much as the firing times differ.
    wanted, starts = setup.delays(), recorded.start_times
    since_firing = starts[:, None] - delays
    new_rate = 2 * setup.probe.frequency
    first = np.floor((wanted.min() + np.nanmin(since_firing)) * new_rate) / new_rate
    longer = wanted.max() + np.nanmax(since_firing) - first
    size = fft.next_fast_len(recorded.data.shape[-1] + int(np.ceil(longer * rate)), real=True)
    new_size = round(size * new_rate / rate)
    kept = min(size, new_size)
    bins = np.arange(-(kept // 2), (kept + 1) // 2)
    heard = np.empty((len(bins), *delays.shape), np.complex64)  # (frequencies, transmits, elements)
    for n, start in enumerate(starts):
        spectrum = fft.fft(demodulate(recorded.select(n)).data[0], size)[:, bins]
        heard[:, n] = (spectrum * np.exp(2j * np.pi * bins * rate / size * (first - start))).T

    spectra = np.zeros((*wanted.shape, new_size), np.complex64)
    for part in np.array_split(np.arange(len(bins)), 1 + len(bins) // _FREQUENCIES_AT_ONCE):
        frequencies = setup.probe.frequency + bins[part] * rate / size
        shares = _firing(frequencies, wanted, setup.weights())  # (frequencies, waves, elements)
        if transmits.delays is not None:  # solve shares @ sent = the wanted firing
            sent = _firing(frequencies, np.nan_to_num(delays), np.isfinite(delays))
            gram = sent @ sent.mH
            floor = damping * torch.linalg.eigvalsh(gram)[:, -1, None, None]
            gram += floor * torch.eye(len(delays))
            shares = torch.linalg.solve(gram, shares @ sent.mH, left=False)
        spectra[..., bins[part]] = (shares @ torch.from_numpy(heard[part])).permute(1, 2, 0).numpy()
    return Channels(fft.ifft(spectra) * (new_size / size), setup, rate * new_size / size, first)


def _firing_times(transmits: Transmits) -> np.ndarray:
    """(transmits, elements) delays in seconds, checked against the data."""
    shape, full = np.shape(transmits.data)[:2], np.eye(transmits.probe.elements, dtype=bool)
    delays = np.where(full, 0, np.nan) if transmits.delays is None else np.asarray(transmits.delays)
    if delays.shape != shape:
        raise ValueError(
            f"data starts with the axes {shape} and delays is {delays.shape}, but both must be "
            "(transmits, elements). Without delays, every element must have fired once, in turn"
        )
    _checks.vector("delays", delays[~np.isnan(delays)], 1e-3, "give seconds")
    return delays


def _firing(frequencies: np.ndarray, delays: np.ndarray, weights: np.ndarray) -> torch.Tensor:
    """(frequencies, transmits, elements) complex amplitudes of elements that fire at `delays`."""
    cycles = torch.tensor(-frequencies[:, None, None] * delays, dtype=torch.float32)
    return phasor(cycles) * torch.tensor(weights, dtype=torch.float32)
