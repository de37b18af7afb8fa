"""The settings of a training run, and its record."""

import math
from dataclasses import dataclass, field
from typing import Literal


@dataclass
class History:
    """What happened in a run, across all its restarts.

    Attributes
    ----------
    losses : the training loss of every step.
    validation_steps, validation_losses : after how many steps it was validated, and the loss then.
    seconds, cpu_seconds : time on the clock, and processor time summed over threads.
    """

    losses: list[float] = field(default_factory=list)
    validation_steps: list[int] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    seconds: float = 0.0
    cpu_seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train.

    Parameters
    ----------
    steps : the number of updates, unless `stop_after` ends the run sooner.
    batch_size : examples a step, over all processes together.
    at_once : the most examples that a process holds in memory. A larger batch is run in parts,
        whose gradients add up to the same step (but for batch normalisation).
    optimizer : "adam" or "soap".
    rate : the peak learning rate.
    relative : multiply each weight tensor's rate by its initial rms, so that all layers change by
        the same fraction. Biases and tensors that start at zero keep the plain rate.
    weight_decay : decoupled, as in AdamW.
    warmup : steps over which the rate rises from zero.
    halve_after, stop_after : halve the rate, or stop, after so many validations with no new best.
        Without `halve_after`, the rate falls linearly to zero at `steps`.
    validate_every : steps between validations, and so between checkpoints.
    clip : the largest norm of a gradient.
    mixed_precision : multiply in bfloat16 where the hardware can. Weights and loss stay float32.
    seed : fixes the batches, and what the model draws at random.
    """

    steps: int
    batch_size: int = 16
    at_once: int | None = None
    optimizer: Literal["adam", "soap"] = "adam"
    rate: float = 1e-3
    relative: bool = False
    weight_decay: float = 0.0
    warmup: int = 0
    halve_after: int | None = None
    stop_after: int | None = None
    validate_every: int = 100
    clip: float = math.inf
    mixed_precision: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size", "rate", "validate_every", "clip"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be positive, not {getattr(self, name)}")
        if self.at_once is not None and self.at_once < 1:
            raise ValueError(f"at_once must be positive, not {self.at_once}")
        if self.optimizer not in ("adam", "soap"):
            raise ValueError(f"optimizer must be 'adam' or 'soap', not {self.optimizer!r}")

    def rate_factor(self, history: History) -> float:
        """Return the fraction of the peak rate for the next step: it depends on the record alone.

        >>> Recipe(steps=4).rate_factor(History(losses=[0.9]))
        0.75
        """
        step = len(history.losses)
        rise = min(1.0, (step + 1) / (self.warmup + 1))
        if self.halve_after is None:
            return rise * (1 - step / self.steps)
        halvings = sum(wait > 0 and wait % self.halve_after == 0 for wait in _waits(history))
        return rise / 2**halvings

    def finished(self, history: History) -> bool:
        """Say whether the steps or the patience have run out."""
        stalled = self.stop_after is not None and self.stop_after in _waits(history)
        return stalled or len(history.losses) >= self.steps


def _waits(history: History) -> list[int]:
    """For each validation, count the validations since the best one before it."""
    waits: list[int] = []
    best = math.inf
    for loss in history.validation_losses:
        waits.append(0 if loss < best else waits[-1] + 1)
        best = min(best, loss)
    return waits
