import json
import warnings

import fdat_tep
import jax
import numpy as np
import pytest
from baselines import zero_shot as baselines
from benchmarks import fdat as benchmark
from hypothesis import given, strategies as st
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import jfault
from jfault.datasets import simulated, simulated_plant as plant
from jfault.errors import InputError
from jfault.methods import prototypes as signatures
from jfault.methods.attribute_classifiers import AttributeClassifiers
from jfault.methods.attributes import decide
from jfault.methods.base import Domain, Problem
from jfault.methods.descriptions import Attributes
from jfault.ops.spca import supervised_components

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
UNSEEN = ("warm_coolant", "coolant_swings")
SAID = {name: words for name, words in plant.DESCRIPTIONS.items() if name != "leak"}
SEEN = tuple(name for name in SAID if name not in UNSEEN)


@pytest.fixture(scope="module")
def source():
    return plant.runs(("normal", *SEEN))


@pytest.fixture(scope="module")
def model(source):
    return jfault.train("fdat", source, attributes=SAID)


@pytest.fixture(scope="module")
def posed():
    """Five seen faults and three unseen ones, whose examples are the queries."""
    matrix, x, y, queries = benchmark.problem(8, 60, 24, 8)
    attributes = Attributes(matrix, np.ones(8, bool), np.arange(8) < 5, tuple("abcdefgh"))
    return Problem(Domain(x, y, y), Domain(x[:0], y[:0], y[:0]), tuple("01234567"), attributes), queries


@given(st.integers(0, 1000))
def test_supervised_components_equal_the_kernel_form(seed):
    rng = np.random.default_rng(seed)
    x, labels = rng.standard_normal((40, 5)) * [1, 2, 3, 4, 5], (rng.random((40, 2)) < 0.5).astype(float)
    with jax.enable_x64(True):
        found = np.asarray(jax.jit(supervised_components, static_argnums=2)(x - x.mean(0), labels, 3))
    centring = np.eye(40) - 1 / 40
    for ours, z in zip(found, labels.T, strict=True):
        kernel = np.exp(-((z[:, None] - z) ** 2)) + 1e-5 * np.eye(40)
        theirs = np.linalg.eigh(x.T @ centring @ kernel @ centring @ x)[1][:, :-4:-1]
        np.testing.assert_allclose(np.abs((ours * theirs).sum(0)), 1, atol=1e-6)


def test_naive_bayes_equals_scikit_learn_and_leaves_float64_off(posed):
    problem, queries = posed
    state = jfault.fit(jfault.recipes.fdat, problem).state
    assert not jax.config.jax_enable_x64
    with jax.enable_x64(True):
        ours = np.asarray(jax.jit(type(state).log_odds)(state, queries))
    features = state.projection(problem.source.x)
    for found, column in zip(ours.T, problem.attributes.matrix[problem.source.y].T, strict=True):
        joint = GaussianNB().fit(features, column).predict_joint_log_proba(state.projection(queries))
        np.testing.assert_allclose(found, joint[:, 1] - joint[:, 0], rtol=1e-7, atol=1e-7)
    outside = jfault.fit(AttributeClassifiers(classifier=GaussianNB()), problem).state
    np.testing.assert_array_equal(outside.log_odds(queries) > 0, ours > 0)


def test_the_benchmarks_contenders_agree():
    ours, *theirs = (make()() for make in benchmark.case(large=False).contenders.values())
    np.testing.assert_allclose([ours, ours], theirs, atol=1e-9)


@given(st.integers(0, 1000))
def test_both_rules_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    matrix, log_odds = rng.random((7, 6)) < 0.4, rng.standard_normal((9, 6)).astype(np.float32)
    attributes = Attributes(matrix, np.ones(7, bool), np.arange(7) < 4, tuple("abcdef"))
    rule = jax.jit(decide, static_argnums=(2, 3))
    prior, p = matrix[:4].mean(0), 1 / (1 + np.exp(-log_odds))
    taught = (prior > 0) & (prior < 1)

    bits = np.where(taught, p > 0.5, prior)
    nearest = np.linalg.norm(bits[:, None] - matrix[4:], axis=2).argmin(1)
    assert rule(log_odds, attributes, "distance", "unseen")[0].argmax(1).tolist() == (4 + nearest).tolist()

    a, p, prior = matrix[4:, taught], p[:, None, taught], prior[taught]
    products = np.where(a, p / prior, (1 - p) / (1 - prior)).prod(2)
    found = rule(log_odds, attributes, "posterior", "unseen").probabilities
    np.testing.assert_allclose(found[:, 4:], products / products.sum(1, keepdims=True), atol=1e-5)


def test_signatures_are_a_ridge_regression_and_hold_out_each_fault(posed):
    attributes = posed[0].attributes
    profiles = np.random.default_rng(0).random((8, 4), np.float32)
    learnt, held_out = jax.jit(lambda p, a: signatures.learn_signatures(p, a, (0.3,)))(profiles, attributes)
    design = np.asarray(jax.jit(signatures._design)(attributes))
    ridge = Ridge(0.3, fit_intercept=False)
    np.testing.assert_allclose(learnt, ridge.fit(design[:5], profiles[:5]).coef_.T, atol=1e-4)
    np.testing.assert_allclose(held_out[0], ridge.fit(design[1:5], profiles[1:5]).predict(design[:1])[0], atol=1e-4)


@pytest.mark.parametrize("name", baselines.NAMES)
def test_a_baseline_names_new_combinations_of_attributes(name):
    rng = np.random.default_rng(0)
    matrix = np.array([[*np.eye(3)[i % 3], *np.eye(3)[(i + i // 3) % 3]] for i in range(9)], bool)
    y = np.repeat(np.arange(9, dtype=np.int32), 30)
    x = (matrix[y] + 0.2 * rng.standard_normal((270, 6))).astype(np.float32)
    attributes = Attributes(matrix, np.ones(9, bool), np.arange(9) < 6, tuple("abcdef"))
    seen = Domain(x[:180], y[:180], y[:180])
    prediction = fdat_tep.fitted(name, "unseen", 0, Problem(seen, seen, tuple("012345678"), attributes)).predict(
        x[180:]
    )
    assert np.mean(prediction.probabilities.argmax(1) == y[180:]) > 0.8


@pytest.mark.parametrize("label", ["normal", *SAID])
def test_by_default_the_verdict_may_be_normal_seen_or_described(model, label):
    diagnosis = model.diagnose(plant.run(label, seed=1))
    assert diagnosis.verdict == label
    assert diagnosis.rows[:100] == ["normal"] * 100
    assert sum(diagnosis.probabilities.values()) == pytest.approx(1, abs=1e-4)


def test_a_fault_that_nothing_describes_is_unknown(model):
    assert model.diagnose(plant.run("leak", seed=1)).verdict == "unknown"


def test_a_verdict_lists_the_attributes_that_speak_for_it(model):
    evidence = json.loads(json.dumps(model.diagnose(plant.run("coolant_swings", seed=1)).evidence))
    assert evidence["seen"] is False
    assert {"location: coolant", "course: random"} <= set(evidence["attributes_for"])


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
def test_describing_a_fault_later_equals_describing_it_at_first(source, recipe, tmp_path):
    at_first = jfault.train("fdat", source, attributes=SAID, recipe=recipe)
    early = jfault.train("fdat", source, attributes={name: SAID[name] for name in SEEN}, recipe=recipe)
    early.save(tmp_path / "early")
    table = plant.run("coolant_swings", seed=1)
    assert early.diagnose(table).verdict != "coolant_swings"
    later = jfault.train(
        "fdat", init=tmp_path / "early", attributes={name: SAID[name] for name in SAID if name in UNSEEN}
    )
    expected, found = at_first.diagnose(table), later.diagnose(table)
    assert found.verdict == expected.verdict
    assert max(found.probabilities, key=found.probabilities.get) in UNSEEN
    assert found.verdict in UNSEEN
    assert found.probabilities == pytest.approx(expected.probabilities, abs=1e-3)
    assert found.evidence["attributes_for"] == pytest.approx(expected.evidence["attributes_for"], abs=1e-3)


def test_without_normal_examples_the_plants_healthy_table_is_given_no_fault(source):
    with pytest.warns(UserWarning, match="no examples of normal"):
        model = jfault.train("fdat", [r.cut(100, 300) for r in source[1:]], attributes=SAID)
    assert model.diagnose(plant.run("normal", seed=1)).verdict == "unknown"
    assert model.diagnose(plant.run("coolant_swings", onset=0, seed=1)).verdict == "coolant_swings"


def test_without_normal_examples_a_healthy_table_is_given_no_fault():
    said = {
        f"{kind}{place}": {"kind": kind, "place": f"unit {place}"} for kind in ("step", "noise") for place in range(4)
    }

    def table(label, seed):
        x = np.random.default_rng([seed, *label.encode()]).standard_normal((120, 8))
        if label in said:
            x[:, int(label[-1])] = x[:, int(label[-1])] + 8 if "step" in label else x[:, int(label[-1])] * 6
        return jfault.Recording(x, label=label)

    with pytest.warns(UserWarning, match="no examples of normal"):
        model = jfault.train("fdat", [table(name, 0) for name in said if name != "noise2"], attributes=said)
    verdicts = [model.diagnose(table(name, 1)).verdict for name in ("normal", "step2", "noise2")]
    assert verdicts == ["unknown", "step2", "noise2"]


def test_vibration_recordings_and_other_front_ends():
    def bearing(label, seed):
        orders = jfault.Orders(3.585, 5.415, 2.357, 0.398)
        return simulated.bearing(label, orders=orders, rpm=1800, rate=12000, seconds=3, seed=seed)

    labels = "normal", "inner", "outer"
    said = {"inner": {"part": "ring", "turns": 1}, "outer": {"part": "ring"}, "ball": {"part": "ball", "turns": 1}}
    model = jfault.train("fdat", [bearing(label, 0) for label in labels], attributes=said)
    assert model.classes == (*labels, "ball")
    assert tuple(model.diagnose(bearing(label, 1)).verdict for label in labels) == labels


def test_what_is_doubtful_in_the_descriptions_is_named(source):
    said = SAID | {"twin": SAID["warm_coolant"], "leak": plant.DESCRIPTIONS["leak"]}
    said["rupture"] = said["leak"] | {"location": "drain"}
    del said["hot_feed"]
    with warnings.catch_warnings(record=True, action="always") as caught:
        jfault.prepare("fdat", source, attributes=said)
    text = "\n".join(str(warning.message) for warning in caught)
    assert "warm_coolant, twin have identical descriptions" in text
    assert "leak, rupture differ only in attributes that no seen fault teaches" in text
    assert "none has them or all do: location: tank, location: drain" in text
    assert "no description, so they teach no attribute: hot_feed" in text


def test_requests_that_cannot_work_are_refused(source, model):
    for cause, request in {
        "needs --attributes": dict(source=source),
        "needs --source": dict(attributes=SAID),
        "leave out --target": dict(source=source, target=source, attributes=SAID),
        "leave out --init": dict(source=source, attributes=SAID, init=model),
        "at least two faults": dict(source=source, attributes="tep"),
        "teach nothing": dict(source=source, attributes={name: {"bad": 1} for name in SAID}),
    }.items():
        with pytest.raises(InputError, match=cause):
            jfault.prepare("fdat", **request)
    with pytest.raises(InputError, match="no rule 'nearest'"):
        jfault.recipes.fdat(rule="nearest")


@pytest.mark.slow
def test_the_experiment_runs_on_the_simulated_plant(tmp_path):
    options = "--simulated --task group/A --task all-triples --task generalised --method fdat --method fdat-tuned"
    fdat_tep.main(["--out", str(tmp_path), *options.split()])
    rows = {(row["task"], row["method"]): row for row in json.loads((tmp_path / "results.json").read_text())["rows"]}
    assert len(rows) == 6
    assert rows["all-triples", "fdat-tuned"]["accuracy"][0] > 0.5
    assert {path.name for path in tmp_path.glob("*.png")} == {"attributes.png", "attribute-accuracy.png"}


def test_the_paper_recipe_gives_the_published_figure(real_data):
    tep = fdat_tep.load(simulated=False)
    assert fdat_tep.zero_shot(tep, "fdat", tep.groups["group/B"], 0)["accuracy"] == pytest.approx(0.6264, abs=0.005)
