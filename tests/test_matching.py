"""Matching, and its front end. Compilation dominates, so all the problems on arrays have one shape."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.spatial.distance import cdist

import jfault
from jfault import Domain, Orders, Problem, Recording, recipes
from jfault.datasets.simulated import bearing
from jfault.errors import InputError, UsageError
from jfault.frontends import Function
from jfault.frontends.fingerprint import Fingerprint, likeness

CLASSES = ("normal", *"abcdefg")
EVERY = np.arange(8)


def domains(shown, seed=0, shift=1.4, change=0.45):
    """The source's eight classes, and a target that shows those. Class 8 is new. Each class also changes on its own."""
    rng = np.random.default_rng(seed)
    centres, changes = rng.normal(size=(2, 9, 64))
    moved = centres + change * changes + shift * rng.normal(size=64)
    return centres[:8], moved[shown] + 0.05 * rng.normal(size=(8, 64))


def verdicts(source, target):
    """With and without the target."""
    problem = Problem(Domain.of(source, EVERY), Domain.of(target), CLASSES)
    models = (jfault.fit(recipes.matching, each, progress=False) for each in (problem, problem.without_target()))
    return [model.predict(target.astype("float32")).verdicts for model in models]


@pytest.mark.parametrize("seed", range(3))
def test_a_shift_that_hides_every_class_is_found(seed):
    adapted, plain = verdicts(*domains(EVERY, seed))
    assert (adapted == EVERY).all()
    assert (plain == -1).all()


def test_competition_settles_what_the_nearest_recording_gets_wrong():
    source, target = domains(EVERY, shift=0, change=0.6)
    target[1] = 0.53 * source[2] + 0.47 * source[1] + 0.4 * np.random.default_rng(1).normal(size=64)
    assert cdist(target, source)[1].argmin() == 2
    assert (verdicts(source, target)[0] == EVERY).all()


@given(st.lists(st.integers(0, 7), min_size=1, max_size=4), st.integers(0, 99), st.floats(0, 1.5), st.floats(0, 1))
def test_a_target_with_few_classes_keeps_every_class_that_the_source_gave(few, seed, shift, change):
    adapted, plain = verdicts(*domains(np.resize(few, 8), seed, shift, change))
    assert (adapted == plain)[plain >= 0].all()


@given(st.integers(0, 99), st.floats(0, 2))
def test_a_healthy_target_gets_no_fault(seed, shift):
    assert (verdicts(*domains(0 * EVERY, seed, shift))[0] <= 0).all()


def test_a_mostly_healthy_target_gains():
    shown = np.array([0, 0, 0, 0, 0, 3, 5, 6])
    adapted, plain = verdicts(*domains(shown, shift=1.2))
    assert (adapted == shown).all()
    assert (plain == -1).all()


@pytest.mark.parametrize("shift", [0, 1.2])
def test_a_new_class_stays_unknown(shift):
    shown = np.array([0, 1, 2, 3, 4, 5, 6, 8])
    assert verdicts(*domains(shown, shift=shift))[0].tolist() == [0, 1, 2, 3, 4, 5, 6, -1]


def test_a_faint_new_fault_is_not_cleared_as_healthy():
    source, target = domains(np.array([0, 1, 2, 3, 4, 5, 6, 0]), shift=1.2)
    target[7] += 0.55 * np.random.default_rng(1).normal(size=64)
    adapted, plain = verdicts(source, target)
    assert adapted[1:].tolist() == [1, 2, 3, 4, 5, 6, -1]
    assert (plain == -1).all()


def test_a_target_with_nothing_in_common_is_not_forced_into_classes():
    assert (verdicts(domains(EVERY)[0], domains(EVERY, seed=1)[1])[0] == -1).all()


def test_a_fault_near_health_needs_a_close_match():
    source, target = domains(EVERY, shift=0, change=0)
    source[1] = source[0] + 0.5 * source[1]
    target[:2] = source[1], source[1] + 0.6 * np.random.default_rng(1).normal(size=64)
    assert verdicts(source, target)[1][:2].tolist() == [1, -1]


def test_an_adapted_fault_that_health_fits_almost_as_well_is_only_watched():
    source, target = domains(EVERY)
    step = 0.7 * (source[0] - source[1])
    source[1], target[1] = source[1] + step, target[1] + step
    model = jfault.fit(recipes.matching, Problem(Domain.of(source, EVERY), Domain.of(target), CLASSES), progress=False)
    model = replace(model, front_end=Function(lambda recording: recording.samples.T.astype("float32")))
    found = [model.diagnose(Recording(row)) for row in target[:3]]
    assert [(each.verdict, each.status) for each in found] == [("normal", "ok"), ("a", "watch"), ("b", "alert")]


def test_one_class_is_an_error():
    source, target = domains(EVERY)
    with pytest.raises(UsageError, match="two or more classes"):
        jfault.fit(recipes.matching, Problem(Domain.of(source, 0), Domain.of(target), CLASSES))


KINDS = ("normal", "inner", "outer", "ball")


def rig(rpm, seed=0, first=0):
    """Classes that differ in their resonances, as seeded faults on a rig do."""
    facts = {"orders": Orders(3.585, 5.415, 2.357, 0.3983), "rpm": rpm, "rate": 12000, "seconds": 2}
    return [bearing(kind, seed=seed + i, machine=first + i, **facts) for i, kind in enumerate(KINDS)]


def test_the_default_on_one_machine_reads_no_label_and_is_saved_whole(tmp_path):
    source, target = rig(1800), rig(1200, seed=10)
    model = jfault.train("ftnn", source, target, progress=False)
    assert model.recipe_name == "matching"
    assert [model.diagnose(r).verdict for r in rig(1200, seed=20)] == list(KINDS)
    for labels in ([None] * 4, KINDS[::-1]):
        relabelled = [r.replace(label=label) for r, label in zip(target, labels, strict=True)]
        other = jfault.train("ftnn", source, relabelled, progress=False)
        jax.tree.map(np.testing.assert_array_equal, other.state, model.state)
    model.save(tmp_path / "model")
    assert jfault.load(tmp_path / "model").diagnose(target[1]) == model.diagnose(target[1])
    later = jfault.prepare("ftnn", source[:2], target, init=tmp_path / "model")
    assert later.recipe.name == "matching"
    assert set(later.prepared[1].extra.labels) == {0, 1, 2, 3}
    taught = jfault.train("bncnn", target=[target[1].replace(label="rub")], init=model, progress=False)
    assert [taught.diagnose(r).verdict for r in target] == ["normal", "rub", "outer", "ball"]
    with pytest.raises(InputError, match="--rpm"):
        model.diagnose(target[1].replace(rpm=None))


@pytest.mark.parametrize("choices", [{"settings": {"beta": 2}}, {"front_end": "spectrum"}])
def test_a_setting_or_front_end_of_the_network_gets_the_network(choices):
    assert jfault.prepare("ftnn", rig(1800), rig(1200), **choices).recipe.name == "class-mmd"


def test_a_fingerprint_ignores_gain_and_shows_the_order_of_the_impacts():
    front_end = Fingerprint().fit(rig(1800), rig(900))
    slow, fast = (front_end(rig(rpm)[2])[0] for rpm in (900, 1800))
    louder = rig(900)[2]
    np.testing.assert_allclose(front_end(louder.replace(samples=30 * louder.samples + 5))[0], slow, atol=1e-4)
    # From order 0.25 the lines lie 1/16 apart, so the outer race's 3.585 is at the 53rd.
    assert [abs(row[128:190].argmax() - 53) <= 1 for row in (slow, fast)] == [True, True]
    assert Fingerprint().fit(rig(1800), [louder.replace(rpm=None)])(louder).shape == (1, 128)


def test_with_one_bearing_the_resonances_tell_another_speed_from_another_machine():
    facts = {"orders": Orders(3.585, 5.415, 2.357, 0.3983), "rate": 12000, "seconds": 2}
    source, slower, other = (
        [bearing(kind, machine=machine, rpm=rpm, **facts) for kind in KINDS]
        for machine, rpm in ((3, 1800), (3, 1200), (4, 1800))
    )
    assert likeness(source, slower) > 0.8 > 0.5 > likeness(source, other)
    assert jfault.prepare("ftnn", source, slower).recipe.name == "matching"


def test_real_speeds(real_data):
    found = jfault.benchmark(["speed/adi/1800-3000", "speed/adi/1800-600", "speed/adi/600-3000"], seeds=1).frame
    assert found["accuracy"].mean() >= 0.65
    assert found["gain"].mean() >= 0.08
    assert found["false_alerts"].max() == 0


def test_several_named_sources_and_a_grid_of_the_network(monkeypatch):
    training = jfault.prepare("dann", {"slow": rig(1200), "fast": rig(1800)[:2]}, rig(1500))
    assert training.problem.origins.tolist() == [0, 0, 0, 0, 1, 1]
    monkeypatch.setattr(jfault.Training, "sweep", lambda training, **_: training.recipe.name)
    grids = ({"beta": [1, 2]}, {"reach": [0.7, 0.8]})
    assert [jfault.sweep("ftnn", rig(1800), rig(1200), grid=grid) for grid in grids] == ["class-mmd", "matching"]
