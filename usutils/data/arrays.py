"""Read beamformed images that are stored as arrays: I/Q stacks and PICMUS envelopes."""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib import format as npy
from scipy.io import loadmat

from ..imaging import CartesianGrid
from .reading import reading

MAX_VALUES = 250_000_000  # in one array: 2 GB of complex64
PICMUS_GROUP = "US/US_DATASET0000"


def load_iq(
    path: str | Path, key: str | None = None, *, axes: tuple[int, int, int] = (0, 1, 2)
) -> np.ndarray:
    """Read one beamformed I/Q image per wave from a .npy, .npz, .mat or HDF5 file.

    Parameters
    ----------
    path : the file.
    key : the variable's name. Needed only if the file has several complex 3-D arrays.
    axes : which of the stored axes are waves, depth and angle, not counting axes of length 1 in an
        array that has more than three. MATLAB's usual (depth, angle, waves) needs ``(2, 0, 1)``.

    Returns
    -------
    complex64 (waves, depth, angle)
    """
    with reading(path, "an I/Q stack") as file:
        key = key and key.strip("/")
        variables: dict[str, np.ndarray]
        if file.suffix.lower() == ".npy":
            variables = {key or "array": npy.open_memmap(file, "r")}
            _check_size(variables[key or "array"].shape)
        elif file.suffix.lower() == ".npz":
            variables = _read_npz(file, key)
        else:
            variables = read_variables(file, only=key)
            variables = variables or read_variables(file)  # to say what there is instead
        arrays = {name: a.squeeze() if a.ndim > 3 else a for name, a in variables.items()}
        stacks = [name for name, a in arrays.items() if a.ndim == 3 and np.iscomplexobj(a)]
        if key is None and len(stacks) > 1:
            raise ValueError(f"it has several stacks; choose one of {stacks} with key=")
        if not stacks or (key is not None and key not in stacks):
            found = ", ".join(f"{name} {a.dtype} {a.shape}" for name, a in arrays.items())
            raise ValueError(
                f"{key or 'I/Q'} must be a complex 3-D array, but it holds: {found}. For RF or "
                'channel data, see "From a bare array to a picture" in book/recordings.md'
            )
        iq = np.array(arrays[key or stacks[0]].transpose(axes), np.complex64, order="C")
        if len(iq) > min(iq.shape[1:]):
            raise ValueError(
                f"{iq.shape} does not look like (waves, depth, angle). If the waves come last, "
                "pass axes=(2, 0, 1)"
            )
        if not np.isfinite(iq).all():
            raise ValueError("it contains NaN or infinity")
    return iq


def load_picmus_envelopes(path: str | Path) -> tuple[dict[int, np.ndarray], CartesianGrid]:
    """Read a PICMUS image file, such as picmus/contrast.hdf5.

    It gives a float32 envelope (z, x) for each number of plane waves compounded, and their grid.
    The waves were summed, not averaged, so each envelope has its own scale.
    """
    with reading(path, "PICMUS images") as file:
        stored = read_variables(file, PICMUS_GROUP)
        grid = CartesianGrid(stored["scan/x_axis"].ravel(), stored["scan/z_axis"].ravel())
        images = np.hypot(stored["data/real"], stored["data/imag"])  # (images, x, z)
        images = images.reshape(-1, *images.shape[-2:]).astype(np.float32).swapaxes(1, 2)
        if images.shape[1:] != grid.shape or not np.isfinite(images).all():
            raise ValueError(f"its images must be finite and fit their {grid.shape} grid")
        waves = stored["number_plane_waves"].astype(int).ravel().tolist()
        return dict(zip(waves, images, strict=True)), grid


def read_variables(path: Path, group: str = "/", only: str | None = None) -> dict[str, np.ndarray]:
    """Every numeric array of a .mat or HDF5 file, or `only` one, by a name such as ``"param/fs"``.

    A .mat file's arrays have the shapes that MATLAB shows, whichever version saved them.
    """
    variables = {}

    def add_hdf5(name: str, node: Any) -> None:
        if not isinstance(node, h5py.Dataset) or only not in (None, name):
            return
        paired = node.dtype.names == ("real", "imag")  # how MATLAB stores complex numbers
        if paired or node.dtype.kind in "iufc":
            _check_size(node.shape or ())
            array = np.asarray(node["real"] + 1j * node["imag"] if paired else node[()])
            variables[name] = array.T if "MATLAB_class" in node.attrs else array

    def add_matlab(name: str, array: np.ndarray) -> None:
        if array.dtype.names and array.size == 1:  # a struct
            for field in array.dtype.names:
                add_matlab(f"{name}/{field}", np.asarray(array[field].item()))
        elif array.dtype.kind in "iufc" and array.size and only in (None, name):
            variables[name] = array

    if h5py.is_hdf5(path):  # as are the .mat files that MATLAB saves with -v7.3
        with h5py.File(path) as file:
            file[group].visititems(add_hdf5)
    else:
        try:
            stored = loadmat(path)
        except ValueError as error:
            raise ValueError(f"it is neither a .mat nor an HDF5 file ({error})") from None
        for name, value in stored.items():
            add_matlab(name, np.asarray(value))
    return variables


def _read_npz(path: Path, key: str | None) -> dict[str, np.ndarray]:
    """The array `key`, or else all. A small archive can hold huge arrays, so sizes come first."""
    with np.load(path) as stored:
        names = []
        for name in [key] if key is not None and key in stored.files else stored.files:
            with stored.zip.open(f"{name}.npy") as file:
                short = npy.read_magic(file) == (1, 0)
                read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
                shape, _, dtype = read_header(file)
            if not dtype.hasobject:  # such as a dict of settings, which only pickle could read
                _check_size(shape)
                names.append(name)
        return {name: stored[name] for name in names}


def _check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise ValueError(f"an array of shape {shape} is over the limit of {MAX_VALUES:,}")
