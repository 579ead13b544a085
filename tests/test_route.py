"""A point's history, from files and a register, as `jfault route` gives it."""

import csv
import json
import os
from datetime import datetime, timedelta

import histories
import numpy as np
import pytest
from hypothesis import given, strategies as st
from machines import RATE, machine
from scipy import stats

import jfault
from jfault import cli
from jfault.datasets import example_files
from jfault.datasets.simulated_rounds import STORIES, State, recording
from jfault.errors import InputError
from jfault.vibration import prognosis
from jfault.vibration.traces import Trace
from jfault.workflows import measuring

STORY, HEALTHY = STORIES[0], State()
COLUMNS = {"rate": RATE, "rpm": 1480, "bearing": 6205}


def signal(month, state=HEALTHY, gain=1, **story):
    return gain * recording(STORY._replace(**story), state, 2 * month).signal()


def louder(*gains):
    return [signal(month, gain=gain) for month, gain in enumerate(gains)]


def damaged(*sizes):
    return [signal(month, State("outer", size)) for month, size in enumerate(sizes)]


class Plant:
    """Monthly files in a folder for each point, and their register."""

    def __init__(self, folder):
        self.folder, self.rows = folder, []

    def add(self, signals, machine="pump", point="a", **cells):
        (own := self.folder / machine / point).mkdir(parents=True, exist_ok=True)
        for month, x in enumerate(signals):
            np.save(own / f"{2026 + month // 12}-{month % 12 + 1:02}-10.npy", x)
        self.rows.append({"machine": machine, "point": point, "path": f"{machine}/{point}"} | COLUMNS | cells)
        return self

    @property
    def register(self):
        with (path := self.folder / "register.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, {name: 0 for row in self.rows for name in row})
            writer.writeheader()
            writer.writerows(self.rows)
        return path

    def route(self):
        return jfault.route(self.register, cache=self.folder / "cache")

    def statuses(self):
        return "".join(day.status[0] for day in self.route()[0].history)


@pytest.fixture
def plant(tmp_path):
    return Plant(tmp_path)


@pytest.mark.parametrize(
    ("gains", "statuses"),
    [
        ((1, 1, 1, 1.5, 0.7, 1.5), "oooooo"),
        ((1, 1, 1, 2.4, 2.4, 1, 2.4, 2.4, 2.4), "ooowwowwa"),
        ((1, 1, 1, 5, 5), "oooad"),
        ((1, 1, 1, 30), "oood"),
        ((1, 2.4, 2.4, 2.4, 2.4, 2.4, 2.4), "owwaaaa"),
    ],
)
def test_a_jump_alarms_at_once_and_a_small_rise_must_last(plant, gains, statuses):
    assert plant.add(louder(*gains)).statuses() == statuses


def test_a_new_weak_line_is_an_alarm_once_it_has_lasted(plant):
    (point,) = plant.add(damaged(0, 0, 0, 0.145, 0.145, 0.145)).route()
    assert [day.status for day in point.history[2:]] == ["ok", "watch", "watch", "alert"]
    assert (point.findings[0]["kind"], point.since) == ("outer", datetime(2026, 6, 10))


def test_no_day_sees_a_later_one(plant):
    plant.add(damaged(0, 0, 0, 0.2, 0.3, 0.5, 0.8, 2), point="a").add(damaged(0, 0, 0, 0, 0.2, 0.6, 1, 1), point="b")
    whole = {point.point: point.as_json()["history"] for point in plant.route()}
    for month in range(8, 1, -1):
        for file in plant.folder.glob(f"pump/*/2026-{month:02}-10.npy"):
            file.unlink()
        assert all(point.as_json()["history"] == whole[point.point][: month - 1] for point in plant.route())


def test_a_failing_bearing_ranks_above_a_stable_one_that_was_faulty_from_the_start(plant):
    failing, stable = plant.add(damaged(3, 3, 3, 3, 3), "old").add(damaged(0, 0, 0, 0.3, 0.5), "new").route()
    assert (failing.machine, failing.status, stable.status) == ("new", "alert", "alert")
    assert {day.status for day in stable.history} == {"alert"}
    assert "have not grown" in stable.findings[0]["reason"]
    assert stable.days_left is None


def test_a_stopped_machine_enters_no_trend_and_turns_nothing_green(plant):
    still = np.round(0.6 * np.random.default_rng(0).standard_normal(RATE))
    sound, failing = damaged(0, 0, 0, 0), damaged(0, 0, 0, 0, 0.8)
    assert plant.add([still, still, still, *sound, still, failing[4], still]).statuses() == "sssoooosaa"


def test_fading_lines_lower_no_status_while_the_level_is_high(plant):
    noise = [signal(month, gain=gain) for month, gain in enumerate((1.6, 1.7, 1.8, 1.9, 3), 20)]
    (point,) = plant.add([*damaged(0, 0, 0, 0.8), *noise]).route()
    assert "".join(day.status[0] for day in point.history) == "oooaaaaad"
    assert point.findings[0]["kind"] == "outer"


def test_a_repair_starts_a_new_history(plant):
    plant.add([*damaged(0, 0, 0, 0.6, 0.6), *louder(3, 3, 3, 3)], repaired="25.05.2026")
    assert plant.statuses() == "oooaaoooo"


def test_each_speed_has_its_own_normal(plant):
    for month, (rpm, gain) in enumerate([(1000, 1), (1800, 3), (1000, 1), (1800, 3), (1800, 3), *[(1000, 3)] * 3], 1):
        np.save(plant.folder / f"{month}.npy", signal(month, gain=gain, rpm=rpm))
        plant.rows.append({"machine": "m", "path": f"{month}.npy", "time": f"2026-{month}-1"} | COLUMNS | {"rpm": rpm})
    assert plant.statuses() == "ooooowwa"


def test_a_line_belongs_to_the_point_that_hears_it_best(plant):
    plant.add(damaged(0, 0, 0, 0.4, 0.5), point="far").add(damaged(0, 0, 0, 0.6, 0.7), point="near")
    near, other, far = plant.add(damaged(0, 0, 0, 0.4, 0.5), "other").route()
    assert [(p.point, p.status) for p in (near, other, far)] == [("near", "alert"), ("a", "alert"), ("far", "ok")]
    assert "stronger at point near" in far.notes[-1]


def test_short_records_are_trended_by_level(plant):
    (point,) = plant.add([x[:1200] for x in louder(1, 1, 1, 3, 3, 3)]).route()
    assert (point.history[2].status, point.status, point.findings[0]["kind"]) == ("ok", "alert", "level")
    assert "too short" in point.notes[0]


def test_the_days_left_hold_the_true_time_of_a_steady_growth(plant):
    (point,) = plant.add(louder(1, 1, 1, *1.13 ** np.arange(4, 14))).route()
    danger = next(day.time for day in point.history if day.status == "danger")
    given = [day for day in point.history if day.status == "alert" and day.days_left]
    assert len(given) >= 3
    assert all(day.days_left[0] < (danger - day.time).days < day.days_left[1] for day in given)


@given(st.integers(0, 999), st.floats(0.05, 1))
def test_a_trend_is_scipys_line_and_noise_is_none(seed, slope):
    rng = np.random.default_rng(seed)
    days = np.sort(rng.uniform(0, 30, 20))
    times, margins = [datetime(2026, 1, 1) + timedelta(days=day) for day in days], slope * (45 - days)
    margins += 0.01 * slope * rng.standard_normal(20)
    assert prognosis.days_to_limit(times, margins) == pytest.approx(
        -margins[-1] / stats.linregress(days, margins).slope
    )
    assert prognosis.days_to_limit(times, 9 + rng.standard_normal(20)) is None


@given(st.floats(30, 300))
def test_a_trace_keeps_the_amplitudes_of_lines(hertz):
    values = np.zeros(4000)
    values[np.rint(4 * hertz * np.array([1, 2, 3])).astype(int)] = 3, 4, 12
    assert Trace.of(np.arange(4000) / 4, values, 600).harmonics(hertz) == pytest.approx(13, rel=0.01)


def test_a_points_model_gives_its_findings(plant):
    def hissing(month):
        return signal(month) + 0.05 * np.diff(np.random.default_rng(month).standard_normal(len(signal(0)) + 2), 2)

    taught = [("normal", signal(n)) for n in (30, 31)] + [("dry", hissing(n)) for n in (32, 33)]
    target = [machine("normal").replace(samples=x, label=label, rpm=1480) for label, x in taught]
    jfault.train("fuzzy", target=target, progress=False).save(plant.folder / "model")
    (point,) = plant.add([*louder(1, 1, 1), hissing(3)], model="model").route()
    assert (point.history[2].status, point.status, point.findings[0]["kind"]) == ("ok", "alert", "dry")


def test_only_new_or_changed_files_are_read_and_the_cache_is_safe_to_spoil(plant, monkeypatch):
    first, read, measure = plant.add(louder(1, 1, 1)).route()[0].as_json(), [], measuring.measure
    monkeypatch.setattr(measuring, "measure", lambda r, *rest: read.append(r.name[-9:-7]) or measure(r, *rest))
    assert (plant.route()[0].as_json(), read) == (first, [])
    for month in ("02", "04"):
        np.save(plant.folder / f"pump/a/2026-{month}-10.npy", signal(9, gain=30)[1:])
    assert (plant.statuses(), sorted(read)) == ("odod", ["02", "04"])
    plant.rows[0]["unit"] = "m/s2"
    assert plant.route()[0].history[0].as_json()["velocity_mm_s"] == pytest.approx(1, abs=0.5)
    (plant.folder / "cache/measurements.sqlite").write_bytes(b"spoilt" * 999)
    with pytest.warns(UserWarning, match="safe to delete"):
        assert plant.statuses() == "odod"


def test_the_time_comes_from_the_row_the_file_or_the_path_and_never_from_the_disk(plant):
    x, start = signal(0), np.datetime64("2026-02-02T08:00")
    stamps = np.datetime_as_string(start + (np.arange(len(x)) * 1e9 / RATE).astype("m8[ns]"))
    (plant.folder / "2026-07-07.csv").write_text("time,g\n" + "".join(map("{},{}\n".format, stamps, x)))
    for age, name in enumerate(("2026-03-03.npy", "2026-09-09.npy")):
        np.save(plant.folder / name, x)
        os.utime(plant.folder / name, (age, age))
    plant.rows = [{"machine": "m", "path": path} | COLUMNS for path in ("2026-03-03.npy", "2026-07-07.csv")]
    plant.rows.append({"machine": "M ", "path": "2026-09-09.npy", "time": "15 Jan 2026"} | COLUMNS)
    assert [f"{day.time:%m-%d %H}" for day in plant.route()[0].history] == ["01-15 00", "02-02 08", "03-03 00"]


@pytest.mark.parametrize(("name", "cause"), [("03-04-2026.npy", "ambiguous"), ("last.npy", "has no date")])
def test_a_file_with_no_clear_date_is_an_error_and_its_point_is_not_green(plant, capsys, name, cause):
    np.save(plant.add(louder(1, 1)).add(louder(1, 1), "fan").folder / "pump/a" / name, signal(0))
    assert cli.run(["route", str(plant.register), "--json"]) == 1
    out, err = capsys.readouterr()
    assert [(p["machine"], p["status"]) for p in json.loads(out)] == [("pump", "bad-data"), ("fan", "ok")]
    assert name in err
    assert cause in err


def test_a_register_needs_its_machines(plant):
    del plant.add(louder(1)).rows[0]["machine"]
    with pytest.raises(InputError, match="needs its machine"):
        plant.route()


def test_the_command_on_the_demos_plant(tmp_path, capsys):
    example_files.write(tmp_path)
    register, report, table = (tmp_path / name for name in ("route.csv", "route.html", "points.csv"))
    register.write_text(register.read_text().replace("conveyor,", "=<i>x,") + "lost,a,nowhere,12000,1480,6205,,\n")
    assert cli.run(["route", str(register), "--json", "--report", str(report), "--csv", str(table)]) == 1
    points = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert [(p["machine"], p["status"], p["findings"][0]["kind"]) for p in points[:5]] == [
        ("feed pump", "danger", "outer"),
        ("exhaust fan", "alert", "unbalance"),
        ("=<i>x", "alert", "inner"),
        ("lost", "bad-data", "signal"),
        ("standby pump", "stopped", "signal"),
    ]
    assert {p["machine"] for p in points if p["overdue"]} == {"cooling fan", "lost"}
    assert {"time", "path", "status", "findings", "levels"} <= points[0]["history"][0].keys()
    html = report.read_text(encoding="utf-8")
    assert "<i>x" not in html
    assert html.index("exhaust fan") < html.index("Overdue or unreadable") < html.index("data-waterfall=")
    assert [row["machine"] for row in csv.DictReader(table.open(encoding="utf-8-sig"))][2] == "'=<i>x"
    assert cli.run(["route", str(register), "--csv", str(register)]) == 2


@pytest.mark.slow
def test_the_floors_hold_on_real_runs_to_failure(real_data, tmp_path):
    histories.main(["--out", str(tmp_path), "--method=route"])
    rows = {row["task"]: row for row in json.loads((tmp_path / "results.json").read_text())["rows"]}
    assert all((rows[f"ims/bearing {n}"]["first_alarm"] or 999) >= 500 for n in (1, 2, 3, 4))
    assert rows["ims"]["named_at"] <= 580
    assert rows["ims"]["danger_hours"] >= 6
    assert (rows["ims"]["ranked_first"], rows["ims"]["echo_alarms"]) == (1, 0)
    assert (rows["femto"]["missed"], rows["femto"]["too_early"]) == (0, 0)
    assert min(rows["ims"]["within"], rows["femto"]["within"]) >= 0.8
