"""What the elements hear, and the pixels that it covers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from . import _checks
from .acquisition import Setup
from .grids import CartesianGrid, Grid, PolarGrid

_TOP = 10  # wavelengths from the array to the first row of a default grid
_DEPTH = {"plane": 160, "diverging": 270}  # wavelengths to its last row, if nothing else says


@dataclass(eq=False)
class Channels:
    """What every element recorded after every transmit.

    Parameters
    ----------
    data : (transmits, elements, samples). Real values are RF; complex values are I/Q, mixed down
        by the probe's centre frequency with phase zero at time zero.
    setup : the probe and the transmits.
    sampling_rate : in hertz.
    start_time : time of the first sample, in seconds after the wave passed the array's centre;
        one for all, or (transmits,). If each recording starts as its first element fires, that
        is `setup.delays().min(axis=1)`.
    """

    data: np.ndarray
    setup: Setup
    sampling_rate: float
    start_time: float | np.ndarray = 0.0

    def __post_init__(self) -> None:
        self.data = _checks.finite("channel data", self.data)
        expected = (len(self.setup.tilts), self.setup.probe.elements)
        if self.data.ndim != 3 or self.data.shape[:2] != expected:
            raise ValueError(
                f"channel data has shape {self.data.shape}, but the setup needs (transmits, "
                f"elements, samples) = ({expected[0]}, {expected[1]}, any)"
            )
        _checks.between("sampling_rate", self.sampling_rate, 1e5, 1e9, "hertz")
        self.start_time = _checks.per_transmit(
            "start_time", self.start_time, len(self.data), 1e-3, "seconds"
        )

    @property
    def start_times(self) -> np.ndarray:
        """(transmits,) `start_time`, whether or not it is the same for all."""
        return np.zeros(len(self.data)) + self.start_time

    @property
    def times(self) -> np.ndarray:
        """Time of each sample in seconds: (samples,), or (transmits, samples) if starts differ."""
        return np.add.outer(self.start_time, np.arange(self.data.shape[-1]) / self.sampling_rate)

    def select(self, transmits: ArrayLike) -> "Channels":
        """The recordings of only the transmits at these indices."""
        chosen = np.atleast_1d(transmits)
        start = self.start_times[chosen]
        return Channels(self.data[chosen], self.setup.select(chosen), self.sampling_rate, start)


def default_grid(source: Setup | Channels, depth: float | None = None) -> Grid:
    """The setup's own grid if it has one; else a rectangle for plane waves, a sector for others.

    The rectangle is as wide as the array, with pixels of half a wavelength. The sector has rows
    as close, and three columns to a beam's width, out to 45 degrees or as far as the waves reach.

    Parameters
    ----------
    source : a setup, or channel data, whose grid then covers the depths that were recorded.
    depth : of the last row, in metres. By default the end of the recording, or for a setup 160
        wavelengths (plane waves) or 270 (diverging).
    """
    setup = source.setup if isinstance(source, Channels) else source
    if setup.grid is not None and depth is None:
        return setup.grid
    step, top = setup.wavelength / 2, _TOP * setup.wavelength
    bottom = _DEPTH["diverging" if setup.diverging else "plane"] * setup.wavelength
    if isinstance(source, Channels):
        reached = source.times * setup.speed_of_sound / 2
        top = max(top, reached.min())
        bottom = min(reached[..., -1].min(), 0.99 * _checks.MAX_DISTANCE)
    bottom = bottom if depth is None else _checks.metres("depth", depth)[0]
    if bottom <= top:
        raise ValueError(f"a depth of {bottom:g} m leaves no picture: it would start at {top:g} m")
    depths = np.arange(top, bottom, step)
    if setup.diverging:
        half = min((np.abs(setup.tilts) + setup.opening / 2).max(), np.pi / 4)
        turn = setup.wavelength / setup.probe.aperture / 3
        return PolarGrid(depths, turn * np.arange(-(half // turn), half // turn + 1))
    steps = setup.probe.x[-1] // step
    return CartesianGrid(step * np.arange(-steps, steps + 1), depths)
