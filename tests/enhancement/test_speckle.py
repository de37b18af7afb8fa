import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from usutils.data.examples import example_scan
from usutils.enhancement import add_speckle, added_variance, estimate_variance, scan_mask
from usutils.enhancement.speckle import BRIGHTNESS, flat_patches, grown, speckle_outcomes


def test_noise_is_uniform_white_and_of_the_asked_variance():
    n = add_speckle(np.full((300, 300), 0.4), 0.1, seed=0) / 0.4 - 1
    assert n.mean() == pytest.approx(0, abs=0.003)
    assert n.var() == pytest.approx(0.1, rel=0.02)
    assert abs(n).max() == pytest.approx(np.sqrt(0.3), rel=1e-3)
    assert np.mean(n[1:] * n[:-1]) == pytest.approx(0, abs=0.002)


def test_strong_noise_is_clipped_and_a_seed_repeats_it():
    image = np.full((50, 50), 0.8)
    noisy = add_speckle(image, 0.5, seed=1)
    assert (noisy.min(), noisy.max()) == (0, 1)
    np.testing.assert_array_equal(noisy, add_speckle(image, 0.5, seed=1))


def test_the_table_gives_the_known_bias_of_the_log():
    bias = np.log(speckle_outcomes(0.1)[30]).mean() - np.log(BRIGHTNESS[30])
    assert bias == pytest.approx(-0.055, abs=0.001)


@pytest.mark.parametrize("variance", [-0.1, 10, np.nan])
def test_an_impossible_variance_is_refused(variance):
    with pytest.raises(ValueError, match="variance must be"):
        add_speckle(np.ones((4, 4)), variance)


@pytest.mark.parametrize("variance", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("gain", [0.5, 1.2])
def test_the_variance_is_found_despite_clipping_and_a_surround(variance, gain):
    y, x = np.mgrid[:200, :230]
    image = gain * (0.5 + 0.25 * np.sin(x / 17) * np.cos(y / 11)) * (x > y / 2)
    noisy = add_speckle(image, variance, seed=0)
    assert added_variance(noisy) == pytest.approx(variance, rel=0.12)


@pytest.mark.parametrize("name", ["heart", "lymph-node", "pelvis"])
def test_a_scans_own_grain_is_told_from_added_noise(name):
    scan = example_scan(name).image
    assert added_variance(scan) is None
    assert added_variance(scan[::2, ::2]) is None
    for variance in 0.005, 0.05, 0.5:
        found = added_variance(add_speckle(scan, variance, seed=0))
        assert found == pytest.approx(variance, rel=0.35)


@pytest.mark.parametrize("decibels", [50, 60, 70, 80, 100])
def test_raw_speckle_on_coarse_pixels_is_white_but_is_not_added_noise(decibels):
    envelope = np.hypot(*np.random.default_rng(0).normal(size=(2, 128, 128)))
    assert added_variance(np.clip(0.7 + 20 * np.log10(envelope) / decibels, 0, 1)) is None


@given(arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))), st.integers(0, 4))
def test_growing_is_scipys_dilation(mask, reach):
    np.testing.assert_array_equal(grown(mask, reach), ndimage.maximum_filter(mask, 2 * reach + 1))


def test_a_fill_is_flat_up_to_its_corners():
    image, fill = np.random.default_rng(0).random((30, 30)), np.zeros((30, 30), bool)
    fill[5:15, 8:20] = True
    np.testing.assert_array_equal(flat_patches(np.where(fill, 0.5, image), 2), fill)


@pytest.mark.parametrize("image", [np.zeros((40, 40)), np.full((40, 40), 0.5), np.eye(5)])
def test_no_texture_means_no_noise(image):
    assert estimate_variance(image) == 0


@given(arrays(bool, st.tuples(st.integers(1, 12), st.integers(1, 12))))
def test_the_mask_is_a_closing_of_the_lit_pixels(lit):
    closed = ndimage.binary_closing(np.pad(lit, 4, mode="edge"), np.ones((3, 3)))[4:-4, 4:-4]
    np.testing.assert_array_equal(scan_mask(lit), closed)
