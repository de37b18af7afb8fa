"""Compare a GPU with the CPU on all that the course asks of it, before a long run trusts it."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import imaging
from ..data.datasets import Frame, make_frame, make_phantom
from ..reconstruction import conv2d
from ..reconstruction.networks import NETWORKS
from ..torch_state import torch_defaults
from ..training import best_device
from ..training.devices import has_bfloat16
from .reconstruct import MODELS, reconstruct, reconstruct_rf
from .train_network import PLANS, train_network

# Relative errors that rounding explains. A GPU may multiply with 10 bits (TF32), and that can flip
# a maxout's winner, so whole networks get more room than single steps.
STEP, NETWORK = 5e-3, 0.1
PATCH = imaging.PolarGrid(imaging.paper_grid().radii[:32], imaging.paper_grid().angles[72:104])
SETUP = replace(imaging.paper_setup(), grid=PATCH)
PLANE = imaging.Setup(
    imaging.Probe(elements=16, pitch=0.3e-3, width=0.27e-3, frequency=4e6),
    grid=imaging.CartesianGrid(np.linspace(-2e-3, 2e-3, 24), np.linspace(4e-3, 10e-3, 32)),
)

Check = tuple[str, float, Callable[[Any], Any]]  # a name, a tolerance, and device -> numbers


@torch_defaults(seed=0)
def check_device(
    device: str | torch.device | None = None, *, quiet: bool = False
) -> dict[str, float]:
    """Run simulation, beamforming, every network and some training on `device` and on the CPU.

    Parameters
    ----------
    device : by default a CUDA GPU if there is one. Apple's is ``"mps"``.
    quiet : print nothing.

    Returns
    -------
    The relative error of each check. If any is too large, or fails, a RuntimeError names them all.
    """
    device, errors, failed = best_device(device), {}, []
    for name, tolerance, work in _checks(device):
        expected = np.asarray(work("cpu"))
        try:
            error = float(np.linalg.norm(work(device) - expected) / np.linalg.norm(expected))
            verdict = f"relative error {error:.0e}, where {tolerance:.0e} is allowed"
        except (RuntimeError, TypeError, ValueError) as cause:
            error, verdict = np.inf, f"{type(cause).__name__}: {cause}"
        errors[name] = error
        if not error < tolerance:
            failed.append(f"{name}: {verdict}")
        if not quiet:
            print(f"{'ok' if error < tolerance else 'FAILED':7}{name}: {verdict}")
    if failed:
        raise RuntimeError("\n".join([f"{device} disagrees with the CPU: use 'cpu'", *failed]))
    return errors


def _checks(device: torch.device) -> Iterator[Check]:
    scene = make_phantom("validation", 0, setup=SETUP).scene()
    simulate = partial(imaging.simulate, scene, SETUP, attenuation=0.3, snr=30)
    channels, frame = simulate(), make_frame("validation", 0, setup=SETUP, rf=True)
    yield "simulation", STEP, lambda where: simulate(device=where).data
    yield "beamforming", STEP, lambda where: imaging.beamform(channels, PATCH, device=where)
    for dtype in torch.complex64, torch.float32:
        x = torch.randn(2, 8, 96, 48, dtype=dtype)
        for size in (3, 3), (33, 9):  # PyTorch's own convolution, and the Fourier route
            weight = torch.randn(16, 8, *size, dtype=dtype)
            for i, part in enumerate(["output", "input's gradient", "kernel's gradient"]):
                yield f"{dtype} convolution {size}, {part}", STEP, partial(_convolve, x, weight, i)
    for model in *MODELS[1:], "id-net":
        yield model, NETWORK, partial(_reconstruct, frame, model)
    plane = imaging.simulate(imaging.Phantom(0, setup=PLANE).scene(), PLANE)
    yield "plane waves", NETWORK, lambda where: reconstruct(plane, device=where)
    for name in NETWORKS:
        yield f"training {name}", NETWORK, partial(_train, frame, name, False)
    if device.type == "cuda" and has_bfloat16(device):
        yield "training in bfloat16", NETWORK, partial(_train, frame, "cid-net", True)


def _convolve(x: torch.Tensor, weight: torch.Tensor, part: int, device: Any) -> np.ndarray:
    inputs = [tensor.clone().to(device).requires_grad_() for tensor in (x, weight)]
    y = conv2d(*inputs)
    return [y, *torch.autograd.grad(y, inputs, y.detach())][part].detach().cpu().numpy()


def _reconstruct(frame: Frame, model: str, device: Any) -> np.ndarray:
    if model == "id-net" and frame.rf is not None:
        radii = np.linspace(PATCH.radii[0], PATCH.radii[-1], len(frame.rf[0]))
        return reconstruct_rf(frame.rf, grid=imaging.PolarGrid(radii, PATCH.angles), device=device)
    return reconstruct(frame.iq, model, grid=PATCH, device=device)


def _train(frame: Frame, name: str, mixed: bool, device: Any) -> list[float]:
    """The losses of a few steps, as read back from their checkpoint."""
    recipe = replace(PLANS["quick"].recipe, steps=3, warmup=0, mixed_precision=mixed)
    plan = replace(PLANS["quick"], recipe=recipe, rows=16, rf_rows=36)
    with tempfile.TemporaryDirectory() as folder:
        options = {"device": device, "checkpoint": Path(folder, "run")}
        for _ in "trained", "restored":
            history = train_network(name, [frame], [frame], plan, **options)[1]
    return history.losses + history.validation_losses
