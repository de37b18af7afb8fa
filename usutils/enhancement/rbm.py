"""The restricted Boltzmann machine: its energy, Gibbs sampling and contrastive divergence."""

import math
from collections.abc import Callable
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import linear, softplus

MAX_EXACT_HIDDEN = 22  # Each further unit doubles the time of the exact likelihood.
MAX_WEIGHT = 1e4  # Beyond this, training has diverged.


class RBM(nn.Module):
    """Visible units v and binary hidden units h, with p(v, h) proportional to exp(-E).

    The energy is E = -h'Wv - b'v - c'h. Gaussian visible units add |v|^2 / (2 sigma^2).

    Parameters
    ----------
    n_visible, n_hidden : how many units there are.
    visible : "bernoulli" for bits, or "gaussian" for real values of about unit variance.
    sigma : deviation of a Gaussian unit given h. Finer detail than this is noise to the model.
    scale : deviation of the initial weights.
    seed : a number or a NumPy generator. No method reads or changes a global random state.

    Examples
    --------
    Two patterns, equally frequent, allow a log-likelihood of ln(1/2) = -0.69 at best.

    >>> data = [[1, 1, 0, 0], [0, 0, 1, 1]] * 50
    >>> rbm = RBM(4, 2).fit(data, epochs=100, batch_size=10)
    >>> bool(rbm.log_likelihood(data).mean() > -0.8)
    True
    """

    def __init__(
        self,
        n_visible: int,
        n_hidden: int,
        *,
        visible: Literal["bernoulli", "gaussian"] = "bernoulli",
        sigma: float = 1.0,
        scale: float = 0.01,
        seed: int | np.random.Generator = 0,
    ) -> None:
        super().__init__()
        if visible not in ("bernoulli", "gaussian"):
            raise ValueError(f"visible must be 'bernoulli' or 'gaussian', not {visible!r}.")
        if not (n_visible > 0 and n_hidden > 0 and sigma > 0):
            raise ValueError("n_visible, n_hidden and sigma must be positive.")
        self.n_visible, self.n_hidden = n_visible, n_hidden
        self.gaussian, self.sigma = visible == "gaussian", sigma
        weight = np.random.default_rng(seed).normal(0, scale, (n_hidden, n_visible))
        self.weight = nn.Parameter(torch.tensor(weight, dtype=torch.float32))  # W
        self.visible_bias = nn.Parameter(self.weight.new_zeros(n_visible))  # b
        self.hidden_bias = nn.Parameter(self.weight.new_zeros(n_hidden))  # c

    def energy(self, v: Tensor, h: Tensor) -> Tensor:
        """E(v, h): (batch, visible) and (batch, hidden) -> (batch,)."""
        return self._visible_energy(v) - (h.to(self.weight) * self._hidden_drive(v)).sum(-1)

    def free_energy(self, v: Tensor) -> Tensor:
        """F(v) = -ln sum_h exp(-E(v, h)): (batch, visible) -> (batch,)."""
        return self._visible_energy(v) - softplus(self._hidden_drive(v)).sum(-1)

    def forward(self, v: Tensor) -> Tensor:
        """p(h = 1 | v): (batch, visible) -> (batch, hidden)."""
        return self._hidden_drive(v).sigmoid()

    def visible_mean(self, h: Tensor) -> Tensor:
        """The mean of v given h: (batch, hidden) -> (batch, visible)."""
        drive = linear(h.to(self.weight), self.weight.T, self.visible_bias)
        return self.sigma**2 * drive if self.gaussian else drive.sigmoid()

    def sample_hidden(self, v: Tensor, rng: np.random.Generator) -> Tensor:
        """Draw h from p(h | v)."""
        return _flip_coins(self.forward(v), rng)

    def sample_visible(self, h: Tensor, rng: np.random.Generator) -> Tensor:
        """Draw v from p(v | h)."""
        mean = self.visible_mean(h)
        if not self.gaussian:
            return _flip_coins(mean, rng)
        noise = torch.from_numpy(rng.standard_normal(mean.shape, dtype=np.float32))
        return mean + self.sigma * noise.to(mean)

    @torch.no_grad()
    def gibbs(self, v: Tensor, steps: int, rng: np.random.Generator) -> Tensor:
        """Move a batch of Markov chains by `steps` rounds of v -> h -> v."""
        for _ in range(steps):
            v = self.sample_visible(self.sample_hidden(v, rng), rng)
        return v

    @torch.no_grad()
    def sample(
        self, n: int, *, steps: int = 1000, seed: int | np.random.Generator = 0
    ) -> np.ndarray:
        """Draw (n, visible) vectors, each by `steps` Gibbs steps from a start that `seed` draws."""
        rng = np.random.default_rng(seed)
        h = _flip_coins(self.weight.new_full((n, self.n_hidden), 0.5), rng)
        return self.gibbs(self.sample_visible(h, rng), steps, rng).cpu().numpy()

    @torch.no_grad()
    def gradient(self, data: Tensor, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Estimate the mean log-likelihood's gradient for (W, b, c): data minus model statistics.

        It is unbiased if `samples` come from the model. Both inputs are (any batch, visible).
        """
        data, samples = data.to(self.weight), samples.to(self.weight)
        h_data, h_model = self.forward(data) / len(data), self.forward(samples) / len(samples)
        return (
            h_data.T @ data - h_model.T @ samples,
            data.mean(0) - samples.mean(0),
            h_data.sum(0) - h_model.sum(0),
        )

    @torch.no_grad()
    def fit(
        self,
        data: ArrayLike,
        *,
        epochs: int = 20,
        batch_size: int = 64,
        rate: float | None = None,
        k: int = 1,
        persistent: bool = False,
        seed: int | np.random.Generator = 0,
        after_epoch: Callable[[int], object] | None = None,
    ) -> Self:
        """Train by contrastive divergence, CD-k. A second call goes on from the present weights.

        Parameters
        ----------
        data : (samples, visible) bits or probabilities; for Gaussian units, standardised values.
        epochs, batch_size : passes over the data, and rows for each update.
        rate : the first step's size; it falls linearly to zero. The default is smaller for larger
            models, and much smaller for Gaussian units, which can diverge.
        k : Gibbs steps per update.
        persistent : keep the chains from one update to the next (PCD), instead of restarting at the
            data. On data with sharply separate modes the chains stick, and need a lower `rate`.
        seed : a number or a NumPy generator.
        after_epoch : is called with the number of finished epochs, to watch the training.
        """
        v_all, rng = self._checked(data), np.random.default_rng(seed)
        if rate is None:
            size = max(self.n_visible, self.n_hidden)
            rate = min(0.05, 2 / size) if self.gaussian else min(1, 48 / size)
        if min(epochs, batch_size, k) < 1 or not rate > 0:
            raise ValueError("epochs, batch_size, k and rate must be positive.")
        v_mean, h_mean = v_all.mean(0), torch.full_like(self.hidden_bias, 0.5)
        b = self.visible_bias
        if not b.any():  # Untrained: start from independent units that have the data's mean.
            b.copy_(v_mean / self.sigma**2 if self.gaussian else v_mean.logit(eps=1e-3))
        batches = math.ceil(len(v_all) / batch_size)  # Of even size: a short one would be noisy.
        rates = iter(np.linspace(rate, 0, epochs * batches, endpoint=False))
        chains = None
        for epoch in range(1, epochs + 1):
            for v in v_all[rng.permutation(len(v_all))].tensor_split(batches):
                chains = self.gibbs(chains if persistent and chains is not None else v, k, rng)
                self._centred_step(v, chains, v_mean, h_mean, next(rates))
            h_mean = self.forward(v).mean(0).lerp(h_mean, 0.5)  # a running average
            if not self.weight.abs().max() < MAX_WEIGHT:
                raise FloatingPointError("Training diverged. Standardise the data or lower `rate`.")
            if after_epoch is not None:
                after_epoch(epoch)
        return self

    def _centred_step(
        self, data: Tensor, samples: Tensor, v_mean: Tensor, h_mean: Tensor, rate: float
    ) -> None:
        """Climb the `gradient` as if each unit were measured from its mean.

        The model is the same, but the weights no longer do the biases' work, and learn much faster.
        """
        d_weight, d_b, d_c = self.gradient(data, samples)
        d_weight.addr_(h_mean, d_b, alpha=-1).addr_(d_c, v_mean, alpha=-1)  # less outer products
        self.weight.add_(d_weight, alpha=rate)
        self.visible_bias.add_(d_b - h_mean @ d_weight, alpha=rate)
        self.hidden_bias.add_(d_c - d_weight @ v_mean, alpha=rate)

    @torch.no_grad()
    def log_partition(self) -> float:
        """ln Z, exactly: v is summed out by formula, and the 2^hidden states one by one."""
        if self.n_hidden > MAX_EXACT_HIDDEN:
            raise ValueError(
                f"The exact likelihood sums over 2^{self.n_hidden} hidden states. "
                f"It is limited to {MAX_EXACT_HIDDEN} hidden units."
            )
        weight, b, c = (p.cpu().double() for p in self.parameters())
        parts = []
        for states in torch.arange(2**self.n_hidden).split(1024):
            h = (states[:, None] >> torch.arange(self.n_hidden) & 1).double()
            drive = h @ weight + b
            if self.gaussian:
                per_unit = ((self.sigma * drive) ** 2 + math.log(2 * math.pi * self.sigma**2)) / 2
            else:
                per_unit = softplus(drive)
            parts.append(float((h @ c + per_unit.sum(1)).logsumexp(0)))
        return float(np.logaddexp.reduce(parts))

    @torch.no_grad()
    def log_likelihood(self, data: ArrayLike) -> np.ndarray:
        """The exact ln p(v), in nats, of each row of `data`. For tiny models only."""
        return -self.free_energy(self._checked(data)).cpu().numpy() - self.log_partition()

    def _hidden_drive(self, v: Tensor) -> Tensor:
        return linear(v.to(self.weight), self.weight, self.hidden_bias)  # Wv + c

    def _visible_energy(self, v: Tensor) -> Tensor:
        v = v.to(self.weight)
        bowl = (v**2).sum(-1) / (2 * self.sigma**2) if self.gaussian else 0
        return bowl - v @ self.visible_bias

    def _checked(self, data: ArrayLike) -> Tensor:
        v = as_rows(data, self.n_visible).to(self.weight)
        if not self.gaussian and (v.min() < 0 or v.max() > 1):
            raise ValueError("Bernoulli units need data in 0..1. Use visible='gaussian' instead.")
        return v


def as_rows(data: ArrayLike, width: int) -> Tensor:
    """Check that `data` is a finite (samples, width) table, and return it as a tensor."""
    rows = data.detach() if isinstance(data, Tensor) else torch.from_numpy(np.array(data))
    if rows.ndim != 2 or rows.shape[1] != width or len(rows) == 0:
        raise ValueError(f"Expected data of shape (samples, {width}), not {tuple(rows.shape)}.")
    if rows.is_complex() or not rows.isfinite().all():
        raise ValueError("The data must be real and hold no NaN or infinity.")
    return rows


def _flip_coins(p: Tensor, rng: np.random.Generator) -> Tensor:
    # NumPy draws several times faster than torch on a CPU, and the same numbers for every device.
    return torch.from_numpy(rng.random(p.shape, dtype=np.float32)).to(p).lt_(p)
