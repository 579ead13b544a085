"""How ``jfault diagnose`` prints its results: each as it arrives, so that none has to be kept."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import typer

from jfault.cli import terminal
from jfault.diagnosis import WATCH, Failure

if TYPE_CHECKING:
    from jfault.diagnosis import Diagnosis
    from jfault.model import Model

FAILED = "failed"
NAMES_SHOWN = 4
EVENTS_SHOWN = 20
COLOURS = {"ok": "green", "watch": "yellow", "alert": "red", "danger": "bright_red"}


class JsonListing:
    """A JSON list with one line for each file."""

    def __init__(self) -> None:
        self._before = "["

    def add(self, result: Diagnosis | Failure) -> None:
        """Print one result."""
        terminal.write(f"{self._before}\n{terminal.strict_json(result.as_json())}", nl=False)
        self._before = ","

    def finish(self) -> None:
        """Close the list."""
        terminal.write("[]" if self._before == "[" else "\n]")


class TextListing:
    """A line for each file, its findings below it, and a count at the end."""

    def __init__(self, model: Model) -> None:
        self._width = max(len(terminal.printable(name)) for name in (*model.classes, "misalignment"))
        self._counts: Counter[str] = Counter()

    def add(self, result: Diagnosis | Failure) -> None:
        """Print one result. The cause of a failure goes to standard error."""
        if not self._counts:
            terminal.write(f"{'verdict':<{self._width}}  status    file", bold=True)
        verdict, status = (FAILED, FAILED) if isinstance(result, Failure) else (result.verdict, result.status)
        self._counts[status] += 1
        words = typer.style(
            f"{terminal.printable(verdict):<{self._width}}  {status:<8}", fg=COLOURS.get(status), bold=True
        )
        terminal.write(f"{words}  {terminal.printable(result.path)}")
        for remark in () if isinstance(result, Failure) else _remarks(result):
            terminal.say(remark, 4, dim=True)

    def finish(self) -> None:
        """Print the count, and what the verdicts that name no fault mean."""
        terminal.say()
        if (total := self._counts.total()) > 1:
            terminal.say(f"{total} files: {', '.join(f'{n} {status}' for status, n in self._counts.most_common())}")
        if self._counts[WATCH]:
            terminal.say("watch means a sign that a sound machine can show too, or data that match no known class.")


def _of_table(diagnosis: Diagnosis) -> list[str]:
    """Its worst findings, with the events in the order of time, and what to do."""
    shown = sorted(diagnosis.findings[:EVENTS_SHOWN], key=lambda f: f.get("evidence", {}).get("first_row", -1))
    remarks = [f"{finding['kind']}: {finding['reason']}" for finding in shown]
    if more := len(diagnosis.findings) - len(shown):
        remarks.append(f"and {more} lesser findings; --events writes all the events")
    return remarks + [f"next: {action}" for action in dict.fromkeys(finding["action"] for finding in shown)]


def _remarks(diagnosis: Diagnosis) -> list[str]:
    evidence, several = diagnosis.evidence, len(diagnosis.measured.get("levels", ())) > 1
    remarks = [] if diagnosis.findings else [evidence["reason"]]
    if diagnosis.rows:
        remarks += _of_table(diagnosis)
    for finding in () if diagnosis.rows else diagnosis.findings:
        remarks += [f"channel {finding['channel']}: " * several + finding["reason"], f"next: {finding['action']}"]
    if attributes := list(evidence.get("attributes_for", ())):
        remarks.append(f"attributes found: {'; '.join(attributes[:NAMES_SHOWN])}")
    return remarks + [f"note: {note}" for note in evidence["notes"]]
