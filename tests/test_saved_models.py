"""Models saved in every released format open, in a process that did not make them, and give their old answers."""

import json
from pathlib import Path

import numpy as np
import pytest

import jfault
from jfault import methods

SAVED = Path(__file__).parent / "saved_models"
KEPT = [
    (folder, name, answer)
    for folder in sorted(SAVED.glob("format-*"))
    for name, answer in json.loads((folder / "answers.json").read_text()).items()
]


@pytest.mark.parametrize(("folder", "name", "answer"), KEPT, ids=[f"{f.name}/{name}" for f, name, _ in KEPT])
def test_a_kept_model_gives_its_answer(folder, name, answer):
    diagnosis = jfault.load(folder / name).diagnose(folder / answer["file"], **answer["facts"])
    assert diagnosis.verdict == answer["verdict"]
    assert list(diagnosis.probabilities) == list(answer["probabilities"])
    np.testing.assert_allclose(
        *(list(p.values()) for p in (diagnosis.probabilities, answer["probabilities"])), atol=2e-3
    )


def test_every_method_is_kept():
    assert {name.split("-")[0] for _, name, _ in KEPT} == set(methods.NAMES)
