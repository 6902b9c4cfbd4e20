"""A return cancels its purchase, however the export writes it."""

import io

import pandas as pd
import pytest
from scipy.sparse import coo_array
from support.counts import counts

import tallyrec
from tallyrec.errors import DataError
from tallyrec.query.fitted import fitted

KEPT = {("bo", "y"): 1}


@pytest.fixture(params=["in bulk", "frame", "parquet", "folder"])
def read(request, write, tmp_path, monkeypatch):
    """Read lines that are parted by " / " from each kind of source."""

    def from_lines(lines, **options):
        header, *rows = lines.split(" / ")
        text = "\n".join([header, *rows, ""])
        if request.param == "folder":
            for number, row in enumerate(rows):
                write(f"{header}\n{row}\n", f"parts/{number}.csv")
            return tallyrec.read(tmp_path / "parts", **options)
        if request.param == "frame":
            return tallyrec.read(pd.read_csv(io.StringIO(text)), **options)
        if request.param == "parquet":
            pd.read_csv(io.StringIO(text)).to_parquet(tmp_path / "log.parquet")
            return tallyrec.read(tmp_path / "log.parquet", **options)
        monkeypatch.setattr("tallyrec.io.sources.delimited.BULK_BYTES", 0)
        return tallyrec.read(write(text), **options)

    return from_lines


@pytest.mark.parametrize(
    ("rows", "left"),
    [
        ("ana,x,5 / ana,x,-5", 0),
        ("ana,x,-5 / ana,x,5", 0),
        ("ana,x,5 / ana,x,-2", 3),
        ("ana,x,-1", 0),
        ("ana,x,2 / ana,x,-7", 0),
        ("ana,x,5 / ana,x,(5)", 0),
        ("ana,x,5 / ana,x,4-", 1),
    ],
)
def test_a_negative_quantity_takes_back_what_was_bought(read, rows, left):
    log = read(f"user,item,quantity / bo,y,1 / {rows}")
    assert counts(log) == KEPT | ({("ana", "x"): left} if left else {})
    assert (log.n_users, log.n_items) == (1 + bool(left), 1 + bool(left))
    assert log.source.rows == rows.count("/") + 2


@pytest.mark.parametrize(
    ("rows", "left"),
    [
        ([(-5, 9), (5, 1)], []),
        ([(2, 1), (-2, 3), (1, 5)], [(1, 5)]),
        ([(-2, 1), (3, 5)], [(3, 5)]),
        ([(2, 1), (2, 3), (-3, 5)], [(1, 1)]),
        ([(-2, 4), (2, 4)], []),
    ],
)
def test_a_return_cancels_only_what_was_bought_by_then(read, rows, left):
    lines = " / ".join(f"ana,x,{quantity},2024-01-0{day}" for quantity, day in rows)
    log = read(f"user,item,quantity,date / bo,y,1,2024-01-01 / {lines}")
    events = log.events.where(log.users.ids[log.events.users] == "ana")
    days = pd.to_datetime(events.times, unit="s").day
    assert list(zip(events.values.tolist(), days, strict=True)) == left


@pytest.mark.parametrize(
    ("types", "plain", "weighted"),
    [
        ("purchase refund", 0, 0),
        ("view purchase Refund", 1, 1),
        ("view refund", 1, 1),
        ("add_to_cart purchase remove_from_cart", 1, 5),
        ("purchase remove_from_cart", 1, 5),
        ("like unlike", 0, 0),
        ("dislike", 0, 0),
    ],
)
@pytest.mark.parametrize("weights", [None, {"view": 1, "add_to_cart": 2, "like": 3, "purchase": 5}])
def test_a_type_undoes_only_its_own_action(read, types, plain, weighted, weights):
    lines = " / ".join(f"ana,x,{name}" for name in types.split())
    left = weighted if weights else plain
    log = read(f"user,item,event_type / bo,y,view / {lines}", weights=weights)
    assert counts(log) == KEPT | ({("ana", "x"): left} if left else {})


@pytest.mark.parametrize("quantity", [2, -2])
@pytest.mark.parametrize("column", ["event", "Transaction Type"])
def test_a_refund_takes_back_its_quantity_whatever_the_sign(read, column, quantity):
    log = read(f"user,item,quantity,{column} / ana,x,3,Sale / ana,x,{quantity},Refund")
    assert counts(log) == {("ana", "x"): 1}


@pytest.mark.parametrize(
    ("column", "standing", "void"),
    [
        ("status", "completed", "cancelled"),
        ("Financial Status", "partially_refunded", "refunded"),
        ("order_status", "wc-processing", "wc-failed"),
        ("returned", "False", "True"),
        ("Cancelled at", "", "2024-02-03 10:00:00"),
    ],
)
def test_a_cancelled_order_is_no_purchase_and_leaves_other_orders_alone(read, column, standing, void):
    log = read(f"user,item,{column} / bo,y,{standing} / bo,y,{void} / ana,x,{void}")
    assert counts(log) == KEPT
    assert (log.source.rows, log.source.dropped) == (3, {"returned or cancelled": 2})


@pytest.mark.parametrize("first_line", ["refunded,", "paid,2024-01-05"])
def test_the_status_on_an_orders_first_line_holds_for_all_its_lines(write, first_line):
    rows = [
        "Name,Email,Created at,Lineitem sku,Financial Status,Cancelled at",
        f"#1,bo,2024-01-01 10:00,x,{first_line}",
        "#1,bo,2024-01-01 10:00,z,,",
        "#2,bo,2024-01-01 10:00,y,paid,",
        "#2,bo,2024-01-01 10:00,w,,",
    ]
    assert counts(tallyrec.read(write("\n".join(rows)))) == KEPT | {("bo", "w"): 1}


@pytest.mark.parametrize(
    ("done", "undone"),
    [
        ("Product Added", "Product Removed"),
        ("Order Completed", "Order Refunded"),
        ("product_added_to_cart", "product_removed_from_cart"),
        ("woocommerce_add_to_cart", "woocommerce_cart_item_removed"),
        ("add_to_wishlist", "remove_from_wishlist"),
        ("favorite", "unfavorite"),
        ("subscribe", "unsubscribe"),
    ],
)
def test_the_names_that_shops_and_trackers_give_their_events(done, undone):
    frame = pd.DataFrame({"user": "bo", "item": ["y", "x", "x"], "event_name": [done, done, undone]})
    assert counts(tallyrec.read(frame)) == KEPT


def test_a_flag_may_mark_the_returns(read):
    assert counts(read("user,item,quantity,is_return / bo,y,3,0 / bo,y,2,1")) == KEPT


def test_a_return_is_no_purchase_when_rows_are_counted(read):
    assert counts(read("user,item,quantity / bo,y,3 / ana,x,2 / ana,x,-2", value="none")) == KEPT


@pytest.mark.parametrize(
    "lines",
    [
        "user,item,event / bo,y,borrow / bo,y,return",
        "user,item,status,due_date / bo,y,returned,soon",
        "user,item,product_type / bo,y,return",
        "user,item,subscription_status / bo,y,cancelled",
    ],
)
def test_what_only_sounds_like_a_return_cancels_nothing(read, lines):
    assert counts(read(lines)) == KEPT


def test_options_overrule_what_a_type_or_a_status_says(write):
    path = write("user,item,event,status\nbo,y,purchase,paid\nbo,y,refund,paid\n")
    assert counts(tallyrec.read(path, weights={"purchase": 1, "refund": 0})) == KEPT
    assert counts(tallyrec.read(path, weights={"purchase": 1, "refund": 2})) == {("bo", "y"): 3}
    assert counts(tallyrec.read(write("user,item,status\nbo,y,cancelled\n"), event="none")) == KEPT


def test_a_negative_rating_is_no_return(read):
    log = read("user,item,rating / ana,x,-1 / ana,y,0 / ana,z, / bo,y,1")
    assert (log.n_pairs, log.returned, log.source.dropped) == (4, None, {})


def test_a_matrix_agrees():
    log = tallyrec.Interactions.from_matrix(coo_array(([5, -2, -1], ([0, 0, 1], [0, 0, 1]))))
    assert log.to_scipy().toarray().tolist() == [[3, 0], [0, 0]]


def test_an_edge_of_negative_weight_is_refused(write):
    with pytest.raises(DataError, match="'-1' is negative"):
        tallyrec.read(write("source,target,weight\nana,bo,1\nbo,cy,-1\n"), edges=True)


@pytest.mark.parametrize(
    ("header", "bought", "later"),
    [
        ("quantity", "2", ["ana,x,2024-01-09,-2"]),
        ("quantity", "2", ["ana,x,2024-01-02,2", "ana,x,2024-01-09,-2"]),
        ("event", "purchase", ["ana,x,2024-01-09,refund"]),
        ("status", "paid", ["ana,x,2024-01-02,refunded"]),
    ],
)
def test_a_later_export_cancels_a_purchase_once(write, header, bought, later):
    def export(*rows):
        return write("\n".join([f"user,item,date,{header}", *rows, ""]))

    others = [f"{row},2024-01-01,{bought}" for row in ("ana,x", "bo,x", "bo,y")]
    model = tallyrec.FastHNBF(n_factors=2, max_epochs=2).fit(export(*others, f"ana,x,2024-01-02,{bought}"))
    for _ in range(2):
        model = model.updated(export(*later))
        held = counts(fitted(model).data)
        assert held["ana", "x"] == held["bo", "x"]
