"""What counts as an image and as a mask: one rule for the filters, the metrics and the readers."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import ndimage

MAX_PIXELS = 25_000_000  # in one frame, such as 5,000 x 5,000
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # brightness of red, green, blue (BT.601)
FILLED = 7 / 8  # of white: each of the course's 500 real scans has a pixel this bright
ROUNDING = 1e-4  # how far floats may stray outside 0..1
FAINT = 0.1  # of white: the channels of a line one pixel wide differ by this much, even in a JPEG
VIVID = 0.25  # a colour is strong if its channels differ by this share of white
COLOUR_SHARE = 0.01  # calipers and labels cover less of a picture; Doppler flow covers more
MAX_LABELS = 16  # a mask with more grey levels than this has a soft edge, and is no label map
JPEG_BLOCK = 8  # pixels: ringing reaches no farther from an edge


def unit_image(image: Any, name: str = "image", dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return one grey picture as floats from 0 to 1, or say why it cannot be one.

    Parameters
    ----------
    image : an array, tensor, Pillow image or Scan; (rows, columns), or grey stored as RGB(A).
        Floats run from 0 to 1, and unsigned integers are divided by their `white_of`.
    name : what an error calls it.
    """
    values = as_grey(unit_values(as_array(image, name), name, dtype), name)
    if values.ndim != 2:
        raise ValueError(f"{name} must be one grey image (rows, columns), not shape {values.shape}")
    check_size(*values.shape)
    return values


def as_array(values: Any, name: str = "image") -> np.ndarray:
    """An array, tensor, Pillow image or Scan as an array of real numbers, on its own scale."""
    if isinstance(values, str | os.PathLike):
        raise ValueError(f"{name} is a file's name: read it with usutils.load_image or load_mask")
    if getattr(values, "mode", None) in ("P", "PA", "LA", "CMYK", "YCbCr"):  # Pillow's, and not RGB
        values = values.convert("RGBA")
    if hasattr(values, "detach"):  # a tensor, perhaps on a GPU or with a gradient
        values = values.detach().cpu()
        if str(values.dtype) == "torch.bfloat16":  # what autocast gives, and NumPy lacks
            values = values.float()
    array = np.asarray(getattr(values, "image", values))
    if array.dtype.kind == "c":
        raise ValueError(f"{name} is complex: take its envelope, abs(iq), or else bmode(iq)")
    if array.dtype.kind not in "buif" or not array.size:
        raise ValueError(f"{name} is empty or holds no numbers: {array.dtype}, shape {array.shape}")
    return array


def white_of(frames: Iterable[np.ndarray]) -> int:
    """The value of white that frames of 8- or 16-bit integers share.

    Scanners store 8, 10 or 12 bits in 16 without saying so, which would leave the picture black.
    But a scan's brightest pixel is near white, so it tells how many bits are in use.
    """
    peak, widened = 0, True
    for frame in frames:
        if _has_channels(frame, 4):  # alpha is full, however few bits the colours use
            frame = frame[..., :3]
        peak = max(peak, int(frame.max()))
        if frame.min() < 0 or peak > 4095:
            return 65535
        widened = widened and (peak <= 255 or not (frame % 257).any())
    if peak <= 255:
        return 255
    if widened:  # programs widen a byte to 257 times its value, however dark the picture is
        return 65535
    if 512 <= peak < FILLED * 1024:
        raise ValueError(
            f"the brightest pixel is {peak}, so this may be a picture of 10 bits or a dark one of "
            "12: divide the array by its white, or save it with 8 bits"
        )
    return 1023 if 512 <= peak <= 1023 else 4095


def has_white(array: np.ndarray) -> bool:
    """Whether these are the 8- or 16-bit unsigned integers that pictures are stored in."""
    return array.dtype.kind == "u" and array.itemsize <= 2


def unit_values(
    array: np.ndarray, name: str = "image", dtype: DTypeLike = np.float32
) -> np.ndarray:
    """A copy of an array of any shape, as floats from 0 (black) to 1 (white)."""
    if has_white(array):
        return array.astype(dtype) / white_of([array])
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ValueError(f"{name} holds NaN or infinity")
    if low < -ROUNDING or high > 1 + ROUNDING:
        raise ValueError(
            f"{name} must run from 0 to 1, but its {array.dtype} values run from {low:g} to "
            f"{high:g}, so white is unknown: divide by it first (255 for 8 bits), or clip"
        )
    return array.astype(dtype).clip(0, 1)


def as_grey(array: np.ndarray, name: str = "image") -> np.ndarray:
    """The brightness of a picture or a stack stored as RGB(A). Any other array is left as it is."""
    array = drop_alpha(array)
    if not _has_channels(array, 3):
        return array
    if np.mean(colourfulness(array) > VIVID * array.max()) > COLOUR_SHARE:
        raise ValueError(
            f"{name} is in colour, and Doppler flow would pass for echoes. "
            "usutils.data.images.as_scan gives its brightness as .image and the flow as .overlay"
        )
    return brightness(array)


def drop_alpha(array: np.ndarray) -> np.ndarray:
    """Lay an RGBA picture on black, as a scan's surround is, and drop a lone channel's axis."""
    if _has_channels(array, 4):
        rgb, alpha = array[..., :3], array[..., 3:]
        return rgb if alpha.min() == alpha.max() else rgb * (alpha / alpha.max())
    return array[..., 0] if _has_channels(array, 1) else array


def _has_channels(array: np.ndarray, channels: int) -> bool:
    return array.ndim >= 3 and array.shape[-1] == channels


def brightness(rgb: np.ndarray) -> np.ndarray:
    """(..., 3) to (...). A grey pixel keeps its value exactly."""
    green = rgb[..., 1:2].astype(np.result_type(rgb, np.float32))
    return green[..., 0] + (rgb - green) @ LUMA


def colourfulness(rgb: np.ndarray) -> np.ndarray:
    """``np.ptp(rgb, axis=-1)``, which is slow along so short an axis."""
    red, green, blue = np.moveaxis(rgb, -1, 0)
    return np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)


def check_size(rows: int, columns: int) -> None:
    """Refuse a frame that is too large to work on."""
    if rows * columns > MAX_PIXELS:
        raise ValueError(f"{rows} x {columns} pixels is over the limit of {MAX_PIXELS:,} a frame")


def as_mask(mask: Any, shape: tuple[int, ...], name: str = "mask") -> np.ndarray:
    """Return a mask as booleans: inside is what lies nearer its brightest value than its darkest.

    So booleans, 0/1, 0/255, a colour on black, a soft edge and a JPEG's ringing all give the same
    region. Several labels, broad grey areas and a colour on white are refused as unclear.

    Parameters
    ----------
    mask : array, tensor, Pillow image or None, which selects everything
    shape : that of the image. The mask may have a last axis of colours besides.
    name : what an error calls it

    Examples
    --------
    >>> as_mask([0, 3, 251, 255], (4,)).tolist()
    [False, False, True, True]
    """
    values = np.ones(shape, bool) if mask is None else as_array(mask, name)
    if values.shape[:-1] == shape:
        values = drop_alpha(values)
    rgb = values if values.shape == (*shape, 3) else None
    if rgb is not None:
        values = brightness(rgb)
    if values.shape != shape:
        raise ValueError(f"{name} has shape {values.shape}, but the image has {shape}")
    inside = values if values.dtype == bool else _brighter_half(values, name)
    if not inside.any():
        raise ValueError(f"{name} selects no pixel")
    if rgb is not None and not inside.all():
        colour_out, colour_in = (colourfulness(rgb[side].mean(0)) for side in (~inside, inside))
        if colour_out > colour_in + FAINT * rgb.max():
            raise ValueError(
                f"{name} has its strong colour on the darker side, so its inside is unclear: "
                "make it boolean, or white on black"
            )
    return inside


def _brighter_half(values: np.ndarray, name: str) -> np.ndarray:
    values = values.astype(np.result_type(values, np.float32), copy=False)  # floats sort faster
    levels = np.unique(values).astype(float)
    if not np.isfinite(levels).all():
        raise ValueError(f"{name} holds NaN or infinity")
    if len(levels) <= 2:
        return values > (levels[0] if len(levels) == 2 else 0)
    share = (values - levels[0]) / np.ptp(levels)
    dark, light = share < 1 / 3, share > 2 / 3
    grey = ~dark & ~light
    # Among only a few levels, even one that is close to black or white may be a label.
    doubtful = (share > 0) & (share < 1) if len(levels) <= MAX_LABELS else grey
    reach = 2 * JPEG_BLOCK + 1
    edge = ndimage.maximum_filter(dark, reach) & ndimage.maximum_filter(light, reach)
    numbered = np.ptp(levels) < MAX_LABELS and (levels % 1 == 0).all()  # 0, 1, 2: even a thin rim
    if numbered or (doubtful & ~edge).any() or grey.mean() > 0.25:
        raise ValueError(
            f"{name} holds several labels or broad grey areas, so its inside is unclear: "
            "make it boolean, as in mask == 2 or mask > 0"
        )
    return share > 0.5
