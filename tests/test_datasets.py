"""Downloads, against a local server, and the loaders of the bearing rigs."""

import hashlib
import socket
import threading
import time
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from jfault.datasets import adi, cwru, download, femto, ims, mfpt, mfpt_field, rigs, skab, uestc
from jfault.errors import InputError, MissingDataError

GOOD = b"samples"
COUNTS = {
    "cwru": {"normal": 2, "inner": 6, "ball": 6, "outer": 6},
    "cwru-fan": {"normal": 2, "inner": 3, "ball": 3, "outer": 3},
    "uestc": {"normal": 4, "inner": 4, "ball": 4, "outer": 4},
    "mfpt": {"normal": 3, "inner": 7, "outer": 8},
}
PUBLISHED = download.remotes


@pytest.fixture(autouse=True)
def no_real_address(monkeypatch):
    monkeypatch.setattr(download, "remotes", lambda dataset: {})
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JFAULT_DATA", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server(tmp_path):
    (tmp_path / "good").write_bytes(GOOD)
    (tmp_path / "wrong").write_bytes(b"an error page")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.fixture
def publish(monkeypatch):
    def publish(**urls):
        sha256 = hashlib.sha256(GOOD).hexdigest()
        files = {name: download.Remote(len(GOOD), sha256, addresses) for name, addresses in urls.items()}
        monkeypatch.setattr(download, "remotes", lambda dataset: files)

    return publish


def test_the_mirror_stands_in_for_a_missing_or_wrong_copy(cache, server, publish):
    publish(**{name: (f"{server}/{name}", f"{server}/good") for name in ("good", "gone", "wrong")})
    paths = download.fetch("set", ["good", "gone", "wrong"])
    assert [(path.parent, path.read_bytes()) for path in paths] == [(cache / "set", GOOD)] * 3


def test_a_wrong_hash_leaves_no_file_and_the_others_are_kept(cache, server, publish):
    publish(a=(f"{server}/wrong",), b=(f"{server}/good",))
    with pytest.raises(MissingDataError, match=r"download a \(.*SHA-256"):
        download.fetch("set", ["a", "b"])
    assert [path.name for path in (cache / "set").iterdir()] == ["b"]


def test_a_file_that_is_there_is_used_as_it_is(cache, server, publish):
    publish(a=(f"{server}/good",))
    (cache / "set").mkdir(parents=True)
    (cache / "set" / "a").write_bytes(b"saved again")
    assert download.fetch("set", ["a"])[0].read_bytes() == b"saved again"


def test_a_silent_host_costs_a_few_waits_for_all_files(cache, publish, monkeypatch):
    monkeypatch.setattr(download, "STALL_SECONDS", 0.2)
    names = [f"{number}.mat" for number in range(100)]
    with socket.create_server(("127.0.0.1", 0), backlog=200) as silent:
        publish(**dict.fromkeys(names, (f"http://127.0.0.1:{silent.getsockname()[1]}/x",)))
        start = time.monotonic()
        with pytest.raises(MissingDataError, match=r"0\.mat, 1\.mat.*99\.mat.*JFAULT_DATA.*--simulated"):
            download.fetch("set", names)
    assert time.monotonic() - start < 10


def test_one_stall_loses_no_file_and_files_can_be_shared(cache, publish, monkeypatch, tmp_path):
    class StallsOnce(SimpleHTTPRequestHandler):
        stalled = False

        def do_GET(self):
            if StallsOnce.stalled:
                return super().do_GET()
            StallsOnce.stalled = True
            time.sleep(1.5)

    (tmp_path / "good").write_bytes(GOOD)
    monkeypatch.setattr(download, "STALL_SECONDS", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(StallsOnce, directory=tmp_path)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        publish(**dict.fromkeys(["a", "run/b"], (f"http://127.0.0.1:{http.server_port}/good",)))
        paths = download.fetch("set", ["a", "run/b"])
        http.shutdown()
    assert [(path.read_bytes(), path.stat().st_mode) for path in paths] == [
        (GOOD, (tmp_path / "good").stat().st_mode)
    ] * 2


def test_a_failed_secure_connection_is_not_called_no_connection(cache, server, publish):
    publish(a=(f"{server}/good".replace("http", "https"),))
    with pytest.raises(MissingDataError, match="certificate"):
        download.fetch("set", ["a"])


def test_the_newer_sets_as_their_owners_publish_them(real_data, monkeypatch):
    monkeypatch.setattr(download, "remotes", PUBLISHED)
    if not all((real_data / name).is_dir() for name in ("adi", "ims", "femto", "skab", "mfpt_field")):
        pytest.skip("needs ADI, IMS, FEMTO, SKAB and MFPT's field files")
    (rig,) = adi.load(1800, conditions="inner_heavy", loads=11, labels="kind")
    assert (rig.samples.shape[1], rig.units, rig.label, rig.rate) == (3, ("g",) * 3, "inner", 20000)
    assert [(r.samples.shape, str(r.times[0])[:16]) for r in ims.load([0, 983])] == [
        ((20480, 4), "2004-02-12T10:32"),
        ((20480, 4), "2004-02-19T06:22"),
    ]
    assert {(r.samples.shape, r.rate, r.rpm) for r in femto.load("3_1")} == {((2560, 2), 25600, 1500)}
    (loop,) = skab.load("valve1/0")
    assert (len(loop.channels), loop.onset) == (8, skab.anomalies("valve1/0").argmax())
    assert [round(r.rpm) for r in mfpt_field.load()] == [380, 37, 571]


def test_the_catalogues_cover_what_the_loaders_ask_for():
    assert set(PUBLISHED("cwru")) == {file.name for file in cwru.catalogue()}
    assert all(len(remote.urls) == 2 for remote in PUBLISHED("cwru").values())
    assert set(PUBLISHED("mfpt")) == {f"{name}.mat" for name in mfpt.LABELS}
    assert set(PUBLISHED("skab")) == {f"{name}.csv" for name in (*skab.LABELS, skab.HEALTHY)}
    assert set(PUBLISHED("ims")) == {f"{ims.START + n * ims.EVERY:%Y.%m.%d.%H.%M.%S}" for n in ims.SNAPSHOTS}
    assert {name[5:-13] for name in PUBLISHED("adi")} == set(adi.CONDITIONS.values())
    assert (len(PUBLISHED("cwru")), len(PUBLISHED("uestc")), len(PUBLISHED("tep"))) == (161, 80, 44)


def test_cwru_takes_a_files_own_variables_and_the_nominal_speed(cache):
    (cache / "cwru").mkdir(parents=True)
    x = np.random.default_rng(0).normal(size=(2, 500))
    savemat(cache / "cwru" / "99.mat", {"X098_DE_time": x[0], "X099_DE_time": x[1, :400], "ans": x[0, :20]})
    (recording,) = cwru.load(2, kinds="normal")
    np.testing.assert_array_equal(recording.signal(), x[1, :400])
    assert (recording.rate, recording.rpm) == (48000, 1750)


def test_uestc_joins_the_parts_of_a_recording(cache):
    (cache / "uestc").mkdir(parents=True)
    x = np.random.default_rng(0).normal(size=(2, 500))
    for part in (1, 2):
        savemat(cache / "uestc" / f"I_800_{part}.mat", {"Data": x[part - 1], "SampleFrequency": 20000})
    (recording,) = uestc.load(800, kinds="inner", parts=(1, 2))
    np.testing.assert_array_equal(recording.signal(), x.ravel())


@pytest.mark.parametrize(
    "load",
    [
        lambda: cwru.load(4),
        lambda: cwru.load(end="fan", rate=48000),
        lambda: uestc.load(parts=(1, 3)),
        lambda: rigs.load("other"),
    ],
)
def test_a_selection_that_does_not_exist(cache, load):
    with pytest.raises(InputError, match=r"there is no|has no such|consecutive"):
        load()


def test_stand_ins_need_no_file_and_say_what_they_are(cache):
    first = cwru.load(0, (7, 14), kinds=("normal", "inner"), labels="size", simulated=True)
    assert [(r.label, r.rate) for r in first] == [("normal", 48000), ("inner-007", 12000), ("inner-014", 12000)]
    np.testing.assert_array_equal(first[1].samples, cwru.load(0, 7, kinds="inner", simulated=True)[0].samples)
    others = uestc.load(800, kinds="ball", parts=5, simulated=True) + mfpt.load(
        "OuterRaceFault_vload_1", simulated=True
    )
    assert [(r.label, r.rpm) for r in others] == [("ball", 800), ("outer", 1500)]
    assert all(r.name.startswith("simulated") for r in first + others)
    assert not cache.exists()


@pytest.mark.parametrize("name", rigs.NAMES)
def test_the_real_rigs(real_data, name):
    recordings = rigs.load(name)
    assert Counter(r.label for r in recordings) == COUNTS[name]
    assert all(r.rate and r.rpm and r.orders and len(r.channels) == 1 for r in recordings)


def test_real_cwru_samples(real_data):
    (recording,) = cwru.load(0, 7, kinds="inner", end="fan")
    np.testing.assert_array_equal(recording.samples, loadmat(real_data / "cwru" / "278.mat")["X278_FE_time"])
    assert [r.rpm for r in cwru.load(0, 28, kinds="inner") + cwru.load(0, 14, kinds="inner", rate=48000)] == [
        1797,
        1796,
    ]
