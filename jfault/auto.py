"""The one file that chooses: a recipe from what the user has, with the reason, and the parts that suit it."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, partial
from typing import cast

import numpy as np

from jfault import examples, frontends, monitoring, recipes
from jfault.augmentations import Stretch
from jfault.data.recording import NORMAL, Recording
from jfault.errors import InputError, UsageError, listed, one_of, warn
from jfault.fitting import Request, Training
from jfault.frontends import FrontEnd, OneChannel
from jfault.frontends.calm import with_normal_found
from jfault.frontends.densenet import TrunkMaps
from jfault.frontends.dynamics import Dynamics
from jfault.frontends.fingerprint import Fingerprint, likeness
from jfault.frontends.image import Image
from jfault.frontends.orders import OrderSpectra
from jfault.frontends.rows import Rows
from jfault.frontends.signature import Signature
from jfault.frontends.tables import knows_normal
from jfault.frontends.windows import Raw, Spectrum
from jfault.judges import Judge, WindowJudge
from jfault.methods.adapt import Adapt
from jfault.methods.base import Method, Problem
from jfault.methods.classifier import Classifier
from jfault.methods.descriptions import DescribedMethod
from jfault.methods.finetune import FineTune
from jfault.methods.landmarks.method import Landmarks
from jfault.methods.landmarks.state import LandmarkClassifier
from jfault.methods.library.method import References
from jfault.methods.library.state import Library
from jfault.methods.matching.method import Matching
from jfault.methods.matching.state import Matches
from jfault.methods.monitor import Monitor
from jfault.methods.prototypes import Prototypes
from jfault.model import Model, load
from jfault.nets.bncnn import BNCNN
from jfault.nets.domain_cnn import DomainCNN
from jfault.nets.wdcnn import WDCNN
from jfault.process.judge import RowJudge
from jfault.recipes import Recipe
from jfault.training.settings import override, settings
from jfault.vibration import kinds
from jfault.vibration.judge import BearingJudge
from jfault.vibration.windows import VibrationWindowJudge

NAMED = {recipe.name: recipe for name, recipe in vars(recipes).items() if isinstance(recipe, Recipe) and name[0] != "_"}
# For each paper's situation: jfault's own recipe, and why it is preferred.
_TUNED = {
    "ftnn": ("matching", "it keeps the source's verdicts unless the target's recordings together show a shift"),
    "bncnn": ("rehearsal", "rehearsing the source keeps what a few labels do not show"),
    "fuzzy": ("nearest-reference", "a library needs few recordings, and takes new classes later"),
    "fdat": ("prototypes", "it tells normal operation, seen faults and described ones apart"),
}

_LINES = "fault lines, which carry over between machines, can be read"
# `likeness` is under 0.3 between two public rigs, and from 0.55 on one rig at five times the speed. Up to the higher
# limit, two machines can be alike by chance, so fault lines that tell the classes apart are then preferred.
LIKE_RESONANCES, SAME_RESONANCES = 0.45, 0.8

_pretrained = cache(load)
# Makes the examples for landmarks, with or without the target's labels. The choice may look at them first.
_OnLines = Callable[[bool], kinds.OnLines]


def choose(request: Request) -> Training:
    """The training that a request asks for, checked and ready to run."""
    asked, init, front_end = request.method, request.init, request.front_end
    one_of("recipe", request.recipe, ("paper", "tuned"))
    if why := reason_to_monitor(request):
        return replace(monitoring.posed(request), reason=why)
    if isinstance(asked, str):
        one_of("method", asked, NAMED)
    if not request.source and not request.target and request.attributes is None:
        raise UsageError("there is nothing to train on; give --source or --target")
    if init and front_end and front_end.name != init.front_end.name:
        raise UsageError(f"the model to start from uses the {init.front_end.name} front end, not {front_end.name}")
    if asked is None or asked == "bncnn":
        request = _with_labels_as_source(request)
    on_lines = cache(partial(_on_lines, request))
    if isinstance(asked, Recipe):
        training = _posed(asked, request, on_lines)
    else:
        recipe, reason = _recipe(request, on_lines)
        request = replace(request, recipe="paper" if recipe.published else "tuned")
        training = replace(_fitted_to_data(recipe, request, on_lines), reason=reason)
    training = replace(training, recipe=training.recipe(**request.settings))
    _ = training.prepared
    return training


def reason_to_monitor(request: Request) -> str | None:
    """Why a request calls for the monitor, if it does."""
    asked, given = request.method, [*request.source, *request.target]
    if asked == "monitor" or (isinstance(asked, Recipe) and isinstance(asked.method, Monitor)):
        return "it was asked for by name"
    plain = not (asked or request.init or request.front_end) and request.attributes is None
    if plain and request.recipe == "tuned" and given and all(r.is_table and r.label in (NORMAL, None) for r in given):
        return "the tables have no labelled fault"
    return None


def _with_labels_as_source(request: Request) -> Request:
    """A model that matching made has no network to fine-tune. Labelled recordings join those that it stores."""
    if not (request.init and isinstance(request.init.state, Matches)):
        return request
    labelled = [r for r in request.target if r.label is not None]
    return replace(request, source=[*request.source, *labelled], target=[r for r in request.target if r.label is None])


def _recipe(request: Request, on_lines: _OnLines) -> tuple[Recipe, str]:
    """The recipe and the reason for it. A paper's name stands for its situation."""
    asked, init, paper = request.method, request.init, request.recipe == "paper"
    if isinstance(asked, str) and asked not in _TUNED:
        if paper and not NAMED[asked].published:
            raise UsageError(f"{asked} is jfault's own, and has no paper recipe")
        return NAMED[asked], "it was asked for by name"
    situation, why = (asked, "") if isinstance(asked, str) else _situation(request, on_lines)
    if situation in ("ftnn", "bncnn") and init and _reads_lines(init, paper):
        recipe = recipes.adapted_landmarks if situation == "ftnn" else recipes.landmarks
        return recipe, f"{why}the model to start from reads fault lines"
    if situation in ("fuzzy", "fdat") and init and init.recipe_name in (situation, _TUNED[situation][0]):
        return NAMED[init.recipe_name], f"{why}it made the model to start from"
    if paper:
        return NAMED[situation], f"{why}the paper's recipe was asked for"
    name, reason = _TUNED[situation]
    if situation == "ftnn":
        name, reason = _adaptation(request, on_lines)
    elif situation == "bncnn" and init and isinstance(init.state, Matches):
        name, reason = "matching", "it made the model to start from, and the labelled recordings join those it stores"
    elif situation == "bncnn" and not asked and not init and _on_orders(request):
        name, reason = "landmarks", _LINES
    caution = f". This is not the paper's {asked}, which --recipe paper runs" if asked else ""
    return NAMED[name], why + reason + caution


def _adaptation(request: Request, on_lines: _OnLines) -> tuple[str, str]:
    """The recipe for a labelled source and an unlabelled target, and the reason for it."""
    source, target, init, front_end = request.source, request.target, request.init, request.front_end
    of_network = request.settings.keys() & settings(recipes.class_mmd.method).keys() - settings(Matching()).keys()
    if init:
        network = not isinstance(init.state, Matches)
    else:
        tables = any(r.is_table for r in (*source, *target))
        if tables and request.settings.keys() <= settings(recipes.rehearsal.method).keys():
            return "rehearsal", "on tables, aligning the domains turns healthy rows into faults"
        network = tables or not isinstance(front_end, Fingerprint | None)
        if _on_orders(request) and (front_end or not _one_machine(source, target, on_lines)):
            return "adapted-landmarks", _LINES
    if network or of_network:
        cause = (
            f"{listed(sorted(of_network))} can be set only in a network" if of_network else "a network suits this input"
        )
        return "class-mmd", f"{cause}, and this one does not assume that the target has the source's shares of classes"
    return _TUNED["ftnn"]


def _one_machine(source: Sequence[Recording], target: Sequence[Recording], on_lines: _OnLines) -> bool:
    """Whether the domains share their bearing and their resonances, which then show more than fault lines do."""
    if not (source and target and kinds.same_bearing(source, target)):
        return False
    with suppress(InputError):  # A recording can be long enough for its fault lines and too short for a spectrum.
        if (alike := likeness(source, target)) > LIKE_RESONANCES:
            return alike > SAME_RESONANCES or on_lines(False).same_machine or not on_lines(False).decisive
    return False


def _on_orders(request: Request) -> bool:
    return _lines_usable(request) or isinstance(request.front_end, OrderSpectra)


def _situation(request: Request, on_lines: _OnLines) -> tuple[str, str]:
    """With no method named: the paper whose situation the user is in, and what shows that."""
    source, target, init = request.source, request.target, request.init
    if request.attributes is not None:
        return "fdat", "the faults are described; "
    if init and isinstance(init.state, Library):
        return "fuzzy", "the model to start from is a library; "
    if source and target and all(r.label is None and not r.is_table for r in target):
        return "ftnn", "the source has labels and the target has none; "
    if init or (source and target):
        return "bncnn", "there is another machine, mode or model to learn from; "
    every = [*source, *target]
    if every[0].is_table and len(examples.class_names(Rows(), every)) > 1:
        return "bncnn", "the tables of one plant have several classes; "
    if request.recipe == "tuned" and _lines_usable(request) and on_lines(True).decisive:
        return "bncnn", "each class of this one machine has a kind of its own; "
    return "fuzzy", "all the data are of one machine or plant; "


def _lines_usable(request: Request) -> bool:
    return not request.front_end and all(map(kinds.can_show_lines, (*request.source, *request.target)))


def _reads_lines(model: Model, paper: bool = False) -> bool:
    """Whether a training from that model goes by landmarks. The papers' recipes retrain the pretrained network."""
    plain = isinstance(model.state, Classifier) and model.classes == kinds.KINDS and not paper
    return isinstance(model.judge, BearingJudge) and (plain or isinstance(model.state, LandmarkClassifier))


def _on_lines(request: Request, labelled: bool) -> kinds.OnLines:
    start = request.init or _pretrained()
    if not _reads_lines(start) or not isinstance(request.front_end or start.front_end, OrderSpectra):
        raise UsageError("landmarks need the orders front end, and start from pretrained or from a model of their own")
    if isinstance(start.state, Classifier):
        start = replace(start, state=kinds.without_landmarks(start.state))
    return kinds.pose_on_lines(start, request.source, request.target if labelled else _unlabelled(request.target))


def _unlabelled(recordings: Sequence[Recording]) -> list[Recording]:
    return [r.replace(label=None, onset=None) for r in recordings]


def _fitted_to_data(recipe: Recipe, request: Request, on_lines: _OnLines) -> Training:
    """One of jfault's recipes, with the front end that suits the data and the parts that suit the front end."""
    source, target, init = request.source, request.target, request.init
    is_table = any(r.is_table for r in [*source, *target][:1])
    if is_table != isinstance(recipe.front_end, Rows):
        recipe = recipe(front_end="spectrum" if not is_table else "rows" if recipe.published else "dynamics")
    if isinstance(recipe.method, References) and type(request.front_end) is Image:
        request = replace(request, front_end=TrunkMaps(**asdict(request.front_end)))
    if is_table and source and recipe.name == "rehearsal":
        target = with_normal_found(_unlabelled(target) if request.method == "ftnn" else target, source)
    training = _posed(recipe, replace(request, target=target), on_lines)
    training = replace(training, request=replace(training.request, target=request.target))
    method = suited(training.recipe, training.problem)
    if init and isinstance(method, References | DescribedMethod):
        saved = init.info.get("settings", {})
        method = override(method, {name: saved[name] for name in settings(method).keys() & saved})
    if isinstance(method, FineTune) and method.rehearse and (source or init) and target and not knows_normal(target):
        guess = "estimated" if source else "taken to be that of the model to start from"
        warn(f"the target has no rows marked normal, so its normal operation was {guess}; add such a table, or onsets")
    return replace(training, recipe=replace(training.recipe, method=method))


def suited(recipe: Recipe, problem: Problem) -> Method:
    """The method of one of jfault's recipes, with the parts that suit its front end and the problem."""
    method, front_end, tuned, start = recipe.method, recipe.front_end, not recipe.published, problem.init
    spectra, rows, dynamics = (isinstance(front_end, kind) for kind in (Spectrum, Rows, Dynamics))
    if isinstance(method, Adapt):
        raw, net = type(front_end) is Raw, method.net
        if net is recipes.SPECTRAL_WDCNN:
            net = WDCNN if raw else net
        else:
            net = partial(cast(type, net), regions=1 if raw else 64)
        layers = ("features",) if start and not isinstance(start.net, DomainCNN) else method.layers
        return method.replace(net=net, augment=method.augment if spectra else None, layers=layers)
    if isinstance(method, FineTune):
        net = partial(BNCNN, channels=(16, 8), stride=0, regions=16 * spectra)
        if rows:
            net = partial(BNCNN, channels=(16, 8), width=1, level=dynamics) if tuned else partial(BNCNN)
        augment = method.augment if dynamics else Stretch(0.04, 0.2) if spectra and tuned else None
        method = method.replace(net=net, augment=augment, neighbours=12 * rows, rehearse=tuned and rows)
        # Control limits need the asinh of each deviation, which only these two front ends give.
        if type(front_end) not in (Rows, Dynamics) or cast(Rows, front_end).scaling != "compressed":
            method = method.replace(boundary=recipes.WIDE_SPHERES)
        if tuned and start and not (len(problem.source.x) and isinstance(start.net, BNCNN)):
            # With no source to rehearse, fine-tuning has to be gentle, or it forgets what the few labels do not show.
            method = method.replace(learning_rate=2e-3, tuning_rate=2e-3, weight_decay=0.0, hold_statistics=True)
            method = method.replace(tune_steps=300, relabel_steps=200)
        return method.budgeted(problem)
    if isinstance(method, References):
        if tuned and not isinstance(front_end, Signature):
            for_tables = References(scaling="whitened", references=8, examples_each=200, sharpness=24.0)
            method = for_tables if rows else References()
        if isinstance(front_end, TrunkMaps):
            return method.replace(weights=front_end.weights, scaling="range")
        return method.replace(weights=None)
    return method


def _judge(front_end: FrontEnd) -> Judge:
    if front_end.per_row and not isinstance(front_end, Rows):
        raise UsageError("a front end with an example per row extends Rows, or else comes with a judge of its own")
    if type(front_end) is OrderSpectra:  # The bearing judge makes its examples itself, which a subclass may not want.
        return BearingJudge()
    return (
        RowJudge()
        if front_end.per_row
        else VibrationWindowJudge()
        if isinstance(front_end, OneChannel)
        else WindowJudge()
    )


def _posed(recipe: Recipe, request: Request, on_lines: _OnLines) -> Training:
    """Any recipe as it stands, with the examples made and whatever it leaves open filled in."""
    method, init, source = recipe.method, request.init, request.source
    target = request.target if method.uses_target_labels else _unlabelled(request.target)
    if method.uses_attributes != (request.attributes is not None):
        needs = "needs --attributes: a table with a row for each fault, seen or not, that describes it"
        raise UsageError(f"{recipe.name} {needs if method.uses_attributes else 'does not use --attributes; fdat does'}")
    if not source and (not method.uses_target_labels or (method.uses_attributes and not init)):
        raise UsageError(f"{recipe.name} needs --source: labelled recordings to learn from")
    wanted = [*source, *target] if isinstance(method, References) else source
    if unlabelled := [r.name for r in wanted if r.label is None]:
        if not isinstance(method, References | DescribedMethod):
            raise UsageError(f"every source recording needs a label, and {unlabelled[0]} has none")
        warn(f"these have no label, and so teach nothing: {listed(unlabelled)}")
        source = [r for r in source if r.label is not None]
    if isinstance(method, Landmarks):
        found = on_lines(method.uses_target_labels)
        recipe = recipe(front_end=found.front_end, judge=recipe.judge or found.judge, same_machine=found.same_machine)
        return Training(recipe, found.problem, replace(request, init=init or _pretrained()), notes=found.notes())
    if init and not isinstance(init.state, method.starts_from):
        raise UsageError(f"{recipe.name} cannot start from a model that {init.recipe_name} made; leave out --init")

    chosen = init.front_end if init else request.front_end or recipe.front_end
    chosen = frontends.get(chosen or ("dynamics" if [*source, *target][0].is_table else "spectrum"))
    refit = not (init and isinstance(method, References))  # Saved references compare only under their own front end.
    front_end, problem = examples.pose(chosen, source, target, init.classes if init else (), refit)
    problem, notes = problem.replace(init=init and init.state), []
    if len(names := Counter(request.origins)) > 1 and len(request.origins) == len(source):
        problem = problem.replace(origins=np.array([list(names).index(name) for name in request.origins], np.int32))
        notes.append(f"Sources: {', '.join(f'{name} ({count} recordings)' for name, count in names.items())}")
    if isinstance(method, Prototypes) and isinstance(front_end, Rows):
        problem = examples.with_normal_held_out(problem, front_end, source)
    if method.uses_attributes:
        problem = examples.described(problem, request.attributes)
        unseen = [name for name, seen in zip(problem.classes, problem.attributes.seen, strict=True) if not seen]
        notes.append(f"Known from their description alone: {', '.join(unseen) or 'none'}")
    recipe = recipe(front_end=front_end, judge=recipe.judge or _judge(front_end))
    return Training(recipe, problem, request, notes=notes)
