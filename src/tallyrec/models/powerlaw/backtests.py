"""Checks of a forecast on the data at hand: hide some users, and forecast their new items."""

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.table import Table
from tallyrec.models.powerlaw.rare_items import RareItems

MAX_RATIO = 9  # of one side of a split to the other
_N_DRAWS = 400


def backtest(rng: np.random.Generator, pairs: Pairs, n_users: int, n_splits: int) -> Table:
    """The method "rare", with a row for each random split of the users. One user alone gives none."""
    n_hidden = n_to_hide(pairs.n_users, n_users)
    n_seen = pairs.n_users - n_hidden
    n_items = np.count_nonzero(pairs.item_degrees())
    rows = []
    for _ in range(n_splits if n_seen else 0):
        seen = pairs.take(np.sort(rng.permutation(pairs.n_users)[:n_seen]))
        draws = RareItems.fit(rng, seen, _N_DRAWS).new_items(rng, n_hidden)
        rows.append(
            [n_seen, n_hidden, int(n_items - np.count_nonzero(seen.item_degrees())), *interval(draws)]
        )
    return backtest_table(rows)


def n_to_hide(n_users: int, horizon: int) -> int:
    """The hidden users stand to the seen ones as the ``horizon`` to all, as far as `MAX_RATIO` allows."""
    ratio = min(max(horizon / n_users, 1 / MAX_RATIO), MAX_RATIO)
    return n_users - min(max(1, round(n_users / (1 + ratio))), n_users - 1)


def n_held(table: Table) -> int:
    """The backtests whose interval held the truth."""
    return int(np.count_nonzero((table["low"] <= table["actual"]) & (table["actual"] <= table["high"])))


def backtest_table(rows: list[list[int]]) -> Table:
    """Each row has the seen and the hidden users, the new items in fact, and their `interval`."""
    names = ("seen_users", "more_users", "actual", "new_items", "low", "high")
    return Table(dict(zip(names, np.array(rows, np.int64).reshape(-1, len(names)).T, strict=True)))


def interval(draws: np.ndarray) -> np.ndarray:
    """The median, and the ends of the 95% interval, as whole numbers."""
    return np.rint(np.quantile(draws, [0.5, 0.025, 0.975])).astype(np.int64)


def describe_backtest(
    table: Table, seen_side: str = "users", new_side: str = "items", method: str = "rare"
) -> str:
    """A sentence on the result of `backtest`. For transposed pairs, swap the names of the sides."""
    if len(table) == 0:
        return f"There are too few {seen_side} for backtests, so the forecast is unchecked."
    actual = table["actual"]
    source = f"rare {new_side}" if method == "rare" else "the chains"
    if actual.min() > 0:
        errors = table["new_items"] / actual - 1
        typical = np.median(np.abs(errors))
        accuracy = f"was typically off by {typical:.0%} ({errors.min():+.0%} to {errors.max():+.0%})"
    else:
        accuracy = (
            f"was typically {np.median(table['new_items']):,.0f} against {np.median(actual):,.0f} in fact"
        )
    return (
        f"In {len(table)} backtests on these data, from {table['seen_users'][0]:,} of the {seen_side} to the "
        f"other {table['more_users'][0]:,}, the forecast from {source} {accuracy}, and its interval "
        f"held the truth in {n_held(table)}."
    )
