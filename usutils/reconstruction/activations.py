"""Maxout and amplitude maxout, which keep one value of each group of channels, and three rivals."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def amaxout(z: Tensor, pieces: int = 4) -> Tensor:
    """Pass, unchanged, the value of largest modulus among each `pieces` consecutive channels.

    Parameters
    ----------
    z : complex (batch, channels, ...), which becomes (batch, channels / pieces, ...).
    pieces : the size of a group. In a tie the first channel wins, and alone gets the gradient.

    Examples
    --------
    >>> amaxout(torch.tensor([[1 + 1j, -3 + 0j, 2j, 0]]))
    tensor([[-3.+0.j]])
    """
    if not z.is_complex():
        raise TypeError(f"amaxout needs complex values, not {z.dtype}: use maxout for real ones")
    return keep_winners(z, pieces)


def maxout(x: Tensor, pieces: int = 4) -> Tensor:
    """Pass the largest of each `pieces` consecutive real channels. Shapes are as in `amaxout`.

    >>> maxout(torch.tensor([[1.0, -3.0, 2.0, 0.0]]))
    tensor([[2.]])
    """
    if x.is_complex():
        raise TypeError("complex numbers have no order: use amaxout")
    return keep_winners(x, pieces)


def split_maxout(z: Tensor, pieces: int = 4) -> Tensor:
    """Apply `maxout` to the real and to the imaginary parts, which may have different winners.

    >>> split_maxout(torch.tensor([[1 + 1j, -3 + 0j, 2j, 0]]))
    tensor([[1.+2.j]])
    """
    return torch.complex(maxout(z.real, pieces), maxout(z.imag, pieces))


def crelu(z: Tensor) -> Tensor:
    """Apply ReLU to the real and to the imaginary part.

    >>> crelu(torch.tensor([1 - 2j, -1 + 2j]))
    tensor([1.+0.j, 0.+2.j])
    """
    return torch.complex(z.real.relu(), z.imag.relu())


class ModReLU(nn.Module):
    """Keep the phase of (batch, channels, rows, columns); the modulus becomes ReLU(|z| + bias).

    Each of the `channels` learns its bias. It starts at zero, where the activation is the identity.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(channels, 1, 1))

    def forward(self, z: Tensor) -> Tensor:
        modulus = (z.real**2 + z.imag**2 + 1e-12).sqrt()  # never zero, so gradients stay finite
        return z * (F.relu(modulus + self.bias) / modulus)


def keep_winners(x: Tensor, pieces: int) -> Tensor:
    """Apply `amaxout` to a complex tensor, or `maxout` to a real one."""
    if pieces < 1 or x.shape[1] % pieces:
        raise ValueError(f"{x.shape[1]} channels cannot be split into groups of {pieces}")
    if pieces == 1:
        return x
    groups = x.unflatten(1, (-1, pieces))
    index = winners(groups)
    if x.is_complex() and x.is_mps:  # Apple GPUs gather real numbers only
        return torch.complex(groups.real.gather(2, index), groups.imag.gather(2, index)).squeeze(2)
    return groups.gather(2, index).squeeze(2)


@torch.no_grad()
def winners(groups: Tensor) -> Tensor:
    """Find the winning piece: (batch, groups, pieces, ...) -> (batch, groups, 1, ...)."""
    score = groups
    if groups.is_complex():  # the squared modulus has the same winner, and needs no square root
        squares = torch.view_as_real(groups.resolve_conj()).square()
        score = squares[..., 0] + squares[..., 1]
    batch, count, pieces, *rest = groups.shape
    # This is score.argmax(2). Pooling over a channels-last view is vectorised and argmax is not.
    columns = score.reshape(batch * count, pieces, 1, -1).permute(0, 3, 1, 2)
    index = F.max_pool2d(columns, (pieces, 1), return_indices=True)[1]
    return index.reshape(batch, count, 1, *rest)
