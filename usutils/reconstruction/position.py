"""A small network that decides, place by place, how far to trust each wave.

The idea, at one pixel:

    image = gain * (estimate + sum of weight * candidate)

The estimate comes from a linear filter. The candidates are other images that are linear in the
echoes: each wave, filtered and raw, and some feature maps from a learned complex convolution.
A U-Net predicts the gain and the weights. Its inputs are invariant, which means that no complex
gain on the echoes changes them: ratios of powers, differences of phase, and the pixel's position.
Chapter 9 builds a plain version.

To save work, a *cell* of `CELL` neighbouring columns shares one set of weights. Inside the
network, images are therefore held as (channels, CELL, batch, depth, angle / CELL).
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..torch_state import torch_defaults
from .layers import ComplexConv2d
from .linear import LocalFilter, local_mean, power
from .unet import UNet

CELL = 4  # columns that share one set of weights: about the width of a speckle
TINY = 1e-8  # of the image's mean power

# The left, middle and right wave after the filter, and then the same three raw.
FILTERED, RAW, WAVES = slice(0, 3), slice(3, 6), 6
OUTER, MIDDLE = [0, 2, 3, 5], [1, 1, 4, 4]  # each outer wave, and the middle one of its kind
GATHER_KERNEL, SPREAD_KERNEL = (9, 13), (11, 17)  # in pixels

NEIGHBOURHOOD = (5, 3)  # the rows and cells over which the local power is averaged
FEATURE_SCALE = 4  # brings the ratios of powers near 1
LOG_POWERS, COORDINATES = 5, 6  # as many maps as `_log_powers` and `_coordinates` return
FADES = 5, 30  # two coordinates fade within 1/5 and 1/30 of the depth: most changes near the probe

# Gain and variance are bounded, as one that reached zero would never learn again.
LOG_GAIN_LIMIT, LOG_VARIANCE_LIMIT = 4, 6
LOG_VARIANCE_START = -4  # a new network trusts its estimate
MOST_FILL = 400.0  # the most by which the shipped network can raise the power in a null


class PositionNet(nn.Module):
    """I/Q (batch, waves, depth, angle) -> (batch, 1, depth, angle), on the grid of its filter.

    It is equivariant: ``network(c * x) == c * network(x)`` for any complex gain c.

    Parameters
    ----------
    linear : gives the first estimate, and is not trained further. A new network starts out near it.
        It may be for any number of waves: they are pooled into a left, a middle and a right one.
    maps : how many learned feature maps join the waves as candidates.
    widths : the U-Net's channels at each scale.
    """

    trained_for: Any = None  # the waves and the grid, once it is trained
    most_fill = MOST_FILL

    def __init__(
        self, linear: LocalFilter, maps: int = 8, widths: tuple[int, ...] = (32, 48, 48, 48)
    ) -> None:
        super().__init__()
        self.linear = linear
        self.gather = ComplexConv2d(WAVES, maps, GATHER_KERNEL)  # makes the feature maps
        self.spread = ComplexConv2d(maps, 1, SPREAD_KERNEL)  # adds them up, once weighted
        with torch.no_grad():  # start small, and mostly with the centre of `spread`
            row, column = (side // 2 for side in SPREAD_KERNEL)
            self.gather.kernel.mul_(0.5)
            self.spread.kernel.mul_(0.2)[..., row, column] = 0.5
        candidates = WAVES + maps
        correlations = candidates + len(OUTER)  # complex, so each is two features
        inputs = candidates + 2 * correlations + LOG_POWERS + COORDINATES
        outputs = 2 + 2 * candidates  # gain, variance, and a complex weight for each candidate
        self.unet = UNet(inputs, outputs, widths)

    def forward(self, iq: Tensor) -> Tensor:
        # 1. Scale to a mean amplitude of 1, over the pixels that hold an echo.
        echoes = (iq != 0).sum((1, 2, 3), keepdim=True).clamp(min=1)
        scale = (power(iq).sqrt().sum((1, 2, 3), keepdim=True) / echoes).clamp(min=1e-30)
        x = iq * (1 / scale)

        # 2. The candidates. The filtered waves add up to the estimate, the raw ones to the mean.
        waves = torch.cat([_in_three(self.linear.shares(x)), _in_three(x / x.shape[1])], 1)
        waves = F.pad(waves, (0, -x.shape[3] % CELL))
        waves, maps = _to_cells(waves), _to_cells(self.gather(waves))
        estimate = waves[FILTERED].sum(0)

        # 3. The U-Net turns invariant features into weights.
        features, local_power = self.features(waves, maps, estimate)
        outputs = self.unet(features).to(local_power.dtype).transpose(0, 1).contiguous()
        candidates = WAVES + len(maps)
        gain, variance, real, imag = outputs.split([1, 1, candidates, candidates])
        of_waves, of_maps = torch.complex(real, imag)[:, None].split([WAVES, len(maps)])

        # 4. Add the weighted candidates to the estimate.
        correction = _to_cells(self.spread(_to_image(of_maps * maps)))[0]
        image = estimate + (of_waves * waves).sum(0) + correction

        # 5. A null of the estimate is seldom as deep in the truth, whose expected power is the
        # estimate's plus the variance of its error. So fill the nulls, by `most_fill` at the most.
        gain = _bounded(gain, LOG_GAIN_LIMIT).exp()
        variance = (_bounded(variance, LOG_VARIANCE_LIMIT) + LOG_VARIANCE_START).exp() * local_power
        strength = power(image)
        fill = ((strength + variance) / (strength + variance / self.most_fill)).sqrt()
        return _to_image((image * (gain * fill))[None])[..., : iq.shape[3]] * scale

    def features(self, waves: Tensor, maps: Tensor, estimate: Tensor) -> tuple[Tensor, Tensor]:
        """The U-Net's input (batch, features, depth, cells), and the power around each cell."""
        powers = torch.cat([power(waves).sum(1), power(maps).sum(1)]) / CELL
        total = powers[:WAVES].detach().sum(0) + TINY
        local_power = local_mean(total, NEIGHBOURHOOD)

        # a * conj(b) is large and positive where a and b agree, and a common phase cancels in it.
        reference = estimate.conj().resolve_conj() / CELL
        pairs = (waves, reference), (maps, reference), (waves[OUTER], waves[MIDDLE].conj())
        correlations = torch.cat([(a * b).sum(1) for a, b in pairs])
        near_one = FEATURE_SCALE / (total + local_power)
        ratios = torch.cat([powers, correlations.real, correlations.imag]) * near_one

        logs = _log_powers(waves[RAW].sum(0), estimate, total, local_power)
        features = torch.cat([ratios, logs, _coordinates(total, self.linear.tile[0])])
        channels_last = features.permute(1, 2, 3, 0).contiguous()  # in memory, as a CPU prefers
        return channels_last.permute(0, 3, 1, 2), local_power

    def tensors(self) -> dict[str, Tensor]:
        """All that `from_tensors` needs, for a weight file. Weights are rounded to float16."""
        linear = self.linear
        weights = self.state_dict() | {"kernel": torch.view_as_real(linear.kernel)}
        layout = torch.tensor([*linear.shape, *linear.tile, linear.dilation])
        weights["most_fill"] = torch.tensor(self.most_fill)
        return {name: tensor.half() for name, tensor in weights.items()} | {"layout": layout}

    @classmethod
    @torch_defaults(seed=0)
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "PositionNet":
        """Rebuild a network of the default size, with its filter."""
        weights = {name: tensor.float() for name, tensor in tensors.items() if name != "layout"}
        rows, columns, height, width, dilation = tensors["layout"].tolist()
        kernel = torch.view_as_complex(weights.pop("kernel"))
        network = cls(LocalFilter(kernel, (rows, columns), (height, width), dilation))
        network.most_fill = float(weights.pop("most_fill", MOST_FILL))
        network.load_state_dict(weights)
        return network.eval()


def _log_powers(mean: Tensor, estimate: Tensor, total: Tensor, local_power: Tensor) -> Tensor:
    """Logs of a cell's amplitude, and of four powers relative to its `total`."""
    parts = [power(z).mean(0) + TINY for z in (estimate, mean, mean - estimate)]
    return torch.stack([total.sqrt(), *(part / total for part in (local_power, *parts))]).log()


def _coordinates(like: Tensor, tile_rows: int) -> Tensor:
    """Where each cell of `like` (batch, depth, cells) is, in maps that run from -1 to 1."""
    row = torch.arange(like.shape[1]).to(like)[:, None]
    depth, angle = row / len(row), torch.linspace(-1, 1, like.shape[2]).to(like)
    near, nearest = ((-fade * depth).exp() for fade in FADES)
    in_tile = row / tile_rows % 1  # the filter is best in the middle of its tile
    maps = depth, near, nearest, in_tile, (angle + 1) / 2, angle**2
    return 2 * torch.stack([each.expand_as(like) for each in maps]) - 1


def _bounded(x: Tensor, limit: float) -> Tensor:
    """Near x while that is small, and never beyond `limit`."""
    return limit * torch.tanh(x / limit)


def _in_three(waves: Tensor) -> Tensor:
    """Pool any number of waves into three that have the same sum."""
    if waves.shape[1] == 3:
        return waves
    thirds = (waves / 3)[:, :, None].expand(-1, -1, 3, -1, -1)  # cut each in three, and regroup
    return thirds.flatten(1, 2).unflatten(1, (3, -1)).sum(2)


def _to_cells(x: Tensor) -> Tensor:
    """(batch, channels, depth, angle) -> (channels, CELL, batch, depth, angle / CELL)."""
    return x.unflatten(3, (-1, CELL)).permute(1, 4, 0, 2, 3).contiguous()


def _to_image(cells: Tensor) -> Tensor:
    """Undo `_to_cells`."""
    return cells.permute(2, 0, 3, 4, 1).flatten(3)
