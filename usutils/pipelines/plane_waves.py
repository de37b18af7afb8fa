"""From the channel data of a few plane waves to the image that many would give.

1. Fit scatterers to the echoes, as if tissue were equally bright everywhere.
2. From that fit, a network says how bright the tissue is at each place. Fit again with this prior.
3. Predict the echoes of the waves that were not sent, and beamform them.
4. A second network blends that image with the measured ones, and says how unsure it is.
"""

from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import map_coordinates

from ..data.weights import load_weights, shipped
from ..imaging import CartesianGrid, Channels, Grid, Setup, beamform, compound, demodulate
from ..reconstruction.echo_fit import EchoFit, typical_level
from ..reconstruction.echo_model import turn
from ..reconstruction.prior import EchoPrior, StrengthNet, likeliest_power
from ..torch_state import torch_defaults

FIRST_FIT: dict = {"steps": 8, "noise": 0.1}
SECOND_FIT: dict = {"steps": 25, "noise": 0.06}
STRENGTHS = 0.1, 3.0  # a prior of wider range would need many more steps
BORDER = 4  # wavelengths around the user's grid that the blend looks at as well


@torch_defaults()
@torch.no_grad()
def reconstruct_plane_waves(
    channels: Channels,
    grid: Grid,
    tilts: np.ndarray,
    f_number: float,
    device: str = "cpu",
    prior: EchoPrior | None = None,
) -> np.ndarray:
    """Estimate ``compound(beamform(...))`` of plane waves at `tilts`: see `usutils.reconstruct`.

    `prior` is from `load_prior`; by default the shipped one. The fit itself runs on the CPU.
    """
    channels, prior = demodulate(channels), (prior or _shipped_prior()).to(device)
    setup, (x, z) = channels.setup, grid.points()
    measured = beamform(channels, grid, f_number=f_number, device=device)
    recorded = np.isclose(np.asarray(tilts)[:, None], setup.tilts, rtol=0, atol=1e-6)
    if recorded.any(axis=1).all() or not measured.any():  # nothing is missing, or nothing is there
        return compound(measured[recorded.argmax(axis=1)])

    heard = measured.any(axis=0)  # pixels past the end of the recording stay black
    field = abs(x[heard]).max(), z[heard].max()
    fit = EchoFit(channels, *field)
    amplitudes, strength = fit_with_prior(fit, prior.strength)
    predicted = fit.predict(amplitudes, np.r_[setup.tilts, tilts])

    # The network decides on the lattice, whose pixels it knows.
    inner, part = picture_lattice(fit, *field)
    on_lattice = candidates(channels, predicted, inner, f_number, device)
    levels = tissue_levels(on_lattice)
    terms = blend_terms(on_lattice, levels, inner, setup)
    inputs = terms, strength[None][part], facts(setup, inner, tilts, f_number)
    decisions = prior.blend.decide(*(torch.tensor(a[None], device=device) for a in inputs))

    # Its decisions are smooth enough to interpolate, but speckle is not: that is beamformed anew.
    rows = np.interp(z, inner.z, np.arange(len(inner.z)))
    columns = np.interp(x, inner.x, np.arange(len(inner.x)))
    weights, filtered, variance = (
        np.stack([map_coordinates(m, [rows, columns], order=1) for m in maps[0].cpu().numpy()])
        for maps in decisions
    )
    levels = np.stack([np.interp(z, inner.z, level[:, 0]) for level in levels])
    on_grid = candidates(channels, predicted, grid, f_number, device)
    terms = blend_terms(on_grid, levels, grid, setup)
    mean = torch.tensor((weights * terms).sum(axis=0) + filtered[0])
    image = likeliest_power(mean.abs() ** 2, torch.tensor(variance[0])).sqrt() * mean.sgn()
    return (heard * image.numpy() * levels[0] * _carrier(grid, setup)).astype(np.complex64)


def fit_with_prior(fit: EchoFit, network: StrengthNet) -> tuple[np.ndarray, np.ndarray]:
    """Steps 1 and 2: the amplitudes and the strength on the fit's lattice, both (z, x)."""
    first, device = fit.solve(**FIRST_FIT), next(network.parameters()).device
    about = facts(fit.setup, fit.lattice.grid)
    with torch.no_grad():
        powers = network.features(torch.tensor(first[None], device=device))
        strength = network(powers, torch.tensor(about[None], device=device))
    strength = strength[0, 0].clamp(*STRENGTHS).cpu().numpy()
    return fit.solve(**SECOND_FIT, strength=strength, start=first * strength.clip(max=1)), strength


def picture_lattice(fit: EchoFit, half_width: float, depth: float) -> tuple[CartesianGrid, tuple]:
    """The part of the fit's lattice that holds a picture and the array's width, and its slices."""
    lattice, border = fit.lattice.grid, BORDER * fit.setup.wavelength
    outside = int(np.sum(lattice.x < -max(half_width, fit.setup.probe.x[-1]) - border))
    rows, columns = slice(np.sum(lattice.z < depth + border)), slice(outside, -outside or None)
    return CartesianGrid(lattice.x[columns], lattice.z[rows]), (..., rows, columns)


def candidates(
    channels: Channels, predicted: Channels, grid: Grid, f_number: float, device: str = "cpu"
) -> np.ndarray:
    """Step 3: five compounds, (5, rows, columns).

    They are the recorded waves; the model's of those waves; the model's of the wanted ones, which
    follow them in `predicted`; and the recorded waves through a smooth and through a wide window.
    """
    images = partial(beamform, grid=grid, device=device)
    model = np.split(images(predicted, f_number=f_number), [len(channels.data)])
    plain, wide = images(channels, f_number=f_number), images(channels, f_number=0.5)
    smooth = images(channels, f_number=0.9, apodisation="hann")
    return np.stack([waves.mean(axis=0) for waves in (plain, *model, smooth, wide)])


def tissue_levels(images: np.ndarray) -> np.ndarray:
    """The level of each of the `candidates` at each depth, (5, z, 1). The first 3 share one."""
    plain, smooth, wide = (typical_level(abs(image).T, 20) for image in images[[0, 3, 4]])
    return np.stack([plain, plain, plain, smooth, wide])[..., None]


def blend_terms(images: np.ndarray, levels: np.ndarray, grid: Grid, setup: Setup) -> np.ndarray:
    """What `BlendNet` takes: an estimate and four changes to it, levelled, without the carrier."""
    plain, model_few, model_many, smooth, wide = images / levels / _carrier(grid, setup)
    misfit = plain - model_few  # what the model could not explain is part echo and part noise
    estimate = model_many + misfit / 2
    terms = estimate, misfit, plain - estimate, smooth - estimate, wide - estimate
    return np.stack(terms).astype(np.complex64)


def facts(
    setup: Setup, grid: CartesianGrid, tilts: np.ndarray | None = None, f_number: float = 0.0
) -> np.ndarray:
    """What the networks are told beside the echoes: (FACTS, z, x), each within about -1 to 1."""
    x, z = (axis / setup.probe.aperture for axis in grid.points())
    maps = (
        np.tanh(8 * (abs(x) - 0.5)),  # under the array, or beside it
        2 * np.exp(-2 * z) - 1,  # near it, or deep
        np.clip(3 * (setup.probe.pitch / setup.wavelength - 0.9), -1, 1),  # grating lobes
        2 / len(setup.tilts) - 1,  # one wave, or many
        min(f_number, 2.5) - 1.25,
        0 if tilts is None else min(4 * np.ptp(tilts), 2.5) - 1.4,  # the span of the wanted waves
    )
    return np.stack(np.broadcast_arrays(*maps)).astype(np.float32)


def _carrier(grid: Grid, setup: Setup) -> np.ndarray:
    return turn(2 * grid.points()[1] / setup.wavelength)


@torch_defaults(seed=0)
def load_prior(path: str | Path | None = None) -> EchoPrior:
    """The two networks: the shipped ones, or those of train_prior.py's file."""
    networks = EchoPrior()
    networks.load_state_dict(load_weights(path or shipped("echo-prior"), model="echo-prior")[0])
    return networks.eval()


_shipped_prior = cache(load_prior)
