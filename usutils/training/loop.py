"""The training loop."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..data.runs import locked
from .checkpoint import Checkpoint
from .devices import best_device, has_bfloat16, own_random_numbers, process_group
from .recipe import History, Recipe
from .soap import Soap

Batch = tuple[Tensor, Tensor]
Draw = Callable[[np.random.Generator, int], Batch]
Loss = Callable[[Tensor, Tensor], Tensor]


class TrainingDiverged(RuntimeError):
    """The loss or its gradient blew up."""


@torch.inference_mode(False)  # which turns gradients on, should the caller have them off
def train(
    model: nn.Module,
    draw: Draw,
    loss: Loss,
    recipe: Recipe,
    *,
    validation: Sequence[Batch] = (),
    checkpoint: str | Path | None = None,
    about: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    progress: bool = False,
) -> History:
    """Train `model` in place, and leave it with the weights that validated best.

    Step n's batch, rate and dropout depend only on the seed, n and the record so far. So a run
    resumed from its checkpoint ends exactly where an unbroken one does. Under torchrun, each
    process takes an equal share of every batch.

    Parameters
    ----------
    model : any module. It ends on the device that it came from, in evaluation mode.
    draw : ``draw(rng, size)`` returns (inputs, targets), using no randomness but `rng`'s.
    loss : ``loss(outputs, targets)`` returns a mean over the batch.
    recipe : the steps, the optimiser and the schedule.
    validation : fixed batches of (inputs, targets). Without any, the last weights are kept.
    checkpoint : a file to write after every validation, and to resume from if it exists. A second
        run that names it while this one lasts is refused.
    about : what else identifies the run, such as its data. A checkpoint that differs is refused.
    device : by default a CUDA GPU if there is one. Tiny models are quicker on ``"cpu"``.
    progress : show a progress bar.

    Examples
    --------
    >>> x = torch.linspace(-1, 1, 50)[:, None]
    >>> line = nn.Linear(1, 1)
    >>> history = train(line, rows_of(x, 3 * x), nn.MSELoss(), Recipe(steps=200, rate=0.2))
    >>> round(line.weight.item(), 1)
    3.0
    """
    if not validation and (checkpoint or recipe.halve_after or recipe.stop_after):
        raise ValueError("checkpoints, halve_after and stop_after need validation batches")
    device = best_device(device)
    home = next(model.parameters()).device
    lock = locked(checkpoint) if checkpoint else nullcontext()
    with lock, own_random_numbers(device) as generator, process_group(device) as (rank, processes):
        if recipe.batch_size % processes:
            raise ValueError(f"{processes} processes cannot share a batch of {recipe.batch_size}")
        model.to(device).train()
        shared = nn.parallel.DistributedDataParallel(model) if processes > 1 else model
        optimizer = _optimizer(model, recipe)
        settings = {**asdict(recipe), **(about or {})}
        del settings["at_once"]  # it changes no step, so a run may go on with less memory
        store = Checkpoint(checkpoint, model, optimizer, settings) if checkpoint else None
        history, best = store.restore() if store else (History(), {})
        mixed = recipe.mixed_precision and has_bfloat16(device)
        clock, cpu = time.time() - history.seconds, time.process_time() - history.cpu_seconds
        quiet = not progress or rank > 0
        bar = tqdm(total=recipe.steps, initial=len(history.losses), disable=quiet, unit="step")

        while not recipe.finished(history):
            step = len(history.losses)
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * recipe.rate_factor(history)
            rng = np.random.default_rng([recipe.seed, step])
            batch = draw(rng, recipe.batch_size)
            generator.manual_seed(int(rng.integers(2**31)) + rank)  # for what the model draws
            inputs, targets = (part[rank::processes].to(device) for part in batch)
            optimizer.zero_grad()
            error = _add_gradients(shared, inputs, targets, loss, recipe.at_once, mixed)
            norm = nn.utils.clip_grad_norm_(model.parameters(), recipe.clip)
            history.losses.append(_mean_over_processes(error))
            _check(history.losses[-1] if norm.isfinite() else math.nan, history, checkpoint)
            optimizer.step()
            bar.update()
            history.seconds, history.cpu_seconds = time.time() - clock, time.process_time() - cpu

            step += 1
            if validation and (step % recipe.validate_every == 0 or step == recipe.steps):
                score = _validate(model, validation, loss, device)
                _check(score, history, checkpoint)
                if score < min(history.validation_losses, default=math.inf):
                    best = {name: tensor.clone() for name, tensor in model.state_dict().items()}
                history.validation_steps.append(step)
                history.validation_losses.append(score)
                bar.set_postfix(validation=score)
                if store and rank == 0:
                    store.save(history, best)
        bar.close()
    if best:
        model.load_state_dict(best)
    model.to(home).eval()
    return history


def rows_of(inputs: Tensor, targets: Tensor) -> Draw:
    """Return a `draw` for `train` that picks random rows of a table, with replacement."""
    if len(inputs) != len(targets):
        raise ValueError(f"there are {len(inputs)} inputs but {len(targets)} targets")

    def draw(rng: np.random.Generator, size: int) -> Batch:
        rows = torch.from_numpy(rng.integers(len(inputs), size=size))
        return inputs[rows], targets[rows]

    return draw


def _add_gradients(
    model: nn.Module, inputs: Tensor, targets: Tensor, loss: Loss, at_once: int | None, mixed: bool
) -> Tensor:
    """Run a batch forwards and backwards, `at_once` examples at a time, and return its loss."""
    size, errors = at_once or len(inputs), []
    for x, y in zip(inputs.split(size), targets.split(size), strict=True):
        # No cache: inside a caller's own autocast, it would keep the first step's weights.
        with torch.autocast(x.device.type, torch.bfloat16, enabled=mixed, cache_enabled=False):
            outputs = model(x)
        outputs = outputs.float() if outputs.dtype == torch.bfloat16 else outputs
        error = loss(outputs, y) * (len(x) / len(inputs))
        error.backward()  # with several processes, this also averages their gradients
        errors.append(error.detach())
    return torch.stack(errors).sum()


def _optimizer(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [{"params": list(model.parameters()), "peak": recipe.rate}]
    if recipe.relative:
        groups = []
        for name, weight in model.named_parameters():
            rms = weight.detach().abs().square().mean().sqrt().item()
            scale = 1.0 if name.endswith("bias") or not rms else rms
            groups.append({"params": [weight], "peak": recipe.rate * scale})
    kind = Soap if recipe.optimizer == "soap" else torch.optim.AdamW
    return kind(groups, weight_decay=recipe.weight_decay)


@torch.no_grad()
def _validate(
    model: nn.Module, batches: Sequence[Batch], loss: Loss, device: torch.device
) -> float:
    model.eval()
    total, count = torch.zeros((), dtype=torch.float32, device=device), 0
    for inputs, targets in batches:
        total = total + len(inputs) * loss(model(inputs.to(device)), targets.to(device))
        count += len(inputs)
    model.train()
    return _mean_over_processes(total / count)  # so that all of them take the same decisions


def _mean_over_processes(value: Tensor) -> float:
    if not dist.is_initialized():
        return value.item()
    total = value.detach().clone()
    dist.all_reduce(total)
    return total.item() / dist.get_world_size()


def _check(loss: float, history: History, checkpoint: str | Path | None) -> None:
    """Stop at a loss that is not finite, or has grown ten thousand times."""
    if not abs(loss) < 1e4 * max(abs(history.losses[0]), 1.0):
        kept = checkpoint and history.validation_steps
        raise TrainingDiverged(
            f"training diverged at step {len(history.losses)} (loss {loss:.3g}): lower the rate, "
            "and look for NaN in the data"
            + (f". {checkpoint} still holds step {history.validation_steps[-1]}" if kept else "")
        )
