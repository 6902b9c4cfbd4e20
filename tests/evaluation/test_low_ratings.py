"""A low rating is no hit for any contender, and no baseline learns from it."""

import pandas as pd
import pytest
from support.reviews import POTS, TEAS, reviews
from support.shop import START

import tallyrec
from tallyrec.errors import DataError

LATER = START + pd.Timedelta(days=61)
TEST = pd.DataFrame(
    {"user": ["u1", "u2", "u2"], "item": ["flop", "flop", "gem"], "rating": [1, 2, 4], "time": LATER}
)
FLOPS = pd.DataFrame({"user": ["u1", "u2"], "item": "flop"})


@pytest.mark.parametrize("train", [None, reviews()])
def test_a_low_rating_is_a_hit_only_when_graded(train):
    scores = tallyrec.evaluate(FLOPS, TEST, k=1, train=train)
    assert (scores["precision@1"], scores["judged_users"]) == (0, 1)
    graded = tallyrec.evaluate(FLOPS, TEST, k=1, train=train, graded=True)
    assert (graded["precision@1"], graded["ndcg@1"], graded["judged_users"]) == (1, 0.75, 2)


@pytest.mark.parametrize("half_life", [None, 200])
def test_a_model_that_counts_ratings_is_judged_like_any_other(half_life):
    model = tallyrec.HPF(1, half_life=half_life).fit(reviews(low=2.5))
    assert model.recommend("u1", n=1)["item"][0] == "flop"
    scores = tallyrec.evaluate(model, TEST, k=1)
    assert (scores["precision@1"], scores["judged_users"]) == (0, 1)


def test_the_scale_is_that_of_the_training_data():
    with pytest.raises(DataError, match="Every rating in the test set is low"):
        tallyrec.evaluate(FLOPS, TEST[:2], train=reviews())


def with_a_last_week():
    """Ten more users pan the flop, and everyone likes the two items of their taste that they lacked."""
    log = reviews().query("item != 'gem'")
    had = log.groupby("user")["item"].agg(set)
    rows = [
        (f"u{u}", item, 5) for u in range(120) for item in [TEAS, POTS][u % 2] if item not in had[f"u{u}"]
    ]
    later = pd.DataFrame([*rows, *((f"u{u}", "flop", 1) for u in range(10))], columns=TEST.columns[:3])
    return pd.concat([log, later.assign(time=LATER + pd.Timedelta(days=6))])


def test_baselines_neither_list_nor_hit_what_is_rated_low():
    # With the flop and the user's four items left out, eight places hold both of the items to find.
    table = tallyrec.backtest(with_a_last_week(), [], horizon=7, folds=1, k=8).to_pandas()
    baselines = table[table["target"] == "new"].set_index("model").loc[["popularity", "trend", "habit"]]
    assert baselines["recall"].tolist() == [1, 1, 1]
    assert baselines["precision"].tolist() == [2 / 8] * 3


def test_a_comparison_folds_users_in_from_their_likes():
    model = tallyrec.EnsemblePF(6, n_chains=3, n_sweeps=20)
    table = tallyrec.compare(reviews(), [model], by="user", k=3).to_pandas().set_index(["metric", "model"])
    assert table.loc[("recall@3", "ensemblepf"), "value"] == 1
