"""The rows that several files of one read share."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyrec.data import overlaps
from tallyrec.data.events import Events
from tallyrec.data.overlaps import repeated_rows, shared_rows

DAY = 86400


def events(rows):
    users, items, values, times = np.array(rows, np.float64).reshape(-1, 4).T
    return Events(users.astype(np.int32), items.astype(np.int32), values.astype(np.float32), times)


def kept(files):
    rows = [row for file in files for row in file]
    is_repeat = repeated_rows(events(rows), [len(file) for file in files])
    return Counter(row for row, repeats in zip(rows, is_repeat, strict=True) if not repeats)


def daily_log():
    """Dates only, with many like rows."""
    rng = np.random.default_rng(0)
    rows = zip(*(rng.integers(size, size=900).tolist() for size in (40, 6, 10)), strict=True)
    return sorted(((user, item, 1, day * DAY) for user, item, day in rows), key=lambda row: row[3])


ROWS = st.lists(
    st.tuples(*[st.integers(0, 1)] * 2, st.sampled_from([1, 2, -1]), st.integers(0, 2)), max_size=9
)


@settings(max_examples=60)
@given(old=ROWS, new=ROWS)
def test_two_exports_share_the_smaller_count_of_each_row(old, new):
    for rows, marks in zip((old, new), shared_rows(events(old), events(new)), strict=True):
        assert Counter(row for row, mark in zip(rows, marks, strict=True) if mark) == Counter(old) & Counter(
            new
        )


@pytest.mark.parametrize("n_sampled", [200, 10_000])
def test_overlapping_files_count_each_event_once(n_sampled, monkeypatch):
    monkeypatch.setattr(overlaps, "_MAX_SAMPLED_ROWS", n_sampled)
    log = daily_log()
    nightly = [[row for row in log if day - 3 < row[3] // DAY <= day] for day in range(10)]
    assert kept(nightly) == kept(nightly[::-1]) == kept([log, [], log]) == Counter(log)
    assert kept([log[:size] for size in (100, 130, 500, 900)]) == Counter(log)


def test_the_parts_of_one_export_add_up():
    log = daily_log()
    assert kept([log[part::4] for part in range(4)]) == Counter(log)
    assert kept([log[:400], log[400:]]) == Counter(log)
