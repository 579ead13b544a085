"""The saved state: a network that reads the kind of lines, and landmarks that turn kinds into classes.

p(class | x) = sum over kinds of p(kind | lines of x) p(class | kind, character of x)
"""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jfault.data.recording import NORMAL
from jfault.frontends.envelopes import DB, PROFILE
from jfault.frontends.families import FAULTS
from jfault.frontends.orders import CHARACTER
from jfault.methods.base import Prediction
from jfault.methods.classifier import Classifier
from jfault.ops.novelty import distances

# What the network tells apart. The first kind, no fault line, is shared by health and by faults that show none.
KINDS = (NORMAL, *FAULTS)
# Distances are in dB, root-mean-square over the spectrum. Another load moves a machine by about SCATTER, and a landmark
# speaks for a signal as far as NEAR.
SCATTER = 2.0
NEAR = 3.5
# The power by which a landmark's weight falls with the squared distance. A tail, unlike a Gaussian's, keeps the weights
# of far landmarks comparable.
FALL = 4
# The rise in impulsiveness that marks a change of state.
RISE = 0.8
# A faster shaft tilts the spectrum, so only this share of a tilt counts.
TILT = 0.3
# The dB that a unit of impulsiveness is worth.
IMPULSE = 2.0

_SLOPE = np.linspace(-1, 1, PROFILE) / np.linalg.norm(np.linspace(-1, 1, PROFILE))
_METRIC = np.eye(CHARACTER, dtype=np.float32) * np.float32(IMPULSE / (CHARACTER - PROFILE) ** 0.5)
_METRIC[:PROFILE, :PROFILE] = DB / PROFILE**0.5 * (np.eye(PROFILE) - (1 - TILT) * np.outer(_SLOPE, _SLOPE))


def apart(a: Any, b: Any) -> Array:
    """The distance between the character of each row of ``a`` and of ``b``, which are examples or landmarks."""
    return distances(a[:, -CHARACTER:] @ _METRIC, b[:, -CHARACTER:] @ _METRIC)


def apart_on_host(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As `apart`, in NumPy, which needs no compilation for a new shape."""
    b = b[:, -CHARACTER:] @ _METRIC
    return np.array([np.linalg.norm(b - row, axis=1) for row in a[:, -CHARACTER:] @ _METRIC])


def impulsiveness(x: Any) -> Any:
    """Of each band, for examples or landmarks."""
    return x[:, PROFILE - CHARACTER :]


class Landmarks(struct.PyTreeNode):
    """A row for each recording.

    Attributes:
        centres: its mean character.
        shows: for each of KINDS, how readily a signal like it shows that kind.
        classes: its class, or -1 in a row that is not in use.
        labelled: whether the user gave that class.
    """

    centres: Any
    shows: Any
    classes: Any
    labelled: Any

    @classmethod
    def blank(cls, count: int) -> Landmarks:
        """Rows that are not in use."""
        centres, shows = (np.zeros((count, size), np.float32) for size in (CHARACTER, len(KINDS)))
        return cls(centres, shows, np.full(count, -1, np.int32), np.zeros(count, bool))


class LandmarkClassifier(Classifier):
    """A classifier whose network has a logit for each of KINDS, whatever the classes are.

    Attributes:
        meanings: classes x KINDS: the weight of each class for a signal that is far from every landmark. The first
            column marks the healthy class. Lines of a kind that no class means are unknown.
        reach: for each class, how far from its landmarks a signal without lines may lie.
        anchored: whether the healthy class was labelled on this machine. If not, a signal without lines is healthy
            unless it lies near a landmark of a fault.
    """

    landmarks: Landmarks
    meanings: Any
    reach: Any
    anchored: bool = struct.field(pytree_node=False)

    def predict(self, x: Array) -> Prediction:
        kinds, strangeness = super().predict(x)
        marks, meanings, classes = self.landmarks, jnp.asarray(self.meanings), len(self.meanings)
        gaps = apart(marks.centres, x)
        weights = ((SCATTER**2 + NEAR**2) / (SCATTER**2 + gaps**2)) ** FALL
        support = jax.ops.segment_max(weights[..., None] * marks.shows[:, None], marks.classes, classes)
        far = meanings.at[:, 0].multiply(1e-12 if self.anchored else 1)
        support = jnp.maximum(support, far[:, None])
        joint = kinds * support / (support.sum(0) + (meanings.sum(0) == 0).astype(kinds.dtype))
        covered = joint.sum(2).T + 1e-9

        rows, best = jnp.arange(len(x)), covered.argmax(1)
        gap = jax.ops.segment_min(gaps, marks.classes, classes)[best, rows]
        novelty = jnp.maximum(2 * (1 - covered.sum(1)), jnp.where(gap < NEAR, 0, strangeness))
        if self.anchored:
            lineless = (joint[best, rows].argmax(1) == 0) & jnp.isfinite(gap)
            novelty = jnp.maximum(novelty, jnp.where(lineless, gap / jnp.asarray(self.reach)[best], 0))
        return Prediction(covered / covered.sum(1, keepdims=True), novelty)

    def explain(self, x: np.ndarray, verdict: int) -> dict[str, Any]:
        """How the class's landmarks back it. One that is further away than a healthy landmark backs nothing.

        ``familiar``: the signal is like a labelled recording of the class, and no more impulsive, so the label vouches
        for it. ``needs_lines``: nothing but clear lines could justify the class.
        """
        marks, meanings = jax.tree.map(np.asarray, self.landmarks), np.asarray(self.meanings)
        own, reach = marks.classes == verdict, np.asarray(self.reach)[verdict]
        if not own.any():
            return {}
        gaps = np.median(apart_on_host(x, marks.centres), axis=0)
        backs = own & (gaps <= gaps[marks.classes == meanings[:, 0].argmax()].min(initial=np.inf))
        alike = (np.median(impulsiveness(x), axis=0) - impulsiveness(marks.centres)).mean(1) < RISE
        # A fault of no part of the bearing has nothing but its likeness to go by, and often lines of its own.
        vouched = gaps < (NEAR if meanings[verdict].any() else reach)
        excused = np.where(marks.labelled & self.anchored, gaps < reach, (gaps < NEAR) & (marks.shows[:, 0] > 0))
        return {
            "likeness_db": round(float(gaps[own].min()), 2),
            "familiar": bool((backs & marks.labelled & vouched & alike).any()),
            "needs_lines": not (backs & excused).any(),
        }
