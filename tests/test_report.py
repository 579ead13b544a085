import base64
import csv
import io
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import jfault
from jfault.data.designations import lookup
from jfault.datasets.simulated import bearing
from jfault.diagnosis import Diagnosis, Failure
from jfault.errors import StorageError
from jfault.report import charts, destination, page, process, spectra, spreadsheet, vibration
from jfault.vibration.levels import levels_of

ODD_NAMES = ("<b>x</b>", "[red]", "$a_$", "=1+1")


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def model():
    return jfault.load()


@pytest.fixture(scope="module")
def report(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    with page.writing(path, model, "pretrained") as fleet:
        for label, name in zip(("normal", "inner", "outer"), ODD_NAMES, strict=False):
            recording = bearing(label, orders=lookup(6205), rpm=1800, rate=12000, seconds=2).replace(name=name)
            fleet.add(page.card(model, recording, model.diagnose(recording)))
        fleet.add(Failure(ODD_NAMES[3], "<i>no such file</i>"))
    return path


def test_the_worst_come_first_and_names_stay_text(report):
    parsed = Parsed(report.read_text(encoding="utf-8"))
    assert [a["data-status"] for _, a in parsed.tags if "data-status" in a] == ["alert", "alert", "failed", "ok"]
    assert {*ODD_NAMES, "<i>no such file</i>"} <= set(parsed.texts)


def test_the_page_needs_nothing_outside_it(report):
    html = report.read_text(encoding="utf-8")
    tags = Parsed(html).tags
    links = [a[name] for _, a in tags for name in ("href", "src") if name in a]
    assert set(links) == {"data:,", *(f"#{a['id']}" for tag, a in tags if tag in ("section", "header"))}
    assert not re.search(r"https?:|url\(|@import", html)
    assert len(html) - len(spectra.library("uPlot.iife.js")) < 4 * 35_000


def test_found_lines_are_drawn_where_the_bearing_puts_them(model):
    recording = bearing("inner", orders=lookup(6205), rpm=1800, rate=12000, seconds=2).replace(units="g")
    drawn = vibration.details(recording, model.diagnose(recording))
    assert (drawn["velocity"]["unit"], drawn["plain"]["unit"]) == ("mm/s RMS", "g")
    for chart in (drawn["plain"], drawn["whitened"]):
        marks = {(mark["part"], mark["name"]): mark["hertz"] for mark in chart["marks"]}
        assert marks["found", "BPFI"][0] == pytest.approx(marks["inner", "BPFI"][0], rel=0.01)
        assert ("found", "") in marks
        values = np.frombuffer(base64.b64decode(chart["data"]), np.uint8)
        assert values[round((5.415 * 30 - chart["start"]) / chart["step"]) :][:1] > 200


def test_the_filter_works_in_a_browser(report, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    clicked = tmp_path / "clicked.html"
    click = "<script>document.querySelector('button.ok').click()</script>"
    clicked.write_text(report.read_text(encoding="utf-8") + click, encoding="utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + (" no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else "")
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/profile",
        clicked.as_uri(),
    ]
    tags = Parsed(subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout).tags
    assert [a["data-status"] for _, a in tags if "data-status" in a and "hidden" not in a] == ["ok"]
    assert [a["id"] for tag, a in tags if tag == "section" and "hidden" not in a] == ["file-4"]


@pytest.mark.parametrize(("seconds", "text"), [(2, "Give the speed and the bearing"), (0.1, "too short")])
def test_a_recording_with_no_speed_is_still_drawn(model, seconds, text):
    recording = bearing("outer", orders=lookup(6205), rpm=1800, rate=12000, seconds=seconds)
    diagnosis = Diagnosis("x", "<b>x</b>", {"<b>x</b>": 1.0}, {"reason": "why", "notes": []})
    html = page.card(model, recording.replace(rpm=None, orders=None), diagnosis).html
    assert text in html
    assert "<b>x" not in html


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_statistics_equal_those_of_scipy(dtype):
    x = (20_000 + 900 * np.random.default_rng(0).laplace(size=1000)).astype(dtype)
    exact = x.astype(float)
    peak = np.abs(exact - exact.mean()).max()
    expected = {"rms": exact.std(), "peak": peak, "crest": peak / exact.std()}
    expected |= {"kurtosis": stats.kurtosis(exact, fisher=False), "unit": None, "velocity_mm_s": None}
    assert levels_of(jfault.Recording(x), None) == pytest.approx(expected)


@given(st.integers(2, 50_000), st.floats(0, 1))
def test_a_chart_keeps_a_single_impact_in_its_place(length, where):
    values = np.zeros(length)
    values[at := round(where * (length - 1))] = 1
    chart = charts.Chart.of(values, charts.Axis(0, 1), charts.Axis(0, 1))
    points = np.array(re.findall(r"-?\d+", chart.path), int).reshape(-1, 2).cumsum(0)
    column, level = points[points[:, 1].argmin()]
    assert level == 0
    assert column / chart.columns == pytest.approx(at / (length - 1), abs=0.003)


def test_ticks_are_round():
    assert charts.Axis(-0.25, 0.35).ticks(3) == [(8.33, "-0.2"), (41.67, "0"), (75.0, "0.2")]


def test_lanes_show_each_stretch_and_a_lone_alarm():
    rows = ["normal"] * 3000 + ["leak"] * 1000
    rows[1000] = "leak"
    normal, leak = process.lanes(rows)
    assert (normal["verdict"], normal["count"], leak["count"]) == ("normal", 2999, 1001)
    assert leak["stretches"] == [{"left": 25, "width": 0.25, "faint": True}, {"left": 75, "width": 25, "faint": False}]


def test_no_cell_is_a_formula():
    file = io.StringIO()
    sheet = spreadsheet.Spreadsheet(file, ["=1+1", 'a,"b"'])
    diagnosis = Diagnosis("@x", "=1+1", {"=1+1": 0.75, 'a,"b"': 0.25}, {"reason": "-2", "notes": ["+a", "b"]})
    sheet.add(diagnosis)
    sheet.add(replace(diagnosis, verdict="unknown"))
    sheet.add(Failure(" =cmd", "no such file"))
    first, second, third = csv.DictReader(io.StringIO(file.getvalue()))
    assert [first[name] for name in ("path", "verdict", "reason", "notes")] == ["'@x", "'=1+1", "'-2", "'+a; b"]
    assert (first["probability"], first['p_a,"b"'], second["probability"]) == ("0.75", "0.25", "")
    assert (third["path"], third["error"]) == ("' =cmd", "no such file")
    assert spreadsheet.SIGNATURE.match(file.getvalue().encode())
    assert not spreadsheet.SIGNATURE.match(file.getvalue().replace("\n", ",my remarks\n").encode())


def test_an_interrupted_page_leaves_the_old_one(model, report, tmp_path):
    path = shutil.copy(report, tmp_path / "old.html")
    with pytest.raises(KeyboardInterrupt), page.writing(path, model, "pretrained"):
        raise KeyboardInterrupt
    assert path.read_bytes() == report.read_bytes()
    assert list(tmp_path.iterdir()) == [path]


def test_only_an_earlier_output_may_be_replaced(report, tmp_path):
    destination.check(report, page.SIGNATURE, "report")
    (tmp_path / "mine.html").write_text("<!doctype html><html>")
    for path in (tmp_path / "mine.html", tmp_path):
        with pytest.raises(StorageError, match="left as it is"):
            destination.check(path, page.SIGNATURE, "report")
