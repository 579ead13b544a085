"""A transfer task: what a method may learn from, and what it is scored on."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Unpack

from jfault.benchmarks import leaks
from jfault.data.facts import Facts, fold
from jfault.data.recording import Recording
from jfault.data.sources import Data, recordings
from jfault.errors import InputError, UsageError


@dataclass(frozen=True, eq=False)
class Task:
    """`Task.of` makes one from your own data.

    Attributes:
        name: the part before its last ``/`` is its family.
        source: labelled recordings.
        target: those to adapt on. A method never sees their labels.
        test: labelled recordings to score. With none, the target itself is scored.
        origins: with several sources, the name of the one that each recording of ``source`` comes from.
    """

    name: str
    source: Sequence[Recording] = field(repr=False)
    target: Sequence[Recording] = field(repr=False)
    test: Sequence[Recording] = field(default=(), repr=False)
    origins: Sequence[str] = field(default=(), repr=False)

    @classmethod
    def of(
        cls, name: str, source: Data | Mapping[str, Data], target: Data, test: Data = (), **facts: Unpack[Facts]
    ) -> Task:
        """From manifests, folders or Recordings. ``source`` may be a dict of several, by name."""
        sources = source if isinstance(source, Mapping) else {"source": source}
        parts = {origin: recordings(data, **facts) for origin, data in sources.items()}
        joined = recordings([recording for part in parts.values() for recording in part])
        held_out = () if isinstance(test, tuple) and not test else recordings(test, **facts)
        return cls(name, joined, recordings(target, **facts), held_out, [o for o in parts for _ in parts[o]])

    @property
    def scored(self) -> list[Recording]:
        """The recordings that are scored."""
        return [recording for recording in self.test or self.target if recording.label is not None]

    def is_novel(self, recording: Recording) -> bool:
        """Whether the source lacks its class."""
        return fold(str(recording.label)) not in {fold(str(known.label)) for known in self.source}

    def partial(self, name: str, labels: Collection[str]) -> Task:
        """With only those classes in the target."""
        target, test = ([r for r in part if r.label in labels] for part in (self.target, self.test))
        if not target or (self.test and not test):
            raise UsageError(f"{self.name} has no target recording with a label among {sorted(labels)}")
        return replace(self, name=name, target=target, test=test)

    def open_set(self, name: str, labels: Collection[str]) -> Task:
        """With those classes missing from the source."""
        kept = [number for number, recording in enumerate(self.source) if recording.label not in labels]
        origins = [self.origins[number] for number in kept] if self.origins else ()
        return replace(self, name=name, source=[self.source[number] for number in kept], origins=origins)

    def check(self) -> None:
        """Raise if there is nothing to score, or if the split leaks."""
        if not self.scored:
            raise InputError(f"{self.name}: no recording of the {'test' if self.test else 'target'} has a label")
        sides = [("source", self.source, "target", self.target)]
        if self.test:
            sides += [("source", self.source, "test", self.test), ("target", self.target, "test", self.test)]
        for one, first, other, second in sides:
            if pair := leaks.shared(first, second):
                cure = "leave out the test to score the target itself, or " * (one == "target")
                raise InputError(
                    f"{self.name}: the split leaks: {pair[0].name} of the {one} and {pair[1].name} of the {other} "
                    f"share samples; {cure}split by recording or by time before cutting"
                )
