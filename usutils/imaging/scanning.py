"""A simulated scan in one call."""

from typing import Any

import numpy as np
import torch

from .acquisition import Setup
from .beamforming import beamform
from .display import depth_gain
from .grids import Grid
from .recording import default_grid
from .simulation import Scene, simulate


def scan(
    scene: Scene,
    setup: Setup,
    grid: Grid | None = None,
    *,
    f_number: float = 0.0,
    attenuation: float = 0.0,
    device: str | torch.device = "cpu",
    **options: Any,
) -> np.ndarray:
    """`simulate`, `beamform` and the matching `depth_gain`: (transmits, rows, columns) complex64.

    Parameters
    ----------
    scene : the scatterers, such as `phantom.scene()`.
    setup : the probe and its transmits.
    grid : the pixels; by default `default_grid(setup)`.
    f_number : as in `beamform`.
    attenuation : the tissue's, in dB/(cm MHz), which the gain undoes.
    device : where PyTorch does the work.
    **options : `snr`, `seed` and the other arguments of `simulate`.
    """
    grid = grid or default_grid(setup)
    channels = simulate(scene, setup, attenuation=attenuation, device=device, **options)
    waves = beamform(channels, grid, f_number=f_number, device=device)
    return depth_gain(waves, grid, setup=setup, f_number=f_number, attenuation=attenuation)
