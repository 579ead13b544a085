"""p(class | x) = sum over kinds of p(kind | lines of x) p(class | kind, character of x)."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jfault.methods.base import Prediction, State, Values
from jfault.methods.classifier import Classifier
from jfault.ops.distances import novelty
from jfault.registry import register
from jfault.training.settings import static


@register("jfault.character")
class Character(struct.PyTreeNode):
    """How characters compare. Distances are in dB, root-mean-square over the spectrum.

    Attributes:
        shape: an example ends with this many log powers, and then ``bands`` measures of impulsiveness.
        tilt: the share of a tilt of the spectrum that counts, since a faster shaft tilts it too.
        impulse: the dB that a unit of impulsiveness is worth.
        rise: the rise in impulsiveness that marks a change of state.
        scatter: about how far another load moves a machine.
        near: how far a landmark speaks for a signal.
        fall: the power by which its weight falls with the squared distance. This tail keeps far landmarks comparable.
    """

    shape: int = static(32)
    bands: int = static(20)
    tilt: float = static(0.3)
    impulse: float = static(2.0)
    rise: float = static(0.8)
    scatter: float = static(2.0)
    near: float = static(3.5)
    fall: int = static(4)

    def of(self, x: Values) -> Values:
        """The characters of some examples or landmarks."""
        return x[:, -self.shape - self.bands :]

    def impulsiveness(self, x: Values) -> Values:
        """In each band."""
        return x[:, -self.bands :]

    def apart(self, a: Values, b: Values) -> Values:
        """The distance from each row of ``a`` to each of ``b``, in NumPy or in JAX."""
        slope, metric = np.linspace(-1, 1, self.shape), np.eye(self.shape + self.bands, dtype=np.float32)
        metric[: self.shape, : self.shape] -= (1 - self.tilt) * np.outer(slope, slope) / (slope @ slope)
        metric[: self.shape] *= 10 / math.log(10) / self.shape**0.5
        metric[self.shape :] *= self.impulse / self.bands**0.5
        return (((self.of(a) @ metric)[:, None] - self.of(b) @ metric) ** 2).sum(2) ** 0.5


@register("jfault.landmarks")
class Marks(struct.PyTreeNode):
    """A row for each recording.

    Attributes:
        centres: its mean character.
        shows: for each kind, how readily a signal like it shows that kind.
        classes: its class, or -1 in a row that is not in use.
        labelled: whether the user gave that class.
    """

    centres: Values
    shows: Values
    classes: Values
    labelled: Values

    def with_room(self, more: int, multiple: int) -> Marks:
        """The rows in use, then at least ``more`` free ones, to make a multiple of ``multiple``. For the host."""
        used = np.asarray(self.classes) >= 0
        free = (0, more + -(more + used.sum()) % multiple)
        marks = jax.tree.map(lambda rows: np.pad(rows[used], [free] + [(0, 0)] * (rows.ndim - 1)), self)
        return marks.replace(classes=np.pad(self.classes[used], free, constant_values=-1))


@register("jfault.landmark-classifier")
class LandmarkClassifier(State):
    """A classifier of kinds, and landmarks that turn kinds into classes.

    Attributes:
        lines: has a logit for each kind, whatever the classes are. The first kind, no fault line, is shared by health
            and by faults that show none.
        meanings: classes x kinds: the weight of each class for a signal that is far from every landmark. The first
            column marks the healthy class. Lines of a kind that no class means are unknown.
        reach: for each class, how far from its landmarks a signal without lines may lie.
        anchored: whether the healthy class was labelled on this machine. If not, a signal without lines is healthy
            unless it lies near a landmark of a fault.
    """

    lines: Classifier
    landmarks: Marks
    meanings: Values
    reach: Values
    anchored: bool = static()
    character: Character = Character()

    def embed(self, x: Array) -> Array:
        return self.lines.embed(x)

    def predict(self, x: Array) -> Prediction:
        kinds, strangeness = self.lines.predict(x)
        marks, meanings, classes, c = self.landmarks, jnp.asarray(self.meanings), len(self.meanings), self.character
        gaps = c.apart(marks.centres, x)
        weights = ((c.scatter**2 + c.near**2) / (c.scatter**2 + gaps**2)) ** c.fall
        support = jax.ops.segment_max(weights[..., None] * marks.shows[:, None], marks.classes, classes)
        support = jnp.maximum(support, meanings.at[:, 0].multiply(1e-12 if self.anchored else 1)[:, None])
        joint = kinds * support / (support.sum(0) + (meanings.sum(0) == 0).astype(kinds.dtype))
        covered = joint.sum(2).T + 1e-9

        rows, best = jnp.arange(len(x)), covered.argmax(1)
        gap = jax.ops.segment_min(gaps, marks.classes, classes)[best, rows]
        lineless = (joint[best, rows].argmax(1) == 0) & jnp.isfinite(gap) & self.anchored
        distance = novelty(
            (1 - covered.sum(1), 0.5),  # the probability of kinds that no class means
            (jnp.where(gap < c.near, 0, strangeness), 1.0),
            (jnp.where(lineless, gap, 0), jnp.asarray(self.reach)[best]),
        )
        return Prediction(covered / covered.sum(1, keepdims=True), distance)

    def explain(self, x: np.ndarray, verdict: int) -> dict[str, object]:
        """How the class's landmarks back it. One that is further away than a healthy landmark backs nothing.

        ``familiar``: the signal is like a labelled recording of the class, and no more impulsive, so the label vouches
        for it. ``needs_lines``: nothing but clear lines could justify the class.
        """
        marks, meanings, c = jax.tree.map(np.asarray, self.landmarks), np.asarray(self.meanings), self.character
        own, reach = marks.classes == verdict, np.asarray(self.reach)[verdict]
        if not own.any():
            return {}
        gaps = np.median(c.apart(x, marks.centres), axis=0)
        backs = own & (gaps <= gaps[marks.classes == meanings[:, 0].argmax()].min(initial=np.inf))
        alike = (np.median(c.impulsiveness(x), axis=0) - c.impulsiveness(marks.centres)).mean(1) < c.rise
        # A fault of no known kind has nothing but its likeness to go by, and often lines of its own.
        vouched = gaps < (c.near if meanings[verdict].any() else reach)
        excused = np.where(marks.labelled & self.anchored, gaps < reach, (gaps < c.near) & (marks.shows[:, 0] > 0))
        # A faint fault among unlabelled recordings is guessed to be healthy, and must not clear its own weak lines.
        excused &= marks.labelled | (meanings[verdict, 0] == 0)
        return {
            "likeness_db": round(float(gaps[own].min()), 2),
            "familiar": bool((backs & marks.labelled & vouched & alike).any()),
            "needs_lines": not (backs & excused).any(),
        }
