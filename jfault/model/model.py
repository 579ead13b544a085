"""A trained model: a front end, a method's state and the class names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import jax
import numpy as np

from jfault.data.recording import Recording
from jfault.errors import StorageError
from jfault.frontends import FrontEnd
from jfault.methods.base import Prediction
from jfault.model.diagnosis import Diagnosis
from jfault.training import checkpoint
from jfault.training.checkpoint import PRETRAINED, PathLike
from jfault.training.loop import precision_of

# Examples are predicted in batches of one shape, so that no length of file needs a new compilation.
BATCH_BYTES = 2**18

_predict = jax.jit(lambda state, x: state.predict(x))


@dataclass(frozen=True, eq=False)
class Model:
    """Diagnoses recordings. Made by `jfault.train` or `jfault.load`.

    Attributes:
        method: the name of the method that trained it.
        front_end: with what it learnt of the target.
        state: the method's arrays.
        classes: the names that go with the probabilities.
        info: plain values that describe the training: recipe, seed and settings.
    """

    method: str
    front_end: FrontEnd = field(repr=False)
    state: Any = field(repr=False)
    classes: tuple[str, ...]
    info: dict[str, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def _on_device(self) -> Any:
        with precision_of(self.state):
            return jax.device_put(self.state)

    def predict(self, x: np.ndarray) -> Prediction:
        """Probabilities and novelty, as NumPy arrays, for examples made by the front end."""
        size = int(np.clip(BATCH_BYTES // x[0].nbytes, 1, 256))
        parts = []
        with precision_of(self.state):
            for start in range(0, len(x), size):
                batch = x[start : start + size]
                padding = [(0, size - len(batch))] + [(0, 0)] * (x.ndim - 1)
                parts.append(_predict(self._on_device, np.pad(batch, padding, mode="edge")))
        return Prediction(*(np.concatenate(part)[: len(x)] for part in zip(*parts, strict=True)))

    def by_class(self, probabilities: np.ndarray) -> dict[str, float]:
        """One vector of probabilities, by class name."""
        return dict(zip(self.classes, map(float, probabilities), strict=True))

    def explain(self, x: np.ndarray, verdict: int) -> dict[str, Any]:
        """The method's own evidence that these examples are of that class, if it has any."""
        return self.state.explain(x, verdict) if hasattr(self.state, "explain") else {}

    def diagnose(
        self, recording: Recording | PathLike, *, baseline: Sequence[Recording] = (), **facts: Any
    ) -> Diagnosis:
        """The verdict on one recording or file.

        Args:
            recording: a Recording, or a path to read.
            baseline: healthy recordings of the same machine.
            facts: what `jfault.read` takes: ``rate``, ``rpm``, ``bearing``, ``geometry``, ``orders``, ``channel``.
        """
        from jfault.data.read import read

        if facts or not isinstance(recording, Recording):
            recording = read(recording, **facts)
        rule = "rows" if self.front_end.per_row else "bearing" if self.front_end.name == "orders" else "windows"
        diagnosis = import_module(f"jfault.model.verdict_{rule}").diagnose(self, recording, baseline)
        evidence = diagnosis.evidence | {"notes": [*recording.notes, *diagnosis.evidence.get("notes", ())]}
        if not self.front_end.per_row:
            evidence["channel"], *others = recording.channels
            if others:
                evidence["notes"].append(
                    f"used the first channel, {recording.channels[0]}; --channel chooses another ({', '.join(others)})"
                )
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
