"""FTNN's recipes, and the choice of a front end and a network for the user's recordings."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import jax

from jfault import frontends
from jfault.data.recording import Recording
from jfault.errors import InputError
from jfault.frontends.envelopes import FEWEST_TURNS
from jfault.methods import landmarks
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
# The pretrained network has seen thousands of machines and the source is one, so it is moved gently: at three
# times this rate it forgets faults unlike the source's. Without smoothing it loses weak ones.
ON_LINES = Config(
    alpha=0.1,
    beta=0.1,
    learning_rate=3e-5,
    confidence=0.9,
    smoothing=0.01,
    layers=("features",),
    by_class=True,
    decay=True,
    batch=32,
    steps=100,
)


def plan(request: Request) -> Plan:
    """The target's labels are dropped here, before anything can read them."""
    if not request.source:
        raise InputError("ftnn needs labelled recordings as --source")
    unlabelled = [r.name for r in request.source if r.label is None]
    if unlabelled:
        raise InputError(f"ftnn needs a label for every source recording, and {unlabelled[0]} has none")
    tuned, init = request.recipe == "tuned", request.init
    target = [r.replace(label=None, onset=None) for r in request.target]
    if on_lines := _plan_on_lines(request, target):
        return on_lines
    front_end = init.front_end if init else request.front_end or _default_front_end(request.source[0], tuned)
    classes = class_names(request.source, front_end.per_row)
    if init and set(classes) <= set(init.classes):
        classes = init.classes
    if len(classes) < 2:
        raise InputError(f"ftnn needs two or more classes in the source, which has only {classes[0]}")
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


def _shows_lines(recording: Recording) -> bool:
    """Whether ``orders`` can be used on it."""
    rate, rpm = recording.rate or 0, recording.rpm or 0
    fast = recording.orders is not None and rate >= landmarks.LOWEST_RATE
    return fast and len(recording) / rate * rpm / 60 >= FEWEST_TURNS


def _plan_on_lines(request: Request, target: Sequence[Recording]) -> Plan | None:
    """The plan that starts from a model of fault lines, by default the pretrained one, or None if that does not suit.

    Left to choose, it declines where source and target are one machine and lines cannot tell the classes apart (two
    sizes of a defect, or faults that are not the bearing's). A network on ``spectrum`` sees finer differences there.
    """
    tuned, start, asked = request.recipe == "tuned", request.init, request.front_end
    if start is None and tuned:
        usable = asked.name == "orders" if asked else all(map(_shows_lines, (*request.source, *target)))
        start = landmarks.pretrained() if usable else None
    if start is None or not landmarks.suits(start, tuned):
        return None
    posed = landmarks.pose_on_lines(start, request.source, target)
    if not (asked or request.init) and posed.same_machine and posed.alike:
        return None
    if posed.lineless and not posed.same_machine:
        warnings.warn(
            f"no fault line marks {', '.join(posed.lineless)}, and only lines carry over to another machine; "
            "to name such a class, label a few recordings of the target and use bncnn",
            stacklevel=1,
        )
    config = ON_LINES if tuned else PAPER.replace(layers=ON_LINES.layers)
    if tuned and posed.suspect:  # Pseudo labels would harden a false alarm, so every step uses the source alone.
        config = config.replace(warm_up=1.0)
    return Plan(posed.front_end, config, posed.problem, posed.info)


def _default_front_end(example: Recording, tuned: bool) -> frontends.FrontEnd:
    if example.is_table:
        return frontends.get("dynamics" if tuned else "rows")
    return frontends.get("spectrum" if tuned else "raw")


def without_transfer(plan: Plan) -> Plan | None:
    """The same network trained on the source alone."""
    if not len(plan.problem.target.x):
        return None
    return plan._replace(problem=plan.problem.replace(target=jax.tree.map(lambda a: a[:0], plan.problem.target)))
