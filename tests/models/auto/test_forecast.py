"""The next share: what many windows teach about bursts and seasons."""

import numpy as np
import pandas as pd
import pytest
from support.shop import START, quick_auto

from tallyrec.models.auto.forecast import Forecast

N_ITEMS = 200


def log_of(weights_of_week, n_weeks, n_events=1500):
    """Each week, customers with little else in common take items by that week's weights."""
    rng = np.random.default_rng(0)
    weeks = []
    for week in range(n_weeks):
        weights = weights_of_week(week) / (20 + np.arange(N_ITEMS))
        days = 7 * (week + rng.random(n_events))
        items = rng.choice(N_ITEMS, n_events, p=weights / weights.sum())
        users = rng.integers(3000, size=n_events)
        weeks.append(pd.DataFrame({"user": users, "item": items, "time": START + pd.to_timedelta(days, "D")}))
    return pd.concat(weeks)


def promoted(number):
    return np.random.default_rng(number).permutation(np.arange(100, N_ITEMS))[:6]


def lifted(items):
    return np.where(np.isin(np.arange(N_ITEMS), items), 20.0, 1.0)


def share_of_lists(log, items):
    lists = quick_auto().fit(log).recommend(n=6)
    return np.isin(lists["item"], items).mean()


def test_a_promotion_that_once_ran_on_does_not_make_it_trust_the_next():
    """Promotions last a week. Only that of the week before the window ran on into it."""
    log = log_of(lambda week: lifted([*promoted(week), *(promoted(18) if week == 19 else [])]), 20)
    assert share_of_lists(log, np.setdiff1d(promoted(19), promoted(18))) < 0.1


def test_a_rise_is_trusted_where_rises_last():
    log = log_of(lambda week: lifted([*promoted(week), *promoted(week + 1), *promoted(week + 2)]), 20)
    assert share_of_lists(log, promoted(21)) > 0.25


def test_last_years_season_is_expected_again():
    """A year of 365.25 days shifts the weeks by a day."""
    log = log_of(lambda week: lifted(promoted(week % 52)), 68, n_events=700)
    assert share_of_lists(log, promoted(68 % 52)) > 0.5


def test_a_log_of_one_window_keeps_the_even_mixture():
    snapshot = quick_auto().fit(log_of(lambda week: 1, 3))._scorer.snapshot
    short = snapshot.occasions._replace(ages=snapshot.occasions.ages / 3)
    forecast = Forecast.fit(short, N_ITEMS, snapshot.clock, 0)
    shares = forecast.next_shares(snapshot.popularity, short, snapshot.clock)
    assert shares == pytest.approx(snapshot.popularity.shares().mean(axis=1))
