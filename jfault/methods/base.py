"""What every method takes and gives. Arrays go in as a `Problem`, and a `State` comes out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import PyTree

from jfault.data.recording import NORMAL
from jfault.errors import InputError, UsageError
from jfault.training import loop
from jfault.training.checkpoint import PathLike
from jfault.training.loop import Stage
from jfault.training.settings import settings, static
from jfault.training.sweep import sweep

UNLABELLED = -1

# A NumPy array on the host, and a JAX array inside a compiled function.
Values = Any
History = dict[str, np.ndarray]


class Domain(struct.PyTreeNode):
    """Examples ``x``, class numbers ``y`` (`UNLABELLED` where there is none), and each one's recording, ``group``.

    The recordings are numbered from 0, and the examples of each stand together.
    """

    x: Values
    y: Values
    group: Values

    @classmethod
    def of(cls, x: ArrayLike, y: ArrayLike = UNLABELLED) -> Domain:
        """Examples that each stand alone."""
        x = np.asarray(x)
        return cls(x, np.broadcast_to(y, len(x)).astype(np.int32), np.arange(len(x), dtype=np.int32))

    def take(self, rows: slice | ArrayLike) -> Domain:
        """Some of the examples."""
        return jax.tree.map(lambda leaf: leaf[rows], self)

    def by_recording(self, values: np.ndarray) -> Values:
        """The mean of each recording's values. For the host."""
        return np.array([values[self.group == group].mean(0) for group in np.unique(self.group)])

    def emptied(self) -> Domain:
        """No examples, of the same shape."""
        return self.take(slice(0))


class Problem(struct.PyTreeNode):
    """All that a training may see. Either domain may be empty.

    Attributes:
        classes: the names that go with the class numbers. None but ``normal`` means anything to a method.
        attributes: the descriptions of the classes, for a method that uses them.
        init: a state to start from.
        known: how many of the classes, from the first, are those of ``init``.
        origins: with several sources, the number of the one that each of the source's recordings comes from.
        extra: whatever `Method.prepare` has worked out for the steps.
    """

    source: Domain
    target: Domain
    classes: tuple[str, ...] = static()
    attributes: PyTree = None
    init: PyTree = None
    known: int = static(0)
    extra: PyTree = None
    origins: Values = None

    @property
    def normal(self) -> int | None:
        """The number of the healthy class, if there is one."""
        return self.classes.index(NORMAL) if NORMAL in self.classes else None

    @property
    def joined(self) -> Domain:
        """The source's examples and then the target's."""
        target = self.target.replace(group=self.target.group + jnp.max(self.source.group, initial=-1) + 1)
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), self.source, target)

    @property
    def in_target(self) -> Array:
        """Which of the `joined` examples are the target's."""
        return jnp.arange(len(self.source.x) + len(self.target.x)) >= len(self.source.x)

    def examples_at(self, index: Array) -> Array:
        """``joined.x[index]``, which in a step would copy all the examples."""
        source, target = self.source.x, self.target.x
        if not (len(source) and len(target)):
            return jnp.take(source if len(source) else target, index, 0, mode="clip")
        in_source = (index < len(source)).reshape(-1, *[1] * (source.ndim - 1))
        return jnp.where(
            in_source, jnp.take(source, index, 0, mode="clip"), jnp.take(target, index - len(source), 0, mode="clip")
        )

    def without_target(self) -> Problem:
        """With the source alone."""
        return self.replace(target=self.target.emptied())

    def as_type(self, dtype: type) -> Problem:
        """With the examples in that type."""
        source, target = (d.replace(x=np.asarray(d.x, dtype)) for d in (self.source, self.target))
        return self.replace(source=source, target=target)


class Prediction(NamedTuple):
    """For each example, the probability of each class and its novelty, as `jfault.ops.distances.novelty` defines it."""

    probabilities: Values
    novelty: Values

    @property
    def verdicts(self) -> np.ndarray:
        """Each example's most probable class, or -1 where it is unknown."""
        return np.where(self.novelty > 1, UNLABELLED, np.argmax(self.probabilities, 1))


class State(struct.PyTreeNode):
    """What a training leaves behind. A subclass is a dataclass of arrays, and is saved if it is registered."""

    compiled: ClassVar[bool] = True
    """False if `predict` and `embed` use NumPy or another library that JAX cannot trace."""

    def predict(self, x: Array) -> Prediction:
        """Pure. Each example's result depends on that example alone."""
        raise NotImplementedError

    def embed(self, x: Array) -> Array:
        """Pure. The features by which the state compares examples."""
        return x.reshape(len(x), -1)

    def explain(self, x: np.ndarray, verdict: int) -> dict[str, object]:
        """JSON-ready evidence that the examples are of class number ``verdict``."""
        return {}


class Method(struct.PyTreeNode):
    """One algorithm, as a value. Its fields are its settings and parts; numbers that are not `static` can be swept.

    A closed-form method defines `init` alone. One that iterates adds `step`, `finish` and a static field ``steps``. All
    three are pure functions, so that trainings can run together under ``vmap``.
    """

    uses_target_labels: ClassVar[bool] = True
    """If false, the target's labels and onsets are dropped before anything can read them."""
    uses_attributes: ClassVar[bool] = False
    refereed: ClassVar[bool] = False
    """Whether a sweep on vibration chooses by agreement with matching, where it can, and not by `score`."""
    starts_from: ClassVar[type[State] | tuple[()]] = ()
    """The kind of state that may be the problem's ``init``."""
    steps = 0

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The training. By default it is one stage, made of `init`, `step` and `finish`."""
        return (ONE_STAGE,)

    @property
    def unused(self) -> Mapping[str, str]:
        """The settings that could have no effect, each with the cause. Changing one is an error."""
        return {}

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        """Check the problem and make both ready for the steps. This runs once, on the host, and may use NumPy."""
        if (steps := settings(self).get("steps")) and steps.traced:
            raise UsageError("the number of steps is fixed at compilation: write `steps: int = jfault.static(100)`")
        if not len(problem.source.x) + len(problem.target.x) and problem.init is None:
            raise InputError("there are no examples to train on")
        return self, problem.as_type(np.float32)

    def init(self, key: Array, problem: Problem) -> PyTree:
        """What the first step starts from, or the `State` itself if there are no steps."""
        raise NotImplementedError

    def step(self, key: Array, index: Array, carry: PyTree, problem: Problem) -> tuple[PyTree, loop.Metrics]:
        """The carry after step number ``index``, and named numbers for the history, the ``"loss"`` among them."""
        raise NotImplementedError

    def finish(self, carry: PyTree, problem: Problem) -> State:
        """The state that the last carry gives."""
        return carry

    def score(self, state: PyTree, problem: Problem) -> Array:
        """Pure. Higher for a better state, with no use of test labels; NaN if the method has no such score."""
        return jnp.float32(jnp.nan)

    def without_transfer(self, problem: Problem) -> tuple[Self, Problem] | None:
        """The baseline that shows what transfer adds, or None where there is no transfer to take out."""
        return None

    def compiled_with(self, others: Sequence[Method]) -> Self:
        """A method that trains as this one does, by a program that those of ``others`` that are like it can share."""
        return self

    def fit(self, key: Array, problem: Problem) -> PyTree:
        """The whole training of a prepared problem as one pure function, fit for ``jit`` and ``vmap``."""
        return loop.fit(self.stages, key, self, problem)

    def run(self, problem: Problem, seed: int, resume: PathLike | None, progress: bool) -> tuple[State, History]:
        """One training, driven from the host. A method that JAX cannot trace overrides this, and cannot be swept."""
        members = sweep(self.stages, self, problem, seeds=[seed], resume=resume, progress=progress)
        return members[0], members.history_of(0)


ONE_STAGE = Stage(
    "training",
    lambda key, method, problem, previous: method.init(key, problem),
    lambda key, index, carry, method, problem: method.step(key, index, carry, problem),
    lambda carry, method, problem: method.finish(carry, problem),
    lambda method: method.steps,
)
