"""Text tables as instruments, loggers and spreadsheets write them."""

import gzip
import re
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, strategies as st

from jfault.data.read import read
from jfault.data.readers import assembly, clock, text
from jfault.errors import InputError

RATE = 12800
X = np.random.default_rng(0).normal(size=(2500, 2)).round(5)
T = np.arange(len(X)) / RATE
START = datetime(2024, 2, 1, 23, 59, 59, 900000)


def rows(form, comma=False):
    """One line for each sample, from a format over a, b, t (seconds), i (the row) and d (a datetime)."""
    lines = [
        form.format(
            a=a, b=b, t=t, ms=1000 * t, i=i, d=START + timedelta(seconds=t), e=1.7e9 + t, ems=int(1.7e12 + 1000 * t)
        )
        for i, (t, (a, b)) in enumerate(zip(T, X, strict=True))
    ]
    body = "\n".join(lines) + "\n"
    return body.replace(".", ",") if comma else body


@pytest.fixture
def load(tmp_path):
    def load(content, name="x.csv", **facts):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(tmp_path / name, **facts)

    return load


LVM = (
    "LabVIEW Measurement\t\nSeparator\tTab\nDate\t2024/02/01\nTime\t10:15:00.5\n***End_of_Header***\t\n"
    "\t\nChannels\t2\t\t\nSamples\t2500\t2500\t\nX0\t0.0000000000000000E+0\t0.0000000000000000E+0\t\n"
    "Delta_X\t7.812500E-5\t7.812500E-5\t\n***End_of_Header***\t\t\t\nX_Value\ta\tb\tComment\n"
)
# The file, its channel names and its rate.
FORMS = {
    "one column": (rows("{a}"), ("0",), None),
    "one column, named": ("accel\n" + rows("{a}"), ("accel",), None),
    "one column, name with spaces": ("Drive end (g)\n" + rows("{a}"), ("Drive end (g)",), None),
    "one column, exponents": (rows("{a:.8E}"), ("0",), None),
    "one column, Fortran": (rows("{a:.8E}").replace("E", "D"), ("0",), None),
    "one column, decimal commas": (rows("{a}", True), ("0",), None),
    "one column, decimal commas, named": ("Accel, g\n" + rows("{a}", True), ("Accel, g",), None),
    "one column, quoted decimal commas": (rows('"{a}"', True), ("0",), None),
    "one column, trailing comma": (rows("{a},"), ("0",), None),
    "one column, notes": ("Pump 7\nSample rate: 12.8 kHz\nSamples: 2500\n" + rows("{a}"), ("0",), RATE),
    "one column, notes and name": ("# fs=12800\n2500\naccel\n" + rows("{a}"), ("accel",), RATE),
    "one column, footer": ("a\n" + rows("{a}") + "End of data\n", ("a",), None),
    "one column, no last newline": (rows("{a}").strip(), ("0",), None),
    "one row": (",".join(map(str, X[:, 0])), ("0",), None),
    "one row, decimal commas": (";".join(map(str, X[:, 0])).replace(".", ",") + "\r\n", ("0",), None),
    "two rows": ("\n".join(" ".join(map(str, x)) for x in X.T), ("0", "1"), None),
    "commas": (rows("{a},{b}"), ("0", "1"), None),
    "commas and spaces": ("a, b\n" + rows("{a}, {b}"), ("a", "b"), None),
    "tabs": ("a\tb\n" + rows("{a}\t{b}"), ("a", "b"), None),
    "tabs, decimal commas": (rows("{a}\t{b}", True), ("0", "1"), None),
    "tabs and spaces": (rows("\t{a}  {b}"), ("0", "1"), None),
    "bars": ("a|b\n" + rows("{a}|{b}"), ("a", "b"), None),
    "aligned": ("    a        b\n-------- --------\n" + rows("{a:10.5f} {b:10.5f} "), ("a", "b"), None),
    "spaces, decimal commas": (rows("{a} {b}", True), ("0", "1"), None),
    "semicolons": ("a;b\n" + rows("{a};{b}"), ("a", "b"), None),
    "German Excel": (
        "\ufeffsep=;\nZeit [s];a;b\n" + rows("{t:.9f};{a};{b}", True).replace("\n", "\r\n"),
        ("a", "b"),
        RATE,
    ),
    "all quoted": ('"a","b"\n' + rows('"{a}","{b}"'), ("a", "b"), None),
    "quoted decimal commas": ("a,b\n" + rows('"{a}"|"{b}"', True).replace("|", ","), ("a", "b"), None),
    "old Mac lines": ("a,b\r" + rows("{a},{b}").replace("\n", "\r"), ("a", "b"), None),
    "mark and no header": ("\ufeff" + rows("{a},{b}"), ("0", "1"), None),
    "empty rows": ("\n,\na,b\n\n" + rows("{a},{b}\n,\n") + ",\n,\n", ("a", "b"), None),
    "empty columns": (",Title,,,\n,a,,b,\n" + rows(",{a},,{b},"), ("a", "b"), None),
    "same names": ("a,a\n" + rows("{a},{b}"), ("a", "a.1"), None),
    "numbers for names": ("time,101,102\n" + rows("{t},{a},{b}"), ("101", "102"), RATE),
    "units row": ("Time,a,b\nms,g,m/s²\n" + rows("{ms},{a},{b}"), ("a", "b"), RATE),
    "savetxt": ("# t a b\n" + rows("{t:.18e} {a:.18e} {b:.18e}"), ("a", "b"), RATE),
    "units between spaces": ("Time (s) a (g) b (g)\n" + rows("{t} {a} {b}"), ("a (g)", "b (g)"), RATE),
    "pandas": (",0,1\n" + rows("{i},{a},{b}"), ("0", "1"), None),
    "pandas series": (",0\n" + rows("{i},{a}"), ("0",), None),
    "pandas, named": (",a,b\n" + rows("{i},{a},{b}"), ("a", "b"), None),
    "R": ('"a" "b"\n' + rows('"{i}" {a} {b}'), ("a", "b"), None),
    "index and time": ("Sample,Time (ms),a\n" + rows("{i},{ms},{a}"), ("a",), RATE),
    "bare index": (rows("{i},{a}"), ("0",), None),
    "bare seconds": (rows("{t:.6f},{a},{b}"), ("0", "1"), RATE),
    "bare milliseconds": (rows("{ms:.4f},{a}"), ("0",), RATE),
    "time last": ("a,b,time_s\n" + rows("{a},{b},{t}"), ("a", "b"), RATE),
    "time in another language": ("czas,a\n" + rows("{t},{a}"), ("a",), RATE),
    "rounded time": ("t,a\n" + rows("{t:.4f},{a}"), ("a",), RATE),
    "epoch": ("timestamp,a\n" + rows("{e:.6f},{a}"), ("a",), RATE),
    "epoch milliseconds": ("timestamp,a\n" + rows("{ems},{a}"), ("a",), RATE),
    "ISO": ("when,a\n" + rows("{d:%Y-%m-%dT%H:%M:%S.%f}Z,{a}"), ("a",), RATE),
    "ISO, no header": (rows("{d},{a}"), ("0",), RATE),
    "ISO between spaces": ("time a b\n" + rows("{d} {a} {b}"), ("a", "b"), RATE),
    "day first": ("Zeit;a\n" + rows("{d:%d/%m/%Y %H:%M:%S.%f};{a}", True), ("a",), RATE),
    "twelve hours": ("Time,a\n" + rows("{d:%m/%d/%Y %I:%M:%S.%f %p},{a}"), ("a",), RATE),
    "date and time": ("Date,Time,a\n" + rows("{d:%Y-%m-%d},{d:%H:%M:%S.%f},{a}"), ("a",), RATE),
    "text column": ("tag,a,b\n" + rows("Pump 1,{a},{b}"), ("a", "b"), None),
    "label column": ("a,b,label\n" + rows("{a},{b},3"), ("a", "b"), None),
    "notes in cells": (
        "File name,x.csv\nDate,2024-02-01\nSampling Frequency (Hz),12800\nGain,1.5\n\na,b\n" + rows("{a},{b}"),
        ("a", "b"),
        RATE,
    ),
    "notes and no header": ("Serial,1234\nSample rate,12800\n" + rows("{a},{b}"), ("0", "1"), RATE),
    "numbers in notes": ("Logger\n1,2\n2024-02-01,10:15\n\na,b\n" + rows("{a},{b}"), ("a", "b"), None),
    "long notes": ("".join(f"setting {i}: {i}\n" for i in range(400)) + rows("{a},{b}"), ("0", "1"), None),
    "broken name": ('"Flow\n(kg/h)",b\n' + rows("{a},{b}"), ("Flow (kg/h)", "b"), None),
    "accountant": (re.sub(r"-([\d.]+)", r"(\1)", rows("{a:.5f},{b:.5f}")), ("0", "1"), None),
    "joined files": (("a,b\n" + rows("{a},{b}")).replace(f"{X[9, 1]}\n", f"{X[9, 1]}\na,b\n"), ("a", "b"), None),
    "notes on one line": ("# FS=10V gain=2 sr=12800 rpm=1500\n" + rows("{a},{b}"), ("0", "1"), RATE),
    "rounded interval": ("dt,0.00008\ntime,a\n" + rows("{t},{a}"), ("a",), RATE),
    "rate column": ("sample_rate,a\n" + rows("12800,{a}"), ("a",), RATE),
    "totals": ("t,a\n" + rows("{t},{a}") + "\nMean,0.5\nTotal,12\n", ("a",), RATE),
    "wide footer": ("a,b\n" + rows("{a},{b}") + "Exported by Logger, version 2, on Monday\n", ("a", "b"), None),
    "LabVIEW": (LVM + rows("{t:.6f}\t{a}\t{b}"), ("a", "b"), RATE),
    "LabVIEW, no time": (LVM + rows("\t{a}\t{b}"), ("a", "b"), RATE),
    "Campbell": (
        '"TOA5","st","CR6","1"\n"TIMESTAMP","RECORD","a","b"\n"TS","RN","g","g"\n"","","Smp","Smp"\n'
        + rows('"{d}",{i},{a},{b}'),
        ("a", "b"),
        RATE,
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples(load, form):
    content, names, rate = FORMS[form]
    recording = load(content)
    assert recording.channels == names
    np.testing.assert_allclose(recording.samples, X[:, : len(names)], atol=1e-9)
    assert recording.rate == (rate and pytest.approx(rate, rel=1e-3))
    assert not any("gap" in note for note in recording.notes)


@given(
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), (" ", "."), (" ", ",")]),
    st.integers(1, 5),
    st.integers(3, 40),
    st.booleans(),
    st.sampled_from(["", "Made by Logger 2.1\n\n"]),
)
def test_no_row_is_lost_in_any_layout(tmp_path_factory, marks, width, length, header, title):
    x = np.random.default_rng(length).normal(size=(length, width)).round(4) / 100
    lines = [marks[0].join(f"{value:.6f}".replace(".", marks[1]) for value in row) for row in x]
    path = tmp_path_factory.mktemp("layout") / "x.txt"
    path.write_text(title + "\n".join([marks[0].join("abcde"[:width])] * header + lines))
    np.testing.assert_allclose(read(path).samples, x, atol=1e-9)


@pytest.mark.parametrize("header", ["", "x,y\n"])
def test_two_columns_of_counts_are_not_decimal_commas(load, header):
    counts = (X * 300 + 2048).astype(int)
    assert (load(header + "".join(f"{a},{b}\n" for a, b in counts)).samples == counts).all()


def test_a_comma_that_could_be_either_is_refused(load):
    with pytest.raises(InputError, match="one number or two"):
        load("3,25\n1,5\n2,75\n1,25\n")


def test_windows_text_and_gzip(load):
    content = "Zeit;m/s²\n" + rows("{t};{a}", True)
    assert len(load(content.encode("cp1252"))) == len(load(gzip.compress(content.encode()), "x.csv.gz")) == len(X)


def test_rate_is_exact_where_the_times_allow(load):
    assert load(rows("{t:.6f},{a}")).rate == RATE


def test_gaps_are_reported_and_leave_the_rate_alone(load):
    lines = rows("{t},{a}").splitlines(keepends=True)
    recording = load("time,a\n" + "".join(lines[:1000] + lines[1500:2000] + lines[2001:]))
    assert recording.rate == RATE
    assert recording.notes == ("left out time (time)", "the time column has 2 gaps, the first before row 1000")


def test_a_rate_that_contradicts_the_time_column_gives_both(load):
    with pytest.raises(InputError, match=r"12000 Hz.*12800 Hz"):
        load(rows("{t},{a}"), rate=12000)


def test_a_speed_column_is_the_speed_and_no_channel(load):
    recording = load("time,RPM,a\n" + rows("{t},1480,{a}"))
    assert (recording.channels, recording.rpm) == (("a",), 1480)


@pytest.mark.parametrize(("cell", "row"), [("NaN", 7), ("ERR", 1), ("nan,nan", 900), (",0.5", 7), ("#N/A", 0)])
def test_a_bad_cell_keeps_its_row(load, cell, row):
    lines = rows("{a},{b}" if "," in cell else "{a}").splitlines()
    lines[row] = cell
    with pytest.raises(InputError, match=f"NaN.*row {row}$"):
        load("\n".join(lines)).signal()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("time,a\n", "no rows of numbers"),
        ("Dear reader,\nsee page 4.\n", "no rows of numbers"),
        (rows("{t},{a},{b}") + "0.2,0.1", "cut off"),
        (rows("{a:.5e}") + "1.2e", "cut off"),
        ("a,b\n" + rows("{a},{b}") + "1,2,3\n" + rows("{a},{b}"), "line 2502 has 3 cells"),
        (bytes(range(256)) * 9 + bytes(99), "neither text"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_a_bad_file_is_named_with_its_cause(load, content, cause):
    with pytest.raises(InputError, match=f"x.csv: .*{cause}"):
        load(content)


def test_a_historian_export(load):
    recording = load(
        "Plant 4\nExported;01.03.2024\n\nDatum;Status;T;Residence time;Flow total;Pump;rpm;Level\n"
        "01.02.2024 10:09;OK;21,5;3,5;1.300,5;ON;1480;7\n"
        "01.02.2024 10:06;OK;21,4;Bad;1.200,25;ON;1481;7\n"
        "01.02.2024 10:03;Manual;21,3;3,1;999,5;OFF;1482;\n"
        "01.02.2024 10:00;OK;21,2;3,7;900;ON;1483;7\n"
    )
    assert recording.channels == ("T", "Residence time", "Flow total", "Pump", "rpm", "Level")
    expected = [
        [21.2, 3.7, 900, 1, 1483, 7],
        [21.3, 3.1, 999.5, 0, 1482, np.nan],
        [21.4, np.nan, 1200.25, 1, 1481, 7],
        [21.5, 3.5, 1300.5, 1, 1480, 7],
    ]
    np.testing.assert_allclose(recording.samples, expected)
    assert recording.is_table
    assert recording.rate == pytest.approx(1 / 180)
    assert all(any(word in note for note in recording.notes) for word in ("Status", "Bad", "newest"))


@pytest.mark.parametrize(("start", "step", "rate"), [(0, 0.05, None), (0, 0.01, None), (45323, 1 / 1440, 1 / 60)])
def test_a_table_in_hours_or_days_is_not_taken_for_vibration(load, start, step, rate):
    recording = load("time,a,b\n" + "".join(f"{start + i * step},{a},{b}\n" for i, (a, b) in enumerate(X[:50])))
    assert recording.is_table
    assert (recording.channels, recording.rate) == (("a", "b"), rate and pytest.approx(rate))


@pytest.mark.parametrize(("header", "names"), [("1,2,3", ("1", "2", "3")), ("Time (weeks),a,b", ("a", "b"))])
def test_the_header_of_a_short_table(load, header, names):
    recording = load(header + "\n0.5,7.5,2.5\n0.75,7.25,2.5\n1.5,7.0,2.25\n")
    assert (recording.channels, len(recording)) == (names, 3)


def test_a_long_file_is_read_in_blocks(load, monkeypatch):
    monkeypatch.setattr(text, "CHUNK", 20_000)
    monkeypatch.setattr(clock, "BLOCK_VALUES", 500)
    monkeypatch.setattr(assembly, "FLOAT32_ROWS", 2000)
    lines = rows("{t},{a},{b}").splitlines(keepends=True)
    recording = load("time,a,b\n" + "".join(lines[:1000] + lines[1100:]) + "End\n", channel="b")
    np.testing.assert_array_equal(recording.signal(), np.delete(X[:, 1], np.s_[1000:1100]).astype(np.float32))
    assert (recording.rate, recording.notes) == (
        RATE,
        (
            "left out time (time)",
            "the time column has a gap before row 1000",
        ),
    )
