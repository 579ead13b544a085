"""The paper's learners: supervised PCA, then one Gaussian naive Bayes classifier per attribute."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jfault.errors import InputError
from jfault.methods.base import Prediction, Problem
from jfault.methods.fdat.config import Config
from jfault.methods.fdat.rules import Attributes, decide, lengthened, present
from jfault.ops.spca import supervised_components
from jfault.training.loop import precision_of

# Added to every variance, as a share of the largest, as in scikit-learn's GaussianNB.
SMOOTHING = 1e-9
# Every attribute takes an eigendecomposition of this order.
MOST_VARIABLES = 2048


def memberships(problem: Problem, dtype: Any) -> Float[Array, "n classes"]:
    """Each source example's class, one-hot, if that class teaches."""
    teachers = jnp.asarray(problem.attributes.teachers, dtype)
    return jax.nn.one_hot(problem.source.y, len(problem.classes), dtype=dtype) * teachers


class Projection(struct.PyTreeNode):
    """The supervised components of all attributes, side by side."""

    centre: Float[Array, " d"]
    directions: Float[Array, "d features"]

    @classmethod
    def of(cls, problem: Problem, components: int) -> Projection:
        """Learnt from the examples of the described faults."""
        x = problem.source.x.reshape(len(problem.source.x), -1)
        if x.dtype != np.float64:
            raise InputError("the bayes learner needs float64 examples; choose it with --recipe paper")
        if x.shape[1] > MOST_VARIABLES:
            raise InputError(
                f"supervised PCA takes at most {MOST_VARIABLES} numbers per example, not {x.shape[1]}; "
                "choose another --front-end, or the tuned recipe"
            )
        members = memberships(problem, x.dtype)
        used = members.sum(1)
        centre = used @ x / used.sum()
        labels = members @ jnp.asarray(problem.attributes.matrix, x.dtype)
        directions = supervised_components((x - centre) * used[:, None], labels, components)
        return cls(centre, directions.transpose(1, 0, 2).reshape(len(centre), -1))

    def __call__(self, x: Any) -> Any:
        """Examples x features, in NumPy or JAX."""
        return (x.reshape(len(x), -1).astype(self.centre.dtype) - self.centre) @ self.directions


class NaiveBayes(struct.PyTreeNode):
    """The moments of each class's features. Those of an attribute are their mixture, so descriptions can change."""

    projection: Projection
    counts: Float[Array, " classes"]
    means: Float[Array, "classes features"]
    variances: Float[Array, "classes features"]
    attributes: Attributes
    rule: str = struct.field(pytree_node=False)
    among: str = struct.field(pytree_node=False)

    @classmethod
    def of(cls, config: Config, problem: Problem) -> NaiveBayes:
        """Fit to the source."""
        projection = Projection.of(problem, config.components)
        features = projection(problem.source.x)
        members = jax.nn.one_hot(problem.source.y, len(problem.classes), dtype=features.dtype).T
        counts = members.sum(1)
        shares = members / jnp.maximum(counts, 1)[:, None]
        means = projection(shares @ problem.source.x.reshape(len(features), -1))
        variances = jnp.maximum(shares @ features**2 - means**2, 0)
        return cls(projection, counts, means, variances, problem.attributes, config.rule, config.among)

    @property
    def config(self) -> Config:
        """The settings that outlast the training."""
        return Config(learner="bayes", rule=self.rule, among=self.among)

    def redescribed(self, config: Config, attributes: Attributes) -> NaiveBayes:
        """The same features and moments under other descriptions."""
        counts, means, variances = (
            lengthened(a, len(attributes.matrix)) for a in (self.counts, self.means, self.variances)
        )
        return NaiveBayes(self.projection, counts, means, variances, attributes, config.rule, config.among)

    def _mixture(self, has: Array) -> tuple[Array, Array, Array]:
        """The count, mean and variance of the teachers' examples in each column of a classes x groups mask."""
        weights = jnp.where(has & self.attributes.teachers[:, None], self.counts[:, None], 0).T
        count = jnp.maximum(weights.sum(1), 1)
        shares = weights / count[:, None]
        mean = shares @ self.means
        return count, mean, (shares[:, :, None] * (self.variances + (self.means - mean[:, None]) ** 2)).sum(1)

    def log_odds(self, x: Array) -> Float[Array, "n attributes"]:
        """log p(present | x) - log p(absent | x), a quadratic in the features, for all attributes in two products."""
        matrix = self.attributes.matrix
        floor = SMOOTHING * self._mixture(jnp.ones_like(matrix[:, :1]))[2].max() + 1e-300

        def coefficients(has: Array) -> tuple[Array, Array, Array]:
            count, mean, variance = self._mixture(has)
            variance += floor
            constant = jnp.log(count) - 0.5 * (jnp.log(variance) + mean**2 / variance).sum(1)
            return -0.5 / variance, mean / variance, constant

        square, linear, constant = (a - b for a, b in zip(coefficients(matrix), coefficients(~matrix), strict=True))
        folded = self.projection.replace(directions=self.projection.directions @ linear.T)
        return self.projection(x) ** 2 @ square.T + folded(x) + constant

    def predict(self, x: Array) -> Prediction:
        return decide(self.log_odds(x), self.attributes, self.rule, self.among)

    def explain(self, x: np.ndarray, verdict: int) -> dict[str, Any]:
        """An attribute's support is the share of the examples that show it, less the share that do not."""
        with precision_of(self):
            batches = np.resize(x, (-(-len(x) // 256), 256, *x.shape[1:]))  # One shape, whatever the table's length.
            found = np.concatenate([_present(self, batch) for batch in batches])[: len(x)]
        return self.attributes.evidence(verdict, 2 * found.mean(0) - 1)


_present = jax.jit(lambda state, x: present(state.log_odds(x), state.attributes))
