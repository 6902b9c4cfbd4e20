"""AutoPF with a goal: purchases among views, carts and dislikes."""

import logging

import numpy as np
import pandas as pd
import pytest
from support.funnel import HORIZON, cut, fitted_to_past, funnel, quick
from support.samples import same_table

import tallyrec
from tallyrec.data.goals import goal_of
from tallyrec.errors import DataError, SettingsError

PAST, BOUGHT_LATER = cut(funnel())


def pairs(rows):
    return set(zip(np.asarray(rows["user"]).tolist(), np.asarray(rows["item"]).tolist(), strict=True))


def of_type(event):
    return pairs(PAST[PAST["event"] == event])


def chance(model, history, item):
    return model.recommend_for(history, keep_seen=True, allow=[item])["probability"][0]


def test_purchases_are_the_goal_by_default_with_a_notice(caplog):
    with caplog.at_level(logging.INFO, "tallyrec"):
        model = quick().fit(PAST.replace({"purchase": "Order Completed"}))
    assert model.fitted_goal == ["order completed"]
    assert "The goal is 'order completed'" in caplog.text and "goal='any'" in caplog.text


@pytest.mark.parametrize(
    ("log", "goal", "expected"),
    [
        (PAST, "any", None),
        (PAST, ["Cart", "purchase"], ["cart", "purchase"]),
        (PAST.replace({"purchase": "buy"}), "purchase", ["buy"]),
        (PAST[PAST["event"] == "purchase"], None, None),
        (PAST[PAST["event"] != "purchase"], None, None),
    ],
)
def test_a_setting_chooses_the_goal(log, goal, expected):
    assert quick(goal=goal).fit(log[log["user"] < 100]).fitted_goal == expected


def test_a_goal_that_cannot_be_met_is_refused():
    with pytest.raises(DataError, match=r"no event of the type 'puchase'.*'view'"):
        quick(goal="puchase").fit(PAST)
    with pytest.raises(DataError, match="needs a log with event types and times"):
        quick(goal="purchase").fit(PAST.drop(columns="time"))
    with pytest.raises(SettingsError, match="must be an event type"):
        quick(goal=[])


def test_the_probabilities_add_up_to_the_purchases():
    lists = fitted_to_past().recommend(n=1000, keep_seen=True)
    assert lists["probability"].sum() == pytest.approx(len(pairs(BOUGHT_LATER)), rel=0.2)


def test_it_finds_more_purchases_than_a_model_of_any_event():
    lists = [each.recommend(n=3, keep_seen=True) for each in (fitted_to_past(), quick(goal="any").fit(PAST))]
    found, by_any = (len(pairs(each) & pairs(BOUGHT_LATER)) for each in lists)
    assert found > 2 * by_any
    assert np.mean(lists[0]["item"] < 10) < 0.1 < 0.5 < np.mean(lists[1]["item"] < 10)


def test_only_a_bought_item_counts_as_seen():
    model, bought = fitted_to_past(), of_type("purchase")
    everything = pairs(model.recommend(n=1000, keep_seen=True))
    assert pairs(model.recommend(n=1000)) == everything - bought
    assert pairs(model.recommend(n=1000, only_seen=True)) == bought
    assert pairs(model.audience(None, n=1000, keep_seen=False)) == everything - bought
    assert pairs(model.audience(None, n=1000, only_seen=True)) == bought
    own = PAST[PAST["user"] == 5]
    assert pairs(model.recommend(n=1000, candidates=own)) == pairs(own) - bought


def test_it_learns_what_each_type_says():
    def after(*events):
        return chance(fitted_to_past(), [{"item": 50, "event": event} for event in ("view", *events)], 50)

    assert after("cart") > 3 * after() > 6 * after("dislike")
    assert after("cart") > 3 * after("cart", "purchase")


def test_a_dislike_counts_even_without_a_view():
    model = fitted_to_past()
    user, item = 0, model.recommend(0, 1, deny=PAST[PAST["user"] == 0]["item"])["item"][0]
    dislike = PAST.tail(1).assign(user=user, item=item, event="dislike", time=PAST["time"].max())
    updated = model.updated(dislike)
    assert updated.predict(user, item)[0] < 0.5 * model.predict(user, item)[0]
    with_visit = [
        each.recommend(user, allow=[item], visit=[3])["probability"][0] for each in (updated, model)
    ]
    assert with_visit[0] < 0.5 * with_visit[1]


def test_a_history_is_read_alike_as_a_table_or_as_records():
    model, own = fitted_to_past(), PAST[PAST["user"] == 7]
    records = [{"item": row.item, "event": row.event, "time": str(row.time)} for row in own.itertuples()]
    expected = model.recommend(7, 30)
    for history in (own, records):
        found = model.recommend_for(history, 30)
        assert found["item"].tolist()[:5] == expected["item"].tolist()[:5]
    untimed = pd.DataFrame({"item": [50, 51], "event": ["cart", "purchase"]})
    assert model.recommend_for(untimed, 1)["item"].tolist() == [50]
    assert 51 not in model.recommend_for(untimed, 1000)["item"]
    assert 50 not in model.recommend_for([50], 1000)["item"]


def test_a_cart_in_a_visit_is_listed_and_a_purchase_is_not():
    visit = [{"item": 50, "event": "cart"}, {"item": 51, "event": "purchase"}]
    items = fitted_to_past().recommend(3, 1000, visit=visit)["item"].tolist()
    assert 50 in items[:3] and 51 not in items


def test_an_explanation_adds_up_and_names_the_event_types():
    model = fitted_to_past()
    for user, item in sorted(of_type("cart"))[:3] + sorted(of_type("dislike"))[:3]:
        parts = model.explain(user, item)
        assert parts["contribution"].sum() == pytest.approx(model.predict(user, item)[0], abs=1e-5)
        assert "event types" in parts["part"]


def test_the_goal_survives_saving_and_an_update(tmp_path):
    model = fitted_to_past()
    model.save(tmp_path / "m.tally")
    loaded = tallyrec.load(tmp_path / "m.tally")
    assert same_table(loaded.recommend(), model.recommend())
    assert loaded.updated(BOUGHT_LATER).fitted_goal == ["purchase"]


@pytest.mark.parametrize("goal", ["any", None])
def test_weights_move_the_lists_towards_the_heavy_type(goal):
    def carts_chance(cart):
        log = tallyrec.read(PAST, weights={"view": 1, "cart": cart, "purchase": 1})
        model = quick(goal=goal).fit(log)
        history = [{"item": 50, "event": "cart"}, {"item": 54, "event": "view"}]
        return chance(model, history, 50) / chance(model, history, 54)

    assert carts_chance(10) > 1.5 * carts_chance(1.01)


def test_a_log_too_small_to_learn_from_still_lists_what_was_only_viewed():
    log = PAST[PAST["user"] < 4]
    model = quick().fit(log)
    assert model.fitted_horizon is None
    listed = pairs(model.recommend(n=1000))
    assert listed >= pairs(log[log["event"] == "view"]) - of_type("purchase")
    assert not listed & of_type("purchase")


def test_a_window_without_purchases_is_warned_of(caplog):
    is_late = PAST["time"] > PAST["time"].max() - pd.Timedelta(days=2 * HORIZON)
    model = quick().fit(PAST[~(is_late & (PAST["event"] == "purchase"))])
    assert "only 0 pairs with the goal" in caplog.text
    assert np.isfinite(model.recommend()["probability"]).all()


def test_the_features_of_types_are_their_decayed_counts():
    scorer = fitted_to_past()._scorer
    people = scorer.snapshot.training_users(np.arange(20))
    features = dict(zip(scorer.features.names.pairs, scorer.features.of_pairs(people).T, strict=True))
    ages = (PAST["time"].max() - PAST["time"]).dt.days / HORIZON
    own = PAST.assign(weight=0.5 ** (ages / 2)).query("user < 20 and event != 'dislike'")
    counts = own.pivot_table("weight", ["user", "item"], "event", "sum", fill_value=0)
    for group, event in (("cart", "cart"), ("type 1", "view")):
        expected = np.log1p(counts[event] / 0.3)
        assert features[f"types: {group}, half-life 2"] == pytest.approx(expected, abs=0.01)
    assert np.array_equal(features["goal: ever"], counts["purchase"] > 0)


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        (["view", "view", "cart", "order_paid"], ("order_paid",)),
        (["view", "checkout", "purchase"], ("purchase",)),
        (["view", "checkout_started", "checkout"], ("checkout",)),
        (["sale", "gift"], None),
        (["purchase", "reorder"], None),
        (["pdp", "pdp", "pdp", "purchase"], ("purchase",)),
    ],
)
def test_the_default_goal_goes_by_what_the_types_mean(types, expected):
    goal = goal_of(tallyrec.read(PAST[:600].assign(event=np.resize(types, 600))), None)
    assert (goal and goal.types) == expected


def test_rows_without_a_type_are_no_purchases(tmp_path):
    log = PAST.assign(event=PAST["event"].mask((PAST["event"] == "view") & (PAST["user"] % 2 == 0)))
    quick().fit(log).save(tmp_path / "m.tally")
    assert pairs(tallyrec.load(tmp_path / "m.tally").recommend(n=1000, only_seen=True)) <= of_type("purchase")


def test_an_update_must_say_which_events_are_the_goal():
    with pytest.raises(DataError, match="no column of event types"):
        fitted_to_past().updated(BOUGHT_LATER.drop(columns="event"))


def test_a_history_may_spell_a_type_otherwise(caplog):
    def after(event):
        return chance(fitted_to_past(), [{"item": 50, "event": event}], 50)

    assert (after("buy"), after("Add to cart")) == (after("purchase"), after("cart"))
    assert not caplog.text
    assert after("sniff") == after("view")
    assert "no event of the type 'sniff'" in caplog.text


def test_the_log_cannot_turn_weights_round():
    model = quick().fit(tallyrec.read(PAST, weights={"view": 10, "cart": 1, "purchase": 10}))
    viewed, carted = (chance(model, [{"item": 50, "event": event}], 50) for event in ("view", "cart"))
    assert viewed > carted


def test_a_missing_price_is_not_taken_for_one():
    def revenue(prices):
        log = funnel().assign(price=prices)
        return tallyrec.backtest(log, ["trend"], horizon=HORIZON, folds=1, price="price")["revenue"].tolist()

    assert revenue(np.resize([100, np.nan], len(funnel()))) == pytest.approx(
        revenue(100), rel=0.05, nan_ok=True
    )
