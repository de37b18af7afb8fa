"""SOAP: Adam, run in axes along which the gradient's entries are uncorrelated."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Soap(torch.optim.Optimizer):
    """The optimiser of Vyas et al. (arXiv:2409.11321), for real and complex kernels.

    Adam rescales each weight alone, which cannot help when neighbouring pixels, and so the
    gradients of neighbouring weights, are nearly the same. SOAP tracks the covariance of the
    gradient along each axis of a tensor, turns the gradient into the eigenvectors of those
    covariances, takes Adam's step there, and turns the step back.

    Parameters
    ----------
    params : tensors or groups. One of shape (out, in, rows, columns, 2) is taken as complex.
    lr, weight_decay : as in AdamW.
    betas : memory of the mean gradient, and of its squares and covariances.
    refresh : steps between two computations of the eigenvectors.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        weight_decay: float = 0.0,
        betas: tuple[float, float] = (0.9, 0.99),
        refresh: int = 10,
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})
        self.betas, self.refresh = betas, refresh

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update every parameter that has a gradient."""
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                paired = weight.ndim == 5 and weight.shape[-1] == 2
                gradient = torch.view_as_complex(weight.grad) if paired else weight.grad
                if gradient.ndim == 4:
                    # Channels and columns share one axis: each wave has its own lateral spectrum.
                    swapped = gradient.transpose(1, 2)
                    change = self._direction(swapped.flatten(2), self.state[weight])
                    change = change.view(swapped.shape).transpose(1, 2)
                else:
                    change = self._direction(torch.atleast_1d(gradient), self.state[weight])
                change = torch.view_as_real(change) * 2**0.5 if paired else change
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(change.reshape(weight.shape), alpha=group["lr"])

    def _direction(self, gradient: Tensor, state: dict[str, Any]) -> Tensor:
        fast, slow = self.betas
        axes = range(gradient.ndim)
        count = int(state.get("step", 0)) + 1
        state["step"] = torch.tensor(count)
        state["mean"] = fast * state.get("mean", 0) + (1 - fast) * gradient
        for axis in axes:
            rows = gradient.movedim(axis, 0).reshape(gradient.shape[axis], -1)
            covariance = slow * state.get(f"covariance{axis}", 0) + rows @ rows.mH
            state[f"covariance{axis}"] = covariance
            if count < self.refresh or count % self.refresh == 0:
                # Sorted by eigenvalue, so each new axis inherits the power of a similar old one.
                # On the CPU because the matrices are small, and Apple GPUs have no eigh.
                precise = torch.promote_types(covariance.dtype, torch.float64)
                vectors = torch.linalg.eigh(covariance.cpu().to(precise)).eigenvectors
                state[f"basis{axis}"] = vectors.to(covariance.dtype).to(covariance.device)
        bases = [state[f"basis{axis}"].contiguous() for axis in axes]
        inverses = [basis.conj() for basis in bases]
        turned = _turn(gradient, inverses)
        state["power"] = slow * state.get("power", 0) + (1 - slow) * (turned * turned.conj()).real
        mean = _turn(state["mean"], inverses) / (1 - fast**count)
        # Just after the axes change, the remembered power can be far too small for the mean.
        power = torch.maximum(state["power"] / (1 - slow**count), (mean * mean.conj()).real)
        return _turn(mean * (power + 1e-24).rsqrt(), [basis.T for basis in bases])


def _turn(tensor: Tensor, matrices: list[Tensor]) -> Tensor:
    """Multiply each axis by its matrix. Each product moves the first axis to the end."""
    shape = tensor.shape
    for matrix in matrices:
        tensor = tensor.reshape(len(matrix), -1).T @ matrix
    return tensor.reshape(shape)
