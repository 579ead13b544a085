"""The status and the findings, step by step as an analyst works: signal, speed, level, rotor and bearings."""

import json

import numpy as np
import pytest
import verdicts
from hypothesis import given, strategies as st
from machines import RATE, SHAFT, knocked, machine, shaking, together
from scipy import integrate, signal

import jfault
from jfault.data.bearings import Orders
from jfault.data.designations import estimated, lookup, named
from jfault.data.recording import Recording
from jfault.datasets import adi, ims, mfpt_field
from jfault.diagnosis import ALARMS
from jfault.errors import InputError
from jfault.vibration.levels import Velocity, levels_of
from jfault.vibration.tracking import resampled

TIME = np.arange(2 * RATE) / RATE
NOISE = np.random.default_rng(0).standard_normal(len(TIME))


@pytest.fixture(scope="module")
def model():
    return jfault.load()


def alarms(diagnosis):
    return {finding["kind"] for finding in diagnosis.findings if finding["status"] in ALARMS}


@pytest.mark.parametrize(
    ("samples", "unit", "status", "cause"),
    [
        (np.round(0.6 * NOISE), None, "stopped", "steps of the converter"),
        (2e-4 * NOISE, "g", "stopped", "the level is only"),
        (np.sin(2 * np.pi * 50 * TIME) + 0.01 * NOISE, None, "bad-data", "mains hum"),
        (np.exp(-TIME) + 1e-4 * NOISE, None, "bad-data", "settling"),
        (machine("normal").signal() * (TIME % 0.2 > 0.05), None, "bad-data", "dropouts"),
        (
            signal.sosfiltfilt(signal.butter(8, 500, fs=RATE, output="sos"), NOISE),
            None,
            "bad-data",
            "nothing lies above",
        ),
    ],
)
def test_what_is_no_measurement_says_nothing_of_the_machine(model, samples, unit, status, cause):
    found = model.diagnose(Recording(samples, RATE, rpm=1480, orders=lookup(6205), units=(unit,)))
    assert (found.status, found.verdict) == (status, "unknown")
    assert cause in found.evidence["reason"]


@pytest.mark.parametrize("label", ["normal", "outer"])
def test_only_the_part_in_which_the_machine_runs_is_judged(model, label):
    running = machine(label)
    found = model.diagnose(running.replace(samples=np.r_[1e-3 * NOISE, 1e-3 * NOISE, running.signal()]))
    assert found.verdict == label
    assert "only that part was judged" in found.evidence["notes"][0]


def test_a_fault_in_a_third_of_a_long_recording_is_not_ok(model):
    parts = [machine(label, seconds=10, seed=seed) for seed, label in enumerate(["normal", "outer", "normal"])]
    diagnosis = model.diagnose(parts[0].replace(samples=np.concatenate([part.signal() for part in parts])))
    assert (diagnosis.status, diagnosis.verdict, diagnosis.findings[0]["kind"]) == ("watch", "unknown", "outer")
    assert diagnosis.evidence["rows"] == [10 * RATE, 20 * RATE]
    assert "in 1 of 3 stretches" in diagnosis.evidence["reason"]


def test_lost_samples_are_no_impacts(model):
    x = machine("normal").signal() + 5
    x[np.arange(0, len(x), RATE / (3.585 * SHAFT)).astype(int)] = 0
    assert model.diagnose(machine("normal").replace(samples=x)).status == "ok"


@pytest.mark.parametrize("stated", [1455, 1545, "1100-1800"])
def test_the_speed_is_measured(model, stated):
    found = model.diagnose(machine("inner").replace(rpm=None), rpm=stated)
    assert found.verdict == "inner"
    assert found.as_json()["rpm"] == pytest.approx(1500, rel=0.003)


@pytest.mark.parametrize("label", ["normal", "inner", "outer"])
@pytest.mark.parametrize("task", ["ramp", "swing", "tachometer"])
def test_a_changing_speed_is_followed(model, label, task):
    assert model.diagnose(verdicts.altered(task, "", machine(label), np.random.default_rng(0))).verdict == label


@given(st.floats(-0.3, 0.3), st.floats(5, 100))
def test_resampling_turns_a_chirp_into_a_tone(ramp, order):
    turns = SHAFT * (TIME + ramp * (TIME**2 / 4 - TIME / 2))
    steady = resampled(Recording(np.sin(2 * np.pi * order * turns), RATE), turns).signal()
    expected = np.sin(2 * np.pi * order * np.linspace(turns[0], turns[-1], len(turns)))
    assert np.abs(steady - expected)[200:-200].max() < 0.02


@pytest.mark.parametrize("count", [3, 5])
def test_the_strokes_of_a_pump_are_no_fault_of_a_race(model, count):
    pump = knocked(shaking(machine("normal"), {1: 1}), np.arange(0, 1.98, 1 / (count * SHAFT)), 6)
    assert not alarms(model.diagnose(pump.replace(orders=lookup(6203))))


@given(st.integers(0, 99), st.sampled_from([("g", 9.80665), ("m/s2", 1.0)]))
def test_velocity_is_the_integral_of_the_band(seed, unit):
    rng = np.random.default_rng(seed)
    inside = sum(rng.uniform(0.5, 2) * np.sin(2 * np.pi * f * TIME + seed) for f in (15, 25, 110, 400, 900))
    outside = 3 * np.sin(2 * np.pi * 3 * TIME) + 50 * np.sin(2 * np.pi * 2000 * TIME) + 9
    channel = Recording((inside + outside) / unit[1], RATE, rpm=1500, units=unit[0])
    assert Velocity.of(channel).rms == pytest.approx(1e3 * integrate.cumulative_trapezoid(inside, TIME).std(), rel=0.01)


def test_a_slow_machine_is_measured_from_two_hertz_and_velocity_is_not_integrated():
    tone = Recording(2**0.5 * np.sin(2 * np.pi * 5 * TIME), RATE, rpm=400, units="mm/s")
    levels = levels_of(tone, Velocity.of(tone))
    assert [levels[name] for name in ("velocity_mm_s", "rms", "crest", "kurtosis")] == pytest.approx(
        [1, 1, 2**0.5, 1.5], rel=0.01
    )
    assert Velocity.of(tone.replace(rpm=1500)).rms < 0.01


@pytest.mark.parametrize(
    ("iso", "alert", "danger"),
    [(None, 7.1, 11), ("1-flexible", 7.1, 11), ("1-rigid", 4.5, 7.1), ("2-flexible", 4.5, 7.1), ("2-rigid", 2.8, 4.5)],
)
def test_the_zones_of_iso_20816_are_those_of_the_worst_axis(model, iso, alert, danger):
    for mm_s, status in (
        (0.9 * alert, "ok"),
        (1.1 * alert, "alert"),
        (0.9 * danger, "alert"),
        (1.1 * danger, "danger"),
    ):
        axes = together(x=shaking(machine("normal"), {1: 0.5}), y=shaking(machine("normal", seed=1), {1: mm_s}))
        found = model.diagnose(axes, iso=iso).as_json()
        assert found["status"] == status
        assert found["velocity_mm_s"] == pytest.approx(mm_s, rel=0.1)
        assert all(finding["channel"] == "y" for finding in found["findings"])


def test_without_a_unit_the_level_is_said_not_to_be_judged(model):
    found = model.diagnose(shaking(machine("normal"), {1: 12}).replace(units=()))
    assert (found.status, found.measured["velocity_mm_s"]) == ("ok", None)
    assert "level was not judged" in found.evidence["reason"]


@pytest.mark.parametrize(
    ("tones", "kind"),
    [
        ({1: 9, 2: 1}, "unbalance"),
        ({1: 5, 2: 7, 3: 2}, "misalignment"),
        (dict.fromkeys(range(1, 8), 3.3), "looseness"),
        ({0.43: 9}, "level"),
    ],
)
def test_a_high_level_gets_its_probable_cause(model, tones, kind):
    found = model.diagnose(shaking(machine("normal"), tones))
    assert alarms(found) == {kind}
    assert found.verdict == ("unknown" if kind == "level" else kind)
    assert model.diagnose(shaking(machine("normal"), {order: v / 5 for order, v in tones.items()})).status == "ok"


def test_a_fault_on_one_axis_is_found_and_its_channel_named(model):
    found = model.diagnose(together(x=machine("normal"), y=machine("normal", seed=1), z=machine("outer")))
    assert (found.verdict, found.findings[0]["channel"], found.evidence["channel"]) == ("outer", "z", "z")
    assert {"kind", "status", "channel", "reason", "action"} <= json.loads(json.dumps(found.findings[0])).keys()


def test_two_faults_are_two_findings(model):
    both = machine("inner").replace(samples=machine("inner").signal() + machine("outer").signal())
    assert alarms(model.diagnose(both)) == {"inner", "outer"}


def test_each_of_two_bearings_is_looked_for(model):
    x = machine("outer").signal() + machine("outer", orders=lookup("ZA-2115"), seed=1).signal()
    found = model.diagnose(Recording(x, RATE, rpm=1500), bearing=["6205", "ZA-2115"])
    assert {(f["kind"], f["evidence"]["bearing"]) for f in found.findings} == {("outer", "6205"), ("outer", "ZA-2115")}


def test_a_broken_cage_is_named(model):
    assert model.diagnose(machine("cage", seconds=4)).verdict == "cage"


@pytest.mark.parametrize("label", ["normal", "inner", "outer"])
def test_with_no_bearing_impacts_are_still_reported(model, label):
    found = model.diagnose(machine(label).replace(orders=None))
    assert alarms(found) == (set() if label == "normal" else {"bearing"})
    assert found.probabilities == {}


@pytest.mark.parametrize(
    ("designation", "geometry"),
    [
        ("6309", (8, 17.462, 72.5, 0)),
        ("SKF 6312 C3", (8, 22.225, 95, 0)),
        ("NU 220", (17, 22, 141, 0)),
        ("22216", (19, 15, 112, 8.5)),
        ("7310", (12, 19.05, 80, 40)),
    ],
)
def test_a_designation_alone_names_the_race_and_says_that_it_is_estimated(model, designation, geometry):
    for label in ("inner", "outer"):
        found = model.diagnose(
            machine(label, orders=Orders.from_geometry(*geometry)).replace(orders=None), bearing=designation
        )
        assert found.verdict == label
        assert found.findings[0]["evidence"]["estimated"]


def test_what_is_no_designation_is_refused():
    assert estimated("pump 3") is None
    with pytest.raises(InputError, match="--geometry"):
        named("XYZ-9")


def test_the_users_table_outranks_an_estimate_and_a_doubled_ball_figure_is_noticed(tmp_path):
    true = Orders.from_geometry(8, 17.462, 72.5, 0)
    table = tmp_path / "bearings.csv"
    table.write_text(f"Designation,BPFO,BPFI,BSF,FTF\n6309-2RS,{true.bpfo},{true.bpfi},{2 * true.bsf},{true.ftf}\n")
    with pytest.warns(UserWarning, match="twice"):
        (bearing,) = jfault.read(Recording(NOISE, RATE), bearing="6309", bearings=table).bearings
    assert not bearing.estimated
    assert bearing.variants[0].bsf == pytest.approx(true.bsf)


def test_against_a_baseline_the_level_counts(model):
    later, baseline = machine("normal", seed=2), [machine("normal", seed=1)]
    found = [model.diagnose(later.replace(samples=gain * later.samples), baseline=baseline) for gain in (1.5, 3, 8, 30)]
    assert [diagnosis.status for diagnosis in found] == ["ok", "watch", "alert", "danger"]


def test_a_faulty_baseline_is_said_to_be_and_hides_nothing(model):
    found = model.diagnose(machine("outer", seed=2), baseline=[machine("outer", seed=1)])
    assert found.verdict == "outer"
    assert any("the baseline is not healthy" in note for note in found.evidence["notes"])


def test_a_model_taught_unbalance_still_names_bearing_faults():
    healthy = [shaking(machine("normal", seed=seed), {1: 0.5}) for seed in range(3)]
    unbalanced = [shaking(machine("normal", seed=seed), {1: 4}).replace(label="unbalance") for seed in range(3, 6)]
    taught = jfault.train(target=healthy + unbalanced, init="pretrained", progress=False)
    for label in ("normal", "inner", "outer", "ball"):
        assert taught.diagnose(shaking(machine(label, seed=9), {1: 0.5})).verdict == label
    assert taught.diagnose(shaking(machine("normal", seed=9), {1: 4})).verdict == "unbalance"
    library = jfault.train(target=healthy + unbalanced, progress=False)
    for label in ("inner", "outer", "ball"):
        assert alarms(library.diagnose(shaking(machine(label, seed=9), {1: 0.5}))) == {label}


def test_real_machines_that_are_stopped_unbalanced_or_worn(model, real_data):
    for stopped in ims.load(ims.SNAPSHOTS[-2:]):
        assert model.diagnose(stopped).status in ("stopped", "bad-data")
    for recording in mfpt_field.load():
        assert "Oil" in recording.name or model.diagnose(recording).status != "ok"
    for recording in adi.load((1800, 3000), conditions=("normal", "unbalance_3", "unbalance_4", "inner_heavy")):
        assert ("unbalance" in alarms(model.diagnose(recording))) == recording.label.startswith("unbalance")


def test_the_floors_hold_on_six_real_machines(model, real_data):
    scores = [
        verdicts.figures([clip.label for clip in some], [model.diagnose(clip).findings for clip in some])
        for some in (clips[:: len(clips) // 130 + 1] for clips in verdicts.machines(False).values())
    ]
    mean = {name: np.mean([one[name] for one in scores if name in one]) for name in verdicts.FIGURES}
    assert mean["false_alarms"] <= 0.01
    assert max(one["false_alarms"] for one in scores) <= 0.03
    assert mean["healthy_ok"] >= 0.8
    assert mean["race_named"] >= 0.92
    assert mean["ball_flagged"] >= 0.6


def test_the_script_scores_each_machine_with_limits_from_the_others(tmp_path):
    verdicts.main(["--out", str(tmp_path), "--simulated", "--task=given"])
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    means = {row["method"]: row for row in rows if row["task"] == "given: mean"}
    assert (means["pretrained"]["race_named"], means["pretrained"]["false_alarms"]) == (1, 0)
    assert means["envelope-rule"]["race_named"] > 0.9
