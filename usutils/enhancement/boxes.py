"""Sums over every box that fits in an array, where neighbouring boxes share the work.

With boxes of (height, width), a result has (rows - height + 1, columns - width + 1) elements.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MAX_COUNTS = 2**24  # in all the histograms that slide together
CALL_COST = 1200  # one turn's NumPy calls cost as much as working on so many elements


def box_sum(x: np.ndarray, box: tuple[int, int], add: Callable = np.add) -> np.ndarray:
    """Add up every box of the last two axes: first down the rows, then along them.

    Two runs join into one twice as long. The binary digits of a side say when to add one more
    element: 13 is 1101, so its runs grow as 1, 2 + 1, 6, 12 + 1.
    """
    for side in box:
        run, length = x, 1
        for digit in f"{side:b}"[1:]:
            run, length = add(run[..., :-length, :], run[..., length:, :]), 2 * length
            if digit == "1":
                run, length = add(run[..., :-1, :], x[..., length:, :]), length + 1
        x = run.swapaxes(-1, -2)
    return x


def histogram_sum(bins: np.ndarray, box: tuple[int, int], table: np.ndarray) -> np.ndarray:
    """Count the integers `bins` in every box, and add up ``table[count]`` over that histogram.

    `table` holds an integer for each count from 0, where it is 0, up to the box's area.

    >>> histogram_sum(np.array([[5, 5, 5, 7]]), (1, 3), table=np.arange(4) ** 2).tolist()
    [[9, 5]]
    """
    height, width = box
    rows, columns = len(bins) - height + 1, bins.shape[1]
    # Bands laid side by side slide in fewer NumPy calls, but each must first fill its histograms.
    quickest = math.isqrt(CALL_COST * rows // (height * columns))
    affordable = MAX_COUNTS // (columns * int(bins.max() + 1))
    band = math.ceil(rows / max(1, min(quickest, affordable)))
    bins = np.pad(bins, ((0, -rows % band), (0, -columns % width)))
    bands = [bins[top : top + band + height - 1] for top in range(0, rows, band)]
    sums = _slide_down(np.hstack(bands), height, width, table)
    return np.vstack(np.hsplit(sums, len(bands)))[:rows, width - 1 : columns]


def _slide_down(bins: np.ndarray, height: int, width: int, table: np.ndarray) -> np.ndarray:
    """Slide a row of boxes, one ending at each column, down `bins`; return their sums of `table`.

    At each step a row of elements leaves the boxes and a row enters. An element lies in `width`
    adjacent boxes, so it changes one run of counts[its bin, box]. Elements `width` columns apart
    share no box, so they can all move at once, and a row takes `width` such turns.
    """
    columns, boxes = bins.shape[1], bins.shape[1] + width
    counts = np.zeros(boxes * int(bins.max() + 1), np.min_scalar_type(height * width))
    run = np.dtype((np.void, width * counts.itemsize))  # NumPy moves a run fastest as one item.
    runs = sliding_window_view(counts, width, writeable=True).view(run)[:, 0]
    starts = bins * np.intp(boxes) + np.arange(columns)  # Where each element's run starts,
    starts = starts.reshape(len(bins), -1, width).mT.copy()  # as (row, turn, element).
    latest = np.zeros((width, boxes), counts.dtype)  # The count that each turn leaves in each box.
    turns = [latest[turn, turn : turn + columns] for turn in range(width)]
    turns_as_runs = [reached.view(run) for reached in turns]
    one = np.ones((), counts.dtype)

    def move(row: int, change: np.ufunc, steps: np.ndarray) -> np.ndarray:
        """Count a row in or out. Each count that reaches n moves its box's sum by steps[n]."""
        for start, reached, as_runs in zip(starts[row], turns, turns_as_runs, strict=True):
            change(runs[start].view(counts.dtype), one, reached)
            runs[start] = as_runs
        return steps.take(latest, mode="wrap").sum(axis=0)  # "wrap" skips a bounds check

    rise, fall = np.diff(table, prepend=0), -np.diff(table)
    total, sums = np.zeros(boxes, np.int64), []
    for row in range(len(bins)):
        if row >= height:
            total = total + move(row - height, np.subtract, fall)
        total = total + move(row, np.add, rise)
        sums.append(total[:columns])
    return np.array(sums[height - 1 :])
