"""FDAT's paper recipe, fit and predict, against the same algebra in NumPy, and against scikit-learn. All in float64."""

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


def with_numpy(matrix: np.ndarray, x: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The same with jfault's algebra: each class's moments once, and all attributes' log odds in two products."""
    from scipy.special import softmax

    members, centre = np.eye(len(matrix))[y], x.mean(0)
    centred, counts = x - centre, members.sum(0)
    totals = members.T @ centred
    sums = matrix.T @ totals
    matrices = 2 * (1 - 1 / np.e) * sums[:, :, None] * sums[:, None, :] + 1e-5 * (centred.T @ centred)
    directions = np.hstack(list(np.linalg.eigh(matrices)[1][:, :, -COMPONENTS:]))
    firsts, seconds = totals @ directions, members.T @ (centred @ directions) ** 2
    floor, terms = 1e-9 * (seconds.sum(0) / len(x)).max(), []
    for has in (matrix.T, ~matrix.T):
        count = (has @ counts)[:, None]
        mean = has @ firsts / count
        variance = has @ seconds / count - mean**2 + floor
        terms.append(
            (
                -0.5 / variance,
                mean / variance,
                np.log(count[:, 0]) - 0.5 * (np.log(variance) + mean**2 / variance).sum(1),
            )
        )
    square, linear, constant = (a - b for a, b in zip(*terms, strict=True))
    asked = queries - centre
    found = (asked @ directions) ** 2 @ square.T + asked @ (directions @ linear.T) + constant > 0
    return softmax(-(found[:, None] != matrix[-UNSEEN:]).sum(2), axis=1)


def with_jfault() -> Callable[..., np.ndarray]:
    """The same function, compiled."""
    import jax

    from jfault.methods.attributes import AttributeTransfer
    from jfault.methods.base import Domain, Problem
    from jfault.methods.descriptions import Attributes

    @jax.jit
    def program(matrix: Any, x: Any, y: Any, queries: Any) -> Any:
        classes, names = (tuple(map(str, range(size))) for size in matrix.shape)
        order = jax.numpy.arange(len(classes))
        attributes = Attributes(matrix, order >= 0, order < len(classes) - UNSEEN, names)
        posed = Problem(Domain(x, y, y), Domain(x[:0], y[:0], y[:0]), classes, attributes)
        state = AttributeTransfer(components=COMPONENTS).fit(jax.random.key(0), posed)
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
        {
            OURS: contender(with_jfault),
            "numpy": contender(lambda: with_numpy),
            "scikit-learn": contender(lambda: with_scikit_learn),
        },
        f"{faults} faults of {rows} rows, {variables} variables, {attributes} attributes",
    )
