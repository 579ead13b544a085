"""What the reader takes each column for, its units, its times and its speed."""

import json
import tracemalloc
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.io import savemat

import jfault
from jfault.cli import run
from jfault.data import units
from jfault.data.designations import lookup
from jfault.data.read import read
from jfault.data.readers import text
from jfault.data.sources import entries
from jfault.datasets.simulated import bearing
from jfault.errors import InputError

RATE, RPM = 12800, 1480
FACTS = {"rpm": RPM, "bearing": "6205"}
X = bearing("outer", orders=lookup(6205), rpm=RPM, rate=RATE, seconds=2).samples[:, 0].astype(float).round(4)
SOUND = bearing("normal", orders=lookup(6205), rpm=RPM, rate=RATE, seconds=2).samples[:, 0].astype(float).round(4)
N = len(X)
T = np.arange(N) / RATE
NOISE = np.random.default_rng(0).normal(size=N)
TURNS = T * RPM / 60
OTHERS = {
    "time": T,
    "jittery time": T + NOISE.clip(-2, 2) * 1e-5,
    "counter": np.arange(N) + 7000,
    "wrapping counter": np.arange(N) % 256,
    "angle": 360 * TURNS % 360,
    "noisy temperature": 41 + 0.1 * NOISE,
    "warming": 20 + T + 0.02 * NOISE,
    "held": np.repeat(NOISE[: N // 128], 128),
    "constant": np.full(N, 3.0),
    "current": 4 * np.sin(2 * np.pi * 50 * T) + 0.1 * NOISE,
    "inverter's current": 4 * np.sin(2 * np.pi * 98.7 * T) + 0.1 * NOISE,
    "tachometer": 5 * (TURNS % 1 < 0.1) + 0.02 * NOISE,
    "keyphasor": -8 - 9 * (TURNS % 1 < 0.03) + 0.1 * NOISE,
    "speed": RPM + 10 * np.sin(T),
    "flag": T > 1,
    "spectrum": np.abs(np.fft.fft(X)),
}


@pytest.fixture
def table(tmp_path):
    def table(columns, name="x.csv", **options):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return table


@pytest.mark.parametrize("other", OTHERS)
@pytest.mark.parametrize("first", [True, False])
def test_values_tell_vibration_from_the_rest_in_any_language(table, other, first):
    columns = dict([("yksi", OTHERS[other]), ("kaksi", X)][:: 1 if first else -1])
    recording = read(table(columns), rate=RATE, **FACTS)
    assert recording.channels == ("kaksi",)
    assert "yksi" in recording.notes[0]
    np.testing.assert_allclose(recording.signal(), X)


@pytest.mark.parametrize(
    "axis",
    [SOUND + 9.81, np.round(300 * SOUND + 2048), 30 * np.sin(2 * np.pi * TURNS) + SOUND, SOUND.clip(-0.3, 0.3), NOISE],
)
def test_no_axis_of_vibration_is_left_out(table, axis):
    assert read(table({"a": axis, "b": X}), rate=RATE, **FACTS).channels == ("a", "b")


@pytest.mark.parametrize("name", ["T [°C]", "p (bar)", "Last (kN)", "I (A)", "mic (Pa)", "motor_temp", "Torque"])
def test_a_unit_or_a_name_outranks_the_values(table, name):
    assert read(table({name: SOUND, "b": X}), rate=RATE).channels == ("b",)
    alone = table({name: X})
    with pytest.raises(InputError, match="no channel of vibration"):
        jfault.load().diagnose(alone, rate=RATE, **FACTS)
    assert jfault.load().diagnose(alone, rate=RATE, channel=0, **FACTS).verdict == "outer"


def test_directions_are_no_units(table):
    assert len(read(table({"DE (H)": X, "DE (V)": X, "DE (A)": SOUND}), rate=RATE).channels) == 3


def test_a_fault_on_any_axis_is_found_and_its_channel_named(table):
    diagnosis = jfault.load().diagnose(table({"time": T, "x": SOUND, "y": SOUND[::-1], "z": X}), **FACTS)
    assert (diagnosis.verdict, diagnosis.evidence["channel"]) == ("outer", "z")


def test_a_recording_is_sorted_once_its_rate_is_known(table):
    unsorted = read(table({"temperature": OTHERS["warming"], "a": X}))
    assert unsorted.is_table and read(unsorted, rate=RATE).channels == ("a",)
    assert read(unsorted, rate=RATE, channel="all").channels == unsorted.channels
    made = jfault.Recording(unsorted.samples, RATE)
    assert jfault.load().diagnose(made, **FACTS).verdict == "outer"


@pytest.mark.parametrize("header", [("Frequency (Hz)", "a (g)"), ("Taajuus [Hz]", "a"), ("f", "a"), ("q", "w"), False])
def test_a_spectrum_is_never_diagnosed(table, header):
    path = table({"f": np.fft.rfftfreq(N, 1 / RATE), "a": np.abs(np.fft.rfft(X)) / N}, header=header)
    with pytest.raises(InputError, match="spectrum"):
        jfault.load().diagnose(path, **FACTS)


@pytest.mark.parametrize("columns", [{"aika (s)": T}, {"time": T, "a": np.nan}, {"n": np.arange(N)}])
def test_time_alone_is_no_recording(table, columns):
    with pytest.raises(InputError, match=r"no channel of \w+, only .*the rows"):
        jfault.load().diagnose(table(columns), rate=RATE, **FACTS)


def test_a_table_keeps_variables_that_rise_or_fall(table):
    rows = np.arange(300.0)
    columns = {"hours": 300 - rows, "x": rows / 7, "total": np.abs(NOISE[:300]).cumsum(), "anomaly": rows > 99}
    recording = read(table(columns))
    assert (recording.channels, recording.samples[0, 0]) == (("hours", "x", "total"), 300)
    assert recording.notes == ("left out anomaly (label)",)


def test_the_user_overrules_the_reader(table):
    path = table({"t": np.arange(N) * 0.5, "a": X, "b": SOUND, "u": 2 + 0.01 * np.sin(T), "klokke": T})
    recording = read(path, time_column="klokke", speed_channel="u", ignore="b, t", rpm=RPM)
    assert (recording.channels, recording.rate) == (("a",), RATE)
    assert np.median(recording.speed) == pytest.approx(RPM)
    assert read(path, time_column="none").channels == ("t", "a", "b", "u", "klokke")
    with pytest.raises(InputError, match="no channel c for --ignore"):
        read(path, ignore=["c"])


@pytest.mark.parametrize(
    ("name", "marks", "stated"), [("tacho", 1, None), ("ch2", 1, 1500), ("ch2", 6, 1500), ("Speed (Hz)", 0, None)]
)
def test_the_speed_at_each_row(table, name, marks, stated):
    rpm = np.linspace(1400, 1560, N)
    channel = 5.0 * (marks * np.cumsum(rpm) / 60 / RATE % 1 < 0.2) if marks else rpm / 60
    recording = read(table({"time": T, name: channel, "a": X}), rpm=stated)
    np.testing.assert_allclose(recording.speed, rpm, rtol=0.006)
    assert recording.rpm == pytest.approx(stated or RPM, rel=0.003)
    assert len(recording.cut(5, 99).speed) == len(recording.cut(5, 99).times) == 94


def test_unnamed_pulses_alone_give_no_speed(table):
    assert read(table({"time": T, "ch1": OTHERS["tachometer"], "ch2": X})).rpm is None


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        *[(name, "g") for name in ("a (g)", "accel_g", "X [G]", "a, g", "a/g", "a in g", "a (g).1")],
        *[(name, "m/s2") for name in ("a (m/s²)", "a [m/s^2]", "a_ms2", "a (m·s⁻²)", "a m/s2", "a_m_s2")],
        ("v_mm_s", "mm/s"),
        ("v (ips)", "in/s"),
        ("Flow (kg/h)", "kg/h"),
        *[(name, None) for name in ("Sensor_V", "Point G", "g", "bearing", "time_ms")],
    ],
)
def test_units_in_headers(name, unit):
    assert units.in_name(name) == unit


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_every_encoding_gives_the_same_names_and_units(table, encoding):
    recording = read(table({"Zeit (s)": T, "T (°C)": NOISE, "a (m/s²)": X}, encoding=encoding, sep=";", decimal=","))
    assert (recording.channels, recording.units, recording.rate) == (("a (m/s²)",), ("m/s2",), RATE)
    assert "T (°C)" in recording.notes[0]


def test_a_unit_or_a_sensitivity_from_the_user(table):
    assert read(table({"a": X}), unit="m/s²").units == ("m/s2",)
    for name, sensitivity, factor in [("a (V)", "100mV/g", 10), ("a (mV)", "100 mV/g", 0.01), ("a", "50g/V", 50)]:
        recording = read(table({name: X}), sensitivity=sensitivity)
        assert recording.units == ("g",)
        np.testing.assert_allclose(read(recording, sensitivity=sensitivity).signal(), factor * X)
    assert units.sensitivity("10,2 mV/(m/s²)") == ("m/s2", pytest.approx(1 / 0.0102))
    for name, facts, cause in [
        ("a (g)", {"unit": "mm/s"}, "mm/s.*own is g"),
        ("a (V)", {"unit": "g"}, "--sensitivity"),
        ("a", {"unit": "furlong"}, "one of g"),
        ("a", {"sensitivity": "100"}, "100mV/g"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(table({name: X}), **facts)


WHEN = pd.date_range("2024-01-30 22:00", periods=200, freq="30min")
PLANT = pd.DataFrame({"when": WHEN, "flow": NOISE[:200].round(3), "level": NOISE[200:400].round(3)})
STAMPS = {
    "ISO": WHEN.astype(str),
    "with an offset": WHEN.strftime("%Y-%m-%dT%H:%M:%S+02:00"),
    **{form: WHEN.strftime(form) for form in ("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S")},
    **{form: WHEN.strftime(form) for form in ("%d-%b-%y %H:%M:%S", "%b %d, %Y %H:%M", "%Y.%m.%d %H:%M")},
    "serial": ((WHEN - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).round(8),
    "Unix": WHEN.as_unit("s").astype(int),
    "Unix ms": WHEN.as_unit("ms").astype(int),
}


@pytest.mark.parametrize("form", STAMPS)
@pytest.mark.parametrize("order", [1, -1])
def test_every_form_of_time_gives_the_same_times(table, form, order):
    recording = read(table(PLANT.assign(when=STAMPS[form]).rename(columns={"when": "timestamp"})[::order]))
    np.testing.assert_array_equal(recording.times, WHEN)
    np.testing.assert_array_equal(recording.samples, PLANT[["flow", "level"]])
    assert recording.rate == pytest.approx(1 / 1800)


def test_the_order_of_day_and_month_holds_for_a_whole_long_file(table, monkeypatch):
    monkeypatch.setattr(text, "CHUNK", 400)
    monkeypatch.setattr(text, "TAIL", 100)
    np.testing.assert_array_equal(read(table(PLANT.assign(when=WHEN.strftime("%m/%d/%Y %H:%M")))).times, WHEN)


def test_a_date_that_could_be_two_is_named(table):
    assert "two ways" in read(table(PLANT[:9].assign(when=[f"01/02/2024 10:0{i}" for i in range(9)]))).notes[1]


@pytest.mark.parametrize("step", ["13h", "1D", "7min"])
def test_durations_do_not_wrap_and_times_of_day_do(table, step):
    elapsed = pd.timedelta_range(0, periods=200, freq=step)
    for source in (PLANT.assign(when=elapsed), table(PLANT.assign(when=elapsed))):
        np.testing.assert_array_equal(read(source).times, elapsed)
    assert (np.diff(read(table(PLANT.assign(when=WHEN.strftime("%H:%M")))).times) == np.timedelta64(30, "m")).all()


def test_a_clock_in_four_columns(table):
    clock = 9 * 3600 + 39 * 60 + 59.5 + T
    columns = {"h": clock // 3600, "m": clock // 60 % 60, "s": clock % 60 // 1, "u": np.round(clock % 1 * 1e6, -1)}
    recording = read(table(columns | {"a": X, "b": SOUND}, header=False))
    assert (recording.channels, recording.rate) == (("0", "1"), RATE)


def test_frames_and_long_tables_are_the_wide_file(table):
    long = PLANT.melt("when", var_name="tag")
    mixed = long.sort_values("when", kind="stable").set_axis(["Zeit", "Messstelle", "Wert"], axis=1)
    for source in (PLANT, PLANT.set_index("when"), long, table(long.assign(quality=192)), table(mixed, "m.csv")):
        recording = read(source)
        assert recording.channels == ("flow", "level") and recording.is_table
        np.testing.assert_array_equal(recording.samples, PLANT[["flow", "level"]])
        np.testing.assert_array_equal(recording.times, WHEN)
    assert [entry.read().channels for entry in entries(PLANT)] == [("flow", "level")]
    assert read(pd.Series(X, name="a"), rate=RATE).channels == ("a",)


def test_tags_with_times_of_their_own_hold_their_values():
    long = pd.DataFrame({"time": WHEN[:6], "tag": [*"ababab"], "value": [1, 10, 2, 20, 3, 30], "unit": [*"KAKAKA"]})
    recording = read(long)
    assert recording.samples.tolist() == [[1, 10], [2, 10], [2, 20], [3, 20], [3, 30]]
    assert recording.units == ("K", "A")


LINES = [f"{t:.9f},{x}" for t, x in zip(T, X, strict=True)]
SEGMENT = (
    "Channels\t1\t\nDate\t2024/01/05\t\nY_Unit_Label\tg\t\nX0\t{}\t\n***End_of_Header***\t\t\nX_Value\ta\tComment\n"
)
SEGMENTS = [SEGMENT.format(T[i]) + "\n".join(LINES[i : i + 6400]) for i in range(0, N, 6400)]
BESIDE = ["Record Length,25600,", "Sample Interval,7.8125e-05,", ",,", "Source,CH1,", "Vertical Units,V,"]
INSTRUMENTS = {
    "notes beside": ("\n".join(f"{n},{line}," for n, line in zip(BESIDE + [",,"] * N, LINES, strict=False)), "V"),
    "increment": (
        "X,CH1,Start,Increment,\nSequence,Volt,-0.5,7.8125e-05,\n" + "".join(f"{i},{x},\n" for i, x in enumerate(X)),
        "V",
    ),
    "segments": ("\n\t\n".join(SEGMENTS).replace(",", "\t"), "g"),
    "offsets in the first row": ("\n".join([f"{LINES[0]},0.89", *LINES[1:]]), None),
    "unit in a note": ("Unit: mm/s\n" + "\n".join(LINES), "mm/s"),
}


@pytest.mark.parametrize("form", INSTRUMENTS)
def test_exports_of_instruments(tmp_path, form):
    (tmp_path / "x.txt").write_text(INSTRUMENTS[form][0] + "\n")
    recording = read(tmp_path / "x.txt")
    np.testing.assert_array_equal(recording.samples, X[:, None])
    assert (recording.rate, recording.units) == (RATE, (INSTRUMENTS[form][1],))


def test_names_after_the_title_of_their_row(tmp_path):
    (tmp_path / "x.csv").write_text(
        "Title:,x\nLegend,a,b,c\nOn/Off,ON,ON,ON\nData\n" + "1.5,2.5,3.5,\n0.5,2.25,3,\n" * 5
    )
    assert read(tmp_path / "x.csv").channels == ("a", "b", "c")


@pytest.mark.parametrize("row", ["Overflow,2.5,3", "1,oops,3", "0,2,##", "1.5x,2.5,3.5"])
def test_a_spoilt_cell_in_the_first_row(tmp_path, row):
    (tmp_path / "x.csv").write_text(f"a,b,c\n{row}\n" + "1.5,2.5,3.5\n0.5,2.25,3\n" * 5)
    recording = read(tmp_path / "x.csv")
    assert (recording.channels, len(recording), np.isnan(recording.samples).sum()) == (("a", "b", "c"), 11, 1)


def test_an_open_document(tmp_path):
    pytest.importorskip("odf")
    PLANT.rename(columns={"level": "T (°C)"}).to_excel(tmp_path / "x.ods", index=False, engine="odf")
    recording = read(tmp_path / "x.ods")
    assert (recording.channels, recording.units) == (("flow", "T (°C)"), (None, "°C"))
    np.testing.assert_array_equal(recording.times, WHEN)


def tdms(path, **channels):
    nptdms = pytest.importorskip("nptdms")
    with nptdms.TdmsWriter(path) as writer:
        writer.write_segment([nptdms.ChannelObject("Log", name, x, said) for name, (x, said) in channels.items()])
    return path


def test_what_a_tdms_file_states(tmp_path):
    timing = {"wf_increment": 1 / RATE}
    path = tdms(
        tmp_path / "x.tdms",
        a=(RPM + NOISE, timing | {"unit_string": "rpm"}),
        b=(NOISE, {"wf_increment": 0.5, "wf_xunit_string": "Hz"}),
        c=(SOUND, {"wf_increment": 0.01}),
        d=(X, timing | {"unit_string": "m/s^2"}),
    )
    recording = read(path)
    assert (recording.channels, recording.units, recording.rate) == (("d",), ("m/s2",), RATE)
    assert recording.rpm == pytest.approx(RPM, rel=1e-3)
    assert read(path, channel="c").rate == 100
    assert recording.notes == ("left out a (speed)", "left out variables of another length, rate or kind: Log.b, c")
    # A program that is killed leaves the segment's length unset.
    path.write_bytes(path.read_bytes()[:12] + b"\xff" * 8 + path.read_bytes()[20:])
    np.testing.assert_array_equal(read(path).signal(), X)
    with pytest.raises(InputError, match="spectrum"):
        read(tdms(tmp_path / "y.tdms", b=(NOISE, {"wf_increment": 0.5, "wf_xunit_string": "Hz"})))


def test_what_a_universal_file_states(tmp_path):
    pyuff = pytest.importorskip("pyuff")

    def add(name, title, data, kind, unit="NONE", x=T, **more):
        one = {
            "type": 58,
            "binary": 0,
            "func_type": 1,
            "id1": title,
            "data": data.copy(),
            "x": x,
            "abscissa_spacing": 1,
        }
        one |= {"rsp_node": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1, "abscissa_spec_data_type": 17}
        one |= {"ordinate_spec_data_type": kind, "ordinate_axis_units_lab": unit, "orddenom_spec_data_type": 0}
        pyuff.UFF(str(tmp_path / name)).write_sets(one | more, "add")
        return tmp_path / name

    add("x.uff", "a", RPM + NOISE, 19)
    add("x.uff", "b", SOUND, 15)
    recording = read(add("x.uff", "c", X, 12, "g"))
    assert (recording.channels, recording.units, round(recording.rpm)) == (("c",), ("g",), RPM)
    paused = read(add("y.uff", "c", X[:9000], 12, x=(T + (T > 0.3) / 10)[:9000], abscissa_spacing=0))
    assert paused.rate == pytest.approx(RATE, rel=1e-3) and "a gap" in paused.notes[1]
    with pytest.raises(InputError, match="spectrum"):
        read(add("z.uff", "c", X, 12, abscissa_spec_data_type=18))


def test_variables_in_a_tree(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["raw/time"], file["raw/a"], file["raw/b"], file["gains"] = T, SOUND, X, NOISE[:3]
        file["fft"], file["raw/c"] = np.fft.fft(X, 2 * N), NOISE
        file["raw/a"].attrs["units"], file["raw/b"].attrs["units"] = "degC", np.bytes_("mm/s")
        file["raw/b"].attrs["fs"], file["raw/c"].attrs["fs"] = RATE, 1000
    recording = read(tmp_path / "x.h5")
    assert (recording.channels, recording.units, recording.rate) == (("raw.b",), ("mm/s",), RATE)
    assert all(name in " ".join(recording.notes) for name in ("raw.time", "raw.a", "raw.c", "fft"))


def test_the_vibration_is_taken_from_longer_currents_and_a_slower_speed(tmp_path):
    parts = [("phase_current", np.tile(OTHERS["current"], 2)), ("speed", OTHERS["speed"][::16]), ("vibration_1", X)]
    savemat(tmp_path / "x.mat", {"run": {"Y": np.array(parts, [("Name", "O"), ("Data", "O")])}})
    recording = read(tmp_path / "x.mat", rate=RATE)
    np.testing.assert_array_equal(recording.samples[:, 0], X)
    np.testing.assert_allclose(recording.speed, OTHERS["speed"], atol=0.1)


def test_the_objects_of_a_new_mat_file_are_no_signal(tmp_path):
    with h5py.File(tmp_path / "x.mat", "w", userblock_size=512) as file:
        file["#subsystem#/MCOS"], file["table"] = np.tile(NOISE, 2), np.arange(6, dtype=np.uint32)
        file["table"].attrs["MATLAB_object_decode"] = 3
        file.create_dataset("a", data=X[None]).attrs["MATLAB_class"] = np.bytes_("double")
    with open(tmp_path / "x.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert read(tmp_path / "x.mat").channels == ("a",)


@pytest.mark.parametrize("name", ["x.aiff", "x.w64", "x.rf64", "x.flac"])
def test_cut_audio_is_refused(tmp_path, name):
    soundfile.write(tmp_path / name, X / 99, RATE)
    assert len(read(tmp_path / name)) == N
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:15000])
    with pytest.raises(InputError, match="cut off"):
        read(tmp_path / name)


def huge(path):
    if path.suffix == ".npy":
        np.lib.format.open_memmap(path, "w+", np.int8, (2**29, 3))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("a", (2**29, 8), "f4", chunks=(4096, 8))
    elif path.suffix == ".npz":
        with zipfile.ZipFile(path, "w") as archive:
            with archive.open("a.npy", "w") as member:
                np.lib.format.write_array_header_1_0(
                    member, {"descr": "|i1", "fortran_order": False, "shape": (2**31,)}
                )
            archive.filelist[0].file_size = 2**31
    else:
        path.write_text((",".join(["1.5"] * 12_000) + "\n") * 1200)
    return path


@pytest.mark.parametrize("name", ["x.npy", "x.h5", "x.npz", "x.csv"])
def test_a_file_past_a_limit_is_refused_before_it_is_loaded(tmp_path, name):
    path = huge(tmp_path / name)
    tracemalloc.start()
    with pytest.raises(InputError, match="limit"):
        read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6


def test_inspect(table, capsys):
    path = str(table({"Zeit": T, "T (°C)": NOISE, "a (g)": X, "n [1/min]": OTHERS["speed"]}))
    assert run(["inspect", path]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert all(part in shown for part in ("text", "12800 Hz", "25,600 rows, 2 s", "a (g) vibration g yes"))
    assert run(["inspect", path, "--json", "--ignore", "n"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [column["role"] for column in found["columns"]][:3] == ["time", "measurement", "vibration"]
    assert found["rpm"] is None
