from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.metrics import accuracy_score, balanced_accuracy_score, precision_score

import jfault
from jfault.data.recording import Recording
from jfault.diagnosis import Diagnosis
from jfault.errors import InputError
from jfault.frontends.rows import Rows
from jfault.frontends.windows import Raw

CLASSES = ("normal", "inner", "Leak")
VERDICTS = (*CLASSES, "unknown")


def oracle(per_row=False):
    """A model whose verdicts are the samples, as numbers in VERDICTS."""

    def diagnose(recording, baseline):
        rows = [VERDICTS[int(number)] for number in recording.samples[:, 0]]
        return Diagnosis(recording.name, rows[0], {}, {}, rows if per_row else None)

    return SimpleNamespace(classes=CLASSES, front_end=Rows() if per_row else Raw(), diagnose=diagnose)


def saying(*verdicts, **facts):
    return Recording(np.array([VERDICTS.index(verdict) for verdict in verdicts]), **facts)


@pytest.mark.filterwarnings("ignore:y_pred contains", "ignore:A single label")
@given(st.lists(st.tuples(st.sampled_from(CLASSES), st.sampled_from(VERDICTS)), min_size=1, max_size=30))
def test_scores_equal_those_of_scikit_learn(pairs):
    result = jfault.evaluate(oracle(), [saying(verdict, label=label) for label, verdict in pairs])
    truth, verdicts = zip(*pairs, strict=True)
    assert result.balanced_accuracy == pytest.approx(balanced_accuracy_score(truth, verdicts))
    assert result.accuracy == pytest.approx(accuracy_score(truth, verdicts))
    precision = precision_score(truth, verdicts, labels=list(result.precision), average=None, zero_division=0)
    assert list(result.precision.values()) == pytest.approx(precision)


def test_unknown_is_wrong_but_no_false_alarm():
    result = jfault.evaluate(oracle(), [saying(v, label="normal") for v in ("normal", "normal", "unknown", "inner")])
    assert (result.recall, result.false_alarms) == ({"normal": 0.5}, 0.25)
    assert result.confusion == {"normal": {"normal": 2, "inner": 1, "unknown": 1}}


def test_rows_before_the_onset_are_normal():
    table = saying("normal", "Leak", "normal", "Leak", "Leak", label="leak", onset=2)
    result = jfault.evaluate(oracle(per_row=True), [table])
    assert result.unit == "rows"
    assert result.confusion == {"normal": {"normal": 1, "Leak": 1}, "Leak": {"normal": 1, "Leak": 2}}


def test_vibration_is_judged_from_its_onset():
    assert jfault.evaluate(oracle(), [saying("normal", "inner", label="inner", onset=1)]).balanced_accuracy == 1


def test_unlabelled_files_and_foreign_labels_are_named():
    data = [saying("inner", label="inner"), saying("inner"), saying("unknown", label="cage")]
    with (
        pytest.warns(UserWarning, match="1 of 3 files have no label"),
        pytest.warns(UserWarning, match="no class cage"),
    ):
        assert jfault.evaluate(oracle(), data).recall == {"cage": 0, "inner": 1}


def test_nothing_to_score_is_an_error():
    with pytest.raises(InputError, match="no recording has a label"):
        jfault.evaluate(oracle(), [saying("inner")])
    with pytest.raises(InputError, match=r"none of the 1 files.*no such file"):
        jfault.evaluate(oracle(), ["absent.csv"], label="inner")
