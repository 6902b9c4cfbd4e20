"""An update, a test set and a history are read as the fit's log was."""

import pandas as pd
import pytest
from support.counts import counts

import tallyrec
from tallyrec.errors import DataError
from tallyrec.io.inputs import as_more_of
from tallyrec.query.fitted import fitted

HEADER = "user_id,household,item,quantity\n"
LATER = HEADER + "u9,h1,z,7\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("households")
    (folder / "log.csv").write_text(HEADER + "u1,h1,x,5\nu2,h1,y,2\nu3,h2,x,1\nu3,h2,z,1\n")
    log = tallyrec.read(folder / "log.csv", user="household", value="none")
    tallyrec.FastHNBF(n_factors=2, max_epochs=2).fit(log).save(folder / "m.tally")
    return tallyrec.load(folder / "m.tally")


@pytest.mark.parametrize("given_as", [str, pd.read_csv, tallyrec.scan])
def test_updates_keep_to_the_columns_of_the_fit(model, write, given_as):
    once = model.updated(given_as(write(LATER)))
    data = fitted(once.updated(given_as(write(HEADER + "u8,h3,x,4\n")))).data
    assert data.users.ids.tolist() == ["h1", "h2", "h3"]
    assert counts(data)["h1", "z"] == counts(data)["h3", "x"] == 1


def test_a_test_set_and_a_history_do_too(model, write):
    assert counts(as_more_of(fitted(model).data, write(LATER))) == {("h1", "z"): 1}
    assert set(model.recommend_for(write(LATER))["user"]) == {"h1"}


def test_options_that_are_given_come_first(model, write):
    later = tallyrec.scan(write(LATER), user="user_id", value="quantity")
    assert counts(as_more_of(fitted(model).data, later)) == {("u9", "z"): 7}


def test_a_table_with_other_names_is_read_by_those(model):
    frame = pd.DataFrame({"user": ["h1"], "product": ["z"]})
    assert counts(as_more_of(fitted(model).data, frame)) == {("h1", "z"): 1}


def test_users_from_a_column_that_the_fit_passed_over_are_refused(model, write):
    for later in (write("user_id,item\nu9,z\n", "part.csv"), tallyrec.read(write(LATER))):
        with pytest.raises(DataError, match=r"'user_id'.*'household'"):
            model.updated(later)


@pytest.mark.parametrize(
    ("first", "options", "later"),
    [
        ("a~b~c\nana~x~1\n", {"sep": "~", "user": "a", "item": "b", "value": "c"}, "a~b~c\nzoë~y~2\n"),
        ("x,ana,1\n", {"user": 2, "item": 1}, "y,zoë,2\n"),
        ("a,b,c\nana,x,1\n", {"skip": 1, "header": False}, "d,e,f\nzoë,y,2\n"),
        (
            "user,item,n\nana,x,\n bo,x,1\n",
            {"value": "n", "drop_invalid": True},
            "user,item,n\nzoë,y,2\nbo,,1\n",
        ),
        ("user;item;count\nana;x;1,5\n", {}, "user;item;count\nzoë;y;2,000\n"),
    ],
)
def test_the_layout_of_the_fit_serves_a_like_file_and_spares_a_plain_one(write, first, options, later):
    known = tallyrec.read(write(first), **options)
    for text in (later, "user,item,count\nzoë,y,2.0\n"):
        assert counts(as_more_of(known, write(text))) == {("zoë", "y"): 2}


def test_the_encoding_of_the_fit_holds_until_another_is_given(write):
    known = tallyrec.read(write("user,item\nana,x\n"), encoding="cp1252")
    text = "user,item\nzoë,y\n"
    assert counts(as_more_of(known, write(text.encode("cp1252")))) == {("zoë", "y"): 1}
    assert counts(as_more_of(known, tallyrec.scan(write(text), encoding="utf-8"))) == {("zoë", "y"): 1}


@pytest.mark.parametrize(
    ("first", "later", "date"),
    [
        ("25/01/2024", "03/02/2024", "2024-02-03"),
        ("01/25/2024", "03/02/2024", "2024-03-02"),
        ("25/01/2024", "02/26/2024", "2024-02-26"),
    ],
)
def test_the_order_of_dates_in_the_fit_settles_a_day_that_is_in_doubt(write, first, later, date):
    known = tallyrec.read(write(f"user,item,date\nana,x,{first}\n"))
    log = as_more_of(known, write(f"user,item,date\nana,x,{later}\n"))
    assert log.summary()["last_time"].startswith(date)


def test_a_stated_kind_of_value_holds_for_later_logs(write):
    known = tallyrec.read(write("user,item,value\nana,x,1\n"), value_kind="rating")
    assert as_more_of(known, write("user,item,value\nana,y,-1\n")).n_pairs == 1


def test_a_log_that_was_read_alone_may_not_bring_values_that_the_fit_passed_over(model, write):
    with pytest.raises(DataError, match=r"'quantity'.*value='none'"):
        model.updated(tallyrec.read(write(LATER), user="household"))
