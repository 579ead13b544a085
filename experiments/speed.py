"""jfault beside the fastest peers that do the same work at the same precision.

With no options: the large size of each task but the sweep and tricks. --full: every task, at both sizes. Run it
on an idle machine. The PyTorch peers need the bench extra: pip install ".[bench]"
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any

import common
import numpy as np
from benchmarks import harness
from results import Results

from jfault.report.plots import panels

# A task's name is the stem here and the suffix of its case, up to any slash; what follows a slash is a variant.
MODULES = {
    "": "steps",
    "benchmark": "comparison",
    "densenet": "densenet",
    "mmd": "mmd",
    "closure": "closure",
    "fdat": "fdat",
    "diagnose": "diagnose",
    "tricks": "tricks",
}


def _entries() -> dict[str, list[tuple[str, bool, str, harness.Case]]]:
    found: dict[str, list[tuple[str, bool, str, harness.Case]]] = {}
    for large in (True, False):
        for stem, module in MODULES.items():
            for suffix, case in harness.cases(module, large).items():
                task = ("" if large else "small/") + stem + suffix.partition("/")[0]
                found.setdefault(task, []).append((module, large, suffix, case))
    return found


def _speed_up(rows: dict[str, dict[str, Any]]) -> float | None:
    """The median time of the fastest peer over ours."""
    medians = {name: np.median(row["seconds"]) for name, row in rows.items() if "seconds" in row}
    ours = medians.pop(harness.OURS, None)
    return float(min(medians.values()) / ours) if ours and medians else None


def _chart(results: Results) -> None:
    rows = [row for row in results.rows if row.get("speed_up") and "difference" in row]
    if not rows:
        return
    figure, (axes,) = panels(1, size=(9, 1.2 + 0.32 * len(rows)))
    colours = ["#9ecae1" if row["task"].startswith("small/") else "#2171b5" for row in rows]
    bars = axes.barh(
        [f"{row['task']}: {row['size']}" for row in rows], [row["speed_up"] for row in rows], color=colours
    )
    axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlabel="times as fast as the fastest peer")
    axes.margins(x=0.1)
    axes.invert_yaxis()
    results.plot(figure, "speed")


def experiment(args: argparse.Namespace, results: Results) -> None:
    """Race the chosen tasks."""
    # The contenders share a GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    entries = _entries()
    default = [task for task in entries if not task.startswith("small/") and task not in ("ftnn-sweep", "tricks")]
    chosen = [(task, *entry) for task in common.tasks(args, list(entries), default) for entry in entries[task]]
    methods = common.methods(args, list(dict.fromkeys(name for *_, case in chosen for name in case.contenders)))
    for task, module, large, suffix, case in chosen:
        print(f"{task}: {case.size}", file=sys.stderr)
        rows = harness.race(module, large, suffix, [name for name in case.contenders if name in methods], args.repeats)
        for name, row in rows.items():
            if "skipped" in row:
                print(f"  {name} was skipped: {row['skipped']}", file=sys.stderr)
                results.extra.setdefault("skipped", []).append({"task": task, "method": name, **row})
            else:
                speed_up = {"speed_up": _speed_up(rows)} if name == harness.OURS else {}
                results.add(task, name, size=case.size, **row, **speed_up, **case.extra)
    formats = {
        "size": str,
        "seconds": lambda seconds: f"{np.median(seconds):.3g}",
        "speed_up": "{:.2f}x".format,
        "compile_seconds": "{:.1f}".format,
        "peak_mb": "{:.0f}".format,
        "difference": "{:.0e}".format,
        "gradient_difference": "{:.0e}".format,
    }
    results.show(list(formats), **formats)
    _chart(results)
    for row in results.rows:
        if not row.get("agrees", True):
            raise SystemExit(f"error: {row['method']} and jfault disagree on {row['task']}, so its times mean nothing")


def main(argv: Sequence[str] | None = None) -> None:
    """Run from the command line."""
    parser = common.parser("speed", __doc__, downloads=False)
    parser.add_argument("--repeats", type=common.positive, default=5, help="timed calls of each contender")
    common.run(parser, experiment, argv)


if __name__ == "__main__":
    main()
