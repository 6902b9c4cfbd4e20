"""Other formats, several files, names and lists."""

import bz2
import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.counts import counts

from tallyrec import read
from tallyrec.errors import DataError
from tallyrec.io.lists import read_ids, read_names

CSV = b"user,item,count\n007,x,2\n7,y,3\n"
EXPECTED = {("007", "x"): 2, ("7", "y"): 3}


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), row_group_size=2)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


RECORDS = [{"user": "007", "item": "x", "count": 2}, {"Count": 3.0, "item": "y", "user": 7, "tags": []}]
SHEET = [["Report"], [], [None, "user", "item", "count"], [None, "007", "x", 2], [], [None, 7, "y", 3]]
FILES = {
    "a.csv.gz": gzip.compress(CSV),
    "a.csv.bz2": bz2.compress(CSV),
    "a.jsonl": "\n\n".join(map(json.dumps, RECORDS)).encode(),
    "a.json": json.dumps(RECORDS, indent=2).encode(),
    "a.xlsx": workbook(About=[["Made in March"]], Plays=[*SHEET, [None, "Total", None, 5]]),
    "a.parquet": parquet(user=["007", "7"], item=["x", "y"], count=[2, 3]),
}


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("name", FILES)
def test_formats_agree(name, write):
    assert counts(read(write(FILES[name], name))) == EXPECTED


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_refused_by_name(name, write):
    with pytest.raises(DataError, match=name):
        read(write(FILES[name][:-9], name))


@pytest.mark.parametrize("name", ["text", *(name for name in FILES if "csv" not in name)])
def test_standard_input(name, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FILES.get(name, CSV))))
    assert counts(read("-")) == EXPECTED


def test_lists_folders_and_patterns(write, tmp_path):
    paths = [write(CSV, "logs/a.csv"), write(parquet(item=["y"], user=[7], count=[1]), "logs/b.parquet")]
    write("", "logs/_SUCCESS")
    write("user,item,count\n", "logs/quiet.csv")
    for given in (paths, [*paths, paths[0]], tmp_path / "logs", str(tmp_path / "logs" / "[ab].*")):
        data = read(given)
        assert counts(data) == {("007", "x"): 2, ("7", "y"): 4}
        assert (data.source.used, data.source.merged) == (2, 1)
    with pytest.raises(DataError, match="has a value column"):
        read([paths[0], write("user,item\na,x\n")])
    with pytest.raises(DataError, match="no file"):
        read(tmp_path / "absent.csv")


@pytest.mark.parametrize("users", [[1, 0, 1], [10**12, -5, 10**12], [2**64 - 1, 5, 2**64 - 1]])
@pytest.mark.parametrize("day", [date, datetime])
def test_parquet_keeps_types(users, day, write):
    content = parquet(
        user=pa.array(users, pa.uint64() if users[0] > 2**63 else pa.int64()),
        item=[Decimal(2**60 + 1)] * 3,
        count=[Decimal("1.5")] * 3,
        date=[day(1970, 1, 2)] * 3,
    )
    data = read(write(content, "a.parquet"))
    assert counts(data) == {(users[0], 2**60 + 1): 3, (users[1], 2**60 + 1): 1.5}
    assert data.events.times.tolist() == [86_400] * 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", parquet(user=[1, 2, 3], item=[1, 2, None]), "row 3, column 'item'"),
        ("a.parquet", parquet(user=[1, 2], item=[1, 2], count=[1, 10**13]), "row 2.*above the limit"),
        ("a.parquet", parquet(user=[[1, 2]], item=[1]), "holds lists"),
        ("a.parquet", parquet(user=pa.array([], pa.int8()), item=pa.array([], pa.string())), "no rows"),
        ("a.jsonl", '{"user":1,"item":2}\n\n{"user":1}\n', "line 3.*item id is missing"),
        ("a.jsonl", '{"user":1,"item":2}\n{"user":1,\n', "line 2: not valid JSON"),
        ("a.xlsx", workbook(A=[*SHEET, [None, "c", "z", "n/a"]]), "row 7, column 'count'"),
        ("a.xlsx", workbook(A=SHEET, B=SHEET), "'A', 'B'.*sheet="),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_located(name, content, message, write):
    with pytest.raises(DataError, match=message):
        read(write(content, name))


def test_a_chosen_sheet_with_dates(write):
    content = workbook(A=SHEET, B=[["user", "item", "date"], ["a", "x", datetime(1970, 1, 2, 1)]])
    assert read(write(content, "a.xlsx"), sheet="b").events.times.tolist() == [90_000]


@pytest.mark.parametrize(
    "content",
    [
        'id\tname\turl\n1\t"Al" Y\tu\n2\tB, C\tu\n',
        '1::"Al" Y::Comedy|Drama\n2::B, C::Drama|War\n',
        '1|"Al" Y|01-Jan-1995||0|1\n2|B, C|01-Jan-1995||1|0\n',
        'Description,StockCode\n"""Al"" Y",1\n"B, C",2\n,3\n',
        parquet(movieId=[1, 2], title=['"Al" Y', "B, C"]),
    ],
    ids=len,
)
def test_names(content, write):
    path = write(content, "names")
    assert read_names(path) == {"1": '"Al" Y', "2": "B, C"}
    assert read(write("a,2\na,5\n"), names=path).names.tolist() == ["B, C", "5"]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("", []),
        ("item\n", []),
        ("007\n\n7\n007\n", ["007", "7"]),
        ("85123A\n71053\n", ["85123A", "71053"]),
        ("SKU\nx\n", ["x"]),
        ('Earth, Wind & Fire\nThe Who\n"A, B"\n', ["Earth, Wind & Fire", "The Who", "A, B"]),
        ("Earth, Wind & Fire\n", ["Earth, Wind & Fire"]),
        ("note;item_id\nold;x\n", ["x"]),
        ('{"item": 4}\n', ["4"]),
    ],
)
def test_id_lists(text, ids, write):
    assert read_ids(write(text)) == ids


def test_a_list_with_unnamed_columns_asks(write):
    path = write("1,x\n2,y\n")
    with pytest.raises(DataError, match="cannot tell which column"):
        read_ids(path)


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_json_number_ignores_the_decimal_mark(write, decimal):
    records = [{"user": "a", "item": 1.25, "count": 1.125}, {"user": "a", "item": "y", "count": "2,5"}]
    data = read(write("\n".join(map(json.dumps, records)), "log.jsonl"), decimal=decimal)
    assert counts(data) == {("a", "1.25"): 1.125, ("a", "y"): 2.5}


def test_an_empty_file_adds_nothing_to_the_others(write, caplog):
    write(CSV, "logs/part-0.csv")
    empty = write("", "logs/part-1.csv")
    assert counts(read(empty.parent)) == EXPECTED
    assert "Skipped 1 empty file" in caplog.text
    with pytest.raises(DataError, match="is empty"):
        read(empty)
