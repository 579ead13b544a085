"""Diagnosis on machines that the model has never seen, scored on 2-second clips.

Tasks:
  rig/<rig>        each method on one rig; five-shot and the two nearest-* give a figure for each draw of labels
  baseline/<rig>   the pretrained model with one healthy recording as the baseline for all the others
  noise/<rig>      the score against added white noise, with a plot and the detection limit
  pair/<a>-<b>     ftnn, ftnn-tuned and source-only, from the labels of rig a to the unlabelled rig b
  healthy/<a>-<b>  the same, adapted on b's healthy recordings alone
  partial/<a>-<b>  the same, adapted on b's healthy and outer-race recordings
  noisy/<a>-<b>    the same, with white noise added to b at -5 dB
  load/<a>-<b>     the same within CWRU, with ten classes, from a to b horsepower

With no options: the rig, baseline and noise tasks, and pair/cwru-uestc.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from functools import cache

import clip_scores
import common
import five_shot
import numpy as np
import pair_tasks
from baselines import envelope_rule
from clip_scores import RACE, clips, figures, score, with_noise
from results import Results

from jfault import Evaluation
from jfault.data.recording import NORMAL, Recording
from jfault.datasets import rigs
from jfault.model import load
from jfault.report.plots import panels

RATIOS_DB = (10, 5, 0, -5, -10)
# The detection limit is the lowest signal-to-noise ratio at which the mean race score still reaches this.
DETECTED = 0.8

_pretrained = cache(load)
_rig = cache(rigs.load)

RULES: dict[str, Callable[[Recording], str]] = {
    "pretrained": lambda clip: _pretrained().diagnose(clip).verdict,
    "envelope-rule": envelope_rule.verdict,
}


def rig_task(rig: str, method: str, args: argparse.Namespace, results: Results) -> None:
    """Nothing is random here, so every seed has the same score."""
    results.add(f"rig/{rig}", method, **figures([score(clips(_rig(rig, args.simulated)), RULES[method])] * args.seeds))


def baseline_task(rig: str, method: str, args: argparse.Namespace, results: Results) -> None:
    """Each healthy recording in turn is the baseline for the clips of all other recordings."""
    recordings = _rig(rig, args.simulated)

    def one(healthy: Recording) -> Evaluation:
        others = clips([r for r in recordings if r is not healthy])
        return score(others, lambda clip: _pretrained().diagnose(clip, baseline=[healthy]).verdict)

    total = sum((one(r) for r in recordings if r.label == NORMAL), Evaluation({}))
    scores = [total] * args.seeds
    missed, passed = total.only(total.confusion.keys() - {NORMAL}).share(NORMAL), total.recall.get(NORMAL, 0)
    results.add(f"baseline/{rig}", method, **figures(scores), faulty_called_normal=missed, healthy_called_normal=passed)


def noise_task(rig: str, method: str, args: argparse.Namespace, results: Results) -> None:
    """The race score with white noise added to each clip, at a ratio to that clip's own power."""
    tested = [clip for clip in clips(_rig(rig, args.simulated)) if clip.label in RACE]

    for ratio in RATIOS_DB:
        rngs = [np.random.default_rng(seed) for seed in range(args.seeds)]
        row = figures([score([with_noise(clip, ratio, rng) for clip in tested], RULES[method]) for rng in rngs])
        results.extra.setdefault("noise", []).append({"rig": rig, "method": method, "ratio_db": ratio, **row})


def noise_plot(results: Results) -> None:
    """Draw and print the race score against noise, with each method's detection limit."""
    rows = results.extra["noise"]
    names = list(dict.fromkeys(row["method"] for row in rows))
    figure, axes = panels(len(names), (5, 3.8))
    for method, ax in zip(names, axes, strict=True):
        own = [row for row in rows if row["method"] == method]
        curves = {row["rig"]: [100 * np.mean(r["race_accuracy"]) for r in own if r["rig"] == row["rig"]] for row in own}
        mean = np.mean(list(curves.values()), axis=0)
        limit = min((r for i, r in enumerate(RATIOS_DB) if mean[: i + 1].min() >= 100 * DETECTED), default=None)
        results.extra.setdefault("detection_limit_db", {})[method] = limit
        stated = f"detection limit {limit} dB" if limit is not None else f"detection limit above {RATIOS_DB[0]} dB"
        for rig, curve in curves.items():
            ax.plot(RATIOS_DB, curve, ".-", linewidth=1, label=rig)
        ax.plot(RATIOS_DB, mean, "ko-", linewidth=2, label="mean")
        ax.axhline(100 * DETECTED, color="grey", linestyle=":")
        ax.set(title=f"{method}: {stated}", xlabel="signal to added noise, dB", ylabel="race score, %", ylim=(25, 102))
        ax.legend(fontsize=8)
        scores = ", ".join(f"{value:.1f}% at {ratio} dB" for ratio, value in zip(RATIOS_DB, mean, strict=True))
        alarms = max(np.mean(row["false_alarms"]) for row in own)
        print(f"{method}, mean race score in noise: {scores}; {stated}; false alarms at most {alarms:.1%}")
    results.plot(figure, "noise")


Runner = Callable[[str, str, argparse.Namespace, Results], None]
# For each kind of task: what follows the slash, and the function that runs each of its methods.
KINDS: dict[str, tuple[Sequence[str], dict[str, Runner]]] = {
    "rig": (rigs.NAMES, {**dict.fromkeys(RULES, rig_task), **five_shot.RUNNERS}),
    "baseline": (rigs.NAMES, {"pretrained": baseline_task}),
    "noise": (rigs.NAMES, dict.fromkeys(RULES, noise_task)),
    **pair_tasks.KINDS,
}
TASKS = [f"{kind}/{name}" for kind, (names, _) in KINDS.items() for name in names]
DEFAULT_TASKS = [task for task in TASKS if task.split("/")[0] not in pair_tasks.KINDS] + ["pair/cwru-uestc"]
METHODS = list(dict.fromkeys(method for _, runners in KINDS.values() for method in runners))


def experiment(args: argparse.Namespace, results: Results) -> None:
    methods = common.methods(args, METHODS)
    for task in common.tasks(args, TASKS, DEFAULT_TASKS):
        kind, name = task.split("/")
        for method, run in KINDS[kind][1].items():
            if method in methods:
                run(name, method, args, results)
    if results.rows:
        clip_scores.show(results)
    if any("faulty_called_normal" in row for row in results.rows):
        results.show(("faulty_called_normal", "healthy_called_normal"))
    if "noise" in results.extra:
        noise_plot(results)


def main(argv: Sequence[str] | None = None) -> None:
    parser = common.parser("cross_machine", __doc__)
    parser.add_argument("--draws", type=common.positive, default=five_shot.DRAWS, help="draws of five-shot's labels")
    common.run(parser, experiment, argv, full_seeds=3)


if __name__ == "__main__":
    main()
