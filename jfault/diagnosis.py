"""A model's answer about one recording."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

OK, WATCH, ALERT, DANGER, STOPPED, BAD_DATA = "ok", "watch", "alert", "danger", "stopped", "bad-data"
# From the best to the worst.
STATUSES = (OK, STOPPED, BAD_DATA, WATCH, ALERT, DANGER)
ALARMS = (ALERT, DANGER)
# The kind of finding for a process table's failed sensor.
SENSOR = "sensor"


class Finding(TypedDict):
    """One thing that was found. ``severity`` orders findings of one status; it is 1 where an alarm begins."""

    kind: str
    status: str
    channel: str | None
    reason: str
    action: str
    severity: float
    evidence: NotRequired[dict[str, Any]]


class Tag(TypedDict):
    """A variable's part in an event. All numbers but ``deviations`` are in its own ``unit``.

    ``direction`` is up, down or swinging, or for a failed sensor frozen, stuck or silent. ``value`` is its mean in the
    event, ``change`` that less ``normal``, and ``swing`` its standard deviation in the event. ``deviations`` is its
    distance from normal, in normal standard deviations.
    """

    name: str
    direction: str
    change: float | None
    swing: float
    value: float | None
    normal: float
    unit: str | None
    deviations: float


class Event(TypedDict):
    """A stretch of a process table in which something was wrong.

    ``start`` and ``end`` are the times of its first and last row, or their numbers if the table has no times. ``kind``
    is the verdict, or `SENSOR`. An unknown event that several of the model's names fit has those as ``candidates``.
    """

    start: str | int
    end: str | int
    first_row: int
    last_row: int
    ongoing: bool
    verdict: str
    kind: str
    status: str
    tags: list[Tag]
    candidates: list[str]


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """By status, then by severity."""
    return sorted(findings, key=lambda finding: (-STATUSES.index(finding["status"]), -finding["severity"]))


def of_class(name: str | None, reason: str, channel: str | None = None) -> Finding:
    """The finding that the data are of a trained model's faulty class, or with None of no class at all."""
    if name is None:
        action = "Look at the data, and measure again. If it lasts, find the cause and teach it to the model."
        return Finding(kind="unknown", status=WATCH, channel=channel, reason=reason, action=action, severity=0.0)
    action = f"Confirm {name} on site, and plan the work that it needs."
    return Finding(kind=name, status=ALERT, channel=channel, reason=reason, action=action, severity=1.0)


@dataclass(frozen=True)
class Diagnosis:
    """The verdict on a recording, and the reasons for it.

    Attributes:
        path: the recording's name.
        verdict: a class of the model, the kind of a fault, or ``"unknown"``.
        probabilities: by class, as the model gives them; none if it could not be run. They are not calibrated.
        evidence: JSON-ready facts behind the verdict. ``reason`` is one sentence, ``notes`` lists remarks on the input,
            and ``channel`` names the channel of a vibration recording that decided.
        rows: for a process table, the verdict of each row; ``stopped`` or ``bad-data`` if it was not judged.
        findings: worst first. If a judge gives None, there is one for any verdict but ``normal``.
        measured: for vibration, the ``rpm``, the ``velocity_mm_s`` of the worst channel, and ``levels`` by channel.
        events: for a process table, in the order of time.
    """

    path: str
    verdict: str
    probabilities: dict[str, float]
    evidence: dict[str, Any]
    rows: list[str] | None = field(default=None, repr=False)
    findings: list[Finding] = None  # type: ignore[assignment]
    measured: dict[str, Any] = field(default_factory=dict, repr=False)
    events: list[Event] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        if self.findings is None:
            found = of_class(None if self.verdict == "unknown" else self.verdict, self.evidence.get("reason", ""))
            object.__setattr__(self, "findings", [] if self.verdict == "normal" else [found])

    @property
    def status(self) -> str:
        """The worst of its findings: ``ok``, ``watch``, ``alert``, ``danger``, ``stopped`` or ``bad-data``."""
        return max((finding["status"] for finding in self.findings), key=STATUSES.index, default=OK)

    def as_json(self) -> dict[str, Any]:
        """The object that ``jfault diagnose --json`` prints."""
        fields: dict[str, Any] = {
            "path": self.path,
            "status": self.status,
            "verdict": self.verdict,
            "findings": self.findings,
        }
        fields |= self.measured | {"probabilities": self.probabilities, "evidence": self.evidence}
        return fields | ({} if self.rows is None else {"events": self.events, "rows": self.rows})


@dataclass(frozen=True)
class Failure:
    """A file that could not be diagnosed, and why."""

    path: str
    error: str

    def as_json(self) -> dict[str, str]:
        """The object that ``jfault diagnose --json`` prints."""
        return {"path": self.path, "error": self.error}
