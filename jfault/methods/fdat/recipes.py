"""From a user's request to a problem: the front end, the classes, and what is doubtful in the descriptions."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from jfault import frontends
from jfault.data.descriptions import Descriptions, read_descriptions
from jfault.data.recording import NORMAL, Recording
from jfault.errors import InputError
from jfault.frontends import FrontEnd, tables
from jfault.frontends.rows import Rows
from jfault.frontends.symptoms import Symptoms
from jfault.methods.base import Domain, Plan, Problem, Request, Start, class_names, domain
from jfault.methods.fdat.config import PAPER, TUNED
from jfault.methods.fdat.rules import Attributes

FOLDS = 3


def _read(attributes: Any, labels: Sequence[str], known: Sequence[str] = ()) -> Descriptions:
    if attributes is None:
        raise InputError("fdat needs --attributes: a table with a row for each fault, seen or not, that describes it")
    if isinstance(attributes, str) and attributes == "tep" and not os.path.isfile(attributes):
        from jfault.datasets.tep_descriptions import DESCRIPTIONS

        attributes = DESCRIPTIONS
    return read_descriptions(attributes, labels, known)


def attributes_of(descriptions: Descriptions, classes: Sequence[str], seen: Sequence[str]) -> Attributes:
    """The descriptions in the order of the classes."""
    matrix = np.zeros((len(classes), len(descriptions.attributes)), bool)
    matrix[[classes.index(name) for name in descriptions.faults]] = descriptions.matrix
    described, has_examples = (np.array([name in part for name in classes]) for part in (descriptions.faults, seen))
    return Attributes(matrix, described, has_examples, descriptions.attributes)


def _check(attributes: Attributes, classes: Sequence[str]) -> None:
    """Refuse descriptions that teach nothing, and name whatever in them cannot work as the user expects."""

    def named(mask: np.ndarray, names: Sequence[str] = classes) -> str:
        return tables.listed([names[int(i)] for i in np.flatnonzero(mask)], 20)

    def warn(message: str) -> None:
        warnings.warn(message, stacklevel=1)

    faults, unseen = np.array(classes) != NORMAL, ~attributes.seen
    if attributes.teachers.sum() < 2:
        raise InputError(
            f"fdat needs at least two faults that have both examples and a description; the examples are of "
            f"{named(attributes.seen)}, and the descriptions of {named(attributes.described) or 'no fault'}"
        )
    if not attributes.taught.any():
        raise InputError(f"the seen faults ({named(attributes.teachers)}) all have one description, and teach nothing")
    if bare := named(faults & ~attributes.described):
        warn(f"these faults have examples but no description, so they teach no attribute: {bare}")
    if untaught := named(~attributes.taught & attributes.matrix.any(0), attributes.names):
        warn(f"no seen fault teaches these attributes, because none has them or all do: {untaught}")
    usable = attributes.matrix[:, attributes.taught]
    for row in np.unique(usable[attributes.described], axis=0):
        alike = attributes.described & (usable == row).all(1)
        if alike.sum() < 2:
            continue
        identical = len(np.unique(attributes.matrix[alike], axis=0)) == 1
        how = "have identical descriptions" if identical else "differ at most in attributes that no seen fault teaches"
        if (alike & unseen).any():
            warn(f"{named(alike)} {how}, so the descriptions cannot tell them apart")
        elif identical:
            warn(f"{named(alike)} {how}; only their examples tell them apart")


def with_normal_held_out(source: Domain, front_end: FrontEnd, recordings: Sequence[Recording]) -> Domain:
    """Remake each normal example with a front end that was fitted without it, as it will be for a new table."""
    parts = tables.normal_parts(recordings)
    if len(parts) < FOLDS:
        parts = [r.cut(len(r) * i // FOLDS, len(r) * (i + 1) // FOLDS) for r in parts for i in range(FOLDS)]
    parts = [r.replace(label=NORMAL, onset=None) for r in parts if len(r)]
    rests = [[r for i, r in enumerate(parts) if i % FOLDS != fold] for fold in range(FOLDS)]
    if not all(map(tables.knows_normal, rests)):
        return source
    faulty = [r.cut(r.onset or 0, len(r)) for r in recordings if r.label != NORMAL and len(r) > (r.onset or 0)]
    faulty = [r.replace(onset=None) for r in faulty]
    folds = [front_end.fit(rest + faulty, ()) for rest in rests]
    x = source.x.copy()
    x[source.y == 0] = np.concatenate([folds[i % FOLDS](r) for i, r in enumerate(parts)])
    return source.replace(x=x)


def _redescription(request: Request, start: Start) -> Plan:
    state = start.state
    if not hasattr(state, "redescribed"):
        raise InputError("--init must be an fdat model, to which --attributes adds descriptions")
    if request.source:
        raise InputError("with --init, fdat only takes new descriptions; to learn from new examples, leave out --init")
    before: Attributes = state.attributes
    described = tuple(start.classes[i] for i in np.flatnonzero(before.described))
    newer = _read(request.attributes, start.classes, before.names)
    descriptions = Descriptions(described, before.names, before.matrix[before.described]).updated(newer)
    classes = tuple(dict.fromkeys(start.classes + descriptions.faults))
    attributes = attributes_of(descriptions, classes, [start.classes[i] for i in np.flatnonzero(before.seen)])
    _check(attributes, classes)
    nothing = domain(start.front_end, (), classes)
    return Plan(start.front_end, state.config, Problem(nothing, nothing, classes, attributes, state))


def plan(request: Request) -> Plan:
    """The classes are those with examples, then those with a description alone."""
    if request.target:
        raise InputError("fdat learns from one plant; give its labelled examples as --source, and leave out --target")
    if request.init:
        return _redescription(request, request.init)
    recordings = [r for r in request.source if r.label is not None]
    if not recordings:
        raise InputError("fdat needs --source: labelled examples of the faults that have been seen")
    if unlabelled := [r.name for r in request.source if r.label is None]:
        warnings.warn(f"left out, because they have no label: {tables.listed(unlabelled)}", stacklevel=1)

    paper = request.recipe == "paper"
    for_tables = Rows(scaling="none") if paper else Symptoms()
    front_end = request.front_end or (for_tables if recordings[0].is_table else frontends.get("spectrum"))
    front_end = front_end.fit(recordings, ())
    seen = class_names(recordings, front_end.per_row)
    descriptions = _read(request.attributes, seen)
    classes = tuple(dict.fromkeys(seen + descriptions.faults))
    source = domain(front_end, recordings, classes)
    if empty := [name for number, name in enumerate(seen) if number not in source.y]:
        raise InputError(f"there are no examples of {tables.listed(empty)}; check the onsets")
    attributes = attributes_of(descriptions, classes, seen)
    _check(attributes, classes)

    if paper:
        source = source.replace(x=source.x.astype(np.float64))
        possible = tables.listed([classes[i] for i in np.flatnonzero(attributes.candidates(PAPER.among))])
        warnings.warn(f"the paper recipe gives every example, a healthy one too, to one of {possible}", stacklevel=1)
    elif NORMAL not in seen:
        warnings.warn(
            f"there are no examples of {NORMAL} operation, so it is estimated from the faults and cannot be a verdict; "
            f"add a recording labelled {NORMAL}, or onsets",
            stacklevel=1,
        )
    elif front_end.per_row:
        source = with_normal_held_out(source, front_end, recordings)
    config = PAPER if paper else TUNED.replace(standardise=not isinstance(front_end, Symptoms))
    nothing = Domain(source.x[:0], source.y[:0], source.group[:0])
    return Plan(front_end, config, Problem(source, nothing, classes, attributes))
