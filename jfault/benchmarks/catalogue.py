"""The named tasks on public data: ``[variant/]shift/data/source-target``."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import permutations
from typing import NamedTuple

from jfault.benchmarks.tasks import Task
from jfault.data import splits
from jfault.data.recording import NORMAL, Recording
from jfault.datasets import adi, cwru, rigs, uestc
from jfault.errors import UsageError

ADAPTED_SHARE = 0.8
_BEARING_FAULTS = ("inner", "outer", "ball")
_ADI_FAULTS = (*_BEARING_FAULTS, "unbalance", "misalignment", "bent")


def _between_loads(a: int, b: int, name: str, simulated: bool) -> Task:
    source, target = (cwru.load(load, labels="size", simulated=simulated) for load in (a, b))
    return Task(name, source, *splits.by_time(target, ADAPTED_SHARE))


@cache
def _adi_at(rpm: int) -> list[Recording]:
    """The Z axis, with no bearing given. It is kept, as its text files are slow to read and small once read."""
    return [recording.replace(orders=None) for recording in adi.load(rpm, axes="Z")]


def _adi(sources: Sequence[int], target: int, name: str, simulated: bool) -> Task:
    if simulated:
        raise UsageError(f"{name} has no simulated stand-in")
    return Task.of(name, {f"{rpm} rpm": _adi_at(rpm) for rpm in sources}, _adi_at(target))


def _uestc(a: int, b: int, name: str, simulated: bool) -> Task:
    source, target = (uestc.load(rpm, parts=5, simulated=simulated) for rpm in (a, b))
    return Task(name, source, target)


def _between_machines(a: str, b: str, name: str, simulated: bool) -> Task:
    source, target = (rigs.load(rig, simulated) for rig in (a, b))
    return Task(name, source, [r for r in target if r.label in {known.label for known in source}])


class _Entry(NamedTuple):
    """``load`` takes the name and ``simulated``. An entry that is not ``usual`` is run only if it is named in full."""

    load: Callable[[str, bool], Task]
    faults: Sequence[str] = _BEARING_FAULTS
    usual: bool = True


def _entries() -> dict[str, _Entry]:
    found = {}
    for a, b in permutations(cwru.LOADS, 2):
        found[f"load/cwru/{a}-{b}"] = _Entry(partial(_between_loads, a, b), usual={a, b} == {0, 2})
    for a, b in permutations(adi.SPEEDS, 2):
        found[f"speed/adi/{a}-{b}"] = _Entry(partial(_adi, [a], b), _ADI_FAULTS)
    for a, b in permutations(uestc.SPEEDS, 2):
        found[f"speed/uestc/{a}-{b}"] = _Entry(partial(_uestc, a, b))
    for b in adi.SPEEDS:
        others = [a for a in adi.SPEEDS if a != b]
        found[f"sources/adi/{'+'.join(map(str, others))}-{b}"] = _Entry(partial(_adi, others, b), _ADI_FAULTS)
    for pair in permutations(rigs.NAMES, 2):
        if not all(rig.startswith("cwru") for rig in pair):  # The two CWRU rigs are two ends of one motor.
            faults = _BEARING_FAULTS[:2] if "mfpt" in pair else _BEARING_FAULTS
            found[f"machine/{'-'.join(pair)}"] = _Entry(partial(_between_machines, *pair), faults)
    return found


_ENTRIES = _entries()
# Each name, with its variant and the name of the task that it varies.
_NAMES = {
    f"{variant}/{name}".lstrip("/"): (variant, name)
    for name, entry in _ENTRIES.items()
    for variant in ("", "healthy", *(f"{way}-{fault}" for way in ("partial", "open") for fault in entry.faults))
}


def names(pattern: str = "*") -> list[str]:
    """The task of that name, or those whose names start with those parts. ``*`` stands for any text.

    >>> names("load")
    ['load/cwru/0-2', 'load/cwru/2-0']
    >>> names("open-*/load/cwru/0-2")
    ['open-inner/load/cwru/0-2', 'open-outer/load/cwru/0-2', 'open-ball/load/cwru/0-2']
    """
    pattern = pattern.rstrip("/")
    found = [name for name in _NAMES if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")]
    found = [name for name in found if _ENTRIES[_NAMES[name][1]].usual or pattern.endswith(_NAMES[name][1])]
    if not found:
        families = ", ".join(dict.fromkeys(name.rpartition("/")[0] for name in _ENTRIES))
        raise UsageError(
            f"there is no task {pattern!r}; the families are {families}, each also after healthy/, partial-inner/, "
            "open-inner/ and the like. jfault.benchmarks.names() lists the tasks"
        )
    return found


def _kind(recording: Recording) -> str:
    return str(recording.label).replace("_", "-").split("-")[0]


def task(name: str, simulated: bool = False) -> Task:
    """The task of that name, whose data are downloaded if need be. ``simulated`` gives stand-ins for them."""
    if name not in _NAMES:
        raise UsageError(f"{name!r} is no single task; it stands for {', '.join(names(name))}")
    variant, plain = _NAMES[name]
    whole = _ENTRIES[plain].load(name, simulated)
    way, _, fault = variant.partition("-")
    labels = {str(r.label) for r in (*whole.source, *whole.target) if _kind(r) == fault}
    if way == "open":
        return whole.open_set(name, labels)
    return whole.partial(name, labels | {NORMAL}) if variant else whole
