"""A model's score on labelled data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from jfault.data import sources
from jfault.data.facts import Facts
from jfault.data.recording import NORMAL, Recording
from jfault.diagnosis import BAD_DATA, STOPPED, Failure
from jfault.errors import InputError, warn
from jfault.metrics import Evaluation
from jfault.progress import progress_bar
from jfault.workflows.batch import over_files

if TYPE_CHECKING:
    from jfault.model import Model


def tally(model: Model, recording: Recording, baseline: Sequence[Recording] = (), first_row: int = 0) -> Evaluation:
    """The score on one labelled recording: of one verdict, or of one for each row of a table from ``first_row`` on."""
    label = str(recording.label)
    if label not in model.classes:
        label = next((name for name in model.classes if name.casefold() == label.casefold()), label)
    part = model.front_end.labelled_part(recording.replace(label=label))
    diagnosis = model.diagnose(part, baseline=baseline)
    verdicts = diagnosis.rows or [diagnosis.verdict]
    pairs = list(zip(map(str, part.labels(len(verdicts))), verdicts, strict=True))
    # A healthy plant that stands still is neither rightly nor wrongly judged.
    pairs = [pair for pair in pairs[first_row:] if pair not in ((NORMAL, STOPPED), (NORMAL, BAD_DATA))]
    return Evaluation.of(pairs, "rows" if diagnosis.rows else "recordings")


def evaluate(
    model: Model,
    data: sources.Data,
    *,
    baseline: Sequence[Recording] = (),
    progress: bool = True,
    **facts: Unpack[Facts],
) -> Evaluation:
    """Score a model: one verdict for each vibration recording, or for each row of a table.

    The rows of a table before its onset and after its end count as normal. Unlabelled files are left out, with a
    warning.

    Args:
        model: the model.
        data: a manifest, a folder with one subfolder for each class, or a sequence of labelled Recordings.
        baseline: healthy recordings of the same machine.
        progress: whether to show a bar on a terminal.
        facts: what `jfault.read` takes, for every file.
    """
    entries = sources.one_event_each(sources.entries(data, **facts))
    labelled = [entry for entry in entries if entry.label is not None]
    if not labelled:
        raise InputError(
            "no recording has a label; give a manifest with a label column, or a folder with one subfolder per class"
        )
    if len(labelled) < len(entries):
        warn(f"{len(entries) - len(labelled)} of {len(entries)} files have no label; left out")
    evaluation = Evaluation({})
    with progress_bar("evaluating", len(labelled), progress) as tick:
        for outcome in over_files(lambda recording: tally(model, recording, baseline), labelled):
            evaluation += Evaluation({}, failures=(outcome,)) if isinstance(outcome, Failure) else outcome
            tick(1)
    if not evaluation.confusion:
        if not evaluation.failures:
            raise InputError("there is no row to score: the plant was stopped, or its record had failed, throughout")
        first = evaluation.failures[0]
        raise InputError(f"none of the {len(labelled)} files could be diagnosed; {first.path}: {first.error}")
    if foreign := [label for label in evaluation.confusion if label not in model.classes]:
        warn(f"the model has no class {', '.join(foreign)}, so those count as wrong; it has {', '.join(model.classes)}")
    return evaluation
