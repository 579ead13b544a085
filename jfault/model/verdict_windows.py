"""From the windows of a vibration recording to one verdict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jfault.data.recording import UNKNOWN, Recording
from jfault.errors import InputError
from jfault.model.diagnosis import Diagnosis

if TYPE_CHECKING:
    from jfault.model.model import Model


def diagnose(model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
    """The class with the highest mean probability, or ``unknown`` when most windows lie outside every class."""
    if baseline:
        raise InputError(f"a model on the {model.front_end.name} front end cannot use a baseline; leave out --baseline")
    x = model.front_end(recording)
    probabilities, novelty = model.predict(x)
    mean = probabilities.mean(0, dtype=np.float64)
    best = int(mean.argmax())
    votes = int((probabilities.argmax(1) == best).sum())
    novel = float(np.median(novelty))
    if novel > 1:
        verdict = UNKNOWN
        reason = (
            f"{(novelty > 1).sum()} of {len(x)} windows are unlike every class; the nearest is {model.classes[best]}"
        )
    else:
        verdict, reason = model.classes[best], f"{votes} of {len(x)} windows are most like {model.classes[best]}"
    evidence = {"reason": reason, "windows": len(x), "agreement": votes / len(x), "novelty": novel}
    return Diagnosis(recording.name, verdict, model.by_class(mean), evidence | model.explain(x, best))
