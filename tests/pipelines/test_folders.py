import csv
import errno
import weakref

import numpy as np
import pytest
from PIL import Image

from usutils import enhance, enhance_files, load_image
from usutils.data.examples import example_path, example_scan
from usutils.pipelines import folders

SCAN = np.uint8(255 * example_scan("lymph-node").image[160:224, :80])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scans").mkdir()
    Image.fromarray(SCAN).save(tmp_path / "scans/a.png")
    return tmp_path / "scans"


def run(source, **options):
    output = source.parent / "out"
    return enhance_files(source, output, progress=False, **options), output


def test_every_scan_gets_its_own_result_and_a_bad_file_stops_nothing(folder, capsys):
    (folder / "left ovary é").mkdir()
    for name in "a.BMP", "left ovary é/a.png":
        Image.fromarray(SCAN[::-1]).save(folder / name)
    (folder / "0 cut.png").write_bytes((folder / "a.png").read_bytes()[:200])
    (folder / ".DS_Store").write_text("not a scan")
    originals = {path: path.read_bytes() for path in folder.rglob("*.*")}

    table, output = run(folder, strength=0.5)

    assert list(table.problem != "") == [True, False, False, False]
    assert "0 cut.png" in table.problem[0] and "0 cut.png" in capsys.readouterr().out
    for row in table[1:].itertuples():
        expected = enhance(load_image(folder / row.file), strength=0.5)
        np.testing.assert_allclose(load_image(output / row.output), expected, atol=0.51 / 255)
    assert (table["grain removed"][1:] > 0.1).all()
    assert (output / "sheet.html").read_text("utf-8").count("<img") == 3
    assert originals == {path: path.read_bytes() for path in folder.rglob("*.*")}


def test_a_cine_loop_keeps_its_frames_in_order(tmp_path):
    frames = [Image.fromarray(np.roll(SCAN, 9 * i, axis=1)) for i in range(3)]
    frames[0].save(tmp_path / "loop.tif", save_all=True, append_images=frames[1:])
    table, output = run(tmp_path / "loop.tif")
    assert list(table.frame) == [0, 1, 2]
    for frame, path in zip(frames, sorted(output.glob("images/loop.tif/*")), strict=True):
        np.testing.assert_allclose(load_image(path), enhance(np.asarray(frame)), atol=0.51 / 255)


def test_doppler_keeps_its_colour_while_the_tissue_is_calmed(tmp_path):
    scan = example_scan("lymph-node")
    before = np.uint8(np.rint(255 * scan.rgb))
    Image.fromarray(before).save(tmp_path / "doppler.png")
    table, output = run(tmp_path / "doppler.png")
    after = np.asarray(Image.open(output / table.output[0]))
    np.testing.assert_array_equal(after[scan.overlay], before[scan.overlay])
    assert table["colour share"][0] == scan.overlay.mean() > 0.05
    assert np.abs(after.astype(int) - before)[~scan.overlay].mean() > 3


def test_a_dicom_gives_its_spacing(tmp_path):
    table = enhance_files(example_path("pelvis"), tmp_path, progress=False)
    assert table["row mm"][0] == pytest.approx(1e3 * example_scan("pelvis").spacing[0])


def test_file_names_stay_text(folder):
    names = ["=1+1", "-2", "007", "@a,b", "<b>&.png"]
    for name in names:
        (folder / name).write_text("not a scan")
    _, output = run(folder)
    with (output / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["file"] for row in rows} == {f"./{name}" for name in [*names, "a.png"]}
    assert all(row["problem"].startswith("Skipped") for row in rows if not row["output"])
    sheet = (output / "sheet.html").read_text("utf-8")
    assert "<b>" not in sheet and "&lt;b&gt;&amp;.png" in sheet


def test_nothing_is_ever_overwritten(folder):
    _, output = run(folder)
    (link := folder.parent / "link").symlink_to(folder)
    for destination in folder, folder / "out", link, folder.parent, output, output / "table.csv":
        with pytest.raises((ValueError, FileExistsError), match="apart from originals|in use"):
            enhance_files(folder, destination)
    assert [path.name for path in folder.iterdir()] == ["a.png"]


def test_mistakes_are_refused_before_anything_is_written(folder):
    with pytest.raises(FileNotFoundError, match="no file"):
        run(folder.parent / "missing")
    with pytest.raises(ValueError, match="strength"):
        run(folder, strength=50)
    assert not (folder.parent / "out").exists()


def test_a_full_disk_is_not_taken_for_a_bad_scan(folder, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", full)
    with pytest.raises(OSError, match="No space"):
        run(folder)
    assert not list((folder.parent / "out").rglob("*.*"))


def test_an_interrupted_run_keeps_its_table_and_sheet(folder, monkeypatch):
    Image.fromarray(SCAN[:40]).save(folder / "b.png")

    def impatient(image):
        if len(image) == 40:
            raise KeyboardInterrupt
        return enhance(image)

    monkeypatch.setattr(folders, "enhance", impatient)
    with pytest.raises(KeyboardInterrupt):
        run(folder)
    table = (folder.parent / "out/table.csv").read_text("utf-8")
    assert "images/a.png.png" in table and "b.png" not in table
    assert (folder.parent / "out/sheet.html").read_text("utf-8").count("<img") == 1


def test_what_would_be_lost_or_missed_is_reported(folder):
    Image.fromarray(SCAN.astype(np.uint16)).save(folder / "b.png")
    Image.fromarray(SCAN // 20).save(folder / "c.png")  # dark, but nothing is lost
    (folder.parent / "elsewhere").mkdir()
    (folder / "d").symlink_to(folder.parent / "elsewhere")
    problems = run(folder)[0].problem
    assert list(problems != "") == [False, True, False, True]
    assert "8 or 12 bits stored as 16" in problems[1] and "is a folder" in problems[3]


def test_a_toned_scan_is_calmed_like_a_grey_one_and_keeps_its_tone(folder):
    bright, tone = np.minimum(2.0 * SCAN, 255), np.array([1, 0.8, 0.55])
    Image.fromarray(np.uint8(np.rint(bright[..., None] * tone))).save(folder / "a.png")
    table, output = run(folder)
    after = np.asarray(Image.open(output / table.output[0]))
    expected = enhance(load_image(folder / "a.png"))
    np.testing.assert_allclose(load_image(output / table.output[0]), expected, atol=0.02)
    assert table["colour share"][0] == 0
    assert np.abs(after - after[..., :1] * tone).mean() < 1


def test_a_loop_is_read_once_and_in_little_memory(tmp_path, monkeypatch):
    first, *rest = (Image.fromarray(np.roll(SCAN, i, axis=1)) for i in range(60))
    first.save(tmp_path / "loop.gif", save_all=True, append_images=rest)
    opened, held, real_open = [], weakref.WeakSet(), Image.open

    def measures(scan, options):
        held.add(scan)
        assert len(held) <= 2
        return SCAN, SCAN, {}

    monkeypatch.setattr(Image, "open", lambda *a, **k: opened.append(a) or real_open(*a, **k))
    monkeypatch.setattr(folders, "_enhance_scan", measures)
    assert len(run(tmp_path / "loop.gif")[0]) == 60 and len(opened) == 1
