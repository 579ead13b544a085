"""The training of a plant's monitor from normal tables alone, and of names for its events."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from jfault import recipes
from jfault.data.facts import SECONDS
from jfault.data.recording import NORMAL, Recording
from jfault.errors import UsageError, listed, warn
from jfault.fitting import Request, Training
from jfault.frontends import healthy, tables
from jfault.frontends.residuals import HeldOut, Residuals
from jfault.methods.base import Domain, Problem
from jfault.methods.monitor import Monitor
from jfault.model import Model
from jfault.process.footprints import Footprints, footprint
from jfault.process.judge import RowJudge
from jfault.process.monitor import MonitorJudge, in_main_mode, refitted
from jfault.recipes import Recipe

_DAY = 86400.0
_PERIODS = SECONDS | {"shift": _DAY / 3, "d": _DAY, "day": _DAY, "week": 7 * _DAY, "month": 30 * _DAY}
_PERIODS |= {"year": 365 * _DAY}
# So many normal rows can show another operating point.
ENOUGH_NORMAL = 100
# Names are learnt beside fewer normal rows than this only together with as many that the monitor simulates.
SIMULATED_ROWS = 1000


def sentence(note: str) -> str:
    """A note as a line of its own."""
    return f"{note[0].upper()}{note[1:]}."


def posed(request: Request) -> Training:
    """The monitor's training, with the front end fitted and the held-out charts as its examples."""
    recipe = request.method if isinstance(request.method, Recipe) else recipes.monitor
    front_end, settings = request.front_end or recipe.front_end, dict(request.settings)
    given = [*request.source, *request.target]
    _check(request, given, front_end)
    front_end = cast(Residuals, front_end)
    if when := settings.pop("when", None):
        front_end = replace(front_end, cleaning=replace(front_end.cleaning, when=str(when)))
    asked, period = _false_alarms(settings.pop("false_alarms")) if "false_alarms" in settings else (None, None)
    if period and not all(r.rate for r in given):
        raise UsageError("false alarms in time need a column of times, or --rate; or give a share, such as 0.01")

    notes = []
    if unlabelled := [r.name for r in given if r.label is None and not r.onset]:
        notes.append(f"took as normal operation what has no label: {listed(unlabelled)}")
    if faulty := [r.name for r in given if r.label not in (NORMAL, None)]:
        notes.append(f"left out the labelled faults, whose names --init can add afterwards: {listed(faulty)}")
    parts = tables.normal_parts([r.replace(label=NORMAL) if r.label is None and not r.onset else r for r in given])
    if not parts:
        raise UsageError("a monitor needs tables of normal operation, or the rows before an onset")
    front_end, held_out = front_end.fit_held_out([r.replace(label=NORMAL) for r in parts])
    if asked is not None and period:
        settings["false_events"] = asked / (_PERIODS[period] * cast(float, front_end.rate))
    elif asked is not None:
        settings["false_alarms"] = asked
    recipe = recipe(front_end=front_end, **settings)
    examples = Domain(held_out.charts, np.zeros(len(held_out.charts), np.int32), held_out.stretch)
    training = Training(recipe, Problem(examples.emptied(), examples, (NORMAL,)), request)
    notes += [*held_out.notes, _measured(cast(Monitor, training.prepared[0]), held_out, front_end.rate, period)]
    return replace(training, notes=[*map(sentence, notes)])


def _check(request: Request, given: Sequence[Recording], front_end: object) -> None:
    if not given:
        raise UsageError("there is nothing to train on; give --target: tables of the plant's normal operation")
    if signals := [r.name for r in given if not r.is_table and (len(r.channels) > 1 or r.rpm or (r.rate or 0) >= 100)]:
        raise UsageError(f"a monitor is for process tables, and {signals[0]} is vibration; use diagnose --baseline")
    if request.init or request.attributes is not None:
        raise UsageError("a monitor learns from normal tables alone; to add names to one, leave out the word monitor")
    if request.recipe == "paper":
        raise UsageError("monitor is jfault's own, and has no paper recipe")
    if not isinstance(front_end, Residuals):
        raise UsageError("a monitor has a front end of its own, residuals; leave out --front-end")


def _false_alarms(value: object) -> tuple[float, str | None]:
    """A share of the rows; or a number of events, and the period in which they may come."""
    found = re.fullmatch(r"(\d*\.?\d+(?:e-?\d+)?)\s*(?:(%)|(?:/|per)\s*([a-z]+))?", str(value).strip().lower())
    period = found and found[3] and (found[3] if found[3] in _PERIODS else found[3].removesuffix("s"))
    if not found or (period and period not in _PERIODS) or not float(found[1]):
        raise UsageError(f"--false-alarms is a share of the rows, such as 0.01, or a rate such as 1/week, not {value}")
    return float(found[1]) / (100 if found[2] else 1), period


def _measured(method: Monitor, held_out: HeldOut, rate: float | None, period: str | None) -> str:
    rows = len(held_out.charts)
    share, events = method.measured(held_out.charts, held_out.stretch)
    counted = f"{events} event" + "s" * (events != 1)
    if period and rate:
        periods, expected = rows / rate / _PERIODS[period], method.false_events * rows
        found = (
            f"{events / periods:.2g}/{period}, {counted} in {rows:,} rows (asked for {expected / periods:g}/{period})"
        )
    else:
        expected = method.false_alarms * rows
        found = f"{share:.2%} of {rows:,} rows, and {counted} (asked for {100 * method.false_alarms:g}%)"
    short = "; the record is too short to confirm so low a rate, and the limits are extrapolated" * (expected < 2)
    return f"false alarms on held-out stretches: {found}{short}"


def monitor_in(model: Model) -> Model | None:
    """The monitor that raises a model's alarms, if one does."""
    return model.judge.monitor or model if isinstance(model.judge, MonitorJudge) else None


def with_names(request: Request, choose: Callable[[Request], Training]) -> Training:
    """The training of a model that names the events of the monitor in ``request.init``, and leaves its alarms alone.

    ``choose`` gives the training of any other request. Its tables are all measured from the monitor's commonest mode.
    """
    start = cast(Model, request.init)
    alarms, namer = cast(Model, monitor_in(start)), cast(MonitorJudge, start.judge).monitor and start
    given = [*request.source, *request.target]
    if request.attributes is None and all(r.label in (NORMAL, None) for r in given):
        raise UsageError("names need labelled faults or --attributes; for new normal operation, leave out --init")
    if unlabelled := [r.name for r in given if r.label is None]:
        warn(f"these have no label, and so teach nothing: {listed(unlabelled)}")
    judge = cast(MonitorJudge, start.judge)
    source, footprints = _as_seen_by(alarms, request.source, judge.footprints)
    target, footprints = _as_seen_by(alarms, request.target, footprints)
    if request.attributes is not None:
        source, target = [*source, *target], []
    own = source if request.attributes is not None else target
    if (own or request.attributes is None) and sum(map(len, tables.normal_parts(own))) < SIMULATED_ROWS:
        z = cast(Residuals, alarms.front_end).simulated(SIMULATED_ROWS)
        rate = cast(Residuals, alarms.front_end).rate
        own.insert(0, in_main_mode(alarms, Recording(z, rate, label=NORMAL, name="the monitor's normal operation"), z))
    init = replace(namer, judge=RowJudge()) if namer else None
    training = choose(replace(request, source=source, target=target, init=init))
    notes = ["The monitor raises the alarms as before, and this recipe names its events."]
    if twins := footprints.twins():
        notes.append(f"These move the same tags in the same way, so their events may get no one name: {listed(twins)}.")
    recipe = training.recipe(judge=replace(judge, monitor=alarms, footprints=footprints))
    return replace(training, recipe=recipe, notes=[*notes, *training.notes])


def _as_seen_by(
    alarms: Model, recordings: Sequence[Recording], known: Footprints
) -> tuple[list[Recording], Footprints]:
    """The labelled tables as deviations in the units of the monitor's commonest mode; and ``known`` with their faults.

    Where the monitor does not know a table's normal rows, it is of another plant or operating point, and is measured
    from those rows. One with too few goes by the normal rows of all the tables.
    """

    def suited(normal: Sequence[Recording], otherwise: Model) -> Model:
        if sum(map(len, normal)) < ENOUGH_NORMAL:
            return otherwise
        novelty = np.concatenate([otherwise.predict(otherwise.front_end(part)).novelty for part in normal])
        return refitted(alarms, normal) if (novelty > 1).mean() > 0.5 else otherwise

    labelled = [r if r.end is None else r.cut(0, r.end).replace(end=None) for r in recordings if r.label is not None]
    common, found = suited(tables.normal_parts(labelled), alarms), []
    for recording in labelled:
        front_end = cast(Residuals, suited(tables.normal_parts([recording]), common).front_end)
        table = front_end.cleaned(recording)
        z, faulty = front_end.standardised(table), table.usable & (np.arange(len(recording)) >= (recording.onset or 0))
        if recording.label != NORMAL and faulty.any():
            known = known.added(str(recording.label), footprint(z[faulty], front_end.modes[0].wander))
        seen = in_main_mode(alarms, recording, z)
        found += [seen.cut(rows.start, rows.stop) for rows in table.stretches() if table.usable[rows.start]]
    return healthy.tidied(found)[0], known
