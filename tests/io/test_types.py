"""What each type of a Parquet file, a frame and a workbook means as an id, a count and a time."""

import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import io, sparse
from support.counts import counts

from tallyrec import Interactions, read
from tallyrec.errors import DataError
from tallyrec.io.lists import read_ids

NO = object()  # refused
ANY_TEXT = object()  # as its library prints it
KEY = uuid.UUID(int=2**100 + 7)
MOMENT = datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)
SECONDS = MOMENT.timestamp()
MIDNIGHT = datetime(2024, 1, 2, tzinfo=UTC).timestamp()
UNITS = ("s", "ms", "us", "ns")
INTEGERS = ("int8", "uint16", "int32", "uint64")

# A type, a cell, and that cell as an id, a count and a time.
ARROW = [
    *((pa.type_for_alias(name), 12, 12, 12, 12) for name in INTEGERS),
    (pa.int64(), int(SECONDS) * 10**9, int(SECONDS) * 10**9, NO, SECONDS),
    *((kind, 12.0, 12, 12, 12) for kind in (pa.float32(), pa.float64())),
    (pa.float16(), np.float16(12), 12, 12, 12),
    (pa.float64(), 1.234, "1.234", 1.234, 1.234),
    (pa.float32(), 2.0**25, NO, 2**25, 2**25),
    (pa.decimal128(9, 2), Decimal("12.00"), 12, 12, 12),
    (pa.decimal128(9, 3), Decimal("1.234"), "1.234", 1.234, 1.234),
    (pa.bool_(), True, "True", 1, NO),
    *((kind, "12", "12", 12, 12) for kind in (pa.string(), pa.large_string())),
    (pa.dictionary(pa.int32(), pa.string()), "2024-01-02", "2024-01-02", NO, MIDNIGHT),
    *((kind, b"12", "12", 12, 12) for kind in (pa.binary(), pa.large_binary(), pa.binary(2))),
    (pa.binary(), "Björk".encode(), "Björk", NO, NO),
    (pa.binary(), b"a\xff", r"a\xff", NO, NO),
    (pa.date32(), MOMENT.date(), "2024-01-02", NO, MIDNIGHT),
    *((pa.timestamp(unit), MOMENT, "2024-01-02 03:04:05", NO, SECONDS) for unit in UNITS),
    *((pa.timestamp(unit, "Asia/Tokyo"), MOMENT, ANY_TEXT, NO, SECONDS) for unit in UNITS),
    (pa.time64("us"), time(3, 4, 5), "03:04:05", NO, NO),
    *((pa.duration(unit), timedelta(minutes=3), NO, 180, NO) for unit in UNITS),
    (pa.list_(pa.int64()), [1], 1, NO, NO),
    (pa.struct({"id": pa.int64()}), {"id": 1}, NO, NO, NO),
    (pa.null(), None, NO, NO, NO),
]
# Polars and pandas hold these as another type.
ONLY_ARROW = [
    (pa.uuid(), KEY.bytes, str(KEY), NO, NO),
    (pa.date64(), MOMENT.date(), "2024-01-02", NO, MIDNIGHT),
    (pa.string_view(), "12", "12", 12, 12),
]
SHEET = [
    (12, "12", 12, 12),
    (1.234, "1.234", 1.234, 1.234),
    (12345678901234567, NO, NO, NO),
    ("12345678901234567", "12345678901234567", NO, NO),
    (True, "True", 1, NO),
    (date(2024, 1, 2), "2024-01-02", NO, MIDNIGHT),
    (MOMENT.replace(tzinfo=None), "2024-01-02 03:04:05", NO, SECONDS),
    (time(3, 4, 5), "03:04:05", NO, NO),
    (timedelta(minutes=3), "0:03:00", 180, NO),
    ("#N/A", NO, NO, NO),
]


def check_meanings(load, as_id, as_count, as_time):
    """``load`` reads a table whose column "cell" is to be tried in each role."""
    for role, expected in (("item", as_id), ("value", as_count), ("time", as_time)):
        choices = {"user": "user", "item": "item", role: "cell"}
        if expected is NO:
            with pytest.raises(DataError):
                load(**choices)
            continue
        data = load(**choices)
        if expected is ANY_TEXT:
            assert data.items.ids[0].startswith("2024-01-02")
        elif role == "item":
            assert data.items.ids.tolist() == [expected]
        else:
            found = data.pairs.values if role == "value" else data.events.times
            assert found.tolist() == pytest.approx([expected], rel=1e-6 if role == "value" else 1e-12)


def arrow_table(kind, cell):
    return pa.table({"user": ["ana"], "item": ["tea"], "cell": pa.array([cell], kind)})


def sheet(path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path / "log.xlsx")
    return path / "log.xlsx"


@pytest.mark.parametrize("row", ARROW + ONLY_ARROW, ids=lambda row: str(row[0]))
def test_parquet_types(row, tmp_path):
    pq.write_table(arrow_table(*row[:2]), path := tmp_path / "log.parquet")
    check_meanings(lambda **choices: read(path, **choices), *row[2:])


@pytest.mark.parametrize("row", ARROW + ONLY_ARROW, ids=lambda row: str(row[0]))
def test_frame_types(row):
    table = arrow_table(*row[:2])
    frames = [table]
    if not any(row is other for other in ONLY_ARROW):
        frames += [pl.from_arrow(table), table.to_pandas(), table.to_pandas(types_mapper=pd.ArrowDtype)]
    for frame in frames:
        check_meanings(lambda frame=frame, **choices: Interactions.from_frame(frame, **choices), *row[2:])


@pytest.mark.parametrize("row", SHEET, ids=lambda row: repr(row[0]))
def test_workbook_types(row, tmp_path):
    path = sheet(tmp_path, ["user", "item", "cell"], ["ana", "tea", row[0]])
    check_meanings(lambda **choices: read(path, **choices), *row[1:])


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_decimal_mark_applies_to_text_cells_only(decimal, tmp_path):
    rows = [["user", "item", "count"], ["ana", "x", 1.234], ["ana", "y", "2,5"], ["ana", "z", "1.234"]]
    expected = {("ana", "x"): 1.234, ("ana", "y"): 2.5, ("ana", "z"): 1234}
    assert counts(read(sheet(tmp_path, *rows), decimal=decimal)) == pytest.approx(expected)
    frame = pd.DataFrame(rows[1:], columns=rows[0])
    assert counts(Interactions.from_frame(frame, decimal=decimal)) == pytest.approx(expected)


def test_long_numbers_as_ids(tmp_path):
    assert read_ids(sheet(tmp_path, ["item"], [1234567890123456])) == ["1234567890123456"]
    with pytest.raises(DataError, match=r"1234567890123450.*too large to be exact"):
        read(sheet(tmp_path, ["user", "item"], ["ana", 1234567890123450]))
    with pytest.raises(DataError, match="too large to be exact"):
        read_ids(sheet(tmp_path, ["item"], ["tea"], [12345678901234567]))
    with pytest.raises(DataError, match="too large to be exact"):
        Interactions.from_frame(pd.DataFrame({"user": [1, 2], "item": ["tea", 1.2e17]}))


def test_periods_are_not_taken_for_numbers(tmp_path):
    frame = pd.DataFrame({"user": [1], "item": [2], "date": pd.period_range("2024-01-02", periods=1)})
    assert Interactions.from_frame(frame).events.times.tolist() == [MIDNIGHT]
    frame.to_parquet(tmp_path / "log.parquet")
    with pytest.raises(DataError, match="to_timestamp"):
        read(tmp_path / "log.parquet")


def test_binary_keys_never_merge(tmp_path):
    table = pa.table({"user": [number.to_bytes(4, "little") for number in (65, 65 + 256 * 32, 200)]})
    pq.write_table(table.append_column("item", [[1, 2, 3]]), tmp_path / "log.parquet")
    with pytest.raises(DataError, match="binary"):
        read(tmp_path / "log.parquet")


@pytest.mark.parametrize("writer", ["pandas", "polars", "duckdb"])
def test_durations_count_in_seconds_and_say_so(writer, tmp_path, caplog):
    caplog.set_level("INFO", "tallyrec")
    path = tmp_path / "log.parquet"
    columns = {"tags": [[1], [2]], "user": [1, 2], "item": [3, 4], "playtime": [timedelta(minutes=3), None]}
    if writer == "pandas":
        pd.DataFrame(columns).to_parquet(path)
    elif writer == "polars":
        pl.DataFrame(columns).write_parquet(path)
    else:
        duckdb.connect().from_arrow(pa.table(columns)).write_parquet(str(path))
    assert counts(read(path, drop_invalid=True)) == {(1, 3): 180}
    assert "'playtime' holds durations, which count in seconds" in caplog.text


@pytest.mark.parametrize("name", ["file_row_number", "FILE_ROW_NUMBER", "filename", "rowid", "n", "c0"])
def test_no_column_name_is_special(name, tmp_path, read_as_a_worker):
    table = pa.table({name: [10, 20, 0], "user": ["a", "b", "c"], "item": [1, 2, 3]})
    pq.write_table(table, path := tmp_path / "log.parquet", row_group_size=2)
    assert counts(read(path, value="none")) == {("a", 1): 1, ("b", 2): 1, ("c", 3): 1}
    assert counts(read(path, value=name)) == {("a", 1): 10, ("b", 2): 20}
    assert read_as_a_worker(path, (1, 3), value="none").users.ids.tolist() == ["b", "c"]


MATRIX = sparse.csr_array([[1, 0, 2], [0, 3, 0]])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "dia", "bsr"])
def test_saved_matrices(layout, tmp_path):
    sparse.save_npz(tmp_path / "m.npz", MATRIX.asformat(layout))
    io.mmwrite(tmp_path / "m.mtx", MATRIX.toarray() if layout == "dia" else MATRIX.asformat(layout))
    for name in ("m.npz", "m.mtx"):
        assert counts(read(tmp_path / name)) == counts(Interactions.from_matrix(MATRIX))


def test_files_that_hold_no_log_are_named(tmp_path, write):
    np.savez(tmp_path / "other.npz", a=[1])
    np.savez(tmp_path / "wild.npz", format="csr", shape=[1, 1], data=[1], indices=[9], indptr=[0, 1])
    np.save(tmp_path / "dense.npy", [[1]])
    pd.DataFrame({"user": [1]}).to_pickle(tmp_path / "log.pkl")
    pl.DataFrame({"user": [1]}).write_ipc(tmp_path / "log.arrow")
    write("%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 1\n", "cut.mtx")
    write("%%MatrixMarket matrix coordinate real general\n2 2 1\n2 1 1e13\n", "huge.mtx")
    for name, message in {
        "other.npz": "save_npz",
        "wild.npz": "cannot be read as a SciPy",
        "dense.npy": "NumPy array",
        "log.arrow": "Feather",
        "log.pkl": "pickle",
        "cut.mtx": "cannot be read as Matrix Market",
        "huge.mtx": r"entry \(1, 0\).*above the limit",
    }.items():
        with pytest.raises(DataError, match=message):
            read(tmp_path / name)


def test_dates_that_a_spreadsheet_may_have_swapped(tmp_path):
    rows = [["user", "item", "date"], ["a", "y", "13/03/2024"]]
    assert len(read(sheet(tmp_path, *rows, ["a", "x", datetime(2024, 2, 23)])).events.times) == 2
    with pytest.raises(DataError, match="swapped their day and month"):
        read(sheet(tmp_path, *rows, ["a", "x", datetime(2024, 2, 3)]))


def test_ids_that_a_spreadsheet_turned_into_dates(tmp_path):
    with pytest.raises(DataError, match="date cells such as 2024-03-01 among its ids"):
        read(sheet(tmp_path, ["user", "item"], ["a", datetime(2024, 3, 1)], ["a", "3-45"]))


@pytest.mark.parametrize("index", [["user", "item"], ["user"], ["item"]])
def test_ids_in_a_pandas_index(index):
    log = pd.DataFrame({"user": ["a", "a", "b"], "item": [7, 8, 7], "count": [1, 2, 3]})
    indexed = log.set_index(index)
    assert counts(Interactions.from_frame(indexed)) == {("a", 7): 1, ("a", 8): 2, ("b", 7): 3}
    assert indexed.equals(log.set_index(index))
