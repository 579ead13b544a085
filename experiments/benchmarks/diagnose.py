"""``jfault diagnose`` as a user meets it: the whole process, from its start to its exit.

The yardsticks do other work. One file is set against ``python -c "import jax"``, and many against release 0.1.0, which
is taken from git and makes none of today's checks. Every recording is at 25.6 kHz.
"""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import OURS, Case
from jfault.data.designations import lookup
from jfault.datasets.simulated import bearing

RATE, RPM, BEARING = 25_600, 1_780, "6205"
ROOT, FIRST_RELEASE = Path(__file__).parents[2], "4ddd71d"
LABELS = ("normal", "inner", "outer", "ball")


def _diagnose(
    files: int, seconds: int, suffix: str, report: bool = False, commit: str = ""
) -> Callable[[], np.ndarray]:
    """Write the files, which are links to one recording of each class, and return a run of the command on them."""
    import soundfile

    scratch = tempfile.TemporaryDirectory()
    paths = [Path(scratch.name, f"{number}.{suffix}") for number in range(files)]
    labels = [LABELS[(number + 1) % len(LABELS)] for number in range(files)]
    for number, (path, label) in enumerate(zip(paths, labels, strict=True)):
        if number >= len(LABELS):
            os.link(paths[number % len(LABELS)], path)
            continue
        signal = bearing(label, orders=lookup(BEARING), rpm=RPM, rate=RATE, seconds=min(seconds, 10)).signal()
        if suffix == "wav":
            with soundfile.SoundFile(path, "w", RATE, 1, "FLOAT") as file:
                for _ in range(max(seconds // 10, 1)):
                    file.write(signal)
        else:
            np.savetxt(path, signal, "%.6f")

    code = tempfile.TemporaryDirectory()
    if commit:
        archive = subprocess.run(["git", "archive", commit, "jfault"], cwd=ROOT, capture_output=True, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
            packed.extractall(code.name, filter="data")

    def run() -> np.ndarray:
        facts = ["--rate", str(RATE), "--rpm", str(RPM), "--bearing", BEARING]
        command = [sys.executable, "-m", "jfault", "diagnose", scratch.name, *facts, "--json"]
        command += ["--report", f"{scratch.name}/report.html"] if report else []
        results = json.loads(subprocess.run(command, cwd=code.name, capture_output=True, check=True).stdout)
        if [result["verdict"] for result in results] != labels:
            raise RuntimeError("the verdicts are wrong, so their time means nothing")
        return np.array([result["probabilities"]["normal"] for result in results])

    return run


def _in_library(classes: int) -> Callable[[], float]:
    """One file of 10 s against a library that is open already, so not a whole process."""
    import soundfile

    import jfault

    made = partial(bearing, "outer", orders=lookup(BEARING), rpm=RPM, rate=RATE)
    references = [made(seconds=1, machine=number).replace(label=f"state {number}") for number in range(classes)]
    model, scratch = jfault.train("fuzzy", target=references, progress=False), tempfile.TemporaryDirectory()
    soundfile.write(f"{scratch.name}/query.wav", made(seconds=10, machine=7, seed=1).signal(), RATE, "FLOAT")
    return lambda: model.diagnose(f"{scratch.name}/query.wav", rpm=RPM).probabilities["state 7"]


def _import_jax() -> Callable[[], int]:
    return lambda: subprocess.run([sys.executable, "-c", "import jax"], check=True).returncode


def cases(large: bool) -> dict[str, Case]:
    """``-many`` and ``-long`` are timed per second of signal, so that 0.001 is 1,000 times real time."""
    seconds, files, minutes = (10, 1000, 60) if large else (2, 100, 1)
    found = {
        f"-one/{suffix}": Case(
            {OURS: partial(_diagnose, 1, seconds, suffix), "import-jax": _import_jax},
            f"one {suffix.upper()} file of {seconds} s",
            tolerance=None,
        )
        for suffix in ("wav", "csv")
    }
    many = {OURS: partial(_diagnose, files, 10, "wav")}
    many["jfault-0.1.0"] = partial(many[OURS], commit=FIRST_RELEASE)
    found["-many"] = Case(many, f"{files:,} WAV files of 10 s, per second of signal", 10 * files, None)
    long = {OURS: partial(_diagnose, 1, 60 * minutes, "wav", report=True)}
    found["-long"] = Case(long, f"{minutes} min of WAV with --report, per second of signal", 60 * minutes, None)
    classes = 500 if large else 20
    found["-library"] = Case({OURS: partial(_in_library, classes)}, f"one file of 10 s, {classes} classes")
    return found
