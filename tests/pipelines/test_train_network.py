import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from usutils import CIDNet
from usutils.data import datasets
from usutils.data.datasets import Frame, make_waves
from usutils.pipelines.reconstruct import load_network
from usutils.pipelines.train_network import PLANS, draw_examples, save_network, train_network

SCRIPT = Path(__file__).parents[2] / "data_scripts" / "train_network.py"


def small_frame(*args, **options):
    rng = np.random.default_rng(0)
    iq = (rng.normal(size=(3, 12, 6, 2)) @ [1, 1j]).astype(np.complex64)
    rf = rng.normal(size=(3, 24, 6)).astype(np.float32)
    return Frame("random", iq, iq[0] + 2 * iq[2], rf, rf[0] + 2 * rf[2])


@pytest.mark.parametrize("rf", [False, True])
def test_examples_keep_inputs_and_target_together_and_mirrors_swap_the_tilts(rf):
    frame = small_frame()
    x, y = draw_examples([frame], np.random.default_rng(0), 20, rows=5, rf=rf)
    assert x.shape == (20, 3, 5, 6)
    straight = (x[:, 0] + 2 * x[:, 2] - y[:, 0]).abs().amax((1, 2)) < 1e-5
    swapped = (x[:, 2] + 2 * x[:, 0] - y[:, 0]).abs().amax((1, 2)) < 1e-5
    assert (straight ^ swapped).all() and straight.any() and swapped.any()
    assert np.array_equal(frame.iq, small_frame().iq)


def test_whole_frames_have_unit_rms():
    x, _ = draw_examples([small_frame()], np.random.default_rng(0), 1)
    assert x.abs().square().mean() == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "plan"), [("cid-net", "paper"), ("2bid-net", "paper"), ("id-net", "quick")]
)
def test_a_trained_network_is_saved_and_loaded(tmp_path, name, plan):
    plan = replace(PLANS[plan], recipe=replace(PLANS[plan].recipe, steps=1, batch_size=1))
    network, history = train_network(name, [small_frame()], [small_frame()], plan, device="cpu")
    save_network(tmp_path / "n.safetensors", network, plan, history, command="a test")
    loaded, about = load_network(tmp_path / "n.safetensors")
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=1e-3, atol=1e-7)
    assert (about["model"], about["history"]["losses"]) == (name, history.losses)


def test_the_script_trains_and_never_overwrites_another_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(datasets, "make_frame", small_frame)
    for split in "train", "validation":
        datasets.write_frames(tmp_path, split, 1, progress=False)

    def script(*flags):
        monkeypatch.setattr(sys, "argv", ["", "cid-net", str(tmp_path), str(tmp_path), *flags])
        runpy.run_path(str(SCRIPT), run_name="__main__")

    script("--steps", "1")
    weights = tmp_path / "cid-net.safetensors"
    before = weights.read_bytes()
    assert load_network(weights)[1]["command"].endswith("FRAMES OUT --plan quick --steps 1")
    for message in "other settings (steps)", "from another run":
        with pytest.raises(SystemExit):
            script("--steps", "2")
        assert message in capsys.readouterr().err
        (tmp_path / "cid-net.checkpoint").unlink(missing_ok=True)
    assert weights.read_bytes() == before


@pytest.mark.parametrize(
    "command, name",
    [
        ("train_dbn.py notes.txt", "notes.txt"),
        ("train_despeckler.py noise --out .", "despeckler-noise.safetensors"),
        ("train_position_net.py frames .", "position-net.safetensors"),
    ],
)
def test_no_other_trainer_overwrites_a_file(command, name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", command.split())
    (tmp_path / name).write_text("a week's work")
    with pytest.raises(SystemExit):
        runpy.run_path(str(SCRIPT.with_name(sys.argv[0])), run_name="__main__")
    assert name in capsys.readouterr().err and (tmp_path / name).read_text() == "a week's work"


def test_a_mistyped_plan_is_refused():
    with pytest.raises(ValueError, match="'glorot'"):
        replace(PLANS["quick"], start="glorot")


@pytest.mark.parametrize(("chosen", "mirrors"), [([5, 15, 25], True), ([15, 22, 29], False)])
def test_frames_with_no_setup_are_mirrored_only_if_their_tilts_are(monkeypatch, chosen, mirrors):
    waves, flipped = make_waves("validation", 3)[:, 100:228, 56:120], []
    frames = [Frame("pelvic", waves[chosen], waves.mean(0))]
    monkeypatch.setattr(
        "usutils.pipelines.train_network.mirrored", lambda images: flipped.append(1) or images
    )
    plan = replace(PLANS["quick"], recipe=replace(PLANS["quick"].recipe, steps=8), rows=8)
    train_network(CIDNet([(12, [(3, 3)]), (4, [(1, 1)])]), frames, frames, plan, device="cpu")
    assert bool(flipped) == mirrors
