"""The data sets, front ends and verdict rule of process tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from jfault import Model, Recording
from jfault.datasets import simulated_plant, tep
from jfault.errors import InputError
from jfault.frontends.dynamics import FEATURES, Dynamics
from jfault.frontends.rows import Rows
from jfault.frontends.series import trailing_mean
from jfault.methods.base import Prediction, State
from jfault.process.judge import RowJudge, strongest_stretch

NAMES = ("flow", "level", "heat")


def table(rows=200, seed=0, shift=(0, 0, 0), **facts):
    noise = np.random.default_rng(seed).normal(size=(rows, 3))
    noise[facts.get("onset") or 0 :] += shift
    return Recording(noise * [1, 10, 0.1] + [5, -200, 1], **{"channels": NAMES, "label": "normal"} | facts)


@pytest.fixture(scope="module")
def plant():
    return simulated_plant.runs()


def test_the_modes_come_with_the_package():
    runs = tep.mode(1, faults=[0, 4, 6], runs=[0])
    assert [(r.label, r.onset, r.samples.shape) for r in runs] == [
        ("normal", None, (500, 53)),
        ("fault04", 160, (500, 53)),
        ("fault06", 160, (301, 53)),
    ]
    coolant = Rows("linear").fit(runs, ())(runs[1])[:, tep.COLUMNS.index("XMV10")]
    assert abs(coolant[159]) < 4 < coolant[160]
    assert all(np.isfinite(r.samples).all() for r in tep.mode(3))
    with pytest.raises(InputError, match="operating mode 2"):
        tep.mode(2)


def test_the_classic_files(real_data):
    normal, fault = tep.classic([0, 1])
    (test,) = tep.classic([1], test=True)
    assert (normal.samples.shape, fault.samples.shape, test.samples.shape) == ((500, 52), (480, 52), (960, 52))
    assert (fault.onset, test.onset) == (None, 160)
    np.testing.assert_allclose(normal.samples.mean(0), test.samples[:160].mean(0), rtol=0.2)


@pytest.mark.parametrize("mode", [0, 1, 2])
def test_the_simulated_plant_is_steady_until_the_onset(mode):
    runs = simulated_plant.runs(mode=mode)
    front_end = Rows("linear").fit(runs[:1], ())
    for run in runs[1:]:
        size = np.sqrt((front_end(run).reshape(3, 100, -1) ** 2).mean(1)).max(1)
        assert size[0] < 2.5 and size[2] > 3.5, run.label
    assert len({tuple(words.values()) for words in simulated_plant.DESCRIPTIONS.values()}) == len(runs) - 1


def test_rows_are_scaled_by_normal_operation_alone():
    normal, faulty = table(2000), table(shift=(0, 50, 0), label="leak", onset=100)
    healthy = np.concatenate([normal.samples, faulty.samples[:100]])
    z = Rows("linear").fit([normal, faulty], ())(faulty)
    np.testing.assert_allclose(z, (faulty.samples - healthy.mean(0)) / healthy.std(0), rtol=0.01, atol=0.01)


def test_unscaled_rows_are_the_values_in_float64():
    x = Rows("none").fit([table()], ())(table(seed=1))
    assert x.dtype == np.float64 and (x == table(seed=1).samples).all()


def test_a_wild_value_does_not_set_the_scale():
    spoilt = table(500)
    spoilt.samples[7, 0] = -9999
    assert Rows().fit([spoilt], ()).scale[0] == pytest.approx(1, abs=0.15)


def test_without_normal_rows_the_offset_comes_from_the_shared_classes():
    source = [table(), table(seed=1, shift=(20, 0, 0), label="surge")]
    target = [table(seed=2, shift=(27, 3, 0), label="surge")]
    np.testing.assert_allclose(Rows().fit(target, source).centre, [12, -170, 1], rtol=0.05)


def test_faulty_tables_of_a_known_plant_do_not_move_its_normal_operation():
    known, faulty = Rows().fit([table()], ()), [table(seed=1, shift=(20, 0, 0), label=None)]
    for fitted in (Rows().fit(faulty, [table()]), known.fit(faulty, ())):
        np.testing.assert_array_equal(fitted.centre, known.centre)


@pytest.mark.parametrize("front_end", [Rows(), Dynamics()])
def test_columns_are_matched_by_name(front_end):
    fitted, run = front_end.fit([table()], ()), table(seed=1)
    extra = np.hstack([run.samples[:, ::-1], run.samples[:, :1] * np.nan])
    np.testing.assert_array_equal(fitted(Recording(extra, channels=("HEAT", "level", " Flow", "note"))), fitted(run))
    np.testing.assert_array_equal(fitted(Recording(run.samples)), fitted(run))


def test_both_domains_get_the_same_columns():
    counter = np.arange(200.0)[:, None]
    source = [Recording(np.hstack([counter, table().samples]), channels=("n", *NAMES), label="normal")]
    target = [Recording(np.hstack([table().samples[:, :0:-1], counter]), channels=("heat", "level", "n"))]
    with pytest.warns(UserWarning, match="left out.*flow"):
        assert Rows().fit(source, target).columns == Rows().fit(target, source).columns == ("heat", "level")


@pytest.mark.parametrize(
    ("samples", "channels", "message"),
    [
        (np.ones((5, 2)), NAMES[:2], "lacks 1 of the model's 3 columns: heat"),
        (np.ones((5, 4)), (), "lacks 3"),
        (np.ones((5, 4)), (*NAMES, "flow"), "more than one column is named flow"),
        (np.ones((0, 3)), NAMES, "empty"),
    ],
)
def test_a_table_that_cannot_be_used_names_the_cause(samples, channels, message):
    with pytest.raises(InputError, match=message):
        Dynamics().fit([table()], ())(Recording(samples, channels=channels))


@given(st.integers(1, 60), st.integers(1, 40))
def test_trailing_mean_equals_pandas(rows, window):
    x = np.random.default_rng(rows).normal(size=(rows, 2))
    np.testing.assert_allclose(trailing_mean(x, window), pd.DataFrame(x).rolling(window, min_periods=1).mean())


@given(st.integers(1, 299))
def test_dynamics_never_looks_ahead(plant, stop):
    front_end = Dynamics().fit(plant[:2], ())
    np.testing.assert_allclose(front_end(plant[2].cut(0, stop)), front_end(plant[2])[:stop], atol=1e-6)


def test_dynamics_is_about_zero_in_normal_operation_whatever_the_units(plant):
    new = simulated_plant.run(seed=1)
    x = Dynamics().fit(plant, ())(new)
    assert x.shape == (300, 11, len(FEATURES)) and abs(x.mean((0, 1))).max() < 0.15
    assert not x[:, simulated_plant.COLUMNS.index("stirrer_speed")].any()
    in_other_units = [r.replace(samples=1.8 * r.samples + 32) for r in (*plant, new)]
    np.testing.assert_allclose(Dynamics().fit(in_other_units[:-1], ())(in_other_units[-1]), x, atol=1e-4)


def test_the_residual_shows_a_small_fault_in_a_variable_that_wanders():
    rng = np.random.default_rng(0)
    both = rng.normal(size=(3000, 1)) + 0.1 * rng.normal(size=(3000, 2))
    both[2000:, 0] += 0.4
    run = Recording(both, label="drift", onset=2000)
    x = Dynamics().fit([run], ())(run)[:, 0]
    contrast = x[2100:].mean(0) / x[:2000].std(0)
    assert contrast[FEATURES.index("residual mean 8")] > 3 * contrast[FEATURES.index("mean 8")]


def test_a_faster_table_looks_back_as_far_in_time():
    front_end, slow = Dynamics().fit([table(rate=1.0)], ()), table(seed=1, rate=1.0)
    fast = slow.replace(samples=np.repeat(slow.samples, 5, axis=0), rate=5.0)
    np.testing.assert_array_equal(front_end(fast)[4::5], front_end(slow))


@pytest.mark.parametrize("rows", [0, 1, 6, 30])
def test_dynamics_copes_with_few_normal_rows_or_none(plant, rows):
    few = [r.cut(100 - rows * (number == 0), 140) for number, r in enumerate(plant[1:])]
    for other in ((), plant):
        x = Dynamics().fit(few, other)(plant[0])
        assert np.isfinite(x).all() and np.abs(x).mean() < 0.8


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=25))
def test_strongest_stretch_equals_a_search(scores):
    start, stop, total = strongest_stretch(np.array(scores))
    assert (
        total == sum(scores[start:stop]) == max(sum(scores[i:j]) for j in range(len(scores) + 1) for i in range(j + 1))
    )


class Thresholds(State):
    """A high flow is a surge, a high level is a leak, and a high heat is like neither."""

    def predict(self, x):
        import jax

        return Prediction(jax.nn.softmax(3 * x.at[:, 2].set(6)[:, [2, 0, 1]]), x[:, 2] / 6)


@pytest.fixture(scope="module")
def model():
    return Model(
        "thresholds",
        "thresholds",
        Rows("linear").fit([table(2000)], ()),
        RowJudge(),
        Thresholds(),
        ("normal", "surge", "leak"),
    )


@pytest.mark.parametrize(("rows", "onset"), [(300, 100), (5000, 4980), (6, 0), (1, 0)])
def test_a_fault_that_starts_part_way_is_the_verdict(model, rows, onset):
    found = model.diagnose(table(rows, 1, (0, 12, 0), onset=onset))
    assert (found.verdict, found.evidence["onset"], found.evidence["end"]) == ("leak", onset, rows)
    assert found.rows == ["normal"] * onset + ["leak"] * (rows - onset)
    assert found.probabilities["leak"] > 0.99
    assert found.evidence["variables"][0]["name"] == "level"
    assert found.evidence["variables"][0]["shift"] == pytest.approx(12, abs=1.5)


def test_a_fault_that_passes_is_still_reported(model):
    run = table(1000, 1)
    run.samples[300:360, 0] += 12
    found = model.diagnose(run)
    assert (found.verdict, found.evidence["onset"], found.evidence["end"]) == ("surge", 300, 360)


@pytest.mark.parametrize("rows", [40, 400, 20000])
def test_stray_alarms_leave_a_table_normal(model, rows):
    run = table(rows, 1)
    run.samples[np.random.default_rng(0).random(rows) < 0.1, 0] += 12
    run.samples[-1, 0] += 12
    found = model.diagnose(run)
    assert found.verdict == "normal" and found.evidence["onset"] is None and "surge" in found.rows


def test_a_faint_alarm_must_last_longer_than_a_plain_one():
    abnormal = np.repeat([0.0, 1, 0], [200, 30, 200])
    assert RowJudge().fault_stretch(abnormal, np.full((430, 1), 8.0)) == (200, 230)
    assert RowJudge().fault_stretch(abnormal, np.full((430, 1), 3.0)) is None
    assert RowJudge().fault_stretch(abnormal.repeat(4), np.full((1720, 1), 3.0)) == (800, 920)


def test_rows_unlike_every_class_are_unknown(model):
    run = table(200, 1, (0, 0, 15), onset=50)
    run.samples[60:70] += [12, 0, -1.5]  # A few rows of a known fault do not outvote them.
    found = model.diagnose(run)
    assert found.verdict == "unknown" and found.rows[49:51] == ["normal", "unknown"]
    assert found.evidence["variables"][0]["name"] == "heat"


def test_a_baseline_moves_normal_operation(model):
    elsewhere, baseline = table(seed=1, shift=(30, 0, 0)), [table(seed=2, shift=(30, 0, 0), label=None)]
    assert model.diagnose(elsewhere).verdict == "surge"
    assert model.diagnose(elsewhere, baseline=baseline).verdict == "normal"
    assert model.diagnose(table(seed=1, shift=(30, 12, 0)), baseline=baseline).verdict == "leak"
    with pytest.raises(InputError, match="at least 5 rows"):
        model.diagnose(elsewhere, baseline=[table(2)])
