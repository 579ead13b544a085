"""A model's answer about one recording."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Diagnosis:
    """The verdict on a recording, and the reasons for it.

    Attributes:
        path: the recording's name.
        verdict: a class of the model, or ``"unknown"``.
        probabilities: by class.
        evidence: JSON-ready facts behind the verdict. ``reason`` is one sentence, ``notes`` lists remarks on the input,
            and ``channel`` names the channel of a vibration recording that was used.
        rows: for a process table, the verdict of each row.
    """

    path: str
    verdict: str
    probabilities: dict[str, float]
    evidence: dict[str, Any]
    rows: list[str] | None = field(default=None, repr=False)

    def as_json(self) -> dict[str, Any]:
        """The object that ``jfault diagnose --json`` prints."""
        fields = {"path": self.path, "verdict": self.verdict, "probabilities": self.probabilities}
        return fields | {"evidence": self.evidence} | ({} if self.rows is None else {"rows": self.rows})


@dataclass(frozen=True)
class Failure:
    """A file that could not be diagnosed, and why."""

    path: str
    error: str

    def as_json(self) -> dict[str, str]:
        """The object that ``jfault diagnose --json`` prints."""
        return {"path": self.path, "error": self.error}
