"""A toy event column and a toy table of users, of which the source knows nothing, go everywhere."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from support.timed import Timed

import tallyrec
from tallyrec.data.dataset import left_out, with_rows, without_events
from tallyrec.data.event_rows import EventColumn
from tallyrec.data.features import FeatureColumn, FeatureKind, Features
from tallyrec.data.merging import merged
from tallyrec.data.splits import select_events
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError, ModelFileError
from tallyrec.numerics.threads import Threads
from tallyrec.storage import model_file
from tallyrec.training.backend import Backend

ROWS = [  # user, item, day and till
    ("bo", "tea", 1, "east"),
    ("ana", "tea", 2, "west"),
    ("ana", "tea", 3, "east"),
    ("cy", "pot", 4, "door"),
    ("ana", "pot", 5, "west"),
    ("bo", "mug", 6, "east"),
]
LATER_ROWS = [("al", "cup", 7, "attic"), ("bo", "tea", 8, "west")]
REGIONS = {"ana": "north", "cy": "south", "zed": "west"}


@dataclass(eq=False, repr=False)
class WithTills(Timed):
    """All that a family declares to keep a column."""

    _event_columns = ("till",)


@dataclass(eq=False, repr=False)
class UntimedWithTills(WithTills):
    _keeps_events = False


def log_of(rows, regions=None, timed=True):
    frame = pd.DataFrame(rows, columns=["user", "item", "day", "till"])
    log = tallyrec.Interactions.from_frame(frame[["user", "item"]].assign(time=1.7e9 + 86400 * frame["day"]))
    tills = EventColumn(*Vocabulary.encode(frame["till"]), source="Till")
    log = with_rows(log, replace(log.events, columns={"till": tills}))
    if regions:
        column = FeatureColumn(FeatureKind.CATEGORY, np.array(list(regions.values()), object))
        features = Features(Vocabulary.of(regions), {"region": column}, side="user")
        log = replace(log, user_table=log.user_table.with_features(log.users, features))
    return log if timed else replace(without_events(log), last_time=None)


def tills_of(data):
    rows, tills = data.rows, data.event_columns["till"]
    ids = data.users.ids[rows.users], data.items.ids[rows.items], tills.vocabulary.ids[tills.indices]
    return sorted(zip(*ids, strict=True))


def expected_tills(rows):
    return sorted((user, item, till) for user, item, _, till in rows)


def regions_of(data):
    cells = data.user_table.feature_columns()["region"].cells
    return {user: region for user, region in zip(data.users.ids, cells, strict=True) if region}


@pytest.fixture(params=[True, False], ids=["timed", "untimed"])
def log(request):
    return log_of(ROWS, REGIONS, timed=request.param)


@pytest.fixture(params=[WithTills, UntimedWithTills])
def model(request):
    return request.param().fit(log_of(ROWS, REGIONS))


def test_selected_events_keep_their_cells_and_their_users_rows():
    late = select_events(log_of(ROWS, REGIONS), np.arange(6) >= 4)
    assert tills_of(late) == expected_tills(ROWS[4:])
    assert late.event_columns["till"].vocabulary.ids.tolist() == ["east", "west"]
    assert regions_of(late) == {"ana": "north"}


def test_one_users_events_keep_their_cells():
    tills = log_of(ROWS).events.take(np.array([0])).columns["till"]
    assert tills.vocabulary.ids[tills.indices].tolist() == ["west", "east", "west"]


@pytest.mark.parametrize("by", ["random", "user", "item"])
def test_a_split_shares_out_the_rows(log, by):
    sides = tallyrec.split(log, by=by, test=0.4)
    assert sorted(tills_of(sides[0]) + tills_of(sides[1])) == expected_tills(ROWS)
    for side in sides:
        assert len({row[:2] for row in tills_of(side)}) == side.n_pairs
        assert regions_of(side) == {user: REGIONS[user] for user in side.users.ids if user in REGIONS}


@pytest.mark.parametrize("timed", [True, False])
def test_a_merge_joins_the_columns_and_the_tables(log, timed):
    joined = merged(log, log_of(LATER_ROWS, {"al": "east", "cy": "north"}, timed), None)
    assert tills_of(joined) == expected_tills(ROWS + LATER_ROWS)
    assert regions_of(joined) == {"al": "east", "ana": "north", "cy": "north"}
    assert (joined.events is None) == (log.events is None)


def test_untimed_rows_share_their_pairs_count_when_they_join_timed_events():
    joined = merged(log_of(LATER_ROWS), log_of([*ROWS, ROWS[1]], timed=False), None)
    assert joined.events.values.sum() == joined.pairs.values.sum() == 9


def test_an_update_takes_the_new_cells_and_refuses_events_without_them(model):
    data = model.updated(log_of(LATER_ROWS, {"al": "east"}))._fitted.data
    assert tills_of(data) == expected_tills(ROWS + LATER_ROWS)
    assert regions_of(data) == {"al": "east", "ana": "north", "cy": "south"}
    later = log_of(LATER_ROWS)
    with pytest.raises(DataError, match="has tills, from the column 'Till'"):
        model.updated(with_rows(later, later.events.with_only([])))


def test_a_replayed_batch_still_updates_the_table(model):
    data = model.updated(log_of(ROWS, {"bo": "east"}))._fitted.data
    assert tills_of(data) == expected_tills(ROWS)
    assert regions_of(data) == {"ana": "north", "bo": "east", "cy": "south"}


def test_a_family_that_declares_no_column_drops_it(log, caplog):
    data = Timed().fit(log)._fitted.data
    assert not data.event_columns and "ignores the tills" in caplog.text
    assert regions_of(data) == {"ana": "north", "cy": "south"}


def test_a_removed_user_leaves_no_event_and_no_features(model):
    data = model.without_users("ana")._fitted.data
    assert tills_of(data) == expected_tills(row for row in ROWS if row[0] != "ana")
    assert regions_of(data) == {"cy": "south"}
    assert data.user_table.features.vocabulary.ids.tolist() == ["cy", "zed"]


def test_a_file_keeps_both(model, tmp_path):
    model.save(tmp_path / "m.tally")
    data = model_file.read(tmp_path / "m.tally").data
    assert tills_of(data) == expected_tills(ROWS)
    assert data.event_columns["till"].source == "Till"
    assert regions_of(data) == {"ana": "north", "cy": "south"}
    assert repr(data).endswith("with user features)") and "3 tills" in repr(data)


@pytest.mark.parametrize("timed", [True, False])
def test_the_digest_covers_both_but_not_the_order_of_the_rows(timed):
    def digest(rows, regions):
        with Threads(1) as threads:
            return Backend(log_of(rows, regions, timed), threads).digest()

    other_till = [("bo", "tea", 1, "west"), *ROWS[1:]]
    renamed_till = [(*row[:3], row[3].replace("door", "desk")) for row in ROWS]
    variants = [(ROWS, REGIONS), (other_till, REGIONS), (renamed_till, REGIONS), (ROWS, None)]
    variants.append((ROWS, REGIONS | {"cy": "north"}))
    assert len({digest(*variant) for variant in variants}) == len(variants)
    assert digest(ROWS[::-1], REGIONS) == digest(ROWS, REGIONS)


def test_a_checkpoint_is_tied_to_the_column(tmp_path):
    WithTills().fit(log_of(ROWS), checkpoint=tmp_path / "c", checkpoint_every=0)
    with pytest.raises(ModelFileError, match="other data"):
        WithTills().fit(log_of([("bo", "tea", 1, "west"), *ROWS[1:]]), checkpoint=tmp_path / "c", resume=True)


def test_a_list_leaves_out_what_is_seen_and_a_nodes_own_item():
    frame = pd.DataFrame({"user": ["a", "b"], "item": ["b", "c"]})
    graph, log = tallyrec.Interactions.from_edges(frame), tallyrec.Interactions.from_frame(frame)
    users = np.array([0, -1])
    assert left_out(graph, users).to_scipy().toarray().tolist() == [[1, 0, 0], [0, 0, 0]]
    assert left_out(graph, users[:1], graph.pairs.take(users[:1])).indices.tolist() == [0, 1]
    assert left_out(log, users).n_pairs == 0
    assert left_out(log, users[:1], log.pairs.take(users[:1])).indices.tolist() == [0]
