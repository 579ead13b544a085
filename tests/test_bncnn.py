"""Transfer BN-CNN from recordings to verdicts."""

import json

import bncnn_scores
import bncnn_tasks
import bncnn_tep
import jax
import numpy as np
import pytest

import jfault
from jfault import Orders
from jfault.datasets import simulated, simulated_plant as plant, tep
from jfault.errors import InputError
from jfault.methods.classifier import Classifier, Spheres
from jfault.nets.bncnn import BNCNN
from jfault.training.sweep import sweep

QUICK = {"pretrain_steps": 100, "tune_steps": 150, "relabel_steps": 100}
KNOWN = ("normal", "feed_surge", "hot_feed", "coolant_swings", "coolant_loss")


def first_rows(labels, mode):
    return [r.cut(0, 134) if r.onset else r for r in plant.runs(labels, mode=mode)]


@pytest.fixture(scope="module")
def training():
    """The target has early rows of three faults, and an unlabelled run of the fourth."""
    unlabelled = plant.run(KNOWN[-1], mode=1).replace(label=None, onset=None)
    return jfault.prepare("bncnn", plant.runs(KNOWN), [*first_rows(KNOWN[:-1], 1), unlabelled], settings=QUICK)


@pytest.fixture(scope="module")
def model(training):
    return training.run()


@pytest.mark.parametrize("label", KNOWN)
def test_new_runs_of_the_target_get_their_class_even_one_with_no_label_there(model, label):
    found = model.diagnose(plant.run(label, mode=1, seed=1))
    assert found.verdict == label
    assert np.mean(np.array(found.rows[:100]) == "normal") > 0.95
    assert np.mean(np.array(found.rows[100:]) == label) > 0.9
    assert label == "normal" or 100 <= found.evidence["onset"] <= 108


@pytest.mark.parametrize(("label", "variable"), [("warm_coolant", "coolant_temperature"), ("leak", "outlet")])
def test_a_fault_that_no_class_covers_is_unknown(model, label, variable):
    found = model.diagnose(plant.run(label, mode=1, seed=1, size=2))
    assert found.verdict == "unknown" and found.evidence["variables"][0]["name"].startswith(variable)


def test_one_wild_value_is_no_fault(model):
    run = plant.run(mode=1, seed=2)
    run.samples[150, 0] = 0
    assert model.diagnose(run).verdict == "normal"


def test_a_baseline_takes_the_model_to_a_third_mode(model):
    baseline = [plant.run(mode=2)]
    assert [model.diagnose(r, baseline=baseline).verdict for r in plant.runs(KNOWN, mode=2, seed=1)] == list(KNOWN)


def test_a_row_gets_the_same_probabilities_alone(model):
    x = model.front_end(plant.run("hot_feed", mode=1, seed=1))
    np.testing.assert_allclose(model.predict(x[101:102])[0][0], model.predict(x)[0][101], atol=1e-6)


@pytest.mark.slow
def test_a_saved_model_learns_a_new_class_and_keeps_the_old(model, tmp_path):
    model.save(tmp_path / "model")
    target = [plant.run(label, mode=1) for label in ("normal", "hot_feed", "leak")]
    tuned = jfault.train("bncnn", target=target, init=tmp_path / "model")
    assert tuned.classes == (*model.classes, "leak")
    assert [tuned.diagnose(r).verdict for r in plant.runs(tuned.classes, mode=1, seed=1)] == list(tuned.classes)


def test_normal_operation_alone_leaves_a_saved_network_untrained(model):
    training = jfault.prepare("bncnn", target=[plant.run(mode=2)], init=model)
    method, problem = training.prepared
    assert problem.classes == model.classes and not any(stage.steps(method) for stage in method.stages)
    assert training.front_end.centre[0] == pytest.approx(81, abs=1)


def test_the_stages_and_the_baseline_follow_the_data(training):
    def stages(training):
        method, _ = training.prepared
        return [bool(stage.steps(method)) for stage in method.stages]

    source, target = plant.runs(KNOWN), first_rows(KNOWN, 1)
    assert stages(training) == [True, True, True]
    assert training.without_transfer().recipe.name == "rehearsal-target-only"
    healthy = jfault.prepare("bncnn", source, target[:1])
    assert healthy.without_transfer().recipe.name == "rehearsal-source-only"
    for alone, expected in (({"source": source}, [True, False, False]), ({"target": target}, [False, True, False])):
        prepared = jfault.prepare("bncnn", **alone)
        assert stages(prepared) == expected and prepared.without_transfer() is None
    with pytest.warns(UserWarning, match="no rows marked normal"):
        jfault.prepare("bncnn", source, [r.cut(100, 134) for r in target[1:]])


@pytest.mark.parametrize("method", [None, "ftnn"])
def test_the_normal_operation_of_an_unlabelled_mode_is_found(method):
    source, target, later = (tep.mode(mode, [0, 1, 4, 7], [run]) for mode, run in ((1, 0), (3, 0), (3, 1)))
    given = target if method else [r.replace(label=None, onset=None) for r in target]
    with pytest.warns(UserWarning, match="950 calm rows"):
        model = jfault.train(method, source, given, settings=QUICK)
    score = jfault.evaluate(model, later)
    assert score.false_alarms < 0.05 and score.accuracy > 0.85


def test_a_fault_late_in_the_only_unlabelled_table_is_not_taken_for_normal():
    target = plant.run("leak", mode=1, rows=900, onset=700).replace(label=None, onset=None)
    with pytest.warns(UserWarning, match="700 calm rows"):
        jfault.prepare(None, plant.runs(KNOWN), [target])


def test_an_unlabelled_mode_with_no_normal_operation_is_refused():
    target = [r.cut(200, 500).replace(label=None, onset=None) for r in tep.mode(3, [1, 4, 7], [0])]
    with pytest.raises(InputError, match="add a table of that, with the label normal"):
        jfault.prepare(None, tep.mode(1, [0, 1, 4, 7], [0]), target)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "nothing to train on"),
        ({"target": [plant.run()]}, "two or more classes.*only normal"),
        ({"source": [plant.run().replace(label=None)]}, "every source recording needs a label"),
    ],
)
def test_data_that_cannot_be_trained_on_names_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        jfault.prepare("bncnn", **data)


def test_frozen_layers_and_their_statistics_stay_bit_for_bit():
    config, problem = jfault.prepare("bncnn", plant.runs(KNOWN), first_rows(KNOWN, 1), recipe="paper").prepared
    shapes = jax.eval_shape(config.net.init, jax.random.key(0), problem.source.x[:1])
    rng = np.random.default_rng(0)
    start = jax.tree.map(lambda leaf: rng.uniform(0.1, 0.3, leaf.shape).astype("f"), shapes)
    config = config.replace(pretrain_steps=0, tune_steps=5, weight_decay=1.0)
    problem = problem.replace(init=Classifier(config.net, start, Spheres()))
    members = sweep(config.stages, config, problem, grid={"frozen": range(13)}, chunk=13)
    for frozen in range(13):
        for kind, layers in members[frozen].variables.items():
            for name, layer in layers.items():
                same = [layer[part].tobytes() == start[kind][name][part].tobytes() for part in layer]
                assert same == [BNCNN.depths[name] <= frozen] * len(same), (frozen, kind, name)


def bearing(label, machine, seed):
    orders = Orders(3.585, 5.415, 2.357, 0.3983)
    return simulated.bearing(label, orders=orders, rpm=1800, rate=12000, seconds=2, seed=seed, machine=machine)


@pytest.mark.slow
def test_vibration_with_no_label_for_one_class():
    labels = ("normal", "inner", "outer")
    unlabelled = [bearing(label, 1, 1).replace(label=None) for label in labels]
    target = [bearing(label, 1, 0) for label in labels[:2]] + unlabelled
    model = jfault.train("bncnn", [bearing(label, 0, 0) for label in labels], target, settings=QUICK | {"batch": 16})
    assert model.front_end.name == "spectrum"
    assert [model.diagnose(bearing(label, 1, 2)).verdict for label in labels] == list(labels)
    whistle = bearing("normal", 1, 2)
    sweeping = np.sin(2 * np.pi * np.cumsum(5000 + 300 * np.sin(np.arange(len(whistle)) / 100)) / 12000)
    assert (
        model.diagnose(whistle.replace(samples=whistle.signal() + 5 * whistle.signal().std() * sweeping)).verdict
        == "unknown"
    )


def test_no_task_sees_its_test_rows():
    shipped = tep.MODE_FILES / "mode1.npz"
    plan, source_test, test = bncnn_tasks.paper(shipped, (1, 6), 0)
    assert np.abs(source_test.x.mean(0) - plan.problem.source.x.mean(0)).mean() < 0.2
    assert np.bincount(plan.problem.target.y).tolist() == np.bincount(test.y).tolist() == [34, 34]
    assert np.bincount(plan.problem.source.y).tolist() == [272, 99]
    assert not {row.tobytes() for row in test.x} & {row.tobytes() for row in plan.problem.target.x}
    runs = bncnn_tasks.OtherRuns(shipped, (1, 6), 1)
    assert not {r.name for r in runs.train} & {r.name for r in runs.others}
    few, early = runs.training("other-run/5", 0).problem.target, runs.training("first-rows/34", 0).problem.target
    assert np.bincount(few.y[few.y >= 0]).tolist() == [820, 5, 5] and not few.x[few.y < 0].any()
    np.testing.assert_allclose(early.x[early.y == 1], runs.unlabelled.front_end(runs.train[1].cut(0, 194))[160:])


def test_the_delay_ends_with_the_third_alarm_in_a_row():
    assert bncnn_scores.delay(np.array([0, 1, 1, 0, 1, 1, 1, 1])) == 6
    assert bncnn_scores.delay(np.array([1, 1])) == np.inf


@pytest.mark.slow
def test_the_experiment_runs(tmp_path):
    methods = [word for name in ("bncnn", "svm", "bncnn-tuned", "extra-trees") for word in ("--method", name)]
    tasks = ["--task", "paper", "--task", "other-run/5"]
    bncnn_tep.main(["--out", str(tmp_path), "--faults", "3", "--steps", "60", *tasks, *methods])
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert [row["method"] for row in rows] == methods[1::2]
    assert all(row["accuracy"][0] > 0.8 for row in rows)
    assert rows[2]["false_alarm_rate"][0] < 0.1 < 0.9 < rows[2]["detection_rate"][0]
    assert {"paper.png", "other-runs.png", "pretrained-0"} <= {path.name for path in tmp_path.iterdir()}
