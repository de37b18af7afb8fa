"""Simulated frames for the reconstruction networks: how each is made, stored and read.

A frame is fixed by its split and its index, so no scene is in two splits, and the test set is
the same for everyone. A data set is a folder with one HDF5 file per frame.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from usutils import imaging
from usutils.data.atomic import atomic_write
from usutils.data.reading import reading

FORMAT_VERSION = 1
TEST_SCENES = 100
RF_ROWS = 6  # RF samples per row of I/Q: 11.6 MHz, nearly four per cycle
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
    """Three waves and the image that they should become, with depth gain, on the paper's grid.

    Attributes
    ----------
    kind : "random", "cyst", "wire" or "pelvic".
    iq, target : complex64 (3, 329, 176) and (329, 176); the target is the mean of all 31 waves.
    rf, rf_target : the same as float32 RF images of 1969 rows, if they were asked for.
    """

    kind: str
    iq: np.ndarray
    target: np.ndarray
    rf: np.ndarray | None = None
    rf_target: np.ndarray | None = None


def identify(split: str, index: int) -> tuple[str, int]:
    """The kind of phantom and the seed that a frame has."""
    if split not in SPLITS:
        raise ValueError(f"split must be one of {list(SPLITS)}, not {split!r}")
    if not 0 <= index < 1_000_000:
        raise ValueError(f"index must be from 0 to 999,999, not {index}")
    return SPLITS[split][index % 4], 1_000_000 * (1 + list(SPLITS).index(split)) + index


def make_phantom(split: str, index: int) -> imaging.Phantom:
    """The phantom of a frame, with its true echo strength and masks."""
    kind, seed = identify(split, index)
    return PHANTOMS[kind](seed)


def make_waves(split: str, index: int, *, rf: bool = False, device: str = "cpu") -> np.ndarray:
    """All 31 complex images of a frame: (31, 329, 176), or with `rf` three times as many rows.

    One frame in five has no attenuation, the others up to 0.6 dB/(cm MHz). Channel noise is 15 to
    40 dB below the whole recording, and further below where attenuation fades the deep echoes.
    """
    _, seed = identify(split, index)
    rng = np.random.default_rng([seed, 1])
    attenuation = max(0.0, rng.uniform(-0.15, 0.6))
    snr = rng.uniform(15, 40) + 45 * attenuation
    setup, grid = imaging.paper_setup(), imaging.paper_grid()
    if rf:
        rows = RF_ROWS // 2 * (len(grid.radii) - 1) + 1
        grid = imaging.PolarGrid(np.linspace(grid.radii[0], grid.radii[-1], rows), grid.angles)
    scene = make_phantom(split, index).scene()
    channels = imaging.simulate(
        scene, setup, attenuation=attenuation, snr=snr, seed=seed, device=device
    )
    waves = imaging.beamform(channels, grid, device=device)
    return imaging.depth_gain(waves, grid, attenuation=attenuation)


def frame_from_waves(kind: str, waves: np.ndarray) -> Frame:
    """Pick the three inputs and compound the target, from what `make_waves` returns."""
    images = np.concatenate([waves[imaging.THREE_WAVES], imaging.compound(waves)[None]])
    if images.shape[1:] == imaging.paper_grid().shape:
        return Frame(kind, images[:3], images[3])
    # These rows are close enough to hold the whole band, at positive frequencies only. So the RF
    # is the real part of their band-limited interpolation.
    rows = images.shape[1]
    rf = 2 * np.fft.ifft(np.fft.fft(images, axis=1), 2 * rows, axis=1).real[:, :-1]
    iq, rf = images[:, :: RF_ROWS // 2].copy(), rf.astype(np.float32)
    return Frame(kind, iq[:3], iq[3], rf[:3], rf[3])


def make_frame(split: str, index: int, *, rf: bool = False, device: str = "cpu") -> Frame:
    """Simulate frame `index` of "train", "validation" or "test"; with `rf`, its RF images too."""
    return frame_from_waves(
        identify(split, index)[0], make_waves(split, index, rf=rf, device=device)
    )


def rf_to_iq(rf: ArrayLike) -> np.ndarray:
    """Demodulate RF images (..., 1969, 176) to the paper's grid, keeping the carrier's phase."""
    images = np.asarray(rf)
    rows = images.shape[-2] + 1
    positive = np.fft.rfft(images, rows, axis=-2)[..., : rows // 2, :]
    return np.fft.ifft(positive, axis=-2)[..., :: RF_ROWS // 2, :].astype(np.complex64)


@contextmanager
def _open(path: Path) -> Iterator[h5py.File]:
    with reading(path, "a simulated frame"), h5py.File(path) as file:
        if (version := file.attrs["format_version"]) != FORMAT_VERSION:
            raise ValueError(
                f"its format is version {version}, not {FORMAT_VERSION}: update usutils"
            )
        yield file


def write_frames(
    folder: str | Path,
    split: str,
    count: int,
    *,
    rf: bool = False,
    shard: int = 0,
    shards: int = 1,
    device: str = "cpu",
    progress: bool = True,
) -> None:
    """Simulate frames 0 to `count` - 1 of a split into `folder`, skipping those already there.

    A frame takes 1.9 MB, or 7.4 MB with `rf`. Its file appears only when it is whole, so a killed
    run resumes. Processes or hosts share the work by each taking one `shard` of `shards`.
    """
    identify(split, count - 1)
    if not 0 <= shard < shards:
        raise ValueError(f"shard must be from 0 to {shards - 1}, not {shard}")
    for index in tqdm(range(shard, count, shards), desc=split, unit="frame", disable=not progress):
        path = Path(folder).expanduser() / f"{split}-{index:06d}.h5"
        if path.exists():
            with _open(path) as file:
                if "rf" in file or not rf:
                    continue
        frame = vars(make_frame(split, index, rf=rf, device=device))
        with atomic_write(path) as partial, h5py.File(partial, "w") as file:
            file.attrs.update(format_version=FORMAT_VERSION, kind=frame.pop("kind"))
            file.update({name: array for name, array in frame.items() if array is not None})


class FrameSet(Sequence):
    """The frames of one split in a folder, each read from disk only when it is asked for.

    Parameters
    ----------
    rf : read the RF images too.
    """

    def __init__(self, folder: str | Path, split: str, *, rf: bool = False) -> None:
        identify(split, 0)
        self.paths = sorted(Path(folder).expanduser().glob(f"{split}-{'[0-9]' * 6}.h5"))
        self.names = ["iq", "target", "rf", "rf_target"] if rf else ["iq", "target"]
        if not self.paths:
            raise FileNotFoundError(
                f"no {split} frames in {folder}: make them with write_frames or simulate_dataset.py"
            )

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
            return Frame(file.attrs["kind"], *(file[name][()] for name in self.names))
