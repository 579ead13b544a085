from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from baselines.adapters import Skada
from flax import linen as nn

import jfault
from jfault import Orders, Recipe, Recording, alignments, benchmarks
from jfault.benchmarks import Comparison, Task, running
from jfault.data import splits
from jfault.datasets.simulated import bearing
from jfault.errors import InputError, UsageError
from jfault.frontends.windows import Spectrum

ROOT = Path(__file__).parents[1]
KINDS = ("normal", "inner", "outer")
NEAREST = Recipe("nearest", Skada(), Spectrum(count=4))


def rig(seed, kinds=KINDS):
    facts = {"orders": Orders(3.585, 5.415, 2.357, 0.3983), "rpm": 1800 - seed, "rate": 12000, "seconds": 1}
    return [bearing(kind, seed=seed + i, machine=KINDS.index(kind), **facts) for i, kind in enumerate(kinds)]


TASK = Task.of("mine/a-b", rig(0), rig(10))


def test_a_prefix_is_a_family_and_variants_have_their_own():
    assert len(benchmarks.names("speed/adi")) == 6
    assert benchmarks.names("speed/adi/1800-3000") == ["speed/adi/1800-3000"]
    assert benchmarks.names("load/cwru/1-3") == ["load/cwru/1-3"]
    assert len(benchmarks.names("healthy/speed")) == 18
    with pytest.raises(UsageError, match="speed/uestc"):
        benchmarks.names("sped")


def test_the_variants_change_the_right_side():
    def labels(variant):
        task = benchmarks.task(f"{variant}/speed/uestc/800-1400", simulated=True)
        return [{r.label for r in part} for part in (task.source, task.target)]

    every = {*KINDS, "ball"}
    assert labels("healthy") == [every, {"normal"}]
    assert labels("partial-outer") == [every, {"normal", "outer"}]
    assert labels("open-outer") == [every - {"outer"}, every]


def test_a_split_that_leaks_is_refused():
    whole = rig(0)
    first, second = splits.by_time(whole, 0.5)
    Task.of("sound", first, second).check()
    Task.of("sound", rig(10), first, second).check()
    overlapping = [r.cut(5801, len(r)) for r in whole]
    disguised = [r.replace(samples=9.81 * r.samples + 3, name="other") for r in overlapping]
    for parts in ((first, overlapping), (first, rig(10), disguised), (rig(10), first, overlapping)):
        with pytest.raises(InputError, match="leaks"):
            jfault.benchmark(Task.of("leaky", *parts), NEAREST)


def test_tones_and_clipping_are_no_leak():
    time = np.arange(12000) / 12000
    for shape in (np.sin, lambda phase: np.sign(np.sin(phase))):
        Task.of(
            "tones", *([Recording(shape(2 * np.pi * hertz * time), 12000, label="a")] for hertz in (50, 51))
        ).check()


class Tiny(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, x, train):
        features = nn.BatchNorm(not train, momentum=0.9)(x)
        return {"features": features, "logits": nn.Dense(self.classes, kernel_init=nn.initializers.zeros)(features)}


def test_networks_train_together_beside_one_baseline_with_several_sources():
    task, seen = Task.of("mine/two", {"a": rig(0), "b": rig(20, KINDS[:2])}, rig(10)), {}
    recipe = jfault.recipes.adabn(net=Tiny, front_end=Spectrum(count=4), batch=8, learning_rate=0.02)
    results = jfault.benchmark(task, recipe, seeds=2, settings={"steps": 60}, inspect=lambda _, *a: seen.update([a]))
    assert results.frame[["method", "seed", "accuracy", "window_accuracy"]].values.tolist() == [
        ["adabn", seed, 1, 1] for seed in (0, 1)
    ]
    assert (results.frame["gain"] == 1 - results.frame["no_adaptation"]).all()
    assert [len(model.history["loss"]) for model in seen["adabn"]] == [60, 60]
    assert seen["adabn"][0].info["notes"] == ["Sources: a (3 recordings), b (2 recordings)"]


def test_alignments_share_one_program_and_each_trains_as_it_would_alone(monkeypatch):
    def shift(source, target):
        return ((source.mean(0) - target.mean(0)) ** 2).sum()

    each = [alignments.Coral(), alignments.DANN(hidden=4), shift, alignments.DANN(ramp=1.0, hidden=4)]
    recipes = [jfault.recipes.adapt(net=Tiny, alignment=one, front_end=Spectrum(count=4), steps=12) for one in each]
    programs, found, sweep = set(), [], jfault.fitting.engine.sweep

    def noted(stages, method, *arguments, **options):
        programs.add(jax.tree.structure(method))
        return sweep(stages, method, *arguments, **options)

    monkeypatch.setattr(jfault.fitting.engine, "sweep", noted)
    jfault.benchmark(TASK, recipes, seeds=1, inspect=lambda task, name, models: found.extend(models))
    assert len(programs) == (2 if jax.default_backend() == "cpu" else 5)  # One is the baseline's.
    for recipe, model in zip(recipes[1:], found[1:], strict=True):
        alone = running.training(TASK, recipe).run()
        assert model.info == alone.info
        chex.assert_trees_all_close((model.history, model.state), (alone.history, alone.state), rtol=1e-3, atol=1e-4)


def test_no_method_gets_the_labels_and_a_papers_name_is_the_paper():
    assert (running.training(TASK, jfault.recipes.finetune).problem.target.y == -1).all()
    assert [running.training(TASK, name).recipe.name for name in ("ftnn", "default")] == ["ftnn", "matching"]
    assert not len(running.training(TASK, "cnn").problem.target.x)


def test_a_novel_class_is_wrong_unless_it_is_unknown():
    (row,) = jfault.benchmark(TASK.open_set("open", {"outer"}), NEAREST, seeds=1).frame.to_dict("records")
    assert (row["accuracy"], row["known_accuracy"], row["novel_accuracy"]) == (pytest.approx(2 / 3), 1, 0)


def test_an_interrupted_run_resumes(tmp_path):
    tasks, trained = [TASK, TASK.partial("mine/healthy", {"normal"})], []

    def note(task, method, models):
        trained.append(task.name)
        if len(trained) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        jfault.benchmark(tasks, NEAREST, resume=tmp_path / "run", inspect=note)
    resumed = jfault.benchmark(tasks, NEAREST, resume=tmp_path / "run", inspect=note)
    assert trained == ["mine/a-b", "mine/healthy", "mine/healthy"]
    assert resumed.frame.equals(jfault.benchmark(tasks, NEAREST).frame)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"methods": "dan2"}, "no method"),
        ({"settings": {"stepz": 3}}, "stepz"),
        ({"seeds": 0}, "one seed"),
        ({"tasks": Task.of("blind", rig(0), [r.replace(label=None) for r in rig(10)])}, "has a label"),
    ],
)
def test_a_wrong_use_is_named_before_any_training(arguments, cause):
    with pytest.raises(InputError, match=cause):
        jfault.benchmark(**{"tasks": TASK, "methods": "dan"} | arguments)


def test_the_interval_the_table_and_the_chart():
    row = {"task": "t/a_b", "recipe": "r", "label": "x", "novel": False, "windows": 1, "windows_right": 1}
    rows = [
        row | {"method": method, "seed": seed, "right": i < right, "right_without": i < 100}
        for method, right in (("good", 300), ("5%", 100))
        for seed in range(2)
        for i in range(400)
    ]
    results = Comparison.of([*rows, row | {"method": "diverged", "seed": 0}])
    good = results.summary("family").loc["t", "good"]
    # Half of the recordings gain 1, so the normal interval is 0.5 +- 1.96 x 0.5 / sqrt(400).
    assert good[["gain", "gain_low", "gain_high"]].tolist() == pytest.approx([0.5, 0.451, 0.549], abs=0.005)
    assert results.frame["diverged"].tolist() == [False] * 4 + [True]
    for line in (r"t/a\_b", r"good & \textbf{75.0} $\pm$ 0.0 \\", r"5\% & 25.0 $\pm$ 0.0 \\", r"diverged & -- \\"):
        assert line in results.to_latex()
    assert results.plot().axes[0].lines[1].get_xdata()[:2].tolist() == [75, 25]
