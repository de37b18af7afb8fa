"""Write a file completely or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Give a temporary path to write to, and rename it to `path` if all goes well.

    A rename either happens or does not, so after an error, a full disk or a kill, `path` holds
    its old contents or the whole of the new ones. Missing folders are made. Close the temporary
    file before the block ends. Its name ends in ``.part``, so tell the writer which format you
    want; one left behind by a kill can be deleted.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with atomic_write(Path(folder, "notes.txt")) as temporary:
    ...         _ = temporary.write_text("all or nothing")
    ...     Path(folder, "notes.txt").read_text()
    'all or nothing'
    """
    path = Path(path).expanduser().resolve()  # write through a link instead of replacing it
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could keep the name and lose the bytes
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
