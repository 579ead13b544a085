"""The FTNN paper's baselines that learn features of spectra which suit both domains, and then train an SVM on them."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import PyTree
from scipy.linalg import eigh
from sklearn.svm import SVC

from baselines.classical import Classical, Encoder
from jfault import Method, Problem, static
from jfault.training.optimiser import descend


class Tca(Classical):
    """Transfer component analysis (Pan et al., 2011) with a linear kernel.

    The components are the leading eigenvectors of (K L K + mu I)^-1 K H K, which keep the variance of both domains and
    shrink the distance between their means.
    """

    uses_target_labels: ClassVar[bool] = False

    make: Callable[[int], SVC] = static(lambda seed: SVC())
    dimensions: int = static(32)
    regulariser: float = 1.0

    def encoder(self, problem: Problem, seed: int) -> Encoder:
        x = np.concatenate([problem.source.x, problem.target.x]).astype(float)
        n, total = len(problem.source.x), len(x)
        kernel = x @ x.T / x.shape[1]
        gap, centred = kernel[:n].mean(0) - kernel[n:].mean(0), kernel - kernel.mean(0)
        cost = np.outer(gap, gap) + self.regulariser * np.eye(total)
        _, components = eigh(centred.T @ centred, cost, subset_by_index=(max(total - self.dimensions, 0), total - 1))
        return lambda examples: examples @ (x.T @ components / x.shape[1])


def _encode(params: PyTree, x: PyTree) -> PyTree:
    return jax.nn.sigmoid(x @ params["encoder"] + params["code_bias"])


class Dafd(Classical):
    """An autoencoder of both domains with a linear-kernel MMD on its codes (Lu et al., 2017).

    ``alignment`` weighs the MMD of the codes, and ``growth`` the term that keeps the weights from shrinking.
    """

    uses_target_labels: ClassVar[bool] = False

    make: Callable[[int], SVC] = static(lambda seed: SVC())
    alignment: float = 1.0
    growth: float = 0.01
    learning_rate: float = 1e-3
    codes: int = static(64)
    batch: int = static(64)
    steps: int = static(1000)

    def init(self, key: Array, problem: Problem) -> PyTree:
        size = problem.source.x.shape[1]
        encoder = jax.nn.initializers.lecun_normal()(key, (size, self.codes))
        params = {"encoder": encoder, "code_bias": jnp.zeros(self.codes), "decoder": encoder.T, "bias": jnp.zeros(size)}
        return params, optax.adam(self.learning_rate).init(params)

    def step(self, key: Array, index: Array, carry: PyTree, problem: Problem) -> PyTree:
        from_each = zip(jax.random.split(key), (problem.source.x, problem.target.x), strict=True)
        x = jnp.concatenate([jax.random.choice(k, rows, (self.batch,)) for k, rows in from_each])

        def objective(params: PyTree) -> Array:
            codes = _encode(params, x)
            error = jnp.mean((codes @ params["decoder"] + params["bias"] - x) ** 2)
            source, target = jnp.split(codes, 2)
            shrinkage = sum(jnp.exp(-jnp.sum(params[name] ** 2) / self.codes) for name in ("encoder", "decoder"))
            return error + self.alignment * jnp.sum((source.mean(0) - target.mean(0)) ** 2) + self.growth * shrinkage

        loss, gradient = jax.value_and_grad(objective)(carry[0])
        return descend(optax.adam(self.learning_rate), carry[0], carry[1], gradient), {"loss": loss}

    def encoder(self, problem: Problem, seed: int) -> Encoder:
        trained: PyTree = Method.run(self, problem, seed, None, True)[0]
        return partial(_encode, trained[0])
