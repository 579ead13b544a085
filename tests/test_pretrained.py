import json
import subprocess
import sys
from dataclasses import replace

import clip_scores
import cross_machine
import numpy as np
import pretrain
import pytest
from baselines import envelope_rule
from machines import knocked, machine
from scipy import signal

from jfault.data.bearings import Orders
from jfault.data.designations import lookup
from jfault.data.recording import Recording
from jfault.model import load
from jfault.training.checkpoint import PRETRAINED

LABELS = ("normal", "inner", "outer", "ball")
UNNAMED = ("normal", "unknown")


@pytest.fixture(scope="module")
def model():
    return load()


def test_the_checkpoint_is_small_and_ordinary(model):
    assert sum(path.stat().st_size for path in PRETRAINED.rglob("*")) < 2e6
    assert (model.method, model.front_end.name, model.classes) == ("pretrained", "orders", LABELS)


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize(
    ("bearing", "rpm", "rate"),
    [(6205, 1500, 12000), (6203, 900, 25600), (6203, 1500, 64000), ("ZA-2115", 400, 8000), ("UER204", 5800, 100_000)],
)
def test_clear_cases_on_any_machine(model, label, bearing, rpm, rate):
    recording = machine(label, orders=lookup(bearing), rpm=rpm, rate=rate, machine=rpm)
    assert model.diagnose(recording).verdict == label


@pytest.mark.parametrize("label", LABELS)
def test_the_envelope_rule_names_clear_cases(label):
    assert envelope_rule.verdict(machine(label)) == label


def test_the_evidence_gives_lines_that_the_spectrum_shows(model):
    recording = machine("inner", seconds=4)
    diagnosis = model.diagnose(recording)
    json.dumps(diagnosis.as_json(), allow_nan=False)
    assert sum(diagnosis.probabilities.values()) == pytest.approx(1, abs=1e-5)
    lines = {line["name"]: line for line in diagnosis.evidence["lines"]}
    assert lines["2xBPFI"]["frequency_hz"] == pytest.approx(2 * 5.415 * 25, rel=0.003)
    assert lines["BPFI-1x"]["sideband"]
    band = signal.butter(4, np.clip(diagnosis.evidence["band_hz"], 1, 5990), "bandpass", fs=12000, output="sos")
    hertz, power = signal.periodogram(np.abs(signal.hilbert(signal.sosfiltfilt(band, recording.signal()))), 12000)
    for line in lines.values():
        apart = np.abs(hertz - line["frequency_hz"])
        assert power[apart < 0.7].max() > 8 * np.median(power[apart < 12])
    assert "no bearing defect was found" in model.diagnose(machine("normal")).evidence["reason"]


@pytest.mark.parametrize(("count", "size"), [(1, 40), (3, 20), (8, 15)])
def test_knocks_are_no_fault(model, count, size):
    for seed in range(8):
        times = np.random.default_rng(seed).uniform(0, 1.98, count)
        assert model.diagnose(knocked(machine("normal", seed=seed), times, size)).verdict in UNNAMED


def test_a_brief_rattle_at_a_fault_order_is_no_fault(model):
    for seed in range(6):
        times = 0.25 * seed + np.arange(0, 0.25, 1 / (3.585 * 25))
        assert model.diagnose(knocked(machine("normal", seed=seed), times, 10)).verdict in UNNAMED


def test_impacts_with_no_rhythm_are_unknown(model):
    diagnosis = model.diagnose(knocked(machine("normal"), np.random.default_rng(0).uniform(0, 1.98, 60), 15))
    assert diagnosis.verdict == "unknown"
    assert "impulsive" in diagnosis.evidence["reason"]


@pytest.mark.parametrize(("hertz", "rpm"), [(25, 1500), (100, 1500), (120, 1460), (100, 1965)])
def test_the_shaft_and_the_mains_are_no_fault_though_they_lie_on_its_orders(model, hertz, rpm):
    healthy = machine("normal", orders=lookup(6203), rpm=rpm)
    assert model.diagnose(knocked(healthy, np.arange(0, 1.98, 1 / hertz), 6)).verdict in UNNAMED


@pytest.mark.parametrize("label", LABELS)
def test_length_gain_counts_and_speed_errors_leave_the_verdict(model, label):
    whole = machine(label, seconds=8)
    x, time = whole.signal(), np.linspace(0, 1, len(whole))
    drifting = np.interp(time + 0.005 * time * (time - 1), time, x)
    forms = [whole, *clip_scores.clips([whole]), whole.replace(samples=drifting)]
    forms += [whole.replace(samples=(2048 + 400 * x).astype(np.uint16)), whole.replace(samples=1e-6 * x + 1e-3)]
    forms += [whole.replace(rpm=1500 * error) for error in (0.97, 1.03)]
    assert [model.diagnose(form).verdict for form in forms] == [label] * len(forms)


def test_length_does_not_turn_a_faint_line_into_an_alarm(model):
    time = np.arange(120 * 12000) / 12000
    x = np.random.default_rng(0).standard_normal(len(time))
    x *= 1 + 0.025 * sum(np.cos(2 * np.pi * k * 3.585 * 25 * time) for k in (1, 2, 3))
    assert model.diagnose(Recording(x, 12000, rpm=1500, orders=lookup(6205))).verdict == "normal"


@pytest.mark.parametrize("label", ["normal", "outer"])
@pytest.mark.parametrize("rate", [500, 2560])
def test_a_low_rate_is_never_ok(model, label, rate):
    diagnosis = model.diagnose(machine(label, rate=rate))
    assert (diagnosis.verdict, diagnosis.status) == ("unknown", "bad-data")
    assert f"{rate} Hz, is too low" in diagnosis.evidence["reason"]


@pytest.mark.parametrize(
    ("label", "order", "given"),
    [("outer", 3.585, lookup(6203)), ("inner", 5.415, lookup(6203)), ("inner", 5.415, Orders(2.57, 4.43, 1.75, 0.37))],
)
def test_the_wrong_bearing_gives_the_unexplained_order(model, label, order, given):
    diagnosis = model.diagnose(machine(label).replace(orders=given))
    assert diagnosis.verdict == "unknown"
    assert diagnosis.evidence["unexplained_order"] == pytest.approx(order, rel=0.005)
    assert f"order {diagnosis.evidence['unexplained_order']:.1f}"[:-1] in diagnosis.evidence["reason"]


def test_clipping_is_stated_beside_the_verdict(model):
    recording = machine("outer")
    limit = recording.samples.std()
    diagnosis = model.diagnose(recording.replace(samples=np.clip(recording.samples, -limit, limit)))
    assert diagnosis.verdict == "outer"
    assert "clipped" in diagnosis.evidence["notes"][0]
    assert not model.diagnose(recording).evidence["notes"]


def test_a_baseline_passes_its_own_machine_and_no_other(model):
    baseline = [machine("normal", seed=1, rate=24000).replace(orders=None)]
    later = machine("normal", seed=2, rpm=1700)
    assert model.diagnose(later, baseline=baseline).status == "ok"
    assert model.diagnose(machine("inner"), baseline=baseline).verdict == "inner"
    hissing = later.replace(samples=later.signal() + 3 * np.diff(later.signal(), 2, prepend=[0, 0]))
    assert model.diagnose(hissing).verdict == "normal"
    far = model.diagnose(hissing, baseline=baseline)
    assert far.verdict == "unknown"
    assert "baseline" in far.evidence["reason"]


@pytest.mark.parametrize(("own", "grown"), [(3, 12), (4, 20)])
def test_a_baseline_discounts_the_machines_own_lines_unless_they_grow_or_are_clear(model, own, grown):
    def humming(seed, size):
        return knocked(machine("normal", seed=seed), np.arange(0, 1.98, 1 / (3.585 * 25)), size)

    assert model.diagnose(humming(1, own)).verdict == "outer"
    same = model.diagnose(humming(1, own), baseline=[humming(2, own)])
    assert (same.verdict, same.status) == (("normal", "ok") if own == 3 else ("outer", "alert"))
    assert ("are as strong in the baseline" if own == 3 else "the baseline is not healthy") in same.evidence["notes"][0]
    assert model.diagnose(humming(1, grown), baseline=[humming(2, own)]).verdict == "outer"


def test_classes_learnt_on_the_machine_need_no_lines(model):
    tuned = replace(model, judge=replace(model.judge, needs_evidence=False), classes=("ball", "a", "b", "c"))
    assert tuned.diagnose(machine("normal")).verdict == "ball"
    assert replace(tuned, judge=model.judge).diagnose(machine("normal")).status == "ok"


def test_a_verdict_needs_no_heavy_import():
    code = "import sys, jfault.vibration.judge, jfault.nets.order_net; sys.exit('scipy.signal' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_scores_are_balanced_and_unknown_is_wrong_but_no_alarm():
    given = {"normal": ["normal", "unknown", "ball", "normal"], "inner": ["inner"], "ball": ["unknown", "outer"]}
    tested = [Recording(np.zeros(1), label=label, name=verdict) for label in given for verdict in given[label]]
    row = clip_scores.figures([clip_scores.score(tested, lambda clip: clip.name)])
    assert (row["accuracy"], row["race_accuracy"], row["false_alarms"]) == ([0.5], [0.75], [0.25])
    assert row["recall"]["normal"] == (2, 4)


@pytest.mark.slow
def test_the_pretraining_script_makes_a_model(tmp_path):
    pretrain.main(["--out", str(tmp_path), "--machines", "60", "--steps", "40"])
    assert load(tmp_path / "model").diagnose(machine("outer")).probabilities.keys() == set(LABELS)
    assert json.loads((tmp_path / "results.json").read_text())["rows"][0]["accuracy"][0] > 0.25


@pytest.mark.slow
def test_the_cross_machine_script(tmp_path, monkeypatch):
    monkeypatch.setattr(cross_machine, "RATIOS_DB", (0,))
    tasks = [f"--task={kind}/uestc" for kind in ("rig", "baseline", "noise")]
    cross_machine.main(["--out", str(tmp_path), "--simulated", *tasks, "--method=pretrained"])
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["simulated"]
    assert results["rows"][0]["race_accuracy"] == [1]
    assert results["rows"][1]["faulty_called_normal"] == 0
    assert (tmp_path / "noise.png").exists()
