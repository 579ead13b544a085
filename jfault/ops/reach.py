"""Which variables of a plant are out of their normal range, and whether a class is known to move them."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

# A record of n normal rows understates how a plant wanders, so its limits are widened by this times sqrt(500 / n).
WIDENING = 0.6
ENOUGH = 100  # normal rows
# A fault may move a variable this many times as far as in training, and half a limit more...
STRETCH, SLACK = 2.0, 0.5
# ...unless the row shows much less than this share of the whole fault, or one that moves everything would explain all.
SHOWN = 0.6
# A row is novel when its class leaves more than this share of its excess over the limits unexplained.
UNEXPLAINED = 0.15


def _by_variable(x: Array) -> Float[Array, "n variables features"]:
    """Undoes the front end's asinh, under which no fault lies far beyond a variable that wanders."""
    return jnp.sinh(jnp.minimum(jnp.abs(x), 10)).reshape(*x.shape[:2], -1)


class Reach(struct.PyTreeNode):
    """Control limits, and how far each class goes past them.

    Attributes:
        limits: variables x features; nearly every healthy row stays within all of them.
        excess: classes x variables, in units of the limits.
        normal: 1 for the class ``normal`` and 0 for the others.
    """

    limits: Float[Array, "variables features"]
    excess: Float[Array, "classes variables"]
    normal: Float[Array, " classes"]

    @classmethod
    def around(
        cls, x: Float[Array, "n variables ..."], labels: Int[Array, " n"], in_target: Bool[Array, " n"], normal: Array
    ) -> Reach:
        """From examples that are about 0 in normal operation. Those with a negative label are left out.

        The limits come from the target's healthy rows if it has a hundred, or else from everyone's. With none at all
        they come from the median class, since most faults leave most variables alone.
        """
        x, classes = _by_variable(x), len(normal)
        members = jax.nn.one_hot(labels, classes, dtype=x.dtype)
        healthy, target = members @ normal, in_target.astype(x.dtype)
        healthy *= jnp.where(healthy @ target >= ENOUGH, target, 1)
        weights = jnp.concatenate([members, healthy[:, None]], axis=1)
        squares = jnp.tensordot(weights / weights.sum(0), x * x, (0, 0))
        spread = jnp.sqrt(jnp.where(healthy.sum() > 0, squares[-1], jnp.nanmedian(squares[:-1], axis=0)))
        spread = jnp.maximum(spread, 0.5 * spread.mean(0) + 1e-3)

        sizes = (x / spread).max(2)
        seen = jnp.nanquantile(jnp.where(healthy > 0, sizes.max(1), jnp.nan), 0.97)
        limit = jnp.fmax(seen, 3) * (1 + WIDENING * jnp.sqrt(500 / jnp.maximum(healthy.sum(), 500)))
        past = jnp.maximum(sizes / limit - 1, 0)
        groups = jnp.concatenate([members * target[:, None], members * (1 - target)[:, None]], axis=1)
        groups /= jnp.maximum(groups.sum(0), 1)
        mean = groups.T @ past
        excess = mean + 3 * jnp.sqrt(jnp.maximum(groups.T @ past**2 - mean**2, 0))
        return cls(spread * limit, excess.reshape(2, classes, -1).max(0), normal)

    def sizes(self, x: Float[Array, "n variables ..."]) -> Float[Array, "n variables"]:
        """Each variable's distance from normal operation, which is 1 at its limit."""
        return (_by_variable(x) / self.limits).max(2)

    def novelty(self, sizes: Float[Array, "n variables"], verdicts: Int[Array, " n"]) -> Float[Array, " n"]:
        """Above 1 where a row is out of its limits mostly in variables that its class is not known to move."""
        past = jnp.maximum(sizes - 1, 0)
        known = jnp.asarray(self.excess)[verdicts]
        shown = (past * known).sum(1, keepdims=True) / ((known**2).sum(1, keepdims=True) + 1e-9)
        unexplained = jnp.maximum(past - STRETCH * jnp.minimum(shown / SHOWN, 1) * known - SLACK, 0)
        return jnp.sqrt((unexplained**2).sum(1) / (UNEXPLAINED * (past**2).sum(1) + SLACK**2))
