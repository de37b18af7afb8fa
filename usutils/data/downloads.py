"""Real data that is downloaded once and checked against its SHA-256 sum.

`find` only looks on disk. `obtain`, which chapters call, also downloads, but gives None at once
when offline. `fetch` insists. The names, sums and addresses are in registry.txt.
"""

import hashlib
import os
import time
import warnings
import zipfile
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pooch
import requests

from .atomic import atomic_write

REGISTRY = Path(__file__).with_name("registry.txt")
ON_REQUEST = ("prbf/", "mmotu/")  # the first is 223 MB, and the second states no licence
PRBF, PRBF_CHANNELS = "prbf/transmits.npz", 128  # assembled from one download for each transmit
TIMEOUT = (3, 10)  # seconds to wait for a connection, and then for each piece of the answer
PAUSE = 60  # seconds for which `obtain` leaves a dead network alone
AT_ONCE = 8  # downloads

_offline_until = 0.0


def data_folder() -> Path:
    """The folder named by ``USUTILS_DATA``, or else ``usutils`` in the user's cache folder."""
    return Path(os.environ.get("USUTILS_DATA") or pooch.os_cache("usutils")).expanduser()


def names(prefix: str = "") -> list[str]:
    """The names of the course's files that start with `prefix`, in order.

    Examples
    --------
    >>> names("picmus")
    ['picmus/contrast.hdf5', 'picmus/plane_waves.hdf5', 'picmus/resolution.hdf5']
    """
    return sorted(name for name in _registry() if name.startswith(prefix) and not _is_part(name))


def find(name: str) -> Path | None:
    """The path of the file `name` if it is here and intact, or None. Never uses the network."""
    if name not in (registry := _registry()):
        raise ValueError(f"{name!r} is not one of the course's files: names() lists them")
    path = data_folder() / name
    if not path.is_file():
        return None
    if _checksum(path, name) != registry[name][0]:
        warnings.warn(f"{name} has the wrong checksum and is ignored: fetch it again", stacklevel=2)
        return None
    return path


def fetch(name: str) -> Path:
    """The path of the file `name`, which is downloaded first unless an intact copy is here.

    If the download fails, is cut short or has the wrong checksum, that is an OSError, and nothing
    of it is kept.
    """
    if path := find(name):
        return path
    checksum, *address = _registry()[name]
    parts = fetch_all(filter(_is_part, sorted(_registry()))) if name == PRBF else []
    try:
        if os.environ.get("USUTILS_OFFLINE", "0") not in ("", "0"):
            raise OSError("USUTILS_OFFLINE is set")
        with atomic_write(data_folder() / name) as temporary:
            if parts:
                _assemble(parts, temporary)
            else:
                pooch.HTTPDownloader(timeout=TIMEOUT)(address[0], str(temporary), None)
            if _checksum(temporary, name) != checksum:
                raise OSError("what arrived does not match its checksum")
    except OSError as error:
        raise OSError(
            f"Could not download {name} into {data_folder()} (USUTILS_DATA chooses the folder): "
            f"{error}"
        ) from error
    for part in parts:
        part.unlink(missing_ok=True)
    return data_folder() / name


def obtain(name: str) -> Path | None:
    """The path of the file `name`, downloaded on first use; None if it cannot be had.

    It never downloads the sets in `ON_REQUEST`, nor anything if ``USUTILS_OFFLINE=1``.
    """
    global _offline_until
    if name.startswith(ON_REQUEST) or time.monotonic() < _offline_until:
        return find(name)
    try:
        return fetch(name)
    except OSError as error:
        if isinstance(error.__cause__, requests.ConnectionError | requests.Timeout):
            _offline_until = time.monotonic() + PAUSE
        return None


def fetch_all(wanted: Iterable[str]) -> list[Path]:
    """`fetch` each name in `wanted`, several at once. The first failure stops the rest."""
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(fetch, wanted))


def obtain_all(wanted: Iterable[str]) -> dict[str, Path]:
    """`obtain` each name in `wanted`, several at once. Gives the paths of those that are here."""
    wanted = list(wanted)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        found = zip(wanted, pool.map(obtain, wanted), strict=True)
        return {name: path for name, path in found if path}


def _registry() -> dict[str, list[str]]:
    """From each name to its sum and address."""
    lines = REGISTRY.read_text("utf-8").splitlines()
    return {name: rest for name, *rest in map(str.split, lines)}


def _is_part(name: str) -> bool:
    return name.startswith("prbf/") and name != PRBF


def _assemble(parts: list[Path], path: Path) -> None:
    """The parts hold whole numbers as float64, so int16 loses nothing and is a quarter the size."""
    rf = [np.fromfile(part, "<f8").astype("<i2").reshape(PRBF_CHANNELS, -1) for part in parts]
    with path.open("wb") as file:
        np.savez_compressed(file, rf=np.stack(rf))


def _checksum(path: Path, name: str) -> str:
    if name != PRBF:
        return pooch.file_hash(str(path))
    try:  # the sum is of the samples, since compressed bytes differ from one zlib to the next
        with zipfile.ZipFile(path) as archive, archive.open("rf.npy") as file:
            return hashlib.sha256(np.lib.format.read_array(file).tobytes()).hexdigest()
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
        return "damaged"
