"""The methods that the FTNN paper compares itself with.

``cnn``, ``ddc`` and ``macnn`` are configs of FTNN itself. ``tca`` and ``dafd`` learn features of spectra that suit
both domains, on which an SVM is then trained.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jfault.methods.base import Problem, static
from jfault.methods.ftnn.recipes import PAPER
from jfault.training.loop import Stage
from jfault.training.optimiser import adam_init, adam_step

CNN = PAPER.replace(alpha=0.0, beta=0.0, layers=())
DDC = PAPER.replace(alpha=0.0, layers=("F2",))
MACNN = PAPER.replace(alpha=0.0)


def tca(problem: Problem, dimensions: int = 32, regulariser: float = 1.0) -> Callable[[np.ndarray], np.ndarray]:
    """Transfer component analysis (Pan et al., 2011) with a linear kernel: a function from examples to codes.

    The components are the leading eigenvectors of (K L K + mu I)^-1 K H K, which keep the variance of both domains and
    shrink the distance between their means.
    """
    from scipy.linalg import eigh

    x = np.concatenate([problem.source.x, problem.target.x]).astype(float)
    n, total = len(problem.source.x), len(x)
    kernel = x @ x.T / x.shape[1]
    gap = kernel[:n].mean(0) - kernel[n:].mean(0)
    centred = kernel - kernel.mean(0)
    cost = np.outer(gap, gap) + regulariser * np.eye(total)
    _, components = eigh(centred.T @ centred, cost, subset_by_index=(max(total - dimensions, 0), total - 1))
    return lambda examples: examples @ (x.T @ components / x.shape[1])


class DafdConfig(struct.PyTreeNode):
    """``alignment`` weighs the MMD of the codes, and ``growth`` the term that keeps the weights from shrinking."""

    alignment: float = 1.0
    growth: float = 0.01
    learning_rate: float = 1e-3
    codes: int = static(64)
    batch: int = static(64)
    steps: int = static(1000)


def encode(params: Any, x: Any) -> Array:
    """DAFD's codes of some examples."""
    return jax.nn.sigmoid(x @ params["encoder"] + params["code_bias"])


def _dafd_init(key: Array, config: DafdConfig, problem: Problem, previous: None) -> Any:
    size = problem.source.x.shape[1]
    encoder = jax.nn.initializers.lecun_normal()(key, (size, config.codes))
    params = {"encoder": encoder, "code_bias": jnp.zeros(config.codes), "decoder": encoder.T, "bias": jnp.zeros(size)}
    return params, adam_init(params)


def _dafd_step(key: Array, index: Array, carry: Any, config: DafdConfig, problem: Problem) -> tuple[Any, Array]:
    from_each = zip(jax.random.split(key), (problem.source.x, problem.target.x), strict=True)
    x = jnp.concatenate([jax.random.choice(k, rows, (config.batch,)) for k, rows in from_each])

    def objective(params: Any) -> Array:
        codes = encode(params, x)
        error = jnp.mean((codes @ params["decoder"] + params["bias"] - x) ** 2)
        source, target = jnp.split(codes, 2)
        shrinkage = sum(jnp.exp(-jnp.sum(params[name] ** 2) / config.codes) for name in ("encoder", "decoder"))
        return error + config.alignment * jnp.sum((source.mean(0) - target.mean(0)) ** 2) + config.growth * shrinkage

    params, moments = carry
    value, gradient = jax.value_and_grad(objective)(params)
    return adam_step(params, moments, gradient, config.learning_rate), value


DAFD = (Stage("dafd", _dafd_init, _dafd_step, lambda carry, config, problem: carry[0], lambda config: config.steps),)
"""An autoencoder of both domains with a linear-kernel MMD on its codes (Lu et al., 2017). Its state is its weights."""


def svm(source: Any, labels: np.ndarray, target: Any) -> np.ndarray:
    """The target's classes by an RBF SVM trained on the source's codes."""
    from sklearn.svm import SVC

    return SVC().fit(source, labels).predict(target)
