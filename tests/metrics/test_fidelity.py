import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn.metrics import mutual_info_score

from usutils.metrics import mutual_information, psnr, ssim

metrics = pytest.mark.parametrize("metric", [psnr, ssim, mutual_information])


def pair(seed=0):
    a, b = np.random.default_rng(seed).random((2, 40, 50))
    return (a + b) / 2, a


def test_against_libraries():
    image, reference = pair()
    assert psnr(image, reference) == pytest.approx(peak_signal_noise_ratio(reference, image))
    options = dict(data_range=1, gaussian_weights=True, use_sample_covariance=False)
    assert ssim(image, reference) == pytest.approx(
        structural_similarity(image, reference, **options)
    )
    a, b = (np.floor(8 * x).ravel() for x in (image, reference))
    assert mutual_information(a, b, bins=8) == pytest.approx(mutual_info_score(a, b) / np.log(2))


def test_worked_values():
    dark, light = np.full((12, 12), 0.2), np.full((12, 12), 0.4)
    assert psnr(dark, light) == pytest.approx(13.9794, abs=1e-4)
    assert ssim(dark, light) == pytest.approx(0.1601 / 0.2001)
    assert (psnr(dark, dark), ssim(dark, dark)) == (np.inf, 1)
    assert mutual_information(dark, light) == mutual_information([0, 0, 1, 1], [0, 1, 0, 1]) == 0
    assert mutual_information(np.arange(64), np.arange(64)) == 6


@metrics
@given(seed=st.integers(0, 999))
def test_symmetric_and_inputs_unchanged(metric, seed):
    image, reference = pair(seed)
    assert metric(torch.from_numpy(image), reference) == pytest.approx(metric(reference, image))
    np.testing.assert_array_equal((image, reference), pair(seed))


@metrics
def test_pixels_away_from_the_mask_change_nothing(metric):
    image, reference = pair()
    mask = np.indices(image.shape)[1] < 20
    spoiled = image.copy()
    spoiled[:, 25:] = 0
    assert metric(spoiled, reference, mask=mask) == pytest.approx(
        metric(image, reference, mask=mask)
    )
    assert metric(spoiled, reference) < metric(image, reference)


@pytest.mark.parametrize("metric", [psnr, ssim])
def test_bytes_need_their_peak(metric):
    image, reference = ((255 * x).astype(np.uint8) for x in pair())
    with pytest.raises(ValueError, match="peak="):
        metric(image, reference)
    with pytest.raises(ValueError, match="peak="):
        metric(image, reference / 255)
    mostly_black = image * (np.arange(50) < 15)
    for arguments in (mostly_black, reference / 255, 1), (image / 255, reference, 255):
        with pytest.raises(ValueError, match="one scale"):
            metric(*arguments[:2], peak=arguments[2])
    assert metric(image, reference, peak=255) == pytest.approx(metric(image / 255, reference / 255))


@metrics
def test_bad_input(metric):
    image, reference = pair()
    for bad, cause in (image * 1j, "complex"), (image * np.nan, "NaN"), (image.T, "shape"):
        with pytest.raises(ValueError, match=cause):
            metric(bad, reference)
    for mask, cause in (image > 2, "no pixel"), (image, "boolean"), (image.T > 0, "boolean"):
        with pytest.raises(ValueError, match=cause):
            metric(image, reference, mask=mask)
