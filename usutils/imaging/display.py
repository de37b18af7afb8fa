"""From complex images to the picture on the screen: depth gain, B-mode and scan conversion."""

import numpy as np
from numpy.typing import ArrayLike

from . import _checks
from .acquisition import P4_2, Probe, Setup, paper_grid
from .grids import CartesianGrid, Grid, on_grid, sample
from .simulation import NEPERS_PER_DB_CM_MHZ

_SCREEN = 4000  # pixels along the longer side, at most, unless their size is given


def depth_gain(
    iq: ArrayLike,
    grid: Grid,
    *,
    setup: Setup | None = None,
    f_number: float = 0.0,
    spreading: float | None = None,
    attenuation: float = 0.0,
    probe: Probe | None = None,
) -> np.ndarray:
    """Amplify deep pixels so that even tissue looks equally bright at every depth.

    Parameters
    ----------
    iq : (..., rows, columns) images on `grid`.
    grid : their pixels.
    setup : what recorded them. It sets `spreading` and `probe`.
    f_number : the one given to `beamform`, which uses fewer elements near the array.
    spreading : the gain grows as depth to this power: 0.5, or 0 for a `setup` of plane waves.
    attenuation : the loss to undo, in dB/(cm MHz).
    probe : whose band is attenuated. Low frequencies survive, so the loss slows with depth. Only
        on the paper's grid does it go without saying: that is the P4-2's.
    """
    images, depth = on_grid("iq", iq, grid), grid.axes[0]
    _checks.between("attenuation", attenuation, 0, 5, "dB/(cm MHz)")
    if spreading is None:
        spreading = 0.5 if setup is None or setup.diverging else 0.0
    gain = (depth / 0.05) ** spreading  # 1 at a depth of 5 cm
    if attenuation or f_number:
        probe = probe or (setup.probe if setup else _probe_of(grid))
        # Speckle's power grows with the number of elements that listen.
        gain *= np.sqrt(np.maximum(1, probe.aperture * f_number / np.maximum(depth, probe.pitch)))
        frequencies = probe.frequency * (1 + probe.bandwidth * np.linspace(-0.9, 0.9, 65))
        # Low frequencies count for more in speckle: they spread less and gather from a wider cell.
        power = (probe.spectrum(frequencies) / frequencies) ** 2
        loss = np.exp(-2 * attenuation * NEPERS_PER_DB_CM_MHZ * np.outer(2 * depth, frequencies))
        gain /= np.sqrt(loss @ power / power.sum())
    return images * gain[:, None].astype(np.float32)


def _probe_of(grid: Grid) -> Probe:
    """The paper's probe, if `grid` is the paper's or a part of it."""
    for ours, theirs in zip(grid.axes, paper_grid().axes, strict=True):
        if np.abs(ours[:, None] - theirs).min(axis=1).max() > 1e-6:
            raise ValueError("this gain depends on the probe: give setup=channels.setup")
    return P4_2


def bmode(iq: ArrayLike, dynamic_range: float = 60.0, *, peak: float | None = None) -> np.ndarray:
    """Log-compress `iq` or its envelope to 0..1: `peak` is white, `dynamic_range` dB less is black.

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


def screen_grid(grid: Grid, pixel: float | None = None) -> CartesianGrid:
    """The rectangle of square pixels, `pixel` metres wide, that covers `grid`.

    By default they are as fine as the grid's own. For the paper's sector that is 0.3 mm.
    """
    pixel = _fine_enough(grid) if pixel is None else pixel
    _checks.between("pixel", pixel, 1e-6, 5e-3, "metres")
    # Past the end of a rectangle, a whole row or column would be blank.
    past = pixel * (1e-9 if isinstance(grid, CartesianGrid) else 0.5)
    axes = [np.arange(a.min(), a.max() + past, pixel) for a in grid.points()]
    if len(axes[0]) * len(axes[1]) > 25e6:
        raise ValueError(f"pixels of {pixel:g} m make more than 25 million: use larger ones")
    return CartesianGrid(*axes)


def _fine_enough(grid: Grid) -> float:
    """The size of screen pixels, in metres, that lose none of the grid's detail."""
    depths, across = grid.axes
    bottom_row = across if isinstance(grid, CartesianGrid) else across * depths[-1]
    steps = [np.ptp(axis) / (len(axis) - 1) for axis in (depths, bottom_row) if np.ptp(axis)]
    step = min([*steps, 5e-3])
    if not isinstance(grid, CartesianGrid):
        step = float(f"{0.75 * step:.1g}")  # rows run aslant, so a round number a little finer
    return max(step, max(np.ptp(axis) for axis in grid.points()) / _SCREEN, 1e-6)


def scan_convert(
    image: ArrayLike, grid: Grid, *, pixel: float | None = None, fill: float = 0.0
) -> np.ndarray:
    """Redraw a real image (B-mode or envelope) on `screen_grid(grid, pixel)`, `fill` around it."""
    return sample(image, grid, *screen_grid(grid, pixel).points(), fill=fill)
