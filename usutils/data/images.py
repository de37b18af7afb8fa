"""Read a scanner's pictures and their masks: stills and cine loops, DICOM, ordinary or video.

Only pixels and their size leave this module, never a patient field. Text that the scanner burned
into the pixels is still there: crop it away before you share a picture.
"""

import os
import warnings
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..enhancement import checks
from ..enhancement.checks import COLOUR_SHARE, FAINT, VIVID, colourfulness
from .dicom import read_dicom
from .pictures import Frames, read_picture, read_tiff, read_video
from .reading import reading

VOLUMES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
BARE_DICOM = b"\x02\x00", b"\x08\x00", b"\x00\x08"  # the group of the first tag, with no preamble
STILL_BRANDS = b"heic", b"heix", b"mif1", b"avif"  # photographs in MP4's container


@dataclass(frozen=True, eq=False)
class Scan:
    """One frame of an image file.

    Attributes
    ----------
    image : float32 (rows, columns) brightness, from 0 (black) to 1 (white).
    rgb : float32 (rows, columns, 3) colours as a viewer shows them, 0..1. None if all are grey.
    spacing : metres from one row to the next and from one column to the next. None if unknown.
    frames : how many the file holds.
    """

    image: np.ndarray
    rgb: np.ndarray | None
    spacing: tuple[float, float] | None
    frames: int

    @cached_property
    def tint(self) -> np.ndarray:
        """Red, green and blue of tissue per unit of brightness: ones, unless it is toned."""
        if self.rgb is None:
            return np.ones(3, np.float32)
        middle = tuple(slice(n // 5, n - n // 5, 2) for n in self.image.shape)  # not the banners
        rgb, brightness = self.rgb[middle], self.image[middle]
        tissue = (brightness > 0.1) & (colourfulness(rgb) < 0.7 * rgb.max(-1))  # flow is vivid
        if not tissue.any():
            return np.ones(3, np.float32)
        return np.median(rgb[tissue] / brightness[tissue, None], axis=0)

    @property
    def overlay(self) -> np.ndarray:
        """True where the colour is not the tissue's: Doppler flow or a mark, not an echo."""
        if self.rgb is None:
            return np.zeros(self.image.shape, bool)
        off_tint = self.rgb - self.image[..., None] * self.tint
        # JPEG smears colour. That leaves a thin line faint, but makes toned tissue stray as far.
        least = np.clip(np.ptp(self.tint), FAINT, VIVID)
        return np.minimum(colourfulness(self.rgb), colourfulness(off_tint)) > least


def load_image(path: str | Path, frame: int = 0) -> np.ndarray:
    """Read the brightness of one frame of a picture, DICOM or video file.

    Warns if colour, such as Doppler flow, covers more than 1 % of the frame: `load_scan` keeps it.

    Parameters
    ----------
    path : the file. Its contents decide its format; its name does not matter.
    frame : which one of a cine loop, counted from 0.

    Returns
    -------
    float32 (rows, columns), from 0 (black) to 1 (white), the way up that a viewer shows it.
    """
    scan = load_scan(path, frame)
    strong = scan.rgb is not None and scan.overlay & (colourfulness(scan.rgb) > VIVID)
    if np.mean(strong) > COLOUR_SHARE:
        warnings.warn(
            "This image has a colour overlay, such as Doppler flow, which was turned to grey and "
            "now looks like echoes. usutils.data.images.load_scan keeps it in .rgb and .overlay.",
            stacklevel=2,
        )
    return scan.image


def load_scan(path: str | Path, frame: int = 0) -> Scan:
    """Read one `frame` of `path` like `load_image`, with its colours, spacing and frame count."""
    with closing(load_scans(path, frame)) as scans:
        return next(scans)


def load_scans(path: str | Path, start: int = 0) -> Generator[Scan, None, None]:
    """Yield the frames of `path` from `start` on, singly, so a long loop takes little memory."""
    with reading(path, "an image") as file:
        for values, spacing, frames in _decode(file, start):
            yield _scan(values, spacing, frames)


def load_mask(path: str | Path, frame: int = 0) -> np.ndarray:
    """Read a mask from any file that `load_image` reads, by the rule that a mask array follows.

    Parameters
    ----------
    path : a picture of a bright or coloured region on black: 0/1, 0/255, or a JPEG of that.
    frame : which one, counted from 0.

    Returns
    -------
    bool (rows, columns)
    """
    with reading(path, "a mask") as file, closing(_decode(file, frame, scaled=False)) as frames:
        values = next(frames)[0]
    return checks.as_mask(values, values.shape[:2], f"the mask {file.name}")


def as_scan(image: Any) -> Scan:
    """A `Scan` of `image`: a Scan, a file's name, or a grey or colour array or Pillow image."""
    if isinstance(image, Scan):
        return image
    if isinstance(image, str | os.PathLike):
        return load_scan(Path(image))
    array = checks.as_array(image)
    if array.ndim != 3 or array.shape[-1] not in (3, 4):
        return _scan(checks.unit_image(array))
    checks.check_size(*array.shape[:2])
    return _scan(checks.drop_alpha(checks.unit_values(array)))


def _scan(values: np.ndarray, spacing: tuple[float, float] | None = None, frames: int = 1) -> Scan:
    if values.ndim == 2:
        return Scan(values, None, spacing, frames)
    if not colourfulness(values).any():
        return Scan(values[..., 0].copy(), None, spacing, frames)
    return Scan(checks.brightness(values).clip(0, 1), values, spacing, frames)


def _decode(path: Path, start: int, scaled: bool = True) -> Frames:
    """Choose the decoder by the file's first bytes, since scanners' names say little."""
    if path.name.lower().endswith(VOLUMES):
        raise ValueError(
            "NIfTI, NRRD and MHA files are not read here. After pip install SimpleITK, "
            "SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)) gives an array of slices: "
            "pass one of them, or save it as PNG"
        )
    with path.open("rb") as file:
        head = file.read(132)
    if head[128:] == b"DICM" or head.startswith(BARE_DICOM):
        return read_dicom(path, start)
    if head[4:8] == b"ftyp" and head[8:12] not in STILL_BRANDS:
        return read_video(path, start, "mp4")
    if head[8:12] == b"AVI ":
        return read_video(path, start, "avi")
    if head.startswith((b"II", b"MM")):
        return read_tiff(path, start, scaled)
    return read_picture(path, start, scaled)
