import json

import ftnn_cwru
import jax
import numpy as np
import pytest
from baselines.spectral import Tca

import jfault
from jfault import Orders
from jfault.datasets.simulated import bearing
from jfault.errors import DivergenceError, InputError
from jfault.frontends.windows import Raw, Spectrum
from jfault.methods.adapt import Carry
from jfault.methods.base import Domain, Problem

KINDS = ("normal", "inner", "outer", "ball")
PAPER = jfault.recipes.ftnn.method
QUICK = {"front_end": Spectrum(count=16), "settings": {"steps": 200}}


def machine(kinds=KINDS, rpm=1800, seed=0, **more):
    orders = Orders(3.585, 5.415, 2.357, 0.3983)
    facts = {"orders": orders, "rpm": rpm, "rate": 12000, "seconds": 2}
    return [bearing(kind, seed=seed + i, **facts, **more) for i, kind in enumerate(kinds)]


@pytest.fixture(scope="module")
def source():
    """Classes that differ in their resonances, as seeded faults on a rig do."""
    return [machine([kind], machine=i)[0] for i, kind in enumerate(KINDS)]


def target(kinds=KINDS):
    return [machine([kind], 1700, 10 + i, machine=KINDS.index(kind))[0] for i, kind in enumerate(kinds)]


@pytest.fixture(scope="module")
def model(source):
    return jfault.train("ftnn", source, target(), **QUICK)


def test_the_target_is_diagnosed(model):
    assert [model.diagnose(r).verdict for r in target()] == list(KINDS)


def test_target_labels_do_not_reach_the_weights(source, model):
    for labels in ([None] * 4, KINDS[::-1]):
        relabelled = [r.replace(label=label) for r, label in zip(target(), labels, strict=True)]
        other = jfault.train("ftnn", source, relabelled, **QUICK)
        jax.tree.map(np.testing.assert_array_equal, other.state, model.state)


@pytest.mark.parametrize("kinds", [["normal"] * 4, ["normal", "inner"] * 2])
def test_a_target_that_lacks_classes_gets_no_invented_faults(source, kinds):
    adapted = jfault.train("ftnn", source, target(kinds), **QUICK)
    for recording in target(kinds):
        predicted = adapted.predict(adapted.front_end(recording)).probabilities.argmax(1)
        assert {adapted.classes[i] for i in predicted} == {recording.label}


def test_a_fault_that_no_class_covers_is_unknown_even_if_it_was_in_the_target(model, source):
    (new,) = machine(["cage"], machine=9)
    assert model.diagnose(new).verdict == "unknown"
    adapted = jfault.train("ftnn", source, [*target(KINDS[:3]), new], **QUICK)
    assert [adapted.diagnose(r).verdict for r in (*target(KINDS[:3]), new)] == [*KINDS[:3], "unknown"]


def test_one_window_alone_and_in_a_batch(model):
    x = np.concatenate([model.front_end(r) for r in target()] * 5)
    np.testing.assert_allclose(
        model.predict(x[300:301]).probabilities[0], model.predict(x).probabilities[300], atol=1e-6
    )


def test_a_saved_model_gives_the_same_answer_and_can_be_trained_on(model, source, tmp_path):
    model.save(tmp_path / "model")
    recording = target()[1]
    assert jfault.load(tmp_path / "model").diagnose(recording) == model.diagnose(recording)
    resumed = jfault.train("ftnn", source, target(), init=tmp_path / "model", settings={"steps": 1, "learning_rate": 0})
    assert resumed.diagnose(recording).probabilities == pytest.approx(model.diagnose(recording).probabilities, abs=1e-6)


def rate_of(model):
    return model.info["settings"]["learning_rate"]


def test_a_diverging_rate_stops_the_training_and_marks_one_member(source):
    with pytest.raises(DivergenceError, match=r"step \d+"):
        jfault.train(
            "ftnn", source, target(), front_end=QUICK["front_end"], settings={"steps": 200, "learning_rate": 10}
        )
    sweep = jfault.sweep("ftnn", source, target(), grid={"learning_rate": [10, 1e-3, 1e-9]}, chunk=1, **QUICK)
    assert list(sweep.diverged_at > 0) == [True, False, False]
    assert rate_of(sweep.best()) == 1e-3
    assert rate_of(sweep.best(lambda model: model.history["loss"][-1])) == 1e-9

    # Two seeds of each rate. One lucky seed does not win, and nor does a rate at which a seed diverged.
    twice = jax.tree.map(lambda leaf: leaf.repeat(2, 0), (sweep.results[0], sweep.history))
    members = [{"learning_rate": rate, "seed": seed} for rate in (3.0, 2.0, 1.0) for seed in (0, 1)]
    scores = np.array([1, 1, 0.9, 0.1, 0.5, 0.7])
    made = jfault.Sweep(members, (twice[0], scores), twice[1], np.array([0, 5, 0, 0, 0, 0]), sweep.training)
    best = made.best(lambda model: scores[members.index({"learning_rate": rate_of(model), "seed": model.info["seed"]})])
    assert (rate_of(best), best.info["seed"]) == (1.0, 0)


def numbered(sources, targets):
    x, y = np.arange(sources + targets, dtype="float32")[:, None], np.arange(sources + targets, dtype="int32") % 2
    return Problem(*(Domain(x[part], y[part], y[part]) for part in (slice(sources), slice(sources, None))), ("a", "b"))


def test_unequal_domains_use_every_window_over_time():
    draws = jax.jit(jax.vmap(PAPER.draw, (0, None)))
    x = draws(jax.random.split(jax.random.key(0), 300), numbered(1044, 13))[0][..., 0]
    assert set(np.unique(x[:, :64])) == set(range(1044))
    assert set(np.unique(x[:, 64:])) == set(range(1044, 1057))


def test_a_batch_comes_from_one_source_and_each_source_as_often():
    problem = numbered(100, 10).replace(origins=np.arange(2, dtype="int32"))
    problem = problem.replace(source=problem.source.replace(group=(np.arange(100) >= 90).astype("int32")))
    x = jax.jit(jax.vmap(PAPER.draw, (0, None)))(jax.random.split(jax.random.key(0), 300), problem)[0][:, :64, 0]
    small = np.asarray(x >= 90).mean(1)
    assert set(small) == {0, 1}
    assert small.mean() == pytest.approx(0.5, abs=0.1)


def test_the_loss_is_the_papers():
    from scipy.special import log_softmax
    from test_mmd import reference

    rng = np.random.default_rng(0)
    acts = {name: rng.normal(size=(16, 3)).astype("float32") for name in (*PAPER.layers, "logits")}
    acts["C1"][8:] += 3
    labels = np.arange(8, dtype="int32") % 3
    paired = {name: a.reshape(2, 2, 4, 3).swapaxes(1, 2).reshape(2, 8, 3) for name, a in acts.items()}
    gaps = np.array([reference(*paired[name], "linear") for name in PAPER.layers])
    logs = log_softmax(acts["logits"], axis=1)
    kappa = 1 - gaps.clip(0) / gaps.clip(0).sum()
    expected = -logs[np.arange(8), labels].mean() - 0.01 * logs[8:].max(1).mean() + 5 * kappa @ gaps
    metrics, _ = jax.jit(PAPER.loss)(acts, labels, labels, Carry({}, {}, {}, np.zeros(0), None), 0.0, None)
    assert metrics["loss"] == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose([metrics[f"mmd/{name}"] for name in PAPER.layers], gaps, atol=1e-5)
    np.testing.assert_allclose([metrics[f"kappa/{name}"] for name in PAPER.layers], kappa, atol=1e-5)


def test_tca_brings_the_means_together_and_keeps_the_classes():
    rng = np.random.default_rng(0)
    y = np.arange(60, dtype="int32") % 2
    source, shifted = rng.normal(size=(2, 60, 5)) * 0.2 + np.outer(y - 0.5, [2, 0, 0, 0, 0])
    source, shifted = source - [0, 3, 0, 0, 0], shifted + np.array([0, 3, 0, 0, 0])
    model = jfault.fit(
        Tca(dimensions=1, regulariser=0.01), Problem(Domain(source, y, y), Domain(shifted, y, y), ("a", "b"))
    )
    assert (model.predict(shifted).verdicts == y).all()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"gamma": 1}, "no setting"),
        ({"learning_rate": "abc"}, "a number"),
        ({"steps": 1.5}, "whole number"),
        ({"batch": 0}, "from 1"),
        ({"net": "x"}, "from Python"),
        ({"batch": 33}, "even"),
        ({"layers": "F9"}, "no activation"),
        ({"estimator": "best"}, "no estimator"),
    ],
)
def test_bad_settings_name_the_cause(source, settings, cause):
    with pytest.raises(InputError, match=cause):
        jfault.train("ftnn", source, target(), front_end=Raw(count=2), recipe="paper", settings=settings)


@pytest.mark.slow
def test_the_experiment_writes_its_table_and_plots(tmp_path, monkeypatch):
    monkeypatch.setattr(ftnn_cwru, "WINDOWS_PER_CLASS", 8)
    methods = ["tca", "dafd", "ftnn", "in-domain"]
    ftnn_cwru.main(["--simulated", "--steps", "2", "--out", str(tmp_path), *(f"--method={m}" for m in methods)])
    results = json.loads((tmp_path / "results.json").read_text())
    rows = {row["method"]: row for row in results["rows"]}
    assert results["simulated"]
    assert list(rows) == methods
    assert rows["ftnn"]["transfer_ratio"] == pytest.approx(
        rows["ftnn"]["accuracy"][0] / rows["in-domain"]["accuracy"][0]
    )
    assert {p.name for p in tmp_path.iterdir()} == {
        "results.json",
        *(f"load4-0-2-{plot}.png" for plot in ("tsne", "confusion", "history-ftnn")),
    }


@pytest.mark.slow
def test_the_experiment_sweeps(tmp_path, monkeypatch):
    monkeypatch.setattr(ftnn_cwru, "WINDOWS_PER_CLASS", 8)
    monkeypatch.setattr(ftnn_cwru, "GRID", {"alpha": (0, 0.01), "beta": (5,)})
    ftnn_cwru.main(["--simulated", "--sweep", "--steps", "2", "--out", str(tmp_path)])
    results = json.loads((tmp_path / "results.json").read_text())
    maps, (chosen, oracle) = results["sweep"]["load4/0-2"], results["rows"]
    assert chosen["accuracy"] == maps["accuracy"][np.argmax(maps["score"])]
    assert oracle["accuracy"] == max(maps["accuracy"])
    assert (tmp_path / "load4-0-2-sweep.png").exists()


def test_the_tuned_recipe_adapts_between_real_loads(real_data, tmp_path):
    ftnn_cwru.main(["--task", "load10/0-2", "--method", "ftnn-tuned", "--out", str(tmp_path)])
    assert json.loads((tmp_path / "results.json").read_text())["rows"][0]["accuracy"][0] >= 0.99
