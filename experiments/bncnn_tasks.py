"""The Tennessee Eastman tasks of ``bncnn_tep.py``: from operating mode 3 to mode 1."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from jfault import Recording, Training, prepare
from jfault.data.recording import NORMAL
from jfault.datasets import tep
from jfault.examples import domain
from jfault.frontends.rows import Rows
from jfault.frontends.tables import normal_parts
from jfault.methods.base import UNLABELLED, Domain, Problem

# The paper leaves out the three faults that hardly show in the data.
FAULTS = tuple(fault for fault in range(1, 21) if fault not in (3, 9, 15))
RUNS = 3
FEW = 34


def _rows(recording: Recording, rows: np.ndarray) -> Recording:
    return recording.replace(samples=recording.samples[tep.ONSET + rows], onset=None)


def paper(target_file: Path, faults: Sequence[int], seed: int) -> tuple[Training, Domain, Domain]:
    """The paper's protocol: faulty rows only, all drawn at random from one run. Also the two domains' test rows."""
    rng = np.random.default_rng(seed)

    def split(recordings: list[Recording], most: int, share: float) -> tuple[list[Recording], list[Recording]]:
        drawn = [(r, rng.permutation(len(r) - tep.ONSET)[:most]) for r in recordings]
        cuts = [(r, rows, round(share * len(rows))) for r, rows in drawn]
        return [_rows(r, rows[:at]) for r, rows, at in cuts], [_rows(r, rows[at:]) for r, rows, at in cuts]

    source, source_test = split(tep.mode(3, faults, [0]), 10 * FEW, 0.8)
    target, test = split(tep.read_runs(target_file, faults, [seed % RUNS]), 2 * FEW, 0.5)
    training = prepare("bncnn", source, target, recipe="paper")
    classes = training.problem.classes
    return training, domain(Rows().fit(source, target), source_test, classes), domain(training.front_end, test, classes)


def without(problem: Problem, number: int) -> Problem:
    """The problem without one class. Its examples stay, unlabelled and unused, so that the shapes do not change."""
    source, target = (
        part.replace(y=np.where(part.y == number, UNLABELLED, part.y - (part.y > number)).astype(np.int32))
        for part in (problem.source, problem.target)
    )
    return Problem(source, target, problem.classes[:number] + problem.classes[number + 1 :])


class OtherRuns:
    """Labels from one run of each fault on the target, and a test on the two other runs."""

    def __init__(self, target_file: Path, faults: Sequence[int], run: int) -> None:
        self.source = tep.mode(3, [0, *faults])
        self.train = tep.read_runs(target_file, [0, *faults], [run])
        self.others = tep.read_runs(target_file, [0, *faults], [other for other in range(RUNS) if other != run])

    @cached_property
    def unlabelled(self) -> Training:
        """The training when the target is only its normal operation: the normal run, and the rows before each onset."""
        healthy = [r.replace(label=NORMAL, onset=None) for r in normal_parts(self.train)]
        return prepare("bncnn", self.source, healthy, settings={"relabel_steps": 0})

    @cached_property
    def test(self) -> Domain:
        return domain(self.unlabelled.front_end, self.others, self.unlabelled.problem.classes)

    def training(self, task: str, seed: int) -> Training:
        """Normal operation and the task's labelled rows, each with its own past. The run's other rows are left out."""
        training, rng = self.unlabelled, np.random.default_rng(seed)
        kind, count = task.split("/")
        whole = domain(training.front_end, self.train, training.problem.classes)
        chosen = [np.flatnonzero(whole.y == 0)]
        for label in range(1, len(training.problem.classes)):
            rows = np.flatnonzero(whole.y == label)
            chosen.append((rows if kind == "first-rows" else rng.permutation(rows))[: int(count)])
        rows = np.concatenate(chosen)
        # Empty, unlabelled rows give every task one shape, and so one compilation.
        spare = (0, (FEW - int(count)) * (len(chosen) - 1))
        x, y = np.pad(whole.x[rows], (spare, (0, 0), (0, 0))), np.pad(whole.y[rows], spare, constant_values=UNLABELLED)
        return replace(training, problem=training.problem.replace(target=Domain(x, y, np.zeros_like(y))))
