"""What a model's own classes add to the findings of physics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.diagnosis import ALARMS, BAD_DATA, STOPPED, WATCH, Finding, of_class, worst_first
from jfault.errors import InputError
from jfault.frontends.envelopes import HIGHEST_HZ
from jfault.frontends.orders import OrderSpectra
from jfault.vibration.defects import PARTS
from jfault.vibration.examination import Examination
from jfault.vibration.impacts import UNEXPLAINED

if TYPE_CHECKING:
    from jfault.model import Model


@dataclass
class Pool:
    """The examples of a recording's stretches. Classes that were learnt from one sensor keep to the ``channel``."""

    front_end: OrderSpectra
    channel: str | None
    rate: float
    examples: list[np.ndarray] = field(default_factory=list)
    rotors: list[np.ndarray] = field(default_factory=list)

    def add(self, found: Examination, deciding: str | None) -> None:
        """Those of one stretch, if the front end can make any."""
        steady = found.recording
        name = self.channel or deciding or steady.channels[0]
        if not steady.orders or name not in steady.channels:
            return
        off = found.rpm and abs(found.rpm / steady.need("rpm") - 1) > self.front_end.search
        search = name in found.channels and found.channels[name].search
        self.rotors += [search.rotor] if search else []
        top = min(steady.need("rate") / 2, self.front_end.highest or HIGHEST_HZ)
        if search and not off and search.spectra.envelopes.bands.max() == top:
            self.examples.append(self.front_end.of(search.spectra.envelopes, steady.orders))
            return
        with suppress(InputError):
            self.examples.append(self.front_end((steady.replace(rpm=found.rpm) if off else steady).pick(name)))


class Merged(NamedTuple):
    """``verdict`` is None where the findings decide it."""

    findings: list[Finding]
    verdict: str | None
    probabilities: dict[str, float]
    evidence: dict[str, object]


@dataclass(frozen=True)
class Classes:
    """What the classes of a model mean.

    Attributes:
        needs_evidence: whether they come from physics or from other machines, and not from labels of this one.
        healthy: the class that means no defect.
        parts: for each class, the parts of a bearing whose lines it shows. One that is not listed goes by its name.
        rotors: for each class that shows no lines, the `Search.rotor` of its recordings. The front end does not see
            the shaft's tones, so these help to tell such classes apart. They differ by ``rotor_scatter`` dB by chance.
    """

    needs_evidence: bool = False
    healthy: str = NORMAL
    parts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    rotors: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)
    rotor_scatter: float = 4.0

    @property
    def has_learnt(self) -> bool:
        """Whether the model knows more than physics does, which the pretrained one does not."""
        return bool(self.parts) or not self.needs_evidence

    def pool(self, model: Model, recording: Recording) -> Pool:
        channel = recording.channels[0] if self.has_learnt else None
        return Pool(cast(OrderSpectra, model.front_end), channel, recording.need("rate"))

    def _by_rotor(self, classes: Sequence[str], probabilities: np.ndarray, rotor: np.ndarray) -> np.ndarray:
        """The probabilities, with that of the classes in ``rotors`` shared out anew by how near their tones lie."""
        places, moved = [classes.index(name) for name in self.rotors], probabilities.copy()
        nearest = np.array([np.square(np.array(own) - rotor).sum(1).min() for own in self.rotors.values()])
        weights = (probabilities[places] + 1e-12) / (1 + nearest / self.rotor_scatter**2) ** 4
        moved[places] = probabilities[places].sum() * weights / weights.sum()
        return moved

    def with_classes(self, model: Model, pool: Pool, findings: list[Finding]) -> Merged:
        """Findings of a part take the name of its class, and a class that labels vouch for is a finding too."""
        if not pool.examples:
            return Merged(findings, None, {}, {})
        x = np.concatenate(pool.examples)
        probabilities, novelty = model.predict(x)
        pooled, novel = probabilities.mean(0, dtype=np.float64), float(np.median(novelty))
        if self.rotors and pool.rotors:
            pooled = self._by_rotor(model.classes, pooled, np.median(pool.rotors, axis=0))
        name = model.classes[int(pooled.argmax())]
        said = model.state.explain(x, int(pooled.argmax())) | {"novelty": round(novel, 4)}
        shares = model.by_class(pooled)
        dead = any(finding["status"] in (STOPPED, BAD_DATA) for finding in findings) and self.needs_evidence
        if not self.has_learnt or dead:
            return Merged(findings, None, shares, said)

        def renamed(finding: Finding) -> Finding:
            meaning = [label for label in shares if finding["kind"] in self.parts.get(label, [label])]
            return cast(Finding, finding | {"kind": max(meaning, key=shares.__getitem__, default=finding["kind"])})

        bearings = [finding for finding in findings if finding["kind"] in (*PARTS, UNEXPLAINED)]
        others = [finding for finding in findings if finding not in bearings and finding["kind"] != "signal"]
        labelled = not self.needs_evidence or bool(said.get("familiar"))
        if not self.needs_evidence and pool.rate < 1.998 * (highest := pool.front_end.highest or 0):
            reason = f"the sampling rate, {pool.rate:g} Hz, is too low for this model; {2 * highest:g} Hz is the least"
            return Merged([of_class(None, reason, pool.channel), *others], UNKNOWN, shares, said)
        if novel > 1 or not (labelled or said.get("needs_lines") is False):
            strange = of_class(None, f"the signal is unlike every class; the nearest is {name}", pool.channel)
            lines = [renamed(finding) for finding in bearings] or [strange] * (novel > 1)
            verdict = None if any(f["status"] in ALARMS for f in lines) else UNKNOWN if lines else self.healthy
            return Merged(worst_first([*lines, *(f for f in findings if f not in bearings)]), verdict, shares, said)
        # The class accounts for the lines of its own parts, and labels from this machine for those of every class.
        own = [finding for finding in bearings if finding["kind"] in self.parts.get(name, [name])]
        taught = {part for label in shares for part in self.parts.get(label, [label])} | {UNEXPLAINED}
        rest = [f for f in bearings if f not in own and f["status"] != WATCH and not (labelled and f["kind"] in taught)]
        rest = [renamed(finding) for finding in rest]
        if name == self.healthy:
            return Merged(worst_first(rest + others), None if rest else name, shares, said)
        found = (
            own[0]
            if own and own[0]["status"] in ALARMS
            else of_class(name, f"the signal is most like the examples of {name}", pool.channel)
        )
        return Merged(worst_first([cast(Finding, found | {"kind": name}), *rest, *others]), name, shares, said)
