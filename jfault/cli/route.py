"""``jfault route``."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jfault.cli import options, terminal
from jfault.cli.listing import COLOURS
from jfault.cli.options import text
from jfault.data.facts import Facts

if TYPE_CHECKING:
    from jfault.workflows.rounds import Point

ERRORS_SHOWN = 20


@options.with_facts
def route(
    manifest: Annotated[
        str, typer.Argument(metavar="MANIFEST", help="A row for each point: machine, point, path, rpm, bearing.")
    ],
    report: Annotated[Path | None, text("--report", "HTML", "Also write a page of priorities, with trends.")] = None,
    csv: Annotated[Path | None, text("--csv", "CSV", "Also write a table with a line for each point.")] = None,
    cache: Annotated[Path | None, text("--cache", "DIR", "Where measurements are kept between runs.")] = None,
    as_json: options.Json = False,
    *,
    facts: Facts,
) -> None:
    """Say which machine needs attention first, and whether it is getting worse.

    Each point is judged against its own early measurements. A row's path is a folder or a pattern, so next month's
    files need no new row, and only they are read. A file's time comes from a time column, the file, or a date in its
    path.

    Measurements are kept in measurements.sqlite, in the user's cache folder; it is safe to delete. A file is read
    again if its size, its modification time, its row or jfault itself has changed. A point is overdue once the route
    has gone on without it for one and a half of its usual intervals.

    \b
    Example:
      jfault route jfault-demo/route.csv --report route.html
    """
    from jfault.report import destination, page, rounds as pages, spreadsheet
    from jfault.workflows import rounds

    with terminal.usage():
        if report:
            destination.check(report, page.SIGNATURE, "report", [manifest, csv])
        if csv:
            destination.check(csv, spreadsheet.ROUTE_SIGNATURE, "table of points", [manifest])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"\d+ of \d+ files")  # Each of them is named below.
        points = rounds.route(manifest, cache=cache, **facts)
    if as_json:
        terminal.write("[\n" + ",\n".join(terminal.strict_json(point.as_json()) for point in points) + "\n]")
    else:
        show(points)
    errors = [error for point in points for error in point.errors]
    for error in errors[:ERRORS_SHOWN]:
        terminal.fail(f"{error.path}: {error.error}")
    if len(errors) > ERRORS_SHOWN:
        terminal.fail(f"and {len(errors) - ERRORS_SHOWN} more files, which --json and --report list")
    if report:
        pages.write(report, points)
    if csv:
        with destination.replacing(csv, spreadsheet.ENCODING) as file:
            spreadsheet.write_points(file, points)
    for path in filter(None, (report, csv)):
        terminal.say(f"Wrote {path}", err=as_json)
    raise typer.Exit(1 if errors else 0)


def show(points: Sequence[Point]) -> None:
    """Print the points that need something done, worst first, and a count of all."""
    from jfault.report.wording import days_left, when

    for point in (point for point in points if point.findings or point.overdue):
        status = typer.style(f"{point.status:<8}", fg=COLOURS.get(point.status), bold=True)
        since = f", since {when(point.since, point)}" if point.since and point.findings else ""
        terminal.write(f"{status}  {terminal.printable(f'{point.machine}, {point.point}')}{since}")
        remarks = [remark for f in point.findings for remark in (f"{f['kind']}: {f['reason']}", f"next: {f['action']}")]
        remarks += [f"time to danger: {days_left(point)}"] * bool(point.days_left and point.days_left[1])
        if point.overdue and point.latest:
            remarks.append(f"overdue: its last usable measurement is of {when(point.latest.time, point)}")
        for remark in remarks:
            terminal.say(remark, 4, dim=True)
    counts = ", ".join(f"{count} {status}" for status, count in Counter(point.status for point in points).items())
    terminal.say(f"{len(points)} points on {len({point.machine for point in points})} machines: {counts}")
