"""``jfault demo``."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer

from jfault.cli import options, route, terminal
from jfault.cli.diagnose import show

SHORT_TRAINING = {"pretrain_steps": 100, "tune_steps": 150}


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the files.")] = Path("jfault-demo"),
) -> None:
    """Simulate a few machines, a year of rounds and a process plant, and diagnose them.

    It needs no network. The files, their manifests and the reports stay, as an example of how to bring your own data.
    If a file of one of their names is there with other contents, nothing is written.

    \b
    machines/  five machines
    rounds/    a year of monthly rounds
    rig/       a source machine, and field/ a target
    later/     other recordings of that target, and new/ a further class
    plant/     a reactor
    """
    from jfault.data import sources
    from jfault.datasets import example_files
    from jfault.report import destination, page
    from jfault.report.rounds import write as write_route
    from jfault.workflows import rounds
    from jfault.workflows.training import train

    plant, fleet = out / "plant", out / "manifest.csv"
    reports = out / "report.html", plant / "report.html", out / "route.html"
    with terminal.usage():
        for report in reports:
            destination.check(report, page.SIGNATURE, "report")
        example_files.write(out)

    machines = sources.listed(fleet)
    terminal.say("Five simulated machines, diagnosed by the pretrained model", bold=True)
    terminal.say(f"The truth: {', '.join(f'{Path(entry.path).stem} {entry.label}' for entry in machines)}.")
    _command("diagnose", "--manifest", fleet, "--report", reports[0])
    failed = show(options.open_model("pretrained"), "pretrained", machines, report=reports[0])

    terminal.say()
    terminal.say("Six simulated machines, measured monthly for a year", bold=True)
    _command("route", out / "route.csv", "--report", reports[2])
    points = rounds.route(out / "route.csv", progress=False)
    route.show(points)
    write_route(reports[2], points)
    terminal.say(f"Wrote {reports[2]}")

    terminal.say()
    terminal.say("A simulated plant in a new operating mode, with few labelled rows of each fault", bold=True)
    terminal.say("Each file is named after its true state. Faults begin at row 100. The demo shortens the training.")
    source, target, runs = plant / "source.csv", plant / "target.csv", plant / "test"
    _command("train", "bncnn", "--source", source, "--target", target, "--out", "plant-model")
    _command("diagnose", runs, "--model", "plant-model", "--report", reports[1])
    model = train("bncnn", source, target, settings=SHORT_TRAINING, progress=False)
    failed += show(model, "plant-model", sources.entries(runs), report=reports[1])

    terminal.say()
    terminal.say("Now try a recording of your own", bold=True)
    _command("diagnose", "FILE", "--rate", "HZ", "--rpm", "RPM", "--bearing", "6205", "--report", "report.html")
    raise typer.Exit(1 if failed else 0)


def _command(*words: str | Path) -> None:
    terminal.write(terminal.printable(f"$ jfault {shlex.join(map(str, words))}"), fg="cyan")
