"""A shop's log in which views and carts lead to purchases, and a dislike rules one out."""

from functools import cache

import numpy as np
import pandas as pd

import tallyrec

DAYS = 70
HORIZON = 7
START = pd.Timestamp("2024-01-01")
CHANCES = {"view": 0.03, "cart": 0.6, "dislike": 0.0}  # of a purchase in the days after


@cache
def funnel(n_users=300, n_items=120, seed=0):
    """Items 0 to 9 are viewed most, and never bought."""
    rng = np.random.default_rng(seed)
    appeal = np.where(np.arange(n_items) < 10, 8, 1.0)
    rows = []
    for user in range(n_users):
        tastes = appeal * np.where(np.arange(n_items) % 4 == user % 4, 5, 1)
        disliked = set()
        for day in np.sort(rng.choice(DAYS, 40)):
            item = rng.choice(n_items, p=tastes / tastes.sum())
            kind = "view" if item < 10 else rng.choice(list(CHANCES), p=[0.6, 0.3, 0.1])
            rows += [(user, item, day, each) for each in {"view", kind}]
            disliked |= {item} if kind == "dislike" else set()
            if item >= 10 and item not in disliked and rng.random() < CHANCES[kind]:
                rows.append((user, item, day + rng.integers(1, HORIZON), "purchase"))
    log = pd.DataFrame(sorted(rows), columns=["user", "item", "day", "event"]).query(f"day < {DAYS}")
    return log.assign(time=START + pd.to_timedelta(log.pop("day"), "D")).drop(columns="day", errors="ignore")


def cut(log):
    """The past, and the purchases of the last horizon."""
    is_past = log["time"] < START + pd.Timedelta(days=DAYS - HORIZON)
    return log[is_past], log[~is_past & (log["event"] == "purchase")]


def quick(**settings):
    return tallyrec.AutoPF(horizon=HORIZON, taste=tallyrec.HPF(n_factors=4, max_epochs=20), **settings)


@cache
def fitted_to_past():
    return quick().fit(cut(funnel())[0])
