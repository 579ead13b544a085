"""Analog Devices' "Sample Motor Data Limerick": 13 conditions of a test rig, at three speeds and two loads."""

from collections.abc import Sequence
from itertools import product

from jfault.data.bearings import Orders
from jfault.data.read import read
from jfault.data.recording import Recording
from jfault.datasets import download
from jfault.datasets.selection import chosen

RATE = 20000
SPEEDS = (600, 1800, 3000)
LOADS = (0, 11)
AXES = ("X", "Y", "Z")
# The geometry is not stated. These are the orders of an ER-12K, which fit the peaks.
ORDERS = Orders(3.048, 4.950, 1.992, 0.381)
# Each condition, with the owners' codes for its bearing, shaft, balance and alignment. Its first word is its kind.
CONDITIONS = {
    "normal": "GoB_GS_BaLo_WA",
    **{
        f"{kind}_{size}": f"{size[0].upper()}{code}_GS_BaLo_WA"
        for kind, code in (("inner", "IR"), ("outer", "OR"), ("ball", "BF"))
        for size in ("light", "heavy")
    },
    **{f"unbalance_{n}": f"GoB_GS_{code}_WA" for n, code in enumerate(("VLIL", "LImL", "HImL", "VHIL"), 1)},
    "misalignment": "GoB_GS_BaLo_MA",
    "bent": "GoB_BS_BaLo_WA",
}


def load(
    speeds: int | Sequence[int] = SPEEDS,
    *,
    conditions: str | Sequence[str] = tuple(CONDITIONS),
    loads: int | Sequence[int] = LOADS,
    axes: str | Sequence[str] = AXES,
    labels: str = "condition",
) -> list[Recording]:
    """A recording of 2 s, in g, for each speed, condition and load.

    Args:
        speeds: in rpm: 600, 1800, 3000.
        conditions: from `CONDITIONS`.
        loads: the added weight in pounds, 0 or 11.
        axes: the channels, from ``X``, ``Y`` and ``Z``.
        labels: ``condition`` gives ``inner_light``; ``kind`` gives ``inner``.
    """
    chosen("labelling", labels, ("condition", "kind"))
    axes, states = chosen("axis", axes, AXES), chosen("condition", conditions, CONDITIONS)
    runs = list(product(chosen("speed", speeds, SPEEDS), states, chosen("load", loads, LOADS)))
    paths = download.fetch("adi", [f"{rpm:04}_{CONDITIONS[state]}_{load:02}lb.Wfm.csv" for rpm, state, load in runs])
    return [
        read(path, rate=RATE, rpm=rpm, orders=ORDERS, sensitivity="50g/V")
        .replace(channels=AXES, columns=(), notes=(), label=state if labels == "condition" else state.split("_")[0])
        .pick(*axes)
        for path, (rpm, state, _) in zip(paths, runs, strict=True)
    ]
