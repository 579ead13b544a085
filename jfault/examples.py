"""From recordings to the arrays of a `Problem`."""

import os
from collections.abc import Sequence

import numpy as np

from jfault.data.descriptions import Descriptions, read_descriptions
from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.errors import InputError, UsageError, listed
from jfault.frontends import FrontEnd, tables
from jfault.methods.base import UNLABELLED, Domain, Problem
from jfault.methods.descriptions import Attributes

FOLDS = 3


def class_names(front_end: FrontEnd, recordings: Sequence[Recording]) -> tuple[str, ...]:
    """The labels, ``normal`` first and the rest as they come, so that their spelling changes nothing.

    The rows of a table before its onset count as normal.
    """
    parts = [front_end.labelled_part(r) for r in recordings]
    labels = dict.fromkeys([r.label for r in parts if r.label is not None] + [NORMAL for r in parts if r.onset])
    if UNKNOWN in labels:
        raise InputError(f"{UNKNOWN!r} is a verdict and cannot be a class; leave the label empty, or rename it")
    return tuple(sorted(labels, key=lambda label: label != NORMAL))


def domain(front_end: FrontEnd, recordings: Sequence[Recording], classes: Sequence[str]) -> Domain:
    """The examples of some recordings. A label that is not among ``classes`` counts as none."""
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    parts = [front_end.labelled_part(r) for r in recordings]
    xs = [np.asarray(front_end(part)) for part in parts]
    for part, x in zip(parts, xs, strict=True):
        if x.ndim < 2 or not len(x) or x.shape[1:] != xs[0].shape[1:]:
            raise InputError(f"{part.name}: a front end must give a row per example, of one shape, not {x.shape}")
    y = [numbers.get(label, UNLABELLED) for part, x in zip(parts, xs, strict=True) for label in part.labels(len(x))]
    group = np.repeat(np.arange(len(xs), dtype=np.int32), [len(x) for x in xs])
    return Domain(np.concatenate(xs) if xs else np.zeros(0, np.float32), np.array(y, np.int32), group)


def pose(
    front_end: FrontEnd,
    source: Sequence[Recording],
    target: Sequence[Recording],
    known: Sequence[str] = (),
    fit: bool = True,
) -> tuple[FrontEnd, Problem]:
    """Fit the front end to each domain and make the examples. Returns the target's, or the source's with no target.

    The classes are those that are ``known`` already, and then the new labels.
    """
    classes = tuple(dict.fromkeys((*known, *class_names(front_end, [*source, *target]))))
    for_source = front_end.fit(source, target) if fit and source else front_end
    kept = front_end.fit(target, source) if fit and target else for_source
    a, b = domain(for_source, source, classes), domain(kept, target, classes)
    present = {*range(len(known)), *np.unique(a.y), *np.unique(b.y)}
    if empty := [name for number, name in enumerate(classes) if number not in present]:
        raise UsageError(f"there are no examples of {listed(empty)}; check the onsets")
    return kept, Problem(a if source else b.emptied(), b if target else a.emptied(), classes, known=len(known))


def described(problem: Problem, attributes: object) -> Problem:
    """With the descriptions, and the faults that have only a description as further classes.

    If the problem starts from a state, the descriptions are added to those of the state.
    """
    if isinstance(attributes, str) and attributes == "tep" and not os.path.isfile(attributes):
        from jfault.datasets.tep_descriptions import DESCRIPTIONS

        attributes = DESCRIPTIONS
    old, names = problem.init and problem.init.attributes, np.array(problem.classes, object)
    said, seen = read_descriptions(attributes, problem.classes, old.names if old else ()), problem.classes
    if old:
        before = Descriptions(tuple(names[: problem.known][old.described]), old.names, old.matrix[old.described])
        said, seen = before.updated(said), tuple(names[: problem.known][old.seen])
    classes = tuple(dict.fromkeys(problem.classes + said.faults))
    matrix = np.zeros((len(classes), len(said.attributes)), bool)
    matrix[[classes.index(name) for name in said.faults]] = said.matrix
    attributes = Attributes(matrix, np.isin(classes, said.faults), np.isin(classes, seen), said.attributes)
    return problem.replace(classes=classes, attributes=attributes)


def with_normal_held_out(problem: Problem, front_end: FrontEnd, recordings: Sequence[Recording]) -> Problem:
    """Remake each normal row with a front end that was fitted without it, as it will be for a new table."""
    parts = tables.normal_parts(recordings)
    if len(parts) < FOLDS:
        parts = [r.cut(len(r) * i // FOLDS, len(r) * (i + 1) // FOLDS) for r in parts for i in range(FOLDS)]
    parts = [r.replace(label=NORMAL, onset=None) for r in parts if len(r)]
    rests = [[r for i, r in enumerate(parts) if i % FOLDS != fold] for fold in range(FOLDS)]
    if not all(map(tables.knows_normal, rests)):
        return problem
    faulty = [r.cut(r.onset or 0, len(r)) for r in recordings if r.label != NORMAL and len(r) > (r.onset or 0)]
    folds = [front_end.fit(rest + faulty, ()) for rest in rests]
    x = problem.source.x.copy()
    x[problem.source.y == problem.normal] = np.concatenate([folds[i % FOLDS](r) for i, r in enumerate(parts)])
    return problem.replace(source=problem.source.replace(x=x))
