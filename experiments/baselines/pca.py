"""The classic monitor: Hotelling's T2 in the principal components, and the squared residual Q outside them."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def charts(normal: np.ndarray, x: np.ndarray, variance: float = 0.9) -> np.ndarray:
    """Rows x (T2, Q), by the components that hold that share of the normal rows' variance."""
    scaler, pca = make_pipeline(StandardScaler(), PCA(variance)).fit(normal)
    scores = pca.transform(z := scaler.transform(x))
    return np.stack(
        [(scores**2 / pca.explained_variance_).sum(1), ((z - pca.inverse_transform(scores)) ** 2).sum(1)], 1
    )


def limits(normal: np.ndarray, false_alarms: float) -> np.ndarray:
    """Of T2 and Q, each with half of the false alarms, on held-out stretches as jfault's monitor sets its own."""
    held_out = np.concatenate([charts(normal[kept], normal[rows]) for kept, rows in KFold(5).split(normal)])
    return np.quantile(held_out, 1 - false_alarms / 2, axis=0)
