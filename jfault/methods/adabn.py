"""Adaptive batch normalisation (Li, Wang, Shi, Hou and Liu, Pattern Recognition 80, 2018)."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from jfault.alignments import Alignment
from jfault.errors import UsageError
from jfault.methods.adapt import Adapt, Carry
from jfault.methods.base import Problem
from jfault.methods.classifier import Classifier
from jfault.nets import contract
from jfault.training.settings import static


class AdaBN(Adapt):
    """The network is trained on the source alone, and then its batch norms take the target's means and variances.

    Attributes:
        measured: the most examples of the target, evenly spaced, from which those are taken.
    """

    alignment: Alignment | None = None
    measured: int = static(1024, least=2)

    @property
    def unused(self) -> Mapping[str, str]:
        return {**super().unused} | dict.fromkeys(("alignment", "alpha", "beta"), "AdaBN trains on the source alone")

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        method, problem = super().prepare(problem)
        if "batch_stats" not in jax.eval_shape(lambda key: method.variables(key, problem), jax.random.key(0)):
            raise UsageError(f"AdaBN needs a network with batch norm, and {type(method.net).__name__} has none")
        return method, problem

    def draw(self, key: Array, problem: Problem, augment: PyTree = None) -> tuple[Array, Array, Array]:
        return super().draw(key, problem.without_target(), augment)

    def finish(self, carry: Carry, problem: Problem) -> Classifier:
        """Each domain's features are taken under its own statistics."""
        net, source, target = self.network(problem), problem.source.x, problem.target.x
        if not len(target):
            return super().finish(carry, problem)
        rows = np.linspace(0, len(target) - 1, min(len(target), self.measured)).round().astype(np.int32)
        adapted = contract.with_statistics_of(net, carry.variables, target[rows])
        sides = ((carry.variables, source), (adapted, target))
        found = zip(*(contract.activations(net, *side, "logits", "features") for side in sides), strict=True)
        return Classifier(net, adapted, self.bounded(problem, *map(jnp.concatenate, found)))

    def without_transfer(self, problem: Problem) -> tuple[Adapt, Problem] | None:  # type: ignore[override]
        return Adapt(**{field.name: getattr(self, field.name) for field in fields(Adapt)}).without_transfer(problem)
