"""Where to compute, in what precision, and with which other processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist


def best_device(wanted: str | torch.device | None = None) -> torch.device:
    """Return the device that is `wanted`; by default a CUDA GPU if there is one, else the CPU.

    Under torchrun, "cuda" is this process's own GPU. Apple's "mps" is used only on request: some
    versions of PyTorch fail there on complex numbers, or give wrong gradients.
    """
    device = torch.device(wanted or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("PyTorch finds no CUDA GPU here: use the device 'cpu'")
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Say whether the hardware multiplies bfloat16 itself. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def own_random_numbers(device: torch.device) -> Iterator[torch.Generator]:
    """Yield the generator that layers on `device` draw from, and afterwards put its state back."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([device] if on_gpu else []):
        yield torch.cuda.default_generators[device.index] if on_gpu else torch.default_generator


@contextmanager
def process_group(device: torch.device) -> Iterator[tuple[int, int]]:
    """Join the other processes that torchrun started, if any. Yield (our rank, their number)."""
    join = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if join:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    finally:
        if join:
            dist.destroy_process_group()
