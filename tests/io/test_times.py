"""Times that are spelled as numbers, and times that are unset."""

from datetime import UTC, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyrec import DataError, read
from tallyrec.io.times import parse_times


def log(*times, name="time"):
    return f"user;item;{name}\n" + "".join(f"ana;i{n};{time}\n" for n, time in enumerate(times))


def seconds(*texts):
    return [datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() for text in texts]


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["2024010510", "2024020610"], ["2024-01-05T10", "2024-02-06T10"]),
        (["202401", "202402"], ["2024-01-01", "2024-02-01"]),
        (["2401051030"], ["2024-01-05T10:30"]),
        (["240105103015"], ["2024-01-05T10:30:15"]),
        (["20240105103015000"], ["2024-01-05T10:30:15"]),
        (["5012024", "25012024"], ["2024-01-05", "2024-01-25"]),
        (["638400474000000000"], ["2024-01-05T10:30"]),
        (["133489242000000000"], ["2024-01-05T10:30"]),
        (["Fri Jan 05 10:30:00 +0100 2024"], ["2024-01-05T09:30"]),
        (["Fri Jan 05 2024 10:30:00 GMT+0100 (Central European Standard Time)"], ["2024-01-05T09:30"]),
        (["05/Jan/2024:10:30:00 -0100"], ["2024-01-05T11:30"]),
    ],
)
def test_spellings_of_times(times, expected, write):
    path = write(log(*times))
    for table in (path, pd.read_csv(path, sep=";")):
        assert read(table).events.times.tolist() == seconds(*expected)


def test_six_digits_need_their_order(write):
    path = write(log(240105, 240206))
    with pytest.raises(DataError, match="date_order"):
        read(path)
    assert read(path, date_order="ymd").events.times.tolist() == seconds("2024-01-05", "2024-02-06")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.integers(400_000_000, 1_990_000_000), min_size=1, max_size=4), st.sampled_from([0, 3, 6]))
def test_epoch_times_are_never_taken_for_dates(times, n_zeros):
    assert parse_times([f"{time}{'0' * n_zeros}" for time in times], None, "").tolist() == times


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize(
    ("real", "unset"),
    [
        ("2024-01-05T00:00:00Z", "0001-01-01T00:00:00Z"),
        ("2024-01-05", "0000-00-00 00:00:00"),
        ("2024-01-05", "1753-01-01"),
        ("2024-01-05", "1899-12-30"),
        ("2024-01-05", "1969-12-31 19:00:00"),
        ("2024-01-05", "9999-12-31"),
        ("1704412800", "0"),
        ("1704412800", "253402300799"),
        ("1704412800000", "-62135596800000"),
    ],
)
def test_an_unset_time_is_named(real, unset, write):
    path = write(log(real, unset))
    with pytest.raises(DataError, match=f"line 3.*'{unset}' is an unset time"):
        read(path)
    assert read(path, drop_invalid=True).events.times.tolist() == seconds("2024-01-05")


def test_an_unset_time_in_typed_columns(tmp_path):
    times = pd.Series([datetime(2024, 1, 5), datetime(1, 1, 1)], dtype="datetime64[us]")
    frame = pd.DataFrame({"user": "ana", "item": "tea", "time": times})
    frame.to_parquet(tmp_path / "log.parquet")
    for table in (frame, tmp_path / "log.parquet"):
        with pytest.raises(DataError, match="is an unset time"):
            read(table)


def test_a_log_that_runs_through_1970_has_no_unset_time(write):
    assert len(read(write(log("1968-05-01", "1970-01-01", "1999-01-01"))).events.times) == 3


def test_numbered_days_are_days(write):
    assert read(write(log(1, 711, name="DAY"))).events.times.tolist() == [86_400, 711 * 86_400]
