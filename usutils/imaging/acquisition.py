"""The probe, and the waves that it sends."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..torch_state import torch_defaults
from . import _checks
from .grids import CartesianGrid, Grid, PolarGrid

_ROLL_OFF = 0.7  # width of each flank of the probe's response, as a fraction of its band
_SAME = 1e-4  # two numbers in a setup count as equal within this share of their size
RECIPE = 'see "From a bare array to a picture" in book/recordings.md'
OTHER_WAVES = f". Focused and single-element transmits go through `synthesise`: {RECIPE}"


@dataclass(frozen=True, kw_only=True)
class Probe:
    """A straight row of elements on the x axis: a phased or a linear array.

    Parameters
    ----------
    elements : how many there are.
    pitch : distance between their centres, in metres.
    width : width of one element, in metres.
    frequency : centre frequency, in hertz.
    bandwidth : pulse-echo bandwidth at -6 dB, as a fraction of `frequency`.
    """

    elements: int
    pitch: float
    width: float
    frequency: float
    bandwidth: float = 2 / 3

    def __post_init__(self) -> None:
        _checks.between("elements", self.elements, 1, 1024, "whole elements")
        _checks.between("pitch", self.pitch, 1e-5, 5e-3, "metres")
        _checks.between("width", self.width, 0, self.pitch, "metres")
        _checks.between("frequency", self.frequency, 1e5, 1e8, "hertz")
        _checks.between("bandwidth", self.bandwidth, 0.05, 1, "fractions of the frequency")

    @property
    def x(self) -> np.ndarray:
        """(elements,) positions of the elements' centres, in metres."""
        return (np.arange(self.elements) - (self.elements - 1) / 2) * self.pitch

    @property
    def aperture(self) -> float:
        """Length of the array, in metres."""
        return self.elements * self.pitch

    def spectrum(self, frequencies: ArrayLike) -> np.ndarray:
        """Pulse-echo response at `frequencies` (hertz): a flat top of 1 with raised-cosine flanks.

        It is 1/2 at the edges of the band B. The echo of a point lasts 1.1/B at half height.
        """
        offset = 2 * np.abs(np.asarray(frequencies) / self.frequency - 1) / self.bandwidth
        return (1 - np.sin(np.pi / 2 * np.clip((offset - 1) / _ROLL_OFF, -1, 1))) / 2


P4_2 = Probe(elements=64, pitch=0.32e-3, width=0.295e-3, frequency=3e6, bandwidth=2 / 3)

THREE_WAVES = [5, 15, 25]  # the networks' inputs among the paper's 31: -20, 0 and +20 degrees


@dataclass(eq=False, init=False)
class Setup:
    """A probe and its transmits. Time zero is when a wave passes the array's centre.

    Parameters
    ----------
    probe : the array.
    tilts : (transmits,) steering angles in radians, positive towards +x.
    opening : angular width of the diverging waves in radians, one for all or (transmits,);
        0 sends plane waves. `from_sources` finds tilts and openings from virtual sources.
    taper : the share of the array that fires more weakly, fading towards its ends (a Tukey
        window): 0 is none and 1 a Hann window. It softens the waves from the array's edges.
    speed_of_sound : the speed that the scanner assumes, in metres per second.
    grid : the pixels that this setup images, if it has usual ones.
    """

    probe: Probe
    tilts: np.ndarray
    opening: float | np.ndarray
    taper: float
    speed_of_sound: float
    grid: Grid | None

    def __init__(
        self,
        probe: Probe,
        tilts: ArrayLike = 0.0,
        *,
        opening: ArrayLike = 0.0,
        taper: float = 0.0,
        speed_of_sound: float = 1540.0,
        grid: Grid | None = None,
    ) -> None:
        self.probe, self.tilts, self.grid = probe, _checks.radians("tilts", tilts), grid
        self.opening = _checks.per_transmit("opening", opening, len(self.tilts), np.pi, "radians")
        self.taper, self.speed_of_sound = taper, speed_of_sound
        _checks.between("taper", taper, 0, 1, "shares of the array")
        _checks.between("speed_of_sound", speed_of_sound, 300, 7000, "metres per second")
        if self.diverging and np.min(self.opening) <= 0:
            raise ValueError("opening must be above 0 radians for every wave, or 0 for all")
        if (np.abs(self.tilts) + self.opening / 2).max() >= np.pi / 2:
            raise ValueError("tilt plus half the opening must stay under 90 degrees (pi/2 radians)")
        if self.diverging and probe.elements == 1:
            raise ValueError("one element cannot shape a diverging wave: use opening=0")

    @classmethod
    def from_sources(cls, probe: Probe, x: ArrayLike, z: ArrayLike, **options: Any) -> "Setup":
        """Diverging waves, each from its own virtual source.

        Parameters
        ----------
        probe : the array.
        x, z : (transmits,) or one for all, in metres. Sources lie behind the array: z < 0.
        **options : `taper`, `speed_of_sound` and `grid`.
        """
        across, down = np.broadcast_arrays(_checks.metres("x", x), _checks.metres("z", z))
        if down.max() >= 0:
            raise ValueError("a virtual source lies behind the array, so its z must be negative")
        tilts, opening = _edges(probe, across, down)
        return cls(probe, tilts, opening=opening, **options)

    @classmethod
    def from_delays(cls, probe: Probe, delays: ArrayLike, **options: Any) -> "Setup":
        """The plane or diverging waves that these firing times make.

        Parameters
        ----------
        probe : the array.
        delays : (transmits, elements) in seconds, on any clock. On that clock, each wave passes
            the array's centre at `(delays - setup.delays()).mean(axis=1)`.
        **options : `taper`, `speed_of_sound` and `grid`.
        """
        times = np.atleast_2d(np.asarray(delays, float))
        if times.ndim != 2 or times.shape[1] != probe.elements:
            raise ValueError(f"delays is {times.shape}, not (transmits, {probe.elements} elements)")
        if np.isnan(times).any():
            raise ValueError(f"a delay is NaN, so only part of the array fired{OTHER_WAVES}")
        _checks.vector("delays", times.ravel(), 1e-3, "give seconds")
        for fit in cls._fit_plane, cls._fit_diverging:
            setup = fit(cls(probe, **options), times)
            # Scanners round their delays, so a tenth of a cycle is let pass.
            if np.ptp(times - setup.delays(), axis=1).max() < 0.1 / probe.frequency:
                return setup
        raise ValueError(f"these delays make neither plane nor diverging waves{OTHER_WAVES}")

    def _fit_plane(self, delays: np.ndarray) -> "Setup":
        """This setup, with the plane waves whose firing times come closest to `delays`."""
        paths = self.speed_of_sound * (delays - delays.mean(axis=1, keepdims=True))
        sines = np.linalg.lstsq(self.probe.x[:, None], paths.T)[0][0]  # path = x sin(tilt)
        return replace(self, tilts=np.arcsin(sines.clip(-0.999, 0.999)), opening=0.0)

    def _fit_diverging(self, delays: np.ndarray, weights: ArrayLike = 1.0) -> "Setup":
        """Likewise for diverging waves. `weights` say how much each delay counts."""
        paths = self.speed_of_sound * (delays - delays.mean(axis=1, keepdims=True))
        x, sources = self.probe.x, []
        for path, weight in zip(paths, np.broadcast_to(weights, paths.shape), strict=True):
            # (path + d)^2 = (x - sx)^2 + sz^2 is linear in d, sx and a constant.
            terms = np.column_stack([2 * path, 2 * x, np.ones_like(x)])
            d, sx, rest = np.linalg.lstsq(terms * weight[:, None], (x**2 - path**2) * weight)[0]
            sources.append([sx, -np.sqrt(max(d**2 - sx**2 - rest, self.probe.pitch**2))])
        tilts, opening = _edges(self.probe, *np.transpose(sources))
        return replace(self, tilts=tilts, opening=opening)

    @property
    def diverging(self) -> bool:
        """Whether the waves diverge; if not, they are plane."""
        return bool(np.any(self.opening))

    @property
    def wavelength(self) -> float:
        """Wavelength at the centre frequency, in metres."""
        return self.speed_of_sound / self.probe.frequency

    def select(self, transmits: ArrayLike) -> "Setup":
        """The same setup with only the transmits at these indices."""
        chosen, openings = np.asarray(transmits), np.broadcast_to(self.opening, self.tilts.shape)
        return replace(self, tilts=self.tilts[chosen], opening=openings[chosen])

    def at_speed(self, speed_of_sound: float) -> "Setup":
        """The waves that the same firing times make in tissue of another `speed_of_sound` (m/s).

        A plane wave's sine grows with the speed, by Snell's law. A diverging wave gets the virtual
        source that fits best, above all for the rays that run down into the picture.
        """
        moved = replace(self, speed_of_sound=speed_of_sound)
        if not self.diverging:
            return moved._fit_plane(self.delays())
        x, z = (axis[:, None] for axis in self.sources())
        cosines = -z / np.hypot(self.probe.x - x, z)
        return moved._fit_diverging(self.delays(), weights=cosines**4)

    def record(self) -> dict[str, Any]:
        """The whole setup as plain numbers and lists, for JSON. `from_record` is the way back."""
        return json.loads(json.dumps(asdict(self), default=lambda array: array.tolist()))

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Setup":
        """The setup that `record` describes."""
        fields: dict[str, Any] = record | {"probe": Probe(**record["probe"])}
        if axes := record["grid"]:
            fields["grid"] = (PolarGrid if "radii" in axes else CartesianGrid)(**axes)
        return cls(**fields)

    def differences(self, other: "Setup") -> list[str]:
        """The names of what differs in `other`, rounding aside; an empty list if nothing does.

        Examples
        --------
        >>> paper_setup().differences(Setup(P4_2, paper_setup().tilts))
        ['opening', 'grid']
        """
        ours, theirs = asdict(self), asdict(other)
        return [name for name in ours if not _same(ours[name], theirs[name])]

    def weights(self) -> np.ndarray:
        """(elements,) how strongly each element fires, from 0 to 1."""
        if not self.taper:
            return np.ones(self.probe.elements)
        from_end = 1 - 2 * np.abs(self.probe.x) / self.probe.aperture
        return np.sin(np.pi / 2 * np.minimum(from_end / self.taper, 1)) ** 2

    def sources(self) -> tuple[np.ndarray, np.ndarray]:
        """x and z (negative) of each diverging wave's virtual source: (transmits,), in metres.

        The source lies where the wave's two edges, drawn back through the end elements, meet.
        """
        if not self.diverging:
            raise ValueError("plane waves (opening=0) have no virtual source")
        left, right = np.tan(self.tilts - self.opening / 2), np.tan(self.tilts + self.opening / 2)
        end = self.probe.x[-1]
        z = -2 * end / (right - left)
        return end + z * right, z

    def delays(self) -> np.ndarray:
        """(transmits, elements) times at which the elements fire, in seconds."""
        return self.arrival(self.probe.x, np.zeros(self.probe.elements))

    @torch_defaults()
    def arrival(self, x: ArrayLike, z: ArrayLike) -> np.ndarray:
        """(transmits, points) times, in seconds, at which each wave first reaches each point."""
        points = (torch.from_numpy(np.array(axis, float).ravel()) for axis in (x, z))
        return self.arrival_tensor(*points).numpy()

    def arrival_tensor(self, x: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        """`arrival` for (points,) tensors, in their precision and on their device."""
        # Follow each ray back to the array. Outside the beam it leaves from the nearest end.
        end = self.probe.x[-1]
        if self.diverging:
            sx, sz = (x.new_tensor(axis)[:, None] for axis in self.sources())
            leave = torch.addcdiv(sx, (x - sx).mul_(sz), sz - z).clamp_(-end, end)
            lead = torch.hypot(leave - sx, sz).sub_(torch.hypot(sx, sz))
        else:
            tilts = x.new_tensor(self.tilts)[:, None]
            leave = (x - z * tilts.tan()).clamp_(-end, end)
            lead = leave * tilts.sin()
        return lead.add_(torch.hypot(x - leave, z)).div_(self.speed_of_sound)


def _edges(probe: Probe, x: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tilt and opening of waves whose edges run from sources (x, z) through the array's ends."""
    left, right = (np.arctan2(end - x, -z) for end in probe.x[[0, -1]])
    return (left + right) / 2, right - left


def _same(a: Any, b: Any) -> bool:
    """Whether two parts of a setup agree."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_same(a[name], b[name]) for name in a)
    if a is None or b is None:
        return a is b
    size = max(np.abs(a).max(), 1e-6)  # so that 0 equals a rounding error
    alike = np.shape(a) == np.shape(b) or np.isscalar(a) or np.isscalar(b)
    return alike and np.allclose(a, b, rtol=0, atol=_SAME * size)


def paper_grid() -> PolarGrid:
    """The CID-Net authors' sector: 329 radii from 10 to 140.1 mm, 176 angles over 82.5 degrees."""
    return PolarGrid(np.linspace(10e-3, 140.1e-3, 329), np.radians(np.linspace(-41.25, 41.25, 176)))


def paper_setup() -> Setup:
    """The CID-Net paper's acquisition: a P4-2 probe and 31 diverging waves, 2 degrees apart.

    The paper does not give the waves' opening; 90 degrees is this course's choice.

    Examples
    --------
    >>> setup = paper_setup()
    >>> np.degrees(setup.select(THREE_WAVES).tilts).round().tolist(), setup.grid.shape
    ([-20.0, 0.0, 20.0], (329, 176))
    """
    return Setup(P4_2, np.radians(np.arange(-30, 31, 2)), opening=np.pi / 2, grid=paper_grid())
