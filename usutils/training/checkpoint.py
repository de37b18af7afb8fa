"""Everything that a stopped run needs in order to go on, in one weight file."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..data.weights import load_weights, save_weights
from .recipe import History


def shapes_of(model: nn.Module) -> dict[str, torch.Size]:
    """The name and the shape of each tensor that a model stores."""
    return {name: tensor.shape for name, tensor in model.state_dict().items()}


class Checkpoint:
    """The file at `path`, tied to one model, one optimiser and the `settings` of one run."""

    def __init__(
        self,
        path: str | Path,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        settings: dict[str, Any],
    ) -> None:
        self.path, self.model, self.optimizer = Path(path).expanduser(), model, optimizer
        self.name = f"{type(model).__name__} checkpoint"
        self.settings = json.loads(json.dumps({**settings, "shapes": shapes_of(model)}))

    def save(self, history: History, best: dict[str, Tensor]) -> None:
        """Store the present weights, the `best` ones, the optimiser's memory and the record."""
        parts = {"model": self.model.state_dict(), "best": best}
        parts |= {str(i): state for i, state in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{part}/{key}": parts[part][key] for part in parts for key in parts[part]}
        peaks = [group["peak"] for group in self.optimizer.param_groups]
        about = {"settings": self.settings, "history": asdict(history), "peaks": peaks}
        save_weights(self.path, tensors, model=self.name, **about)

    def restore(self) -> tuple[History, dict[str, Tensor]]:
        """Put model and optimiser back as they were saved. Return the record and best weights."""
        found = [load_weights(self.path, model=self.name) if self.path.exists() else None]
        if dist.is_initialized():  # the first process wrote the file; other hosts may lack it
            dist.broadcast_object_list(found)
        if found[0] is None:
            return History(), {}
        tensors, about = found[0]
        stored = about["settings"]
        if changed := [key for key, value in self.settings.items() if stored.get(key) != value]:
            raise ValueError(
                f"{self.path} belongs to a run with other settings ({', '.join(changed)}): "
                "use the same ones to resume it, or another checkpoint file to start afresh"
            )
        parts: dict[str, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            part, key = name.split("/", 1)
            parts.setdefault(part, {})[key] = tensor
        self.model.load_state_dict(parts["model"])
        for group, peak in zip(self.optimizer.param_groups, about["peaks"], strict=True):
            group["peak"] = peak  # relative rates come from the weights that the run began with
        weights = [weight for group in self.optimizer.param_groups for weight in group["params"]]
        for i, weight in enumerate(weights):
            # Not load_state_dict, which would cast SOAP's complex memory to the weights' real type.
            for key, tensor in parts.get(str(i), {}).items():
                device = "cpu" if key == "step" else weight.device
                self.optimizer.state[weight][key] = tensor.to(device)
        return History(**about["history"]), parts["best"]
