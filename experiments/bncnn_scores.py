"""How ``bncnn_tep.py`` scores predictions."""

from __future__ import annotations

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from jfault.methods.base import Domain

# A fault is detected at the last of this many alarms in a row.
CONSECUTIVE = 3


def classification(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """The paper's four figures. The last three are means over the classes."""
    precision, recall, f1, _ = precision_recall_fscore_support(truth, predicted, average="macro", zero_division=0)
    return {"accuracy": float((truth == predicted).mean()), "precision": precision, "recall": recall, "f1": f1}


def which_fault(probabilities: np.ndarray) -> np.ndarray:
    """The most likely class other than the first, which is normal."""
    return 1 + probabilities[:, 1:].argmax(1)


def delay(alarms: np.ndarray) -> float:
    """Rows from the onset to the detection, or infinity."""
    lasting = np.flatnonzero(np.convolve(alarms, np.ones(CONSECUTIVE))[: len(alarms)] == CONSECUTIVE)
    return float(lasting[0]) if len(lasting) else np.inf


def monitoring(test: Domain, probabilities: np.ndarray, novel: np.ndarray) -> dict[str, float]:
    """Scores on whole runs, each fault counting equally.

    ``accuracy`` is the choice among the faults on faulty rows. ``verdict_accuracy`` takes the row's verdict as a user
    gets it, so ``normal`` and ``unknown`` are errors too. ``delay`` is the median over the runs.
    """
    faulty, verdicts = test.y > 0, np.where(novel, -1, probabilities.argmax(1))

    def balanced(hits: np.ndarray) -> float:
        return float(np.mean([hits[test.y == label].mean() for label in np.unique(test.y[faulty])]))

    delays = [delay(verdicts[faulty & (test.group == run)] != 0) for run in np.unique(test.group[faulty])]
    return {
        "accuracy": balanced(which_fault(probabilities) == test.y),
        "verdict_accuracy": balanced(verdicts == test.y),
        "detection_rate": balanced(verdicts != 0),
        "false_alarm_rate": float((verdicts[~faulty] != 0).mean()),
        "delay": float(np.median(np.minimum(delays, faulty.sum()))),
    }
