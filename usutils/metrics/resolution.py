"""How wide the image of a point is."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from .inputs import as_real


def fwhm(envelope: ArrayLike, positions: ArrayLike) -> float:
    """Full width at half maximum (-6 dB) of a profile's highest peak, to a fraction of a sample.

    Parameters
    ----------
    envelope : (samples,) a profile through an envelope, never through a log image.
    positions : (samples,) where each sample lies, rising. The width has their unit.

    Examples
    --------
    A Gaussian is 2.355 standard deviations wide:

    >>> x = np.arange(-4, 4, 0.5)
    >>> round(fwhm(np.exp(-((x - 0.2) ** 2) / 2), x), 1)
    2.4
    """
    envelope, positions = as_real(envelope, "envelope"), as_real(positions, "positions")
    if envelope.ndim != 1 or positions.shape != envelope.shape:
        raise ValueError(f"Give one 1-D profile: shapes are {envelope.shape}, {positions.shape}")
    if envelope.min() < 0 or envelope.max() == 0:
        raise ValueError("A width needs the envelope, abs(iq), but this is negative or all zero")
    # The envelope has a corner at each null; its square is smooth, and so interpolates better.
    power = CubicSpline(positions, (envelope / envelope.max()) ** 2, extrapolate=False)
    tops = np.append(power.derivative().roots(), positions[envelope.argmax()])
    centre = tops[np.nanargmax(power(tops))]
    crossings = power.solve(float(power(centre)) / 4)  # half the amplitude is a quarter the power
    left, right = crossings[crossings < centre], crossings[crossings > centre]
    if left.size == 0 or right.size == 0:
        raise ValueError("The profile does not fall to half its peak on both sides")
    return float(right.min() - left.max())


def lateral_resolution(
    envelope: ArrayLike,
    x: ArrayLike,
    z: ArrayLike,
    target: tuple[float, float],
    *,
    search: float = 2e-3,
) -> float:
    """Lateral resolution (LR) in metres: `fwhm` along the row through a point target's peak.

    Parameters
    ----------
    envelope : (depth, angle) or (z, x), never a log image. A sector's widths run along the arc.
    x, z : each pixel's position in metres, in arrays that broadcast to the envelope's shape.
    target : (x, z) of the point, in metres.
    search : the peak is the brightest pixel within this many metres of `target`.
    """
    envelope = as_real(envelope, "envelope")
    if envelope.ndim != 2:
        raise ValueError(f"envelope must be one 2-D image, not {envelope.shape}")
    x, z = (np.broadcast_to(as_real(p, "x or z"), envelope.shape) for p in (x, z))
    near = np.hypot(x - target[0], z - target[1]) <= search
    if not near.any():
        raise ValueError(f"No pixel lies within {search} m of {target}: are all lengths in metres?")
    row, column = np.unravel_index(np.where(near, envelope, -np.inf).argmax(), envelope.shape)
    along = np.append(0, np.hypot(np.diff(x[row]), np.diff(z[row])).cumsum())
    # Stop short of anything brighter in the same row, such as a neighbouring target.
    brighter = np.flatnonzero(envelope[row] > envelope[row, column])
    start = brighter[brighter < column].max(initial=-1) + 1
    stop = brighter[brighter > column].min(initial=along.size)
    if not start < column < stop - 1:
        raise ValueError(f"There is no peak within {search} m of {target}")
    return fwhm(envelope[row, start:stop], along[start:stop])
