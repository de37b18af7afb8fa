"""Decode picture files with Pillow, and videos with PyAV, into frames that run from 0 to 1.

A mask has no white, so with ``scaled=False`` a picture gives the numbers that it stores.
"""

from collections.abc import Callable, Generator, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL import TiffImagePlugin as TIFF

from ..enhancement.checks import check_size, drop_alpha, unit_values, white_of
from .reading import check_frame

# Each frame's values, its spacing, and how many frames there are
Frames = Generator[tuple[np.ndarray, tuple[float, float] | None, int], None, None]
BEYOND_PILLOW = "int8", "int64", "float16", "float64"  # and so are floats in colour
ZERO_IS_WHITE = 0  # a TIFF's photometric interpretation


def read_picture(path: Path, start: int, scaled: bool, pages: list[int] | None = None) -> Frames:
    """The frames of a file that Pillow reads, from `start` on. They are `pages`, or else all."""
    with path.open("rb") as stream:  # given a name, Pillow scrambles a rotated, uncompressed TIFF
        try:
            file = Image.open(stream, formats=["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP"])
        except UnidentifiedImageError:
            raise ValueError(
                "it is not a whole PNG, JPEG, TIFF, BMP, GIF, WebP, DICOM, MP4 or AVI file"
            ) from None
        if file.format == "MPO":  # a phone's preview and depth map are not frames
            pages = [0]
        pages = pages or [*range(getattr(file, "n_frames", 1))]
        check_frame(start, len(pages))

        def turn_to(page: int) -> Image.Image:
            file.seek(page)
            check_size(file.height, file.width)
            return file

        white = cache(lambda: white_of(np.asarray(turn_to(page)) for page in pages))
        for page in pages[start:]:
            yield _values(turn_to(page), white, scaled), None, len(pages)


def read_tiff(path: Path, start: int, scaled: bool) -> Frames:
    """The frames of a TIFF. Pillow knows more compressions, and tifffile more kinds of number."""
    with tifffile.TiffFile(path, is_ome=False) as file:  # or it would open an OME set's other files
        pages = _frame_pages(file)
        dtype, colour = pages[0].dtype, pages[0].samplesperpixel > 1
        if not (dtype.name in BEYOND_PILLOW or (dtype.kind == "f" and colour)):
            yield from read_picture(path, start, scaled, [page.index for page in pages])
            return
        check_frame(start, len(pages))
        for page in pages[start:]:
            check_size(page.imagelength, page.imagewidth)
            values = drop_alpha(page.asarray())
            if scaled:
                values = _scale(values, page.photometric == ZERO_IS_WHITE)
            yield values, None, len(pages)


def read_video(path: Path, start: int, container: str) -> Frames:
    """The frames of a video from `start` on. `container` is FFmpeg's name for its format."""
    try:
        import av
    except ImportError:
        raise ModuleNotFoundError(f"{path.name} is a video, which needs: pip install av") from None
    with path.open("rb") as stream, av.open(stream, "r", container) as video:
        if not video.streams.video:
            raise ValueError("this video holds no pictures")
        check_size(video.streams.video[0].height, video.streams.video[0].width)
        cut = [p.is_corrupt for p in video.demux(video=0) if p.size and not p.is_discard]
    if any(cut):
        raise ValueError(f"it is cut off or damaged at frame {cut.index(True)}")
    check_frame(start, len(cut))

    def decoded() -> Iterator[av.VideoFrame]:
        with path.open("rb") as stream, av.open(stream, "r", container) as video:
            yield from video.decode(video=0)

    white = cache(lambda: white_of(frame.to_ndarray() for frame in decoded()))
    for frame in islice(decoded(), start, None):
        if frame.format.name.startswith("gray16"):
            values = frame.to_ndarray() / np.float32(white())
        else:
            values = unit_values(frame.to_ndarray(format="rgb24"))
        yield np.rot90(values, round(frame.rotation / 90)), None, len(cut)


def _frame_pages(file: tifffile.TiffFile) -> list[Any]:
    """The pages that are frames, which a thumbnail is not. Each must hold exactly one."""
    pages = [page for page in file.pages if not page.aspage().is_reduced] or [file.pages.first]
    first, stack = file.pages.first, file.series[0]
    frames = stack.size // stack.keyframe.size * stack.keyframe.imagedepth
    if frames > len(file.pages):  # as ImageJ writes a stack of over 4 GB
        raise ValueError(
            f"this stack has TIFF pages for only {len(file.pages)} of its {frames} frames. "
            "Save it as an image sequence"
        )
    # Unless told otherwise, tifffile stores 3 or 4 frames as the planes of one RGB(A) picture.
    if first.axes == "SYX" and ("tifffile" in first.software or first.bitspersample != 8):
        raise ValueError(
            "it is a TIFF with separate planes, which may be colours or a stack of frames. Save a "
            "stack with tifffile.imwrite(path, frames, photometric='minisblack'), and colour as PNG"
        )
    return pages


def _values(file: Image.Image, white: Callable[[], int], scaled: bool) -> np.ndarray:
    tags = getattr(file, "tag_v2", {})
    zero_is_white = tags.get(TIFF.PHOTOMETRIC_INTERPRETATION) == ZERO_IS_WHITE
    wide_png = ";16" in str(getattr(file, "tile", ""))
    bits = np.max(tags.get(TIFF.BITSPERSAMPLE, 16 if wide_png else 8))
    picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith(("I", "F")):  # over 8 bits: Pillow's convert() would clip these
        stored = np.asarray(picture)
        if scaled and stored.dtype.kind == "u":
            stored = stored / np.float32(4095 if bits == 12 else white())
        return _scale(stored, zero_is_white) if scaled else stored
    if picture.has_transparency_data:  # a scan's surround is black
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    shown = np.asarray(picture.convert("L" if picture.mode in ("1", "L") else "RGB"))
    if bits == 16 and shown.max() < 16:  # Pillow keeps only the upper byte of 16-bit colour
        raise ValueError("it holds 12 bits or fewer as 16-bit colour. Save it as grey or in 8 bits")
    if scaled:
        return unit_values(shown)
    return 255 - shown if zero_is_white else shown  # Pillow inverted it, as it does up to 8 bits


def _scale(stored: np.ndarray, zero_is_white: bool) -> np.ndarray:
    values = unit_values(stored, "its picture")
    return 1 - values if zero_is_white else values
