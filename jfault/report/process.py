"""What the report shows of a process table."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from jfault.data.recording import NORMAL, Recording
from jfault.diagnosis import Diagnosis
from jfault.frontends import tables
from jfault.frontends.rows import Rows
from jfault.report.charts import Axis, Chart

CELLS = 400
LANES = 8
TRACES = 6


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


def details(recording: Recording, diagnosis: Diagnosis, front_end: Rows) -> dict[str, Any]:
    """The variables of the template ``process.html``. Traces are in the table's own units."""
    variables = diagnosis.evidence["variables"][:TRACES]
    table = tables.values(recording, front_end.columns)
    time = Axis(0, len(table))
    traces = []
    for variable in variables:
        values = table[:, front_end.columns.index(variable["name"])]
        traces.append(variable | {"chart": Chart.of(values, time, Axis.around(values))})
    return {"time": time, "lanes": lanes(diagnosis.rows or []), "traces": traces}
