"""How ``bncnn_tep.py`` scores predictions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jfault import Domain, Evaluation, Prediction
from jfault.data.recording import NORMAL

# A fault is detected at the last of this many alarms in a row.
CONSECUTIVE = 3


def classification(score: Evaluation) -> dict[str, float]:
    """The paper's four figures. The last three are means over the classes."""
    precision, recall = (np.array(list(each.values())) for each in (score.precision, score.recall))
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return {"accuracy": score.accuracy, "precision": precision.mean(), "recall": recall.mean(), "f1": f1.mean()}


def among_faults(test: Domain, prediction: Prediction, classes: Sequence[str]) -> Evaluation:
    """The faulty rows, each given to its most likely class other than the first, which is normal."""
    return Evaluation.of_numbers(test.y, 1 + prediction.probabilities[:, 1:].argmax(1), classes).only(classes[1:])


def delay(alarms: np.ndarray) -> float:
    """Rows from the onset to the detection, or infinity."""
    lasting = np.flatnonzero(np.convolve(alarms, np.ones(CONSECUTIVE))[: len(alarms)] == CONSECUTIVE)
    return float(lasting[0]) if len(lasting) else np.inf


def monitoring(test: Domain, prediction: Prediction, classes: Sequence[str]) -> dict[str, float]:
    """Scores on whole runs, each fault counting equally.

    ``accuracy`` is the choice among the faults on faulty rows. ``verdict_accuracy`` takes the row's verdict as a user
    gets it, so ``normal`` and ``unknown`` are errors too. ``delay`` is the median over the runs.
    """
    faulty, verdicts = test.y > 0, prediction.verdicts
    score = Evaluation.of_numbers(test.y, verdicts, classes)
    delays = [delay(verdicts[faulty & (test.group == run)] != 0) for run in np.unique(test.group[faulty])]
    return {
        "accuracy": among_faults(test, prediction, classes).balanced_accuracy,
        "verdict_accuracy": score.only(classes[1:]).balanced_accuracy,
        "detection_rate": 1 - float(np.mean([score.only([fault]).share(NORMAL) for fault in classes[1:]])),
        "false_alarm_rate": 1 - score.recall[NORMAL],
        "delay": float(np.median(np.minimum(delays, faulty.sum()))),
    }
