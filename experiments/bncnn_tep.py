"""Transfer BN-CNN and its baselines on the Tennessee Eastman process, from operating mode 3 to mode 1.

The runs are jfault's own simulation, not the paper's data, and come with the package.

Tasks:
  paper            the paper's protocol (its table 4 and figure 4): 34 training and 34 test rows a fault, from one run
  study/distance   its five distances, with 34 and 68 transferred rows (table 3 and figure 2)
  study/frozen     0 to 12 frozen layers (figure 3), as one vmap
  other-run/N      N = 34, 5 or 0 labelled rows a fault, drawn at random from one run, and the target's normal
                   operation; scored on the two other runs
  first-rows/34    the same, but the run ends 34 rows after the onset
  left-out/34      other-run/34 with each fault in turn left out of the training: how many of its alarms are unknown

With no options: everything, with one seed. --full has five.
"""

from __future__ import annotations

import argparse
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import bncnn_figures
import bncnn_scores
import bncnn_tasks
import common
import numpy as np
from baselines.classical import Classical
from results import Results
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.svm import SVC

import jfault
from jfault import Domain, Evaluation, Model, Recipe, Training
from jfault.data.recording import NORMAL, UNKNOWN
from jfault.datasets import tep
from jfault.methods.finetune import FineTune
from jfault.nets.bncnn import BNCNN, RNN
from jfault.ops.sample_transfer import DISTANCES

TASKS = ("paper", "study/distance", "study/frozen", "other-run/34", "other-run/5", "other-run/0", "first-rows/34")
LEFT_OUT = "left-out/34"
ABLATIONS = ("model-transfer", "sample-transfer", "target-only", "source-only")
PAPER_METHODS = ("bncnn", *ABLATIONS, "cnn", "rnn", "svm", "forest")
TUNED_METHODS = ("bncnn-tuned", *ABLATIONS, "extra-trees")
CLASSICAL = {
    "svm": Classical(lambda seed: SVC(C=10)),
    "forest": Classical(lambda seed: RandomForestClassifier(200, random_state=seed)),
    "extra-trees": Classical(lambda seed: ExtraTreesClassifier(100, random_state=seed, n_jobs=-1)),
}
PLAIN_NETWORKS = {"cnn": partial(BNCNN, batch_norm=False), "rnn": RNN}
LAYERS = 12
# Neighbouring rows are nearly alike, so the trees lose nothing by skipping some of the plentiful ones.
TREE_STRIDE = 3


def variant(training: Training, name: str) -> Training:
    """``model-transfer`` fine-tunes on the target's rows alone, and ``sample-transfer`` does not pretrain."""
    method, problem = cast(FineTune, training.recipe.method), training.problem
    source, target = problem.source, problem.target
    if name in CLASSICAL:
        thinned = target.take((target.y > 0) | (np.arange(len(target.y)) % TREE_STRIDE == 0))
        both = problem.replace(source=source.take(slice(None, None, TREE_STRIDE)), target=thinned)
        return Training(
            Recipe(name, CLASSICAL[name]), both if name == "extra-trees" else problem.replace(source=source.emptied())
        )
    if name == "model-transfer":
        method = method.replace(transferred=0)
    elif name == "sample-transfer":
        method = method.replace(pretrain_steps=0, tune_steps=method.pretrain_steps + method.tune_steps, frozen=0)
    elif name == "source-only":
        method, problem = method.source_only(problem)
    elif name in ("target-only", *PLAIN_NETWORKS):
        method, problem = method.replace(net=PLAIN_NETWORKS.get(name, method.net), frozen=0).target_only(problem)
    else:
        return training
    return training.with_method(method, problem, name)


def forced(model: Model, test: Domain) -> Evaluation:
    """The score of each row's most probable class, as in the paper."""
    return Evaluation.of_numbers(test.y, model.predict(test.x).probabilities.argmax(1), model.classes)


class Experiment:
    """Keeps what several tasks share: each seed's pretrained checkpoint, and each run's examples."""

    def __init__(self, args: argparse.Namespace, results: Results) -> None:
        self.args, self.results, self.seeds = args, results, range(args.seeds)
        self.faults = bncnn_tasks.FAULTS[: args.faults]
        self.paper_task = cache(lambda seed: bncnn_tasks.paper(args.target, self.faults, seed))
        self.other_runs = cache(lambda run: bncnn_tasks.OtherRuns(args.target, self.faults, run))
        self.pretrained, self.from_source = cache(self._pretrained), cache(self._from_source)

    def shortened(self, training: Training) -> Training:
        method = training.recipe.method
        steps = {name: getattr(method, name) for name in ("pretrain_steps", "tune_steps") if hasattr(method, name)}
        return replace(training, recipe=training.recipe(**{k: min(n, self.args.steps or n) for k, n in steps.items()}))

    def model(self, training: Training, seed: int) -> Model:
        return self.shortened(training).run(seed)

    def add(self, task: str, method: str, scores: Sequence[dict[str, float]], **more: Any) -> dict[str, Any]:
        print(f"{task}: {method}", file=sys.stderr)
        by_name = {name: [seed[name] for seed in scores] for name in scores[0]}
        self.results.add(task, method, **by_name, **more)
        return by_name

    def _pretrained(self, seed: int) -> jfault.Model:
        """The paper's network, pretrained on the source, written to a checkpoint and read back."""
        folder = self.args.out / f"pretrained-{seed}"
        self.model(variant(self.paper_task(seed)[0], "source-only"), seed).save(folder, overwrite=True)
        return jfault.load(folder)

    def fine_tuning(self, seed: int, **settings: object) -> Training:
        training = self.paper_task(seed)[0]
        problem = training.problem.replace(init=self.pretrained(seed).state)
        return replace(training, recipe=training.recipe(pretrain_steps=0, **settings), problem=problem)

    def paper_scores(self, method: str, seed: int, **settings: object) -> dict[str, float]:
        training, source_test, test = self.paper_task(seed)
        if method in ("bncnn", "model-transfer"):
            training = self.fine_tuning(seed, **settings)
        model = self.pretrained(seed) if method == "source-only" else self.model(variant(training, method), seed)
        scores = bncnn_scores.classification(forced(model, test))
        return scores | ({"source_accuracy": forced(model, source_test).accuracy} if method == "source-only" else {})

    def paper(self, methods: Sequence[str]) -> None:
        table = {}
        for method in methods:
            scores = [self.paper_scores(method, seed) for seed in self.seeds]
            table[method] = self.add("paper", method, scores, recipe=variant(self.paper_task(0)[0], method).recipe.name)
        figures = {name: {m: table[m][name] for m in table} for name in ("accuracy", "precision", "recall", "f1")}
        self.results.plot(bncnn_figures.bars(figures, "The paper's protocol"), "paper")

    def distances(self) -> None:
        table: dict[str, dict[str, Any]] = defaultdict(dict)
        for distance in DISTANCES:
            for count in (34, 68):
                name = f"{distance}/{count}"
                scores = [self.paper_scores("bncnn", seed, distance=distance, transferred=count) for seed in self.seeds]
                row = self.add("study/distance", name, scores, recipe="bncnn")
                table[distance][f"{count} rows"] = row["accuracy"]
        self.results.plot(bncnn_figures.bars(table, "Sample transfer: accuracy"), "study-distance")

    def frozen(self) -> None:
        depths, accuracy, own = range(LAYERS + 1), [], []
        for seed in self.seeds:
            training, test = self.shortened(self.fine_tuning(seed)), self.paper_task(seed)[2]
            sweep = training.sweep(grid={"frozen": depths}, seeds=[seed], chunk=len(depths))
            accuracy.append([forced(sweep[depth], test).accuracy for depth in depths])
            own.append(sweep.scores)
        chosen = int(np.mean(own, 0).argmax())
        for depth in depths:
            scores = [{"accuracy": float(seed[depth])} for seed in accuracy]
            self.add(
                "study/frozen", f"frozen/{depth}", scores, recipe="bncnn", chosen_without_test_labels=depth == chosen
            )
        self.results.plot(bncnn_figures.frozen_depths(np.transpose(accuracy), chosen), "study-frozen")

    def _from_source(self, seed: int) -> Model:
        return self.model(variant(self.other_runs(seed % bncnn_tasks.RUNS).unlabelled, "source-only"), seed)

    def tuned(self, task: str, methods: Sequence[str]) -> None:
        for method in methods:
            if task.endswith("/0") and method in ("model-transfer", "sample-transfer", "target-only"):
                continue  # These show what is made of labelled faults on the target, and there are none.
            scores, confusion = [], Evaluation({})
            for seed in self.seeds:
                runs = self.other_runs(seed % bncnn_tasks.RUNS)
                training = variant(runs.training(task, seed), method)
                model = self.from_source(seed) if method == "source-only" else self.model(training, seed)
                prediction = model.predict(runs.test.x)
                scores.append(bncnn_scores.monitoring(runs.test, prediction, model.classes))
                confusion += bncnn_scores.among_faults(runs.test, prediction, model.classes)
            self.add(task, method, scores, recipe=model.recipe_name)
            if method == "bncnn-tuned":
                self.results.plot(bncnn_figures.confusion(confusion, task), f"{task}-confusion")

    def left_out(self) -> None:
        """Each fault counts equally, but for one that raises next to no alarm. The rest are scored as known faults."""
        scores = []
        for seed in self.seeds:
            runs = self.other_runs(seed % bncnn_tasks.RUNS)
            training, test, unknown, known = runs.training("other-run/34", seed), runs.test, [], []
            for number, fault in enumerate(training.problem.classes[1:], 1):
                model = self.model(replace(training, problem=bncnn_tasks.without(training.problem, number)), seed)
                verdicts = np.array([*model.classes, UNKNOWN])[model.predict(test.x).verdicts]
                score = Evaluation.of(zip(np.array(training.problem.classes)[test.y], verdicts, strict=True))
                known.append(score.only(model.classes[1:]).balanced_accuracy)
                if (alarms := 1 - score.only([fault]).share(NORMAL)) > 0.05:
                    unknown.append(score.only([fault]).share(UNKNOWN) / alarms)
            scores.append({"unknown_share": float(np.mean(unknown)), "verdict_accuracy": float(np.mean(known))})
        self.add(LEFT_OUT, "bncnn-tuned", scores, recipe=model.recipe_name)


def experiment(args: argparse.Namespace, results: Results) -> None:
    methods = common.methods(args, list(dict.fromkeys(PAPER_METHODS + TUNED_METHODS)))
    run, compared = Experiment(args, results), defaultdict(dict)  # type: ignore[var-annotated]
    for task in common.tasks(args, (*TASKS, LEFT_OUT), (*TASKS, LEFT_OUT)):
        if task == "paper" and (chosen := [name for name in PAPER_METHODS if name in methods]):
            run.paper(chosen)
        elif task.startswith("study") and "bncnn" in methods:
            run.distances() if task == "study/distance" else run.frozen()
        elif task in TASKS[3:]:
            run.tuned(task, [name for name in TUNED_METHODS if name in methods])
        elif task == LEFT_OUT and "bncnn-tuned" in methods:
            run.left_out()
    for row in results.rows:
        if "delay" in row:
            compared[row["task"]][row["method"]] = row["accuracy"]
    if compared:
        results.plot(bncnn_figures.bars(compared, "Balanced accuracy on other runs"), "other-runs")
    columns = ("accuracy", "precision", "recall", "f1", "verdict_accuracy", "detection_rate")
    results.show(
        (*columns, "false_alarm_rate", "unknown_share", "delay"), delay=lambda rows: f"{np.mean(rows):.1f} rows"
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = common.parser("bncnn_tep", __doc__, downloads=False)
    shipped = tep.MODE_FILES / "mode1.npz"
    parser.add_argument("--target", type=Path, default=shipped, help="another target, made by generate_tep_modes.py")
    parser.add_argument("--steps", type=common.positive, metavar="N", help="at most N steps a stage, for a quick look")
    parser.add_argument("--faults", type=common.positive, metavar="N", help="only the first N faults, likewise")
    common.run(parser, experiment, argv, full_seeds=5)


if __name__ == "__main__":
    main()
