"""Which variables of a plant are out of their normal range, and whether a class is known to move them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jfault.methods.base import Problem
from jfault.methods.classifier import Boundary
from jfault.ops import groups
from jfault.ops.distances import novelty
from jfault.process.shapes import Shapes, drawn, where_and_how
from jfault.registry import register
from jfault.training.settings import learnt, static


def _deviations(x: Array) -> Float[Array, "n variables features"]:
    """Undoes the front end's asinh, under which no fault lies far beyond a variable that wanders."""
    return jnp.sinh(jnp.minimum(jnp.abs(x), 10)).reshape(*x.shape[:2], -1)


@register("jfault.control-limits")
class ControlLimits(Boundary):
    """Limits on each variable, for examples that are the asinh of their deviation from normal operation.

    A network tells faint faults from normal operation by the accidents of its few training runs. So a row well within
    the limits leans to ``normal``, and one far outside them cannot be normal. A row is unknown when it is outside them
    mostly in variables that its class is not known to move, or when it lacks the shape of its class. A class that was
    seen only on another plant may look different here, and has no shape.

    Attributes:
        widening: n normal rows understate how a plant wanders, so the limits are widened by this times sqrt(500 / n).
        enough: the number of normal rows from which a domain's own limits are trusted.
        stretch: a fault may move a variable this many times as far as in training, and by ``slack`` limits more.
        shown: that allowance shrinks for a row that shows less than this share of the whole fault.
        unexplained: the share of a row's squared excess over the limits that its class may leave unexplained.
        leanings: what is added to the logit of ``normal`` when the worst variable is at each of ``distances`` limits.
        reach: the distance from a class's shape at which a row is unknown.
        allowance: fewer examples than ``enough`` may show only a fault's beginning. They give a shape only together
            with the source's, which then reaches this many times as far as they lie from the source's alone.
        typical: they show more if their kinds of symptom lie within this of the source's, for the median class.
        normal_reach: a row that is taken for normal is unknown when a variable is this many limits out.
        how_weight: how much a difference in the kind of symptom counts, beside one in its place.
        fewest: the labelled examples on the plant at hand that a class needs to have a shape.
        limits: variables x features; nearly every healthy row stays within all of them.
        excess: classes x variables: how far each class goes past the limits, in units of them.
        normal: 1 for the class ``normal`` and 0 for the others.
        shapes: where and how each class shows.
        reaches: of each class's shape; 0 if it has none.
    """

    widening: float = static(0.6)
    enough: int = static(100)
    stretch: float = static(2.0)
    slack: float = static(0.5)
    shown: float = static(0.6)
    unexplained: float = static(0.15)
    distances: tuple[float, ...] = static((0.0, 1.1, 2.0, 6.0))
    leanings: tuple[float, ...] = static((38.0, 0.0, 0.0, -40.0))
    reach: float = static(0.84)
    allowance: float = static(1.15)
    typical: float = static(0.35)
    normal_reach: float = static(1.2)
    how_weight: float = static(3.0)
    fewest: int = static(20)
    limits: Float[Array, "variables features"] = learnt()
    excess: Float[Array, "classes variables"] = learnt()
    normal: Float[Array, " classes"] = learnt()
    shapes: tuple[Shapes, Shapes] = learnt()
    reaches: Float[Array, " classes"] = learnt()

    def fit(self, problem: Problem, features: Array, labels: Array) -> Self:
        """The limits come from the target's healthy rows if it has enough, or else from everyone's.

        With none at all they come from the median class, since most faults leave most variables alone.
        """
        x, classes, in_target = _deviations(problem.joined.x), len(problem.classes), problem.in_target
        normal = jnp.array([number == problem.normal for number in range(classes)])
        every = normal[labels] & (labels >= 0)
        healthy = every & (in_target | ((every & in_target).sum() < self.enough))
        by_class = jnp.where(groups.sizes(labels, classes) > 0, groups.means(x * x, labels, classes).T, jnp.nan).T
        own = jnp.mean(x * x, axis=0, where=healthy[:, None, None])
        spread = jnp.sqrt(jnp.where(healthy.any(), own, jnp.nanmedian(by_class, axis=0)))
        spread = jnp.maximum(spread, 0.5 * spread.mean(0) + 1e-3)

        sizes, rows = (x / spread).max(2), jnp.maximum(healthy.sum(dtype=x.dtype), 500)
        limit = jnp.fmax(jnp.nanquantile(jnp.where(healthy, sizes.max(1), jnp.nan), 0.97), 3)
        limit *= 1 + self.widening * jnp.sqrt(500 / rows)
        past, group = jnp.maximum(sizes / limit - 1, 0), jnp.where(in_target & (labels >= 0), labels + classes, labels)
        mean, square = (groups.means(past**power, group, 2 * classes) for power in (1, 2))
        excess = (mean + 3 * jnp.sqrt(jnp.maximum(square - mean**2, 0))).reshape(2, classes, -1).max(0)
        limits = spread * limit
        if self.limits is not None:
            limits = jnp.where(every.sum() >= self.enough, limits, self.limits)
            excess = excess.at[: len(self.excess)].max(self.excess)
        return self.replace(limits=limits, excess=excess, normal=normal.astype(x.dtype))._with_shapes(problem, labels)

    def _where_and_how(self, x: Array) -> tuple[Array, Array]:
        sizes = _deviations(x)
        return where_and_how(jnp.sign(x).reshape(sizes.shape) * sizes / self.limits)

    def _squares(self, shapes: Sequence[Shapes], points: Sequence[Array], classes: Array) -> Array:
        """The squared distance from the shapes of those classes."""
        where, how = (shape.squares(part, classes) for shape, part in zip(shapes, points, strict=True))
        return where + self.how_weight**2 * how

    def _with_shapes(self, problem: Problem, labels: Array) -> Self:
        """The two domains weigh the same in a class's shape. A class with too few examples keeps the one it had."""
        classes, x = len(problem.classes), problem.joined.x
        group = jnp.where(problem.in_target & (labels >= 0), labels + classes, labels)
        sizes = groups.sizes(group, 2 * classes)
        rows = drawn(labels, 1 / jnp.maximum(sizes[group], 1), classes)
        where, how = jax.vmap(self._where_and_how)(x[rows])
        shapes = Shapes.of(where), Shapes.of(how)

        # The first rows of a fault show other kinds of symptom than the source's whole runs of it do. The rest of the
        # fault may then lie as far from its shape as those rows lie from the source's alone.
        of_source = jax.vmap(self._where_and_how)(x[drawn(labels, (~problem.in_target).astype(x.dtype), classes)])
        points, members = (where.reshape(rows.size, -1), how.reshape(rows.size, -1)), group[rows].ravel()
        squares = self._squares(tuple(map(Shapes.of, of_source)), points, members % classes)
        means = groups.means(points[1], members, 2 * classes).reshape(2, classes, -1)
        both = (sizes.reshape(2, classes) >= self.fewest).all(0) & (self.normal == 0)
        gaps = (
            jnp.linalg.norm(means[0] - means[1], axis=1),
            groups.means(squares, members, 2 * classes)[classes:] ** 0.5,
        )
        in_kind, in_shape = jnp.nanmedian(jnp.where(both, jnp.stack(gaps), jnp.nan), axis=1)
        wide = jnp.where(both, jnp.fmax(self.reach, self.allowance * in_shape), 0)
        counts = groups.sizes(problem.target.y, classes) * (self.normal == 0).astype(jnp.float32)
        reaches = jnp.where((both & (in_kind < self.typical)) | (counts >= self.enough), self.reach, wide)
        reaches = jnp.where(counts >= self.fewest, reaches, 0).astype(x.dtype)
        if self.shapes is not None:
            # With no labelled fault, the target may be another plant, on which the old shapes do not hold.
            kept = (reaches[: len(self.reaches)] == 0) & counts.any()

            def merged(new: Array, old: Array) -> Array:
                return new.at[: len(old)].set(jnp.where(kept, old.T, new[: len(old)].T).T)

            shapes, reaches = jax.tree.map(merged, (shapes, reaches), (self.shapes, self.reaches))
        return self.replace(shapes=shapes, reaches=reaches)

    def elsewhere(self) -> Self:
        """For another plant, on which the faults may have other shapes."""
        return self.replace(shapes=None, reaches=None)

    def apply(self, x: Array, features: Array, logits: Array) -> tuple[Array, Array]:
        sizes = (_deviations(x) / self.limits).max(2)
        leaning = jnp.interp(sizes.max(1, keepdims=True), *jnp.array([self.distances, self.leanings], jnp.float32))
        logits += self.normal * leaning
        past, known = jnp.maximum(sizes - 1, 0), jnp.asarray(self.excess)[logits.argmax(1)]
        shown = (past * known).sum(1, keepdims=True) / ((known**2).sum(1, keepdims=True) + 1e-9)
        left = jnp.maximum(past - self.stretch * jnp.minimum(shown / self.shown, 1) * known - self.slack, 0)
        allowed = jnp.sqrt(self.unexplained * (past**2).sum(1) + self.slack**2)
        found, best = novelty((jnp.linalg.norm(left, axis=1), allowed)), logits.argmax(1)
        if self.shapes is None:
            return logits, found
        squares, reach = self._squares(self.shapes, self._where_and_how(x), best), jnp.asarray(self.reaches)[best]
        found = jnp.maximum(found, jnp.where(reach > 0, novelty((jnp.sqrt(squares), reach)), 0))
        return logits, jnp.where(jnp.asarray(self.normal)[best] > 0, sizes.max(1) / self.normal_reach, found)
