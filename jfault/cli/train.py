"""``jfault train``."""

from __future__ import annotations

import shutil
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jfault import frontends
from jfault.cli import options, terminal
from jfault.cli.options import text
from jfault.data.facts import Facts
from jfault.errors import JfaultError, UsageError

if TYPE_CHECKING:
    from jfault.fitting import Training
    from jfault.model import Model

CHECKPOINTS = "chunk-" + "[0-9a-f]" * 16

Recipe = StrEnum("Recipe", ("paper", "tuned"))
FrontEnd = StrEnum("FrontEnd", frontends.NAMES)  # type: ignore[misc]


@options.with_facts
def train(
    out: Annotated[Path, text("--out", "DIR", "The folder for the model.")],
    method: Annotated[
        str | None,
        typer.Argument(metavar="[METHOD]", help="See above. By default the data decide.", show_default=False),
    ] = None,
    source: Annotated[str | None, text("--source", "DATA", "Labelled data from another machine, load or mode.")] = None,
    target: Annotated[str | None, text("--target", "DATA", "Data from the machine or plant to be diagnosed.")] = None,
    init: Annotated[str | None, text("--init", "DIR|pretrained", "A model to start from.")] = None,
    attributes: Annotated[str | None, text("--attributes", "CSV", "For fdat: a description of each fault.")] = None,
    recipe: Annotated[Recipe, typer.Option(help="As published, or the best that we know.")] = Recipe["tuned"],
    front_end: Annotated[
        FrontEnd | None, typer.Option(help="How data become examples. By default the recipe chooses.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="The seed of all randomness.")] = 0,
    settings: Annotated[
        list[str] | None, text("--set", "NAME=VALUE", "Change a setting, such as learning_rate=0.01. Repeatable.")
    ] = None,
    false_alarms: Annotated[
        str | None,
        text("--false-alarms", "0.01|1/week", "For a monitor: a share of the normal rows, or events in a time."),
    ] = None,
    when: Annotated[
        str | None, text("--when", "CONDITION", 'For tables: when the plant runs, as "TAG=VALUE" or "TAG>NUMBER".')
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a model that is in --out.")] = False,
    check: Annotated[
        bool, typer.Option(help="Afterwards, compare with no transfer. This costs a few more trainings.")
    ] = True,
    *,
    facts: Facts,
) -> None:
    """Train a model for your own machine or plant.

    With no METHOD, a recipe is chosen from the data. The command says which one runs, and why.

    \b
    A paper's name asks for the best recipe in its situation, or with --recipe paper for its own:
      ftnn   unlabelled recordings (--target), and labelled ones from elsewhere (--source)
      bncnn  a few labelled samples (--target), and many from elsewhere (--source or --init)
      fuzzy  a few reference recordings of each fault (--target)
      fdat   descriptions (--attributes) of faults seen (--source) and not yet seen

    `monitor` needs only tables of a plant's normal operation. Labelled events can give it names later.

    A recipe of jfault.recipes can also be named, such as matching, class-mmd, dann, coral, rehearsal or landmarks.

    DATA is a manifest, a folder with one subfolder per class, or a flat folder of unlabelled files. The label `normal`
    marks healthy data. An interrupted training resumes when the same command is run again.

    \b
    Examples:
      jfault train --source rig.csv --target field/ --out pump-model
      jfault train monitor --target history.csv --false-alarms 1/week --when "load>20" --out plant-model
      jfault train bncnn --init pretrained --target labelled.csv --out pump-model
      jfault train fuzzy --init library --target new-faults/ --out library --overwrite
      jfault train fdat --init plant-model --attributes more-faults.csv --out plant-model-2
    """
    changes = dict(map(_setting, settings or ()))

    from jfault.data.sources import recordings
    from jfault.monitoring import monitor_in
    from jfault.training import checkpoint
    from jfault.training.cache import keep_compilations
    from jfault.workflows.training import Choices, prepare

    keep_compilations()
    with terminal.usage():
        checkpoint.check_destination(out, overwrite=overwrite)
    start = None if init is None else options.open_model(init)
    data = [None if path is None else recordings(path, **facts) for path in (source, target)]
    choices: Choices = {"recipe": str(recipe), "front_end": front_end and str(front_end), "settings": changes}
    choices |= {"false_alarms": false_alarms, "when": when}
    training = prepare(
        method and method.lower(), data[0], data[1], **choices | {"attributes": attributes, "init": start}
    )
    for line in training.describe():
        terminal.say(line)

    model = _run(training, seed, out.resolve())
    model.save(out, overwrite=overwrite)
    terminal.say(f"Saved {out}: {model.recipe_name}, {model.front_end.name} front end", bold=True)
    terminal.say(f"Classes: {', '.join(model.classes)}")
    if check and not monitor_in(model):
        _check(training, model)


def _setting(pair: str) -> tuple[str, object]:
    name, equals, value = (part.strip() for part in pair.partition("="))
    if not (name and equals and value):
        raise UsageError(f"--set takes NAME=VALUE, such as learning_rate=0.01, not {pair!r}")
    return name.replace("-", "_"), _value(value)


def _value(typed: str) -> object:
    """A number, true or false, several values with commas between them, or else a word."""
    if "," in typed:
        return tuple(_value(part.strip()) for part in typed.split(",") if part.strip())
    for number in (int, float):
        with suppress(ValueError):
            return number(typed)
    return {"true": True, "false": False, "none": None}.get(typed.lower(), typed)


def _run(training: Training, seed: int, out: Path) -> Model:
    """Train, with checkpoints in a folder beside the model's that goes when it is done."""
    resume = out.with_name(f"{out.name}.resume")
    if any(resume.glob(CHECKPOINTS)):
        terminal.say(f"Resuming from {resume}, if its data and settings are the same", err=True)
    try:
        model = training.run(seed, resume=resume)
        for abandoned in resume.glob(CHECKPOINTS):  # of an interrupted training with other data or settings
            shutil.rmtree(abandoned)
        return model
    finally:
        with suppress(OSError):
            resume.rmdir()


def _check(training: Training, model: Model) -> None:
    from jfault.workflows.transfer_check import check_transfer

    terminal.say("Checking the transfer; --no-check skips this", err=True, dim=True)
    try:
        found = check_transfer(training, model)
    except JfaultError as error:
        terminal.warn(f"the model is saved, but could not be compared with no transfer: {error}")
        return
    terminal.say()
    terminal.say(found.basis)
    if found.figures:
        names = list(next(iter(found.figures.values())))
        rows = [[measure, *(f"{row[name]:.0%}" for name in names)] for measure, row in found.figures.items()]
        terminal.table([["", *names], *rows], "<" + ">" * len(names))
    if found.doubts:
        terminal.say()
        terminal.say(f"The transfer looks unreliable: {'; '.join(found.doubts)}.", fg="yellow", bold=True)
        terminal.say("Check its verdicts against data whose state you know before you act on them.")
