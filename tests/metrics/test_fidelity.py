import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn.metrics import mutual_info_score

from usutils.data.examples import example_scan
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
def test_each_scale_is_known_or_refused(metric):
    image, reference = (np.rint(200 * x) for x in pair())
    expected = pytest.approx(metric(image / 255, reference / 255))
    assert metric(image, reference, peak=255) == expected
    assert metric(image / 255, np.uint8(reference)) == expected
    assert metric(np.uint16(image), np.uint16(257 * reference)) == expected
    with pytest.raises(ValueError, match="peak="):
        metric(image, reference)
    for a, b, peak in [
        (image * (np.arange(50) < 3), reference / 255, 1),  # mostly black
        (image / 255, reference, 255),
        (image / 255, reference, reference.max()),
        (image, reference / 255, 200),
        (image, 16 * reference, 4095),
        (image / 255, reference / 255, 255),
        (reference / 255**2, reference / 255, None),  # divided twice
        (60 * (image / 255 - 1), reference / 255, None),  # decibels
    ]:
        with pytest.raises(ValueError, match="one scale"):
            metric(a, b, peak=peak)


def test_a_dim_image_is_scored_and_an_overshoot_changes_no_white():
    assert psnr(np.full((4, 4), 0.01), np.full((4, 4), 0.11)) == pytest.approx(20)
    assert psnr(np.uint16([4100]), np.uint16([4090]), peak=4095) > 50
    assert psnr(np.uint16([260]), np.uint16([250])) == pytest.approx(20 * np.log10(409.5))


@metrics
def test_a_stack_scores_the_mean_of_its_images(metric):
    image, reference = pair()
    images, references = (
        np.stack([image, (image + 99 * reference) / 100]),
        np.stack([reference] * 2),
    )
    masks = np.stack([reference > 0.5, reference > 0.2])
    for given_mask, each in (None, [None] * 2), (masks[0], [masks[0]] * 2), (masks, masks):
        scores = [metric(one, reference, mask=mask) for one, mask in zip(images, each, strict=True)]
        assert metric(images, references, mask=given_mask) == pytest.approx(np.mean(scores))
    assert metric(images[:, None], references[:, None]) == metric(images, references)


@metrics
def test_bad_input(metric):
    image, reference = pair()
    for bad, cause in (image * 1j, "complex"), (image * np.nan, "NaN"), (image.T, "shape"):
        with pytest.raises(ValueError, match=cause):
            metric(bad, reference)
    for mask, cause in (image > 2, "no pixel"), (image, "boolean"), (image.T > 0, "shape"):
        with pytest.raises(ValueError, match=cause):
            metric(image, reference, mask=mask)


@pytest.mark.parametrize("judge", [psnr, ssim])
def test_a_scan_from_minus_one_to_one_is_on_another_scale_but_unclipped_noise_is_not(judge):
    scan = example_scan("pelvis").image
    noisy = scan + np.random.default_rng(0).normal(0, 0.1, scan.shape)
    assert judge(noisy, scan) > 0
    for image in scan, noisy:
        with pytest.raises(ValueError, match="one scale"):
            judge(2 * image - 1, scan)
