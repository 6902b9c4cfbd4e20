"""Catalogues as shops export them, matched to a log."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from support.models import make

import tallyrec
from tallyrec import DataError, FeatureTable
from tallyrec.io.lists import read_ids
from tallyrec.query.fitted import fitted

SHOPIFY = """\
Handle,Title,Vendor,Tags,Option1 Value,Variant SKU,Variant Price,Variant Inventory Qty,Image Src
green-tea,Green Tea,Acme,"loose, green",Small,GT-S,4,3,a.jpg
green-tea,,,,Large,GT-L,7,2,b.jpg
green-tea,,,,,,,,c.jpg
pot,Round Pot,Bela,china,Default,PT-1,20,0,d.jpg
"""
WOOCOMMERCE = """\
ID,Type,SKU,Name,Stock,Regular price,Categories,Parent
11,variable,GT,Green Tea,,,"Drinks, Tea",
12,variation,GT-S,Green Tea - Small,3,4,,GT
13,variation,GT-L,Green Tea - Large,2,7,,id:11
14,simple,PT-1,Round Pot,0,20,China,
"""


@pytest.fixture(params=["file", "frame", "records"])
def table(request, write):
    def from_text(text):
        if request.param == "file":
            return write(text)
        frame = pd.read_csv(io.StringIO(text))
        return frame if request.param == "frame" else frame.to_dict("records")

    return from_text


def log_of(*items):
    users = [user for user in ("ana", "bo") for _ in items[1:]]
    return tallyrec.Interactions.from_frame(pd.DataFrame({"user": users, "item": items[1:] + items[:-1]}))


def column(data, name):
    """The filled cells, by id."""
    features = data.item_table.features
    cells = zip(features.vocabulary.ids.tolist(), features.columns[name].cells.tolist(), strict=True)
    return {id_: cell for id_, cell in cells if cell == cell and cell not in ("", ())}


def model_of(name, cells):
    ids = [f"i{number:02}" for number in range(len(cells))]
    return make("hpf").fit(log_of(*ids), item_features={"item": ids, name: cells})


def found(model, **where):
    return sorted(model.recommend("ana", 99, keep_seen=True, where=where)["item"])


@pytest.mark.parametrize("form", ["by id", "records", "json", "jsonl", "folder", "with events"])
def test_an_absent_key_leaves_its_cell_alone(form, write, tmp_path):
    items = {"item": ["a", "b"], "price": [1, 2], "stock": [3, 4]}
    model = make("hpf").fit(log_of("a", "b"), item_features=items)
    records = [{"item": "a", "stock": 9}, {"item": "b", "price": 7}]
    (tmp_path / "parts").mkdir()
    write("item,stock\na,9\n", "parts/1.csv")
    write("item,price\nb,7\n", "parts/2.csv")
    changes = {
        "by id": {"a": {"stock": 9}, "b": {"price": 7}},
        "records": records,
        "json": write(json.dumps(records), "a.json"),
        "jsonl": write("\n".join(map(json.dumps, records)), "a.jsonl"),
        "folder": tmp_path / "parts",
    }
    if form in changes:
        model = model.updated(item_features=changes[form])
    else:
        model = model.updated(log_of("b", "a").with_item_features(records))
    assert column(fitted(model).data, "price") == {"a": 1, "b": 7}
    assert column(fitted(model).data, "stock") == {"a": 9, "b": 4}


def test_a_null_clears_its_cell():
    data = log_of("a", "b").with_item_features({"item": ["a", "b"], "price": [1, 2]})
    assert column(data.with_item_features({"a": {"price": None}, "b": {"stock": 1}}), "price") == {"b": 2}


def test_a_log_of_handles_has_each_product_once(table, caplog):
    data = log_of("green-tea", "pot").with_item_features(table(SHOPIFY))
    assert data.names.tolist() == ["Green Tea", "Round Pot"]
    assert column(data, "Variant Price") == {"green-tea": 4, "pot": 20}
    assert column(data, "Variant Inventory Qty") == {"green-tea": 5, "pot": 0}
    assert column(data, "Option1 Value")["green-tea"] == ("Small", "Large")
    assert "WARNING" not in caplog.text


def test_variants_inherit_from_their_product(table, caplog):
    data = log_of("GT-S", "GT-L", "PT-1").with_item_features(table(SHOPIFY))
    assert data.names.tolist() == ["Green Tea", "Green Tea", "Round Pot"]
    assert column(data, "Vendor") == {"GT-S": "Acme", "GT-L": "Acme", "PT-1": "Bela"}
    assert column(data, "Tags")["GT-L"] == ("loose", "green")
    assert column(data, "Variant Price") == {"GT-S": 4, "GT-L": 7, "PT-1": 20}
    assert "WARNING" not in caplog.text


def test_a_variant_with_a_cell_of_its_own_keeps_it(write):
    items = write(SHOPIFY + "pot,Large Pot,,,Large,PT-2,30,1,\n")
    data = log_of("GT-L", "PT-2").with_item_features(items)
    assert data.names.tolist() == ["Green Tea", "Large Pot"]


@pytest.mark.parametrize("items", [("green-tea", "pot"), ("GT-L", "PT-1")])
def test_a_later_row_of_one_variant_leaves_its_product_alone(items, write):
    data = log_of(*items).with_item_features(write(SHOPIFY))
    data = data.with_item_features(write(SHOPIFY.splitlines()[0] + "\ngreen-tea,,,,Large,GT-L,8,2,\n"))
    assert data.names.tolist() == ["Green Tea", "Round Pot"]
    assert (column(data, "Vendor")[items[0]], column(data, "Variant Price")[items[0]]) == ("Acme", 8)


def test_a_log_of_titles_matches_the_titles(table):
    data = log_of("Green Tea", "Round Pot").with_item_features(table(SHOPIFY))
    assert column(data, "Variant Inventory Qty") == {"Green Tea": 5, "Round Pot": 0}


@pytest.mark.parametrize(
    ("items", "prices"),
    [(("GT-S", "GT-L", "PT-1"), (4, 7, 20)), (("GT", "PT-1"), (4, 20)), ((12, 13, 14), (4, 7, 20))],
)
def test_variants_may_name_their_parent(items, prices, table):
    data = log_of(*items).with_item_features(table(WOOCOMMERCE))
    assert {str(id_): price for id_, price in column(data, "Regular price").items()} == dict(
        zip(map(str, items), prices, strict=True)
    )
    assert list(column(data, "Categories").values()).count(("Drinks", "Tea")) == len(items) - 1


def test_a_later_table_of_new_products_has_its_ids_where_the_first_had(tmp_path, write):
    make("hpf").fit(log_of("GT-S", "PT-1"), item_features=write(SHOPIFY)).save(tmp_path / "m.tally")
    later = write(SHOPIFY.splitlines()[0] + "\nmug,Mug,Cora,,Red,MG-R,5,1,\nmug,,,,Blue,MG-B,6,1,\n")
    model = tallyrec.load(tmp_path / "m.tally").updated(item_features=later)
    assert column(fitted(model).data, "Vendor").items() >= {("MG-R", "Cora"), ("MG-B", "Cora")}


def test_numbers_that_match_by_chance_are_not_the_ids():
    items = {"product_id": [1, 2, 9], "stock": [1, 2, 3], "shelf": [3, 2, 1]}
    assert column(log_of(1, 2, 3).with_item_features(items), "stock") == {1: 1, 2: 2, 9: 3}


def test_the_column_of_ids_can_be_named():
    items = {"item": ["a", "b"], "other": ["b", "a"], "price": [1, 2]}
    log = log_of("a", "b")
    assert column(log.with_item_features(items), "price") == {"a": 1, "b": 2}
    for id_column in ("other", 2):
        model = make("hpf").fit(log, item_features=FeatureTable(items, id_column=id_column))
        assert column(fitted(model).data, "price") == {"a": 2, "b": 1}
    with pytest.raises(DataError, match="no column 'sku' for id_column"):
        log.with_item_features(FeatureTable(items, id_column="sku"))
    with pytest.raises(DataError, match=r"matches no item.*id_column=.*FeatureTable"):
        log_of("x", "y").with_item_features(items)


@pytest.mark.parametrize("items", [("green-tea", "pot"), ("GT-L", "PT-1")])
def test_names_and_lists_take_the_column_that_matches(items, write):
    path = write(SHOPIFY)
    assert log_of(*items).with_names(path).names.tolist() == ["Green Tea", "Round Pot"]
    assert set(items) <= set(read_ids(path, is_id=items.__contains__))


@pytest.mark.parametrize(
    ("in_log", "in_table"), [(("0007", "0012"), "7 12"), ((7, 12), "0007 0012"), (("7", "12"), "7.0 12.0")]
)
def test_twin_ids_are_one_item(in_log, in_table, table):
    items = table("item,title,brand\n{},Tea,Acme\n{},Pot,Bela\n".format(*in_table.split()))
    model = make("ensemble").fit(log_of(*in_log), item_features=items)
    assert set(model.item_ids.tolist()) == set(in_log)
    assert found(model, brand="Acme") == [in_log[0]]
    model = model.updated(item_features={"012": {"brand": "Acme"}})
    assert set(model.item_ids.tolist()) == set(found(model, brand="Acme")) == set(in_log)


def test_ids_that_the_log_tells_apart_stay_apart():
    model = make("hpf").fit(log_of("007", "7"), item_features={"item": ["007", "7"], "brand": ["x", "y"]})
    assert found(model, brand="x") == ["007"]


@pytest.mark.parametrize(
    "extra", ["Total,,,2070,180", "Total,,,2070 USD,180", "-,-,-,-,-", "Item ID,Title,Brand,Price,Stock"]
)
def test_rows_without_data_are_no_items(extra, table):
    text = f"item,title,brand,price,stock\ntea,Tea,Acme,4 USD,12\npot,Pot,,20 USD,3\n{extra}\n"
    model = make("ensemble").fit(log_of("tea", "pot"), item_features=table(text))
    assert model.item_ids.tolist() == ["pot", "tea"]


@pytest.mark.parametrize(
    "cells",
    [
        ["4.50 USD", "12 USD", "1,200.00 USD"],
        ["USD 4.50", "$12", "1200"],
        ["4,50 €", "12 EUR", "1.200,00 €"],
        ["4.5 g", "12g", "1.2 kg"],
        ["4.5 pages", "12 pages", "1200 pages"],
    ],
)
def test_numbers_with_units_are_numbers(cells):
    model = model_of("amount", cells)
    assert list(column(fitted(model).data, "amount").values()) == [4.5, 12, 1200]
    assert found(model, amount="4..13") == ["i00", "i01"]
    assert found(model, amount=cells[1]) == ["i01"]


def test_a_unit_holds_for_later_rows_and_filters(tmp_path):
    model_of("weight", ["500 g", "250 g"]).save(tmp_path / "m.tally")
    model = tallyrec.load(tmp_path / "m.tally").updated(item_features={"i01": {"weight": "2 kg"}})
    assert found(model, weight=2000) == found(model, weight="1 kg..") == ["i01"]
    with pytest.raises(DataError, match="without a number in g: '2 l' for 'i01'"):
        model.updated(item_features={"i01": {"weight": "2 l"}})


@pytest.mark.parametrize(
    ("name", "cell", "odd", "wanted"),
    [("year", "19{}", "2006\u20132007", "1950..1951"), ("added", "19{}-01-02", "soon", "..1951-12-31")],
)
def test_an_odd_cell_is_named_and_blank(name, cell, odd, wanted, caplog):
    model = model_of(name, [*map(cell.format, range(50, 70)), odd])
    assert found(model, **{name: wanted}) == ["i00", "i01"]
    assert f"{odd!r} for 'i20'" in caplog.text


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("size", [*map(str, range(30, 50)), "XL"]),
        ("network", ["4G", "5G"]),
        ("package", ["12 OZ", "2 CT", "1 PT"]),
        ("related", ["101,102", "5,6,7"]),
    ],
)
def test_what_only_starts_as_a_number_keeps_its_text(name, cells):
    assert found(model_of(name, cells), **{name: cells[-1]}) == [f"i{len(cells) - 1:02}"]


@pytest.mark.parametrize("name", ["category", "shelf"])
@pytest.mark.parametrize("cell", ["tea, tools", "tea;tools", "tea|tools", ["tea", "tools"]])
def test_a_cell_with_several_values_matches_each(name, cell):
    plain = ["tea", "tools", "china"] * 4
    later = model_of(name, [*plain, "china"]).updated(item_features={"i12": {name: cell}})
    for model in (model_of(name, [*plain, cell]), later):
        assert found(model, **{name: "tea"}) == ["i00", "i03", "i06", "i09", "i12"]
        assert found(model, **{name: "tools"}) == ["i01", "i04", "i07", "i10", "i12"]


def test_a_name_with_a_comma_stays_whole():
    model = model_of("brand", ["Acme", "Bela", "Cora"] * 3 + ["Acme, Inc."])
    assert found(model, brand="Acme, Inc.") == ["i09"]
    assert found(model, brand="Acme") == ["i00", "i03", "i06"]


def test_a_value_pasted_from_a_page_matches_as_it_looks():
    model = model_of("brand", ["Acme Co", "Acme\u00a0Co", "\uff21cme Co", "Bela"])
    assert found(model, brand="acme co") == ["i00", "i01", "i02"]


def test_a_row_for_each_tag(table):
    data = log_of("a", "b").with_item_features(table("item,tag\na,hot\nb,cold\na,green\n"))
    assert column(data, "tag") == {"a": ("hot", "green"), "b": ("cold",)}


def test_descriptions_name_the_items_in_lists_and_the_report(write, tmp_path):
    items = write("StockCode,Description\n85123A,WHITE LANTERN\n71053,RED MUG\n")
    model = make("hpf").fit(log_of("85123A", "71053"), item_features=items)
    assert model.recommend("ana")["name"].tolist() == ["WHITE LANTERN"]
    tallyrec.write_report(model, tmp_path / "r.html")
    assert "WHITE LANTERN" in (tmp_path / "r.html").read_text("utf-8")


def test_a_title_names_items_before_a_description_and_long_prose_never_does():
    log = log_of("a", "b")
    described = log.with_item_features({"item": ["a", "b"], "description": ["Leaves", "A pot"]})
    assert described.with_item_features({"a": {"title": "Tea"}}).names[0] == "Tea"
    assert log.with_item_features({"a": {"description": "Very good. " * 20}}).names is None


def test_the_order_of_the_columns_changes_nothing():
    frame = pd.read_csv(io.StringIO(SHOPIFY))
    log = log_of("GT-S", "GT-L")
    one, other = (log.with_item_features(each) for each in (frame, frame.iloc[:, ::-1]))
    for name in one.item_table.features.columns:
        np.testing.assert_equal(column(one, name), column(other, name))
