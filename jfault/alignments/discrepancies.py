"""Alignments that measure how far apart two sets of features lie."""

from __future__ import annotations

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from jfault.alignments.base import Alignment, Batch
from jfault.errors import one_of
from jfault.ops.distances import squared_distances
from jfault.ops.mmd import ESTIMATORS, Estimator, batch_mmd, class_mmd, joint_mmd
from jfault.ops.transport import balanced_plan
from jfault.training.settings import static


class MMD(Alignment):
    """The squared maximum mean discrepancy at the median bandwidth; see `jfault.mmd` for the estimators."""

    name: ClassVar[str] = "mmd"

    estimator: Estimator = static("unbiased")

    def __post_init__(self) -> None:
        one_of("estimator", self.estimator, ESTIMATORS)

    def distance(self, params: PyTree, batch: Batch, layer: str) -> Array:
        return batch_mmd(batch.layers[layer], self.estimator)


class MultiKernelMMD(Alignment):
    """The unbiased MMD of DAN (Long et al., 2015), with the mean of kernels at ``scales`` times the median distance."""

    name: ClassVar[str] = "mmd"

    scales: tuple[float, ...] = static((0.25, 0.5, 1.0, 2.0, 4.0))

    def __call__(self, source: Float[Array, "n d"], target: Float[Array, "n d"]) -> Array:
        return joint_mmd([jnp.concatenate([source, target])], self.scales)


class JointMMD(Alignment):
    """The unbiased MMD of JAN (Long et al., 2017), whose kernel is a product over the layers and the probabilities."""

    name: ClassVar[str] = "mmd"

    def loss(self, params: PyTree, batch: Batch) -> tuple[Array, dict[str, Array]]:
        gap = joint_mmd([*batch.layers.values(), batch.probabilities])
        return gap, {f"{self.name}/joint": gap}


class ClassMMD(Alignment):
    """MMD of each class with itself, weighted by its share of the target. A class that the target lacks is left out."""

    name: ClassVar[str] = "mmd"

    def distance(self, params: PyTree, batch: Batch, layer: str) -> Array:
        rows = batch.layers[layer]
        return class_mmd(rows, jax.nn.one_hot(batch.labels, batch.logits.shape[1], dtype=rows.dtype))


class Coral(Alignment):
    """Deep CORAL (Sun and Saenko, 2016): |C_source - C_target|^2 / (4 d^2), for covariances C of d features.

    >>> float(Coral()(jnp.array([[-1.0], [1.0]]), jnp.array([[5.0], [5.0]])))
    1.0
    """

    name: ClassVar[str] = "coral"

    def __call__(self, source: Float[Array, "n d"], target: Float[Array, "n d"]) -> Array:
        s, t = ((rows - rows.mean(0)) / (len(rows) - 1) ** 0.5 for rows in (source, target))
        # The same sum from products of rows, so that a wide layer needs no d x d matrix.
        total = ((s @ s.T) ** 2).sum() + ((t @ t.T) ** 2).sum() - 2 * ((s @ t.T) ** 2).sum()
        return total / (4.0 * source.shape[1] ** 2)


class OptimalTransport(Alignment):
    """sum(P C), for squared distances C in units of their mean, and Sinkhorn's balanced plan P for them.

    No gradient flows through the plan or the unit.

    Attributes:
        blur: the entropic regularisation, in that unit.
        rounds: of Sinkhorn's iteration.
    """

    name: ClassVar[str] = "transport"

    blur: float = 0.05
    rounds: int = static(30, least=1)

    def __call__(self, source: Float[Array, "n d"], target: Float[Array, "n d"]) -> Array:
        costs = squared_distances(source, target)
        costs /= jnp.maximum(jax.lax.stop_gradient(costs.mean()), 1e-12)
        return (balanced_plan(jax.lax.stop_gradient(costs), self.blur, self.rounds) * costs).sum()
