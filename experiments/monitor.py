"""The monitor, trained on normal data alone with its default settings, beside PCA's T2 and Q.

Tasks:
  skab                  SKAB's own protocol: the first 400 rows of each of 34 runs train, and the rest are pooled
  tep/classic           Tennessee Eastman: d00 trains; the 21 faulty test runs and d00_te are scored
  tep/shutdown          the same, with a tenth of the training rows a shutdown (zeros)
  modes/0.01, 0.05      one normal run of a simulated mode trains, for that share of false alarms; the normal rows of
                        the mode's other runs are scored
  names/skab            names from one run of each kind of event; each other run's event is scored
  names/tep             names from the 21 faulty training runs; each test run in which there is an event is scored
  scale                 a million rows of 100 tags (with --full)
"""

from __future__ import annotations

import argparse
import resource
import time
from collections.abc import Callable, Sequence
from typing import Any

import common
import monitor_figure
import numpy as np
from baselines import pca
from results import Results

import jfault
from jfault import Evaluation, Model, Recording
from jfault.data.recording import NORMAL, UNKNOWN
from jfault.datasets import skab, tep
from jfault.workflows.evaluation import tally

TASKS = ("skab", "tep/classic", "tep/shutdown", "modes/0.01", "modes/0.05", "names/skab", "names/tep", "scale")
MONITORS = ("monitor", "pca")
NAMERS = ("rehearsal", "nearest-reference", "nearest-neighbour")
PICKS = 4
Scorer = Callable[[Recording], Evaluation]


def healthy(run: Recording, rows: int) -> Recording:
    """The first rows of a run, as normal operation."""
    return run.cut(0, rows).replace(label=NORMAL, onset=None, end=None)


def monitor(normal: Recording, false_alarms: float | None = None) -> Model:
    return jfault.train("monitor", target=[normal], false_alarms=false_alarms, progress=False)


def trained(method: str, normal: Recording, false_alarms: float | None = None) -> Scorer:
    """What scores a run's rows."""
    if method == "monitor":
        model = monitor(normal, false_alarms)
        return lambda run: tally(model, run)
    limits = pca.limits(normal.samples, false_alarms or 0.01)

    def score(run: Recording) -> Evaluation:
        verdicts = np.where((pca.charts(normal.samples, run.samples) > limits).any(1), UNKNOWN, NORMAL)
        return Evaluation.of(zip(map(str, run.labels(len(run))), verdicts.tolist(), strict=True), "rows")

    return score


def total(scores: Sequence[Evaluation]) -> Evaluation:
    return sum(scores, Evaluation({}))


def on_skab(method: str) -> dict[str, Any]:
    rows = skab.TRAINING_ROWS
    score = total([trained(method, healthy(run, rows))(run.cut(rows, len(run))) for run in skab.load()])
    faulty = sum(score.counts.values()) - score.counts[NORMAL]
    found, false = (score.detected or 0) * faulty, (score.false_alarms or 0) * score.counts[NORMAL]
    return {"f1": 2 * found / (faulty + found + false), "detected": score.detected, "false_alarms": score.false_alarms}


def on_tep(method: str, shutdown: bool) -> dict[str, Any]:
    (normal,), (new, *faulty) = tep.classic([0]), tep.classic(test=True)
    stopped = np.insert(normal.samples, [200] * (len(normal) // 9 * shutdown), 0, axis=0)
    score = trained(method, normal.replace(samples=stopped))
    return {"detected": total([*map(score, faulty)]).detected, "false_alarms": score(new).false_alarms}


def on_modes(method: str, asked: float) -> dict[str, Any]:
    """The mean over the six trainings, and each one's own rate."""
    rates = []
    for mode in tep.MODES:
        normal, before = tep.mode(mode, [0]), [healthy(run, tep.ONSET) for run in tep.mode(mode, range(1, 21))]
        for own in normal:
            score = trained(method, own, asked)
            rates.append(total([score(run) for run in (*normal, *before) if run is not own]).false_alarms)
    return {"false_alarms": float(np.mean(np.array(rates))), "false_alarms_of_each": rates}


def names(method: str, labelled: Sequence[Recording], others: Sequence[Recording], normal: Recording | None) -> Any:
    """The share of events with the right name. With no ``normal`` table, each run's first rows stand for it.

    A run's event is the one that overlaps its labelled rows most. Nearest neighbour gets those rows themselves, and
    compares the mean and spread of their deviations.
    """

    def reference(run: Recording) -> Recording:
        return normal or healthy(run, min(skab.TRAINING_ROWS, run.onset or 0))

    def summary(run: Recording) -> np.ndarray:
        usual = reference(run).samples
        z = (run.samples[run.onset : run.end] - usual.mean(0)) / np.maximum(usual.std(0), 1e-9)
        return np.arcsinh(np.concatenate([z.mean(0), z.std(0)]))

    if method == "nearest-neighbour":
        known = np.array([summary(run) for run in labelled])
        given = [labelled[int(np.linalg.norm(known - summary(run), axis=1).argmin())].label for run in others]
    else:
        start = monitor(reference(labelled[0]))
        model, given = jfault.train(method, target=labelled, init=start, progress=False), []
        for run in others:
            events = model.diagnose(run, baseline=() if normal else [reference(run)]).events
            onset, end = run.onset or 0, run.end or len(run)
            overlaps = {min(e["last_row"], end) - max(e["first_row"], onset): e["verdict"] for e in events}
            given.append(overlaps[max(overlaps)] if max(overlaps, default=0) > 0 else NORMAL)
    score = Evaluation.of(zip((str(run.label) for run in others), map(str, given), strict=True))
    figures = {"accuracy": score.accuracy, "unknown": score.share(UNKNOWN), "missed": score.share(NORMAL)}
    figures["wrong"] = 1 - sum(figures.values())
    return figures | {"events": len(others), "confusion": score.confusion}


def named_on_skab(method: str) -> dict[str, Any]:
    """The mean over `PICKS` choices of the labelled runs: the first of each kind, then the second, and so on."""
    runs, found = skab.load(), []
    kinds = [[run for run in runs if run.label == label] for label in dict.fromkeys(skab.LABELS.values())]
    for pick in range(PICKS):
        labelled = [kind[pick % len(kind)] for kind in kinds]
        found.append(names(method, labelled, [run for run in runs if run not in labelled], None))
    return {name: [each[name] for each in found] for name in found[0]}


def named_on_tep(method: str) -> dict[str, Any]:
    normal, *labelled = tep.classic()
    model = monitor(normal)
    return names(
        method, labelled, [r for r in tep.classic(range(1, 22), test=True) if model.diagnose(r).events], normal
    )


def at_scale(method: str) -> dict[str, Any]:
    """Ten slow factors drive all the tags. The memory is the process's peak, with the table's own 0.8 GB."""
    from scipy.signal import lfilter

    rng = np.random.default_rng(0)
    factors, loadings = lfilter([1], [1, -0.9], rng.normal(size=(10**6, 10)), axis=0), rng.normal(size=(10, 100))
    samples = factors @ loadings
    for block in np.array_split(samples, 100):
        block += 100 + rng.normal(size=block.shape)
    start = time.process_time()
    monitor(Recording(samples, label=NORMAL))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"cpu_seconds": time.process_time() - start, "gigabytes": peak}


def experiment(args: argparse.Namespace, results: Results) -> None:
    runs: dict[str, tuple[Sequence[str], Callable[[str], dict[str, Any]]]] = {
        "scale": (MONITORS[:1], at_scale),
        "skab": (MONITORS, on_skab),
        "tep/classic": (MONITORS, lambda method: on_tep(method, False)),
        "tep/shutdown": (MONITORS, lambda method: on_tep(method, True)),
        "modes/0.01": (MONITORS, lambda method: on_modes(method, 0.01)),
        "modes/0.05": (MONITORS, lambda method: on_modes(method, 0.05)),
        "names/skab": (NAMERS, named_on_skab),
        "names/tep": (NAMERS, named_on_tep),
    }
    tasks, wanted = common.tasks(args, TASKS, TASKS[:-1]), common.methods(args, (*MONITORS, *NAMERS))
    for task, (methods, run) in runs.items():
        for method in (m for m in methods if m in wanted and task in tasks):
            results.add(task, method, **run(method))
    results.plot(monitor_figure.events(), "events")
    columns = ("f1", "detected", "false_alarms", "accuracy", "wrong", "unknown", "missed", "cpu_seconds", "gigabytes")
    results.show(columns, f1="{:.3f}".format, cpu_seconds="{:.0f}".format, gigabytes="{:.1f}".format)


def main(argv: Sequence[str] | None = None) -> None:
    common.run(common.parser("monitor", __doc__, downloads=False), experiment, argv)


if __name__ == "__main__":
    main()
