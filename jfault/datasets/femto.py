"""FEMTO's six learning runs to failure (Nectoux et al., IEEE PHM 2012). The owners do not say what failed."""

from jfault.data.bearings import Orders
from jfault.data.read import read
from jfault.data.recording import Recording
from jfault.datasets import download
from jfault.datasets.selection import chosen

RATE = 25600
ORDERS = Orders(5.611, 7.389, 3.589, 0.4316)
# A run's name starts with its operating condition.
RPM = {"1": 1800, "2": 1650, "3": 1500}
RUNS = ("1_1", "1_2", "2_1", "2_2", "3_1", "3_2")
AXES = ("horizontal", "vertical")
SECONDS_APART = 10


def snapshots(run: str) -> list[int]:
    """The numbers, from 1, of the snapshots that jfault knows: every 10th or 20th, and the last 20."""
    start = f"Bearing{chosen('run', run, RUNS)[0]}/acc_"
    return sorted(int(name[len(start) : -4]) for name in download.remotes("femto") if name.startswith(start))


def load(run: str) -> list[Recording]:
    """An unlabelled recording of 0.1 s, in g, for each of `snapshots`. Its times are those of the day."""
    paths = download.fetch("femto", [f"Bearing{run}/acc_{number:05}.csv" for number in snapshots(run)])
    recordings = (read(path, rate=RATE, rpm=RPM[run[0]], orders=ORDERS, unit="g", channel="all") for path in paths)
    return [recording.replace(channels=AXES, columns=(), notes=()) for recording in recordings]
