"""Fit the linear filter and train the position-aware network. Run it again to resume.

The result is OUT/position-net.safetensors, which holds both and which reconstruct accepts. The
recipe is for frames of the paper's setup; for any other, use `usutils.adapt`.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from usutils import imaging
from usutils.data.datasets import Frame, FrameSet, make_phantom
from usutils.data.runs import claim, is_first_process
from usutils.imaging import THREE_WAVES
from usutils.pipelines.adaptation import LOSS
from usutils.pipelines.train_network import Plan, draw_examples, save_network
from usutils.pipelines.trained_for import TrainedFor
from usutils.reconstruction import LocalFilter, PositionNet, fit_filter
from usutils.studies import flaws
from usutils.torch_state import torch_defaults
from usutils.training import History, Recipe, TrainingDiverged, train

RECIPE = Recipe(
    steps=24_000,
    batch_size=1,
    optimizer="soap",
    rate=2e-3,
    warmup=20,
    validate_every=1000,
    clip=1.0,
    mixed_precision=True,
)
FLAWED_SCANS = 64


def fit_paper_filter(frames: Sequence[Frame]) -> LocalFilter:
    """Fit a filter tall enough to cancel edge waves, whose delay changes from column to column."""
    some = frames[:240]  # enough pixels for every tile, in half a gigabyte
    images = torch.from_numpy(np.stack([[*frame.iq, frame.target] for frame in some]))
    fitted = fit_filter(
        images[:, :3], images[:, 3:], size=(21, 7), tile=(33, 2), dilation=2, samples=15_000
    )
    # The setup is its own mirror image, so each tile has a twin that was fitted to other pixels.
    kernel = (fitted.kernel + fitted.kernel.flip(1, 2, 4)) / 2
    return LocalFilter(kernel, fitted.shape, fitted.tile, fitted.dilation)


def flawed_frame(index: int) -> Frame:
    """A training scene with a wrong speed of sound, aberration and dead elements in all waves."""
    rng = np.random.default_rng(index)
    waves = imaging.scan(
        make_phantom("train", 900_000 + index).scene(),
        imaging.paper_setup(),
        speed_of_sound=rng.uniform(1450, 1620),
        aberration=flaws.aberration(max(0, rng.uniform(-30e-9, 70e-9)), rng),
        sensitivity=flaws.dead_elements(int(rng.integers(-8, 14)), rng),
    )
    return Frame("flawed", waves[THREE_WAVES], imaging.compound(waves))


def train_position_net(
    frames: Sequence[Frame], validation: Sequence[Frame], recipe: Recipe = RECIPE, **options: Any
) -> tuple[PositionNet, History]:
    """Fit the filter, then train on whole frames, some spoiled. `options` go to `train`."""
    linear = fit_paper_filter(frames)
    with torch_defaults(seed=recipe.seed):
        network = PositionNet(linear)
    network.trained_for = TrainedFor.paper()
    flawed = [flawed_frame(index) for index in range(min(FLAWED_SCANS, len(frames)))]
    noises = [flaws.noise_images(seed) for seed in range(4)]
    radii = imaging.paper_grid().radii[:, None] / 0.06

    def spoil(frame: Frame, rng: np.random.Generator) -> Frame:
        iq, gain = frame.iq, radii ** rng.triangular(-0.7, 0, 0.7)
        if rng.random() < 0.15:  # every speed up to a full turn of phase a pulse
            iq = flaws.move(iq, rng.triangular(-0.45, 0, 0.45))
        if rng.random() < 0.15:
            noise = np.roll(noises[rng.integers(4)], rng.integers(-40, 40), axis=1)
            level = np.median(abs(iq[1])) * 10 ** rng.uniform(-1, 0.3) * radii ** rng.random()
            iq = iq + noise * level * np.exp(2j * np.pi * rng.random((3, 1, 1)))
        if rng.random() < 0.05:  # only a part of the sector was imaged
            (top, bottom), (left, right) = rng.integers(1, 120, 2), rng.integers(1, 60, 2)
            inside = np.zeros(iq.shape[1:])
            inside[top:-bottom, left:-right] = 1
            gain = gain * inside
        return Frame(frame.kind, (iq * gain).astype(np.complex64), frame.target * gain)

    def draw(rng: np.random.Generator, size: int) -> tuple[Tensor, Tensor]:
        source = flawed if rng.random() < 0.1 else frames
        chosen = [spoil(source[int(i)], rng) for i in rng.integers(len(source), size=size)]
        return draw_examples(chosen, rng, size)

    batches = [draw_examples([f], np.random.default_rng(0), 1, augment=False) for f in validation]
    about = {"frames": [len(frames), len(validation)]}
    return network, train(network, draw, LOSS, recipe, validation=batches, about=about, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", help="the folder that simulate_dataset.py filled")
    parser.add_argument("out", type=Path, help="the folder for the checkpoint and the weights")
    parser.add_argument("--steps", type=int, default=RECIPE.steps)
    parser.add_argument("--device", help="by default a CUDA GPU if there is one")
    args = parser.parse_args()
    weights = args.out / "position-net.safetensors"
    command = f"python data_scripts/train_position_net.py FRAMES OUT --steps {args.steps}"
    try:
        with claim(weights) as checkpoint:
            recipe = replace(RECIPE, steps=args.steps)
            frames, validation = (FrameSet(args.frames, split) for split in ("train", "validation"))
            for each in frames, validation:
                if imaging.paper_setup().differences(each.setup) or each.inputs != THREE_WAVES:
                    raise ValueError("these frames are not the paper's: use usutils.adapt")
            options = {"checkpoint": checkpoint, "device": args.device, "progress": True}
            network, history = train_position_net(frames, validation, recipe, **options)
            if is_first_process():
                brief = replace(history, losses=[])
                save_network(weights, network, Plan(recipe=recipe), brief, command=command)
    except (ValueError, OSError, TrainingDiverged) as error:
        parser.exit(1, f"error: {error}\n")
    print(f"{weights}: best validation loss {min(history.validation_losses):.4f}")


if __name__ == "__main__":
    main()
