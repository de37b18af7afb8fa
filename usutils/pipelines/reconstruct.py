"""From three diverging waves to an estimate of the image that 31 would give."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from ..data.weights import load_weights, shipped
from ..imaging import Grid, PolarGrid, compound
from ..reconstruction import CIDNet, CoherenceWeighting, IDNet, PositionNet, TwoBranchIDNet

NETWORKS = {"cid-net": CIDNet, "2bid-net": TwoBranchIDNet, "id-net": IDNet}
MODELS = ("compound", "coherence", "linear", "2bid-net", "cid-net", "position-net")


def reconstruct(
    iq: ArrayLike,
    model: str | Path | nn.Module = "position-net",
    *,
    grid: Grid | None = None,
    device: str = "cpu",
) -> np.ndarray:
    """Make one image from the beamformed I/Q of three waves.

    The shipped networks were trained on simulations of `paper_setup`, and are not for clinical use.

    Parameters
    ----------
    iq : complex, (3, depth, angle)
        The waves tilted by -20, 0 and +20 degrees, in that order, after `depth_gain` and with the
        carrier's phase, as `beamform` leaves it. A complex gain on them comes out on the result.
    model : str, path or torch.nn.Module
        ``"position-net"``, the best and quickest network; the paper's ``"cid-net"`` or
        ``"2bid-net"``; the least-squares filter, ``"linear"``; the plain mean, ``"compound"``, or
        that mean weighted by ``"coherence"``; a ``.safetensors`` file; or what `adapt` returned.
    grid : PolarGrid, optional
        Where the pixels are, if not on the whole grid that the network was trained for. It may be
        any part of that grid, at the same spacing. For any other grid or probe, use `adapt`.
    device : str
        Such as ``"cuda"``.

    Returns
    -------
    complex, (depth, angle), on the scale of the mean of 31 waves.

    Examples
    --------
    >>> reconstruct([[[1j]], [[2j]], [[6j]]], "compound")
    array([[0.+3.j]])
    """
    images = np.asarray(iq)
    if not np.iscomplexobj(images):
        raise ValueError("iq is real: give complex beamformed I/Q, not RF or an envelope")
    if images.ndim == 3 and images.shape[2] == 3 < len(images):
        raise ValueError(
            f"expected (waves, depth, angle), not {images.shape}: the axes are swapped"
        )
    if model == "compound":
        return compound(images)
    network, about = _resolve(model)
    if isinstance(network, IDNet):
        raise ValueError("ID-Net takes RF images: use reconstruct_rf")
    if not (geometry := about.get("geometry")):
        if images.ndim != 3 or not np.isfinite(images).all():
            raise ValueError(f"iq must be finite and (waves, depth, angle); it is {images.shape}")
        return _apply(network, images, device)
    _check_geometry(images, grid, geometry)
    _check_order(images)
    if not isinstance(grid, PolarGrid) or about["model"] != "position-net":
        return _apply(network, images, device)
    # These models differ from place to place, so a part must be put where it belongs.
    axes = {name: np.linspace(*geometry[name]) for name in ("radii", "angles")}
    part = np.ix_(*(_place(getattr(grid, name), axis) for name, axis in axes.items()))
    whole = np.zeros((3, *map(len, axes.values())), images.dtype)
    whole[:, part[0], part[1]] = images
    return _apply(network, whole, device)[part]


def reconstruct_rf(
    rf: ArrayLike, model: str | Path = "id-net", *, grid: Grid | None = None, device: str = "cpu"
) -> np.ndarray:
    """Do as `reconstruct` with ID-Net: real RF images (3, 1969, 176) -> (1969, 176).

    `usutils.data.datasets.rf_to_iq` takes the result to the I/Q grid.
    """
    images = np.asarray(rf)
    network, about = _resolve(model)
    if np.iscomplexobj(images) or about.get("model") != "id-net":
        raise ValueError("reconstruct_rf is for ID-Net and real RF images: use reconstruct for I/Q")
    _check_geometry(images, grid, about["geometry"])
    return _apply(network, images, device)


def load_network(model: str | Path) -> tuple[nn.Module, dict[str, Any]]:
    """Load a shipped network (one of `NETWORKS`, or "position-net"), or a weight file.

    Returns
    -------
    network : torch.nn.Module
        A new copy, for inputs of unit rms.
    about : dict
        Its ``geometry``, and the ``command``, ``seed``, ``plan`` and ``history`` of its training.
    """
    named = model in (*NETWORKS, "position-net")
    if not named and Path(model).suffix != ".safetensors":
        raise ValueError(f"unknown model {model!r}: choose one of {MODELS} or a .safetensors file")
    tensors, about = load_weights(shipped(str(model)) if named else model)
    if about["model"] == "position-net":
        return PositionNet.from_tensors(tensors), about
    if about["model"] not in NETWORKS:
        raise ValueError(f"{model} holds a {about['model']}, not one of {list(NETWORKS)}")
    if "plan" not in about:
        raise ValueError(f"{model} does not describe its network: write it with save_network")
    with torch.random.fork_rng(devices=[]):  # leaves the caller's random numbers alone
        network = NETWORKS[about["model"]](bias=about["plan"]["bias"])
    network.load_state_dict(tensors)
    return network.eval(), about


def _resolve(model: str | Path | nn.Module) -> tuple[nn.Module, dict[str, Any]]:
    if isinstance(model, nn.Module):
        return model, {}
    if model == "coherence":
        return CoherenceWeighting(), {}
    if model == "linear":
        network, about = _shipped("position-net")
        return network.get_submodule("linear"), about
    return _shipped(model) if model in (*NETWORKS, "position-net") else load_network(model)


_shipped = cache(load_network)  # a user's file is read afresh, as it may have been trained on


def _place(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """The run of indices of `whole` that lies nearest to `part`."""
    start = min(int(np.abs(whole - part[0]).argmin()), len(whole) - len(part))
    if start < 0:
        raise ValueError("this grid is larger than the one that the model was trained for")
    return start + np.arange(len(part))


def _apply(network: nn.Module, images: np.ndarray, device: str) -> np.ndarray:
    """Scale to unit rms with the brightest sample positive, run `network`, and scale back."""
    precise = images.astype(np.result_type(images, np.float64))
    brightest = precise.flat[np.abs(precise).argmax()]
    dtype = np.result_type(images, np.float32)
    if brightest == 0:
        return np.zeros(images.shape[1:], dtype)
    gain = brightest * np.sqrt(np.mean(np.abs(precise / brightest) ** 2))
    x = (precise / gain).astype(np.complex64 if np.iscomplexobj(images) else np.float32)
    with torch.no_grad():
        y = network.to(device)(torch.from_numpy(x)[None].to(device))
    if not y.isfinite().all():
        raise ValueError("the model gave NaN or infinity: its weights are damaged, or diverged")
    return (y[0, 0].cpu().numpy() * gain).astype(dtype)


def _check_geometry(images: np.ndarray, grid: Grid | None, geometry: dict[str, Any]) -> None:
    trained = PolarGrid(np.linspace(*geometry["radii"]), np.linspace(*geometry["angles"]))
    shape = (len(geometry["tilts"]), *(grid or trained).shape)
    if images.shape != shape:
        hint = "for a part of the paper's grid, say which with grid=; for another, use adapt"
        if sorted(images.shape) == sorted(shape):
            hint = "the axes are swapped"
        elif images.shape[1:] == shape[1:]:
            hint = "of the paper's 31 waves, take iq[[5, 15, 25]]"
        raise ValueError(f"expected (waves, depth, angle) = {shape}, not {images.shape}: {hint}")
    if not np.isfinite(images).all():
        raise ValueError("the images contain NaN or infinity")
    if grid is None:
        return
    if not isinstance(grid, PolarGrid):
        raise ValueError("the network was trained on a PolarGrid: beamform on paper_setup().grid")
    for name in ("radii", "angles"):
        ours, theirs = getattr(trained, name), getattr(grid, name)
        step = ours[1] - ours[0]
        inside = ours[0] - step < theirs[0] and theirs[-1] < ours[-1] + step
        # The carrier turns by 9.7 radians from row to row, so its phase shows a small change.
        if not (inside and np.allclose(np.diff(theirs), step, rtol=0.01, atol=0)):
            raise ValueError(
                f"the network was trained for {name} from {ours[0]:.4g} to {ours[-1]:.4g} in steps "
                f"of {step:.4g}, which this grid does not follow: beamform on paper_setup().grid, "
                "or make a model for your grid with adapt"
            )


def _check_order(iq: np.ndarray) -> None:
    """Refuse waves out of order. The more one is tilted, the faster its phase turns with angle."""
    phasors = np.exp(1j * np.angle(iq))
    turns = (phasors[..., 1:] * phasors[..., :-1].conj()).sum(axis=(1, 2)) / iq[0].size
    if np.triu(np.outer(turns.conj(), turns).imag).min() < -0.05 - 3 / iq[0].size ** 0.5:
        raise ValueError(
            "these waves look reversed or shuffled: give them in rising tilt, with angles rising "
            "towards +x, and with the carrier's phase as beamform keeps it (not its conjugate)"
        )
