"""What the front ends that look back in time share. Nothing here looks ahead."""

import numpy as np


def lagged(z: np.ndarray, rows: int = 1) -> np.ndarray:
    """The table delayed by that many rows, with its first row repeated."""
    return z[np.maximum(np.arange(len(z)) - rows, 0)]


def runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The start and stop of each run of equal values."""
    edges = np.flatnonzero(np.concatenate([[len(values) > 0], values[1:] != values[:-1], [len(values) > 0]]))
    return edges[:-1], edges[1:]


def forward_filled(x: np.ndarray) -> np.ndarray:
    """A copy in which each NaN has the last number above it, if there is one."""
    if not (empty := np.isnan(x)).any():
        return x.copy()
    rows = np.arange(len(x)).reshape(-1, *[1] * (x.ndim - 1))
    return np.take_along_axis(x, np.maximum.accumulate(np.where(empty, 0, rows), axis=0), axis=0)


def with_previous(z: np.ndarray) -> np.ndarray:
    """Each row beside the one before it."""
    return np.hstack([z, lagged(z)])


def trailing_sum(x: np.ndarray, window: int) -> np.ndarray:
    """The sum of each row and the ``window - 1`` before it, or of as many as there are."""
    total = np.cumsum(x, axis=0)
    total[window:] = total[window:] - total[:-window]
    return total


def trailing_mean(x: np.ndarray, window: int) -> np.ndarray:
    """The mean of the rows of `trailing_sum`."""
    return trailing_sum(x, window) / np.minimum(np.arange(1, len(x) + 1), window)[:, None]


def regression(pairs: np.ndarray, ridge: float, least: float = 0.0) -> tuple[np.ndarray, float]:
    """The matrix that takes rows of `with_previous` to each variable's residual: what the rest leave unexplained of it.

    A column of the inverse covariance is that ridge regression. Links with a partial correlation up to ``least`` are
    dropped. The second result is the number of degrees of freedom that the fit has used.
    """
    precision = np.linalg.inv(pairs.T @ pairs / len(pairs) + ridge * np.eye(pairs.shape[1]))
    root = np.sqrt(np.diag(precision))
    sparse = np.where(np.abs(precision / root / root[:, None]) > least, precision, 0)
    return (sparse / root**2)[:, : len(root) // 2], len(root) - ridge * float(np.trace(precision))


def residuals(z: np.ndarray, relations: np.ndarray, stale: np.ndarray | None = None) -> np.ndarray:
    """By a matrix from `regression`. A ``stale`` cell is first set to what the other variables imply."""
    if stale is not None and stale.any():
        z = z.copy()
        for tag in np.tile(np.flatnonzero(stale.any(0)), 3):
            now, before = relations[:, tag].reshape(2, -1) / relations[tag, tag]
            z[:, tag] -= stale[:, tag] * (z @ now + lagged(z @ before))
    return with_previous(z) @ relations


def without_first_of_jumps(z: np.ndarray, jump: float) -> np.ndarray:
    """Holds the last value over the first row of a jump, which hides a spike and delays a real step by one row."""
    jumps = np.abs(z - lagged(z)) > jump
    first = jumps.copy()
    for lag in (1, 2, 3):
        first[lag:] &= ~jumps[:-lag]
    return np.where(first, lagged(z), z)


def near_median(z: np.ndarray, most: float) -> np.ndarray:
    """Clips each value to within ``most`` of the median of the last five, which shortens a spike and keeps noise."""
    a, b, c, d = (lagged(z, rows) for rows in range(1, 5))
    low, high = np.maximum(np.minimum(a, b), np.minimum(c, d)), np.minimum(np.maximum(a, b), np.maximum(c, d))
    median = np.clip(z, np.minimum(low, high), np.maximum(low, high))
    return np.clip(z, median - most, median + most)
