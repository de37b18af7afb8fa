"""Two judges for a real scan, which has no truth: is the grain gone, and are the borders kept?

Either is easily fooled, by a blur or by doing nothing, so always report both.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from .inputs import on_unit_scale


def grain_removed(image: ArrayLike, original: ArrayLike) -> float:
    """The share by which the deviation from a 4-pixel Gaussian blur fell in even tissue.

    Even tissue is the half of the original, where brighter than 0.1, in which that blur's steepest
    slope within 8 pixels is least. The result is NaN if there is none, or if it had no grain.
    `image` and `original` are (rows, columns), 0..1, after and before filtering.
    """
    pair = np.stack(_pictures(image, original))
    blurred = ndimage.gaussian_filter(pair, 4, axes=(1, 2))
    tissue = _clear_of_black(pair[1]) & (blurred[1] > 0.1)
    if not tissue.any():
        return np.nan
    # Look around each pixel, or the level crest of a bright bone would count as even.
    slope = ndimage.maximum_filter(np.hypot(*np.gradient(blurred[1])), 17)
    even = tissue & (slope <= np.median(slope[tissue]))
    after, before = (pair - blurred)[:, even].std(axis=1)
    return float(1 - after / before) if before > 1e-6 else np.nan


def borders_kept(image: ArrayLike, original: ArrayLike) -> float:
    """The share of their gradient, at a 2-pixel scale, that the original's strong borders keep.

    Those are its steepest 2 % of pixels. The result is NaN if the original has no border.
    """
    pair = _pictures(image, original)
    after, before = (ndimage.gaussian_gradient_magnitude(one, 2) for one in pair)
    inside = _clear_of_black(pair[1])
    if before.max(where=inside, initial=0) < 1e-6:
        return np.nan
    strong = inside & (before >= np.percentile(before[inside], 98))
    return float(after[strong].mean() / before[strong].mean())


def _pictures(image: ArrayLike, original: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    pair = on_unit_scale(image, original)
    if pair[0].ndim != 2:
        raise ValueError(f"expected one grey image (rows, columns), not shape {pair[0].shape}")
    return pair


def _clear_of_black(image: np.ndarray) -> np.ndarray:
    """Pixels at least 5 from any patch of pure black, for the sector's rim is not anatomy."""
    return ndimage.minimum_filter(ndimage.maximum_filter(image > 0, 5), 15, mode="constant")
