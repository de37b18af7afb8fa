"""Enhance one B-mode image."""

from functools import cache, partial

import numpy as np
import torch
from numpy.typing import ArrayLike

from .. import enhancement
from ..data.images import as_scan
from ..data.weights import load_weights, shipped
from ..enhancement import MODES, added_variance, despeckle, estimate_variance, wavelet_filter
from ..enhancement.homomorphic import for_grain
from ..enhancement.restraint import restrained
from ..torch_state import torch_defaults
from .despeckling import load_despeckler

METHODS = ("learned", "strong", "dbn", "wavelet")

_shipped_despeckler = cache(load_despeckler)


@torch_defaults()
def enhance(
    image: ArrayLike,
    method: str = "learned",
    variance: float | None = None,
    *,
    strength: float = 1.0,
    w1: float = 0.5,
    w2: float = 0.5,
) -> np.ndarray:
    """Reduce the speckle of a B-mode image. Not for clinical use.

    Parameters
    ----------
    image : (rows, columns) floats from 0 to 1, or 8- or 16-bit unsigned integers; at most 25
        million pixels. Of a colour picture or a `Scan`, the brightness is filtered, but not under a
        coloured overlay.
    method : "learned" is the despeckling network, restrained so that it keeps a scan's anatomy and
        texture. "strong" is the same network left alone: smoother, but it erases texture and can
        fuse close echoes. The two are the same on added noise. "dbn" and "wavelet" are the
        homomorphic wavelet filter, in the mode that the deep belief network picks or in the one
        that is best on average.
    variance : that of added multiplicative noise, 0 to 1; by default it is estimated. If the scan
        turns out to have none, its own speckle is reduced.
    strength : how much of the change to apply, from 0 (none) to 1.
    w1, w2 : how much the DBN cares for PSNR and for ESSIM. Only their ratio matters.

    Returns
    -------
    float32 (rows, columns), 0..1. The black surround stays black.

    Examples
    --------
    >>> from usutils.enhancement import add_speckle
    >>> noisy = add_speckle(np.full((64, 64), 0.4), 0.1, seed=0)
    >>> result = enhance(noisy)
    >>> round(float(result.mean()), 2), bool(result.std() < noisy.std() / 4)
    (0.4, True)
    """
    if method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    if not 0 <= strength <= 1:
        raise ValueError(f"strength must be between 0 and 1, got {strength}")
    if method != "dbn" and w1 != w2:
        raise ValueError("w1 and w2 steer the DBN only: add method='dbn'")
    scan = as_scan(image)
    image = scan.image
    variance = added_variance(image) if variance is None else variance
    if method == "wavelet":
        result = wavelet_filter(image, variance)
    elif method == "dbn":
        mode = choose_mode(image, variance, w1=w1, w2=w2)
        result = wavelet_filter(image, variance, for_grain(mode) if variance is None else mode)
    elif variance is not None:
        result = despeckle(_shipped_despeckler("noise"), image, variance)
    else:
        smooth = partial(despeckle, _shipped_despeckler("grain"))
        result = smooth(image) if method == "strong" else restrained(smooth, image)
    result[scan.overlay] = image[scan.overlay]
    return result if strength == 1 else image + np.float32(strength) * (result - image)


@torch_defaults()
@torch.no_grad()
def choose_mode(
    image: ArrayLike, variance: float | None = None, *, w1: float = 0.5, w2: float = 0.5
) -> str:
    """The name in `MODES` that the shipped DBN picks for an image.

    Parameters
    ----------
    image : (rows, columns), 0..1
    variance : that of the added speckle. None says that there is none: the DBN is then told the
        variance that would fill the second wavelet level as the scan's own grain does.
    w1, w2 : how much the DBN cares for PSNR and for ESSIM
    """
    from ..enhancement.selector import detail_features, selector_inputs  # loads scikit-learn

    variance = estimate_variance(image, level=2) if variance is None else variance
    features = list(detail_features(image, variance).values())
    scores = shipped_selector()(selector_inputs(features, variance, w1, w2))
    return list(MODES)[int(scores.argmax())]


@cache
@torch_defaults(seed=0)
def shipped_selector() -> "enhancement.DBN":
    """The trained DBN that comes with the package. All callers share it, so do not train it."""
    from ..enhancement.selector import new_selector

    tensors, about = load_weights(shipped("dbn"), model="dbn")
    if about["modes"] != [repr(mode) for mode in MODES.values()]:
        raise ValueError("MODES has changed since the DBN was trained: see docs/enhancement.md")
    network = new_selector()
    network.load_state_dict(tensors)
    return network.eval()
