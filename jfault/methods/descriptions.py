"""The descriptions of the classes as arrays, and what the methods that use them share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from jfault.errors import UsageError, listed, one_of, warn
from jfault.methods.base import Method, Problem, Values
from jfault.registry import register
from jfault.training.settings import static


@register("jfault.attributes")
class Attributes(struct.PyTreeNode):
    """What is said of each class. The methods work on NumPy and JAX arrays alike.

    Attributes:
        matrix: classes x attributes, true where the class has the attribute.
        described: false for ``normal`` and for a seen fault without a description, whose rows of the matrix are false.
        seen: whether the class has examples.
        names: of the attributes.
    """

    matrix: Values
    described: Values
    seen: Values
    names: tuple[str, ...] = static()

    @property
    def teachers(self) -> Values:
        """The classes that have both examples and a description."""
        return self.described & self.seen

    @property
    def taught(self) -> Values:
        """The attributes that some teachers have and others lack."""
        return (self.matrix & self.teachers[:, None]).any(0) & (~self.matrix & self.teachers[:, None]).any(0)

    def candidates(self, among: str) -> Values:
        """The described faults that may be the verdict: all, or the unseen ones for as long as there are any."""
        unseen = self.described & ~self.seen
        return self.described if among == "all" else unseen | (self.described & ~unseen.any())

    def evidence(self, verdict: int, support: np.ndarray) -> dict[str, object]:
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


class DescribedMethod(Method):
    """The base of the methods that name faults by their descriptions. With an ``init``, only the descriptions change.

    Attributes:
        among: the possible verdicts: ``"all"`` classes, or the ``"unseen"`` faults alone.
    """

    uses_attributes: ClassVar[bool] = True

    among: str = static("all")

    def __post_init__(self) -> None:
        one_of("among", self.among, ("all", "unseen"))

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        """Refuse descriptions that teach nothing, and warn of whatever in them cannot work as the user expects."""
        if len(problem.target.x):
            raise UsageError("attributes are learnt on one plant; give it as --source, and leave out --target")
        if problem.init is not None and len(problem.source.x):
            raise UsageError("with --init only the descriptions change; to learn from new examples, leave out --init")
        said = problem.attributes

        def named(mask: np.ndarray, names: Sequence[str] = problem.classes) -> str:
            return listed([names[int(i)] for i in np.flatnonzero(mask)], 20)

        if said.teachers.sum() < 2:
            raise UsageError(
                f"at least two faults need both examples and a description; the examples are of "
                f"{named(said.seen)}, and the descriptions of {named(said.described) or 'no fault'}"
            )
        if not said.taught.any():
            raise UsageError(f"the seen faults ({named(said.teachers)}) all have one description, and teach nothing")
        if bare := named((np.arange(len(said.seen)) != problem.normal) & ~said.described):
            warn(f"these faults have examples but no description, so they teach no attribute: {bare}")
        if untaught := named(~said.taught & said.matrix.any(0), said.names):
            warn(f"no seen fault teaches these attributes, because none has them or all do: {untaught}")
        usable = said.matrix[:, said.taught]
        for row in np.unique(usable[said.described], axis=0):
            alike = said.described & (usable == row).all(1)
            identical = len(np.unique(said.matrix[alike], axis=0)) == 1
            how = "have identical descriptions" if identical else "differ only in attributes that no seen fault teaches"
            if alike.sum() > 1 and (alike & ~said.seen).any():
                warn(f"{named(alike)} {how}, so the descriptions cannot tell them apart")
            elif alike.sum() > 1 and identical:
                warn(f"{named(alike)} {how}; only their examples tell them apart")
        return self, problem
