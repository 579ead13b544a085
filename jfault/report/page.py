"""The HTML report: one page with no outside resource."""

from __future__ import annotations

import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import IO, TYPE_CHECKING, Any, cast

import jfault
from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.diagnosis import BAD_DATA, STOPPED, Diagnosis, Failure
from jfault.errors import visible
from jfault.report import destination

if TYPE_CHECKING:
    from jfault.frontends.rows import Rows
    from jfault.model import Model

SIGNATURE = re.compile(rb'<!doctype html>\s*<html lang="en" data-generator="jfault">')
# In the order of the page, each with the words on its button.
STATUSES = {"danger": "danger", "alert": "alert", "watch": "watch", "bad-data": "bad data", "failed": "not diagnosed"}
STATUSES |= {"stopped": "stopped", "ok": "ok"}


def status(verdict: str) -> str:
    """``fault`` for any named fault; otherwise the verdict."""
    return verdict if verdict in (NORMAL, UNKNOWN, STOPPED, BAD_DATA) else "fault"


def _shown(value: object) -> object:
    return visible(value) if type(value) is str else value


@cache
def templates() -> Any:
    """The Jinja environment of all reports."""
    import jinja2

    from jfault.report.charts import LEVELS
    from jfault.report.spectra import library

    loader = jinja2.PackageLoader(__package__)
    found = jinja2.Environment(loader=loader, autoescape=True, finalize=_shown, trim_blocks=True, lstrip_blocks=True)
    found.globals.update(LEVELS=LEVELS, STATUSES=STATUSES, status=status, library=library)
    return found


@dataclass(frozen=True)
class Card:
    """One file in the report: its row of the fleet table, and its section as HTML.

    ``severity`` orders the files of one status, the worst highest.
    """

    path: str
    status: str
    kinds: str
    reason: str
    action: str = ""
    severity: float = 0.0
    figures: dict[str, Any] = field(default_factory=dict)
    html: str = ""


def card(model: Model, recording: Recording, diagnosis: Diagnosis) -> Card:
    """Draw a recording, after which it is no longer needed."""
    evidence, findings = diagnosis.evidence, diagnosis.findings
    if diagnosis.rows is not None:
        from jfault.report import process

        template, details = "process.html", process.details(recording, diagnosis, cast("Rows", model.front_end))
        furthest = evidence["variables"][0]
        figures = {"rows": len(recording), "onset": evidence["onset"]}
        figures["variable"] = findings[0]["channel"] or "" if findings else furthest["name"]
        severity = furthest["distance"]
    else:
        from jfault.report import vibration

        template, details, figures = "vibration.html", vibration.details(recording, diagnosis), diagnosis.measured
        severity = findings[0]["severity"] if findings else figures.get("velocity_mm_s") or 0.0
    html = templates().get_template(template).render(details, recording=recording, diagnosis=diagnosis)
    kinds = ", ".join(dict.fromkeys(finding["kind"] for finding in findings))
    reason, action = (findings[0]["reason"], findings[0]["action"]) if findings else (evidence["reason"], "")
    return Card(diagnosis.path, diagnosis.status, kinds, reason, action, severity, figures, html)


class Page:
    """Collects cards in any order. Their sections wait in the file ``spool``, so that memory does not fill up."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._cards: list[tuple[Card, int, int]] = []

    def add(self, item: Card | Failure) -> None:
        """One more file."""
        if isinstance(item, Failure):
            item = Card(item.path, "failed", "", item.error)
        start = self._spool.tell()
        self._cards.append((replace(item, html=""), start, self._spool.write(item.html.encode(errors="replace"))))

    def _sections(self) -> Iterator[tuple[Card, str]]:
        for card, start, size in self._cards:
            self._spool.seek(start)
            yield card, self._spool.read(size).decode()

    def render(self, model: Model, model_name: str) -> Iterator[str]:
        """The page in pieces, worst file first."""
        self._cards.sort(key=lambda c: (list(STATUSES).index(c[0].status), -c[0].severity))
        cards = [card for card, _, _ in self._cards]
        about = {"model": model, "model_name": model_name, "version": jfault.__version__}
        counts, date = Counter(card.status for card in cards), time.strftime("%Y-%m-%d at %H:%M")
        template = templates().get_template("page.html")
        return template.generate(about, cards=cards, counts=counts, sections=self._sections(), date=date)


@contextmanager
def writing(path: destination.PathLike, model: Model, model_name: str) -> Iterator[Page]:
    """A page to add cards to, which is written when the block ends. It replaces nothing but an earlier report."""
    destination.check(path, SIGNATURE, "report")
    with destination.replacing(path) as file, tempfile.TemporaryFile() as spool:
        page = Page(spool)
        yield page
        file.writelines(page.render(model, model_name))
