"""The deep belief network: a stack of RBMs, trained one at a time, under an output layer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .rbm import RBM, as_rows


class DBN(nn.Module):
    """Real features (batch, inputs) -> scores (batch, outputs), through sigmoid layers.

    Call `pretrain`, then fine-tune it like any other network. Call `standardize` instead of
    `pretrain`, and it is a plain network of the same shape with Glorot's initial weights.

    Parameters
    ----------
    n_inputs, n_outputs : int
    hidden : sequence of int
        Units of each RBM. The first has Gaussian visible units, the others Bernoulli ones.
    sigma : float
        Deviation of the Gaussian units, as a fraction of each feature's deviation.
    seed : int
        Of the initial weights.

    Examples
    --------
    >>> features = np.random.default_rng(0).normal(size=(100, 6))
    >>> dbn = DBN(6, 4, hidden=(16, 8)).pretrain(features, epochs=2)
    >>> dbn(torch.zeros(5, 6)).shape, dbn.sample(3, steps=10).shape
    (torch.Size([5, 4]), (3, 6))
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        *,
        hidden: Sequence[int] = (64, 32),
        sigma: float = 0.5,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if len(hidden) == 0 or min(n_inputs, n_outputs, *hidden) < 1:
            raise ValueError("A DBN needs a hidden layer, and at least one unit in every layer.")
        rng = np.random.default_rng(seed)
        self.register_buffer("mean", torch.zeros(n_inputs))
        self.register_buffer("deviation", torch.ones(n_inputs))
        self.rbms = nn.ModuleList()
        for depth, (below, above) in enumerate(pairwise([n_inputs, *hidden])):
            visible: Any = "gaussian" if depth == 0 else "bernoulli"
            glorot = (2 / (below + above)) ** 0.5
            self.rbms.append(
                RBM(below, above, visible=visible, sigma=sigma, scale=glorot, seed=rng)
            )
        with torch.random.fork_rng(devices=[]):  # nn.Linear draws from torch's global generator
            self.output = nn.Linear(hidden[-1], n_outputs)
        nn.init.xavier_normal_(self.output.weight, generator=torch.Generator().manual_seed(seed))
        nn.init.zeros_(self.output.bias)

    def forward(self, features: Tensor) -> Tensor:
        """Unnormalised scores (logits) of features in their own units."""
        x = (features - self.mean) / self.deviation
        for rbm in self._stack():
            x = rbm(x)
        return self.output(x)

    def standardize(self, features: ArrayLike) -> Self:
        """Keep the mean and deviation of (samples, inputs) features. They are saved as weights."""
        x = as_rows(features, len(self.mean)).to(self.mean)
        deviation, mean = torch.std_mean(x, dim=0, correction=0)
        self.mean.copy_(mean)
        self.deviation.copy_(torch.where(deviation > 0, deviation, 1))
        return self

    @torch.no_grad()
    def pretrain(self, features: ArrayLike, *, seed: int = 0, **options: Any) -> Self:
        """Standardise, then train each RBM, without labels, on the hidden units of the one below.

        `features` is (samples, inputs). `options`, such as `epochs`, go to `RBM.fit`.
        """
        rng = np.random.default_rng(seed)
        x = as_rows(features, len(self.mean)).to(self.mean)
        self.standardize(x)
        x = (x - self.mean) / self.deviation
        for rbm in self._stack():
            x = rbm.fit(x, seed=rng, **options)(x)
        return self

    @torch.no_grad()
    def sample(self, n: int, *, steps: int = 1000, seed: int = 0) -> np.ndarray:
        """Dream (n, inputs) features: Gibbs sampling in the top RBM, then one pass down.

        Sample before fine-tuning, which does not look after the way down.
        """
        rng = np.random.default_rng(seed)
        *lower, top = self._stack()
        x = torch.from_numpy(top.sample(n, steps=steps, seed=rng)).to(self.mean)
        for rbm in reversed(lower):
            x = rbm.sample_visible(x, rng)
        return (x * self.deviation + self.mean).cpu().numpy()

    def _stack(self) -> list[RBM]:
        return cast(list[RBM], list(self.rbms))
