"""The Tennessee Eastman process: the classic files, and runs in two operating modes that come with jfault.

The classic files are the Braatz group's (University of Illinois). The modes were simulated for jfault by
``experiments/generate_tep_modes.py``. In both, a row is taken every three minutes.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jfault.data.recording import NORMAL, Recording
from jfault.errors import InputError

COLUMNS = (*(f"XMEAS{i}" for i in range(1, 42)), *(f"XMV{i}" for i in range(1, 13)))
RATE = 1 / 180
ONSET = 160
MODES = (1, 3)
MODE_FILES = Path(__file__).with_name("tep_modes")


def label(fault: int) -> str:
    """The class name of a fault number: ``"normal"`` for 0, then ``"fault01"`` and so on."""
    return f"fault{fault:02d}" if fault else NORMAL


def _checked(numbers: Iterable[int], allowed: range | tuple[int, ...], what: str) -> list[int]:
    numbers = list(numbers)
    for number in numbers:
        if number not in allowed:
            raise InputError(f"there is no {what} {number!r}; choose from {', '.join(map(str, allowed))}")
    return numbers


def classic(faults: Iterable[int] = range(22), *, test: bool = False) -> list[Recording]:
    """One recording of 52 variables for each of those faults, 0 being normal. Missing files are downloaded.

    A training run has 480 rows, all faulty (the normal one has 500). A test run has 960, faulty from row 160.
    """
    from jfault.datasets import download

    faults = _checked(faults, range(22), "Tennessee Eastman fault")
    paths = download.fetch("tep", [f"d{fault:02d}{'_te' if test else ''}.dat" for fault in faults])
    return [
        Recording(
            np.loadtxt(path, unpack=path.name == "d00.dat"),  # That one file is stored transposed.
            rate=RATE,
            channels=COLUMNS[:52],
            label=label(fault),
            onset=ONSET if test and fault else None,
            name=f"tep/{path.name}",
        )
        for fault, path in zip(faults, paths, strict=True)
    ]


def read_runs(path: Path, faults: Iterable[int] = range(21), runs: Iterable[int] = range(3)) -> list[Recording]:
    """Runs from a file of the generator, by fault and then by run. A run in which the plant trips ends there."""
    faults, runs = _checked(faults, range(21), "simulated fault"), _checked(runs, range(3), "run")
    with np.load(path) as file:
        tables, lengths = file["X"], file["length"]
    return [
        Recording(
            tables[3 * fault + run, : lengths[3 * fault + run]],
            rate=RATE,
            channels=COLUMNS,
            label=label(fault),
            onset=ONSET if fault else None,
            name=f"tep/{path.stem}/{label(fault)}/run{run}",
        )
        for fault in faults
        for run in runs
    ]


def mode(number: int, faults: Iterable[int] = range(21), runs: Iterable[int] = range(3)) -> list[Recording]:
    """Independent runs of 500 rows and 53 variables in operating mode 1 or 3, faulty from row 160."""
    _checked([number], MODES, "operating mode")
    return read_runs(MODE_FILES / f"mode{number}.npz", faults, runs)
