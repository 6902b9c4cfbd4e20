"""The same events give the same data, whatever their batches, order, overlap or repeats."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyrec.data import recent
from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import EVENT_TYPE, EventColumn
from tallyrec.data.event_weights import EventWeights
from tallyrec.data.events import Events
from tallyrec.data.graph import as_graph
from tallyrec.data.merging import for_model, merged, not_held
from tallyrec.data.pairs import Pairs
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.signed_rows import with_signed_rows
from tallyrec.data.splits import as_of
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError
from tallyrec.io.interactions import Interactions
from tallyrec.storage.dataset import checked_dataset, dataset_state

START = 1_704_067_200
HOUR = 3600
DAY = 24 * HOUR


def dataset(rows, names=(), spell=int):
    """Rows of a user, an item, a value, seconds from `START`, and a cell for each of the named columns."""
    users, items, values, seconds, *cells = zip(*rows, strict=True)
    (user_ids, users), (item_ids, items) = (
        Vocabulary.encode(list(map(spell, ids))) for ids in (users, items)
    )
    columns = {
        name: EventColumn(*Vocabulary.encode(own), name) for name, own in zip(names, cells, strict=False)
    }
    events = Events(users, items, np.float32(values), START + np.float64(seconds), columns=columns)
    empty = Dataset(user_ids, item_ids, Pairs.empty(len(user_ids), len(item_ids)))
    return with_signed_rows(empty, RawRows(user_ids, item_ids, events))


def listed(users, items, rows):
    cells = [users.texts()[rows.users], items.texts()[rows.items], *list(rows.arrays().values())[2:]]
    cells += [column.vocabulary.texts()[column.indices] for _, column in sorted(rows.columns.items())]
    return Counter(zip(*cells, strict=True))


def content(data):
    """All that the data holds, whatever the order of its rows and the type of its ids."""
    pairs = data.pairs
    cells = zip(data.users.texts()[pairs.pair_users()], data.items.texts()[pairs.indices], strict=True)
    return {
        "ids": (sorted(data.users.texts()), sorted(data.items.texts())),
        "pairs": dict(zip(cells, pairs.values, strict=True)),
        "rows": data.rows and listed(data.users, data.items, data.rows),
        "recent": data.recent and listed(data.users, data.items, data.recent.events),
        "returned": data.returned and listed(data.returned.users, data.returned.items, data.returned.rows),
        "present": data.last_time,
    }


def total(data):
    return data.pairs.values.sum()


ROW = st.tuples(
    st.sampled_from([2, 10, 11]),
    st.sampled_from([1, 9, 10]),
    st.sampled_from([1, 1, 2, 0.3, -1, -2]),
    st.sampled_from([0, 0, 1, HOUR, DAY, 3 * DAY, 400 * DAY]),
    st.sampled_from(["view", "purchase"]),
    st.sampled_from(["home", "work"]),
)
ANCHOR = (77, 78, 1, 0, "view", "home")  # never returned, so that there is always something to fit


@st.composite
def exports(draw):
    """A log, and exports that hold it all between them. One of them has every copy of a row."""
    log = Counter(draw(st.lists(ROW, max_size=14)))
    n_exports = draw(st.integers(2, 4))
    found = [[ANCHOR], *([] for _ in range(n_exports - 1))]
    for row, n_copies in log.items():
        whole = draw(st.integers(0, n_exports - 1))
        for number, export in enumerate(found):
            export += [row] * (n_copies if number == whole else draw(st.integers(0, n_copies)))
    return [ANCHOR, *log.elements()], [draw(st.permutations(export)) for export in found if export]


@settings(max_examples=120)
@given(
    case=exports(),
    half_life=st.sampled_from([None, 2.0]),
    keep_events=st.booleans(),
    spellings=st.lists(st.sampled_from([int, str]), min_size=4, max_size=4),
)
def test_any_exports_of_a_log_give_the_data_of_one_fit(case, half_life, keep_events, spellings):
    log, batches = case
    names = (EVENT_TYPE, "context")
    first, *later = (dataset(rows, names, spell) for rows, spell in zip(batches, spellings, strict=False))
    data = for_model(first, half_life, keep_events)
    for batch in later:
        data = merged(checked_dataset(dataset_state(data)), batch, half_life)
    expected = content(for_model(dataset(log, names), half_life, keep_events))
    assert content(data) == expected
    for batch in (first, *later):
        assert merged(data, batch, half_life).pairs is data.pairs


@settings(max_examples=40)
@given(
    log=st.lists(ROW.map(lambda row: row[:4]), max_size=25),
    half_life=st.sampled_from([None, 2.0]),
    n_kept=st.integers(1, 6),
)
def test_a_model_with_few_kept_events_is_right_or_refuses(log, half_life, n_kept):
    log = sorted(
        [(user, item, value, min(seconds, 4 * DAY)) for user, item, value, seconds in log],
        key=lambda row: row[3],
    )
    log = [ANCHOR[:4], *log, *((user, 79, 1, 4 * DAY) for user in range(20, 40))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recent, "MIN_KEPT", n_kept)
        data = for_model(dataset([row for row in log if row[3] <= DAY]), half_life, keep_events=False)
        expected = content(for_model(dataset(log), half_life, keep_events=False))["pairs"]
        for first in (0, 1, DAY, DAY + 1):
            try:
                newer = merged(data, dataset([row for row in log if row[3] >= first]), half_life)
            except DataError:
                assert 0 < first <= DAY
                continue
            found = content(newer)["pairs"]
            # A return takes from a whole sum and not from its latest event, which matters to a half-life.
            is_exact = half_life is None or min(row[2] for row in log) > 0
            assert found == pytest.approx(expected, rel=1e-5) if is_exact else found.keys() == expected.keys()


@settings(max_examples=40)
@given(case=exports(), mirrored=st.booleans())
def test_any_exports_of_a_graph_give_the_graph_of_one_fit(case, mirrored):
    def graph(rows, is_mirrored=False):
        edges = [(user, item + 100, *row[:2]) for user, item, *row in rows if row[2:] == ["view", "home"]]
        edges = [(item, user, *rest) if is_mirrored else (user, item, *rest) for user, item, *rest in edges]
        return as_graph(dataset([(0, 1, 1, 0), *edges]))

    log, (first, *later) = case
    data = for_model(graph(first), None, keep_events=True)
    for rows in later:
        data = merged(data, graph(rows, mirrored), None)
    assert content(checked_dataset(dataset_state(data))) == content(for_model(graph(log), None, True))


def week(seconds=lambda time: time, days=range(7)):
    """Twenty users who each take an item every day, at no round time."""
    return dataset(
        [(u, (u + d) % 9, 1, seconds(d * DAY + 3001.25 * u + 0.5)) for d in days for u in range(20)]
    )


@pytest.mark.parametrize(
    "written",
    [
        lambda time: time + 3e-7,
        lambda time: time // 1,
        round,
        lambda time: time // 60 * 60,
        lambda time: time // DAY * DAY,
    ],
)
def test_exports_may_write_their_times_more_or_less_exactly(written):
    for first, second in [(written, float), (float, written)]:
        data = for_model(week(first, range(4)), None, keep_events=True)
        for days in (range(2, 5), range(3, 6), range(4, 7)):
            data = merged(data, week(second, days), None)
        assert total(data) == 140


@pytest.mark.parametrize("hours", [-5, 5.5])
def test_an_overlap_in_another_time_zone_is_refused(hours):
    data = for_model(week(days=range(4)), None, keep_events=False)
    shifted = week(lambda time: time + hours * HOUR, range(2, 7))
    with pytest.raises(DataError, match=f"{abs(hours)} h {'later' if hours > 0 else 'earlier'}.*time zone"):
        merged(data, shifted, None)
    assert total(merged(data, shifted, None, allow_replay=True)) == 180


def test_the_same_rows_an_hour_or_a_day_after_the_last_are_new():
    rows = [(user, 1, 1, 0) for user in range(20)]
    data = for_model(dataset(rows), None, keep_events=True)
    for seconds in (HOUR, DAY, 2 * DAY, DAY + HOUR + 1):
        data = merged(data, dataset([(*row[:3], seconds) for row in rows]), None)
    assert total(data) == 100


def test_values_that_differ_by_rounding_are_the_same():
    data = for_model(dataset([(1, 1, 0.1 * 3, 0)]), None, keep_events=True)
    assert merged(data, dataset([(1, 1, np.nextafter(np.float32(0.3), 1), 0)]), None).pairs is data.pairs
    assert total(merged(data, dataset([(1, 1, 0.3001, 0)]), None)) == pytest.approx(0.6001)


def test_an_event_is_known_again_after_its_weight_has_changed():
    def weighted(rows, **weights):
        rows = [(1, 1, weights[kind], seconds, kind) for kind, seconds in rows]
        data = dataset(rows, [EVENT_TYPE])
        weights = EventWeights(weights, EVENT_TYPE)
        return replace(data, reading=replace(data.reading, weights=weights))

    data = for_model(weighted([("view", 0), ("view", 9)], view=1, cart=1), None, keep_events=False)
    data = merged(data, weighted([("cart", 9)], view=1, cart=1), None)
    assert total(data) == 3
    data = merged(data, weighted([("view", 9), ("cart", 9), ("view", 20)], view=0.1, cart=7), None)
    assert total(data) == pytest.approx(7.3)


def test_a_return_cancels_once_and_an_earlier_cut_does_not_know_of_it():
    purchase, other, undone = (1, 1, 5, 0), (2, 2, 1, 0), (1, 1, -5, DAY)
    data = merged(for_model(dataset([purchase, other]), None, True), dataset([undone]), None)
    assert data.users.ids.tolist() == data.items.ids.tolist() == [2]
    assert total(merged(data, dataset([purchase, undone, (1, 1, 5, 2 * DAY)]), None)) == 6
    assert total(as_of(data, START + HOUR)) == 6
    with pytest.raises(DataError, match="cancel every event"):
        merged(data, dataset([(2, 2, -1, DAY)]), None)


def test_a_test_log_loses_the_events_that_the_model_holds():
    data = for_model(week(days=range(4)), None, keep_events=False)
    assert total(not_held(data, week(days=range(2, 7)))) == 60
    assert not_held(data, week(days=range(2))) is None


def test_nightly_exports_of_three_local_days_count_each_event_once():
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(rng.integers(12 * DAY, size=900), "s")
    log = pd.DataFrame({"user": rng.integers(30, size=900), "item": rng.integers(9, size=900), "time": times})
    log["time"] = log["time"].dt.tz_convert("-05:00")
    day = (log["time"].dt.normalize() - log["time"].min().normalize()).dt.days
    data = for_model(Interactions.from_frame(log[day < 3]), None, keep_events=False)
    for last in range(3, day.max() + 1):
        data = merged(data, Interactions.from_frame(log[day.between(last - 2, last)]), None)
    assert total(data) == 900
