"""Simulated frames for the reconstruction networks: how each is made, stored and read.

A frame is fixed by its split and its index, so no scene is in two splits, and the test set is
the same for everyone. A data set is a folder with one HDF5 file per frame, all of one setup: by
default the paper's.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from .. import imaging
from .atomic import atomic_write
from .reading import reading

FORMAT_VERSION = 2  # frames of format 1 hold no setup, and are the paper's
NUMBER = "[0-9]" * 6  # in the name of a frame's file
TEST_SCENES = 100
RF_ROWS = 6  # RF samples per row of I/Q: on the paper's grid 11.6 MHz, nearly four per cycle
FADING = 45  # dB by which 1 dB/(cm MHz) weakens the paper's deep echoes, as seen in the noise
PHANTOMS = {
    "random": imaging.random_phantom,
    "cyst": imaging.cyst_phantom,
    "wire": imaging.wire_phantom,
    "pelvic": imaging.pelvic_phantom,
}
# Cysts and wires always lie at the same depths, which a network could learn by heart.
SPLITS = {
    "train": ("random", "random", "random", "pelvic"),
    "validation": tuple(PHANTOMS),
    "test": tuple(PHANTOMS),
}


@dataclass(eq=False)
class Frame:
    """A few waves and the image that they should become, with depth gain.

    Attributes
    ----------
    kind : "random", "cyst", "wire" or "pelvic".
    iq, target : complex64 (inputs, rows, columns) and (rows, columns), the mean of all the waves.
        With the paper's setup, that is (3, 329, 176) and the mean of 31.
    rf, rf_target : the same as float32 RF images, if they were asked for (1969 rows for 329).
    setup : all the waves, and the grid of `iq`. A frame that you make yourself may leave it out.
    inputs : which of those waves `iq` holds.
    """

    kind: str
    iq: np.ndarray
    target: np.ndarray
    rf: np.ndarray | None = None
    rf_target: np.ndarray | None = None
    setup: imaging.Setup | None = None
    inputs: Sequence[int] = ()


def evenly(count: int, total: int = 31) -> np.ndarray:
    """Indices of `count` waves that each stand for an equal share of `total`, as a mirror would.

    >>> evenly(3).tolist()
    [5, 15, 25]
    """
    first_half = ((np.arange(count) + 0.5) * total / count).astype(int)
    return np.where(np.arange(count) < count / 2, first_half, total - 1 - first_half[::-1])


def choose_inputs(inputs: Sequence[int] | None, total: int) -> list[int]:
    """Check the indices of the input waves among `total`. By default they are three, `evenly`."""
    chosen = [int(index) for index in (evenly(3, total) if inputs is None else inputs)]
    if not chosen or chosen != sorted(set(chosen)) or chosen[0] < 0 or chosen[-1] >= total:
        raise ValueError(f"inputs must be rising indices below {total}, not {chosen}")
    return chosen


def with_finer_rows(setup: imaging.Setup, factor: int) -> imaging.Setup:
    """The same setup, with `factor` rows of its grid to each of the present ones."""
    grid = imaging.default_grid(setup)
    depths, across = grid.axes
    rows = np.interp(np.arange(factor * (len(depths) - 1) + 1) / factor, range(len(depths)), depths)
    polar = isinstance(grid, imaging.PolarGrid)
    finer = imaging.PolarGrid(rows, across) if polar else imaging.CartesianGrid(across, rows)
    return replace(setup, grid=finer)


def _with_grid(setup: imaging.Setup | None) -> imaging.Setup:
    return replace(setup, grid=imaging.default_grid(setup)) if setup else imaging.paper_setup()


def identify(split: str, index: int) -> tuple[str, int]:
    """The kind of phantom and the seed that a frame has."""
    if split not in SPLITS:
        raise ValueError(f"split must be one of {list(SPLITS)}, not {split!r}")
    if not 0 <= index < 1_000_000:
        raise ValueError(f"index must be from 0 to 999,999, not {index}")
    return SPLITS[split][index % 4], 1_000_000 * (1 + list(SPLITS).index(split)) + index


def make_phantom(split: str, index: int, *, setup: imaging.Setup | None = None) -> imaging.Phantom:
    """The phantom of a frame, with its true echo strength and masks."""
    kind, seed = identify(split, index)
    return PHANTOMS[kind](seed, setup=setup)


def draw_losses(setup: imaging.Setup, rng: np.random.Generator) -> dict[str, float]:
    """Draw the `attenuation` and the `snr` of a scan, for `simulate`.

    One scan in five has no attenuation, the others up to 0.6 dB/(cm MHz). Channel noise is 15 to
    40 dB below the whole recording, and further below where attenuation fades the deep echoes.
    """
    ours, papers = (
        each.probe.frequency * imaging.default_grid(each).axes[0][-1]
        for each in (setup, imaging.paper_setup())
    )
    attenuation = max(0.0, rng.uniform(-0.15, 0.6))
    snr = rng.uniform(15, 40) + FADING * attenuation * ours / papers
    return {"attenuation": attenuation, "snr": snr}


def make_waves(
    split: str,
    index: int,
    *,
    setup: imaging.Setup | None = None,
    rf: bool = False,
    device: str = "cpu",
) -> np.ndarray:
    """All complex images of a frame: (waves, rows, columns), with `rf` three times as many rows."""
    setup, seed = _with_grid(setup), identify(split, index)[1]
    losses: dict[str, Any] = draw_losses(setup, np.random.default_rng([seed, 1]))
    grid = imaging.default_grid(with_finer_rows(setup, RF_ROWS // 2) if rf else setup)
    highest = 1 + setup.probe.bandwidth / 2  # of the centre frequency
    if rf and np.diff(grid.axes[0]).max() * highest > setup.wavelength / 2:
        raise ValueError("the rows of this grid are too far apart for RF images: use more rows")
    scene = make_phantom(split, index, setup=setup).scene()
    return imaging.scan(scene, setup, grid, seed=seed, device=device, **losses)


def make_frame(
    split: str,
    index: int,
    *,
    setup: imaging.Setup | None = None,
    inputs: Sequence[int] | None = None,
    rf: bool = False,
    device: str = "cpu",
) -> Frame:
    """Simulate one frame.

    Parameters
    ----------
    split, index : "train", "validation" or "test", and the number of the scene.
    setup : all the waves, and their grid. By default the paper's.
    inputs : which of them a network is given. By default the middle one of each third.
    rf : make the RF images too.
    device : where PyTorch does the work.
    """
    setup, kind = _with_grid(setup), identify(split, index)[0]
    inputs = choose_inputs(inputs, len(setup.tilts))
    waves = make_waves(split, index, setup=setup, rf=rf, device=device)
    images = np.concatenate([waves[inputs], imaging.compound(waves)[None]])
    if not rf:
        return Frame(kind, images[:-1], images[-1], setup=setup, inputs=inputs)
    # These rows are close enough to hold the whole band, at positive frequencies only. So the RF
    # is the real part of their band-limited interpolation.
    fine = 2 * np.fft.ifft(np.fft.fft(images, axis=1), 2 * images.shape[1], axis=1)
    iq, real = images[:, :: RF_ROWS // 2].copy(), fine.real[:, :-1].astype(np.float32)
    return Frame(kind, iq[:-1], iq[-1], real[:-1], real[-1], setup, inputs)


def rf_to_iq(rf: ArrayLike) -> np.ndarray:
    """Demodulate RF images (..., rows, columns) to their frame's I/Q grid, keeping the carrier."""
    images = np.asarray(rf)
    rows = images.shape[-2] + 1
    positive = np.fft.rfft(images, rows, axis=-2)[..., : rows // 2, :]
    return np.fft.ifft(positive, axis=-2)[..., :: RF_ROWS // 2, :].astype(np.complex64)


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    with reading(path, "a simulated frame"), h5py.File(path) as file:
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise ValueError(
                f"its format is version {version}, not {FORMAT_VERSION}: update usutils"
            )
        yield file


def _origin(file: h5py.File) -> tuple[imaging.Setup, list[int]]:
    """The setup and the inputs of a stored frame."""
    if file.attrs["format_version"] == 1:
        return imaging.paper_setup(), imaging.THREE_WAVES
    return imaging.Setup.from_record(json.loads(file["setup"][()])), file["inputs"][()].tolist()


def _check_origin(
    stored: tuple[imaging.Setup, list[int]], setup: imaging.Setup, inputs: list[int]
) -> None:
    if others := setup.differences(stored[0]) + ["inputs"] * (inputs != stored[1]):
        raise ValueError(f"frames differ in {', '.join(others)}: give each setup its own folder")


def origin_of(folder: str | Path) -> tuple[imaging.Setup, list[int]] | None:
    """The setup and the inputs of the frames in `folder`, if it holds any."""
    for path in sorted(Path(folder).expanduser().glob(f"*-{NUMBER}.h5")):
        with _open(path) as file:
            return _origin(file)
    return None


def write_frames(
    folder: str | Path,
    split: str,
    count: int,
    *,
    setup: imaging.Setup | None = None,
    inputs: Sequence[int] | None = None,
    rf: bool = False,
    shard: int = 0,
    shards: int = 1,
    device: str = "cpu",
    progress: bool = True,
) -> None:
    """Simulate frames 0 to `count` - 1 of a split into `folder`, skipping those already there.

    `setup`, `inputs`, `rf` and `device` are as in `make_frame`. One of the paper's frames takes
    1.9 MB, or 7.4 MB with `rf`. Its file appears only when it is whole, so a killed run resumes.
    Processes or hosts share the work by each taking one `shard` of `shards`.
    """
    identify(split, count - 1)
    if not 0 <= shard < shards:
        raise ValueError(f"shard must be from 0 to {shards - 1}, not {shard}")
    folder, setup = Path(folder).expanduser(), _with_grid(setup)
    inputs = choose_inputs(inputs, len(setup.tilts))
    _check_origin(origin_of(folder) or (setup, inputs), setup, inputs)
    for index in tqdm(range(shard, count, shards), desc=split, unit="frame", disable=not progress):
        path = folder / f"{split}-{index:06d}.h5"
        if path.exists():
            with _open(path) as file:
                if "rf" in file or not rf:
                    continue
        frame = vars(make_frame(split, index, setup=setup, inputs=inputs, rf=rf, device=device))
        frame |= {"setup": json.dumps(setup.record()), "inputs": inputs}
        with atomic_write(path) as partial, h5py.File(partial, "w") as file:
            file.attrs.update(format_version=FORMAT_VERSION, kind=frame.pop("kind"))
            file.update({name: array for name, array in frame.items() if array is not None})


class FrameSet(Sequence):
    """The frames of one split in a folder, each read from disk only when it is asked for.

    Parameters
    ----------
    folder, split : as given to `write_frames`.
    rf : read the RF images too.

    Attributes
    ----------
    setup : that of every frame.
    inputs : which of its waves they hold.
    """

    def __init__(self, folder: str | Path, split: str, *, rf: bool = False) -> None:
        identify(split, 0)
        self.paths = sorted(Path(folder).expanduser().glob(f"{split}-{NUMBER}.h5"))
        self.names = ["iq", "target", "rf", "rf_target"] if rf else ["iq", "target"]
        if not self.paths:
            raise FileNotFoundError(
                f"no {split} frames in {folder}: make them with write_frames or simulate_dataset.py"
            )
        with _open(self.paths[0]) as file:
            self.setup, self.inputs = _origin(file)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        """One `Frame`, or for a slice a smaller `FrameSet`."""
        if isinstance(index, slice):
            part = copy(self)
            part.paths = self.paths[index]
            return part
        with _open(self.paths[index]) as file:
            if self.names[-1] not in file:
                raise ValueError("it has no RF images; simulate it again with rf")
            _check_origin(_origin(file), self.setup, self.inputs)
            images = {name: file[name][()] for name in self.names}
            return Frame(file.attrs["kind"], **images, setup=self.setup, inputs=self.inputs)
