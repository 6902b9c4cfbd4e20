"""Exports as shops, analytics tools and public data sets lay them out: read rightly, or refused by cause."""

import pandas as pd
import pytest
from support.counts import counts

from tallyrec import DataError, read
from tallyrec.io.reading import read_history

DAY = "2024-01-05"
EPOCH = "1704412800"
GOODREADS = (
    "Book Id,Title,Author,Author l-f,Additional Authors,ISBN,ISBN13,My Rating,Average Rating,Publisher,"
    f'Date Read,Date Added,Read Count\n77,Emma,Jane Austen,"Austen, Jane",,014,978,4,4.05,Penguin,,{DAY},1'
)

# Each file, and its columns for the user, the item, the value and the time.
READ = {
    "Shopify without SKUs": (
        "Name,Email,Financial Status,Total,Created at,Lineitem quantity,Lineitem name,Lineitem sku,"
        f"Device ID\n#1,a@example.com,paid,9,{DAY},4,Tea,,7",
        ("Email", "Lineitem name", "Lineitem quantity", "Created at"),
    ),
    "Shopify with few SKUs": (
        "Email,Lineitem name,Lineitem sku\na@example.com,Tea,\nb@example.com,Pot,\nb@example.com,Cup,C1",
        ("Email", "Lineitem name", None, None),
    ),
    "Shopify sales": (
        f"Day,Customer email,Product title,Product variant SKU,Net items sold\n{DAY},a@example.com,Tea,T1,4",
        ("Customer email", "Product title", "Net items sold", "Day"),
    ),
    "WooCommerce with line numbers": (
        "Order Number,Order Date,Email (Billing),SKU,Item #,Item Name,Quantity (- Refund)\n"
        f"7,{DAY},a@example.com,T1,1,Tea,4\n7,{DAY},a@example.com,P1,2,Pot,1",
        ("Email (Billing)", "SKU", "Quantity (- Refund)", "Order Date"),
    ),
    "WooCommerce with line numbers and no SKUs": (
        "Order Number,Email (Billing),SKU,Item #,Item Name\n7,a@example.com,,1,Tea\n7,a@example.com,,2,Pot",
        ("Email (Billing)", "Item Name", None, None),
    ),
    "Magento order items": (
        "item_id,order_id,customer_id,created_at,product_id,weight,sku,name,qty_ordered,qty_refunded\n"
        f"51,1,3,{DAY},17,0.5,T1,Tea,4.0000,0\n52,1,3,{DAY},9,2,P1,Pot,1.0000,0",
        ("customer_id", "product_id", "qty_ordered", "created_at"),
    ),
    "Square": (
        "Date,Time,Time Zone,Category,Item,Qty,SKU,Gross Sales,Transaction ID,Device Name,Customer ID,"
        f"Customer Name,Unit,Count\n{DAY},10:00:00,London,Drinks,Tea,4.0,T1,$9,x,Till,C1,Ana,ea,1",
        ("Customer ID", "Item", "Qty", "Date"),
    ),
    "Amazon seller": (
        "order-id,order-item-id,purchase-date,buyer-email,buyer-name,sku,product-name,quantity-purchased\n"
        f"1,2,{DAY},a@example.com,Ana,T1,Tea,4",
        ("buyer-email", "sku", "quantity-purchased", "purchase-date"),
    ),
    "Amazon food reviews": (
        f"Id,ProductId,UserId,ProfileName,HelpfulnessNumerator,Score,Time,Text\n1,B1,A1,Ana,1,4,{EPOCH},Good",
        ("UserId", "ProductId", "Score", "Time"),
    ),
    "GA4 with few logins": (
        "user_id,user_pseudo_id,ga_session_id,item_id,value,currency\n,1.1,5,T1,9,USD\n,1.2,6,T1,9,USD\n7,1.3,7,T1,9,USD",
        ("user_pseudo_id", "item_id", None, None),
    ),
    "a visitor and a session": ("session_id,anonymous_id,sku\n1,a1,T1", ("anonymous_id", "sku", None, None)),
    "Segment warehouse": (
        f"id,received_at,timestamp,user_id,anonymous_id,product_id,sku,quantity,value\n1,{DAY},{DAY},7,a,17,T1,4,36",
        ("user_id", "product_id", "quantity", "timestamp"),
    ),
    "REES46": (
        "event_time,event_type,product_id,category_id,category_code,brand,price,user_id,user_session\n"
        f"{DAY} 00:00:00 UTC,view,17,2053013555631882655,,acme,35.79,541312140,72d76fde",
        ("user_id", "product_id", None, "event_time"),
    ),
    "Personalize": (
        f"USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\n1,2,{EPOCH},click,",
        ("USER_ID", "ITEM_ID", None, "TIMESTAMP"),
    ),
    "Magento reviews": (
        "sku,rating_code,rating_value,reviewer\nT1,Quality,4,ana",
        ("reviewer", "sku", "rating_value", None),
    ),
    "schema.org reviews": (
        "user,sku,reviewRating.ratingValue,reviewRating.bestRating\nana,T1,4,5",
        ("user", "sku", "reviewRating.ratingValue", None),
    ),
    "Book-Crossing": ("User-ID,ISBN,Book-Rating\n1,034545104X,4", ("User-ID", "ISBN", "Book-Rating", None)),
    "readers and authors": (
        "Email,Book Id,Author\na@example.com,7,Jane Austen",
        ("Email", "Book Id", None, None),
    ),
    "thumbs": ("user,item,liked\nana,tea,1", ("user", "item", "liked", None)),
    "a model's scores": ("user,item,score\nana,tea,0.37", ("user", "item", None, None)),
    "blank ratings and times": ("user,item,rating,date\nana,tea,,", ("user", "item", None, None)),
    "a stock level": ("user,product_name,stock\nana,Tea,12", ("user", "product_name", None, None)),
    "a review's text": ("user,title,content\nana,Emma,Good", ("user", "title", None, None)),
}


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize("export", READ)
def test_exports_are_read_with_no_option(export, as_frame, write):
    text, names = READ[export]
    path = write(text)
    columns = read(pd.read_csv(path) if as_frame else path).source.columns
    assert tuple(map(columns.get, ("user", "item", "value", "time"))) == names


REFUSED = {
    "Goodreads": (GOODREADS, "which column is the user.*one person's own export"),
    "Goodreads in short": (
        "Book Id,Title,Author,My Rating\n1,Emma,Jane Austen,4",
        "which column is the user",
    ),
    "Letterboxd": (f"Date,Name,Year,Letterboxd URI,Rating\n{DAY},Up,2009,x,4", "one person's own export"),
    "Last.fm": (f"uts,artist,album,track\n{EPOCH},Muse,Drones,Mercy", "'artist', 'album', 'track'"),
    "Amazon orders": (f"Order ID,Order Date,ASIN,Seller,Carrier\n1,{DAY},B1,S,C", "takes each order for one"),
    "a director": ("Title,Director,Rating\nUp,Docter,4", "which column is the user"),
    "a price": ("user,price\nana,3", "which column is the item"),
    "two quantities": ("user,item,product_qty,line_qty\na,x,1,2", "any of 'product_qty', 'line_qty'"),
    "items between bars": ("user,items\nana,tea|pot\nbo,cup", "holds lists"),
    "items between commas": ('user,products\nana,"tea, pot"\nana,"cup, pot"', "holds lists"),
    "a saved Python list": ("user,item\nana,\"['tea', 'pot']\"\nana,['tea']", "holds lists"),
    "items after a tab": ("0\t10 11 12\n1\t11 13", "holds lists"),
    "numbered items": ("user,item1,item2\nana,tea,pot", "list of one user's items"),
    "lists of one length": ("0 10 11 12\n1 11 13 14", "list of one user's items"),
    "short lists": ("0 10 11\n1 11\n2 10 12", "list of one user's items"),
    "a category": ("1,2268318,2520377\n1,2333346,2520771", "count cannot be told"),
    "a small category": (f"1,22,17,pv,{EPOCH}", "count cannot be told"),
    "prices": ("".join(f"u{n},i{n % 8},{n % 8}.99\n" for n in range(40)), "count cannot be told"),
    "dates as numbers": ("ana,tea,20240105", "time=3 or value=3"),
}


@pytest.mark.parametrize("export", REFUSED)
def test_exports_are_refused_with_the_cause(export, write):
    text, cause = REFUSED[export]
    with pytest.raises(DataError, match=cause):
        read(write(text))


def test_taobaos_category_is_no_count(write):
    data = read(write("1,2268318,2520377,pv,1511544070\n1,2333346,2520771,buy,1511561733\n"))
    assert counts(data) == {("1", "2268318"): 1, ("1", "2333346"): 1}
    assert data.events.times.tolist() == [1511544070, 1511561733]


@pytest.mark.parametrize("row", ["ana,tea,view,{}", "ana,view,tea,{}"])
def test_without_a_header_event_types_are_neither_items_nor_counts(row, write):
    assert counts(read(write(row.format(EPOCH)))) == {("ana", "tea"): 1}


def test_one_readers_export_is_a_history(write):
    assert list(counts(read_history(write(GOODREADS)))) == [("new", "77")]


def test_authors_of_papers_are_said_to_be_assumed(write):
    assert "'author' is assumed to be the user" in read(write("author,paper\nana,1\n")).source.describe()


def test_a_count_that_starts_late_is_not_taken_for_blank(write):
    with pytest.raises(DataError, match="count is missing"):
        read(write("user,item,plays\n" + "ana,tea,\n" * 300 + "ana,pot,2\n"))


def test_one_bad_cell_does_not_hide_a_guessed_count(write):
    with pytest.raises(DataError, match="'two' is not a finite count"):
        read(write("user,item,product_qty\nana,tea,2\nana,pot,two\nbo,tea,1\n"))


@pytest.mark.parametrize(
    "text",
    [
        "0 10 11 12\n1 11 13\n",
        "0 10 11 12 \n\n1 11 13 \n2\n",
        "0: 10 11 12\n1: 11 13\n",
        "0,10,11,12\n1,11,13,\n",
        "user,items\n0,10,11,12\n1,11,13\n",
        "ana,tea,pot,green cup\nbo,tea\n",
        "tea,pot,cup,mug\npot,tea\ntea,cup,mug\n",
    ],
)
def test_a_user_and_all_their_items_on_each_line_are_named(text, write):
    with pytest.raises(DataError, match="list of one user's items"):
        read(write(text))


@pytest.mark.parametrize("row", ["ana,tea,{}", "541312140,1004856,{}", "ana,tea,{},purchase"])
def test_without_a_header_an_ordinary_count_is_read(row, write):
    count = 3 if "purchase" in row else 215_000
    assert list(counts(read(write(row.format(count)))).values()) == [count]


def test_a_guessed_time_that_many_rows_lack_is_ignored(write):
    assert read(write(f"user,item,date_added\nana,tea,{DAY}\nana,pot,{DAY}\nbo,tea,\n")).events is None


@pytest.mark.usefixtures("both_ways")
@pytest.mark.parametrize("header", ["user,item\n", ""])
@pytest.mark.parametrize(
    "extra",
    ["User ID,Item ID", "customer_id,SKU", "Email,Lineitem name", "-,-", ":-:,--", "====,====", "___"],
)
def test_respelled_headers_and_ruled_lines_are_dropped(header, extra, write):
    expected = {("ana", "tea"): 1, ("bo", "tea"): 1}
    assert counts(read(write(f"{header}ana,tea\n{extra}\nbo,tea\n"))) == expected
    assert counts(read(write(f"{header}{extra}\nana,tea\nbo,tea\n{extra}\n"))) == expected


def test_a_ruled_line_beside_counts_and_in_a_frame(write):
    path = write("user,item,count\n-,-,-\nana,tea,2\nUser ID,Item ID,Qty\n")
    assert counts(read(path)) == counts(read(pd.read_csv(path))) == {("ana", "tea"): 2}


def test_a_customer_called_customer_may_buy_a_book(write):
    assert read(write("user,item\nCustomer,Book\nCustomer,tea\n")).n_pairs == 2
    assert read(write("user,item,count\nCustomer,Book,1\nana,tea,1\n")).n_pairs == 2


def test_a_respelled_header_in_another_order_is_refused(write):
    with pytest.raises(DataError, match="swapped"):
        read(write("user,item\nana,tea\nProduct ID,Customer ID\npot,bo\n"))
