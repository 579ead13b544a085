"""The options that several commands share, and what they name."""

from __future__ import annotations

import gc
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jfault.cli.terminal import usage
from jfault.data.bearings import CATALOGUE
from jfault.data.recording import NORMAL, Recording

if TYPE_CHECKING:
    from jfault.data.sources import Entry
    from jfault.model.model import Model


def text(name: str, metavar: str, help: str) -> Any:
    """An option that takes a value."""
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


Rate = Annotated[str | None, text("--rate", "HZ", "The sampling rate, for files that do not state it.")]
Rpm = Annotated[str | None, text("--rpm", "RPM", "The shaft speed in revolutions per minute, to within a few percent.")]
Bearing = Annotated[str | None, text("--bearing", "NAME", f"The bearing, from the catalogue: {', '.join(CATALOGUE)}.")]
Geometry = Annotated[
    str | None,
    text(
        "--geometry",
        "N,BALL,PITCH,ANGLE",
        "Or the number of its rolling elements, their diameter, the pitch diameter and the contact angle in degrees.",
    ),
]
Orders = Annotated[
    str | None,
    text(
        "--orders",
        "BPFO,BPFI,BSF,FTF",
        "Or its fault frequencies as multiples of the shaft speed. BSF is the spin order, not twice it.",
    ),
]
Channel = Annotated[
    str | None, text("--channel", "NAME", "The channel, by name or by position from 0. By default the first.")
]
ModelFolder = Annotated[
    str, text("--model", "DIR", "A model from `jfault train`. By default the pretrained one, for rolling bearings.")
]
Baseline = Annotated[
    list[str] | None,
    text("--baseline", "PATH", "Healthy data of the same machine or plant: a file, folder or manifest. Repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]

FACTS = ("rate", "rpm", "bearing", "geometry", "orders", "channel")


def facts(context: typer.Context) -> dict[str, Any]:
    """The facts about recordings that the command was given, checked as far as they can be without a file."""
    from jfault.data.sources import check

    given = {name: context.params[name] for name in FACTS if context.params[name] is not None}
    with usage():
        check(**given)
    return given


def healthy(paths: Sequence[str] | None, facts: dict[str, Any], described: Sequence[Entry] = ()) -> list[Recording]:
    """What ``--baseline`` names. A file that is among the entries ``described`` is read with their facts."""
    from jfault.data import sources

    entries = sources.entries(paths or (), **facts)
    if any(entry.label == NORMAL for entry in entries):
        entries = [entry for entry in entries if entry.label in (NORMAL, None)]
    known = {os.path.realpath(entry.path): entry.facts for entry in described} if entries else {}
    return [replace(e, facts=known.get(os.path.realpath(e.path), e.facts)).read() for e in entries]


def open_model(folder: str) -> Model:
    """Load a model, with its compiled programs kept between runs."""
    # Importing JAX makes many objects and no garbage, and looking for some costs a tenth of a short command's time.
    gc.disable()
    try:
        from jfault.model.model import load
        from jfault.training.cache import keep_compilations

        keep_compilations()
        return load(folder)
    finally:
        gc.freeze()
        gc.enable()
