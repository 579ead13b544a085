"""Drawing examples by their chances, and labelled batches in which every class is drawn equally often."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jfault.methods.base import Problem
from jfault.ops import groups


class Sampler(NamedTuple):
    """Over the source's examples and then the target's: the labels, and the cumulative chances of being drawn.

    ``healthy`` has those chances for the normal examples alone, and ``present`` marks the classes that have examples.
    """

    labels: Array
    chances: Array
    healthy: Array
    present: Array

    @classmethod
    def of(
        cls, problem: Problem, source_y: Array, target_y: Array, target_share: float = 0.0, normal_weight: float = 1.0
    ) -> Sampler:
        """An example with a negative label is never drawn. `FineTune` explains the last two arguments."""
        source, target = (groups.sizes(y, len(problem.classes)) for y in (source_y, target_y))
        share = jnp.where(target > 0, jnp.maximum(target / jnp.maximum(source + target, 1), target_share), 0)
        is_normal = jnp.array([number == problem.normal for number in range(len(problem.classes))])
        labels = jnp.concatenate([source_y, target_y])

        def cumulative(weights: Array) -> Array:
            each = (weights * (1 - share) / jnp.maximum(source, 1))[source_y]
            each = jnp.append(each, (weights * share / jnp.maximum(target, 1))[target_y])
            return jnp.cumsum(jnp.where(labels < 0, 0, each))

        weights = jnp.where(is_normal, normal_weight, 1.0), is_normal.astype(jnp.float32)
        return cls(labels, cumulative(weights[0]), cumulative(weights[1]), source + target > 0)

    def draw(self, key: Array, problem: Problem, count: int) -> tuple[Array, Array]:
        """Examples, drawn with replacement, and their labels."""
        index = pick(jax.random.uniform(key, (count,), jnp.float32), self.chances)
        return problem.examples_at(index), self.labels[index]

    def draw_healthy(self, key: Array, problem: Problem, count: int) -> Array:
        """Normal examples, or zeros if there are none."""
        return jnp.where(self.healthy[-1] > 0, self._replace(chances=self.healthy).draw(key, problem, count)[0], 0)


def pick(uniform: Array, chances: Array) -> Array:
    """An index for each random number in [0, 1), by the cumulative ``chances``. None has a chance of 0."""
    return jnp.searchsorted(chances, (1 - uniform) * chances[-1], method="scan_unrolled")
