"""FTNN's recipes, and the choice of a front end and a network for the user's recordings."""

from __future__ import annotations

import jax

from jfault import frontends
from jfault.data.recording import NORMAL, Recording
from jfault.errors import InputError
from jfault.methods.base import Plan, Request, class_names, pose
from jfault.methods.classifier import with_classes
from jfault.methods.ftnn.network import Config
from jfault.nets.domain_cnn import DomainCNN

SHORTEST_EXAMPLE = 16

PAPER = Config()
TUNED = Config(
    alpha=0.5,
    beta=1.0,
    warm_up=0.4,
    confidence=0.4,
    smoothing=0.1,
    stretch=0.02,
    ripple=0.1,
    layers=("F1", "F2"),
    by_class=True,
    augment=True,
    decay=True,
    batch=32,
    steps=800,
)


def plan(request: Request) -> Plan:
    """The target's labels are dropped here, before anything can read them."""
    if not request.source:
        raise InputError("ftnn needs labelled recordings as --source")
    unlabelled = [r.name for r in request.source if r.label is None]
    if unlabelled:
        raise InputError(f"ftnn needs a label for every source recording, and {unlabelled[0]} has none")
    tuned, init = request.recipe == "tuned", request.init
    front_end = init.front_end if init else request.front_end or _default_front_end(request.source[0], tuned)
    classes = class_names(request.source, front_end.per_row)
    if init and set(classes) <= set(init.classes):
        classes = init.classes
    if len(classes) < 2:
        raise InputError(f"ftnn needs two or more classes in the source, which has only {classes[0]}")
    # A plant is scaled by its normal operation, so a table keeps that mark. Training reads no target label.
    target = [r if front_end.per_row and r.label == NORMAL else r.replace(label=None) for r in request.target]
    front_end, problem = pose(front_end, request.source, target, classes)
    config = TUNED if tuned else PAPER
    if front_end.name != "spectrum":
        config = config.replace(augment=False)

    if init:
        start = with_classes(init.state, init.classes, classes)
        names = jax.eval_shape(start.net.apply, start.variables, problem.source.x[:1])
        config = config if set(config.layers) <= set(names) else config.replace(layers=("features",))
        return Plan(front_end, config, problem.replace(init=start))
    if problem.source.x[0].size < SHORTEST_EXAMPLE:
        raise InputError(f"ftnn's convolutions need examples of {SHORTEST_EXAMPLE} values or more; try bncnn")
    regions = 1 if front_end.name == "raw" else 64
    net = DomainCNN(len(classes), channels=12, hidden=128) if tuned else DomainCNN(len(classes))
    return Plan(front_end, config.replace(net=net.clone(regions=regions)), problem)


def _default_front_end(example: Recording, tuned: bool) -> frontends.FrontEnd:
    if example.is_table:
        return frontends.get("dynamics" if tuned else "rows")
    return frontends.get("spectrum" if tuned else "raw")


def without_transfer(plan: Plan) -> Plan | None:
    """The same network trained on the source alone."""
    if not len(plan.problem.target.x):
        return None
    return plan._replace(problem=plan.problem.replace(target=jax.tree.map(lambda a: a[:0], plan.problem.target)))
