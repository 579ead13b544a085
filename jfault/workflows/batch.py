"""Many files: read lazily, worked on side by side, and answered in the order given."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar, Unpack

from jfault.data import sources
from jfault.data.facts import Facts
from jfault.data.recording import Recording
from jfault.diagnosis import Diagnosis, Failure
from jfault.errors import JfaultError
from jfault.ops import tricks

if TYPE_CHECKING:
    from jfault.model import Model

T = TypeVar("T")

# NumPy, SciPy and XLA compute outside Python's lock, but what lies between their calls does not.
MOST_THREADS = 4
# Files are open together only up to this size on disk, so that a folder of long recordings needs the memory of one.
BYTES_AT_ONCE = 2**26


def attempt(function: Callable[[Recording], T], entry: sources.Entry) -> T | Failure:
    """``function`` of the entry's recording, or why there is none."""
    try:
        return function(entry.read())
    except JfaultError as error:
        return Failure(str(entry.path), str(error).removeprefix(f"{entry.path}: "))
    except Exception as error:  # Whatever one file does, the others are still diagnosed.
        return Failure(str(entry.path), f"{type(error).__name__}: {error}")


def _size(entry: sources.Entry) -> int:
    return os.path.getsize(entry.path) if os.path.isfile(entry.path) else 0


def over_files(function: Callable[[Recording], T], entries: Iterable[sources.Entry]) -> Iterator[T | Failure]:
    """``function`` of each entry's recording, in order. Only a few recordings are in memory at any time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, MOST_THREADS)
    tricks.keep_freed_memory()
    pending: deque[tuple[Future[T | Failure], int]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for number, entry in enumerate(entries):
            size = _size(entry)
            # The first file runs alone, so that imports and compilation happen once.
            while pending and (
                number == 1 or len(pending) > 2 * threads or size + sum(s for _, s in pending) > BYTES_AT_ONCE
            ):
                yield pending.popleft()[0].result()
            pending.append((pool.submit(attempt, function, entry), size))
        while pending:
            yield pending.popleft()[0].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def diagnose_many(
    model: Model, data: sources.Data, *, baseline: Sequence[Recording] = (), **facts: Unpack[Facts]
) -> Iterator[Diagnosis | Failure]:
    """The diagnosis of each file, in order, or a `Failure` in its place.

    Args:
        model: the model.
        data: a manifest, a folder, or a sequence of paths or Recordings.
        baseline: healthy recordings of the same machine.
        facts: what `jfault.read` takes, for every file.
    """
    return over_files(lambda recording: model.diagnose(recording, baseline=baseline), sources.entries(data, **facts))
