"""What comes next in a visit, from the fit to the file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.models import make
from support.orders import KIT_SIZE, N_KITS, STAPLES, START, kit, kit_orders, quick_auto
from support.samples import same_table

import tallyrec
from tallyrec.query.fitted import fitted

ORDERS = kit_orders()
ITEMS = [*range(N_KITS * KIT_SIZE), *STAPLES]
TABLE = pd.DataFrame({"item": ITEMS, "shelf": [f"shelf {item // 8}" for item in ITEMS]})


@pytest.fixture(scope="module")
def model():
    return quick_auto().fit(ORDERS, item_features=TABLE)


def items(table):
    return table["item"].tolist()


def cut_orders(orders):
    """Each order of several lines under a user of its own, cut at random into given and wanted lines."""
    lines = orders.sample(frac=1, random_state=0)
    sizes = lines.groupby("order")["item"].transform("size")
    n_given = 1 + lines["order"] % np.maximum(sizes - 1, 1)
    is_given = lines.groupby("order").cumcount() < n_given
    lines = lines.assign(user=lines["order"]).drop(columns="order")
    return lines[is_given & (sizes > 1)], lines[~is_given]


@pytest.mark.parametrize("user", [None, 1, "nobody"])
def test_a_cart_brings_the_rest_of_its_kit_before_the_best_sellers(model, user):
    found = model.recommend_next(user, visit=kit(7)[:2], n=500)
    assert set(items(found)[:2]) == set(kit(7)[2:])
    assert sorted(items(found)) == [item for item in ITEMS if item not in kit(7)[:2]]
    assert (np.diff(found["probability"]) <= 0).all() and "cold_start" not in found


def test_without_a_visit_a_user_gets_their_habits_and_a_stranger_the_best_sellers(model):
    assert set(items(model.recommend_next(4, n=6))) == {*kit(3), *STAPLES}
    for cold in (model.recommend_next(visit=[], n=2), model.recommend_next("nobody", n=2)):
        assert items(cold) == STAPLES and cold["cold_start"].all()
    assert model.recommend_next(n=1)["user"].tolist() == model.user_ids.tolist()


def test_the_probabilities_add_up_to_the_hits(model):
    given, wanted = cut_orders(kit_orders(1000, 90, 7, seed=1))
    lists = model.recommend_next(visit=given).to_pandas()
    assert lists["probability"].sum() == pytest.approx(len(lists.merge(wanted)), rel=0.15)


def test_a_list_does_not_depend_on_the_batch_or_on_n(model):
    frame = pd.DataFrame({"user": np.repeat(np.arange(1, 301), 2), "item": np.arange(600) % 80})
    many = model.recommend_next(visit=frame, n=5)
    for user in (2, 140, 299):
        alone = model.recommend_next(user, visit=frame[frame["user"] == user], n=70)[:5]
        np.testing.assert_array_equal(alone["probability"], many["probability"][many["user"] == user])


@pytest.mark.parametrize("column", ["order", "session_id"])
@pytest.mark.parametrize("as_file", [False, True])
def test_baskets_without_users_are_strangers_carts(model, column, as_file, tmp_path):
    def ask(user, carts):
        carts.to_csv(tmp_path / "carts.csv", index=False)
        return model.recommend_next(user, visit=tmp_path / "carts.csv" if as_file else carts, n=2)

    carts = pd.DataFrame({column: [1, 1, 2, 2], "item": [28, 29, 0, 1]})  # 1 and 2 are users' ids too
    found, strangers = (
        ask(None, carts),
        ask(None, pd.DataFrame({"user": list("aabb"), "item": carts["item"]})),
    )
    assert list(map(int, found["user"])) == [1, 1, 2, 2] and set(items(found)[:2]) == {30, 31}
    np.testing.assert_array_equal(found["probability"], strangers["probability"])
    assert same_table(ask(5, carts[:2]), ask(5, carts[:2].assign(user=5)))
    with pytest.raises(tallyrec.DataError, match="holds 2 baskets"):
        ask(5, carts)
    with pytest.raises(tallyrec.DataError, match="any id that the model lacks"):
        ask(None, carts.assign(user=["5", "5", None, None]))


def test_lists_within_a_visit_are_refused(model):
    with pytest.raises(tallyrec.DataError, match="a table of users and items"):
        model.recommend_next(visit=[[28, 29], [0]])


def test_rules_change_the_list_and_no_probability(model):
    def ask(**rules):
        return model.recommend_next(1, visit=[28], **{"n": 4} | rules)

    whole = ask(n=99)
    chances = dict(zip(items(whole), whole["probability"], strict=True))
    last = items(whole)[-1]
    cases = [
        (ask(deny=[29]), [item for item in items(whole) if item != 29]),
        (ask(allow=[last, 30, 28]), [30, last]),
        (ask(allow={1: [last]}), [last]),
        (ask(where={"shelf": "shelf 9"}), [item for item in items(whole) if item // 8 == 9]),
        (ask(boost={last: 1e9}), [last, *items(whole)]),
        (ask(boost=dict.fromkeys(items(whole)[:-4], 1e-9)), items(whole)[-4:]),
        (ask(at_most={"shelf": 1}), list({item // 8: item for item in items(whole)[::-1]}.values())),
    ]
    for found, expected in cases[:-1]:
        assert items(found) == expected[:4]
    assert items(cases[-1][0]) == sorted(cases[-1][1], key=chances.get, reverse=True)[:4]
    for found, _ in cases:
        assert found["probability"].tolist() == [chances[item] for item in items(found)]


@pytest.mark.parametrize("user", [None, 1])
def test_an_explanation_names_the_items_and_signals_that_raised_an_item(model, user):
    table = model.explain(user, 29, visit=[900, 28])
    probability = model.recommend_next(user, visit=[900, 28], allow=[29])["probability"].item()
    assert table["contribution"].sum() == pytest.approx(probability, rel=1e-4)
    assert table["item"][0] == 28 and table["contribution"][table["item"] == 28].sum() > probability / 2
    assert {"together", "trend"} <= set(table["part"])
    assert model.explain(user, 28, visit=[28])["contribution"].sum() == 0


def test_neither_the_order_of_the_rows_nor_the_threads_change_a_bit(model):
    other = quick_auto(n_threads=2).fit(ORDERS.sample(frac=1, random_state=1), item_features=TABLE)
    assert same_table(
        other.recommend_next(visit=ORDERS[:300].dropna()), model.recommend_next(visit=ORDERS[:300].dropna())
    )


def test_the_file_and_a_larger_catalogue_give_the_same_lists(model, tmp_path):
    model.save(tmp_path / "m.tally")
    assert same_table(tallyrec.load(tmp_path / "m.tally").recommend_next(), model.recommend_next())
    listing = quick_auto(taste=make("ensemble")).fit(ORDERS[:3000])
    larger = listing.updated(item_features=pd.concat([TABLE, TABLE[:3].assign(item=[-5, 500, 2000])]))
    larger.save(tmp_path / "m.tally")
    found, expected = (
        each.recommend_next(1, visit=[28], n=3) for each in (tallyrec.load(tmp_path / "m.tally"), listing)
    )
    assert items(found) == items(expected)


def test_updates_and_removals_keep_it_right(model):
    pairs = pd.DataFrame({"order": np.repeat(np.arange(60), 2) + 10**7, "item": [700, 701] * 60})
    newer = model.updated(pairs.assign(user=pairs["order"] % 100 + 1, time=START + pd.Timedelta(days=90.5)))
    assert items(newer.recommend_next(visit=[700], n=1)) == [701]
    assert 701 not in items(newer.without_items([701]).recommend_next(visit=[700], n=99))

    secret = model.updated(pairs[:2].assign(user=999, time=START + pd.Timedelta(days=89))).without_users(999)
    assert same_table(secret.recommend_next(visit=[28]), model.recommend_next(visit=[28]))


def test_an_older_file_gains_it_at_its_next_update(caplog):
    old = tallyrec.load(Path(__file__).parents[2] / "fixtures/format-3/auto.tally")
    item = old.item_ids[0]
    assert "probability" not in old.recommend_next("u01", visit=[item]) and "next update" in caplog.text
    time = fitted(old).data.last_time
    newer = old.updated(pd.DataFrame({"user": ["u01"], "item": [item], "time": [time + 60]}))
    assert "probability" in newer.recommend_next("u01", visit=[item])


def test_it_learns_the_direction_of_a_series_and_that_nobody_repeats(tmp_path):
    rng = np.random.default_rng(0)
    firsts, days = rng.integers(100, size=1200), rng.integers(60, size=1200)
    steps = np.tile(np.arange(5), 1200)
    times = START + pd.to_timedelta(np.repeat(days, 5) * 1440 + steps, "min")
    log = pd.DataFrame(
        {"user": np.repeat(np.arange(1200), 5), "item": np.repeat(firsts, 5) + steps, "time": times}
    )
    model = quick_auto().fit(log)
    assert set(items(model.recommend_next(visit=[49, 50], n=3))) == {51, 52, 53}
    for visit in ([10, 50], [50, 10]):
        (tmp_path / "cart.txt").write_text("\n".join(map(str, visit)))
        assert same_table(
            model.recommend_next(visit=tmp_path / "cart.txt"), model.recommend_next(visit=visit)
        )
        assert 0 < items(model.recommend_next(visit=visit))[0] - visit[-1] < 4
    assert not set(items(model.recommend_next(0, visit=[firsts[0] + 5], n=200))) & set(log["item"][:5])


@pytest.mark.parametrize("columns", [["order", "item"], ["order", "user", "item"], ["order", "item", "time"]])
def test_a_log_without_users_or_times_works_too(columns):
    model = quick_auto().fit(ORDERS[columns])
    found = model.recommend_next(visit=kit(7)[:2], n=2)
    assert set(items(found)) == set(kit(7)[2:]) and (found["probability"] > 0.4).all()


def test_guests_baskets_teach_what_goes_together():
    guests = pd.DataFrame({"order": np.repeat(np.arange(300), 2) + 10**7, "item": [0, 79] * 300})
    guests["time"] = START + pd.to_timedelta(guests["order"] % 90, "D")
    assert items(quick_auto().fit(pd.concat([ORDERS, guests])).recommend_next(visit=[79], n=1)) == [0]


def test_a_huge_basket_does_no_harm(model):
    huge = pd.DataFrame(
        {"order": 10**7, "user": 1, "item": np.arange(5000), "time": START + pd.Timedelta(days=88)}
    )
    newer = model.updated(huge)
    assert set(items(newer.recommend_next(visit=kit(7)[:2], n=2))) == set(kit(7)[2:])
    assert set(items(newer.together(28, n=3))) == set(kit(7)[1:])
    assert items(newer.recommend_next(visit=huge[1:])) == [0]


@pytest.mark.parametrize("kind", ["fasthnbf", "ensemble", "auto"])
def test_a_model_without_visits_goes_by_taste(kind):
    model = make(kind).fit(ORDERS.dropna()[["user", "item"]])
    assert items(model.recommend_next(visit=[28, 29])) == items(model.recommend_for([28, 29]))
    assert items(model.recommend_next(1, visit=[28])) == items(model.recommend(1, visit=[28]))
    with pytest.raises(tallyrec.SettingsError, match="no signals of what comes next"):
        model.explain(1, 29, visit=[28])


def test_a_backtest_judges_visits_beside_their_baselines(caplog):
    caplog.set_level("INFO")
    for columns in (ORDERS.columns, ["order", "item", "time"]):
        table = tallyrec.backtest(ORDERS[columns], {"auto": quick_auto()}, horizon=7, folds=1).to_pandas()
        ndcg = table[table["target"] == "next"].set_index("model")["ndcg"]
        assert set(ndcg.index) == {"auto", "co-occurrence", "sequential rules", "habit"}
        assert min(ndcg["auto"], ndcg["co-occurrence"]) > max(ndcg["habit"], 0.7)
    assert "On what comes next in a visit, auto" in caplog.text
