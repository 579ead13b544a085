"""The tasks of cross_machine.py that train FTNN on one rig's labels and another's unlabelled recordings.

As in the FTNN paper, the score covers the recordings that were adapted on; their labels are never passed.
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from clip_scores import clips, figures, score, with_noise
from results import Results

from jfault import Evaluation, prepare
from jfault.data.recording import NORMAL, Recording
from jfault.datasets import cwru, rigs
from jfault.model import Model, load

# The two CWRU rigs are two ends of one motor.
PAIRS = {
    f"{a}-{b}": (a, b)
    for a, b in itertools.permutations(rigs.NAMES, 2)
    if not a.startswith("cwru") or not b.startswith("cwru")
}
TUNED = ("source-only", "ftnn-tuned")
NOISE_DB = -5

_rig = cache(rigs.load)


def _models(method: str, source: Sequence[Recording], target: Sequence[Recording], seeds: int) -> list[Model]:
    """What ``jfault train ftnn`` makes with each seed, or its baseline."""
    if method == "pretrained":
        return [load()] * seeds
    training = prepare("ftnn", source, target, recipe="paper" if method == "ftnn" else "tuned")
    if method == "source-only":
        training = training.without_transfer() or training
    return [training.run(seed) for seed in range(seeds)]


def _score(model: Model, tested: Sequence[Recording]) -> Evaluation:
    return score(tested, lambda clip: model.diagnose(clip).verdict)


def _add(
    task: str,
    method: str,
    source: Sequence[Recording],
    seen: Sequence[Recording],
    test: Sequence[Recording],
    args: argparse.Namespace,
    results: Results,
) -> None:
    tested = clips(test)
    models = _models(method, source, [recording.replace(label=None) for recording in seen], args.seeds)
    results.add(
        task,
        method,
        **figures([_score(model, tested) for model in models]),
        recipe=models[0].recipe_name,
        front_end=models[0].front_end.name,
    )


def pair_task(
    kind: str, shown: Sequence[str] | None, pair: str, method: str, args: argparse.Namespace, results: Results
) -> None:
    """Adapt on the target's recordings of the classes ``shown``, by default all, and score every class."""
    source, target = (_rig(name, args.simulated) for name in PAIRS[pair])
    seen = [recording for recording in target if shown is None or recording.label in shown]
    _add(f"{kind}/{pair}", method, source, seen, target, args, results)


def noisy_task(pair: str, method: str, args: argparse.Namespace, results: Results) -> None:
    """A target whose lines are near the limit of detection, which leaves adaptation something to gain."""
    source, clean = (_rig(name, args.simulated) for name in PAIRS[pair])
    rng = np.random.default_rng(0)
    target = [with_noise(recording, NOISE_DB, rng) for recording in clean]
    _add(f"noisy/{pair}", method, source, target, target, args, results)


def load_task(loads: str, method: str, args: argparse.Namespace, results: Results) -> None:
    """One machine at two loads, with a class for each size of defect: what the default does where lines cannot tell."""
    source, target = (cwru.load(int(load), labels="size", simulated=args.simulated) for load in loads.split("-"))
    _add(f"load/{loads}", method, source, target, target, args, results)


KINDS: dict[str, tuple[Sequence[str], dict[str, Callable[..., None]]]] = {
    "pair": (list(PAIRS), dict.fromkeys(("ftnn", *TUNED), partial(pair_task, "pair", None))),
    "healthy": (list(PAIRS), dict.fromkeys(TUNED, partial(pair_task, "healthy", (NORMAL,)))),
    "partial": (list(PAIRS), dict.fromkeys(TUNED, partial(pair_task, "partial", (NORMAL, "outer")))),
    "noisy": (list(PAIRS), dict.fromkeys(("pretrained", *TUNED), noisy_task)),
    "load": (["0-2", "2-0"], dict.fromkeys(TUNED, load_task)),
}
