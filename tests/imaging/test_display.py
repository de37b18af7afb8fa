import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from usutils import imaging

GRID = imaging.paper_grid()


@given(st.complex_numbers(min_magnitude=1e-6, max_magnitude=1e6))
def test_bmode_ignores_gain(gain):
    iq = np.array([1, 0.1j, -0.01, 1e-4])
    np.testing.assert_allclose(imaging.bmode(gain * iq), [1, 2 / 3, 1 / 3, 0], atol=1e-6)


def test_bmode_of_silence_a_given_peak_and_integers():
    assert not imaging.bmode(np.zeros(3)).any()
    np.testing.assert_allclose(imaging.bmode([100, 1], 40, peak=10), [1, 0.5])
    assert imaging.bmode(np.array([-32768, 0], np.int16)).tolist() == [1, 0]


def test_scan_conversion_puts_each_value_at_its_place():
    x, z = imaging.screen_grid(GRID).points()
    for polar, expected in zip(GRID.points(), (x, z), strict=True):
        image = imaging.scan_convert(polar, GRID, fill=np.nan)
        inside = np.isfinite(image)
        np.testing.assert_allclose(image[inside], expected[inside], atol=2e-6)
    area = np.ptp(GRID.angles) / 2 * (GRID.radii[-1] ** 2 - GRID.radii[0] ** 2)
    assert inside.sum() * 0.3e-3**2 == pytest.approx(area, rel=0.01)


def test_sampling_a_grid_at_its_own_pixels_keeps_the_edges():
    assert (imaging.sample(np.ones(GRID.shape), GRID, *GRID.points()) == 1).all()


@pytest.mark.parametrize(
    "make, cause",
    [
        (
            lambda: imaging.scan_convert(np.ones(GRID.shape, complex), GRID),
            "cannot be interpolated",
        ),
        (lambda: imaging.scan_convert(np.ones((176, 329)), GRID), "the grid is"),
        (lambda: imaging.scan_convert(np.ones(GRID.shape), GRID, pixel=0.3), "metres"),
        (lambda: imaging.scan_convert(np.ones(GRID.shape), GRID, pixel=1e-6), "25 million"),
        (lambda: imaging.depth_gain(np.ones((3, 4)), GRID), "the grid is"),
        (lambda: imaging.bmode([np.nan]), "NaN"),
        (lambda: imaging.bmode([1], -60), "dB"),
        (lambda: imaging.bmode([1], peak=0), "positive"),
    ],
)
def test_bad_input_is_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_decibels_are_not_compressed_twice():
    with pytest.raises(ValueError, match="look like decibels"):
        imaging.bmode([0, -20, -60])
