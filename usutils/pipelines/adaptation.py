"""Teach the position-aware network another scanner, from a few of its many-wave frames."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..data.datasets import choose_inputs, evenly
from ..data.runs import locked
from ..data.weights import load_weights, shipped
from ..reconstruction import LocalFilter, PositionNet, display_loss, fit_filter
from ..torch_state import torch_defaults
from ..training import Recipe, train
from .train_network import save_network
from .trained_for import TrainedFor

RECIPE = Recipe(
    steps=200,  # at the most, by default
    batch_size=1,
    optimizer="soap",
    rate=1.5e-3,
    warmup=3,
    validate_every=10,
    clip=1.0,
    mixed_precision=True,
)
LOSS = partial(display_loss, floor=0.01, soft=0.002, weight=3.0)
MAX_PIXELS = 1_000_000  # in one image
TILE_PIXELS = 2000  # over all frames: some ten equations for each of a kernel's 195 weights
MAX_TILES, SMALLEST_TILE = 500, 100  # tiles in an image, and pixels in a tile
STEPS_A_FRAME = 40
MAX_WORK = 8_000_000  # steps x pixels: under a minute
MAX_INPUTS = 32


def adapt(
    frames: ArrayLike,
    *,
    inputs: Sequence[int] | None = None,
    steps: int | None = None,
    save: str | Path | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> PositionNet:
    """Make a model for your own probe, tilts and grid, to pass to `reconstruct`.

    A new linear filter is fitted, and the shipped network is trained on from there. Neither needs
    to know the geometry. Judge the result on a frame that it has not seen.

    Parameters
    ----------
    frames : complex (frames, waves, depth, angle), or one frame (waves, depth, angle). Beamformed
        I/Q of still scenes that fill the image, in rising tilt. The mean of all waves is the
        target. Later scans must have the same settings and grid.
    inputs : rising indices of the waves that you will keep. By default the middle one of each
        third: 5, 15, 25 of 31.
    steps : the most training steps. By default 40 a frame, or as many as take under a minute.
    save : a new ``.safetensors`` file for the model. `reconstruct` takes its path too.
    device : such as ``"cuda"``.
    progress : show a progress bar.
    """
    if save is not None and Path(save).suffix != ".safetensors":
        raise ValueError(f"save must name a .safetensors file, not {save}")
    waves = _as_frames(frames)
    if waves.shape[1] <= (3 if inputs is None else len(inputs)):
        raise ValueError(
            "frames need more than three waves, or more than `inputs` names. If a few waves are "
            "all that you have, give their Channels to `reconstruct`"
        )
    chosen = choose_inputs(inputs, waves.shape[1])
    images = np.concatenate([waves[:, chosen], waves.mean(1, keepdims=True)], axis=1)
    with locked(save) if save else nullcontext():
        if save and Path(save).expanduser().exists():
            raise FileExistsError(f"{save} exists: move it, or choose another name")
        network = fit_model(images, steps=steps, device=device, progress=progress)
        network.trained_for = TrainedFor()
        network.trained_for.learn_turns(images[:, :-1])
        if save:
            save_network(save, network, command="usutils.adapt", seed=0, inputs=chosen)
    return network


@torch_defaults()
def fit_model(
    images: np.ndarray,
    *,
    flawed: int = 0,
    dilation: int = 1,
    most_fill: float = PositionNet.most_fill,
    steps: int | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> PositionNet:
    """Fit a filter and train the network, on (frames, inputs and then target, depth, angle).

    The first `flawed` frames would blunt the filter, so only the network learns from them.
    `dilation` is the filter's; a grid with many columns to a speckle can afford more than 1.
    `most_fill` is the most by which the network may raise the power in a null of the speckle.
    """
    count, waves, rows, columns = images[:, :-1].shape
    if waves > MAX_INPUTS:
        raise ValueError(f"a model takes up to {MAX_INPUTS} waves, not {waves}")
    scale = np.abs(images[:, :-1]).astype(float).mean((1, 2, 3), keepdims=True)
    if not scale.all():
        raise ValueError(f"frame {scale.argmin()} is all zeros")
    data = torch.from_numpy((images / scale).astype(np.complex64))
    iq, targets = data[:, :-1], data[:, -1:]
    network = PositionNet.from_tensors(load_weights(shipped("position-net"))[0])
    network.most_fill = most_fill
    network.linear = _new_filter(iq[flawed:], targets[flawed:], dilation)

    def draw(rng: np.random.Generator, size: int) -> tuple[Tensor, Tensor]:
        drawn = rng.integers(count, size=size)
        return iq[drawn], targets[drawn]

    # A few frames are soon learned by heart, so some rows are kept back to choose when to stop:
    # of 24 bands, every sixth.
    kept_back = torch.arange(rows) // max(1, rows // 24) % 6 == 2

    def loss(output: Tensor, target: Tensor) -> Tensor:
        counted = ~kept_back if network.training else kept_back
        return LOSS(output[:, :, counted], target[:, :, counted])

    if steps is None:
        steps = min(STEPS_A_FRAME * count, RECIPE.steps, MAX_WORK // (rows * columns))
    recipe = replace(RECIPE, steps=steps)
    validation = [(iq[[i]], targets[[i]]) for i in evenly(min(3, count), count)]
    train(network, draw, loss, recipe, validation=validation, device=device, progress=progress)
    return network


def _new_filter(iq: Tensor, targets: Tensor, dilation: int) -> LocalFilter:
    """Fit a filter with as many tiles, and as large a kernel, as these frames can afford."""
    count, waves, rows, columns = iq.shape
    # Fewer frames must make do with larger tiles. The best kernel changes faster across than down.
    area = max(TILE_PIXELS / count, rows * columns / MAX_TILES, SMALLEST_TILE)
    tall = 2 if dilation == 1 else 8  # a tile's height over its width
    down, across = math.ceil(rows / (area * tall) ** 0.5), math.ceil(columns / (area / tall) ** 0.5)
    tile = math.ceil(rows / down), math.ceil(columns / across)
    # More waves need less help from their neighbours.
    size = (5 if waves <= 5 else 3), (13 if waves <= 5 and dilation == 1 else 7)
    return fit_filter(iq, targets, size=size, tile=tile, dilation=dilation, samples=3000, ridge=30)


def _as_frames(frames: ArrayLike) -> np.ndarray:
    if isinstance(frames, list | tuple) and len({np.shape(frame) for frame in frames}) > 1:
        raise ValueError("all frames must have the same waves and grid")
    waves = np.asarray(frames)
    waves = waves[None] if waves.ndim == 3 else waves
    if not np.iscomplexobj(waves):
        raise ValueError("frames are real: give complex beamformed I/Q, not RF or an envelope")
    if waves.ndim != 4 or not len(waves) or not 1 < waves.shape[1] <= min(waves.shape[2:]):
        raise ValueError(
            "frames must be (frames, waves, depth, angle), with more than one wave and no "
            f"more waves than rows or columns, not {waves.shape}"
        )
    if waves[0, 0].size > MAX_PIXELS:
        raise ValueError(f"an image may have {MAX_PIXELS:,} pixels, not {waves[0, 0].size:,}")
    if not np.isfinite(waves).all():
        raise ValueError("the frames contain NaN or infinity")
    return waves
