"""Writes the manual's tables of results and its picture of the leaderboard, from the files in experiments/kept/.

A page has each table between the lines <!-- NAME --> and <!-- end -->. Folders that experiments have written, such as
results/verdicts, may be given; their results.json then replace the kept ones.
"""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import label_free
import leaderboard
import leaderboard_figure
import numpy as np
import pandas as pd
from tables import markdown

ROOT = Path(__file__).parents[1]
KEPT, PAGES = ROOT / "experiments" / "kept", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What picks a cell: the ``script``, a pattern for the ``task``, the ``method``, the ``figure``, and how to ``show`` it.
Choice = Mapping[str, Any]


@cache
def rows_of(script: str) -> list[dict[str, Any]]:
    return json.loads((KEPT / script / "results.json").read_text(encoding="utf-8"))["rows"]


def percent(value: float) -> str:
    return f"{100 * value:.1f}"


def cell(script: str, task: str, method: str, figure: str, show: Callable[[Any], str] = percent) -> str:
    """The mean over the seeds, and over the tasks that match; nothing if it was not measured."""
    found = [row.get(figure) for row in rows_of(script) if row["method"] == method and fnmatchcase(row["task"], task)]
    means = [np.mean(values) for values in found if values not in (None, [])]
    return show(np.mean(means)) if means else ""


def grid(corner: str, rows: Mapping[str, Choice], columns: Mapping[str, Choice], **common: Any) -> str:
    """A table in which a row and a column together pick each cell."""
    cells = [[cell(**{**common, **column, **row}) for column in columns.values()] for row in rows.values()]
    return markdown(pd.DataFrame(cells, pd.Index(list(rows), name=corner), list(columns)))


def methods(names: str) -> dict[str, Choice]:
    return {name: {"method": name} for name in names.split()}


def each(key: str, headings: Mapping[str, str], **common: Any) -> dict[str, Choice]:
    return {heading: {key: value, **common} for heading, value in headings.items()}


def whole(value: float) -> str:
    return f"{value:.0f}"


def digits(value: float) -> str:
    """Three of them, with no exponent."""
    return f"{float(f'{value:.3g}'):,g}"


def verdicts() -> str:
    tasks = {
        "speed and bearing given": "given",
        "a ramp of 10%": "ramp",
        "a swing of 2%": "swing",
        "a ramp of 30%, with a speed channel": "tachometer",
        "only a designation (four machines)": "designation",
        "a speed range of 25% either way": "range",
        "no bearing; any bearing alarm counts": "no-bearing",
    }
    rows = each("task", {words: f"{task}: mean" for words, task in tasks.items()})
    figures = {"False alarms": "false_alarms", "Healthy `ok`": "healthy_ok", "Races named": "race_named"}
    figures |= {"Balls at `watch` or worse": "ball_flagged"}
    rows |= methods("envelope-rule network judge-and-network")
    return grid("", rows, each("figure", figures), script="verdicts", task="given: mean", method="pretrained")


def histories_ims() -> str:
    bearings = each("task", {f"Bearing {n}": f"ims/bearing {n}" for n in (1, 2, 3, 4)})
    alarms = grid(
        "", methods("route rms-rule one-file"), bearings, script="histories", figure="first_alarm", show=whole
    )
    hours = cell("histories", "ims", "route", "danger_hours", whole)
    return f"{alarms}\n\nBearing 1 is `danger` {hours} hours before the end."


def histories_femto() -> str:
    columns = each("figure", {"Runs missed": "missed", "Too early": "too_early"}, show=whole)
    columns |= each("figure", {"Median warning, %": "warning"})
    return grid("", methods("route rms-rule one-file"), columns, script="histories", task="femto")


def histories_days() -> str:
    columns = each("figure", {"Given, % of alerts": "given", "Holds the true time, %": "within"})
    columns |= each("figure", {"Ranges": "ranges", "High over low": "width"}, show=whole)
    rows = each("task", {"on IMS": "ims", "on FEMTO": "femto"})
    return grid("`days_left`", rows, columns, script="histories", method="route")


def histories_scale() -> str:
    rows = each("task", {name: f"scale/{name}" for name in ("a year", "one more month")})
    columns = each("figure", {"Seconds": "seconds", "Memory, MB": "megabytes", "Report, MB": "report_megabytes"})
    return grid("", rows, columns, script="histories", method="route", show=whole)


def monitor() -> str:
    tasks = {"SKAB": "skab", "TEP": "tep/classic", "TEP with shutdown": "tep/shutdown"}
    rows: dict[str, Choice] = {"SKAB: F1": {"task": "skab", "figure": "f1", "show": "{:.2f}".format}}
    for name, task in tasks.items():
        rows |= each("figure", {f"{name}: detected": "detected", f"{name}: false alarms": "false_alarms"}, task=task)
    rows |= each("task", {f"Modes: false alarms for {n}%": f"modes/0.0{n}" for n in (1, 5)}, figure="false_alarms")
    return grid("", rows, methods("monitor pca"), script="monitor")


def monitor_names() -> str:
    columns = {
        f"{plant}: {title}": {"task": f"names/{plant.lower()}", "figure": figure}
        for plant in ("SKAB", "TEP")
        for title, figure in (("right", "accuracy"), ("wrong", "wrong"))
    }
    rows = methods("rehearsal nearest-reference nearest-neighbour")
    return grid("Events named", rows, columns, script="monitor")


def fuzzy() -> str:
    tasks = {"Same load": "same-load", "Other load": "cross-load/0", "UESTC": "uestc", "MFPT": "mfpt"}
    columns = each("task", tasks) | {"Left out": {"task": "left-out/cross-load/0", "figure": "true_unknown"}}
    rows = methods("fuzzy densenet-softmax fuzzy-tuned svm-long svm-signature")
    return grid("", rows, columns, script="fuzzy_cwru", figure="verdict_accuracy")


def bncnn() -> str:
    tasks = {"34 rows": "other-run/34", "5 rows": "other-run/5", "None": "other-run/0", "First 34": "first-rows/34"}
    rows = methods("bncnn-tuned target-only source-only extra-trees")
    table = grid("", rows, each("task", tasks), script="bncnn_tep", figure="verdict_accuracy")
    new, known = (
        cell("bncnn_tep", "left-out/34", "bncnn-tuned", name) for name in ("unknown_share", "verdict_accuracy")
    )
    left_out = f"With each fault in turn left out, {new}% of its alarms are `unknown`"
    return f"{table}\n\n{left_out}, and {known}% of the other faults' verdicts are right."


def bncnn_paper() -> str:
    columns = methods("bncnn model-transfer sample-transfer target-only source-only cnn svm forest")
    return grid("", {"accuracy, %": {}}, columns, script="bncnn_tep", task="paper", figure="accuracy")


def fdat() -> str:
    tasks = {"Group B": "group/B", "Five groups": "group/?", "All triples": "all-triples"}
    figures = {"Seen": "seen", "Unseen": "unseen", "Harmonic mean": "accuracy"}
    columns = each("task", tasks, figure="accuracy") | each("figure", figures, task="generalised")
    return grid(
        "", methods("fdat fdat-tuned dap iap sje eszsl sje-symptoms eszsl-symptoms"), columns, script="fdat_tep"
    )


def ftnn() -> str:
    columns = methods("cnn tca dafd ddc macnn ftnn in-domain")
    return grid("", {"accuracy, %": {}}, columns, script="ftnn_cwru", task="load4/0-2", figure="accuracy")


def pairs() -> str:
    tasks = {"The whole target": "pair/*", "Its healthy recordings": "healthy/*", "Healthy and outer": "partial/*"}
    columns = each("task", tasks, figure="accuracy") | {"False alarms": {"task": "*/*-*", "figure": "false_alarms"}}
    return grid("Adapted on", methods("source-only ftnn-tuned"), columns, script="cross_machine")


def five_shot() -> str:
    rigs = {f"`{rig}`": f"rig/{rig}" for rig in ("cwru", "cwru-fan", "uestc", "mfpt")} | {"Mean": "rig/*"}
    rows = methods("five-shot nearest-orders nearest-neighbour pretrained")
    return grid("", rows, each("task", rigs), script="cross_machine", figure="accuracy")


def speed() -> str:
    """Of each task: our time, the fastest peer's, and what the first call takes besides."""
    short = {row["task"] for row in rows_of("speed_short")}
    frame = pd.DataFrame([row for row in rows_of("speed") if row["task"] not in short] + rows_of("speed_short"))
    frame["ms"] = 1e3 * frame["seconds"].map(np.median)
    cells = {}
    for (task, size), rows in frame.groupby(["task", "size"], sort=False):
        ours, peers = rows[rows["method"] == "jfault"].iloc[0], rows[rows["method"] != "jfault"].sort_values("ms")
        times = digits(ours["ms"]), f"{digits(peers['ms'].iloc[0])}, {peers['method'].iloc[0]}" if len(peers) else ""
        gain = f"{ours['speed_up']:.2f}x" if len(peers) else ""
        cells[f"`{task}`: {size}"] = (*times, gain, f"{ours['compile_seconds']:.1f}")
    headings = ["jfault, ms", "Fastest peer", "Speed-up", "Compilation, s"]
    return markdown(pd.DataFrame.from_dict(cells, "index", columns=headings).rename_axis("Task"))


# For the README: the task in words, what picks its figure, and jfault's method and the strongest baseline.
HEADLINES = (
    (
        "[Race faults named](docs/pretrained.md#results) on six machines",
        ("verdicts", "given: mean", "race_named"),
        "pretrained",
        "envelope-rule",
    ),
    ("False alarms on those machines", ("verdicts", "given: mean", "false_alarms"), "pretrained", "envelope-rule"),
    (
        "[Five labelled clips a class](docs/transfer.md#results)",
        ("cross_machine", "rig/*", "accuracy"),
        "five-shot",
        "nearest-orders",
    ),
    (
        "[No labels at another speed](docs/benchmark.md#leaderboard), 13 classes",
        ("leaderboard", "speed/adi/*", "accuracy"),
        "matching",
        "skada-ot",
    ),
    (
        "[A plant's faulty rows found](docs/plants.md#results) from normal data",
        ("monitor", "tep/classic", "detected"),
        "monitor",
        "pca",
    ),
    (
        "[Five labelled rows a fault](docs/bncnn.md#results), in another mode",
        ("bncnn_tep", "other-run/5", "verdict_accuracy"),
        "bncnn-tuned",
        "target-only",
    ),
    (
        "[A library of references](docs/fuzzy.md#results), at another load",
        ("fuzzy_cwru", "cross-load/0", "verdict_accuracy"),
        "fuzzy-tuned",
        "svm-long",
    ),
    (
        "[Faults known by description](docs/fdat.md#results), among three",
        ("fdat_tep", "all-triples", "accuracy"),
        "fdat-tuned",
        "fdat",
    ),
)


def headlines() -> str:
    cells = {
        words: (cell(script, task, ours, figure), f"{cell(script, task, theirs, figure)}, `{theirs}`")
        for words, (script, task, figure), ours, theirs in HEADLINES
    }
    frame = pd.DataFrame.from_dict(cells, "index", columns=["jfault, %", "Strongest baseline"])
    return markdown(frame.rename_axis("Task"))


_OWN = (verdicts, histories_ims, histories_femto, histories_days, histories_scale, monitor, monitor_names, fuzzy, bncnn)
TABLES: dict[str, Callable[[], str]] = {
    **{
        make.__name__.replace("_", "-"): make
        for make in (*_OWN, bncnn_paper, fdat, ftnn, pairs, five_shot, speed, headlines)
    },
    "leaderboard": lambda: leaderboard.leaderboard(rows_of("leaderboard")),
    "harms": lambda: leaderboard.harms(rows_of("default")),
    "label-free": lambda: label_free.table(rows_of("label_free")),
}


def filled(page: str) -> str:
    """The text of a page, with each of its tables as the kept results give it."""
    pattern = re.compile(r"^<!-- ([\w-]+) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)
    return pattern.sub(lambda found: f"<!-- {found[1]} -->\n{TABLES[found[1]]()}\n<!-- end -->", page)


def keep(folder: Path) -> None:
    """Without the folders of this computer, and with a line for each row."""
    content = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    content["settings"].pop("out", None)
    content["settings"] = {key: Path(v).name if isinstance(v, str) else v for key, v in content["settings"].items()}
    rows = ",\n".join(map(json.dumps, content.pop("rows")))
    (KEPT / folder.name).mkdir(exist_ok=True)
    text = f'{{"rows": [\n{rows}\n],\n{json.dumps(content)[1:]}\n'
    (KEPT / folder.name / "results.json").write_text(text, encoding="utf-8")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER", help="results to keep")
    for folder in parser.parse_args(argv).folders:
        keep(folder)
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
    leaderboard_figure.gains(rows_of("leaderboard")).savefig(ROOT / "docs" / "images" / "leaderboard.png", dpi=100)


if __name__ == "__main__":
    main()
