"""Find the speed of sound from the echoes themselves."""

from dataclasses import replace

import numpy as np
from scipy import ndimage, optimize

from . import _checks
from .beamforming import beamform
from .demodulation import demodulate
from .grids import CartesianGrid, Grid, PolarGrid
from .recording import Channels, default_grid

_WAVES = 5  # more would take longer and tell little else
_F_NUMBER = 1.2
_STEP = 25.0  # m/s between trial speeds: about half the width of the peak
_SMOOTH = 30  # rows over which the echoes' level is averaged
_CLEAR_PEAK = 1.1  # the best sharpness over the worst; chance alone stays below this


def sharpness(channels: Channels, speed_of_sound: float) -> float:
    """How well the echoes focus at this speed (m/s): about 2 for one wave's speckle, more if sharp.

    It is the mean fourth power of the compounded image, over the squared mean power of the waves'
    own images at that depth. So it grows as bright points get smaller, and as the waves agree.
    """
    setup = channels.setup
    grid = default_grid(replace(channels, setup=replace(setup, grid=None)))
    # Every speed must be judged on the same echoes and elements, so the pixels move with it.
    stretch = speed_of_sound / setup.speed_of_sound
    moved: Grid
    if isinstance(grid, PolarGrid):
        moved, f_number = PolarGrid(grid.radii * stretch, grid.angles), 0.0
    else:
        moved, f_number = CartesianGrid(grid.x, grid.z * stretch), _F_NUMBER * stretch
    trial = replace(channels, setup=setup.at_speed(speed_of_sound))
    waves = beamform(trial, moved, f_number=f_number).astype(complex)
    level = ndimage.gaussian_filter1d(np.mean(np.abs(waves) ** 2, axis=(0, 2)), _SMOOTH)
    if not level.any():
        raise ValueError("the recording is silent")
    level = np.maximum(level, 1e-3 * level.max())[:, None]  # empty depths must not count
    return float(np.mean((np.abs(waves.mean(axis=0)) ** 2 / level) ** 2))


def best_speed(channels: Channels, low: float = 1400.0, high: float = 1650.0) -> float:
    """The speed of sound that focuses best, in m/s. `setup.at_speed` puts it to use.

    Several waves of any tissue will do. One wave needs bright points or edges: its speckle is
    equally sharp at every speed. If the echoes do not show a speed, that is a ValueError.

    Parameters
    ----------
    channels : RF or I/Q, whose `start_time` must be right.
    low, high : the range to search, in m/s.
    """
    _checks.between("high", high, low + 2 * _STEP, 2 * low, "metres per second")
    order = np.argsort(channels.setup.tilts)
    few = np.unique(np.linspace(0, len(order) - 1, _WAVES).round().astype(int))
    channels = demodulate(channels.select(order[few]))
    speeds = np.linspace(low, high, 1 + round((high - low) / _STEP))
    scores = np.array([sharpness(channels, speed) for speed in speeds])
    best = int(scores.argmax())
    if scores[best] < _CLEAR_PEAK * scores.min() or best in (0, len(speeds) - 1):
        raise ValueError(
            f"no speed from {low:g} to {high:g} m/s focuses clearly best: use more waves or a "
            "scene with bright points, widen the range, or check start_time and the pitch"
        )
    found = optimize.minimize_scalar(
        lambda speed: -sharpness(channels, speed),
        bounds=speeds[[best - 1, best + 1]],
        options={"xatol": 2.0},
    )
    return float(found.x)
