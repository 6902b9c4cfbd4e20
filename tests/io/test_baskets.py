"""A log's orders and sessions, from the file through updates, removals and the model file."""

import pandas as pd
import pytest
from support.counts import counts
from support.models import make

import tallyrec
from tallyrec.data.event_rows import BASKET
from tallyrec.query.fitted import fitted

ORDERS = pd.DataFrame(
    [
        ("o1", "ana", "tea", "2024-01-01"),
        ("o1", "ana", "pot", "2024-01-01"),
        ("o2", "ana", "tea", "2024-01-01"),
        ("o3", "bo", "tea", "2024-01-02"),
        ("o3", "bo", "mug", "2024-01-02"),
        ("o4", None, "pot", "2024-01-03"),
        ("o4", None, "mug", "2024-01-03"),
    ],
    columns=["InvoiceNo", "customer", "sku", "date"],
)
KNOWN = {("o1", "tea"), ("o1", "pot"), ("o2", "tea"), ("o3", "tea"), ("o3", "mug")}
GUESTS = {("o4", "pot"), ("o4", "mug")}


def baskets(data):
    rows = data.recent.events if data.recent else data.rows
    column = rows.columns[BASKET]
    return set(zip(column.vocabulary.ids[column.indices], data.items.ids[rows.items], strict=True))


def guests(data):
    raw = data.guests
    return set(zip(raw.users.ids[raw.rows.users], raw.items.ids[raw.rows.items], strict=True))


@pytest.mark.parametrize(
    "name", ["InvoiceNo", "order_id", "Order Number", "basket", "session_id", "ga.session_id"]
)
def test_the_basket_is_found_by_its_name(name, write):
    frame = ORDERS.rename(columns={"InvoiceNo": name})
    for log in (tallyrec.read(frame), tallyrec.read(write(frame.to_csv(index=False)))):
        assert (baskets(log), guests(log), log.source.columns["basket"]) == (KNOWN, GUESTS, name)
        assert (log.users.ids.tolist(), log.source.dropped) == (["ana", "bo"], {"guest": 2})


def test_the_basket_can_be_chosen_or_left_out():
    frame = ORDERS.rename(columns={"InvoiceNo": "beleg"})
    assert BASKET not in tallyrec.read(frame).events.columns
    assert baskets(tallyrec.read(frame, basket="beleg")) == KNOWN
    assert BASKET not in tallyrec.read(ORDERS, basket="none").events.columns
    model = make("hpf").fit(tallyrec.read(frame[:3], basket="beleg")).updated(frame)
    assert baskets(fitted(model).data) == KNOWN


@pytest.mark.parametrize("name", ["InvoiceNo", "session_id"])
def test_without_users_each_basket_is_one(name):
    log = tallyrec.read(ORDERS.drop(columns="customer").rename(columns={"InvoiceNo": name}).assign(price=2))
    assert set(counts(log)) == baskets(log) == KNOWN | GUESTS


def test_an_unknown_column_is_not_passed_over_as_the_user():
    with pytest.raises(tallyrec.DataError, match="which column is the user"):
        tallyrec.read(ORDERS.rename(columns={"customer": "kunde"}))


def test_a_blank_basket_is_no_fault(write):
    log = tallyrec.read(write("user,item,order_id\nana,tea,\nana,pot,7\n,mug,\n"))
    assert (log.n_pairs, log.guests, log.source.dropped) == (2, None, {"guest": 1})


@pytest.mark.parametrize("kind", ["hpf", "auto"])
@pytest.mark.parametrize("columns", [ORDERS.columns, ORDERS.columns[:3]], ids=["timed", "untimed"])
def test_updates_removals_and_files_keep_the_baskets(kind, columns, tmp_path):
    orders = ORDERS[columns]
    make(kind).fit(orders[:5]).updated(orders[5:]).updated(orders).save(tmp_path / "m.tally")
    model = tallyrec.load(tmp_path / "m.tally")
    data = fitted(model).data
    assert (baskets(data), guests(data), counts(data)) == (KNOWN, GUESTS, counts(tallyrec.read(orders)))

    model.without_users("bo").without_items("mug").updated(orders[5:]).save(tmp_path / "m.tally")
    data = fitted(tallyrec.load(tmp_path / "m.tally")).data
    assert (baskets(data), guests(data)) == ({row for row in KNOWN if row[0] != "o3"}, {("o4", "pot")})
    assert (data.recent.events if data.recent else data.rows).columns[BASKET].vocabulary.has("o3") is False


def test_an_export_without_baskets_still_overlaps_one_with_them():
    model = make("hpf").fit(ORDERS).updated(ORDERS.drop(columns="InvoiceNo"))
    assert counts(fitted(model).data) == counts(tallyrec.read(ORDERS))
