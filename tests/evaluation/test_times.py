from datetime import UTC, datetime
from math import inf

import pytest

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.evaluation.samples import Sample

MOMENT_S = datetime(2024, 1, 31, 21, 30, tzinfo=UTC).timestamp()
DAY_S = 86_400


def times(tmp_path, cells, time_format=None):
    path = tmp_path / "rows.csv"
    path.write_text("at;x;label\n" + "".join(f"{cell};1;a\n" for cell in cells))
    return [s.time_s for s in SampleFile(path, time_column="at", time_format=time_format)]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T21:30:00Z",
        "2024-01-31 22:30:00.000+01:00",
        "2024-01-31 21:30:00 UTC",
        "2024/1/31 21:30",
        "31.01.2024 21:30",
        "1/31/24 9:30 PM",
        "31-Jan-2024 21:30",
        "January 31, 2024 9:30 pm",
        "Wed, 31 Jan 2024 16:30:00 -0500",
        "20240131213000",
        "202401312130",
        "20240131213000000",
        "2024-01-31T22:30+01:00[Europe/Paris]",
        "1706736600",
        "1706736600000",
        "1.7067366e+18",
    ],
)
def test_a_time_reads_the_same_however_it_is_spelt(tmp_path, cell):
    assert times(tmp_path, [cell]) == [pytest.approx(MOMENT_S, abs=1e-3)]


def test_a_date_far_down_the_file_settles_the_order_of_day_and_month(tmp_path):
    open_dates = ["01/02/1970"] * 500
    assert times(tmp_path, [*open_dates, "13/02/1970"])[0] == 31 * DAY_S
    assert times(tmp_path, [*open_dates, "01/13/1970"])[0] == DAY_S


def test_a_format_settles_what_the_file_leaves_open(tmp_path):
    assert times(tmp_path, ["01/02/1970"], "day-first") == [31 * DAY_S]
    assert times(tmp_path, ["01/02/1970"], "month-first") == [DAY_S]
    assert times(tmp_path, ["45300,5"], "d") == [45_300.5 * DAY_S]
    assert times(tmp_path, ["0", "1500"], "ms") == [0, 1.5]
    assert times(tmp_path, ["19753"], "d") == times(tmp_path, ["20240131.0"])


def test_a_counter_is_read_as_seconds_and_says_so(tmp_path, caplog):
    assert times(tmp_path, ["0", "45300", "20240131"]) == [0, 45_300, 20_240_131]
    assert "in seconds unless --time-format" in caplog.text


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024"], "line 2: '01/02/2024' is ambiguous: add --time-format day-first or"),
        (["13/01/2024", "01/14/2024"], r"line 3: cannot read '01/14/2024' as a date \(day-first\)"),
        (["45300"], "seconds or a spreadsheet's days"),
        (["19753"], "line 2: the time 19753 is no clear date"),
        (["240131"], "no clear date"),
        (["20240230"], "no clear date"),
        (["1706736600", "0"], "line 3: the time 0 is no clear date"),
        (["2024-01-31", "5"], "line 3: the time 5 is no clear date"),
        (["1", ""], "line 3: the time is empty"),
        (["9:30"], "cannot read '9:30' as a date"),
        (["soon"], "cannot read 'soon' as a date"),
        (["2024-01-31 09:30 CST"], "cannot read"),
    ],
)
def test_an_unclear_time_is_refused(tmp_path, cells, message):
    with pytest.raises(IcslError, match=message):
        times(tmp_path, cells)


def test_time_columns_are_neither_features_nor_the_last_column(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,y,at,known\n1,a,10,15\n2,b,20,\n")
    assert list(SampleFile(path, time_column="at", label_time_column="known")) == [
        Sample({"x": 1}, "a", None, 10, 15),
        Sample({"x": 2}, "b", None, 20, inf),
    ]
