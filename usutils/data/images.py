"""Read a scanner's pictures: PNG, JPEG, TIFF, BMP, GIF and DICOM, stills and cine loops.

Only pixels and their size leave this module, never a patient field. Text that the scanner burned
into the pixels is still there: crop it away before you share a picture.
"""

import os
import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL import TiffImagePlugin as TIFF
from pydicom import pixels
from pydicom.misc import is_dicom

from ..enhancement.checks import MAX_PIXELS
from .reading import check_frame, reading

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # brightness of red, green, blue (BT.601)

Spacing = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Scan:
    """One frame of an image file.

    Attributes
    ----------
    image : ndarray of float32, (rows, columns)
        Brightness, from 0 (black) to 1 (white).
    rgb : ndarray of float32, (rows, columns, 3), or None
        The colours that a viewer shows, from 0 to 1. None if every pixel is grey.
    spacing : (float, float) or None
        Metres from one row to the next and from one column to the next. None if unknown.
    frames : int
        How many frames the file holds.
    """

    image: np.ndarray
    rgb: np.ndarray | None
    spacing: Spacing | None
    frames: int

    @cached_property
    def tint(self) -> np.ndarray:
        """Red, green and blue of tissue per unit of brightness: ones, unless it is toned."""
        if self.rgb is None:
            return np.ones(3, np.float32)
        middle = tuple(slice(n // 5, n - n // 5, 2) for n in self.image.shape)  # not the banners
        rgb, brightness = self.rgb[middle], self.image[middle]
        tissue = (brightness > 0.1) & (_colourfulness(rgb) < 0.7 * rgb.max(-1))  # flow is vivid
        if not tissue.any():
            return np.ones(3, np.float32)
        return np.median(rgb[tissue] / brightness[tissue, None], axis=0)

    @property
    def overlay(self) -> np.ndarray:
        """True where a strong colour is not the tissue's: Doppler flow or a mark, not an echo."""
        if self.rgb is None:
            return np.zeros(self.image.shape, bool)
        off_tint = self.rgb - self.image[..., None] * self.tint
        return np.minimum(_colourfulness(self.rgb), _colourfulness(off_tint)) > 0.25


def _colourfulness(rgb: np.ndarray) -> np.ndarray:
    """``np.ptp(rgb, axis=-1)``, which is slow along so short an axis."""
    red, green, blue = np.moveaxis(rgb, -1, 0)
    return np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)


def load_image(path: str | os.PathLike[str], frame: int = 0) -> np.ndarray:
    """Read the brightness of one frame of an image or DICOM file.

    Warns if colour, such as Doppler flow, covers more than 1 % of the frame: `load_scan` keeps it.

    Parameters
    ----------
    path : path
        The file's contents decide its format; its name does not matter.
    frame : int
        Which frame of a cine loop, counted from 0.

    Returns
    -------
    ndarray of float32, (rows, columns)
        From 0 (black) to 1 (white), the way up that a viewer shows it.
    """
    scan = load_scan(path, frame)
    if scan.overlay.mean() > 0.01:
        warnings.warn(
            "This image has a colour overlay, such as Doppler flow, which was turned to grey and "
            "now looks like echoes. usutils.data.images.load_scan keeps it in .rgb and .overlay.",
            stacklevel=2,
        )
    return scan.image


def load_scan(path: str | os.PathLike[str], frame: int = 0) -> Scan:
    """Read one frame like `load_image`, with its colours, pixel spacing and the frame count."""
    with closing(load_scans(path, frame)) as scans:
        return next(scans)


def load_scans(path: str | os.PathLike[str], start: int = 0) -> Generator[Scan, None, None]:
    """Yield a file's frames from `start` on, one at a time, so a long loop takes little memory."""
    with reading(path, "an image") as file:
        read = _read_dicom if is_dicom(file) else _read_picture
        for values, spacing, frames in read(file, start):
            if values.ndim == 2:
                yield Scan(values, None, spacing, frames)
            elif (values == values[..., :1]).all():
                yield Scan(values[..., 0].copy(), None, spacing, frames)
            else:
                yield Scan((values @ LUMA).clip(0, 1), values, spacing, frames)


def _read_picture(path: Path, start: int) -> Iterator[tuple[np.ndarray, None, int]]:
    with path.open("rb") as stream:  # given a name, Pillow scrambles a rotated, uncompressed TIFF
        try:
            file = Image.open(stream, formats=["PNG", "JPEG", "TIFF", "BMP", "GIF"])
        except UnidentifiedImageError:
            raise ValueError(
                "it is not a whole PNG, JPEG, BMP or GIF file, a TIFF of 8 or 16 bits or float32, "
                "or a DICOM file with its DICM header"
            ) from None
        pages = _frame_pages(file)
        check_frame(start, len(pages))
        for page in pages[start:]:
            file.seek(page)
            _check_size(file.height, file.width)
            yield _picture_values(file), None, len(pages)


def _frame_pages(file: Image.Image) -> list[int]:
    """Which pages are frames. A TIFF's thumbnail and a phone's depth map are not."""
    if not isinstance(file, TIFF.TiffImageFile):
        return [0] if file.format == "MPO" else [*range(getattr(file, "n_frames", 1))]
    stack = re.match(r"ImageJ=.*\nimages=(\d+)", str(file.tag_v2.get(TIFF.IMAGEDESCRIPTION)))
    if stack and int(stack[1]) > file.n_frames:  # as ImageJ writes a stack of over 4 GB
        raise ValueError(
            f"this ImageJ stack has TIFF pages for only {file.n_frames} of its {stack[1]} frames. "
            "Save it as an image sequence"
        )
    pages = []
    for page in range(file.n_frames):
        file.seek(page)
        if not file.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1:  # bit 0: a reduced copy
            pages.append(page)
    return pages or [0]


def _picture_values(file: Image.Image) -> np.ndarray:
    tags = getattr(file, "tag_v2", {})
    bits = np.max(tags.get(TIFF.BITSPERSAMPLE, 16))
    signed_bytes = bits == 8 and 2 in tags.get(TIFF.SAMPLEFORMAT, ())
    deep_planes = bits > 8 and file.mode == "RGB" and tags.get(TIFF.PLANAR_CONFIGURATION) == 2
    if signed_bytes or deep_planes:  # Pillow would return nonsense
        raise ValueError("a TIFF must not hold signed bytes, or 16-bit colour in separate planes")
    white_is_zero = tags.get(TIFF.PHOTOMETRIC_INTERPRETATION) == 0
    picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith(("I", "F")):  # over 8 bits: Pillow's convert() would clip these
        values = _to_unit(np.asarray(picture), int(bits))
        return 1 - values if white_is_zero else values
    if picture.has_transparency_data:  # a scan's surround is black
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    return _to_unit(np.asarray(picture.convert("L" if picture.mode in ("1", "L") else "RGB")), 8)


def _read_dicom(path: Path, start: int) -> Iterator[tuple[np.ndarray, Spacing | None, int]]:
    header = pydicom.dcmread(path, stop_before_pixels=True)
    if "Rows" not in header:
        raise ValueError("this DICOM file holds no picture, or is cut off")
    colours, frames = header.PhotometricInterpretation, int(header.get("NumberOfFrames") or 1)
    if colours.startswith("YBR_PARTIAL"):  # pydicom turns only the other kinds of YBR into RGB
        raise ValueError(f"the colour space {colours} is not supported")
    check_frame(start, frames)
    _check_size(header.Rows, header.Columns)
    # Given a path, pydicom reads one frame at a time, but cannot inflate.
    source = pydicom.dcmread(path) if header.file_meta.TransferSyntaxUID.is_deflated else path
    decoded = pixels.iter_pixels(source, indices=range(start, frames) if start else None)
    for frame in range(start, frames):
        if (stored := next(decoded, None)) is None:
            raise ValueError(f"it is cut off at frame {frame} of {frames}")
        values = (_apply_palette if colours == "PALETTE COLOR" else _apply_window)(stored, header)
        yield 1 - values if colours == "MONOCHROME1" else values, _spacing(header), frames


def _apply_palette(indices: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    colours = pixels.apply_color_lut(indices, header)[..., :3]
    big_endian = not header.file_meta.TransferSyntaxUID.is_little_endian
    if big_endian and "RedPaletteColorLookupTableData" in header:
        colours = colours.byteswap()  # pydicom reads a plain palette as little-endian
    # 8-bit entries may be stored in either half of a 16-bit word.
    low_half = header.RedPaletteColorLookupTableDescriptor[2] == 8 and colours.max() < 256
    return _to_unit(colours, 8 if low_half else 8 * colours.itemsize)


def _apply_window(stored: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    """Spread the file's display window or table, or else its stored bits' range, over 0..1."""
    if stored.ndim == 2 and header.get("WindowWidth") and header.get("WindowCenter") is not None:
        centre, width = np.ravel(header.WindowCenter)[0], np.ravel(header.WindowWidth)[0]
        stored = pixels.apply_modality_lut(stored, header)
        black, span = centre - width / 2, max(width - 1, 1e-6)
    elif stored.ndim == 2 and header.get("VOILUTSequence"):
        stored = pixels.apply_voi(pixels.apply_modality_lut(stored, header).astype(int), header)
        black, span = 0, 2 ** header.VOILUTSequence[0].LUTDescriptor[2] - 1
    else:
        span = 2**header.BitsStored - 1
        black = -(span + 1) / 2 if header.PixelRepresentation else 0
    return ((stored.astype(np.float32) - float(black)) / float(span)).clip(0, 1)


def _spacing(header: pydicom.Dataset) -> Spacing | None:
    """The pixel size on which all the 2-D ultrasound regions agree. Their unit 3 is the cm."""
    sizes = set()
    for region in header.get("SequenceOfUltrasoundRegions") or []:
        units = region.get("PhysicalUnitsXDirection"), region.get("PhysicalUnitsYDirection")
        if units != (3, 3):
            continue
        right, bottom = region.get("RegionLocationMaxX1"), region.get("RegionLocationMaxY1")
        if (right or 0) > header.Columns or (bottom or 0) > header.Rows:
            return None  # the picture was shrunk or cut after the scanner measured it
        deltas = region.get("PhysicalDeltaY"), region.get("PhysicalDeltaX")
        sizes.add(tuple(round(abs(delta or 0) / 100, 10) for delta in deltas))
    if len(sizes) != 1:
        return None
    down, across = sizes.pop()
    return (down, across) if down > 0 and across > 0 else None


def _to_unit(values: np.ndarray, bits: int) -> np.ndarray:
    if values.dtype.kind == "u":
        return values.astype(np.float32) / (2**bits - 1)
    if values.dtype.kind != "f" or not (values.min() >= 0 and values.max() <= 1):
        raise ValueError(
            f"its {values.dtype} pixels run from {values.min():g} to {values.max():g}, so white is "
            "unknown. Save it with 8 or 16 unsigned bits, or as floats from 0 to 1"
        )
    return values.astype(np.float32)


def _check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise ValueError(f"{rows} x {columns} pixels is over the limit of {MAX_PIXELS:,} a frame")
