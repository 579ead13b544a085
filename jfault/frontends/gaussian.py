"""Residuals under a Gaussian model of some variables, any of which may be missing (NaN)."""

from collections.abc import Callable, Sequence

import numpy as np


def completed(x: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """With each missing value replaced by its expectation, given the rest of its row."""
    missing = np.isnan(x)
    x = np.where(missing, 0, x)
    rows = np.flatnonzero(missing.any(1) & ~missing.all(1))
    alike: dict[bytes, list[int]] = {}
    for row, pattern in zip(rows.tolist(), np.packbits(missing[rows], axis=1), strict=True):
        alike.setdefault(pattern.tobytes(), []).append(row)
    for same in alike.values():
        gone = np.flatnonzero(missing[same[0]])
        x[np.ix_(np.array(same), gone)] = -np.linalg.solve(precision[np.ix_(gone, gone)], precision[gone] @ x[same].T).T
    return x


def residuals(x: np.ndarray, precision: np.ndarray, count: int) -> np.ndarray:
    """For the first ``count`` variables, what all the others that are present leave unexplained.

    A column of the precision matrix, divided by its diagonal element, is that regression.
    """
    found = completed(x, precision) @ (precision[:, :count] / np.diag(precision)[:count])
    return np.where(np.isnan(x[:, :count]), np.nan, found)


def _moments(x: np.ndarray, precision: np.ndarray | None = None) -> tuple[int, np.ndarray, np.ndarray]:
    """The number of rows, their sum and the sum of their products, which can be added up over parts of a table.

    Missing values count as they are expected to be under ``precision``; without one, as independent standard normals.
    """
    filled = np.nan_to_num(x) if precision is None else completed(x, precision)
    doubt = np.isnan(x).sum(0) / (1 if precision is None else np.diag(precision))
    return len(x), filled.sum(0, dtype=np.float64), filled.T @ filled + np.diag(doubt)


def _fitted(parts: list[tuple[int, np.ndarray, np.ndarray]], ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the precision matrix from some `_moments`. The fewer the rows, the more it is shrunk."""
    count, total, products = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
    mean = total / count
    shrinkage = (ridge + 0.1 * len(mean) / count) * np.eye(len(mean))
    precision = np.linalg.inv(products / count - np.outer(mean, mean) + shrinkage)
    return mean.astype(np.float32), precision.astype(np.float32)


def cross_fitted(
    variables: Callable[[np.ndarray, slice], np.ndarray],
    clean: np.ndarray,
    raw: np.ndarray,
    folds: Sequence[slice],
    ridge: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The precision matrix of ``clean``, and the residuals of each fold of ``raw`` by one fitted to the other folds.

    ``variables`` makes the model's variables from some rows of a table. The table's own columns come first.
    """
    parts = [_moments(variables(clean, rows)) for rows in folds]
    if np.isnan(clean).any():
        rough = _fitted(parts, ridge)[1]
        parts = [_moments(variables(clean, rows), rough) for rows in folds]
    found = np.empty_like(raw)
    for fold, rows in enumerate(folds):
        mean, precision = _fitted(parts[:fold] + parts[fold + 1 :], ridge)
        found[rows] = residuals(variables(raw, rows) - mean, precision, raw.shape[1])
    return _fitted(parts, ridge)[1], found
