"""scikit-learn classifiers that run the four methods on arrays of examples.

Domains are marked as in SKADA: ``sample_domain`` is negative for a row of the target, and -1 in ``y`` means no label.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jfault import methods
from jfault.data.descriptions import read_descriptions
from jfault.data.recording import NORMAL, Recording
from jfault.errors import InputError
from jfault.methods.base import Prediction, Request, pose
from jfault.methods.fdat import external
from jfault.methods.ftnn.recipes import SHORTEST_EXAMPLE
from jfault.methods.settings import override
from jfault.model.training import Training

__all__ = ["BNCNNClassifier", "FDATClassifier", "FTNNClassifier", "FuzzyClassifier"]


@dataclass(frozen=True, eq=False)
class _Given:
    """A front end for examples that exist already. A Recording's samples are the numbers of its examples."""

    name: ClassVar[str] = "given"
    per_row: ClassVar[bool] = False

    x: np.ndarray

    def fit(self, own: Sequence[Recording], other: Sequence[Recording]) -> Self:
        return self

    def __call__(self, recording: Recording) -> np.ndarray:
        return self.x[recording.samples[:, 0]]


def _labelled(y: np.ndarray) -> np.ndarray:
    """Which rows have a label. Among text, NumPy turns -1 into ``"-1"``."""
    return np.array([label is not None and label not in (-1, "-1") for label in y.tolist()], bool)


class _Estimator(ClassifierMixin, BaseEstimator):
    """A parameter that a subclass adds is a setting of its method's config, and None keeps the recipe's value."""

    _method: ClassVar[str]
    _fewest_classes: ClassVar[int] = 2
    _not_settings: ClassVar[tuple[str, ...]] = ("recipe", "settings", "normal", "random_state")
    recipe: str
    settings: Mapping[str, Any] | None
    normal: Any
    random_state: Any
    _model: Any

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_domain: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Train.

        Args:
            X: an example in each row, of any shape.
            y: the labels, with -1 where there is none.
            sample_domain: negative for a row of the target. By default the target is the rows with no label.
            groups: the recording that each row was cut from. The rows of one recording are taken to share a class.
        """
        if self.recipe not in methods.RECIPES:
            raise InputError(f"there is no recipe {self.recipe!r}; choose from {', '.join(methods.RECIPES)}")
        x, labels = validate_data(self, X, y, allow_nd=True, dtype=np.float64)
        request, labels_by_name = self._request(self._examples(x), labels, sample_domain, groups)
        if len(labels_by_name) < self._fewest_classes:
            raise InputError(f"the labels are all of one class, and {self._method} needs two or more")
        method = methods.get(self._method)
        plan = method.plan(request)
        own = {name: value for name, value in self.get_params(deep=False).items() if name not in self._not_settings}
        # A stage that the plan has switched off has no rows to train on.
        idle = [name for name in own if name.endswith("_steps") and not getattr(plan.config, name)]
        chosen = {name: value for name, value in own.items() if value is not None and name not in idle}
        self.config_ = override(plan.config, {**(self.settings or {}), **chosen})
        self._train(Training(method, plan._replace(config=self.config_), request))
        classes = np.array([labels_by_name.get(name, name) for name in plan.problem.classes], object)
        if all(isinstance(label, str) for label in classes) or not any(isinstance(label, str) for label in classes):
            classes = np.array(classes.tolist())
        self._order = np.argsort(classes)
        self.classes_ = classes[self._order]
        self._shape = x.shape[1:]
        return self

    def _train(self, training: Training) -> None:
        seed = self.random_state
        seed = int(seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31))
        model = training.run(seed, progress=False)
        self._model = dataclasses.replace(model, front_end=_Given(np.zeros(0)))  # keep no training data
        self.state_ = model.state

    def _examples(self, x: np.ndarray) -> np.ndarray:
        return x.astype(np.float32)

    def _name(self, label: Any) -> str:
        return NORMAL if label == self.normal else str(label)

    def _request(self, x: np.ndarray, y: np.ndarray, sample_domain: Any, groups: Any) -> tuple[Request, dict[str, Any]]:
        """The rows as Recordings, and the label that each class name stands for."""
        known = _labelled(y) | (sample_domain is None and set(y.tolist()) == {-1, 1})  # two classes, written as signs
        if not known.any():
            raise InputError("no row has a label; -1 marks a row without one")
        check_classification_targets(np.array(y[known].tolist()))
        in_target = ~known if sample_domain is None else column_or_1d(sample_domain) < 0
        # With no groups, each labelled class is one recording, and each unlabelled row is its own.
        own = np.where(known & self._reads_labels(in_target), -1, np.arange(len(y)))
        groups = own if groups is None else column_or_1d(groups)
        check_consistent_length(y, in_target, groups)
        names = [self._name(label) if usable else None for label, usable in zip(y.tolist(), own < 0, strict=True)]
        members: dict[tuple[bool, Any, str | None], list[int]] = {}
        for row, key in enumerate(zip(in_target.tolist(), groups.tolist(), names, strict=True)):
            members.setdefault(key, []).append(row)
        source: list[Recording] = []
        target: list[Recording] = []
        for (is_target, _, name), rows in members.items():
            (target if is_target else source).append(Recording(np.array(rows), label=name, name=f"row {rows[0]}"))
        labels = {self._name(label): label for label in y[known].tolist()}
        return Request(source, target, self.recipe, _Given(x)), labels

    def _reads_labels(self, in_target: np.ndarray) -> np.ndarray:
        return np.ones_like(in_target)

    def _predict(self, X: ArrayLike) -> Prediction:
        check_is_fitted(self)
        x = validate_data(self, X, allow_nd=True, dtype=np.float64, reset=False)
        if x.shape[1:] != self._shape:
            raise InputError(f"the examples have shape {x.shape[1:]}, but those in training had {self._shape}")
        return self._model.predict(self._examples(x))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of ``classes_``."""
        probabilities = np.asarray(self._predict(X).probabilities, np.float64)[:, self._order]
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class. Whether a row is like any class at all is told by `novelty`."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def novelty(self, X: ArrayLike) -> np.ndarray:
        """A score for each row that exceeds 1 where no class covers it, which a Model would call ``unknown``."""
        return np.asarray(self._predict(X).novelty, np.float64)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy on the rows that have a label."""
        predicted, labels = self.predict(X), column_or_1d(y)
        known = _labelled(labels) | (-1 in self.classes_.tolist())
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(labels[known].tolist(), predicted[known], sample_weight=weights))


class FTNNClassifier(_Estimator):
    """FTNN: learns from a labelled source, and adapts to a target whose labels it never reads.

    Args:
        alpha: the weight of the pseudo-label loss.
        beta: the weight of the MMD.
        learning_rate: Adam's.
        steps: of training.
        recipe: ``"tuned"`` or ``"paper"``, which gives every setting that is None.
        settings: any other fields of the method's config.
        normal: the label of healthy rows.
        random_state: the seed.
    """

    _method = "ftnn"

    def __init__(
        self,
        *,
        alpha: float | None = None,
        beta: float | None = None,
        learning_rate: float | None = None,
        steps: int | None = None,
        recipe: str = "tuned",
        settings: Mapping[str, Any] | None = None,
        normal: Any = NORMAL,
        random_state: Any = 0,
    ) -> None:
        self.alpha, self.beta, self.learning_rate, self.steps = alpha, beta, learning_rate, steps
        self.recipe, self.settings, self.normal, self.random_state = recipe, settings, normal, random_state

    def _reads_labels(self, in_target: np.ndarray) -> np.ndarray:
        return ~in_target

    def _examples(self, x: np.ndarray) -> np.ndarray:
        flat = x.reshape(len(x), -1).astype(np.float32)
        return np.pad(flat, [(0, 0), (0, max(SHORTEST_EXAMPLE - flat.shape[1], 0))])

    def transfer_score(self, X: ArrayLike, y: ArrayLike, sample_domain: ArrayLike | None = None) -> float:
        """The score by which a sweep chooses its member, from 0 to 1. It reads no label of the target."""
        check_is_fitted(self)
        x, labels = validate_data(self, X, y, allow_nd=True, dtype=np.float64, reset=False)
        x = self._examples(x)
        request, _ = self._request(x, labels, sample_domain, None)
        _, problem = pose(_Given(x), request.source, request.target, self._model.classes)
        score: Any = methods.get(self._method).score
        return float(jax.jit(score)(self.state_, self.config_, problem))


class BNCNNClassifier(_Estimator):
    """Transfer BN-CNN: pretrains on the source, and fine-tunes on the target's few labelled rows.

    Args:
        frozen: how many layers fine-tuning leaves alone.
        transferred: how many source examples of each class join the target's.
        pretrain_steps: on the source.
        tune_steps: on the target.

    The other arguments are those of `FTNNClassifier`.
    """

    _method = "bncnn"

    def __init__(
        self,
        *,
        frozen: int | None = None,
        transferred: int | None = None,
        pretrain_steps: int | None = None,
        tune_steps: int | None = None,
        recipe: str = "tuned",
        settings: Mapping[str, Any] | None = None,
        normal: Any = NORMAL,
        random_state: Any = 0,
    ) -> None:
        self.frozen, self.transferred = frozen, transferred
        self.pretrain_steps, self.tune_steps = pretrain_steps, tune_steps
        self.recipe, self.settings, self.normal, self.random_state = recipe, settings, normal, random_state


class FuzzyClassifier(_Estimator):
    """Fuzzy clustering against references made of the labelled rows, whose features are compared as they are.

    Args:
        scaling: of the features: ``"none"``, ``"range"`` or ``"whitened"``.
        references: the most that a class gets.

    The other arguments are those of `FTNNClassifier`.
    """

    _method = "fuzzy"
    _fewest_classes = 1

    def __init__(
        self,
        *,
        scaling: str | None = None,
        references: int | None = None,
        recipe: str = "tuned",
        settings: Mapping[str, Any] | None = None,
        normal: Any = NORMAL,
        random_state: Any = 0,
    ) -> None:
        self.scaling, self.references = scaling, references
        self.recipe, self.settings, self.normal, self.random_state = recipe, settings, normal, random_state


class FDATClassifier(_Estimator):
    """FDAT: learns attributes from the seen faults, and so can name faults that have only a description.

    Args:
        descriptions: a file, a DataFrame or ``{fault: {attribute: value}}``, for seen and unseen faults alike.
        among: the possible verdicts: ``"all"`` classes, or the ``"unseen"`` faults alone.
        components: supervised components per attribute, in the paper's recipe or with a ``classifier``.
        classifier: any scikit-learn classifier, such as a forest, to learn each attribute from those components.

    The other arguments are those of `FTNNClassifier`.
    """

    _method = "fdat"
    _not_settings = (*_Estimator._not_settings, "descriptions", "classifier")

    def __init__(
        self,
        descriptions: Any = None,
        *,
        among: str | None = None,
        components: int | None = None,
        classifier: Any = None,
        recipe: str = "tuned",
        settings: Mapping[str, Any] | None = None,
        normal: Any = NORMAL,
        random_state: Any = 0,
    ) -> None:
        self.descriptions, self.among, self.components = descriptions, among, components
        self.classifier = classifier
        self.recipe, self.settings, self.normal, self.random_state = recipe, settings, normal, random_state

    def _examples(self, x: np.ndarray) -> np.ndarray:
        return x.astype(np.float32 if self.recipe == "tuned" and self.classifier is None else np.float64)

    def _train(self, training: Training) -> None:
        if self.classifier is None:
            return super()._train(training)
        self._model = self.state_ = external.fit(self.classifier, self.config_, training.plan.problem)

    def _request(self, x: np.ndarray, y: np.ndarray, sample_domain: Any, groups: Any) -> tuple[Request, dict[str, Any]]:
        request, labels = super()._request(x, y, sample_domain, groups)
        descriptions = read_descriptions(self.descriptions, list(labels))
        if y.dtype.kind in "iuf":  # an unseen fault's name must be a number too
            try:
                labels = {name: y.dtype.type(name).item() for name in descriptions.faults if name != NORMAL} | labels
            except ValueError:
                raise InputError("the labels are numbers, so the described faults must be named by numbers") from None
        source = [*request.source, *request.target]
        return dataclasses.replace(request, source=source, target=(), attributes=descriptions), labels
