"""Every method on a task of every family, beside SKADA's adapters and the nearest neighbour on the default's input.

--task takes what jfault.benchmark does, and --full runs every task. The papers' networks take 200 steps, not their
1,500, unless --full is given. Rows that --out already holds are kept, unless they are run again, and an interrupted run
resumes.
"""

from __future__ import annotations

import argparse
import json
import warnings
from collections.abc import Sequence
from typing import Any

import common
import pandas as pd
from baselines.adapters import Skada
from results import Results
from tables import markdown

import jfault
from jfault import Recipe, benchmarks

TASKS = (
    "load/cwru/0-2",
    "speed/adi/1800-3000",
    "speed/adi/1800-600",
    "speed/adi/600-3000",
    "speed/uestc/800-1400",
    "sources/adi/600+1800-3000",
    "machine/cwru-uestc",
    "healthy/speed/adi/1800-600",
    "partial-outer/speed/adi/1800-600",
    "open-outer/load/cwru/0-2",
)
PAPERS, PAPER_STEPS = ("cnn", "ddc", "macnn", "ftnn"), 200
NAMED = ("default", "matching", "class-mmd", "dan", "jan", "coral", "dann", "cdan", "mcc", "sinkhorn", "adabn")
PLAIN = {
    "nearest": Skada(),
    "skada-coral": Skada(adapter="CORAL", options={"reg": 0.5}),
    "skada-ot": Skada(adapter="OTMapping"),
    "skada-entropic-ot": Skada(adapter="EntropicOTMapping", options={"reg_e": 0.05}),
    "skada-subspace": Skada(adapter="SubspaceAlignment", options={"n_components": 2}),
}
FIGURES: tuple[str, ...] = ("accuracy", "window_accuracy", "no_adaptation", "known_accuracy", "novel_accuracy")
FIGURES += ("false_alarms", "false_alerts")
# A task counts as harmed when the target costs a method more than this.
HARM = 0.03


def _method(name: str, args: argparse.Namespace) -> str | Recipe:
    if name in PLAIN:
        return Recipe(name, PLAIN[name], "fingerprint")
    if name in PAPERS and not args.full:
        return getattr(jfault.recipes, name)(steps=PAPER_STEPS)
    return name


def _means(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """A row for each task and method, with each figure's mean over the seeds, in percent."""
    frame = pd.DataFrame(rows)
    frame[list(FIGURES)] = frame[list(FIGURES)].map(lambda values: 100 * pd.Series(values, dtype=float).mean())
    return frame.assign(gain=frame["accuracy"] - frame["no_adaptation"])


def leaderboard(rows: Sequence[dict[str, Any]]) -> str:
    """Methods x families: the accuracy, and in brackets the gain. SKADA's best is chosen by a family's labels."""
    means = _means(rows).groupby(["family", "method"], sort=False)[["accuracy", "gain"]].mean().reset_index()
    skada = means["method"].str.startswith("skada-")
    best = means.loc[means[skada].groupby("family")["accuracy"].idxmax()].assign(method="SKADA's best")
    means = pd.concat([means[~skada], best, means[means["method"] == "skada-ot"]])
    means["cell"] = [
        f"{a:.0f} ({round(g):+d})" for a, g in zip(means["accuracy"], means["gain"].fillna(0), strict=True)
    ]
    cells = means.pivot(index="method", columns="family", values="cell")
    order = [name for name in (*NAMED, *PAPERS, *PLAIN, "SKADA's best") if name in cells.index]
    return markdown(cells.loc[order, means["family"].unique()])


def harms(rows: Sequence[dict[str, Any]]) -> str:
    """The default on each family, with the variants of one kind together."""
    means = _means(rows).query("method == 'default'")
    family = means["family"].str.replace(r"^(partial|open)-\w+", r"\1-*", regex=True).rename("family")
    groups = means.assign(harmed=means["gain"] < -100 * HARM).groupby(family, sort=False)
    table = groups.agg(
        **{
            "tasks": ("gain", "size"),
            "accuracy": ("accuracy", "mean"),
            "without the target": ("no_adaptation", "mean"),
            "worst gain": ("gain", "min"),
            "tasks harmed": ("harmed", "sum"),
            "healthy given a fault": ("false_alarms", "mean"),
            "as an alert": ("false_alerts", "mean"),
            "novel right": ("novel_accuracy", "mean"),
        }
    )
    return markdown(table.map(lambda value: "" if pd.isna(value) else str(round(value))))


def experiment(args: argparse.Namespace, results: Results) -> None:
    """Run the chosen methods on the chosen tasks."""
    patterns = args.task or (["*"] if args.full else TASKS)
    names = list(dict.fromkeys(name for pattern in patterns for name in benchmarks.names(pattern)))
    methods = common.methods(args, (*NAMED, *PAPERS, *PLAIN))
    kept = json.loads(path.read_text(encoding="utf-8")) if (path := args.out / "results.json").exists() else {}
    if kept.get("simulated") == args.simulated:
        results.rows += [row for row in kept["rows"] if row["task"] not in names or row["method"] not in methods]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        options = {"seeds": args.seeds, "resume": args.out / "checkpoints", "simulated": args.simulated}
        found = jfault.benchmark(names, [_method(name, args) for name in methods], **options)
    summary = found.summary()
    for (task, method), rows in found.frame.groupby(["task", "method"], sort=False):
        figures = {name: rows[name].dropna().round(4).tolist() for name in FIGURES}
        interval = summary.loc[(task, method), ["gain_low", "gain_high"]].dropna().round(4).tolist()
        results.rows.append(
            {**rows[["task", "method", "family", "recipe"]].iloc[0], **figures, "gain_interval": interval}
        )
    print(leaderboard(results.rows))
    results.plot(found.plot("family"), "families")


def main(argv: Sequence[str] | None = None) -> None:
    """Run from the command line."""
    parser = common.parser("leaderboard", __doc__, seeds=3)
    common.run(parser, experiment, argv)


if __name__ == "__main__":
    main()
