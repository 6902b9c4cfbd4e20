"""Exports whose returns, statuses and blanks are written in less usual ways."""

import numpy as np
import pandas as pd
import pytest
from support.counts import counts

import tallyrec
from tallyrec import DataError

CASES = {
    "lines without their order's user and time": (
        "Name,Email,Created at,Lineitem name / #1,a@x.com,2024-01-01,x / #1,,,y / #2,,2024-01-02,z / #2,,,x",
        {("a@x.com", "x"): 1, ("a@x.com", "y"): 1},
    ),
    "a status on an order's first line": (
        "Name,Email,Financial Status,Lineitem sku / #1,a,refunded,x / #1,a,,y / #2,b,paid,x",
        {("b", "x"): 1},
    ),
    "another order on the same day": (
        "order_id,customer,sku,order_status,date / 1,a,x,cancelled,2024-01-01 / 2,a,y,,2024-01-01",
        {("a", "y"): 1},
    ),
    "an invoice's due date": (
        "customer,sku,quantity,due_date,status / a,x,2,2024-01-01,Voided / b,x,1,2024-01-01,paid",
        {("b", "x"): 1},
    ),
    "loans with dates": (
        "member_id,book_id,checkout_date,returned_at / a,x,2024-01-01,2024-01-10 / b,x,2024-02-01,",
        {("a", "x"): 1, ("b", "x"): 1},
    ),
    "loans with statuses": (
        "member,book,status / a,x,returned / b,x,overdue / c,x,cancelled",
        {("a", "x"): 1, ("b", "x"): 1},
    ),
    "loans with types": (
        "member,book,action / a,x,issue / a,x,return / b,x,issue",
        {("a", "x"): 1, ("b", "x"): 1},
    ),
    "a refund among unknown types": (
        "customer,sku,transaction_type / a,x,POS / a,x,Refund / b,x,POS / c,y,Online",
        {("b", "x"): 1, ("c", "y"): 1},
    ),
    "a refund far down": (
        "customer,sku,type" + " / b,x,Payment" * 250 + " / a,x,Payment / a,x,Refund",
        {("b", "x"): 250},
    ),
    "a refunded checkout": ("user,item,event / a,x,checkout / a,x,refund / b,x,checkout", {("b", "x"): 1}),
    "a rejected return": ("user,item,event / a,x,purchase / a,x,return_rejected", {("a", "x"): 2}),
    "statuses with reasons": (
        "customer,sku,status / a,x,Cancelled - no stock / b,x,Refunded in full / c,x,Refunded in part",
        {("c", "x"): 1},
    ),
    "quantities refunded": (
        "customer,sku,qty,qty_refunded / a,x,2,2 / b,x,2,0 / c,x,1,",
        {("b", "x"): 2, ("c", "x"): 1},
    ),
    "quantities returned": ("customer,sku,qty,returned / a,x,5,1 / a,y,3,3", {("a", "x"): 5}),
    "negative amounts": ("customer,product,amount / a,x,20.00 / a,x,-$20.00 / b,x,10.00", {("b", "x"): 1}),
    "a refunded order with its credit note": (
        "customer,sku,quantity,status,date / a,x,1,completed,2024-01-01 / a,x,2,refunded,2024-01-05 / "
        "a,x,-2,refunded,2024-01-06",
        {("a", "x"): 1},
    ),
    "a number of items": ("customer,product,items / a,x,2 / b,y,3", {("a", "x"): 1, ("b", "y"): 1}),
    "a parcel's weight": (
        "customer,sku,price,weight / a,ebook,5,0 / b,pot,20,1.5",
        {("a", "ebook"): 1, ("b", "pot"): 1},
    ),
    "a product's mean rating": (
        "customer,product,rating / a,x,2.1 / b,x,2.1 / b,y,4.6",
        {("a", "x"): 1, ("b", "x"): 1, ("b", "y"): 1},
    ),
    "views without a quantity": (
        "user,item,event,quantity / a,x,view, / b,x,purchase,2",
        {("a", "x"): 1, ("b", "x"): 2},
    ),
}


def lines(text):
    return text.replace(" / ", "\n") + "\n"


@pytest.mark.parametrize("case", CASES)
def test_the_export_is_read_as_its_shop_means_it(case, write):
    text, expected = CASES[case]
    assert counts(tallyrec.read(write(lines(text)))) == expected


def test_a_grouped_report_is_not_taken_for_guests(write):
    with pytest.raises(DataError, match="names each user once"):
        tallyrec.read(write(lines("Customer,Item / Ana,Tea / ,Pot / ,Cup / Bo,Tea / ,Mug")))


def test_a_flag_that_undoes_most_rows_is_refused(write):
    path = write(lines("member,title,returned" + "".join(f" / m{n},x,{n > 2}" for n in range(40))))
    with pytest.raises(DataError, match=r"marks 92% .* event='none'"):
        tallyrec.read(path)
    assert tallyrec.read(path, event="none").n_pairs == 40


def test_the_matrix_of_a_rated_log_holds_its_ratings():
    log = tallyrec.read(pd.DataFrame({"user": "a", "item": list("wxyz"), "rating": [0, -1, None, 4]}))
    np.testing.assert_array_equal(log.to_scipy().data, [0, -1, np.nan, 4])


def test_variants_match_a_log_of_titles_with_their_options(write):
    items = (
        "Handle,Title,Option1 Value,Variant Price / tea,Green Tea,Small,4 / tea,,Large,7 / "
        "pot,Pot,Default Title,20"
    )
    log = pd.DataFrame({"user": "a", "item": ["Green Tea - Large", "Green Tea - Small", "Pot"]})
    table = tallyrec.read(log).with_item_features(write(lines(items))).item_table
    assert table.features.columns["Variant Price"].cells[table.feature_rows].tolist() == [7, 4, 20]
