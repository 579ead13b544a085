import jax
import numpy as np
import pytest

from jfault import prepare
from jfault.data.designations import lookup
from jfault.data.recording import Recording
from jfault.datasets import simulated_plant
from jfault.datasets.simulated import bearing
from jfault.workflows import transfer_check
from jfault.workflows.transfer_check import BASELINE, RESULT, check_transfer, hold_out

LABELS = ("normal", "inner", "outer")


def machine(seed, takes=1):
    facts = {"orders": lookup(6205), "rpm": 1800, "rate": 12000, "seconds": 1}
    return [bearing(label, seed=seed + take, **facts).replace(rpm=None) for label in LABELS for take in range(takes)]


def ftnn_check(target):
    training = prepare("ftnn", machine(0), target, settings={"steps": 40, "batch": 8, "learning_rate": 0.003})
    model = training.run()
    before = jax.tree.map(np.copy, model.state)
    found = check_transfer(training, model)
    jax.tree.map(np.testing.assert_array_equal, before, model.state)
    return found


def test_labels_score_the_model_beside_its_baseline_and_wrong_ones_raise_doubts():
    target = machine(5)
    found = ftnn_check(target)
    assert found.figures["balanced accuracy"] == {RESULT: 1, BASELINE: 1}
    assert not found.doubts
    swapped = [recording.replace(label=label) for recording, label in zip(target, np.roll(LABELS, 1), strict=True)]
    assert ftnn_check(swapped).doubts == ("its balanced accuracy is only 0%",)


def test_without_labels_a_familiar_target_passes_and_a_foreign_one_is_doubted():
    target = [recording.replace(label=None) for recording in machine(5)]
    found = ftnn_check(target)
    assert "no labels" in found.basis
    assert found.figures["same verdict as the result"][BASELINE] == 1
    assert not found.doubts
    time = np.arange(12000) / 12000
    tones = [Recording(np.sin(2 * np.pi * hertz * time), 12000) for hertz in (900, 2100, 5000)]
    assert "resemble no class" in ftnn_check(tones).doubts[-1]


@pytest.mark.parametrize("per_row", [False, True])
def test_no_sample_is_both_kept_and_scored(per_row):
    labels = ["normal"] * 3 + ["leak"]
    data = [Recording(np.arange(100) + 100 * i, label=label) for i, label in enumerate(labels)]
    data[3] = data[3].replace(onset=80)
    kept, parts = hold_out(data, per_row, seed=0)
    scored = np.concatenate([recording.samples[row:, 0] for recording, row in parts])
    assert sorted([*scored, *np.concatenate([recording.samples[:, 0] for recording in kept])]) == list(range(400))
    assert list(scored[-7:] >= 394) == [False] + [True] * 6


def test_a_labelled_target_is_scored_on_recordings_that_the_trial_never_saw(monkeypatch):
    training = prepare("fuzzy", target=machine(0, takes=2))
    scored, trials = [], []
    tally, again = transfer_check.tally, transfer_check._again
    monkeypatch.setattr(transfer_check, "tally", lambda model, r, **more: scored.append(r) or tally(model, r, **more))
    monkeypatch.setattr(transfer_check, "_again", lambda *a, **k: trials.append(again(*a, **k)) or trials[-1])
    found = check_transfer(training, training.run())
    assert found.figures["balanced accuracy"] == {RESULT: 1}
    assert len(scored) == 3
    assert not {r.name for r in scored} & {r.name for r in trials[0].request.target}


def test_fdat_is_scored_on_a_fault_whose_examples_are_hidden(monkeypatch):
    monkeypatch.setattr(transfer_check, "FAULTS_HIDDEN", 1)
    trials, again = [], transfer_check._again
    monkeypatch.setattr(transfer_check, "_again", lambda *a, **k: trials.append(again(*a, **k)) or trials[-1])
    training = prepare("fdat", simulated_plant.runs(rows=160, onset=60), attributes=simulated_plant.DESCRIPTIONS)
    found = check_transfer(training, training.run())
    assert list(found.figures) == ["balanced accuracy", "recall of feed_surge"]
    assert "feed_surge" not in {recording.label for recording in trials[0].request.source}
