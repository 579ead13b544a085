"""Training: a method's own stages tune the network on kinds of lines, and then the landmarks are set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jfault.frontends.orders import CHARACTER
from jfault.methods.base import UNLABELLED, Domain, Problem
from jfault.methods.classifier import Classifier
from jfault.methods.landmarks.state import KINDS, NEAR, RISE, LandmarkClassifier, Landmarks, apart, impulsiveness
from jfault.training.loop import Stage

# How far, in dB, a signal without lines may lie from its class. Health varies with the speed; a fault, with its size
# too. A class whose own recordings lie further apart reaches WIDER times as far as they do.
HEALTHY_REACH, FAULT_REACH, WIDER = 5.0, 7.0, 1.5
# A recording may show the kind that its class means even if it did not, and a ball's lines may always be missing.
MEANT, BALL_UNSEEN = 0.5, 0.25
# An unlabelled recording gets a class when that has the probability SURE. A fault that comes and goes needs only
# COMES_AND_GOES, but over several segments, and in a signal more impulsive than the machine's healthy ones.
SURE, COMES_AND_GOES, SEGMENTS = 0.9, 0.35, 3


class Guide(NamedTuple):
    """For each example of a domain: the kind to teach, or -1, and whether it counts towards a landmark.

    The problem's ``attributes`` hold one for the source and one for the target.
    """

    kinds: Any
    marks: Any


def on_lines(problem: Problem) -> Problem:
    """The problem as the network sees it: with kinds for classes, if it starts from a `LandmarkClassifier`."""
    start = problem.init
    if not isinstance(start, LandmarkClassifier):
        return problem
    source, target = (
        examples.replace(y=guide.kinds[: len(examples.y)])
        for examples, guide in zip((problem.source, problem.target), problem.attributes, strict=True)
    )
    return Problem(source, target, KINDS, init=Classifier(start.net, start.variables, start.territory))


def _sizes(rows: Array, count: int) -> Array:
    return jax.ops.segment_sum(jnp.ones_like(rows), rows, count)


def _means(values: Array, rows: Array, count: int) -> Array:
    sizes = _sizes(rows, count).astype(values.dtype)
    return jax.ops.segment_sum(values, rows, count) / jnp.maximum(sizes, 1)[:, None]


def _with(
    state: LandmarkClassifier, examples: Domain, rows: Array, classes: Array, labelled: bool
) -> LandmarkClassifier:
    """The state with a landmark in each row that ``classes`` gives a class. ``rows`` has the row of each example."""
    count = len(classes)
    kinds = Classifier.predict(state, examples.x).probabilities.argmax(1)
    shows = _means(jax.nn.one_hot(kinds, len(KINDS), dtype=jnp.float32), rows, count)
    meant = jnp.asarray(state.meanings)[classes]
    if labelled:
        shows = jnp.maximum(shows, MEANT * meant).at[:, 0].max(BALL_UNSEEN * meant[:, KINDS.index("ball")])
    else:  # A guess must not teach that some lines are normal here, or that they belong to another class.
        shows = jnp.maximum(jnp.where(meant > 0, shows, 0).at[:, 0].set(shows[:, 0]), MEANT * meant)
    new = Landmarks(_means(examples.x[:, -CHARACTER:], rows, count), shows, classes, jnp.full(count, labelled))
    marks = jax.tree.map(lambda a, b: jnp.where(classes >= 0, a.T, b.T).T, new, state.landmarks)

    fellows = (marks.classes[:, None] == marks.classes) & marks.labelled[:, None] & marks.labelled
    widths = jnp.where(fellows, apart(marks.centres, marks.centres), 0).max(1)
    least = jnp.where(jnp.asarray(state.meanings)[:, 0] > 0, HEALTHY_REACH, FAULT_REACH).astype(jnp.float32)
    reach = jnp.maximum(least, WIDER * jax.ops.segment_max(widths, marks.classes, len(least)))
    return state.replace(landmarks=marks, reach=reach)


def _guesses(state: LandmarkClassifier, target: Domain, rows: Array) -> Array:
    """For each row, the class of its unlabelled recording, or -1 where that is in doubt."""
    marks, count = state.landmarks, len(state.landmarks.classes)
    probabilities, novelty = state.predict(target.x)
    pooled = _means(jnp.where(novelty[:, None] > 1, 0, probabilities), rows, count)
    centres = _means(target.x[:, -CHARACTER:], rows, count)
    healthy = jnp.asarray(state.meanings)[:, 0].argmax().astype(jnp.int32)
    best, fault = (p.argmax(1).astype(jnp.int32) for p in (pooled, pooled.at[:, healthy].set(0)))
    sure = pooled.max(1) > SURE

    level = impulsiveness(centres).mean(1)
    calm = level < jnp.where(sure & (best == healthy), level, jnp.inf).min() + RISE
    lasting = (_sizes(rows, count) >= SEGMENTS) & (pooled[jnp.arange(count), fault] > COMES_AND_GOES)
    near = ((apart(centres, marks.centres) < NEAR) & (best[:, None] == marks.classes)).any(1)
    guess = jnp.where(sure & (near | (calm & (best == healthy))), best, jnp.where(lasting & ~calm, fault, UNLABELLED))
    return jnp.where(marks.classes < 0, guess, UNLABELLED)


def marked(tuned: Classifier, problem: Problem) -> LandmarkClassifier:
    """The start's landmarks, with those of the labelled recordings and then of the unlabelled ones.

    The network keeps its old territory, which was drawn around far more signals than the problem has.
    """
    state = problem.init.replace(variables=tuned.variables)
    count, first = len(state.landmarks.classes), (state.landmarks.classes >= 0).sum(dtype=jnp.int32)
    for examples, guide in zip((problem.source, problem.target), problem.attributes, strict=True):
        if len(examples.x):
            rows = jnp.where(guide.marks, first + examples.group, count)
            labels = jnp.full(count, UNLABELLED, jnp.int32).at[rows].max(examples.y, mode="drop")
            state, first = _with(state, examples, rows, labels, True), jnp.where(guide.marks, rows + 1, first).max()
    if len(problem.target.x):
        state = _with(state, problem.target, rows, _guesses(state, problem.target, rows), False)
    marks = state.landmarks
    order = jnp.argsort(marks.classes < 0, stable=True)
    return state.replace(landmarks=jax.tree.map(lambda rows: rows[order], marks))


def _seeing_lines(stage: Stage, last: bool) -> Stage:
    def init(key: Array, config: Any, problem: Problem, previous: Any) -> Any:
        return stage.init(key, config, on_lines(problem), previous)

    def step(key: Array, index: Array, carry: Any, config: Any, problem: Problem) -> Any:
        return stage.step and stage.step(key, index, carry, config, on_lines(problem))

    def finish(carry: Any, config: Any, problem: Problem) -> Any:
        state = stage.finish(carry, config, on_lines(problem))
        return marked(state, problem) if last and isinstance(problem.init, LandmarkClassifier) else state

    return replace(stage, init=init, step=stage.step and step, finish=finish)


def around(stages: Sequence[Stage]) -> tuple[Stage, ...]:
    """The same stages, able to start from a `LandmarkClassifier` too. Any other problem passes through untouched."""
    return tuple(_seeing_lines(stage, stage is stages[-1]) for stage in stages)


def scored(score: Callable[..., Array]) -> Callable[..., Array]:
    """A method's label-free score, taken on the problem that its network saw."""
    return wraps(score)(lambda state, config, problem: score(state, config, on_lines(problem)))
