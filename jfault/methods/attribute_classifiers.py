"""FDAT with any scikit-learn classifier for the attributes, as in the paper's forest and SVM. It cannot be saved."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

import jax
import numpy as np

from jfault.methods.attributes import AttributeTransfer, Projection, decide
from jfault.methods.base import History, Prediction, Problem, State
from jfault.methods.descriptions import Attributes
from jfault.ops.precision import precision_of
from jfault.training.settings import static

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_decide = jax.jit(decide, static_argnums=(2, 3))


def _log_odds(learner: BaseEstimator, features: np.ndarray) -> np.ndarray:
    """A classifier's margin if it has one, and otherwise the log odds of its probabilities."""
    if margin := getattr(learner, "decision_function", None):
        return margin(features)
    absent, present = np.log(np.clip(learner.predict_proba(features), 0.01, 0.99)).T
    return present - absent


class Learners(State):
    """The supervised components, and a fitted classifier for each attribute, or None where nothing teaches it."""

    compiled: ClassVar[bool] = False

    projection: Projection
    attributes: Attributes
    learners: tuple[BaseEstimator | None, ...] = static()
    rule: str = static()
    among: str = static()
    tolerance: float = static()

    def log_odds(self, x: np.ndarray) -> np.ndarray:
        """Examples x attributes."""
        features = self.projection(x)
        return np.stack([np.zeros(len(x)) if one is None else _log_odds(one, features) for one in self.learners], 1)

    def predict(self, x: np.ndarray) -> Prediction:  # type: ignore[override]
        return _decide(self.log_odds(x), self.attributes, self.rule, self.among, self.tolerance)


class AttributeClassifiers(AttributeTransfer):
    """Fits a copy of ``classifier`` for each attribute. Attributes that the same seen faults have share one."""

    classifier: BaseEstimator = static(None)

    def run(self, problem: Problem, seed: int, resume: object, progress: bool) -> tuple[Learners, History]:
        from sklearn.base import clone

        with precision_of(problem):
            projection = jax.device_get(jax.jit(Projection.of, static_argnums=1)(problem, self.components))
        said = problem.attributes
        used = problem.source.take(said.teachers[problem.source.y] & (problem.source.y >= 0))
        features, labels = projection(used.x), said.matrix[used.y].T
        columns = {column.tobytes(): column for column in labels[said.taught]}
        fitted = {key: clone(self.classifier).fit(features, column) for key, column in columns.items()}
        learners = tuple(fitted.get(column.tobytes()) for column in labels)
        return Learners(projection, said, learners, self.rule, self.among, self.tolerance), {}
