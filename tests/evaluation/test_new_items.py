"""Holding items out whole, and judging models that know more items than the log has."""

import numpy as np
import pandas as pd
import pytest
from support.models import make

import tallyrec
from tallyrec import DataError
from tallyrec.evaluation.accuracy import judge
from tallyrec.evaluation.holdout import line_up
from tallyrec.evaluation.new_items import new_item_baselines
from tallyrec.query.rules import Seen
from tallyrec.query.scorer import UserBatch

N_GENRES = 4


@pytest.fixture(scope="module")
def log():
    """Each user keeps to one genre. The items with odd numbers are in the table alone."""
    rng = np.random.default_rng(0)
    rows = [
        (user, 2 * item, day * 86400 + 10**9)
        for user in range(80)
        for item, day in zip(
            rng.permutation(np.arange(user % N_GENRES, 60, N_GENRES))[:10],
            rng.integers(60, size=10),
            strict=True,
        )
    ]
    items = {"item": range(120), "genre": [f"g{item // 2 % N_GENRES}" for item in range(120)]}
    frame = pd.DataFrame(rows, columns=["user", "item", "time"])
    return tallyrec.Interactions.from_frame(frame).with_item_features(items)


def test_items_are_held_out_whole(log):
    train, test = tallyrec.split(log, by="item")
    assert (train.n_items, test.n_items) == (48, 12)
    assert not set(train.items.ids) & set(test.items.ids)
    assert train.n_pairs + test.n_pairs == log.n_pairs == len(train.events.times) + len(test.events.times)
    assert train.item_table.features is log.item_table.features


def test_new_items_are_ranked_among_themselves(log, caplog):
    train, test = tallyrec.split(log, by="item")
    model = make("ensemble").fit(train)
    scores = tallyrec.evaluate(model, test, k=3)
    lists = model.recommend(n=3, allow=test.items.ids)
    as_lists = tallyrec.evaluate(lists, test, k=3, train=train)
    assert scores == pytest.approx({key: as_lists[key] for key in scores})
    assert scores["ndcg@3"] > 0.6
    assert tallyrec.evaluate(make("hpf").fit(train), test)["ndcg@10"] == 0
    assert "lists none of them" in caplog.text and "features: ensemble, auto." in caplog.text


@pytest.mark.parametrize("by", ["random", "user", "time", "item"])
def test_a_fit_that_adds_items_is_judged_by_ids(log, by):
    train, test = tallyrec.split(log, by=by)
    model = make("ensemble").fit(train)
    assert len(model.item_ids) == (60 if by == "time" else 120)  # the past has no row of a later item
    ndcg = judge(model, line_up(train, test), [10]).overall["ndcg@10"]
    assert ndcg == tallyrec.evaluate(model, test)["ndcg@10"]
    assert tallyrec.evaluate(model, test, k=30)["recall@30"] > 0.9  # a genre has 30 items
    if by != "user":  # there the genre's 15 new items, which tie and are never held out, fill the top ten
        assert ndcg > 0.1  # chance is about 0.05


def test_tf_idf_is_the_sum_of_cosines(log):
    tags = np.random.default_rng(1).random((120, 8)) < 0.4
    table = {"item": range(120), "genre": [""] * 120, "tags": [np.flatnonzero(row).tolist() for row in tags]}
    train, test = tallyrec.split(log.with_item_features(table), by="item")
    vectors = tags * np.log(120 / tags.sum(axis=0))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-30
    expected = (train.to_scipy().toarray() > 0) @ vectors[train.items.ids] @ vectors.T
    tf_idf = new_item_baselines(train, test.items, 0)["tf-idf"]
    lists = tf_idf.rank(UserBatch(tf_idf.data.pairs), 12, Seen.EXCLUDE)
    assert set(lists.items.ravel()) == set(test.items.ids)
    np.testing.assert_allclose(lists.scores, np.take_along_axis(expected, lists.items, 1), atol=1e-5)


def test_a_comparison_by_item_keeps_the_models_that_can_take_part(log):
    table = tallyrec.compare(log, {"e": make("ensemble"), "h": make("hpf")}, by="item", k=3).to_pandas()
    ndcg = table[table["metric"] == "ndcg@3"].set_index("model")["value"]
    assert set(ndcg.index) == {"e", "tf-idf", "random"}
    assert min(ndcg["e"], ndcg["tf-idf"]) > 2 * ndcg["random"]
    with pytest.raises(DataError, match="only features can rank them"):
        tallyrec.compare(log.to_scipy(), "hpf", by="item")
