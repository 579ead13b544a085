"""FDAT with any scikit-learn classifier as the attribute learner, such as the paper's forest and linear SVM.

These are for Python and the experiment: they cannot be swept or saved.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from jfault.methods.base import Prediction, Problem
from jfault.methods.fdat.bayes import Projection
from jfault.methods.fdat.config import Config
from jfault.methods.fdat.rules import Attributes, decide


def forest(seed: int = 0) -> Any:
    """The paper's random forest."""
    return RandomForestClassifier(50, random_state=seed, n_jobs=-1)


def svm() -> Any:
    """A linear SVM, on standardised features so that it converges."""
    return make_pipeline(StandardScaler(), LinearSVC(dual=False, tol=1e-3))


def _log_odds(learner: Any, features: np.ndarray) -> np.ndarray:
    if hasattr(learner, "decision_function"):
        return learner.decision_function(features)
    absent, present = np.log(np.clip(learner.predict_proba(features), 0.01, 0.99)).T
    return present - absent


@dataclass(frozen=True)
class Learners:
    """The supervised components, and a fitted classifier for each attribute, or None where nothing teaches it."""

    projection: Projection
    learners: tuple[Any, ...]
    attributes: Attributes
    config: Config

    def log_odds(self, x: np.ndarray) -> np.ndarray:
        """Examples x attributes. A classifier without probabilities gives its margin."""
        features = self.projection(x)
        columns = [np.zeros(len(x)) if one is None else _log_odds(one, features) for one in self.learners]
        return np.stack(columns, axis=1)

    def predict(self, x: np.ndarray) -> Prediction:
        """Probabilities of the classes, and novelty."""
        rule = jax.jit(decide, static_argnums=(2, 3))
        return jax.device_get(rule(self.log_odds(x), self.attributes, self.config.rule, self.config.among))


def fit(classifier: Any, config: Config, problem: Problem) -> Learners:
    """Fit a copy of ``classifier`` per attribute. Attributes that the same seen faults have share one."""
    with jax.enable_x64(True):
        projection = jax.device_get(jax.jit(Projection.of, static_argnums=1)(problem, config.components))
    attributes = problem.attributes
    used = attributes.teachers[problem.source.y] & (problem.source.y >= 0)
    features, labels = projection(problem.source.x[used]), attributes.matrix[problem.source.y[used]]
    columns = {column.tobytes(): column for column in labels.T[attributes.taught]}
    fitted = {key: clone(classifier).fit(features, column) for key, column in columns.items()}
    return Learners(projection, tuple(fitted.get(column.tobytes()) for column in labels.T), attributes, config)
