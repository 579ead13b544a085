"""The cleaning that every process method shares, and onsets and ends as times."""

import numpy as np
import pandas as pd
import pytest

import jfault
from jfault import Model, Recording
from jfault.data import sources
from jfault.datasets import simulated_plant as plant
from jfault.errors import InputError
from jfault.frontends.dynamics import Dynamics
from jfault.frontends.healthy import tidied
from jfault.frontends.rows import Rows
from jfault.frontends.symptoms import Symptoms

KNOWN = ("normal", "feed_surge", "hot_feed", "coolant_loss", "feed_swings")
TIMES = np.datetime64("2024-03-05T12:00", "ns") + np.arange(2000) * np.timedelta64(1, "m")


def timed(run):
    return run.replace(times=TIMES[: len(run)].copy(), rate=1 / 60, samples=run.samples.copy())


@pytest.fixture(scope="module")
def model() -> Model:
    """A library from tables with a shutdown, bad cells and a frozen tag in them."""
    normal, *faults = timed(plant.run(rows=1500)), *map(timed, plant.runs(KNOWN[1:]))
    normal.samples[400:550] = 0
    normal.samples[900:1100, 1] = normal.samples[900, 1]
    for run in (normal, *faults):
        run.samples[::37, 2], run.samples[5::91, 4] = np.nan, -9999
    return jfault.train("fuzzy", target=[normal, *faults], progress=False)


def test_training_says_what_it_left_out_and_still_names_the_faults(model):
    notes = " ".join(model.info["notes"])
    assert "Left out 150 of 2,700 rows (2024-03-05T18:40:00 to 2024-03-05T21:09:00" in notes
    assert "feed_temperature (frozen)" in notes and "hold no reading, in level, outlet_flow" in notes
    assert [model.diagnose(run).verdict for run in plant.runs(KNOWN, seed=1)] == list(KNOWN)


@pytest.mark.parametrize("tag", [0, 1, 8])
@pytest.mark.parametrize("value", ["frozen", 0, -9999])
def test_a_failed_sensor_gets_no_process_faults_name(model, tag, value):
    run = plant.run(seed=1)
    run.samples[150:, tag] = run.samples[150, tag] if value == "frozen" else value
    found = model.diagnose(run)
    assert [(f["kind"], f["channel"]) for f in found.findings] == [("sensor", plant.COLUMNS[tag])]


def test_bad_cells_held_values_and_a_stop_are_no_alarm(model):
    run = plant.run(seed=1, rows=600)
    held = run.replace(samples=run.samples[np.arange(600) // 10 * 10])
    run.samples[::50, 0], run.samples[300:400] = np.nan, 0
    assert [model.diagnose(each).status for each in (run, held)] == ["ok", "ok"]


@pytest.mark.parametrize("between", [0, 100])
def test_two_named_faults_are_two_events(model, between):
    runs = plant.run("hot_feed", seed=1), plant.run("coolant_loss", seed=1, onset=between)
    found = model.diagnose(timed(Recording(np.concatenate([run.samples for run in runs]), channels=plant.COLUMNS)))
    assert [event["verdict"] for event in found.events] == ["hot_feed", "coolant_loss"]
    assert found.events[0]["start"].startswith("2024-03-05T13:4")
    assert {finding["kind"] for finding in found.findings} == {"hot_feed", "coolant_loss"}


@pytest.mark.parametrize("front_end", [Dynamics(), Symptoms()])
def test_no_window_reaches_across_a_gap(front_end):
    fitted, run = front_end.fit([timed(plant.run())], ()), timed(plant.run("leak"))
    run.times[200:] += np.timedelta64(3, "h")
    np.testing.assert_allclose(fitted(run)[200:], fitted(run.cut(200, 300)), atol=1e-5)


def test_when_serves_a_named_method_too():
    def with_state(run):
        run.samples[:50] *= 0.5
        return run.replace(states={"state": np.where(np.arange(len(run)) < 50, "warming", "run").astype(object)})

    training = jfault.prepare("fuzzy", target=[*map(with_state, plant.runs(KNOWN))], when="state=run")
    assert len(training.problem.target.x) == 250 * len(KNOWN)
    assert training.front_end.cleaned(with_state(plant.run())).stopped.sum() == 50


def test_a_clean_table_is_left_as_it_is():
    runs = plant.runs()
    assert tidied(runs) == (runs, [])


def test_a_sensor_that_jumps_to_full_scale_or_freezes_after_a_drift_has_failed():
    run = plant.run(seed=1)
    run.samples[100:, 7] = 100
    run.samples[:, 9] += np.minimum(np.arange(300), 100) / 10
    run.samples[200:, 9] = np.median(run.samples[100:200, 9])
    failures = Rows().fit([plant.run()], ()).cleaned(run).failures
    assert [(f.tag, f.start, f.stop) for f in failures] == [(7, 100, 300), (9, 200, 300)]


def test_a_valve_that_runs_into_its_stop_is_no_failed_sensor():
    run = plant.run(seed=1)
    run.samples[100:, 7] = np.minimum(run.samples[100:, 7] + np.arange(200), 100)
    assert not Rows().fit([plant.run()], ()).cleaned(run).failures


@pytest.mark.parametrize(
    "onset",
    ["2024-03-05 13:40", "2024-03-05T13:39:30+01:00", "5.3.2024 13:40", "03/05/2024 1:40 PM", TIMES[100], "100"],
)
def test_an_onset_may_be_a_time(onset):
    run = jfault.read(timed(plant.run("leak")), onset=onset, end=pd.Timestamp("2024-03-05 14:00"))
    assert run.labels(300) == ["normal"] * 100 + ["leak"] * 20 + ["normal"] * 180


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"onset": "2023-01-01"}, "not within the table's times, 2024-03-05T12:00:00 to"),
        ({"onset": "soon"}, "a number or a time"),
        ({"onset": 100, "end": "2024-03-05 12:30"}, "comes before the onset"),
    ],
)
def test_a_time_that_cannot_be_placed_names_the_cause(facts, message):
    with pytest.raises(InputError, match=message):
        jfault.read(timed(plant.run()), **facts)


def test_the_other_events_of_a_file_are_not_normal(tmp_path):
    pd.DataFrame(plant.run().samples, columns=plant.COLUMNS).assign(time=TIMES[:300]).to_csv(tmp_path / "a.csv")
    (tmp_path / "events.csv").write_text(
        "path,label,onset\na.csv,leak,2024-03-05 15:20\na.csv,surge,2024-03-05 12:50\n"
    )
    leak, surge = sources.recordings(tmp_path / "events.csv")
    assert (leak.labels(len(leak)), surge.labels(len(surge))) == (["leak"] * 100, ["normal"] * 50 + ["surge"] * 150)
    spans = [("surge", 50, 100), ("leak", 200, 250)]
    events = [sources.Entry(tmp_path / "a.csv", label, {"onset": a, "end": b}) for label, a, b in spans]
    parts = [entry.read() for entry in sources.one_event_each(events)]
    assert [(len(part), part.onset, part.end) for part in parts] == [(100, 50, 100), (200, 100, 150)]
