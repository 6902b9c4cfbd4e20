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
