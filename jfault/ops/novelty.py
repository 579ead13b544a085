"""Distance from the known classes in a feature space."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

# A class reaches at least this many times the root-mean-square distance of its members from its centre...
SPREADS = 2.5
# ...and at least this share of the way to the nearest other class, since few examples understate a spread.
SHARE_OF_GAP = 0.6


def distances(x: Float[Array, "n d"], y: Float[Array, "m d"]) -> Float[Array, "n m"]:
    """Euclidean distances, for use outside gradients."""
    squares = (x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * jnp.matmul(x, y.T, precision="highest")
    return jnp.sqrt(jnp.maximum(squares, 0))


class Territory(struct.PyTreeNode):
    """Balls in feature space that the known classes occupy. A ball with radius 0 is absent."""

    centres: Float[Array, "balls d"]
    radii: Float[Array, " balls"]

    @classmethod
    def around(
        cls, features: Float[Array, "n d"], labels: Int[Array, " n"], in_target: Bool[Array, " n"], classes: int
    ) -> Territory:
        """One ball for each class in each of the two domains. Examples with a negative label are left out."""
        ball = jnp.where(labels < 0, -1, labels + classes * in_target.astype(labels.dtype))
        members = jax.nn.one_hot(ball, 2 * classes, dtype=features.dtype)
        counts = members.sum(0)
        centres = members.T @ features / jnp.maximum(counts, 1)[:, None]
        spread = jnp.sqrt((members * distances(features, centres) ** 2).sum(0) / jnp.maximum(counts - 1, 1))
        owner = jnp.arange(2 * classes) % classes
        rivals = (owner[:, None] != owner) & (counts > 0)
        gap = jnp.where(rivals.any(1), jnp.where(rivals, distances(centres, centres), jnp.inf).min(1), 0)
        radii = jnp.maximum(jnp.maximum(SPREADS * spread, SHARE_OF_GAP * gap), 1e-6)
        return cls(centres, jnp.where(counts > 0, radii, 0))

    def novelty(self, features: Float[Array, "n d"]) -> Float[Array, " n"]:
        """The distance to the nearest centre, in units of its radius: above 1 outside every ball."""
        present = self.radii > 0
        return jnp.where(present, distances(features, self.centres) / jnp.where(present, self.radii, 1), jnp.inf).min(1)
