"""Recorded lists against what came after, and experiments."""

import numpy as np
import pytest
from scipy.stats import norm
from support.orders import kit, kit_model, kit_orders, later

import tallyrec
from tallyrec import Live
from tallyrec.live.experiment import Arm, Experiment

DAY = 24 * 60  # minutes


def row(live, kind):
    days = live.monitor().days
    return days[days["kind"] == kind][0]


def test_hits_are_the_listed_items_that_come_afterwards():
    live = Live(kit_model())
    live.add(later(1, [8]) + later(2, [8]))
    lists = live.recommend_next([1, 2, "ana"], n=3)
    own = lists[lists["user"].astype(str) == "1"]
    first, second, third = own["item"].tolist()
    live.add(later(1, [first], 1, list_id=lists.list_ids["1"]) + later(1, [70], 2))
    live.add(later(1, [second], 3, event="refund") + later(1, [third], 60))
    found = row(live, "next")
    assert (found["lists"], found["judged"], found["hits"]) == (3, 1, 1)
    assert found["expected"] == pytest.approx(own["probability"].sum(), abs=1e-3)
    assert [found["clicked"], live.monitor().strangers] == pytest.approx([1 / 3] * 2, abs=1e-3)
    assert live.monitor().coverage == len(set(lists["item"].tolist())) / len(kit_model().item_ids)
    assert live.monitor().traffic["events"].sum() == 6


def test_a_calibrated_model_expects_the_hits_that_it_gets():
    live = Live(kit_model())
    live.add(later("ana", [8]))
    live.recommend(keep_seen=True)
    live.add(kit_orders(195, first_day=90, n_days=7, seed=1))
    found = row(live, "recommend")
    assert found["judged"] > 80
    assert found["expected"] == pytest.approx(found["hits"], rel=0.2)


def test_users_keep_their_arm_and_get_its_lists(tmp_path):
    other, users = tallyrec.HPF(2, max_epochs=2).fit(kit_orders()), list(range(150, 0, -1))

    def arms():
        with Live(kit_model(), tmp_path / "s.db", against=other) as live:
            lists = live.recommend(users, n=1)
            assert lists["user"].tolist() == users
            assert all(
                live.recommend(user, n=1)["score"][0] == pytest.approx(lists["score"][150 - user], rel=1e-4)
                for user in (1, 2, 3)
            )
        is_first, is_second = (
            np.isclose(lists["score"], each.recommend(users, n=1)["score"]) for each in (kit_model(), other)
        )
        assert (is_first != is_second).all()
        return is_first

    is_first = arms()
    assert (is_first == arms()).all()
    assert [arm.users for arm in tallyrec.monitor(tmp_path / "s.db").experiment.arms] == [
        is_first.sum(),
        (~is_first).sum(),
    ]


def test_the_better_arm_wins_once_the_days_have_closed():
    live, users = Live(kit_model(), against="popular"), [f"u{number}" for number in range(400)]
    live.add([event for number, user in enumerate(users) for event in later(user, kit(number % 20)[:1])])
    offers = [
        (number, user, live.recommend_next(user, n=3)["item"].tolist()) for number, user in enumerate(users)
    ]
    live.add(
        [
            event
            for number, user, offer in offers
            for event in later(user, set(offer) & set(kit(number % 20)), 5)
        ]
    )
    assert live.monitor().experiment.verdict.startswith("Too early")
    live.add([event for user in users for event in later(user, [900, 901], 2 * DAY)])
    found = live.monitor().experiment
    assert (found.winner, sum(arm.finished for arm in found.arms)) == ("model", 400)
    assert 2 < found.arms[0].mean <= 3 and found.arms[1].mean < 0.5


def arm(name, outcomes, users=None):
    return Arm(name, users or len(outcomes), len(outcomes), outcomes.sum(), (outcomes**2).sum())


def test_the_interval_ends_where_the_mixtures_odds_are_twenty():
    first, second = np.random.default_rng(0).poisson([[1.1], [1.0]], (2, 5000))
    found = Experiment((arm("a", first), arm("b", second)))
    variance = (first.var(ddof=1) + second.var(ddof=1)) / 5000
    spread = np.sqrt(variance + 0.05**2 * variance * 2500)
    for end in found.interval:
        assert norm.pdf(found.difference, end, spread) / norm.pdf(
            found.difference, end, np.sqrt(variance)
        ) == pytest.approx(20)


@pytest.mark.parametrize(("lift", "least", "most"), [(1, 0, 5), (1.1, 95, 100)])
def test_daily_looks_seldom_part_equal_arms_and_find_a_lift(lift, least, most):
    n_winners = 0
    for first, second in np.random.default_rng(0).poisson([[0.5 * lift], [0.5]], (100, 2, 15_000)):
        looks = (Experiment((arm("a", first[:n]), arm("b", second[:n]))) for n in range(500, 15_001, 500))
        n_winners += any(look.winner for look in looks)
    assert least <= n_winners <= most


def test_an_uneven_split_names_no_winner():
    first, second = np.resize([2, 3], 1000), np.resize([0, 1], 1000)
    assert Experiment((arm("a", first, 5100), arm("b", second, 4900))).winner == "a"
    found = Experiment((arm("a", first, 5300), arm("b", second, 4700)))
    assert found.winner is None and "uneven" in found.verdict
