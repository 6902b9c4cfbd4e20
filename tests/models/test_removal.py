"""Removing users and items: the rest is a fit to a log that never had them, and they stay removed."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support.models import GRAPH_MAKERS, make
from support.samples import same_table
from support.steady import START, steady_shop

import tallyrec
from tallyrec.errors import DataError, UnknownIdError
from tallyrec.query.fitted import fitted

KINDS = ["auto", "ensemble", "fasthnbf"]
HER = "anastasia"
HER_OWN = "only-hers"


def events(*rows):
    """Rows of a user, an item and a day."""
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    return log.assign(time=START + pd.to_timedelta(log["time"], "D"))


@pytest.fixture(scope="module")
def others():
    log = steady_shop(n_days=20).query("user < 60")
    return log.assign(user="u" + log["user"].astype(str), item="i" + log["item"].astype(str))


@pytest.fixture(scope="module")
def log(others):
    hers = [(HER, f"i{item}", item + 4.75) for item in range(15)]
    return pd.concat([others, events(*hers, (HER, HER_OWN, 19.7))], ignore_index=True)


def stored_bytes(model, tmp_path):
    """The model's file, which is not compressed, and its pickle."""
    model.save(tmp_path / "m.tally")
    return (tmp_path / "m.tally").read_bytes() + pickle.dumps(model)


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.tally")
    return tallyrec.load(tmp_path / "m.tally")


def items_of(model, user):
    return sorted(model.recommend(user, 999, only_seen=True)["item"])


def test_the_rest_is_a_fit_to_a_log_that_never_had_her(kind, log, others, tmp_path):
    rest = reloaded(make(kind).fit(log).without_users(HER), tmp_path)
    assert same_table(rest.recommend(), make(kind).fit(others).recommend())
    stored = stored_bytes(rest, tmp_path)
    assert HER.encode() not in stored and HER_OWN.encode() not in stored


@pytest.mark.parametrize("kind", KINDS)
def test_the_rest_is_a_fit_to_a_log_that_never_had_the_item(kind, log, tmp_path):
    log = pd.concat([log, events(("passer-by", "i33", 3))])
    catalogue = pd.DataFrame({"item": ["i1", "i33", "i99"], "colour": ["red", "vermilion", "red"]})
    rest = make(kind).fit(log, item_features=catalogue).without_items("i33")
    fresh = make(kind).fit(log.query("item != 'i33'"), item_features=catalogue.query("item != 'i33'"))
    assert same_table(reloaded(rest, tmp_path).recommend(), fresh.recommend())
    stored = stored_bytes(rest, tmp_path)
    assert b"vermilion" not in stored and b"passer-by" not in stored


@pytest.mark.parametrize("kind", KINDS)
def test_a_half_life_counts_from_the_present_of_the_rest(kind, others):
    later = events(*[(f"late{user}", "i1", 21) for user in range(20)])
    model = make(kind, **({} if kind == "auto" else {"half_life": 5}))
    expected = fitted(model.fit(others)).data.pairs.values
    rest = model.fit(pd.concat([others, later])).without_users(later["user"])
    np.testing.assert_allclose(fitted(rest).data.pairs.values, expected, rtol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_an_item_that_only_she_had_keeps_its_row_of_the_catalogue_and_tells_nothing(kind, log, others):
    catalogue = pd.DataFrame({"item": [HER_OWN, "i1", "i2"], "name": list("ABC"), "colour": "red"})
    rest = make(kind).fit(log, item_features=catalogue).without_users(HER)
    fresh = make(kind).fit(others, item_features=catalogue)
    assert same_table(rest.recommend(n=99), fresh.recommend(n=99))


@pytest.mark.parametrize("kind", ["hpf", "ensemble", *GRAPH_MAKERS])
@pytest.mark.parametrize("remove", ["without_users", "without_items"])
def test_a_node_takes_its_features_along(kind, remove, tmp_path):
    ring = [(f"n{node}", f"n{(node + step) % 12}") for node in range(12) for step in (1, 2)]
    edges = pd.DataFrame([*ring, (HER, "n1"), ("n2", HER)], columns=["source", "target"])
    nodes = pd.DataFrame({"id": [HER, "n1"], "name": ["Nastya", "Bo"], "city": ["Tromso", "Rome"]})
    graph = tallyrec.read(edges, edges=True)
    rest = getattr(make(kind).fit(graph, item_features=nodes), remove)(HER)
    stored = stored_bytes(rest, tmp_path)
    assert [word for word in (HER, "Nastya", "Tromso", "Rome") if word.encode() in stored] == ["Rome"]
    assert HER not in rest.updated(edges, item_features=nodes).item_ids
    assert b"Tromso" not in stored_bytes(rest.updated(item_features=nodes), tmp_path)


def test_her_returns_and_her_contexts_go_too(others, tmp_path):
    hers = events((HER, "i1", 1), (HER, "sent-back", 2), (HER, "sent-back", 3))
    log = pd.concat([others.assign(quantity=1, tag="x"), hers.assign(quantity=[1, 1, -1], tag="her-tag")])
    model = make("powerlaw").fit(tallyrec.Interactions.from_frame(log, context="tag"))
    words = [HER.encode(), b"sent-back", b"her-tag"]
    assert all(word in stored_bytes(model, tmp_path) for word in words)
    assert not any(word in stored_bytes(model.without_users(HER), tmp_path) for word in words)


def test_a_user_who_returned_everything_can_be_removed(others, tmp_path):
    hers = events((HER, "i1", 2), (HER, "i1", 3)).assign(quantity=[1, -1])
    model = make("hpf").fit(pd.concat([others.assign(quantity=1), hers]))
    assert HER.encode() not in stored_bytes(model.without_users(HER), tmp_path)


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_export_does_not_restore_her_and_a_later_event_makes_a_new_user(kind, log, tmp_path):
    rest = reloaded(make(kind).fit(log).without_users(HER), tmp_path)
    overlap = pd.concat([log[log["time"] > START + pd.Timedelta(days=19.5)], events(("u1", "i5", 20.2))])
    for export in (overlap, log):
        rest = rest.updated(export)
        assert HER not in rest.user_ids and HER_OWN not in rest.item_ids
    assert items_of(rest.updated(pd.concat([log, events((HER, "i40", 20.3))])), HER) == ["i40"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_export_or_catalogue_does_not_restore_an_item(kind, log):
    catalogue = pd.DataFrame({"item": ["i1", "i2"], "colour": "red"})
    rest = make(kind).fit(log, item_features=catalogue).without_items("i1")
    assert "i1" not in rest.updated(log, item_features=catalogue).item_ids
    assert "i1" in rest.updated(events(("u1", "i1", 20.3))).item_ids


def test_her_misdated_event_does_not_restore_her(log):
    log = pd.concat([log, events((HER, "i1", 400))])
    assert HER not in make("auto").fit(log).without_users(HER).updated(log).user_ids


def test_without_times_she_stays_removed_until_her_rows_are_said_to_be_new(log):
    log = log.drop(columns="time")
    rest = make("hpf").fit(log).without_users(HER)
    assert HER not in rest.updated(log).user_ids
    assert items_of(rest.updated(log.tail(1), allow_replay=True), HER) == [HER_OWN]


@pytest.mark.parametrize("spelling", [7, "7", "7.0", "0007"])
def test_she_stays_removed_in_any_spelling_of_her_number(spelling):
    log = events(*[(f"{user:04}", "i1", 1) for user in range(9)])
    rest = make("hpf").fit(log).without_users(spelling)
    for again in (7, "7", "7.0", "0007"):
        assert len(rest.updated(events((again, "i2", 0))).user_ids) == 8


def test_a_user_with_another_spelling_of_her_number_is_someone_else():
    rest = make("hpf").fit(events(("007", "i1", 1), ("7", "i1", 1), ("bo", "i2", 1))).without_users("7")
    updated = rest.updated(events(("007", "i2", 0), ("7", "i2", 0)))
    assert updated.user_ids.tolist() == ["007", "bo"] and items_of(updated, "007") == ["i1", "i2"]


def test_two_models_keep_different_digests_of_her(log):
    model = make("hpf").fit(log)
    first, second = (fitted(model.without_users(HER)).data.removed.users.digests for _ in range(2))
    assert first != second


@pytest.mark.parametrize("side", ["user", "item"])
def test_a_removal_that_cannot_be_meant_is_refused(log, side):
    model = make("hpf").fit(log)
    remove = getattr(model, f"without_{side}s")
    with pytest.raises(UnknownIdError, match=f"no {side} 'nobody'"):
        remove(["nobody"])
    with pytest.raises(DataError, match="looks like a file"):
        remove("gone.csv")
    with pytest.raises(DataError, match=f"every {side}"):
        remove(getattr(model, f"{side}_ids"))
    assert same_table(remove([]).recommend(), model.recommend())
