"""Column guessing on the exports that people bring."""

import pandas as pd
import pytest

import tallyrec
from tallyrec import DataError, Interactions
from tallyrec.io.lists import read_ids
from tallyrec.io.reading import read_history

DAY = "2024-01-05"
EPOCH = "1704412800"

# A header, a row, and the columns of the user, the item, the value and the time.
EXPORTS = {
    "RecBole": ("user_id:token,item_id:token,rating:float,timestamp:float", f"1,2,4,{EPOCH}", (1, 2, 3, 4)),
    "H&M": ("t_dat,customer_id,article_id,price", f"{DAY},a1,0663,0.05", (2, 3, None, 1)),
    "Amazon 2014": ("reviewerID,asin,overall,unixReviewTime", f"A1,B1,4.0,{EPOCH}", (1, 2, 3, 4)),
    "Amazon 2023": ("user_id,parent_asin,rating,timestamp,verified", f"A1,B1,4,{EPOCH}000,y", (1, 2, 3, 4)),
    "Amazon reviews": (
        "customer_id,review_id,product_id,product_parent,star_rating,helpful_votes,review_date",
        f"1,R1,B1,77,4,0,{DAY}",
        (1, 3, 5, 7),
    ),
    "Shopify": (
        "Name,Email,Paid at,Accepts Marketing,Created at,Lineitem quantity,Lineitem name,Lineitem price,"
        "Lineitem sku,Billing Name,Id",
        f"#1001,a@example.com,{DAY},yes,{DAY} 01:00:00 +0100,4,Tea,9.50,T1,Ana,55",
        (2, 9, 6, 5),
    ),
    "WooCommerce orders": (
        "Order Number,Order Date,Customer Note,Email (Billing),SKU,Item Name,Quantity (- Refund),Item Cost",
        f"7,{DAY},,a@example.com,T1,Tea,4,9",
        (4, 5, 7, 2),
    ),
    "WooCommerce lookup": (
        "order_item_id,order_id,product_id,variation_id,customer_id,date_created,product_qty",
        f"1,2,3,0,5,{DAY},4",
        (5, 3, 7, 6),
    ),
    "Magento": (
        "increment_id,customer_group_id,customer_email,created_at,sku,qty_ordered,qty_refunded",
        f"1,2,a@example.com,{DAY},T1,4,0",
        (3, 5, 6, 4),
    ),
    "GA4": (
        "event_date,event_timestamp,event_name,user_pseudo_id,items.item_list_id,items.item_id,items.quantity",
        f"20240105,{EPOCH}000000,purchase,1.2,L1,T1,4",
        (4, 6, 7, 2),
    ),
    "Segment": (
        "messageId,anonymousId,event,originalTimestamp,properties.product_id,properties.price",
        f"m1,a1,Product Viewed,{DAY}T00:00:00Z,T1,9",
        (2, 5, None, 4),
    ),
    "Amplitude": (
        "amplitude_id,device_id,event_type,client_event_time,event_properties.sku",
        f"1,d1,view,{DAY} 00:00:00,T1",
        (1, 5, None, 4),
    ),
    "Mixpanel": (
        "event,properties.time,properties.distinct_id,properties.$insert_id,properties.Product ID",
        f"view,{EPOCH},a1,x,T1",
        (3, 5, None, 2),
    ),
    "RetailRocket": (
        "timestamp,visitorid,event,itemid,transactionid",
        f"{EPOCH}000,1,view,2,",
        (2, 4, None, 1),
    ),
    "Instacart": (
        "order_id,user_id,order_number,order_dow,order_hour_of_day,days_since_prior_order,product_id,reordered",
        "1,2,3,4,5,6,7,1",
        (2, 7, None, None),
    ),
    "Last.fm 360K": ("user-mboxsha1,musicbrainz-artist-id,plays,country", "a1,m1,4,se", (1, 2, 3, None)),
    "Last.fm tags": ("userID,artistID,tagID,day,month,year", "2,52,13,1,4,2009", (1, 2, None, None)),
    "date parts": ("user,item,year,month,date,time", "2,52,2009,4,15,12:30", (1, 2, None, None)),
    "weekdays": ("user,item,day", "2,52,Monday", (1, 2, None, None)),
    "a whole date beside its month": ("user,item,day,month", f"2,52,{DAY},1", (1, 2, None, 3)),
    "facts about the user or item": (
        "user,item,birth_date,stock_quantity,average_rating,product_weight,watch_time",
        f"2,52,{DAY},3,4.5,200,35",
        (1, 2, None, None),
    ),
}


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
@pytest.mark.parametrize("export", EXPORTS)
def test_exports_are_read_without_options(write, export, form):
    header, row, numbers = EXPORTS[export]
    path = write(f"{header}\n{row}\n")
    if form == "frame":
        data = Interactions.from_frame(pd.read_csv(path))
    elif form == "parquet":
        pd.read_csv(path).to_parquet(path.with_suffix(".parquet"))
        data = tallyrec.read(path.with_suffix(".parquet"))
    else:
        data = tallyrec.read(path)
    roles = zip(("user", "item", "value", "time"), numbers, strict=True)
    expected = {role: header.split(",")[number - 1] for role, number in roles if number}
    assert {role: name for role, name in data.source.columns.items() if role != "basket"} == expected
    assert data.pairs.values.tolist() == [4 if "value" in expected else 1]
    assert (data.events and data.events.times.tolist()) == ([int(EPOCH)] if "time" in expected else None)


def test_a_column_found_by_its_words_is_said_to_be_assumed(write):
    data = tallyrec.read(write("Email,Lineitem sku\na@example.com,T1\n"))
    assert "'Email' is assumed to be the user; user= chooses another" in data.source.describe()


def test_a_description_is_the_item_if_nothing_else_can_be(write):
    data = tallyrec.read(write(f"Member_number,Date,itemDescription\n1808,{DAY},green tea\n"))
    assert data.items.ids.tolist() == ["green tea"]
    assert "'itemDescription' is assumed to be the item" in data.source.describe()
    assert tallyrec.read(write("user,itemDescription,thing\nana,green tea,T1\n")).items.ids.tolist() == ["T1"]


def test_visitors_who_have_not_logged_in(write):
    text = "userId,anonymousId,item\n,a1,tea\n"
    assert tallyrec.read(write(text)).users.ids.tolist() == ["a1"]
    log = tallyrec.read(write(text + "7,a2,tea\n"))
    assert (log.users.ids.tolist(), log.source.dropped) == (["7"], {"guest": 1})
    assert "'anonymousId' could be the user" in log.source.describe()


def test_columns_that_fit_alike(write):
    with pytest.raises(DataError, match="any of 'source_user_id', 'target_user_id' could be the user"):
        tallyrec.read(write("source_user_id,target_user_id,item\n1,2,3\n"))
    data = tallyrec.read(write(f"user,item,client_time,server_time\n1,2,{DAY},{DAY}\n"))
    assert "'client_time' is assumed to be the time" in data.source.describe()


def test_an_order_is_the_user_where_no_other_column_can_be(write):
    log = tallyrec.read(write("order_id,product_id,add_to_cart_order,reordered\n2,33120,1,1\n2,9327,2,1\n"))
    assert log.users.ids.tolist() == ["2"] and "each basket is one" in log.source.describe()


def test_without_a_header_the_order_is_said_to_be_assumed(write):
    path = write("B00001,A1XYZ,5.0,1400000000\nB00002,A1XYZ,4.0,1400000001\n")
    assert "order of the columns is assumed" in tallyrec.read(path).source.describe()
    assert "assumed" not in tallyrec.read(path, user=2, item=1).source.describe()


@pytest.mark.parametrize(
    "row",
    ["{user},{day},{item}", "{day},{user},{item}", "{user},{item},{day}", "{user},{day} 00:00,{item},1"],
)
@pytest.mark.parametrize("ids", [("ana", "bo", "cups", "tea"), ("1", "2", "17", "18")])
def test_without_a_header_dates_are_no_ids(write, row, ids):
    lines = [row.format(user=ids[at], item=ids[2 + at], day=f"2024-01-0{5 + at}") for at in (0, 1)]
    path = write("\n".join(lines))
    data = tallyrec.read(path)
    assert (*data.users.ids, *data.items.ids) == ids
    assert data.events.times.tolist() == [int(EPOCH), int(EPOCH) + 86_400]
    assert tallyrec.read(path, time="none").items == data.items


def test_one_word_that_could_name_a_column_is_no_header(write):
    assert tallyrec.read(write("ana,overall\nbo,shirt\n")).items.ids.tolist() == ["overall", "shirt"]


def test_codes_that_could_be_dates_stay_items(write):
    assert tallyrec.read(write("ana,10-11-12,3\nbo,10-11-13,2\n")).items.ids.tolist() == [
        "10-11-12",
        "10-11-13",
    ]


@pytest.mark.parametrize("first", ["user", "", "who"])
def test_a_wide_sheet_is_named(write, first):
    with pytest.raises(DataError, match=r"wide sheet.* a row for each pair"):
        tallyrec.read(write(f"{first},tea,cups,pots\nana,1,0,2\nbo,0,3,1\n"))


def test_a_known_id_is_not_lost_as_the_header_of_a_list(write):
    path = write("Book\n11\n")
    assert read_ids(path) == ["11"]
    assert read_ids(path, is_id={"11"}.__contains__) == ["11"]
    assert read_ids(path, is_id={"Book"}.__contains__) == ["Book", "11"]
    assert read_history(path, is_id={"Book"}.__contains__).items.ids.tolist() == ["11", "Book"]


@pytest.mark.parametrize("header", ["user,10,11,12", "customer_id,10,11"])
def test_a_wide_sheet_of_numbered_items_is_named(write, header):
    counts = ",1" * header.count(",")
    with pytest.raises(DataError, match="wide sheet"):
        tallyrec.read(write(f"{header}\nana{counts}\nbo{counts}\n"))


def test_a_user_called_guest_or_user_starts_no_wide_sheet(write):
    assert tallyrec.read(write("user,10,1\nana,10,2\nana,11,1\n")).users.ids.tolist() == ["ana", "user"]
    assert tallyrec.read(write("user,10,1\nana,10,2\n"), user=1, item=2).n_users == 2


def test_a_wide_sheet_that_sells_a_book_is_refused(write):
    assert tallyrec.read(write("user,book,price\nana,0,5\nana,1,3\n")).n_pairs == 2
    with pytest.raises(DataError, match="wide sheet"):
        tallyrec.read(write("user,book,tea,cups\nana,1,0,2\nbo,0,3,1\n"))


@pytest.mark.parametrize("time", [EPOCH, "20240105"])
def test_without_a_header_ids_that_look_like_times_are_refused(write, time):
    path = write(f"1,{time},17\n2,{time},18\n")
    assert tallyrec.read(path, time=2).items.ids.tolist() == ["17", "18"]
    tallyrec.read(path, item=2)
    tallyrec.read(write(f"1,{time},5,{EPOCH}\n", "isbn.csv"))
    with pytest.raises(DataError, match="time=2 or item=2"):
        tallyrec.read(path)


def test_the_column_numbers_that_pandas_writes_are_no_pair(write):
    named = tallyrec.read(write(pd.DataFrame([["ana", "tea", 1], ["bo", "tea", 2]]).to_csv(index=False)))
    assert named.users.ids.tolist() == ["ana", "bo"]
    assert tallyrec.read(write("0,1,2\n0,2,1\n1,1,5\n")).to_scipy().sum() == 8


def test_an_email_is_taken_in_place_of_a_name(write):
    data = tallyrec.read(write("buyer-email,buyer-name,sku\nana@example.com,Ana,T1\n"))
    assert "'buyer-email' is assumed to be the user" in data.source.describe()


def test_a_person_is_preferred_to_a_session(write):
    data = tallyrec.read(write(f"created,contentId,personId,sessionId\n{DAY},1,2,3\n"))
    assert data.source.columns == {
        "user": "personId",
        "item": "contentId",
        "time": "created",
        "basket": "sessionId",
    }
