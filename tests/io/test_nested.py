"""Lists of items within records, exact column names, and odd file names."""

import json
import os

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.counts import counts

from tallyrec import DataError, read

EPOCH = 1_704_412_800


def ga4(visitor, name, *items):
    return {
        "event_date": "20240105",
        "event_timestamp": EPOCH * 10**6,
        "event_name": name,
        "event_params": [{"key": "page_title", "value": {"string_value": "Shop"}}],
        "user_id": None,
        "user_pseudo_id": visitor,
        "value": 99.5,
        "ecommerce": {"total_item_quantity": 9},
        "items": [
            {"item_id": id_, "item_name": id_.title(), "price": 4.5, "quantity": n} for id_, n in items
        ],
    }


EVENTS = [
    ga4("1.1", "page_view"),
    ga4("1.1", "purchase", ("tea", 3), ("pot", 1)),
    ga4("1.2", "view_item", ("tea", None)),
]


@pytest.fixture(params=["jsonl", "json", "parquet", "pandas", "pandas from parquet", "polars", "arrow"])
def table(request, write):
    def of_records(records):
        if request.param == "jsonl":
            return write("\n".join(map(json.dumps, records)), "log.jsonl")
        if request.param == "json":
            return write(json.dumps(records, indent=1), "log.json")
        if request.param == "pandas":
            return pd.DataFrame(records)
        arrow = pa.Table.from_struct_array(pa.array(records))
        if request.param == "parquet":
            pq.write_table(arrow, path := write("", "log.parquet"))
            return path
        return {"arrow": lambda same: same, "polars": pl.from_arrow}.get(request.param, pa.Table.to_pandas)(
            arrow
        )

    return of_records


def test_ga4_gives_a_row_for_each_item_with_its_own_quantity(table):
    data = read(table(EVENTS))
    assert counts(data) == {("1.1", "tea"): 3, ("1.1", "pot"): 1, ("1.2", "tea"): 1}
    assert data.events.times.tolist() == [EPOCH] * 3
    assert data.source.dropped == {"empty": 1}


def test_keys_within_the_list_can_be_chosen(table):
    data = read(table(EVENTS), item="items.item_name", value="items.price")
    assert counts(data) == {("1.1", "Tea"): 4.5, ("1.1", "Pot"): 4.5, ("1.2", "Tea"): 4.5}


@pytest.mark.parametrize(
    "record",
    [
        {"user": "ana", "items": [{"item_id": "tea"}, {"item_id": "pot"}], "value": 30},
        {"user": "ana", "items": ["tea", "pot"]},
        {"user": "ana", "product_ids": ["tea", "pot"], "tags": ["new"]},
        {"user": "ana", "ecommerce": {"products": [{"id": "tea", "name": "T"}, {"id": "pot", "name": "P"}]}},
        {"user": "ana", "basket": [{"product": {"id": "tea"}}, {"product": {"id": "pot"}}]},
        {
            "id": 1,
            "customer": {"id": "ana"},
            "line_items": [{"id": 5, "sku": "tea"}, {"id": 6, "sku": "pot"}],
        },
    ],
)
def test_other_lists_of_items(record, table):
    assert counts(read(table([record]))) == {("ana", "tea"): 1, ("ana", "pot"): 1}


def test_segments_views_and_orders_are_one_log(table):
    view = {"userId": "ana", "properties": {"product_id": "tea"}}
    order = {"userId": "bo", "properties": {"products": [{"product_id": "pot", "quantity": 2}]}}
    assert counts(read(table([view, order]))) == {("ana", "tea"): 1, ("bo", "pot"): 2}


def test_a_list_beside_the_item_is_ignored(table):
    records = [{"user": "ana", "item": "tea", "thing": "cup", "products": [{"sku": "pot"}]}]
    assert counts(read(table(records))) == {("ana", "tea"): 1}
    assert counts(read(table(records), item="thing")) == {("ana", "cup"): 1}


def test_a_fault_within_a_list_is_located(table):
    with pytest.raises(DataError, match=r"(line 2|record 2|row 2, |row 1 \(from 0\)).*item id is missing"):
        read(table([{"user": "a", "items": [{"sku": "x"}] * 3}, {"user": "b", "items": [{"sku": None}]}]))


def test_two_lists_of_items_are_refused(table):
    with pytest.raises(DataError, match="lists of items under 'items', 'products'"):
        read(table([{"user": "a", "items": ["x"], "products": ["y"]}]))


def test_a_span_without_items_has_the_files_columns(tmp_path, read_as_a_worker):
    pq.write_table(pa.Table.from_pylist(EVENTS), path := tmp_path / "log.parquet")
    parts = [read_as_a_worker(path, span) for span in ((0, 1), (1, 3))]
    assert parts[0].source.columns == parts[1].source.columns
    assert [part.arrays["value"].tolist() for part in parts] == [[], [3, 1, 1]]


lines = st.lists(st.tuples(st.sampled_from(["tea", "pot", "007"]), st.integers(1, 9)), max_size=3)


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(orders=st.lists(st.tuples(st.sampled_from("ab"), lines), max_size=5))
def test_nested_orders_read_as_their_lines_do(orders, write):
    orders = [*orders, ("c", [("cup", 1)])]
    nested = "\n".join(json.dumps(ga4(user, "purchase", *items)) for user, items in orders)
    flat = "".join(f"{user},{item},{n}\n" for user, items in orders for item, n in items)
    assert counts(read(write(nested, "a.jsonl"))) == counts(read(write(f"user,item,quantity\n{flat}")))


@pytest.mark.parametrize(("name", "user"), [("user", "ana"), ("User", "bo")])
def test_names_that_differ_in_case_are_chosen_exactly(name, user, table):
    given_table = table([{"about": {"a": [1], "b": 2}, "user": "ana", "User": "bo", "item": "tea"}])
    assert counts(read(given_table, user=name)) == {(user, "tea"): 1}
    with pytest.raises(DataError, match="any of 'user', 'User'"):
        read(given_table)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("stem", [r"a\b[1]", r"a\b", "a*", "a?{1,2}", "it's 100% #1", "a\nb"])
def test_odd_file_names(stem, write):
    frame = pd.DataFrame({"user": ["ana"], "item": ["tea"]})
    write("user,item\nbo,pot\n", "a/b.csv")
    for content, suffix in ((frame.to_parquet(), ".parquet"), (frame.to_csv(index=False), ".csv")):
        assert counts(read(write(content, stem + suffix))) == {("ana", "tea"): 1}
