from datetime import datetime
from pathlib import PurePath

import pytest
from hypothesis import given, strategies as st

from jfault.data import dates
from jfault.errors import InputError

DAY = datetime(2026, 3, 14)


@pytest.mark.parametrize(
    "text",
    ["2026-03-14", "2026/3/14", "14.03.2026", "3/14/2026", "14 Mar 2026", "March 14, 2026", "14-MAR-2026", "46095"],
)
def test_cells_as_people_type_them(text):
    assert dates.of_cell(text) == DAY


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("P101_20260314.wav", DAY),
        ("2026/03/14/pump 2.wav", DAY),
        ("export 2026-12-01/2026_03_14/25600hz.csv", DAY),
        ("2026-03-14_2960rpm.wav", DAY),
        ("2026-03-14_1450rpm.wav", DAY),
        ("2026-03/6205-2.wav", DAY.replace(day=1)),
        ("Mar 2026/fan.wav", DAY.replace(day=1)),
        ("2026.03.14.10.32.39.gz", DAY.replace(hour=10, minute=32, second=39)),
        ("20260314103239.wav", DAY.replace(hour=10, minute=32, second=39)),
        ("20260314T1032Z.wav", DAY.replace(hour=10, minute=32)),
        ("pump/2000rpm_12.wav", None),
    ],
)
def test_dates_in_paths(path, expected):
    assert dates.of_path(PurePath(path)) == expected


def test_zones_and_afternoons():
    assert dates.of_cell("2026-03-14T01:30:00+02:00") == datetime(2026, 3, 13, 23, 30)
    assert dates.of_cell("3/14/2026 1:05 PM") == DAY.replace(hour=13, minute=5)


@pytest.mark.parametrize("text", ["03-04-2026", "2026-03-14 to 2026-03-15", "14.03.26", "last week", "2026-02-30"])
def test_a_doubtful_date_is_an_error(text):
    with pytest.raises(InputError, match="ambiguous"):
        dates.of_cell(text)


def test_other_dates_of_its_kind_can_settle_which_is_the_day():
    assert dates.of_cell("03-04-2026", dates.day_first(["03-04-2026", "15-04-2026"])) == datetime(2026, 4, 3)
    assert dates.day_first(["04-15-2026", "15-04-2026"]) is None


@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2090, 1, 1)),
    st.sampled_from(["%Y-%m-%d %H:%M:%S", "%Y%m%d_%H%M%S", "%Y-%m-%dT%H-%M-%S", "%d %b %Y %H:%M:%S"]),
)
def test_what_strftime_writes_is_read_back(moment, form):
    assert dates.within(f"fan 3_{moment.strftime(form)}.wav") == moment.replace(microsecond=0)
