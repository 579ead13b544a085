"""Training: another method may first tune the network on the kinds, and then the landmarks are set."""

from dataclasses import replace
from functools import cache
from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jfault.methods.base import UNLABELLED, Domain, Method, Problem, State, Values
from jfault.methods.classifier import Classifier
from jfault.methods.finetune import FineTune
from jfault.methods.landmarks.state import LandmarkClassifier, Marks
from jfault.ops import groups
from jfault.training.loop import Stage
from jfault.training.settings import static

# Landmarks and examples are padded to multiples of these, so that problems of a like size share their compilations.
ROOM, EXAMPLES = 64, 128

_probabilities = jax.jit(lambda state, x: state.predict(x).probabilities)


def _padded(rows: np.ndarray) -> np.ndarray:
    """With the rows repeated in turn."""
    return np.resize(rows, (len(rows) + -len(rows) % EXAMPLES, *rows.shape[1:]))


def kinds_of(lines: Classifier, x: np.ndarray) -> np.ndarray:
    """The probability of each kind for any number of examples. For the host."""
    return np.asarray(_probabilities(lines, _padded(x)))[: len(x)] if len(x) else np.zeros((0, 1))


class Prepared(NamedTuple):
    """The problem as the network sees it, with kinds for classes; and which examples of each domain make landmarks."""

    tuning: Problem
    marks: tuple[Values, Values]


class Landmarks(Method):
    """Adds landmarks to the `LandmarkClassifier` in the problem's ``init``, whose meanings are set already.

    Attributes:
        tuning: the method that first tunes the network; by default one that takes no steps.
        same_machine: whether the source's recordings make landmarks too.
        shown: the probability of its class's kind that a recording needs to teach it, as one of its examples needs
            ``trace``. A fault that shows no line looks healthy, and teaching it would turn health into alarms.
        healthy_reach: how far, in dB, a signal without lines may lie from a healthy landmark; ``fault_reach``, from
            another. A class whose own landmarks lie further apart reaches ``wider`` times as far as they do.
        meant: how readily a recording counts as showing the kind that its class means, even if it did not.
        elusive: for each kind, how readily its classes count as showing no line, as a ball's often do not.
        sure: the probability from which an unlabelled recording gets a class. A fault that comes and goes needs only
            ``intermittent``, but over ``segments`` examples, in a signal more impulsive than the healthy ones.
    """

    starts_from: ClassVar[type[State]] = LandmarkClassifier

    tuning: Method = FineTune(learning_rate=1e-4, tuning_rate=1e-4, pretrain_steps=0, tune_steps=0)
    same_machine: bool = static(True)
    shown: float = static(0.3)
    trace: float = static(0.05)
    healthy_reach: float = 5.0
    fault_reach: float = 7.0
    wider: float = 1.5
    meant: float = 0.5
    elusive: tuple[float, ...] = static((0.0, 0.0, 0.0, 0.25))
    sure: float = 0.9
    intermittent: float = 0.35
    segments: int = 3

    @property
    def uses_target_labels(self) -> bool:  # type: ignore[override]
        return self.tuning.uses_target_labels

    @property
    def stages(self) -> tuple[Stage, ...]:
        tuning = self.tuning.stages if any(stage.steps(self.tuning) for stage in self.tuning.stages) else ()
        return (*map(_on_kinds, tuning), _MARKING)

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        start, domains = problem.init, (problem.source, problem.target)
        kinds = [kinds_of(start.lines, d.x) for d in domains]
        source, target = (self._taught(d, p, start.meanings) for d, p in zip(domains, kinds, strict=True))
        if not self.uses_target_labels and len(target.x) and _may_be_own_lines(start, target, kinds[1]):
            target = target.emptied()  # Pseudo labels would harden a false alarm.
        names, tuning = tuple(map(str, range(start.meanings.shape[1]))), self.tuning
        inner = jax.tree.map(_padded, Problem(source, target, names)).replace(init=start.lines)
        if not (source.y >= 0).any() and not (target.y >= 0).any():
            tuning = Landmarks.tuning  # Nothing can be taught, so no step is taken.
        elif len(self.stages) > 1:
            tuning, inner = tuning.prepare(inner)
        real = [np.arange(len(_padded(d.y))) < len(d.y) for d in domains]
        room = start.landmarks.with_room(sum(len(np.unique(d.group)) for d in domains), ROOM)
        source, target = jax.tree.map(_padded, domains)
        extra = Prepared(inner, (real[0] & self.same_machine, real[1]))
        problem = problem.replace(source=source, target=target, init=start.replace(landmarks=room), extra=extra)
        return self.replace(tuning=tuning), problem

    def _taught(self, examples: Domain, kinds: np.ndarray, meanings: np.ndarray) -> Domain:
        """The examples, each labelled with the kind to teach for it, or with -1."""
        taught = np.full(len(examples.y), UNLABELLED, np.int32)
        for group in np.unique(examples.group[examples.y >= 0]):
            own = np.flatnonzero(examples.group == group)
            meant = meanings[examples.y[own[0]]] > 0
            pooled = np.where(meant, kinds[own].mean(0), 0)
            if meant[0]:
                taught[own] = 0
            elif pooled.max() >= self.shown:
                taught[own] = np.where(kinds[own, pooled.argmax()] >= self.trace, pooled.argmax(), UNLABELLED)
        return examples.replace(y=taught)

    def without_transfer(self, problem: Problem) -> tuple[Self, Problem] | None:
        """The source alone. With labels of the target there is none, as the model to start from is the baseline."""
        adapts = len(problem.target.x) and not self.uses_target_labels
        return (self, problem.without_target()) if adapts else None

    def score(self, state: LandmarkClassifier, problem: Problem) -> Array:
        return self.tuning.score(state.lines, problem.extra.tuning)

    def finish(self, carry: Classifier | None, problem: Problem) -> LandmarkClassifier:
        """The start's landmarks, with those of the labelled recordings and then of the unlabelled ones.

        The network keeps its old boundary, which was drawn around far more signals than the problem has.
        """
        state = problem.init
        if carry:
            state = state.replace(lines=state.lines.replace(variables=carry.variables))
        count, first = len(state.landmarks.classes), (state.landmarks.classes >= 0).sum(dtype=jnp.int32)
        for examples, marks in zip((problem.source, problem.target), problem.extra.marks, strict=True):
            if len(examples.x):
                rows = jnp.where(marks, first + examples.group, count)
                labels = jnp.full(count, UNLABELLED, jnp.int32).at[rows].max(examples.y, mode="drop")
                state, first = self._with(state, examples, rows, labels, True), jnp.where(marks, rows + 1, first).max()
        if len(problem.target.x):
            state = self._with(state, problem.target, rows, self._guesses(state, problem.target, rows), False)
        order = jnp.argsort(state.landmarks.classes < 0, stable=True)
        return state.replace(landmarks=jax.tree.map(lambda rows: rows[order], state.landmarks))

    def _with(
        self, state: LandmarkClassifier, examples: Domain, rows: Array, classes: Array, labelled: bool
    ) -> LandmarkClassifier:
        """The state with a landmark in each row that ``classes`` gives a class. ``rows`` has each example's row."""
        count, meanings, character = len(classes), jnp.asarray(state.meanings), state.character
        kinds = jnp.eye(meanings.shape[1], dtype=jnp.float32)[state.lines.predict(examples.x).probabilities.argmax(1)]
        shows, meant = groups.means(kinds, rows, count), meanings[classes]
        if labelled:
            shows = shows.at[:, 0].max(meant @ jnp.array(self.elusive, jnp.float32))
        else:  # A guess must not teach that some lines are normal here, or that they belong to another class.
            shows = jnp.where(meant > 0, shows, 0).at[:, 0].set(shows[:, 0])
        centres = groups.means(character.of(examples.x), rows, count)
        new = Marks(centres, jnp.maximum(shows, self.meant * meant), classes, jnp.full(count, labelled))
        marks = jax.tree.map(lambda a, b: jnp.where(classes >= 0, a.T, b.T).T, new, state.landmarks)

        fellows = (marks.classes[:, None] == marks.classes) & marks.labelled[:, None] & marks.labelled
        widths = jnp.where(fellows, character.apart(marks.centres, marks.centres), 0).max(1)
        least = jnp.where(meanings[:, 0] > 0, self.healthy_reach, self.fault_reach).astype(jnp.float32)
        reach = jnp.maximum(least, self.wider * jax.ops.segment_max(widths, marks.classes, len(least)))
        return state.replace(landmarks=marks, reach=reach)

    def _guesses(self, state: LandmarkClassifier, target: Domain, rows: Array) -> Array:
        """For each row, the class of its unlabelled recording, or -1 where that is in doubt."""
        marks, count, character = state.landmarks, len(state.landmarks.classes), state.character
        probabilities, novelty = state.predict(target.x)
        pooled = groups.means(jnp.where(novelty[:, None] > 1, 0, probabilities), rows, count)
        centres = groups.means(character.of(target.x), rows, count)
        healthy = jnp.asarray(state.meanings)[:, 0].argmax().astype(jnp.int32)
        best, fault = (p.argmax(1).astype(jnp.int32) for p in (pooled, pooled.at[:, healthy].set(0)))
        sure, level = pooled.max(1) > self.sure, character.impulsiveness(centres).mean(1)
        calm = level < jnp.where(sure & (best == healthy), level, jnp.inf).min() + character.rise
        long = groups.sizes(rows, count).astype(jnp.int32) >= self.segments
        lasting = long & (pooled[jnp.arange(count), fault] > self.intermittent)
        near = ((character.apart(centres, marks.centres) < character.near) & (best[:, None] == marks.classes)).any(1)
        guess = jnp.where(lasting & ~calm, fault, UNLABELLED)
        guess = jnp.where(sure & (near | (calm & (best == healthy))), best, guess)
        return jnp.where(marks.classes < 0, guess, UNLABELLED)


def _may_be_own_lines(state: LandmarkClassifier, target: Domain, kinds: np.ndarray) -> bool:
    """Whether the faults that the network sees in the target could be lines of a sound machine.

    They could not if they are of two kinds, or come with more impulsiveness than the machine's calmest recording has.
    """
    seen = target.by_recording(kinds).argmax(1)
    levels = state.character.impulsiveness(target.by_recording(target.x)).mean(1)
    return len(set(seen) - {0}) == 1 and levels[seen > 0].max() < levels.min() + state.character.rise


@cache
def _on_kinds(stage: Stage) -> Stage:
    """A stage of the tuning method, as a stage of `Landmarks`."""
    step = stage.step
    return replace(
        stage,
        init=lambda key, method, problem, previous: stage.init(key, method.tuning, problem.extra.tuning, previous),
        step=step and (lambda key, i, carry, method, problem: step(key, i, carry, method.tuning, problem.extra.tuning)),
        finish=lambda carry, method, problem: stage.finish(carry, method.tuning, problem.extra.tuning),
        steps=lambda method: stage.steps(method.tuning),
    )


_MARKING = Stage("landmarks", lambda key, method, problem, tuned: method.finish(tuned, problem))
