"""Delimited files as people save them, each read line by line and in bulk."""

import csv
import io
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.counts import counts

from tallyrec import read
from tallyrec.data.id_text import id_text
from tallyrec.errors import DataError, SettingsError
from tallyrec.io.table import RawTable

pytestmark = pytest.mark.usefixtures("both_ways")

CLEAN = "user,item,plays\nana,x,3.5\nana,y,1200\nbo,x,2\n"
BODY = CLEAN.partition("\n")[2]
EXPECTED = {("ana", "x"): 3.5, ("ana", "y"): 1200, ("bo", "x"): 2}

SAME_AS_CLEAN = {
    **{
        f"separator {sep!r}": CLEAN.replace(",", sep) for sep in (",", "::", ";", "\t", "|", " ", ", ", " , ")
    },
    **{f"headerless {sep!r}": BODY.replace(",", sep) for sep in (",", "::", ";", "\t", "|", "  ")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "headerless mark": "\ufeff" + BODY,
    "title": "Plays, by listener\nMarch\n\n" + CLEAN,
    "padded title": "Report,,\n,,\n" + CLEAN,
    "comment": "# exported\n" + BODY,
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n") + "  \n",
    "decimal comma": "user;item;plays\nana;x;3,5\nana;y;1.200\nbo;x;2\n",
    "headerless decimal comma": "ana;x;3,5\nana;y;1200,0\nbo;x;2,0\n",
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "spaced thousands": CLEAN.replace("1200", "1\u00a0200"),
    "total": CLEAN + "Total,,1205.5\n",
    "short total": CLEAN + "Total: 3 rows\n",
    "bare sum": CLEAN + ",,1205.5\n",
    "row count": CLEAN + "(3 rows)\n",
    "repeated header": CLEAN.replace("bo,", "user,item,plays\nbo,"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": "user,item,plays\n" + BODY.replace("\n", ",\n"),
    "spaces around quotes": CLEAN.replace("ana,x", '"ana" ,  "x"'),
    "other names": "Hours Played,StockCode,price,CustomerID\n3.5,x,9,ana\n1200,y,9,ana\n2,x,9,bo\n",
    "frame index": ",user,item,count\n0,ana,x,3.5\n1,ana,y,1200\n2,bo,x,2\n",
    "repeated pair": CLEAN.replace("bo,x,2", "bo,x,1.5\nbo,x,0.5\ncy,z,0"),
}


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_ordinary_variants_give_the_clean_result(text, write):
    data = read(write(text))
    assert counts(data) == EXPECTED
    assert (data.n_users, data.n_items) == (2, 2)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ('user,item,count\na,x,"1,234"\n', r"1.234 or 1234.*decimal='\.'", {"decimal": "."}, 1234),
        ("user;item;count\na;x;1.250\n", "decimal=','", {"decimal": ","}, 1250),
        ("user;item;count\na;x;1,250\n", "decimal=','", {"decimal": ","}, 1.25),
        ("user,artist,track\na,y,x\n", "'artist', 'track'.*item=", {"item": "Track"}, 1),
        ("user,item,plays,rating\na,x,7,2\n", "value=", {"value": "rating"}, 2),
        ("p,q,r\na,x,3\n", "user=.*item=", {"user": "p", "item": "q", "value": 3}, 3),
        ("a,x,881250949\n", "epoch times.*time=3", {"time": 3}, 1),
        ("a,x,881250949\n", "value=3", {"value": "3"}, 881250944),
        ("a,x,2,5\n", "value=", {"value": 4}, 5),
        ("user,item,date\na,x,01/02/2024\n", "date_order='dmy'", {"date_order": "dmy"}, 1),
        ("user,item,date\na,x,soon\n", "line 2.*'soon' is not a time.*time='none'", {"time": "none"}, 1),
        ("user,item,note\na,x,é\n".encode("cp1252"), "not UTF-8.*encoding=", {"encoding": "cp1252"}, 1),
        ("user\titem\na\tx\n".encode("utf-16"), "encoding=", {"encoding": "utf-16"}, 1),
        ('user,item,note\na,x,"7" inch\n', "line 2.*quote.*quotes=False", {"quotes": False}, 1),
        ("Export\na,x,2\na,x,2\n", "line 1.*skip=1", {"skip": 1}, 4),
        ('user,item,note\na,x,"one\ntwo,three,four"\n', "lines 2 to 3.*quotes=True", {"quotes": True}, 1),
        ("user^item\na^x\n", "sep=", {"sep": "^"}, 1),
    ],
)
def test_doubt_names_the_option_that_settles_it(content, message, options, expected, write):
    path = write(content)
    with pytest.raises(DataError, match=message):
        read(path)
    assert counts(read(path, **options)) == {("a", "x"): expected}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        *[(f"c,z,{cell}", f"column 'plays'.*'{cell}'") for cell in ("-1e13", "NaN", "inf", "n/a", "1e13")],
        ("c,z,", "count is missing"),
        ("c, ,1", "column 'item'.*id is missing"),
    ],
)
def test_bad_cells_are_located_or_dropped(row, message, write):
    path = write(CLEAN.replace("bo,", f"\n{row}\nbo,"))
    with pytest.raises(DataError, match=f"line 5, .*{message}.*drop_invalid=True"):
        read(path)
    data = read(path, drop_invalid=True)
    assert counts(data) == EXPECTED
    assert data.source.describe().endswith("4 rows: 3 used, 0 merged, 1 dropped (1 invalid).")


@pytest.mark.parametrize("row", ["c,z", "c,z,1,2", "c", 'c,"z,1'])
@pytest.mark.parametrize("rows_before", [1, 3000])
def test_a_ragged_row_is_refused_by_line(row, rows_before, write):
    with pytest.raises(DataError, match=f"line {rows_before + 2}:"):
        read(write("user,item,plays\n" + "a,x,1\n" * rows_before + row + "\n" + BODY), drop_invalid=True)


def test_ids_stay_as_written_however_late_they_come(write):
    ids = ["007", "7", "1e5", "100000", "Na", "Null", "12345678901234567890", "'t", "Total"]
    data = read(write("user,item\n" + "7,1\n" * 30_000 + "".join(f"{id_},1\n" for id_ in ids)))
    assert data.users.ids.tolist() == sorted(ids)


def test_spellings_of_one_id_merge(write):
    assert counts(read(write("user,item\na,Björk\n a ,Bjo\u0308rk\n"))) == {("a", "Björk"): 2}


def test_stray_quotes_in_tabbed_text_swallow_no_rows(write):
    items = ['"Weird Al" Yankovic', '"Open', "Plain", 'Twelve"']
    data = read(write("user\titem\n" + "".join(f"a\t{item}\n" for item in items[1:])))
    assert data.items.ids.tolist() == sorted(items[1:])
    assert read(write(f"user\titem\na\t{items[0]}\n")).items.ids.tolist() == items[:1]


def test_an_id_that_looks_like_a_column_name_makes_no_header(write):
    assert read(write("ana,Game\nana,Muse\n")).items.ids.tolist() == ["Game", "Muse"]


def test_a_bad_count_on_the_first_line_makes_no_header(write):
    with pytest.raises(DataError, match=r"line 1, column '3'.*'n/a'"):
        read(write("a,x,n/a\nb,y,1\n"))


def test_an_unrelated_number_is_not_the_count(write):
    data = read(write("user,item,price,timestamp\na,x,9,881250949\n"))
    assert counts(data) == {("a", "x"): 1}
    assert "each row counts 1, ignoring 'price'" in data.source.describe()


@pytest.mark.parametrize(
    "time",
    [
        "2024-03-25 18:00",
        "2024-03-25T18:00:00Z",
        "2024-03-25T20:00:00.000+02:00",
        "2024-03-25 18:00:00 UTC",
        "2024-03-25 06:00 PM",
        "2024/03/25 18:00:00",
        "25.03.2024 18:00",
        "3/25/2024 6:00 PM",
        "3/25/24 18:00",
        "25-Mar-2024 18:00",
        "March 25, 2024 6:00 pm",
        "Mon, 25 Mar 2024 18:00:00 GMT",
        "1711389600",
        "1711389600000",
        "45376.75",
        "20240325180000",
    ],
)
def test_times(time, write):
    data = read(write(f"user;item;time\na;x;{time}\n"))
    assert data.events.times.tolist() == [datetime(2024, 3, 25, 18, tzinfo=UTC).timestamp()]


def test_one_date_settles_the_order_of_the_others(write):
    data = read(write("a,x,1,02/01/1970\na,y,1,13/01/1970\n"))
    assert data.events.times.tolist() == [86_400, 12 * 86_400]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("user,item\n", "no rows"),
        ("user,item,count\na,x,0\n", "1 zero"),
    ],
)
def test_files_without_interactions(text, message, write):
    with pytest.raises(DataError, match=message):
        read(write(text))


@pytest.mark.parametrize(
    "options", [{"sep": ""}, {"encoding": "x"}, {"decimal": ";"}, {"user": 1, "item": 1}]
)
def test_bad_options(options, write):
    with pytest.raises(SettingsError):
        read(write(CLEAN), **options)


def test_a_clean_large_file_is_not_read_line_by_line(write, monkeypatch):
    monkeypatch.setattr("tallyrec.io.sources.delimited.BULK_BYTES", 0)
    monkeypatch.setattr("tallyrec.io.engine._BATCH_ROWS", 2)
    monkeypatch.delattr(RawTable, "columns")
    write("user,item\nother,file\n", "it's1.csv")
    assert counts(read(write(CLEAN, "it's[1].csv"))) == EXPECTED


@pytest.mark.parametrize("spelling", ["order{:03}-line{:03}", "{}/{}"])
def test_many_ids_stay_apart_even_where_their_hashes_do_not(spelling, write, both_ways):
    table = {(spelling.format(a, b), f"i{a * b % 97}"): 1 + a for a in range(300) for b in range(20)}
    rows = "".join(f"{user},{item},{count}\n" for (user, item), count in table.items())
    assert counts(read(write(f"user,item,count\n{rows},,\n"))) == table


ids = st.text("ab07 ,;|'\"\n\tö東.-", min_size=1, max_size=6).map(id_text).filter(bool)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    table=st.dictionaries(
        st.tuples(ids, ids), st.integers(1, 10**6).map(lambda n: n / 4), min_size=1, max_size=6
    ),
    sep=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.booleans(),
    order=st.permutations(range(3)),
)
def test_any_dialect_reads_back(table, sep, line_end, quoting, decimal, encoding, title, order, write):
    rows = [
        ("User", "Item", "Count"),
        *((*pair, str(n).replace(".", decimal)) for pair, n in table.items()),
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=sep, lineterminator=line_end, quoting=quoting)
    writer.writerows(
        [["Monthly report"], []] * title + [[row[position] for position in order] for row in rows]
    )
    path = write(text.getvalue().encode(encoding))
    assert counts(read(path, encoding=encoding if encoding == "utf-16" else None)) == table


def test_an_id_column_taken_for_want_of_another_is_said_to_be_assumed(write):
    path = write("Invoice,sku,quantity\n1,x,2\n")
    assert counts(read(path)) == counts(read(path, user="invoice")) == {("1", "x"): 2}
    assert "'Invoice' is assumed to be the user" in read(path).source.describe()
    assert "assumed" not in read(path, user="invoice").source.describe()
