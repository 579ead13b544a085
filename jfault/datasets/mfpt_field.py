"""MFPT's three faulty bearings from the field (E. Bechhoefer, 2013; CC BY-NC-SA 4.0). The faulty part is not stated."""

from collections.abc import Sequence

from jfault.data.bearings import Orders
from jfault.data.read import read
from jfault.data.recording import Recording
from jfault.datasets import download
from jfault.datasets.selection import chosen

# As the files state them. Both rings of the planet bearing turn, and the oil pump's orders fit no one bearing.
ORDERS = {
    "IntermediateSpeedBearing": Orders(8.2, 10.72, 3.84, 0.436),
    "PlanetBearing": Orders(10.24, 13.04, 4.73, 1.12),
    "OilPumpBearing": Orders(8.25, 12, 3.75, 0.83),
}


def load(names: str | Sequence[str] = tuple(ORDERS)) -> list[Recording]:
    """The recordings of those names, in g, with the label ``bearing``."""
    paths = download.fetch("mfpt_field", [f"{name}.mat" for name in chosen("MFPT recording", names, ORDERS)])
    return [read(path, orders=ORDERS[path.stem], unit="g", label="bearing") for path in paths]
