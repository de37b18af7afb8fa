"""From one or a few waves to an estimate of the image that many would give."""

from copy import deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from ..data.weights import load_weights, shipped
from ..imaging import Channels, Grid, Setup, beamform, compound, default_grid
from ..reconstruction import CoherenceWeighting, LocalFilter, PositionNet
from ..reconstruction.networks import NETWORKS, own_activations
from ..torch_state import torch_defaults
from ..training.checkpoint import shapes_of
from .calibration import calibrate, levelling_gain, waves_at
from .plane_waves import reconstruct_plane_waves
from .trained_for import TrainedFor

SHIPPED = (*NETWORKS, "position-net")  # the models that have a weight file
MODELS = ("compound", "coherence", "linear", "2bid-net", "cid-net", "position-net")
PLANE_F_NUMBER = 1.5
# The default target: so many waves, tilted by up to so many radians.
PLANE_TARGET, DIVERGING_TARGET = (21, np.radians(10)), (31, np.radians(30))
STEEPEST_RAY = np.radians(85)  # of a default target's waves

Model = str | Path | nn.Module


@torch_defaults()
def reconstruct(
    waves: Channels | ArrayLike,
    model: Model | None = None,
    *,
    grid: Grid | None = None,
    tilts: ArrayLike | None = None,
    f_number: float | None = None,
    device: str = "cpu",
) -> np.ndarray:
    """Estimate, from one or a few waves, the compound of many. Not for clinical use.

    Given `Channels`, it estimates ``compound(beamform(...))`` of the waves at `tilts`, on the same
    scale and so with no depth gain. Plane waves are fitted by a model of their echoes. Three of the
    paper's waves go to its trained network. Other diverging waves get a network of their own, which
    is calibrated on simulations in the first call (about a minute) and kept on disk for the next.

    Parameters
    ----------
    waves : `Channels`, RF or I/Q. Or complex (waves, depth, angle) images of the waves that `model`
        was trained for, in rising tilt, after `depth_gain` and with the carrier's phase, as
        `beamform` leaves it. For the shipped models, those are the paper's at -20, 0, +20 degrees.
    model : ``"position-net"``, the best and quickest network and the default for images; the
        paper's ``"cid-net"`` or ``"2bid-net"``; the least-squares filter, ``"linear"``; the plain
        mean, ``"compound"``, or that mean weighted by ``"coherence"``; a ``.safetensors`` file; or
        a module, such as one from `adapt` or `train_network`.
    grid : the pixels: by default the model's own, or else ``default_grid(channels)``. With a
        trained `model`, it may be any part of that model's grid, at the same spacing.
    tilts : for `Channels`, the waves to estimate, in radians. By default 21 plane waves over +-10
        degrees or 31 diverging ones over +-30, or as far as the recorded tilts go if that is more.
    f_number : for `Channels`, as in `beamform`. By default 1.5 for plane waves and 0 for diverging.
    device : such as ``"cuda"``.

    Returns
    -------
    complex (depth, angle). A complex gain on the input comes out on the result.

    Examples
    --------
    >>> reconstruct([[[1j]], [[2j]], [[6j]]], "compound")
    array([[0.+3.j]])
    """
    if isinstance(waves, Channels):
        channels = waves.select(np.argsort(waves.setup.tilts, kind="stable"))
        if model is None and TrainedFor.paper().mismatches(channels.setup, grid, tilts, f_number):
            return _from_other_waves(channels, grid, tilts, f_number, device)
        return _through_model(channels, model, grid, tilts, f_number, device)
    if tilts is not None or f_number is not None:
        raise ValueError("tilts and f_number are for Channels: these waves are beamformed already")
    images = np.asarray(waves)
    if not np.iscomplexobj(images):
        raise ValueError("the array is real: give complex I/Q, not an envelope. Put RF in Channels")
    if images.ndim == 3 and images.shape[2] == 3 < len(images):
        raise ValueError(f"the axes are swapped: {images.shape} is not (waves, depth, angle)")
    if model == "compound":
        return compound(images)
    network, known = _resolve(model)
    _check(network, known, images, grid)
    return _apply_to_part(network, known, images, grid, device)


@torch_defaults()
def reconstruct_rf(
    rf: ArrayLike, model: Model = "id-net", *, grid: Grid | None = None, device: str = "cpu"
) -> np.ndarray:
    """Do as `reconstruct` with ID-Net: real RF images (3, 1969, 176) -> (1969, 176).

    `usutils.data.datasets.rf_to_iq` takes the result to the I/Q grid.
    """
    images, (network, known) = np.asarray(rf), _resolve(model)
    if np.iscomplexobj(images) or not known.rf:
        raise ValueError("reconstruct_rf is for ID-Net and real RF images: use reconstruct for I/Q")
    _check(network, known, images, grid)
    return _apply(network, images, device)


@torch_defaults(seed=0)
def load_network(
    model: str | Path, into: nn.Module | None = None
) -> tuple[nn.Module, dict[str, Any]]:
    """Load a shipped network, or a weight file.

    Parameters
    ----------
    model : one of `NETWORKS`, "position-net", or the path of a ``.safetensors`` file.
    into : for a network of your own design, a new instance of it. A file holds no code.

    Returns
    -------
    network : for inputs of unit rms. Its attribute ``trained_for`` holds its waves and its grid.
    about : the ``command``, ``seed``, ``plan`` and ``history`` of its training.
    """
    if model not in SHIPPED and Path(model).suffix != ".safetensors":
        raise ValueError(f"unknown model {model!r}: choose one of {MODELS} or a .safetensors file")
    tensors, about = load_weights(shipped(str(model)) if model in SHIPPED else model)
    name, network = about["model"], into
    if network is None and name not in SHIPPED:
        raise ValueError(
            f"{model} holds a {name}, not one of {list(NETWORKS)}. For a network of your own, "
            "make a new instance of it, and call load_network(path, into=that)"
        )
    if network is None and name == "position-net":
        network = PositionNet.from_tensors(tensors)
    else:
        if "plan" not in about:
            raise ValueError(f"{model} does not describe its network: write it with save_network")
        if network is None:
            network = NETWORKS[name](**about.get("options") or {"bias": about["plan"]["bias"]})
        if (wanted := about.get("activations", [])) != own_activations(network):
            raise ValueError(f"{model} is for a network whose activation is {wanted or 'maxout'}")
        if {k: t.shape for k, t in tensors.items()} != shapes_of(network):
            raise ValueError(f"{model} holds other layers than this {type(network).__name__} has")
        network.load_state_dict(tensors)
    vars(network)["trained_for"] = TrainedFor.from_file(about)
    return network.eval(), about


def takes_rf(model: Model) -> bool:
    """Say whether a model is for `reconstruct_rf`."""
    return model != "compound" and _resolve(model)[1].rf


def default_tilts(setup: Setup) -> np.ndarray:
    """The tilts, in radians, of the waves that `reconstruct` estimates unless it is told."""
    count, most = DIVERGING_TARGET if setup.diverging else PLANE_TARGET
    if setup.diverging and len(setup.tilts) >= count:
        return setup.tilts
    most = min(most, max(0, STEEPEST_RAY - np.max(setup.opening) / 2))
    return np.linspace(min(-most, setup.tilts.min()), max(most, setup.tilts.max()), count)


def _from_other_waves(
    channels: Channels,
    grid: Grid | None,
    tilts: ArrayLike | None,
    f_number: float | None,
    device: str,
) -> np.ndarray:
    """No shipped network knows these waves: fit plane ones, and calibrate for diverging ones."""
    setup, grid = channels.setup, grid or default_grid(channels)
    tilts = default_tilts(setup) if tilts is None else Setup(setup.probe, tilts).tilts
    f_number = _f_number(f_number, setup)
    if not setup.diverging:
        return reconstruct_plane_waves(channels, grid, tilts, f_number, device)
    images = beamform(channels, grid, f_number=f_number, device=device)
    nearest = np.abs(setup.tilts - tilts[:, None]).argmin(axis=1)
    if not setup.select(nearest).differences(waves_at(setup, tilts)):
        return compound(images[nearest])  # all were recorded: there is nothing to estimate
    network = calibrate(replace(setup, grid=grid), tilts, f_number, device=device)
    gain = levelling_gain(images, grid)
    return _apply(network, images * gain, device) / gain


def _through_model(
    channels: Channels,
    model: Model | None,
    grid: Grid | None,
    tilts: ArrayLike | None,
    f_number: float | None,
    device: str,
) -> np.ndarray:
    """Beamform as `model` was trained, if it says how, and apply it."""
    setup = channels.setup
    network, known = (None, TrainedFor()) if model == "compound" else _resolve(model)
    if known.rf:
        raise ValueError("ID-Net takes RF images: use reconstruct_rf")
    if known.setup:
        if others := known.mismatches(setup, grid, tilts, f_number):
            raise ValueError(
                f"the model was trained for other waves (it differs in {', '.join(others)}): "
                "leave `model` out, and reconstruct chooses one that fits"
            )
        grid, f_number = grid or setup.grid or known.setup.grid, known.f_number
    elif tilts is not None:
        raise ValueError("this model cannot aim at other tilts: leave out `model` or `tilts`")
    grid = grid or default_grid(channels)
    images = beamform(channels, grid, f_number=_f_number(f_number, setup), device=device)
    if network is None:
        return compound(images)
    if not known.setup:
        _check(network, known, images, None)
    # Networks learn from images of even brightness, whatever the tissue's attenuation may be.
    gain = levelling_gain(images, grid)
    return _apply_to_part(network, known, images * gain, grid, device) / gain


def _f_number(given: float | None, setup: Setup) -> float:
    default = 0.0 if setup.diverging else PLANE_F_NUMBER
    return default if given is None else given


def _resolve(model: Model | None) -> tuple[nn.Module, TrainedFor]:
    """The module that `model` stands for, by default position-net, and what it was trained for."""
    model = "position-net" if model is None else model
    if model == "coherence":
        model = CoherenceWeighting()
    elif model == "linear":
        network, known = _resolve("position-net")
        return network.get_submodule("linear"), known
    elif not isinstance(model, nn.Module):
        model = (_shipped if model in SHIPPED else load_network)(model)[0]
    return model, TrainedFor.of(model)


_shipped = cache(load_network)  # a user's file is read afresh, as it may have been trained on


def _check(network: nn.Module, known: TrainedFor, images: np.ndarray, grid: Grid | None) -> None:
    if known.rf and np.iscomplexobj(images):
        raise ValueError("ID-Net takes RF images: use reconstruct_rf")
    if images.ndim != 3 or not images.size:
        raise ValueError(f"expected (waves, depth, angle), not {images.shape}")
    if not np.isfinite(images).all():
        raise ValueError("the images contain NaN or infinity")
    if not isinstance(network, CoherenceWeighting):  # which suits any waves, in any order
        known.check(images, grid)


def _apply_to_part(
    network: nn.Module, known: TrainedFor, images: np.ndarray, grid: Grid | None, device: str
) -> np.ndarray:
    """Put `images` where they belong first, for a network that differs from place to place."""
    filters = [module for module in network.modules() if isinstance(module, LocalFilter)]
    if not (filters and grid and known.setup):
        return _apply(network, images, device)
    rows, columns = known.locate(grid)
    whole = np.zeros((len(images), *filters[0].shape), images.dtype)
    whole[:, rows, columns] = images
    return _apply(network, whole, device)[rows, columns]


def _apply(network: nn.Module, images: np.ndarray, device: str) -> np.ndarray:
    """Scale to unit rms with the brightest sample positive, run `network`, and scale back."""
    precise = images.astype(np.result_type(images, np.float64))
    brightest = precise.flat[np.abs(precise).argmax()]
    dtype = np.result_type(images, np.float32)
    if brightest == 0:
        return np.zeros(images.shape[1:], dtype)
    gain = brightest * np.sqrt(np.mean(np.abs(precise / brightest) ** 2))
    x = (precise / gain).astype(np.complex64 if np.iscomplexobj(images) else np.float32)
    x = torch.from_numpy(x)[None].to(device)
    # The caller's module stays as it is: on its device, in its precision and in its mode.
    tensors = [*network.parameters(), *network.buffers()]
    if network.training or any(t.device != x.device or t.dtype == torch.double for t in tensors):
        network = deepcopy(network).float().to(device).eval()
    with torch.no_grad():
        y = network(x)
    if y.shape != x[:, :1].shape:
        raise ValueError(f"the model must return {tuple(x[:, :1].shape)}, not {tuple(y.shape)}")
    if not y.isfinite().all():
        raise ValueError("the model gave NaN or infinity: its weights are damaged, or diverged")
    return (y[0, 0].cpu().numpy() * gain).astype(dtype)
