"""How close an image is to a reference: PSNR, SSIM and mutual information.

Each takes two log images or two envelopes, on one scale: divide both by the reference's peak.
The figure depends on that choice, so always say which one you measured.
A stack (..., rows, columns) gives the mean of its images' scores.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from skimage.metrics import structural_similarity

from ..enhancement.checks import as_mask
from .inputs import as_pair, on_one_scale


def psnr(
    image: ArrayLike,
    reference: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    peak: float | None = None,
) -> float:
    """Peak signal-to-noise ratio in dB: 10 log10(peak^2 / mean squared error).

    Parameters
    ----------
    image, reference : log images or envelopes of one shape. The reference runs from 0 to `peak`.
    mask : the pixels to score, such as the inside of a sector: one for all, or one for each image.
    peak : the value of white in both. By default it is 1 for floats, and 255 for bytes.

    Examples
    --------
    >>> round(psnr([0.1, 0.9], [0.0, 1.0]), 6)
    20.0
    """

    def score(image: np.ndarray, reference: np.ndarray, inside: np.ndarray) -> float:
        error = np.mean((image - reference) ** 2, where=inside)
        return -10 * np.log10(error) if error > 0 else np.inf

    return _mean_over_stack(score, on_one_scale(image, reference, peak), mask)


def ssim(
    image: ArrayLike,
    reference: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    peak: float | None = None,
) -> float:
    """Structural similarity, at most 1: local agreement in brightness, contrast and pattern.

    The mean over Gaussian windows (11 x 11 pixels, deviation 1.5) that fit inside the image, with
    the constants of Wang et al., doi:10.1109/TIP.2003.819861. `image`, `reference` and `peak` are
    as in `psnr`; `mask` selects the windows by their centres.
    """
    return _mean_over_stack(_ssim, on_one_scale(image, reference, peak), mask)


def _ssim(image: np.ndarray, reference: np.ndarray, inside: np.ndarray) -> float:
    if image.ndim != 2 or min(image.shape) < 11:
        raise ValueError(f"SSIM needs one 2-D image of at least 11 x 11 pixels, not {image.shape}")
    _, local = structural_similarity(
        image,
        reference,
        data_range=1.0,
        gaussian_weights=True,
        use_sample_covariance=False,
        full=True,
    )
    inner = np.s_[5:-5, 5:-5]
    centres = inside[inner]
    if not centres.any():
        raise ValueError("mask selects no pixel that is at least 5 from the image's border")
    return float(local[inner].mean(where=centres))


def mutual_information(
    image: ArrayLike, reference: ArrayLike, *, mask: ArrayLike | None = None, bins: int = 64
) -> float:
    """Mutual information in bits: sum p(a, b) log2(p(a, b) / (p(a) p(b))).

    p is the joint histogram of the two images, each cut into `bins` equal steps between its own
    extremes, so no gain or offset changes the result. Compare only figures that share `bins` and
    the number of pixels: a sparse histogram finds information where there is none.
    `image`, `reference` and `mask` are as in `psnr`.

    Examples
    --------
    >>> mutual_information([0, 0, 1, 1], [1, 1, 0, 0])
    1.0
    """

    def score(image: np.ndarray, reference: np.ndarray, inside: np.ndarray) -> float:
        joint = np.histogram2d(image[inside], reference[inside], bins)[0] / inside.sum()
        independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        seen = joint > 0
        return np.sum(joint[seen] * np.log2(joint[seen] / independent[seen]))

    return _mean_over_stack(score, as_pair(image, reference, peak=1), mask)


def _mean_over_stack(
    score: Callable[..., float], pair: tuple[np.ndarray, np.ndarray], mask: ArrayLike | None
) -> float:
    """Score each image by itself. Pooling their pixels would let the worst one drown the rest."""
    shape = pair[0].shape
    one_each = mask is not None and np.shape(mask) == shape
    masks = np.broadcast_to(as_mask(mask, shape if one_each else shape[-2:]), shape)
    if not all(masks[i].any() for i in np.ndindex(shape[:-2])):
        raise ValueError("mask selects no pixel in one image of the stack")
    return float(np.mean([score(pair[0][i], pair[1][i], masks[i]) for i in np.ndindex(shape[:-2])]))
