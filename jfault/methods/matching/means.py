"""The problem as matching sees it: one mean example for each recording."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from jax import Array

from jfault.errors import UsageError
from jfault.methods.base import Domain, Problem, Values
from jfault.ops.distances import squared_distances


class Means(NamedTuple):
    """The mean example of each recording, with the classes of the source's and whether each is the healthy one.

    Attributes:
        scale: the mean squared distance between source recordings of two classes. It is the unit of all costs.
        scatter: the mean squared distance of a source example from the mean of its recording.
    """

    source: Values
    labels: Values
    healthy: Values
    target: Values
    scale: Values
    scatter: Values

    @classmethod
    def of(cls, problem: Problem) -> Means:
        """For the host. The clearly named recordings of a state to start from join the source, unless it has them."""
        from scipy.spatial.distance import cdist

        source, labels, scatter = _by_recording(problem.source.take(problem.source.y >= 0))
        if problem.init:
            given_again = np.isclose(cdist(problem.init.centres, source), 0, atol=1e-4).any(1)
            named = (np.asarray(problem.init.strangeness) == 0) & ~np.asarray(problem.init.faint) & ~given_again
            source = np.concatenate([problem.init.centres[named], source])
            labels = np.concatenate([problem.init.beliefs.argmax(1)[named].astype(np.int32), labels])
        apart = cdist(source, source, "sqeuclidean")[labels[:, None] != labels]
        if not apart.any():
            raise UsageError("matching needs labelled recordings of two or more classes, which differ, as --source")
        target, scale = _by_recording(problem.target)[0], np.float32(apart.mean())
        return cls(source, labels, labels == problem.normal, target, scale, scatter)

    def costs(self, a: Array, b: Array) -> Array:
        """From each row of ``a`` to each of ``b``."""
        return squared_distances(a, b) / self.scale


def _by_recording(examples: Domain) -> tuple[np.ndarray, np.ndarray, np.float32]:
    """The mean and the label of each recording, or of each part with a label of its own; and the scatter about them."""
    x = examples.x.reshape(len(examples.x), np.prod(examples.x.shape[1:]))
    keys, rows, counts = np.unique(np.c_[examples.group, examples.y], axis=0, return_inverse=True, return_counts=True)
    means = np.zeros((len(keys), x.shape[1]), np.float32)
    np.add.at(means, rows, x / counts[rows, None])
    return means, keys[:, 1].astype(np.int32), np.float32(((x - means[rows]) ** 2).sum() / max(len(x), 1))
