from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from usutils import imaging
from usutils.imaging import CartesianGrid, Channels, PolarGrid, Probe, Scene, Setup, beamform
from usutils.metrics import fwhm

PAPER = imaging.paper_setup()
LINEAR = Setup(Probe(elements=48, pitch=0.3e-3, width=0.27e-3, frequency=5e6), [-0.1, 0, 0.1])
POINTS = [(0.02, 0), (0.03, -35), (0.045, 20), (0.06, 0), (0.08, -15), (0.1, 38), (0.13, -30)]


@pytest.fixture(scope="module")
def wires():
    radius, angle = np.array(POINTS).T
    x, z = radius * np.sin(np.radians(angle)), radius * np.cos(np.radians(angle))
    return imaging.simulate(Scene(x, z), PAPER)


@pytest.fixture(scope="module")
def point():
    return imaging.simulate(Scene(0.001, 0.02), LINEAR)


@pytest.mark.parametrize("radius, degrees", POINTS)
def test_points_lie_at_their_place_with_the_widths_of_theory(wires, radius, degrees):
    angle, wavelength, probe = np.radians(degrees), PAPER.wavelength, PAPER.probe
    grid = PolarGrid(radius + np.linspace(-1e-3, 1e-3, 61), angle + np.linspace(-0.06, 0.06, 201))
    waves = beamform(wires, grid)
    envelope = abs(waves.mean(0))
    row, column = np.unravel_index(envelope.argmax(), grid.shape)
    x, z = grid.points()
    assert np.hypot(x[row, column] - x[30, 100], z[row, column] - z[30, 100]) < wavelength / 4

    axial = 1.1 * 1540 / (2 * probe.bandwidth * probe.frequency)
    assert fwhm(envelope[:, column], grid.radii) == pytest.approx(axial, rel=0.08)
    # One wave is focused on receive only: a sinc, of the aperture as seen from the point.
    one = abs(waves[np.abs(PAPER.tilts - angle).argmin(), row])
    lateral = 1.21 * wavelength / (probe.aperture * np.cos(angle))
    assert fwhm(one, grid.angles) == pytest.approx(lateral, rel=0.08 if radius > 0.04 else 0.25)
    assert fwhm(envelope[row], grid.angles) < fwhm(one, grid.angles)


def test_it_is_the_textbook_sum(point):
    grid = CartesianGrid(np.linspace(-1e-3, 3e-3, 9), np.linspace(0.0195, 0.0205, 7))
    x, z = (axis.ravel() for axis in grid.points())
    expected = np.zeros((3, len(x)), complex)
    for wave, tilt in enumerate(LINEAR.tilts):
        for element, position in enumerate(LINEAR.probe.x):
            time = (x * np.sin(tilt) + z * np.cos(tilt) + np.hypot(x - position, z)) / 1540
            iq = np.sinc((time[:, None] - point.times) * 10e6) @ point.data[wave, element]
            expected[wave] += iq * np.exp(2j * np.pi * 5e6 * time)
    actual = beamform(point, grid).reshape(3, -1)
    assert abs(actual - expected).max() < 0.01 * abs(expected).max()


def test_rf_and_iq_give_one_image(point):
    grid = CartesianGrid(np.linspace(-2e-3, 4e-3, 30), np.linspace(0.019, 0.021, 30))
    from_rf = beamform(imaging.simulate(Scene(0.001, 0.02), LINEAR, rf=True), grid)
    from_iq = beamform(point, grid)
    assert abs(from_rf - from_iq).max() < 0.02 * abs(from_iq).max()


def test_f_number_sets_the_width_and_apodisation_lowers_side_lobes(point):
    grid = CartesianGrid(np.linspace(-5e-3, 7e-3, 241), 0.02)

    def profile(**options):
        line = abs(beamform(point, grid, **options)[1, 0])
        return line / line.max()

    assert fwhm(profile(f_number=3), grid.x) == pytest.approx(1.21 * 3 * LINEAR.wavelength, rel=0.1)
    away = abs(grid.x - 0.001) > 1.2e-3
    assert profile(apodisation="hann")[away].max() < profile()[away].max() / 2
    assert fwhm(profile(apodisation="hann"), grid.x) > 1.3 * fwhm(profile(), grid.x)


def test_a_large_grid_is_worked_in_parts(point, monkeypatch):
    grid = CartesianGrid(np.linspace(-2e-3, 4e-3, 30), np.linspace(0.019, 0.021, 30))
    whole = beamform(point, grid)
    monkeypatch.setattr("usutils.imaging.beamforming._PIXELS_AT_ONCE", 250)
    assert abs(beamform(point, grid) - whole).max() < 0.005 * abs(whole).max()


@pytest.mark.parametrize("f_number", [0.7, 3])
def test_only_the_elements_within_the_f_number_count(point, f_number):
    grid = CartesianGrid([-0.03, -6e-3, 0.7e-3, 1e-3, 5e-3], [0.0199, 0.02, 0.021])
    images = beamform(point, grid, f_number=f_number)
    for (row, column), x in np.ndenumerate(grid.points()[0]):
        inside = abs(LINEAR.probe.x - x) <= grid.z[row] / f_number / 2
        muted = replace(point, data=point.data * inside[:, None])
        expected = beamform(muted, CartesianGrid(x, grid.z[row]))[:, 0, 0]
        assert abs(images[:, row, column] - expected).max() < 0.005 * abs(images).max()
    assert not beamform(point, CartesianGrid(0.1, 0.02), f_number=f_number).any()


@pytest.mark.parametrize("rf", [False, True])
def test_each_transmit_may_start_at_its_own_time(point, rf):
    grid = CartesianGrid(np.linspace(-2e-3, 4e-3, 30), np.linspace(0.019, 0.021, 30))
    whole, skipped = imaging.modulate(point) if rf else point, np.array([0, 13, 30])
    data = np.stack([np.roll(wave, -n, -1) for wave, n in zip(whole.data, skipped, strict=True)])
    late = replace(whole, data=data, start_time=whole.start_time + skipped / whole.sampling_rate)
    assert late.times.shape == (3, data.shape[-1]) and late.select(1).times.ndim == 1
    expected, as_rf = beamform(point, grid), imaging.modulate(imaging.demodulate(late))
    for channels in late, as_rf:
        assert abs(beamform(channels, grid) - expected).max() < 0.02 * abs(expected).max()


def test_pixels_outside_the_recording_are_zero(point):
    assert not beamform(point, CartesianGrid([0, 1e-3], [0.2, 0.21])).any()
    assert not beamform(replace(point, start_time=2e-4), CartesianGrid(0, [0, 0.01])).any()


@given(st.sampled_from([20e6, 15e6, 20e6 / 3, 4e6]), st.floats(0, 2e-5), st.floats(-3, 3))
def test_demodulation_finds_envelope_and_phase_even_when_band_pass_sampled(rate, start, phase):
    times = start + np.arange(400) / rate
    iq = np.exp(-(((times - times[200]) / 2e-6) ** 2) + 1j * phase)
    rf = (iq * np.exp(2j * np.pi * 5e6 * times)).real
    setup = Setup(replace(LINEAR.probe, elements=1, bandwidth=0.2))
    found = imaging.demodulate(Channels(rf[None, None], setup, rate, start))
    np.testing.assert_allclose(found.data[0, 0], iq, atol=2e-3)


@given(st.floats(-0.5, 0.5), st.floats(0.1, 2))
def test_a_diverging_wave_has_its_edges_through_the_ends_of_the_array(tilt, opening):
    setup = Setup(PAPER.probe, tilt, opening=opening)
    x, z = setup.sources()
    edges = np.arctan2(setup.probe.x[[0, -1]] - x, -z)
    np.testing.assert_allclose(edges, [tilt - opening / 2, tilt + opening / 2], atol=1e-9)


@given(st.floats(-0.08, 0.08), st.floats(0.01, 0.1), st.sampled_from([PAPER, LINEAR]))
def test_arrival_is_the_earliest_of_all_elements(x, z, setup):
    earliest = (setup.delays() + np.hypot(x - setup.probe.x, z) / 1540).min(axis=1)
    np.testing.assert_allclose(setup.arrival(x, z)[:, 0], earliest, atol=3e-9)


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda c: PolarGrid([10, 20], [0]), "not millimetres"),
        (lambda c: PolarGrid([0.01], [-40, 40]), "not degrees"),
        (lambda c: CartesianGrid([0.01, 0], [0.01]), "must rise"),
        (lambda c: CartesianGrid(np.zeros((2, 2)), [0.01]), "1-D"),
        (lambda c: replace(c, data=c.data.T), "transmits, elements, samples"),
        (lambda c: replace(c, data=c.data * np.nan), "NaN"),
        (lambda c: replace(c, sampling_rate=20), "hertz"),
        (lambda c: replace(c, start_time=9.95), "seconds"),
        (lambda c: replace(c, start_time=[0, 1e-6]), "one per wave"),
        (lambda c: imaging.demodulate(replace(c, data=c.data.real)), "folds onto itself"),
        (lambda c: imaging.modulate(replace(c, data=c.data.real)), "RF already"),
        (lambda c: beamform(c, PAPER.grid, apodisation="box"), "one of"),
        (lambda c: beamform(c, CartesianGrid(*[np.linspace(0, 0.1, 20_000)] * 2)), "exceed"),
        (lambda c: imaging.compound(np.ones((4, 4))), "transmits, rows, columns"),
    ],
)
def test_bad_input_is_named(point, make, cause):
    with pytest.raises(ValueError, match=cause):
        make(point)


def test_the_wrong_kind_of_object_is_named(point):
    with pytest.raises(TypeError, match="setup.grid"):
        beamform(point, point.setup)
    with pytest.raises(TypeError, match=r"phantom.scene\(\)"):
        imaging.simulate(imaging.Phantom(), point.setup)
