"""What must hold for any input, across the package."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import usutils as us
from usutils import enhancement, imaging, metrics
from usutils.pipelines.reconstruct import MODELS, load_network

seeds = st.integers(0, 2**32 - 1)
shapes = st.tuples(st.integers(16, 70), st.integers(16, 70))
gains = st.complex_numbers(min_magnitude=1e-3, max_magnitude=1e3)
few = settings(max_examples=6)


def picture(seed, shape):
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape).astype(np.float32)


def noise(seed, shape):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0]


def part(shape):
    grid = imaging.paper_grid()
    return imaging.PolarGrid(grid.radii[90:][: shape[0]], grid.angles[50:][: shape[1]])


def close(a, b, share=1e-4):
    np.testing.assert_allclose(a, b, atol=share * np.abs(b).max(), rtol=0)


def as_users_hold_it(array):
    """The same values: read-only, as MATLAB orders them, reversed in memory, and big-endian."""
    forms = [array.copy(), np.asfortranarray(array), np.flip(np.flip(array).copy())]
    forms.append(array.astype(array.dtype.newbyteorder(">")))
    for form in forms:
        form.flags.writeable = False  # so that a function that changes its input fails
    return [*forms, torch.from_numpy(array.copy())]


SAME_SHAPE = {
    "learned": us.enhance,
    "learned, variance given": lambda x: us.enhance(x, variance=0.1),
    "dbn": lambda x: us.enhance(x, "dbn", 0.1),
    "wavelet": lambda x: us.enhance(x, "wavelet"),
    "add_speckle": lambda x: enhancement.add_speckle(x, 0.1, seed=0),
    "scan_mask": lambda x: 1.0 * enhancement.scan_mask(x),
    "quantize": enhancement.quantize,
    "texture_maps": lambda x: us.texture_maps(x, 5)["entropy"],
    "bmode": imaging.bmode,
    "depth_gain": lambda x: imaging.depth_gain(x, part(x.shape)),
}
PAIRED = "psnr", "ssim", "mutual_information", "essim", "grain_removed", "borders_kept"


@pytest.mark.parametrize("name", SAME_SHAPE)
@few
@given(seeds, shapes)
def test_a_picture_keeps_its_shape_and_values_however_it_is_held(name, seed, shape):
    image = picture(seed, shape)
    expected = SAME_SHAPE[name](image.copy())
    assert expected.shape == shape and np.isfinite(expected).all()
    for form in as_users_hold_it(image):
        close(SAME_SHAPE[name](form), expected)
        assert np.array_equal(form, image)


@pytest.mark.parametrize("name", PAIRED)
@few
@given(seeds, shapes)
def test_a_metric_ignores_how_its_pictures_are_held(name, seed, shape):
    judge, (image, reference) = getattr(metrics, name), picture(seed, (2, *shape))
    for a, b in zip(as_users_hold_it(image), as_users_hold_it(reference), strict=True):
        assert judge(a, b) == pytest.approx(judge(image, reference), abs=1e-5)


@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=2)
@given(seeds, shapes, gains)
def test_reconstruct_keeps_the_shape_the_gain_and_its_input(model, seed, shape, gain):
    iq = noise(seed, (3, *shape))
    expected = us.reconstruct(iq.copy(), model, grid=part(shape))
    assert expected.shape == shape
    for form in as_users_hold_it(gain * iq):
        error = us.reconstruct(form, model, grid=part(shape)) / gain - expected
        assert np.linalg.norm(error) < 1e-2 * np.linalg.norm(expected)  # a-maxout winners may flip
        assert np.array_equal(form, gain * iq)


@pytest.mark.parametrize("model", ["compound", "linear"])
@few
@given(seeds, gains)
def test_the_linear_models_are_linear_and_their_own_mirror_image(model, seed, gain):
    a, b = noise(seed, (2, 3, *imaging.paper_grid().shape))
    image = us.reconstruct(a, model)
    close(us.reconstruct(a + gain * b, model), image + gain * us.reconstruct(b, model))
    close(us.reconstruct(a[::-1, :, ::-1], model), image[:, ::-1])


@few
@given(seeds, shapes, gains)
def test_beamforming_is_linear_in_the_channel_data(seed, shape, gain):
    def image(data):
        channels = imaging.Channels(data, us.paper_setup().select([3, 20]), 6e6)
        return us.beamform(channels, part(shape))

    a, b = noise(seed, (2, 2, 64, 700))
    for form in as_users_hold_it(a + gain * b):
        close(image(form), image(a) + gain * image(b))


@given(seeds, shapes, st.sampled_from([np.fliplr, np.flipud, np.transpose]))
def test_texture_maps_turn_with_the_picture(seed, shape, turn):
    image = picture(seed, shape)
    turned = us.texture_maps(turn(image), 7)
    for name, values in us.texture_maps(image, 7).items():
        close(turned[name], turn(values), 1e-9)


@pytest.mark.filterwarnings("ignore:Dynamo detected")
def test_the_complex_network_compiles():
    network, x = load_network("cid-net")[0], torch.randn(1, 3, 9, 7, dtype=torch.complex64)
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(network, backend="eager")(x), network(x))


@pytest.mark.parametrize("name", ["cid-net", "2bid-net", "position-net"])
def test_no_double_precision_reaches_the_device(name):
    """Apple GPUs have none. The "meta" device stands in: it works out types and shapes alone."""
    kinds = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            kinds.update(t.dtype for t in tree_leaves(result) if getattr(t, "is_meta", False))
            return result

    network = load_network(name)[0].to("meta")
    x = torch.empty(1, 3, 329, 176, dtype=torch.complex64, device="meta")
    # Autocast, which the layers switch off, does not know this device.
    with pytest.MonkeyPatch.context() as patch, Watch():
        patch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
        network(x).abs().mean().backward()
    assert torch.complex64 in kinds and not kinds & {torch.float64, torch.complex128}
