"""What every method takes and gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from flax import struct

from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.errors import InputError
from jfault.frontends import FrontEnd
from jfault.training.loop import Stage

UNLABELLED = -1


def static(default: Any) -> Any:
    """A config field that is fixed at compilation (a size, a count of steps), and so cannot be swept."""
    return struct.field(pytree_node=False, default=default)


class Domain(struct.PyTreeNode):
    """Examples ``x``, class numbers ``y`` (``UNLABELLED`` where there is none) and the recording of each, ``group``."""

    x: Any
    y: Any
    group: Any


class Problem(struct.PyTreeNode):
    """All that ``fit`` may see. Either domain may be empty; ``init`` is a state to start from."""

    source: Domain
    target: Domain
    classes: tuple[str, ...] = struct.field(pytree_node=False)
    attributes: Any = None
    init: Any = None


class Prediction(NamedTuple):
    """Per example: class probabilities, and a novelty score that exceeds 1 where no class covers the example."""

    probabilities: Any
    novelty: Any


class State(Protocol):
    """What ``fit`` returns: a pytree dataclass that can be saved.

    It may also have ``explain(x, verdict) -> dict``: JSON-ready evidence that the examples ``x`` are of class number
    ``verdict``.
    """

    def predict(self, x: Any) -> Prediction:
        """Pure. Each example's result depends on that example alone."""


class Start(Protocol):
    """A saved model to start from."""

    @property
    def front_end(self) -> FrontEnd: ...
    @property
    def state(self) -> Any: ...
    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def info(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Request:
    """What the user brings to a training. ``front_end`` is None when the recipe should choose."""

    source: Sequence[Recording] = ()
    target: Sequence[Recording] = ()
    recipe: str = "tuned"
    front_end: FrontEnd | None = None
    attributes: Any = None
    init: Start | None = None


class Plan(NamedTuple):
    """A request made ready for ``fit``, with the target's front end, which the model keeps.

    ``info`` holds plain values that are added to the model's own.
    """

    front_end: FrontEnd
    config: Any
    problem: Problem
    info: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Method:
    """A method, as `jfault.train` and `jfault.sweep` see it.

    Attributes:
        name: its name on the command line.
        stages: its training.
        plan: checks a request, and chooses the front end and the config of its recipe.
        without_transfer: the same plan with the transfer taken out, or None where there is nothing to take out.
        score: pure ``(state, config, problem) -> scalar``, higher for a better state, that needs no test labels.
    """

    name: str
    stages: tuple[Stage, ...]
    plan: Callable[[Request], Plan]
    without_transfer: Callable[[Plan], Plan | None] = lambda plan: None
    score: Callable[..., Any] | None = None


def class_names(recordings: Sequence[Recording], per_row: bool = False) -> tuple[str, ...]:
    """The labels, ``normal`` first and the rest sorted. Rows before an onset count as normal."""
    labels = {r.label for r in recordings if r.label is not None}
    if UNKNOWN in labels:
        raise InputError(f"{UNKNOWN!r} is a verdict and cannot be a class; leave the label empty, or rename it")
    if per_row and any(r.onset for r in recordings):
        labels.add(NORMAL)
    return tuple(sorted(labels, key=lambda label: (label != NORMAL, label)))


def domain(front_end: FrontEnd, recordings: Sequence[Recording], classes: Sequence[str]) -> Domain:
    """The examples of some recordings. A label that is not among ``classes`` counts as none."""
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    xs, ys = [], []
    for recording in recordings:
        if recording.onset and not front_end.per_row:
            recording = recording.cut(recording.onset, len(recording))
        xs.append(front_end(recording))
        ys.append(np.full(len(xs[-1]), numbers.get(recording.label, UNLABELLED), np.int32))
        ys[-1][: recording.onset or 0] = numbers.get(NORMAL, UNLABELLED)
    if not xs:
        return Domain(np.zeros(0, np.float32), np.zeros(0, np.int32), np.zeros(0, np.int32))
    group = np.repeat(np.arange(len(xs), dtype=np.int32), [len(x) for x in xs])
    return Domain(np.concatenate(xs), np.concatenate(ys), group)


def pose(
    front_end: FrontEnd, source: Sequence[Recording], target: Sequence[Recording], classes: Sequence[str]
) -> tuple[FrontEnd, Problem]:
    """Fit the front end to each domain and make the examples. Returns the target's, or the source's with no target."""
    if not source and not target:
        raise InputError("there is nothing to train on; give --source or --target")
    for_source = front_end.fit(source, target) if source else None
    for_target = front_end.fit(target, source) if target else None
    kept = for_target or for_source or front_end
    domains = [domain(for_source or kept, source, classes), domain(kept, target, classes)]
    example = next(d.x for d in domains if len(d.x))
    domains = [d if len(d.x) else d.replace(x=example[:0]) for d in domains]
    return kept, Problem(domains[0], domains[1], tuple(classes))
