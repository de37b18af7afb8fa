"""Shield the package's results from PyTorch's global settings, and those settings from it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def torch_defaults(seed: int | None = None) -> Iterator[None]:
    """Run a block, or a decorated function, as in a fresh process; then restore the caller's state.

    New tensors are float32 and on the CPU, gradients are on, and autocast is off.

    With a `seed`, random numbers come from it, and the caller's stream stays where it was.

    Examples
    --------
    >>> with torch.no_grad(), torch_defaults():
    ...     torch.is_grad_enabled()
    True
    """
    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":  # only then, as it slows every operation
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))  # which turns gradients on as well
        for kind in "cpu", "cuda":
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        if seed is not None:
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)
        yield
