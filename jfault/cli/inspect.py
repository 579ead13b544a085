"""``jfault inspect``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from jfault.cli import options, terminal
from jfault.data.facts import Facts

if TYPE_CHECKING:
    from jfault.data.recording import Recording


@options.with_facts
def inspect(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A recording or a process table.", show_default=False)],
    as_json: options.Json = False,
    *,
    facts: Facts,
) -> None:
    """Show what the reader makes of a file: its format, rate and length, and each column's role and unit.

    Where it is wrong, --time-column, --speed-channel, --ignore and --channel overrule it, in every command.
    """
    from jfault.data.read import read

    found = _summary(read(file, **facts))
    if as_json:
        return terminal.write(terminal.strict_json(found))
    rate, seconds = found["rate"], found["seconds"]
    lines = {
        "format": f"{found['format']}; {'a process table' if found['table'] else 'a recording'}",
        "rate": "not stated" if not rate else f"{rate:g} Hz" if rate >= 1 else f"a row every {1 / rate:g} s",
        "length": f"{found['rows']:,} rows" + (f", {seconds:g} s" if seconds else ""),
        "from": found["start"] and f"{found['start']} to {found['end']}",
        "speed": found["rpm"] and f"{found['rpm']:g} rpm",
    }
    terminal.say(file, bold=True)
    for name, line in lines.items():
        if line:
            terminal.say(f"{name:<8}{line}")
    terminal.say()
    rows = [[c["name"], c["role"], c["unit"] or "", "yes" if c["used"] else "no", c["why"]] for c in found["columns"]]
    terminal.table([["column", "role", "unit", "channel", "why"], *rows], "<<<<<")
    for note in found["notes"]:
        terminal.say(f"note: {note}", dim=True)
    if found["table"] and not rate:
        terminal.say("If this is vibration, give --rate, and its columns are sorted as a machine's.", dim=True)


def _summary(recording: Recording) -> dict[str, Any]:
    times, units = recording.times, dict(zip(recording.channels, recording.units, strict=True))
    dated = times is not None and times.dtype.kind == "M"
    start, end = (str(times[row].astype("M8[s]")) if times is not None and dated else None for row in (0, -1))
    return {
        "path": recording.name,
        "format": recording.format,
        "table": recording.is_table,
        "rate": recording.rate,
        "rows": len(recording),
        "seconds": recording.rate and len(recording) / recording.rate,
        "start": start,
        "end": end,
        "rpm": recording.rpm,
        "columns": [
            column._replace(unit=units.get(column.name, column.unit))._asdict() for column in recording.columns
        ],
        "notes": recording.notes,
    }
