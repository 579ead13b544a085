"""The paper's trained classifiers, against which a library is compared. Their inputs and sizes are reconstructed."""

from __future__ import annotations

from typing import Any


def svm() -> Any:
    """A linear support vector machine, to be fitted to spectra."""
    from sklearn.svm import SVC

    return SVC(kernel="linear")


def ann(seed: int = 0) -> Any:
    """A network with one hidden layer of 32 units, to be fitted to spectra."""
    from sklearn.neural_network import MLPClassifier

    return MLPClassifier((32,), solver="lbfgs", max_iter=100, random_state=seed)
