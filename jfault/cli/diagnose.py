"""``jfault diagnose``."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jfault.cli import options, terminal
from jfault.cli.options import text
from jfault.data.facts import Facts
from jfault.errors import InputError, UsageError

if TYPE_CHECKING:
    from jfault.data.recording import Recording
    from jfault.data.sources import Entry
    from jfault.model import Model


@options.with_facts
def diagnose(
    context: typer.Context,
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH]...", help="Recordings, process tables, folders or manifests.", show_default=False
        ),
    ] = None,
    manifest: Annotated[
        str | None, text("--manifest", "CSV", "A list of files: path, and any of rate, rpm, bearing, channel and more.")
    ] = None,
    model: options.ModelFolder = "pretrained",
    baseline: options.Baseline = None,
    report: Annotated[Path | None, text("--report", "HTML", "Also write a page with plots, worst file first.")] = None,
    csv: Annotated[Path | None, text("--csv", "CSV", "Also write a table with a line for each file.")] = None,
    events: Annotated[Path | None, text("--events", "CSV", "Also write the events of process tables.")] = None,
    as_json: options.Json = False,
    *,
    facts: Facts,
) -> None:
    """Give a verdict on each file, with its evidence.

    The status is ok, watch, alert, danger, stopped or bad-data. The pretrained model needs the sampling rate and the
    shaft speed, from the file, the manifest or the options. With the bearing it names the faulty part, and with a unit
    it judges the level and the rotor. A process table needs a --model from `jfault train`.

    The manifest's files follow the PATHs, and one that is in both is diagnosed once. Files are read as they are needed,
    on up to four threads. If some files of the baseline are labelled `normal`, those with other labels are left out.

    \b
    Examples:
      jfault diagnose pump.csv --rate 25600 --rpm 1480 --bearing 6205 --unit g
      jfault diagnose --manifest fleet.csv --report fleet.html
      jfault diagnose today.csv --model plant-model --events events.csv
    """
    if not paths and not manifest:
        context.fail("Give the files or folders to diagnose, or --manifest.")

    from jfault.report import destination, event_log, page, spreadsheet

    entries = _entries(paths or (), manifest, facts)
    healthy = options.healthy(baseline, facts, entries)
    with terminal.usage():
        inputs = [*(paths or ()), manifest, *(baseline or ()), *(e.path for e in entries), *(r.name for r in healthy)]
        if report:
            destination.check(report, page.SIGNATURE, "report", [*inputs, csv, events])
        if csv:
            destination.check(csv, spreadsheet.SIGNATURE, "table of results", [*inputs, events])
        if events:
            destination.check(events, event_log.SIGNATURE, "table of events", inputs)
    opened = options.open_model(model)
    if events and not opened.front_end.per_row:
        raise UsageError("--events is for process tables; give a --model that was trained on them")
    failed = show(opened, model, entries, healthy, report=report, csv=csv, events=events, as_json=as_json)
    raise typer.Exit(1 if failed else 0)


def _entries(paths: Sequence[str], manifest: str | None, facts: Facts) -> list[Entry]:
    """The paths, then the manifest's rows. A file that both name is taken from the manifest, which knows more of it."""
    from jfault.data import sources

    entries = []
    for path in paths:
        try:
            entries += sources.entries(path, **facts)
        except InputError as error:
            entries.append(sources.Entry(path, fault=str(error).removeprefix(f"{Path(path)}: ")))
    rows = sources.listed(manifest, **facts) if manifest else []
    listed = {os.path.realpath(row.path) for row in rows} if entries else set()
    return [entry for entry in entries if not listed or os.path.realpath(entry.path) not in listed] + rows


def show(
    model: Model,
    model_name: str,
    entries: Sequence[Entry],
    baseline: Sequence[Recording] = (),
    *,
    report: Path | None = None,
    csv: Path | None = None,
    events: Path | None = None,
    as_json: bool = False,
) -> int:
    """Diagnose the entries, print the results and write the files. Returns the number that failed."""
    from jfault.cli.listing import JsonListing, TextListing
    from jfault.diagnosis import Diagnosis, Failure
    from jfault.progress import progress_bar
    from jfault.report import destination, event_log, page, spreadsheet
    from jfault.workflows.batch import over_files

    def examine(recording: Recording) -> tuple[Diagnosis, page.Card | None]:
        diagnosis = model.diagnose(recording, baseline=baseline)
        return diagnosis, page.card(model, recording, diagnosis) if report else None

    listing, failed = JsonListing() if as_json else TextListing(model), 0
    with ExitStack() as stack:
        sheet = csv and spreadsheet.Spreadsheet(
            stack.enter_context(destination.replacing(csv, spreadsheet.ENCODING)), model.classes
        )
        log = events and event_log.EventLog(stack.enter_context(destination.replacing(events, spreadsheet.ENCODING)))
        pages = report and stack.enter_context(page.writing(report, model, model_name))
        # On a terminal the results themselves show the progress, and a bar would draw over them.
        has_bar = len(entries) > 1 and not sys.stdout.isatty()
        tick = stack.enter_context(progress_bar("diagnosing", len(entries))) if has_bar else lambda amount: None
        for outcome in over_files(examine, entries):
            result, card = (outcome, outcome) if isinstance(outcome, Failure) else outcome
            listing.add(result)
            if isinstance(result, Failure):
                failed += 1
                terminal.fail(f"{result.path}: {result.error}")
            if sheet:
                sheet.add(result)
            if log and not isinstance(result, Failure):
                log.add(result)
            if pages and card:
                pages.add(card)
            tick(1)
    listing.finish()
    for path in filter(None, (report, csv, events)):
        terminal.say(f"Wrote {path}", err=as_json)
    return failed
