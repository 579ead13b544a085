"""The ``jfault`` command. Its modules import the library inside the commands, so that ``--help`` answers at once."""

from __future__ import annotations

import gc
import os
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

import jfault
from jfault.cli import terminal
from jfault.cli.demo import demo
from jfault.cli.diagnose import diagnose
from jfault.cli.evaluate import evaluate
from jfault.cli.inspect import inspect
from jfault.cli.options import text
from jfault.cli.route import route
from jfault.cli.train import train
from jfault.errors import JfaultError, UsageError

# With no markup, a name such as [red] in a message stays text.
app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in (demo, inspect, diagnose, route, train, evaluate):
    app.command()(_command)


def _version(asked: bool) -> None:
    if asked:
        terminal.say(f"jfault {jfault.__version__}")
        raise typer.Exit


@app.callback()
def _jfault(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version and exit.")
    ] = False,
    modules: Annotated[
        list[str] | None, text("--import", "MODULE", "Import a module that registers your own networks. Repeatable.")
    ] = None,
) -> None:
    """Diagnose faults in bearings and industrial processes, with few labels or none.

    Start with `jfault demo`. Exit status: 0 done, 1 some input failed, 2 wrong usage.
    """
    for module in modules or ():
        sys.path.append(os.getcwd())
        import_module(module)


def run(argv: list[str] | None = None) -> int:
    """Run a command and return its exit status. With ``JFAULT_DEBUG=1`` an error keeps its traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *where, **more: terminal.warn(str(message))
        try:
            app(argv, prog_name="jfault")
        except SystemExit as done:
            return int(done.code or 0)
        except Exception as error:
            if os.environ.get("JFAULT_DEBUG"):
                raise
            expected = isinstance(error, JfaultError | OSError)
            terminal.fail(str(error) if expected else f"{type(error).__name__}: {error} (JFAULT_DEBUG=1 shows where)")
            return 2 if isinstance(error, UsageError) else 1
    return 0


def main() -> None:
    """The entry point."""
    # With a stream closed, Python has None in its place.
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    # JAX would take three quarters of a GPU's memory at once, however little the command needs.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    status = run()
    gc.freeze()  # Python's last collection would spend 0.3 s on objects that are about to go anyway.
    sys.exit(status)
