import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from jfault.data.descriptions import Descriptions, from_table, read_descriptions
from jfault.datasets.tep_descriptions import DESCRIPTIONS, GROUPS
from jfault.errors import InputError

LABELS = ("normal", "hot_feed", "leak")
EXPECTED = {
    "hot_feed": {"location: feed", "sudden"},
    "leak": {"location: tank", "sudden"},
    "fouling": {"location: tank", "location: cooling jacket"},
}
TABLES = {
    "plain": "fault,location,sudden\nhot_feed,feed,1\nleak,tank,1\nfouling,tank|cooling jacket,0\n",
    "total": "fault,location,sudden\nhot_feed,feed.,1e+0\nleak,tank,1\nfouling,tank|cooling jacket,NaN\nTotal,,2\n",
    "spreadsheet": (
        "\ufeffFaults of line 2;;\r\n;;\r\n Fault ;Location;SUDDEN\r\nHot feed;Feed ;Yes\r\nLEAK;tank;yes\r\n"
        "Normal;;no\r\nfouling;Tank, Cooling-Jacket;No\r\n;;\r\n"
    ),
    "crosses": "\tlocation\tsudden\nhot_feed\tfeed\tx\nleak\ttank\tX\nfouling\ttank; cooling  jacket\t\n",
    "names last, with remarks": (
        "No.,location,sudden,Notes,Fault\n1,feed,TRUE,,hot_feed\n2,tank,1.0,seen in May,leak\n"
        '3,"tank, cooling jacket",FALSE,,fouling\n'
    ),
}


def as_sets(d):
    return {fault: set(np.array(d.attributes)[row]) for fault, row in zip(d.faults, d.matrix, strict=True)}


@pytest.mark.parametrize("form", TABLES)
def test_every_form_of_a_table_gives_the_same_descriptions(form, tmp_path):
    (tmp_path / "d.csv").write_bytes(TABLES[form].encode())
    assert as_sets(read_descriptions(tmp_path / "d.csv", LABELS)) == EXPECTED


def test_mappings_and_data_frames():
    said = {
        "hot_feed": {"location": "feed", "sudden": True},
        "leak": {"location": "tank", "sudden": 1},
        "fouling": {"location": "tank, cooling jacket"},
    }
    frame = pd.DataFrame(said).T
    for source in said, frame, frame.convert_dtypes(), frame.reset_index(names="problem").set_axis([7, 8, 9]):
        assert as_sets(read_descriptions(source, LABELS)) == EXPECTED


@given(st.lists(st.lists(st.sampled_from(["pump", "tank", "pipe 2", "none"]), min_size=2, max_size=2), min_size=1))
def test_words_are_one_hot(rows):
    d = from_table(["fault", "from", "to"], [[f"f{i}", *row] for i, row in enumerate(rows)])
    for found, (first, second) in zip(as_sets(d).values(), rows, strict=True):
        assert found == {f"from: {first}", f"to: {second}"} - {"from: none", "to: none"}


def test_axes_numbers_and_a_column_headed_class_are_words():
    d = from_table(["fault", "axis", "pipe", "class"], [["a", "x", 1, "step"], ["b", "y", 2.0, "step"]])
    assert as_sets(d) == {"a": {"axis: x", "pipe: 1", "class: step"}, "b": {"axis: y", "pipe: 2", "class: step"}}


def test_a_slip_among_yes_and_no_is_named():
    with pytest.warns(UserWarning, match="'sudden' has 'yse'"):
        from_table(["fault", "sudden"], [["a", "yes"], ["b", "yse"], ["c", "no"]])


def test_a_later_table_adds_and_replaces_and_keeps_a_worded_column_worded():
    old = from_table(["fault", "pipe"], [["a", 1], ["b", 2]])
    new = from_table(["fault", "pipe", "slow"], [["c", 1, "yes"], ["b", 1, "no"]], known=old.attributes)
    assert as_sets(old.updated(new)) == {"a": {"pipe: 1"}, "b": {"pipe: 1"}, "c": {"pipe: 1", "slow"}}


def test_numbered_faults_take_the_form_of_the_labels():
    assert read_descriptions(DESCRIPTIONS, ["normal", "d02", "d11"]).faults[:3] == ("d01", "d02", "d03")
    assert read_descriptions(DESCRIPTIONS, ["2", "11"]).faults[:3] == ("1", "2", "3")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fault,a\nx1,1\nX1,0\n", "more than once"),
        ("fault,a\nleak,1\n,0\n", "row 2 .* does not name"),
        ("fault,a,a\nleak,1,0\nclog,0,1\n", "header of its own"),
        ("fault,a\nunknown,1\nleak,0\n", "is a verdict"),
        ("fault\nleak\nclog\n", "a column beside"),
    ],
)
def test_a_bad_table_is_refused_with_its_path_and_the_cause(text, cause, tmp_path):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=rf"d\.csv.*{cause}"):
        read_descriptions(tmp_path / "d.csv")


def test_a_matrix_must_be_binary():
    with pytest.raises(InputError, match="0 and 1"):
        Descriptions(("a",), ("b",), np.array([[0.5]]))


def test_the_tennessee_eastman_matrix():
    assert DESCRIPTIONS.matrix.shape == (15, 20)
    assert len(np.unique(DESCRIPTIONS.matrix, axis=0)) == 15
    assert as_sets(DESCRIPTIONS)["fault13"] == {"model_parameters_changed", "slow_drift"}
    assert sorted(sum(GROUPS.values(), ())) == list(range(1, 16))
