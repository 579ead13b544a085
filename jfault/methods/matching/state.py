"""The state that matching leaves: stored recordings, of which the nearest gives the class."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jfault.methods.base import Prediction, State, Values
from jfault.ops.distances import novelty, squared_distances
from jfault.registry import register


def lacking(own: Array, to_health: Array, margin: Values) -> Array:
    """Above 1 where a fault, at the cost ``own``, does not beat health by the margin or by twice that cost.

    A faint fault and a healthy machine at another speed look alike, so only a close match can name one.
    """
    needed = jnp.minimum(margin, 2 * own)
    return jnp.where(needed > 0, jnp.clip(2 - (to_health - own) / needed, 0, 2), 0)


@register("jfault.matches")
class Matches(State):
    """From ``centres`` on, each field has a row for each stored recording.

    Attributes:
        temperature: the difference in squared distance that makes a class e times less probable.
        scatter: the squared distance of an example from the mean of its own recording.
        contrast: how much nearer the target lay to its matches than to the source at large, up to 1.
        centres: its mean example.
        beliefs: the logarithm of each class's probability for it, over that of its likeliest.
        radii: how far it speaks for its class.
        favours: what is taken off squared distances from it.
        margins: how much nearer, in squared distance, an example must be to it than to health; see `lacking`.
        healthy: whether its class is the healthy one.
        strangeness: 0 if it has a class. If not, the least novelty of the examples that lie nearest to it, above 1.
        faint: whether adaptation gave it a fault that fits hardly better than health.
    """

    temperature: Values
    scatter: Values
    contrast: Values
    centres: Values
    beliefs: Values
    radii: Values
    favours: Values
    margins: Values
    healthy: Values
    strangeness: Values
    faint: Values

    def predict(self, x: Array) -> Prediction:
        squares = squared_distances(x.reshape(len(x), -1), self.centres)
        costs = squares - self.favours
        logits = (self.beliefs - costs[..., None] / self.temperature).max(1)
        to_health = jnp.where(self.healthy, squares, jnp.inf).min(1, keepdims=True)
        doubt = lacking(squares - self.scatter, to_health - self.scatter, self.margins)
        members = (self.beliefs.argmax(1) == logits.argmax(1)[:, None]) & (self.strangeness == 0)
        distance = jnp.where(members, novelty((jnp.sqrt(squares), self.radii), (doubt, 1.0)), jnp.inf).min(1)
        return Prediction(jax.nn.softmax(logits), jnp.maximum(distance, jnp.asarray(self.strangeness)[costs.argmin(1)]))

    def explain(self, x: np.ndarray, verdict: int) -> dict[str, object]:
        """Whether the nearest stored recording of that class is a faint one."""
        costs = ((np.asarray(self.centres) - x.reshape(len(x), -1).mean(0)) ** 2).sum(1)
        nearest = np.where(np.argmax(self.beliefs, 1) == verdict, costs, np.inf).argmin()
        return {"faint": bool(self.faint[nearest])}
