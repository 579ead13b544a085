"""Scores between machines: a verdict for each 2-second clip, then balanced accuracy with `unknown` as wrong."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.report.results import Results

CLIP_SECONDS = 2.0
RACE = (NORMAL, "inner", "outer")
FRACTIONS = ("accuracy", "race_accuracy", "false_alarms")

Score = dict[str, Any]


def clips(recordings: Sequence[Recording]) -> list[Recording]:
    """Consecutive whole clips. Each keeps the name of its recording."""
    cut = []
    for recording in recordings:
        length = round(CLIP_SECONDS * recording.need("rate"))
        cut += [recording.cut(start, start + length) for start in range(0, len(recording) - length + 1, length)]
    return cut


def with_noise(recording: Recording, ratio_db: float, rng: np.random.Generator) -> Recording:
    """With white noise added, at that ratio of the recording's own power to the noise's."""
    x = recording.signal()
    return recording.replace(samples=x + x.std() * 10 ** (-ratio_db / 20) * rng.standard_normal(len(x)), channels=())


def score(tested: Sequence[Recording], verdict: Callable[[Recording], str]) -> Score:
    """The three fractions for one seed, with ``counts[label][verdict]``."""
    counts: dict[str, Counter[str]] = {}
    for clip in tested:
        counts.setdefault(str(clip.label), Counter())[verdict(clip)] += 1
    recall = {label: given[label] / given.total() for label, given in counts.items()}
    healthy = counts.get(NORMAL, Counter())
    return {
        "accuracy": float(np.mean(list(recall.values()))),
        "race_accuracy": float(np.mean([recall[label] for label in RACE if label in recall])),
        "false_alarms": (healthy.total() - healthy[NORMAL] - healthy[UNKNOWN]) / max(healthy.total(), 1),
        "counts": counts,
    }


def figures(scores: Sequence[Score]) -> dict[str, Any]:
    """What `Results.add` takes: each fraction as a list over the seeds, and the counts summed over them."""
    counts: dict[str, Counter[str]] = {}
    for one in scores:
        for label, given in one["counts"].items():
            counts.setdefault(label, Counter()).update(given)
    recall = {label: (given[label], given.total()) for label, given in sorted(counts.items())}
    return {name: [one[name] for one in scores] for name in FRACTIONS} | {"recall": recall, "counts": counts}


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
