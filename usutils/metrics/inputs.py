"""The metrics' inputs. Unlike the filters', they may be envelopes, on any scale."""

from typing import Any

import numpy as np

from ..enhancement.checks import as_array, as_grey, has_white, white_of

STRAY = 1e-3  # how far a reference may lie outside 0..1
FAR = 10  # the usual whites, 1, 255, 4,095 and 65,535, differ by more than this factor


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
    if peak:
        whites = [peak, peak]
    elif has_white(pair[0]) and pair[0].dtype == pair[1].dtype and bright < 2 * dim:
        whites = [white_of(pair)] * 2  # so alike, they share their white
    else:
        whites = [white_of([one]) if has_white(one) else 1 for one in pair]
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
    far_out = (image > 2) | (image < -0.5)  # as most of a scan is, in bytes or from -1 to 1
    if np.count_nonzero(far_out) > 0.1 * np.count_nonzero(image):
        raise ValueError(f"image lies far outside 0 to {white:g}: put both images on one scale")
    return image, reference


def on_one_scale(image: Any, reference: Any, peak: float | None) -> tuple[np.ndarray, np.ndarray]:
    """`on_unit_scale`, which also refuses a picture that was divided by its white twice."""
    image, reference = on_unit_scale(image, reference, peak)
    white = peak or 1
    dim, bright = sorted(white * one.max() for one in (image, reference))
    # A dim image may just be a poor one, but not if it is a scaled copy, or white is far above 1.
    one_divided = 0 < FAR * dim < bright and (white >= FAR or _is_scaled_copy(image, reference))
    both_divided = white >= 255 and 0 < bright <= 1
    if one_divided or both_divided:
        raise ValueError(
            f"the images end at {dim:g} and {bright:g}, and white is {white:g}: "
            "put both on one scale"
        )
    return image, reference


def _is_scaled_copy(a: np.ndarray, b: np.ndarray) -> bool:
    a, b = a - a.mean(), b - b.mean()
    return bool(np.vdot(a, b) > 0.99 * np.linalg.norm(a) * np.linalg.norm(b) > 1e-9)
