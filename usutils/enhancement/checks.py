"""What the filters accept as an image."""

import numpy as np
from numpy.typing import ArrayLike

MAX_PIXELS = 25_000_000  # in one frame, such as 5,000 x 5,000


def unit_image(image: ArrayLike) -> np.ndarray:
    """Return a grey image as float32 from 0 to 1, or say why it cannot be one.

    8- and 16-bit unsigned integers are divided by their type's largest value. Any other scale
    would be a guess, so it is refused.
    """
    if getattr(image, "mode", None) == "P":
        raise ValueError("this Pillow image holds palette indices: read its file with load_image")
    image = np.asarray(image)
    if image.ndim != 2 or not image.size:
        raise ValueError(
            f"expected one grey image (rows, columns), got shape {image.shape}; "
            "load_image turns a colour file or one frame of a loop into one"
        )
    if image.size > MAX_PIXELS:
        raise ValueError(f"the image has {image.size:,} pixels; the limit is {MAX_PIXELS:,}")
    if image.dtype.kind not in "buif":
        raise ValueError(f"expected real grey values, got {image.dtype}; bmode turns I/Q into them")
    if not np.isfinite(image).all():
        raise ValueError("the image holds NaN or infinity")
    low, high = float(image.min()), float(image.max())
    if image.dtype.kind == "u" and image.itemsize <= 2:
        if image.itemsize == 2 and 0 < high < 4096:
            raise ValueError(
                f"this 16-bit image reaches only {high:g}, so its white is unclear; "
                "divide by it first (255 for 8 bits, 4095 for 12)"
            )
        return image.astype(np.float32) / np.float32(np.iinfo(image.dtype).max)
    if low < -1e-4 or high > 1 + 1e-4:
        raise ValueError(
            f"grey values must run from 0 to 1, but these {image.dtype} values run from {low:g} "
            f"to {high:g}; divide by the value of white first (255 for 8 bits)"
        )
    return np.clip(image.astype(np.float32), 0, 1)  # rounding errors only
