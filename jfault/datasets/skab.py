"""SKAB, a real water loop with eight variables at about 1 Hz (Katser and Kozitsin, Skoltech; GPL-3.0)."""

from collections.abc import Sequence

import numpy as np

from jfault.data.read import read
from jfault.data.recording import NORMAL, Recording
from jfault.datasets import download
from jfault.datasets.selection import chosen

HEALTHY = "anomaly-free/anomaly-free"
_OTHER = {"leak": range(1, 5), "unbalance": range(5, 10), "added water": (10, 11), "cavitation": (12, 13), "hot": (14,)}
# The 34 runs that each hold one event, with its kind.
LABELS = {
    **{f"valve1/{number}": "inlet closed" for number in range(16)},
    **{f"valve2/{number}": "outlet closed" for number in range(4)},
    **{f"other/{number}": label for label, numbers in _OTHER.items() for number in numbers},
}
# SKAB's own protocol trains on this many rows at the start of each of those runs, and scores the rest.
TRAINING_ROWS = 400


def anomalies(name: str) -> np.ndarray:
    """For each row of a run, whether the owners label it anomalous."""
    (path,) = download.fetch("skab", [f"{chosen('SKAB run', name, LABELS)[0]}.csv"])
    return read(path, channel="anomaly").samples[:, 0] > 0


def load(names: str | Sequence[str] = tuple(LABELS)) -> list[Recording]:
    """The runs of those names, each with its times, label, onset and end. `HEALTHY` names a long normal one."""
    names = chosen("SKAB run", names, (*LABELS, HEALTHY))
    runs = []
    for name, path in zip(names, download.fetch("skab", [f"{name}.csv" for name in names]), strict=True):
        run = read(path, label=LABELS.get(name, NORMAL))
        if name in LABELS:
            faulty = np.flatnonzero(run.states["anomaly"])
            run = run.replace(onset=int(faulty[0]), end=int(faulty[-1]) + 1)
        runs.append(run)
    return runs
