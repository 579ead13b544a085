"""The library of references, and how it judges a query."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jfault.methods.base import Prediction, State
from jfault.methods.library.densenet import TunedTail
from jfault.nets.contract import in_batches
from jfault.ops import similarity
from jfault.ops.distances import distances, novelty, pair_sums
from jfault.registry import register

_EXPLAINED = 15


@register("jfault.library-space")
class Space(struct.PyTreeNode):
    """Where features are compared: ``(features - shift) * scale @ rotation``, by Euclidean or Manhattan distance."""

    shift: Array
    scale: Array
    rotation: Array | None
    manhattan: bool = struct.field(pytree_node=False)

    def place(self, features: Array) -> Array:
        """The points of some features."""
        points = (features - self.shift) * self.scale
        return points if self.rotation is None else jnp.matmul(points, self.rotation, precision="highest")

    def distances(self, points: Array, others: Array) -> Array:
        """Points x others."""
        return in_batches(lambda batch: distances(batch, others, self.manhattan), points)


def features_of(tail: TunedTail | None, x: Array) -> Array:
    """DenseNet's features where there is a network, and otherwise the examples themselves, flattened."""
    return jnp.reshape(x, (len(x), -1)).astype(jnp.float32) if tail is None else tail.features(x)


def by_class(distances: Array, labels: Array, classes: int) -> Array:
    """The least of the distances, queries x references, for each class; infinite for a class with no reference."""
    least = jnp.full((classes, len(distances)), jnp.inf, distances.dtype)
    return least.at[jnp.where(labels < 0, classes, labels)].min(distances.T, mode="drop").T


def widest(across: Array, labels: Array) -> Array:
    """The greatest of the distances, references x references, between two that are present."""
    return across.max(where=(labels >= 0) & (labels >= 0)[:, None], initial=0)


@register("jfault.library")
class Library(State):
    """References, each the mean of some labelled examples, and the distance at which each class ends.

    Attributes:
        tail: DenseNet's fine-tuned layers, or None where examples are compared directly.
        space: the scaling and the metric.
        references: points in that space.
        labels: the class of each reference; negative for an empty slot.
        spreads: for each class, how far its held-out examples lay from its references, with the margin.
        gaps: for each class, the distance to the nearest other one; infinite where there is none.
        reach: the distance from its references that every class covers, whatever its spread.
        watch: weights of the features whose rise above a class, if it sums to over 1, makes a query unknown; or None.
        sharpness: membership falls as this power of the distance.
        width: the greatest distance between two references, where it has been kept.
    """

    tail: TunedTail | None
    space: Space
    references: Array
    labels: Array
    spreads: Array
    gaps: Array
    reach: Array
    watch: Array | None
    sharpness: Array
    width: Array | None = None

    def embed(self, x: Array) -> Array:
        """The points of some examples."""
        return self.space.place(features_of(self.tail, x))

    def class_distances(self, x: Array) -> Array:
        """Examples x classes: the distance to the class's nearest reference."""
        return by_class(self.space.distances(self.embed(x), self.references), self.labels, len(self.gaps))

    def radii(self, distances: Array) -> Array:
        """Examples x classes: the distance beyond which the example is too far from the class to be of it.

        A change of load or speed takes a machine away from every class at once, while a new fault tends to fall among
        them. So the reach widens for a query that lies further from the other classes than this class does, and narrows
        for one that lies nearer.
        """
        is_nearest = distances.argmin(1, keepdims=True) == jnp.arange(len(self.gaps))
        second = jnp.where(is_nearest, jnp.inf, distances).min(1, keepdims=True)
        others = jnp.where(is_nearest, second, distances.min(1, keepdims=True))
        lead = jnp.where(jnp.isfinite(self.gaps), jnp.clip(others / jnp.maximum(self.gaps, 1e-20), 0.5, 2), 1)
        return jnp.maximum(self.spreads, self.reach * jnp.sqrt(lead))

    def rises(self, x: Array) -> Array:
        """Examples x classes: the least weighted rise of the watched features above one of the class's references."""
        if (watch := self.watch) is None:
            return jnp.zeros((len(x), len(self.gaps)), jnp.float32)

        def rise(point: Array, reference: Array, weight: Array) -> Array:
            return jnp.maximum(point - reference, 0) * weight

        rises = in_batches(lambda points: pair_sums(rise, points, self.references, watch[None]), self.embed(x))
        return by_class(rises, self.labels, len(self.gaps))

    def predict(self, x: Array) -> Prediction:
        """Each example is clustered alone with the references.

        A chain from a query starts with one of its own links, so in the closure it first joins the library at the
        similarity of its nearest reference, which also wins every tie. The closure itself need not be formed.
        """
        distances = self.class_distances(x)
        memberships = jax.nn.softmax(-self.sharpness * jnp.log(jnp.maximum(distances, 1e-20)))
        each = novelty((distances, self.radii(distances)), (self.rises(x), 1.0))
        return Prediction(memberships, jnp.take_along_axis(each, distances.argmin(1, keepdims=True), 1)[:, 0])

    def diameter(self) -> Array:
        """The distance at which similarity is 0: across the references, and past the edge of any class."""
        width = self.width
        if width is None:
            width = widest(self.space.distances(self.references, self.references), self.labels)
        return width + jnp.maximum(self.spreads.max(), 2 * self.reach)

    def relation(self, x: Array) -> Array:
        """The fuzzy similarity R of the references that are present, followed by those examples."""
        points = jnp.concatenate([self.references[np.asarray(self.labels) >= 0], self.embed(x)])
        return similarity.fuzzy_similarity(self.space.distances(points, points), self.diameter())

    def explain(self, x: np.ndarray, verdict: int) -> dict[str, object]:
        """The lambda at which a typical example joins that class, and the level below which it would be unknown.

        Where features are watched, ``new_lines`` is their rise, which makes it unknown above 1.
        """
        typical = x[np.linspace(0, len(x) - 1, _EXPLAINED).round().astype(int)].astype(np.float32)
        return {name: float(np.median(v[:, verdict])) for name, v in jax.device_get(_evidence(self, typical)).items()}

    def with_room(self, classes: int) -> Library:
        """The library without its empty slots, and with room for that many classes in all. For the host."""
        used, new = np.asarray(self.labels) >= 0, (0, classes - len(self.gaps))
        spreads, gaps = np.pad(self.spreads, new), np.pad(self.gaps, new, constant_values=np.inf)
        return self.replace(references=self.references[used], labels=self.labels[used], spreads=spreads, gaps=gaps)


@jax.jit
def _evidence(library: Library, x: Array) -> dict[str, Array]:
    distances, diameter = library.class_distances(x), library.diameter()
    found = {"similarity": jnp.maximum(1 - distances / diameter, 0), "level": 1 - library.radii(distances) / diameter}
    return found if library.watch is None else found | {"new_lines": library.rises(x)}
