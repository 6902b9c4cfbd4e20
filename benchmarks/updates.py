"""FastHNBF's update beside a full refit, on Online Retail's last month, and after a year of monthly ones."""

import numpy as np
import pandas as pd
from common import FILES, data_file, print_table, timed

import tallyrec


def turn(orders, seed):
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


if __name__ == "__main__":
    orders = pd.read_csv(
        data_file(FILES["online-retail"]), dtype={"StockCode": str}, parse_dates=["InvoiceDate"]
    )
    results = np.mean([turn(orders, seed) for seed in range(5)], axis=0)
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
    print_table(["", "nDCG@10", "Over the refit's", "Time over the refit's"], rows)
