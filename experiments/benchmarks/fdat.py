"""FDAT's paper recipe, fit and predict, against the same steps in NumPy and scikit-learn. All in float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case

COMPONENTS = 20
UNSEEN = 3


def problem(faults: int, rows: int, variables: int, attributes: int) -> tuple[np.ndarray, ...]:
    """Random descriptions; examples and labels of the seen faults; and examples of the last three."""
    rng = np.random.default_rng(0)
    matrix = rng.random((faults, attributes)) < 0.3
    matrix[0], matrix[1] = True, False  # so that every attribute is taught
    y = np.repeat(np.arange(faults, dtype=np.int32), rows)
    x = 0.2 * matrix[y] @ rng.standard_normal((attributes, variables)) + rng.standard_normal((len(y), variables))
    x *= np.geomspace(0.3, 3, variables)
    seen = y < faults - UNSEEN
    return matrix, x[seen], y[seen], x[~seen]


def with_scikit_learn(matrix: np.ndarray, x: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The probabilities of the last three faults, by the distance rule. The scatter is computed once."""
    from scipy.special import softmax
    from sklearn import config_context
    from sklearn.naive_bayes import GaussianNB

    centre, labels = x.mean(0), matrix[y]
    centred = x - centre
    sums = labels.T.astype(float) @ centred
    matrices = 2 * (1 - 1 / np.e) * sums[:, :, None] * sums[:, None, :] + 1e-5 * (centred.T @ centred)
    directions = np.hstack(list(np.linalg.eigh(matrices)[1][:, :, -COMPONENTS:]))
    features, asked = centred @ directions, (queries - centre) @ directions
    with config_context(assume_finite=True):
        found = np.stack([GaussianNB().fit(features, column).predict(asked) for column in labels.T], axis=1)
    return softmax(-(found[:, None] != matrix[-UNSEEN:]).sum(2), axis=1)


def with_jfault() -> Callable[..., np.ndarray]:
    """The same function, compiled."""
    import jax

    from jfault.methods import fdat
    from jfault.methods.base import Domain, Problem
    from jfault.methods.fdat.rules import Attributes

    @jax.jit
    def program(matrix: Any, x: Any, y: Any, queries: Any) -> Any:
        classes, names = (tuple(map(str, range(size))) for size in matrix.shape)
        order = jax.numpy.arange(len(classes))
        attributes = Attributes(matrix, order >= 0, order < len(classes) - UNSEEN, names)
        posed = Problem(Domain(x, y, y), Domain(x[:0], y[:0], y[:0]), classes, attributes)
        state = fdat.fit(jax.random.key(0), fdat.PAPER.replace(components=COMPONENTS), posed)
        return state.predict(queries).probabilities[:, -UNSEEN:]

    def run(*data: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            return np.asarray(program(*data))

    return run


def case(large: bool) -> Case:
    """The large size is that of a Tennessee Eastman task."""
    faults, rows, variables, attributes = size = (15, 480, 52, 20) if large else (8, 100, 24, 8)

    def contender(make: Callable[[], Callable[..., np.ndarray]]) -> Callable[[], Callable[[], np.ndarray]]:
        def set_up() -> Callable[[], np.ndarray]:
            function, data = make(), problem(*size)
            return lambda: function(*data)

        return set_up

    return Case(
        {OURS: contender(with_jfault), "scikit-learn": contender(lambda: with_scikit_learn)},
        f"{faults} faults of {rows} rows, {variables} variables, {attributes} attributes",
    )
