"""How the members of a sweep share a host: how many are in one ``vmap``, and how many such chunks run at once."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from threading import Event
from typing import NamedTuple, TypeVar

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Primitive, jaxprs_in_params

T = TypeVar("T")
Tick = Callable[[float], None]

# A CPU reports no limit. These bound the arrays of one chunk, and of all the chunks that run at once.
CPU_BYTES, THREADS_BYTES = 2**28, 2**32
# On a CPU, ``vmap`` speeds up only trainings smaller than this, and makes the others slower to compile.
TINY_BYTES = 2**20
# LAPACK's batched calls wait for XLA's own threads, so several at once can block each other for good.
_LAPACK = {value for value in vars(jax.lax.linalg).values() if isinstance(value, Primitive)}


class Chunks(NamedTuple):
    """``number`` chunks of ``size`` members each, of which ``threads`` run at once."""

    number: int
    size: int
    threads: int


def _equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """The innermost operations."""
    for equation in jaxpr.eqns:
        yield from [each for part in jaxprs_in_params(equation.params) for each in _equations(part)] or [equation]


def _threads_are_alike() -> bool:
    """False inside a context such as ``jax.disable_jit()``, which holds for the calling thread alone."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: jax.config.values).result() == jax.config.values


def divide(members: int, devices: Sequence[jax.Device], most: int | None, program: Callable[[], Jaxpr]) -> Chunks:
    """With at most ``most`` members on a device at once, or else as many as suit ``program``, which trains one."""
    if members <= len(devices):
        return Chunks(1, len(devices), 1)
    equations, threads = list(_equations(program())), 1
    # The size of all the arrays that it makes is an upper bound on the memory that it holds at once.
    needed = 1 + sum(4 * math.prod(getattr(var.aval, "shape", ())) for each in equations for var in each.outvars)
    one_cpu = len(devices) == 1 and devices[0].platform == "cpu"
    if one_cpu and not any(each.primitive in _LAPACK for each in equations) and _threads_are_alike():
        most = most or (1 if needed > TINY_BYTES else None)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # One thread more than there are cores works while the others are in Python.
        threads = max(1, min(cores + 1, THREADS_BYTES // (needed * (most or 1))))
    most = most or max(1, (devices[0].memory_stats() or {}).get("bytes_limit", CPU_BYTES) // needed)
    number = math.ceil(members / (most * len(devices)))
    return Chunks(number, len(devices) * math.ceil(members / (number * len(devices))), min(threads, number))


def run_all(chunks: Chunks, run: Callable[[int, Tick], T], tick: Tick) -> list[T]:
    """``run(number, tick)`` of each chunk. After an error or an interruption, the others stop at their next tick."""
    if chunks.threads == 1:
        return [run(number, tick) for number in range(chunks.number)]
    stopped = Event()

    def tick_or_stop(steps: float) -> None:
        if stopped.is_set():
            raise CancelledError
        tick(steps)

    pool = ThreadPoolExecutor(chunks.threads)
    try:
        futures = [pool.submit(run, number, tick_or_stop) for number in range(chunks.number)]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # First, or a thread that stops would begin another chunk.
        stopped.set()
        pool.shutdown()
