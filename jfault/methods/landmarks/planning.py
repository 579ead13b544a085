"""From recordings and a model that reads fault lines to a problem whose start is a `LandmarkClassifier`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple
from functools import cache
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from jfault.data.recording import Recording
from jfault.errors import InputError
from jfault.frontends.envelopes import LOWEST_RATE
from jfault.frontends.families import FAULTS
from jfault.frontends.orders import OrderSpectra, shared_highest
from jfault.methods.base import UNLABELLED, Domain, Problem, Start, class_names, domain, pose
from jfault.methods.classifier import Classifier
from jfault.methods.landmarks.marking import Guide
from jfault.methods.landmarks.meanings import UNNAMED, healthy_class, lessons, named_parts, shown, unseen_balls
from jfault.methods.landmarks.state import (
    KINDS,
    NEAR,
    RISE,
    LandmarkClassifier,
    Landmarks,
    apart_on_host,
    impulsiveness,
)
from jfault.training import checkpoint

# Landmarks and examples are padded to multiples of these, so that problems of a like size share their compilations.
ROOM, EXAMPLES = 64, 128
# Makers' figures for one bearing differ by less than this share.
SAME_BEARING = 0.01
# The share of the target that must lie near the source's recordings if the two are to count as one machine.
SAME_MACHINE = 0.25

_kinds = jax.jit(lambda state, x: state.predict(x).probabilities)


class Posed(NamedTuple):
    """The parts of a `Plan` that no method's config affects, and what was found on the way.

    Attributes:
        same_machine: whether source and target are one machine, or only one of them was given.
        lineless: the faults that no kind of lines stands for.
        alike: whether lines leave some labelled classes undecided.
        suspect: whether what looks like a fault in the target may be the machine's own lines.
    """

    front_end: OrderSpectra
    problem: Problem
    info: dict[str, Any]
    same_machine: bool
    lineless: list[str]
    alike: bool
    suspect: bool


@cache
def pretrained() -> Start:
    """The model that comes with jfault."""
    return checkpoint.load(checkpoint.PRETRAINED)


def suits(start: Start | None, tuned: bool) -> bool:
    """Whether a training from that model goes by landmarks. The paper recipes only retrain the network."""
    if start is None or start.front_end.name != OrderSpectra.name:
        return False
    plain = isinstance(start.state, Classifier) and start.classes == KINDS
    return isinstance(start.state, LandmarkClassifier) or (tuned and plain)


def _same_bearing(source: Sequence[Recording], target: Sequence[Recording]) -> bool:
    a, b = (np.unique([astuple(r.need("orders")) for r in part], axis=0) for part in (source, target))
    return bool((np.abs(a[:, None] / b - 1) < SAME_BEARING).all(2).any())


def _padded(rows: np.ndarray) -> np.ndarray:
    """With the rows repeated in turn."""
    return np.resize(rows, (len(rows) + -len(rows) % EXAMPLES, *rows.shape[1:]))


def _means(values: np.ndarray, examples: Domain) -> np.ndarray:
    """For each recording."""
    return np.array([values[examples.group == group].mean(0) for group in np.unique(examples.group)])


def _may_be_own_lines(target: Domain, kinds: np.ndarray) -> bool:
    """Whether the faults that the network sees could be lines of a sound machine.

    They could not if they are of two kinds, or come with more impulsiveness than the machine's calmest recording has.
    """
    seen, levels = _means(kinds, target).argmax(1), impulsiveness(_means(target.x, target)).mean(1)
    return len(set(seen) - {0}) == 1 and levels[seen > 0].max() < levels.min() + RISE


def _examples(
    source: Sequence[Recording], target: Sequence[Recording], classes: Sequence[str], kept: OrderSpectra | None
) -> tuple[OrderSpectra, Problem, bool]:
    """Characters compare only over one band, so one machine's recordings share it. Two machines each keep their own."""
    alone = not (source and target)
    if kept or alone or _same_bearing(source, target):
        shared = kept or OrderSpectra().fit([*source, *target], ())
        a, b = (domain(shared, part, classes) for part in (source, target))
        a, b = a if source else a.replace(x=b.x[:0]), b if target else b.replace(x=a.x[:0])
        same = alone or np.mean(apart_on_host(_means(b.x, b), _means(a.x, a)).min(1) < NEAR) >= SAME_MACHINE
        if same or kept:
            return shared, Problem(a, b, tuple(classes)), bool(same)
    front_end, problem = pose(OrderSpectra(), source, target, classes)
    return cast(OrderSpectra, front_end), problem, False


def _meanings(start: Start, names: Sequence[str], examples: Domain, kinds: np.ndarray) -> dict[str, np.ndarray]:
    """Every class of the new model, in order, with its weight for each of KINDS.

    The pretrained classes stay, labelled or not, unless the user has other names for most faults.
    """
    own = {name: shown(name, kinds[examples.y == number]) for number, name in enumerate(names)}
    if isinstance(start.state, LandmarkClassifier):
        old = dict(zip(start.classes, start.state.meanings, strict=True))
        return old | {name: weights for name, weights in own.items() if name not in old}
    healthy, plain = healthy_class(names, own, examples), np.eye(len(KINDS), dtype=np.float32)
    faults = set(names) - {healthy}
    usual = dict(zip(FAULTS, plain[1:], strict=True)) if 2 * len(faults & set(FAULTS)) >= len(faults) else {}
    renamed = {part for name in faults - set(FAULTS) for part in named_parts(name)}
    usual = {name: weights for name, weights in usual.items() if name in own or name not in renamed}
    own[healthy] = plain[0]
    own |= dict.fromkeys(unseen_balls(own), UNNAMED * plain[KINDS.index("ball")])
    return {healthy: plain[0]} | usual | own


def pose_on_lines(start: Start, source: Sequence[Recording], target: Sequence[Recording]) -> Posed:
    """Make the examples, and find what each class means. A target's labels are used if it has any."""
    recordings, state = [*source, *target], start.state
    names = class_names(recordings)
    if not names:
        raise InputError("no recording has a label; label a few, or use the model to start from as it is")
    old = state.landmarks if isinstance(state, LandmarkClassifier) else Landmarks.blank(0)
    old = jax.tree.map(lambda rows: rows[old.classes >= 0], old)
    kept = cast(OrderSpectra, start.front_end) if len(old.classes) else None
    if kept and min(shared_highest([r]) for r in recordings) < 0.999 * (kept.highest or 0):
        raise InputError(
            f"the model to start from needs recordings of {2 * (kept.highest or 0):g} Hz or more; start from pretrained"
        )
    front_end, problem, same_machine = _examples(source, target, names, kept)

    lines = Classifier(state.net, state.variables, state.territory)
    domains = (problem.source, problem.target)
    kinds = [
        np.asarray(_kinds(lines, _padded(d.x)))[: len(d.x)] if len(d.x) else np.zeros((0, len(KINDS))) for d in domains
    ]
    meant = _meanings(start, names, jax.tree.map(lambda *parts: np.concatenate(parts), *domains), np.concatenate(kinds))
    classes, meanings = tuple(meant), np.array(list(meant.values()), np.float32)
    numbers = np.array([*map(classes.index, names), UNLABELLED], np.int32)
    renumbered = [d.replace(y=numbers[d.y]) for d in domains]
    known, new = jax.tree.map(_padded, renumbered)
    guides = [
        Guide(_padded(lessons(d, seen, meanings)), counts & (np.arange(len(_padded(d.y))) < len(d.y)))
        for d, seen, counts in zip(renumbered, kinds, (same_machine, True), strict=True)
    ]

    room = len(recordings) + -(len(recordings) + len(old.classes)) % ROOM
    landmarks = jax.tree.map(lambda *rows: np.concatenate(rows), old, Landmarks.blank(room))
    healthy_labelled = bool((new.y == meanings[:, 0].argmax()).any())
    anchored = healthy_labelled or (bool(kept) and state.anchored and not source)
    reach = np.zeros(len(classes), np.float32)
    init = LandmarkClassifier(state.net, state.variables, state.territory, landmarks, meanings, reach, anchored)

    # Under the lowest rate no line counts as evidence, and only this machine's labels can name a class.
    by_labels = anchored and min(r.need("rate") for r in target) < 0.999 * LOWEST_RATE
    info = {
        "needs_evidence": not by_labels,
        "healthy": classes[meanings[:, 0].argmax()],
        "parts": {name: [p for p, w in zip(FAULTS, row[1:], strict=True) if w] for name, row in meant.items()},
    }
    lineless = [name for name in names if not meant[name].any()]
    alike = bool(lineless) or (meanings[numbers[:-1]] > 0).sum(0).max() > 1
    suspect = bool(target) and _may_be_own_lines(problem.target, kinds[1])
    return Posed(
        front_end, Problem(known, new, classes, guides, init), info, same_machine, lineless, bool(alike), bool(suspect)
    )
