"""The events of process tables as CSV."""

import csv
import re
from typing import Any, TextIO

from jfault.diagnosis import Diagnosis
from jfault.report.spreadsheet import as_text

COLUMNS: tuple[str, ...] = ("path", "start", "end", "ongoing", "verdict", "kind", "status", "first_row", "last_row")
COLUMNS += ("tag", "direction", "change", "unit", "tags", "candidates")
SIGNATURE = re.compile(rb"(\xef\xbb\xbf)?" + ",".join(COLUMNS).encode() + rb"\r?\n")


class EventLog:
    """A line for each event, with its leading tag in columns and all its tags in words."""

    def __init__(self, file: TextIO) -> None:
        self._writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n")
        self._writer.writeheader()

    def add(self, diagnosis: Diagnosis) -> None:
        """One file's events."""
        from jfault.process.events import in_words

        for event in diagnosis.events:
            cells: dict[str, Any] = {"path": diagnosis.path, **event, "tags": "; ".join(map(in_words, event["tags"]))}
            cells["candidates"] = "; ".join(event["candidates"])
            for tag in event["tags"][:1]:
                cells |= {"tag": tag["name"], **tag, "change": tag["change"] and float(f"{tag['change']:.4g}")}
            self._writer.writerow({name: as_text(c) if isinstance(c, str) else c for name, c in cells.items()})
