"""The four bearing rigs that the experiments compare, each a fixed part of a public data set."""

from functools import partial

from jfault.data.recording import Recording
from jfault.datasets import cwru, mfpt, uestc
from jfault.datasets.selection import chosen

_RIGS = {
    "cwru": partial(cwru.load, (0, 2)),
    "cwru-fan": lambda simulated: [
        *cwru.load((0, 2), kinds="normal", end="fan", simulated=simulated),
        *cwru.load(0, kinds=("inner", "ball", "outer"), end="fan", simulated=simulated),
    ],
    "uestc": partial(uestc.load, parts=5),
    "mfpt": partial(mfpt.load, [name for name in mfpt.LABELS if name not in ("OuterRaceFault_2", "OuterRaceFault_3")]),
}
NAMES = tuple(_RIGS)


def load(name: str, simulated: bool = False) -> list[Recording]:
    """The recordings of a rig, with rate, speed and orders, labelled ``normal``, ``inner``, ``ball`` or ``outer``."""
    chosen("rig", name, NAMES)
    return _RIGS[name](simulated=simulated)  # type: ignore[operator]
