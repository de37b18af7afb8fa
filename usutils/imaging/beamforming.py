"""Delay-and-sum: from channel data to one complex image per transmit."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..torch_state import torch_defaults
from . import _checks
from .acquisition import Setup
from .demodulation import demodulate, upsample
from .grids import Grid
from .recording import Channels

MAX_VALUES = 250_000_000  # transmits x pixels: 2 GB of images
_SAMPLES_PER_CYCLE = 16  # so fine that the nearest I/Q sample beats linear interpolation at 2
_PIXELS_AT_ONCE = 2**15  # bounds the memory of the receive tables
_VALUES_AT_ONCE = 2**19  # keeps the inner loop in the processor's cache
_WINDOWS = {"rectangle": 1.0, "hamming": 0.54, "hann": 0.5}  # a in a + (1 - a) cos(pi u)


@torch_defaults()
def beamform(
    channels: Channels,
    grid: Grid,
    *,
    f_number: float = 0.0,
    apodisation: str = "rectangle",
    device: str | torch.device = "cpu",
) -> np.ndarray:
    """Focus every transmit's echoes on every pixel. No depth gain is applied.

    For each pixel, each element's I/Q is read at the time that an echo from there would arrive,
    turned by the carrier's phase at that time, and summed over the elements.

    Parameters
    ----------
    channels : RF or I/Q, with its timing and geometry.
    grid : the pixels. Those beyond the end of the recording come out as zero.
    f_number : depth divided by the width of the receive aperture; 0 uses the whole array.
    apodisation : "rectangle", "hamming" or "hann": weights across that aperture.
    device : where PyTorch does the work.

    Returns
    -------
    (transmits, rows, columns) complex64 images, which keep the carrier's phase.
    """
    if not isinstance(channels, Channels) or not isinstance(grid, Grid):
        raise TypeError(
            "expected Channels, from simulate or load_channels, and a grid, such as setup.grid; "
            f"not {type(channels).__name__} and {type(grid).__name__}"
        )
    _checks.between("f_number", f_number, 0, 20, "depths per aperture")
    if apodisation not in _WINDOWS:
        raise ValueError(f"apodisation must be one of {list(_WINDOWS)}, not {apodisation!r}")
    shape = (len(channels.data), *grid.shape)
    if np.prod(shape) > MAX_VALUES:
        raise ValueError(f"images of shape {shape} exceed {MAX_VALUES:,} values: use fewer pixels")
    channels = demodulate(channels)
    x, _ = points = np.reshape(grid.points(), (2, -1))
    images = np.empty((shape[0], len(x)), np.complex64)
    for start in range(0, len(x), _PIXELS_AT_ONCE):
        part = np.arange(start, min(start + _PIXELS_AT_ONCE, len(x)))
        if f_number:  # from left to right, so that each element serves one run of pixels
            part = part[x[part].argsort(kind="stable")]
        pixel_x, pixel_z = torch.tensor(points.take(part, 1), dtype=torch.float32, device=device)
        outward = channels.setup.arrival_tensor(pixel_x, pixel_z)
        listeners = _listeners(channels.setup, pixel_x, pixel_z, f_number, _WINDOWS[apodisation])
        images[:, part] = _delay_and_sum(channels, outward, list(listeners)).cpu().numpy()
    return images.reshape(shape)


class _Listener(NamedTuple):
    """One element's part in the sum."""

    element: int
    pixels: slice  # those whose aperture it may be in
    back: torch.Tensor  # (pixels,) time from each to the element, in seconds
    factor: torch.Tensor  # (pixels,) its weight, times the carrier's phase over that time


def _listeners(
    setup: Setup, x: torch.Tensor, z: torch.Tensor, f_number: float, flat: float
) -> Iterator[_Listener]:
    """The elements that listen to pixels (x, z), through the window flat + (1 - flat) cos(pi u)."""
    if f_number:  # the pixels run from left to right, so each element's lie between two of them
        half = z / (2 * f_number) + 1e-6  # a little over half of each pixel's aperture
        left, right = (x - half).cpu().numpy(), (x + half).cpu().numpy()
        firsts = np.searchsorted(np.maximum.accumulate(right), setup.probe.x)
        lasts = np.searchsorted(np.minimum.accumulate(left[::-1])[::-1], setup.probe.x)
    for element, position in enumerate(setup.probe.x):
        if f_number:  # u runs from -1 to 1 across the aperture
            if firsts[element] >= lasts[element]:
                continue
            pixels = slice(firsts[element], lasts[element])
            u = (position - x[pixels]) * (2 * f_number) / z[pixels].clamp(min=1e-9)
        else:
            pixels, u = slice(None), x.new_tensor(2 * position / setup.probe.aperture)
        back = torch.hypot(x[pixels] - position, z[pixels]).div_(setup.speed_of_sound)
        factor = phasor(setup.probe.frequency * back)
        if flat < 1:
            factor *= (u.abs() <= 1) * (flat + (1 - flat) * torch.cos(torch.pi * u))
        elif f_number:
            factor.masked_fill_(u.abs() > 1, 0)
        yield _Listener(element, pixels, back, factor)


def _delay_and_sum(
    channels: Channels, outward: torch.Tensor, listeners: list[_Listener]
) -> torch.Tensor:
    """Sum I/Q at the times `outward` (transmits, pixels) plus each listener's way back."""
    frequency, rate = channels.setup.probe.frequency, channels.sampling_rate
    images = torch.zeros_like(outward, dtype=torch.complex64)
    if not listeners:
        return images

    # Keep just the stretch of the recording that these pixels need, with zeros past its ends.
    outward_samples = (outward - outward.new_tensor(channels.start_times)[:, None]) * rate
    first = int(outward_samples.min() + min(each.back.min() for each in listeners) * rate) - 8
    last = int(outward_samples.max() + max(each.back.max() for each in listeners) * rate) + 8
    stretch = np.zeros((*channels.data.shape[:2], last - first), np.complex64)
    recorded = channels.data[..., max(first, 0) : max(last, 0)]
    stretch[..., max(-first, 0) :][..., : recorded.shape[-1]] = recorded
    iq = torch.from_numpy(stretch).to(outward.device)

    finer = int(np.ceil(_SAMPLES_PER_CYCLE * frequency / rate))
    outward_index = (outward_samples - first) * finer + 0.5  # so that truncating rounds
    step = max(1, _VALUES_AT_ONCE // max(outward.shape[1], iq.shape[-1] * finer))
    for start in range(0, len(images), step):
        waves = slice(start, start + step)
        image, way_out = images[waves], outward_index[waves]
        # Every element reuses these three, so that they stay in the cache.
        buffers = way_out.clone(), way_out.long(), image.clone()
        for element, pixels, back, factor in listeners:
            round_trip, index, echoes = (buffer[:, : len(back)] for buffer in buffers)
            index.copy_(torch.add(way_out[:, pixels], back * (rate * finer), out=round_trip))
            torch.gather(upsample(iq[waves, element], finer), 1, index, out=echoes)
            image[:, pixels].addcmul_(echoes, factor)
    # The carrier's phase splits into a receive and a transmit factor, each computed only once.
    return images.mul_(phasor(frequency * outward))


def phasor(cycles: torch.Tensor) -> torch.Tensor:
    """exp(2 pi j cycles), from a real cosine and sine: several times faster than a complex exp."""
    angle = cycles.frac().mul_(2 * torch.pi)
    return torch.complex(angle.cos(), angle.sin_())


def compound(iq: ArrayLike) -> np.ndarray:
    """Coherent compounding: the mean of the complex images `iq`, (transmits, rows, columns)."""
    images = _checks.finite("iq", iq)
    if images.ndim != 3:
        raise ValueError(f"iq must be (transmits, rows, columns), not of shape {images.shape}")
    return images.mean(axis=0)
