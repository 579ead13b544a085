"""Trains and scores every method on every task."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PyTree

from jfault import auto
from jfault.benchmarks import catalogue
from jfault.benchmarks.comparison import Comparison
from jfault.benchmarks.tasks import Task
from jfault.data.recording import NORMAL, UNKNOWN, Recording
from jfault.diagnosis import ALARMS, Diagnosis
from jfault.errors import UsageError, one_of, visible
from jfault.fitting import Request, Training
from jfault.methods.base import Method
from jfault.model import Model
from jfault.recipes import Recipe
from jfault.training.checkpoint import PathLike
from jfault.training.settings import override, settings as settings_of
from jfault.training.sweep import fingerprint
from jfault.workflows.evaluation import tally

DEFAULT = "default"
KEPT_BASELINES = 8
Row = dict[str, PyTree]
Models = Sequence[Model | None]
Inspector = Callable[[Task, str, Models], None]


def _named(methods: Iterable[str | Recipe]) -> dict[str, str | Recipe]:
    """By the names that the results give them. A name that comes again is numbered."""
    found, counts = {}, Counter[str]()
    for method in methods:
        if not isinstance(method, Recipe):
            one_of("method", method, (DEFAULT, *auto.NAMED))
        name = method if isinstance(method, str) else method.name
        counts[name] += 1
        found[name if counts[name] == 1 else f"{name}-{counts[name]}"] = method
    return found


def _config(method: str | Recipe) -> Method:
    return (auto.NAMED[method] if isinstance(method, str) else method).method


def _own(method: str | Recipe, settings: Mapping[str, object] | None) -> dict[str, object]:
    """Those of the settings that it has. The default has none here, as it stands for what a user gets."""
    known = {} if method == DEFAULT else settings_of(_config(method))
    used = {name for name, s in known.items() if s.field.name not in getattr(s.owner, "unused", ())}
    return {name: value for name, value in (settings or {}).items() if name in used}


def training(task: Task, method: str | Recipe, settings: Mapping[str, object] | None = None) -> Training:
    """What the benchmark trains. A paper's name is the paper's recipe, and ``cnn`` gets no target at all."""
    paper = isinstance(method, str) and method != DEFAULT and auto.NAMED[method].published
    target = [recording.replace(label=None, onset=None) for recording in task.target]
    request = Request(None if method == DEFAULT else method, task.source, target, "paper" if paper else "tuned")
    chosen = auto.choose(replace(request, settings=_own(method, settings), origins=task.origins))
    if chosen.recipe.name == "cnn" and (plain := chosen.without_transfer()):
        return replace(plain, recipe=replace(plain.recipe, name="cnn"))
    return chosen


def _is_alert(diagnosis: Diagnosis) -> bool:
    """Whether the verdict itself is an alarm. A machine that is labelled healthy may still shake too much."""
    return any(each["kind"] == diagnosis.verdict and each["status"] in ALARMS for each in diagnosis.findings)


def _outcome(model: Model, recording: Recording, probabilities: np.ndarray, novel: bool) -> Row:
    """``right`` is 0 or 1, or for a table a share of its rows. For a novel class ``unknown`` is right too."""
    found = tally(model, recording)
    verdicts = sum(map(Counter, found.confusion.values()), Counter[str]())
    likeliest = np.array([name.casefold() for name in model.classes])[probabilities.argmax(1)]
    part = model.front_end.labelled_part(recording)
    labels = [str(label).casefold() for label in part.labels(len(likeliest))]
    false_alarm = found.false_alarms if NORMAL in model.classes else None
    return {
        "verdict": verdicts.most_common(1)[0][0],
        "right": found.accuracy + novel * found.share(UNKNOWN),
        "false_alarm": false_alarm,
        "false_alert": false_alarm and false_alarm * _is_alert(model.diagnose(part)),
        "windows": len(likeliest),
        "windows_right": int((likeliest == labels).sum()),
    }


@dataclass
class _Runner:
    """Methods that differ only in their use of the target share one baseline, as do tasks with one source."""

    seeds: Sequence[int]
    methods: Sequence[Method]
    resume: Path | None
    progress: bool
    inspect: Inspector | None
    baselines: dict[str, list[Model | None]] = field(default_factory=dict)
    outcomes: dict[tuple[str, Task], list[list[Row]]] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)

    def _key(self, training: Training, more: Sequence[Recording] = ()) -> str:
        recipe = training.recipe
        leaves, layout = jax.tree.flatten((training.prepared, [recording.samples for recording in more]))
        facts = [(r.name, r.label, r.onset, r.rate, r.rpm, r.orders) for r in more]
        return fingerprint((layout, recipe.front_end, recipe.judge, self.seeds, facts), leaves)

    def _scored(self, task: Task, training: Training, models: Models) -> list[list[Row]]:
        """For each seed, an outcome for each recording. They are empty where the training diverged."""
        front_end = training.front_end
        examples = [np.asarray(front_end(front_end.labelled_part(r))) for r in task.scored]
        joined, ends = np.concatenate(examples), np.cumsum([len(x) for x in examples])

        def outcomes(model: Model) -> list[Row]:
            each = zip(task.scored, np.split(model.predict(joined)[0], ends[:-1]), strict=True)
            return [_outcome(model, r, probabilities, task.is_novel(r)) for r, probabilities in each]

        return [outcomes(model) if model else [{}] * len(examples) for model in models]

    def _baseline(self, task: Task, training: Training) -> tuple[Models, list[list[Row]]]:
        key = self._key(training)
        if key not in self.baselines:
            self.baselines = dict(list(self.baselines.items())[-KEPT_BASELINES:])
            self.baselines[key] = training.run_seeds(self.seeds, self.resume, self.progress)
        if (key, task) not in self.outcomes:
            self.outcomes[key, task] = self._scored(task, training, self.baselines[key])
        return self.baselines[key], self.outcomes[key, task]

    def _rows(self, task: Task, name: str, training: Training) -> list[Row]:
        if len(training.problem.target.x):
            models: Models = training.run_seeds(self.seeds, self.resume, self.progress, self.methods)
            own, plain = self._scored(task, training, models), training.without_transfer()
            without = self._baseline(task, plain)[1] if plain else [[{}] * len(task.scored)] * len(own)
        else:
            models, own = self._baseline(task, training)
            without = own
        if self.inspect:
            self.inspect(task, name, models)
        return [
            {"seed": seed, "recipe": training.recipe.name, "recording": r.name, "label": r.label}
            | {
                "novel": task.is_novel(r),
                **outcome,
            }
            | {f"{figure}_without": other.get(figure) for figure in ("right", "windows_right")}
            for seed, outcomes, others in zip(self.seeds, own, without, strict=True)
            for r, outcome, other in zip(task.scored, outcomes, others, strict=True)
        ]

    def rows(self, task: Task, name: str, training: Training) -> list[Row]:
        """One for each seed and recording, from an interrupted run if that got so far."""
        self.outcomes = {key: found for key, found in self.outcomes.items() if key[1] is task}
        if not self.resume:
            return self._rows(task, name, training)
        path = self.resume / f"scores-{self._key(training, task.scored)}.json"
        self.files.append(path)
        if not path.exists():
            text = json.dumps(self._rows(task, name, training))
            self.resume.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".part").write_text(text, encoding="utf-8")
            path.with_suffix(".part").replace(path)
        return json.loads(path.read_text(encoding="utf-8"))

    def tidy(self) -> None:
        for path in self.files:
            path.unlink(missing_ok=True)
        if self.resume:
            with suppress(OSError):  # It stays if it holds anything else.
                self.resume.rmdir()


def benchmark(
    tasks: str | Task | Iterable[str | Task],
    methods: str | Recipe | Iterable[str | Recipe] = DEFAULT,
    *,
    seeds: int | Sequence[int] = 3,
    settings: Mapping[str, object] | None = None,
    resume: PathLike | None = None,
    simulated: bool = False,
    progress: bool = True,
    inspect: Inspector | None = None,
) -> Comparison:
    """Train every method on every task, and score its verdicts beside those of the same method without the target.

    Args:
        tasks: names, prefixes or patterns, as `jfault.benchmarks.names` takes them; or a `Task` of your own data.
        methods: recipes; the names of those in `jfault.recipes`; or ``"default"``, for what `jfault.train` chooses.
        seeds: the seeds, or how many, from 0. They train together, as in a sweep.
        settings: for every method that has them, such as ``{"steps": 300}``. They leave ``"default"`` as it is.
        resume: a folder from which the same call picks up after an interruption. It is cleared at the end.
        simulated: whether named tasks get simulated stand-ins for their data, with no download.
        progress: whether to say on standard error what is running.
        inspect: called after each training with the task, the method's name and each seed's model, or None where it
            diverged. Use it to plot or to save them. It is not called again for what an interrupted run finished.
    """
    wanted = [tasks] if isinstance(tasks, str | Task) else list(tasks)
    chosen = list(dict.fromkeys(t for w in wanted for t in ([w] if isinstance(w, Task) else catalogue.names(w))))
    named = _named([methods] if isinstance(methods, str | Recipe) else methods)
    configs = [override(_config(method), _own(method, settings)) for method in named.values() if method != DEFAULT]
    seeds = list(range(seeds) if isinstance(seeds, int) else seeds)
    runner = _Runner(seeds, configs, Path(resume) if resume else None, progress, inspect)
    if not (chosen and named and runner.seeds):
        raise UsageError("a benchmark needs at least one task, one method and one seed")
    if len({task if isinstance(task, str) else task.name for task in chosen}) < len(chosen):
        raise UsageError("two of the tasks have the same name")
    if unused := (settings or {}).keys() - {name for method in named.values() for name in _own(method, settings)}:
        raise UsageError(f"none of the methods has the setting {', '.join(sorted(unused))}")
    for task in chosen:
        if isinstance(task, Task):
            task.check()
    rows = []
    for given in chosen:
        task = catalogue.task(given, simulated) if isinstance(given, str) else given
        for name, method in named.items():
            if progress:
                print(visible(f"{task.name}: {name}"), file=sys.stderr)
            found = runner.rows(task, name, training(task, method, settings))
            rows += [{"task": task.name, "method": name} | row for row in found]
    runner.tidy()
    return Comparison.of(rows)
