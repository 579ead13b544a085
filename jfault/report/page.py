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
from jfault.diagnosis import Diagnosis, Failure
from jfault.report import destination

if TYPE_CHECKING:
    from jfault.frontends.rows import Rows
    from jfault.model import Model

SIGNATURE = re.compile(rb'<!doctype html>\s*<html lang="en" data-generator="jfault">')
STATUSES = ("fault", UNKNOWN, "failed", NORMAL)


def status(verdict: str) -> str:
    """``fault`` for any named fault; otherwise the verdict."""
    return verdict if verdict in (NORMAL, UNKNOWN) else "fault"


@cache
def _templates() -> Any:
    import jinja2

    from jfault.report.charts import LEVELS

    loader = jinja2.PackageLoader(__package__)
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.globals.update(LEVELS=LEVELS, status=status)
    return templates


@dataclass(frozen=True)
class Card:
    """One file in the report: its row of the fleet table, and its section as HTML.

    ``severity`` orders the files of one status, the worst highest.
    """

    path: str
    status: str
    verdict: str
    reason: str
    probability: float | None = None
    severity: tuple[float, ...] = ()
    figures: dict[str, Any] = field(default_factory=dict)
    html: str = ""


def card(model: Model, recording: Recording, diagnosis: Diagnosis) -> Card:
    """Draw a recording, after which it is no longer needed."""
    evidence, probability = diagnosis.evidence, diagnosis.probabilities.get(diagnosis.verdict)
    if diagnosis.rows is not None:
        from jfault.report import process

        template, details = "process.html", process.details(recording, diagnosis, cast("Rows", model.front_end))
        furthest = evidence["variables"][0]
        figures = {"rows": len(recording), "onset": evidence["onset"], "variable": furthest["name"]}
        strength = furthest["distance"]
    else:
        from jfault.report import vibration

        template, details = "vibration.html", vibration.details(recording, diagnosis)
        strength = max((line["height_db"] for line in evidence.get("lines", ())), default=0.0)
        figures = details["statistics"] | {"line": strength or None}
    doubt = 1 - diagnosis.probabilities.get(NORMAL, 0)
    severity = (doubt,) if diagnosis.verdict == NORMAL else (strength, doubt)
    html = _templates().get_template(template).render(details, recording=recording, diagnosis=diagnosis)
    verdict = diagnosis.verdict
    return Card(diagnosis.path, status(verdict), verdict, evidence["reason"], probability, severity, figures, html)


class Page:
    """Collects cards in any order. Their sections wait in the file ``spool``, so that memory does not fill up."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._cards: list[tuple[Card, int, int]] = []

    def add(self, item: Card | Failure) -> None:
        """One more file."""
        if isinstance(item, Failure):
            item = Card(item.path, "failed", "failed", item.error)
        start = self._spool.tell()
        self._cards.append((replace(item, html=""), start, self._spool.write(item.html.encode(errors="replace"))))

    def _sections(self) -> Iterator[tuple[Card, str]]:
        for card, start, size in self._cards:
            self._spool.seek(start)
            yield card, self._spool.read(size).decode()

    def render(self, model: Model, model_name: str) -> Iterator[str]:
        """The page in pieces, worst file first."""
        self._cards.sort(key=lambda c: (STATUSES.index(c[0].status), [-value for value in c[0].severity]))
        cards = [card for card, _, _ in self._cards]
        about = {"model": model, "model_name": model_name, "version": jfault.__version__}
        counts, date = Counter(card.status for card in cards), time.strftime("%Y-%m-%d at %H:%M")
        template = _templates().get_template("page.html")
        return template.generate(about, cards=cards, counts=counts, sections=self._sections(), date=date)


@contextmanager
def writing(path: destination.PathLike, model: Model, model_name: str) -> Iterator[Page]:
    """A page to add cards to, which is written when the block ends. It replaces nothing but an earlier report."""
    destination.check(path, SIGNATURE, "report")
    with destination.replacing(path) as file, tempfile.TemporaryFile() as spool:
        page = Page(spool)
        yield page
        file.writelines(page.render(model, model_name))
