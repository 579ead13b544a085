"""A whole ``jfault.benchmark`` of three tasks, methods and seeds: a new process, with no compiled programs kept.

The tasks are changes of speed of one simulated rig, of the size of ADI's. jfault reads the WAV files, checks the split,
makes the spectra, trains each method and the baseline that they share, and scores the verdicts. PyTorch is handed the
spectra and first weights, and only trains and predicts. The two draw different batches, so their mean accuracies over
windows agree only roughly.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Case, has_gpu

PAIRS, METHODS, SEEDS = ((1800, 3000), (1800, 1200), (1200, 3000)), ("coral", "dann", "mcc"), 3
RATE, SIZES = 20_000, (1, 1.1, 1.2, 1.3)
PROGRAM = """
import jfault
from jfault.benchmarks import Task

tasks = [Task.of(f"rig/{{a}}-{{b}}", str(a), str(b)) for a, b in {pairs}]
results = jfault.benchmark(tasks, {methods}, seeds={seeds}, settings={{"steps": {steps}}}, progress=False)
print(results.frame["window_accuracy"].mean())
"""


def _write_rig(folder: Path) -> None:
    """At each speed, two recordings of each of 13 classes."""
    import soundfile

    from jfault.data.designations import lookup
    from jfault.datasets.simulated import bearing

    classes = [("normal", 1), *product(("inner", "outer", "ball"), SIZES)]
    for seed, (rpm, (kind, size), number) in enumerate(product(np.unique(PAIRS), classes, range(2))):
        path = folder / str(rpm) / (kind if kind == "normal" else f"{kind}-{size}") / f"{number}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        recording = bearing(kind, orders=lookup("6205"), rpm=rpm, rate=RATE, seconds=2, seed=seed, size=size)
        soundfile.write(path, recording.signal(), RATE, "FLOAT")


def _write_trainings(folder: Path, steps: int) -> None:
    """For PyTorch: each training's alignment, settings, examples, and each seed's first weights."""
    import jax

    from jfault.benchmarks import Task
    from jfault.benchmarks.running import training
    from jfault.examples import domain

    trainings = []
    for a, b in PAIRS:
        task = Task.of(f"rig/{a}-{b}", folder / str(a), folder / str(b))
        chosen: dict[str, Any] = {name: training(task, name, {"steps": steps}) for name in METHODS}
        for name, one in (chosen | {"": chosen[METHODS[0]].without_transfer()}).items():
            method, problem = jax.device_get(one.prepared)
            carries = [jax.jit(type(method).init)(method, jax.random.key(seed), problem) for seed in range(SEEDS)]
            target = domain(one.front_end, task.target, problem.classes)
            trainings.append(
                {"alignment": name, "first": jax.device_get([(c.variables["params"], c.critic) for c in carries])}
                | {setting: getattr(method, setting) for setting in ("steps", "batch", "learning_rate", "beta")}
                | {"warm_up": method.warm_up, "source": problem.source.x, "labels": problem.source.y}
                | {"target": target.x, "truth": target.y}
            )
    from benchmarks.torch_nets import weights

    for each in trainings:
        each["first"] = [weights(*first) for first in each["first"]]
    (folder / "trainings.pickle").write_bytes(pickle.dumps(trainings))


def _process(steps: int, *how: str) -> Callable[[], np.ndarray]:
    """``how`` is the peer's arguments, and nothing for jfault."""
    scratch = tempfile.TemporaryDirectory()
    _write_rig(Path(scratch.name))
    if how:
        _write_trainings(Path(scratch.name), steps)
    ours = ["-c", PROGRAM.format(pairs=PAIRS, methods=METHODS, seeds=SEEDS, steps=steps)]
    command = [sys.executable, *(["-m", "benchmarks.torch_comparison", "trainings.pickle", *how] if how else ours)]

    def run() -> np.ndarray:
        with tempfile.TemporaryDirectory() as empty:
            paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
            cold = {"JAX_ENABLE_COMPILATION_CACHE": "false", "TORCHINDUCTOR_CACHE_DIR": empty, "PYTHONPATH": paths}
            done = subprocess.run(command, cwd=scratch.name, env=os.environ | cold, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr.strip().splitlines()[-1])
        return np.array([float(done.stdout)])

    return run


def case(large: bool) -> Case:
    """The large size has the recipes' own 400 steps. On a CPU, PyTorch would compile for longer than it trains."""
    steps = 400 if large else 40
    contenders = {OURS: partial(_process, steps)}
    for how in ("eager", *["cuda-graphs"] * has_gpu()):
        contenders[f"pytorch-{how}"] = partial(_process, steps, how)
        contenders[f"pytorch-ensemble-{how}"] = partial(_process, steps, how, "stacked")
    return Case(contenders, f"3 tasks x 3 methods x 3 seeds of {steps} steps, whole process", tolerance=0.1)
