import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from usutils.metrics import cq, edge_histograms, essim, essim_map, sdme

Y, X = np.mgrid[:24, :24]


@pytest.mark.parametrize(("ramp", "direction", "amplitude"), [(X, 0, 8), (X + Y, 2, 16), (Y, 4, 8)])
def test_a_ramp_fills_the_bin_of_its_direction(ramp, direction, amplitude):
    expected = np.zeros(8)
    expected[direction] = 64 * amplitude / 100  # Sobel gives 8 times the slope, in 64 pixels
    np.testing.assert_allclose(edge_histograms(ramp / 100)[1, 1], expected, rtol=1e-5)
    np.testing.assert_allclose(edge_histograms(1 - ramp / 100)[1, 1], expected, rtol=1e-5)


def test_turned_edges_score_as_two_different_spikes_correlate():
    # Same mean and deviation in the middle block; one-bin histograms correlate at -1/7.
    assert essim_map(X / 25, Y / 25)[1, 1] == pytest.approx(-1 / 7, abs=1e-3)


def test_flat_images_leave_only_the_luminance_term():
    assert essim(np.full((8, 8), 0.2), np.full((8, 8), 0.4)) == pytest.approx(0.1601 / 0.2001)
    assert essim(np.zeros((8, 8)), np.zeros((8, 8))) == 1


@given(st.integers(0, 1000), st.integers(8, 30), st.integers(8, 30))
def test_essim_is_symmetric_and_largest_for_a_copy(seed, rows, columns):
    a, b = np.random.default_rng(seed).random((2, rows, columns))
    assert essim(a, a) == pytest.approx(1)
    assert essim(a, b) == pytest.approx(essim(b, a))
    assert essim(a, b) < 1


def test_only_blocks_inside_the_mask_count():
    image = np.random.default_rng(0).random((24, 24))
    spoiled = np.where(X > 19, 0, image)
    assert essim(spoiled, image, mask=X <= 19) == pytest.approx(1)
    assert sdme(spoiled, mask=X <= 19) == sdme(image, mask=X <= 19)
    with pytest.raises(ValueError, match="wholly inside"):
        essim(image, image, mask=X < 3)


def test_sdme_rises_with_blur_and_is_finite_on_flat_blocks():
    image = np.random.default_rng(0).random((50, 50))
    assert sdme(ndimage.gaussian_filter(image, 2)) > sdme(image) + 20
    for flat in 0, 0.5:
        assert sdme(np.full((5, 5), flat)) == pytest.approx(-20 * np.log(1e-4))


def test_each_weight_can_decide_cq():
    psnrs, essims = [31, 30], [0.70, 0.75]
    assert cq(psnrs, essims, 0.7, 0.3).argmax() == 0
    assert cq(psnrs, essims, 0.3, 0.7).argmax() == 1
    assert cq(np.inf, 1, 0, 1) == 1


@pytest.mark.parametrize("weights", [(0, 0), (-1, 2), (np.nan, 1)])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="w1 and w2"):
        cq(30, 0.5, *weights)


@pytest.mark.parametrize("image", [X * 10.0, X[:4] / 25, X / 25 + 0j, np.full((24, 24), np.nan)])
def test_bad_images_are_refused(image):
    with pytest.raises(ValueError, match="from 0 to 1|shape|complex|NaN"):
        essim(image, X / 25)


def test_a_pair_of_ten_bits_shares_its_white():
    reference = np.random.default_rng(0).integers(0, 1024, (24, 24), dtype=np.uint16)
    image = np.minimum(reference, 850)  # alone, this could be a dark picture of 12 bits
    assert essim(image, reference) == pytest.approx(essim(image / 1023, reference / 1023))
