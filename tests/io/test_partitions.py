"""Columns in the names of folders."""

from datetime import UTC, datetime

import pandas as pd
import pytest
from support.counts import counts

from tallyrec import read, scan
from tallyrec.errors import DataError
from tallyrec.io.reading import read_history

NEW_YEAR = datetime(2024, 1, 1, tzinfo=UTC).timestamp()


@pytest.fixture(params=["csv", "parquet"])
def part(request, tmp_path):
    def write_part(folders, **columns):
        path = tmp_path / "logs" / folders / f"part.{request.param}"
        path.parent.mkdir(parents=True)
        frame = pd.DataFrame(columns)
        getattr(frame, f"to_{request.param}")(path, index=False)
        return path

    return write_part


@pytest.mark.parametrize(
    ("folders", "hours"),
    [
        ("date=2024-01-01", 0),
        ("country=de/dt=2024-01-02", 24),
        ("day=20240102", 24),
        ("ds=2024-01-01/hour=5", 5),
        ("time=2024-01-01 02%3A00%3A00", 2),
        ("year=2024/month=1", 0),
        ("year=2024/month=01/day=2/hour=3", 27),
    ],
)
def test_folders_give_the_time(folders, hours, tmp_path, read_as_a_worker):
    path = tmp_path / "logs" / folders / "part.csv"
    path.parent.mkdir(parents=True)
    path.write_text("user,item\nana,tea\n")
    expected = [NEW_YEAR + 3600 * hours]
    assert scan(tmp_path / "logs").read().events.times.tolist() == expected
    assert read_as_a_worker(path).arrays["time"].tolist() == expected


@pytest.mark.usefixtures("both_ways")
def test_folders_give_the_ids(part, tmp_path):
    part("user=ana", item=["tea", "pot"], count=[1, 2])
    part("user=b%2Fo", item=["tea"], count=[3])
    data = read(tmp_path / "logs")
    assert counts(data) == {("ana", "tea"): 1, ("ana", "pot"): 2, ("b/o", "tea"): 3}
    assert data.source.columns["user"] == "user"
    assert counts(read_history(tmp_path / "logs")) == counts(data)


def test_a_folder_can_be_chosen_or_declined(part):
    path = part("date=2024-01-01/shop=north/rating=4", user=["ana"], item=["tea"])
    data = read(path, user="shop")
    assert (counts(data), data.events.times.tolist()) == ({("north", "tea"): 4}, [NEW_YEAR])
    plain = read(path, value="none", time="none")
    assert (counts(plain), plain.events) == ({("ana", "tea"): 1}, None)


def test_the_columns_of_the_file_come_first(part):
    data = read(part("user=bo/date=2020-01-01", customer=["ana"], item=["tea"], timestamp=[NEW_YEAR]))
    assert (counts(data), data.events.times.tolist()) == ({("ana", "tea"): 1}, [NEW_YEAR])


def test_a_part_of_a_date_is_no_time(part):
    assert read(part("day=5", user=["ana"], item=["tea"])).events is None


def test_a_bad_cell_in_a_folder_is_refused(part):
    with pytest.raises(DataError, match="item id is missing"):
        read(part("item=__HIVE_DEFAULT_PARTITION__", user=["ana"]))
    with pytest.raises(DataError, match="'soon' is not a time"):
        read(part("date=soon", user=["ana"], item=["tea"]))


def test_parts_without_a_header_or_with_empty_rows(write):
    assert counts(read(write("tea,2\npot,3\n", "user=ana/a.csv"))) == {("ana", "tea"): 2, ("ana", "pot"): 3}
    assert counts(read(write("bo,tea\nbo,pot\n", "user=bo/a.csv"))) == {("bo", "tea"): 1, ("bo", "pot"): 1}
    assert counts(read(write("user,item\nana,tea\n,\n", "date=2024-01-01/a.csv"))) == {("ana", "tea"): 1}


def test_folders_give_the_event_types(part, tmp_path):
    part("event_type=view", user=["ana"], item=["tea"])
    part("event_type=purchase", user=["ana"], item=["pot"])
    data = read(tmp_path / "logs", weights={"view": 1, "purchase": 5})
    assert counts(data) == {("ana", "tea"): 1, ("ana", "pot"): 5}
