"""The one container for measured and simulated signals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from jfault.data.bearings import Bearing, Orders
from jfault.data.units import spelled
from jfault.errors import InputError, listed

NORMAL = "normal"
UNKNOWN = "unknown"
SLOWEST_VIBRATION_RATE = 100.0
# The velocities in mm/s at which zones B, C and D of ISO 20816-3 begin, by the machine's group and support.
ISO_LIMITS = {
    "1-rigid": (2.3, 4.5, 7.1),
    "1-flexible": (3.5, 7.1, 11.0),
    "2-rigid": (1.4, 2.8, 4.5),
    "2-flexible": (2.3, 4.5, 7.1),
}
TIME, SPEED, VIBRATION, MEASUREMENT, LABEL = "time", "speed", "vibration", "measurement", "label"
_FACTS = {
    "rate": ("sampling rate", "--rate"),
    "rpm": ("shaft speed", "--rpm"),
    "orders": ("bearing", "--bearing, --geometry or --orders"),
}


class Column(NamedTuple):
    """A column of a file: its role, what shows that, and whether it became a channel."""

    name: str
    role: str = MEASUREMENT
    unit: str | None = None
    why: str = ""
    used: bool = True


@dataclass(frozen=True, eq=False)
class Recording:
    """Samples, and what is known of them.

    Attributes:
        samples: time x channels; a vector is taken as one channel.
        rate: samples per second.
        channels: a name per column; ``"0"``, ``"1"``, ... by default.
        rpm: shaft speed in revolutions per minute.
        orders: the fault orders of the bearing.
        label: the class, or None when unlabelled. ``"normal"`` marks healthy data.
        onset: the first faulty row, from 0. Earlier rows are normal.
        name: the path or any other text that identifies the recording in messages.
        notes: what the reader noticed, to be shown beside a verdict.
        units: of each channel, or None where it is not known.
        times: of each row, if the file has them: ``datetime64``, ``timedelta64``, or numbers in an unknown unit.
        speed: the shaft's, in rpm at each row, from a speed channel or a tachometer.
        bearings: all that are to be looked for. ``orders`` is the likeliest of the first.
        rpm_range: the lowest and the highest speed, if ``rpm`` is only the middle of a range.
        iso: the machine's group and support in ISO 20816-3, such as ``"2-rigid"``.
        mains: the frequency of the mains in Hz, if it is known.
        format, columns: the kind of file, and what the reader made of each of its columns.
        end: the first row after a table's fault, from which it is normal again; None if the fault lasts.
        states: the columns of text and of labels, such as a plant's operating state, which are no channels.
    """

    samples: np.ndarray
    rate: float | None = None
    channels: tuple[str, ...] = ()
    rpm: float | None = None
    orders: Orders | None = None
    label: str | None = None
    onset: int | None = None
    name: str = "recording"
    notes: tuple[str, ...] = ()
    units: tuple[str | None, ...] = ()
    times: np.ndarray | None = None
    speed: np.ndarray | None = None
    format: str = "array"
    columns: tuple[Column, ...] = ()
    bearings: tuple[Bearing, ...] = ()
    rpm_range: tuple[float, float] | None = None
    iso: str | None = None
    mains: float | None = None
    end: int | None = None
    states: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        samples = np.asarray(self.samples)
        if samples.ndim == 1:
            samples = samples[:, None]
        if samples.ndim != 2 or samples.dtype.kind not in "fiub":
            raise InputError(f"{self.name}: samples must be real numbers, time x channels, not {samples.shape}")
        channels = tuple(self.channels) or tuple(str(i) for i in range(samples.shape[1]))
        if len(channels) != samples.shape[1]:
            raise InputError(f"{self.name}: {len(channels)} channel names for {samples.shape[1]} columns")
        for fact in ("rate", "rpm"):
            value = getattr(self, fact)
            if value is not None and not 0 < value < np.inf:
                raise InputError(f"{self.name}: {fact} must be a positive number, not {value}")
        if self.onset is not None and self.onset < 0:
            raise InputError(f"{self.name}: onset is a row number from 0, not {self.onset}")
        if self.end is not None and self.end < (self.onset or 0):
            raise InputError(f"{self.name}: the end, row {self.end}, comes before the onset, row {self.onset or 0}")
        units = (self.units,) * len(channels) if isinstance(self.units, str) else self.units or (None,) * len(channels)
        if len(units) != len(channels):
            raise InputError(f"{self.name}: {len(units)} units for {len(channels)} channels")
        for fact in ("times", "speed"):
            if (values := getattr(self, fact)) is not None and np.shape(values) != (len(samples),):
                raise InputError(f"{self.name}: {fact} must have one value for each of the {len(samples)} rows")
        object.__setattr__(self, "units", tuple(spelled(unit or "") for unit in units))
        object.__setattr__(self, "samples", samples)
        if self.orders and not self.bearings:
            object.__setattr__(self, "bearings", (Bearing("", (self.orders,)),))
        object.__setattr__(self, "channels", channels)

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def is_table(self) -> bool:
        """Whether this looks like a process table: several variables, no shaft, and no rate or a slow one."""
        slow = self.rate is None or self.rate < SLOWEST_VIBRATION_RATE
        return len(self.channels) > 1 and self.rpm is None and self.orders is None and slow

    def replace(self, **changes: Any) -> Recording:
        """A copy with some fields changed. Whatever no longer fits them, such as the times of other rows, goes."""
        rows, *width = np.shape(changes.get("samples", self.samples))
        stale: dict[str, Any] = {} if rows == len(self) else {"times": None, "speed": None, "states": {}}
        if (width or [1]) != [len(self.units)]:
            stale["units"] = ()
        stale |= {"bearings": ()} if changes.get("orders", self.orders) != self.orders else {}
        stale |= {"rpm_range": None} if changes.get("rpm", self.rpm) != self.rpm else {}
        return replace(self, **stale | changes)

    def pick(self, *names: str) -> Recording:
        """Only those channels."""
        at = [self.channels.index(name) for name in names]
        samples = self.samples[:, at[0]] if len(at) == 1 else self.samples[:, at]
        return self.replace(samples=samples, channels=names, units=tuple(self.units[i] for i in at))

    def cut(self, start: int, stop: int) -> Recording:
        """Rows ``start`` to ``stop``, with the onset and the end moved to match."""
        onset, end = (None if row is None else max(row - start, 0) for row in (self.onset, self.end))
        times, speed = (None if values is None else values[start:stop] for values in (self.times, self.speed))
        states = {name: values[start:stop] for name, values in self.states.items()}
        return self.replace(
            samples=self.samples[start:stop], onset=onset, end=end, times=times, speed=speed, states=states
        )

    def labels(self, count: int) -> list[str | None]:
        """The label of each of its first ``count`` rows, which are normal before the onset and from the end on."""
        before, stop = min(self.onset or 0, count), count if self.end is None else min(self.end, count)
        return [NORMAL] * before + [self.label] * (stop - before) + [NORMAL] * (count - stop)

    def need(self, fact: str, *also: str) -> Any:
        """The ``rate``, ``rpm`` or ``orders``. One error names the options for it and for any of ``also``."""
        missing = [_FACTS[name] for name in _FACTS if name in (fact, *also) and getattr(self, name) is None]
        if missing:
            causes = "; ".join(f"the {what} is not known: give {option}" for what, option in missing)
            table = ". If it is a process table, give a --model that was trained on such tables" * self.is_table
            raise InputError(f"{self.name}: {causes} (or use a manifest){table}")
        return getattr(self, fact)

    def need_vibration(self) -> None:
        """Raise if the reader took its channels for something else."""
        others = [c for c in self.columns if c.name in self.channels and c.role != VIBRATION and c.why]
        if len(others) == len(self.channels):
            found = listed([f"{column.name} ({column.why})" for column in others])
            raise InputError(f"{self.name}: has no channel of vibration, only {found}; --channel NAME overrules that")

    def signal(self) -> np.ndarray:
        """The first channel as a vector, checked to be usable as a vibration signal."""
        x = self.samples[:, 0]
        if len(x) == 0:
            raise InputError(f"{self.name}: is empty, with no samples")
        if not np.isfinite(x).all():
            bad = np.flatnonzero(~np.isfinite(x))
            raise InputError(f"{self.name}: {len(bad)} samples are NaN, empty or infinite, the first at row {bad[0]}")
        if x.min() == x.max():
            raise InputError(f"{self.name}: the signal is flat (constant); check the sensor and the channel")
        return x
