"""BN-CNN's recipes, and the choice of a front end, a network and stages for the user's data."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import jax
import numpy as np

from jfault import frontends
from jfault.data.recording import NORMAL, Recording
from jfault.errors import InputError
from jfault.frontends import FrontEnd, tables
from jfault.methods import landmarks
from jfault.methods.base import Domain, Plan, Problem, Request, Start, class_names, pose
from jfault.methods.bncnn.config import Config
from jfault.methods.classifier import with_classes
from jfault.nets.bncnn import BNCNN

ALL = 2**30
# Neighbouring rows are so alike that more than this many of one class add only time and memory.
MOST_PER_CLASS = 5000
MOST_POSITIONS = 128
REGIONS = 16

PAPER = Config()
TUNED = Config(
    learning_rate=0.015,
    tuning_rate=0.015,
    weight_decay=3.0,
    smoothing=0.2,
    frozen=0,
    transferred=ALL,
    target_share=0.6,
    normal_weight=2.0,
    distance="euclidean",
    pretrain_steps=400,
    tune_steps=600,
    relabel_steps=400,
)
# With no source to rehearse, fine-tuning a saved model has to be gentle, or it forgets what the few labels do not show.
GENTLE = {"tuning_rate": 2e-3, "weight_decay": 0.0, "tune_steps": 300, "relabel_steps": 200}
# A few labels do more as landmarks than as gradients, so the pretrained network is left as it is.
ON_LINES = Config(
    learning_rate=1e-4, tuning_rate=1e-4, frozen=0, distance="euclidean", per_row=False, pretrain_steps=0, tune_steps=0
)


def _default_front_end(example: Recording, tuned: bool) -> FrontEnd:
    if example.is_table:
        return frontends.get("dynamics" if tuned else "rows")
    return frontends.get("spectrum")


def _classes(recordings: Sequence[Recording], per_row: bool, init: Start | None) -> tuple[str, ...]:
    """The labels. A saved model's classes are kept too, unless most of the labelled faults are new to it."""
    classes = class_names(recordings, per_row)
    if init:
        faults = set(classes) - {NORMAL}
        if 2 * len(faults & set(init.classes)) >= len(faults):
            return (*init.classes, *(name for name in classes if name not in init.classes))
    if len(classes) < 2:
        have = f"only {classes[0]}" if classes else "none"
        raise InputError(f"bncnn needs labelled examples of two or more classes, and --source and --target have {have}")
    return classes


def _thinned(examples: Domain) -> Domain:
    parts = [np.flatnonzero(examples.y == label) for label in np.unique(examples.y)]
    if all(len(part) <= MOST_PER_CLASS for part in parts):
        return examples
    kept = [np.unique(part[np.linspace(0, len(part) - 1, MOST_PER_CLASS).astype(int)]) for part in parts]
    return jax.tree.map(lambda a: a[np.sort(np.concatenate(kept))], examples)


def _net(front_end: FrontEnd, problem: Problem, tuned: bool) -> BNCNN:
    classes = len(problem.classes)
    if not front_end.per_row:
        stride = -(-problem.source.x.shape[1] // MOST_POSITIONS)
        return BNCNN(classes, channels=(16, 8), stride=stride, regions=REGIONS * (front_end.name == "spectrum"))
    return BNCNN(classes, channels=(16, 8), width=1, level=front_end.name == "dynamics") if tuned else BNCNN(classes)


def fitted_to(config: Config, problem: Problem) -> Config:
    """The config without the stages that this problem has no examples for."""
    source, labelled, unlabelled = len(problem.source.x), (problem.target.y >= 0).any(), (problem.target.y < 0).any()
    if not source and not problem.init:
        config = config.replace(frozen=0, tune_steps=config.pretrain_steps + config.tune_steps)
    if not source and len(np.unique(problem.target.y[problem.target.y >= 0])) < 2:
        labelled = False  # One class alone teaches nothing.
    if source and not labelled and config.pretrain_steps and config.transferred == ALL:
        # Fine-tuning would rehearse the whole source, so pretraining takes over its steps.
        config = config.replace(pretrain_steps=config.pretrain_steps + config.tune_steps)
    return config.replace(
        pretrain_steps=config.pretrain_steps if source else 0,
        tune_steps=config.tune_steps if labelled else 0,
        relabel_steps=config.relabel_steps if unlabelled else 0,
    )


def _rehearsing(problem: Problem, prototypes: np.ndarray) -> Problem:
    """With a source made of the mean examples of the classes that the target lacks, so that none is forgotten."""
    absent = np.setdiff1d(np.arange(len(prototypes)), problem.target.y).astype(np.int32)
    return problem.replace(source=Domain(np.asarray(prototypes)[absent], absent, absent))


def plan(request: Request) -> Plan:
    """Takes a source, a target or both, with any share of the target labelled, and perhaps a model to start from."""
    source, target, init, tuned = request.source, request.target, request.init, request.recipe == "tuned"
    if not source and not target:
        raise InputError("there is nothing to train on; give --source or --target")
    if unlabelled := [r.name for r in source if r.label is None]:
        raise InputError(f"bncnn needs a label for every source recording, and {unlabelled[0]} has none")
    if init and landmarks.suits(init, tuned):
        posed = landmarks.pose_on_lines(init, source, target)
        return Plan(posed.front_end, ON_LINES, posed.problem, posed.info)
    front_end = init.front_end if init else request.front_end or _default_front_end([*source, *target][0], tuned)
    classes = _classes([*source, *target], front_end.per_row, init)
    if tuned and front_end.per_row and (source or init) and target and not tables.knows_normal(target):
        guess = "estimated" if source else "taken to be that of the model to start from"
        warnings.warn(
            f"the target has no rows marked normal, so its normal operation was {guess}; for a sound model add a "
            "table labelled normal, or onsets",
            stacklevel=1,
        )
    front_end, problem = pose(front_end, source, target, classes)
    domains = [_thinned(d.replace(x=d.x.astype(np.float32, copy=False))) for d in (problem.source, problem.target)]
    problem = problem.replace(source=domains[0], target=domains[1])

    config = (TUNED if tuned else PAPER).replace(per_row=front_end.per_row)
    if tuned:
        config = config.replace(augment={"dynamics": "plant", "spectrum": "spectrum"}.get(front_end.name, "none"))
        config = config.replace(limits=getattr(front_end, "scaling", None) == "compressed")
    if init:
        config = config.replace(inherit=classes[: len(init.classes)] == init.classes)
        problem = problem.replace(init=with_classes(init.state, init.classes, classes))
        if tuned and not (source and isinstance(problem.init.net, BNCNN)):
            config = config.replace(**GENTLE, learning_rate=GENTLE["tuning_rate"], hold_statistics=True)
        if tuned and not source and config.inherit and getattr(init.state, "prototypes", None) is not None:
            faults = [r for r in target if r.label not in (None, NORMAL)]
            problem = _rehearsing(problem, init.state.prototypes)
            config = config.replace(pretrain_steps=0, tune_steps=config.tune_steps if faults else 0)
    else:
        config = config.replace(net=_net(front_end, problem, tuned))
    return Plan(front_end, fitted_to(config, problem), problem)


def _emptied(examples: Domain) -> Domain:
    return jax.tree.map(lambda a: a[:0], examples)


def source_only(plan: Plan) -> Plan:
    """The same network, which sees no example of the target. The front end is still the target's."""
    problem = plan.problem.replace(target=_emptied(plan.problem.target))
    return Plan(plan.front_end, fitted_to(plan.config, problem), problem, {"baseline": "source-only"})


def target_only(plan: Plan) -> Plan:
    """The same network, trained from the start on the target alone."""
    config, problem = plan.config, plan.problem
    if problem.init:
        config = config.replace(net=problem.init.net, tuning_rate=PAPER.tuning_rate, hold_statistics=False)
    problem = problem.replace(source=_emptied(problem.source), init=None)
    return Plan(plan.front_end, fitted_to(config, problem), problem, {"baseline": "target-only"})


def without_transfer(plan: Plan) -> Plan | None:
    """`target_only` or, if the target's labels are of fewer than two classes, `source_only`."""
    source, target = plan.problem.source, plan.problem.target
    if isinstance(plan.problem.init, landmarks.LandmarkClassifier):
        return None  # The model to start from is the baseline.
    if len(np.unique(target.y[target.y >= 0])) >= 2:
        return target_only(plan) if len(source.x) or plan.problem.init else None
    return source_only(plan) if len(source.x) and len(target.x) and plan.config.pretrain_steps else None
