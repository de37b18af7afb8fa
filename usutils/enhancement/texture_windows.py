"""Texture features of the window around every pixel, without building a GLCM for each.

Neighbouring windows share nearly all their pixels, so they can share the work. Autocorrelation and
skewness are made of sums over boxes, and two small boxes add up to a large one. Entropy needs each
window's counts, but when a window moves down, only one row of pairs leaves it and one enters.
"""

import math
import operator
from collections.abc import Callable, Iterator
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import xlogy

from .texture import DIRECTIONS, FEATURES, masked_image, pairs, quantize

MAX_WINDOW = 127
_UNIT = 2.0**-36  # n ln n is summed in whole numbers of this, so that no rounding error builds up
# Tiles keep the work in the cache. A side is so many pixels or so many windows, whichever is more.
_GLCM_TILE, _SKEWNESS_TILE = (300, 20), (140, 5)
_MAX_COUNTS = 2**24  # in all the histograms that slide together
_CALL_COST = 1200  # one turn's NumPy calls cost as much as working on so many elements


def texture_maps(
    image: Any, window: int = 15, levels: int = 32, *, mask: Any = None
) -> dict[str, np.ndarray]:
    """Maps of ``"entropy"``, ``"autocorrelation"`` and ``"skewness"``, each (rows, columns).

    A pixel gets the `texture_features` of the square window centred on it. The first two are NaN
    where a window holds no two neighbouring pixels.

    Parameters
    ----------
    image : (rows, columns) floats in 0..1 or bytes, grey stored as RGB, or a Scan.
    window : its side in pixels, odd, 3 to 127. At an edge of image or mask, the part inside counts.
    levels : the number of grey levels of the GLCM, at most 256.
    mask : pixels outside it, or under a Scan's coloured overlay, change nothing and become NaN.

    Examples
    --------
    >>> stripes = np.tile([0.0, 1.0], (5, 3))
    >>> float(texture_maps(stripes, window=3, levels=2)["autocorrelation"][2, 2])
    2.25
    """
    if operator.index(window) % 2 == 0 or not 3 <= window <= MAX_WINDOW:
        raise ValueError(f"window must be odd and lie in 3..{MAX_WINDOW}, not {window}.")
    window, (values, inside) = int(window), masked_image(image, mask)
    values, padded = np.pad(values, window // 2), np.pad(inside, window // 2)
    grey, maps = quantize(values, levels), np.empty((len(FEATURES), *inside.shape))
    for out, tile in _tiles(inside.shape, _GLCM_TILE, window):
        maps[:2, *out] = _glcm_features(grey[tile], padded[tile], window)
    for out, tile in _tiles(inside.shape, _SKEWNESS_TILE, window):
        maps[2, *out] = _skewness(values[tile], padded[tile], window)
    maps[:, ~inside] = np.nan
    return dict(zip(FEATURES, maps, strict=True))


def _tiles(shape: tuple[int, ...], side: tuple, window: int) -> Iterator[tuple[tuple, tuple]]:
    """Even tiles of the image, each with the part of the padded image that its windows cover."""
    edges = (np.linspace(0, n, 2 + n // max(side[0], side[1] * window), dtype=int) for n in shape)
    for (top, bottom), (left, right) in product(*map(pairwise, edges)):
        covered = np.s_[top : bottom + window - 1, left : right + window - 1]
        yield np.s_[top:bottom, left:right], covered


def _glcm_features(grey: np.ndarray, inside: np.ndarray, window: int) -> np.ndarray:
    """Entropy and autocorrelation of every whole window, stacked."""
    total = np.zeros((3, grey.shape[0] - window + 1, grey.shape[1] - window + 1))
    for down, right in DIRECTIONS.values():
        box = window - abs(down), window - abs(right)  # The pairs of one window fill this box.
        valid = np.logical_and(*pairs(inside, (down, right)))
        i, j = (valid * level for level in pairs(grey + 1, (down, right)))  # 0 outside the mask
        count, unequal = _box_sum(np.array([valid, i != j], np.int16), box)
        low, high = np.minimum(i, j), np.maximum(i, j)
        bins = high * (high - 1) // 2 + low  # numbers the unordered pairs; bin 0 is the outside
        n, share = np.arange(math.prod(box) + 1), 1 / np.maximum(count, 1)
        n_log_n = np.round(xlogy(n, n) / _UNIT).astype(np.int64)
        # With N pairs, N x entropy = N ln N - sum n ln n. The reversed table takes bin 0 back out.
        disorder = (n_log_n + n_log_n[::-1]).take(count) - _sum_over_bins(n_log_n, bins, *box)
        # Telling (i, j) from (j, i), as the GLCM does, adds ln 2 for each unequal pair.
        total[0] += (disorder * _UNIT + np.log(2) * unequal) * share
        total[1] += _box_sum(i * j, box) * share
        total[2] += count > 0
    return total[:2] / np.where(total[2] > 0, total[2], np.nan)


def _sum_over_bins(table: np.ndarray, bins: np.ndarray, height: int, width: int) -> np.ndarray:
    """The sum of table[count] over the histogram of `bins` in every whole box."""
    rows, columns = len(bins) - height + 1, bins.shape[1]
    # Bands laid side by side slide in fewer NumPy calls, but each must first fill its histograms.
    quickest = math.isqrt(_CALL_COST * rows // (height * columns))
    band = math.ceil(rows / max(1, min(quickest, _MAX_COUNTS // (columns * int(bins.max() + 1)))))
    bins = np.pad(bins, ((0, -rows % band), (0, -columns % width)))
    bands = [bins[top : top + band + height - 1] for top in range(0, rows, band)]
    sums = _slide_down(table, np.hstack(bands), height, width)
    return np.vstack(np.hsplit(sums, len(bands)))[:rows, width - 1 : columns]


def _slide_down(table: np.ndarray, bins: np.ndarray, height: int, width: int) -> np.ndarray:
    """Slide a row of boxes, one ending at each column, down `bins`; return their sums of `table`.

    An element lies in `width` adjacent boxes, so it changes one run of counts[its bin, box].
    Elements `width` columns apart share no box, so they all enter, or leave, in one turn.
    Each count that changes moves its box's sum by one step of the table.
    """
    columns, boxes = bins.shape[1], bins.shape[1] + width
    counts = np.zeros(boxes * int(bins.max() + 1), np.min_scalar_type(height * width))
    run = np.dtype((np.void, width * counts.itemsize))  # NumPy moves a run fastest as one item.
    runs = sliding_window_view(counts, width, writeable=True).view(run)[:, 0]
    starts = bins * np.intp(boxes) + np.arange(columns)  # Where each element's run starts,
    starts = starts.reshape(len(bins), -1, width).mT.copy()  # as (row, turn, element).
    new = np.zeros((width, boxes), counts.dtype)  # The count that each turn leaves in each box.
    turns = [(n[k : k + columns], n[k : k + columns].view(run)) for k, n in enumerate(new)]
    index, steps = np.empty((2, width, boxes), np.intp)  # Reused, since fresh memory is slow.
    total, one, sums = np.zeros(boxes, np.int64), np.ones((), counts.dtype), []
    leave, enter = (height, np.subtract, -np.diff(table)), (0, np.add, np.diff(table, prepend=0))
    for row in range(len(bins)):
        for above, move, step in [leave, enter] if row >= height else [enter]:
            for start, (n, n_as_runs) in zip(starts[row - above], turns, strict=True):
                move(runs[start].view(n.dtype), one, n)
                runs[start] = n_as_runs
            index[:] = new
            total = total + step.take(index, out=steps, mode="wrap").sum(0)
        sums.append(total[:columns])
    return np.array(sums[height - 1 :])


def _skewness(values: np.ndarray, inside: np.ndarray, window: int) -> np.ndarray:
    """g1 of every whole window. Sums of x, x^2 and x^3 would cancel to noise in smooth regions."""
    moments = np.zeros((4, *values.shape))  # Each pixel starts as a group of one, or of none.
    moments[0], moments[1] = inside, values * inside
    n, _, m2, m3 = _box_sum(moments, (window, window), add=_pool_moments)
    spread = m2 * np.sqrt(m2)
    return np.divide(m3 * np.sqrt(n), spread, out=np.zeros_like(m3), where=spread > 0)


def _pool_moments(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Join two groups, each given as (size, mean, summed squared and cubed deviations)."""
    both = size, mean, squares, cubes = a + b  # Right for the size; the others are mended below.
    share_b = b[0] / np.maximum(size, 1)
    share_a, gap = 1 - share_b, b[1] - a[1]
    shift = gap * share_b
    between = a[0] * gap * shift  # The squared deviations that the gap between the means adds.
    np.add(a[1], shift, out=mean)
    squares += between
    cubes += gap * (between * (share_a - share_b) + 3 * (share_a * b[2] - share_b * a[2]))
    return both


def _box_sum(x: np.ndarray, box: tuple[int, int], add: Callable = np.add) -> np.ndarray:
    """Add up every whole box of the last two axes, doubling the run's length at each step."""
    for size in box:
        run, length = x, 1
        for bit in f"{size:b}"[1:]:
            run, length = add(run[..., :-length, :], run[..., length:, :]), 2 * length
            if bit == "1":
                run, length = add(run[..., :-1, :], x[..., length:, :]), length + 1
        x = run.swapaxes(-1, -2)
    return x
