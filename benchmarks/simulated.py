"""A simulated log with the shape of Last.fm 360K, or of a multiple of it."""

from pathlib import Path

import numpy as np

USERS, ITEMS, PAIRS = 359_000, 293_000, 18_000_000
_TASTES = 40
_START = np.datetime64("2024-01-01", "s")
_SPAN_DAYS = 365
_REPEAT_SHARE = 0.2
_MEAN_GAP_DAYS = 30
_MEAN_FASHION_DAYS = 60


def catalogue(scale):
    return int(ITEMS * scale**0.5)


def blocks(scale, seed=0, n_items=None):
    """Yield the users, items and counts of runs of users. By default the catalogue grows as √scale.

    Popularity follows a power law, and is unrelated to an item's number. Each user draws from three tastes,
    and counts are lognormal, far more dispersed than Poisson ones.
    """
    rng, n_users, n_items = np.random.default_rng(seed), int(USERS * scale), n_items or catalogue(scale)
    weights = (np.arange(n_items // _TASTES) + 5.0) ** -1.15
    heights, numbers = np.cumsum(weights / weights.sum()), rng.permutation(n_items).astype(np.int32)
    for first in range(0, n_users, 100_000):
        count = min(100_000, n_users - first)
        users = np.repeat(np.arange(count), 1 + rng.negative_binomial(4, 4 / (4 + 52.35), count))
        tastes = rng.integers(_TASTES, size=(count, 3))[users, rng.integers(3, size=len(users))]
        tastes = np.where(rng.random(len(users)) < 0.15, rng.integers(_TASTES, size=len(users)), tastes)
        ranks = np.minimum(heights.searchsorted(rng.random(len(users))), len(heights) - 1)
        users, items = np.divmod(np.unique(users * n_items + numbers[ranks * _TASTES + tastes]), n_items)
        counts = np.ceil(np.exp(rng.normal(4.5, 1.0, count)[users] + rng.normal(0, 1.2, len(users))))
        yield (first + users).astype(np.int32), items.astype(np.int32), counts.astype(np.int32)


def write_parquet(folder, scale):
    import pyarrow as pa
    from pyarrow import parquet

    folder.mkdir(exist_ok=True)
    for number, columns in enumerate(blocks(scale)):
        parquet.write_table(
            pa.table(columns, names=["user", "item", "plays"]), folder / f"{number:03}.parquet"
        )


def write_timed_share(folder, parquet_folder, share):
    """A ``share`` of the rows at random times of a year. Every user and item is still among them."""
    from pyarrow import parquet

    paths = sorted(parquet_folder.glob("*.parquet"))
    table = parquet.read_table(paths)
    rng = np.random.default_rng(0)
    seconds = rng.integers(365 * 86_400, size=len(table)).astype("timedelta64[s]")
    table = table.append_column("time", [np.datetime64("2024-01-01") + seconds])
    priorities = rng.random(len(table))
    for column in ("user", "item"):
        priorities[np.unique(table[column].to_numpy(), return_index=True)[1]] = -1
    kept = np.flatnonzero(priorities <= np.quantile(priorities, share))
    folder.mkdir(exist_ok=True)
    for path, rows in zip(paths, np.array_split(kept, len(paths)), strict=True):
        parquet.write_table(table.take(rows), folder / path.name)


def write_csv(path, parquet_folder):
    """The same rows with hashes for ids, of the 40 and 36 characters that Last.fm's have."""
    import duckdb

    duckdb.execute("SET enable_progress_bar = false")
    ids = "sha1(user::VARCHAR) AS user, md5(item::VARCHAR)::UUID AS item"
    duckdb.read_parquet(str(parquet_folder / "*.parquet")).project(f"{ids}, plays").write_csv(str(path))


def timed_blocks(scale, n_items=None):
    """Yield users, items and times. Each item sells most just after its launch, and some pairs recur."""
    rng = np.random.default_rng(0)
    launches = rng.uniform(0, _SPAN_DAYS, n_items or catalogue(scale))
    for users, items, _ in blocks(scale, n_items=n_items):
        days = launches[items] + rng.exponential(_MEAN_FASHION_DAYS, len(items))
        # A repeat takes the place of the user's next pair, so the number of events stays.
        repeats = 1 + np.flatnonzero((users[1:] == users[:-1]) & (rng.random(len(users) - 1) < _REPEAT_SHARE))
        items[repeats] = items[repeats - 1]
        days[repeats] = days[repeats - 1] + rng.exponential(_MEAN_GAP_DAYS, len(repeats))
        yield users, items, _START + (days % _SPAN_DAYS * 86_400).astype("timedelta64[s]")


def write_timed_log(folder, scale, n_items=None):
    import pyarrow as pa
    from pyarrow import parquet

    Path(folder).mkdir()
    for number, columns in enumerate(timed_blocks(scale, n_items)):
        table = pa.table(columns, names=["user", "item", "time"])
        parquet.write_table(table, Path(folder, f"{number:03}.parquet"))
