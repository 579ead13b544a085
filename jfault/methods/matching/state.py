"""The state that matching leaves: stored recordings, of which the nearest gives the class."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array

from jfault.methods.base import Prediction, State, Values
from jfault.ops.distances import distances, novelty
from jfault.registry import register


@register("jfault.matches")
class Matches(State):
    """A row for each stored recording.

    Attributes:
        centres: its mean example.
        beliefs: the logarithm of each class's probability for it.
        favours: what is taken off squared distances from it.
        radii: how far it speaks for its class.
        strangeness: 0 if it has a class. If not, the least novelty of the examples that lie nearest to it, above 1.
        temperature: the difference in squared distance that makes a class e times less probable.
        contrast: how much nearer the target lay to its matches than to the source at large, from 0 to 1.
    """

    centres: Values
    beliefs: Values
    favours: Values
    radii: Values
    strangeness: Values
    temperature: Values
    contrast: Values

    def predict(self, x: Array) -> Prediction:
        gaps = distances(x.reshape(len(x), -1), self.centres)
        costs = gaps**2 - self.favours
        logits = (self.beliefs - costs[..., None] / self.temperature).max(1)
        members = (self.beliefs.argmax(1) == logits.argmax(1)[:, None]) & (self.strangeness == 0)
        distance = jnp.where(members, novelty((gaps, self.radii)), jnp.inf).min(1)
        return Prediction(jax.nn.softmax(logits), jnp.maximum(distance, jnp.asarray(self.strangeness)[costs.argmin(1)]))
