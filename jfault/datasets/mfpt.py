"""The test-rig recordings of the MFPT bearing fault data set (E. Bechhoefer, 2013; CC BY-NC-SA 4.0)."""

from collections.abc import Sequence

from jfault.data.bearings import Orders
from jfault.data.read import read
from jfault.data.recording import Recording
from jfault.datasets import download
from jfault.datasets.selection import chosen, stand_in

RPM = 1500
# The files state their fault frequencies too, but their FTF is wrong.
ORDERS = Orders(3.245, 4.755, 2.555, 0.406)
LABELS = {
    **{f"baseline_{i}": "normal" for i in range(1, 4)},
    **{f"InnerRaceFault_vload_{i}": "inner" for i in range(1, 8)},
    **{f"OuterRaceFault_{i}": "outer" for i in range(1, 4)},
    **{f"OuterRaceFault_vload_{i}": "outer" for i in range(1, 8)},
}


def load(names: str | Sequence[str] = tuple(LABELS), *, simulated: bool = False) -> list[Recording]:
    """The recordings of those names, by default all twenty. ``simulated`` gives stand-ins, with no download."""
    names = chosen("MFPT recording", names, LABELS)
    if simulated:
        return [_simulate(name) for name in names]
    paths = download.fetch("mfpt", [f"{name}.mat" for name in names])
    return [read(path, rpm=RPM, orders=ORDERS, label=LABELS[path.stem]) for path in paths]


def _simulate(name: str) -> Recording:
    rate, seconds = (48828, 3.0) if "vload" in name else (97656, 6.0)
    return stand_in(f"mfpt/{name}", LABELS[name], orders=ORDERS, rpm=RPM, rate=rate, seconds=seconds, machine=3)
