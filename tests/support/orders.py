"""A shop whose orders hold items of one kit, and often the staples."""

from functools import cache

import numpy as np
import pandas as pd

import tallyrec

N_KITS, KIT_SIZE, N_USERS = 20, 4, 150
STAPLES = [900, 901]
START = pd.Timestamp("2024-01-01")


def kit(number):
    return list(range(KIT_SIZE * number, KIT_SIZE * (number + 1)))


def kit_orders(n_orders=2500, first_day=0, n_days=90, seed=0):
    """Half of a user's orders are of the kit of their number. A tenth of the orders are guests'."""
    rng = np.random.default_rng(seed)
    users = rng.integers(N_USERS, size=n_orders)
    kits = np.where(rng.random(n_orders) < 0.5, users, rng.integers(N_KITS, size=n_orders)) % N_KITS
    items = np.column_stack([KIT_SIZE * kits[:, None] + np.arange(KIT_SIZE), np.tile(STAPLES, (n_orders, 1))])
    orders, places = np.nonzero(rng.random(items.shape) < [0.7] * KIT_SIZE + [0.45, 0.3])
    times = START + pd.to_timedelta((first_day + n_days * rng.random(n_orders)) * 86400 // 1, "s")
    owners = pd.array(users + 1, "Int64")
    owners[rng.random(n_orders) < 0.1] = pd.NA
    lines = {"order": seed * 10**6 + orders, "user": owners[orders], "item": items[orders, places]}
    return pd.DataFrame(lines | {"time": times[orders]})


def quick_auto(**settings):
    return tallyrec.AutoPF(
        **{"horizon": 7, "taste": tallyrec.HPF(4, max_epochs=5), "n_threads": 1} | settings
    )


@cache
def kit_model():
    return quick_auto().fit(kit_orders())


def later(user, items, minute=0, **fields):
    """One user's events of one moment, after `kit_orders` end."""
    return [
        {"user": user, "item": item, "time": START + pd.Timedelta(days=90, minutes=minute)} | fields
        for item in items
    ]
