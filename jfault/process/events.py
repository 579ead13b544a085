"""Events in a process table: when each began and ended, which tags moved, and the diagnosis that they add up to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.data.times import time_of
from jfault.diagnosis import (
    ALERT,
    BAD_DATA,
    SENSOR,
    STOPPED,
    WATCH,
    Diagnosis,
    Event,
    Finding,
    Tag,
    of_class,
    worst_first,
)
from jfault.errors import listed
from jfault.frontends import tables
from jfault.frontends.cleaning import FROZEN, SILENT, SensorFailure, Table, cell_notes
from jfault.frontends.healthy import where
from jfault.frontends.rows import Rows

TAGS_SHOWN = 5
VARIABLES_SHOWN = 8
Span = tuple[int, int]


def parts(signature: np.ndarray, shortest: int, alike: float) -> list[Span]:
    """Splits rows where one fault gives way to another: the sums of the rows on the two sides have a low cosine."""
    lengths = np.linalg.norm(signature, axis=1, keepdims=True)
    totals = np.pad(np.cumsum(signature / np.maximum(lengths, 1e-9), axis=0), ((1, 0), (0, 0)))
    found, pending = [], [(0, len(signature))]
    while pending:
        start, stop = pending.pop()
        cuts = np.arange(start + 1, stop, (stop - start) // 5000 + 1)
        before, after = totals[cuts] - totals[start], totals[stop] - totals[cuts]
        a, b = np.linalg.norm(before, axis=1), np.linalg.norm(after, axis=1)
        at = int((a + b).argmax()) if len(cuts) else None
        if at is not None and min(a[at], b[at]) >= shortest and before[at] @ after[at] < alike * a[at] * b[at]:
            pending += [(int(cuts[at]), stop), (start, int(cuts[at]))]
        else:
            found.append((start, stop))
    return found


def _units(recording: Recording, columns: Sequence[str]) -> list[str | None]:
    found = tables.places(recording, columns)
    return [recording.units[found[name][0]] if name in found else None for name in columns]


def moved(
    recording: Recording,
    columns: Sequence[str],
    values: np.ndarray,
    normal: np.ndarray,
    scale: np.ndarray,
    weight: np.ndarray,
) -> list[Tag]:
    """The tags with most ``weight`` in an event, with how their ``values`` in it differ from the ``normal`` ones."""
    tags, units = [], _units(recording, columns)
    for tag in np.argsort(-weight, kind="stable")[:TAGS_SHOWN]:
        own = values[:, tag][~np.isnan(values[:, tag])].astype(np.float64)
        if len(own) and weight[tag] >= 0.25 * weight.max():
            change, swing = float(own.mean() - normal[tag]), float(own.std())
            swings = swing > max(1.5 * scale[tag], 1.5 * abs(change))
            tags.append(
                Tag(
                    name=columns[tag],
                    direction="swinging" if swings else "up" if change > 0 else "down",
                    change=change,
                    swing=swing,
                    value=float(own.mean()),
                    normal=float(normal[tag]),
                    unit=units[tag],
                    deviations=float(np.hypot(change, swing) / scale[tag]),
                )
            )
    return tags


def in_words(tag: Tag) -> str:
    """Such as ``flow down by 3.2 m3/h (from 40.1 to 36.9)``."""
    name, unit = "column " * tag["name"].isdigit() + tag["name"], f" {tag['unit']}" * bool(tag["unit"])
    if tag["direction"] == "swinging":
        return f"{name} swinging by ±{tag['swing']:.3g}{unit} (about {tag['value']:.5g})"
    if tag["direction"] not in ("up", "down"):
        return f"{name} {tag['direction']}" + (f" at {tag['value']:g}{unit}" if tag["value"] is not None else "")
    size = abs(tag["change"] or 0)
    return f"{name} {tag['direction']} by {size:.3g}{unit} (from {tag['normal']:.5g} to {tag['value']:.5g})"


def when(event: Event) -> str:
    """Such as ``from 2024-03-05 14:30:00 on``."""
    start, end = (f"row {at}" if isinstance(at, int) else at.replace("T", " ") for at in (event["start"], event["end"]))
    return f"from {start} " + ("on" if event["ongoing"] else f"to {end}")


def event(
    recording: Recording, span: Span, verdict: str, tags: list[Tag], kind: str = "", status: str = ALERT
) -> Event:
    """An event in those rows."""
    first, last = int(span[0]), int(span[1]) - 1
    return Event(
        start=time_of(recording, first),
        end=time_of(recording, last),
        first_row=first,
        last_row=last,
        ongoing=last == len(recording) - 1,
        verdict=verdict,
        kind=kind or verdict,
        status=status,
        tags=tags,
        candidates=[],
    )


def _of_sensor(recording: Recording, front_end: Rows, failure: SensorFailure) -> Event:
    """A sensor that reads wrong is an alarm, since it misleads. One that is silent is to be watched."""
    name, normal = front_end.columns[failure.tag], float(np.asarray(front_end.centre)[failure.tag])
    silent, unit = failure.how == SILENT, _units(recording, front_end.columns)[failure.tag]
    value, change = (None, None) if silent else (failure.value, failure.value - normal)
    tag = Tag(
        name=name, direction=failure.how, change=change, swing=0.0, value=value, normal=normal, unit=unit, deviations=0
    )
    span = failure.start, failure.stop
    return event(recording, span, NORMAL if silent else UNKNOWN, [tag], SENSOR, WATCH if silent else ALERT)


def _of_sensors(recording: Recording, front_end: Rows, failures: Sequence[SensorFailure]) -> list[Event]:
    """Sensors that fail in the same rows have a common cause, and are one event."""
    found: dict[tuple[int, int, str], Event] = {}
    for failure in failures:
        new = _of_sensor(recording, front_end, failure)
        if (first := found.setdefault((failure.start, failure.stop, new["status"]), new)) is not new:
            first["tags"] += new["tags"]
    return [*found.values()]


def _finding(event: Event) -> Finding:
    tags = event["tags"]
    channel, reason = tags[0]["name"] if tags else None, f"{when(event)}: {', '.join(map(in_words, tags[:3]))}"
    finding = of_class(event["kind"], reason.removesuffix(": "), channel)
    if event["kind"] == SENSOR:
        stuck = "; a valve may also be stuck" * (tags[0]["direction"] == FROZEN)
        finding["action"] = f"Check the sensor of {listed([tag['name'] for tag in tags])} and its link{stuck}."
    elif event["candidates"]:
        either = " or ".join(event["candidates"])
        finding["reason"] += f"; it could be {either}"
        finding["action"] = f"Check on site whether it is {either}, which move the same tags in the same way."
    elif event["kind"] == UNKNOWN:
        finding["action"] = "Find what moved these tags. Label the event to have the model name it next time."
    finding["status"], finding["evidence"] = event["status"], {"first_row": event["first_row"]}
    finding["severity"] = float(np.log10(10 + event["last_row"] - event["first_row"])) if event["kind"] != SENSOR else 1
    return finding


def variables(columns: Sequence[str], z: np.ndarray) -> list[dict[str, object]]:
    """The variables that lie furthest from normal operation."""
    distance = np.sqrt((z**2).mean(0))
    return [
        {
            "name": columns[i],
            "distance": float(distance[i]),
            "shift": float(z[:, i].mean()),
            "spread": float(z[:, i].std()),
        }
        for i in np.argsort(-distance, kind="stable")[:VARIABLES_SHOWN]
    ]


def _notes(front_end: Rows, recording: Recording, table: Table) -> list[str]:
    notes = []
    rate = getattr(front_end, "rate", None)
    if rate and recording.rate and recording.rate < rate / 1.5:
        notes.append(f"a row every {1 / recording.rate:.3g} s, and the model was trained on one every {1 / rate:.3g} s")
    if not tables.has_header(recording) and not set(front_end.columns) <= set(recording.channels):
        notes.append(f"no header, so the columns were taken as {listed(front_end.columns)}")
    used = {at[0] for at in tables.places(recording, front_end.columns).values()}
    if unused := [name for number, name in enumerate(recording.channels) if number not in used]:
        notes.append(f"the model does not use {listed(unused)}")
    if table.stopped.any():
        notes.append(f"the plant was stopped in {where([recording], [table.stopped])}, which were not judged")
    return notes + cell_notes(front_end.columns, table.bad_cells, table.held.sum(0))


def _unjudged(recording: Recording, table: Table) -> list[Finding]:
    """The findings for a record that has failed, and for a plant that never ran."""
    found = []
    if table.blank.any():
        reason = f"most tags stand still or are empty in {where([recording], [table.blank])}"
        found.append((BAD_DATA, reason, "Check the historian and its link to the plant."))
    if table.stopped.all():
        found.append((STOPPED, "the plant was stopped throughout", "Export a time in which it runs."))
    return [Finding(kind=s, status=s, channel=None, reason=r, action=a, severity=0.0) for s, r, a in found]


def diagnosis(
    recording: Recording,
    front_end: Rows,
    table: Table,
    rows: np.ndarray,
    events: Sequence[Event],
    probabilities: dict[str, float],
    evidence: dict[str, Any],
) -> Diagnosis:
    """What a judge has found in the process, together with what the cleaning found in the record.

    ``rows`` has a verdict for each row. ``events`` begins with the one that gives the table its verdict.
    """
    events = [*events, *_of_sensors(recording, front_end, table.failures)]
    for each in (e for e in events if e["kind"] == SENSOR and e["status"] == ALERT):
        own = rows[each["first_row"] : each["last_row"] + 1]
        own[own == NORMAL] = UNKNOWN
    rows[table.stopped], rows[table.blank] = STOPPED, BAD_DATA
    findings = worst_first([*map(_finding, events), *_unjudged(recording, table)])
    main = next((each for each in events if each["status"] == ALERT), None)
    verdict = main["verdict"] if main else NORMAL if table.usable.any() else UNKNOWN
    start, stop = (main["first_row"], main["last_row"] + 1) if main else (None, None)
    counts = dict(Counter(rows).most_common())
    if verdict == NORMAL:
        stray = counts.get(NORMAL, 0) < table.usable.sum()
        reason = f"{counts.get(NORMAL, 0)} of {len(rows)} rows are normal"
        reason += "; the other alarms are too brief or too weak to be a fault" * int(stray)
    else:
        reason = (_finding(main) if main else findings[0])["reason"]
    agreement = float((rows[start:stop] == verdict).mean())
    evidence = {"reason": reason, "onset": start, "end": stop, "counts": counts, "agreement": agreement} | evidence
    evidence["notes"] = [*_notes(front_end, recording, table), *evidence.get("notes", ())]
    events.sort(key=lambda each: each["first_row"])
    return Diagnosis(recording.name, verdict, probabilities, evidence, [*rows], findings, events=events)
