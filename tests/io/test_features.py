"""Reading the table of item features."""

import json
import logging

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallyrec
from tallyrec import DataError
from tallyrec.data.tokens import tokenized

COLUMNS = {
    "item": ["tea", "pot", "mug"],
    "brand": ["Acme", "Acme", None],
    "tags": ["drink|green", "china", None],
    "description": ["Loose leaves, hand picked", "A round pot", "A tall mug"],
    "price": [4.5, 20.0, None],
    "added": ["2024-01-02", "2024-03-04", None],
}
READ = {
    "brand": ("category", ["", "Acme", "Acme"]),
    "tags": ("list", [(), ("china",), ("drink", "green")]),
    "description": ("text", ["A tall mug", "A round pot", "Loose leaves, hand picked"]),
    "price": ("number", [np.nan, 20.0, 4.5]),
    "added": ("date", [np.nan, 1709510400.0, 1704153600.0]),
}
FRAME = pd.DataFrame(COLUMNS)
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
LOG = tallyrec.Interactions.from_frame(pd.DataFrame({"user": ["a", "a", "b"], "item": ["tea", "pot", "jam"]}))


def cells(data):
    columns = data.item_table.features.columns
    return {name: (column.kind.value, column.cells.tolist()) for name, column in columns.items()}


def taken(name, column):
    ids = ["jam", *(f"x{number:03}" for number in range(1, len(column)))]
    return cells(LOG.with_item_features({"item": ids, name: column}))[name]


WRITERS = {
    "items.csv": lambda path: FRAME.to_csv(path, index=False),
    "indexed.csv.gz": FRAME.to_csv,
    "items.tsv": lambda path: FRAME.to_csv(path, index=False, sep="\t"),
    "european.csv": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-8-sig"),
    "items.parquet": FRAME.to_parquet,
    "items.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "items.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "items.json": lambda path: path.write_text(json.dumps(RECORDS)),
}
IN_MEMORY = {
    "pandas": FRAME,
    "index": FRAME.set_index("item"),
    "polars": pl.DataFrame(COLUMNS),
    "arrow": pa.table(COLUMNS),
    "table": tallyrec.Table({name: np.array(column, object) for name, column in COLUMNS.items()}),
    "columns": COLUMNS,
    "records": RECORDS,
    "by id": FRAME.set_index("item").to_dict("index"),
}


@pytest.mark.parametrize("form", [*WRITERS, *IN_MEMORY])
def test_every_form_gives_the_same_cells(form, tmp_path):
    if form in WRITERS:
        WRITERS[form](tmp_path / form)
    data = LOG.with_item_features(IN_MEMORY.get(form, tmp_path / form))
    assert data.item_table.features.vocabulary.ids.tolist() == ["mug", "pot", "tea"]
    np.testing.assert_equal(cells(data), READ)


def test_lists_may_be_real_ones(tmp_path):
    frame = pd.DataFrame({"item": ["pot", "tea"], "labels": [[], ["a|b", "c"]]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_csv(tmp_path / "a.csv", index=False)
    for source in (frame, *tmp_path.iterdir()):
        assert cells(LOG.with_item_features(source)) == {"labels": ("list", [(), ("a|b", "c")])}


@pytest.mark.parametrize(
    ("name", "column", "kind", "expected"),
    [
        ("price", ["$4.50", "n/a", "12"], "number", [4.5, np.nan, 12]),
        ("margin", ["0.25", "#DIV/0!", "#VALUE!"], "number", [0.25, np.nan, np.nan]),
        ("stock", [0, 3, 0], "number", [0, 3, 0]),
        ("brand_id", [7, 8, 7], "category", ["7", "8", "7"]),
        ("category", [0, 12], "category", ["0", "12"]),
        ("zip", ["01234", "90210"], "category", ["01234", "90210"]),
        ("on_sale", [True, False], "category", ["true", "false"]),
        ("genres", ["Drama, Crime", "Comedy"], "list", [("Drama", "Crime"), ("Comedy",)]),
        ("blurb", ["Hot, and very sweet", "Cold as ice"], "text", ["Hot, and very sweet", "Cold as ice"]),
    ],
)
def test_how_a_column_is_taken(name, column, kind, expected):
    np.testing.assert_equal(taken(name, column), (kind, expected))


def test_a_notice_says_how_each_column_was_taken(caplog):
    with caplog.at_level(logging.INFO, "tallyrec"):
        LOG.with_item_features(FRAME.assign(note=None))
    phrases = ["3 items", "1 of them not yet", "'brand' as categories", "'tags' as lists", "blank: 'note'"]
    phrases += ["'description' as text", "'price' as numbers", "'added' as dates"]
    assert [phrase for phrase in phrases if phrase not in caplog.text] == []


def test_rows_of_one_item_must_agree():
    np.testing.assert_equal(cells(LOG.with_item_features(pd.concat([FRAME, FRAME]))), READ)
    with pytest.raises(DataError, match=r"disagree for 1 item: 'pot'.*'price' is both '20' and '21'"):
        LOG.with_item_features(pd.concat([FRAME, FRAME[1:2].assign(price=21)]))


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ({"item": ["tea"]}, "no features"),
        ({"item": ["other"], "brand": ["x"]}, "matches no item"),
        ({"item": [None], "brand": ["x"]}, "no row with an id"),
        ({"item": ["tea", "pot"], "brand": ["x"]}, "unequal length"),
        ({"tea": "green"}, "no column of cells"),
        ({}, "is empty"),
        (np.ones((3, 2)), "cannot be read from this ndarray"),
        ("absent.csv", "absent.csv"),
    ],
)
def test_what_is_no_table_of_features_is_refused(source, phrase):
    with pytest.raises(DataError, match=phrase):
        LOG.with_item_features(source)


def test_later_rows_replace_only_their_own_cells():
    data = LOG.with_item_features(FRAME).with_item_features({"item": ["tea", "urn"], "Price": ["5", "90"]})
    np.testing.assert_equal(cells(data)["price"], ("number", [np.nan, 20, 5, 90]))
    assert cells(data)["brand"] == ("category", ["", "Acme", "Acme", ""])
    with pytest.raises(DataError, match="without a number: 'cheap' for 'tea'"):
        data.with_item_features({"item": ["tea"], "price": ["cheap"]})


def test_an_item_without_a_row_has_blank_cells_and_no_tokens():
    table = LOG.with_item_features(FRAME).item_table
    assert table.feature_columns()["brand"].cells.tolist() == ["", "Acme", "Acme"]  # jam, pot, tea
    tokens = table.tokens
    assert tokens.user_degrees()[0] == 0
    labels = tokenized(table.feature_columns(), 3).labels
    words = {labels[token][1] for token in tokens.block(2, 3).indices}
    assert words == {"acme", "drink", "green", "loose", "leaves", "hand", "picked", "4.5", "2024-01-02"}


def test_a_title_names_the_items_that_have_no_name():
    data = LOG.with_names({"pot": "Pot"}).with_item_features({"item": ["pot", "tea"], "title": ["X", "Tea"]})
    assert data.names.tolist() == ["jam", "Pot", "Tea"]


def test_a_file_in_another_encoding(tmp_path):
    (tmp_path / "a.csv").write_bytes("item,brand\ntea,Thé\n".encode("cp1252"))
    with pytest.raises(DataError, match="encoding"):
        LOG.with_item_features(tmp_path / "a.csv")
    assert cells(LOG.with_item_features(tmp_path / "a.csv", encoding="cp1252"))["brand"][1] == ["Thé"]


def test_numbers_that_read_in_two_ways_are_not_guessed(tmp_path):
    (tmp_path / "a.csv").write_text("item;stock\ntea;1,200\n")
    with pytest.raises(DataError, match="decimal="):
        LOG.with_item_features(tmp_path / "a.csv")
    assert cells(LOG.with_item_features(tmp_path / "a.csv", decimal=".")) == {"stock": ("number", [1200])}


def test_a_point_between_semicolons_may_mark_thousands(tmp_path):
    (tmp_path / "a.csv").write_text("item;stock\ntea;1.200\n")
    with pytest.raises(DataError, match=r"could be 1\.2 or 1200"):
        LOG.with_item_features(tmp_path / "a.csv")
    assert cells(LOG.with_item_features(tmp_path / "a.csv", decimal=",")) == {"stock": ("number", [1200])}
    (tmp_path / "a.csv").write_text("item,weight\ntea,1.200\n")
    assert cells(LOG.with_item_features(tmp_path / "a.csv")) == {"weight": ("number", [1.2])}


def test_a_price_shows_the_decimal_mark_of_the_other_columns(tmp_path):
    (tmp_path / "a.csv").write_text("item;stock;price\ntea;1.200;4,50\n")
    assert cells(LOG.with_item_features(tmp_path / "a.csv"))["stock"] == ("number", [1200])


def test_an_earlier_feature_is_not_taken_for_the_ids():
    ids_in_the_index = pd.DataFrame({"Description": ["A steel urn"], "price": [90]}, index=["urn"])
    with pytest.raises(DataError, match="no column of ids: 'Description'"):
        LOG.with_item_features(FRAME).with_item_features(ids_in_the_index)


def test_later_rows_that_share_no_item_and_no_column_are_refused():
    data = LOG.with_item_features(FRAME)
    for related in ({"urn": {"Brand": "Acme"}}, {"jam": {"maker": "Acme"}}, {"mug": {"maker": "Acme"}}):
        data.with_item_features(related)
    with pytest.raises(DataError, match="shares no item and no column"):
        data.with_item_features({"urn": {"maker": "Acme"}})


@pytest.mark.filterwarnings("error")
def test_a_lazy_frame_is_read_without_a_warning():
    np.testing.assert_equal(cells(LOG.with_item_features(pl.LazyFrame(COLUMNS))), READ)


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=30))
def test_numbers_are_kept_exactly(numbers):
    assert taken("price", numbers) == ("number", numbers)
