"""The shape of each fault: which variables it puts out of their limits, which way, and by level or by unrest."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from jfault.registry import register

# A class's shape is learnt from this many of its examples, and may vary freely in this many directions.
EXAMPLES, DIRECTIONS = 192, 12
# Its standard deviation in any other direction.
NOISE = 0.05
ITERATIONS = 10


def _unit(v: Array) -> Array:
    """Vectors of length 1, or shorter where they are small, as those of a fault that hardly shows are."""
    return v / jnp.sqrt((v * v).sum(-1, keepdims=True) + 1)


def where_and_how(sizes: Float[Array, "n variables features"]) -> tuple[Array, Array]:
    """From signed sizes in units of their limits: each one's excess, and that of each feature over all variables.

    Neither depends much on the fault's severity.
    """
    where = jnp.sign(sizes) * jnp.log(jnp.maximum(jnp.abs(sizes), 1))
    how = jnp.linalg.norm(jnp.log(jnp.maximum(2 * jnp.abs(sizes), 1)), axis=1)
    return _unit(where.reshape(len(sizes), -1)), _unit(how)


@register("jfault.fault-shapes")
class Shapes(struct.PyTreeNode):
    """For each class a mean and the directions in which its examples vary, as in probabilistic PCA.

    A direction's length squared is the share of a step along it that is forgiven.
    """

    means: Float[Array, "classes d"]
    directions: Float[Array, "classes k d"]

    @classmethod
    def of(cls, examples: Float[Array, "classes n d"]) -> Shapes:
        """From as many examples of each class.

        The directions are found one by one, by power iteration. With `jnp.linalg.eigh`, two batches at once can
        deadlock on a CPU with few cores.
        """
        means = examples.mean(1)

        def direction(rest: Array, _: None) -> tuple[Array, Array]:
            def improved(_: Array, v: Array) -> Array:
                v = jnp.einsum("cnd,cn->cd", rest, jnp.einsum("cnd,cd->cn", rest, v))
                return v / jnp.maximum(jnp.linalg.norm(v, axis=1, keepdims=True), 1e-12)

            furthest = rest[jnp.arange(len(rest)), (rest**2).sum(2).argmax(1)]
            v = jax.lax.fori_loop(0, ITERATIONS, improved, furthest)
            along = jnp.einsum("cnd,cd->cn", rest, v)
            variance = (along**2).mean(1, keepdims=True)
            return rest - along[..., None] * v[:, None], v * jnp.sqrt(variance / (variance + NOISE**2))

        return cls(means, jax.lax.scan(direction, examples - means[:, None], length=DIRECTIONS)[1].swapaxes(0, 1))

    def squares(self, points: Float[Array, "n d"], classes: Int[Array, " n"]) -> Float[Array, " n"]:
        """Each point's squared Mahalanobis distance from its class, times `NOISE` squared."""
        means, directions = jnp.asarray(self.means), jnp.asarray(self.directions)
        along = jnp.einsum("nd,ckd->nck", points, directions, precision="highest") - (means[:, None] * directions).sum(
            2
        )
        forgiven = (along**2).sum(2)[jnp.arange(len(points)), classes]
        return jnp.maximum(((points - means[classes]) ** 2).sum(1) - forgiven, 0)


def drawn(labels: Int[Array, " n"], weights: Float[Array, " n"], classes: int) -> Int[Array, "classes examples"]:
    """`EXAMPLES` rows of each class, evenly spread by weight."""
    totals = jnp.cumsum(jax.nn.one_hot(labels, classes, dtype=weights.dtype).T * weights, axis=1)
    places = totals[:, -1:] * (jnp.arange(EXAMPLES, dtype=weights.dtype) + 0.5) / EXAMPLES
    return jnp.minimum(jax.vmap(jnp.searchsorted)(totals, places), len(labels) - 1)
