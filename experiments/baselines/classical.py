"""Any scikit-learn classifier as a method."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from jfault import Method, Prediction, Problem, State, static
from jfault.methods.base import History

Encoder = Callable[[np.ndarray], np.ndarray]


class Fitted(State):
    """It gives all of the probability to one class unless the classifier has probabilities, and nothing is unknown."""

    compiled: ClassVar[bool] = False

    classifier: BaseEstimator = static()
    encode: Encoder = static()
    classes: int = static()

    def embed(self, x: np.ndarray) -> np.ndarray:  # type: ignore[override]
        return np.asarray(self.encode(x))

    def predict(self, x: np.ndarray) -> Prediction:  # type: ignore[override]
        rows, codes = np.eye(self.classes), self.embed(x)
        if hasattr(self.classifier, "predict_proba"):
            return Prediction(self.classifier.predict_proba(codes) @ rows[self.classifier.classes_], np.zeros(len(x)))
        return Prediction(rows[self.classifier.predict(codes)], np.zeros(len(x)))


class Classical(Method):
    """Fits ``make(seed)`` to the labelled examples of both domains."""

    make: Callable[[int], BaseEstimator] = static()

    def encoder(self, problem: Problem, seed: int) -> Encoder:
        """What makes the classifier's inputs from examples."""
        return lambda x: x.reshape(len(x), -1)

    def run(self, problem: Problem, seed: int, resume: object, progress: bool) -> tuple[Fitted, History]:
        encode, parts = self.encoder(problem, seed), [d.take(d.y >= 0) for d in (problem.source, problem.target)]
        x, y = np.concatenate([d.x for d in parts]), np.concatenate([d.y for d in parts])
        return Fitted(self.make(seed).fit(encode(x), y), encode, len(problem.classes)), {}
