"""A user's own parts train, sweep, save and load as jfault's do, and every training says what ran."""

import json
import subprocess
import sys
from dataclasses import dataclass

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jfault
from jfault import Domain, Problem, recipes
from jfault.data.designations import lookup
from jfault.datasets import simulated_plant as plant
from jfault.datasets.simulated import bearing
from jfault.errors import StorageError, UsageError
from jfault.frontends.orders import OrderSpectra
from jfault.frontends.windows import Spectrum
from jfault.methods.classifier import Spheres
from jfault.nets import contract

KINDS = ("normal", "inner", "outer")
RNG = np.random.default_rng(0)
Y = np.arange(90) % 3
X = (50 + 3 * np.eye(3, 6)[Y] + RNG.normal(0, 0.5, (90, 6))).astype("f")
PROBLEM = Problem(Domain.of(X, Y), Domain.of(X + 0.3, Y), ("a", "b", "c"))


@jfault.register("test.net")
class Net(nn.Module):
    """Its inputs lie near 50, so it is right only if its running statistics have been trained."""

    classes: int
    drop: float = 0.1
    activation: object = nn.relu

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(not train, momentum=0.8, name="norm")(x)
        features = self.activation(nn.Dense(8, name="hidden")(x))
        dropped = nn.Dropout(self.drop, deterministic=not train)(features)
        return {"features": features, "logits": nn.Dense(self.classes, name="out")(dropped)}


class Numbered(Net):
    depths = {"norm": 1, "hidden": 2, "out": 3}  # noqa: RUF012


ADAPT = recipes.adapt(net=Net, steps=60, batch=16, learning_rate=0.03)
TUNE = recipes.finetune(net=Net, pretrain_steps=50, tune_steps=10, batch=16, learning_rate=0.05)


def machine(number=0, seed=0, kinds=KINDS, **facts):
    facts = {"orders": lookup(6205), "rpm": 1800, "rate": 12000, "seconds": 2} | facts
    return [bearing(kind, machine=number, seed=seed, **facts) for kind in kinds]


@pytest.mark.parametrize("recipe", [ADAPT, TUNE], ids=["adapt", "finetune"])
def test_batch_norm_is_trained_and_the_model_is_saved(recipe, tmp_path):
    model = jfault.fit(recipe, PROBLEM)
    assert (model.predict(X).probabilities.argmax(1) == Y).mean() > 0.95
    np.testing.assert_allclose(model.state.variables["batch_stats"]["norm"]["mean"], X.mean(0), atol=1)
    assert model.history["loss"].shape == (60,) and model.embed(X).shape == (90, 8)
    model.save(tmp_path / "model")
    loaded = jfault.load(tmp_path / "model")
    chex.assert_trees_all_equal((loaded.predict(X), loaded.history), (model.predict(X), model.history))


def test_dropout_is_new_at_each_step():
    same = Domain.of(np.ones((4, 6)) * np.arange(6), 0)

    class Constant(nn.Module):
        classes: int

        @nn.compact
        def __call__(self, x, train):
            return {"features": x, "logits": nn.Dense(2)(nn.Dropout(0.5, deterministic=not train)(x))}

    problem = Problem(same, same.emptied(), ("a", "b"))
    for recipe in (ADAPT, TUNE):
        losses = jfault.fit(recipe(net=Constant, learning_rate=0), problem).history["loss"]
        assert len(np.unique(losses)) == len(losses)


def test_a_users_frozen_batch_norm_uses_and_keeps_its_running_statistics():
    variables = contract.initial(Numbered(3, 0.0), jax.random.key(0), X)
    acts, after = contract.in_training(Numbered(3, 0.0), variables, X, jax.random.key(0), {"norm": jnp.bool(True)})
    chex.assert_trees_all_close((acts, after), (Numbered(3).apply(variables, X, False), variables), rtol=1e-5)
    before = jfault.fit(TUNE(net=Numbered, tune_steps=0), PROBLEM).state.variables
    tuned = jfault.fit(TUNE(net=Numbered, frozen=2), PROBLEM).state.variables
    chex.assert_trees_all_equal(*((v["batch_stats"], v["params"]["hidden"]) for v in (before, tuned)))
    assert not np.array_equal(before["params"]["out"]["kernel"], tuned["params"]["out"]["kernel"])
    with pytest.raises(UsageError, match="no depth for"):
        jfault.fit(TUNE(frozen=1), PROBLEM)


def test_a_users_network_learns_a_further_class():
    first = jfault.train(TUNE(front_end="spectrum"), machine(kinds=KINDS[:2]))
    grown = jfault.train(TUNE(pretrain_steps=0, tune_steps=50, tuning_rate=0.03), target=machine(), init=first)
    assert [grown.diagnose(r).verdict for r in machine(seed=1)] == list(grown.classes) == list(KINDS)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda self, x: {}, "train"),
        (lambda self, x, train: nn.Dense(3)(x), "no dict"),
        (lambda self, x, train: {"logits": nn.Dense(3)(x)}, r"returned \['logits'\]"),
        (lambda self, x, train: {"features": x, "logits": nn.Dense(7)(x)}, "3 classes"),
        (lambda self, x, train: {"features": x.mean(0), "logits": nn.Dense(3)(x)}, "shape"),
        (lambda self, x, train: {"features": x, "logits": nn.Dense(3)(nn.BatchNorm(False)(x))}, "immutable"),
        (
            lambda self, x, train: {"features": x, "logits": nn.Dropout(0.5, deterministic=False)(nn.Dense(3)(x))},
            "PRNG",
        ),
    ],
)
def test_a_broken_contract_is_stated(call, cause):
    broken = type("Broken", (nn.Module,), {"__call__": nn.compact(call)})()
    with pytest.raises(UsageError, match=rf"Broken fails.*{cause}.*__call__\(self, x, train\)"):
        jfault.fit(ADAPT(net=broken), PROBLEM)


def test_coral_equals_its_definition():
    s, t = RNG.normal(size=(2, 9, 4)).astype("f") * [[[1]], [[2]]]
    expected = ((np.cov(s.T) - np.cov(t.T)) ** 2).sum() / (4 * 4**2)
    assert jfault.alignments.Coral()(jnp.asarray(s, "f"), jnp.asarray(t, "f")) == pytest.approx(expected, rel=1e-4)


class Scaled(jfault.alignments.Alignment):
    gain: float = 1.0

    def __call__(self, source, target):
        return self.gain * jnp.mean((source.mean(0) - target.mean(0)) ** 2)


def test_a_setting_of_a_users_alignment_is_swept_and_its_loss_acts():
    far = PROBLEM.replace(target=Domain.of(X + 3))
    sweep = jfault.Training(ADAPT(alignment=Scaled()), far).sweep(grid={"gain": [0, 10]})
    free, aligned = (np.abs(m.embed(X).mean(0) - m.embed(X + 3).mean(0)).mean() for m in (sweep[0], sweep[1]))
    assert aligned < free / 2
    assert sweep[1].info["settings"]["gain"] == 10 and sweep[1].history["alignment/features"][0] > 0


def test_an_alignments_own_parameters_are_trained():
    class Offset(nn.Module):
        @nn.compact
        def __call__(self, source, target):
            return (self.param("offset", nn.initializers.ones, ()) + 0 * source.sum()) ** 2

    history = jfault.fit(ADAPT(alignment=Offset()), PROBLEM).history["alignment/features"]
    assert history[0] == 1 and history[-1] < 0.1


def test_an_optax_optimiser_takes_the_step():
    def moved(**parts):
        one, none = (jfault.fit(ADAPT(steps=steps, **parts), PROBLEM).state.variables["params"] for steps in (1, 0))
        return one["out"]["bias"] - none["out"]["bias"]

    small = moved(optimiser=optax.sgd, learning_rate=0.1)
    np.testing.assert_allclose(moved(optimiser=optax.sgd(0.3)), 3 * small, rtol=1e-4)
    with pytest.raises(UsageError, match="ready-made"):
        jfault.Training(ADAPT(optimiser=optax.sgd(0.3)), PROBLEM).sweep(grid={"learning_rate": [0.1]})


def test_an_unregistered_part_says_how_to_register_it_and_can_then_be_saved(tmp_path):
    model = jfault.fit(ADAPT(net=Net(3, activation=nn.gelu), steps=0), PROBLEM)
    with pytest.raises(StorageError, match=r"jfault\.register\(\"lab\.gelu\"\)"):
        model.save(tmp_path / "model")
    jfault.register("test.gelu")(nn.gelu)
    model.save(tmp_path / "model")
    assert jfault.load(tmp_path / "model").state.net == model.state.net


LAB = """
import flax.linen as nn, jfault

@jfault.register("lab.linear")
class Linear(nn.Module):
    classes: int
    @nn.compact
    def __call__(self, x, train):
        return {"features": x, "logits": nn.Dense(self.classes)(x)}

if __name__ == "__main__":
    from jfault.datasets.simulated import bearing
    from scipy.io import wavfile
    facts = dict(orders=jfault.Orders(3.6, 5.4, 2.4, 0.4), rpm=1800, rate=12000, seconds=2)
    data = [bearing(kind, **facts) for kind in ("normal", "inner")]
    wavfile.write("inner.wav", 12000, data[1].samples)
    jfault.train(jfault.recipes.adapt(net=Linear, steps=100), data).save("model")
"""


def test_the_command_opens_a_users_model_once_it_is_told_what_to_import(tmp_path):
    (tmp_path / "lab.py").write_text(LAB)
    options = {"cwd": tmp_path, "capture_output": True, "text": True}
    subprocess.run([sys.executable, "lab.py"], check=True, **options)
    line = ["diagnose", "inner.wav", "--model", "model", "--json"]
    refused, done = (
        subprocess.run([sys.executable, "-m", "jfault", *first, *line], **options)
        for first in ([], ["--import", "lab"])
    )
    assert refused.returncode == 1 and "jfault --import lab" in refused.stderr
    assert json.loads(done.stdout)[0]["verdict"] == "inner"


def test_diagnosis_goes_through_the_models_own_front_end():
    @dataclass(frozen=True)
    class Doubled(OrderSpectra):
        def __call__(self, recording):
            return np.tile(super().__call__(recording), 2)

    model = jfault.train("fuzzy", target=machine(), front_end=Doubled())
    assert [model.diagnose(r).verdict for r in machine()] == list(KINDS)


def test_changing_a_part_of_a_papers_recipe_changes_its_name():
    assert recipes.ftnn(steps=5, beta=1).name == "ftnn"
    assert recipes.ftnn(alignment=jfault.alignments.Coral()).name == "ftnn-variant"


def unlabelled(recordings):
    return [r.replace(label=None) for r in recordings]


def bare(recordings):
    return [r.replace(rpm=None, orders=None) for r in recordings]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("adapted-landmarks", lambda: {"source": machine(), "target": unlabelled(machine(1))}),
        ("matching", lambda: {"source": bare(machine()), "target": bare(unlabelled(machine(1)))}),
        ("ftnn", lambda: {"source": machine(), "target": unlabelled(machine(1)), "recipe": "paper"}),
        ("landmarks", lambda: {"source": machine(), "target": machine(1)}),
        ("landmarks", lambda: {"target": machine()}),
        ("landmarks", lambda: {"target": machine(), "init": "pretrained"}),
        ("rehearsal", lambda: {"source": bare(machine()), "target": bare(machine(1))}),
        ("nearest-reference", lambda: {"target": bare(machine())}),
        ("nearest-reference", lambda: {"target": [*machine(), machine(size=3)[1].replace(label="large")]}),
        ("rehearsal", lambda: {"source": plant.runs(), "target": plant.runs(mode=1)}),
        ("rehearsal", lambda: {"target": plant.runs()}),
        ("prototypes", lambda: {"source": plant.runs(), "attributes": plant.DESCRIPTIONS}),
    ],
)
def test_with_no_method_the_data_decide_and_the_reason_is_given(name, data):
    training = jfault.prepare(**data())
    what, why, *_ = training.describe()
    assert training.recipe.name == name and what.startswith(f"Recipe {name},") and len(why.split()) > 10


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("recipe", "name"), [("tuned", "prototypes"), ("paper", "fdat")])
def test_a_training_says_and_records_what_really_ran(recipe, name, capsys):
    model = jfault.train("fdat", plant.runs(), attributes=plant.DESCRIPTIONS, recipe=recipe)
    said = capsys.readouterr().err
    assert (model.method, model.recipe_name, model.info["recipe"]) == ("fdat", name, recipe)
    assert f"Recipe {name}," in said and model.info["reason"] in said
    assert ("not the paper's fdat" in said) == (recipe == "tuned")


def test_the_same_classes_under_other_names_give_the_same_model():
    names = {"normal": "normal", "inner": "z", "outer": "a"}
    renamed = [r.replace(label=names[r.label]) for r in machine()]
    recipe = ADAPT(front_end=Spectrum(count=4), steps=5)
    chex.assert_trees_all_equal(*(jfault.train(recipe, source).state for source in (machine(), renamed)))


def test_control_limits_are_not_drawn_on_examples_that_are_no_asinh():
    training = jfault.prepare("bncnn", plant.runs(), front_end="symptoms")
    assert isinstance(training.recipe.method.boundary, Spheres)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["ftnn", "bncnn", "fuzzy", "fdat"])
def test_novelty_is_under_1_inside_the_classes_and_grows_with_the_distance(method):
    settings = {"ftnn": {"steps": 50}, "bncnn": {"pretrain_steps": 100}}.get(method)
    attributes = plant.DESCRIPTIONS if method == "fdat" else None
    model = jfault.train(
        method,
        plant.runs(plant.FAULTS[:5]),
        settings=settings,
        attributes=attributes and {name: attributes[name] for name in plant.FAULTS[:5]},
    )

    def novelty(shift):
        run = plant.run(seed=1)
        run.samples[:] *= 1 + shift
        return np.median(model.predict(model.front_end(run)).novelty)

    assert 0 <= novelty(0) < 1 < novelty(100)
    assert novelty(0.001) < novelty(100)
