"""Manifests, folders, and the typed tables behind them."""

from pathlib import Path

import numpy as np
import pytest

from jfault.data.bearings import Orders
from jfault.data.designations import lookup
from jfault.data.recording import Recording
from jfault.data.sheets import read_sheet
from jfault.data.sources import entries, listed, recordings
from jfault.errors import InputError

CLEAN = (
    "path,label,rate,rpm,bearing\nruns/a.npy,normal,12000,1797.5,6205\nruns/b.npy,leak,25600,1500,\nruns/c.npy,,,,\n"
)
FORMS = {
    "clean": CLEAN,
    "spreadsheet": "\ufeffPath; Label ;Rate;RPM;Bearing\r\nruns\\a.npy; Normal ;12000;1797,5;6205\r\n;;;;\r\n"
    "Runs\\B.npy;leak;25 600;1500;\r\n.\\runs\\c.npy;;;;\r\n",
    "titles": "Survey, March,,,\n\n# by night\n" + CLEAN + ",,,,\n",
    "units and totals": "path;label;rate;rpm;bearing\n;;kHz;rpm;\nruns/a.npy;normal;12;1.797,5;6.205\n"
    "runs/b.npy;leak;25,6;1500\nruns/c.npy\nTotal;;37,6\n",
    "tabs": CLEAN.replace(",", "\t"),
    "other headings": "Notes,File name,Class,Sample rate (kHz),Speed [Hz],Bearing\n"
    '"loud, hot",runs/a.npy,NORMAL,12,29.958333333,SKF 6205-2RS\n,runs/b.npy,leak,25.6,25,n/a\n,runs/c.npy,-\n',
    "pandas": ",path,label,rate,rpm,bearing\n0,runs/a.npy,normal,12000.0,1797.5,6205.0\n"
    '1,runs/b.npy,leak,"25,600",1500.0,NaN\n2,runs/c.npy,NaN,NaN,NaN,NaN\n',
}


@pytest.fixture
def folder(tmp_path):
    def make(*names, **texts):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            with open(tmp_path / name, "wb") as file:
                np.save(file, np.random.default_rng(0).normal(size=200))
        for name, text in texts.items():
            (tmp_path / f"{name}.csv").write_bytes(text.encode())
        return tmp_path

    return make


def assert_clean(path):
    a, b, c = recordings(path)
    assert [Path(r.name).name for r in (a, b, c)] == ["a.npy", "b.npy", "c.npy"]
    assert [(r.label, r.rate, r.orders) for r in (a, b, c)] == [
        ("normal", 12000, lookup(6205)),
        ("leak", 25600, None),
        (None, None, None),
    ]
    assert (a.rpm, b.rpm, c.rpm) == (pytest.approx(1797.5), 1500, None)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_manifest_is_the_clean_one(folder, form):
    assert_clean(folder("runs/a.npy", "runs/b.npy", "runs/c.npy", survey=FORMS[form]) / "survey.csv")


def test_a_manifest_in_a_workbook(folder):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["About", "this survey"])
    tab = book.create_sheet()
    for row in (
        ["Survey"],
        [],
        ["Path", "Label", "Rate", "RPM", "Bearing"],
        ["runs/a.npy", "Normal", 12e3, 1797.5, 6205],
    ):
        tab.append([None, *row])
    tab.append([None, "runs/b.npy", "leak", 25600, "1500"])
    tab.append([None, "runs/c.npy"])
    path = folder("runs/a.npy", "runs/b.npy", "runs/c.npy") / "survey.xlsx"
    book.save(path)
    assert_clean(path)


def test_options_fill_in_what_a_row_leaves_open(folder):
    path = folder("runs/a.npy", "runs/b.npy", "runs/c.npy", m=CLEAN) / "m.csv"
    own = Recording(np.arange(9.0), rate=500, orders=lookup(6203))
    a, _, c, d = recordings([path, own], rate=8000, rpm=900, orders=(3, 5, 2, 0.4))
    assert (a.rate, a.rpm, a.orders) == (12000, 1797.5, lookup(6205))
    assert (c.rate, c.rpm, c.orders) == (8000, 900, Orders(3, 5, 2, 0.4))
    assert (d.rate, d.rpm, d.orders) == (500, 900, lookup(6203))


def test_orders_and_onset_in_a_manifest(folder):
    text = "path;bearing;bpfo;bpfi;bsf;ftf;onset\na.npy;custom;3,585;5,415;2,357;0,398;160.0\n"
    (recording,) = recordings(folder("a.npy", m=text) / "m.csv")
    assert (recording.orders, recording.onset) == (Orders(3.585, 5.415, 2.357, 0.398), 160)


def test_a_bad_row_fails_alone(folder):
    text = "path,rate,bpfo\na.npy,1000,\ngone.npy,1000,\na.npy,fast,\na.npy,1000,3.5\n,1000,\n"
    good, *bad = entries(folder("a.npy", m=text) / "m.csv")
    assert len(good.read()) == 200
    for entry, cause in zip(
        bad, ["gone.npy: no such file", "'fast'", "line 5.*bpfi", "line 6 has no path"], strict=True
    ):
        with pytest.raises(InputError, match=cause):
            entry.read()
    with pytest.raises(InputError, match=r"(?s)gone.npy.*fast"):
        recordings(folder() / "m.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,label\na.npy,x\n", "column named path"),
        ("path,label\n", "lists no files"),
        ("path,label,Label\na.npy,x,y\n", "two columns"),
        ("path,rpm\na.npy,1797,5\n", "line 2 has 3 cells"),
        ("\n\n", "empty"),
    ],
)
def test_a_bad_manifest(folder, text, cause):
    with pytest.raises(InputError, match=f"m.csv: .*{cause}"):
        listed(folder(m=text) / "m.csv")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
@pytest.mark.parametrize("label", ["Lagerschäden", "Maß", "usé", "öl"])
def test_a_manifest_from_windows(tmp_path, encoding, label):
    (tmp_path / "m.csv").write_bytes(f"path;label\na.npy;{label}".encode(encoding))
    assert found(tmp_path / "m.csv") == [("a.npy", label)]


def test_a_recording_whose_notes_name_a_file_is_no_manifest(folder):
    root = folder(x="File name,x.csv\na,b\n" + "0.5,0.25\n" * 5, y="Path,C:\\logs\na,b,c\n" + "0.5,0.25,1\n" * 5)
    assert [recording.channels for recording in recordings(root)] == [("a", "b"), ("a", "b", "c")]


def found(data):
    return [(Path(entry.path).name, entry.label) for entry in entries(data)]


def test_subfolders_are_classes_and_clutter_is_passed_over(folder):
    clutter = [".DS_Store", "Normal/._2.npy", "README.txt", "plot.png", "__MACOSX/1.npy", "IDV1/~$1.xlsx", "Thumbs.db"]
    data = ["Normal/10.npy", "Normal/2.npy", "IDV1/day/1.npy", "unlabelled/2004.02.12.10.32.39", "loose.npy"]
    assert found(folder(*clutter, *data, results="path,verdict\nloose.npy,inner\n")) == [
        ("1.npy", "IDV1"),
        ("loose.npy", None),
        ("2.npy", "normal"),
        ("10.npy", "normal"),
        ("2004.02.12.10.32.39", None),
    ]


def test_a_folder_uses_its_own_manifest_and_keeps_the_files_that_it_omits(folder):
    root = folder("runs/a.npy", "runs/b.npy", manifest="path,label\nruns/b.npy,leak\n")
    assert found(root) == [("b.npy", "leak"), ("a.npy", None)]
    folder(manifest="path,rate\nruns/b.npy,1000\n")
    assert found(root) == [("b.npy", "runs"), ("a.npy", "runs")]


def test_labels_that_differ_in_case_are_one_class(folder):
    text = "path,label\na.npy,Leak\na.npy, leak\na.npy,IDV1\na.npy,Idv1\na.npy,<b>x</b>\n"
    assert [e.label for e in entries(folder(m=text) / "m.csv")] == ["leak", "leak", "IDV1", "IDV1", "<b>x</b>"]


def test_an_empty_folder_and_a_bad_option_fail_at_once(tmp_path):
    with pytest.raises(InputError, match="no recordings"):
        entries(tmp_path)
    with pytest.raises(InputError, match="catalogue"):
        entries("a.npy", bearing="9999")


def test_a_sheet_with_no_known_heading(tmp_path):
    (tmp_path / "x.csv").write_text('Faults of unit 2;;\n\n;place;course\nleak;"tank; top";step\n\nwear;pump\n')
    assert read_sheet(tmp_path / "x.csv") == (
        ["", "place", "course"],
        [["leak", "tank; top", "step"], ["wear", "pump", ""]],
        [4, 6],
    )


def test_a_row_holds_for_each_file_of_its_folder_or_pattern(folder):
    text = "path,label,rate\npump,leak,1000\nfan/*.npy,,2000\n**/deep?.npy,,\ngone/*.npy,,\n"
    files = ["pump/10.npy", "pump/2.npy", "pump/README.txt", "fan/a.npy", "fan/b.dat", "x/y/deep1.npy"]
    home = folder(*(f"site [1]/{name}" for name in files)) / "site [1]"
    (home / "m.csv").write_text(text)
    *good, bad = entries(home / "m.csv")
    assert [(Path(e.path).name, e.label, e.read().rate) for e in good] == [
        ("2.npy", "leak", 1000),
        ("10.npy", "leak", 1000),
        ("a.npy", None, 2000),
        ("deep1.npy", None, None),
    ]
    with pytest.raises(InputError, match="matches no recording"):
        bad.read()


def test_one_file_in_several_rows_with_their_own_channels_and_units(folder):
    text = "path,channel,unit,Sensitivity (mV/g)\nx.csv,a,mm/s,\nx.csv,b,,100\n"
    root = folder(x="a,b\n0.5,0.25\n0.25,0.75\n0.5,0.5\n", manifest=text)
    for data in (root, root / "manifest.csv"):
        assert [(r.channels, r.units, r.samples[0, 0]) for r in recordings(data)] == [
            (("a",), ("mm/s",), 0.5),
            (("b",), ("g",), 2.5),
        ]
