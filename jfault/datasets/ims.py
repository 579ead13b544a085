"""Test 2 of the IMS runs to failure (Qiu, Lee, Lin and Yu, J. Sound Vib. 289, 2006; NASA's prognostics repository).

Four bearings share a shaft. The owners say only that bearing 1 ended with a fault of the outer race.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from jfault.data.bearings import Orders
from jfault.data.read import read
from jfault.data.recording import Recording
from jfault.datasets import download
from jfault.datasets.selection import chosen

# The owners say 20 kHz, but the mains and the fault's line fit this.
RATE = 20480
RPM = 2000
ORDERS = Orders(7.092, 8.908, 4.198, 0.4433)
BEARINGS = (1, 2, 3, 4)
START, EVERY = datetime(2004, 2, 12, 10, 32, 39), timedelta(minutes=10)
# Every fourth of the 984 snapshots, and the last three. The last two were taken at a standstill.
SNAPSHOTS = (*range(0, 981, 4), 981, 982, 983)
# Model-labelled: all four are healthy before the first, and bearing 1 shows its line from the second.
HEALTHY_BEFORE, LINE_FROM = 500, 532


def load(snapshots: int | Sequence[int] = SNAPSHOTS, *, bearings: int | Sequence[int] = BEARINGS) -> list[Recording]:
    """An unlabelled recording of 1 s for each snapshot, with its times, and channels such as ``bearing 1``."""
    moments = [START + number * EVERY for number in chosen("snapshot", snapshots, SNAPSHOTS)]
    names = [f"bearing {number}" for number in chosen("bearing", bearings, BEARINGS)]
    paths = download.fetch("ims", [f"{moment:%Y.%m.%d.%H.%M.%S}" for moment in moments])
    recordings = []
    for moment, path in zip(moments, paths, strict=True):
        recording = read(path, rate=RATE, rpm=RPM, orders=ORDERS, channel="all")
        times = np.datetime64(moment) + (np.arange(len(recording)) * 1e9 / RATE).astype("m8[ns]")
        every = tuple(f"bearing {number}" for number in BEARINGS)
        recordings.append(recording.replace(channels=every, columns=(), times=times).pick(*names))
    return recordings
