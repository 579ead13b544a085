"""A model's score on labelled data."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from jfault.data import sources
from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.errors import InputError
from jfault.model.batch import Failure, over_files
from jfault.progress import progress_bar

if TYPE_CHECKING:
    from jfault.model.model import Model


@dataclass(frozen=True)
class Evaluation:
    """Verdicts counted against labels. ``unknown`` is never right.

    Attributes:
        confusion: ``confusion[label][verdict]`` is a count.
        unit: what is counted: ``"recordings"`` of vibration, or ``"rows"`` of process tables.
        failures: the files that could not be diagnosed, which are in no count.
    """

    confusion: dict[str, dict[str, int]]
    unit: str
    failures: tuple[Failure, ...] = ()

    @classmethod
    def of(cls, model: Model, outcomes: Iterable[Counter[tuple[str, str]] | Failure]) -> Evaluation:
        """Add up the results of `tally`."""
        pairs: Counter[tuple[str, str]] = Counter()
        failures = []
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                failures.append(outcome)
            else:
                pairs.update(outcome)
        labels = sorted({label for label, _ in pairs}, key=lambda label: (label != NORMAL, label))
        order = dict.fromkeys((NORMAL, *model.classes, UNKNOWN))
        confusion = {label: {v: pairs[label, v] for v in order if pairs[label, v]} for label in labels}
        return cls(confusion, "rows" if model.front_end.per_row else "recordings", tuple(failures))

    @property
    def counts(self) -> dict[str, int]:
        """How many there are of each label."""
        return {label: sum(verdicts.values()) for label, verdicts in self.confusion.items()}

    @property
    def recall(self) -> dict[str, float]:
        """The share of each label that got it as its verdict."""
        right = {label: verdicts.get(label, 0) * (label != UNKNOWN) for label, verdicts in self.confusion.items()}
        return {label: right[label] / count for label, count in self.counts.items()}

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall over the labels."""
        return sum(self.recall.values()) / len(self.confusion)

    @property
    def accuracy(self) -> float:
        """The share of all verdicts that are right."""
        counts = self.counts
        return sum(recall * counts[label] for label, recall in self.recall.items()) / sum(counts.values())

    @property
    def false_alarms(self) -> float | None:
        """The share of the healthy that was given a named fault; None if nothing is labelled healthy."""
        healthy = self.confusion.get(NORMAL)
        return (
            sum(n for v, n in healthy.items() if v not in (NORMAL, UNKNOWN)) / self.counts[NORMAL] if healthy else None
        )

    def as_json(self) -> dict[str, Any]:
        """The object that ``jfault evaluate --json`` prints."""
        names = ("balanced_accuracy", "accuracy", "false_alarms", "recall", "counts", "confusion", "unit")
        return {name: getattr(self, name) for name in names} | {"failures": [f.as_json() for f in self.failures]}


def tally(
    model: Model, recording: Recording, baseline: Sequence[Recording] = (), first_row: int = 0
) -> Counter[tuple[str, str]]:
    """A labelled recording's pairs of label and verdict: one, or one for each row of a table from ``first_row`` on."""
    label, onset = str(recording.label), recording.onset or 0
    if label not in model.classes:
        label = next((name for name in model.classes if name.casefold() == label.casefold()), label)
    if not model.front_end.per_row:
        faulty = recording.cut(onset, len(recording)) if onset else recording
        return Counter([(label, model.diagnose(faulty, baseline=baseline).verdict)])
    rows = model.diagnose(recording, baseline=baseline).rows or []
    return Counter((NORMAL if row < onset else label, rows[row]) for row in range(first_row, len(rows)))


def evaluate(
    model: Model, data: Any, *, baseline: Sequence[Recording] = (), progress: bool = True, **facts: Any
) -> Evaluation:
    """Score a model: one verdict for each vibration recording, or for each row of a table.

    The rows of a table before its onset count as normal. Unlabelled files are left out, with a warning.

    Args:
        model: the model.
        data: a manifest, a folder with one subfolder for each class, or a sequence of labelled Recordings.
        baseline: healthy recordings of the same machine.
        progress: whether to show a bar on a terminal.
        facts: what `jfault.read` takes, for every file.
    """
    entries = sources.entries(data, **facts)
    labelled = [entry for entry in entries if entry.label is not None]
    if not labelled:
        raise InputError(
            "no recording has a label; give a manifest with a label column, or a folder with one subfolder per class"
        )
    if len(labelled) < len(entries):
        warnings.warn(f"{len(entries) - len(labelled)} of {len(entries)} files have no label; left out", stacklevel=2)
    outcomes = []
    with progress_bar("evaluating", len(labelled), progress) as tick:
        for outcome in over_files(lambda recording: tally(model, recording, baseline), labelled):
            outcomes.append(outcome)
            tick(1)
    evaluation = Evaluation.of(model, outcomes)
    if not evaluation.confusion:
        first = evaluation.failures[0]
        raise InputError(f"none of the {len(labelled)} files could be diagnosed; {first.path}: {first.error}")
    if foreign := [label for label in evaluation.confusion if label not in model.classes]:
        warnings.warn(
            f"the model has no class {', '.join(foreign)}, so those count as wrong; it has {', '.join(model.classes)}",
            stacklevel=2,
        )
    return evaluation
