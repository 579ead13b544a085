"""A trained model: a front end, a method's state, a judge and the class names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack

import jax
import numpy as np
from jaxtyping import PyTree

from jfault.data.facts import Facts
from jfault.data.read import Readable, read
from jfault.data.recording import Recording
from jfault.diagnosis import Diagnosis
from jfault.errors import StorageError, UsageError
from jfault.frontends import FrontEnd
from jfault.judges import Judge
from jfault.methods.base import History, Prediction, State
from jfault.ops.precision import full_precision, precision_of
from jfault.registry import register
from jfault.training import checkpoint
from jfault.training.checkpoint import PRETRAINED, PathLike

# Examples are predicted in batches of one shape, so that no length of file needs a new compilation.
BATCH_BYTES, MOST_ROWS, MOST_WINDOWS = 2**18, 256, 64

_compiled = jax.jit(lambda function, state, x: function(state, x), static_argnums=0)


@register("jfault.no-front-end")
class NoFrontEnd(FrontEnd):
    """Stands in a model that `jfault.fit` has trained on arrays."""

    def __call__(self, recording: Recording) -> np.ndarray:
        raise UsageError("this model was fitted to arrays and has no front end; call its predict on arrays like them")


@register("jfault.model")
@dataclass(frozen=True, eq=False)
class Model:
    """Diagnoses recordings. Made by `jfault.train` or `jfault.load`.

    Attributes:
        recipe_name: the algorithm that really ran, which is the one to cite.
        method: what the training was asked for. With the tuned recipe, a paper's name stands only for its situation.
        front_end: with what it learnt of the target.
        judge: turns predictions into a verdict.
        state: the method's arrays.
        classes: the names that go with the probabilities.
        info: plain values that describe the training: ``recipe``, ``seed``, ``settings``, and the ``reason`` for it.
        history: each metric of the training, such as ``"loss"``, at every step. It is NaN where a stage lacks it.
    """

    recipe_name: str
    method: str
    front_end: FrontEnd = field(repr=False)
    judge: Judge = field(repr=False)
    state: State = field(repr=False)
    classes: tuple[str, ...]
    info: dict[str, Any] = field(default_factory=dict, repr=False)
    history: History = field(default_factory=dict, repr=False)

    @cached_property
    def _on_device(self) -> State:
        with precision_of(self.state):
            return jax.device_put(self.state)

    def apply(self, function: Callable[..., PyTree], x: np.ndarray) -> PyTree:
        """``function(state, x)`` as NumPy arrays, for a pure function that treats the examples apart."""
        if not self.state.compiled:
            return jax.device_get(function(self.state, x))
        most = MOST_ROWS if self.front_end.per_row else MOST_WINDOWS
        size, parts = int(np.clip(BATCH_BYTES // x[0].nbytes, 1, most)), []
        with precision_of(self.state), full_precision():
            for start in range(0, len(x), size):
                batch = x[start : start + size]
                padding = [(0, size - len(batch))] + [(0, 0)] * (x.ndim - 1)
                parts.append(_compiled(function, self._on_device, np.pad(batch, padding, mode="edge")))
        return jax.tree.map(lambda *each: np.concatenate(each)[: len(x)], *parts)

    def predict(self, x: np.ndarray) -> Prediction:
        """Probabilities and novelty for examples made by the front end."""
        return self.apply(type(self.state).predict, x)

    def embed(self, data: Recording | PathLike | np.ndarray, **facts: Unpack[Facts]) -> np.ndarray:
        """The features by which the model compares examples: a row for each example of a recording, file or array."""
        x = data if isinstance(data, np.ndarray) else self.front_end(read(data, **facts))
        return self.apply(type(self.state).embed, x)

    def by_class(self, probabilities: np.ndarray) -> dict[str, float]:
        """One vector of probabilities, by class name."""
        return dict(zip(self.classes, map(float, probabilities), strict=True))

    def diagnose(self, recording: Readable, *, baseline: Sequence[Recording] = (), **facts: Unpack[Facts]) -> Diagnosis:
        """The verdict on one recording or file.

        Args:
            recording: a Recording, a DataFrame, or a path to read.
            baseline: healthy recordings of the same machine.
            facts: what `jfault.read` takes, such as ``rate``, ``rpm``, ``bearing`` and ``channel``.
        """
        recording = read(recording, **facts)
        diagnosis = self.judge(self, recording, baseline)
        evidence = diagnosis.evidence | {"notes": [*recording.notes, *diagnosis.evidence.get("notes", ())]}
        if "channel" not in evidence and (used := self.front_end.channel(recording)):
            evidence["channel"] = used
            if others := ", ".join(name for name in recording.channels if name != used):
                evidence["notes"].append(f"used the first channel, {used}; --channel chooses another ({others})")
        return replace(diagnosis, evidence=evidence)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model to a folder. An existing model is replaced only with ``overwrite``; anything else, never."""
        checkpoint.save(path, self, overwrite=overwrite)


def load(path: PathLike = "pretrained") -> Model:
    """Open a saved model, or by default the pretrained one that comes with jfault."""
    model = checkpoint.load(PRETRAINED if path == "pretrained" else path)
    if not isinstance(model, Model):
        raise StorageError(f"{path} is not a jfault model")
    return model
