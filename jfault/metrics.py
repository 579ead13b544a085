"""The one scorer: verdicts counted against labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jfault.data.recording import NORMAL, UNKNOWN
from jfault.diagnosis import BAD_DATA, STOPPED, Failure


@dataclass(frozen=True)
class Evaluation:
    """Verdicts counted against labels. ``unknown`` is never right. Evaluations can be added.

    Attributes:
        confusion: ``confusion[label][verdict]`` is a count.
        unit: what is counted, such as ``"recordings"`` of vibration or ``"rows"`` of process tables.
        failures: the files that could not be diagnosed, which are in no count.
    """

    confusion: dict[str, dict[str, int]]
    unit: str = "examples"
    failures: tuple[Failure, ...] = ()

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]] | Counter[tuple[str, str]], unit: str = "examples") -> Evaluation:
        """From pairs of label and verdict.

        >>> Evaluation.of([("normal", "normal"), ("inner", "inner"), ("inner", "unknown")]).balanced_accuracy
        0.75
        """
        confusion: dict[str, dict[str, int]] = {}
        counts = Counter(pairs)
        for label, verdict in sorted(counts, key=lambda pair: [(n != NORMAL, n == UNKNOWN, n) for n in pair]):
            confusion.setdefault(label, {})[verdict] = counts[label, verdict]
        return cls(confusion, unit)

    @classmethod
    def of_numbers(cls, labels: np.ndarray, verdicts: np.ndarray, classes: Sequence[str]) -> Evaluation:
        """From class numbers, among which a verdict of -1 is ``unknown``."""
        names = np.array([*classes, UNKNOWN], object)
        return cls.of(zip(names[labels], names[verdicts], strict=True))

    def __add__(self, other: Evaluation) -> Evaluation:
        a, b = (Counter({(k, v): n for k in e.confusion for v, n in e.confusion[k].items()}) for e in (self, other))
        return replace(self.of(a + b, (other if b else self).unit), failures=self.failures + other.failures)

    def only(self, labels: Iterable[str]) -> Evaluation:
        """The part that has those labels."""
        wanted = set(labels)
        return replace(self, confusion={label: given for label, given in self.confusion.items() if label in wanted})

    def share(self, verdict: str) -> float:
        """The share of all verdicts that are this one."""
        return sum(given.get(verdict, 0) for given in self.confusion.values()) / sum(self.counts.values())

    @property
    def counts(self) -> dict[str, int]:
        """How many there are of each label."""
        return {label: sum(given.values()) for label, given in self.confusion.items()}

    @property
    def right(self) -> dict[str, int]:
        """How many of each label got it as their verdict."""
        return {label: given.get(label, 0) * (label != UNKNOWN) for label, given in self.confusion.items()}

    @property
    def recall(self) -> dict[str, float]:
        """The share of each label that got it as its verdict."""
        return {label: self.right[label] / count for label, count in self.counts.items()}

    @property
    def precision(self) -> dict[str, float]:
        """For each label, the share of its verdicts that are right; 0 if it was never the verdict."""
        given = {label: sum(row.get(label, 0) for row in self.confusion.values()) for label in self.confusion}
        return {label: right / max(given[label], 1) for label, right in self.right.items()}

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall over the labels."""
        return sum(self.recall.values()) / len(self.confusion)

    @property
    def accuracy(self) -> float:
        """The share of all verdicts that are right."""
        return sum(self.right.values()) / sum(self.counts.values())

    @property
    def false_alarms(self) -> float | None:
        """The share of the healthy that raised an alarm; None if nothing is labelled healthy.

        For a table's rows ``unknown`` is an alarm too. For a recording only a named fault is.
        """
        return self._alarms([NORMAL])

    @property
    def detected(self) -> float | None:
        """The share of the faulty that raised an alarm, by any name; None if nothing is labelled faulty."""
        return self._alarms(self.confusion.keys() - {NORMAL})

    def _alarms(self, labels: Iterable[str]) -> float | None:
        quiet = (NORMAL, STOPPED, BAD_DATA) + (UNKNOWN,) * (self.unit != "rows")
        counts = [item for given in self.only(labels).confusion.values() for item in given.items()]
        return sum(n for verdict, n in counts if verdict not in quiet) / sum(n for _, n in counts) if counts else None

    def as_json(self) -> dict[str, object]:
        """The object that ``jfault evaluate --json`` prints."""
        names = ("balanced_accuracy", "accuracy", "false_alarms", "detected", "recall", "counts", "confusion", "unit")
        return {name: getattr(self, name) for name in names} | {"failures": [f.as_json() for f in self.failures]}
