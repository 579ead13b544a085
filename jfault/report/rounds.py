"""The report on a route: one page of priorities, and then each point's trends, waterfall and latest evidence."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from statistics import median
from typing import TYPE_CHECKING, Any

import numpy as np

import jfault
from jfault.data.recording import ISO_LIMITS
from jfault.report import destination, page, wording
from jfault.vibration.days import Day
from jfault.vibration.levels import DEFAULT_ISO
from jfault.vibration.trends import BEARING_KINDS, TrendRules

if TYPE_CHECKING:
    from jfault.workflows.rounds import Point

# As many as fit on one printed page.
MACHINES_SHOWN, GAPS_SHOWN = 10, 6
WATERFALL_ROWS = 16


def _seconds(moment: datetime) -> int:
    return round(moment.replace(tzinfo=UTC).timestamp())


def _factor(rise: float | None) -> float | None:
    return None if rise is None else float(f"{10 ** (rise / 20):.3g}")


def _line(days: Sequence[Day], order: float, rules: TrendRules) -> list[float | None]:
    """The amplitude of the lines at that order on each day, as a multiple of the early ones since the last repair."""
    factors, early = [], list[float]()
    for day in days:
        amplitude = day.step.amplitude(order * (day.step.measurement.rpm or 0) / 60)
        early = ([] if day.step.repaired else early) + [amplitude] * bool(amplitude)
        factors.append(float(f"{amplitude / median(early[: rules.early]):.3g}") if amplitude else None)
    return factors


def _trends(point: Point, order: float | None, rules: TrendRules) -> dict[str, Any]:
    days = [day for day in point.history if day.step.usable]
    common = {
        "times": [_seconds(day.time) for day in days],
        "repairs": [_seconds(day.time) for day in point.history if day.step.repaired],
    }
    series = {"high frequencies": [_factor(day.step.level or 0) for day in days]}
    series |= {f"lines at order {order:.2f}": _line(days, order, rules)} if order else {}
    limits = {"alert, if it lasts": _factor(rules.rise), "jump": _factor(rules.jump)}
    velocities = [day.step.measurement.velocity_mm_s for day in days]
    if any(velocities):
        zones = dict(
            zip(("zone C", "zone D"), ISO_LIMITS[days[-1].step.measurement.iso or DEFAULT_ISO][1:], strict=True)
        )
        velocity = {"series": {"mm/s": [v and round(v, 2) for v in velocities]}, "limits": zones, "log": False}
    else:
        factors = [_factor(day.step.velocity or 0) for day in days]
        velocity = {"series": {"times its normal": factors}, "limits": limits, "log": True}
    rises = {"series": series, "limits": limits, "log": True, "statuses": [day.status for day in days]}
    return {"rises": common | rises, "velocity": common | velocity}


def details(point: Point, rules: TrendRules) -> dict[str, Any]:
    """The variables of a point's section: for the channel of its worst finding, the spectra in which that shows."""
    if not (latest := point.latest):
        return {}
    measured, lead = latest.step.measurement, next(iter(latest.findings), None)
    loudest = max(measured.channels, key=lambda name: measured.channels[name].high)
    name = lead["channel"] if lead and lead["channel"] in measured.channels else loudest
    reading, shaft = measured.channels[name or loudest], measured.rpm and measured.rpm / 60
    orders = {f["kind"]: f["evidence"]["order"] for f in latest.findings if "order" in f.get("evidence", {})}
    marks = [
        {"part": kind, "hertz": [round(k * order * (shaft or 0), 1) for k in (1, 2, 3)]}
        for kind, order in orders.items()
    ]
    unit, known = reading.levels["unit"] or "the file's unit", reading.levels["velocity_mm_s"] is not None
    harmonics = [{"part": "shaft", "hertz": [round(k * shaft, 2) for k in (1, 2, 3)]}] if shaft else []
    spectra = {
        "envelope": reading.envelope and reading.envelope._asdict() | {"unit": unit, "shaft": shaft, "marks": marks},
        "spectrum": reading.spectrum
        and reading.spectrum._asdict()
        | {"unit": "mm/s RMS" if known else "relative", "shaft": shaft, "marks": harmonics},
    }
    shown = "envelope" if reading.envelope and (not lead or lead["kind"] in BEARING_KINDS) else "spectrum"
    rows = [
        trace._asdict() | {"label": wording.when(day.time, point), "status": day.status}
        for day in point.history
        if (trace := getattr(day.step.measurement.channels.get(name or loudest), shown, None))
    ]
    chosen = np.unique(np.linspace(0, len(rows) - 1, WATERFALL_ROWS).round().astype(int)) if rows else ()
    waterfall = {"waterfall": [rows[number] for number in chosen], "of_envelopes": shown == "envelope"}
    return (
        {"channel": name, "measured": measured}
        | spectra
        | waterfall
        | _trends(point, next(iter(orders.values()), None), rules)
    )


def write(path: destination.PathLike, points: Sequence[Point], rules: TrendRules | None = None) -> None:
    """One HTML file that works offline, of the points that `jfault.route` gave with those ``rules``."""
    destination.check(path, page.SIGNATURE, "report")
    machines: dict[str, list[tuple[int, Point]]] = {}
    for number, point in enumerate(points, 1):
        machines.setdefault(point.machine, []).append((number, point))
    variables = {
        "points": points,
        "machines": len(machines),
        "attention": [own for own in machines.values() if own[0][1].status in ("watch", "alert", "danger")],
        "gaps": [(n, p) for n, p in enumerate(points, 1) if p.overdue or p.errors or not p.history[-1].step.usable],
        "counts": Counter(point.status for point in points),
        "last": max((point.history[-1].time for point in points if point.history), default=None),
        "sections": ((point, details(point, rules or TrendRules())) for point in points),
        "version": jfault.__version__,
        "date": time.strftime("%Y-%m-%d"),
        "words": wording,
        "MACHINES_SHOWN": MACHINES_SHOWN,
        "GAPS_SHOWN": GAPS_SHOWN,
    }
    with destination.replacing(path) as file:
        file.writelines(page.templates().get_template("route.html").generate(variables))
