"""Test the networks on a device, then time them beside the same networks in plain PyTorch.

With no arguments this takes a CUDA GPU if there is one. It exits with an error if a test fails.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from usutils import check_device
from usutils.reconstruction import complex_mse, plain_copy
from usutils.reconstruction.networks import NETWORKS
from usutils.training import best_device
from usutils.training.devices import has_bfloat16


def seconds(work: Callable[[], object], device: torch.device) -> float:
    """Time `work` to its end: a call to a GPU returns as soon as the work is queued."""
    wait = getattr(torch, device.type).synchronize
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def forward(network: nn.Module, x: Tensor, mixed: bool) -> Callable[[], object]:
    autocast = torch.autocast(x.device.type, torch.bfloat16, enabled=mixed)
    return torch.no_grad()(autocast(lambda: network(x)))


def training_step(network: nn.Module, x: Tensor, mixed: bool) -> Callable[[], object]:
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-4)

    def step() -> None:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=mixed):
            output = network(x)
        optimizer.zero_grad()
        complex_mse(output, x[:, :1]).backward()
        optimizer.step()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default a CUDA GPU if there is one")
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=["cid-net"])
    parser.add_argument("--sizes", nargs="+", default=["329x176"], help="depth x angle")
    parser.add_argument("--batch", type=int, help="by default 1 on a CPU and 16 on a GPU")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--skip-tests", action="store_true")
    args = parser.parse_args()
    device = best_device(args.device)
    cuda = device.type == "cuda"
    precisions = [False, True] if cuda and has_bfloat16(device) else [False]
    batch = args.batch or (1 if device.type == "cpu" else 16)
    torch.manual_seed(0)
    if not args.skip_tests:
        check_device(device)
    hardware = torch.cuda.get_device_name(device) if cuda else f"{torch.get_num_threads()} threads"
    print(f"\n{device}, {hardware}, torch {torch.__version__}, batch {batch}, median times")
    print("Plain is float32" + (", with cuDNN's default TF32 convolutions." if cuda else "."))
    print("\n| Network | Size | Work | Precision | Plain ms | Fast ms | Ratio | Frames/s |")
    print("|---|---|---|---|---|---|---|---|")
    for name in args.networks:
        fast = NETWORKS[name]().to(device)
        plain = plain_copy(fast)
        dtype = torch.float32 if name == "id-net" else torch.complex64
        for size in args.sizes:
            x = torch.randn(batch, 3, *map(int, size.split("x")), dtype=dtype, device=device)
            for task in (forward, training_step):
                for mixed in precisions:
                    pair = task(plain, x, False), task(fast, x, mixed)
                    # Taken in turn, so both meet the same machine. The first round warms up.
                    rounds = [[seconds(w, device) for w in pair] for _ in range(args.repeats + 1)]
                    slow, quick = map(statistics.median, zip(*rounds[1:], strict=True))
                    print(
                        f"| {name} | {size} | {task.__name__.replace('_', ' ')} "
                        f"| {'bfloat16' if mixed else 'float32'} | {1e3 * slow:.1f} "
                        f"| {1e3 * quick:.1f} | {slow / quick:.1f} | {batch / quick:.1f} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
