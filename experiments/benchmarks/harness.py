"""Times the contenders of a task side by side.

A task is a module of this package with ``case(large: bool) -> Case``, or ``cases(large) -> dict[suffix, Case]``. It
imports PyTorch and other peers inside their contenders, so that it can be imported without them. Each contender lives
in a process of its own, which gives it its own peak memory and thread pool. The processes take turns, one repeat at a
time, so a drift in the machine's speed falls on all alike.
"""

from __future__ import annotations

import multiprocessing
import os
import resource
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

OURS = "jfault"
# The threads of an idle OpenBLAS, PyTorch or XLA spin for up to a tenth of a second before they sleep.
SETTLE_SECONDS = 0.3


@dataclass(frozen=True)
class Case:
    """One task at one size.

    Attributes:
        contenders: by name, ours being ``jfault``. Each sets up, untimed, and returns a function that does the work,
            waits for it and returns an array. Its first call, with any compilation, is timed apart and gives the
            result that is compared with ours. A peer's function may have an attribute ``gradient_difference``.
        size: the size in words.
        per: the units of work (steps, images, models) in a call; times are given per unit.
        tolerance: the largest difference from our result, as a share of that result's largest magnitude. None if the
            contenders are yardsticks that do different work.
        extra: more fields for each row.
    """

    contenders: Mapping[str, Callable[[], Callable[[], Any]]]
    size: str
    per: float = 1
    tolerance: float | None = 1e-3
    extra: Mapping[str, Any] = field(default_factory=dict)


def has_gpu() -> bool:
    """Whether this machine has an NVIDIA GPU, found without starting JAX or PyTorch on it."""
    return shutil.which("nvidia-smi") is not None and os.path.exists("/dev/nvidiactl")


def cases(module: str, large: bool) -> dict[str, Case]:
    """A module's cases, by the suffix of their task's name."""
    task = import_module(f"benchmarks.{module}")
    return task.cases(large) if hasattr(task, "cases") else {"": task.case(large)}


def _peak_megabytes() -> float:
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def _serve(module: str, large: bool, suffix: str, name: str, pipe: Any) -> None:
    try:
        work = cases(module, large)[suffix].contenders[name]()
        if name == OURS and has_gpu() and import_module("jax").default_backend() == "cpu":
            raise RuntimeError("JAX does not see the GPU that its peers would use; install the cuda extra")
        while (request := pipe.recv()) != "stop":
            started = time.perf_counter()
            result = work()
            seconds = time.perf_counter() - started
            pipe.send((seconds, np.asarray(result) if request == "first" else None))
            del result
        pipe.send({"peak_mb": _peak_megabytes(), "gradient_difference": getattr(work, "gradient_difference", None)})
    except Exception as error:  # A peer that is missing or cannot compile here is reported in its row.
        pipe.send(f"{type(error).__name__}: {str(error).strip().splitlines()[0]}")


def race(module: str, large: bool, suffix: str, names: list[str], repeats: int) -> dict[str, dict[str, Any]]:
    """Each contender's ``seconds``, ``compile_seconds``, ``peak_mb`` and ``difference``, or why it is ``skipped``."""
    case = cases(module, large)[suffix]
    context = multiprocessing.get_context("forkserver")  # A spawned process would inherit this one's peak memory.
    rows: dict[str, dict[str, Any]] = {}
    pipes, processes, firsts = {}, [], {}
    try:
        for name in names:
            pipe, other_end = context.Pipe()
            processes.append(context.Process(target=_serve, args=(module, large, suffix, name, other_end)))
            processes[-1].start()
            other_end.close()
            pipe.send("first")
            answer = pipe.recv()
            if isinstance(answer, str):
                rows[name] = {"skipped": answer}
            else:
                rows[name], pipes[name], firsts[name] = {"seconds": []}, pipe, answer
        for _ in range(repeats):
            for name, pipe in pipes.items():
                time.sleep(SETTLE_SECONDS)
                pipe.send("again")
                rows[name]["seconds"].append(pipe.recv()[0] / case.per)
        for name, pipe in pipes.items():
            pipe.send("stop")
            row, (first, result) = rows[name], firsts[name]
            row |= pipe.recv()
            row["compile_seconds"] = max(first - float(np.median(row["seconds"])) * case.per, 0)
            if case.tolerance is not None and OURS in firsts:
                ours = firsts[OURS][1].astype(float)
                row["difference"] = float(np.abs(result - ours).max() / np.abs(ours).max())
                row["agrees"] = max(row["difference"], row["gradient_difference"] or 0) <= case.tolerance
    finally:
        for process in processes:
            process.terminate()
            process.join()
    return rows
