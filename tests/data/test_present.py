"""A log's present is its last event, unless that is a stray."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.steady import START, days_of, orders, steady_shop

from tallyrec.data.present import present

SHOP = steady_shop()
DAYS = days_of(SHOP)
CHANCES = np.random.default_rng(0).random(len(SHOP))
YEAR_1970 = (pd.Timestamp(0) - START).days


def present_of(*logs):
    log = pd.concat(logs)
    seconds = (log["time"] - pd.Timestamp(0)).dt.total_seconds()
    return pd.Timestamp(present(log["user"].to_numpy(), seconds.to_numpy()), unit="s")


def late(log, days):
    return log.assign(time=log["time"] + pd.Timedelta(days=days))


STRAYS = {
    "an order a year late": orders([3], 455),
    "an order three days late": orders([3], 93),
    "one user on every later day": orders([3] * 100, np.arange(90, 190)),
    "ten users on one day": orders(range(10), 150),
    "thirty users on scattered days": orders(range(30), 100 + 11 * np.arange(30)),
    "a day's file with the wrong year": late(SHOP[DAYS == 80], 365),
    "dates in 1970 and 2042": orders([1, 2], [YEAR_1970, 6600]),
    "everyone in 1970": orders(range(200), YEAR_1970),
}


@pytest.mark.parametrize("name", STRAYS)
def test_strays_do_not_move_it(name):
    assert present_of(SHOP, STRAYS[name]) == SHOP["time"].max()


ORDINARY = {
    "a closed fortnight and then a day": pd.concat([SHOP, steady_shop(104, 1)]),
    "a closed year and then a week": pd.concat([SHOP, steady_shop(455, 7)]),
    "growing": SHOP[CHANCES < 0.02 ** (1 - DAYS / 89)],
    "fading": SHOP[CHANCES < 0.1 ** (DAYS / 89)],
    "dates only": SHOP.assign(time=SHOP["time"].dt.floor("D")),
    "yearly dates": SHOP.assign(time=START + pd.to_timedelta(DAYS // 20 * 365, "D")),
    "a thin last day": SHOP[(DAYS < 89) | (CHANCES < 0.15)],
    "one user": SHOP[SHOP["user"] == 0],
    "one event": SHOP[:1],
    "four days and one months later": orders([0, 1, 0, 1, 0], [0, 1, 2, 3, 150]),
    "three users": SHOP[SHOP["user"] < 3],
    "two days and a row from 1970": pd.concat([SHOP[DAYS < 2], orders([0], YEAR_1970)]),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_it_is_the_last_event_of_an_ordinary_log(name):
    assert present_of(ORDINARY[name]) == ORDINARY[name]["time"].max()


def test_a_tiny_log_has_strays_too():
    tiny = SHOP[SHOP["user"] < 2]
    assert present_of(tiny, orders([0], 6600)) == tiny["time"].max()


def test_a_busy_log_is_not_moved_by_one_user_later_in_its_day():
    morning = SHOP.assign(time=START + ((SHOP["time"] - START) / 360).dt.floor("s"))
    assert present_of(morning, orders([0], 0)) == morning["time"].max()


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(-(10**8), 10**8)), min_size=1), st.randoms())
def test_it_is_an_event_whatever_the_order_and_the_repeats(rows, random):
    users, times = np.array(rows).T
    again = rows + random.choices(rows, k=5)
    random.shuffle(again)
    assert present(*np.array(again).T) == present(users, times)
    assert present(users, times) in times
