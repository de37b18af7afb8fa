"""A network for any diverging waves, calibrated on simulations of those very waves.

The simulator records a few scenes twice: with the user's waves, and with the many that are wanted.
That is all that `adapt` needs. The result is kept on disk, under a name made from the setup.
"""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pooch
from numpy.typing import ArrayLike
from scipy import ndimage
from tqdm.auto import trange

from .. import imaging
from ..data.datasets import draw_losses, make_phantom
from ..data.weights import load_weights
from ..reconstruction import PositionNet
from .adaptation import MAX_INPUTS, MAX_PIXELS, fit_model
from .train_network import save_network
from .trained_for import TrainedFor, is_symmetric, mirrored

REVISION = 1  # raise it when a change to this recipe or to the simulator outdates stored networks
SCENES, FLAWED = 9, 3  # the first few have a wrong speed of sound, aberration and dead elements
# A network that is free to fill the nulls of speckle scores better, but where noise or aberration
# makes it unsure, it paints the tissue smooth. So this one may only double a pixel's power.
MOST_FILL = 2.0
FLOOR = 1e-6  # of the brightest pixel: anything weaker is no echo


def cache_folder() -> Path:
    """The folder named by ``USUTILS_CACHE``, or else ``usutils/calibrations`` in the user's."""
    default = pooch.os_cache("usutils") / "calibrations"
    return Path(os.environ.get("USUTILS_CACHE") or default).expanduser()


def calibrate(
    setup: imaging.Setup, tilts: ArrayLike, f_number: float = 0.0, *, device: str = "cpu"
) -> PositionNet:
    """Return a network from the waves of `setup` to the compound of those at `tilts` (radians).

    It takes their images on ``setup.grid``, beamformed with `f_number`, at an even brightness.
    """
    grid, target = imaging.default_grid(setup), waves_at(setup, tilts)
    if np.prod(grid.shape) > MAX_PIXELS or len(setup.tilts) > MAX_INPUTS:
        raise ValueError(
            f"a calibration takes up to {MAX_INPUTS} waves and {MAX_PIXELS:,} pixels, "
            f"not {len(setup.tilts)} and {np.prod(grid.shape):,}"
        )
    setup = replace(setup, grid=grid)
    known = TrainedFor(setup, target.tilts.tolist(), float(f_number))
    key = hashlib.sha256(json.dumps([REVISION, known.record()]).encode()).hexdigest()
    path = cache_folder() / f"{key[:16]}.safetensors"
    try:
        network = PositionNet.from_tensors(load_weights(path, model="position-net")[0])
    except (OSError, ValueError):  # not made yet, or damaged
        images = simulate_pairs(setup, target, f_number, device)
        flawed, dilation = FLAWED * len(images) // SCENES, _dilation(setup, grid)
        network = fit_model(
            images, flawed=flawed, dilation=dilation, most_fill=MOST_FILL, device=device
        )
        # Rounded as in the file, so that the first call gives what later ones will.
        network = PositionNet.from_tensors(network.tensors())
        network.trained_for = known
        with suppress(OSError):  # a full or read-only disk costs time, and not the picture
            save_network(path, network, command="usutils.reconstruct", seed=0)
    network.trained_for = known
    return network


def waves_at(setup: imaging.Setup, tilts: ArrayLike) -> imaging.Setup:
    """Waves like those of `setup`, at other `tilts` (radians).

    They have the same opening. If the waves' openings differ, the new virtual sources are as deep
    as those of the neighbouring tilts, so sources on a line stay on that line.
    """
    if np.ptp(setup.opening) < 1e-6:
        return replace(setup, tilts=np.asarray(tilts), opening=np.max(setup.opening))
    order, angles = np.argsort(setup.tilts), imaging.Setup(setup.probe, tilts).tilts
    behind = np.interp(angles, setup.tilts[order], -setup.sources()[1][order])
    # Solve tan(tilt + opening / 2) - tan(tilt - opening / 2) = array's length / behind.
    straight = np.arctan(setup.probe.x[-1] / behind)  # half of the opening, at no tilt
    opening = straight + np.arcsin(np.sin(straight) * np.cos(2 * angles))
    return replace(setup, tilts=angles, opening=opening)


def levelling_gain(images: np.ndarray, grid: imaging.Grid) -> np.ndarray:
    """A smooth gain that evens out (waves, rows, columns), as a sonographer's sliders would.

    It is read from the images: a parabola through their log envelope, against distance.
    """
    distance, envelope = np.hypot(*grid.points()), np.abs(images).astype(float).mean(0)
    heard = envelope > FLOOR * envelope.max()
    if not heard.any():
        return np.ones(grid.shape, np.float32)
    distance = distance.clip(distance[heard].min(), distance[heard].max())
    powers = (distance / (distance.max() or 1))[..., None] ** np.arange(3)
    level = powers @ np.linalg.lstsq(powers[heard], np.log(envelope[heard]))[0]
    return np.exp(level.mean() - level).astype(np.float32)


def simulate_pairs(
    setup: imaging.Setup, target: imaging.Setup, f_number: float, device: str
) -> np.ndarray:
    """Training scenes: (frames, the waves of `setup` and then the compound, rows, columns)."""
    grid, waves = imaging.default_grid(setup), len(setup.tilts)
    openings = [np.broadcast_to(each.opening, each.tilts.shape) for each in (setup, target)]
    both = replace(setup, tilts=np.r_[setup.tilts, target.tilts], opening=np.concatenate(openings))
    frames = []
    for index in trange(SCENES, desc="Calibrating for these waves, once", leave=False, delay=2):
        rng = np.random.default_rng(index)
        flaws: dict[str, Any] = draw_losses(setup, rng)
        if index < FLAWED:
            flaws |= _draw_flaws(setup, rng)
        scene = make_phantom("train", index, setup=setup).scene()
        channels = imaging.simulate(scene, both, seed=index, device=device, **flaws)
        images = imaging.beamform(channels, grid, f_number=f_number, device=device)
        images *= levelling_gain(images[:waves], grid)
        frames.append([*images[:waves], images[waves:].mean(0)])
    pairs = np.array(frames)
    if is_symmetric(setup) and is_symmetric(target):  # then each scene's mirror image is free
        return np.stack([pairs, mirrored(pairs)], axis=1).reshape(-1, *pairs.shape[1:])
    return pairs


def _dilation(setup: imaging.Setup, grid: imaging.Grid) -> int:
    """Columns between a filter's taps: as many as fit into 0.7 of the narrowest beam."""
    beam = setup.wavelength / (setup.probe.aperture if isinstance(grid, imaging.PolarGrid) else 1)
    return max(1, int(0.7 * beam / np.diff(grid.axes[1]).max()))


def _draw_flaws(setup: imaging.Setup, rng: np.random.Generator) -> dict[str, Any]:
    elements, cycle = setup.probe.elements, 1 / setup.probe.frequency
    bumps = ndimage.gaussian_filter1d(rng.normal(size=elements), elements / 16)
    return {
        "speed_of_sound": setup.speed_of_sound * rng.uniform(0.96, 1.04),
        "aberration": np.clip(bumps / bumps.std() * rng.uniform(0, 0.2) * cycle, -1e-6, 1e-6),
        "sensitivity": (rng.random(elements) > rng.uniform(0, 0.15)).astype(float),
    }
