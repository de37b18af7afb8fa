"""Images side by side on one scale. End each figure with `show`, or draw it in a `slider`."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from .. import imaging

PAGE_WIDTH = 7.5  # inches for the images, beside their labels and colour bar
SCREEN_PIXELS = 700  # along the longer side of a scan-converted image
ZOOM_COLOUR = "#E69F00"
Box = tuple[float, float, float, float]


def image_row(
    images: Mapping[str, Any],
    *,
    limits: tuple[float, float] | None = (0, 1),
    cmap: str = "gray",
    label: str = "Brightness",
    height: float = 3.0,
    grid: imaging.Grid | None = None,
    pixel: float | tuple[float, float] | None = None,
    columns: int | None = None,
    zoom: Box | None = None,
) -> list[Axes]:
    """Draw real images side by side at their true aspect, and return their axes.

    Parameters
    ----------
    images : title -> (rows, columns) array.
    limits : the ends of the one shared colour bar. None gives each image its own range and bar.
    cmap : a Matplotlib colour map.
    label : the shared colour bar's quantity and unit.
    height : the tallest that an image may be, in inches.
    grid : where the pixels lie, to draw them in millimetres. A polar grid is drawn as a sector.
    pixel : without a grid, a pixel's size, or its height and width, in metres.
    columns : start a new row after this many images.
    zoom : (left, right, top, bottom) of a region to enlarge, in millimetres, or in pixels without
        `grid` or `pixel`. It is drawn under a single row of images, and as an inset in several.
    """
    arrays, extents = _placed([np.asarray(image) for image in images.values()], grid, pixel)
    if zoom and not (zoom[0] < zoom[1] and zoom[2] < zoom[3]):
        raise ValueError(f"`zoom` is (left, right, top, bottom), each pair rising, not {zoom}.")

    columns = min(columns or len(arrays), len(arrays))
    rows = -(-len(arrays) // columns)
    aspects = [max((bottom - top) / (right - left) for left, right, bottom, top in extents)] * rows
    if zoom and rows == 1:
        aspects.append((zoom[3] - zoom[2]) / (zoom[1] - zoom[0]))
    width = min(height / aspects[0], PAGE_WIDTH / columns)
    size = width * columns + 1.3, width * sum(aspects) + 0.4 * len(aspects) + 0.5
    figure = plt.figure(figsize=size, layout="compressed")
    cells = figure.add_gridspec(len(aspects), columns, height_ratios=aspects)

    axes, measured = [], grid is not None or pixel is not None
    low, high = limits or (None, None)
    for i, (title, array, extent) in enumerate(zip(images, arrays, extents, strict=True)):
        ax = figure.add_subplot(cells[i], title=title)
        drawn = ax.imshow(array, cmap=cmap, vmin=low, vmax=high, extent=extent)
        panels = [ax]
        if zoom:
            close = figure.add_subplot(cells[i + columns]) if rows == 1 else _inset(ax)
            close.imshow(array, cmap=cmap, vmin=low, vmax=high, extent=extent)
            _enlarge(ax, close, zoom)
            panels += [close] * (rows == 1)
        for panel in panels:
            if measured:
                lowest = panel is panels[-1] and i + columns >= len(arrays)
                panel.set_xlabel("x (mm)" if lowest else "")
                panel.set_ylabel("" if i % columns else "Depth (mm)")
                panel.tick_params(labelleft=i % columns == 0)
            else:
                panel.set(xticks=[], yticks=[], frame_on=panel is not ax)
        if limits is None:
            figure.colorbar(drawn, ax=panels[-1], location="bottom", shrink=0.9, pad=0.03)
        axes.append(ax)
    if limits is not None:
        figure.colorbar(drawn, cax=axes[columns - 1].inset_axes((1.04, 0, 0.04, 1)), label=label)
    return axes


def bmode_row(
    images: Mapping[str, Any],
    grid: imaging.Grid,
    *,
    dynamic_range: float = 60,
    peak: float | None = None,
    **layout: Any,
) -> list[Axes]:
    """Draw B-mode images side by side in millimetres, and return their axes.

    Parameters
    ----------
    images : title -> I/Q or envelope of the grid's shape, before log compression.
    grid : where the pixels lie. A polar grid is drawn as a sector.
    dynamic_range : the decibels from black to white.
    peak : the amplitude shown as 0 dB in every image. By default each image uses its own largest.
    **layout : `height`, `columns` and `zoom`, as for `image_row`.
    """
    decibels = {
        title: dynamic_range * (imaging.bmode(image, dynamic_range, peak=peak) - 1)
        for title, image in images.items()
    }
    axes = image_row(decibels, limits=(-dynamic_range, 0), label="dB", grid=grid, **layout)
    for ax in axes[0].figure.axes:
        ax.set_facecolor("black")  # around a sector
    return axes


def _placed(
    arrays: list[np.ndarray], grid: imaging.Grid | None, pixel: float | tuple[float, float] | None
) -> tuple[list[np.ndarray], list[Box]]:
    """Return the arrays to draw, and the (left, right, bottom, top) of each in its axes' unit."""
    if grid is not None:
        step = max(np.ptp(axis) for axis in grid.points()) / SCREEN_PIXELS
        arrays = [imaging.scan_convert(a * 1.0, grid, pixel=step, fill=np.nan) for a in arrays]
        return arrays, [imaging.screen_grid(grid, step).extent] * len(arrays)
    if pixel is None:
        return arrays, [(-0.5, a.shape[1] - 0.5, a.shape[0] - 0.5, -0.5) for a in arrays]
    tall, wide = 1e3 * np.broadcast_to(pixel, 2)
    if not (0 < tall <= 10 and 0 < wide <= 10):
        raise ValueError(f"`pixel` is in metres, above 0 and at most 0.01, not {pixel}.")
    return arrays, [(0, wide * a.shape[1], tall * a.shape[0], 0) for a in arrays]


def _inset(ax: Axes) -> Axes:
    return ax.inset_axes((0.54, 0.02, 0.44, 0.44), xticks=[], yticks=[], anchor="SE", fc="black")


def _enlarge(whole: Axes, close: Axes, zoom: Box) -> None:
    """Outline a region on one panel, and fill the other with it."""
    left, right, top, bottom = zoom
    whole.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, ec=ZOOM_COLOUR))
    close.set(xlim=(left, right), ylim=(bottom, top))
    close.spines[:].set(visible=True, color=ZOOM_COLOUR, linewidth=1.5)
