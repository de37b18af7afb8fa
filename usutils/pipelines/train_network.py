"""Train one of the three reconstruction networks on simulated frames, and save it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data.datasets import RF_ROWS, Frame
from ..data.weights import save_weights
from ..imaging import THREE_WAVES, paper_grid, paper_setup
from ..reconstruction import complex_mse, display_loss, start_near_compounding_
from ..training import History, Recipe, train
from .reconstruct import NETWORKS


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a network is shown and asked for, beside the `Recipe` that the loop follows.

    Attributes
    ----------
    recipe : Recipe
    bias : bool
    loss : {"mse", "display"}
        `complex_mse` or `display_loss`.
    start : {"xavier", "compounding"}
    rows, rf_rows : int, optional
        The depth of a crop of I/Q and of RF, which keeps all angles. By default, whole frames.
    augment : bool
        Mirror half of the examples, and turn each by a random phase (for RF, a random sign).
    """

    recipe: Recipe
    bias: bool = False
    loss: str = "display"
    start: str = "compounding"
    rows: int | None = None
    rf_rows: int | None = None
    augment: bool = True

    def __post_init__(self) -> None:
        if self.loss not in ("mse", "display") or self.start not in ("xavier", "compounding"):
            raise ValueError(
                "loss must be 'mse' or 'display', and start 'xavier' or 'compounding', "
                f"not {self.loss!r} and {self.start!r}"
            )


_EPOCH = 313  # steps in one pass over the paper's 5,000 frames
PLANS = {
    "paper": Plan(
        recipe=Recipe(
            steps=2000 * _EPOCH, rate=1e-4, validate_every=_EPOCH, halve_after=20, stop_after=40
        ),
        bias=True,
        loss="mse",
        start="xavier",
        augment=False,
    ),
    "quick": Plan(
        recipe=Recipe(
            steps=3000,
            batch_size=1,
            optimizer="soap",
            rate=0.03,
            relative=True,
            warmup=10,
            validate_every=500,
            clip=1.0,
        ),
        rows=64,
        rf_rows=96,
    ),
}


def train_network(
    name: str,
    frames: Sequence[Frame],
    validation: Sequence[Frame],
    plan: Plan = PLANS["quick"],
    **options: Any,
) -> tuple[nn.Module, History]:
    """Train a new network.

    Parameters
    ----------
    name : {"cid-net", "2bid-net", "id-net"}
    frames, validation : sequences of Frame, such as a FrameSet
        ID-Net needs their RF images.
    plan : Plan
        One of `PLANS`, or a ``dataclasses.replace`` of one.
    **options
        `checkpoint`, `device` and `progress`, as in `usutils.training.train`.
    """
    if name not in NETWORKS:
        raise ValueError(f"name must be one of {list(NETWORKS)}, not {name!r}")
    if not (len(frames) and len(validation)):
        raise ValueError("training needs at least one training frame and one validation frame")
    rf = name == "id-net"
    rows = plan.rf_rows if rf else plan.rows
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(plan.recipe.seed)
        network = NETWORKS[name](bias=plan.bias)
        if plan.start == "compounding":
            start_near_compounding_(network)
    losses = {"mse": complex_mse, "display": _rf_display_loss if rf else display_loss}
    # Validation sees what training does, whole frames or crops; but always the same, unaugmented.
    batches = [
        draw_examples([frame], np.random.default_rng(i), 1, rows=rows, rf=rf, augment=False)
        for i, frame in enumerate(validation)
    ]
    settings = {key: value for key, value in asdict(plan).items() if key != "recipe"}
    history = train(
        network,
        partial(draw_examples, frames, rows=rows, rf=rf, augment=plan.augment),
        losses[plan.loss],
        plan.recipe,
        validation=batches,
        about={"frames": [len(frames), len(validation)], **settings},
        **options,
    )
    return network, history


def draw_examples(
    frames: Sequence[Frame],
    rng: np.random.Generator,
    size: int,
    *,
    rows: int | None = None,
    rf: bool = False,
    augment: bool = True,
) -> tuple[Tensor, Tensor]:
    """Draw inputs (size, 3, rows, angle) and targets (size, 1, rows, angle) from random frames."""
    examples = []
    for index in rng.integers(len(frames), size=size):
        frame = frames[int(index)]
        waves, target = (frame.rf, frame.rf_target) if rf else (frame.iq, frame.target)
        if waves is None or target is None:
            raise ValueError("ID-Net needs frames with RF images: simulate and read them with rf")
        depth = len(target)
        height = min(rows or depth, depth)
        # Crops may overhang and are pushed back, or the first and last rows would be rarely seen.
        top = np.clip(rng.integers(-height // 2, depth - height // 2), 0, depth - height)
        images = np.concatenate([waves[:, top : top + height], target[None, top : top + height]])
        gain = 1 / np.sqrt(np.mean(np.abs(waves) ** 2))
        if augment:
            gain *= rng.choice([-1, 1]) if rf else np.exp(2j * np.pi * rng.random())
            if rng.random() < 0.5:  # in a mirror, the -20 degree wave is the +20 degree one
                images = images[[2, 1, 0, 3], :, ::-1]
        examples.append((gain * images).astype(waves.dtype))
    batch = torch.from_numpy(np.stack(examples))
    return batch[:, :3], batch[:, 3:]


def _rf_display_loss(output: Tensor, target: Tensor) -> Tensor:
    """The display shows the envelope, so demodulate first, as `rf_to_iq` does."""
    rows = output.shape[2]
    iq = [torch.fft.ifft(torch.fft.rfft(x, dim=2), rows, dim=2) for x in (output, target)]
    return display_loss(*(2**0.5 * z[:, :, ::RF_ROWS] for z in iq))  # unit rms, like the RF


def paper_geometry(*, rf: bool = False) -> dict[str, Any]:
    """The pixels and waves of the simulated frames, as a weight file records them."""
    setup, grid = paper_setup(), paper_grid()
    radii, angles = grid.radii, grid.angles
    return {
        "radii": [radii[0], radii[-1], (len(radii) - 1) * (RF_ROWS if rf else 1) + 1],
        "angles": [angles[0], angles[-1], len(angles)],
        "tilts": setup.tilts[THREE_WAVES].tolist(),
        "frequency": setup.probe.frequency,
    }


def save_network(
    path: str | Path,
    network: nn.Module,
    plan: Plan,
    history: History,
    *,
    command: str,
    **about: Any,
) -> None:
    """Write a network trained on the paper's setup to a ``.safetensors`` file for `reconstruct`.

    Weights are rounded to float16, which halves the file. `command` says how to make them again.
    """
    name = next(name for name, kind in NETWORKS.items() if isinstance(network, kind))
    save_weights(
        path,
        {key: tensor.half() for key, tensor in network.state_dict().items()},
        model=name,
        geometry=paper_geometry(rf=name == "id-net"),
        command=command,
        seed=plan.recipe.seed,
        plan=asdict(plan),
        history=asdict(history),
        **about,
    )
