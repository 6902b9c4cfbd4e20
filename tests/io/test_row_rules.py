"""Titles, empty rows, repeated headers and totals, in every kind of table and from every source."""

import io

import pandas as pd
import pytest
from support.counts import counts

import tallyrec
from tallyrec import DataError, Interactions
from tallyrec.io.lists import read_ids, read_own_ids
from tallyrec.io.ranked_lists import read_ranked_lists
from tallyrec.io.reading import read_history

LOG = Interactions.from_frame(pd.DataFrame({"user": ["a", "a"], "item": ["tea", "pot"]}))
ITEMS = "item,title,brand,price,stock\ntea,Green tea,Acme,4.5,12\npot,Round pot,,20,3\n"


@pytest.fixture(params=["csv", "xlsx", "parquet", "frame"])
def table(request, write):
    def from_text(text):
        frame = pd.read_csv(io.StringIO(text))
        if request.param == "frame":
            return frame
        path = write(text, f"table.{request.param}")
        if request.param == "xlsx":
            frame.to_excel(path, index=False)
        elif request.param == "parquet":
            frame.to_parquet(path)
        return path

    return from_text


def n_items(given, log=LOG):
    summary = log.with_item_features(given).summary()
    assert summary["item_features"]["price"] == "number"
    return summary["featured_items"]


@pytest.mark.parametrize(
    "extra",
    [
        "Total,,,2070,180",
        "Total,All products,,24.5,15",
        ",,,24.5,15",
        ",,,,",
        "item,title,brand,price,stock",
        "ITEM,TITLE,BRAND,PRICE,STOCK\n,,,,\nGrand total,,,,",
    ],
)
def test_a_catalogue_loses_its_extra_rows(extra, table, caplog):
    assert n_items(table(f"{ITEMS}{extra}\n")) == 2
    assert "WARNING" not in caplog.text


def test_a_catalogue_of_numbers_shows_its_total_by_the_sum(table, caplog):
    caplog.set_level("INFO")
    assert n_items(table("item,price\ntea,4.5\npot,20\nTotal,24.5\n")) == 2
    assert "1 total" in caplog.text
    assert n_items(table("item,price\ntea,4.5\npot,20\nTotal,3\n")) == 3
    assert n_items(table("item,price\ntea,0\npot,0\nTotal,0\n")) == 3


@pytest.mark.parametrize(
    "row", ["Total,Total toothpaste,Acme,3,40", "Total Recall,,,9,1", "item,An item,,1,1"]
)
def test_an_item_with_an_ordinary_row_stays_whatever_it_is_called(row, table):
    assert n_items(table(f"{ITEMS}{row}\n")) == 3


def test_blanks_are_no_sign_of_a_total_where_items_have_them_too(table):
    assert n_items(table(f"{ITEMS}mug,,,2,2\nTotal,,,3,40\n")) == 4


def test_an_item_of_the_log_is_no_total(table):
    log = Interactions.from_frame(pd.DataFrame({"user": ["a", "a"], "item": ["tea", "Total"]}))
    assert n_items(table(f"{ITEMS}Total,,,24.5,15\n"), log) == 3


def test_titles_and_a_ruled_line_in_a_catalogue(write):
    assert n_items(write("Stock list\n\n" + ITEMS.replace("\n", "\n---,---,---,---,---\n", 1))) == 2


def test_a_log_loses_its_extra_rows(table):
    data = tallyrec.read(table("user,item,count\nana,x,1\n,,\nuser,item,count\nbo,Total,4\nTotal,,5\n"))
    assert counts(data) == {("ana", "x"): 1, ("bo", "Total"): 4}
    assert {"header": 1, "total": 1}.items() <= data.source.dropped.items()


def test_a_typed_row_with_all_its_ids_is_data_even_if_it_is_a_sum():
    frame = pd.DataFrame({"user": ["a"] * 3, "item": ["x", "y", "Total Recall"], "count": [1, 1, 2]})
    assert Interactions.from_frame(frame).n_pairs == 3


@pytest.mark.parametrize(("names", "ends"), [(["a", "b"], ["a", "b"]), ([0, 1], ["1", "0"])])
def test_a_frame_may_hold_its_own_names_as_ids(names, ends):
    assert Interactions.from_edges(pd.DataFrame([ends], columns=names)).n_pairs == 2


def test_lists_lose_their_extra_rows(table):
    assert read_ids(table("item\ntea\nitem\nTotal\n")) == ["tea", "Total"]
    assert read_ids(table("item\ntea\nitem\n"), is_id={"tea"}.__contains__) == ["tea"]
    assert read_ids(table(f"{ITEMS}item,title,brand,price,stock\nTotal,,,24.5,15\n")) == ["tea", "pot"]
    own = table("user,item\nana,tea\n,\nuser,item\nbo,Total\nTotal,\n")
    assert read_own_ids(own, "user") == (["ana", "bo"], ["tea", "Total"])


@pytest.mark.parametrize("title", ["Sale items\n\n", "# Exported: 2024-01-05\n# Source: the shop\n"])
def test_titles_above_a_list(title, write):
    assert read_ids(write(f"{title}item,title,note\ntea,Tea,new\npot,Pot,old\n")) == ["tea", "pot"]


def test_comments_above_a_list_with_one_known_name(write):
    assert read_ids(write("# Exported: 2024-01-05\nitem,note\ntea,new\npot,old\n")) == ["tea", "pot"]


def test_a_history_loses_its_extra_rows(table, caplog):
    caplog.set_level("INFO")
    history = read_history(table("item,count\ntea,1\n,\nitem,count\npot,2\n"))
    assert counts(history) == {("new", "tea"): 1, ("new", "pot"): 2}
    assert "1 header" in caplog.text


def test_a_frames_index_names_no_user_of_a_history_and_no_id_of_a_name():
    history = pd.DataFrame({"user": ["ana"], "item": ["tea"]}).set_index("user")
    assert counts(read_history(history)) == {("new", "tea"): 1}
    names = pd.DataFrame({"sku": ["T-1"], "id": ["tea"], "name": ["Tea"]}).set_index("sku")
    assert LOG.with_names(names).names.tolist() == ["pot", "Tea"]


def test_ranked_lists_lose_their_extra_rows_and_keep_a_rank_that_is_a_sum(table):
    text = "user,item,rank\nana,x,1\n,,\nuser,item,rank\nana,y,2\nana,Total,3\nTotal,,6\n"
    entries = read_ranked_lists(table(text))
    assert entries.users.ids.tolist() == ["ana"]
    assert entries.items.ids[entries.item_indices].tolist() == ["x", "y", "Total"]


def test_an_error_parts_its_finding_from_the_options_that_it_advises():
    with pytest.raises(DataError) as caught:
        Interactions.from_frame(pd.DataFrame({"p": [1], "q": [2], "r": [3]}))
    assert caught.value.finding == "The frame: cannot tell which column is the user and which the item."
    assert caught.value.remedy.startswith("Choose with user= and item=.")
    assert caught.value.options == {"user", "item"}
