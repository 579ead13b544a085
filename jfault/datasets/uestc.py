"""The UESTC bearing data set (C. Liu et al., IEEE Sensors Journal, doi:10.1109/JSEN.2025.3635217)."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from jfault.data.bearings import Orders
from jfault.data.read import read
from jfault.data.recording import Recording
from jfault.datasets import download
from jfault.datasets.selection import KINDS, chosen, stand_in
from jfault.errors import InputError

SPEEDS = (800, 1000, 1200, 1400)
PARTS = (1, 2, 3, 4, 5)
RATE = 20000
# The geometry is unpublished. These are the orders of a typical eight-ball bearing of its size.
ORDERS = Orders(3.08, 4.92, 2.07, 0.385)


def load(
    speeds: int | Sequence[int] = SPEEDS,
    *,
    kinds: str | Sequence[str] = KINDS,
    parts: int | Sequence[int] = PARTS,
    simulated: bool = False,
) -> list[Recording]:
    """One recording for each kind and nominal speed.

    Args:
        speeds: in rpm: 800, 1000, 1200, 1400.
        kinds: ``normal``, ``inner``, ``ball``, ``outer``.
        parts: each recording is published in five files. The chosen ones are joined, so that a split by recording
            cannot put one recording on both sides.
        simulated: give simulated stand-ins, with no download.
    """
    parts = chosen("part", parts, PARTS)
    if not parts or parts != tuple(range(parts[0], parts[-1] + 1)):
        raise InputError(f"the parts are joined into one recording, so they must be consecutive, not {parts}")
    runs = {
        f"{kind[0].upper()}_{rpm}": (kind, rpm)
        for kind, rpm in product(chosen("kind", kinds, KINDS), chosen("speed", speeds, SPEEDS))
    }
    if simulated:
        return [
            stand_in(f"uestc/{run}", kind, orders=ORDERS, rpm=rpm, rate=RATE, seconds=7.0 * len(parts), machine=2)
            for run, (kind, rpm) in runs.items()
        ]
    paths = iter(download.fetch("uestc", [f"{run}_{part}.mat" for run in runs for part in parts]))
    recordings = []
    for kind, rpm in runs.values():
        pieces = [read(next(paths), rate=RATE, rpm=rpm, orders=ORDERS, label=kind) for _ in parts]
        recordings.append(pieces[0].replace(samples=np.concatenate([piece.samples for piece in pieces])))
    return recordings
