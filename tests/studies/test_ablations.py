"""The equal-cost study of CID-Net's variants: its script, and its stored tables."""

import importlib
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from usutils.data.datasets import FrameSet
from usutils.studies.reconstruction_study import ablation_lead, shipped_scores
from usutils.studies.tables import load_table


@pytest.fixture(scope="module")
def script():
    return importlib.import_module("data_scripts.study_ablations")


@pytest.fixture(scope="module")
def study(script, tmp_path_factory):
    """A study whose one simulated scene stands for all three splits."""
    folder = tmp_path_factory.mktemp("ablations")
    study = script.Study(folder, dict.fromkeys(script.SCENES, 1))
    (frame,) = study.simulated("test", rf=True).paths
    for split in "train", "validation":
        frame.with_name(f"{split}-000000.h5").write_bytes(frame.read_bytes())
    return study


def test_the_fine_grid_holds_the_rf_and_the_paper_s_grid_is_every_other_row(script, study):
    frame = FrameSet(study.folder / "frames", "test", rf=True)[0]
    fine = script.on_fine_grid(frame).iq
    rf = script.modulate(torch.from_numpy(fine))
    for ours, theirs in (fine[:, ::2], frame.iq), (rf.numpy()[:, :1969], frame.rf):
        assert np.linalg.norm(ours - theirs) ** 2 < 0.002 * np.linalg.norm(theirs) ** 2
    assert np.abs(script.demodulate(rf).numpy() - fine).max() < 1e-4 * np.abs(fine).max()


def test_a_free_layer_starts_as_a_complex_one_and_can_leave_it(script):
    torch.manual_seed(0)
    tied = script.nets.MaxoutLayer([script.nets.ComplexConv2d(1, 1, (1, 1))], pieces=1)
    free, z = script.FreeLayer(tied), torch.randn(1, 1, 4, 4, dtype=torch.complex64)
    torch.testing.assert_close(free(z), tied(z))
    free.branches[0].weight.data = torch.tensor([[0.5, 0], [0.5, 0]]).view(1, 2, 1, 1, 2)
    torch.testing.assert_close(free(z), z.real + 0j)  # no complex weight drops Q alone


def test_the_script_writes_every_table_and_resumes(script, study, monkeypatch):
    names = ["cid-net", "position-net", "fine iq"]
    for name in [*names, "fine iq, short"]:
        monkeypatch.setitem(script.VARIANTS, name, replace(script.VARIANTS[name], steps=1))
    monkeypatch.setattr(script, "MOST_RATES", 1)
    monkeypatch.setattr(script, "Study", lambda folder: study)
    monkeypatch.setattr(sys, "argv", ["", str(study.folder), "--seeds", "1", "--only", *names])
    script.main()
    monkeypatch.delattr(script, "train_network")  # a second run has nothing left to train
    script.main()
    for table in "ablations", *(f"ablation-{x}" for x in ("runs", "curves", "branches", "rates")):
        assert list(load_table(table, study.folder)) == list(load_table(table))
    assert list(load_table("ablations", study.folder)["variant"]) == [*names, "linear"]
    shares = load_table("ablation-branches", study.folder).groupby("depth")["share"].sum()
    assert shares.tolist() == pytest.approx([1] * script.BANDS, abs=1e-3)


def test_a_gain_is_that_of_the_shipped_scores(study):
    psnr = shipped_scores().xs((0, "random"))["PSNR log"]
    gain = study.scores("coherence")["gain"].item()
    assert gain == pytest.approx(psnr["coherence"] - psnr["compound"], abs=0.01)


def test_tuning_walks_to_the_best_rate(script, tmp_path, monkeypatch):
    def train(name, seed, rate, steps):
        if rate > 0.1:
            raise script.TrainingDiverged
        return -abs(np.log(rate / 0.016)), None

    study = script.Study(tmp_path)
    monkeypatch.setattr(study, "train", train)
    monkeypatch.setattr(study, "scores", lambda gain, split, fine: pd.DataFrame({"gain": [gain]}))
    assert study.tune("cid-net")["rate"].tolist() == [0.06, 0.12, 0.03, 0.015, 0.0075]


def test_the_stored_runs_are_those_of_the_script_s_variants(script):
    runs, rates = load_table("ablation-runs"), load_table("ablation-rates")
    scenes = load_table("ablations").groupby(["variant", "seed"])["scene"].count().drop("linear")
    assert scenes.tolist() == [script.SCENES["test"]] * len(script.VARIANTS) * script.SEEDS
    for name, variant in script.VARIANTS.items():
        own = runs[runs["variant"] == name]
        tuned = variant.rate if isinstance(variant.rate, str) else name
        tried = rates[rates["variant"] == tuned].set_index("rate")["gain"]
        assert tried.index.min() < tried.idxmax() < tried.index.max()
        assert set(own["rate"]) == {tried.idxmax()} and set(own["steps"]) == {variant.steps}
        if name != "position-net":
            size = sum(weight.numel() for weight in variant.build().parameters())
            assert set(own["parameters"]) == {size}


def test_rivals_have_about_the_same_size_and_cost():
    runs = load_table("ablation-runs").groupby("variant").mean()
    same_size = ["2bid-net", "free", "crelu", "modrelu", "split maxout", "xavier start"]
    ratios = runs / runs.loc["cid-net"]
    assert ratios.loc[same_size, "parameters"].between(0.96, 1.04).all()
    assert ratios.loc[[*same_size, "position-net"], "seconds"].between(0.75, 1.3).all()
    assert 0.75 < runs.loc["rf", "seconds"] / runs.loc["fine iq", "seconds"] < 1.3


def test_a_lead_s_interval_covers_seeds_and_scenes():
    index = pd.MultiIndex.from_product([range(3), range(3)], names=["seed", "scene"])
    a = index.to_frame(index=False).assign(variant="a", gain=lambda t: 3 * t.seed + 4 * t.scene)
    table = pd.concat([a, a.assign(variant="b", gain=4 * a.scene)])
    unit = 4.3027 / 3**0.5  # the half-width for 0, 1, 2
    assert ablation_lead(table, "a") == pytest.approx((7, 5 * unit), rel=1e-4)
    assert ablation_lead(table, "a", "b") == pytest.approx((3, 3 * unit), rel=1e-4)
