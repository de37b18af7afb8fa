import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pydicom
import pytest
import tifffile
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pydicom import encaps, uid
from pydicom.pixels import convert_color_space

from usutils import enhance, load_image
from usutils.data.examples import example_path, example_scan
from usutils.data.images import as_scan, load_scan, load_scans

# Smooth enough for JPEG, lopsided, and short of white so that rescaling to the peak would show.
GREY = (np.add.outer(3 * np.arange(24), 4 * np.arange(40)) + 10).astype(np.uint8)
RGB = np.dstack([GREY] * 3)
SHUFFLE = np.random.default_rng(0).permutation(256).astype(np.uint8)  # grey level -> index
PALETTE = np.argsort(SHUFFLE).astype(np.uint8)


def same_picture(path, levels=0.01, **options):
    image = load_image(path, **options)
    assert image.dtype == np.float32
    np.testing.assert_allclose(image, GREY / 255, atol=levels / 255)


def dicom(path, array, colour="MONOCHROME2", bits=8, syntax=None, **tags):
    data = pydicom.Dataset()
    data.SOPClassUID, data.PatientName = uid.UltrasoundImageStorage, "SECRET^NAME"
    data.set_pixel_data(array, colour, bits)
    data.update(tags)
    if syntax == uid.RLELossless:
        data.compress(syntax)
    elif syntax:
        data.file_meta.TransferSyntaxUID = syntax
    data.save_as(path, enforce_file_format=True)
    return path


def region(down=0.03, across=0.02, unit=3, right=39):
    item = pydicom.Dataset()
    item.PhysicalUnitsXDirection, item.PhysicalUnitsYDirection = unit, 3
    item.PhysicalDeltaX, item.PhysicalDeltaY = across, down
    item.RegionLocationMaxX1, item.RegionLocationMaxY1 = right, 23
    return item


@pytest.mark.parametrize(
    "suffix, mode",
    [(s, m) for s in ("png", "TIF") for m in ("L", "LA", "RGB", "RGBA", "P", "I;16")]
    + [("bmp", "L"), ("BMP", "RGB"), ("bmp", "P"), ("gif", "P"), ("tif", "F"), ("tif", "I;16B")]
    + [("JPG", "L"), ("jpeg", "RGB"), ("jpg", "CMYK"), ("webp", "RGB")],
)
def test_every_picture_format_gives_the_same_image(tmp_path, suffix, mode):
    if mode == "P":
        picture = Image.fromarray(SHUFFLE[GREY])
        picture.putpalette(PALETTE.repeat(3).tobytes())
    elif mode.startswith("I"):
        picture = Image.fromarray((GREY * np.uint16(257)).astype(">u2" if "B" in mode else "<u2"))
    elif mode == "F":
        picture = Image.fromarray(GREY / np.float32(255))
    else:
        picture = Image.fromarray(GREY).convert(mode)
    path = tmp_path / f"écho n° 1.{suffix}"
    picture.save(path, quality=98) if "j" in suffix.lower() else picture.save(path, lossless=True)
    same_picture(path, levels=2 if "j" in suffix.lower() else 0.01)
    assert load_scan(path).spacing is None


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_exif_rotation(tmp_path, suffix):
    exif = Image.Exif()
    exif[274] = 6  # turn clockwise to view
    Image.fromarray(np.rot90(GREY)).save(tmp_path / f"a.{suffix}", exif=exif)
    same_picture(tmp_path / f"a.{suffix}", levels=4)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tiff_whose_zero_is_white(tmp_path, dtype):
    stored = (255 - GREY).astype(dtype) * (np.iinfo(dtype).max // 255)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite")
    same_picture(tmp_path / "a.tif")


def test_a_twelve_bit_tiff_knows_its_white(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", TWELVE, byteorder="<")
    with tifffile.TiffFile(path, mode="r+") as file:  # packing 12 bits is beyond tifffile itself
        file.pages[0].tags["BitsPerSample"].overwrite(12)
        start = file.pages[0].dataoffsets[0]
    bits = np.unpackbits(TWELVE.astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:]
    with path.open("rb+") as file:
        file.seek(start)
        file.write(np.packbits(bits).tobytes())
    same_picture(path, levels=0.05)


@pytest.mark.parametrize(
    "stored, options",
    [
        (GREY / 255, {}),
        (1 - GREY / 255, dict(photometric="miniswhite")),
        (np.float16(GREY / 255), dict(compression="zlib")),
        (np.float32(RGB / 255), dict(photometric="rgb")),
    ],
)
def test_tiffs_of_floats_that_pillow_cannot_decode(tmp_path, stored, options):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([0 * stored, stored]), **options)
    same_picture(tmp_path / "a.tif", levels=0.1, frame=1)


def test_tiffs_that_would_decode_to_nonsense_are_refused(tmp_path):
    planes = dict(photometric="rgb", planarconfig="separate", software="scanner")
    for stored, options, cause in [
        (GREY.astype(np.int8), {}, "white is unknown"),
        (np.stack([GREY * np.uint16(257)] * 3), planes, "separate planes"),
    ]:
        tifffile.imwrite(tmp_path / "a.tif", stored, **options)
        with pytest.raises(ValueError, match=cause):
            load_image(tmp_path / "a.tif")


def test_a_phones_preview_is_not_a_frame(tmp_path):
    picture, path = Image.fromarray(RGB), tmp_path / "a.jpg"
    picture.save(path, "MPO", save_all=True, append_images=[picture.reduce(2)], quality=98)
    assert load_scan(path).frames == 1
    same_picture(path, levels=2)


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_tiffs_thumbnail_is_not_a_frame(tmp_path, place):
    pages = [(GREY, 0), (255 - GREY, 0)]
    pages.insert(place, (GREY[::4, ::4], tifffile.FILETYPE.REDUCEDIMAGE))
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for stored, kind in pages:
            file.write(stored, subfiletype=kind)
    same_picture(path)
    assert [scan.frames for scan in load_scans(path)] == [2, 2]
    np.testing.assert_allclose(load_image(path, 1), 1 - GREY / 255, atol=1e-6)


def test_a_stack_is_read_whole_or_refused(tmp_path):
    stack = np.stack([GREY] * 5)
    tifffile.imwrite(tmp_path / "usual.tif", stack, imagej=True)
    assert len([*load_scans(tmp_path / "usual.tif")]) == 5
    for one_page in dict(imagej=True, truncate=True), dict(truncate=True), dict(volumetric=True):
        tifffile.imwrite(tmp_path / "huge.tif", stack, **one_page)
        with pytest.raises(ValueError, match="only 1 of its 5 frames"):
            load_image(tmp_path / "huge.tif")


def test_transparent_pixels_are_black(tmp_path):
    Image.new("RGBA", (4, 4), (255, 255, 255, 0)).save(tmp_path / "a.png")
    assert not load_image(tmp_path / "a.png").any()


@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2)))
def test_sixteen_bits_survive(tmp_path_factory, stored):
    path = tmp_path_factory.getbasetemp() / "sixteen.png"
    stored[0, 0] |= 4096
    Image.fromarray(stored).save(path)
    np.testing.assert_array_equal(np.rint(load_image(path) * 65535), stored)


def palette_tags(bits, dtype):
    table = (PALETTE.astype(dtype) * ((2**bits - 1) // 255)).tobytes()
    return {
        f"{colour}PaletteColorLookupTable{field}": value
        for colour in ("Red", "Green", "Blue")
        for field, value in [("Descriptor", [256, 0, bits]), ("Data", table)]
    }


def grey_table():
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", [256, 0, 16])
    item.add_new("LUTData", "OW", (PALETTE.astype("<u2") * 257).tobytes())
    return [item]


TWELVE = np.rint(GREY / 255 * 4095).astype(np.uint16)
DICOMS = {
    "MONOCHROME2": dict(array=GREY),
    "MONOCHROME1": dict(array=255 - GREY, colour="MONOCHROME1"),
    "12 bits": dict(array=TWELVE, bits=12),
    "12 bits inverted": dict(array=4095 - TWELVE, bits=12, colour="MONOCHROME1"),
    "12 bits in 16": dict(array=TWELVE, bits=16),
    "12 bits in signed 16": dict(array=TWELVE.astype(np.int16), bits=16),
    "signed 16": dict(array=(GREY * 257.0 - 32768).astype(np.int16), bits=16),
    "signed": dict(array=TWELVE.astype(np.int16) - 2048, bits=12),
    "window": dict(array=TWELVE, bits=16, WindowCenter=[2048, 5], WindowWidth=[4096, 9]),
    "exact window": dict(
        array=GREY,
        RescaleSlope="0.00392156863",
        RescaleIntercept=0,
        WindowCenter=0.5,
        WindowWidth=1,
        VOILUTFunction="LINEAR_EXACT",
    ),
    "sigmoid window": dict(
        array=np.uint16(np.rint(20000 + 2000 * np.log(GREY / (255 - GREY)))),
        bits=16,
        WindowCenter=20000,
        WindowWidth=8000,
        VOILUTFunction="SIGMOID",
    ),
    "empty rescale": dict(
        array=GREY, WindowCenter=128, WindowWidth=256, RescaleSlope=None, RescaleIntercept=None
    ),
    "shown inverted": dict(array=255 - GREY, PresentationLUTShape="INVERSE"),
    "table": dict(array=SHUFFLE[GREY].astype(np.uint16), bits=16, VOILUTSequence=grey_table()),
    "RGB": dict(array=RGB, colour="RGB"),
    "YBR": dict(array=convert_color_space(RGB, "RGB", "YBR_FULL"), colour="YBR_FULL"),
    "palette": dict(array=SHUFFLE[GREY], colour="PALETTE COLOR", **palette_tags(16, "<u2")),
    "palette 8": dict(array=SHUFFLE[GREY], colour="PALETTE COLOR", **palette_tags(8, "u1")),
    "palette 8 in 16": dict(array=SHUFFLE[GREY], colour="PALETTE COLOR", **palette_tags(8, "<u2")),
    "RLE": dict(array=GREY, syntax=uid.RLELossless),
    "implicit": dict(array=GREY, syntax=uid.ImplicitVRLittleEndian),
    "deflated": dict(array=GREY, syntax=uid.DeflatedExplicitVRLittleEndian),
}


@pytest.mark.parametrize("form", DICOMS)
def test_every_dicom_form_gives_the_same_image(tmp_path, form):
    same_picture(dicom(tmp_path / "IM0001", **DICOMS[form]), levels=0.05)


def test_cine_frames(tmp_path):
    frames = np.stack([GREY // 2, GREY // 3, GREY])
    first, *rest = map(Image.fromarray, frames)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    for path in tmp_path / "a.tif", dicom(tmp_path / "a.dcm", frames):
        same_picture(path, frame=2)
        assert load_scan(path).frames == 3
        for frame in -1, 3:
            with pytest.raises(ValueError, match="frames are 0 to 2"):
                load_image(path, frame)


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.DeflatedExplicitVRLittleEndian])
def test_a_loop_is_decoded_once_from_any_frame(tmp_path, syntax):
    frames = np.stack([GREY // 2, GREY // 3, GREY])
    scans = load_scans(path := dicom(tmp_path / "a", frames, syntax=syntax))
    np.testing.assert_allclose([scan.image for scan in scans], frames / 255, atol=1e-6)
    assert len(list(load_scans(path, 1))) == 2


def compressed(path, frames, form="JPEG", table=False, **tags):
    streams = [io.BytesIO() for _ in frames]
    for frame, stream in zip(frames, streams, strict=True):
        Image.fromarray(frame).save(stream, form, quality=98, no_jp2=True)
    data = pydicom.dcmread(dicom(path, RGB, "RGB"))
    data.PixelData = encaps.encapsulate([s.getvalue() for s in streams], 2, has_bot=table)
    data.file_meta.TransferSyntaxUID = uid.JPEG2000Lossless
    if form == "JPEG":
        data.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        data.PhotometricInterpretation = "YBR_FULL_422"
    data.update(tags)
    data.save_as(path)
    return path


def same_loop(path, frames, levels=0.01):
    scans = list(load_scans(path))
    assert [scan.frames for scan in scans] == [len(frames)] * len(frames)
    np.testing.assert_allclose([scan.image for scan in scans], frames / 255, atol=levels / 255)
    np.testing.assert_array_equal(load_image(path, len(frames) - 1), scans[-1].image)


LOOP = np.stack([GREY // 20, GREY // 2, GREY // 3, GREY])


@pytest.mark.parametrize("form", ["JPEG", "JPEG2000"])
@pytest.mark.parametrize("table", [False, True])
def test_compressed_frames_outrank_their_tags(tmp_path, form, table):
    frames = np.stack([LOOP] * 3, -1)
    same_loop(compressed(tmp_path / "a", frames, form, table, PlanarConfiguration=1), LOOP, 2)


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.DeflatedExplicitVRLittleEndian])
@pytest.mark.filterwarnings("ignore:The number of bytes")
def test_a_loop_that_does_not_state_its_length(tmp_path, syntax):
    frames = np.tile(LOOP, (1, 5, 5))  # large enough to stay on disk until it is needed
    data = pydicom.dcmread(dicom(tmp_path / "a", frames, syntax=syntax))
    del data.NumberOfFrames
    data.save_as(tmp_path / "b")
    same_loop(tmp_path / "b", frames)


@pytest.mark.filterwarnings("ignore:The pixel data is")
def test_tags_that_cannot_fit_the_pixels_are_refused(tmp_path):
    for path, cause in [
        (compressed(tmp_path / "a", [RGB], Rows=40, Columns=24), "Rows and Columns"),
        (compressed(tmp_path / "d", [RGB], "JPEG2000", Rows=40, Columns=24), "Rows and Columns"),
        (compressed(tmp_path / "e", [RGB], SamplesPerPixel=1), "its colours"),
        (dicom(tmp_path / "f", GREY, Rows=20, Columns=30), "more pixels"),
        (dicom(tmp_path / "b", RGB, "RGB", PhotometricInterpretation="YBR_FULL_422"), "incorrect"),
        (dicom(tmp_path / "c", GREY, Rows=25, DataSetTrailingPadding=bytes(80)), "less than"),
    ]:
        with pytest.raises(ValueError, match=cause):
            load_image(path)


@pytest.mark.parametrize("stored", [GREY, GREY * np.uint16(257)])
def test_jpeg_2000_has_its_own_depth(tmp_path, stored):
    tags = dict(PhotometricInterpretation="MONOCHROME2", SamplesPerPixel=1, BitsAllocated=16)
    same_picture(compressed(tmp_path / "a", [stored], "JPEG2000", BitsStored=12, **tags))


def test_a_loop_with_halved_colour_resolution(tmp_path):
    data = pydicom.dcmread(dicom(tmp_path / "a", np.stack([LOOP] * 3, -1), "RGB"))
    data.PhotometricInterpretation = "YBR_FULL_422"
    data.PixelData = np.pad(LOOP.reshape(-1, 2), [(0, 0), (0, 2)], constant_values=128).tobytes()
    data.save_as(tmp_path / "b")
    same_loop(tmp_path / "b", LOOP)


def test_windows_in_functional_groups(tmp_path):
    def group(name, **tags):
        item, holder = pydicom.Dataset(), pydicom.Dataset()
        item.update(tags)
        holder.update({name: [item]})
        return holder

    shared = [group("PixelValueTransformationSequence", RescaleSlope=1, RescaleIntercept=-50)]
    own = [group("FrameVOILUTSequence", WindowCenter=w / 2, WindowWidth=w) for w in (511, 766)]
    frames = np.stack([GREY * np.uint16(gain) + 50 for gain in (2, 3)])
    tags = dict(SharedFunctionalGroupsSequence=shared, PerFrameFunctionalGroupsSequence=own)
    same_loop(dicom(tmp_path / "a", frames, bits=16, **tags), np.stack([GREY] * 2))


@pytest.mark.parametrize("form", ["palette", "RLE", "RGB", "table"])
@pytest.mark.parametrize("meta", ["kept", "implicit", "explicit"])
def test_dicom_without_a_preamble(tmp_path, form, meta):
    path = dicom(tmp_path / "a", **DICOMS[form])
    if meta == "kept" or form == "RLE":
        path.write_bytes(path.read_bytes()[132:])
    else:
        data = pydicom.dcmread(path)
        del data.preamble, data.file_meta
        data.save_as(path, implicit_vr=meta == "implicit", little_endian=True)
    same_picture(path, levels=0.05)


@pytest.mark.parametrize("white", [255, 1023, 4095, 65535])
def test_a_sixteen_bit_loop_has_one_white_however_dark_a_frame(tmp_path, white):
    frames = np.rint(LOOP / 255 * white).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", frames, photometric="minisblack")
    for path in tmp_path / "a.tif", dicom(tmp_path / "a.dcm", frames, bits=16):
        same_loop(path, frames / white * 255, 0.001)
    Image.fromarray(frames[-1]).save(tmp_path / "a.png")
    np.testing.assert_array_equal(load_image(tmp_path / "a.png"), as_scan(frames[-1]).image)


def test_twelve_bits_in_sixteen_bit_colour_do_not_load_black(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([TWELVE] * 3), photometric="rgb")
    with pytest.raises(ValueError, match="12 bits or fewer as 16-bit colour"):
        load_image(tmp_path / "a.tif")


def test_a_stack_is_not_taken_for_colour_planes(tmp_path):
    def planes(stored, software=None):
        options = dict(photometric="rgb", planarconfig="separate", software=software)
        tifffile.imwrite(tmp_path / "a.tif", stored, **options)
        return tmp_path / "a.tif"

    mostly_still = np.pad(LOOP[1:], [(0, 0), (20, 20), (20, 20)], constant_values=30)
    for stack in LOOP, LOOP[1:], mostly_still:
        with pytest.raises(ValueError, match="stack of frames"):
            load_image(planes(stack))
    doppler = np.uint8(np.rint(255 * example_scan("lymph-node").rgb))
    np.testing.assert_allclose(
        load_scan(planes(doppler.transpose(2, 0, 1), "scanner")).rgb, doppler / 255, 1e-6
    )


def video(path, frames, codec):
    av = pytest.importorskip("av")
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 25, options={"crf": "5"}, bit_rate=10**7)
        stream.height, stream.width = frames.shape[1:]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.dstack([frame] * 3))))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize("name, codec", [("a.mp4", "h264"), ("a.avi", "mjpeg"), ("a.avi", "mpeg4")])
def test_videos(tmp_path, name, codec):
    same_loop(path := video(tmp_path / name, LOOP, codec), LOOP, 6)
    path.write_bytes(path.read_bytes()[:-120])
    with pytest.raises(ValueError, match=f"Cannot read {name}"):
        list(load_scans(path))


def test_twelve_bits_in_a_sixteen_bit_video(tmp_path):
    av, frames = pytest.importorskip("av"), np.rint(LOOP / 255 * 4095).astype(np.uint16)
    with av.open(tmp_path / "a.avi", "w") as file:
        stream = file.add_stream("ffv1", 25, width=40, height=24, pix_fmt="gray16le")
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray16le")))
        file.mux(stream.encode())
    same_loop(tmp_path / "a.avi", LOOP, 0.05)


def test_a_video_is_turned_the_way_a_player_shows_it(tmp_path):
    data = bytearray(video(tmp_path / "a.mp4", np.rot90(LOOP, axes=(1, 2)), "h264").read_bytes())
    at = data.index(b"tkhd") + 44  # the track's matrix, in 16.16 fixed point: turn clockwise
    data[at : at + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    (tmp_path / "b").write_bytes(data)
    same_loop(tmp_path / "b", LOOP, 6)


def test_a_video_names_the_package_that_it_needs(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(b"RIFF0000AVI ")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ModuleNotFoundError, match="pip install av"):
        load_image(tmp_path / "a")


def test_a_loop_with_missing_frames_is_reported(tmp_path):
    data = pydicom.dcmread(dicom(tmp_path / "a", np.stack([GREY] * 2), syntax=uid.RLELossless))
    data.NumberOfFrames = 3
    data.save_as(tmp_path / "b")
    with pytest.raises(ValueError, match="cut off at frame 2 of 3"):
        list(load_scans(tmp_path / "b"))


def test_a_colour_space_that_would_pass_for_rgb_is_refused(tmp_path):
    path = dicom(tmp_path / "a", RGB, "RGB", PhotometricInterpretation="YBR_PARTIAL_422")
    with pytest.raises(ValueError, match="YBR_PARTIAL_422"):
        load_image(path)


def test_one_frame_of_a_long_loop_takes_little_memory(tmp_path):
    path = dicom(tmp_path / "loop", np.zeros((500, 128, 128), np.uint8))
    tracemalloc.start()
    load_image(path, 499)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 8


@pytest.mark.parametrize(
    "regions, spacing",
    [
        ([region()], (3e-4, 2e-4)),
        ([region(across=9, unit=4), region(), region()], (3e-4, 2e-4)),  # a time trace is ignored
        ([region(), region(down=0.06)], None),
        ([region(right=79)], None),
        ([region(down=0)], None),
        ([], None),
    ],
)
def test_spacing_comes_from_the_ultrasound_regions(tmp_path, regions, spacing):
    path = dicom(tmp_path / "a", GREY, SequenceOfUltrasoundRegions=regions, PixelSpacing=[1, 1])
    assert load_scan(path).spacing == spacing


def test_no_patient_field_comes_out(tmp_path, capsys, caplog):
    path = dicom(tmp_path / "a", GREY)
    scan = load_scan(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError) as error:
        load_scan(path)
    assert "SECRET" not in f"{vars(scan)} {error.value} {capsys.readouterr()} {caplog.text}"


def test_doppler_keeps_its_colour_or_warns():
    scan = example_scan("lymph-node")
    red, _, blue = scan.rgb[scan.overlay].mean(axis=0)
    assert 0.05 < scan.overlay.mean() < 0.2 and red > 0.7 and blue < 0.2
    with pytest.warns(UserWarning, match="colour overlay"):
        load_image(example_path("lymph-node"))
    assert not example_scan("pelvis").overlay.any()
    # This one's blue banner is larger than its grey tissue.
    assert load_scan(packaged("examples_palette")).tint == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("colour", [(255, 255, 128), (140, 220, 140), (255, 0, 0)])
@pytest.mark.filterwarnings("error")  # calipers are no reason to warn of Doppler flow
def test_a_thin_coloured_line_in_a_jpeg_is_an_overlay(tmp_path, colour):
    picture = np.dstack([np.uint8(255 * example_scan("pelvis").image)] * 3)
    picture[101, 40:250] = colour
    Image.fromarray(picture).save(tmp_path / "a.jpg", quality=90)
    overlay = load_scan(tmp_path / "a.jpg").overlay
    assert overlay[101, 40:250].mean() > 0.95
    assert not overlay[:90].any() and not overlay[112:].any()
    load_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("tint", [(1, 0.8, 0.55), (1, 0.93, 0.85), (0.9, 0.95, 1)])
def test_a_jpeg_does_not_smear_toned_tissue_into_an_overlay(tmp_path, tint):
    picture = np.uint8(255 * example_scan("pelvis").image[..., None] * tint)
    Image.fromarray(picture).save(tmp_path / "a.jpg", quality=30)
    assert load_scan(tmp_path / "a.jpg").overlay.mean() < 1e-3


@pytest.mark.parametrize("tint", [(1, 0.8, 0.55), (0.6, 0.8, 1), (1, 1, 1)])
@pytest.mark.parametrize("rows", [2, 16])
def test_toned_tissue_is_not_flow_even_where_most_is_flow(tmp_path, tint, rows):
    picture = np.uint8(GREY[..., None] * tint)
    picture[:rows], picture[-1] = (230, 40, 0), 255  # flow, and white text
    Image.fromarray(picture).save(tmp_path / "a.png")
    overlay = load_scan(tmp_path / "a.png").overlay
    assert overlay[:rows].all() and not overlay[rows:].any()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "dcm"])
@pytest.mark.parametrize("share", [0, 0.2, 0.9])
@pytest.mark.filterwarnings("ignore")
def test_cut_off_files(tmp_path, suffix, share):
    path = tmp_path / f"a.{suffix}"
    noise = SHUFFLE[GREY]  # compresses badly, so that each cut takes pixels away
    dicom(path, noise) if suffix == "dcm" else Image.fromarray(noise).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"Cannot read a.{suffix}" + ("" if share else ".*empty")):
        load_image(path)


def test_missing_and_foreign_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError) as error:
        load_image("a.png")
    assert str(tmp_path / "a.png") in str(error.value)
    for name in "a.nii.gz", "a.NRRD", "a.mha":
        (tmp_path / name).write_text("a volume")
        with pytest.raises(ValueError, match="SimpleITK.ReadImage"):
            load_image(name)
    (tmp_path / "a.png").write_text("<html>Please sign in</html>")
    with pytest.raises(ValueError, match="not a whole PNG"):
        load_image(tmp_path / "a.png")


@pytest.mark.parametrize("value", [np.float32(255), np.float32("nan"), np.int32(7)])
def test_pixels_with_no_known_white_are_refused(tmp_path, value):
    Image.fromarray(np.full((4, 4), value)).save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="white is unknown|NaN"):
        load_image(tmp_path / "a.tif")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a working memory cap")
def test_huge_images_are_refused_under_a_memory_cap(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "a.png")
    dicom(tmp_path / "b", GREY, Rows=60000, Columns=60000)
    code = """
import resource, sys
from usutils import load_image
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 60_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        load_image(path)
    except ValueError as error:
        print(error)
"""
    result = subprocess.run(
        [sys.executable, "-c", code, *tmp_path.iterdir()], capture_output=True, text=True
    )
    assert result.stdout.count("over the limit of 25,000,000") == 2, result.stderr


# Every ultrasound file of pydicom and pydicom-data. Each group holds one picture.
PACKAGED = [
    "examples_ybr_color",
    "examples_palette",
    "examples_rgb_color",
    "ExplVR_BigEnd",
    "color3d_jpeg_baseline",
    "JPGLosslessP14SV1_1s_1f_8b",
    "color-pl color-px",
    "examples_jpeg2k US1_J2KR US1_UNCR",
    "US1_J2KI US1_UNCI",
    "gdcm-US-ALOKA-16 gdcm-US-ALOKA-16_big",
    "OBXXXX1A OBXXXX1A_expb OBXXXX1A_rle OBXXXX1A_2frame OBXXXX1A_expb_2frame OBXXXX1A_rle_2frame",
]


def packaged(name):
    paths = (example_path(example).with_name(f"{name}.dcm") for example in ("heart", "pelvis"))
    return next(path for path in paths if path.exists())


@pytest.mark.parametrize("group", PACKAGED)
def test_real_scanner_files(group):
    if "Lossless" in group:
        pytest.importorskip("gdcm")
    first, *others = (load_scan(packaged(name)).image for name in group.split())
    assert first.ndim == 2 and first.min() >= 0 and 0.5 < first.max() <= 1
    for other in others:
        np.testing.assert_allclose(other, first, atol=2 / 255)


@pytest.mark.parametrize("name", ["GDCMJ2K_TextGBR", "SC_rgb_jpeg", "SC_ybr_full_422_uncompressed"])
@pytest.mark.filterwarnings("ignore")
def test_odd_real_files_give_what_pydicom_gives(name):
    expected = pydicom.dcmread(packaged(name)).pixel_array / 255
    np.testing.assert_allclose(load_scan(packaged(name)).rgb, expected, atol=1e-6)


def test_spacing_agrees_with_the_scanners_own_calipers():
    # The picture shows two crosses, and "1.06 cm".
    spacing = load_scan(packaged("OBXXXX1A")).spacing
    assert np.hypot(*np.multiply(spacing, (301 - 290, 498 - 459))) == pytest.approx(0.0106, 0.02)
    assert example_scan("heart").spacing is None  # halved after its regions were written


def test_examples():
    assert (example_scan("heart", 9).image != example_scan("heart").image).any()
    for name in "heart", "pelvis":  # burned-in text is brighter than these scans' tissue
        assert example_scan(name).image.max() < 0.7
    with pytest.raises(ValueError, match="choose from heart"):
        example_scan("liver")


def test_an_absent_example_is_reported_and_not_downloaded(monkeypatch):
    monkeypatch.setitem(sys.modules, "data_store", None)
    with pytest.raises(ModuleNotFoundError, match="pydicom-data"):
        example_scan("pelvis")


def test_the_real_pelvic_scan_loads_and_is_enhanced():
    image = load_image(example_path("pelvis"))
    enhanced = enhance(image)
    assert enhanced.shape == image.shape == (480, 640)
    assert enhanced.min() >= 0 and enhanced.max() <= 1
    uterus, bladder = np.s_[225:300, 460:570], np.s_[150:190, 400:540]
    assert np.diff(enhanced[uterus], axis=0).std() < 0.9 * np.diff(image[uterus], axis=0).std()
    assert enhanced[uterus].mean() == pytest.approx(image[uterus].mean(), rel=0.05)
    assert enhanced[bladder].mean() < 0.2 * enhanced[uterus].mean()


def test_a_real_png(real_data):
    path = real_data("hc18/000_HC.png")
    np.testing.assert_allclose(load_image(path), np.asarray(Image.open(path)) / 255, atol=1e-6)
