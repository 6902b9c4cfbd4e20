"""The kernels of the bulk reader, against Python's own parsers."""

import csv
import io
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyrec.io.sources import bulk
from tallyrec.io.sources.byte_dictionary import ByteDictionary, Fields
from tallyrec.numerics import fields

CELLS = st.text('ab", \nö', max_size=20)
ZONES = st.integers(-14 * 60, 14 * 60).map(lambda minutes: timezone(timedelta(minutes=minutes)))


def columns_of(rows, quoting=csv.QUOTE_MINIMAL):
    file = io.StringIO()
    csv.writer(file, quoting=quoting).writerows(rows)
    text = file.getvalue().encode() + bulk._ENDING
    return [Fields(text, spans, True) for spans in bulk._spans(text, True, ",", len(rows[0]))]


def cells_of(column):
    return ["" if code < 0 else column.categories[code] for code in column.codes]


def read(cells, are_times=False):
    return bulk._numbers(np.float64, True, are_times, columns_of([[cell, "1"] for cell in cells])[0]).tolist()


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_fields_come_back_as_they_were_written(rows, quoting):
    for written, column in zip(zip(*rows, strict=True), columns_of(rows, quoting), strict=True):
        dictionary = ByteDictionary()
        found = dictionary.column([dictionary.encode(column)])
        assert cells_of(found) == list(written)
        assert list(found.categories) == sorted(set(written) - {""})


def test_a_dictionary_grows_and_tells_apart_fields_of_one_hash(monkeypatch):
    cells = [f"the same start {number % 1500}" for number in range(4000)]
    monkeypatch.setattr(fields, "hash_fields", lambda words, spans, hashes: hashes.fill(7))
    dictionary = ByteDictionary()
    parts = [columns_of([[cell, "1"] for cell in cells[at : at + 500]])[0] for at in range(0, 4000, 500)]
    assert cells_of(dictionary.column(list(map(dictionary.encode, parts)))) == cells


@given(st.from_regex(r"-?([0-9]{1,19}|[0-9]{1,9}\.[0-9]{1,6})", fullmatch=True))
def test_a_plain_number_is_rounded_as_python_rounds_it(cell):
    assert read([cell]) == [float(cell)]


@given(st.datetimes(datetime(1700, 1, 1), datetime(2250, 1, 1), timezones=ZONES), st.sampled_from("T "))
def test_iso_times(time, sep):
    midnight = datetime(time.year, time.month, time.day, tzinfo=UTC)
    found = read([time.isoformat(sep), time.date().isoformat()], are_times=True)
    assert found == pytest.approx([time.timestamp(), midnight.timestamp()], rel=0, abs=2e-6)


def test_other_spellings_are_left_to_the_general_parsers():
    assert np.isinf(
        read(["1e3", "1_0", ".5", "5.", "-", "1.2.3", " ", "1" * 20, "0.12345678901234567"])
    ).all()
    times = ["2023-02-29", "2024-04-31", "2024-13-01", "2024-07-01 24:00", "2024-07-01 12", "2024-07"]
    times += [
        "2024-07-01 12:00:00 BST",
        "2024-07-01 12:00:00.",
        "2024-07-01 12:00:00+15",
        "2024-07-01 12:00:0",
    ]
    assert np.isinf(read(times, are_times=True)).all()
