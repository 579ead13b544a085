"""Text for people and JSON for programs. Results go to standard output, and all else to standard error."""

from __future__ import annotations

import json
import math
import os
import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from jfault.errors import JfaultError, UsageError, visible


@contextmanager
def usage() -> Iterator[None]:
    """Within this, an error is one of usage."""
    try:
        yield
    except JfaultError as error:
        raise UsageError(str(error)) from error


def printable(text: str) -> str:
    """Text that cannot move the cursor, or fail to print, whatever a file is called."""
    encoding = sys.stdout.encoding or "utf-8"
    return visible(text).encode(encoding, "backslashreplace").decode(encoding)


def write(text: str, *, err: bool = False, **style: Any) -> None:
    """Print text as it is. If its reader has gone, as after ``| head``, the command still writes its files."""
    try:
        typer.secho(text, err=err, **style)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


def say(text: str = "", indent: int = 0, *, err: bool = False, **style: Any) -> None:
    """Print a paragraph, wrapped only on a terminal."""
    text, margin = printable(text), " " * indent
    if (sys.stderr if err else sys.stdout).isatty():
        width = max(min(shutil.get_terminal_size().columns, 120) - indent, 30)
        text = f"\n{margin}".join(textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False))
    write(margin + text, err=err, **style)


def warn(message: str) -> None:
    """Print a warning."""
    say(f"warning: {message}", err=True, fg="yellow")


def fail(message: str) -> None:
    """Print an error."""
    for line in message.splitlines():
        say(f"error: {line}", err=True, fg="red")


def table(rows: Sequence[Sequence[str]], align: str) -> None:
    """Print a header and rows in columns. ``align`` has a ``<`` or a ``>`` for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True))
        write(line.rstrip(), bold=number == 0)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def strict_json(value: Any, indent: int | None = None) -> str:
    """JSON that every parser accepts: NaN and the infinities become null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False)
