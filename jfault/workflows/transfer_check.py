"""After a training: its result beside the no-transfer baseline, and any reasons to doubt it.

The check only looks. Where training used the target's labels, it scores other models, trained without a part of them.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from jfault import auto
from jfault.data import splits
from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.errors import InputError
from jfault.fitting import Training
from jfault.frontends.windows import Spectrum
from jfault.metrics import Evaluation
from jfault.model import Model
from jfault.workflows.evaluation import tally

T = TypeVar("T")

RESULT, BASELINE, START = "result", "no transfer", "start model"
KEPT = 0.7
MOST_RECORDINGS = 200
FAULTS_HIDDEN = 4
# A transfer is doubted below this balanced accuracy, or this far below a baseline...
LOW_SCORE, MARGIN = 0.7, 0.05
# ...or, with no labels, when this share of the target is unknown or gets another verdict from the baseline.
LARGE_SHARE = 1 / 3
# `ambiguity` is about 0.4 between loads or speeds of one public rig, and 0.8 or more between two rigs.
AMBIGUOUS = 0.7

# A recording, and the first of its rows that is scored.
Part = tuple[Recording, int]


@dataclass(frozen=True)
class TransferCheck:
    """What `check_transfer` found.

    Attributes:
        basis: what was measured, and on which data.
        figures: ``figures[measure][model]`` is a fraction. The models are ``"result"`` and, where there are such,
            ``"no transfer"`` and ``"start model"``.
        doubts: why the result looks unreliable; empty if nothing does.
    """

    basis: str
    figures: dict[str, dict[str, float]] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()


def hold_out(labelled: Sequence[Recording], per_row: bool, seed: int) -> tuple[list[Recording], list[Part]]:
    """What to train on and what to score: other recordings of each class, or else the end of its only one.

    A table is scored from the cut on but diagnosed whole, because its rows depend on those before them.
    """
    counts = Counter(r.label for r in labelled)
    kept, others = splits.by_recording([r for r in labelled if counts[r.label] > 1], KEPT, seed)
    scored = [(r, 0) for r in others]
    for recording in (r for r in labelled if counts[r.label] == 1):
        onset = recording.onset or 0
        at = onset + max(int(KEPT * (len(recording) - onset)), 1)
        if at == len(recording):
            raise InputError(f"{recording.name} has only one labelled row")
        kept.append(recording.cut(0, at))
        scored.append((recording, at) if per_row else (recording.cut(at, len(recording)), 0))
    return kept, scored


def _some(items: Sequence[T], most: int = MOST_RECORDINGS) -> list[T]:
    return [items[i] for i in np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)]


def _score(model: Model, parts: Sequence[Part]) -> Evaluation:
    return sum((tally(model, recording, first_row=row) for recording, row in _some(parts)), Evaluation({}))


def _again(training: Training, **changes: Sequence[Recording]) -> Training:
    """The same training, settings included, on other data."""
    request = training.request
    return auto.choose(replace(request, method=request.method or training.recipe.name, **changes))  # type: ignore[arg-type]


def _beside(model: Model, training: Training, run: Callable[[Training], Model]) -> dict[str, Model]:
    """A training's model, with those that it should beat."""
    baseline, start = training.without_transfer(), training.request.init
    models = {RESULT: model} | ({BASELINE: run(baseline)} if baseline else {})
    wanted = {r.label for r in (*training.request.source, *training.request.target)} - {None}
    return models | ({START: start} if start and wanted <= set(start.classes) else {})


def _with_labels(models: Mapping[str, Model], parts: Sequence[Part], where: str) -> TransferCheck:
    evaluations = {name: _score(model, parts) for name, model in models.items()}
    result = evaluations[RESULT]
    scores = {name: evaluation.balanced_accuracy for name, evaluation in evaluations.items()}
    figures = {"balanced accuracy": scores}
    for label in result.confusion:
        figures[f"recall of {label}"] = {name: evaluation.recall[label] for name, evaluation in evaluations.items()}
    rivals = {BASELINE: "the model without transfer", START: "the model that it started from"}
    doubts = [f"it scores below {rivals[name]}" for name in scores if scores[name] > scores[RESULT] + MARGIN]
    if scores[RESULT] < LOW_SCORE:
        doubts.append(f"its balanced accuracy is only {scores[RESULT]:.0%}")
    return TransferCheck(f"Scored on {sum(result.counts.values())} {result.unit} {where}.", figures, tuple(doubts))


def ambiguity(source: Sequence[Recording], target: Sequence[Recording]) -> float:
    """How near a typical target spectrum is to the nearest source class, as a share of its distance to the next.

    Near 1 the source says nothing about the target, however sure of itself a network trained on it may be.
    """
    front_end = Spectrum(most=32).fit(source, target)
    known, new = (np.array([front_end(recording).mean(0) for recording in part]) for part in (source, target))
    labels = np.array([recording.label for recording in source])
    distances = np.array([np.linalg.norm(known - spectrum, axis=1) for spectrum in new])
    nearest = np.sort([distances[:, labels == label].min(1) for label in set(labels)], axis=0)
    return float(np.median(nearest[0] / np.maximum(nearest[1], 1e-9))) if len(nearest) > 1 else 0.0


def _without_labels(models: Mapping[str, Model], training: Training, why: str) -> TransferCheck:
    model, source, target = models[RESULT], training.request.source, _some(training.request.target)
    verdicts = {}
    for name, each in models.items():
        diagnoses = (each.diagnose(recording) for recording in target)
        verdicts[name] = np.array([verdict for d in diagnoses for verdict in d.rows or [d.verdict]], dtype=object)
    given = verdicts[RESULT]
    figures = {
        f"share called {verdict}": {name: float((found == verdict).mean()) for name, found in verdicts.items()}
        for verdict in (*model.classes, UNKNOWN)
        if any((found == verdict).any() for found in verdicts.values())
    }
    figures["same verdict as the result"] = {name: float((found == given).mean()) for name, found in verdicts.items()}

    doubts = []
    if (share := (given == UNKNOWN).mean()) > LARGE_SHARE:
        doubts.append(f"it calls {share:.0%} of the target unknown")
    if BASELINE in models and (share := (verdicts[BASELINE] != given).mean()) > LARGE_SHARE:
        doubts.append(f"{share:.0%} of its verdicts rest on the transfer alone, and no label confirms them")
    if len(target) >= 4 and len(set(given)) == 1 and given[0] not in (NORMAL, UNKNOWN):
        doubts.append(f"it calls the whole target {given[0]}")
    # A table's front end is scaled for the target, and so does not suit the source.
    labelled = [r for r in source if r.label is not None and not model.front_end.per_row]
    if labelled and (score := _score(model, [(r, 0) for r in labelled]).balanced_accuracy) < LOW_SCORE:
        doubts.append(f"it scores only {score:.0%} on the source that it learnt from")
    with suppress(InputError):  # A recording can be long enough for the model and too short for a spectrum.
        if labelled and not model.judge.between_machines and ambiguity(_some(labelled), target) > AMBIGUOUS:
            doubts.append(
                "the target's spectra resemble no class of the source, as is usual between two machines "
                "(with the speed and the bearing of both, the orders front end can compare them)"
            )
    unit = "rows" if model.front_end.per_row else "recordings"
    basis = f"{why}, so these figures on its {len(given)} {unit} can show a failure but cannot prove a success."
    return TransferCheck(basis, figures, tuple(doubts))


def _by_description(training: Training, model: Model, run: Callable[[Training], Model]) -> TransferCheck:
    """There is no example of the faults that such a model is for, so seen faults stand in, one at a time."""
    source, recalls = training.request.source, {}
    faults = [model.classes[i] for i in np.flatnonzero(training.problem.attributes.teachers)]
    for fault in _some(faults, FAULTS_HIDDEN) if source else ():
        with suppress(InputError):  # The faults that are left may teach nothing.
            trial = run(_again(training, source=[r for r in source if r.label != fault]))
            recalls[fault] = _score(trial, [(r, r.onset or 0) for r in source if r.label == fault]).recall[fault]
    if not recalls:
        return TransferCheck("Not checked: that needs the examples of three or more described faults.")
    score = float(np.mean(list(recalls.values())))
    figures = {"balanced accuracy": score} | {f"recall of {fault}": recall for fault, recall in recalls.items()}
    return TransferCheck(
        f"Scored on {len(recalls)} seen faults, each in turn with its examples hidden and only its description left. "
        "With no transfer, a model could never name them.",
        {measure: {RESULT: value} for measure, value in figures.items()},
        (f"from a description alone it names a fault only {score:.0%} of the time",) if score < LOW_SCORE else (),
    )


def _on_target(training: Training, model: Model, run: Callable[[Training], Model]) -> TransferCheck:
    target = training.request.target
    labelled = [r for r in target if r.label is not None]
    if not labelled or (model.front_end.per_row and {r.label for r in labelled} == {NORMAL}):
        why = "The target has no labelled faults" if labelled else "The target has no labels"
    elif not training.recipe.method.uses_target_labels:
        where = "of the target; training saw them, but not their labels"
        return _with_labels(_beside(model, training, run), [(r, 0) for r in labelled], where)
    else:
        try:
            kept, parts = hold_out(labelled, model.front_end.per_row, model.info["seed"])
            trial = _again(training, target=[*kept, *(r for r in target if r.label is None)])
            where = "held out from the target, with models trained on the rest"
            if len(kept) + len(parts) > len(labelled):
                where += ". A class with one file is split by time, which flatters the scores"
            return _with_labels(_beside(run(trial), trial, run), parts, where)
        except InputError as error:
            why = f"The target is too small to hold a part out ({error})"
    return _without_labels(_beside(model, training, run), training, why)


def check_transfer(training: Training, model: Model, *, progress: bool = True) -> TransferCheck:
    """Compare the model that a training gave with the no-transfer baseline. This costs a few more trainings.

    Args:
        training: from `jfault.prepare`.
        model: what ``training.run`` returned. It is not changed.
        progress: whether to show a bar on a terminal.
    """
    run = partial(Training.run, seed=model.info["seed"], progress=progress)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # The training has given the same ones.
        if training.recipe.method.uses_attributes:
            return _by_description(training, model, run)
        if not training.request.target:
            return TransferCheck("There is no target, so no transfer was checked; jfault evaluate scores the model.")
        found = _on_target(training, model, run)
    if baseline := training.without_transfer():
        alone = "target" if len(baseline.problem.target.x) else "source"
        found = replace(found, basis=f"{found.basis} No transfer is the same method on the {alone} alone.")
    return found
