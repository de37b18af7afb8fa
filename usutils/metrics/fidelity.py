"""How close an image is to a reference: PSNR, SSIM and mutual information.

Each takes two log images or two envelopes, on one scale: divide both by the reference's peak.
The figure depends on that choice, so always say which one you measured.
"""

import numpy as np
from numpy.typing import ArrayLike
from skimage.metrics import structural_similarity

from .inputs import as_mask, as_pair


def psnr(
    image: ArrayLike, reference: ArrayLike, *, mask: ArrayLike | None = None, peak: float = 1.0
) -> float:
    """Peak signal-to-noise ratio in dB: 10 log10(peak^2 / mean squared error).

    Parameters
    ----------
    image, reference : real arrays of one shape
        Log images or envelopes. The reference runs from 0 to `peak`.
    mask : boolean array, optional
        The pixels to score, such as the inside of a sector.
    peak : float
        The value of white.

    Examples
    --------
    >>> round(psnr([0.1, 0.9], [0.0, 1.0]), 6)
    20.0
    """
    image, reference = _on_unit_scale(image, reference, peak)
    error = np.mean((image - reference) ** 2, where=as_mask(mask, image.shape))
    return float(-10 * np.log10(error)) if error > 0 else np.inf


def ssim(
    image: ArrayLike, reference: ArrayLike, *, mask: ArrayLike | None = None, peak: float = 1.0
) -> float:
    """Structural similarity, at most 1: local agreement in brightness, contrast and pattern.

    The mean over Gaussian windows (11 x 11 pixels, deviation 1.5) that fit inside the image, with
    the constants of Wang et al., doi:10.1109/TIP.2003.819861. The arguments are those of `psnr`,
    for 2-D images; `mask` selects the windows by their centres.
    """
    image, reference = _on_unit_scale(image, reference, peak)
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
    centres = as_mask(mask, image.shape)[inner]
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

    Examples
    --------
    >>> mutual_information([0, 0, 1, 1], [1, 1, 0, 0])
    1.0
    """
    image, reference = as_pair(image, reference)
    mask = as_mask(mask, image.shape)
    joint = np.histogram2d(image[mask], reference[mask], bins)[0] / mask.sum()
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = joint > 0
    return float(np.sum(joint[seen] * np.log2(joint[seen] / independent[seen])))


def _on_unit_scale(
    image: ArrayLike, reference: ArrayLike, peak: float
) -> tuple[np.ndarray, np.ndarray]:
    image, reference = as_pair(image, reference)
    if not 0 < peak < np.inf:
        raise ValueError(f"peak must be a positive number, not {peak}")
    if reference.min() < -1e-3 * peak or reference.max() > 1.001 * peak:
        raise ValueError(
            f"reference runs from {reference.min():g} to {reference.max():g}, outside 0 to "
            f"{peak:g}: scale both images to 0..1, or give the value of white as peak="
        )
    # A few pixels may overshoot the reference, but not many.
    if np.mean(image > 2 * peak) > 0.1:
        raise ValueError(f"image lies far above peak={peak:g}: put both images on one scale")
    if peak >= 255 and 0 < min(image.max(), reference.max()) <= 1:
        raise ValueError(f"peak is {peak:g}, but an image ends at 1: put both images on one scale")
    return image / peak, reference / peak
