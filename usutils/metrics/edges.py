"""The DBN paper's judges: ESSIM, SDME and the cumulative quality Cq."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..enhancement.checks import as_mask, unit_image
from ..enhancement.speckle import blocks_of
from .inputs import as_pair, as_real

DIRECTIONS = 8
C1, C2, C3 = 0.01**2, 0.03**2, 0.03**2 / 2  # SSIM's constants, for grey values from 0 to 1
PSNR_SCALE = 25.0  # so 1 dB is worth 0.04 of ESSIM, about the rate at which filters trade them


def edge_histograms(image: ArrayLike, *, block: int = 8) -> np.ndarray:
    """Sum the Sobel amplitudes ``|dx| + |dy|`` of each block by the gradient's direction.

    The result is (block rows, block columns, 8). Bin k is centred on k x 22.5 degrees, from
    pointing right towards pointing down; opposite gradients share a bin.
    """
    image = unit_image(image)
    dx, dy = (_blocks(ndimage.sobel(image, axis), block) for axis in (1, 0))
    direction = np.rint(np.arctan2(dy, dx) * (DIRECTIONS / np.pi)).astype(int) % DIRECTIONS
    rows, columns, _ = dx.shape
    bins = direction + DIRECTIONS * np.arange(rows * columns).reshape(rows, columns, 1)
    sums = np.bincount(bins.ravel(), (abs(dx) + abs(dy)).ravel(), rows * columns * DIRECTIONS)
    return sums.reshape(rows, columns, DIRECTIONS)


def essim_map(image: ArrayLike, reference: ArrayLike, *, block: int = 8) -> np.ndarray:
    """Edge-based structural similarity of each block, at most 1.

    It is SSIM with the structure term replaced by the correlation of the two blocks'
    `edge_histograms` (Chen, Yang, Po and Xie, doi:10.1109/ICASSP.2006.1660497).

    Parameters
    ----------
    image, reference : (rows, columns), 0..1
    block : side in pixels. Rows and columns that fill no whole block are left out.
    """
    x, y = map(unit_image, as_pair(image, reference))
    hx, hy = edge_histograms(x, block=block), edge_histograms(y, block=block)
    covariance = np.mean((hx - hx.mean(-1, keepdims=True)) * (hy - hy.mean(-1, keepdims=True)), -1)
    edges = (covariance + C3) / (hx.std(-1) * hy.std(-1) + C3)
    x, y = _blocks(x, block), _blocks(y, block)
    mx, my, sx, sy = x.mean(-1), y.mean(-1), x.std(-1), y.std(-1)
    luminance = (2 * mx * my + C1) / (mx**2 + my**2 + C1)
    contrast = (2 * sx * sy + C2) / (sx**2 + sy**2 + C2)
    return luminance * contrast * edges


def essim(
    image: ArrayLike, reference: ArrayLike, *, mask: ArrayLike | None = None, block: int = 8
) -> float:
    """Mean of `essim_map`, the paper's MESSIM, over the blocks that lie wholly inside `mask`.

    `image` and `reference` are (rows, columns), 0..1, and `block` is a block's side in pixels.
    """
    scores = essim_map(image, reference, block=block)
    return float(scores[_inside(mask, as_real(image).shape, block)].mean())


def sdme(image: ArrayLike, *, mask: ArrayLike | None = None, block: int = 5) -> float:
    """Second-derivative measure of enhancement, which needs no reference.

    It is the mean over blocks of ``-20 ln |(max - 2 centre + min) / (max + 2 centre + min)|``
    (Panetta and others, IEEE TITB 15(6), 2011). The ratio counts as at least 1e-4, so a flat or
    black block scores 184.2 and not infinity. Blurring raises SDME.

    Parameters
    ----------
    image : (rows, columns), 0..1
    mask : only blocks that lie wholly inside it count
    block : side in pixels, odd

    Examples
    --------
    >>> round(sdme([[0.1, 0.2, 0.2], [0.2, 0.2, 0.2], [0.2, 0.2, 0.5]], block=3), 2)  # -20 ln 0.2
    32.19
    """
    if block % 2 == 0:
        raise ValueError(f"block must be odd to have a centre, got {block}")
    image = unit_image(image)
    pixels = _blocks(image, block)[_inside(mask, image.shape, block)]
    ends, centre = pixels.max(-1) + pixels.min(-1), pixels[:, block**2 // 2]
    ratio = abs(ends - 2 * centre) / np.maximum(ends + 2 * centre, 1e-12)
    return float(np.mean(-20 * np.log(np.maximum(ratio, 1e-4))))


def cq(psnr: ArrayLike, essim: ArrayLike, w1: ArrayLike = 0.5, w2: ArrayLike = 0.5) -> np.ndarray:
    """Cumulative quality ``w1 * psnr / 25 + w2 * essim``, from scores already measured.

    Without the divisor, which is this course's choice, decibels would outvote ESSIM at any
    ordinary weights. PSNR counts up to 100 dB, so a perfect copy has a finite score. The four
    arguments broadcast.

    Examples
    --------
    >>> cq([30, 31], [0.80, 0.75], w1=0.5, w2=0.5).round(3).tolist()
    [1.0, 0.995]
    """
    w1, w2 = np.asarray(w1), np.asarray(w2)
    if not np.all((w1 >= 0) & (w2 >= 0) & (w1 + w2 > 0) & np.isfinite(w1 + w2)):
        raise ValueError(f"w1 and w2 must be finite, not negative and not both 0; got {w1}, {w2}")
    return w1 * np.minimum(psnr, 100) / PSNR_SCALE + w2 * np.asarray(essim)


def _blocks(image: np.ndarray, block: int) -> np.ndarray:
    """Cut into whole blocks: (block rows, block columns, pixels)."""
    if min(image.shape) < block:
        raise ValueError(f"an image needs at least {block} x {block} pixels, not {image.shape}")
    return blocks_of(image, block).reshape(len(image) // block, -1, block**2)


def _inside(mask: ArrayLike | None, shape: tuple[int, ...], block: int) -> np.ndarray:
    inside = np.asarray(_blocks(as_mask(mask, shape), block).all(-1))
    if not inside.any():
        raise ValueError(f"no {block} x {block} block lies wholly inside the mask")
    return inside
