"""Each measurement of a point, held against the normal that the point's earlier measurements show."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from statistics import median, median_low
from typing import NamedTuple

from jfault.data import units
from jfault.data.recording import ISO_LIMITS
from jfault.diagnosis import ALARMS, Finding
from jfault.vibration.defects import PARTS
from jfault.vibration.impacts import UNEXPLAINED
from jfault.vibration.levels import DEFAULT_ISO
from jfault.vibration.measurement import Measurement, Reading, Tone

BEARING_KINDS = (*PARTS, UNEXPLAINED)


@dataclass(frozen=True)
class TrendRules:
    """When a change is an alarm. Rises are in dB over the point's normal; 6 dB is twice the amplitude.

    Three things are followed: a bearing's lines, the level above 1 kHz, and the velocity. Zone C of ISO 20816-3 is an
    alert and zone D danger, whatever the trend. A defect that has been there from the start is an alert too, ranked
    below those that grow.

    Attributes:
        early: the normal is the median of this many of the first quiet measurements, at speeds within the share
            ``alike``.
        rise: a rise that is an alarm once it has lasted for ``lasting`` measurements. Until then it is worth watching.
            It is danger for the level of a bearing that has a named defect.
        jump: a rise that is an alarm at once, and danger for a level that was an alarm already.
        wreck: a rise of the level that is danger at once.
        one_axis: wear reaches every axis, and a poor mounting may reach one. So the rise of the level is that of most
            axes; or that of all together less this, if that is more.
        deeper: a line has risen only if it has outgrown the level by this much, since a louder machine raises them all.
        tall: the height over the noise in dB that a rising line needs, if it lies at no order of a bearing.
        clear: the severity from which one recording alone proves a defect.
        significant: the share of the limit of zone C by which a known velocity must rise, as in ISO 20816-1.
        eased: an alarm is held until its signs have gone, a bearing's for ``lasting`` measurements, and the level is
            normal or has fallen by this much.
        early_share, late_factor: the range of `days_left`, as multiples of what a straight line through the dB since
            the onset predicts. It is wide because real bearings fail in steps.
    """

    early: int = 5
    alike: float = 0.1
    rise: float = 6.0
    lasting: int = 3
    jump: float = 12.0
    wreck: float = 20.0
    one_axis: float = 3.0
    deeper: float = 3.0
    tall: float = 15.0
    clear: float = 2.0
    significant: float = 0.25
    eased: float = 3.0
    early_share: float = 0.1
    late_factor: float = 4.0


class Sign(NamedTuple):
    """What may be a fault, in one measurement.

    Attributes:
        found: what the recording alone showed, if anything.
        hertz, rise: of its lines, if it has any. There is no rise until the point has a normal.
        risen: whether that rise counts.
    """

    kind: str
    bearing: str | None
    channel: str | None
    found: Finding | None
    hertz: float | None = None
    rise: float | None = None
    risen: bool = False

    @property
    def suspect(self) -> bool:
        """Whether it would be an alarm if it lasted."""
        return self.risen or bool(self.found and self.found["status"] in ALARMS)


@dataclass
class Step:
    """One measurement of a point.

    Attributes:
        repaired: whether a new history starts here.
        level, velocity: their rises in dB; None while there is no normal to compare with.
        shaking: whether the velocity has risen by enough to matter.
    """

    time: datetime
    path: str
    measurement: Measurement
    repaired: bool = False
    level: float | None = None
    velocity: float | None = None
    shaking: bool = False
    signs: list[Sign] = field(default_factory=list)

    @property
    def usable(self) -> bool:
        """Whether it says anything of the machine's health."""
        return bool(self.measurement.channels)

    def amplitude(self, hertz: float) -> float:
        """Of the lines at the multiples of a frequency, on the channel that shows them best."""
        each = self.measurement.channels.values()
        return max((_size(own) * own.envelope.harmonics(hertz) for own in each if own.envelope), default=0.0)


def _size(reading: Reading) -> float:
    return units.VIBRATION.get(reading.levels["unit"] or "", (2, 1.0))[1]


def _quantity(reading: Reading) -> int | None:
    return units.VIBRATION.get(reading.levels["unit"] or "", (None,))[0]


def _pairs(now: Measurement, then: Measurement) -> dict[str, tuple[Reading, Reading]]:
    """The channels that can be compared: by name, or else by their place."""
    renamed = len(now.channels) == len(then.channels) and not now.channels.keys() & then.channels.keys()
    before = dict(zip(now.channels, then.channels.values(), strict=True)) if renamed else then.channels
    pairs = {name: (own, before[name]) for name, own in now.channels.items() if name in before}
    return {name: pair for name, pair in pairs.items() if _quantity(pair[0]) == _quantity(pair[1])}


def _speed_ratio(now: Measurement, then: Measurement) -> float:
    return now.rpm / then.rpm if now.rpm and then.rpm else 1.0


class Normal:
    """The early measurements of a point, at each of its speeds."""

    def __init__(self, rules: TrendRules) -> None:
        self.rules, self.kept = rules, list[Measurement]()

    def _like(self, now: Measurement) -> tuple[list[Measurement], bool]:
        """Those to compare with, and whether they are of its own speed and rate. Otherwise they are the nearest."""
        apart = [(abs(math.log(_speed_ratio(now, then))), then) for then in self.kept if _pairs(now, then)]
        own = [then for gap, then in apart if gap <= self.rules.alike and then.rate == now.rate]
        nearest = min((gap for gap, _ in apart), default=0)
        others = [then for gap, then in apart if gap <= nearest + self.rules.alike]
        return (own or others)[: self.rules.early], bool(own)

    def compare(self, step: Step) -> None:
        """Fill in the step's rises and signs, and learn from it if it is early and quiet."""
        now, rules = step.measurement, self.rules
        like, own = self._like(now)
        compared = [(then, _pairs(now, then)) for then in like]

        def rise(amplitude: Callable[[Reading, Measurement], float], channel: str | None = None) -> float | None:
            ratios = []
            for then, channels in compared:
                pairs = [pair for name, pair in channels.items() if channel in (None, name)]
                after, before = (math.hypot(*(amplitude(p[i], m) for p in pairs)) for i, m in enumerate((now, then)))
                # Forces grow with the square of the speed, and a faster recording holds more noise.
                allowed = max(_speed_ratio(now, then), 1) ** 2 * max((now.rate or 1) / (then.rate or 1), 1) ** 0.5
                ratios += [after / before / (1 if own else allowed)] if after and before else []
            return 20 * math.log10(median(ratios)) if ratios else None

        def line_rise(channel: str, hertz: float) -> float | None:
            return rise(
                lambda r, m: _size(r) * r.envelope.harmonics(hertz / _speed_ratio(now, m)) if r.envelope else 0, channel
            )

        together, *axes = (rise(lambda r, _: _size(r) * r.high, channel) for channel in (None, *now.channels))
        if together is not None:
            step.level = max(median_low(axis for axis in axes if axis is not None), together - rules.one_axis)
        if not now.brief:
            step.velocity = rise(lambda reading, _: reading.velocity)
        if step.velocity is not None and step.velocity >= rules.rise:
            gained = (now.velocity_mm_s or math.inf) * (1 - 10 ** (-step.velocity / 20))
            step.shaking = gained >= rules.significant * ISO_LIMITS[now.iso or DEFAULT_ISO][1]
        step.signs = _strongest(list(self._signs(step, line_rise)))
        quiet = (step.level or 0) < rules.rise and not step.shaking and not any(sign.risen for sign in step.signs)
        if quiet and (not own or len(like) < rules.early):
            self.kept.append(now)

    def _signs(self, step: Step, line_rise: Callable[[str, float], float | None]) -> Iterator[Sign]:
        now, least = step.measurement, max(self.rules.rise, (step.level or 0) + self.rules.deeper)
        for found in now.findings:
            evidence, channel = found.get("evidence", {}), found["channel"]
            hertz = evidence["order"] * now.rpm / 60 if "order" in evidence else None
            rise = line_rise(channel, hertz) if hertz and channel else None
            yield Sign(found["kind"], evidence.get("bearing"), channel, found, hertz, rise, (rise or 0) >= least)
        for channel, reading in now.channels.items():
            for tone in filter(self._is_line, reading.tones):
                if (rise := line_rise(channel, tone.hertz) or 0) >= least:
                    yield Sign(tone.kind, tone.bearing, channel, None, tone.hertz, rise, True)

    def _is_line(self, tone: Tone) -> bool:
        return tone.kind in ("inner", "outer") or tone.height >= self.rules.tall


def _strongest(signs: Sequence[Sign]) -> list[Sign]:
    """One for each part. Beside a suspect race, the lesser lines that the judge passed over are only its sidebands."""
    kept: dict[tuple[str, str | None], Sign] = {}
    for sign in sorted(signs, key=lambda s: (not s.suspect, not s.found, -(s.rise or 0))):
        if sign.found or not any(other.suspect and other.hertz for other in kept.values()):
            kept.setdefault((sign.kind, sign.bearing), sign)
    return list(kept.values())


def compare(steps: Sequence[Step], rules: TrendRules) -> None:
    """Fill in the steps of one point, which are in the order of time. Each sees only those before it."""
    normal = Normal(rules)
    for step in steps:
        if step.repaired:
            normal = Normal(rules)
        if step.usable:
            normal.compare(step)
