"""An event's footprint: which tags it moves, and how, whatever its strength."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jfault.registry import register


def footprint(z: np.ndarray, wander: np.ndarray) -> np.ndarray:
    """Of rows of deviations: each tag's shift, slow swing and roughness beyond normal noise, as one unit vector.

    A tag counts for less the more it wanders in normal operation.
    """
    rough = np.sqrt((np.diff(z, axis=0) ** 2).sum(0) / max(2 * len(z) - 2, 1))
    slow = np.sqrt(np.maximum(z.var(0) - rough**2, 0))
    moves = np.ravel(np.array([z.mean(0), np.maximum(slow - 1, 0), np.maximum(rough - 1, 0)]) / wander)
    return moves / max(float(np.linalg.norm(moves)), 1e-9)


@register("jfault.footprints")
@dataclass(frozen=True, eq=False)
class Footprints:
    """Those of the labelled events. A model tells faults of one footprint apart only by the accidents of those events.

    Attributes:
        names, vectors: the label and the `footprint` of each event.
        alike: the cosine from which an event has the footprint of a labelled one.
        margin: another name is ruled out if it misfits this many times as much as the one chosen.
        noise: what is added to 1 - cosine to give that misfit, since two events of one fault differ by as much.
    """

    names: tuple[str, ...] = ()
    vectors: tuple[np.ndarray, ...] = field(default=(), repr=False)
    alike: float = 0.9
    margin: float = 1.25
    noise: float = 0.05

    def added(self, name: str, vector: np.ndarray) -> Footprints:
        """With one more labelled event."""
        return replace(self, names=(*self.names, name), vectors=(*self.vectors, vector))

    def rivals(self, name: str, vector: np.ndarray, classes: Sequence[str]) -> list[str]:
        """The other classes that fit an event about as well as ``name`` does, the best first."""
        if name not in self.names:
            return []
        cosines, names = np.array(self.vectors) @ vector, np.array(self.names)
        misfits = 1 + self.noise - cosines
        fitting = (cosines >= self.alike) & (misfits < self.margin * misfits[names == name].min()) & (names != name)
        best_first = names[fitting][np.argsort(misfits[fitting])].tolist()
        return [other for other in dict.fromkeys(best_first) if other in classes]

    def twins(self) -> list[str]:
        """The names of which a labelled event fits another name too."""
        each = zip(self.names, self.vectors, strict=True)
        return list(dict.fromkeys(name for name, vector in each if self.rivals(name, vector, self.names)))
