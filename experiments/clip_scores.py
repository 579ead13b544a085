"""Scores between machines: a verdict for each 2-second clip, then balanced accuracy with `unknown` as wrong."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from results import Results

from jfault import Evaluation
from jfault.data import splits
from jfault.data.recording import NORMAL, Recording

CLIP_SECONDS = 2.0
RACE = (NORMAL, "inner", "outer")
FRACTIONS = ("accuracy", "race_accuracy", "false_alarms")


def clips(recordings: Sequence[Recording]) -> list[Recording]:
    """Consecutive whole clips. Each keeps the name of its recording."""
    return [clip for recording in recordings for clip in splits.clips(recording, CLIP_SECONDS)]


def with_noise(recording: Recording, ratio_db: float, rng: np.random.Generator) -> Recording:
    """With white noise added, at that ratio of the recording's own power to the noise's."""
    x = recording.signal()
    return recording.replace(samples=x + x.std() * 10 ** (-ratio_db / 20) * rng.standard_normal(len(x)), channels=())


def score(tested: Sequence[Recording], verdict: Callable[[Recording], str]) -> Evaluation:
    """Each clip's verdict against its label."""
    return Evaluation.of(((str(clip.label), verdict(clip)) for clip in tested), "clips")


def figures(scores: Sequence[Evaluation]) -> dict[str, Any]:
    """What `Results.add` takes: each fraction as a list over the seeds, and the counts summed over them."""
    total = sum(scores, Evaluation({}))
    return {
        "accuracy": [one.balanced_accuracy for one in scores],
        "race_accuracy": [one.only(RACE).balanced_accuracy for one in scores],
        "false_alarms": [one.false_alarms or 0.0 for one in scores],
        "recall": {label: (total.right[label], count) for label, count in total.counts.items()},
        "counts": total.confusion,
    }


def show(results: Results) -> None:
    """Print the rows, then for each kind of task and each method the mean over its tasks."""
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in results.rows:
        if all(name in row for name in FRACTIONS):
            groups.setdefault((row["task"].split("/")[0], row["method"]), []).append(row)
    means = [
        {"task": f"{kind}: mean of {len(rows)}", "method": method}
        | {name: float(np.mean([np.mean(row[name]) for row in rows])) for name in FRACTIONS}
        for (kind, method), rows in groups.items()
    ]
    if means:
        results.extra["means"] = means
    table = Results(results.out, results.settings, results.simulated, [*results.rows, *means])
    table.show((*FRACTIONS, "recall"), recall=lambda by: " ".join(f"{name} {a}/{b}" for name, (a, b) in by.items()))
