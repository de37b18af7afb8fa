import io

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from PIL import Image

from usutils import metrics
from usutils.data.examples import example_scan
from usutils.data.images import as_scan, load_mask
from usutils.enhancement.checks import as_mask, unit_image

Y, X = np.mgrid[:64, :96]
DISK = np.hypot(Y - 30, X - 45) < 20
WHITE = np.uint8(255 * DISK)
GREY = np.random.default_rng(0).integers(0, 200, DISK.shape, np.uint8)


def jpeg(array, quality):
    Image.fromarray(array).save(stream := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(stream))


PICTURES = {
    "bytes": GREY,
    "8 bits in 16": GREY.astype(np.uint16),
    "12 bits in 16": np.rint(GREY / 255 * 4095).astype(np.uint16),
    "16 bits": GREY * np.uint16(257),
    "one channel": GREY[..., None],
    "RGB": np.dstack([GREY] * 3),
    "RGBA": np.dstack([GREY / 255] * 3 + [np.ones(GREY.shape)]),
    "12 bits, opaque": np.uint16(
        np.dstack([np.rint(GREY / 255 * 4095)] * 3 + [0.0 * GREY + 65535])
    ),
    "palette": Image.fromarray(GREY).convert("RGB").quantize(),
    "tensor": torch.tensor(GREY / 255, requires_grad=True),
    "Scan": as_scan(GREY),
}


@pytest.mark.parametrize("form", PICTURES)
def test_a_picture_is_the_same_in_every_form(form):
    picture, other = PICTURES[form], np.roll(GREY, 1) / 255
    for image in unit_image(picture), as_scan(picture).image:
        assert image.dtype == np.float32
        np.testing.assert_allclose(image, GREY / 255, atol=2e-4)
    for judge in metrics.psnr, metrics.ssim, metrics.essim, metrics.grain_removed:
        assert judge(picture, other) == pytest.approx(judge(GREY / 255, other), abs=2e-3)
    expected = metrics.cnr(GREY / 255, DISK, ~DISK)
    assert metrics.cnr(picture, DISK, ~DISK) == pytest.approx(expected, abs=0.1)


@given(st.sampled_from([8, 10, 12, 16]), st.floats(0.88, 1))
def test_a_picture_that_is_as_bright_as_real_scans_loads_at_any_depth(bits, brightest):
    picture = GREY / GREY.max() * brightest
    stored = np.rint(picture * (2**bits - 1)).astype(np.uint16)
    np.testing.assert_allclose(unit_image(stored), picture, atol=2e-3)
    assert metrics.psnr(stored, picture) > 55


@given(st.integers(1, 255))
def test_bytes_widened_to_sixteen_bits_keep_their_brightness_however_dark(brightest):
    dark = np.minimum(GREY, brightest)
    np.testing.assert_allclose(unit_image(dark * np.uint16(257)), dark / 255, atol=1e-6)


def test_a_depth_that_cannot_be_told_is_refused_unless_it_is_given():
    stored = np.uint16(GREY / GREY.max() * 700)
    with pytest.raises(ValueError, match="10 bits or a dark one of 12"):
        unit_image(stored)
    assert metrics.psnr(stored + 1, stored, peak=1000) == pytest.approx(60)


def test_a_tensor_from_autocast():
    np.testing.assert_allclose(unit_image(torch.tensor(GREY / 255).bfloat16()), GREY / 255, 4e-3)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_stack_with_a_last_axis_of_channels_is_scored_by_frame(channels):
    truth = np.stack([GREY / 255] * 2)[..., None].repeat(channels, -1)
    image = truth.copy()
    image[0, :16] += 0.2  # a quarter of the rows, so the mean squared error is 0.01: 20 dB
    image[1] += 0.01  # 40 dB
    assert metrics.psnr(image, truth) == pytest.approx(30)


def test_doppler_is_never_silently_turned_to_grey():
    scan = example_scan("lymph-node")
    with pytest.raises(ValueError, match="in colour"):
        unit_image(scan.rgb)
    np.testing.assert_array_equal(as_scan(scan.rgb).overlay, scan.overlay)


@pytest.mark.parametrize(
    "image, cause",
    [
        (GREY * 1.0, "white is unknown"),
        (GREY * np.nan, "NaN"),
        (GREY * 1j, "complex"),
        (GREY[:0], "empty"),
        (np.stack([GREY] * 2), "one grey image"),
        ("a.png", "load_image"),
    ],
)
def test_what_is_no_picture(image, cause):
    with pytest.raises(ValueError, match=cause):
        unit_image(image)


MASKS = {
    "booleans": DISK,
    "0/1": np.uint8(DISK),
    "0/255": WHITE,
    "0/1 in 16 bits": np.uint16(DISK),
    "RGB": np.dstack([WHITE] * 3),
    "dark red": np.dstack([WHITE // 2, 0 * WHITE, 0 * WHITE]),
    "white on transparent": np.dstack([WHITE | 255] * 3 + [WHITE]),
    "plt.imsave": colormaps["viridis"](1.0 * DISK, bytes=True),
    "plt.imsave, jet": colormaps["jet"](1.0 * DISK, bytes=True),
    "plt.imsave, JPEG": jpeg(colormaps["viridis"](1.0 * DISK, bytes=True)[..., :3], 75),
    "JPEG": jpeg(WHITE, 75),
}


@pytest.mark.parametrize("form", MASKS)
def test_a_mask_is_the_same_in_every_form(form, tmp_path):
    mask, image = MASKS[form], GREY / 255
    Image.fromarray(mask).save(tmp_path / "a.png")
    np.testing.assert_array_equal(load_mask(tmp_path / "a.png"), DISK, strict=True)
    for held in mask, mask / 255, Image.fromarray(mask):
        np.testing.assert_array_equal(as_mask(held, DISK.shape), DISK, strict=True)
    for judge in metrics.psnr, metrics.ssim, metrics.mutual_information, metrics.essim:
        assert judge(image**2, image, mask=mask) == judge(image**2, image, mask=DISK)
    assert metrics.sdme(image, mask=mask) == metrics.sdme(image, mask=DISK)
    assert metrics.gcnr(image, mask, ~DISK) == metrics.gcnr(image, DISK, ~DISK)


@pytest.mark.parametrize(
    "mask", [DISK, DISK * 1, DISK * 1.0, np.int8(DISK), np.float32(WHITE), DISK * np.uint16(600)]
)
def test_a_mask_comes_back_from_tifffile(mask, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", mask)  # it marks booleans as "zero is white"
    np.testing.assert_array_equal(load_mask(tmp_path / "a.tif"), DISK, strict=True)


@pytest.mark.parametrize(
    "mask, cause",
    [
        (np.dstack([WHITE | 255, ~WHITE, ~WHITE]), "colour on the darker side"),
        (colormaps["Blues"](1.0 * DISK, bytes=True), "colour on the darker side"),
        (colormaps["coolwarm"](1.0 * DISK, bytes=True), "colour on the darker side"),
        (np.uint8(128 * np.dstack([DISK, X < 12, X < 0])), "several labels"),
        (np.uint8(DISK) + (np.hypot(Y - 30, X - 45) < 17), "several labels"),  # a thin rim
    ],
)
def test_a_mask_whose_inside_is_unclear_is_refused(mask, cause, tmp_path):
    Image.fromarray(mask).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match=cause):
        load_mask(tmp_path / "a.png")
    with pytest.raises(ValueError, match=cause):
        as_mask(mask, DISK.shape)


@given(st.integers(30, 100))
def test_a_jpegs_ringing_is_outside(quality):
    np.testing.assert_array_equal(as_mask(jpeg(WHITE, quality), DISK.shape), DISK)


@given(st.sampled_from([75, 90, 95, 100]), st.integers(0, 20))
def test_a_box_saved_as_jpeg_is_not_taken_for_labels(quality, top):
    box = (top <= Y) & (Y < 40) & (X >= 8)  # straight edges ring with only a few levels
    np.testing.assert_array_equal(as_mask(jpeg(np.uint8(255 * box), quality), box.shape), box)


@pytest.mark.parametrize("labels", [(1, 2), (1, 255), (128, 255), (9, 10)])
def test_a_map_of_labels_is_refused(labels):
    with pytest.raises(ValueError, match="several labels"):
        as_mask(labels[0] * (X < 12) + labels[1] * DISK, DISK.shape)


def test_a_scan_given_as_its_own_mask_is_refused():
    image = example_scan("pelvis").image
    with pytest.raises(ValueError, match="grey areas"):
        as_mask(image, image.shape)
