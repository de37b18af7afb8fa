"""Time and peak memory of every public call, script and chapter, as Markdown tables.

Run it on an idle machine. It needs Linux, which can reset a process's record of its peak memory.
"""

import argparse
import contextlib
import io
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PICTURE, POINT = "np.random.rand(480, 640) / 2", "us.Scene(0, 0.05)"
WAVES = f"us.simulate({POINT}, us.paper_setup().select([5, 15, 25]))"
FIRST_CALLS = {
    "import usutils": "import usutils",
    "import torch": "import torch",
    "load_image": "from usutils.data import examples; examples.example_scan('pelvis')",
    "texture_maps": f"us.texture_maps({PICTURE})",
    "enhance": f"us.enhance({PICTURE})",
    "enhance, dbn": f"us.enhance({PICTURE}, 'dbn')",
    "simulate, beamform": f"us.beamform(us.simulate({POINT}, s := us.paper_setup()), s.grid)",
    "simulate, reconstruct": f"us.reconstruct({WAVES})",
    "simulate, cid-net": f"us.reconstruct({WAVES}, 'cid-net')",
}
# In order, as the first fills the folder that the next ones read.
SCRIPTS = [
    "simulate_dataset.py frames --train 1 --validation 1",
    "simulate_dataset.py frames --train 11 --validation 1",
    "train_network.py cid-net frames short --steps 10",
    "train_network.py cid-net frames long --steps 100",
    "train_position_net.py frames short --steps 100",
    "train_despeckler.py noise --steps 100",
    "train_prior.py prior --scenes 2 --steps 10",
    "train_dbn.py dbn.safetensors",
    "fetch_data.py",
]


def table(header: Iterable[Any], rows: Iterable[Iterable[str]]) -> None:
    titles = [" x ".join(map(str, h)) if isinstance(h, tuple) else str(h) for h in header]
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def cell(seconds: float, kilobytes: int) -> str:
    time = f"{1e3 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.1f} s"
    return f"{time}, {kilobytes * 1024 / 1e9:.1f} GB"


def measure_call(call: Callable[[], object]) -> str:
    """A long call is timed once. A quick one warms up, then gives the median of five."""
    Path("/proc/self/clear_refs").write_text("5")
    with contextlib.redirect_stdout(io.StringIO()):
        times = [timeit.timeit(call, number=1)]
        while len(times) < 6 and sum(times) < 3:
            times.append(timeit.timeit(call, number=1))
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return cell(statistics.median(times[1:] or times), int(peak))


def measure_size(workload: Callable, size: Any) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        return {name: measure_call(call) for name, call in workload(size, Path(folder)).items()}


def measure_command(arguments: list[str], folder: str | Path) -> str:
    """Run Python afresh. The memory is that of its largest process."""
    start = timeit.default_timer()
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{shlex.join(arguments)} failed:\n{log.read().decode()}")
    return cell(timeit.default_timer() - start, usage.ru_maxrss)


def functions(names: list[str], smallest: bool) -> None:
    from workloads import WORKLOADS

    for workload, (unit, all_sizes) in WORKLOADS.items():
        sizes = all_sizes[:1] if smallest else all_sizes
        if not names or workload.__name__ in names:
            with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
                columns = list(fresh.map(partial(measure_size, workload), sizes))
            rows = ([name, *(column[name] for column in columns)] for name in columns[0])
            table([unit.capitalize(), *sizes], rows)


def commands(title: str, arguments: dict[str, list[str]]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = ([name, measure_command(each, folder)] for name, each in arguments.items())
        table([title, "Time, memory"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["start", "scripts", "chapters", "functions"])
    parser.add_argument("workloads", nargs="*", help="functions of workloads.py; by default all")
    parser.add_argument("--smallest", action="store_true", help="functions at their first size")
    args = parser.parse_args()
    if args.only in (None, "start"):
        prelude = "import numpy as np, usutils as us; "
        code = {n: c if c == n else prelude + c for n, c in FIRST_CALLS.items()}
        commands("First call", {name: ["-c", line] for name, line in code.items()})
    if args.only in (None, "scripts"):
        folder = shlex.quote(str(ROOT / "data_scripts"))
        commands("Script", {f"`{line}`": shlex.split(f"{folder}/{line}") for line in SCRIPTS})
    if args.only in (None, "chapters"):
        notebooks = sorted(ROOT.glob("notebooks/*.ipynb"))
        commands("Chapter", {n.stem: ["-m", "jupyter", "execute", str(n)] for n in notebooks})
    if args.only in (None, "functions"):
        functions(args.workloads, args.smallest)


if __name__ == "__main__":
    main()
