"""The measurements of many files: taken side by side, and kept, so that each file is read only once."""

from __future__ import annotations

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from joblib import Parallel, cpu_count, delayed
from platformdirs import user_cache_path

import jfault
from jfault.data.recording import Recording
from jfault.data.sources import Entry
from jfault.diagnosis import Failure
from jfault.errors import warn
from jfault.ops import tricks
from jfault.progress import progress_bar
from jfault.vibration.judge import BearingJudge
from jfault.vibration.measurement import Measurement, measure
from jfault.workflows.batch import attempt

if TYPE_CHECKING:
    from jfault.model import Model

# Processes use the cores better than threads do, but take a second or two to start.
PROCESSES_FROM, MOST_WORKERS = 200, 4
SAVED_EVERY = 200
_TABLE = "CREATE TABLE IF NOT EXISTS measurements (file TEXT PRIMARY KEY, stamp TEXT, measurement TEXT)"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@cache
def _code() -> str:
    """What was measured by other code is measured again."""
    return _digest([file.read_bytes() for file in sorted(Path(jfault.__file__).parent.rglob("*.py"))])


def _stamp(*paths: str | None) -> str:
    """It changes when one of the files does."""
    found = [os.stat(path) for path in paths if path and os.path.isfile(path)]
    return _digest(_code(), [(file.st_size, file.st_mtime_ns) for file in found])


@contextmanager
def _opened(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / "measurements.sqlite"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        kept = sqlite3.connect(path, timeout=60)
        kept.execute(_TABLE)
    except (OSError, sqlite3.Error) as error:
        warn(f"the cache {path} cannot be used ({error}), so every file is read; it is safe to delete")
        kept = sqlite3.connect(":memory:")
        kept.execute(_TABLE)
    with closing(kept):
        yield kept


def _measured(entry: Entry, model: Model | None) -> Measurement | Failure:
    def one(recording: Recording) -> Measurement:
        return measure(recording, BearingJudge(needs_evidence=True), model.diagnose(recording) if model else None)

    tricks.keep_freed_memory()
    return attempt(one, entry)


def measurements(
    files: Sequence[tuple[Entry, str | None]], folder: str | os.PathLike[str] | None = None, progress: bool = True
) -> list[Measurement | Failure]:
    """Of each entry, judged by the model in the folder beside it, if any. ``folder`` holds the cache."""
    keys = [
        (
            _digest(os.path.abspath(entry.path), sorted(entry.facts.items()), entry.fault, model),
            _stamp(entry.path, entry.facts.get("bearings"), model and os.path.join(model, "jfault.json")),
        )
        for entry, model in files
    ]
    found: dict[int, Measurement | Failure] = {}
    with _opened(Path(folder) if folder else user_cache_path("jfault")) as kept:
        for number, key in enumerate(keys):
            if row := kept.execute("SELECT measurement FROM measurements WHERE file = ? AND stamp = ?", key).fetchone():
                found[number] = Measurement.from_json(row[0])
        new = [number for number in range(len(files)) if number not in found]
        models = {model: jfault.load(model) for model in {files[number][1] for number in new} if model}
        # A model may need classes that only this process has imported.
        backend = "loky" if len(new) >= PROCESSES_FROM and not models else "threading"
        workers = Parallel(min(cpu_count(), MOST_WORKERS), backend, return_as="generator")
        outcomes = workers(delayed(_measured)(files[n][0], models.get(files[n][1] or "")) for n in new)
        with progress_bar("measuring", len(new), progress and bool(new)) as tick:
            unsaved = []
            for number, outcome in zip(new, outcomes, strict=True):
                found[number] = outcome
                unsaved += [(*keys[number], outcome.to_json())] if isinstance(outcome, Measurement) else []
                if len(unsaved) >= SAVED_EVERY or number == new[-1]:
                    with kept:
                        kept.executemany("REPLACE INTO measurements VALUES (?, ?, ?)", unsaved)
                    unsaved = []
                tick(1)
    return [found[number] for number in range(len(files))]
