"""Enhance many scans or a cine loop, with a table and a before-and-after sheet."""

import errno
import glob
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from tqdm.auto import tqdm

from ..data.atomic import atomic_write
from ..data.images import Scan, load_scans
from ..metrics import borders_kept, grain_removed
from .enhance import enhance
from .report import MEASURES, open_report, side_by_side

DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EROFS  # no file's fault, so these stop the run


def enhance_files(
    source: str | Path | Iterable[str | Path],
    destination: str | Path,
    *,
    progress: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """Enhance every frame of many files. After an interruption, the same call carries on.

    ``a.jpg`` becomes the 8-bit ``images/a.jpg.png``, and a loop ``b.dcm`` becomes
    ``images/b.dcm/0000.png`` and so on. Colour overlays, such as Doppler flow, are kept. A file
    that cannot be read or written is reported, and the rest go on.

    Parameters
    ----------
    source : a file, a folder, a pattern such as ``"scans/**/*.dcm"``, or a list of these.
        A folder's subfolders are included, and its hidden files are left out.
    destination : a new or empty folder outside `source`, so nothing is ever overwritten.
        It also gets ``table.csv`` and ``sheet.html``, which grow as frames finish.
    progress : show a progress bar
    **options : passed to `enhance`, such as ``strength=0.7``

    Returns
    -------
    The table, with a row for each frame. Its ``problem`` is empty where all went well.
    """
    destination = Path(destination).expanduser()
    files = _list_files(source, destination.resolve())
    enhance(np.eye(16), **options)  # a wrong option should fail once, and before any writing
    with (
        open_report(destination, files, options) as report,
        tqdm(total=len(files), unit="frame", disable=not progress) as bar,
    ):
        last_rows = {row["file"]: row for row in report.rows}  # of an interrupted run
        taken = {_folded(row["stem"]) for row in report.rows}
        for name, path in files.items():
            if last := last_rows.get(name):
                if last["problem"] or last["frame"] + 1 == last["frames"]:
                    bar.update()
                    continue
                stem, start = last["stem"], last["frame"] + 1
            else:
                stem, start = _free_name(name, taken), 0
            for row in _enhance_file(path, start, destination, stem, options):
                report.add(row | {"file": name, "stem": stem})
                if row["problem"]:
                    bar.write(f"{name!a}, from frame {row['frame']} on: {row['problem']!a}")
                elif row["frame"] == start:
                    bar.total += row["frames"] - start - 1
                bar.update()
        return report.table()


def _list_files(source: str | Path | Iterable[str | Path], destination: Path) -> dict[str, Path]:
    """The files in `source`, by their names within the folder that holds them all."""
    files: list[Path] = []
    folders = []
    for given in [source] if isinstance(source, str | os.PathLike) else source:
        given, count = Path(os.path.abspath(Path(given).expanduser())), len(files)
        for path in [given] if os.path.lexists(given) else _matches(given, destination):
            if destination.is_relative_to(path.resolve()):
                raise ValueError(f"keep results apart from originals: {destination} is in {path}")
            folders.append(path if path.is_dir() else path.parent)
            files += _walk(path) if path.is_dir() else [path]
        if len(files) == count:
            raise FileNotFoundError(f"There is no file at or in {given}")
    if not files:
        raise FileNotFoundError("There is no file in the list")
    root = os.path.commonpath(folders)
    return {path.relative_to(root).as_posix(): path for path in files}


def _matches(pattern: Path, destination: Path) -> list[Path]:
    there = next(folder for folder in pattern.parents if folder.is_dir())  # its name is no pattern
    found = glob.glob(str(pattern.relative_to(there)), root_dir=there, recursive=True)
    paths = sorted(there / name for name in found)
    return [path for path in paths if not path.resolve().is_relative_to(destination)]


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        # A link to a folder is not followed, so it is listed, to be reported as skipped.
        if not hidden and (path.is_symlink() or not path.is_dir()):
            yield path


def _folded(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def _free_name(name: str, taken: set[str]) -> str:
    """Reserve `name`, or ``name (2)`` if its results would meet another file's."""
    stem, number = name, 1
    # The still "a" and the loop "a.png" both want images/a.png.
    while {(key := _folded(stem)), f"{key}.png", key.removesuffix(".png")} & taken:
        number += 1
        stem = f"{name} ({number})"
    taken.add(key)
    return stem


def _enhance_file(
    path: Path, frame: int, destination: Path, stem: str, options: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """Save a file's frames from `frame` on. Yield a row for each, or for the reason to stop."""
    try:
        for scan in load_scans(path, frame):
            output = f"images/{stem}" + (f"/{frame:04d}.png" if scan.frames > 1 else ".png")
            before, after, measures = _enhance_scan(scan, options)
            with atomic_write(destination / output) as temporary:
                Image.fromarray(after).save(temporary, "PNG", compress_level=1)
            row = {"frame": frame, "frames": scan.frames, "output": output, "problem": ""}
            yield row | measures | {"figure": "" if frame else side_by_side(before, after)}
            frame += 1
    except (ValueError, OSError, ImportError) as error:
        if getattr(error, "errno", None) in DISK_ERRORS:
            raise
        yield {"frame": frame, "problem": f"Skipped. {error}"}


def _enhance_scan(scan: Scan, options: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, dict]:
    """Return the 8-bit pictures before and after, in the scan's own colours, and the measures."""
    overlay = scan.overlay
    result = np.where(overlay, scan.image, enhance(scan.image, **options))
    change = result - scan.image
    values = grain_removed(result, scan.image), borders_kept(result, scan.image), change.mean()
    measures = dict(zip(MEASURES, map(float, (*values, overlay.mean())), strict=True))
    if scan.spacing:
        measures |= {"row mm": 1e3 * scan.spacing[0], "column mm": 1e3 * scan.spacing[1]}
    pair = scan.image, result
    if scan.rgb is not None:
        pair = scan.rgb, scan.rgb + change[..., None] * scan.tint
    before, after = (np.rint(255 * picture.clip(0, 1)).astype(np.uint8) for picture in pair)
    return before, after, measures
