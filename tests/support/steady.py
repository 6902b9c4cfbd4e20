"""A steady shop: 200 users in four groups of taste, 60 items, and 6,000 events in 90 days."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-01-01")
N_USERS = 200
N_ITEMS = 60
EVENTS_A_DAY = 6000 / 90


def steady_shop(first_day=0, n_days=90, seed=0):
    """The events of these days, in order of time. A week has about 430 distinct pairs.

    Four fifths of the events of user u are with the items i = u modulo 4.
    """
    rng = np.random.default_rng([seed, first_day])
    size = round(EVENTS_A_DAY * n_days)
    users = rng.integers(N_USERS, size=size)
    liked = 4 * rng.integers(N_ITEMS // 4, size=size) + users % 4
    items = np.where(rng.random(size) < 0.8, liked, rng.integers(N_ITEMS, size=size))
    seconds = np.sort(rng.integers(86400 * first_day, 86400 * (first_day + n_days), size))
    return pd.DataFrame({"user": users, "item": items, "time": START + pd.to_timedelta(seconds, "s")})


def orders(users, day, n_lines=55):
    """An order of each of these users, at noon on one day or on a day for each."""
    times = START + pd.to_timedelta(np.broadcast_to(day, len(users)) + 0.5, "D")
    lines = pd.DataFrame({"item": range(n_lines)})
    return pd.DataFrame({"user": users, "time": times}).merge(lines, how="cross")[["user", "item", "time"]]


def days_of(log):
    """Each event's day, counted from the shop's first."""
    return (log["time"] - START).dt.days


def expected_hits(model):
    """The sum of all the model's probabilities, repeats included."""
    return float(model.recommend(n=len(model.item_ids), keep_seen=True)["probability"].sum())
