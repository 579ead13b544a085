"""A judge turns a recording and a model's predictions on it into a verdict. Here are the base and the plainest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from jfault.data.recording import UNKNOWN, Recording
from jfault.diagnosis import WATCH, Diagnosis, of_class
from jfault.errors import InputError
from jfault.registry import register

if TYPE_CHECKING:
    from jfault.model import Model


class Judge:
    """The base of all judges. A subclass is a frozen dataclass, whose fields are saved with the model."""

    between_machines: ClassVar[bool] = False
    """Whether what it looks at means the same on every machine."""

    def __call__(self, model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
        """The diagnosis. ``baseline`` holds healthy recordings of the same machine, and may be empty."""
        raise NotImplementedError


@register("jfault.window-judge")
@dataclass(frozen=True)
class WindowJudge(Judge):
    """The class with the highest mean probability, or ``unknown`` when most windows lie outside every class.

    A fault is an alert, or only to be watched if the state's `State.explain` gives ``faint`` as true.
    """

    def __call__(self, model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
        if baseline:
            raise InputError(f"the {model.front_end.name} front end cannot use a baseline; leave out --baseline")
        x = model.front_end(recording)
        probabilities, novelty = model.predict(x)
        mean = probabilities.mean(0, dtype=np.float64)
        best, novel = int(mean.argmax()), float(np.median(novelty))
        votes, name = int((probabilities.argmax(1) == best).sum()), model.classes[best]
        verdict, reason = name, f"{votes} of {len(x)} windows are most like {name}"
        if novel > 1:
            verdict = UNKNOWN
            reason = f"{(novelty > 1).sum()} of {len(x)} windows are unlike every class; the nearest is {name}"
        evidence = {"reason": reason, "windows": len(x), "agreement": votes / len(x), "novelty": novel}
        evidence |= model.state.explain(x, best)
        if evidence.get("faint") and verdict != UNKNOWN:
            evidence["reason"] = reason = f"{reason}, but a healthy machine could look much the same"
            action = "Measure again. Labelled healthy recordings from this speed and load would settle it."
            finding = of_class(name, reason)
            finding["status"], finding["action"] = WATCH, action
            return Diagnosis(recording.name, verdict, model.by_class(mean), evidence, findings=[finding])
        return Diagnosis(recording.name, verdict, model.by_class(mean), evidence)
