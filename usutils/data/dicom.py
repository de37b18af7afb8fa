"""Decode a DICOM file with pydicom into frames that run from 0 to 1, as a viewer shows them."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from PIL import Image, UnidentifiedImageError
from pydicom import encaps, pixels, uid
from pydicom.pixels.decoders.base import DecodeRunner
from pydicom.pixels.utils import get_j2k_parameters
from scipy.special import expit

from ..enhancement.checks import check_size, white_of
from .pictures import Frames
from .reading import check_frame

# From (implicit, little-endian), for a bare data set that does not name its transfer syntax
PLAIN: dict[Any, uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
FRAME_STARTS = b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP"  # JPEG, J2K and JP2
CENTIMETRES = 3  # DICOM's code for this unit


def read_dicom(path: Path, start: int) -> Frames:
    """The frames of a DICOM file from `start` on. Only one at a time is decoded."""
    header = pydicom.dcmread(path, force=True, defer_size="64 KB")
    if "Rows" not in header or "PixelData" not in header:
        raise ValueError("this DICOM file holds no picture, or is cut off")
    colours = header.PhotometricInterpretation
    if colours.startswith("YBR_PARTIAL"):  # pydicom turns only the other kinds of YBR into RGB
        raise ValueError(f"the colour space {colours} is not supported")
    check_size(header.Rows, header.Columns)
    if not header.file_meta.get("TransferSyntaxUID"):
        header.file_meta.TransferSyntaxUID = PLAIN[header.original_encoding]
    decode, frames = _decoder(path, header)
    check_frame(start, frames)
    white = cache(lambda: white_of(map(decode, range(frames))))
    inverted = colours == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE"
    for frame in range(start, frames):
        if colours == "PALETTE COLOR":
            values = _apply_palette(decode(frame), header)
        else:
            values = _apply_window(decode(frame), _frame_tags(header, frame), white)
        yield 1 - values if inverted else values, _spacing(header), frames


def _decoder(path: Path, header: pydicom.Dataset) -> tuple[Callable[[int], np.ndarray], int]:
    """A function from a frame's number to its stored values, and how many frames there are."""
    syntax = header.file_meta.TransferSyntaxUID
    decoder = pixels.get_decoder(syntax)
    element: Any = header.get_item("PixelData", keep_deferred=True)
    options = pixels.as_pixel_options(header, pixel_keyword="PixelData", pixel_vr=element.VR)
    if syntax.is_encapsulated or syntax.is_deflated:
        data = header.PixelData
    else:  # pydicom checks the tags against a buffer, but not against a file, so map it as one
        data = np.memmap(path, mode="r").data[element.value_tell :][: element.length]
    if syntax.is_encapsulated:
        frames = _count_compressed(data, header, options["number_of_frames"])
        options["planar_configuration"] = 0  # the tag is void for compressed frames (PS3.5, 8.2)
        first = encaps.get_frame(data, 0, number_of_frames=frames)
        _check_jpeg(first, header)
        # JPEG 2000 is decoded to the depth that it states itself.
        header.BitsStored = get_j2k_parameters(first).get("precision", header.BitsStored)
    else:
        frames = _count_plain(data, syntax, options)
    options["number_of_frames"] = frames
    return lambda frame: decoder.as_array(data, index=frame, **options)[0], frames


def _count_plain(data: bytes, syntax: uid.UID, options: dict[str, Any]) -> int:
    checker = DecodeRunner(syntax)
    checker.set_source(data)
    checker.set_options(**options)
    checker.validate()  # refuses too few bytes, and counts the frames that the tags left out
    frames, size = int(checker.number_of_frames), checker.frame_length("bytes")
    if any(data[int(frames * size + size / checker.rows) :]):  # padding is zeros, or under a row
        raise ValueError("it holds more pixels than its Rows and Columns account for")
    return frames


def _count_compressed(data: bytes, header: pydicom.Dataset, stated: int) -> int:
    syntax, stream = header.file_meta.TransferSyntaxUID, io.BytesIO(data)
    encaps.parse_basic_offsets(stream)
    frames = 0
    for fragment in encaps.generate_fragments(stream):
        frames += syntax == uid.RLELossless or fragment.startswith(FRAME_STARTS)
    if frames < stated:
        raise ValueError(f"it is cut off at frame {frames} of {stated}")
    return frames


def _check_jpeg(frame: bytes, header: pydicom.Dataset) -> None:
    """A JPEG states its own shape. A decoder would pour its pixels into that of the tags."""
    with suppress(UnidentifiedImageError):  # RLE states none, and Pillow reads no 12-bit JPEG
        jpeg = Image.open(io.BytesIO(frame), formats=["JPEG", "JPEG2000"])
        shape = jpeg.height, jpeg.width, len(jpeg.getbands())
        if shape != (header.Rows, header.Columns, header.SamplesPerPixel):
            raise ValueError(f"its Rows and Columns or its colours are not its JPEG's, {shape}")


def _frame_tags(header: pydicom.Dataset, frame: int) -> pydicom.Dataset:
    """A frame's image tags. An enhanced file keeps its window in functional groups."""
    items = [header.group_dataset(0x0028)]
    shared = header.get("SharedFunctionalGroupsSequence") or []
    own = (header.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for group in [*shared, *own]:
        for name in "PixelValueTransformationSequence", "FrameVOILUTSequence":
            items += group.get(name) or []
    tags = pydicom.Dataset({tag.tag: tag for item in items for tag in item if not tag.is_empty})
    tags.file_meta = header.file_meta
    return tags


def _apply_palette(indices: np.ndarray, header: pydicom.Dataset) -> np.ndarray:
    colours = pixels.apply_color_lut(indices, header)[..., :3]
    big_endian = not header.file_meta.TransferSyntaxUID.is_little_endian
    if big_endian and "RedPaletteColorLookupTableData" in header:
        colours = colours.byteswap()  # pydicom reads a plain palette as little-endian
    # 8-bit entries may be stored in either half of a 16-bit word.
    low_half = header.RedPaletteColorLookupTableDescriptor[2] == 8 and colours.max() < 256
    return colours.astype(np.float32) / (255 if low_half else np.iinfo(colours.dtype).max)


def _apply_window(
    stored: np.ndarray, header: pydicom.Dataset, white: Callable[[], int]
) -> np.ndarray:
    """Spread the file's display window or table, or else its stored bits' range, over 0..1."""
    if stored.ndim == 2 and header.get("WindowWidth") and header.get("WindowCenter") is not None:
        centre, width = np.ravel(header.WindowCenter)[0], np.ravel(header.WindowWidth)[0]
        stored = pixels.apply_modality_lut(stored, header)
        function = header.get("VOILUTFunction")  # the three formulas are in PS3.3, C.11.2.1
        if function == "SIGMOID":
            return expit(4 * (stored - centre) / width).astype(np.float32)
        black = centre - width / 2
        span = width if function == "LINEAR_EXACT" else max(width - 1, 1e-6)
    elif stored.ndim == 2 and header.get("VOILUTSequence"):
        stored = pixels.apply_voi(pixels.apply_modality_lut(stored, header).astype(int), header)
        black, span = 0, 2 ** header.VOILUTSequence[0].LUTDescriptor[2] - 1
    else:
        span = white() if header.BitsStored == 16 else 2**header.BitsStored - 1
        signed = header.PixelRepresentation and span == 2**header.BitsStored - 1
        black = -(span + 1) / 2 if signed else 0
    return ((stored.astype(np.float32) - float(black)) / float(span)).clip(0, 1)


def _spacing(header: pydicom.Dataset) -> tuple[float, float] | None:
    """The pixel size on which all the 2-D ultrasound regions agree."""
    sizes = set()
    for region in header.get("SequenceOfUltrasoundRegions") or []:
        units = region.get("PhysicalUnitsXDirection"), region.get("PhysicalUnitsYDirection")
        if units != (CENTIMETRES, CENTIMETRES):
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
