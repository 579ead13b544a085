import json

import cross_machine
import five_shot
import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import jfault
from jfault import prepare
from jfault.data.designations import lookup
from jfault.datasets import uestc
from jfault.datasets.simulated import bearing
from jfault.errors import InputError
from jfault.frontends.envelopes import DB, PROFILE
from jfault.frontends.orders import CHARACTER
from jfault.methods.landmarks.state import Character

KINDS = ("normal", "inner", "outer", "ball")
RIG = {"orders": lookup("6205"), "rpm": 1750, "rate": 12_000, "machine": 0}
FIELD = {"orders": lookup("6203"), "rpm": 1480, "rate": 16_000, "machine": 1}


def made(machine, kind, label="", seed=0, seconds=6, **changes):
    recording = bearing(kind, seconds=seconds, seed=seed, **machine | changes)
    return recording.replace(label=kind if label == "" else label)


def later(model, machine, kind, **changes):
    return model.diagnose(made(machine, kind, seed=9, seconds=2, **changes)).verdict


def ringing(machine, label, seed=0):
    """A fault that shows no line: steady noise in one band."""
    healthy = made(machine, "normal", label, seed)
    x = np.fft.rfft(healthy.signal())
    x[len(x) // 2 : 3 * len(x) // 4] *= 8
    return healthy.replace(samples=np.fft.irfft(x))


def few_shot(target, init="pretrained"):
    return jfault.train("bncnn", target=target, init=init)


@pytest.fixture(scope="module")
def source():
    return [made(RIG, kind) for kind in KINDS]


@pytest.fixture(scope="module")
def target():
    return [made(FIELD, kind, seed=1) for kind in KINDS]


def test_character_distance_is_in_decibels():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 5, CHARACTER)).astype(np.float32)
    np.testing.assert_allclose(jax.jit(Character().apart)(a, b), Character().apart(a, b), rtol=1e-4)
    a[:, PROFILE:] = b[:, PROFILE:] = 0
    a[:, :PROFILE], b[:, :PROFILE] = (x[:, :PROFILE] + x[:, PROFILE - 1 :: -1] for x in (a, b))  # No tilt.
    np.testing.assert_allclose(Character().apart(a, b), DB * cdist(a, b) / PROFILE**0.5, rtol=1e-4)


def test_ftnn_carries_over_to_another_machine(source, target):
    model = jfault.train("ftnn", source, target)
    assert model.front_end.name == "orders"
    assert [later(model, FIELD, kind) for kind in KINDS] == list(KINDS)


def test_ftnn_never_reads_the_labels_of_the_target(source, target):
    shuffled = [r.replace(label=KINDS[i - 1], onset=5) for i, r in enumerate(target)]
    absent = [r.replace(label=None) for r in target]
    states = [
        jfault.train("ftnn", source, t, init=init).state
        for t, init in ((target, None), (shuffled, None), (absent, "pretrained"))
    ]
    for other in states[1:]:
        jax.tree.map(np.testing.assert_array_equal, states[0], other)


@pytest.mark.parametrize("shown", [["normal"], ["normal", "outer"]])
def test_ftnn_invents_no_fault_and_forgets_none(source, shown):
    model = jfault.train("ftnn", source[:3], [made(FIELD, kind, None, seed) for kind in shown for seed in range(3)])
    assert [later(model, FIELD, kind) for kind in KINDS] == list(KINDS)


def test_ftnn_does_not_adapt_to_lines_that_the_whole_target_has(source):
    training = prepare("ftnn", source, [made(FIELD, "outer", None, seed) for seed in range(2)])
    adapted, plain = (t.run().state.lines.variables for t in (training, training.without_transfer()))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), adapted, plain)


def test_unlabelled_recordings_do_not_clear_their_own_weak_lines(real_data, source):
    faint = [r for r in uestc.load(1200, parts=5) if r.label in ("normal", "ball")]
    assert [jfault.load().diagnose(r).status for r in faint] == ["ok", "watch"]
    model = jfault.train("ftnn", source, faint)
    assert [model.diagnose(r).status for r in faint] == ["ok", "watch"]


def test_ftnn_finds_what_the_sources_names_mean(target):
    names = {"normal": "K0", "inner": "IR", "outer": "OR"}
    with pytest.warns(UserWarning, match="K0.*is taken as healthy"):
        model = jfault.train("ftnn", [made(RIG, kind, name) for kind, name in names.items()], target)
    assert [later(model, FIELD, kind) for kind in KINDS] == ["K0", "IR", "OR", "unknown"]


def test_a_source_fault_without_lines_raises_no_alarm_elsewhere(source, target):
    with pytest.warns(UserWarning, match="no fault line marks rub"):
        model = jfault.train("ftnn", [*source, ringing(RIG, "rub"), ringing(RIG, "outer", 1)], target)
    assert later(model, FIELD, "normal") == "normal"


def test_ftnn_on_one_machine_keeps_faults_without_lines(source):
    labelled = [*source[:3], ringing(RIG, "ball")]
    loaded = RIG | {"rpm": 1700}
    model = jfault.train("ftnn", labelled, [made(loaded, "normal", None, 2), ringing(loaded, None, 2)])
    assert model.diagnose(ringing(loaded, None, 3)).verdict == "ball"
    assert later(model, loaded, "normal") == "normal"


def test_ftnn_chooses_its_front_end(source, target):
    def chosen(source, target, **choices):
        return prepare("ftnn", source, target, **choices).front_end.name

    sizes = [*source, made(RIG, "inner", "inner-large", size=3)]
    loaded = [made(RIG, kind, None, 2, rpm=1700) for kind in KINDS]
    assert chosen(sizes, loaded) == chosen(source, loaded) == "fingerprint"
    assert chosen(sizes, loaded, init="pretrained") == chosen(sizes, target) == "orders"
    assert chosen(source, [r.replace(rpm=None) for r in target]) == "fingerprint"
    assert chosen(source, [r.cut(0, 3000) for r in target]) == "fingerprint"
    assert chosen(source, target, recipe="paper") == "raw"


def test_few_labels_with_any_names():
    labelled = [
        made(FIELD, "normal", "healthy"),
        made(FIELD, "inner", "A"),
        made(FIELD, "inner", "B", size=3),
        ringing(FIELD, "C"),
    ]
    with pytest.warns(UserWarning, match="so healthy,.* is taken as healthy"):
        model = few_shot(labelled)
    assert model.classes == ("healthy", "A", "B", "C")
    for rpm in (1480, 1100):
        assert later(model, FIELD, "normal", rpm=rpm) == "healthy"
        assert [later(model, FIELD, "inner", rpm=rpm, size=size) for size in (1, 3)] == ["A", "B"]
        assert model.diagnose(ringing(FIELD | {"rpm": rpm}, None, 5)).verdict == "C"
    assert later(model, FIELD, "outer") == later(model, FIELD, "cage") == "unknown"


@pytest.mark.parametrize("name", ["B007", "controller_fault", "spinner_unbalance", "outer_casing_rub", "ok_to_run"])
def test_the_spelling_of_a_label_means_nothing(target, name):
    plain, spelt = (few_shot([*target[:3], ringing(FIELD, label)]) for label in ("x", name))
    jax.tree.map(np.testing.assert_array_equal, plain.state, spelt.state)
    assert spelt.info["notes"] == [f"Class {name} shows no fault lines."]


def test_what_a_class_means_is_learnt_from_its_lines_and_said(target):
    model = few_shot([target[0], target[1].replace(label="outer_pump"), target[3].replace(label="7")])
    assert [later(model, FIELD, kind) for kind in KINDS] == ["normal", "outer_pump", "unknown", "7"]
    assert set(model.info["notes"]) == {"Class outer_pump shows inner fault lines.", "Class 7 shows ball fault lines."}


def test_the_network_can_be_tuned_too(target):
    model = jfault.train("bncnn", target=target, init="pretrained", settings={"tune_steps": 20})
    before, after = (s.variables["params"]["head"]["kernel"] for s in (jfault.load().state, model.state.lines))
    assert not np.array_equal(before, after)
    assert [later(model, FIELD, kind) for kind in KINDS] == list(KINDS)


def test_a_class_without_labels_can_still_be_named(target):
    model = few_shot([*target[:2], target[2].replace(label=None)])
    assert [later(model, FIELD, kind) for kind in KINDS] == list(KINDS)
    assert model.diagnose(ringing(FIELD, None)).verdict == "unknown"


def test_lines_of_no_class_are_unknown(target):
    model = few_shot(target)
    assert later(model, FIELD, "cage") == "unknown"
    foreign = made(FIELD, "outer", orders=lookup("6205")).replace(orders=FIELD["orders"])
    assert model.diagnose(foreign).verdict == "unknown"


def test_one_class_may_cover_several_kinds(target):
    model = few_shot([target[0], *(r.replace(label="faulty") for r in target[1:3])])
    assert [later(model, FIELD, kind, size=2.5) for kind in KINDS[:3]] == ["normal", "faulty", "faulty"]


def test_a_saved_model_learns_a_further_class(target, tmp_path):
    few_shot([*target, ringing(FIELD, "rub")]).save(tmp_path / "model")
    model = few_shot([made(FIELD, "cage")], tmp_path / "model")
    assert [later(model, FIELD, kind) for kind in (*KINDS, "cage")] == [*KINDS, "cage"]
    assert model.diagnose(ringing(FIELD, None, 4)).verdict == "rub"
    with pytest.raises(InputError, match="16000 Hz or more"):
        few_shot([made(FIELD, "cage", rate=8000)], tmp_path / "model")


def test_an_example_is_judged_alone(target):
    model = few_shot(target)
    x = np.concatenate([model.front_end(r) for r in target])
    together = model.predict(x).probabilities
    np.testing.assert_allclose(together.sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(model.predict(x[4:5]).probabilities[0], together[4], atol=1e-5)


def test_few_shot_needs_a_label(target):
    with pytest.raises(InputError, match="no recording has a label"):
        few_shot([r.replace(label=None) for r in target])


def test_draws_are_tested_on_other_recordings():
    recordings = [made(RIG, kind, seed=seed) for kind in KINDS[:2] for seed in range(4)]
    for seed in range(5):
        labelled, tested = five_shot.draw(recordings, seed)
        assert sorted(clip.label for clip in labelled) == 5 * ["inner"] + 5 * ["normal"]
        assert {clip.label for clip in tested} == {"inner", "normal"}
        assert not {clip.name for clip in labelled} & {clip.name for clip in tested}


def test_experiment(tmp_path):
    methods = ["five-shot", "nearest-neighbour", "source-only", "ftnn-tuned"]
    chosen = ["--task=rig/uestc", "--task=healthy/mfpt-uestc", *(f"--method={name}" for name in methods)]
    cross_machine.main(["--simulated", "--draws=2", f"--out={tmp_path}", *chosen])
    rows = {row["method"]: row for row in json.loads((tmp_path / "results.json").read_text())["rows"]}
    assert list(rows) == methods
    assert len(rows["five-shot"]["accuracy"]) == 2
    assert min(rows["five-shot"]["accuracy"] + rows["ftnn-tuned"]["race_accuracy"]) > 0.9
    assert rows["ftnn-tuned"]["false_alarms"] <= rows["source-only"]["false_alarms"]
