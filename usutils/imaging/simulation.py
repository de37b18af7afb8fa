"""Echoes from point scatterers: linear, single-scattering acoustics in two dimensions.

At one frequency, let G[s, e] carry sound between scatterer s and element e. What element r hears
when element t fires is S[t, r] = sum_s G[s, t] a[s] G[s, r]: one matrix product for the whole
array. Every transmit is then a delayed sum of the rows of S, so 100 waves cost no more than 31.
For a few waves it is quicker to skip S: carry each wave out to the scatterers, and its echo back.

The cost is scatterers x frequencies, and a short echo needs few frequencies. The scene is
therefore cut into small patches, whose short echoes are added to S at their own times.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len
from torch.types import Device

from ..torch_state import torch_defaults
from . import _checks
from .acquisition import Setup
from .beamforming import phasor
from .demodulation import modulate
from .recording import Channels

NEPERS_PER_DB_CM_MHZ = np.log(10) / 20 * 100 / 1e6  # dB/(cm MHz) -> Np/(m Hz)
MAX_RESPONSE = 150_000_000  # elements x elements x samples: under 2 GB
_PATCH_SIZE = 60_000  # scatterers x samples: larger patches waste frequencies, smaller ones calls
_FEW = 1 / 8  # waves per element, up to which it pays to carry each wave out and back
_FEW_PATCH_SIZE = 20_000  # a wave's echo is longer than an element's, so its patches are smaller

_Echoes = tuple[torch.Tensor, torch.Tensor]  # the sample at which each row starts, and its I/Q


@dataclass(eq=False, init=False)
class Scene:
    """Point scatterers.

    Parameters
    ----------
    x, z : (scatterers,) lateral positions and depths, in metres.
    amplitude : (scatterers,) real or complex echo amplitudes, or one for all.
    """

    x: np.ndarray
    z: np.ndarray
    amplitude: np.ndarray

    def __init__(self, x: ArrayLike, z: ArrayLike, amplitude: ArrayLike = 1.0) -> None:
        self.x, self.z = _checks.metres("the scene's x", x), _checks.metres("the scene's z", z)
        values = _checks.finite("amplitude", amplitude)
        if self.x.shape != self.z.shape or values.shape not in ((), self.x.shape):
            raise ValueError(
                "x, z and amplitude must have the same shape, "
                f"not {self.x.shape}, {self.z.shape} and {values.shape}"
            )
        if self.z.min() <= 0:
            raise ValueError("z is depth and must be positive; are x and z swapped?")
        self.amplitude = np.broadcast_to(values, self.x.shape).copy()

    def __len__(self) -> int:
        return len(self.x)


@torch_defaults()
def simulate(
    scene: Scene,
    setup: Setup,
    *,
    attenuation: float = 0.0,
    snr: float | None = None,
    speed_of_sound: float | None = None,
    aberration: ArrayLike = 0.0,
    sensitivity: ArrayLike = 1.0,
    rf: bool = False,
    seed: int = 0,
    device: str | torch.device = "cpu",
) -> Channels:
    """Simulate what every element records after every transmit.

    The model has cylindrical spreading, the pulse of `Probe.spectrum` and the elements'
    directivity at the centre frequency. It has no elevation, multiple scattering or harmonics.

    Parameters
    ----------
    scene : the scatterers.
    setup : the probe and its transmits.
    attenuation : in dB/(cm MHz), one way; soft tissue has about 0.5.
    snr : mean power of the whole recording over that of added channel noise, in dB.
    speed_of_sound : the tissue's true speed in m/s, if it is not the one that `setup` assumes.
    aberration : (elements,) extra one-way delays in seconds, as from an uneven layer of fat.
    sensitivity : (elements,) one-way gain of each element; 0 is a dead one.
    rf : return real RF at four samples per cycle instead of I/Q at two.
    seed : of the noise.
    device : where PyTorch does the work.

    Examples
    --------
    >>> from usutils import paper_setup
    >>> channels = simulate(Scene(0.0, 0.077), paper_setup())
    >>> echo = abs(channels.data[15, 32])  # straight ahead: 2 x 77 mm at 1540 m/s
    >>> round(1e6 * float(channels.times[echo.argmax()]))
    100
    """
    if not isinstance(scene, Scene):
        raise TypeError(f"expected a Scene, such as phantom.scene(), not a {type(scene).__name__}")
    probe, waves = setup.probe, len(setup.tilts)
    speed = setup.speed_of_sound if speed_of_sound is None else speed_of_sound
    _checks.between("speed_of_sound", speed, 300, 7000, "metres per second")
    _checks.between("attenuation", attenuation, 0, 5, "dB/(cm MHz)")
    if snr is not None:
        _checks.between("snr", snr, -100, 300, "dB")

    lag = _checks.vector("aberration", aberration, 1e-6, "give seconds")
    gain = _checks.vector("sensitivity", sensitivity, 100, "give plain factors")
    if {len(lag), len(gain)} - {1, probe.elements}:
        raise ValueError(f"aberration and sensitivity need {probe.elements} values each, or one")

    shot = _Shot(scene, setup, speed, attenuation, device)
    few = waves <= _FEW * probe.elements
    senders = waves if few else probe.elements
    if senders * probe.elements * shot.samples > MAX_RESPONSE:
        raise ValueError(
            f"{senders} x {probe.elements} elements x {shot.samples} samples exceed "
            f"{MAX_RESPONSE:,} values: use fewer elements or a shallower scene"
        )

    # The elements' flaws act on the way out, and again on the way back.
    flaws = gain * np.exp(-2j * np.pi * shot.frequencies * lag)
    flaws = torch.tensor(flaws.astype(np.complex64), device=device)
    if few:
        heard = _wave_by_wave(shot, setup.delays() + lag, setup.weights() * gain)
    else:
        heard = _pair_by_pair(shot, setup.delays(), flaws * flaws.new_tensor(setup.weights()))
    spectra = heard.new_zeros(waves, probe.elements, shot.samples)
    spectra[..., shot.band] = (heard * flaws).permute(1, 2, 0)

    if snr is not None:
        signal, generator = spectra[..., shot.band], torch.Generator().manual_seed(seed)
        noise = torch.randn(signal.shape, dtype=signal.dtype, generator=generator)
        level = signal.abs().square().mean().sqrt() * 10 ** (-snr / 20)
        spectra[..., shot.band] += level * noise.to(device)
    iq = torch.fft.ifft(spectra).cpu().numpy()
    channels = Channels(iq, setup, shot.rate, shot.first / shot.rate)
    return modulate(channels) if rf else channels


def _pair_by_pair(shot: "_Shot", delays: np.ndarray, weights: torch.Tensor) -> torch.Tensor:
    """Find S and fire each wave through it: (frequencies, waves, elements) spectra of echoes."""
    # Sound takes the same path both ways, so the upper triangle of S is enough.
    elements = shot.probe.elements
    upper = torch.triu_indices(elements, elements, device=shot.device)
    rows = upper.shape[1]
    response = shot.add_up((patch.pair_echoes(upper) for patch in shot.patches(_PATCH_SIZE)), rows)
    row_of = upper.new_empty(elements, elements)
    row_of[upper[0], upper[1]] = row_of[upper[1], upper[0]] = torch.arange(rows, device=shot.device)

    # A firing delay is a phase per frequency; a wave sums the elements' delayed responses.
    cycles = torch.tensor(-shot.frequencies * delays, dtype=torch.float32, device=shot.device)
    firing = phasor(cycles).mul_(weights)
    parts = zip(firing.chunk(16), response.chunk(16), strict=True)  # to bound the memory
    return torch.cat([sent @ pairs[:, row_of] for sent, pairs in parts])


def _wave_by_wave(shot: "_Shot", delays: np.ndarray, weights: np.ndarray) -> torch.Tensor:
    """The same spectra without S: carry each wave out to the scatterers, and its echo back."""
    echoes = (patch.wave_echoes(delays, weights) for patch in shot.patches(_FEW_PATCH_SIZE))
    return shot.add_up(echoes, delays.size).reshape(-1, *delays.shape)


class _Shot:
    """What both routes share: the tissue, its patches, and the recording's samples and band."""

    def __init__(
        self, scene: Scene, setup: Setup, speed: float, attenuation: float, device: Device
    ) -> None:
        self.scene, self.speed, self.attenuation, self.device = scene, speed, attenuation, device
        self.probe = probe = setup.probe
        self.rate = 2 * probe.frequency
        self.tail = int(np.ceil(8 / probe.bandwidth))  # samples from the pulse's peak to -55 dB

        # The recording runs from the first element's firing to the last echo from scene or grid.
        delays, reach = setup.delays(), np.hypot(scene.x, scene.z).max()
        if setup.grid is not None:
            reach = max(reach, np.hypot(*setup.grid.points()).max())
        self.first = int(np.floor(delays.min() * self.rate)) - self.tail
        duration = (2 * reach + probe.aperture) / speed + delays.max()
        self.samples = next_fast_len(int(duration * self.rate) + self.tail - self.first, real=True)
        frequencies = probe.frequency + np.fft.fftfreq(self.samples, 1 / self.rate)
        self.band = np.flatnonzero(probe.spectrum(frequencies))
        self.frequencies = frequencies[self.band, None, None]

    def patches(self, size: int) -> Iterator["_Patch"]:
        """Halve the scene, by range or direction, until no part has over `size` samples of echo."""
        scene, radius = self.scene, np.hypot(self.scene.x, self.scene.z)
        # Two coordinates whose spreads add up to about the spread of the two-way path, in samples.
        paths = np.stack([2 * radius, self.probe.aperture * scene.x / radius])
        paths *= self.rate / self.speed
        waiting = [np.flatnonzero(scene.amplitude)]
        while waiting and len(part := waiting.pop()):
            spread = np.ptp(paths[:, part], axis=1)
            if len(part) * (spread.sum() + 2 * self.tail) <= size:
                yield _Patch(self, part)
            else:
                order = np.argpartition(paths[spread.argmax(), part], len(part) // 2)
                waiting += np.array_split(part[order], 2)

    def add_up(self, echoes: Iterable[_Echoes], rows: int) -> torch.Tensor:
        """Add the patches' short echoes, each at its own time: (frequencies, rows) spectra."""
        total = torch.zeros(rows, self.samples, dtype=torch.complex64, device=self.device)
        for starts, iq in echoes:
            when = (starts - self.first)[:, None] + torch.arange(iq.shape[1], device=self.device)
            total.scatter_add_(1, when.clamp_(0, self.samples - 1), iq)
        return torch.fft.fft(total).T[self.band]


class _Patch:
    """Scatterers that lie close together, and the paths from them to the elements."""

    def __init__(self, shot: _Shot, chosen: np.ndarray) -> None:
        scene, probe, device = shot.scene, shot.probe, shot.device
        self.probe, self.rate, self.tail = probe, shot.rate, shot.tail
        across = torch.tensor(scene.x[chosen, None] - probe.x, dtype=torch.float32, device=device)
        down = across.new_tensor(scene.z[chosen, None])
        distance = (across**2 + down**2).sqrt()  # (scatterers, elements)
        wavelength = shot.speed / probe.frequency
        directivity = torch.sinc(probe.width / wavelength * across / distance) * down / distance
        self.strength = directivity * (wavelength / distance.clamp(min=wavelength)).sqrt()
        self.cycles = distance / wavelength
        self.loss = shot.attenuation * NEPERS_PER_DB_CM_MHZ * distance
        self.root = torch.tensor(np.sqrt(scene.amplitude[chosen, None].astype(np.complex64)))
        # Count each element's delay from its own first arrival, so that the window stays short.
        delay = distance * (self.rate / shot.speed)
        self.starts = delay.amin(0).floor()
        self.delay = delay - self.starts

    def pair_echoes(self, pairs: torch.Tensor) -> _Echoes:
        """What one element hears when another fires, for (2, pairs) of elements."""
        _, to_time, green = self._window(2 * self.delay.max())
        spectra = (green.mT @ green).flatten(1)[:, pairs[0] * self.probe.elements + pairs[1]]
        return self.starts[pairs].sum(0).long() - self.tail, spectra.T @ to_time

    def wave_echoes(self, delays: np.ndarray, weights: np.ndarray) -> _Echoes:
        """What each element hears of each wave, fired at (waves, elements) `delays` in seconds."""
        arrival = self.starts + self.starts.new_tensor(delays * self.rate)
        begin = arrival.amin(1, keepdim=True).floor()  # (waves, 1): when each reaches the patch
        late = arrival - begin
        bins, to_time, green = self._window((late + self.delay.amax(0)).max() + self.delay.max())
        turns = late * late.new_tensor(bins / to_time.shape[1])[:, None, None]
        firing = phasor(-turns - late.new_tensor(delays * self.probe.frequency))
        firing *= late.new_tensor(weights)  # (frequencies, waves, elements)
        spectra = firing @ green.mT @ green  # out to the scatterers, and back
        return (begin + self.starts).flatten().long() - self.tail, spectra.flatten(1).T @ to_time

    def _window(self, spread: torch.Tensor) -> tuple[np.ndarray, torch.Tensor, torch.Tensor]:
        """For echoes that arrive within `spread` samples: the frequency bins that they need, the
        matrix from those to time, and G at each: (frequencies, scatterers, elements)."""
        probe, size = self.probe, int(spread) + 2 * self.tail + 1
        bins = np.arange(-(size // 2), (size + 1) // 2)
        bins = bins[probe.spectrum(probe.frequency + bins * self.rate / size) > 0]
        frequencies = probe.frequency + bins * self.rate / size
        # With sqrt(a) folded into G, S is simply G^T G.
        lowest = phasor(-self.cycles - self.delay * (bins[0] / size))
        lowest *= self.strength * torch.exp(-self.loss * frequencies[0])
        lowest *= self.root.to(lowest.device)
        # The next frequency is one multiplication away, which is far cheaper than an exponential.
        step = phasor(-self.delay / size) * torch.exp(-self.loss * (self.rate / size))
        green, done = lowest.new_empty(len(bins), *lowest.shape), 1
        green[0] = lowest
        while done < len(bins):
            more = min(done, len(bins) - done)
            torch.mul(green[:more], step, out=green[done : done + more])
            step, done = step * step, done + more
        # Back to time, with the pulse's shape and room for its leading tail: one more product.
        pulse = probe.spectrum(frequencies) / (size * probe.bandwidth)
        turns = np.outer(bins, np.arange(size) - self.tail) % size / size
        to_time = phasor(self.delay.new_tensor(turns)) * self.delay.new_tensor(pulse[:, None])
        return bins, to_time, green
