"""Training on files and recordings: `train`, `sweep`, and `prepare`, which is the first half of both."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

from jaxtyping import PyTree

from jfault import auto, frontends, monitoring
from jfault.data.facts import Facts, fold, spellings
from jfault.data.sources import Data, recordings
from jfault.errors import UsageError, visible, warn
from jfault.fitting import Request, Sweep, SweepOptions, Training
from jfault.frontends import FrontEnd, condition, healthy
from jfault.frontends.rows import Rows
from jfault.model import Model, load
from jfault.recipes import Recipe
from jfault.training.checkpoint import PathLike


class Choices(Facts, total=False):
    """The arguments that `train` and `sweep` pass on to `prepare`."""

    recipe: str
    front_end: str | FrontEnd | None
    attributes: object
    init: Model | PathLike | None
    settings: Mapping[str, object] | None
    false_alarms: float | str | None
    when: str | None


class _SweepChoices(Choices, SweepOptions, total=False):
    pass


def prepare(
    method: str | Recipe | None = None,
    source: Data | Mapping[str, Data] | None = None,
    target: Data | None = None,
    *,
    recipe: str = "tuned",
    front_end: str | FrontEnd | None = None,
    attributes: object = None,
    init: Model | PathLike | None = None,
    settings: Mapping[str, object] | None = None,
    false_alarms: float | str | None = None,
    when: str | None = None,
    **facts: Unpack[Facts],
) -> Training:
    """Read and check everything, choose the recipe, and make the examples. The arguments are those of `train`."""
    if when is not None:
        condition.parsed(when)
    start = init if init is None or isinstance(init, Model) else load(init)
    named = source if isinstance(source, Mapping) else {} if source is None else {"source": source}
    sources = {name: recordings(data, **facts) for name, data in named.items()}
    origins = [name for name in sources for _ in sources[name]]
    domains = [[r for part in sources.values() for r in part], [] if target is None else recordings(target, **facts)]
    # Each class gets one spelling, which is that of the model to start from if it has the class.
    known = {fold(name): name for name in start.classes} if start else {}
    spelling = spellings(r.label for domain in domains for r in domain)
    spelling |= {label: known[fold(label)] for label in spelling if label and fold(label) in known}
    a, b = ([r.replace(label=spelling[r.label]) for r in part] for part in domains)
    front = frontends.get(front_end) if front_end else None
    changes = dict(settings or {}) | ({} if false_alarms is None else {"false_alarms": false_alarms})
    training = _chosen(Request(method, a, b, recipe, front, attributes, start, changes, origins), when)
    several = [r for r in (*a, *b) if len(r.channels) > 1]
    if several and (used := training.front_end.channel(several[0])):
        warn(f"using one channel of {len(several)} recordings ({used} of {several[0].name}); --channel chooses another")
    return training


def _chosen(request: Request, when: str | None) -> Training:
    """Process tables are cleaned before a recipe sees them. A monitor, with names or without, does that itself."""
    if auto.reason_to_monitor(request):
        return auto.choose(replace(request, settings={**request.settings, "when": when} if when else request.settings))
    if "false_alarms" in request.settings and not isinstance(request.method, Recipe):
        raise UsageError(
            "--false-alarms is for a monitor, which learns from normal tables alone; train one with "
            "`jfault train monitor`, and then add names to it with --init"
        )
    if request.init and monitoring.monitor_in(request.init):
        if when:
            raise UsageError("a monitor keeps the --when that it was trained with; leave it out")
        return monitoring.with_names(request, auto.choose)
    given, start = [*request.source, *request.target], request.init and request.init.front_end
    front_end = start or request.front_end or getattr(request.method, "front_end", None)
    if not (given and (isinstance(front_end, Rows) if front_end else all(r.is_table for r in given))):
        if when:
            raise UsageError("--when is for the process tables of a training")
        return auto.choose(request)
    when = when or (start.cleaning.when if isinstance(start, Rows) else None)
    named = request.method if isinstance(request.method, Recipe) else auto.NAMED.get(str(request.method))
    source, theirs = healthy.tidied(request.source, when)
    # Tidying goes by the labels, which an adaptation must not see.
    blind = named and not named.method.uses_target_labels
    target, ours = (request.target, []) if blind else healthy.tidied(request.target, when)
    training = auto.choose(replace(request, source=source, target=target))
    if when and isinstance(fitted := training.front_end, Rows):
        fitted = replace(fitted, cleaning=replace(fitted.cleaning, when=when))
        training = replace(training, recipe=training.recipe(front_end=fitted))
    return replace(training, notes=[*map(monitoring.sentence, (*theirs, *ours)), *training.notes])


def _announced(training: Training, progress: bool) -> Training:
    if progress:
        print(*map(visible, training.describe()), sep="\n", file=sys.stderr)
    return training


def train(
    method: str | Recipe | None = None,
    source: Data | Mapping[str, Data] | None = None,
    target: Data | None = None,
    *,
    seed: int = 0,
    resume: PathLike | None = None,
    progress: bool = True,
    **choices: Unpack[Choices],
) -> Model:
    """Train a model.

    Args:
        method: a `Recipe`, which runs as it stands; the name of one in `jfault.recipes`; ``"ftnn"``, ``"bncnn"``,
            ``"fuzzy"`` or ``"fdat"``, for the best recipe in that paper's situation; ``"monitor"``, for a plant's
            normal operation alone; or None, to choose from the data.
        source: labelled data from elsewhere: a manifest, a folder, or a sequence of paths or Recordings; or a dict
            of several named sources.
        target: data from the machine or plant to be diagnosed, in the same forms.
        seed: the seed of all randomness.
        resume: a folder for checkpoints, from which the same call picks up after an interruption.
        progress: whether to say on standard error what runs and why, and to show a bar on a terminal.
        choices: ``recipe="paper"`` for the method as published; ``front_end``, a name or an instance; ``attributes``,
            descriptions of the faults; ``init``, a Model, its folder or ``"pretrained"``; ``settings``, a dict that
            changes fields of the method; a monitor's ``false_alarms``, such as ``0.01`` or ``"1/week"``; ``when``, the
            condition under which a plant runs, such as ``"load>20"``; and the facts that `jfault.read` takes.
    """
    return _announced(prepare(method, source, target, **choices), progress).run(seed, resume, progress)


def sweep(
    method: str | Recipe | None = None,
    source: Data | Mapping[str, Data] | None = None,
    target: Data | None = None,
    **options: Unpack[_SweepChoices],
) -> Sweep:
    """Train a model for every combination of seeds and numeric settings, from one compilation, on all devices.

    Args:
        grid: values for some numeric settings of the method or of its parts, such as ``{"beta": [0.1, 1, 10]}``.
        seeds: the seeds, or how many, from 0.
        chunk: members on a device at once; by default as many as fit in its memory.
        devices: this host's devices to use; by default all.

    The other arguments are those of `train`. A member that diverges is marked, and the others go on.
    """
    given: PyTree = dict(options)
    members = {name: given.pop(name) for name in SweepOptions.__annotations__ if name in given}
    if method is None or method == "ftnn":  # A swept setting bears on the choice of a recipe, as a fixed one does.
        swept = {name: values[0] for name, values in (members.get("grid") or {}).items() if len(values)}
        given["settings"] = swept | dict(given.get("settings") or {})
    return _announced(prepare(method, source, target, **given), members.get("progress", True)).sweep(**members)
