"""Train a reconstruction network, one of the paper's three or your own, and save it."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data.datasets import RF_ROWS, Frame, FrameSet, with_finer_rows
from ..data.weights import load_weights, save_weights
from ..reconstruction import IDNet, PositionNet, complex_mse, display_loss, start_near_compounding_
from ..reconstruction.networks import NETWORKS, own_activations
from ..torch_state import torch_defaults
from ..training import History, Recipe, train
from ..training.checkpoint import shapes_of
from .trained_for import TrainedFor, is_symmetric, mirrored

TURN_FRAMES = 4  # from which a network's turns of phase are measured
TRIAL_STEPS = 20  # the most that `plan_for` times


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a network is shown and asked for, beside the `Recipe` that the loop follows.

    Attributes
    ----------
    bias : for a network that is given by its name.
    loss : "mse" for `complex_mse`, or "display" for `display_loss`.
    start : "xavier" keeps the weights that the network was built with. "compounding" calls
        `start_near_compounding_`, on the paper's three classes only, unless trained or loaded.
    rows, rf_rows : the depth of a crop of I/Q and of RF, with all angles. By default, whole frames.
    augment : turn each example by a random phase (for RF, a random sign), and mirror half of them
        if the setup is symmetric. Frames with no setup get neither, if their tilts are lopsided.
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
            steps=2000 * _EPOCH,
            at_once=4,  # ID-Net takes about 1 GB for each whole frame
            rate=1e-4,
            validate_every=_EPOCH,
            halve_after=20,
            stop_after=40,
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
PLANS["long"] = replace(
    PLANS["quick"],
    recipe=replace(PLANS["quick"].recipe, steps=21_000, rate=0.025, validate_every=1000),
    rows=96,
)


@torch_defaults()
def train_network(
    network: str | nn.Module,
    frames: Sequence[Frame],
    validation: Sequence[Frame],
    plan: Plan = PLANS["quick"],
    *,
    rf: bool = False,
    **options: Any,
) -> tuple[nn.Module, History]:
    """Train a network, and mark it with the setup of its frames.

    Parameters
    ----------
    network : "cid-net", "2bid-net", "id-net", or a module, which is trained in place. It takes
        complex (batch, waves, depth, angle), and returns (batch, 1, depth, angle).
    frames, validation : a `FrameSet` or a list of frames each, all of one setup. ID-Net needs RF.
    plan : one of `PLANS`, or a ``dataclasses.replace`` of one.
    rf : give a module of your own the real RF images.
    **options : `checkpoint`, `device` and `progress`, as in `usutils.training.train`.
    """
    if not isinstance(network, nn.Module) and network not in NETWORKS:
        raise ValueError(f"give a module, or one of {list(NETWORKS)}, not {network!r}")
    if not (len(frames) and len(validation)):
        raise ValueError("training needs at least one training frame and one validation frame")
    rf = rf or network == "id-net" or isinstance(network, IDNet)
    known, rows = _trained_for(frames, validation, rf), plan.rf_rows if rf else plan.rows
    with torch_defaults(seed=plan.recipe.seed):
        if isinstance(network, str):
            network = NETWORKS[network](waves=len(frames[0].iq), bias=plan.bias)
        new = type(network) in NETWORKS.values() and not hasattr(network, "trained_for")
        if new and plan.start == "compounding":
            start_near_compounding_(network)
    losses = {"mse": complex_mse, "display": _rf_display_loss if rf else display_loss}
    # Validation sees what training does, whole frames or crops; but always the same, unaugmented.
    batches = [
        draw_examples([frame], np.random.default_rng(i), 1, rows=rows, rf=rf, augment=False)
        for i, frame in enumerate(validation)
    ]
    augment = plan.augment and (frames[0].setup is not None or known.may_be_symmetric())
    history = train(
        network.float(),
        partial(draw_examples, frames, rows=rows, rf=rf, augment=augment),
        losses[plan.loss],
        plan.recipe,
        validation=batches,
        about={"frames": [len(frames), len(validation)], **_settings(plan, network, known)},
        **options,
    )
    vars(network)["trained_for"] = known
    return network, history


def plan_for(
    minutes: float,
    network: str | nn.Module,
    frames: Sequence[Frame],
    validation: Sequence[Frame],
    plan: Plan = PLANS["quick"],
    *,
    checkpoint: str | Path | None = None,
    **options: Any,
) -> Plan:
    """Return `plan` with as many steps as fit into `minutes`, by timing a few on a copy.

    The other arguments are those that `train_network` is going to get. If `checkpoint` exists, the
    steps are those of its run, which can then go on.
    """

    def with_steps(steps: int) -> Plan:
        return replace(plan, recipe=replace(plan.recipe, steps=steps))

    def seconds_per_step(steps: int) -> float:
        trial = deepcopy(network), frames, [validation[0]], with_steps(steps)
        quietly: dict[str, Any] = options | {"progress": False}
        return train_network(*trial, **quietly)[1].seconds / steps

    if not minutes > 0:
        raise ValueError(f"minutes must be positive, not {minutes}")
    if checkpoint and Path(checkpoint).expanduser().exists():
        return with_steps(load_weights(checkpoint)[1]["settings"]["steps"])
    # The first step is slow, as it warms up. It only tells how long a trial we can afford.
    seconds = seconds_per_step(int(np.clip(3 * minutes / seconds_per_step(1), 1, TRIAL_STEPS)))
    # Validating an example takes about a third as long as training on it.
    seconds *= 1 + len(validation) / (3 * plan.recipe.batch_size * plan.recipe.validate_every)
    return with_steps(max(1, int(60 * minutes / seconds)))


def _trained_for(frames: Sequence[Frame], validation: Sequence[Frame], rf: bool) -> TrainedFor:
    """Describe the waves of the frames, which must all be alike."""
    # A FrameSet checks its own files, as it reads them.
    sets = (each[:1] if isinstance(each, FrameSet) else each for each in (frames, validation))
    first, *others = chain(*sets)
    setup = first.setup
    for other in others:
        differ = setup and other.setup and setup.differences(other.setup)
        if differ or list(other.inputs) != list(first.inputs):
            raise ValueError("the frames differ in their setup or their inputs")
    known = TrainedFor(rf=rf)
    if setup and setup.grid and setup.grid.shape == first.target.shape:
        known.setup = with_finer_rows(setup, RF_ROWS if rf else 1).select(first.inputs)
        known.tilts = setup.tilts.tolist()
    some: list = [frame.rf if rf else frame.iq for frame in (first, *others)[:TURN_FRAMES]]
    if len({np.shape(images) for images in some}) == 1 and some[0] is not None:
        known.learn_turns(np.array(some))
    return known


def _settings(plan: Plan, network: nn.Module, known: TrainedFor) -> dict[str, Any]:
    """What a checkpoint must agree on, beside the recipe.

    Maxout and the paper's setup are None, as they are to a checkpoint that does not name them.
    """
    settings = {key: value for key, value in asdict(plan).items() if key != "recipe"}
    settings["activations"] = own_activations(network) or None
    paper = TrainedFor.paper(rf=known.rf)
    other = known.setup and paper.mismatches(known.setup, None, known.tilts, None)
    settings["setup"] = [known.record()["setup"], known.tilts] if other else None
    return settings


def draw_examples(
    frames: Sequence[Frame],
    rng: np.random.Generator,
    size: int,
    *,
    rows: int | None = None,
    rf: bool = False,
    augment: bool = True,
) -> tuple[Tensor, Tensor]:
    """Draw inputs (size, waves, rows, angle) and targets (size, 1, rows, angle) from any frames."""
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
            if rng.random() < 0.5 and _has_mirror_image(frame):
                images = mirrored(images)
        examples.append((gain * images).astype(waves.dtype))
    batch = torch.from_numpy(np.stack(examples))
    return batch[:, :-1], batch[:, -1:]


def _has_mirror_image(frame: Frame) -> bool:
    setup = frame.setup
    return not setup or (is_symmetric(setup) and is_symmetric(setup.select(frame.inputs)))


def _rf_display_loss(output: Tensor, target: Tensor) -> Tensor:
    """The display shows the envelope, so demodulate first, as `rf_to_iq` does."""
    rows = output.shape[2]
    iq = [torch.fft.ifft(torch.fft.rfft(x, dim=2), rows, dim=2) for x in (output, target)]
    return display_loss(*(2**0.5 * z[:, :, ::RF_ROWS] for z in iq))  # unit rms, like the RF


@torch_defaults(seed=0)
def save_network(
    path: str | Path,
    network: nn.Module,
    plan: Plan | None = None,
    history: History | None = None,
    *,
    command: str = "",
    **about: Any,
) -> None:
    """Write a network to a ``.safetensors`` file, with the setup that it was trained for.

    The course's networks are rounded to float16, which halves the file, and `reconstruct`
    takes their path. Any other module is stored exactly, for ``load_network(path, into=...)``.

    Parameters
    ----------
    path : the file, which is replaced if it exists.
    network : any module.
    plan, history, command : how it was trained, and how to do so again.
    **about : anything else that JSON can hold.
    """
    if Path(path).suffix != ".safetensors":
        raise ValueError(f"path must name a .safetensors file, not {path}")
    name, tensors = f"{type(network).__name__} of its user's design", network.state_dict()
    shapes = shapes_of(network)
    for standard, kind in NETWORKS.items():
        if type(network) is kind and not own_activations(network):
            waves, bias = next(iter(tensors.values())).shape[1], any("bias" in k for k in tensors)
            if shapes_of(kind(waves=waves, bias=bias)) == shapes:
                name, about["options"] = standard, {"waves": waves, "bias": bias}
                tensors = {key: tensor.half() for key, tensor in tensors.items()}
    if type(network) is PositionNet and shapes_of(PositionNet(network.linear)) == shapes:
        name, tensors = "position-net", network.tensors()  # with its filter
    about.setdefault("seed", plan and plan.recipe.seed)
    save_weights(
        path,
        tensors,
        model=name,
        trained_for=TrainedFor.of(network).record(),
        activations=own_activations(network),
        command=command,
        plan=plan and asdict(plan),
        history=history and asdict(history),
        **about,
    )
