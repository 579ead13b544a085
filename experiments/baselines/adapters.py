"""SKADA's adapters as methods, each followed by the nearest neighbour."""

from collections.abc import Mapping
from typing import ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsClassifier

from baselines.classical import Classical, Fitted
from jfault import Problem, static
from jfault.methods.base import History


class Skada(Classical):
    """``adapter`` is the name of one of SKADA's, with its ``options``. With none, or no target, nothing is adapted."""

    uses_target_labels: ClassVar[bool] = False

    make: type[BaseEstimator] = static(KNeighborsClassifier)  # type: ignore[assignment]
    adapter: str = static("")
    options: Mapping[str, object] | None = static(None)

    def run(self, problem: Problem, seed: int, resume: object, progress: bool) -> tuple[Fitted, History]:
        source, target, nearest = problem.source, problem.target, self.make(n_neighbors=1)
        if not (self.adapter and len(target.x)):
            return Fitted(nearest.fit(source.x, source.y), np.asarray, len(problem.classes)), {}
        x, y = np.concatenate([source.x, target.x]).astype(float), np.concatenate([source.y, target.y])
        with config_context():  # Importing SKADA changes scikit-learn's settings.
            import skada

            adapter = getattr(skada, f"{self.adapter}Adapter")(**self.options or {})
            moved = adapter.fit_transform(x, y, sample_domain=np.where(y < 0, -1, 1))

        def encode(rows: np.ndarray) -> np.ndarray:
            return adapter.transform(rows.astype(float), sample_domain=np.full(len(rows), -1))

        return Fitted(nearest.fit(moved[y >= 0], source.y), encode, len(problem.classes)), {}

    def without_transfer(self, problem: Problem) -> tuple[Self, Problem]:
        return type(self)(), problem.without_target()
