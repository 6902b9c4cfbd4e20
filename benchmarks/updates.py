"""Updates beside a fresh fit, on Online Retail.

"daily" gives AutoPF a month of nightly exports that overlap, come late and repeat. "christmas" fits it on the
first day after the shop's closure. "monthly" updates FastHNBF with the last month, and with nine in turn.
"""

import argparse

import numpy as np
import pandas as pd
from common import FILES, data_file, print_table, timed
from timed_logs import LIST_LENGTH, Fold, cut, is_among, read_log

import tallyrec

LOG = "online-retail"
N_DAYS = 30
EXPORTED_DAYS = 3
LATE_SHARE = 0.1  # of the orders
MAX_DELAY = 7  # days
REOPENED = pd.Timestamp("2011-01-05")  # the end of the first day of trade since 23 December


def nightly_exports(month, seed):
    """Each holds the orders that arrived in the last three days. Every seventh is sent again a day later."""
    days = (month["time"] - month["time"].min().floor("D")).dt.days
    orders = month.groupby(["user", "time"]).ngroup()
    rng = np.random.default_rng(seed)
    delays = rng.integers(1, MAX_DELAY + 1, orders.max() + 1) * (rng.random(orders.max() + 1) < LATE_SHARE)
    arrivals = np.minimum(days + delays[orders], days.max())
    exports = [month[arrivals.between(day - EXPORTED_DAYS + 1, day)] for day in range(days.max() + 1)]
    for day, export in enumerate(exports):
        yield export
        if day % 7 == 6:
            yield exports[day - 1]


def judged(model, fold):
    """nDCG@10 on new items and with repeats, and the expected and real hits of the lists with repeats."""
    new, every = (model.recommend(n=LIST_LENGTH, keep_seen=keep).to_pandas() for keep in (False, True))
    hits = is_among(every, fold.future).sum()
    return np.array([fold.ndcg(new, "new"), fold.ndcg(every, "repeats"), every["probability"].sum(), hits])


def print_daily(options):
    fold = cut(LOG, options.fold)
    is_recent = fold.past["time"] > fold.now - pd.Timedelta(days=N_DAYS)
    updated_figures, fresh_figures, costs = [], [], []
    for seed in range(options.seeds):
        model = tallyrec.AutoPF(seed=seed).fit(fold.past[~is_recent])
        fit_seconds, fresh = timed(lambda seed=seed: tallyrec.AutoPF(seed=seed).fit(fold.past))
        for export in nightly_exports(fold.past[is_recent], seed):
            seconds, model = timed(lambda model=model, export=export: model.updated(export))
            costs.append(seconds / fit_seconds)
        updated_figures.append(judged(model, fold))
        fresh_figures.append(judged(fresh, fold))
    after, afresh = np.mean(updated_figures, axis=0)[:3], np.mean(fresh_figures, axis=0)[:3]
    rows = [
        ["One fresh fit", *(f"{figure:,.2f}" for figure in afresh)],
        ["A month of daily updates", *(f"{figure:,.2f}" for figure in after)],
        ["Their ratio", *(f"{ratio:.3f}" for ratio in after / afresh)],
    ]
    print_table(["AutoPF", "nDCG@10, new items", "With repeats", "Expected hits of the top tens"], rows)
    print(f"An update's time over a fit's: median {np.median(costs):.2f}, mean {np.mean(costs):.2f}.\n")


def print_christmas(options):
    events = read_log(LOG)
    past = events[events["time"] <= REOPENED]
    future = events[events["time"].between(REOPENED, REOPENED + pd.Timedelta(days=7), inclusive="right")]
    model = tallyrec.AutoPF(horizon=7).fit(past)
    *_, expected, hits = judged(model, Fold(LOG, 0, 7, REOPENED, past, future))
    print(f"In the week after Christmas, the top tens expect {expected:,.0f} hits and have {hits:,.0f}.\n")


def monthly_turn(orders, seed):
    """nDCG@10 and seconds. The test pairs are a fifth of those that first occur in the last 30 days."""
    age = (orders["InvoiceDate"].max() - orders["InvoiceDate"]).dt.days // 30
    pair = orders.groupby(["CustomerID", "StockCode"]).ngroup()
    held = (age.groupby(pair).transform("max") == 0) & (
        np.random.default_rng(seed).random(len(orders))[pair] < 0.2
    )
    test, train, age = orders[held], orders[~held], age[~held]
    old, new, everything = map(tallyrec.Interactions.from_frame, (train[age > 0], train[age == 0], train))
    stale, monthly = (tallyrec.FastHNBF(seed=seed).fit(part) for part in (old, train[age >= 9]))
    stale.updated(new)  # loads the kernels
    for month in range(8, -1, -1):
        monthly = monthly.updated(train[age == month])
    runs = [
        timed(lambda: tallyrec.FastHNBF(seed=seed).fit(everything)),
        timed(lambda: stale.updated(new)),
        (np.nan, monthly),
        timed(lambda: tallyrec.FastHNBF(seed=seed, half_life=30).fit(everything)),
    ]
    return [[100 * tallyrec.evaluate(model, test)["ndcg@10"], seconds] for seconds, model in runs]


def print_monthly(options):
    orders = pd.read_csv(data_file(FILES[LOG]), dtype={"StockCode": str}, parse_dates=["InvoiceDate"])
    results = np.mean([monthly_turn(orders, seed) for seed in range(5)], axis=0)
    labels = [
        "Full refit",
        "Update",
        "Nine monthly updates of an early fit",
        "Refit with a half-life of 30 days",
    ]
    rows = [
        [
            label,
            f"{ndcg:.2f}",
            f"{ndcg / results[0, 0]:.1%}",
            f"{seconds / results[0, 1]:.2f}".replace("nan", ""),
        ]
        for label, (ndcg, seconds) in zip(labels, results, strict=True)
    ]
    print_table(["FastHNBF", "nDCG@10", "Over the refit's", "Time over the refit's"], rows)


PARTS = {"daily": print_daily, "christmas": print_christmas, "monthly": print_monthly}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument(
        "--fold", type=int, default=0, help="end the month of updates so many horizons earlier"
    )
    parser.add_argument("--seeds", type=int, default=1, help="average the daily updates over so many seeds")
    given = parser.parse_args()
    for part in given.parts:
        PARTS[part](given)
