"""Results as CSV: a line for each file, or for each point of a route."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TextIO

from jfault.errors import visible
from jfault.report import wording

if TYPE_CHECKING:
    from jfault.diagnosis import Diagnosis, Failure, Finding
    from jfault.workflows.rounds import Point

# The byte-order mark makes Excel read the file as UTF-8.
ENCODING = "utf-8-sig"
COLUMNS: tuple[str, ...] = ("path", "verdict", "probability", "channel", "onset", "reason", "notes", "error")
COLUMNS += ("status", "findings", "action", "rpm", "velocity_mm_s")
_HEADER = f"path,verdict(,({'|'.join(COLUMNS)}))+"
# A sheet to which someone has added a column is theirs, and no longer matches.
SIGNATURE = re.compile(rb"(\xef\xbb\xbf)?" + _HEADER.encode() + rb'(,p_[^,\r\n]*|,"p_([^"]|"")*")+\r?\n')
ROUTE_COLUMNS: tuple[str, ...] = (
    "machine",
    "point",
    "status",
    "since",
    "findings",
    "reason",
    "action",
    "change",
    "days_left_low",
)
ROUTE_COLUMNS += ("days_left_high", "measured", "rpm", "velocity_mm_s", "level_rise_db", "overdue", "errors")
ROUTE_SIGNATURE = re.compile(rb"(\xef\xbb\xbf)?" + ",".join(ROUTE_COLUMNS).encode() + rb"\r?\n")


def as_text(cell: str) -> str:
    """A cell that no spreadsheet will take for a formula, and no terminal for a command."""
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + visible(cell)


def _safe(cells: dict[str, Any]) -> dict[str, Any]:
    return {name: as_text(cell) if isinstance(cell, str) else cell for name, cell in cells.items()}


def _of_findings(findings: Sequence[Finding]) -> dict[str, Any]:
    kinds = "; ".join(f"{finding['kind']} ({finding['status']})" for finding in findings)
    return {"findings": kinds, "action": findings[0]["action"] if findings else None}


class Spreadsheet:
    """Writes the header at once, and a line for each `add`."""

    def __init__(self, file: TextIO, classes: Sequence[str]) -> None:
        self._writer = csv.DictWriter(file, [*COLUMNS, *(f"p_{name}" for name in classes)], lineterminator="\n")
        self._writer.writerow({name: visible(name) for name in self._writer.fieldnames})

    def add(self, result: Diagnosis | Failure) -> None:
        """One file's line."""
        fields: dict[str, Any] = result.as_json()
        evidence, probabilities = fields.get("evidence", {}), fields.get("probabilities", {})
        cells = {name: (evidence | fields).get(name) for name in COLUMNS}
        cells["notes"] = "; ".join(evidence.get("notes", ()))
        cells |= _of_findings(fields.get("findings", ()))
        cells |= {f"p_{name}": round(value, 6) for name, value in probabilities.items()}
        cells["probability"] = cells.get(f"p_{cells['verdict']}")
        self._writer.writerow(_safe(cells))


def write_points(file: TextIO, points: Sequence[Point]) -> None:
    """A line for each point of a route."""
    writer = csv.DictWriter(file, ROUTE_COLUMNS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for point in points:
        cells = (point.latest.as_json() if point.latest else {}) | _of_findings(point.findings)
        cells |= {name: getattr(point, name) for name in ("machine", "point", "status", "since", "overdue")}
        cells |= zip(("days_left_low", "days_left_high"), point.days_left or (), strict=False)
        cells["reason"] = point.findings[0]["reason"] if point.findings else None
        cells |= {"change": wording.change(point), "measured": point.latest and point.latest.time}
        cells |= {name: round(cell, 2) for name, cell in cells.items() if name in ("rpm", "velocity_mm_s") and cell}
        writer.writerow(_safe(cells | {"errors": len(point.errors)}))
