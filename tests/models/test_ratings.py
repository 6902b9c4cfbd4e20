"""In AutoPF and EnsemblePF a low rating is seen but not liked. The publications' models count it."""

import logging

import numpy as np
import pandas as pd
import pytest
from server.test_requests import asking
from support.reviews import POTS, TEAS, reviews
from support.shop import START, quick_auto

import tallyrec
from tallyrec.errors import DataError
from tallyrec.server.processes import Service

SCALES = {  # a low rating, and a high one
    "stars": (1, 5),
    "two stars and three": (2, 3, 5),
    "half stars": (2.5, 4.5, 5),
    "out of ten": (0, 10),
    "per cent": (20, 90),
    "thumbs": (0, 1),
    "signed thumbs": (-1, 1),
    "two sides": (-2, 1, 2),
}


def ensemble(**settings):
    return tallyrec.EnsemblePF(6, n_chains=3, n_sweeps=20, n_threads=1, **settings)


MODELS = {"ensemble": ensemble, "auto": quick_auto, "fading": lambda: ensemble(half_life=5)}


def row(user, item, rating, day=59):
    return pd.DataFrame(
        {"user": [user], "item": item, "rating": rating, "time": START + pd.Timedelta(days=day)}
    )


def items(table):
    return table["item"].tolist()


def strangers_list(model):
    return items(model.recommend("nobody", n=12, cold_start=True))


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]().fit(reviews())


def test_low_ratings_do_not_raise_an_item(model):
    assert set(strangers_list(model)) == {*TEAS, *POTS}
    assert "flop" not in items(model.recommend(["u1", "u2"], n=2))
    assert "flop" not in items(model.similar_items(TEAS, n=13))


def test_a_low_rating_explains_nothing(model):
    item = items(model.recommend("u20", n=1))[0]
    assert "flop" not in items(model.explain("u20", item))
    assert "flop" not in items(model.explain({"flop": 1, "tea1": 5}, "tea2"))


def test_no_list_holds_what_its_user_rated_low(model):
    for rules in ({}, {"keep_seen": True}, {"only_seen": True}, {"candidates": {"u20": ["flop", "gem"]}}):
        assert "flop" not in items(model.recommend("u20", n=20, **rules))
    assert "grump" not in model.audience("tea0", n=200)["user"]
    assert model.predict(["grump"], ["tea0"])[0] == model.explain("grump", "tea0")["contribution"].sum() == 0


def test_a_user_with_only_low_ratings_gets_a_list_of_other_items(model):
    for table in (model.recommend("grump", n=9), model.recommend_for(dict.fromkeys(TEAS[:3], 1), n=9)):
        assert set(items(table)) == {*TEAS[3:], *POTS}
    assert np.isfinite(model.explain("grump", "pot0")["contribution"]).all()


@pytest.mark.parametrize(
    "form",
    [
        lambda ratings: ratings,
        lambda ratings: [{"item": item, "rating": rating} for item, rating in ratings.items()],
        lambda ratings: pd.DataFrame({"item": list(ratings), "rating": list(ratings.values())}),
    ],
)
def test_a_history_is_followed_where_it_rates_high(model, form):
    for liked, disliked in ((TEAS, POTS), (POTS, TEAS)):
        history = form(dict.fromkeys(disliked[:4], 1) | dict.fromkeys(liked[:2], 5))
        found = items(model.recommend_for(history, n=20))
        assert set(found[:4]) == set(liked[2:])
        assert set(found).isdisjoint(disliked[:4])


def test_items_without_ratings_are_liked(model):
    expected = items(model.recommend_for({"pot0": 5, "pot1": 5}))
    assert items(model.recommend_for(["pot0", "pot1"])) == expected
    assert items(model.recommend_for(pd.DataFrame({"item": ["pot0", "pot1"]}))) == expected


def test_two_low_ratings_in_a_history_do_not_add_up(model):
    twice = [{"item": "tea0", "rating": 2}] * 2 + [{"item": "pot0"}]
    assert items(model.recommend_for(twice)) == items(model.recommend_for({"tea0": 1, "pot0": 5}))


def test_a_visit_can_change_a_verdict(model):
    own = items(model.recommend("u1", only_seen=True))
    visit = dict.fromkeys(own, 1) | {"tea0": 5, "tea1": 5}
    found = items(model.recommend("u1", visit=visit, n=20, keep_seen=True))
    assert set(found).isdisjoint(own)
    assert set(items(model.recommend("u1", visit=visit, n=4))) == set(TEAS[2:])
    assert items(model.recommend("grump", visit={"tea0": 5}, only_seen=True)) == ["tea0"]
    assert "tea1" not in items(model.recommend("grump", visit={"pot0": 5}, n=20))
    assert "tea0" not in items(model.recommend("nobody", visit={"tea0": 1}, cold_start=True, n=20))


def test_a_saved_model_answers_alike(model, tmp_path):
    model.save(tmp_path / "model.tally")
    loaded = tallyrec.load(tmp_path / "model.tally")
    for ask in (lambda each: each.recommend(n=20), lambda each: each.recommend_for({"tea0": 1, "pot0": 4})):
        pd.testing.assert_frame_equal(ask(loaded).to_pandas(), ask(model).to_pandas())


def test_an_update_of_only_low_ratings_raises_nothing(model):
    panned = pd.concat([row(f"u{user}", "dud", 1 + user % 2) for user in range(100)])
    newer = model.updated(panned)
    assert set(strangers_list(newer)) == {*TEAS, *POTS}
    assert "dud" not in items(newer.recommend("u3", n=20))


def test_the_later_of_two_ratings_counts(model):
    own = items(model.recommend("u1", only_seen=True))
    newer = model.updated(pd.concat([row("u1", own[0], 1, day=60), row("grump", "tea0", 5, day=60)]))
    assert set(items(newer.recommend("u1", only_seen=True))) == set(own[1:])
    assert items(newer.recommend("grump", only_seen=True)) == ["tea0"]


def test_an_update_without_ratings_is_of_ordinary_events(model):
    newer = model.updated(row("grump", "pot0", 1, day=60).drop(columns="rating"))
    assert items(newer.recommend("grump", only_seen=True)) == ["pot0"]


def test_an_item_that_is_mostly_rated_low_is_not_promoted_as_a_new_one():
    shelves = dict.fromkeys([*TEAS, "flop", "fresh"], "tea") | dict.fromkeys(POTS, "pot")
    features = {item: {"shelf": shelf} for item, shelf in shelves.items()}
    for model in (ensemble(), quick_auto()):
        fresh, flop = model.fit(reviews(), item_features=features).predict("u2", ["fresh", "flop"])
        assert flop < fresh / 10
        assert "flop" not in items(model.recommend("u2", where={"shelf": "pot"}))


def test_the_server_reads_ratings(model, tmp_path):
    model.save(tmp_path / "model.tally")
    history = [{"item": "tea0", "rating": 1}, {"item": "tea1", "rating": 1}, {"item": "pot0"}]
    with Service(tmp_path / "model.tally", None, None, "").app() as app:
        for form in (history, {"tea0": 1, "tea1": 1, "pot0": 5}):
            answer = asking(app)("/recommend", {"history": form, "n": 5}).json()
            assert {each["item"] for each in answer["items"]} == set(POTS[1:])


def test_low_ratings_without_times_do_not_add_up():
    log = reviews(low=2).drop(columns="time")
    flops = log[log["item"] == "flop"]
    model = ensemble().fit(pd.concat([log, flops])).updated(flops.assign(rating=1))
    assert "flop" not in strangers_list(model)


@pytest.mark.parametrize("scale", SCALES)
def test_every_usual_scale_has_its_low_ratings(scale):
    low, high, *_ = SCALES[scale]
    model = ensemble().fit(reviews(*SCALES[scale]).drop(columns="time"))
    assert set(strangers_list(model)) == {*TEAS, *POTS}
    assert "flop" not in items(model.recommend("u20", n=20))
    found = items(model.recommend_for({"tea0": low, "tea1": low, "pot0": high}, n=20))
    assert set(found[:5]) == set(POTS[1:])
    assert "tea0" not in found


@pytest.mark.parametrize("ratings", [(4, 5), (7, 10), (1, 1)])
def test_a_log_of_only_high_ratings_has_no_low_ones(ratings):
    assert strangers_list(ensemble().fit(reviews(*ratings)))[0] == "flop"


def test_a_stray_code_does_not_stretch_the_scale():
    assert set(strangers_list(ensemble().fit(reviews(top=99)))) == {*TEAS, *POTS}


def test_a_row_with_a_blank_rating_is_an_ordinary_event():
    log = pd.concat([reviews(low=np.nan), row("u1", "dud", 1, day=0), row("u1", "dud", np.nan)])
    model = ensemble().fit(log)
    assert strangers_list(model)[0] == "flop"
    assert "dud" not in items(model.recommend("u1", n=20, keep_seen=True))


def test_unnamed_values_that_look_like_ratings_are_ratings(caplog):
    log = reviews().rename(columns={"rating": "value"})
    with caplog.at_level(logging.INFO):
        assert "flop" not in strangers_list(ensemble().fit(log))
    assert "look like ratings out of 5" in caplog.text
    as_counts = tallyrec.Interactions.from_frame(log, value_kind="count")
    assert strangers_list(ensemble().fit(as_counts))[0] == "flop"


def test_unnamed_values_that_are_mostly_low_are_counts():
    log = reviews(low=1, high=2, top=5).rename(columns={"rating": "value"})
    assert strangers_list(ensemble().fit(log))[0] == "flop"


def test_a_log_of_only_thumbs_down_is_refused():
    with pytest.raises(DataError, match="no rating above zero"):
        ensemble().fit(reviews(0, 0))


def test_a_model_of_counts_refuses_a_rating():
    model = ensemble().fit(reviews().drop(columns="rating"))
    with pytest.raises(DataError, match="not fitted to ratings"):
        model.recommend_for([{"item": "tea0", "rating": 1}])


@pytest.mark.parametrize("half_life", [None, 2])
@pytest.mark.parametrize("family", [tallyrec.FastHNBF, tallyrec.HPF])
def test_the_publications_models_take_ratings_as_counts(family, half_life):
    log = reviews()
    rated = family(2, half_life=half_life).fit(log)
    counted = family(2, half_life=half_life).fit(log.rename(columns={"rating": "plays"}))
    np.testing.assert_allclose(rated.item_factors, counted.item_factors, rtol=1e-3)
    assert strangers_list(rated)[0] == "flop"


@pytest.mark.parametrize("model", [tallyrec.FastHNBF(2), tallyrec.PowerLawMF(2, method="em")])
def test_a_thumb_down_is_no_count(model):
    model.fit(reviews(0, 1))
    assert "flop" not in strangers_list(model)
    assert "tea0" not in items(model.recommend("grump", n=20))
    assert "tea0" not in items(model.recommend_for({"tea0": 0}, n=20))
