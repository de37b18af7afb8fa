"""One kind of error for every file that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def reading(path: str | Path, kind: str) -> Iterator[Path]:
    """Turn whatever a decoder raises on a cut-off or foreign file into a ValueError naming both.

    A missing file stays a FileNotFoundError.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        folder = ": it is a folder" if path.is_dir() else ""
        raise FileNotFoundError(f"There is no file at {path.absolute()}{folder}")
    try:
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        yield path
    except (ImportError, MemoryError, PermissionError):
        raise  # not the fault of the file's contents
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"Cannot read {path.name} as {kind}: {cause}") from error


def check_frame(frame: int, frames: int) -> None:
    """Refuse a frame number that a file of so many frames does not have."""
    if not 0 <= frame < frames:
        raise ValueError(f"there is no frame {frame}; its frames are 0 to {frames - 1}")
