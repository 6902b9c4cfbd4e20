"""Neither one user, a part of a day nor a closure moves AutoPF's probabilities, however the events arrive."""

import numpy as np
import pandas as pd
import pytest
from support.samples import same_table
from support.shop import quick_auto
from support.steady import START, days_of, expected_hits, orders, steady_shop

import tallyrec
from tallyrec.query.scorer import UserBatch

SHOP = steady_shop()
DAYS = days_of(SHOP)
YEAR_1980 = (pd.Timestamp("1980") - START).days


def joined(*logs):
    return pd.concat(logs, ignore_index=True)


def dates_only(log):
    return log.assign(time=log["time"].dt.floor("D"))


def weekdays(log):
    return log[log["time"].dt.day_of_week < 5]


def thinned(log, share):
    return log.sample(frac=share, random_state=0)


def without_days(log, first, last):
    return log[~days_of(log).between(first, last)]


def hits(log, **settings):
    return expected_hits(quick_auto(**settings).fit(log))


@pytest.fixture(scope="module")
def auto():
    return quick_auto().fit(SHOP)


STRAYS = {
    "an order a year late": orders([3], 455),
    "an order four days late": orders([3], 94),
    "five users' orders on scattered days": orders(range(5), [120, 200, 455, 456, 6600], n_lines=20),
    "rows dated 1980": orders(range(5), YEAR_1980, n_lines=5),
}


@pytest.mark.parametrize("name", STRAYS)
def test_stray_dates_move_neither_now_nor_the_probabilities(auto, name):
    for model in (quick_auto().fit(joined(SHOP, STRAYS[name])), auto.updated(STRAYS[name])):
        assert model._scorer.now == auto._scorer.now
        assert expected_hits(model) == pytest.approx(expected_hits(auto), rel=0.05)


PAUSES = {
    "a fortnight, then a day": joined(SHOP, steady_shop(104, 1)),
    "a fortnight, then a morning": joined(SHOP, steady_shop(104, 1)[:15]),
    "a fortnight, then nine days": joined(SHOP, steady_shop(104, 9)),
    "three days within the window": without_days(SHOP, 85, 87),
    "half a year, then a week": joined(SHOP, steady_shop(270, 7)),
    "a trickle for six weeks, then a day": joined(
        SHOP, thinned(steady_shop(90, 42), 0.03), steady_shop(132, 1)
    ),
    "eight days that have partly come": joined(SHOP, thinned(steady_shop(90, 8), 0.15)),
    "a fortnight in dates, then a day": dates_only(joined(SHOP, steady_shop(104, 1))),
    "a thin last date": dates_only(joined(SHOP, thinned(steady_shop(90, 1), 0.15))),
}


@pytest.mark.parametrize("name", PAUSES)
def test_a_closed_shop_has_not_lost_its_customers(auto, name):
    assert hits(PAUSES[name]) == pytest.approx(expected_hits(auto), rel=0.1)


def test_weekends_stay_in_the_horizon_and_holidays_do_not():
    log = weekdays(steady_shop(n_days=96))
    next_week = len(weekdays(steady_shop(96, 7)).drop_duplicates(["user", "item"]))
    for each in (log, dates_only(log), without_days(log, 88, 91), without_days(log, 78, 94)):
        assert hits(each) == pytest.approx(next_week, rel=0.12)


def test_a_horizon_of_a_day_is_a_day_of_trade():
    log = weekdays(steady_shop(n_days=92, seed=1))
    doubled = joined(log, weekdays(steady_shop(n_days=92, seed=2)))
    monday_morning = doubled[doubled["time"] < START + pd.Timedelta(days=91, hours=3)]
    for each in (monday_morning, dates_only(monday_morning)):
        assert hits(each, horizon=1) == pytest.approx(130, rel=0.2)


def test_an_outage_does_not_move_a_horizon_of_hours():
    def in_hours(log):
        return log.assign(time=START + (log["time"] - START) / 24)

    steady = hits(in_hours(SHOP), horizon=7 / 24)
    assert hits(in_hours(joined(SHOP, steady_shop(104, 1))), horizon=7 / 24) == pytest.approx(steady, rel=0.1)


@pytest.mark.parametrize("last_share", [0.25, 4])
def test_the_probabilities_follow_a_log_that_fades_or_grows(last_share):
    log = joined(*(steady_shop(n_days=97, seed=seed) for seed in range(4)))
    shares = last_share ** (days_of(log) / 97) / max(1, last_share)
    log = log[np.random.default_rng(0).random(len(log)) < shares]
    next_week = log[days_of(log) >= 90].drop_duplicates(["user", "item"])
    assert hits(log[days_of(log) < 90]) == pytest.approx(len(next_week), rel=0.2)


NEXT = steady_shop(90, 8)
EARLY = thinned(NEXT, 0.15)
BATCHES = {
    "a part and then the rest": [EARLY, NEXT.drop(EARLY.index)],
    "most and then the rest": [thinned(NEXT, 0.7), NEXT.drop(thinned(NEXT, 0.7).index)],
    "days in reverse": [day for _, day in NEXT.groupby(-days_of(NEXT))],
    "one store and then another": [NEXT[NEXT["user"] < 100], NEXT[NEXT["user"] >= 100]],
}


@pytest.mark.parametrize("name", BATCHES)
def test_batches_in_any_order_give_the_probabilities_of_one_fit(auto, name):
    model = auto
    for batch in BATCHES[name]:
        model = model.updated(batch)
    fresh = quick_auto().fit(joined(SHOP, NEXT))
    assert model._scorer.now == fresh._scorer.now
    assert expected_hits(model) == pytest.approx(expected_hits(fresh), rel=0.06)


def test_an_update_learns_again_when_older_events_come_late(auto):
    recent = quick_auto().fit(SHOP[DAYS >= 30])
    assert recent.updated(SHOP[DAYS < 30])._scorer.clock == auto._scorer.clock


def test_most_daily_updates_keep_the_coefficients(auto):
    models = [auto]
    for _, day in NEXT.groupby(days_of(NEXT)):
        models.append(models[-1].updated(day))
    assert 3 <= len({id(model._scorer.coefficients) for model in models}) <= 4


def test_the_default_horizon_follows_the_events_and_not_the_first_fit(auto):
    first = quick_auto(horizon=None).fit(SHOP[DAYS < 12])
    whole = quick_auto(horizon=None).fit(SHOP)
    assert first.fitted_horizon != whole.fitted_horizon == first.updated(SHOP[DAYS >= 12]).fitted_horizon


@pytest.mark.parametrize("horizon", [7, 28, 45])
def test_today_and_yesterday_are_two_occasions(horizon):
    scorer = quick_auto(horizon=horizon).fit(SHOP)._scorer

    def n_occasions(*hours):
        history = pd.DataFrame({"user": 0, "item": 0, "time": START + pd.to_timedelta(hours, "h")})
        log = tallyrec.Interactions.from_frame(history)
        return len(scorer.snapshot.outsiders(UserBatch(log.pairs, events=log.events)).occasions.ages)

    today = 89 * 24
    assert n_occasions(today + 23, today - 1) == n_occasions(today + 1, today - 1) == 2
    assert n_occasions(today + 23, today + 1) == 1


def test_a_visit_long_after_now_does_not_make_a_lost_customer(auto):
    def with_visit(day):
        visit = [{"item": 7, "time": str(START + pd.Timedelta(days=day))}]
        return auto.recommend(3, 60, visit=visit, keep_seen=True)

    assert same_table(with_visit(455), with_visit(6600))
    assert with_visit(455)["probability"].sum() == pytest.approx(
        with_visit(90)["probability"].sum(), rel=0.25
    )


def test_one_stray_date_does_not_bury_the_rest_of_a_history(auto):
    own = SHOP[SHOP["user"] == 3]

    def hits_with(*days):
        history = joined(own, orders([3] * len(days), days, n_lines=1))
        return auto.recommend_for(history, n=60, keep_seen=True)["probability"].sum()

    for stray_day in (6600, YEAR_1980):
        assert hits_with(90, stray_day) == pytest.approx(hits_with(90, 91), rel=0.25)


def test_a_model_without_times_learns_again_at_an_update():
    log = SHOP[["user", "item"]]
    model = quick_auto().fit(log[:1500]).updated(log[1500:2500]).updated(log[2500:4000])
    assert expected_hits(model) == pytest.approx(hits(log[:4000]), rel=0.1)


def test_a_file_keeps_the_trading_time(tmp_path):
    model = quick_auto().fit(weekdays(PAUSES["a fortnight, then nine days"]))
    model.save(tmp_path / "m.tally")
    loaded = tallyrec.load(tmp_path / "m.tally")
    assert loaded._scorer.clock == model._scorer.clock
    assert same_table(loaded.recommend(keep_seen=True), model.recommend(keep_seen=True))
