"""Keep one run from overwriting another's results, whether that one has finished or not."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def locked(path: str | Path) -> Iterator[Path]:
    """Refuse, with a FileExistsError, any other run that wants to write `path` during the block.

    The operating system holds the lock, on a hidden file beside `path`, so a kill frees it.
    Missing folders are made. The processes of one torchrun are one run: the first locks for all.
    """
    path = Path(path).expanduser()
    real = path.resolve()  # two links to one file share its lock
    real.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(real.with_name(f".{real.name}.lock"), blocking=False)
    try:
        if is_first_process():
            lock.acquire()
    except Timeout:
        raise FileExistsError(
            f"another run is writing {path}: wait for it, or choose another place"
        ) from None
    try:
        yield path
    finally:
        lock.release()


@contextmanager
def claim(result: str | Path) -> Iterator[Path]:
    """Reserve the file `result` for this run, and give the name of the run's checkpoint.

    A result that exists is refused, unless its checkpoint lies beside it. Then it is for
    `usutils.training.train` to tell, by the settings, whether that checkpoint is this run's.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder, claim(f"{folder}/a.safetensors") as file:
    ...     file.name
    'a.checkpoint'
    """
    with locked(result) as path:
        checkpoint = path.with_suffix(".checkpoint")
        if path.exists() and not checkpoint.exists():
            raise FileExistsError(f"{path} is from another run: move it, or choose another place")
        yield checkpoint


def is_first_process() -> bool:
    """Say whether this process writes the results: under torchrun, only one does."""
    return os.environ.get("RANK", "0") == "0" or "WORLD_SIZE" not in os.environ
