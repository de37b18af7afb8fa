from itertools import product

import numpy as np
import pytest
import torch

from usutils import CIDNet, adapt, imaging, metrics, reconstruct
from usutils.data.datasets import make_frame, make_waves, rf_to_iq
from usutils.data.weights import save_weights
from usutils.pipelines.reconstruct import load_network, reconstruct_rf
from usutils.pipelines.train_network import PLANS
from usutils.training import Recipe

GRID = imaging.paper_grid()
BASEBAND = np.exp(-4j * np.pi * GRID.radii / imaging.paper_setup().wavelength)[:, None]
ROWS, COLUMNS = slice(150, 214), slice(60, 124)
PART = imaging.PolarGrid(GRID.radii[ROWS], GRID.angles[COLUMNS])


@pytest.fixture(scope="module")
def frame():
    return make_frame("validation", 3, rf=True)


@pytest.fixture
def crop(frame):
    return frame.iq[:, ROWS, COLUMNS].copy()


def gain(image, iq, target):
    peak = np.abs(target).max()
    ours, plain, truth = (imaging.bmode(z, peak=peak) for z in (image, iq.mean(0), target))
    return metrics.psnr(ours, truth) - metrics.psnr(plain, truth)


@pytest.mark.parametrize(("model", "least"), [("cid-net", 3), ("2bid-net", 1)])
def test_shipped_networks_beat_the_mean_on_an_unseen_scene(frame, model, least):
    image = reconstruct(frame.iq, model)
    assert image.dtype == np.complex64
    assert gain(image, frame.iq, frame.target) > least
    assert np.linalg.norm(image - frame.target) < np.linalg.norm(frame.iq.mean(0) - frame.target)


def test_id_net_beats_the_mean_on_the_iq_grid(frame):
    assert gain(rf_to_iq(reconstruct_rf(frame.rf)), frame.iq, frame.target) > 1


@pytest.mark.parametrize("spreading", [-0.5, 0.5])
def test_another_depth_gain_does_little_harm(frame, spreading):
    iq, target = (
        imaging.depth_gain(z, GRID, spreading=spreading) for z in (frame.iq, frame.target)
    )
    assert gain(reconstruct(iq, "cid-net"), iq, target) > 2.5


@pytest.mark.parametrize("model", ["compound", "cid-net", "2bid-net"])
@pytest.mark.parametrize("factor", [-1j, 3e-25 + 4e-25j, 2e20 - 1e20j])
def test_any_complex_gain_gives_the_same_picture(crop, model, factor):
    expected = reconstruct(crop, model, grid=PART)
    image = reconstruct(factor * crop.astype(complex), model, grid=PART) / factor
    assert np.linalg.norm(image - expected) < 1e-3 * np.linalg.norm(expected)


def test_tensors_and_zeros_are_taken_and_nothing_else_changes(crop):
    before, state = crop.copy(), torch.get_rng_state()
    image = reconstruct(torch.from_numpy(crop), "cid-net", grid=PART)
    assert np.array_equal(image, reconstruct(crop, "cid-net", grid=PART))
    assert np.array_equal(crop, before) and torch.equal(state, torch.get_rng_state())
    assert not reconstruct(0 * crop, "cid-net", grid=PART).any()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.abs, "is real"),
        (lambda iq: iq.transpose(0, 2, 1), "axes are swapped"),
        (lambda iq: iq.transpose(1, 2, 0), "axes are swapped"),
        (lambda iq: iq[[0, 1, 2, 0]], r"take iq\[\[5, 15, 25\]\]"),
        (lambda iq: iq[:, :100], "grid="),
        (lambda iq: iq[0], "expected"),
        (lambda iq: iq * np.nan, "NaN"),
        (lambda iq: iq[::-1], "reversed"),
        (lambda iq: iq[[1, 0, 2]], "shuffled"),
        (lambda iq: iq[[0, 2, 1]], "shuffled"),
        (np.conj, "conjugate"),
    ],
)
def test_a_stack_that_does_not_fit_is_refused(frame, spoil, message):
    with pytest.raises(ValueError, match=message):
        reconstruct(spoil(frame.iq), "cid-net")


@pytest.mark.parametrize(
    "grid",
    [
        imaging.PolarGrid(GRID.radii[:128:2], PART.angles),
        imaging.PolarGrid(PART.radii, PART.angles / 2),
        imaging.PolarGrid(PART.radii + 0.1, PART.angles),
        imaging.CartesianGrid(PART.radii, PART.radii),
    ],
)
def test_another_geometry_is_refused(crop, grid):
    with pytest.raises(ValueError, match="beamform on paper_setup"):
        reconstruct(crop, "cid-net", grid=grid)


@pytest.mark.parametrize("model", ["compound", "coherence"])
def test_waves_on_the_last_axis_are_refused_without_a_network_too(frame, model):
    with pytest.raises(ValueError, match="axes are swapped"):
        reconstruct(frame.iq.transpose(1, 2, 0), model)


def test_bare_weights_are_told_how_to_be_saved(frame, tmp_path):
    save_weights(tmp_path / "a.safetensors", {"w": torch.ones(1)}, model="cid-net")
    with pytest.raises(ValueError, match="save_network"):
        reconstruct(frame.iq, tmp_path / "a.safetensors")


def test_wrong_models_are_named(frame):
    with pytest.raises(ValueError, match="unknown model 'cidnet'"):
        reconstruct(frame.iq, "cidnet")
    with pytest.raises(ValueError, match="use reconstruct_rf"):
        reconstruct(frame.iq, "id-net")
    with pytest.raises(ValueError, match="use reconstruct for I/Q"):
        reconstruct_rf(frame.iq)


@pytest.mark.parametrize(
    ("name", "plan", "frames"),
    [("cid-net", "long", 480), ("2bid-net", "quick", 240), ("id-net", "quick", 240)],
)
def test_each_network_had_the_training_that_its_card_states(name, plan, frames):
    about, plan = load_network(name)[1], PLANS[plan]
    assert Recipe(**about["plan"]["recipe"]) == plan.recipe
    assert about["plan"]["rows"] == plan.rows and about["frames"] == [frames, 16]
    assert len(about["history"]["losses"]) == plan.recipe.steps


def test_weights_with_nan_give_an_error_and_no_picture(crop, tmp_path):
    network, about = load_network("cid-net")
    tensors = network.state_dict()
    next(iter(tensors.values())).view(-1)[0] = torch.nan
    save_weights(tmp_path / "diverged.safetensors", tensors, **about)
    with pytest.raises(ValueError, match="weights are damaged"):
        reconstruct(crop, tmp_path / "diverged.safetensors", grid=PART)


@pytest.fixture(scope="module", params=[0.0, 0.7])
def waves(request):
    scene = imaging.pelvic_phantom(1).scene()
    return imaging.scan(scene, imaging.paper_setup(), attenuation=request.param)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    path = tmp_path_factory.mktemp("adapted") / "mine.safetensors"
    adapted = adapt(make_waves("train", 0), steps=1, save=path)
    return ["position-net", "linear", load_network("cid-net")[0], adapted, path]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda w: w[[0, 1, 2]], "other tilts"),
        (lambda w: w[[14, 15, 16]], "other tilts"),
        (lambda w: w[[15, 22, 29]], "other tilts"),
        (lambda w: w[[25, 15, 5]], "reversed"),
        (lambda w: w[[5, 15, 25]] * BASEBAND, "baseband"),
    ],
)
def test_waves_that_a_model_was_not_trained_for_are_refused(waves, models, spoil, message):
    for model in models:
        with pytest.raises(ValueError, match=message):
            reconstruct(spoil(waves), model)


@pytest.mark.parametrize("chosen", [[8, 15, 22], [3, 15, 27], [8, 18, 28]])
def test_tilts_too_near_the_right_ones_to_be_refused_still_beat_the_plain_mean(waves, chosen):
    assert gain(reconstruct(waves[chosen]), waves[chosen], waves.mean(0)) > 2


def test_the_right_waves_are_taken_whole_and_in_any_part(waves, models):
    iq, known = waves[[5, 15, 25]], load_network("cid-net")[0].trained_for
    assert gain(reconstruct(iq, models[-1]), iq, waves.mean(0)) > 0
    for top, left, size in product((0, 50, 150, 229), (0, 50, 76), (8, 50, 100)):
        rows, columns = slice(top, top + size), slice(left, left + size)
        known.check(iq[:, rows, columns], imaging.PolarGrid(GRID.radii[rows], GRID.angles[columns]))


@pytest.mark.parametrize("snr", [None, 40, 0])
def test_a_scene_of_one_point_is_not_taken_for_other_waves(snr):
    setup = imaging.paper_setup().select(imaging.THREE_WAVES)
    iq = imaging.scan(imaging.Scene(2e-4, 0.05), setup, snr=snr)  # on a column, and not between two
    assert abs(reconstruct(iq)).argmax() == abs(iq.mean(0)).argmax()


def test_a_module_that_knows_no_setup_and_id_net_have_their_order_checked(frame):
    with pytest.raises(ValueError, match="reversed"):
        reconstruct(frame.iq[::-1], CIDNet())
    with pytest.raises(ValueError, match="reversed"):
        reconstruct_rf(frame.rf[::-1])


@pytest.mark.parametrize("count", [1, 30, 100, 300, 1000, 5000])
@pytest.mark.parametrize("seed", range(2))
def test_sparse_points_are_not_taken_for_other_waves(count, seed):
    rng, setup = np.random.default_rng(seed), imaging.paper_setup().select([5, 15, 25])
    scene = imaging.Scene(rng.uniform(-0.03, 0.03, count), rng.uniform(0.03, 0.1, count))
    iq = imaging.beamform(imaging.simulate(scene, setup), setup.grid)
    for images in iq, imaging.depth_gain(iq, setup.grid):
        assert reconstruct(images).shape == setup.grid.shape
