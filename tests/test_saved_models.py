"""Models saved in every released format open, in a process that did not make them, and give their old answers."""

import json
from pathlib import Path

import numpy as np
import pytest
import tiny_densenet

import jfault

SAVED = Path(__file__).parent / "saved_models"
# The constants of release 0.1.0 that are fields since format 2.
DEFAULTS = (SAVED / "constants-of-format-1.txt").read_text().splitlines()
KEPT = [
    (folder, name, answer)
    for folder in sorted(SAVED.glob("format-*"))
    for name, answer in json.loads((folder / "answers.json").read_text()).items()
]


@pytest.mark.parametrize(("folder", "name", "answer"), KEPT, ids=[f"{f.name}/{name}" for f, name, _ in KEPT])
def test_a_kept_model_gives_its_answer(folder, name, answer, tmp_path, monkeypatch):
    tiny_densenet.write(tmp_path)
    monkeypatch.setenv("JFAULT_DENSENET", str(tmp_path))
    diagnosis = jfault.load(folder / name).diagnose(folder / answer["file"], **answer["facts"])
    assert diagnosis.verdict == answer["verdict"]
    assert list(diagnosis.probabilities) == list(answer["probabilities"])
    np.testing.assert_allclose(
        *(list(p.values()) for p in (diagnosis.probabilities, answer["probabilities"])), atol=2e-3
    )


@pytest.mark.parametrize(("folder", "name", "answer"), KEPT, ids=[f"{f.name}/{name}" for f, name, _ in KEPT])
def test_a_kept_model_opens_whole_and_saves_again(folder, name, answer, tmp_path):
    """Every value that decides its answers is pinned, so a changed default must be written into the migration."""
    jfault.load(folder / name).save(tmp_path / "again")
    old, new = (json.loads((path / "jfault.json").read_text()) for path in (folder / name, tmp_path / "again"))
    assert new["count"] == old["count"]
    assert not set(values(new["content"])) - set(values(old["content"])) - set(DEFAULTS)


def values(tree):
    """Each field of each object that holds a number, as text. Format 1 had no statuses, so it gets today's rules."""
    if isinstance(tree, dict):
        if str(tree.get("tag")).endswith("-rules"):
            return
        for name, item in tree.get("fields", {}).items():
            if isinstance(item, int | float) or (isinstance(item, dict) and "tuple" in item and name != "classes"):
                yield f"{name}={item}"
    for item in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from values(item)


def test_every_method_is_kept():
    assert {name.split("-")[0] for _, name, _ in KEPT} == {"ftnn", "bncnn", "fuzzy", "fdat"}
