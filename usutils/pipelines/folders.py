"""Enhance a folder of scans or a cine loop, with a table and a before-and-after sheet."""

import base64
import csv
import html
import io
from collections.abc import Iterator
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

MEASURES = ["grain removed", "borders kept", "brightness change", "colour share"]
COLUMNS = ["file", "frame", "output", *MEASURES, "row mm", "column mm", "problem"]
PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Before and after</title>
<style>body {font-family: sans-serif} img {max-width: 100%}</style><h1>Before and after</h1>
<p>The first frame of each file, original on the left. Not for clinical use.
File names and text burned into the pictures may identify a patient: look before you share.</p>
"""


def enhance_files(
    source: str | Path, destination: str | Path, *, progress: bool = True, **options: Any
) -> pd.DataFrame:
    """Enhance every frame of one file, or of every file in a folder and its subfolders.

    ``a.jpg`` becomes the 8-bit ``images/a.jpg.png``, and a loop ``b.dcm`` becomes
    ``images/b.dcm/0000.png`` and so on. Colour overlays, such as Doppler flow, are kept. A file
    that cannot be read is reported, and the rest go on. Hidden files are left out. An interrupted
    run keeps its finished frames, with their table and sheet.

    Parameters
    ----------
    destination : a new or empty folder outside `source`, so nothing is ever overwritten.
        It also gets ``table.csv`` and ``sheet.html``.
    progress : show a progress bar
    **options : passed to `enhance`, such as ``strength=0.7``

    Returns
    -------
    The table, with a row for each frame. Its ``problem`` is empty where all went well.
    """
    source, destination = Path(source).expanduser(), Path(destination).expanduser()
    names = _file_names(source)
    if destination.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"{destination} lies within {source}: keep results apart from originals")
    if destination.exists() and (destination.is_file() or any(destination.glob("[!.]*"))):
        raise FileExistsError(f"{destination} is in use: name a new or empty folder")
    enhance(np.eye(16), **options)  # a wrong option should fail once, and before any writing

    rows: list[dict[str, Any]] = []
    sheet, bar = [PAGE], tqdm(total=len(names), unit="frame", disable=not progress)
    try:
        for name in names:
            sheet.append(f"<h2>{html.escape(name)}</h2>")
            for frame, scan in enumerate(_frames(source / name if source.is_dir() else source)):
                # After "./", a spreadsheet cannot take a name for a formula, a number or a date.
                row: dict[str, Any] = {"file": f"./{name}", "frame": frame, "problem": ""}
                if isinstance(scan, str):
                    row["problem"] = f"Skipped. {scan}"
                    sheet.append(f"<p>{html.escape(row['problem'])}</p>")
                    bar.write(f"Skipped {name!r} from frame {frame} on: {scan!r}")
                else:
                    output = f"images/{name}" + (f"/{frame:04d}.png" if scan.frames > 1 else ".png")
                    before, after, measures = _enhance_scan(scan, options)
                    with atomic_write(destination / output) as temporary:
                        Image.fromarray(after).save(temporary, "PNG", compress_level=1)
                    row |= measures | {"output": output}
                    if frame == 0:
                        sheet.append(_side_by_side(before, after))
                        bar.total += scan.frames - 1
                rows.append(row)
                bar.update()
    finally:
        bar.close()
        table = pd.DataFrame(rows, columns=COLUMNS)
        if rows:
            _write_reports(destination, table, "\n".join(sheet))
    return table


def _frames(path: Path) -> Iterator[Scan | str]:
    """A file's frames, and then the reason if the rest cannot be used."""
    try:
        for frame, scan in enumerate(load_scans(path)):
            if frame == 0 and _too_faint(255 * (scan.image if scan.rgb is None else scan.rgb)):
                raise ValueError(
                    f"{path.name} uses under a sixteenth of its grey scale, so 8 bits would lose "
                    "the picture. Are these 8 or 12 bits stored as 16? Rescale them first"
                )
            yield scan
    except (ValueError, OSError, ImportError) as error:
        yield str(error)


def _too_faint(levels: np.ndarray) -> bool:
    """Whether a picture of more than 8 bits spans only a few of the 255 levels."""
    return bool(0 < np.ptp(levels) <= 16 and abs(levels - levels.round()).max() > 1e-3)


def _file_names(source: Path) -> list[str]:
    if source.is_file():
        return [source.name]
    # A link to a folder is not followed, so it is listed, to be reported as skipped.
    found = (path for path in sorted(source.rglob("*")) if path.is_symlink() or not path.is_dir())
    paths = [path.relative_to(source) for path in found]
    names = [path.as_posix() for path in paths if not any(p.startswith(".") for p in path.parts)]
    if not names:
        raise FileNotFoundError(f"There is no file at or in {source}")
    return names


def _enhance_scan(scan: Scan, options: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, dict]:
    """Return the 8-bit pictures before and after, in the scan's own colours, and the measures."""
    overlay = scan.overlay
    calm = np.where(overlay, scan.image, enhance(scan.image, **options))
    change = calm - scan.image
    values = grain_removed(calm, scan.image), borders_kept(calm, scan.image), change.mean()
    measures = dict(zip(MEASURES, map(float, (*values, overlay.mean())), strict=True))
    if scan.spacing:
        measures |= {"row mm": 1e3 * scan.spacing[0], "column mm": 1e3 * scan.spacing[1]}
    pair = scan.image, calm
    if scan.rgb is not None:
        pair = scan.rgb, scan.rgb + change[..., None] * scan.tint
    before, after = (np.rint(255 * picture.clip(0, 1)).astype(np.uint8) for picture in pair)
    return before, after, measures


def _write_reports(folder: Path, table: pd.DataFrame, sheet: str) -> None:
    text = table.round(4).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    for file, content in ("table.csv", text), ("sheet.html", sheet):
        with atomic_write(folder / file) as temporary:  # "-sig" tells Excel the encoding
            temporary.write_bytes(content.encode("utf-8-sig", "backslashreplace"))


def _side_by_side(before: np.ndarray, after: np.ndarray) -> str:
    picture, stream = Image.fromarray(np.hstack([before, after])), io.BytesIO()
    picture.thumbnail((1600, 800))
    picture.save(stream, "JPEG", quality=85)
    data = base64.b64encode(stream.getvalue()).decode()
    return f'<img alt="Before and after" src="data:image/jpeg;base64,{data}">'
