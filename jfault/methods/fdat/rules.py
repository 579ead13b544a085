"""The descriptions as arrays, and the paper's two rules that lead from attributes to a fault."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from jfault.methods.base import Prediction


class Attributes(struct.PyTreeNode):
    """What is said of each class. The methods work on NumPy and JAX arrays alike.

    Attributes:
        matrix: classes x attributes, true where the class has the attribute.
        described: false for ``normal`` and for a seen fault without a description, whose rows of the matrix are false.
        seen: whether the class has examples.
        names: of the attributes.
    """

    matrix: Any
    described: Any
    seen: Any
    names: tuple[str, ...] = struct.field(pytree_node=False)

    @property
    def teachers(self) -> Any:
        """The classes that have both examples and a description."""
        return self.described & self.seen

    @property
    def taught(self) -> Any:
        """The attributes that some teachers have and others lack."""
        return (self.matrix & self.teachers[:, None]).any(0) & (~self.matrix & self.teachers[:, None]).any(0)

    def candidates(self, among: str) -> Any:
        """The described faults that may be the verdict: all, or the unseen ones for as long as there are any."""
        unseen = self.described & ~self.seen
        return self.described if among == "all" else unseen | (self.described & ~unseen.any())

    def evidence(self, verdict: int, support: np.ndarray) -> dict[str, Any]:
        """The verdict's attributes, sorted by their ``support`` from -1 to 1 into those for and against it."""
        if not self.described[verdict]:
            return {}
        own, taught = np.asarray(self.matrix[verdict]), np.asarray(self.taught)
        ranked = [(self.names[i], float(support[i])) for i in np.argsort(-support) if own[i] and taught[i]]
        return {
            "seen": bool(self.seen[verdict]),
            "attributes_for": {name: value for name, value in ranked if value > 0},
            "attributes_against": {name: value for name, value in ranked if value <= 0},
            "attributes_untaught": [self.names[i] for i in np.flatnonzero(own & ~taught)],
        }


def lengthened(per_class: Array, classes: int) -> Array:
    """An array over the classes, with zeros for those that were described after it was made."""
    return jnp.pad(per_class, [(0, classes - len(per_class))] + [(0, 0)] * (per_class.ndim - 1))


def among_candidates(scores: Float[Array, "n classes"], candidates: Bool[Array, " classes"]) -> Array:
    """Probabilities from log scores, with none for the other classes."""
    return jax.nn.softmax(jnp.where(candidates, scores, -jnp.inf))


def present(log_odds: Float[Array, "n attributes"], attributes: Attributes) -> Bool[Array, "n attributes"]:
    """The 0/1 predictions. An attribute on which all teachers agree is predicted as they have it."""
    return jnp.where(attributes.taught, log_odds > 0, (attributes.matrix & attributes.teachers[:, None]).any(0))


def decide(log_odds: Float[Array, "n attributes"], attributes: Attributes, rule: str, among: str) -> Prediction:
    """From the log odds of each attribute to the faults.

    By ``"distance"`` a fault scores minus the number of 0/1 predictions that differ from its description, so the first
    of equals wins. By the ``"posterior"`` it scores the sum over the taught attributes of log p(a | x) - log p(a). An
    example is novel when it gets more than half of the attributes of every candidate wrong.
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
    novelty = jnp.where(candidates, wrong, jnp.inf).min(1) / (len(attributes.names) / 2)
    return Prediction(among_candidates(scores, candidates), novelty)
