"""Let a despeckler reduce a scan's own grain, but not redraw its anatomy.

Left alone, the network wipes out texture, joins grains into streaks and fuses close points. Here
its picture only divides the scan's detail into grain and structure. Each is turned down by a fixed
share, so every echo stays where it was. Strong detail, bright points and ink are not changed.

Lengths are in grains, as `grain_size` measures them, so a scan's size in pixels does not matter.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import fft, ndimage
from torch.nn import functional as F

from .checks import unit_image
from .speckle import flat_patches, grown

GRAIN_CUT, STRUCTURE_CUT = 0.62, 0.48  # the shares that are removed where nothing is protected
HOLE_FILL = 0.12  # in raw speckle, dark grain loses this share more and bright grain less
DETAIL = 6  # grains: what a Gaussian blur of this width leaves is not turned down
HAZE = 0.12  # turning structure down changes no pixel by more than this share of its brightness
COARSE = 1.25  # pixels: shrinking a finer grain for the filter costs more sharpness than it gains
TAILS = (1.2, 1.7)  # the dark tail over the bright one: from a scanner's picture to raw speckle

# Each pair is for (a scanner's picture, raw speckle in plain decibels).
STRONG_PERCENTILE = (90, 93)  # of the detail's strength in tissue: about here the change fades out,
STRONG_FLOOR = (1.65, 1.9)  # or at this many times the median, which even speckle stays below
POINT = (2.2, 1.62)  # a point exceeds this many times the 97th percentile of tissue's bright grain
FADE = (0.7, 1.2)  # from the full change to none, in units of that level

INK = 3  # as POINT, for marks that are sharper than a grain
INK_GREY, POINT_GREY = 0.1, 0.2  # the least by which each stands above its surroundings
BLACK, WHITE = 0.03, 0.97  # darker is fluid or surround; brighter is ink, or an echo that saturates
SIZES = (0.6, 12)  # pixels: the smallest and the largest grain that can be told


def restrained(smooth: Callable[[np.ndarray], np.ndarray], image: ArrayLike) -> np.ndarray:
    """Turn a scan's grain down, guided by a filter that is too strong to be used as it is.

    `smooth` maps a picture to one with no speckle; coarse grain is shrunk to a pixel for it.
    `image` and the float32 result are (rows, columns), 0..1.
    """
    image = unit_image(image)
    size = grain_size(image)
    if size > COARSE:
        guide = _resize(smooth(_resize(image, np.ceil(np.divide(image.shape, size)))), image.shape)
    else:
        guide = smooth(image)
    grain = image - guide
    # Taking the mean of both cuts away leaves the local brightness as it was.
    mean = next(blurs(GRAIN_CUT * grain + STRUCTURE_CUT * guide, DETAIL * size))
    structure = np.clip(STRUCTURE_CUT * guide - mean, -HAZE * guide, HAZE * guide)
    fill = np.abs(grain) - next(blurs(np.abs(grain), 4 * DETAIL * size))
    raw = _rawness(grain, _tissue(image))
    change = GRAIN_CUT * grain + structure - raw * HOLE_FILL * np.maximum(fill, -guide)
    return np.clip(image - (1 - protection(image, size, raw)) * change, 0, 1)


def _rawness(grain: np.ndarray, tissue: np.ndarray) -> float:
    """1 for speckle in plain decibels, whose dark tail is twice as long as its bright one.

    A scanner's grey curve evens the tails out, which gives 0. Favouring bright grains would then
    leave them standing as specks.
    """
    if not tissue.any():
        return 0.0
    low, middle, high = np.percentile(_sample(grain, tissue), [3, 50, 97])
    return float(np.interp((middle - low) / (high - middle + 1e-6), TAILS, [0, 1]))


def protection(image: np.ndarray, size: float, raw: float = 0.0) -> np.ndarray:
    """How far each pixel is shielded from change: 0 in even tissue, up to 1.

    `size` is the `grain_size` of `image`, and `raw` its `_rawness`.
    """
    tissue = _tissue(image)
    if not tissue.any():
        return np.ones_like(image)
    fine, coarse, around = blurs(image, size, 3 * size, 8 * size)
    percentile, floor, point = (
        usual + raw * (other - usual) for usual, other in (STRONG_PERCENTILE, STRONG_FLOOR, POINT)
    )

    # Strong detail is judged over several grains, or each bright grain would be left as a speck.
    strength = np.sqrt(np.abs(next(blurs((fine - coarse) ** 2, 4.5 * size))))
    median, high = np.percentile(_sample(strength, tissue), [50, percentile])
    level = float(max(high, floor * median, 1e-6))
    strong = (strength / level - FADE[0]) / (FADE[1] - FADE[0])

    def stands_out(excess: np.ndarray, times: float, least: float) -> np.ndarray:
        return excess > max(times * np.percentile(_sample(excess, tissue), 97), least)

    sharp = stands_out(image - fine, INK, INK_GREY)
    points = stands_out(image - around, point, POINT_GREY) & ~sharp
    ink = sharp | (image > WHITE) | flat_patches(image, round(2 * size))
    # A blur with a gain gives each a soft margin. A point's covers the dip to its neighbour.
    near_ink = 12 * size**2 * next(blurs(ink, size))
    near_points = 45 * next(blurs(points, 4 * size))
    return np.maximum.reduce([strong, near_ink, near_points]).clip(0, 1)


def grain_size(image: ArrayLike) -> float:
    """The size of a scan's grain in pixels, on a scale where a typical saved scan has 1.

    Curvature changes sign at the edge of every grain, bright or faint, so the distance between
    those changes measures the grain. It is taken after a blur that hides pixel noise, and the
    blur's width is then set to a fixed share of that distance, until the two agree.
    `image` is (rows, columns), 0..1.
    """
    image = unit_image(image)
    tissue = _tissue(image)[1:, 1:]
    spectrum = _cosines(image)
    spectrum *= np.add.outer(*_frequencies(spectrum))  # the Laplacian
    blur_per_distance, typical_blur, width = 0.255, 0.6, 3.0
    for _ in range(5):
        peak = _blurred(spectrum, width, image.shape) > 0
        changes = [
            np.count_nonzero((peak[1:, 1:] != neighbour) & tissue)
            for neighbour in (peak[:-1, 1:], peak[1:, :-1])
        ]
        if not any(changes):
            return 1.0
        width = blur_per_distance * float(np.count_nonzero(tissue) / np.linalg.norm(changes))
    return float(np.clip(width / typical_blur, *SIZES))


def blurs(image: np.ndarray, *widths: float) -> Iterator[np.ndarray]:
    """Yield Gaussian blurs of these deviations in pixels. A wide one costs no more than a fine."""
    spectrum = _cosines(image)
    return (_blurred(spectrum, width, image.shape) for width in widths)


def _cosines(image: np.ndarray) -> np.ndarray:
    """The cosine transform, which mirrors the picture at its edges, at a size that is fast."""
    padding = [(0, fft.next_fast_len(n, real=True) - n) for n in image.shape]
    return fft.dctn(np.pad(image.astype(np.float32, copy=False), padding, "symmetric"))


def _frequencies(spectrum: np.ndarray) -> list[np.ndarray]:
    """The squared frequencies of the rows and of the columns."""
    return [(np.arange(n, dtype=np.float32) * (np.pi / n)) ** 2 for n in spectrum.shape]


def _blurred(spectrum: np.ndarray, width: float, shape: tuple[int, ...]) -> np.ndarray:
    # The floor keeps the products out of the tiny numbers on which processors are slow.
    down, across = (np.exp(np.maximum(-(width**2) / 2 * f, -20)) for f in _frequencies(spectrum))
    return fft.idctn(spectrum * down[:, None] * across, overwrite_x=True)[: shape[0], : shape[1]]


def _sample(values: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """Enough of the values in tissue for a percentile."""
    inside = values[tissue]
    return inside[:: 1 + len(inside) // 50_000]


def _tissue(image: np.ndarray) -> np.ndarray:
    """All that is 4 pixels or more from anything black."""
    return ~grown(ndimage.uniform_filter(image, 5) <= BLACK, 4)


def _resize(image: np.ndarray, shape: ArrayLike) -> np.ndarray:
    size = tuple(int(n) for n in np.asarray(shape))
    batch = torch.from_numpy(image)[None, None]
    return F.interpolate(batch, size, mode="bicubic", antialias=True)[0, 0].numpy().clip(0, 1)
