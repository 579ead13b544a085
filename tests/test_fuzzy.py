import json

import fuzzy_cwru
import jax
import numpy as np
import pytest
import tiny_densenet
from scipy.spatial.distance import cdist

import jfault
from jfault import prepare
from jfault.data.designations import lookup
from jfault.datasets import simulated, simulated_plant
from jfault.errors import InputError
from jfault.frontends.densenet import TrunkMaps
from jfault.frontends.signature import Signature
from jfault.frontends.windows import resample
from jfault.methods.base import Domain, Problem
from jfault.methods.library.method import References
from jfault.nets.densenet_weights import VARIABLE
from jfault.ops.distances import distances
from jfault.training import checkpoint

KNOWN = ("normal", "inner", "outer")


def machine(label, seed=0, rpm=1500, seconds=2.0):
    return simulated.bearing(label, orders=lookup("6205"), rpm=rpm, rate=12000, seconds=seconds, seed=seed)


def verdicts(model, labels, **facts):
    return tuple(model.diagnose(machine(label, seed=5 + i, **facts)).verdict for i, label in enumerate(labels))


@pytest.fixture(scope="module")
def model():
    return jfault.train("fuzzy", target=[machine(label) for label in KNOWN])


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(VARIABLE, str(folder))
        yield TrunkMaps(size=32, most=8, weights=tiny_densenet.write(folder))


@pytest.mark.parametrize("rpm", [1500, 1350, 1700])
def test_one_recording_a_class_knows_other_recordings_at_other_speeds(model, rpm):
    assert verdicts(model, (*KNOWN, "ball"), rpm=rpm) == (*KNOWN, "unknown")


def test_the_evidence_is_a_lambda_above_or_below_the_level(model):
    known, new = (model.diagnose(machine(label, 9)).evidence for label in ("inner", "ball"))
    assert 1 > known["similarity"] > known["level"] > 0 and known["new_lines"] < 1
    assert new["similarity"] < known["similarity"] and new["new_lines"] > 1
    noise = machine("normal").replace(samples=np.random.default_rng(0).normal(size=24000).cumsum())
    other = model.diagnose(noise)
    assert other.verdict == "unknown" and other.evidence["similarity"] < other.evidence["level"]


def test_gain_offset_counts_rate_and_a_speed_slightly_off_change_no_verdict(model):
    for label in KNOWN:
        r = machine(label, 3)
        forms = [
            r.replace(samples=np.round(r.samples / r.samples.std() * 300 + 2048).astype(np.int16)),
            r.replace(samples=resample(r.signal(), 12000, 48000), rate=48000),
            r.replace(rpm=1545),
            r.replace(rpm=None),
        ]
        assert [model.diagnose(form).verdict for form in forms] == [label] * 4


def test_speeds_are_needed_only_where_the_library_has_several():
    steady, fast = machine("inner"), machine("inner", rpm=2000)
    unknown_speed = steady.replace(rpm=None)
    with pytest.raises(InputError, match="--rpm"):
        Signature().fit([steady, fast], ())(unknown_speed)
    by_hertz = Signature().fit([unknown_speed, fast], ())
    np.testing.assert_array_equal(by_hertz(fast), by_hertz(fast.replace(rpm=None)))


def test_short_references_shorten_the_window_and_silence_stays_finite():
    short = machine("outer").cut(0, 1024)
    front_end = Signature().fit([short], ())
    assert len(front_end(short)) == 1
    dropout = short.replace(samples=np.r_[short.signal(), np.zeros(4000)])
    assert np.isfinite(front_end(dropout)).all()
    assert np.isfinite(Signature(length=512, rate=50000.0)(short.replace(rate=50000.0, rpm=60))).all()


def test_a_verdict_does_not_depend_on_the_other_queries(model):
    x = np.concatenate([model.front_end(machine(label, 4)) for label in ("inner", "ball")])
    for together, alone in zip(model.predict(x), model.predict(x[:1]), strict=True):
        np.testing.assert_allclose(together[:1], alone, rtol=1e-5)


def test_a_query_takes_the_class_that_it_first_joins_in_the_closure(model):
    library, labels = model.state, model.state.labels[model.state.labels >= 0]
    for label in (*KNOWN, "ball"):
        x = model.front_end(machine(label, 6))[:1]
        r = np.asarray(jax.jit(library.relation)(x))
        joins = np.asarray(jfault.transitive_closure(r))[-1, :-1]
        first = np.where(joins == joins.max(), r[-1, :-1], -1).argmax()
        assert labels[first] == model.predict(x).probabilities.argmax()


def test_a_class_is_added_to_a_saved_model_without_moving_the_old_references(model, tmp_path):
    model.save(tmp_path / "library")
    new = [machine("ball"), machine("inner", 1).replace(label="Inner")]
    grown = jfault.train("fuzzy", target=new, init=tmp_path / "library")
    assert grown.classes == ("normal", "inner", "outer", "ball")
    assert verdicts(grown, grown.classes) == grown.classes
    old = model.state.references[model.state.labels >= 0]
    np.testing.assert_array_equal(grown.state.references[: len(old)], old)


def test_a_library_of_healthy_recordings_alone_calls_a_fault_unknown():
    alone = jfault.train("fuzzy", target=[machine("normal")])
    assert verdicts(alone, ("normal", "outer")) == ("normal", "unknown")


def test_references_need_labels_and_a_start_must_be_a_library(model):
    unlabelled = machine("inner").replace(label=None)
    with pytest.raises(InputError, match="labelled references"):
        prepare("fuzzy", target=[unlabelled])
    with pytest.warns(UserWarning, match="no label"):
        _, problem = prepare("fuzzy", target=[unlabelled, machine("outer")]).prepared
    assert problem.classes == ("outer",) and (problem.target.y == 0).all()
    with pytest.raises(InputError, match="cannot start from a model that pretrained made"):
        prepare("fuzzy", target=[machine("ball")], init="pretrained")


def test_a_source_gives_references_that_the_no_transfer_baseline_lacks():
    training = prepare("fuzzy", [machine("inner")], [machine("normal")])
    assert training.problem.classes == ("normal", "inner") and len(training.problem.source.x)
    assert len(training.without_transfer().problem.source.x) == 0
    assert prepare("fuzzy", target=[machine("normal")]).without_transfer() is None


def test_each_recording_of_a_class_gets_its_own_reference_also_in_a_sweep():
    centres = np.array([[0, 0], [10, 0], [5, 1]], np.float32)
    group = np.repeat([0, 1, 2], [12, 4, 8]).astype(np.int32)
    x = centres[group] + np.random.default_rng(0).normal(0, 0.1, (24, 2)).astype(np.float32)
    target = Domain(x, group // 2, group)
    problem = Problem(jax.tree.map(lambda leaf: leaf[:0], target), target, ("a", "b"))

    def fit(share):
        return References(share=share, steps=0).fit(jax.random.key(0), problem)

    both = jax.device_get(jax.jit(jax.vmap(fit))(np.array([0.5, 1.0], np.float32)))
    present = both.labels[0] >= 0
    np.testing.assert_allclose(
        both.references[0][present] + x.mean(0), [x[group == g].mean(0) for g in range(3)], atol=1e-5
    )
    np.testing.assert_allclose(both.reach, [0.5 * 26**0.5, 26**0.5], rtol=0.05)


def test_a_plants_faults_are_told_from_tables_and_a_new_one_is_unknown_until_added():
    *known, new = ("normal", *list(simulated_plant.FAULTS)[:4])
    model = jfault.train("fuzzy", target=simulated_plant.runs(known))
    later = simulated_plant.runs([*known, new], seed=1)
    assert [model.diagnose(table).verdict for table in later] == [*known, "unknown"]
    grown = jfault.train("fuzzy", target=[simulated_plant.run(new)], init=model)
    assert [grown.diagnose(table).verdict for table in later] == [*known, new]


@pytest.mark.parametrize("width", [3, 37])
def test_manhattan_distances_equal_scipys(width):
    x, y = np.random.default_rng(0).normal(size=(2, 5, width)).astype("float32")
    np.testing.assert_allclose(jax.jit(distances, static_argnums=2)(x, y, True), cdist(x, y, "cityblock"), rtol=1e-5)


def test_the_paper_recipe_tunes_the_tail_and_saves_only_the_changes(tiny, tmp_path):
    references = [machine(label) for label in ("normal", "outer")]
    model = jfault.train("fuzzy", target=references, recipe="paper", front_end=tiny, settings={"steps": 5})
    assert model.state.labels.tolist() == [0, 1]
    changes = jax.tree.leaves(model.state.tail.changes)
    assert all(0 < np.abs(change).max() < 0.01 for change in changes)
    model.save(tmp_path / "model")
    saved = checkpoint.load(tmp_path / "model")
    assert saved.front_end.weights == saved.state.tail.weights == tiny.weights
    assert verdicts(saved, ("normal", "outer")) == ("normal", "outer")

    grown = jfault.train("fuzzy", target=[machine("inner")], init=saved)
    assert grown.info["recipe"] == "paper" and grown.classes == (*model.classes, "inner")
    jax.tree.map(np.testing.assert_array_equal, grown.state.tail, model.state.tail)


@pytest.mark.slow
def test_the_experiment_on_simulated_data(tiny, tmp_path, monkeypatch):
    for method in ("fuzzy", "densenet-softmax"):
        monkeypatch.setitem(fuzzy_cwru.RECIPES, method, fuzzy_cwru.RECIPES[method](front_end=tiny))
    methods = ["fuzzy", "densenet-softmax", "svm", "ann"]
    options = ["--simulated", "--seeds", "1", "--task", "cross-load/15", "--task", "left-out/same-load"]
    fuzzy_cwru.main([*options, "--out", str(tmp_path), *(f"--method={method}" for method in methods)])
    *rows, left_out = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert [row["method"] for row in rows] == methods
    assert all(row["accuracy"][0] > 0.3 for row in rows)
    assert left_out["true_unknown"][0] > left_out["false_unknown"][0]
    assert (tmp_path / "clustering-cross-load-15-fuzzy.png").exists()


def test_no_stretch_of_a_recording_is_both_reference_and_test():
    for task in fuzzy_cwru.cwru_tasks(True).values():
        references = [r for draw in task.references for r in draw.stretches]
        assert not any(np.shares_memory(r.samples, t.samples) for r in references for t in task.test.stretches)
