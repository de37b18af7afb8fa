"""The deep belief network: a stack of RBMs, trained one at a time, under an output layer."""

import math
from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..torch_state import torch_defaults
from .rbm import RBM, as_rows

BATCH_SIZE = 128  # rows for each update of `fit`


class DBN(nn.Module, ClassifierMixin, BaseEstimator):
    """Real features (batch, inputs) -> scores (batch, outputs), through sigmoid layers.

    It is a scikit-learn classifier: `fit` it to a table, then `predict`. It is also a PyTorch
    module: give it its sizes, call `pretrain`, then fine-tune it like any other network. Call
    `standardize` instead of `pretrain`, and it is a plain network with Glorot's initial weights.

    Parameters
    ----------
    n_inputs, n_outputs : columns and classes. `fit` reads them from the table.
    hidden : units of each RBM. The first has Gaussian visible units, the others Bernoulli ones.
    sigma : deviation of the Gaussian units, as a fraction of each feature's deviation.
    seed : of the initial weights, and of all that `fit` draws.
    pretrain_steps : about how many updates `fit` gives each RBM; 0 makes a plain network.
    steps : how many it then gives the whole.
    rate : Adam's first learning rate in `fit`. It falls linearly to zero.
    penalty : against overfitting, `fit` adds penalty x |weights|^2 / 2 to all rows' summed loss.

    Examples
    --------
    >>> table = [[0.1, 900], [0.2, 700], [0.8, 200], [0.9, 100]] * 5
    >>> DBN().fit(table, ["solid", "solid", "cyst", "cyst"] * 5).predict([[0.85, 150]]).tolist()
    ['cyst']
    >>> dbn = DBN(2, 4, hidden=(16, 8)).pretrain(table, epochs=2)
    >>> dbn(torch.zeros(5, 2)).shape, dbn.sample(3, steps=10).shape
    (torch.Size([5, 4]), (3, 2))
    """

    mean: Tensor
    deviation: Tensor
    rbms: Sequence[RBM]
    n_features_in_: int  # `fit` sets this, `classes_` and, for a data frame, the next
    feature_names_in_: np.ndarray

    def __init__(
        self,
        n_inputs: int | None = None,
        n_outputs: int | None = None,
        *,
        hidden: Sequence[int] = (64, 32),
        sigma: float = 0.5,
        seed: int = 0,
        pretrain_steps: int = 300,
        steps: int = 500,
        rate: float = 0.03,
        penalty: float = 0.03,
    ) -> None:
        super().__init__()
        self.n_inputs, self.n_outputs, self.hidden = n_inputs, n_outputs, hidden
        self.sigma, self.seed, self.pretrain_steps = sigma, seed, pretrain_steps
        self.steps, self.rate, self.penalty = steps, rate, penalty
        if isinstance(n_inputs, Integral) and isinstance(n_outputs, Integral):
            self.build(int(n_inputs), int(n_outputs))

    def build(self, n_inputs: int, n_outputs: int) -> Self:
        """Make untrained layers, in place of any that there are."""
        hidden = np.ravel(self.hidden).tolist()
        if len(hidden) == 0 or min(n_inputs, n_outputs, *hidden) < 1:
            raise ValueError("A DBN needs a hidden layer, and at least one unit in every layer.")
        rng = np.random.default_rng(self.seed)
        self.register_buffer("mean", torch.zeros(n_inputs, dtype=torch.float32))
        self.register_buffer("deviation", torch.ones_like(self.mean))
        rbms = nn.ModuleList()
        for depth, (below, above) in enumerate(pairwise([n_inputs, *hidden])):
            kind: Any = "gaussian" if depth == 0 else "bernoulli"
            glorot = (2 / (below + above)) ** 0.5
            rbms.append(RBM(below, above, visible=kind, sigma=self.sigma, scale=glorot, seed=rng))
        self.add_module("rbms", rbms)
        with torch.random.fork_rng(devices=[]):  # nn.Linear draws from torch's global generator
            self.output = nn.Linear(hidden[-1], n_outputs, dtype=torch.float32)
        generator = torch.Generator().manual_seed(int(self.seed))
        nn.init.xavier_normal_(self.output.weight, generator=generator)
        nn.init.zeros_(self.output.bias)
        return self

    @torch_defaults()
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start from new weights, pre-train on `X`, then fine-tune on `X` and `y`.

        Parameters
        ----------
        X : (samples, columns) array or data frame of finite numbers. Each column is standardised.
        y : (samples,) the class of each row: strings, whole numbers or booleans.
        """
        if not (self.steps > 0 and self.rate > 0 and min(self.pretrain_steps, self.penalty) >= 0):
            raise ValueError("steps and rate must be > 0, and pretrain_steps and penalty >= 0.")
        table, labels = validate_data(self, X, y, dtype=np.float64, order="C")
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        sizes = table.shape[1], len(classes)
        if (self.n_inputs or sizes[0], self.n_outputs or sizes[1]) != sizes:
            raise ValueError(f"The table has (columns, classes) = {sizes}. DBN() fits any size.")
        # In float32, a column far from zero, such as a time stamp, would lose its differences.
        self.build(*sizes).double().standardize(table)
        if self.pretrain_steps:
            epochs = math.ceil(self.pretrain_steps / math.ceil(len(table) / BATCH_SIZE))
            self.pretrain(table, epochs=epochs, batch_size=BATCH_SIZE, seed=self.seed)
        self._fine_tune(torch.tensor(table), torch.tensor(codes))
        self.classes_ = classes
        return self

    def _fine_tune(self, table: Tensor, codes: Tensor) -> None:
        weights = [layer.weight for layer in (*self.rbms, self.output)]
        biases = [*(rbm.hidden_bias for rbm in self.rbms), self.output.bias]
        decayed: dict[str, Any] = {"params": weights, "weight_decay": self.penalty / len(table)}
        optimizer = torch.optim.Adam([decayed, {"params": biases}], self.rate)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, self.steps)
        rng = np.random.default_rng(self.seed)
        for _ in range(self.steps):
            rows = rng.choice(len(table), min(BATCH_SIZE, len(table)), replace=False)
            cross_entropy(self(table[rows]), codes[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()

    @torch.no_grad()
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_`, (samples, classes). `X` has `fit`'s columns."""
        check_is_fitted(self, "classes_")
        table = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        return self(torch.tensor(table).to(self.mean)).softmax(1).cpu().numpy()

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest label of each row, (samples,). `X` has `fit`'s columns."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def forward(self, features: Tensor) -> Tensor:
        """Unnormalised scores (logits) of features in their own units."""
        x = (features - self.mean) / self.deviation
        for rbm in self.rbms:
            x = rbm(x)
        return self.output(x)

    def standardize(self, features: ArrayLike) -> Self:
        """Keep the mean and deviation of (samples, inputs) features. They are saved as weights."""
        x = self._rows(features)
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
        x = self._rows(features)
        self.standardize(x)
        x = (x - self.mean) / self.deviation
        for rbm in self.rbms:
            x = rbm.fit(x, seed=rng, **options)(x)
        return self

    @torch.no_grad()
    def sample(self, n: int, *, steps: int = 1000, seed: int = 0) -> np.ndarray:
        """Draw (n, inputs) features: Gibbs sampling in the top RBM, then one pass down.

        Sample before fine-tuning, which does not look after the way down.
        """
        rng = np.random.default_rng(seed)
        *lower, top = self.rbms
        x = torch.from_numpy(top.sample(n, steps=steps, seed=rng)).to(self.mean)
        for rbm in reversed(lower):
            x = rbm.sample_visible(x, rng)
        return (x * self.deviation + self.mean).cpu().numpy()

    def _rows(self, features: ArrayLike) -> Tensor:
        if not hasattr(self, "mean"):
            raise ValueError("This DBN has no layers yet: give it n_inputs and n_outputs.")
        return as_rows(features, len(self.mean)).to(self.mean)
