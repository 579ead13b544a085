"""A plant's monitor, from raw exports of normal operation to events."""

import csv
import json
from pathlib import Path

import monitor
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from typer.testing import CliRunner

import jfault
from jfault import Recording
from jfault.cli import app
from jfault.datasets import simulated_plant as plant, tep
from jfault.errors import InputError, UsageError
from jfault.frontends import gaussian
from jfault.frontends.residuals import ages, memory, window
from jfault.frontends.tables import normal_parts
from jfault.methods.monitor import Monitor, upper_limit
from jfault.process.events import parts

START = pd.Timestamp("2024-03-05")
FLOW, LEVEL, HEAT = "feed_flow [m3/h]", "level", "coolant_temperature"
NAMES = [FLOW, *plant.COLUMNS[1:]]


def export(*runs):
    """Runs one after the other, a row a minute."""
    frame = pd.DataFrame(np.concatenate([run.samples for run in runs]), columns=NAMES)
    frame.insert(0, "time", pd.date_range(START, periods=len(frame), freq="min"))
    return frame


def normal(rows=400, seed=1, mode=0):
    return plant.run(rows=rows, seed=seed, mode=mode)


def fault(label, rows=300, **changes):
    return plant.run(label, rows=rows, **{"seed": 1} | changes)


def at(row):
    return (START + pd.Timedelta(minutes=row)).isoformat()


def train(frame, **choices):
    return jfault.train(target=frame, progress=False, **choices)


def notes(model):
    return " ".join(model.info["notes"])


def alarms(diagnosis):
    return ~np.isin(diagnosis.rows, ["normal", "stopped", "bad-data"])


@pytest.fixture(scope="module")
def history():
    return export(normal(3000, seed=0))


@pytest.fixture(scope="module")
def model(history):
    return train(history)


def finds_every_fault(model):
    for label in plant.FAULTS:
        found = model.diagnose(export(fault(label)))
        assert (found.verdict, found.status) == ("unknown", "alert"), label
        assert [event["kind"] for event in found.events] == ["unknown"], label
        assert 100 <= found.events[0]["first_row"] <= 115 and alarms(found)[100:].mean() > 0.9, label
    healthy = model.diagnose(export(normal()))
    assert (healthy.verdict, healthy.status, healthy.events) == ("normal", "ok", [])
    return True


def test_normal_tables_alone_get_a_monitor_that_finds_every_fault(model):
    assert (model.recipe_name, model.classes) == ("monitor", ("normal",))
    assert 0.7 < float(notes(model).partition("False alarms on held-out stretches: ")[2].partition("%")[0]) < 1.5
    assert finds_every_fault(model)


def test_an_event_has_its_times_and_its_tags_in_their_own_units(model):
    (event,) = model.diagnose(export(fault("feed_surge"))).events
    assert (event["start"], event["end"], event["ongoing"]) == (at(100), at(299), True)
    (flow,) = (tag for tag in event["tags"] if tag["name"] == FLOW)
    assert (flow["direction"], flow["unit"]) == ("up", "m3/h") and flow["change"] == pytest.approx(10, abs=1)
    (event,) = model.diagnose(export(fault("feed_temperature_swings"))).events
    assert (event["tags"][0]["name"], event["tags"][0]["direction"]) == ("feed_temperature", "swinging")


def test_a_mild_fault_is_an_alarm(model):
    assert model.diagnose(export(fault("warm_coolant", size=0.3))).status == "alert"


@pytest.mark.parametrize("between", [0, 60])
def test_two_faults_one_after_the_other_are_two_events(model, between):
    frame = export(normal(500))
    frame.loc[100:199, "feed_temperature"] += 5
    frame.loc[200 + between : 399, "concentration"] -= 0.05
    first, second = model.diagnose(frame).events
    assert [e["tags"][0]["name"] for e in (first, second)] == ["feed_temperature", "concentration"]
    assert first["start"] == at(100) and abs(second["first_row"] - 200 - between) <= 8
    assert 399 <= second["last_row"] <= 415 and not second["ongoing"]


def test_a_fault_after_a_gap_has_the_right_time_of_day(model):
    frame = export(fault("hot_feed"))
    frame.loc[90:, "time"] += pd.Timedelta(hours=3)
    assert model.diagnose(frame).events[0]["start"] == at(100 + 180)
    whole = model.front_end(jfault.read(frame))
    np.testing.assert_allclose(whole[90:], model.front_end(jfault.read(frame[90:])), rtol=1e-4)


def test_a_fault_that_lasts_through_a_gap_is_one_event(model):
    assert len(model.diagnose(export(fault("hot_feed", 500)).drop(range(200, 380))).events) == 1


@pytest.mark.parametrize("kind", ["zeros", "noise", "held", "empty"])
def test_a_shutdown_is_left_out(history, kind):
    frame, rows = history.copy(), slice(1000, 1299)
    noise = np.abs(np.random.default_rng(0).normal(0, 0.001, (300, len(NAMES))))
    values = {"zeros": 0.0, "noise": noise, "held": frame.loc[999, NAMES].to_numpy(float), "empty": np.nan}
    frame.loc[rows, NAMES] = values[kind]
    model = train(frame)
    assert f"to {at(1299)}) as a shutdown" in notes(model)
    assert finds_every_fault(model)
    found = model.diagnose(frame)
    assert not found.events and set(found.rows[1000:1300]) == {"stopped" if kind in ("zeros", "noise") else "bad-data"}


def test_a_plant_that_stands_still_is_stopped(model):
    found = model.diagnose(export(normal()).assign(**dict.fromkeys(NAMES, 0.0)))
    assert (found.verdict, found.status) == ("unknown", "stopped")


def test_a_fault_among_the_normal_data_is_left_out():
    model = train(export(normal(1500, 2), fault("coolant_loss", onset=0), normal(1200, 3)))
    assert "as outlying" in notes(model) and finds_every_fault(model)


@pytest.mark.parametrize("when", ["state=Run", "State != cleaning", "load>20", "pump=ON"])
def test_when_says_which_rows_count(tmp_path, when):
    def with_idling(*runs):
        frame = export(*runs)
        idle = np.arange(len(frame)) % 1000 >= 600
        frame.loc[idle, NAMES] *= np.random.default_rng(0).uniform(0.3, 1, (idle.sum(), len(NAMES)))
        states = {"state": ("CLEANING", "RUN"), "load": (5, 80), "pump": ("OFF", "ON")}
        frame.assign(**{name: np.where(idle, *both) for name, both in states.items()}).to_csv(path, index=False)
        return path

    path = tmp_path / "export.csv"
    train(with_idling(normal(3000, 0)), when=when).save(tmp_path / "model")
    found = jfault.load(tmp_path / "model").diagnose(with_idling(normal(1000), fault("leak")))
    assert set(found.rows[600:1000]) == {"stopped"}
    assert [event["first_row"] // 20 for event in found.events] == [55]


def test_bad_cells_and_a_dead_tag_are_passed_over(history, tmp_path):
    def spoilt(frame):
        frame, rng = (
            frame.astype(dict.fromkeys(NAMES, object)).assign(dead="Bad", unwired=0.0),
            np.random.default_rng(0),
        )
        for number, row in enumerate(rng.choice(len(frame), len(frame) // 10, replace=False)):
            frame.loc[row, NAMES[number % 10]] = ("Bad", "I/O Timeout", "", -9999)[number % 4]
        frame.to_csv(tmp_path / "export.csv", index=False)
        return tmp_path / "export.csv"

    model = train(spoilt(history))
    assert "unwired, dead" in notes(model) and "300 cells that hold no reading" in notes(model)
    assert finds_every_fault(model)
    found = model.diagnose(spoilt(export(normal())))
    assert found.status == "ok" and any("40 cells" in note for note in found.evidence["notes"])
    assert model.diagnose(spoilt(export(fault("leak")))).verdict == "unknown"


@pytest.mark.parametrize("tag", [FLOW, "outlet_valve", HEAT])
@pytest.mark.parametrize("value", ["frozen", 0, -9999])
def test_a_failed_sensor_is_a_finding_of_its_own(model, tag, value):
    frame = export(normal())
    frame.loc[200:, tag] = frame.loc[200, tag] if value == "frozen" else value
    found = model.diagnose(frame)
    assert [(f["kind"], f["channel"], f["status"]) for f in found.findings] == [("sensor", tag, "alert")]
    assert found.verdict == "unknown" and found.events[0]["start"] == at(200)


def test_a_failed_sensor_hides_no_fault(model):
    frame = export(fault("hot_feed")).assign(**{LEVEL: np.nan})
    found = {f["kind"]: (f["channel"], f["status"]) for f in model.diagnose(frame).findings}
    assert found == {"sensor": (LEVEL, "watch"), "unknown": ("feed_temperature", "alert")}


@pytest.mark.parametrize("held", [NAMES, NAMES[:3]])
@pytest.mark.parametrize("in_training", [False, True])
def test_held_values_are_no_alarm(history, model, held, in_training):
    def stored(frame):
        return frame.assign(**{name: frame[name].to_numpy()[np.arange(len(frame)) // 10 * 10] for name in held})

    model = train(stored(history)) if in_training else model
    found = model.diagnose(stored(export(normal(1000))))
    assert found.status == "ok" and alarms(found).mean() < 0.02
    assert [event["kind"] for event in model.diagnose(stored(export(fault("hot_feed")))).events] == ["unknown"]


def test_a_tag_that_is_seldom_logged_is_still_watched(history):
    def sampled(frame):
        return frame.assign(**{HEAT: frame[HEAT].where(np.arange(len(frame)) % 30 == 0)})

    model, frame = train(sampled(history)), export(normal())
    assert model.diagnose(sampled(frame)).status == "ok"
    frame.loc[200:, HEAT] += 8
    assert model.diagnose(sampled(frame)).events[0]["tags"][0]["name"] == HEAT


def test_a_long_table_of_tags_is_the_same_as_the_wide_one(model):
    wide = export(fault("leak"))
    long = wide.melt("time", var_name="tag").sort_values("time", kind="stable")
    assert model.diagnose(long).events == model.diagnose(wide).events


def test_slow_drift_is_no_fault_and_a_jump_in_the_same_tag_is():
    frame = export(normal(3000))
    frame["ambient"] = 20 + np.arange(3000) / 300 + np.random.default_rng(0).normal(0, 0.05, 3000)
    model, later = train(frame[:2000]), frame[2000:].reset_index(drop=True)
    assert "is an alarm: ambient" in notes(model) and model.diagnose(later).status == "ok"
    later.loc[500:, "ambient"] += 3
    (event,) = model.diagnose(later).events
    assert event["first_row"] == 500 and event["tags"][0]["change"] == pytest.approx(3, abs=0.3)


def test_several_modes_and_a_change_between_them_are_no_fault():
    def with_pump(frame):
        return frame.assign(standby=np.where(frame[FLOW] > 111, frame["outlet_flow"] / 3 + frame[HEAT], 0))

    model = train(with_pump(export(normal(1500, 0), normal(700, 0, mode=1))))
    assert "2 operating modes" in notes(model) and "sensor" not in notes(model)
    frame = export(normal(), normal(mode=1))
    frame.loc[400:429, NAMES] = np.linspace(frame.loc[399, NAMES], frame.loc[430, NAMES], 30).astype(float)
    found = model.diagnose(with_pump(frame))
    assert found.status == "ok" and "changed its operating mode" in found.evidence["notes"][-1]
    for mode in (0, 1):
        assert model.diagnose(with_pump(export(fault("hot_feed", mode=mode)))).events[0]["first_row"] == 100


def test_a_baseline_takes_the_monitor_to_another_plant(model):
    other = export(normal(mode=2))
    assert model.diagnose(other).status == "alert"
    assert model.diagnose(other, baseline=[jfault.read(export(normal(1000, 0, mode=2)))]).status == "ok"


@pytest.mark.parametrize("asked", [0.01, "5%"])
def test_the_false_alarms_on_new_runs_are_those_asked_for(asked):
    share = 0.05 if asked == "5%" else asked
    for mode in tep.MODES:
        old, new = (normal_parts(tep.mode(mode, runs=[run])) for run in (0, 2))
        model = train([part.replace(label="normal") for part in old], false_alarms=asked)
        assert share / 2 < jfault.evaluate(model, new, progress=False).false_alarms < 2 * share


def test_false_alarms_in_time_are_events():
    long, new = export(normal(10000, 0)), export(normal(10000, 1))
    model = train(long, false_alarms="2/day")
    found = model.diagnose(new)
    assert "(asked for 2/day)" in notes(model) and 7 <= len(found.events) <= 28  # 14 in those seven days
    assert alarms(found).sum() == sum(e["last_row"] + 1 - e["first_row"] for e in found.events)
    rare = train(long, false_alarms="1/year")
    assert "extrapolated" in notes(rare) and not alarms(rare.diagnose(new)).any()
    assert rare.diagnose(export(fault("leak"))).status == "alert"


def test_evaluate_counts_every_alarm(model):
    run = jfault.read(export(fault("leak"), normal(200)), label="leak", onset=at(100), end=at(300))
    with pytest.warns(UserWarning, match="no class leak"):
        score = jfault.evaluate(model, [run], progress=False)
    raised = alarms(model.diagnose(run))
    assert score.false_alarms == np.delete(raised, range(100, 300)).mean() > 0
    assert score.detected == raised[100:300].mean()


def test_a_long_table_is_judged_in_blocks_without_seams(model, monkeypatch):
    run = jfault.read(export(fault("feed_swings", 700)))
    whole = model.front_end(run)
    monkeypatch.setattr("jfault.frontends.residuals.BLOCK", 150)
    np.testing.assert_allclose(model.front_end(run), whole, rtol=1e-3)
    np.testing.assert_allclose(model.front_end(run.cut(0, 333)), whole[:333], rtol=1e-3)


def test_a_long_record_is_learnt_from_stretches_of_it(monkeypatch):
    monkeypatch.setattr("jfault.frontends.residuals.MOST_CELLS", 11 * 5000)
    model = train(export(normal(10000, 0)))
    assert "of 5,000 rows" in notes(model) and finds_every_fault(model)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"false_alarms": 5}, "a share above 0 and up to 0.5"),
        ({"false_alarms": "1/fortnight"}, "such as 1/week"),
        ({"false_alarms": "1/week", "target": [normal()]}, "need a column of times"),
        ({"false_alarms": 0.01, "target": plant.runs()}, "is for a monitor"),
        ({"when": "running"}, "TAG=VALUE"),
        ({"when": "load>3"}, "has no column load"),
        ({"when": "level>1000"}, "at least 50 rows"),
        ({"target": [normal(30)]}, "at least 50 rows"),
        ({"method": "monitor", "target": [fault("leak", onset=0)]}, "needs tables of normal operation"),
        ({"method": "monitor", "target": [Recording(np.ones(99), rate=1e4)]}, "is vibration"),
    ],
)
def test_what_cannot_be_trained_on_names_the_cause(history, choices, message):
    with pytest.raises(InputError, match=message):
        jfault.prepare(**{"target": history} | choices)


def labelled(*labels, onset=100):
    return [jfault.read(export(fault(label, seed=0, onset=onset)), label=label, onset=onset) for label in labels]


def verdicts(named, model, labels):
    """The verdict on a new run of each fault, whose alarms must be the monitor's."""
    found = []
    for label in labels:
        new, old = (each.diagnose(export(fault(label))) for each in (named, model))
        np.testing.assert_array_equal(alarms(new), alarms(old))
        assert [(e["start"], e["end"]) for e in new.events] == [(e["start"], e["end"]) for e in old.events]
        found.append(new.verdict)
    return found


def test_labelled_events_add_names_and_leave_the_alarms(model, tmp_path):
    named = train(labelled("hot_feed", "coolant_loss", onset=0), init=model, method="fuzzy")
    assert verdicts(named, model, ("hot_feed", "coolant_loss", "leak")) == ["hot_feed", "coolant_loss", "unknown"]
    named.save(tmp_path / "named")
    more = train(labelled("leak"), init=tmp_path / "named")
    assert verdicts(more, model, ("hot_feed", "leak", "warm_coolant")) == ["hot_feed", "leak", "unknown"]
    assert more.diagnose(export(normal())).status == "ok"
    with pytest.raises(UsageError, match="names need labelled faults"):
        train(export(normal()), init=model)


def test_an_event_that_two_names_fit_gets_neither(model, tmp_path):
    heater = jfault.read(export(fault("hot_feed", seed=5, onset=100)), label="heater", onset=100)
    named = train([*labelled("hot_feed", "coolant_loss"), heater], init=model, method="fuzzy")
    assert "no one name: hot_feed, heater." in notes(named)
    named.save(tmp_path / "named")
    named = jfault.load(tmp_path / "named")
    assert verdicts(named, model, ("hot_feed", "coolant_loss")) == ["unknown", "coolant_loss"]
    found = named.diagnose(export(fault("hot_feed")))
    assert found.status == "alert" and "heater" in found.findings[0]["reason"]
    assert sorted(found.events[0]["candidates"]) == ["heater", "hot_feed"]


def test_descriptions_add_names(model):
    seen = labelled(*(label for label in plant.FAULTS if label != "feed_temperature_swings"))
    named = train(seen, init=model, attributes=plant.DESCRIPTIONS)
    assert verdicts(named, model, ("leak", "feed_temperature_swings")) == ["leak", "feed_temperature_swings"]


@pytest.mark.slow
def test_another_plant_adds_names(model):
    source = [
        jfault.read(export(run), label=run.label, onset=run.onset)
        for run in plant.runs(("normal", "hot_feed", "coolant_loss"), mode=1)
    ]
    quick = {"pretrain_steps": 100, "tune_steps": 100}
    named = train(None, source=source, init=model, settings=quick)
    assert verdicts(named, model, ("hot_feed", "coolant_loss", "leak")) == ["hot_feed", "coolant_loss", "unknown"]


def test_the_commands(history, tmp_path, monkeypatch):
    def run(*arguments):
        result = CliRunner().invoke(app, arguments)
        assert result.exit_code == 0, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    history.to_csv("history.csv", index=False)
    export(fault("feed_surge"), normal(200), fault("hot_feed")).to_csv("today.csv", index=False)
    text = run("train", "--target", "history.csv", "--false-alarms", "0.5%", "--out", "model")
    assert "Recipe monitor" in text and "(asked for 0.5%)" in text
    text = run("diagnose", "today.csv", "--model", "model", "--events", "events.csv", "--report", "report.html")
    assert "unknown: from 2024-03-05 01:40:00 to" in text and "from 2024-03-05 10:00:00 on: feed_temperature up" in text
    with open("events.csv", encoding="utf-8-sig") as file:
        assert [row["start"] for row in csv.DictReader(file)] == [at(100), at(600)]
    assert "2024-03-05 10:00:00" in (tmp_path / "report.html").read_text()
    (found,) = json.loads(run("diagnose", "today.csv", "--model", "model", "--events", "events.csv", "--json"))
    assert found["status"] == "alert" and len(found["findings"]) == len(found["events"]) == 2
    assert CliRunner().invoke(app, ["diagnose", "today.csv", "--model", "model", "--events", "history.csv"]).exit_code


def test_a_lasting_fault_shows_in_tags_that_follow_set_points():
    """The set points are too many for modes, and change so seldom that every tag seems to drift."""
    gains = np.random.default_rng(0).normal(size=(2, 10))

    def run(rows, seed):
        rng = np.random.default_rng(seed)
        loads = np.repeat(rng.uniform(-1, 1, (rows // 300, 2)), 300, axis=0)
        return 10 + loads @ gains + 0.02 * rng.normal(size=(rows, 10))

    model, later = train([Recording(run(6000, 1))]), run(3000, 2)
    assert len(model.front_end.modes) == 1 and alarms(model.diagnose(Recording(later))).mean() < 0.03
    later[:, 3] += 0.5 * np.clip(np.arange(-1000, 2000) / 500, 0, 1)
    found = model.diagnose(Recording(later))
    assert alarms(found)[1500:].mean() > 0.95 and found.findings[0]["channel"] == "3"


def test_the_experiment_runs_and_gives_its_kept_results(tmp_path):
    monitor.main(["--out", str(tmp_path), "--task", "modes/0.05", "--method", "monitor"])
    root = Path(__file__).parents[1]
    new, kept = (
        json.loads((p / "results.json").read_text())["rows"] for p in (tmp_path, root / "experiments/kept/monitor")
    )
    (old,) = (row for row in kept if (row["task"], row["method"]) == ("modes/0.05", "monitor"))
    assert new[0]["false_alarms"] == pytest.approx(old["false_alarms"], abs=0.002)


def test_the_floors_hold_on_the_public_data(real_data):
    loop, classic = monitor.on_skab("monitor"), monitor.on_tep("monitor", shutdown=True)
    assert loop["f1"] >= 0.78 and loop["false_alarms"] <= 0.14
    assert classic["detected"] >= 0.8 and classic["false_alarms"] <= 0.02


@given(st.integers(0, 99))
def test_a_residual_equals_a_regression_on_what_is_present(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5))
    precision, row = np.linalg.inv(x.T @ x / len(x)), x[:1].copy()
    weights = np.linalg.lstsq(x[:, 1:], x[:, 0])[0]
    assert gaussian.residuals(row, precision, 1)[0, 0] == pytest.approx(x[0, 0] - x[0, 1:] @ weights)
    row[0, 3:] = np.nan
    expected = x[0, :3] @ np.linalg.lstsq(x[:, :3], x[:, 3:])[0]
    np.testing.assert_allclose(gaussian.completed(row, precision)[0, 3:], expected, rtol=1e-5)


@given(st.integers(1, 60), st.integers(1, 20))
def test_a_window_equals_pandas_within_each_stretch(rows, length):
    rng = np.random.default_rng(rows)
    x, breaks = np.where(rng.random((rows, 2)) < 0.2, np.nan, rng.normal(size=(rows, 2))), rng.random(rows) < 0.1
    ((total, count),) = window(x, ages(breaks), length)
    expected = pd.DataFrame(x).groupby(np.cumsum(breaks)).rolling(length, min_periods=1).mean().fillna(0)
    np.testing.assert_allclose(total / count, expected, atol=1e-12)


@pytest.mark.parametrize("rows", [4000, 40000])
def test_memory_is_the_autocorrelation_time_of_an_autoregression(rows):
    from scipy.signal import lfilter

    x = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(rows, 20)), axis=0)
    assert np.median(memory(x / x.std(0))) * rows == pytest.approx(1.8 / 0.2, rel=0.2)


def test_a_limit_beyond_the_record_follows_an_exponential_tail():
    samples = np.random.default_rng(0).exponential(size=(50, 1000))
    assert np.median([upper_limit(sample, 1e-5) for sample in samples]) == pytest.approx(np.log(1e5), rel=0.1)


def test_stray_alarms_make_no_event_and_move_none():
    novelty = np.zeros(200)
    novelty[[10, 50, 95, 140]], novelty[100:130] = (9, 1.2, 1.1, 1.1), 3
    limits = Monitor().limits(np.ones((100, 2)), np.zeros(100))
    assert limits.events(novelty, np.zeros(200)) == [(100, 130)]


def test_rows_are_split_only_where_other_tags_take_over():
    signature = np.repeat([[1.0, 0, 0], [3, 1, 0], [0, 0, 1], [1, 0, 0]], [40, 40, 50, 5], axis=0)
    assert parts(signature, 24, 0.3) == [(0, 80), (80, 135)]
