"""The label-free score of an adapted network: how far it agrees with matching, which shares none of its mistakes.

A network's own confidence cannot tell a good alignment from one that has swapped two classes.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from jfault.data.recording import Recording
from jfault.errors import InputError
from jfault.examples import pose
from jfault.frontends.fingerprint import Fingerprint
from jfault.methods.base import Prediction
from jfault.methods.matching.method import Matching
from jfault.methods.matching.state import Matches


def opinion(source: Sequence[Recording], target: Sequence[Recording], classes: Sequence[str]) -> np.ndarray | None:
    """Matching's probability of each class for each recording of the target; None if it can name none of them."""
    try:
        _, problem = pose(Fingerprint(), source, [r.replace(label=None, onset=None) for r in target], classes)
        method, prepared = Matching().prepare(problem)
    except InputError:  # They are too short for a fingerprint, or have no rate, or the source has one class.
        return None
    state = cast(Matches, method.run(prepared, 0, None, False)[0])
    probabilities, novelty = map(np.asarray, state.predict(problem.target.by_recording(problem.target.x)))
    return probabilities[:, : len(classes)] if (novelty <= 1).any() else None


def agreement(opinion: np.ndarray, prediction: Prediction, recordings: np.ndarray) -> float:
    """The accuracy of the examples' verdicts that is to be expected if the opinion is right. ``unknown`` is wrong."""
    verdicts = prediction.verdicts
    credit = np.where(verdicts < 0, 0, opinion[recordings, verdicts])
    return float(np.mean(np.bincount(recordings, credit) / np.bincount(recordings)))
