"""scikit-learn classifiers that run the methods on arrays of examples.

Domains are marked as in SKADA: ``sample_domain`` is negative for a row of the target, and -1 in ``y`` means no label.
SKADA also passes ``sample_domain`` and ``allow_source`` when it predicts. One model serves all domains, so they are
accepted there and not used.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jfault import auto, recipes
from jfault.data.recording import NORMAL
from jfault.errors import InputError, one_of
from jfault.examples import described
from jfault.fitting import Training
from jfault.methods.attribute_classifiers import AttributeClassifiers
from jfault.methods.base import UNLABELLED, Domain, Prediction, Problem
from jfault.nets.domain_cnn import SHORTEST_EXAMPLE
from jfault.recipes import Recipe
from jfault.training.settings import override, settings

__all__ = ["BNCNNClassifier", "FDATClassifier", "FTNNClassifier", "FuzzyClassifier", "MatchingClassifier"]

Label = str | int | float
Marks = ArrayLike | None
Seed = int | np.random.RandomState | None

_FROM_SKADA = {"sample_domain": True, "allow_source": True}


def _labelled(y: np.ndarray) -> np.ndarray:
    """Which rows have a label. Among text, NumPy turns -1 into ``"-1"``."""
    return np.array([label is not None and label not in (-1, "-1") for label in y.tolist()], bool)


@dataclass(eq=False, repr=False, kw_only=True)
class _Estimator(ClassifierMixin, TransformerMixin, BaseEstimator):
    """A parameter that a subclass adds is a setting of its method, and None keeps the recipe's value."""

    _recipes: ClassVar[dict[str, Recipe]]
    _fewest_classes: ClassVar[int] = 2
    # With these, scikit-learn's metadata routing, which SKADA turns on, needs no call of `set_fit_request`.
    __metadata_request__fit: ClassVar = {"sample_domain": True, "groups": True}
    __metadata_request__predict: ClassVar = _FROM_SKADA
    __metadata_request__predict_proba: ClassVar = _FROM_SKADA
    __metadata_request__transform: ClassVar = _FROM_SKADA
    __metadata_request__score: ClassVar = _FROM_SKADA | {"sample_weight": True}

    recipe: str = "tuned"
    settings: Mapping[str, object] | None = None
    normal: Label = NORMAL
    random_state: Seed = 0

    def fit(self, X: ArrayLike, y: ArrayLike, sample_domain: Marks = None, groups: Marks = None) -> Self:
        """Train.

        Args:
            X: an example in each row, of any shape.
            y: the labels, with -1 where there is none.
            sample_domain: negative for a row of the target, and another number for each source. By default the target
                is the rows with no label.
            groups: the recording that each row was cut from. The rows of one recording are taken to share a class.
        """
        recipe = replace(self._recipe(), front_end=None)
        x, labels = validate_data(self, X, y, allow_nd=True, dtype=np.float64)
        problem, by_name = self._problem(x, labels, sample_domain, groups)
        if len(by_name) < self._fewest_classes:
            raise InputError(f"the labels are all of one class, and {recipe.name} needs two or more")
        method = auto.suited(recipe, problem)
        own = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        own = {name: own[name] for name in settings(method).keys() & own}
        method = override(method, {**(self.settings or {}), **own})
        training, seed = Training(replace(recipe, method=method), problem), self.random_state
        seed = int(seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31))
        self.model_, self.config_ = training.run(seed, progress=False), training.prepared[0]
        self.state_ = self.model_.state
        classes = np.array([by_name.get(name, name) for name in problem.classes], object)
        if all(isinstance(label, str) for label in classes) or not any(isinstance(label, str) for label in classes):
            classes = np.array(classes.tolist())
        self._order = np.argsort(classes)
        self.classes_, self._shape = classes[self._order], x.shape[1:]
        return self

    def _recipe(self) -> Recipe:
        return self._recipes[one_of("recipe", self.recipe, self._recipes)]

    def _examples(self, x: np.ndarray) -> np.ndarray:
        return x

    def _problem(
        self, x: np.ndarray, y: np.ndarray, sample_domain: Marks, groups: Marks, classes: tuple[str, ...] = ()
    ) -> tuple[Problem, dict[str, Label]]:
        """The rows as a problem, and the label that each class name stands for."""
        known = _labelled(y) | (sample_domain is None and set(y.tolist()) == {-1, 1})  # two classes, written as signs
        domains = np.where(known, 1, -1) if sample_domain is None else column_or_1d(sample_domain)
        in_target = domains < 0
        check_consistent_length(y, in_target, y if groups is None else groups)
        known &= ~in_target | self._recipe().method.uses_target_labels
        if not known.any():
            raise InputError("no row has a label; -1 marks a row without one")
        check_classification_targets(np.array(y[known].tolist()))
        names = {label: NORMAL if label == self.normal else str(label) for label in y[known].tolist()}
        classes = classes or tuple(sorted(names.values(), key=lambda name: name != NORMAL))
        numbers = {label: classes.index(name) for label, name in names.items() if name in classes}
        labels = np.where(known, [numbers.get(label, UNLABELLED) for label in y.tolist()], UNLABELLED).astype(np.int32)
        # With no groups, each labelled class is one recording, and each unlabelled row is its own.
        keys = np.where(known, -1, np.arange(len(y))) if groups is None else column_or_1d(groups)

        def domain(rows: np.ndarray) -> tuple[Domain, np.ndarray]:
            """With the number of the domain that each recording comes from."""
            recordings: dict[tuple[int, object, int], int] = {}
            marked = zip(domains[rows].tolist(), keys[rows].tolist(), labels[rows], strict=True)
            group = np.array([recordings.setdefault(mark, len(recordings)) for mark in marked], np.int32)
            examples = Domain(self._examples(x)[rows], labels[rows], group).take(np.argsort(group, kind="stable"))
            return examples, np.unique([mark[0] for mark in recordings], return_inverse=True)[1].astype(np.int32)

        (source, origins), (target, _) = domain(~in_target), domain(in_target)
        problem = Problem(source, target, classes, origins=origins if origins.any() else None)
        return problem, {name: label for label, name in names.items()}

    def _checked(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        x = validate_data(self, X, allow_nd=True, dtype=np.float64, reset=False)
        if x.shape[1:] != self._shape:
            raise InputError(f"the examples have shape {x.shape[1:]}, but those in training had {self._shape}")
        return self._examples(x)

    def _predict(self, X: ArrayLike) -> Prediction:
        x = self._checked(X)
        return self.model_.predict(x)

    def transform(self, X: ArrayLike, *, sample_domain: Marks = None, allow_source: bool = True) -> np.ndarray:
        """The features by which the model compares the rows."""
        x = self._checked(X)
        return np.asarray(self.model_.embed(x), np.float64)

    def predict_proba(self, X: ArrayLike, *, sample_domain: Marks = None, allow_source: bool = True) -> np.ndarray:
        """The probability of each of ``classes_``."""
        probabilities = np.asarray(self._predict(X).probabilities, np.float64)[:, self._order]
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: ArrayLike, *, sample_domain: Marks = None, allow_source: bool = True) -> np.ndarray:
        """The most probable class. Whether a row is like any class at all is told by `novelty`."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def novelty(self, X: ArrayLike) -> np.ndarray:
        """A score for each row that exceeds 1 where no class covers it, which a Model would call ``unknown``."""
        return np.asarray(self._predict(X).novelty, np.float64)

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: Marks = None,
        *,
        sample_domain: Marks = None,
        allow_source: bool = True,
    ) -> float:
        """The accuracy on the rows that have a label."""
        predicted, labels = self.predict(X), column_or_1d(y)
        known = _labelled(labels) | (-1 in self.classes_.tolist())
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(
            np.average(np.equal(labels[known].astype(object), predicted[known].astype(object)), weights=weights)
        )


@dataclass(eq=False, repr=False, kw_only=True)
class FTNNClassifier(_Estimator):
    """FTNN: learns from a labelled source, and adapts to a target whose labels it never reads.

    Args:
        alpha: the weight of the pseudo-label loss.
        beta: the weight of the MMD.
        learning_rate: Adam's.
        steps: of training.
        recipe: ``"tuned"`` or ``"paper"``, which gives every setting that is None.
        settings: any other fields of the method.
        normal: the label of healthy rows.
        random_state: the seed.
    """

    _recipes: ClassVar = {"paper": recipes.ftnn, "tuned": recipes.class_mmd}

    alpha: float | None = None
    beta: float | None = None
    learning_rate: float | None = None
    steps: int | None = None

    def _examples(self, x: np.ndarray) -> np.ndarray:
        flat = x.reshape(len(x), -1)
        return np.pad(flat, [(0, 0), (0, max(SHORTEST_EXAMPLE - flat.shape[1], 0))])

    def transfer_score(self, X: ArrayLike, y: ArrayLike, sample_domain: ArrayLike | None = None) -> float:
        """The score by which a sweep chooses its member, from 0 to 1. It reads no label of the target."""
        check_is_fitted(self)
        x, labels = validate_data(self, X, y, allow_nd=True, dtype=np.float64, reset=False)
        problem, _ = self._problem(x, labels, sample_domain, None, self.model_.classes)
        return float(jax.jit(type(self.config_).score)(self.config_, self.state_, problem.as_type(np.float32)))


@dataclass(eq=False, repr=False, kw_only=True)
class MatchingClassifier(_Estimator):
    """Matches the target's recordings to the source's across a common shift, as `jfault.train` does by default.

    Its features are compared as they are. Give ``groups``, since it works on the mean row of each recording.

    Args:
        reach: how far a source recording speaks for its class, in units of the distance between the classes.
        crowding: how hard two different recordings of the target compete for one of the source; 0 for not at all.

    The other arguments are those of `FTNNClassifier`. It has no paper recipe.
    """

    _recipes: ClassVar = {"tuned": recipes.matching}

    reach: float | None = None
    crowding: float | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class BNCNNClassifier(_Estimator):
    """Transfer BN-CNN: pretrains on the source, and fine-tunes on the target's few labelled rows.

    Args:
        frozen: how many layers fine-tuning leaves alone.
        transferred: how many source examples of each class join the target's.
        pretrain_steps: on the source.
        tune_steps: on the target.

    The other arguments are those of `FTNNClassifier`.
    """

    _recipes: ClassVar = {"paper": recipes.bncnn, "tuned": recipes.rehearsal}

    frozen: int | None = None
    transferred: int | None = None
    pretrain_steps: int | None = None
    tune_steps: int | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class FuzzyClassifier(_Estimator):
    """Fuzzy clustering against references made of the labelled rows, whose features are compared as they are.

    Args:
        scaling: of the features: ``"none"``, ``"range"`` or ``"whitened"``.
        references: the most that a class gets.

    The other arguments are those of `FTNNClassifier`.
    """

    _recipes: ClassVar = {"paper": recipes.fuzzy, "tuned": recipes.nearest_reference}
    _fewest_classes = 1

    scaling: str | None = None
    references: int | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class FDATClassifier(_Estimator):
    """FDAT: learns attributes from the seen faults, and so can name faults that have only a description.

    Args:
        descriptions: a file, a DataFrame or ``{fault: {attribute: value}}``, for seen and unseen faults alike.
        among: the possible verdicts: ``"all"`` classes, or the ``"unseen"`` faults alone.
        components: supervised components per attribute, in the paper's recipe or with a ``classifier``.
        classifier: any scikit-learn classifier, such as a forest, to learn each attribute from those components.

    The other arguments are those of `FTNNClassifier`.
    """

    _recipes: ClassVar = {"paper": recipes.fdat, "tuned": recipes.prototypes}

    descriptions: object = field(default=None, kw_only=False)
    among: str | None = None
    components: int | None = None
    classifier: BaseEstimator | None = None

    def _recipe(self) -> Recipe:
        recipe = super()._recipe()
        if self.classifier is None:
            return recipe
        return Recipe("fdat-variant", AttributeClassifiers(among=settings(recipe.method)["among"].value))

    def _problem(self, x: np.ndarray, y: np.ndarray, *more: PyTree) -> tuple[Problem, dict[str, Label]]:  # type: ignore[override]
        problem, labels = super()._problem(x, y, np.ones(len(y)), *more[1:])
        problem = described(problem.replace(source=problem.source.take(problem.source.y >= 0)), self.descriptions)
        if y.dtype.kind in "iuf":  # an unseen fault's name must be a number too
            try:
                labels |= {name: y.dtype.type(name).item() for name in problem.classes if name not in labels}
            except ValueError:
                raise InputError("the labels are numbers, so the described faults must be named by numbers") from None
        return problem, labels
