"""XJTU-SY: fifteen bearings run to failure (Wang, Lei, Li and Li, IEEE Trans. Reliability 69(1), 2020).

Its archives cannot be fetched by a program. Unpack them anywhere under ``xjtu/`` in the data folder.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path

from jfault.data.designations import lookup
from jfault.data.read import read
from jfault.data.recording import NORMAL, Recording
from jfault.datasets.download import data_folder
from jfault.datasets.selection import chosen, stand_in
from jfault.errors import InputError, MissingDataError

RATE = 25600
SAMPLES = 32768
ORDERS = lookup("UER204")
CHANNELS = ("horizontal", "vertical")
RPM = {"1": 2100, "2": 2250, "3": 2400}
# The fault that ended each bearing's life, and its files, one a minute. A name starts with the operating condition.
BEARINGS = {
    "1_1": ("outer", 123),
    "1_2": ("outer", 161),
    "1_3": ("outer", 158),
    "1_4": ("cage", 122),
    "1_5": ("inner+outer", 52),
    "2_1": ("inner", 491),
    "2_2": ("outer", 161),
    "2_3": ("cage", 533),
    "2_4": ("outer", 42),
    "2_5": ("outer", 339),
    "3_1": ("outer", 2538),
    "3_2": ("inner+ball+cage+outer", 2496),
    "3_3": ("inner", 371),
    "3_4": ("inner", 1515),
    "3_5": ("outer", 114),
}


def root() -> Path:
    """The folder under which the archives are unpacked."""
    return data_folder() / "xjtu"


def minutes(bearing: str) -> list[Path]:
    """A bearing's files in the order of time."""
    chosen("XJTU-SY bearing", bearing, BEARINGS)
    folder = min((path for path in root().rglob(f"Bearing{bearing}") if "__MACOSX" not in path.parts), default=None)
    paths = [path for path in folder.glob("*.csv") if path.stem.isdecimal()] if folder else []
    if not paths:
        raise MissingDataError(
            f"there is no Bearing{bearing}/<minute>.csv under {root()}; download XJTU-SY by hand from "
            "https://github.com/WangBiaoXJTU/xjtu-sy-bearing-datasets and unpack it there"
        )
    return sorted(paths, key=lambda path: int(path.stem))


def load(
    bearings: str | Sequence[str] = ("2_1", "2_2", "2_3"),
    *,
    files: int = 2,
    channel: str = "horizontal",
    simulated: bool = False,
) -> list[Recording]:
    """For each bearing, its first recordings as ``normal`` and its last as its fault. The rest have no sure label.

    Args:
        bearings: by default an inner, an outer and a cage fault at 2250 rpm.
        files: how many to take from each end of a life. Each lasts 1.28 s.
        channel: ``horizontal`` or ``vertical``.
        simulated: give simulated stand-ins, with no files.
    """
    chosen("channel", channel, CHANNELS)
    recordings = []
    for bearing in chosen("XJTU-SY bearing", bearings, BEARINGS):
        fault, life = BEARINGS[bearing]
        paths = [Path(f"{minute}.csv") for minute in range(1, life + 1)] if simulated else minutes(bearing)
        if not 1 <= files <= len(paths) // 2:
            raise InputError(f"Bearing{bearing} has {len(paths)} files, so cannot give {files} from each end")
        if int(paths[-1].stem) != life:
            warnings.warn(f"Bearing{bearing} failed at {life}.csv, but its last file is {paths[-1].name}", stacklevel=2)
        for label, end in ((NORMAL, paths[:files]), (fault, paths[-files:])):
            recordings += [_recording(path, bearing, channel, label, simulated) for path in end]
    return recordings


def _recording(path: Path, bearing: str, channel: str, label: str, simulated: bool) -> Recording:
    rpm = RPM[bearing[0]]
    if simulated:
        name, kind = f"xjtu/{bearing}/{path.stem}", label.split("+")[0]
        signal = stand_in(name, kind, orders=ORDERS, rpm=rpm, rate=RATE, seconds=SAMPLES / RATE, machine=4)
        return signal.replace(label=label)
    return read(path, rate=RATE, rpm=rpm, orders=ORDERS, channel=f"{channel.title()}_vibration_signals", label=label)
