"""The metrics' inputs. Unlike the filters', they may be envelopes, on any scale."""

from typing import Any

import numpy as np

from ..enhancement.checks import as_array, as_grey, has_white, white_of

STRAY = 1e-3  # how far a reference may lie outside 0..1


def as_real(values: Any, name: str = "image") -> np.ndarray:
    """`values` as a finite float64 array on their own scale. Grey stored as RGB becomes grey."""
    array = as_array(values, name).astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return as_grey(array, name)


def as_pair(image: Any, reference: Any, peak: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """An image and its reference, of one shape, each divided by its white.

    That is `peak`, if given. Otherwise it is 1 for floats, and `white_of` for integers.
    """
    if peak is not None and not 0 < peak < np.inf:
        raise ValueError(f"peak must be a positive number, not {peak}")
    pair = as_array(image), as_array(reference, "reference")
    dim, bright = sorted(float(one.max()) for one in pair)
    alike = pair[0].dtype == pair[1].dtype and bright < 2 * dim  # then they share their white
    whites = [peak or (white_of(pair if alike else [one]) if has_white(one) else 1) for one in pair]
    image, reference = as_real(pair[0]), as_real(pair[1], "reference")
    if image.shape != reference.shape:
        raise ValueError(f"image has shape {image.shape} but reference has {reference.shape}")
    return image / whites[0], reference / whites[1]


def on_unit_scale(
    image: Any, reference: Any, peak: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`as_pair`, checked to share the scale 0..1. A few pixels of the image may overshoot it."""
    image, reference = as_pair(image, reference, peak)
    white = peak or 1
    if reference.min() < -STRAY or reference.max() > 1 + STRAY:
        raise ValueError(
            f"reference runs from {white * reference.min():g} to {white * reference.max():g}, "
            f"outside 0 to {white:g}: scale both images to 0..1, or give PSNR and SSIM their peak="
        )
    if np.count_nonzero((image > 2) | (image < -1)) > 0.1 * np.count_nonzero(image):
        raise ValueError(f"image lies far outside 0 to {white:g}: put both images on one scale")
    return image, reference
