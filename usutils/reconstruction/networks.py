"""The three networks of Lu et al. (arXiv:2009.11536), from one description."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from .activations import amaxout
from .layers import ComplexConv2d, MaxoutLayer, RealConv2d

# One row a layer: kernels in each branch, and each branch's kernel size (depth, angle).
Architecture = Sequence[tuple[int, Sequence[tuple[int, int]]]]
PAPER: Architecture = (
    (128, [(9, 3)]),
    (64, [(17, 5)]),
    (32, [(33, 9)]),
    (4, [(41, 11), (49, 13), (57, 15), (65, 17)]),
    (4, [(1, 1)]),
)
# The CID-Net that the authors released later: wider, with smaller kernels.
RELEASED: Architecture = (
    (256, [(5, 3)]),
    (128, [(7, 5)]),
    (64, [(9, 7)]),
    (8, [(11, 7), (13, 7), (15, 9), (17, 9)]),
    (4, [(1, 1)]),
)
PIECES = 4


def maxout_stack(
    conv: type[RealConv2d], architecture: Architecture, *, waves: int, bias: bool, width: int = 1
) -> nn.Sequential:
    """Build the layers of `architecture`, all but the last `width` times as wide."""
    layers, channels = nn.Sequential(), waves
    for number, (kernels, sizes) in enumerate(architecture, start=1):
        kernels *= width if number < len(architecture) else 1
        branches = [conv(channels, kernels, size, bias=bias) for size in sizes]
        layers.append(MaxoutLayer(branches, PIECES))
        channels = kernels * len(sizes) // PIECES
    return layers


def activation_stack(
    activation: Callable[..., Any], architecture: Architecture, *, waves: int, bias: bool
) -> nn.Sequential:
    """Build complex layers with another activation, and about as many weights as with a-maxout."""

    def make(channels: int) -> Callable[[Tensor], Tensor]:
        return activation(channels) if isinstance(activation, type) else deepcopy(activation)

    trial = torch.ones(1, PIECES, 1, 1, dtype=torch.complex64)
    result = make(PIECES)(trial)
    if not result.is_complex() or result.shape not in (trial.shape, trial[:, :1].shape):
        raise ValueError(
            f"an activation must return complex values, in every channel or in one of {PIECES}: "
            f"from {tuple(trial.shape)} this one made {result.dtype} {tuple(result.shape)}"
        )
    pieces = PIECES // result.shape[1]
    layers, channels = nn.Sequential(), waves
    for number, (kernels, sizes) in enumerate(architecture, start=1):
        last = pieces == 1 and number == len(architecture)
        if pieces == 1:  # half of the kernels on twice the channels is the same number of weights
            kernels = 1 if last else max(1, kernels // 2)
        branches = [ComplexConv2d(channels, kernels, size, bias=bias) for size in sizes]
        layers.append(MaxoutLayer(branches, pieces, None if last else make(kernels * len(sizes))))
        channels = kernels * len(sizes) // pieces
    return layers


class CIDNet(nn.Module):
    """The complex network: I/Q (batch, waves, depth, angle) -> (batch, 1, depth, angle).

    Parameters
    ----------
    architecture : `PAPER`, `RELEASED`, or a table like them.
    waves : the number of input images.
    bias : without biases, ``network(c * x) == c * network(x)`` for every complex gain c.
    activation : a function, module or module class, such as `crelu`, `split_maxout` or `ModReLU`.
        A class is made anew for each layer, from its number of channels. An activation turns four
        complex channels into one, or keeps them all. If it keeps them, layers have half of their
        kernels, so that the number of weights stays about the same, and the last layer is linear,
        so that the output can have any phase.

    Examples
    --------
    >>> CIDNet()(torch.ones(1, 3, 20, 10, dtype=torch.complex64)).shape
    torch.Size([1, 1, 20, 10])
    """

    def __init__(
        self,
        architecture: Architecture = PAPER,
        *,
        waves: int = 3,
        bias: bool = False,
        activation: Callable[..., Any] = amaxout,
    ) -> None:
        super().__init__()
        if activation is amaxout:  # which is fused with the convolution, for speed
            self.layers = maxout_stack(ComplexConv2d, architecture, waves=waves, bias=bias)
        else:
            self.layers = activation_stack(activation, architecture, waves=waves, bias=bias)

    def forward(self, iq: Tensor) -> Tensor:
        return self.layers(iq)


class TwoBranchIDNet(nn.Module):
    """2BID-Net: one real network for I and another for Q.

    The shapes, `architecture`, `waves` and `bias` are as in `CIDNet`.
    """

    def __init__(
        self, architecture: Architecture = PAPER, *, waves: int = 3, bias: bool = False
    ) -> None:
        super().__init__()
        self.real = maxout_stack(RealConv2d, architecture, waves=waves, bias=bias)
        self.imag = maxout_stack(RealConv2d, architecture, waves=waves, bias=bias)

    def forward(self, iq: Tensor) -> Tensor:
        if not iq.is_complex():
            raise TypeError(f"this network takes complex (I/Q) images, not {iq.dtype}")
        return torch.complex(self.real(iq.real), self.imag(iq.imag))


class IDNet(nn.Module):
    """The real network, twice as wide, for RF images.

    The shapes, `architecture`, `waves` and `bias` are as in `CIDNet`.
    """

    def __init__(
        self, architecture: Architecture = PAPER, *, waves: int = 3, bias: bool = False
    ) -> None:
        super().__init__()
        self.layers = maxout_stack(RealConv2d, architecture, waves=waves, bias=bias, width=2)

    def forward(self, rf: Tensor) -> Tensor:
        return self.layers(rf)


NETWORKS = {"cid-net": CIDNet, "2bid-net": TwoBranchIDNet, "id-net": IDNet}


def own_activations(network: nn.Module) -> list[str]:
    """The names of the activations that stand in for maxout: the weights alone do not tell."""
    used = [m.activation for m in network.modules() if isinstance(m, MaxoutLayer)]
    return sorted({getattr(f, "__name__", type(f).__name__) for f in used if f is not None})


@torch.no_grad()
def start_near_compounding_(network: nn.Module, *, spread: float = 0.3, leak: float = 0.1) -> None:
    """Redraw the kernels of any of the three networks so that it starts near the plain mean.

    A maxout over four equal kernels is linear. So the first groups of each layer get kernels that
    pass one wave on, and the other groups are random. In the inception layer every branch passes
    on the waves' mean, so that none is favoured. The last layer averages the branches.
    An activation f that keeps every channel passes a wave z on in two, as f(z) - f(-z).

    Parameters
    ----------
    spread : how much the four kernels of a group differ, from 0 (not at all) to 1 (unrelated).
    leak : the size of the random part of the groups that pass the waves on.
    """
    for stack in network.children():
        *hidden, last = (layer for layer in stack.children() if isinstance(layer, MaxoutLayer))
        waves = hidden[0].branches[0].kernel.shape[1]
        signs = [1] if last.pieces > 1 else [1, -1]
        # Row i of `read` says how to find wave i among a layer's inputs. Should a layer be too
        # narrow for all the waves, they share its lanes.
        lanes = min(waves, *(len(_groups(layer)) // len(signs) for layer in hidden))
        read = (torch.arange(waves) % lanes == torch.arange(lanes)[:, None]) * (lanes / waves)
        for layer in hidden:
            if len(layer.branches) > 1:  # no branch may get a head start, so all pass on the mean
                read = read.mean(0).expand(len(_groups(layer)) // len(signs), -1)
            _redraw(layer, [sign * row for row in read for sign in signs], spread, leak)
            read = torch.eye(len(read))
            if layer.pieces == 1 and layer.activation is not None:
                one = layer.branches[0].kernel.new_ones(1, len(_groups(layer)), 1, 1)
                slope = (layer.activation(one) - layer.activation(-one)).abs().mean().item()
                read = torch.kron(read, torch.tensor([1, -1]) / (slope or 1))
        _redraw(last, [read.mean(0)] * len(_groups(last)), spread, leak)


def _groups(layer: MaxoutLayer) -> list[Tensor]:
    return [group for branch in layer.branches for group in branch.kernel.split(layer.pieces)]


def _redraw(layer: MaxoutLayer, passed: list[Tensor], spread: float, leak: float) -> None:
    """Draw random kernels, and add to the centres of the first groups what they are to pass on."""
    for number, group in enumerate(_groups(layer)):
        _, inputs, rows, columns = group.shape
        shared, own = torch.randn_like(group[0]), torch.randn_like(group)
        group[:] = (1 - spread**2) ** 0.5 * shared + spread * own
        group *= (leak if number < len(passed) else 1) / (inputs * rows * columns) ** 0.5
        if number < len(passed):
            group[:, : len(passed[number]), rows // 2, columns // 2] += passed[number].to(group)
