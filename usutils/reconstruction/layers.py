"""Convolution layers and their initialisation."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .convolution import conv2d


@torch.no_grad()
def complex_xavier_(weight: Tensor) -> Tensor:
    """Fill a complex kernel (out, in, rows, columns) so that E|w|^2 = 2 / (fan in + fan out).

    Real and imaginary parts are independent Gaussians with half of that variance each, so the
    modulus follows Rayleigh's law and the phase is uniform.
    """
    out, inputs, rows, columns = weight.shape
    torch.view_as_real(weight).normal_(std=math.sqrt(1 / ((inputs + out) * rows * columns)))
    return weight


class RealConv2d(nn.Module):
    """A convolution that keeps the image's size: (batch, in, ...) -> (batch, out, ...).

    `kernel_size` is depth by angle, both odd. Kernels start with Xavier's variance, biases at zero.
    """

    parts: tuple[int, ...] = ()

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sequence[int], *, bias: bool = False
    ) -> None:
        super().__init__()
        shape = out_channels, in_channels, *kernel_size, *self.parts
        self.weight = nn.Parameter(torch.empty(shape))
        self.bias = nn.Parameter(torch.zeros(out_channels, *self.parts)) if bias else None
        (complex_xavier_ if self.parts else nn.init.xavier_normal_)(self.kernel)

    @property
    def kernel(self) -> Tensor:
        """The weights as `conv2d` takes them: a view, (out, in, rows, columns)."""
        return torch.view_as_complex(self.weight) if self.parts else self.weight

    @property
    def offset(self) -> Tensor | None:
        """The biases as `conv2d` takes them: a view, (out,)."""
        bias = self.bias
        return torch.view_as_complex(bias) if self.parts and bias is not None else bias

    def forward(self, x: Tensor) -> Tensor:
        return conv2d(x, self.kernel, self.offset)

    def extra_repr(self) -> str:
        out, inputs, rows, columns = self.kernel.shape
        return f"{inputs} -> {out}, {rows} x {columns}, bias={self.bias is not None}"


class ComplexConv2d(RealConv2d):
    """The complex convolution of the paper's Eq. 1-3, which keeps the image's size.

    `in_channels` and `out_channels` count complex maps. `kernel_size` is depth by angle, both odd.

    `weight` and `bias` hold (real, imaginary) pairs along a last axis, because real parameters
    work with every optimiser, file format and multi-GPU tool. `kernel` views them as complex.

    >>> layer = ComplexConv2d(3, 8, (9, 3))
    >>> layer.weight.shape, layer.kernel.dtype
    (torch.Size([8, 3, 9, 3, 2]), torch.complex64)
    """

    parts = (2,)


class MaxoutLayer(nn.Module):
    """Convolutions side by side, joined, then maxout (real) or a-maxout (complex).

    With one branch this is an ordinary layer; with several it is an inception layer.

    Parameters
    ----------
    branches : convolutions that all see the same input.
    pieces : the channels in a maxout group.
    activation : takes the place of maxout. It turns every `pieces` channels into one.
    """

    def __init__(
        self,
        branches: Sequence[RealConv2d],
        pieces: int = 4,
        activation: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.branches: Any = nn.ModuleList(branches)
        self.pieces, self.activation = pieces, activation

    def forward(self, x: Tensor) -> Tensor:
        # Zeros around a kernel change nothing, so all branches can run as one convolution.
        kernels = [branch.kernel for branch in self.branches]
        rows, columns = (max(kernel.shape[axis] for kernel in kernels) for axis in (2, 3))
        for i, kernel in enumerate(kernels):
            above, beside = (rows - kernel.shape[2]) // 2, (columns - kernel.shape[3]) // 2
            kernels[i] = F.pad(kernel, (beside, beside, above, above))
        offsets = [branch.offset for branch in self.branches if branch.offset is not None]
        bias = torch.cat(offsets) if offsets else None
        if self.activation is not None:
            return self.activation(conv2d(x, torch.cat(kernels), bias))
        return conv2d(x, torch.cat(kernels), bias, pieces=self.pieces)
