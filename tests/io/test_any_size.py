"""A file reads the same whatever its size, and a folder as its files would if joined."""

import bz2
import gzip
import lzma
import threading
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.counts import counts

from tallyrec import FastHNBF, Interactions, Table, read
from tallyrec.data import events
from tallyrec.errors import DataError, LimitError, SettingsError
from tallyrec.io import engine
from tallyrec.io.sources import bulk, delimited, quote_guard
from tallyrec.io.table import RawTable
from tallyrec.numerics.thread_limit import limited_threads

any_size = pytest.mark.usefixtures("both_ways")


def seconds(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def outcome(path, **options):
    """All that a caller sees: the data and the account of it, or the error."""
    try:
        data = read(path, **options)
    except DataError as error:
        return str(error)
    return counts(data), data.events and data.events.times.tolist(), data.source.describe()


def mostly(usual, awkward):
    return st.sampled_from([*usual] * (3 * len(awkward) // len(usual)) + [*awkward])


WORDS = mostly(
    ["ana", "bo", "007", '"cy"'],
    ['"open', 'shut"', '12" x', ' "a"', '"a" ', '"a""b"', '"a,b"', '"a\nb"', '"a\r\nb,c"', '"a"b', '""', "",
     " ", "a\\", '"a\\"', "#x", "ö", "a\0", "a:", "Total", "user", "\ufeffa", "a\rb", "\udcff"],
)  # fmt: skip
COUNTS = mostly(
    ["1", "12", '"3"'],
    ["2.5", "1.200", '"1,200"', "12_34", "1_000", "0x10", "1e3", "1e400", "+2", "-1", " 4", "4 ", ".5", "5.",
     "nan", "inf", "true", "", "0", "16777217.0000001", "٣"],
)  # fmt: skip
ISO_TIMES = mostly(
    [
        "2024-07-01",
        "2024-07-01 12:00",
        "2024-07-01T12:00:01Z",
        "2024-07-01 12:00:01",
        "2024-07-01 12:00:01.123456789-03:30",
    ],
    [f"2024-07-01 {clock}" for clock in ("12:00:00 BST", "24:00:00", "12:00:60", "12:00:00 UTC", "1:00 PM")]
    + ["2024-07-01T12:00:00+0530", "2024-07-01 12:00:00+02", "2024-07-01 12:00+02", "2024-07-01 (BC)"]
    + [
        "2024-02-30",
        "0000-01-01",
        "2024-7-1",
        "2024-07-01  12:0:01",
        "24-07-01   12:00:01",
        "infinity",
        "epoch",
        "13/07/2024",
        "1719835200",
        "",
    ],
)
NUMERIC_TIMES = mostly(["20231201", "20231202"], ["20231345", "45376.75", "1719835200123", "1_7", "3", ""])


@st.composite
def awkward_files(draw):
    sep = draw(st.sampled_from([",", ",", "\t", ";", "::"]))
    times = draw(st.sampled_from([ISO_TIMES, NUMERIC_TIMES]))
    usual = ["ana", "x", draw(st.sampled_from(["1", "0.5"])), draw(times), "ok"]
    lines = [sep.join(["user", "item", "count", "time", "note"]), sep.join(usual)]
    for _ in range(draw(st.integers(1, 3))):
        cells = list(usual)
        for position in draw(st.sets(st.integers(0, 4), max_size=2)):
            cells[position] = draw([WORDS, WORDS, COUNTS, times, WORDS][position])
        lines.append(sep.join(cells) + draw(mostly([""] * 9, [sep, "\n", "\r", "\n ", "\n" + sep * 4])))
    end = draw(st.sampled_from(["\n", "\n", "\r\n", "\r"]))
    return (end.join(lines) + draw(st.sampled_from([end, ""]))).encode(errors="surrogateescape")


@settings(max_examples=50, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(awkward_files(), st.sampled_from([None, None, True, False]), st.booleans(), st.sampled_from([9, 999]))
def test_both_parsers_give_one_outcome(write, monkeypatch, content, quotes, drop_invalid, chunk_bytes):
    path = write(content)
    monkeypatch.setattr(quote_guard, "_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(delimited, "BULK_BYTES", 2**30)
    by_line = outcome(path, quotes=quotes, drop_invalid=drop_invalid)
    monkeypatch.setattr(delimited, "BULK_BYTES", 0)
    assert outcome(path, quotes=quotes, drop_invalid=drop_invalid) == by_line


@pytest.mark.parametrize("note", ['12" vinyl', '"a ""b"", c"', '"two\nlines, and more"', "ö"])
def test_usual_quoting_stays_on_the_fast_path(note, write, monkeypatch):
    monkeypatch.setattr(delimited, "BULK_BYTES", 0)
    monkeypatch.setattr(quote_guard, "_CHUNK_BYTES", 20)
    monkeypatch.delattr(RawTable, "columns")
    text = "\ufeffuser,item,note\r\n" + f"ana,x,{note}\r\n" * 3
    assert counts(read(write(gzip.compress(text.encode()), "log.csv.gz"))) == {("ana", "x"): 3}


@any_size
@pytest.mark.parametrize("last_note", ['12"', "ok"])
def test_stray_quotes_in_an_unused_column_swallow_no_rows(last_note, write):
    text = "user,item,note\n" + "a,x,ok\n" * 500 + f'ana,x,"good\nbo,x,ok\ncy,y,{last_note}\n'
    with pytest.raises(DataError, match=r"502.*quotes=False"):
        read(write(text))
    assert read(write(text.replace(",", "\t"))).users.ids.tolist() == ["a", "ana", "bo", "cy"]


@any_size
@pytest.mark.parametrize(
    ("suffix", "pack"),
    [("gz", lambda text: gzip.compress(text, 0)), ("bz2", bz2.compress), ("xz", lzma.compress)],
)
def test_damaged_archives_are_refused(suffix, pack, write):
    packed = pack(b"user,item,count\n" + b"a,x,1\n" * 20_000 + b"ana,x,1\n")
    assert read(write(packed, f"log.csv.{suffix}")).n_pairs == 2
    changed = packed.replace(b"ana,x,1", b"ana,x,9") if suffix == "gz" else packed[:-9] + bytes(9)
    for damaged in (changed, packed[:-4]):
        with pytest.raises(DataError, match="damaged"):
            read(write(damaged, f"log.csv.{suffix}"))


@any_size
@pytest.mark.parametrize(
    ("name", "usual", "odd"),
    [
        ("count", "1", "12_34"),
        ("time", "2024-07-01 11:{:02}:00", "2024-07-01 12:00:00 BST"),
        *(("date", "202312{:02}", odd) for odd in ("20231345", "2023121", "0", "99999999")),
        ("time", "202312{:02}1200", "202313451200"),
        ("time", "202312{:02}120000", "20231201250000"),
        ("date", "453{:02}", "0"),
    ],
)
def test_one_odd_cell_is_refused_by_name(name, usual, odd, write):
    cells = [*map(usual.format, range(1, 21)), odd]
    with pytest.raises(DataError, match=f"line 22.*'{odd}'"):
        read(write(f"user,item,{name}\n" + "".join(f"ana,x,{cell}\n" for cell in cells)))


@any_size
def test_small_numbers_as_times_are_said_to_be_seconds(write):
    assert "seconds" not in read(write("user,item,time\na,x,20231201\n")).source.describe()
    log = read(write("user,item,time\na,x,0\na,y,126\n"))
    assert log.events.times.tolist() == [0, 126] and "taken for seconds" in log.source.describe()


@any_size
def test_one_file_settles_dates_and_decimals_for_the_others(write):
    write("user;item;count;date\nana;x;1.200;02/03/2024\n", "logs/a.csv")
    folder = write("user;item;count;date\nbo;x;2.5;13/01/2024\n", "logs/b.csv").parent
    data = read(folder)
    assert data.events.times.tolist() == [seconds(2024, 3, 2), seconds(2024, 1, 13)]
    assert data.events.values.tolist() == pytest.approx([1.2, 2.5])


@any_size
@pytest.mark.parametrize(
    ("name", "first", "second", "message"),
    [
        ("date", "13/01/2024", "01/13/2024", "mixes two orders"),
        ("count", "2.5", "2,5", "mixes decimal points and commas"),
        ("date", "20231201", "20231345", r"b\.csv, line 2.*'20231345'"),
    ],
)
def test_files_that_disagree_are_refused(name, first, second, message, write):
    write(f"user;item;{name}\nana;x;{first}\n", "logs/a.csv")
    with pytest.raises(DataError, match=message):
        read(write(f"user;item;{name}\nbo;x;{second}\n", "logs/b.csv").parent)


def test_a_part_without_a_header_continues_the_one_before(write):
    write("item,count,user\nx,2,ana\n", "logs/a.csv")
    assert counts(read(write("y,3,bo\n", "logs/b.csv").parent)) == {("ana", "x"): 2, ("bo", "y"): 3}


def test_no_file_of_data_in_a_folder_is_passed_over(write, caplog):
    caplog.set_level("INFO")
    for name in ("log.csv", "log.csv.1", "README.md", "_SUCCESS", "fit.py"):
        folder = write("user,item\nana,x\n", f"logs/{name}").parent
    assert counts(read(folder)) == {("ana", "x"): 2}
    assert "Skipped 1 other file" in caplog.text and "'fit.py'" in caplog.text
    for name in ("part-0001", "march.zip"):
        write("user,item\nana,x\n", f"logs/{name}")
        with pytest.raises(DataError, match=f"also has.*{name}"):
            read(folder)
    assert counts(read(folder / "log.csv*")) == {("ana", "x"): 2}


@any_size
@pytest.mark.parametrize(
    "rows",
    [
        "ana,x,1 ana,y,2 Total,all,3 user,item,count bo,x,4 bo,y,1 Total,all,5",
        "ana,x,1 ana,y,2 Total,all,3 \ufeffUser,Item,Count bo,x,4 bo,y,1",
        "ana,x,1 ana,y,2 Subtotal,all,3 bo,x,4 bo,y,1 Subtotal,all,5 Total,all,8",
        "ana,x,1 ana,y,2 ana,Total,3 bo,x,4 bo,y,1 bo,Total,5 ,,8",
        "ana,x,1 Total,,1 ana,y,2 bo,x,4 bo,y,1",
    ],
)
def test_totals_are_dropped_wherever_they_stand(rows, write):
    data = read(write("user,item,count\n" + rows.replace(" ", "\n")))
    assert counts(data) == {("ana", "x"): 1, ("ana", "y"): 2, ("bo", "x"): 4, ("bo", "y"): 1}


def test_a_band_called_total_stays(write):
    assert read(write("user,item,count\na,x,1\na,y,2\na,Total,3\nb,x,1\nb,Total,7\n")).n_pairs == 5


def test_a_repeated_header_in_another_order_is_refused(write):
    with pytest.raises(DataError, match="swapped"):
        read(write("user,item\nana,x\nitem,user\ny,bo\n"))


@pytest.mark.parametrize("mark", ["NA", "NULL", "\\N"])
def test_a_user_that_is_marked_missing_is_a_guest(mark, write):
    log = read(write('"user","item"\n"ana","x"\n' + f'{mark},"y"\n' * 50))
    assert (log.n_users, log.source.dropped) == (1, {"guest": 50})


@any_size
def test_long_fields(write):
    assert read(write(f'user,item,review\nana,tea,"{"x" * 140_000}"\n')).n_pairs == 1


def test_a_field_past_the_limit_is_told_so(write):
    with pytest.raises(DataError, match="limit of 16,777,216 characters"):
        read(write(f'user,item,review\nana,tea,"{"x" * (delimited.MAX_FIELD_LENGTH + 1)}"\n'))


@pytest.mark.parametrize("item", ["green tea", "a;b", "a|b", "a::b", "a\tb"])
def test_another_separator_may_first_come_late(item, write):
    assert counts(read(write("user,item\n" + "u1,x\n" * 30 + f"ana,{item}\n")))["ana", item] == 1


@pytest.mark.parametrize(("asked", "threads", "gigabytes"), [(1, 1, 1), (8, 8, 2), (64, 16, 4)])
def test_duckdb_has_memory_for_its_threads(asked, threads, gigabytes):
    with limited_threads(asked), engine.connected("a file") as connection:
        query = "SELECT current_setting('threads'), current_setting('memory_limit')"
        found, memory = connection.execute(query).fetchone()
    number, unit = memory.split()
    assert found == threads
    assert float(number) * {"MiB": 2**20, "GiB": 2**30}[unit] == pytest.approx(gigabytes * 1e9, rel=0.06)


def test_one_thread_reads_and_sums(write, monkeypatch):
    readers, summers = set(), set()
    spans, from_triples = bulk._spans, events.Pairs.from_triples
    monkeypatch.setattr(quote_guard, "_CHUNK_BYTES", 9)
    monkeypatch.setattr(delimited, "BULK_BYTES", 0)
    monkeypatch.setattr(events, "_BLOCK_ROWS", 10)
    monkeypatch.setattr(bulk, "_spans", lambda *given: readers.add(threading.get_ident()) or spans(*given))
    monkeypatch.setattr(
        events.Pairs,
        "from_triples",
        lambda *given: summers.add(threading.get_ident()) or from_triples(*given),
    )
    path = write("user,item\n" + "".join(f"u{user},x\n" for user in range(500)))
    assert read(path, n_threads=1).n_pairs == 500
    assert len(readers) == len(summers) == 1
    with pytest.raises(SettingsError, match="n_threads"):
        read(path, n_threads=0)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_a_model_sums_pairs_on_its_own_threads(n_threads, monkeypatch):
    pools = []
    pool = events.ThreadPoolExecutor
    monkeypatch.setattr(events, "_BLOCK_ROWS", 10)
    monkeypatch.setattr(events, "ThreadPoolExecutor", lambda size: pools.append(size) or pool(size))
    rows = np.arange(60)
    log = Table({"user": rows // 3, "item": rows % 7, "time": 1.7e9 + 3600 * rows})
    model = FastHNBF(n_factors=2, max_epochs=2, half_life=5, n_threads=n_threads).fit(log)
    assert set(pools) == {n_threads}
    pools.clear()
    model.updated(log, allow_replay=True)
    assert set(pools) == {n_threads}


@any_size
def test_too_many_ids_are_refused(write, monkeypatch):
    import pandas

    monkeypatch.setattr("tallyrec.data.vocabulary.MAX_IDS", 2)
    write("user,item\na,x\nb,x\n", "logs/a.csv")
    with pytest.raises(LimitError, match="3 distinct ids"):
        read(write("user,item\nc,x\n", "logs/b.csv").parent)
    with pytest.raises(LimitError, match="3 distinct ids"):
        Interactions.from_frame(pandas.DataFrame({"user": np.arange(3), "item": 1}))
