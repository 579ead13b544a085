"""What each trick in ``jfault.ops.tricks`` gains: the task that it is for, with it and with its plain version."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchmarks import harness
from benchmarks.harness import OURS, Case

_FTNN = ("steps", "ftnn-step")
TASKS = {
    **dict.fromkeys(("relu", "stored", "max_pool", "biased_product", "ring_squares"), _FTNN),
    **dict.fromkeys(("mean_square", "scaled"), ("steps", "wdcnn-step")),
    "norm_elu": ("steps", "bncnn-step"),
    "row_squares": ("mmd", "/linear"),
    "pair_squares": ("mmd", "/unbiased"),
    "middle_values": ("mmd", "/unbiased"),
    "aligned": ("closure", ""),
}


def _without(trick: str, contender: Callable[[], Callable[[], object]]) -> Callable[[], object]:
    """Each contender has a process of its own, so the change reaches no other."""
    from jfault.ops import tricks

    setattr(tricks, trick, tricks.PLAIN[trick])
    return contender()


def _diagnose() -> Callable[[], object]:
    import jfault
    from jfault.data.designations import lookup
    from jfault.datasets.simulated import bearing

    model, recording = jfault.load(), bearing("outer", orders=lookup(6205), rpm=1500, rate=25600, seconds=10)
    recording = recording.replace(samples=recording.samples.astype("float32"))
    return lambda: [len(result.path) for result in jfault.diagnose_many(model, [recording] * 100)]


def cases(large: bool) -> dict[str, Case]:
    """A case for each trick. The tricks are for large inputs, so there are no small cases."""
    found = {trick: harness.cases(module, True)[suffix] for trick, (module, suffix) in TASKS.items()}
    found["keep_freed_memory"] = Case({OURS: _diagnose}, "100 recordings of 10 s", per=100)
    raced = {}
    for trick, case in found.items() if large else ():
        contenders: dict[str, Callable[[], Callable[[], object]]]
        contenders = {OURS: case.contenders[OURS], "plain": partial(_without, trick, case.contenders[OURS])}
        raced[f"/{trick}"] = replace(case, contenders=contenders, size=trick)
    return raced
