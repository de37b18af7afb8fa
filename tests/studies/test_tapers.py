"""The study of windows, tapers and tilts, and its stored table."""

import importlib
import sys

import pandas as pd
import pytest

from usutils.studies.tables import load_table


@pytest.fixture(scope="module")
def study():
    return importlib.import_module("data_scripts.study_tapers")


def test_the_stored_table_is_that_of_the_present_code_and_weights(study, monkeypatch, tmp_path):
    stored, score_scene = load_table("tapers"), study.score_scene

    def mostly_stored(split, index, designs):  # a scene of cysts and a pelvis are scanned afresh
        if split == "test" and index in (1, 3):
            return score_scene(split, index, designs)
        rows = stored[(stored["split"] == split) & (stored["scene"] == index)]
        assert set(rows["method"]) == {*designs, *study.MODELS, study.REFERENCE}
        return rows.to_dict("records")

    monkeypatch.setattr(study, "score_scene", mostly_stored)
    monkeypatch.setattr(sys, "argv", ["study_tapers.py", "--out", str(tmp_path)])
    study.main()
    pd.testing.assert_frame_equal(load_table("tapers", tmp_path), stored, atol=0.05)


def test_each_family_changes_only_what_it_may(study):
    table = load_table("tapers").query("split == 'validation'").copy()
    table.loc[table["method"] == "12 0.5 hamming", study.CONTRASTS] = 1000
    table.loc[table["method"] == "20 0.0 hamming", study.CONTRASTS] = 500
    best = study.choose(table)
    assert best["tilt + taper + window"] == (12, 0.5, "hamming")
    assert best["window"] == best["taper + window"] == (20, 0.0, "hamming")
    assert best["taper"].window == best["tilt + taper"].window == "rectangle"
