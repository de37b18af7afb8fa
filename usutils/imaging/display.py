"""From complex images to the picture on the screen: depth gain, B-mode and scan conversion."""

import numpy as np
from numpy.typing import ArrayLike

from . import _checks
from .acquisition import P4_2, Probe
from .grids import CartesianGrid, Grid, on_grid, sample
from .simulation import NEPERS_PER_DB_CM_MHZ


def depth_gain(
    iq: ArrayLike,
    grid: Grid,
    *,
    spreading: float = 0.5,
    attenuation: float = 0.0,
    probe: Probe = P4_2,
) -> np.ndarray:
    """Amplify deep pixels so that even tissue looks equally bright at every depth.

    Parameters
    ----------
    iq : (..., rows, columns) images on `grid`.
    spreading : the gain grows as depth to this power. 0.5 levels the speckle of diverging waves.
    attenuation : the loss to undo, in dB/(cm MHz).
    probe : whose band is attenuated. Low frequencies survive, so the loss slows with depth.
    """
    images = on_grid("iq", iq, grid)
    _checks.between("attenuation", attenuation, 0, 5, "dB/(cm MHz)")
    depth = grid.z if isinstance(grid, CartesianGrid) else grid.radii
    frequencies = probe.frequency * (1 + probe.bandwidth * np.linspace(-0.9, 0.9, 65))
    # Low frequencies count for more in speckle: they spread less and gather from a wider cell.
    power = (probe.spectrum(frequencies) / frequencies) ** 2
    loss = np.exp(-2 * attenuation * NEPERS_PER_DB_CM_MHZ * np.outer(2 * depth, frequencies))
    gain = (depth / 0.05) ** spreading / np.sqrt(loss @ power / power.sum())
    return images * gain[:, None].astype(np.float32)


def bmode(iq: ArrayLike, dynamic_range: float = 60.0, *, peak: float | None = None) -> np.ndarray:
    """Log-compress I/Q or its envelope to 0..1: `peak` is white, `dynamic_range` dB less is black.

    `peak` is the brightest pixel unless given. To compare images, give them all the same one.

    Examples
    --------
    >>> bmode([1, 0.1j, 0.001, 0], 40).tolist()
    [1.0, 0.5, 0.0, 0.0]
    """
    values = _checks.finite("iq", iq) * 1.0  # a float, as abs(-32768) overflows int16
    if np.isrealobj(values) and values.size > 2 and values.min() < 0 and values.max() <= 0:
        raise ValueError("no value is positive, so these look like decibels: give I/Q or envelopes")
    envelope = np.abs(values)
    _checks.between("dynamic_range", dynamic_range, 1, 300, "dB")
    if peak is not None and not 0 < peak < np.inf:
        raise ValueError(f"peak must be a positive amplitude, not {peak}")
    with np.errstate(divide="ignore"):
        decibels = 20 * np.log10(envelope / (peak or envelope.max() or 1))
    return np.clip(1 + decibels / dynamic_range, 0, 1).astype(np.float32)


def screen_grid(grid: Grid, pixel: float = 0.3e-3) -> CartesianGrid:
    """The rectangle of square pixels, `pixel` metres wide, that covers `grid`."""
    _checks.between("pixel", pixel, 1e-6, 5e-3, "metres")
    axes = [np.arange(a.min(), a.max() + pixel / 2, pixel) for a in grid.points()]
    if len(axes[0]) * len(axes[1]) > 25e6:
        raise ValueError(f"pixels of {pixel:g} m make more than 25 million: use larger ones")
    return CartesianGrid(*axes)


def scan_convert(
    image: ArrayLike, grid: Grid, *, pixel: float = 0.3e-3, fill: float = 0.0
) -> np.ndarray:
    """Redraw a real image (B-mode or envelope) on `screen_grid(grid, pixel)`, `fill` around it."""
    return sample(image, grid, *screen_grid(grid, pixel).points(), fill=fill)
