"""Weight files: named tensors and a JSON description in one safetensors file, never a pickle."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from .atomic import atomic_write
from .reading import reading

FORMAT_VERSION = 1
SHIPPED = Path(__file__).parents[1] / "weights"


def shipped(name: str) -> Path:
    """Return the file of the weights that come with the package, such as ``"cid-net"``."""
    return SHIPPED / f"{name}.safetensors"


def save_weights(
    path: str | Path, tensors: Mapping[str, torch.Tensor], *, model: str, **about: Any
) -> None:
    """Write a weight file. An older file at `path` survives a crash or a full disk.

    Parameters
    ----------
    tensors : usually ``network.state_dict()``.
    model : what the tensors belong to. `load_weights` checks it.
    **about : anything that JSON can hold, such as the ``command`` and ``seed`` that made them.
    """
    header = json.dumps({**about, "model": model, "format": FORMAT_VERSION})
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with atomic_write(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(copies, {"usutils": header}))


def load_weights(
    path: str | Path, *, model: str | None = None
) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """Read a weight file, refusing a damaged one, a newer format or another `model`'s.

    It gives the tensors, and the keywords that `save_weights` was given, with ``"format"``.
    """
    with reading(path, "weights") as found:
        try:
            with safetensors.safe_open(found, "pt") as file:
                about = json.loads((file.metadata() or {})["usutils"])
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, KeyError) as error:
            raise ValueError(f"it is damaged, or not a usutils weight file ({error})") from None
    if about["format"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {about['format']}, newer than {FORMAT_VERSION}: update usutils"
        )
    if model is not None and about["model"] != model:
        raise ValueError(f"{path} holds weights of {about['model']!r}, not of {model!r}")
    return tensors, about
