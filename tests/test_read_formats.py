"""The binary formats, and the facts that a user or a file states."""

import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.io import savemat

from jfault.data import readers
from jfault.data.bearings import Orders
from jfault.data.designations import lookup
from jfault.data.read import read
from jfault.data.readers import arrays, assembly, contents
from jfault.data.recording import Recording
from jfault.errors import InputError

RATE = 25600
X = np.random.default_rng(0).uniform(-0.9, 0.9, size=(2500, 2))
A, B = X.T
T = np.arange(len(X)) / RATE
FRAME = pd.DataFrame({"time": T, "a": A, "b": B})


def mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file.create_dataset(name, data=np.atleast_2d(value).T).attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/slow", data=A[:100]).attrs["fs"] = 1024
        file.create_dataset("run/a", data=A).attrs["sample_rate"] = RATE


def tdms(path):
    nptdms = pytest.importorskip("nptdms")
    with nptdms.TdmsWriter(path) as writer:
        for rows in (slice(0, 1000), slice(1000, None)):
            timing = {"wf_increment": 1 / RATE}
            writer.write_segment(
                [nptdms.ChannelObject("Log", n, x[rows].copy(), timing) for n, x in (("a", A), ("b", B))]
            )


def uff(path, binary=0):
    pyuff = pytest.importorskip("pyuff")
    for name, x in (("a", A), ("b", B)):
        one = {
            "type": 58,
            "binary": binary,
            "func_type": 1,
            "id1": name,
            "data": x.copy(),
            "x": T,
            "abscissa_spacing": 1,
        }
        one |= {"rsp_node": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1, "abscissa_spec_data_type": 17}
        pyuff.UFF(str(path)).write_sets(one | {"ordinate_spec_data_type": 12, "orddenom_spec_data_type": 0}, "add")


def xlsx(path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["pump 7"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)


def needing(module, write):
    return lambda path: (pytest.importorskip(module), write(path))


def stamped(path):
    FRAME[["a", "b"]].set_index(pd.Timestamp("2024-02-01", tz="CET") + pd.to_timedelta(T, unit="s")).to_parquet(path)


# How the file is written, its channel names and its rate.
FORMS = {
    "vector.npy": (lambda p: np.save(p, A), ("0",), None),
    "row.npy": (lambda p: np.save(p, A[None].astype(">f8")), ("0",), None),
    "matrix.npy": (lambda p: np.save(p, X.astype(np.float32)), ("0", "1"), None),
    "transposed.npy": (lambda p: np.save(p, X.T), ("0", "1"), None),
    "timed.npy": (lambda p: np.save(p, np.c_[T, X]), ("0", "1"), RATE),
    "records.npy": (lambda p: np.save(p, FRAME.to_records()), ("a", "b"), RATE),
    "plain.npz": (lambda p: np.savez(p, A), ("arr_0",), None),
    "rate.npz": (lambda p: np.savez(p, rate=RATE, x=A, about={"no": "pickle"}), ("x",), RATE),
    "timed.npz": (lambda p: np.savez_compressed(p, t=T, x=A), ("x",), RATE),
    "named.npz": (lambda p: np.savez(p, X=X, columns=["a", "b"], dt=1 / RATE), ("a", "b"), RATE),
    "row.mat": (lambda p: savemat(p, {"whatever": A}), ("whatever",), None),
    "column.mat": (lambda p: savemat(p, {"Fs": RATE, "y": A[:, None], "n": 5}, do_compression=True), ("y",), RATE),
    "version4.mat": (lambda p: savemat(p, {"y": X.T}, format="4"), ("0", "1"), None),
    "struct.mat": (lambda p: savemat(p, {"s": {"info": {"samplingRate": RATE}, "a": A, "b": B}}), ("a", "b"), RATE),
    "structs.mat": (
        lambda p: savemat(p, {"Y": np.array([("a", A), ("b", B)], [("Name", "O"), ("Data", "O")])}),
        ("a.Data", "b.Data"),
        None,
    ),
    "hdf.mat": (lambda p: mat73(p, b=B, a=A, fs=float(RATE)), ("a", "b"), RATE),
    "x.h5": (hdf5, ("a",), RATE),
    **{
        f"{subtype}.wav": (lambda p, subtype=subtype: soundfile.write(p, X, RATE, subtype), ("0", "1"), RATE)
        for subtype in ("PCM_16", "PCM_24", "PCM_32", "FLOAT")
    },
    "x.FLAC": (lambda p: soundfile.write(p, A, RATE), ("0",), RATE),
    "x.parquet": (needing("pyarrow", FRAME.to_parquet), ("a", "b"), RATE),
    "stamped.parquet": (needing("pyarrow", stamped), ("a", "b"), RATE),
    "x.xlsx": (xlsx, ("a", "b"), RATE),
    "bare.xlsx": (needing("openpyxl", lambda p: FRAME.a.to_excel(p, header=False, index=False)), ("0",), None),
    "x.tdms": (tdms, ("a", "b"), RATE),
    "x.uff": (uff, ("a", "b"), RATE),
    "binary.uff": (lambda p: uff(p, 1), ("a", "b"), RATE),
}


@pytest.fixture
def write(tmp_path):
    def write(name):
        FORMS[name][0](tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_samples(write, name):
    _, names, rate = FORMS[name]
    path = write(name)
    recording = read(path)
    assert (recording.channels, recording.rate) == (names, rate)
    np.testing.assert_allclose(recording.samples, X[:, : len(names)], atol=1e-4)
    np.testing.assert_array_equal(read(path, channel=names[-1]).signal(), recording.samples[:, -1])


@pytest.mark.parametrize(
    "name", ["vector.npy", "plain.npz", "row.mat", "hdf.mat", "PCM_16.wav", "x.parquet", "x.xlsx", "x.tdms", "x.uff"]
)
def test_a_cut_off_file_is_refused(write, name):
    path = write(name)
    path.write_bytes(path.read_bytes()[: int(0.4 * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: .*cut off"):
        read(path)


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("x.tdms", "nptdms", "tdms"), ("x.xlsx", "python_calamine", "excel")]
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_text("x")
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.zeros((3, 4, 5)), r"\(3, 4, 5\)"), (A * 1j, "complex"), (np.array([{}]), "pickled"), (A[:0], "empty")],
)
def test_an_array_that_is_no_recording(tmp_path, array, cause):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "x.npy")


def test_limits(write, monkeypatch):
    monkeypatch.setattr(contents, "MOST_VALUES", 1000)
    with pytest.raises(InputError, match="more than 1,000 values"):
        read(write("vector.npy"))
    monkeypatch.setattr(readers, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="GiB"):
        read(write("vector.npy"))


@pytest.mark.parametrize("name", ["transposed.npy", "timed.npz", "x.h5", "x.tdms", "FLOAT.wav", "x.parquet"])
def test_blocks_join_up_as_float32(write, monkeypatch, name):
    for module in (arrays, contents):
        monkeypatch.setattr(module, "BLOCK_VALUES", 1400)
    monkeypatch.setattr(assembly, "FLOAT32_ROWS", 2000)
    recording = read(write(name))
    np.testing.assert_array_equal(recording.samples, X[:, : len(recording.channels)].astype(np.float32))
    assert recording.rate == FORMS[name][2]


def test_an_array_file_imports_no_other_reader(write):
    code = f"import sys; from jfault.data.sources import recordings; recordings({str(write('vector.npy'))!r});"
    code += "print({'pandas', 'scipy.io', 'soundfile', 'h5py', 'pooch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("channel", "found"), [("DE", "X105_DE_time"), ("fe", "X105_FE_time"), (1, "X105_FE_time"), ("2", "Horizontal")]
)
def test_a_channel_is_found_by_word_or_position(channel, found):
    recording = Recording(np.eye(3), channels=("X105_DE_time", "X105_FE_time", "Horizontal"))
    assert read(recording, channel=channel).channels == (found,)


@pytest.mark.parametrize(("channel", "cause"), [("BA", "no channel BA.*a_x, a_y"), ("a", "any of a_x, a_y")])
def test_a_doubtful_channel_is_refused(channel, cause):
    with pytest.raises(InputError, match=cause):
        read(Recording(X, channels=("a_x", "a_y")), channel=channel)


def test_variables_of_another_file_are_not_taken(tmp_path):
    savemat(tmp_path / "99.mat", {"X098_DE_time": A, "X098RPM": 1772, "X099_DE_time": B[:2000], "X099RPM": 1750})
    for recording in (read(tmp_path / "99.mat"), read(tmp_path / "99.mat", channel="DE")):
        assert (recording.channels, recording.rpm) == (("X099_DE_time",), 1750)


@pytest.mark.parametrize(
    ("stated", "rate", "rpm"),
    [
        ({"sr": 48828, "rate": 25}, 48828, 1500),
        ({"rate": 25}, None, None),
        ({"speed": 25}, None, None),
        ({"fs_khz": 25.6, "speed_hz": 25}, 25600, 1500),
        ({"SampleRate": "12 kHz", "RPM": 30}, 12000, 30),
        ({"fs": 0, "rpm": np.nan, "frequency": 50, "BPFO": 81.1}, None, None),
    ],
)
def test_a_file_states_a_fact_only_under_a_clear_name(tmp_path, stated, rate, rpm):
    savemat(tmp_path / "x.mat", {"x": A, **stated})
    recording = read(tmp_path / "x.mat")
    assert (recording.rate, recording.rpm) == (rate, rpm)


@pytest.mark.parametrize("rate", [25600, "25600", "25,600", "25 600 Hz", "25.6 kHz", "25,6kHz", "2.56e4", 25610])
def test_rates_as_people_write_them(write, rate):
    assert read(write("PCM_16.wav"), rate=rate).rate == pytest.approx(RATE, rel=1e-3)


@pytest.mark.parametrize(
    ("rpm", "meant"), [("1,797", 1797), ("1797,5", 1797.5), ("29.95 Hz", 1797), ("30rpm", 30), ("1.797,5", 1797.5)]
)
def test_speeds_as_people_write_them(rpm, meant):
    assert read(Recording(A), rpm=rpm).rpm == pytest.approx(meant)


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"rate": 12000}, "12000 Hz.*25600 Hz"),
        ({"rate": "25.600"}, "25600 or 25.6"),
        ({"rate": "fast"}, "number"),
        ({"rate": -1}, "positive"),
        ({"rpm": 29.95}, "29.95 Hz is 1797 rpm.*29.95rpm"),
        ({"bearing": 6205, "orders": "3,5,2,0.4"}, "only one"),
        ({"geometry": "9,7.94"}, "N,BALL,PITCH,ANGLE"),
        ({"onset": 2500}, "only 2500 rows"),
        ({"onset": 1.5}, "row number"),
    ],
)
def test_a_wrong_fact_is_refused(write, facts, cause):
    with pytest.raises(InputError, match=cause):
        read(write("PCM_16.wav"), **facts)


def test_the_speed_given_overrides_the_own_one_unless_it_is_that_in_hertz():
    recording = read(Recording(A, rpm=9000), rpm=3000)
    assert recording.rpm == 3000
    assert "9000 rpm" in recording.notes[0]
    with pytest.raises(InputError, match="looks like Hz"):
        read(Recording(A, rpm=9000), rpm=150)


def test_the_three_ways_to_name_a_bearing():
    for facts in ({"bearing": 6205}, {"geometry": "9, 7.94, 39.04, 0"}, {"geometry": (9, 7.94, 39.04)}):
        assert read(Recording(A), **facts).orders == lookup("6205")
    assert read(Recording(A), orders="3,585;5,415;2,357;0,4").orders == Orders(3.585, 5.415, 2.357, 0.4)


@pytest.mark.parametrize(
    ("file", "names", "rate", "rpm"),
    [
        ("cwru/278.mat", ("X278_DE_time", "X278_FE_time", "X278_BA_time"), None, 1796),
        ("cwru/174.mat", ("X173_DE_time", "X173_FE_time"), None, 1796),
        ("cwru/3001.mat", ("X056_DE_time",), None, None),
        ("uestc/B_800_5.mat", ("Data",), 20000, None),
        ("mfpt/InnerRaceFault_vload_1.mat", ("gs",), 48828, 1500),
        ("tep/d00.dat", tuple(map(str, range(52))), None, None),
        ("tep/d06_te.dat", tuple(map(str, range(52))), None, None),
    ],
)
def test_public_files(real_data, file, names, rate, rpm):
    recording = read(real_data / file)
    assert (recording.channels, recording.rate, recording.rpm) == (names, rate, rpm)
