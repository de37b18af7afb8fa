"""Two baselines with no network: the coherence factor, and a filter that changes with position."""

import math
from collections.abc import Sequence
from itertools import product

import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor, nn

from ..torch_state import torch_defaults


def power(z: Tensor) -> Tensor:
    """Return |z|^2, which is quicker than `abs` and has a gradient at zero."""
    return (z * z.conj()).real


def local_mean(image: Tensor, window: tuple[int, int]) -> Tensor:
    """Average real images (batch, depth, angle) over a window with odd sides."""
    for rows, columns in (window[0], 1), (1, window[1]):
        padded = F.pad(image, (columns // 2,) * 2 + (rows // 2,) * 2, mode="replicate")
        image = F.avg_pool2d(padded, (rows, columns), stride=1)
    return image


def coherence_factor(iq: Tensor, window: tuple[int, int] = (1, 1)) -> Tensor:
    """Return the share of the waves' power that survives their mean: 1 where they all agree.

    I/Q (batch, waves, depth, angle) -> (batch, depth, angle). Both powers are first averaged over
    `window`, which calms the estimate.

    >>> coherence_factor(torch.tensor([1, 1, -1 + 0j]).reshape(1, 3, 1, 1))
    tensor([[[0.1111]]])
    """
    coherent, total = local_mean(power(iq.mean(1)), window), local_mean(power(iq).mean(1), window)
    return coherent / total.clamp(min=torch.finfo(total.dtype).tiny)


class CoherenceWeighting(nn.Module):
    """The mean of the waves, dimmed where they disagree: -> (batch, 1, depth, angle).

    The window and the square root scored best on validation scenes. The usual form, with neither,
    punches holes in the speckle.
    """

    def forward(self, iq: Tensor) -> Tensor:
        return (iq.mean(1) * coherence_factor(iq, (5, 13)).sqrt())[:, None]


class LocalFilter(nn.Module):
    """A complex convolution with its own kernel in each tile of the image.

    I/Q (batch, waves, depth, angle) -> (batch, 1, depth, angle). Make one with `fit_filter`.

    Parameters
    ----------
    kernel : complex (tiles down, tiles across, waves, rows, columns).
    shape, tile : rows and columns of pixels in the image, and in one tile.
    dilation : pixels between two columns of a kernel.
    """

    spectra: Tensor

    def __init__(
        self, kernel: Tensor, shape: Sequence[int], tile: Sequence[int], dilation: int = 1
    ) -> None:
        super().__init__()
        self.kernel, self.shape, self.tile, self.dilation = kernel, tuple(shape), tile, dilation
        # Along depth the convolution is a product of spectra, so a tall kernel costs no more.
        size = next_fast_len(tile[0] + kernel.shape[3] - 1, real=True)
        spectra = torch.fft.ifft(kernel.permute(4, 2, 0, 1, 3), size, norm="forward")
        self.register_buffer("spectra", torch.view_as_real(spectra.contiguous()), persistent=False)

    def shares(self, iq: Tensor) -> Tensor:
        """Filter each wave. The results, shaped like `iq`, add up to the output."""
        down, across, waves, rows, columns = self.kernel.shape
        if iq.shape[1:] != (waves, *self.shape):
            raise ValueError(
                f"the filter was fitted to (waves, depth, angle) = {(waves, *self.shape)}, "
                f"not {tuple(iq.shape[1:])}"
            )
        (height, width), kernels = self.tile, torch.view_as_complex(self.spectra)
        above, beside = rows // 2, columns // 2 * self.dilation
        below, right = down * height - iq.shape[2] + above, across * width - iq.shape[3] + beside
        slabs = F.pad(iq, (beside, right, above, below)).unfold(2, height + rows - 1, height)
        spectra = torch.fft.fft(slabs, kernels.shape[-1])  # (batch, waves, down, angle, frequency)
        total = spectra.new_zeros(*spectra.shape[:3], across, width, spectra.shape[-1])
        for column, kernel in enumerate(kernels):
            shifted = spectra.narrow(3, column * self.dilation, across * width)
            total.addcmul_(shifted.unflatten(3, (across, width)), kernel[..., None, :])
        image = torch.fft.ifft(total.flatten(3, 4))[..., :height].mT.flatten(2, 3)
        return image[..., : iq.shape[2], : iq.shape[3]]

    def forward(self, iq: Tensor) -> Tensor:
        return self.shares(iq).sum(1, keepdim=True)


@torch_defaults()
def fit_filter(
    iq: Tensor,
    target: Tensor,
    *,
    size: tuple[int, int] = (5, 13),
    tile: tuple[int, int] = (33, 16),
    dilation: int = 1,
    samples: int = 10_000,
    ridge: float = 3.0,
) -> LocalFilter:
    """Fit a `LocalFilter` by least squares, one tile at a time.

    Parameters
    ----------
    iq, target : complex (frames, waves, depth, angle) and (frames, 1, depth, angle).
    size : rows and columns of a kernel, both odd.
    tile, dilation : as in `LocalFilter`.
    samples : the most pixels to fit a tile to. They are drawn from all frames, with a fixed seed.
    ridge : the pull towards the plain mean of the waves, in pixels' worth of evidence.
    """
    (rows, columns), (height, width) = size, tile
    above, beside = rows // 2, columns // 2 * dilation
    padded = F.pad(iq, (beside, beside, above, above))
    patches = padded.unfold(2, rows, 1).unfold(3, 2 * beside + 1, 1)[..., ::dilation]
    down, across = math.ceil(iq.shape[2] / height), math.ceil(iq.shape[3] / width)
    kernel = iq.new_zeros(down, across, iq.shape[1], rows, columns)
    kernel[..., rows // 2, columns // 2] = 1 / iq.shape[1]
    missing = target[:, 0] - iq.mean(1)
    generator = torch.Generator().manual_seed(0)
    for i, j in product(range(down), range(across)):
        shape = missing[:, i * height : (i + 1) * height, j * width : (j + 1) * width].shape
        drawn = torch.randperm(shape.numel(), generator=generator)[:samples].sort().values
        frame, row, column = torch.unravel_index(drawn, shape)
        row, column = row + i * height, column + j * width
        a, b = patches[frame, :, row, column].flatten(1), missing[frame, row, column]
        # On a log display dark tissue matters as much as bright, so each equation gets unit size.
        level = torch.view_as_real(a).flatten(1).norm(dim=1) / math.sqrt(a.shape[1])
        scale = torch.where(level > 0, 1 / level, 0)
        a *= scale[:, None]
        normal = (a.mH @ a).to(torch.cdouble) + ridge * torch.eye(a.shape[1])
        change = torch.linalg.solve(normal, (a.mH @ (b * scale)).to(torch.cdouble))
        kernel[i, j] += change.view_as(kernel[i, j])
    return LocalFilter(kernel, iq.shape[2:], tile, dilation)
