"""The options that all experiments share, and their way of ending on an error."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from results import Results

from jfault.errors import JfaultError
from jfault.training.cache import keep_compilations


def parser(name: str, description: str | None, *, downloads: bool = True, seeds: int = 1) -> argparse.ArgumentParser:
    """A parser with the shared options, to which a script may add its own."""
    p = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    p.add_argument("--out", type=Path, default=Path("results") / name, help="folder for results.json and the plots")
    p.add_argument("--seeds", type=positive, metavar="N", help=f"seeds 0 to N-1 (default {seeds}; more with --full)")
    p.add_argument("--task", action="append", metavar="PREFIX", help="run the tasks that start so; may be repeated")
    p.add_argument("--method", action="append", metavar="NAME", help="run this method; may be repeated")
    p.add_argument("--full", action="store_true", help="every task, with the paper's repeats")
    if downloads:
        p.add_argument("--simulated", action="store_true", help="use simulated data and download nothing")
    p.set_defaults(default_seeds=seeds)
    return p


def positive(text: str) -> int:
    """An argument that is a count."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def usage_error(message: str) -> SystemExit:
    """The exception that ends a script with status 2."""
    print(f"error: {message}", file=sys.stderr)
    return SystemExit(2)


def tasks(args: argparse.Namespace, every: Sequence[str], default: Sequence[str]) -> list[str]:
    """The tasks asked for. A prefix that is a task's whole name means that task alone."""
    chosen: list[str] = []
    for prefix in args.task or ():
        matches = [prefix] if prefix in every else [task for task in every if task.startswith(prefix)]
        if not matches:
            raise usage_error(f"no task starts with {prefix!r}; the tasks are {', '.join(every)}")
        chosen += matches
    return list(dict.fromkeys(chosen)) or list(every if args.full else default)


def methods(args: argparse.Namespace, every: Sequence[str]) -> list[str]:
    """The methods asked for, by default all."""
    for name in args.method or ():
        if name not in every:
            raise usage_error(f"there is no method {name!r}; the methods are {', '.join(every)}")
    return [name for name in every if not args.method or name in args.method]


def run(
    p: argparse.ArgumentParser,
    experiment: Callable[[argparse.Namespace, Results], None],
    argv: Sequence[str] | None = None,
    full_seeds: int = 1,
) -> None:
    """Parse the arguments and run the experiment. An error that the user can mend ends it with a message."""
    args = p.parse_args(argv)
    default_seeds = vars(args).pop("default_seeds")
    args.seeds = args.seeds or (max(full_seeds, default_seeds) if args.full else default_seeds)
    keep_compilations()
    results = Results(args.out, vars(args), getattr(args, "simulated", False))
    try:
        experiment(args, results)
    except JfaultError as error:
        raise SystemExit(f"error: {error}") from None
    if not results.rows and not results.extra:
        raise usage_error("none of those methods belongs to those tasks")
    results.save()
    print(f"Wrote {args.out}", file=sys.stderr)
