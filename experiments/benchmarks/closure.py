"""The max-min closure of a float32 similarity matrix, from a NumPy square to a NumPy square."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist, squareform

from benchmarks.harness import OURS, Case


def _similarity(n: int) -> np.ndarray:
    distances = pdist(np.random.default_rng(0).normal(size=(n, 16))).astype(np.float32)
    return 1 - squareform(distances / distances.max())


def _ours(n: int) -> Callable[[], np.ndarray]:
    import jfault

    similarity = _similarity(n)
    return lambda: np.asarray(jfault.transitive_closure(similarity))


def _scipy(n: int) -> Callable[[], np.ndarray]:
    similarity = _similarity(n)

    def run() -> np.ndarray:
        # The arithmetic is done on the condensed half, which is SciPy's quickest way; float64 keeps it exact.
        tree = linkage(np.subtract(1, squareform(similarity, checks=False), dtype=np.float64), "single")
        closure = squareform((1 - cophenet(tree)).astype(np.float32))
        np.fill_diagonal(closure, 1)
        return closure

    return run


def case(large: bool) -> Case:
    """The results must be equal exactly."""
    n = 4000 if large else 500
    return Case({OURS: partial(_ours, n), "scipy": partial(_scipy, n)}, f"n = {n}", tolerance=0)
