"""MMD's value and its gradients to both sets, at the median bandwidth, for each estimator."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case, has_gpu


def _sets(rows: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.random.default_rng(0).normal(size=(2, rows, features)).astype(np.float32)
    return x, 1.2 * y + 0.2


def _summary(value: Any, *gradients: Any) -> np.ndarray:
    """The value, and the first rows of the gradients, scaled up to its size so that they count in the comparison."""
    return np.concatenate([[float(value)], *(np.asarray(g)[:2].ravel() * g.shape[0] for g in gradients)])


def _ours(estimator: Any, rows: int, features: int, calls: int) -> Callable[[], np.ndarray]:
    import jax

    import jfault

    x, y = jax.device_put(_sets(rows, features))
    work = jax.jit(jax.value_and_grad(partial(jfault.mmd, estimator=estimator), argnums=(0, 1)))

    def run() -> np.ndarray:
        for _ in range(calls):
            value, gradients = jax.block_until_ready(work(x, y))
        return _summary(value, *gradients)

    return run


def _theirs(estimator: str, rows: int, features: int, calls: int, compiled: bool) -> Callable[[], np.ndarray]:
    import torch

    device = "cuda" if has_gpu() else "cpu"
    x, y = (torch.tensor(a, device=device, requires_grad=True) for a in _sets(rows, features))
    upper = torch.triu_indices(2 * rows, 2 * rows, 1, device=device)
    upper = upper[0] * 2 * rows + upper[1]

    def kernel(squares: Any, pairs: Any) -> Any:
        # The lower of the two middle values, which is quicker than their mean and the same to within the tolerance.
        return torch.exp(squares * (-0.5 / pairs.detach().median()))

    def linear(x: Any, y: Any) -> Any:
        (x1, x2), (y1, y2) = x.view(-1, 2, features).unbind(1), y.view(-1, 2, features).unbind(1)
        squares = torch.stack([(a - b).square().sum(1) for a, b in ((x1, x2), (y1, y2), (x1, y2), (x2, y1))])
        k = kernel(squares, squares)
        return (k[0] + k[1] - k[2] - k[3]).mean()

    def quadratic(x: Any, y: Any) -> Any:
        z = torch.cat([x, y])
        norms = z.square().sum(1)
        squares = torch.addmm(norms[:, None] + norms, z, z.T, alpha=-2).clamp(min=0)
        sums = kernel(squares, squares.flatten()[upper]).view(2, rows, 2, rows).sum((1, 3))
        drop = estimator == "unbiased"
        return (sums.trace() - 2 * rows * drop) / (rows * (rows - drop)) - 2 * sums[0, 1] / rows**2

    work: Any = linear if estimator == "linear" else quadratic
    work = torch.compile(work) if compiled else work

    def run() -> np.ndarray:
        for _ in range(calls):
            value = work(x, y)
            gradients = torch.autograd.grad(value, (x, y))
            value.item()
        return _summary(value.item(), *(g.cpu() for g in gradients))

    return run


def cases(large: bool) -> dict[str, Case]:
    """One case for each estimator."""
    rows, features = (1024, 1024) if large else (64, 256)
    found = {}
    for estimator in ("linear", "unbiased", "biased"):
        calls = (40 if estimator == "linear" else 3) if large else 200
        sizes = (estimator, rows, features, calls)
        contenders = {
            OURS: partial(_ours, *sizes),
            "pytorch-eager": partial(_theirs, *sizes, False),
            "pytorch-compiled": partial(_theirs, *sizes, True),
        }
        size = f"{estimator}, {rows} + {rows} rows of {features}"
        found[f"/{estimator}"] = Case(contenders, size, calls, 1e-2, {"estimator": estimator})
    return found
