"""Which kind of fault lines each of the user's classes stands for: the start of a training by landmarks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import astuple, replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from jfault.data.recording import NORMAL, Recording
from jfault.diagnosis import ALARMS
from jfault.errors import UsageError, warn
from jfault.examples import pose
from jfault.frontends.envelopes import FEWEST_TURNS, LOWEST_RATE
from jfault.frontends.families import FAULTS
from jfault.frontends.orders import CHARACTER, OrderSpectra, shared_highest
from jfault.methods.base import UNLABELLED, Problem
from jfault.methods.classifier import Classifier
from jfault.methods.landmarks.method import kinds_of
from jfault.methods.landmarks.state import LandmarkClassifier, Marks
from jfault.vibration.examination import examine, stretches
from jfault.vibration.judge import BearingJudge

if TYPE_CHECKING:
    from jfault.model import Model

# What the pretrained network tells apart. These exact labels are the only ones that mean anything in themselves.
KINDS = (NORMAL, *FAULTS)
# A class of any other name stands for each kind that this share of its examples show...
SHOWN = 0.3
# ...with up to this weight, so that it yields to a class that is named for the kind.
UNNAMED = 0.9
# Makers' figures for one bearing differ by less than this share.
SAME_BEARING = 0.01
# The share of the target that must lie near the source's recordings if the two are to count as one machine.
SAME_MACHINE = 0.25
# The judge looks at up to this many recordings of a class.
MOST_EXAMINED = 24


class OnLines(NamedTuple):
    """The parts of a training by landmarks. ``decisive``: each labelled class has a kind, and no two share one."""

    front_end: OrderSpectra
    judge: BearingJudge
    problem: Problem
    same_machine: bool
    decisive: bool

    def notes(self) -> list[str]:
        """What was learnt of the classes that bear no kind's name. It warns of any that cannot carry over."""
        learnt = {name: parts for name, parts in self.judge.parts.items() if name not in (*KINDS, self.judge.healthy)}
        if not self.same_machine and (lineless := ", ".join(name for name in learnt if not learnt[name])):
            warn(f"no fault line marks {lineless}, and only lines carry over; label a few recordings of the target")
        return [f"Class {name} shows {' and '.join(parts) or 'no'} fault lines." for name, parts in learnt.items()]


def can_show_lines(recording: Recording) -> bool:
    """Whether it has the speed, the bearing, the rate and the length that the ``orders`` front end needs."""
    rate, rpm = recording.rate or 0, recording.rpm or 0
    return recording.orders is not None and rate >= LOWEST_RATE and len(recording) / rate * rpm / 60 >= FEWEST_TURNS


def without_landmarks(lines: Classifier) -> LandmarkClassifier:
    """A classifier of KINDS as a state to which landmarks can be added."""
    centres, shows = (np.zeros((0, size), np.float32) for size in (CHARACTER, len(KINDS)))
    marks = Marks(centres, shows, np.zeros(0, np.int32), np.zeros(0, bool))
    return LandmarkClassifier(lines, marks, np.zeros((0, len(KINDS)), np.float32), np.zeros(0, np.float32), False)


def same_bearing(source: Sequence[Recording], target: Sequence[Recording]) -> bool:
    """Whether a bearing of the source has the fault orders of one of the target."""
    a, b = (np.unique([astuple(r.need("orders")) for r in part], axis=0) for part in (source, target))
    return bool((np.abs(a[:, None] / b - 1) < SAME_BEARING).all(2).any())


def _examples(
    front_end: OrderSpectra, state: LandmarkClassifier, source: Sequence[Recording], target: Sequence[Recording]
) -> tuple[OrderSpectra, Problem, bool]:
    """The front end, the examples, and whether they are all of one machine.

    Characters compare only over one band, so one machine's recordings share it. Two machines each keep their own.
    """
    alone, kept, every = not (source and target), (state.landmarks.classes >= 0).any(), [*source, *target]
    if kept and min(shared_highest([r]) for r in every) < 0.999 * (highest := front_end.highest or 0):
        raise UsageError(f"that model needs recordings of {2 * highest:g} Hz or more; start from pretrained")
    if kept or alone or same_bearing(source, target):
        shared = front_end if kept else front_end.fit(every, ())
        _, problem = pose(shared, source, target, fit=False)
        a, b = (d.by_recording(d.x) for d in (problem.source, problem.target))
        same = alone or np.mean(state.character.apart(b, a).min(1) < state.character.near) >= SAME_MACHINE
        if same or kept:
            return shared, problem, bool(same)
    fitted, problem = pose(front_end, source, target)
    return cast(OrderSpectra, fitted), problem, False


class _Seen(NamedTuple):
    """What the judge finds in the recordings of a class: the kinds of its alarms, and each one's `Search.rotor`."""

    alarms: set[str]
    rotors: list[list[float]]


def _seen(judge: BearingJudge, front_end: OrderSpectra, recordings: Sequence[Recording]) -> _Seen:
    seen = _Seen(set(), [])
    for recording in recordings[:: len(recordings) // MOST_EXAMINED + 1]:
        first = recording.pick(recording.channels[0]).cut(*stretches(recording, [])[0])
        found = examine(first, front_end, judge.defects.slip, compared=False)
        seen.alarms.update(finding["kind"] for finding in judge.assess(found).findings if finding["status"] in ALARMS)
        seen.rotors.extend(channel.search.rotor.tolist() for channel in found.channels.values() if channel.search)
    return seen


def _meanings(
    old: dict[str, np.ndarray], state: LandmarkClassifier, problem: Problem, seen: Callable[[str], _Seen]
) -> dict[str, np.ndarray]:
    """Every class of the new model, in order, with its weight for each of KINDS."""
    x, y = np.concatenate([problem.source.x, problem.target.x]), np.concatenate([problem.source.y, problem.target.y])
    plain = dict(zip(KINDS, np.eye(len(KINDS), dtype=np.float32), strict=True))
    shown = kinds_of(state.lines, x).argmax(1)
    own = {}
    for number, name in enumerate(problem.classes):
        shares = np.bincount(shown[y == number], minlength=len(KINDS)) / (y == number).sum() * (1 - plain[NORMAL])
        own[name] = plain.get(name, np.where(shares >= SHOWN, UNNAMED * shares, 0))
        # A heavy load draws lines from a sound race too, so a class stands for a race only if they are an alarm.
        for race in ("inner", "outer") if name not in KINDS else ():
            if own[name][KINDS.index(race)] and race not in seen(name).alarms:
                own[name][KINDS.index(race)] = 0
    if old:
        return old | {name: weights for name, weights in own.items() if name not in old}
    healthy, lineless = NORMAL, [name for name in own if not own[name].any()]
    if NORMAL not in own and lineless and len(own) > 1:
        healthy = min(lineless, key=lambda n: state.character.impulsiveness(x[y == problem.classes.index(n)]).mean())
        warn(
            f"no class is called {NORMAL}, so {healthy}, the least impulsive of those that show no fault line, is "
            f"taken as healthy; label the healthy recordings {NORMAL} if that is wrong"
        )
    # The kinds that no class covers stay as classes too, unless most faults that show lines have names of their own.
    faults, covered = own.keys() - {healthy, *lineless}, np.any(list(own.values()), axis=0)
    usual = [kind for kind in FAULTS if kind in own or not covered[KINDS.index(kind)]]
    usual = usual if 2 * len(faults & set(FAULTS)) >= len(faults) else []
    return {healthy: plain[NORMAL]} | {name: (plain | own)[name] for name in (*usual, *own) if name != healthy}


def pose_on_lines(start: Model, source: Sequence[Recording], target: Sequence[Recording]) -> OnLines:
    """Make the examples, and find what each class means. The state of ``start`` is a `LandmarkClassifier`."""
    if all(r.label is None for r in (*source, *target)):
        raise UsageError("no recording has a label; label a few, or use the model to start from as it is")
    state = cast(LandmarkClassifier, start.state)
    front_end, problem, same_machine = _examples(cast(OrderSpectra, start.front_end), state, source, target)
    judge = cast(BearingJudge, start.judge)
    seen = cache(lambda name: _seen(judge, front_end, [r for r in (*source, *target) if r.label == name]))
    meant = _meanings(dict(zip(start.classes, state.meanings, strict=False)), state, problem, seen)
    classes, meanings = tuple(meant), np.array(list(meant.values()), np.float32)
    numbers = np.array([*map(classes.index, problem.classes), UNLABELLED], np.int32)
    known, new = (d.replace(y=numbers[d.y]) for d in (problem.source, problem.target))
    healthy = int(meanings[:, 0].argmax())
    anchored = bool((new.y == healthy).any()) or (state.anchored and not source)
    init = state.replace(meanings=meanings, reach=np.zeros(len(classes), np.float32), anchored=anchored)
    # Under the lowest rate no line counts as evidence, and only this machine's labels can name a class.
    by_labels = anchored and min(r.need("rate") for r in target) < 0.999 * LOWEST_RATE
    parts = {name: [FAULTS[i] for i in np.flatnonzero(row[1:])] for name, row in meant.items()}
    lineless = [name for name in classes if not parts[name]]
    rotors = {name: [*judge.rotors.get(name, ()), *seen(name).rotors] for name in lineless if len(lineless) > 1}
    rotors = rotors if same_machine and all(rotors.values()) else {}
    judge = replace(judge, needs_evidence=not by_labels, healthy=classes[healthy], parts=parts, rotors=rotors)
    labelled = meanings[numbers[:-1]] > 0
    decisive = bool(labelled.any(1).all() and labelled.sum(0).max() <= 1)
    return OnLines(front_end, judge, Problem(known, new, classes, init=init), same_machine, decisive)
