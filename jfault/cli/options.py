"""The options that several commands share, and what they name."""

from __future__ import annotations

import gc
import inspect
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Annotated

import typer

from jfault.cli.terminal import usage
from jfault.data.facts import Facts
from jfault.data.recording import NORMAL, Recording

if TYPE_CHECKING:
    from jfault.data.sources import Entry
    from jfault.model import Model


def text(name: str, metavar: str, help: str) -> typer.models.OptionInfo:
    """An option that takes a value."""
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


# The options that give facts about recordings, each with the placeholder of its value and its help.
FACTS = {
    "rate": ("HZ", "The sampling rate, for files that do not state it."),
    "rpm": ("RPM", "The shaft speed in rpm, to within a few percent; or a range, 900-1500."),
    "bearing": ("NAME", "The bearing's designation, such as 6205, 6312 C3 or NU 220. Repeatable."),
    "bearings": ("CSV", "Your own table of bearings: designation, and their orders or geometry."),
    "geometry": ("N,BALL,PITCH,ANGLE", "Or its rolling elements, their diameter, the pitch diameter and the angle."),
    "orders": ("BPFO,BPFI,BSF,FTF", "Or its fault frequencies, in shaft orders. BSF is the spin order, not twice it."),
    "channel": ("NAME", "The channel, by name or by position from 0. By default those that hold vibration."),
    "unit": ("UNIT", "The unit of vibration, for files that do not state it: g, m/s2, mm/s or in/s."),
    "sensitivity": ("100mV/g", "Or the sensor's sensitivity, for files in volts or counts."),
    "iso": ("CLASS", "For ISO 20816-3: 1-rigid, 1-flexible (the default), 2-rigid or 2-flexible."),
    "mains": ("HZ", "The frequency of the mains. By default both 50 and 60 are allowed for."),
    "time_column": ("NAME", "The column of times, or none, where the reader takes the wrong one."),
    "speed_channel": ("NAME", "The column of speed or of a tachometer's pulses, or none."),
    "ignore": ("NAME", "A column to leave out. Repeatable."),
}
_REPEATABLE = ("bearing", "ignore")
ModelFolder = Annotated[
    str, text("--model", "DIR", "A model from `jfault train`. By default the pretrained one, for rolling bearings.")
]
Baseline = Annotated[
    list[str] | None,
    text("--baseline", "PATH", "Healthy data of the same machine or plant: a file, folder or manifest. Repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]


def with_facts(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options in FACTS. They reach it as ``facts``, checked as far as can be without a file."""

    @wraps(command)
    def run(**given: object) -> None:
        from jfault.data.sources import check

        facts = {name: value for name in FACTS if (value := given.pop(name)) is not None}
        with usage():
            check(**facts)
        command(**given, facts=facts)

    own = [p for p in inspect.signature(command, eval_str=True).parameters.values() if p.name != "facts"]
    for name, (placeholder, help) in FACTS.items():
        kind = list[str] if name in _REPEATABLE else str
        option = Annotated[kind | None, text(f"--{name.replace('_', '-')}", placeholder, help)]  # type: ignore[valid-type]
        own.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option))
    run.__signature__, run.__annotations__ = inspect.Signature(own), {p.name: p.annotation for p in own}  # type: ignore[attr-defined]
    return run


def healthy(paths: Sequence[str] | None, facts: Facts, described: Sequence[Entry] = ()) -> list[Recording]:
    """What ``--baseline`` names. A file that is among the entries ``described`` is read with their facts."""
    from jfault.data import sources

    entries = sources.entries(paths or (), **facts)
    if any(entry.label == NORMAL for entry in entries):
        entries = [entry for entry in entries if entry.label in (NORMAL, None)]
    known = defaultdict(list)
    for entry in described if entries else ():
        known[os.path.realpath(entry.path)].append(entry)
    return [replace(e, facts=row.facts).read() for e in entries for row in known.get(os.path.realpath(e.path), [e])]


def open_model(folder: str) -> Model:
    """Load a model, with its compiled programs kept between runs."""
    # Importing JAX makes many objects and no garbage, and looking for some costs a tenth of a short command's time.
    gc.disable()
    try:
        from jfault.model import load
        from jfault.training.cache import keep_compilations

        keep_compilations()
        return load(folder)
    finally:
        gc.freeze()
        gc.enable()
