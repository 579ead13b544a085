"""From a recipe and a problem to a Model: one training, or a sweep of many. All training comes through here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypedDict, Unpack, cast

import jax
import numpy as np

from jfault import referee
from jfault.data.recording import Recording
from jfault.errors import DivergenceError, UsageError
from jfault.frontends import FrontEnd
from jfault.judges import WindowJudge
from jfault.methods.base import History, Method, Problem, State
from jfault.model import Model, NoFrontEnd
from jfault.recipes import Recipe
from jfault.training import sweep as engine
from jfault.training.checkpoint import PathLike
from jfault.training.settings import is_plain, settings


@dataclass(frozen=True)
class Request:
    """What the user brings to a training: the arguments of `jfault.train`, with the files read."""

    method: str | Recipe | None = None
    source: Sequence[Recording] = ()
    target: Sequence[Recording] = ()
    recipe: str = "tuned"
    front_end: FrontEnd | None = None
    attributes: object = None
    init: Model | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    origins: Sequence[str] = ()
    """With several sources, the name of the one that each recording of ``source`` comes from."""


class SweepOptions(TypedDict, total=False):
    """The arguments of `jfault.sweep` that concern its members."""

    grid: engine.Grid | None
    seeds: int | Sequence[int]
    chunk: int | None
    devices: Sequence[jax.Device] | None
    resume: PathLike | None
    progress: bool


@dataclass(frozen=True)
class Training:
    """A recipe, with its front end fitted, and the examples to train it on. `jfault.prepare` makes one.

    Attributes:
        reason: why this recipe was chosen.
        notes: what was made of the data, for the user to check.
    """

    recipe: Recipe
    problem: Problem
    request: Request = field(default_factory=Request)
    reason: str = ""
    notes: Sequence[str] = ()

    @cached_property
    def prepared(self) -> tuple[Method, Problem]:
        """The method and the problem as the steps get them, after the method's own checks."""
        method, problem = self.recipe.method, self.problem
        if not method.uses_target_labels:
            problem = problem.replace(target=problem.target.replace(y=np.full_like(problem.target.y, -1)))
        return method.prepare(problem)

    @property
    def front_end(self) -> FrontEnd:
        """The one that the model gets, which is fitted to the target."""
        return cast(FrontEnd, self.recipe.front_end or NoFrontEnd())

    def describe(self) -> list[str]:
        """What will run and why, in a few lines."""
        summary = f": {self.recipe.summary}" if self.recipe.summary else ""
        what = f"Recipe {self.recipe.name}, on the {self.front_end.name} front end{summary}."
        return [what, *([f"Why: {self.reason}."] if self.reason else []), *self.notes]

    def model(self, state: State, history: History, seed: int, **swept: float) -> Model:
        """The Model around a trained state."""
        (method, problem), recipe, asked = self.prepared, self.recipe, self.request.method
        if not isinstance(state, State):
            raise UsageError(f"a method must end with a subclass of jfault.State, not with a {type(state).__name__}")
        used = {n: s.value for n, s in settings(method).items() if s.field.name not in getattr(s.owner, "unused", ())}
        info = {"recipe": recipe.name if isinstance(asked, Recipe) else self.request.recipe, "seed": seed}
        info |= {"settings": {name: value for name, value in used.items() if is_plain(value)} | swept}
        info |= {"reason": self.reason, "notes": list(self.notes)}
        name = asked if isinstance(asked, str) else recipe.name
        parts = self.front_end, recipe.judge or WindowJudge(), state
        return Model(recipe.name, name, *parts, problem.classes, info, history)

    def run(self, seed: int = 0, resume: PathLike | None = None, progress: bool = True) -> Model:
        """Train once. The arguments are those of `jfault.train`."""
        method, problem = self.prepared
        return self.model(*method.run(problem, seed, resume, progress), seed)

    def run_seeds(
        self, seeds: Sequence[int], resume: PathLike | None, progress: bool, beside: Sequence[Method] = ()
    ) -> list[Model | None]:
        """A model for each seed, or None where it diverged. They train together if JAX can trace the method.

        ``beside`` has the methods that are run before or after this one, with which it may share its compilation.
        """
        if type(self.recipe.method).run is not Method.run:
            return [self.run(seed, resume, progress) for seed in seeds]
        shared = self.recipe.method.compiled_with(beside)
        training = self if shared is self.recipe.method else self.with_method(shared, self.problem, "shared")
        method, problem = training.prepared
        members = engine.sweep(method.stages, method, problem, seeds=seeds, resume=resume, progress=progress)
        own = {name: values for name, values in members.history.items() if not np.isnan(values).all()}
        members = replace(members, history=own)
        return [
            None if members.diverged_at[i] else self.model(members[i], members.history_of(i), seed)
            for i, seed in enumerate(seeds)
        ]

    def sweep(self, **options: Unpack[SweepOptions]) -> Sweep:
        """Train many. The arguments are those of `jfault.sweep`."""
        method, problem = self.prepared
        if type(method).run is not Method.run:
            raise UsageError(f"{self.recipe.name} trains outside JAX and cannot be swept; train it for each setting")
        return Sweep(**vars(engine.sweep(method.stages, method, problem, measure=_scored, **options)), training=self)

    def with_method(self, method: Method, problem: Problem, suffix: str) -> Training:
        """A variation, such as a baseline, whose name ends in that suffix."""
        recipe = replace(self.recipe, name=f"{self.recipe.name}-{suffix}", method=method, summary="")
        return replace(self, recipe=recipe, problem=problem)

    def without_transfer(self) -> Training | None:
        """The no-transfer baseline of this training, if it has one."""
        found = self.recipe.method.without_transfer(self.problem)
        return found and self.with_method(*found, "target-only" if len(found[1].target.x) else "source-only")


def _scored(state: State, method: Method, problem: Problem) -> tuple[State, jax.Array]:
    return state, method.score(state, problem)


@dataclass(frozen=True, repr=False)
class Sweep(engine.Members):
    """The members of a sweep, with their ``settings`` and ``diverged_at``. ``sweep[i]`` is a member's Model."""

    training: Training

    @property
    def own_scores(self) -> np.ndarray:
        """Each member's `Method.score`; NaN if it diverged or the method has no such score."""
        return np.where(self.diverged_at > 0, np.nan, self.results[1])

    @cached_property
    def scores(self) -> np.ndarray:
        """Each member's label-free score: its agreement with matching where that can be had, or else `own_scores`."""
        (method, problem), request, scores = self.training.prepared, self.training.request, self.own_scores
        refereed = method.refereed and len(problem.target.x) and request.target and not self.training.front_end.per_row
        if refereed and (opinion := referee.opinion(request.source, request.target, problem.classes)) is not None:
            for i in np.flatnonzero(self.diverged_at == 0).tolist():
                scores[i] = referee.agreement(opinion, self[i].predict(problem.target.x), problem.target.group)
        return scores

    def __getitem__(self, index: int) -> Model:
        return self.training.model(super().__getitem__(index)[0], self.history_of(index), **self.settings[index])

    def best(self, score: Callable[[Model], float] | None = None) -> Model:
        """The first seed of the setting whose score has the highest mean over the seeds. No seed is chosen.

        Settings are ranked first by how few of their seeds diverged.

        Args:
            score: higher for a better model, such as its accuracy on held-out data. By default the label-free score.
        """
        if self.diverged_at.all():
            raise DivergenceError("every member diverged; lower the learning rate")
        alive = np.flatnonzero(self.diverged_at == 0).tolist()
        scores = {index: float(score(self[index]) if score else self.scores[index]) for index in alive}
        members = defaultdict(list)
        for index in (index for index in alive if not np.isnan(scores[index])):
            members[tuple(value for name, value in self.settings[index].items() if name != "seed")].append(index)
        if not members:
            cause = (
                "the score is NaN for every member" if score else f"{self.training.recipe.name} has no label-free score"
            )
            raise UsageError(f"{cause}; give best() a function that scores a model on held-out data")
        return self[max(members.values(), key=lambda seeds: (len(seeds), np.mean([scores[i] for i in seeds])))[0]]


def fit(recipe: Recipe | Method, problem: Problem, seed: int = 0, progress: bool = True) -> Model:
    """Train on arrays of examples that you have made yourself. The model's ``predict`` takes arrays like them."""
    named = Recipe(type(recipe).__name__, recipe) if isinstance(recipe, Method) else replace(recipe, front_end=None)
    return Training(named, problem).run(seed, progress=progress)
