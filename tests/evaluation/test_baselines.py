import numpy as np
import pandas as pd
import pytest

from tallyrec import Interactions
from tallyrec.evaluation.als import ALS
from tallyrec.evaluation.baselines import TimeBaselines
from tallyrec.evaluation.holdout import Target
from tallyrec.evaluation.trend_and_habit import DailyEvents, Habit, Trend
from tallyrec.query.rules import Seen
from tallyrec.query.scorer import UserBatch


def lists_of(ranker, users, n, seen=Seen.EXCLUDE):
    return ranker.rank(UserBatch(ranker.data.pairs.take(users), users), n, seen).items


def timed(rows):
    frame = pd.DataFrame(rows, columns=["user", "item", "day"])
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.pop("day"), unit="D")
    return Interactions.from_frame(frame.assign(time=times))


@pytest.fixture(scope="module")
def random_rows():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"user": rng.integers(12, size=150), "item": rng.integers(9, size=150), "day": 6 * rng.random(150)}
    )


@pytest.mark.parametrize("n", [1, 4, 30])
@pytest.mark.parametrize("scope", Seen)
def test_trend_and_habit_agree_with_their_definitions(random_rows, scope, n):
    days = random_rows.groupby(["user", "item", random_rows.day // 1]).day.max()
    ages = days.max() - days
    trends = (0.5 ** (ages / 2)).groupby("item").sum()
    habits = (0.5 ** (ages / 5)).groupby(["user", "item"]).sum()
    daily = DailyEvents(timed(random_rows))
    trend = Trend(daily, 2)
    for ranker, own in [(trend, {}), (Habit(daily, 5, trend), habits)]:
        for user, found in enumerate(lists_of(ranker, np.arange(12), n, scope)):
            seen = set(habits[user].index)
            items = {Seen.ONLY: seen, Seen.KEEP: set(range(9)), Seen.EXCLUDE: set(range(9)) - seen}[scope]
            expected = sorted((-own.get((user, item), 0), -trends[item], item) for item in items)
            assert found[found >= 0].tolist() == [item for *_, item in expected[:n]]


def test_als_ranks_the_seen_items_as_it_does_among_all(random_rows):
    als = ALS(n_factors=3, regularization=1, half_life=2).fit(timed(random_rows))
    users = np.arange(12)
    lists = [lists_of(als, users, 9, scope) for scope in (Seen.KEEP, Seen.ONLY, Seen.EXCLUDE)]
    for user, (everything, seen, unseen) in enumerate(zip(*lists, strict=True)):
        has = np.isin(everything, random_rows["item"][random_rows.user == user])
        assert everything[has].tolist() == seen[seen >= 0].tolist()
        assert everything[~has].tolist() == unseen[unseen >= 0].tolist()


def first_for_a_bystander(rows, horizon):
    data = timed([*rows, ("bystander", "other", 0)])
    trend = TimeBaselines(data, horizon, k=1).rankers(Target.NEW)["trend"]
    return data.items.ids[lists_of(trend, data.users.indices("bystander"), 1)[0, 0]]


def test_the_half_life_is_short_where_the_last_burst_goes_on():
    """Each item is taken by a few people at the end of one week, and by a new crowd early in the next."""
    rows = [(f"u{user}", "other", 0) for user in range(180)]
    for week in range(1, 6):
        rows += [(f"u{user}", f"hit{week}", 7 * week) for user in range(2)]
        rows += [(f"u{user}", f"hit{week - 1}", 7 * week - 3) for user in range(30 * week, 30 * week + 30)]
    assert first_for_a_bystander(rows, horizon=7) == "hit5"


def test_the_half_life_is_long_where_bursts_die():
    rows = [(f"u{user}", "other", 0) for user in range(100)]
    for week in range(1, 6):
        rows += [(f"u{user}", "staple", 7 * week - 6) for user in range(20 * week - 20, 20 * week)]
        rows += [(f"u{user}", f"flash{week}", 7 * week) for user in range(10)]
    assert first_for_a_bystander(rows, horizon=7) == "staple"


def test_training_data_of_one_instant_gets_default_half_lives(caplog):
    caplog.set_level("INFO")
    rankers = TimeBaselines(timed([("a", "x", 0), ("b", "y", 0)]), 8, k=2).rankers(Target.ALL)
    assert lists_of(rankers["habit"], np.arange(2), 2, Seen.KEEP).tolist() == [[0, 1], [1, 0]]
    assert "by default, for lack of earlier data: trend 2, habit 32" in caplog.text
