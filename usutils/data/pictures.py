"""Decode picture files with Pillow, and videos with PyAV, into frames that run from 0 to 1."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL import TiffImagePlugin as TIFF

from ..enhancement.checks import check_size, colourfulness, unit_values, white_of
from .reading import check_frame

Frames = Iterator[tuple[np.ndarray, tuple[float, float] | None, int]]  # values, spacing, how many


def read_picture(path: Path, start: int) -> Frames:
    """The frames of a PNG, JPEG, TIFF, BMP, GIF or WebP file, from `start` on."""
    with path.open("rb") as stream:  # given a name, Pillow scrambles a rotated, uncompressed TIFF
        try:
            file = Image.open(stream, formats=["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP"])
        except UnidentifiedImageError:
            raise ValueError(
                "it is not a whole PNG, JPEG, BMP, GIF, WebP, DICOM, MP4 or AVI file, "
                "or a TIFF of 8 or 16 bits or float32"
            ) from None
        pages = _frame_pages(file)
        check_frame(start, len(pages))

        def turn_to(page: int) -> Image.Image:
            file.seek(page)
            check_size(file.height, file.width)
            return file

        white = cache(lambda: white_of(np.asarray(turn_to(page)) for page in pages))
        for page in pages[start:]:
            yield _values(turn_to(page), white), None, len(pages)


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
    with path.open("rb") as stream, av.open(stream, "r", container) as video:
        for number, frame in enumerate(video.decode(video=0)):
            if number >= start:
                upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                yield unit_values(upright), None, len(cut)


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


def _values(file: Image.Image, white: Callable[[], int]) -> np.ndarray:
    tags = getattr(file, "tag_v2", {})
    wide_png = ";16" in str(getattr(file, "tile", ""))
    bits = np.max(tags.get(TIFF.BITSPERSAMPLE, 16 if wide_png else 8))
    if bits == 8 and 2 in tags.get(TIFF.SAMPLEFORMAT, ()):  # Pillow would return nonsense
        raise ValueError("a TIFF must not hold signed bytes")
    if tags.get(TIFF.PLANAR_CONFIGURATION) == 2 and tags.get(TIFF.SAMPLESPERPIXEL, 1) > 1:
        _check_planes(file, bits)
    picture = ImageOps.exif_transpose(file)
    if picture.mode.startswith(("I", "F")):  # over 8 bits: Pillow's convert() would clip these
        stored = np.asarray(picture)
        if stored.dtype.kind == "u":
            stored = stored / np.float32(4095 if bits == 12 else white())
        values = unit_values(stored, "its picture")
        return 1 - values if tags.get(TIFF.PHOTOMETRIC_INTERPRETATION) == 0 else values
    if picture.has_transparency_data:  # a scan's surround is black
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    stored = np.asarray(picture.convert("L" if picture.mode in ("1", "L") else "RGB"))
    if bits == 16 and stored.max() < 16:  # Pillow keeps only the upper byte of 16-bit colour
        raise ValueError("it holds 12 bits or fewer as 16-bit colour. Save it as grey or in 8 bits")
    return unit_values(stored)


def _check_planes(file: Image.Image, bits: int) -> None:
    """Unless told otherwise, tifffile stores a stack of 3 or 4 frames as the planes of one RGB(A).

    The planes of a true scan agree wherever it is grey, and its alpha is all or nothing.
    """
    if bits == 8 and file.mode in ("RGB", "RGBA"):
        planes = np.asarray(file)
        lit = planes[planes[..., :3].any(-1)]
        mostly_grey = 2 * np.count_nonzero(colourfulness(lit[:, :3])) <= len(lit)
        by_tifffile = "tifffile" in getattr(file, "tag_v2", {}).get(TIFF.SOFTWARE, "")
        if (mostly_grey or not by_tifffile) and np.isin(lit[:, 3:], (0, 255)).all():
            return
    raise ValueError(
        "it is a TIFF with separate planes, which may be colours or a stack of frames. Save a "
        "stack with tifffile.imwrite(path, frames, photometric='minisblack'), and colour as PNG"
    )
