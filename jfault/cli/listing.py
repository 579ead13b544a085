"""How ``jfault diagnose`` prints its results: each as it arrives, so that none has to be kept."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import typer

from jfault.cli import terminal
from jfault.data.recording import NORMAL, UNKNOWN
from jfault.diagnosis import Failure

if TYPE_CHECKING:
    from jfault.diagnosis import Diagnosis
    from jfault.model import Model

FAILED = "failed"
NAMES_SHOWN = 4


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
    """A line for each file, its reasons below it, and a count at the end."""

    def __init__(self, model: Model) -> None:
        self._per_row = model.front_end.per_row
        self._width = max(len(terminal.printable(name)) for name in (*model.classes, UNKNOWN))
        self._counts: Counter[str] = Counter()

    def add(self, result: Diagnosis | Failure) -> None:
        """Print one result."""
        if not self._counts:
            terminal.write(f"{'verdict':<{self._width}}  prob.  file", bold=True)
        if isinstance(result, Failure):
            verdict, probability, remarks = FAILED, None, []  # The cause goes to standard error.
        else:
            verdict, probability = result.verdict, result.probabilities.get(result.verdict)
            remarks = self._remarks(verdict, result.evidence)
        self._counts[verdict] += 1
        colour = {NORMAL: "green", UNKNOWN: "yellow", FAILED: None}.get(verdict, "red")
        word = typer.style(f"{terminal.printable(verdict):<{self._width}}", fg=colour, bold=True)
        terminal.write(
            f"{word}  {'' if probability is None else f'{probability:.2f}':>5}  {terminal.printable(result.path)}"
        )
        for remark in remarks:
            terminal.say(remark, self._width + 9, dim=True)

    def _remarks(self, verdict: str, evidence: dict[str, Any]) -> list[str]:
        remarks = [evidence["reason"]] if verdict != NORMAL or self._per_row else []
        if self._per_row and verdict != NORMAL:
            moved = (
                f"{'column ' * v['name'].isdigit()}{v['name']} ({v['distance']:.1f})"
                for v in evidence["variables"][:NAMES_SHOWN]
            )
            remarks.append(f"furthest from normal, in standard deviations: {', '.join(moved)}")
        if attributes := list(evidence.get("attributes_for", ())):
            remarks.append(f"attributes found: {'; '.join(attributes[:NAMES_SHOWN])}")
        return remarks + [f"note: {note}" for note in evidence["notes"]]

    def finish(self) -> None:
        """Print the count, and what the verdicts that name no fault mean."""
        terminal.say()
        if (total := self._counts.total()) > 1:
            terminal.say(f"{total} files: {', '.join(f'{n} {verdict}' for verdict, n in self._counts.most_common())}")
        if self._counts[NORMAL] and not self._per_row:
            terminal.say("normal means that no bearing defect was found; other faults are not ruled out.")
        if self._counts[UNKNOWN]:
            terminal.say("unknown means that the data match no class that the model knows, and deserve a look.")
