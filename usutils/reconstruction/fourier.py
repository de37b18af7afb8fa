"""Convolution by Fourier transform, tile by tile (overlap-save).

A convolution is a product of spectra, at a cost that hardly depends on the kernel's size. The
spectra of all kernels at the size of a whole frame would fill a gigabyte, so the image is cut into
small overlapping tiles that share one small set of them. Tiles are narrow and long: along depth
they take an FFT, and along angle a product with a Fourier matrix, which is quicker at that size.
In this file images are transposed, (angle, depth), so that depth is contiguous in memory.
"""

import itertools
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .activations import winners

Pair = tuple[int, int]
TILE_SIDES = range(8, 65, 2), (16, 32, 48, 64, 80, 96, 128, 192, 256, 384)  # angle, depth
# Values transformed at a time. On a CPU, small blocks reuse memory instead of asking for more.
BLOCK = {"cpu": 2**20, "cuda": 2**27}

# Rough nanoseconds on a typical core. They choose the tile and the route, and not the mathematics.
START_NS, KERNEL_SPECTRUM_NS = 4e5, 4  # once a call: in all, and for each value of the spectra
MATRIX_NS, FFT_NS, MIX_NS = 0.09, 0.3, 0.11  # a step along angle, along depth, and across channels
COPY_NS, SLOW_COPY_NS, REORDER_NS = 2, 2.5, 1.5  # moving a value; slow if the FFT is no power of 2
REAL_NS, COMPLEX_NS, WEIGHT_NS = 0.022, 0.08, 3  # sliding: each product, and packing each weight
FEWEST_KERNELS = 16  # sliding fewer saves no time
LARGE_BYTES, FRESH_BYTE_NS = 2**25, 3  # a larger array needs fresh memory, which is slow to get

_unscaled_ifft = partial(torch.fft.ifft, norm="forward")


def fft_conv2d(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, pieces: int = 1) -> Tensor:
    """Compute `conv2d` through spectra, whatever the sizes. It can be differentiated once."""
    x, weight = x.mT, weight.mT
    batch, _, angle, depth = x.shape
    _, tile, kept = _plan(x.shape, weight.shape, x.is_complex())
    across, down = math.ceil(angle / kept[0]), math.ceil(depth / kept[1])
    left, top = weight.shape[2] // 2, weight.shape[3] // 2
    right = (across - 1) * kept[0] + tile[0] - left - angle
    bottom = (down - 1) * kept[1] + tile[1] - top - depth
    strips = _Windows.apply(F.pad(x, (top, bottom, left, right)), 2, tile[0], kept[0])
    tiles = _Windows.apply(strips, 4, tile[1], kept[1])  # (batch, in, across, angle, down, depth)
    tiles = tiles.permute(0, 2, 4, 1, 3, 5).flatten(1, 2)
    if not x.is_complex():
        # A real kernel never mixes real and imaginary parts, so two tiles can travel as one.
        tiles = F.pad(tiles, (0, 0) * 3 + (0, across * down % 2))
        tiles = torch.complex(*tiles.chunk(2, dim=1))
        bias = None if bias is None else torch.complex(bias, bias)
    spectrum = _kernel_spectrum(weight.to(tiles.dtype), tile)
    y = _FilterTiles.apply(tiles.flatten(0, 1), spectrum, bias, kept, pieces, x.is_complex())
    y = y.unflatten(0, (batch, -1))
    if not x.is_complex():
        y = torch.cat(y.unbind(-1), dim=1)[:, : across * down]
    y = y.unflatten(1, (across, down)).permute(0, 3, 1, 4, 2, 5)
    return y.reshape(batch, -1, across * kept[0], down * kept[1])[..., :angle, :depth].mT


class _Windows(torch.autograd.Function):
    """Split an axis into (windows, size): ``Tensor.unfold`` with a far quicker gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, axis: int, size: int, step: int) -> Tensor:
        ctx.layout = x.shape, axis, size, step
        return x.unfold(axis, size, step).movedim(-1, axis + 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        shape, axis, size, step = ctx.layout
        total = gradient.new_zeros(shape)
        for i, window in enumerate(gradient.unbind(axis)):
            total.narrow(axis, i * step, size).add_(window)
        return total, None, None, None


class _FilterTiles(torch.autograd.Function):
    """Transform, mix channels at each frequency, transform back, maxout: a few tiles at a time.

    Written by hand so that the many channels before maxout are never all in memory. The backward
    pass takes the same steps in reverse. It works on the conjugate of the gradient, which turns
    each step's adjoint into its plain transpose; and a Fourier matrix is its own transpose.
    """

    @staticmethod
    def forward(
        ctx: Any,
        tiles: Tensor,
        spectrum: Tensor,
        bias: Tensor | None,
        kept: Pair,
        pieces: int,
        is_complex: bool,
    ) -> Tensor:
        frequencies, inputs, out = spectrum.shape
        per_block = max(inputs, BLOCK[tiles.device.type] // (frequencies * out))
        inverse = _waves(tiles.shape[2], tiles.shape[2], tiles)
        results, saved = [], []
        for block in tiles.chunk(math.ceil(len(tiles) / per_block)):
            x = _to_spectra(block, inverse.conj_physical(), torch.fft.fft)
            y = x @ spectrum
            if bias is not None:
                y[0] += bias  # a constant is frequency zero
            y = _to_tiles(y, inverse[:, : kept[0]], _unscaled_ifft)
            groups = _groups(y, kept, pieces, is_complex)
            index = winners(groups)
            results.append(groups.gather(2, index).squeeze(2))
            if any(ctx.needs_input_grad):
                saved += [x, index]
        ctx.save_for_backward(spectrum, inverse, *saved)
        ctx.layout = tiles.shape[3], kept, pieces, is_complex
        return torch.cat(results)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        spectrum, inverse, *saved = ctx.saved_tensors
        length, kept, pieces, is_complex = ctx.layout
        to_tiles, to_spectrum = [], torch.zeros_like(spectrum)
        to_bias = spectrum.new_zeros(spectrum.shape[2])
        # For pairs of real tiles, the conjugate flips the sign of the second.
        conj = gradient.conj_physical() if is_complex else gradient * gradient.new_tensor([1, -1])
        for part, x, index in zip(conj.split(len(saved[1])), saved[::2], saved[1::2], strict=True):
            y = spectrum.new_zeros(len(part), spectrum.shape[2], kept[0], length)
            _groups(y, kept, pieces, is_complex).scatter_(2, index, part.unsqueeze(2))
            y = _to_spectra(y, inverse[:, : kept[0]], _unscaled_ifft)
            to_spectrum.baddbmm_(x.mT, y)
            to_bias += y[0].sum(0).conj()
            if ctx.needs_input_grad[0]:
                to_tiles.append(_to_tiles(y @ spectrum.mT, inverse.conj_physical(), torch.fft.fft))
        return (
            torch.cat(to_tiles).conj_physical_() if to_tiles else None,
            to_spectrum.conj_physical_(),
            to_bias if ctx.needs_input_grad[2] else None,
            *[None] * 3,
        )


def _to_spectra(tiles: Tensor, across: Tensor, down: Callable[[Tensor], Tensor]) -> Tensor:
    """(tiles, channels, angle, depth) -> (frequencies, tiles, channels)."""
    count, channels, angle, depth = tiles.shape
    half = down(tiles.reshape(-1, depth)).T.contiguous().view(depth, -1, angle)
    return torch.bmm(across.expand(depth, -1, -1), half.mT).view(-1, count, channels)


def _to_tiles(spectra: Tensor, across: Tensor, down: Callable[[Tensor], Tensor]) -> Tensor:
    """(frequencies, tiles, channels) -> (tiles, channels, angle, depth): the transposed steps."""
    _, count, channels = spectra.shape
    spectra = spectra.view(-1, len(across), count * channels)
    half = torch.bmm(spectra.mT, across.expand(len(spectra), -1, -1))
    return down(half.flatten(1).T).view(count, channels, -1, len(spectra))


def _groups(y: Tensor, kept: Pair, pieces: int, is_complex: bool) -> Tensor:
    """View the part of each tile that has not wrapped round, as (tiles, groups, pieces, ...)."""
    groups = y[..., : kept[1]].unflatten(1, (-1, pieces))
    return groups if is_complex else torch.view_as_real(groups)


def _kernel_spectrum(weight: Tensor, tile: Pair) -> Tensor:
    """(out, in, columns, rows) -> (frequencies, in, out). So few taps need no FFT."""
    out, inputs, columns, rows = weight.shape
    taps = weight.permute(3, 2, 1, 0).reshape(rows, -1) / math.prod(tile)
    half = (_waves(tile[1], rows, weight) @ taps).view(tile[1], columns, -1)
    across = _waves(tile[0], columns, weight).expand(tile[1], -1, -1)
    return torch.bmm(across, half).view(-1, inputs, out)


def _waves(side: int, samples: int, like: Tensor) -> Tensor:
    """The first columns of the inverse Fourier matrix, whose entries are exp(2 pi j k n / side)."""
    turns = torch.outer(torch.arange(side), torch.arange(samples)).double() / side
    return torch.exp(2j * math.pi * turns).to(like.dtype).to(like.device)


def fft_is_quicker(x: Tensor, weight: Tensor) -> bool:
    """Say whether `fft_conv2d` should beat sliding the kernel, by a rough count of their work."""
    out, _, rows, columns = weight.shape
    products = x.numel() * max(out, FEWEST_KERNELS) * rows * columns
    direct = products * (COMPLEX_NS if x.is_complex() else REAL_NS) + WEIGHT_NS * weight.numel()
    unpooled = out * x[:, 0].nbytes  # sliding holds every channel at once
    if unpooled > LARGE_BYTES:
        direct += FRESH_BYTE_NS * unpooled
    return rows * columns > 9 and _plan(x.mT.shape, weight.mT.shape, x.is_complex())[0] < direct


@lru_cache(maxsize=256)
def _plan(image: torch.Size, kernel: torch.Size, is_complex: bool) -> tuple[float, Pair, Pair]:
    """Choose a tile. Return (nanoseconds on a typical core, its size, the part of it kept)."""
    batch, inputs, angle, depth = image
    out = kernel[0]
    options = []
    for length, taps, sides in zip((angle, depth), kernel[2:], TILE_SIDES, strict=True):
        # A tile that holds the whole axis wraps round into its own padding, and wastes less.
        choices = [(side, length) for side in sides if side >= length + taps // 2]
        choices += [(side, side - taps + 1) for side in (*sides, 2 * taps) if side >= taps]
        options.append(choices)
    plans = []
    for (columns, kept_columns), (rows, kept_rows) in itertools.product(*options):
        count = math.ceil(angle / kept_columns) * math.ceil(depth / kept_rows)
        count = batch * (count if is_complex else math.ceil(count / 2))
        copy = SLOW_COPY_NS if rows.bit_count() > 1 else COPY_NS
        transform = MATRIX_NS * columns + FFT_NS * math.log2(rows) + copy  # of one value
        per_column = inputs * (transform + COPY_NS) + MIX_NS * inputs * out + REORDER_NS * out
        per_tile = rows * (columns * per_column + kept_columns * out * transform)
        cost = START_NS + count * per_tile + KERNEL_SPECTRUM_NS * rows * columns * inputs * out
        plans.append((cost, (columns, rows), (kept_columns, kept_rows)))
    return min(plans)
