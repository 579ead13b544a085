"""From a user's request to a problem: a new library, or more references for an old one."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Sequence

import numpy as np

from jfault import frontends
from jfault.data.recording import Recording
from jfault.errors import InputError
from jfault.frontends import FrontEnd
from jfault.frontends.image import Image
from jfault.frontends.signature import Signature
from jfault.methods.base import Domain, Plan, Problem, Request, Start, class_names, domain, pose
from jfault.methods.fuzzy.config import PAPER, TUNED, TUNED_SIGNATURES, TUNED_TABLES, Config
from jfault.methods.fuzzy.densenet import TrunkMaps
from jfault.methods.fuzzy.library import Library

# Whitening takes time as the cube of the features, and is saved as their square.
MOST_WHITENED = 2048


def config_for(recipe: str, front_end: FrontEnd, features: int) -> Config:
    """The recipe's settings for examples of that many numbers from that front end."""
    if recipe == "paper":
        config = PAPER
    elif isinstance(front_end, Signature):
        config = TUNED_SIGNATURES
    else:
        config = TUNED_TABLES if front_end.per_row and features <= MOST_WHITENED else TUNED
    if isinstance(front_end, TrunkMaps):
        return config.replace(weights=front_end.weights, scaling="range")
    return config.replace(steps=0)


def _front_end(request: Request, recordings: Sequence[Recording]) -> FrontEnd:
    paper, front_end = request.recipe == "paper", request.front_end
    if front_end is None and all(r.is_table for r in recordings):
        return frontends.get("rows" if paper else "dynamics")
    if front_end is None:
        return TrunkMaps() if paper else Signature()
    return TrunkMaps(**dataclasses.asdict(front_end)) if type(front_end) is Image else front_end


def _labelled(recordings: Sequence[Recording]) -> list[Recording]:
    return [r for r in recordings if r.label is not None]


def _known(examples: Domain) -> Domain:
    """The examples that have a class."""
    rows = slice(None) if (examples.y >= 0).all() else examples.y >= 0
    return Domain(examples.x[rows].astype(np.float32, copy=False), examples.y[rows], examples.group[rows])


def _extension(start: Start, request: Request) -> Plan:
    """New references for a saved library, whose front end, network and space stay as they are."""
    old, front_end = start.state, start.front_end
    if not isinstance(old, Library):
        raise InputError("fuzzy can start only from a fuzzy model, to whose library it adds; leave out --init")
    if request.source:
        raise InputError("references are added to a saved library from --target; leave out --source")
    recordings = _labelled(request.target)
    spelling = {name.casefold(): name for name in start.classes}
    recordings = [r.replace(label=spelling.get(str(r.label).casefold(), r.label)) for r in recordings]
    classes = class_names([*recordings, *(recordings[0].replace(label=c) for c in start.classes)], front_end.per_row)
    target = _known(domain(front_end, recordings, classes))
    numbers = np.array([classes.index(name) for name in start.classes], np.int32)
    problem = Problem(
        Domain(target.x[:0], target.y[:0], target.group[:0]),
        target,
        classes,
        init=old.renumbered(numbers, len(classes)),
    )
    recipe = start.info.get("recipe", request.recipe)
    config = config_for(recipe, front_end, target.x[0].size).replace(**start.info.get("settings", {}) | {"steps": 0})
    return Plan(front_end, config, problem, {"recipe": recipe})


def plan(request: Request) -> Plan:
    """Every labelled recording, of the target or the source, gives references."""
    recordings = [*request.source, *request.target]
    unlabelled = len(recordings) - len(_labelled(recordings))
    if unlabelled == len(recordings):
        raise InputError("fuzzy needs labelled references: give --target a manifest with labels, or a folder per class")
    if unlabelled:
        warnings.warn(f"{unlabelled} recordings have no label, and so give no references", stacklevel=2)
    if request.init is not None:
        return _extension(request.init, request)

    front_end, source, target = _front_end(request, recordings), request.source, request.target
    if not front_end.per_row:
        # Unlabelled recordings still have a say in the rate; an unlabelled table shows where its plant operates.
        front_end, source, target = front_end.fit(recordings, ()), _labelled(source), _labelled(target)
    front_end, problem = pose(front_end, source, target, class_names(recordings, front_end.per_row))
    problem = problem.replace(source=_known(problem.source), target=_known(problem.target))
    present = set(problem.source.y) | set(problem.target.y)
    if empty := [name for number, name in enumerate(problem.classes) if number not in present]:
        raise InputError(f"no row belongs to {', '.join(empty)}; check the onsets")
    return Plan(front_end, config_for(request.recipe, front_end, math.prod(problem.target.x.shape[1:])), problem)


def without_transfer(plan: Plan) -> Plan | None:
    """The library of the target's references alone, where there are references from a source too."""
    source, target = plan.problem.source, plan.problem.target
    if not len(source.x) or not len(target.x):
        return None
    return plan._replace(problem=plan.problem.replace(source=Domain(source.x[:0], source.y[:0], source.group[:0])))
