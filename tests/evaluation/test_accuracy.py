import numpy as np
import pandas as pd
import pytest
from support.listening import listening_log

import tallyrec
from tallyrec import Interactions, TallyrecError, evaluate, split
from tallyrec.evaluation import accuracy
from tallyrec.evaluation.holdout import line_up
from tallyrec.evaluation.rankers import Popularity


def log(**histories):
    """Each user's items are the letters of a word, and a repeated letter counts again."""
    rows = [(user, item) for user, items in histories.items() for item in items]
    return Interactions.from_frame(pd.DataFrame(rows, columns=["user", "item"]))


@pytest.fixture
def popular():
    """Ranks a, b, c, d."""
    return Popularity(log(ana="a", bo="ab", cy="abc", di="abcd"))


@pytest.fixture(scope="module")
def plays():
    return listening_log(n_listeners=400, n_artists=300)


def test_precision_divides_by_k_and_recall_by_the_test_items(popular):
    found = evaluate(popular, log(ana="b"), k=[10, 1])
    assert (found["precision@1"], found["recall@1"]) == (1, 1)
    assert (found["precision@10"], found["recall@10"]) == pytest.approx((0.1, 1))
    assert (found["coverage@1"], found["coverage@10"]) == (1 / 4, 3 / 4)


@pytest.mark.parametrize("k", [10, 10**12])
def test_metrics_stay_in_range_when_k_passes_the_catalogue(popular, k):
    found = evaluate(popular, log(ana="bcd", bo="dxyz"), k=k, graded=True)
    metrics = {key.split("@")[0]: value for key, value in found.items() if "@" in key}
    assert list(metrics) == ["precision", "recall", "ndcg", "map", "mrr", "hit_rate", "coverage"]
    assert all(0 < value <= 1 for value in metrics.values())
    assert metrics["precision"] * k == pytest.approx(2)


def test_unknown_users_are_counted_and_unknown_items_are_misses(popular):
    found = evaluate(popular, log(ana="bxyz", zed="ab"))
    assert (found["judged_users"], found["unknown_users"], found["unknown_items"]) == (1, 1, 3)
    assert found["recall@10"] == 1 / 4
    assert found["ndcg@10"] == pytest.approx(1 / sum(1 / np.log2(np.arange(2, 6))))


def test_only_unknown_items_are_refused(popular):
    with pytest.raises(tallyrec.DataError, match=r"No test item.*item 'a'.*item 'x'"):
        evaluate(popular, log(ana="x"))


def test_graded_gain_is_the_value(popular):
    test = log(ana="bccc")
    assert evaluate(popular, test)["ndcg@10"] == pytest.approx(1)
    second = 1 / np.log2(3)
    assert evaluate(popular, test, graded=True)["ndcg@10"] == pytest.approx((1 + 3 * second) / (3 + second))


def test_ids_match_across_types():
    train = Interactions.from_frame(pd.DataFrame({"user": [2, 10, 10, 10], "item": [9, 9, 10, 100]}))
    test = pd.DataFrame({"user": ["2"], "item": ["100"]})
    assert evaluate(Popularity(train), test)["mrr@10"] == 1 / 2


def test_overlap_is_refused_or_dropped_on_request(popular):
    test = log(ana="b", bo="a", cy="ad")
    with pytest.raises(TallyrecError, match="2 pairs, such as user 'bo' with item 'a'"):
        evaluate(popular, test)
    assert evaluate(popular, test, drop_seen=True) == evaluate(popular, log(ana="b", cy="d"))


def test_test_sets_that_cannot_be_judged_are_refused(popular):
    with pytest.raises(TallyrecError, match="nothing to predict"):
        evaluate(popular, popular.data, drop_seen=True)
    with pytest.raises(TallyrecError, match="No test user can be judged"):
        evaluate(popular, log(zed="a", yan="xy"))
    with pytest.raises(TallyrecError, match=r"empty|no "):
        evaluate(popular, pd.DataFrame({"user": [], "item": []}))


@pytest.mark.parametrize("bad", [{"k": 0}, {"k": 2.5}, {"k": []}, {"k": "10"}, {"k": True}, {"seed": -1}])
def test_bad_arguments_are_refused(popular, bad):
    with pytest.raises(TallyrecError, match="must be a whole number"):
        evaluate(popular, log(ana="b"), **bad)


def test_only_a_fitted_model_is_judged(plays):
    with pytest.raises(TallyrecError, match="fitted model first"):
        evaluate(plays, plays)
    with pytest.raises(TallyrecError, match="fit"):
        evaluate(tallyrec.HPF(), plays)


def test_held_out_users_are_folded_in_from_pairs_that_are_not_scored(plays):
    train, test = split(plays, by="user")
    hold_out = line_up(train, test)
    assert hold_out.relevant.n_users == test.n_users
    scored = hold_out.relevant.to_scipy()[:, : train.n_items]
    assert (hold_out.histories.to_scipy() * scored).nnz == 0
    assert hold_out.relevant.n_pairs == pytest.approx(test.n_pairs / 5, rel=0.05)
    first, again, other = (evaluate(Popularity(train), test, seed=seed) for seed in (0, 0, 1))
    assert first == again != other


def test_a_held_out_user_with_one_pair_is_not_judged(popular):
    found = evaluate(popular, log(yan="ab", zed="a"))
    assert (found["judged_users"], found["unknown_users"], found["mrr@10"]) == (1, 1, 1)


@pytest.mark.parametrize("by", ["random", "user"])
def test_blocks_change_nothing(plays, by, monkeypatch):
    train, test = split(plays, by=by)
    whole = evaluate(Popularity(train), test, k=[3, 10])
    monkeypatch.setattr(accuracy, "_BLOCK_ENTRIES", 70)
    assert evaluate(Popularity(train), test, k=[3, 10]) == whole


@pytest.mark.parametrize("by", ["random", "user"])
def test_a_model_beats_popularity_on_a_log_with_tastes(plays, by):
    train, test = split(plays, by=by)
    model = tallyrec.FastHNBF(n_factors=12, seed=0).fit(train)
    assert evaluate(model, test)["ndcg@10"] > 1.2 * evaluate(Popularity(train), test)["ndcg@10"]


def test_recall_agrees_with_the_public_lists(plays):
    train, test = split(plays)
    model = tallyrec.HPF(n_factors=5, seed=0, max_epochs=10).fit(train)
    recalls = []
    for user, row in zip(test.users.ids, test.to_scipy().toarray(), strict=True):
        wanted = test.items.ids[row > 0]
        recalls.append(np.isin(wanted, model.recommend(user, n=5)["item"]).mean())
    assert evaluate(model, test, k=5)["recall@5"] == pytest.approx(np.mean(recalls))


def test_the_simulated_log_is_seeded_overdispersed_and_named(plays):
    assert (listening_log(n_listeners=400, n_artists=300).to_scipy() != plays.to_scipy()).nnz == 0
    assert plays.summary()["overdispersion"] > 50
    assert len(set(plays.names)) == plays.n_items
