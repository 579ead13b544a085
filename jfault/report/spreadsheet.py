"""Diagnoses as CSV, one line for each file."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TextIO

from jfault.errors import visible

if TYPE_CHECKING:
    from jfault.diagnosis import Diagnosis, Failure

# The byte-order mark makes Excel read the file as UTF-8.
ENCODING = "utf-8-sig"
COLUMNS: tuple[str, ...] = ("path", "verdict", "probability", "channel", "onset", "reason", "notes", "error")
COLUMNS += ("status", "findings", "action", "rpm", "velocity_mm_s")
_HEADER = f"path,verdict(,({'|'.join(COLUMNS)}))+"
# A sheet to which someone has added a column is theirs, and no longer matches.
SIGNATURE = re.compile(rb"(\xef\xbb\xbf)?" + _HEADER.encode() + rb'(,p_[^,\r\n]*|,"p_([^"]|"")*")+\r?\n')


def as_text(cell: str) -> str:
    """A cell that no spreadsheet will take for a formula, and no terminal for a command."""
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + visible(cell)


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
        findings = fields.get("findings", ())
        cells["findings"] = "; ".join(f"{finding['kind']} ({finding['status']})" for finding in findings)
        cells["action"] = findings[0]["action"] if findings else None
        cells |= {f"p_{name}": round(value, 6) for name, value in probabilities.items()}
        cells["probability"] = cells.get(f"p_{cells['verdict']}")
        self._writer.writerow({name: as_text(cell) if isinstance(cell, str) else cell for name, cell in cells.items()})
