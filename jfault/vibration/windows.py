"""The judge of a vibration model that knows classes and no physics: the signal's checks and the level are added."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from jfault.data import units
from jfault.data.recording import NORMAL, UNKNOWN, VIBRATION, Recording
from jfault.diagnosis import ALARMS, Diagnosis, Finding, worst_first
from jfault.errors import InputError
from jfault.frontends.envelopes import Demodulation
from jfault.judges import WindowJudge
from jfault.registry import register
from jfault.vibration import checks
from jfault.vibration.defects import DefectRules, merged
from jfault.vibration.examination import examine, stretches
from jfault.vibration.levels import LevelRules, Velocity, levels_of, worst_velocity

if TYPE_CHECKING:
    from jfault.model import Model

# With no speed given, the checks and the band of the velocity are those of a common motor.
TYPICAL_RPM = 1800.0


@register("jfault.vibration-window-judge")
@dataclass(frozen=True)
class VibrationWindowJudge(WindowJudge):
    """The verdict is the model's class. The status also counts the level, on every channel that has a unit.

    Where no class fits and the speed is known, the findings name any defect of a bearing that would raise an alarm.
    """

    levels: LevelRules = field(default_factory=LevelRules)
    defects: DefectRules = field(default_factory=DefectRules)

    def __call__(self, model: Model, recording: Recording, baseline: Sequence[Recording]) -> Diagnosis:
        found, first = super().__call__(model, recording, baseline), recording.channels[0]
        turning = recording.replace(rpm=recording.rpm or TYPICAL_RPM)
        # A class may well be that of a stopped machine, and a model may be one of currents, which are all hum.
        other = any(c.name == first and (c.role != VIBRATION or c.why == "--channel") for c in recording.columns)
        if found.verdict in (NORMAL, UNKNOWN) and not other and (fault := checks.examined(turning.pick(first))[0]):
            return replace(
                found, verdict=UNKNOWN, findings=[fault], evidence=found.evidence | {"reason": fault["reason"]}
            )
        levels, high = {}, list[Finding]()
        for name, unit in zip(recording.channels, recording.units, strict=True):
            velocity = Velocity.of(turning.pick(name)) if unit in units.VIBRATION else None
            levels[name] = levels_of(recording.pick(name), velocity)
            high += self.levels.by_zone(name, velocity, recording.rpm, recording.iso) if velocity else []
        findings = [finding | {"channel": first} for finding in found.findings] + worst_first(high)[:1]
        findings += self._of_bearings(recording) if found.verdict == UNKNOWN and recording.rpm and not other else []
        measured = {"rpm": recording.rpm, "velocity_mm_s": worst_velocity(levels), "levels": levels}
        return replace(found, findings=worst_first(findings), measured=measured)  # type: ignore[arg-type]

    def _of_bearings(self, recording: Recording) -> list[Finding]:
        try:
            found = examine(recording.cut(*stretches(recording, [])[0]), Demodulation(), self.defects.slip, False)
        except InputError:  # It is too short to show lines.
            return []
        each = [f for name, c in found.channels.items() if c.search for f in self.defects.findings(c.search, name)]
        return [finding for finding in merged(each) if finding["status"] in ALARMS]
