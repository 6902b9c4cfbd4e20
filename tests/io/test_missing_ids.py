"""Guests' orders belong to nobody, and rows without a usable item are refused with their true number."""

import logging

import pandas as pd
import pytest
from support.counts import counts

import tallyrec
from tallyrec.errors import DataError
from tallyrec.query.fitted import fitted

GUESTS = [
    "",
    " ",
    "NA",
    "N/A",
    "null",
    "NULL",
    "None",
    "nan",
    "\\N",
    "Guest",
    "guest_user",
    "ANONYMOUS",
    "-1",
]


def orders(n_zero_rows, first_user=1):
    users = [0] * n_zero_rows + [first_user + row // 3 for row in range(36)]
    return pd.DataFrame({"customer_id": users, "item": [f"i{row % 5}" for row in range(len(users))]})


def test_guests_are_left_out_and_counted(write, both_ways):
    log = tallyrec.read(write("user,item\nana,x\n" + "".join(f"{guest},y\n" for guest in GUESTS)))
    assert counts(log) == {("ana", "x"): 1}
    assert f"{len(GUESTS)} guest" in log.source.describe()


def test_a_frame_counts_its_guests_in_a_notice(caplog):
    caplog.set_level(logging.INFO)
    log = tallyrec.Interactions.from_frame(pd.DataFrame({"user": [7, None, -1], "item": ["x", "y", None]}))
    assert counts(log) == {(7, "x"): 1}
    assert "2 guest" in caplog.text


@pytest.mark.parametrize("users", [["Na", "Nan", "Null", "na", "guest42"], [-1, -5, 0]])
def test_people_whose_ids_resemble_a_guest_stay(users):
    assert tallyrec.read(pd.DataFrame({"user": users, "item": "x"})).n_users == len(users)


@pytest.mark.parametrize(
    ("n_zero_rows", "first_user", "is_guest"), [(4, 1, False), (9, 1, False), (20, 1, True), (9, 500, True)]
)
def test_the_user_0_is_the_guests_if_it_has_far_more_rows_than_anybody(n_zero_rows, first_user, is_guest):
    log = tallyrec.read(orders(n_zero_rows, first_user))
    assert log.users.has("0") != is_guest
    assert log.source.dropped == ({"guest": n_zero_rows} if is_guest else {})


@pytest.mark.parametrize(("n_fitted", "n_later"), [(20, 1), (1, 20)])
def test_an_update_takes_the_user_0_as_the_fit_did(n_fitted, n_later):
    model = tallyrec.FastHNBF(n_factors=2, max_epochs=2).fit(orders(n_fitted))
    before = counts(fitted(model).data)
    after = counts(fitted(model.updated(orders(n_later), allow_replay=True)).data)
    assert after.get((0, "i0"), 0) == (before[0, "i0"] + 4 if n_fitted == 1 else 0)


def test_an_update_of_guests_alone_changes_nothing_and_a_fit_is_refused():
    guests = pd.DataFrame({"customer_id": [None], "item": ["i0"]})
    model = tallyrec.FastHNBF(n_factors=2, max_epochs=2).fit(orders(0))
    assert counts(fitted(model.updated(guests)).data) == counts(fitted(model).data)
    with pytest.raises(DataError, match="1 guest"):
        tallyrec.read(guests)


def test_a_history_may_be_a_guests():
    model = tallyrec.FastHNBF(n_factors=2, max_epochs=2).fit(orders(0))
    assert set(model.recommend_for(pd.DataFrame({"user": ["guest"], "item": ["i0"]}))["user"]) == {"guest"}


@pytest.mark.parametrize(("row", "finding"), [("bo,NULL", "missing"), ("bo,1.23457E+11", "rounded")])
def test_an_id_that_names_no_one_item_is_invalid(write, row, finding):
    path = write(f"user,item\nana,x\n{row}\n")
    with pytest.raises(DataError, match=f"line 3.*{finding}"):
        tallyrec.read(path)
    assert counts(tallyrec.read(path, drop_invalid=True)) == {("ana", "x"): 1}


def test_the_invalid_rows_of_all_files_are_counted(write, tmp_path):
    for number in range(4):
        write("user,item\nana,x\n" + "bo,\n" * number, f"parts/{number}.csv")
    with pytest.raises(DataError, match=r"1\.csv, line 3.*the 6 invalid rows"):
        tallyrec.read(tmp_path / "parts")
    assert tallyrec.read(tmp_path / "parts", drop_invalid=True).source.dropped == {"invalid": 6}


@pytest.mark.parametrize(
    ("users", "items"),
    [
        (["DE", "NA", "NA", "US"], "tea"),
        ("ana", ["DE", "NA", "NA", "US"]),
        ("ana", ["Abba", "Abba", "NA", "None"]),
    ],
)
def test_na_is_an_id_among_others_of_its_kind(users, items):
    frame = pd.DataFrame({"user": users, "item": items})
    assert counts(tallyrec.read(frame)) == frame.value_counts().to_dict()


@pytest.mark.parametrize("items", [["85123A", "85123A", "NA"], ["tea", "NA", "NA"], ["tea", "tea", "NULL"]])
def test_na_is_a_missing_item_among_codes_or_if_it_leads(items):
    frame = pd.DataFrame({"user": "ana", "item": items})
    with pytest.raises(DataError, match=r"item id is missing.*literal_ids=True"):
        tallyrec.read(frame)
    assert tallyrec.read(frame, literal_ids=True).n_items == 2


def test_an_update_keeps_the_ids_that_the_fit_took_as_written():
    first = pd.DataFrame({"user": ["ana", "NA", "bo"], "item": ["Abba", "Abba", "None"]})
    later = pd.DataFrame({"user": ["cy", "guest"], "item": "None"})
    for literal_ids, users in ((False, ["ana", "bo", "cy"]), (True, ["NA", "ana", "bo", "cy", "guest"])):
        model = tallyrec.FastHNBF(n_factors=2, max_epochs=2).fit(
            tallyrec.read(first, literal_ids=literal_ids)
        )
        assert model.updated(later).user_ids.tolist() == users
