"""The seeded faults of the Case Western Reserve University Bearing Data Center."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jfault.data.bearings import Orders
from jfault.data.read import read
from jfault.data.recording import NORMAL, Recording
from jfault.datasets import download
from jfault.datasets.selection import KINDS, chosen, stand_in
from jfault.errors import InputError

LOADS = (0, 1, 2, 3)
ORDERS = {"drive": Orders(3.585, 5.415, 2.357, 0.3983), "fan": Orders(3.053, 4.947, 1.994, 0.3816)}
CHANNELS = {"drive": "DE", "fan": "FE"}


class File(NamedTuple):
    """A row of the catalogue. ``end`` is empty, and ``size`` and ``position`` are 0, where they do not apply."""

    number: int
    end: str
    kind: str
    size: int
    position: int
    load: int
    rpm: int
    rate: int

    @property
    def name(self) -> str:
        return f"{self.number}.mat"


def catalogue() -> list[File]:
    """Every published file."""
    return [
        File._make(cell if column in ("end", "kind") else int(cell) for column, cell in row.items())
        for row in download.rows("cwru")
    ]


def load(
    loads: int | Sequence[int] = LOADS,
    sizes: int | Sequence[int] = (7, 14, 21),
    *,
    kinds: str | Sequence[str] = KINDS,
    end: str = "drive",
    rate: int = 12000,
    positions: int | Sequence[int] = 6,
    labels: str = "kind",
    channel: str | None = None,
    simulated: bool = False,
) -> list[Recording]:
    """One single-channel recording for each file that the selection covers, in the order of their numbers.

    Args:
        loads: motor loads in horsepower, 0 to 3.
        sizes: fault diameters in thousandths of an inch: 7, 14, 21 or 28.
        kinds: ``normal``, ``inner``, ``ball``, ``outer``.
        end: the bearing that has the fault, ``drive`` or ``fan``.
        rate: of the faulty recordings, 12000 or 48000. The normal ones are always at 48 kHz.
        positions: of outer-race faults, by the clock: 6 (in the load zone), 3 or 12.
        labels: ``kind`` gives ``inner``; ``size`` gives ``inner-007``.
        channel: the sensor, ``DE``, ``FE`` or ``BA``; by default the one at ``end``.
        simulated: give simulated stand-ins, with no download.
    """
    loads, sizes = chosen("load", loads, LOADS), chosen("fault size", sizes, (7, 14, 21, 28))
    kinds, positions = chosen("kind", kinds, KINDS), chosen("position", positions, (3, 6, 12))
    chosen("end", end, ORDERS)
    chosen("rate", rate, (12000, 48000))
    chosen("labelling", labels, ("kind", "size"))

    def wanted(file: File) -> bool:
        fault = (file.end, file.rate) == (end, rate) and file.size in sizes and file.position in (0, *positions)
        return file.load in loads and file.kind in kinds and (file.kind == NORMAL or fault)

    files = list(filter(wanted, catalogue()))
    if not files or ({file.kind for file in files} == {NORMAL} != set(kinds)):
        raise InputError(f"CWRU has no such fault at the {end} end at {rate} Hz with sizes {sizes} and loads {loads}")
    if simulated:
        recordings = [_simulate(file, end) for file in files]
    else:
        paths = download.fetch("cwru", [file.name for file in files])
        recordings = [_read(path, file, end, channel) for path, file in zip(paths, files, strict=True)]
    return [
        recording.replace(label=f"{file.kind}-{file.size:03}" if labels == "size" and file.size else file.kind)
        for recording, file in zip(recordings, files, strict=True)
    ]


def _read(path: Path, file: File, end: str, channel: str | None) -> Recording:
    channel = channel or CHANNELS[end]
    recording = read(path, rate=file.rate, orders=ORDERS[end], channel=channel)
    # Some files state no speed, and the variables are named after the file, which would keep channels from matching.
    return recording.replace(rpm=recording.rpm or float(file.rpm), channels=(channel,), notes=())


def _simulate(file: File, end: str) -> Recording:
    return stand_in(
        f"cwru/{file.name}",
        file.kind,
        orders=ORDERS[end],
        rpm=file.rpm,
        rate=file.rate,
        seconds=5.0 if file.kind == NORMAL else 10.0,
        machine=list(ORDERS).index(end),
        size=max(file.size / 7, 1.0),
    )
