"""Convolution of real or complex images, by whichever route is quickest."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .activations import keep_winners
from .fourier import BLOCK, fft_conv2d, fft_is_quicker


def conv2d(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, pieces: int = 1) -> Tensor:
    """Compute ``torch.nn.functional.conv2d(x, weight, bias, padding="same")``, only sooner.

    Like every deep-learning convolution, it slides the kernel without flipping or conjugating it.

    Parameters
    ----------
    x : (batch, in, depth, angle), real or complex like `weight` and `bias`.
    weight : (out, in, rows, columns), with both sides odd.
    bias : (out,).
    pieces : follow the convolution by a maxout (real) or a-maxout (complex) over so many channels.

    Returns
    -------
    (batch, out / pieces, depth, angle)
    """
    if x.is_complex() != weight.is_complex():
        wanted = "complex (I/Q)" if weight.is_complex() else "real"
        raise TypeError(f"this layer takes {wanted} images, not {x.dtype}")
    if x.ndim != 4 or x.shape[1] != weight.shape[1] or 0 in x.shape:
        raise ValueError(f"expected (batch, {weight.shape[1]}, depth, angle), not {tuple(x.shape)}")
    if any(side % 2 == 0 for side in weight.shape[2:]):
        raise ValueError(f"a kernel needs odd sides for a centre, not {tuple(weight.shape[2:])}")
    if pieces < 1 or len(weight) % pieces:
        raise ValueError(f"{len(weight)} channels cannot be split into groups of {pieces}")
    # A GPU's tensor cores multiply real 16-bit numbers only, so mixed precision takes Eq. 3.
    if x.is_cuda and torch.is_autocast_enabled("cuda"):
        direct = block_conv2d if x.is_complex() else _plain_conv2d
        return keep_winners(direct(x, weight, bias), pieces).to(x.dtype)
    with torch.autocast(x.device.type, enabled=False):
        if x.device.type in BLOCK and fft_is_quicker(x, weight):
            return fft_conv2d(x, weight, bias, pieces=pieces)
        return keep_winners(_plain_conv2d(x, weight, bias), pieces)


def block_conv2d(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Convolve complex images with one real convolution by the block matrix of the paper's Eq. 3.

    Shapes are as in `conv2d`.
    """
    top = torch.cat([weight.real, -weight.imag], dim=1)
    bottom = torch.cat([weight.imag, weight.real], dim=1)
    parts = _plain_conv2d(torch.cat([x.real, x.imag], dim=1), torch.cat([top, bottom]), None)
    z = torch.complex(*parts.to(x.real.dtype).chunk(2, dim=1))
    return z if bias is None else z + bias[:, None, None]


def _plain_conv2d(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    (depth, angle), (rows, columns) = x.shape[2:], weight.shape[2:]
    if rows <= depth and columns <= min(angle, 7):
        return F.conv2d(x, weight, bias, padding="same")
    # PyTorch 2.13's own padding can be a hundred times slower for a wide kernel on a CPU with only
    # AVX2, and its backward pass can crash on an image smaller than the kernel. So we pad the image
    # ourselves, after dropping the taps that would only ever meet zeros.
    above, beside = min(rows // 2, depth - 1), min(columns // 2, angle - 1)
    weight = weight.narrow(2, rows // 2 - above, 2 * above + 1)
    weight = weight.narrow(3, columns // 2 - beside, 2 * beside + 1)
    return F.conv2d(F.pad(x, (beside, beside, above, above)), weight, bias)
