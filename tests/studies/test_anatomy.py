import sys
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from data_scripts import study_anatomy as study
from usutils.data.examples import example_scan
from usutils.studies import anatomy, recordings
from usutils.studies.scans import ovarian_names
from usutils.studies.tables import load_table

PELVIS = example_scan("pelvis").image
LESION = np.zeros(PELVIS.shape, bool)
LESION[160:240, 70:220] = True


def test_the_two_halves_share_no_scan_and_each_has_every_class():
    develop, test = ovarian_names("develop"), ovarian_names("test")
    assert len(develop) == len(test) == 100 and not set(develop) & set(test)
    assert all(len({name.split("/")[1] for name in half}) == 8 for half in (develop, test))
    assert set(load_table("anatomy-ovarian").scan) == set(test)


def test_halving_the_contrast_halves_both_measures():
    assert anatomy.detail_kept(PELVIS / 2 + 0.1, PELVIS) == pytest.approx(0.5, abs=1e-4)
    assert anatomy.grain_left(PELVIS / 2 + 0.1, PELVIS, LESION) == pytest.approx(0.5, abs=1e-4)


def test_calipers_pass_for_grain_unless_they_are_left_out():
    dots = np.zeros(PELVIS.shape, bool)
    dots[200, 80:210:6] = True
    scan, smooth = (np.where(dots, 1, x) for x in (PELVIS, ndimage.gaussian_filter(PELVIS, 5)))
    assert anatomy.grain_left(smooth, scan, LESION) > 0.8
    assert anatomy.grain_left(smooth, scan, LESION, ~anatomy.near_ink(scan)) < 0.3


def test_a_dip_is_measured_from_the_fainter_point():
    assert anatomy.dip(np.array([[0.9, 0.2, 0.6]]), (0, 0), (0, 2)) == pytest.approx(0.4)


def test_the_stored_figures_keep_the_defaults_promises():
    scans = load_table("anatomy-ovarian").query("method == 'learned'")
    assert scans.detail.min() >= 0.9
    assert scans["grain without ink"].median() < 0.75
    assert load_table("anatomy-wires").learned.min() >= 0.8


def test_the_stored_ovarian_figures_are_todays(on_request):
    names = ovarian_names("test")[:1]
    on_request(names[0])
    for table, rows in ("ovarian", study.ovarian(names)), ("looks", islice(study.looks(names), 3)):
        fresh = pd.DataFrame(rows)
        stored = load_table(f"anatomy-{table}")[: len(fresh)]
        pd.testing.assert_frame_equal(fresh, stored, atol=0.005, rtol=0.01, check_dtype=False)


def test_the_stored_phantom_figures_are_todays():
    fresh = pd.DataFrame(study.wires(islice(study.wire_sources(100), 2), [0.2, 0.3]))
    stored = load_table("anatomy-wires").query("source != 'real' and pixel >= 0.2")
    columns = ["dip", "learned", "strong"]
    np.testing.assert_allclose(fresh[columns], stored[columns], atol=0.02)
    fresh = pd.DataFrame(study.targets([100], ["septum"]))
    stored = load_table("anatomy-targets").query("kind == 'septum' and seed == 100")
    np.testing.assert_allclose(fresh.contrast, stored.contrast, atol=5e-4)


def test_the_script_runs_on_small_stand_ins(tmp_path, monkeypatch, capsys):
    stored = load_table("anatomy-wires")  # the test above runs `wires` itself
    shape = recordings.GRID.shape
    monkeypatch.setattr(
        study, "ovarian_scan", lambda name: (PELVIS[:256, :224], LESION[:256, :224])
    )
    monkeypatch.setattr(study, "wires", lambda sources: stored)
    monkeypatch.setattr(study, "LOOKS", {"half": study.LOOKS["half"]})
    monkeypatch.setattr(anatomy, "target_scan", lambda *a, **k: PELVIS[: shape[0], : shape[1]])
    monkeypatch.setattr(sys, "argv", ["script", str(tmp_path), "--scans", "1"])
    study.main()
    assert len(list(tmp_path.glob("anatomy-*.csv"))) == 4
    assert "NLM 0.04" in capsys.readouterr().out
