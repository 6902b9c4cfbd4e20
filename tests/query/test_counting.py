"""What is taken together, what is trending and what is alike, against plain counts."""

import numpy as np
import pandas as pd
import pytest
from support.models import make
from support.orders import STAPLES, START, kit, kit_orders, quick_auto

import tallyrec
from tallyrec import DataError
from tallyrec.data import recent
from tallyrec.data.visits import visits_of
from tallyrec.query.fitted import fitted

ORDERS = kit_orders()
HOLDS = pd.crosstab(ORDERS["order"], ORDERS["item"]) > 0
TABLE = pd.DataFrame({"item": HOLDS.columns, "shelf": [f"shelf {item % 5}" for item in HOLDS.columns]})


@pytest.fixture(scope="module", params=["auto", "hpf"])
def model(request):
    return (quick_auto() if request.param == "auto" else make("hpf")).fit(ORDERS, item_features=TABLE)


def items(table):
    return table["item"].tolist()


def visits(text, columns):
    log = tallyrec.read(pd.DataFrame([row.split() for row in text.split(" / ")], columns=columns.split()))
    found = visits_of(log)
    return ["".join(sorted(log.items.ids[own])) for own in np.split(found.items, found.starts[1:-1])]


def test_a_visit_is_a_basket_or_ends_with_a_gap():
    rows = "a x 2024-01-01T10:00 7 / a y 2024-01-01T10:30 8 / a x 2024-01-01T10:40 8 / a z 2024-01-01T11:11 7"
    assert visits(rows, "user item time note") == ["xy", "z"]
    assert visits(rows, "user item time order") == ["xz", "xy"]
    assert visits("a x 1 / a y 1 / b z 1", "user item order") == ["xy", "z"]
    assert visits("a x 2024-01-01 1 / a y 2024-01-01 2", "user item time transaction_id") == ["xy"]


@pytest.mark.parametrize(
    "query", [{"items": 28}, {"items": [28, 3, 900]}, {"items": [28, 3], "each": True}, {}]
)
def test_the_counts_are_the_logs_own_with_its_guests(model, query):
    for row in model.together(**query, n=6):
        own, other = HOLDS[row["query"]], HOLDS[row["item"]]
        assert row["baskets"] == (own & other).sum()
        assert row["confidence"] == pytest.approx(other[own].mean())
        assert row["lift"] == pytest.approx(other[own].mean() / other.mean())


def test_a_cart_gets_one_list_without_its_own_items(model):
    found = model.together([28, 29, 3], n=5)
    assert set(items(found)) == {30, 31, 0, 1, 2} and found["rank"].tolist() == [1, 2, 3, 4, 5]
    assert (found["query"] // 4 == found["item"] // 4).all()
    assert items(model.together(28, where={"shelf": "shelf 0"}, n=1)) == [30]


@pytest.mark.parametrize("cart", [[28], [28, 3]])
def test_a_cart_may_be_an_iterator(model, cart):
    assert items(model.together(iter(cart))) == items(model.together(cart))


def test_neither_best_sellers_nor_coincidences_lead():
    order = ORDERS[(ORDERS["item"] == 28) & ORDERS["user"].notna()][:1]
    rare = pd.concat([order.assign(item=item) for item in range(2000, 2020)])
    weak = pd.concat([ORDERS[ORDERS["item"] == 28].dropna()[:5].assign(item=3000)])
    found = items(make("hpf").fit(pd.concat([ORDERS, rare, weak])).together(28, n=4))
    assert set(found) == {*kit(7)[1:], 3000}


def test_many_peoples_pair_comes_before_one_persons_habit():
    users = np.r_[np.ones(30, int), np.arange(2, 10)]
    firsts = pd.DataFrame({"order": np.arange(38) + 10**7, "user": users, "item": 700, "time": START})
    seconds = firsts.assign(item=np.where(users == 1, 701, 702))
    found = make("hpf").fit(pd.concat([ORDERS, firsts, seconds])).together(700)
    assert items(found) == [702, 701] and found["baskets"].tolist() == [8, 30]


def test_a_returned_line_leaves_its_basket():
    log = pd.DataFrame(
        {"order": [1, 1, 2, 2, 3], "user": "a", "item": list("xyxyy"), "qty": [1, 1, 1, 1, -1]}
    )
    model = make("hpf").fit(log.assign(time=START + pd.to_timedelta(log["order"], "D")))
    assert model.together("x")["baskets"].tolist() == [1]


@pytest.mark.parametrize(("window", "length"), [({}, "7D"), ({"days": 20}, "20D"), ({"hours": 30}, "30h")])
def test_trending_counts_people(model, window, length):
    now = ORDERS.dropna()["time"].max()
    lines = ORDERS[ORDERS["time"].between(now - pd.Timedelta(length), now, inclusive="right")]
    people = lines["user"].fillna(-1 - lines["order"]).groupby(lines["item"]).nunique()
    found = model.trending(**window, n=999)
    assert dict(zip(items(found), found["score"], strict=True)) == people.to_dict()
    assert list(found.columns) == ["item", "rank", "score"] and set(items(found)[:2]) == set(STAPLES)


def test_a_rise_is_not_a_level_nor_one_users_doing():
    last = ORDERS[ORDERS["time"] > START + pd.Timedelta(days=85)].dropna()
    lines = [ORDERS, last[::25].assign(item=5), last.assign(user=1, item=6, order=-1 - last["order"])]
    model = make("hpf").fit(pd.concat(lines), item_features=TABLE)
    assert items(model.trending(rising=True, n=1)) == [5] and items(model.trending(n=1)) == [900]
    assert all(item % 5 == 1 for item in items(model.trending(where={"shelf": "shelf 1"}, deny=[901])))


def test_what_a_model_cannot_count_is_refused(monkeypatch, caplog):
    bare = make("hpf").fit(ORDERS.dropna()[["user", "item"]])
    with pytest.raises(DataError, match="no baskets"):
        bare.together(28)
    with pytest.raises(DataError, match="no events with times"):
        bare.trending()
    monkeypatch.setattr(recent, "MIN_KEPT", 1000)
    partial = make("hpf").fit(ORDERS)
    with pytest.raises(DataError, match="only the events after"):
        partial.trending(days=30)
    assert len(partial.together(28)) and "only the baskets after" in caplog.text
    with pytest.raises(tallyrec.SettingsError, match="not both"):
        partial.trending(days=1, hours=1)


def test_similar_items_share_their_category_and_ignore_numbers(model):
    assert all(item % 5 == 3 for item in items(model.similar_items(28, n=3)))
    priced = model.updated(item_features=TABLE.assign(price=np.arange(len(TABLE))))
    assert priced.similar_items(28) == model.similar_items(28)


def test_guests_move_the_window_and_bring_their_own_items():
    time = ORDERS["time"].max() + pd.to_timedelta(np.repeat(np.arange(50), 2) * 10, "min")
    guests = pd.DataFrame(
        {"order": np.repeat(np.arange(50), 2) + 10**7, "user": None, "item": [0, 700] * 50, "time": time}
    )
    for model in (
        quick_auto().fit(ORDERS).updated(guests),
        quick_auto().fit(pd.concat([ORDERS, guests.drop(columns="user")])),
    ):
        found = model.trending(hours=12, n=2)
        assert set(items(found)) == {0, 700} and found["score"].min() == 50
        assert items(model.together(700)) == items(model.recommend_next(visit=[700], n=1)) == [0]
        assert fitted(model.updated(guests)).scorer is fitted(model).scorer
        assert 700 not in model.without_items([700]).item_ids


def test_one_huge_basket_changes_no_list_of_what_goes_together():
    orders = ORDERS[:1200]
    huge = pd.DataFrame({"order": 10**7, "user": 1, "item": np.arange(5000), "time": START})
    before, after = (
        make("hpf").fit(log).together(list(range(80)), each=True, n=2)
        for log in (orders, pd.concat([orders, huge]))
    )
    assert items(after) == items(before) and (after["baskets"] == before["baskets"] + 1).all()
    np.testing.assert_allclose(after["score"], before["score"], rtol=0.01)


def test_a_cart_may_hold_an_unknown_item_and_has_one_set_of_rules(model, caplog):
    assert items(model.together([28, "new"])) == items(model.together(28)) and "'new'" in caplog.text
    with pytest.raises(tallyrec.UnknownIdError):
        model.together(["new", "newer"])
    with pytest.raises(tallyrec.SettingsError, match="A cart has one list"):
        model.together([28, 29], deny={29: [30]})


def test_ids_of_lines_are_no_baskets(caplog):
    known = ORDERS.dropna()
    lines = known.assign(transaction_id=np.arange(len(known)))[["transaction_id", *known]]
    by_gaps = lines.drop(columns="order")
    for log in (
        pd.concat([by_gaps, by_gaps[-1:]]),
        lines.drop(columns="time").sample(frac=1, random_state=0),
    ):
        assert set(items(make("hpf").fit(log).together(28, n=3))) == set(kit(7)[1:])
    assert len(make("hpf").fit(by_gaps.drop(columns="time")).together(28)) == 0
    assert "No visit holds two items" in caplog.text


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("guest", [None, "anonymous"])
def test_a_basket_is_its_one_users_in_any_order_of_the_rows(seed, guest):
    named = ORDERS.dropna()[:300].astype({"user": str, "time": str})
    named["order_status"] = np.where(named["order"] % 7 == 0, "cancelled", "paid")
    is_later = named["order"].duplicated()
    sparse = named.assign(
        user=named["user"].mask(is_later, guest), order_status=named["order_status"].mask(is_later)
    )
    sparse["time"] = sparse["time"].mask(is_later)
    found, expected = (tallyrec.read(each) for each in (sparse.sample(frac=1, random_state=seed), named))
    assert (found.to_scipy() != expected.to_scipy()).nnz == 0 and found.guests is None
    np.testing.assert_array_equal(visits_of(found).times, visits_of(expected).times)


def test_a_log_of_dates_has_no_trend_of_hours():
    model = make("hpf").fit(ORDERS.assign(time=ORDERS["time"].dt.floor("D")))
    assert len(model.trending(hours=24))
    with pytest.raises(DataError, match="a day or more"):
        model.trending(hours=3)


def test_a_log_of_only_guests_names_the_way_to_read_it():
    with pytest.raises(DataError, match="user='order'"):
        tallyrec.read(ORDERS.assign(user="guest"))
    assert tallyrec.read(ORDERS.assign(user="guest"), user="order").n_users == ORDERS["order"].nunique()
