"""What the report shows of a process table."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jfault.data.recording import NORMAL, Recording
from jfault.data.times import has_clock, time_of
from jfault.diagnosis import Diagnosis
from jfault.frontends.rows import Rows
from jfault.frontends.series import forward_filled
from jfault.process.events import in_words
from jfault.report.charts import Axis, Chart

CELLS = 400
LANES = 8
TRACES = 6
EVENTS = 50


def lanes(rows: Sequence[str]) -> list[dict[str, Any]]:
    """For each frequent verdict, the stretches of the table that have it, as percentages of its length.

    A long table is drawn in cells of several rows. A cell is solid where most of them have the verdict, and faint where
    fewer do.
    """
    counts = Counter(rows)
    names = sorted((name for name, _ in counts.most_common(LANES)), key=lambda name: name != NORMAL)
    edges = np.linspace(0, len(rows), min(len(rows), CELLS) + 1).astype(int)
    verdicts = np.array(rows, dtype=object)
    drawn = []
    for name in names:
        shares = np.add.reduceat((verdicts == name).astype(int), edges[:-1]) / np.diff(edges)
        stretches, cell = [], 0
        for strength, run in itertools.groupby(np.ceil(2 * shares)):
            start, cell = cell, cell + len(list(run))
            if strength:
                left, right = 100 * edges[[start, cell]] / len(rows)
                stretches.append({"left": round(left, 2), "width": round(right - left, 2), "faint": strength < 2})
        drawn.append({"verdict": name, "count": counts[name], "stretches": stretches})
    return drawn


def _ticks(recording: Recording, axis: Axis, most: int) -> list[tuple[float, str]]:
    """Round row numbers, each labelled with its time if it has one. A date is shown only where it changes."""
    ticks = [(at, time_of(recording, int(float(row)))) for at, row in axis.ticks(most) if float(row) < len(recording)]
    labelled, day = [], ""
    for at, moment in dict(ticks).items():
        date, _, clock = str(moment).rpartition("T")
        seconds = (recording.rate or 0) * 300 > len(recording)
        labelled.append((at, f"{date[5:] * (date != day)} {clock[: 8 if seconds else 5]}".strip() if date else clock))
        day = date
    return labelled


@dataclass(frozen=True)
class TimeAxis(Axis):
    """The rows of a table, with their times as labels."""

    recording: Recording

    def ticks(self, most: int) -> list[tuple[float, str]]:
        return _ticks(self.recording, Axis(self.low, self.high), most)


def details(recording: Recording, diagnosis: Diagnosis, front_end: Rows) -> dict[str, Any]:
    """The variables of the template ``process.html``. Traces are in the table's own units.

    They show the leading tag of each event first. Stops and error codes are drawn flat, or they would set the scale.
    """
    events = sorted(diagnosis.events, key=lambda event: event["first_row"] - event["last_row"])[:EVENTS]
    ranked = [e["tags"][rank]["name"] for rank in range(TRACES) for e in events if rank < len(e["tags"])]
    names = [*dict.fromkeys(ranked + [variable["name"] for variable in diagnosis.evidence["variables"]])][:TRACES]
    table, time, traces = front_end.cleaned(recording), TimeAxis(0, len(recording), recording), []
    for name in names:
        values = forward_filled(table.values[:, front_end.columns.index(name)])
        values = np.nan_to_num(forward_filled(values[::-1])[::-1])
        own = [event for event in events if any(tag["name"] == name for tag in event["tags"])]
        traces.append({"name": name, "chart": Chart.of(values, time, Axis.around(values)), "events": own})
    listed = [e | {"words": [*map(in_words, e["tags"])]} for e in sorted(events, key=lambda event: event["first_row"])]
    drawn = {"time": time, "clock": has_clock(recording), "lanes": lanes(diagnosis.rows or []), "traces": traces}
    return drawn | {"events": listed, "more": len(diagnosis.events) - len(events)}
