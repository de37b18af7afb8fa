"""Fit scatterers to a recording of plane waves, and predict the echoes of other waves."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from scipy import fft, ndimage

from ..imaging import Channels, demodulate
from .echo_model import STEP_X, Lattice, PlaneWave, turn

MAX_UNKNOWNS = 25_000_000  # waves x lateral frequencies x frequencies: about 2 GB
MARGIN = 0.13  # of the depth: tissue so far beside and below a picture still echoes into it
CLOCK = 2.6  # periods for each wavelength of depth: 2 there and back, and more for slanting echoes
LEVEL_PERIODS = 30  # over which the echoes' level is smoothed
DEAD = 0.3  # an element that hears less than this share of what its neighbours do is left out
WHITE_FLOOR = 0.05  # of the spectrum's peak power: what is fainter is hardly raised any further
LOUDEST = 50  # no echo is let stand further than this factor above the level around it
RAYLEIGH_MEDIAN = np.sqrt(np.log(2))  # the median envelope of speckle whose power is 1


def typical_level(envelope: np.ndarray, width: float) -> np.ndarray:
    """The median of (..., n) envelopes at each of n times or depths, smoothed over `width`."""
    median = np.median(envelope.reshape(-1, envelope.shape[-1]), axis=0)
    floor = max(0.1 * np.median(median), 1e-4 * envelope.max())  # water gives no echo to level
    return np.exp(ndimage.gaussian_filter1d(np.log(np.maximum(median, floor)), width))


def _echo_level(envelope: np.ndarray, width: float) -> np.ndarray:
    """`typical_level`, raised around points in water, which would tower over any prior."""
    loudest = ndimage.maximum_filter1d(envelope.max(axis=(0, 1)), int(2 * width))
    floor = ndimage.gaussian_filter1d(loudest, width / 2) / LOUDEST
    return np.maximum(typical_level(envelope, width), floor)


def _on_clock(
    channels: Channels, depth: float, samples: int, bins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """I/Q to `depth` (wavelengths) from time zero, in only these `bins` of an FFT of `samples`.

    Also says which of the new times were heard: those a few periods inside every wave's recording.
    """
    rate = channels.sampling_rate / channels.setup.probe.frequency
    times = np.arange(len(bins)) / (rate * len(bins) / samples)
    starts = channels.start_times[:, None, None] * channels.setup.probe.frequency
    kept = channels.data[..., : max(int((2 * depth - starts.min()) * rate), 0)]
    heard = (times > starts.max() + 2) & (times < starts.min() + kept.shape[-1] / rate - 3)
    y = fft.ifft(fft.fft(kept, samples)[..., bins] * turn(-bins * rate / samples * starts))
    if not y[..., heard].any():
        raise ValueError("the recording has no echo from the grid's depths: check start_time")
    return y, heard


def _pulse_power(y: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The pulse's power spectrum, with a peak of 1: it is that of the speckle in levelled `y`."""
    # Turn bright echoes down first, or they would rule.
    even = y * known / np.sqrt(ndimage.uniform_filter1d(abs(y) ** 2, 13) + 0.1)
    power = (abs(fft.fft(even)) ** 2).mean((0, 1))
    power = ndimage.gaussian_filter1d(power, len(power) / 45, mode="wrap")
    return power / power.max()


class EchoFit:
    """A recording y, levelled in time and whitened in frequency, and the model H of its waves.

    The pulse and the depth gain are taken from the echoes, so neither has to be known.

    Parameters
    ----------
    channels : RF or I/Q of a few plane waves.
    half_width, depth : of the picture that is wanted, in metres.

    Attributes
    ----------
    lattice : where the scatterers are. Amplitudes of power 1 give a typical echo.
    echoes : y, (waves, elements, times), of power about 1.
    """

    def __init__(self, channels: Channels, half_width: float, depth: float) -> None:
        channels = demodulate(channels)
        self.setup = setup = channels.setup
        rate = channels.sampling_rate / setup.probe.frequency  # here, times are in periods
        depth = (1 + MARGIN) * depth / setup.wavelength + 4
        beside = setup.probe.aperture / 2 / setup.wavelength + MARGIN * depth
        half_width = max(half_width / setup.wavelength, beside)

        # 1. Keep only the probe's band, which needs just `count` of the clock's `samples`.
        samples = fft.next_fast_len(int(CLOCK * depth * rate))
        band = np.clip(1.55 * setup.probe.bandwidth, 0.5, 1.1)
        count = min(fft.next_fast_len(int(samples * band / rate)), samples)
        if len(setup.tilts) * count * (2 * half_width + depth) / STEP_X > MAX_UNKNOWNS:
            raise ValueError(
                f"{len(setup.tilts)} waves to a depth of {depth:.0f} wavelengths would need over "
                "2 GB: select fewer waves, or give a shallower grid"
            )
        self.bins = np.rint(fft.fftfreq(count) * count).astype(int)
        self.rate = rate * count / samples
        y, heard = _on_clock(channels, depth, samples, self.bins)

        # 2. Level the echoes in time, and leave out dead elements.
        level = _echo_level(abs(y[..., heard]), LEVEL_PERIODS * self.rate)
        times = np.arange(count) / self.rate
        level = np.interp(times, times[heard], level).astype(np.float32)
        y = y / level
        loudness = abs(y[..., heard]).mean((0, 2))
        self.alive = (loudness >= DEAD * ndimage.median_filter(loudness, 15))[:, None]
        self.known = (self.alive * heard).astype(np.float32)

        # 3. Whiten them in frequency. `predict` puts `colour` and `level` back.
        power = _pulse_power(y, self.known)
        self.colour = np.sqrt(power + WHITE_FLOOR)
        self.echoes = fft.ifft(fft.fft(y) / self.colour) * self.known
        unit = max(np.median(abs(self.echoes[:, self.known > 0])) / RAYLEIGH_MEDIAN, 1)
        self.echoes /= np.float32(unit)
        self.level = level * np.float32(unit * count / samples)

        # 4. Build the model, and scale its pulse so that plain speckle gives a typical echo.
        self.lattice = Lattice(setup, half_width, depth, 1 + self.bins * rate / samples)
        self.waves = [PlaneWave(self.lattice, tilt) for tilt in setup.tilts]
        self.pulse = np.sqrt(power) / self.colour
        speckle = turn(np.random.default_rng(0).random(self.lattice.grid.shape))
        self.pulse *= RAYLEIGH_MEDIAN / np.median(abs(self.forward(speckle)[..., heard]))

    def forward(self, amplitudes: np.ndarray) -> np.ndarray:
        """H: amplitudes on the lattice -> echoes, shaped like the recorded ones."""
        return fft.ifft(np.stack([wave.forward(amplitudes) for wave in self.waves]) * self.pulse)

    def adjoint(self, echoes: np.ndarray) -> np.ndarray:
        """H*: echoes -> amplitudes on the lattice."""
        spectra = fft.fft(echoes, norm="forward") * self.pulse
        return np.sum([wave.adjoint(s) for wave, s in zip(self.waves, spectra, strict=True)], 0)

    def solve(
        self,
        steps: int,
        noise: float,
        strength: np.ndarray | float = 1.0,
        start: np.ndarray | None = None,
    ) -> np.ndarray:
        """The amplitudes a that minimise |y - H a|^2 + noise |a / strength|^2.

        Parameters
        ----------
        steps : of conjugate gradients, each with one `forward` and one `adjoint`.
        noise : the power of what the model cannot explain, as a share of the echoes'.
        strength : the prior: the rms amplitude expected at each point of the lattice.
        start : a first guess at the amplitudes.
        """
        trust = self.known
        if np.ndim(strength):
            # The model errs most around loud echoes. Trusting them less also speeds up the steps.
            loud = ndimage.gaussian_filter(abs(self.echoes) ** 2, (0, 2, 3))
            trust = trust / (loud + 0.3) ** 0.25
        scaled = np.zeros(self.lattice.grid.shape, np.complex64)  # a / strength
        misfit = trust * self.echoes
        if start is not None:
            scaled, misfit = start / strength, misfit - trust * self.forward(start)
        direction, before = np.zeros_like(scaled), np.inf
        for _ in range(steps):
            downhill = strength * self.adjoint(trust * misfit) - noise * scaled
            slope = _energy(downhill)
            direction, before = downhill + slope / before * direction, slope
            change = trust * self.forward(strength * direction)
            length = slope / (_energy(change) + noise * _energy(direction))
            scaled += length * direction
            misfit -= length * change
        return strength * scaled

    def predict(self, amplitudes: np.ndarray, tilts: np.ndarray) -> Channels:
        """The I/Q that these amplitudes give after waves at `tilts`, on the recording's scale."""
        count = len(self.bins)  # twice as many samples go out, as `beamform` wants room to spare
        spectra = np.zeros((len(tilts), len(self.alive), 2 * count), np.complex64)
        with ThreadPoolExecutor(min(torch.get_num_threads(), 4)) as pool:
            echoes = pool.map(lambda tilt: PlaneWave(self.lattice, tilt).forward(amplitudes), tilts)
            spectra[..., self.bins] = np.stack([*echoes]) * (self.pulse * self.colour * self.alive)
        iq = fft.ifft(spectra) * (2 * self.level.repeat(2))
        rate = 2 * self.rate * self.setup.probe.frequency
        return Channels(iq, replace(self.setup, tilts=tilts), rate)


def _energy(values: np.ndarray) -> float:
    return float(np.linalg.norm(values)) ** 2
