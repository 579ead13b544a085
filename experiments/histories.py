"""`jfault route` on real runs to failure, and on a plant of 200 machines.

Tasks:
  ims    four bearings on one shaft, of which the first fails
  femto  six runs, whose records are too short to show lines
  scale  the command's time and memory on 9,600 simulated files, and then on a thirteenth month

Methods, beside `route`:
  rms-rule  an alarm once the RMS of any axis has been twice the median of its first five, three times running
  one-file  the findings of each file alone, with no history
"""

from __future__ import annotations

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import astuple
from datetime import datetime, timedelta
from pathlib import Path

import common
import numpy as np
import psutil
import soundfile
from results import Results

import jfault
from jfault.datasets import download, femto, ims, simulated_rounds
from jfault.diagnosis import ALARMS, DANGER
from jfault.report.plots import panels
from jfault.vibration.days import Day
from jfault.vibration.trends import BEARING_KINDS

ORDER_COLUMNS = ("bpfo", "bpfi", "bsf", "ftf")
HOUR = timedelta(hours=1)


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def ims_points(folder: Path) -> list[jfault.Point]:
    """Through a register with one row for each bearing. The files' names are their times."""
    names = [f"{ims.START + number * ims.EVERY:%Y.%m.%d.%H.%M.%S}" for number in ims.SNAPSHOTS]
    files = download.fetch("ims", names)[0].parent / "2004.*"
    rows = [("rig", f"bearing {n}", files, n - 1, ims.RATE, ims.RPM, *astuple(ims.ORDERS)) for n in ims.BEARINGS]
    header = ("machine", "point", "path", "channel", "rate", "rpm", *ORDER_COLUMNS)
    return jfault.route(_write(folder / "ims.csv", header, rows), cache=folder)


def femto_points(folder: Path) -> list[jfault.Point]:
    """Through a register with one row for each file, since the files have no date."""
    rows = []
    for run in femto.RUNS:
        numbers = femto.snapshots(run)
        paths = download.fetch("femto", [f"Bearing{run}/acc_{number:05}.csv" for number in numbers])
        for number, path in zip(numbers, paths, strict=True):
            at = datetime(2012, 1, 1) + timedelta(seconds=(number - 1) * femto.SECONDS_APART)
            rows.append((run, "bearing", path, at, femto.RATE, femto.RPM[run[0]], "g", *astuple(femto.ORDERS)))
    header = ("machine", "point", "path", "time", "rate", "rpm", "unit", *ORDER_COLUMNS)
    return sorted(jfault.route(_write(folder / "femto.csv", header, rows), cache=folder), key=lambda p: p.machine)


def _rms_rule(days: Sequence[Day]) -> list[bool]:
    rms = np.array([[own.levels["rms"] for own in day.step.measurement.channels.values()] for day in days])
    high = (rms >= 2 * np.median(rms[:5], axis=0)).any(1)
    return [bool(number >= 2 and high[number - 2 : number + 1].all()) for number in range(len(days))]


ALARMING: dict[str, Callable[[Sequence[Day]], list[bool]]] = {
    "route": lambda days: [day.status in ALARMS for day in days],
    "rms-rule": _rms_rule,
    "one-file": lambda days: [any(f["status"] in ALARMS for f in day.step.measurement.findings) for day in days],
}


def first_alarm(point: jfault.Point, method: str) -> datetime | None:
    days = [day for day in point.history if day.step.usable]
    return next((day.time for day, alarm in zip(days, ALARMING[method](days), strict=True) if alarm), None)


def prognosis(points: Sequence[jfault.Point]) -> dict[str, float | None]:
    """Over the alerts before the first danger. A run that ends without one counts as reaching it at its end."""
    alerts, held, widths = 0, [], []
    for point in points:
        limit = next((day.time for day in point.history if day.status == DANGER), point.history[-1].time)
        before = [day for day in point.history if day.status in ALARMS and day.time < limit and day.step.usable]
        alerts += len(before)
        for day in before:
            if day.days_left:
                held.append(day.days_left[0] <= (limit - day.time) / timedelta(days=1) <= day.days_left[1])
                widths.append(day.days_left[1] / day.days_left[0])
    ranges = {"within": float(np.mean(held)), "width": float(np.median(widths))} if held else {}
    return {"given": len(held) / max(alerts, 1), "ranges": len(held), **ranges}


def _plot(points: Sequence[jfault.Point], name: str, results: Results) -> None:
    figure, axes = panels(len(points), (3.2, 2.8))
    for point, ax in zip(points, axes, strict=True):
        days = [day for day in point.history if day.step.usable]
        hours, levels = np.array([((day.time - days[0].time) / HOUR, day.step.level or 0) for day in days]).T
        ax.plot(hours, levels, color="grey", linewidth=1)
        for status, colour in (("watch", "gold"), ("alert", "darkorange"), ("danger", "firebrick")):
            marked = [day.status == status for day in days]
            ax.plot(hours[marked], levels[marked], ".", color=colour, label=status)
        ax.set(title=f"{point.machine}, {point.point}", xlabel="hours", ylabel="level over its normal, dB")
    axes[0].legend()
    results.plot(figure, name)


def ims_task(folder: Path, methods: Sequence[str], results: Results) -> None:
    ranked = ims_points(folder)
    first, *others = points = sorted(ranked, key=lambda point: point.point)

    def snapshot(moment: datetime | None) -> int | None:
        return round((moment - ims.START) / ims.EVERY) if moment else None

    for method in methods:
        for point in points:
            results.add(f"ims/{point.point}", method, first_alarm=snapshot(first_alarm(point, method)))
    named = next(day for day in first.history if day.status in ALARMS and day.findings[0]["kind"] == "outer")
    danger = next(day.time for day in first.history if day.status == DANGER)
    later = [days for days in zip(*(point.history for point in points), strict=True) if days[0].time >= named.time]
    echoes = [f for p in others for day in p.history for f in day.findings if f["kind"] in BEARING_KINDS]
    figures = {
        "named_at": snapshot(named.time),
        "danger_hours": (first.history[-1].time - danger) / HOUR,
        "ranked_first": np.mean([max(days, key=lambda day: day.priority) is days[0] for days in later]),
        "echo_alarms": sum(finding["status"] in ALARMS for finding in echoes),
    }
    results.add("ims", "route", **figures, **prognosis(points))
    _plot(points, "ims", results)


def femto_task(folder: Path, methods: Sequence[str], results: Results) -> None:
    points = femto_points(folder)
    for method in methods:
        warned = []
        for point in points:
            start, end, alarm = point.history[0].time, point.history[-1].time, first_alarm(point, method)
            warned.append((end - alarm) / (end - start) if alarm else 0.0)
            results.add(f"femto/{point.machine}", method, warning=warned[-1])
        counts = {"missed": sum(share == 0 for share in warned), "too_early": sum(share > 0.6 for share in warned)}
        results.add(
            "femto", method, warning=np.median(warned), **counts, **prognosis(points) if method == "route" else {}
        )
    _plot(points, "femto", results)


def _add_month(folder: Path, machines: int, month: int) -> None:
    """Triaxial WAV files of 2 s at 25.6 kHz. They are links to those of a few stories, of which most are healthy."""
    day, stories = f"{2026 + (month - 1) // 12}-{(month - 1) % 12 + 1:02}-10", simulated_rounds.STORIES
    for number, story in enumerate(stories):
        state, alike = story.state(month) or simulated_rounds.State(), story._replace(rpm=1480, bearing="6205")
        axes = [
            simulated_rounds.recording(alike, state, 3 * (20 * number + month) + axis, 25600, 2) for axis in range(3)
        ]
        soundfile.write(folder / f"{number}-{day}.wav", np.hstack([axis.samples for axis in axes]), 25600, "FLOAT")
    for place in range(4 * machines):
        (own := folder / "points" / str(place)).mkdir(parents=True, exist_ok=True)
        os.link(folder / f"{place // 29 % 6 if place % 29 == 0 else 6}-{day}.wav", own / f"{day}.wav")


def _timed(command: Sequence[str]) -> dict[str, float]:
    """The seconds that it takes, and the most memory that all its processes hold together."""
    start, most = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            most = max(most, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.2)
    if process.returncode:
        raise RuntimeError("the route failed, so its time means nothing")
    return {"seconds": time.perf_counter() - start, "megabytes": most / 1e6}


def scale_task(folder: Path, machines: int, results: Results) -> None:
    rows = [
        (f"machine {n // 4 + 1}", f"point {n % 4 + 1}", f"points/{n}", 1480, 6205, "m/s2") for n in range(4 * machines)
    ]
    manifest, report = (
        _write(folder / "plant.csv", ["machine", "point", "path", "rpm", "bearing", "unit"], rows),
        results.out / "route.html",
    )
    command = [sys.executable, "-m", "jfault", "route", str(manifest), "--report", str(report), "--cache", str(folder)]
    for name, months in (("a year", range(1, 13)), ("one more month", [13])):
        for month in months:
            _add_month(folder, machines, month)
        results.add(f"scale/{name}", "route", **_timed(command), report_megabytes=report.stat().st_size / 1e6)


def experiment(args: argparse.Namespace, results: Results) -> None:
    methods, real = common.methods(args, list(ALARMING)), ["ims", "femto"]
    with tempfile.TemporaryDirectory() as scratch:
        for task in common.tasks(args, [*real, "scale"], ["scale"] if args.simulated else real):
            if task == "scale":
                scale_task(Path(scratch), args.machines, results)
            else:
                (ims_task if task == "ims" else femto_task)(Path(scratch), methods, results)
    counts = ["first_alarm", "named_at", "danger_hours", "echo_alarms", "missed", "too_early", "ranges", "width"]
    counts += ["seconds", "megabytes", "report_megabytes"]
    results.show([*counts, "ranked_first", "warning", "given", "within"], **dict.fromkeys(counts, "{:.0f}".format))


def main(argv: Sequence[str] | None = None) -> None:
    parser = common.parser("histories", __doc__)
    parser.add_argument("--machines", type=common.positive, default=200, help="machines of the scale task")
    common.run(parser, experiment, argv)


if __name__ == "__main__":
    main()
