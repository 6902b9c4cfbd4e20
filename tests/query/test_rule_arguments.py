"""Rules as callers write them: the forms that they take, and the mistakes in them."""

import datetime
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import make

from tallyrec import DataError, LimitError, SettingsError, Table
from tallyrec.data.id_text import id_text

USERS = np.arange(30).repeat(5)
LOG = Table({"user": USERS, "item": 10 + (USERS + np.tile([0, 1, 3, 7, 12], 30)) % 20})
ITEMS = {
    "item": [10, 11, 12, 13],
    "brand": ["Acme", "acme", "Bela", ""],
    "category_id": ["7", "8", "7", "9"],
    "country": ["no", "se", "f", "se"],
    "tags": ["hot|green", "hot", "", "cold"],
    "price": [4.5, 20, None, 0.1],
    "on_sale": [True, False, True, None],
    "organic": ["yes", "no", "no", "no"],
    "in_stock": [1, 0, 0, 1],
    "added": ["2024-01-01 00:00", "2024-01-31 18:30", "2024-02-01 00:00", None],
}


@pytest.fixture(scope="module")
def shop():
    return make("fasthnbf").fit(LOG, item_features=ITEMS)


def items_of(shop, user=0, **rules):
    return sorted(shop.recommend(user, 99, keep_seen=True, **rules)["item"])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"BRAND": "ACME"}, [10, 11]),
        ({"brand": {"acme", "bela"}, "tags": np.array(["green", "cold"])}, [10]),
        ({"brand": []}, []),
        ({"brand": pd.DataFrame({"brand": ["bela"]})}, [12]),
        ({"category_id": [7.0, "9"]}, [10, 12, 13]),
        ({"country": "no"}, [10]),
        ({"price": ["20.0", np.float32(0.1)]}, [11, 13]),
        ({"price": {"min": 4.5}}, [10, 11]),
        ({"price": {"min": None, "max": 4.5}}, [10, 13]),
        ({"price": ["0.1..4.5", "..1", "20.."]}, [10, 11, 13]),
        ({"on_sale": True}, [10, 12]),
        ({"on_sale": 0}, [11]),
        ({"organic": np.True_}, [10]),
        ({"in_stock": "true"}, [10, 13]),
        ({"in_stock": False}, [11, 12]),
        ({"added": datetime.date(2024, 1, 31)}, [11]),
        ({"added": {"max": "2024-01-31"}}, [10, 11]),
        ({"added": {"min": pd.Timestamp("2024-01-31 19:00")}}, [12]),
        ({"added": np.datetime64("2024-01-01")}, [10]),
    ],
)
def test_values_match_as_they_are_meant(shop, where, expected, caplog):
    assert items_of(shop, where=where) == expected
    assert not caplog.messages


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ({"where": {"colour": "red"}}, "does not have. It has 'brand'"),
        ({"at_most": {"colour": 1}}, "at_most= names the column 'colour'"),
        ({"where": "brand"}, "takes a mapping"),
        ({"where": {"brand": None}}, "a blank"),
        ({"where": {"brand": [["acme"]]}}, "list within"),
        ({"where": {"brand": {"min": 1}}}, "range needs numbers"),
        ({"where": {"price": {"from": 1}}}, "any, all, not, min or max"),
        ({"where": {"price": "9..1"}}, "reversed"),
        ({"where": {"price": "cheap"}}, "holds numbers"),
        ({"where": {"price": True}}, "holds numbers"),
        ({"where": {"added": "1/2/2024"}}, "holds dates"),
        *[({"at_most": {"brand": cap}}, "1 or more") for cap in (0, 1.5, True, "2")],
        *[({"boost": {10: bad}}, "positive, finite") for bad in (0, -1, np.nan, np.inf, "2", None, True)],
        ({"boost": [10]}, "takes a mapping"),
    ],
)
def test_a_bad_rule_is_refused(shop, rules, phrase):
    with pytest.raises(SettingsError, match=phrase):
        shop.recommend(0, **rules)


def test_rules_on_columns_need_a_table():
    with pytest.raises(SettingsError, match="item_features="):
        make("fasthnbf").fit(LOG).similar_items(10, where={"brand": "acme"})


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ({"where": {"brand": ["acme", "zed"]}}, "No item has 'zed' in the column 'brand'."),
        ({"where": {"brand": "acme,bela"}}, "one by one"),
        ({"where": {"brand": "Acem"}}, "Did you mean 'acme'?"),
        ({"where": {"price": (1, 9)}}, "For a range"),
        ({"where": {"category_id": "7..9"}}, "taken as a category"),
        ({"where": {"price": {"min": 99}}}, "No item has"),
        ({"boost": {99: 2, 10: 10**400}}, "1 item that the model does not have: '99'"),
        ({"deny": {"nobody": [10], 5: [10]}}, "1 list for no known user"),
    ],
)
def test_a_rule_that_may_not_do_what_was_meant_gets_a_warning(shop, rules, phrase, caplog):
    shop.recommend(0, **rules)
    (message,) = caplog.messages
    assert phrase in message


@pytest.mark.parametrize(
    ("rules", "phrase"),
    [
        ({"deny": np.arange(20) > 5}, "the mask selects"),
        ({"allow": [True, False]}, "the mask selects"),
        *[({"deny": [joined]}, "one by one") for joined in ("28,27", "28 27", "[28]", "28;27", "28,999")],
    ],
)
def test_a_mask_or_joined_ids_are_refused(shop, rules, phrase):
    with pytest.raises(DataError, match=phrase):
        shop.recommend(0, **rules)


@pytest.mark.parametrize(
    "note", [3, 1.5, None, True, "Green tea", "13", datetime.date(2024, 1, 1), {"price": 4.5}]
)
@pytest.mark.parametrize("keys", [(10, 12), ("tea", "pot")], ids=["shared with users", "unknown"])
@pytest.mark.parametrize("keyword", ["allow", "deny"])
def test_a_history_or_a_catalogue_is_refused_as_a_filter_whatever_its_ids(shop, keyword, keys, note):
    with pytest.raises(DataError, match=r"pass list\(mapping\)"):
        shop.recommend(10, **{keyword: dict.fromkeys(keys, note)})


@pytest.mark.parametrize("empty", [{}, pd.DataFrame({"user": [], "item": []})], ids=["mapping", "table"])
def test_lists_for_no_user_bind_nobody(shop, empty, caplog):
    assert items_of(shop, allow=empty) == items_of(shop, deny=empty) == items_of(shop) != []
    assert not caplog.messages


def test_a_mapping_is_of_users_whatever_its_ids_are(shop, caplog):
    assert items_of(shop, 10, allow={10: ["discontinued"]}) == []
    model = make("fasthnbf").fit(pd.DataFrame({"user": ["ana", "bo"], "item": ["tea", "pot"]}))
    assert items_of(model, "ana", deny={"tea": ["hot", "green"]}) == ["pot", "tea"]
    assert "1 list for no known user" in caplog.text


@pytest.mark.parametrize("own", [["13"], {13}, np.array([13])])
def test_a_mapping_to_items_binds_its_users_and_none_binds_nobody(shop, own):
    allow = {10: own, 12: None}
    assert items_of(shop, 10, allow=allow) == [13]
    assert items_of(shop, 12, allow=allow) == items_of(shop, 0, allow=allow) == items_of(shop)


def test_boosts_may_come_from_a_database_or_a_frame(shop):
    expected = shop.recommend(0, boost={25: 1e6})
    assert expected["item"][0] == 25
    for boost in ({25: Decimal(10**6)}, pd.Series({25: 1e6})):
        assert shop.recommend(0, boost=boost) == expected


@pytest.mark.parametrize("convert", [lambda table: table, Table.to_pandas, Table.to_polars, Table.to_arrow])
def test_one_result_is_a_filter_for_each_list_of_the_next(shop, convert):
    for query, owners, entry in (
        (shop.recommend, [0, 1], "item"),
        (shop.similar_items, [10, 11], "item"),
        (shop.audience, [10, 11], "user"),
    ):
        best = query(owners, 2)
        assert query(owners, 1, deny=convert(best[best["rank"] == 1]))[entry].tolist() == list(
            best[entry][1::2]
        )
        assert query(owners, 9, allow=convert(best)) == best
        assert query(owners, 2, deny=convert(best[:0])) == best


def test_a_table_without_owners_is_refused(shop):
    with pytest.raises(DataError, match="the columns query and item"):
        shop.similar_items(10, deny=LOG)
    with pytest.raises(DataError, match=r"such as table\['item'\]") as refusal:
        shop.recommend(0, allow=pd.DataFrame(ITEMS))
    assert "user=" not in str(refusal.value)


@pytest.mark.parametrize("kind", ["fasthnbf", "ensemble", "auto"])
def test_stock_and_prices_change_without_a_refit(kind):
    items = pd.DataFrame({"item": range(10, 32), "tags": ["a|b", "c"] * 11, "stock": range(22), "live": True})
    model = make(kind).fit(LOG, item_features=items)
    in_stock = {"stock": {"min": 1}, "live": True}
    first, second, *rest = model.recommend(0, 5, where=in_stock)["item"]
    newer = model.updated(
        item_features={first: {"stock": 0, "live": True}, second: {"stock": 9, "live": False}}
    )
    assert newer.recommend(0, 3, where=in_stock)["item"].tolist() == rest
    assert model.recommend(0, 1, where=in_stock)["item"].tolist() == [first]
    assert newer.recommend(n=99) == model.recommend(n=99)


def test_a_long_id_is_refused_unless_the_model_has_such_ids(shop):
    long = "a" + "\u0301" * 20_000 + "\u0316" * 20_000
    for query in (
        lambda: shop.recommend(long, cold_start=True),
        lambda: shop.recommend(0, deny=[long]),
        lambda: shop.recommend(0, boost={long: 2}),
        lambda: shop.recommend_for([long]),
        lambda: shop.similar_items(np.array([long])),
    ):
        with pytest.raises(LimitError, match="40,001 characters, and the limit is 1,000"):
            query()
    model = make("fasthnbf").fit(pd.DataFrame({"user": [long, "bo"], "item": ["tea", "pot"]}))
    assert model.recommend(long)["item"].tolist() == ["pot"]


@settings(max_examples=100, derandomize=True)
@given(st.lists(st.text("\u0301\u0316\u0323\u0344\u0f73\u0f71\u2260\u0338\u093f", min_size=25), max_size=3))
def test_long_runs_of_marks_are_normalised_as_unicode_says(runs):
    text = "\u1ec7" + "a".join(runs)
    assert id_text(text) == unicodedata.normalize("NFC", text)
