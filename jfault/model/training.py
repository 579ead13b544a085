"""From recordings to a Model: one training, or a sweep of many."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jfault import frontends, methods
from jfault.data.facts import spellings
from jfault.data.recording import Recording
from jfault.data.sources import recordings
from jfault.errors import DivergenceError, InputError
from jfault.frontends import FrontEnd
from jfault.methods.base import Method, Plan, Request
from jfault.methods.settings import override
from jfault.model.model import Model, load
from jfault.training import sweep as engine
from jfault.training.checkpoint import PathLike


@dataclass(frozen=True)
class Training:
    """A method and its plan, ready to run. `prepare` makes one."""

    method: Method
    plan: Plan
    request: Request

    def model(self, state: Any, **member: Any) -> Model:
        """The Model around a trained state; ``member`` is its seed and any swept settings."""
        config = self.plan.config
        plain = {f.name: getattr(config, f.name) for f in dataclasses.fields(config)}
        settings = {name: value for name, value in plain.items() if isinstance(value, bool | int | float | str)}
        info = {"recipe": self.request.recipe, "seed": member.pop("seed"), "settings": settings | member}
        return Model(
            self.method.name, self.plan.front_end, state, self.plan.problem.classes, info | dict(self.plan.info)
        )

    def run(self, seed: int = 0, **options: Any) -> Model:
        """Train once. ``options`` are ``resume`` and ``progress``."""
        state = engine.train(self.method.stages, self.plan.config, self.plan.problem, seed, **options)
        return self.model(state, seed=seed)

    def without_transfer(self) -> Training | None:
        """The no-transfer baseline of this training, if it has one."""
        plan = self.method.without_transfer(self.plan)
        return None if plan is None else dataclasses.replace(self, plan=plan)


def _domains(source: Any, target: Any, facts: Mapping[str, Any]) -> list[list[Recording]]:
    """The recordings of the source and of the target, with one spelling for each class."""
    domains = [[] if data is None else recordings(data, **facts) for data in (source, target)]
    spelling = spellings(r.label for domain in domains for r in domain)
    return [[r.replace(label=spelling[r.label]) for r in domain] for domain in domains]


def prepare(
    method: str,
    source: Any = None,
    target: Any = None,
    *,
    recipe: str = "tuned",
    front_end: str | FrontEnd | None = None,
    attributes: Any = None,
    init: Model | PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    **facts: Any,
) -> Training:
    """Read and check everything, and make the examples. The arguments are those of `train`."""
    chosen = methods.get(method)
    if recipe not in methods.RECIPES:
        raise InputError(f"there is no recipe {recipe!r}; choose from {', '.join(methods.RECIPES)}")
    if attributes is not None and method != "fdat":
        raise InputError(f"{method} does not use --attributes; fdat does")
    front = frontends.get(front_end) if isinstance(front_end, str) else front_end
    start = init if init is None or isinstance(init, Model) else load(init)
    if start and front and front.name != start.front_end.name:
        raise InputError(f"the model to start from uses the {start.front_end.name} front end, not {front.name}")
    source, target = _domains(source, target, facts)
    request = Request(source, target, recipe, front, attributes, start)
    plan = chosen.plan(request)

    several = [r for r in (*request.source, *request.target) if len(r.channels) > 1]
    if several and not plan.front_end.per_row:
        warnings.warn(
            f"using the first channel of {len(several)} recordings ({several[0].channels[0]} of {several[0].name}); "
            "--channel chooses another",
            stacklevel=3,
        )
    return Training(chosen, plan._replace(config=override(plan.config, settings or {})), request)


def train(
    method: str,
    source: Any = None,
    target: Any = None,
    *,
    seed: int = 0,
    resume: PathLike | None = None,
    progress: bool = True,
    **choices: Any,
) -> Model:
    """Train a model.

    Args:
        method: ``"ftnn"``, ``"bncnn"``, ``"fuzzy"`` or ``"fdat"``.
        source: labelled data from elsewhere: a manifest, a folder, or a sequence of paths or Recordings.
        target: data from the machine or plant to be diagnosed, in the same forms.
        seed: the seed of all randomness.
        resume: a folder for checkpoints, from which the same call picks up after an interruption.
        progress: whether to show a bar on a terminal.
        choices: ``recipe``, ``"tuned"`` or ``"paper"``; ``front_end``, a name or an instance; ``attributes``, fdat's
            descriptions; ``init``, a Model, its folder or ``"pretrained"``; ``settings``, a dict that overrides fields
            of the method's config; and the facts that `jfault.read` takes, for every recording.
    """
    return prepare(method, source, target, **choices).run(seed, resume=resume, progress=progress)


@dataclass(frozen=True)
class Sweep:
    """The members of a sweep; ``sweep[i]`` is the Model of member ``i``.

    Attributes:
        settings: each member's seed and swept settings.
        scores: each member's label-free score; NaN if it diverged or the method has no such score.
        diverged_at: the step at which each member diverged, or 0.
    """

    settings: list[dict[str, Any]]
    scores: np.ndarray
    diverged_at: np.ndarray
    _training: Training = field(repr=False)
    _members: engine.Members = field(repr=False)

    def __len__(self) -> int:
        return len(self.settings)

    def __getitem__(self, index: int) -> Model:
        return self._training.model(self._members[index][0], **self.settings[index])

    def best(self) -> Model:
        """The member with the highest label-free score."""
        if self.diverged_at.all():
            raise DivergenceError("every member diverged; lower the learning rate")
        if np.isnan(self.scores).all():
            raise InputError(f"{self._training.method.name} has no label-free score; compare members on held-out data")
        return self[int(np.nanargmax(self.scores))]


@dataclass(frozen=True)
class _Scored:
    """Equal for the same method, so that a second sweep finds the first one's compilation."""

    method: Method

    def __call__(self, state: Any, config: Any, problem: Any) -> tuple[Any, Any]:
        return state, self.method.score(state, config, problem) if self.method.score else np.float32("nan")


def sweep(
    method: str,
    source: Any = None,
    target: Any = None,
    *,
    grid: Mapping[str, Sequence[float]] | None = None,
    seeds: int | Sequence[int] = 1,
    chunk: int | None = None,
    devices: Sequence[Any] | None = None,
    resume: PathLike | None = None,
    progress: bool = True,
    **choices: Any,
) -> Sweep:
    """Train a model for every combination of seeds and numeric settings, from one compilation, on all devices.

    Args:
        grid: values for some numeric settings of the method's config, such as ``{"beta": [0.1, 1, 10]}``.
        seeds: the seeds, or how many, from 0.
        chunk: members on a device at once; by default as many as fit in its memory.
        devices: this host's devices to use; by default all.

    The other arguments are those of `train`. A member that diverges is marked, and the others go on.
    """
    training = prepare(method, source, target, **choices)
    members = engine.sweep(
        training.method.stages,
        training.plan.config,
        training.plan.problem,
        seeds=seeds,
        grid=grid,
        measure=_Scored(training.method),
        chunk=chunk,
        devices=devices,
        resume=resume,
        progress=progress,
    )
    scores = np.where(members.diverged_at > 0, np.nan, members.results[1])
    return Sweep(members.settings, scores, members.diverged_at, training, members)
