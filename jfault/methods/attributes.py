"""FDAT (Feng and Zhao, IEEE Trans. Industrial Informatics 17(3), 2021): a classifier for each attribute of a fault."""

from __future__ import annotations

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from jfault.errors import UsageError, listed, one_of, warn
from jfault.methods.base import Prediction, Problem, State, Values
from jfault.methods.descriptions import Attributes, DescribedMethod, among_candidates, lengthened
from jfault.ops.distances import novelty
from jfault.ops.precision import precision_of
from jfault.ops.spca import supervised_components
from jfault.registry import register
from jfault.training.settings import static

# Every attribute takes an eigendecomposition of this order.
MOST_VARIABLES = 2048


def present(log_odds: Float[Array, "n attributes"], attributes: Attributes) -> Bool[Array, "n attributes"]:
    """The 0/1 predictions. An attribute on which all teachers agree is predicted as they have it."""
    return jnp.where(attributes.taught, log_odds > 0, (attributes.matrix & attributes.teachers[:, None]).any(0))


def decide(
    log_odds: Float[Array, "n attributes"], attributes: Attributes, rule: str, among: str, tolerance: float = 1.0
) -> Prediction:
    """From the log odds of each attribute to the faults.

    By ``"distance"`` a fault scores minus the number of 0/1 predictions that differ from its description, so the first
    of equals wins. By the ``"posterior"`` it scores the sum over the taught attributes of log p(a | x) - log p(a). An
    example is novel when it gets more than the share ``tolerance`` of every candidate's attributes wrong.
    """
    dtype = log_odds.dtype
    matrix, found = jnp.asarray(attributes.matrix, dtype), present(log_odds, attributes).astype(dtype)
    wrong = found @ (1 - matrix).T + (1 - found) @ matrix.T
    scores = -wrong
    if rule == "posterior":
        teachers = jnp.asarray(attributes.teachers, dtype)
        prior = teachers @ matrix / teachers.sum()
        # Each term is that of an absent attribute, the same for every fault, plus this where the fault has it.
        scores = jnp.where(attributes.taught, log_odds - jnp.log(prior) + jnp.log1p(-prior), 0) @ matrix.T
    candidates = attributes.candidates(among)
    fewest = jnp.where(candidates, wrong, jnp.inf).min(1)
    return Prediction(among_candidates(scores, candidates), novelty((fewest, tolerance * len(attributes.names))))


def memberships(problem: Problem, dtype: DTypeLike) -> Float[Array, "n classes"]:
    """Each source example's class, one-hot, if that class teaches."""
    teachers = jnp.asarray(problem.attributes.teachers, dtype)
    return jax.nn.one_hot(problem.source.y, len(problem.classes), dtype=dtype) * teachers


@register("jfault.supervised-components")
class Projection(struct.PyTreeNode):
    """The supervised components of all attributes, side by side."""

    centre: Float[Array, " d"]
    directions: Float[Array, "d features"]

    @classmethod
    def of(cls, problem: Problem, components: int) -> Projection:
        """Learnt from the examples of the described faults."""
        x = problem.source.x.reshape(len(problem.source.x), -1)
        members = memberships(problem, x.dtype)
        used = members.sum(1)
        centre = used @ x / used.sum()
        labels = members @ jnp.asarray(problem.attributes.matrix, x.dtype)
        directions = supervised_components((x - centre) * used[:, None], labels, components)
        return cls(centre, directions.transpose(1, 0, 2).reshape(len(centre), -1))

    def __call__(self, x: Values) -> Values:
        """Examples x features, in NumPy or JAX."""
        return (x.reshape(len(x), -1).astype(self.centre.dtype) - self.centre) @ self.directions


@register("jfault.naive-bayes")
class NaiveBayes(State):
    """The moments of each class's features. Those of an attribute are their mixture, so descriptions can change."""

    projection: Projection
    counts: Float[Array, " classes"]
    means: Float[Array, "classes features"]
    variances: Float[Array, "classes features"]
    attributes: Attributes
    rule: str = static()
    among: str = static()
    tolerance: float = static(1.0)
    # Added to every variance, as a share of the largest, as in scikit-learn's GaussianNB.
    smoothing: float = static(1e-9)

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
        floor = self.smoothing * self._mixture(jnp.ones_like(matrix[:, :1]))[2].max() + 1e-300

        def coefficients(has: Array) -> tuple[Array, Array, Array]:
            count, mean, variance = self._mixture(has)
            variance += floor
            constant = jnp.log(count) - 0.5 * (jnp.log(variance) + mean**2 / variance).sum(1)
            return -0.5 / variance, mean / variance, constant

        square, linear, constant = (a - b for a, b in zip(coefficients(matrix), coefficients(~matrix), strict=True))
        folded = self.projection.replace(directions=self.projection.directions @ linear.T)
        return self.projection(x) ** 2 @ square.T + folded(x) + constant

    def predict(self, x: Array) -> Prediction:
        return decide(self.log_odds(x), self.attributes, self.rule, self.among, self.tolerance)

    def embed(self, x: Array) -> Array:
        return self.projection(x)

    def explain(self, x: np.ndarray, verdict: int) -> dict[str, object]:
        """An attribute's support is the share of the examples that show it, less the share that do not."""
        with precision_of(self):
            batches = np.resize(x, (-(-len(x) // 256), 256, *x.shape[1:]))  # One shape, whatever the table's length.
            found = np.concatenate([_present(self, batch) for batch in batches])[: len(x)]
        return self.attributes.evidence(verdict, 2 * found.mean(0) - 1)


_present = jax.jit(lambda state, x: present(state.log_odds(x), state.attributes))


class AttributeTransfer(DescribedMethod):
    """Supervised PCA, then Gaussian naive Bayes for each attribute, then a rule from attributes to a fault. In float64.

    Attributes:
        rule: ``"distance"`` or ``"posterior"``; see `decide`.
        components: supervised components per attribute.
        tolerance: the share of wrong attributes beyond which an example is unknown. At 1, as in the paper, none is.
    """

    starts_from: ClassVar[type[NaiveBayes]] = NaiveBayes

    among: str = static("unseen")
    rule: str = static("distance")
    components: int = static(20, least=1)
    tolerance: float = static(1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("rule", self.rule, ("distance", "posterior"))

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        super().prepare(problem)
        if (size := np.prod(problem.source.x.shape[1:])) > MOST_VARIABLES:
            raise UsageError(
                f"supervised PCA takes at most {MOST_VARIABLES} numbers per example, not {size}; "
                "choose another --front-end, or the tuned recipe"
            )
        possible = listed([problem.classes[i] for i in np.flatnonzero(problem.attributes.candidates(self.among))])
        warn(f"the paper recipe gives every example, a healthy one too, to one of {possible}")
        return self, problem.as_type(np.float64)

    def init(self, key: Array, problem: Problem) -> NaiveBayes:
        classes, old, y, said = len(problem.classes), problem.init, problem.source.y, problem.attributes
        projection = old.projection if old else Projection.of(problem, self.components)
        if old:
            counts, means, variances = (lengthened(a, classes) for a in (old.counts, old.means, old.variances))
        else:
            members = jax.nn.one_hot(y, classes, dtype=problem.source.x.dtype, axis=0)
            counts = members.sum(1)
            shares = members / jnp.maximum(counts, 1)[:, None]
            means = projection(shares @ problem.source.x.reshape(len(y), -1))
            variances = jnp.maximum(shares @ projection(problem.source.x) ** 2 - means**2, 0)
        return NaiveBayes(projection, counts, means, variances, said, self.rule, self.among, self.tolerance)
