import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pytest

import jfault
from jfault.errors import StorageError
from jfault.frontends.windows import Raw
from jfault.nets.densenet_weights import VARIABLE, Weights
from jfault.nets.domain_cnn import DomainCNN
from jfault.training import checkpoint


def content(value=1.0):
    return {"weights": np.random.default_rng(0).random(5000) * value, "name": "first"}


@pytest.fixture
def saved(tmp_path):
    checkpoint.save(tmp_path / "model", content())
    return tmp_path / "model"


def test_a_round_trip_by_a_relative_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain = [Raw(rate=12e3), DomainCNN(3), ("é", None, 2), {"type": 0.1}]
    arrays = [np.arange(3, dtype=np.int32), np.zeros((0, 4), np.float32), np.array(True), np.array([np.pi])]
    checkpoint.save("a/b", [plain, arrays])
    found = checkpoint.load("a/b")
    assert found[0] == plain
    for ours, theirs in zip(found[1], arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("name", ["pump [2]", "a\\b", "x.__lock", "gs:", "*?{é} %20"])
def test_any_path_is_saved_replaced_and_loaded(tmp_path, name):
    for folder in (tmp_path / "in" / name / "model", tmp_path / "as" / name):
        for value in (1, 2):
            checkpoint.save(folder, content(value), overwrite=True)
            np.testing.assert_array_equal(checkpoint.load(folder)["weights"], content(value)["weights"])
    assert [p.name for part in ("in", "as") for p in (tmp_path / part).iterdir()] == [name, name]


def test_arrays_whose_index_orbax_left_unmerged_are_recovered(saved):
    """That is what release 0.1.0 wrote under a path with brackets."""
    arrays = next(saved.glob("arrays-*"))
    (arrays / "manifest.ocdbt").unlink()
    shutil.rmtree(arrays / "d")
    np.testing.assert_array_equal(checkpoint.load(saved)["weights"], content()["weights"])


def test_arrays_that_do_not_read_back_replace_nothing(saved, tmp_path, monkeypatch):
    before, copy = sorted(tmp_path.rglob("*")), checkpoint._copy

    def faulty_disk(source, destination):
        copy(source, destination)
        if tmp_path in destination.parents:
            flip_a_bit(destination)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "_copy", faulty_disk)
        for folder in (saved, tmp_path / "new"):
            with pytest.raises(StorageError, match="which is unchanged"):
                checkpoint.save(folder, content(2), overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before
    np.testing.assert_array_equal(checkpoint.load(saved)["weights"], content()["weights"])


RIVAL = """
import sys, numpy as np
from jfault.training import checkpoint
checkpoint._checkpointer()
print(flush=True)
for line in sys.stdin:
    folder, overwrite = line.split()
    try:
        checkpoint.save(folder, np.full(1000, int(sys.argv[1])), overwrite=overwrite == "True")
        checkpoint.load(folder)
        print("saved", flush=True)
    except checkpoint.StorageError as error:
        print("refused" if "already holds" in str(error) else error, flush=True)
"""


def test_writers_at_the_same_time_lose_no_model(tmp_path):
    options = {"stdin": -1, "stdout": -1, "text": True, "cwd": tmp_path}
    with ExitStack() as stack:
        rivals = [stack.enter_context(subprocess.Popen([sys.executable, "-c", RIVAL, n], **options)) for n in "012"]
        for rival in rivals:
            rival.stdout.readline()
        for folder, overwrite in itertools.product("abcdef", (False, True, True)):
            for rival in rivals:
                print(folder, overwrite, file=rival.stdin, flush=True)
            answers = [rival.stdout.readline().strip() for rival in rivals]
            assert sorted(answers) == ["saved" if overwrite else "refused"] * 2 + ["saved"]
            assert answers[checkpoint.load(tmp_path / folder)[0]] == "saved"
    assert sorted(p.name for p in tmp_path.iterdir()) == list("abcdef")


def test_a_model_does_not_tell_where_it_was_saved(saved):
    assert not any(os.fsencode(saved.parent) in p.read_bytes() for p in saved.rglob("*") if p.is_file())


def test_a_model_is_replaced_only_on_request_and_other_files_stay(saved):
    with pytest.raises(StorageError, match="--overwrite"):
        checkpoint.save(saved, content(2))
    (saved / "notes.txt").write_text("mine")
    checkpoint.save(saved, content(2), overwrite=True)
    np.testing.assert_array_equal(checkpoint.load(saved)["weights"], content(2)["weights"])
    assert sorted(p.name[:7] for p in saved.iterdir()) == [".jfault", "arrays-", "jfault.", "notes.t"]
    assert (saved / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["data.csv", checkpoint.HEADER])
def test_anything_else_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    for destination in (tmp_path, tmp_path / name, tmp_path / name / "below"):
        with pytest.raises(StorageError):
            checkpoint.save(destination, content(), overwrite=True)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(name, "{}")]


def test_an_empty_folder_is_used(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkpoint.save(".", content())
    assert checkpoint.load(".")["name"] == "first"


def flip_a_bit(folder):
    largest = max((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) // 2] ^= 1
    largest.write_bytes(data)


def edit(old, new):
    header = checkpoint.HEADER
    return lambda folder: (folder / header).write_text((folder / header).read_text().replace(old, new))


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (flip_a_bit, "damaged"),
        (edit("first", "frost"), "checksum"),
        (edit("{", ""), "damaged"),
        (edit('"format_version": 2', '"format_version": 99'), "newer jfault"),
        (lambda folder: next(folder.glob("arrays-*")).rename(folder / "gone"), "damaged"),
        (lambda folder: (folder / checkpoint.HEADER).unlink(), "not a jfault model"),
    ],
)
def test_a_damaged_or_newer_model_gives_a_clear_error(saved, harm, cause):
    harm(saved)
    with pytest.raises(StorageError, match=cause):
        checkpoint.load(saved)


def rewrite(folder, version, content):
    header = json.loads((folder / checkpoint.HEADER).read_text())
    header |= {"format_version": version, "content": content, "count": 0, "sha256": checkpoint.digest(content, [])}
    (folder / checkpoint.HEADER).write_text(json.dumps(header))


@pytest.mark.parametrize("name", ["os:mkdir", "jfault.model.model:load", "jfault.data.sources:Path"])
def test_format_1_calls_nothing_but_the_classes_that_it_saved(saved, tmp_path, name):
    rewrite(saved, 1, {"type": name, "fields": {"path": str(tmp_path / "made")}})
    with pytest.raises(StorageError, match="not one of jfault's saved types"):
        checkpoint.load(saved)
    assert not (tmp_path / "made").exists()


def test_an_unregistered_tag_says_what_to_import_and_imports_nothing(saved, tmp_path, monkeypatch):
    (tmp_path / "my_lab.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    rewrite(saved, 2, {"tag": "lab.absent", "version": 1, "module": "my_lab", "fields": {}})
    with pytest.raises(StorageError, match=r"'lab\.absent'.*`import my_lab`"):
        checkpoint.load(saved)
    assert "my_lab" not in sys.modules


@pytest.mark.parametrize("change", [{"version": 99}, {"fields": {"colour": 1}}, {"tag": "jfault.later"}])
def test_a_class_from_a_later_release_asks_for_an_upgrade(saved, change):
    rewrite(saved, 2, {"tag": "jfault.raw", "version": 1, "fields": {}} | change)
    with pytest.raises(StorageError, match=r"^cannot open.*upgrade jfault"):
        checkpoint.load(saved)


def test_an_earlier_version_of_a_users_class_is_upgraded(saved):
    @jfault.register("test.gain", version=2, upgrade=lambda fields, version: {"db": 10 * fields["bel"]})
    class Gain(NamedTuple):
        db: float

    rewrite(saved, 2, {"tag": "test.gain", "version": 1, "fields": {"bel": 2}})
    assert checkpoint.load(saved).db == 20


def test_nothing_is_saved_that_would_come_back_different(tmp_path):
    @jfault.register("test.loose")
    class Loose(Raw):
        def __init__(self):
            vars(self)["gain"] = 2

    class Pair(NamedTuple):
        a: int

    for value, cause in ((Loose(), "gain as a field"), (Pair(1), "jfault.register"), (len, "jfault.register")):
        with pytest.raises(StorageError, match=cause):
            checkpoint.save(tmp_path / "model", value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("tag", ["jfault.raw", "jfault.new", "test.taken"])
def test_a_tag_cannot_be_taken_twice(tag):
    jfault.register("test.taken")(content)
    with pytest.raises(jfault.JfaultError, match="is taken"):
        jfault.register(tag)(edit)


def test_a_model_cannot_choose_what_is_downloaded(monkeypatch):
    asked = []
    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *a: None)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *a, local_files_only: asked.append(local_files_only) or ""
    )
    for weights in (Weights(), Weights("someone/else")):
        weights.path()
    assert asked == [False, True]


FULL_DISK = """
import resource, sys, numpy as np
from jfault.training import checkpoint
resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))
for folder in sys.argv[1:]:
    try:
        checkpoint.save(folder, np.random.rand(50000), overwrite=True)
    except checkpoint.StorageError as error:
        print(error)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_write_that_runs_out_of_room_changes_nothing(saved, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    done = subprocess.run([sys.executable, "-c", FULL_DISK, saved, tmp_path / "new"], capture_output=True, text=True)
    assert done.stdout.count("which is unchanged") == 2
    assert sorted(tmp_path.rglob("*")) == before
    assert checkpoint.load(saved)["name"] == "first"


SAVER = """
import itertools, sys, numpy as np
from jfault.training import checkpoint
for n in itertools.count():
    for folder in (sys.argv[1], f"{sys.argv[2]}-{n}"):
        checkpoint.save(folder, {"n": n, "weights": np.full(100000, n)}, overwrite=True)
        print(flush=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.slow
def test_killed_while_saving_twenty_times(tmp_path):
    old = tmp_path / "old"
    checkpoint.save(old, {"n": -1, "weights": np.full(100000, -1)})
    for attempt, delay in enumerate(np.random.default_rng(0).uniform(0, 0.15, 20)):
        with subprocess.Popen([sys.executable, "-c", SAVER, old, tmp_path / f"new{attempt}"], stdout=-1) as saver:
            saver.stdout.readline()
            time.sleep(delay)
            saver.kill()
        assert saver.returncode == -signal.SIGKILL
        for folder in (old, *tmp_path.glob(f"new{attempt}-*")):
            found = checkpoint.load(folder)
            assert (found["weights"] == found["n"]).all()
