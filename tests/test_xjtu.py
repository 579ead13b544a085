import json

import fuzzy_cwru
import numpy as np
import pytest

from jfault.datasets import simulated, xjtu
from jfault.errors import InputError, MissingDataError

FAULTS = {"2_1": "inner", "2_2": "outer", "2_3": "cage"}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Simulated files in the published layout: both ends of each life, and one minute between them."""
    data = tmp_path_factory.mktemp("data")
    for bearing, fault in FAULTS.items():
        folder = data / "xjtu" / "XJTU-SY_Bearing_Datasets" / "37.5Hz11kN" / f"Bearing{bearing}"
        folder.mkdir(parents=True)
        life = xjtu.BEARINGS[bearing][1]
        for minute in (1, 2, 10, life - 1, life):
            kind = fault if minute > 10 else "normal"
            x = simulated.bearing(kind, orders=xjtu.ORDERS, rpm=2250, rate=25600, seconds=0.5, seed=life + minute)
            table = np.c_[x.samples, np.arange(len(x)) + minute]
            header = "Horizontal_vibration_signals,Vertical_vibration_signals"
            np.savetxt(folder / f"{minute}.csv", table, "%.6g", ",", header=header, comments="")
    return data


@pytest.fixture
def files(archive, monkeypatch):
    monkeypatch.setenv("JFAULT_DATA", str(archive))


def test_the_first_minutes_are_normal_and_the_last_faulty(files):
    recordings = xjtu.load("2_1", channel="vertical")
    assert [(r.label, r.signal()[0]) for r in recordings] == [
        ("normal", 1),
        ("normal", 2),
        ("inner", 490),
        ("inner", 491),
    ]
    assert (recordings[0].rate, recordings[0].rpm, recordings[0].orders) == (25600, 2250, xjtu.ORDERS)
    assert xjtu.load("2_1")[0].channels == ("Horizontal_vibration_signals",)


def test_missing_files_and_overlapping_ends_are_refused(files):
    with pytest.raises(MissingDataError, match="by hand"):
        xjtu.load("3_1")
    with pytest.raises(InputError, match="from each end"):
        xjtu.load("2_1", files=3)


def test_a_life_that_is_cut_short_is_pointed_out(tmp_path, monkeypatch):
    monkeypatch.setenv("JFAULT_DATA", str(tmp_path))
    folder = tmp_path / "xjtu" / "Bearing2_1"
    folder.mkdir(parents=True)
    for minute in (1, 2):
        (folder / f"{minute}.csv").write_text("Horizontal_vibration_signals,Vertical_vibration_signals\n1,2\n3,4\n")
    with pytest.warns(UserWarning, match="failed at 491.csv"):
        xjtu.load("2_1", files=1)


def test_the_task_runs_on_the_files(files, tmp_path):
    fuzzy_cwru.main(["--task", "xjtu", "--method", "fuzzy-tuned", "--seeds", "1", "--out", str(tmp_path)])
    (row,) = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert row["task"] == "xjtu" and row["accuracy"][0] > 0.9
