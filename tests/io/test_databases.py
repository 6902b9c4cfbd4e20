"""Reading from databases, and writing results to them."""

import logging
import sqlite3
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import psycopg
import pytest
from support.postgres import PASSWORD

import tallyrec
from tallyrec import DatabaseError, DataError, SettingsError, Table, write_table

CSV = """customer,sku,quantity,created_at
7,tea,2,2024-01-01 10:00:00
7,pot,1,2024-01-02 10:00:00
8,tea,1,2024-01-03 10:00:00
8,50% o'ff,3,2024-01-04 10:00:00
,tea,1,2024-01-05 10:00:00
"""
ORDERS = """
CREATE TABLE orders (customer BIGINT, sku TEXT, quantity NUMERIC(8, 3), created_at TIMESTAMP);
INSERT INTO orders VALUES (7, 'tea', 2, '2024-01-01 10:00:00'), (7, 'pot', 1, '2024-01-02 10:00:00'),
    (8, 'tea', 1, '2024-01-03 10:00:00'), (8, '50% o''ff', 3, '2024-01-04 10:00:00'),
    (NULL, 'tea', 1, '2024-01-05 10:00:00');
"""
ITEMS = """
CREATE TABLE "Our ""items"" 5%" (sku TEXT, title TEXT, stock INTEGER);
INSERT INTO "Our ""items"" 5%" VALUES ('tea', 'Green tea', 3), ('pot', 'Pot', NULL);
"""
ODD_NAME = 'Our "items" 5%'
LISTS = Table(
    {
        "user": np.array([7, 8]),
        "item": np.array(["'); DROP TABLE orders; --", 'a"\\\tb\n%s :x é']),
        "rank": np.array([1, 1]),
        "score": np.array([0.1, np.nan], np.float32),
        "cold_start": np.array([True, False]),
    }
)
ROWS = [(7, LISTS["item"][0], 1, 0.1, True), (8, LISTS["item"][1], 1, None, False)]


class Database:
    def __init__(self, kind, address):
        self.kind, self.address = kind, address

    def run(self, sql):
        """The rows of a SELECT, from a connection of its own."""
        connect = {"sqlite": sqlite3.connect, "duckdb": duckdb.connect, "postgresql": psycopg.connect}
        with closing(connect[self.kind](self.address)) as connection:
            if sql.startswith("SELECT"):
                return connection.execute(sql).fetchall()
            (connection.executescript if self.kind == "sqlite" else connection.execute)(sql)
            return connection.commit()


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request, tmp_path):
    kind = request.param
    address = request.getfixturevalue("postgres_url") if kind == "postgresql" else str(tmp_path / "shop.data")
    found = Database(kind, address)
    found.run(ORDERS)
    return found


@pytest.fixture
def server(postgres_url):
    found = Database("postgresql", postgres_url)
    found.run(ORDERS)
    return found


def test_a_log_is_the_same_as_from_a_file(database, tmp_path):
    (tmp_path / "orders.csv").write_text(CSV)
    expected, address = tallyrec.read(tmp_path / "orders.csv").to_table(), database.address
    query = "SELECT * FROM orders WHERE sku LIKE '%' AND sku <> ':x' ORDER BY created_at; "
    logs = [
        tallyrec.read(address),
        tallyrec.read(address, table="ORDERS"),
        tallyrec.read(address, query=query),
        tallyrec.read(f"{address}?query={query}"),
        tallyrec.scan(address, table="orders").read(),
        tallyrec.read(address if "://" in address else f"{database.kind}:///{address}"),
    ]
    assert all(
        log.to_table().to_pandas().astype(str).equals(expected.to_pandas().astype(str)) for log in logs
    )


def test_catalogues_names_and_histories_come_from_a_database(database):
    database.run(ITEMS)
    items = f"{database.address}?table={ODD_NAME}"
    log = tallyrec.read(database.address, table="orders", names=items)
    features = tallyrec.FeatureTable(database.address, table=ODD_NAME)
    model = tallyrec.HPF(n_factors=2).fit(log, item_features=features)
    assert model.recommend(7, keep_seen=True, where={"stock": "1.."})["name"].tolist() == ["Green tea"]
    assert set(
        model.recommend_for(f"{database.address}?query=SELECT sku FROM orders WHERE customer = 8")["item"]
    ) == {"pot"}


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({}, "has the tables .*'orders'"),
        ({"table": "order"}, "has no table 'order'. It has"),
        ({"table": "orders; DROP TABLE orders"}, "has no table"),
        ({"query": "SELECT nothing FROM orders"}, "Cannot read"),
        ({"query": "DELETE FROM orders"}, "Cannot read"),
        ({"query": "SELECT * FROM orders WHERE 1 = 0"}, "holds no interactions"),
        ({"query": "SELECT customer, sku, 'x' AS quantity FROM orders"}, "row 1, column 'quantity'"),
        ({"table": "orders", "query": "SELECT 1"}, "and no more"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(database, options, phrase):
    database.run(ITEMS)
    with pytest.raises(tallyrec.TallyrecError, match=phrase):
        tallyrec.read(database.address, **options)
    assert database.run("SELECT count(*) FROM orders") == [(5,)]


def test_options_and_addresses_that_make_no_sense(tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    with pytest.raises(SettingsError, match="are for a database"):
        tallyrec.read(tmp_path / "a.csv", table="orders")
    with pytest.raises(DataError, match="There is no file"):
        tallyrec.read(f"sqlite:///{tmp_path}/absent.db")
    with pytest.raises(DatabaseError, match="needs a driver"):
        tallyrec.read("nosuchdb://127.0.0.1/shop")
    assert not (tmp_path / "absent.db").exists()


def test_reading_leaves_no_temporary_file(database, tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    tallyrec.read(database.address)
    assert list(folder.iterdir()) == []


def test_the_types_of_postgresql(server):
    server.run("""
        CREATE SCHEMA sales; CREATE TYPE sales.kind AS ENUM ('view', 'purchase');
        CREATE TABLE sales.events AS SELECT '00000000-0000-0000-0000-00000000000a'::uuid AS user_id,
            9007199254740993 AS item_id, 'view'::sales.kind AS event,
            '2024-01-01 02:00+02'::timestamptz AS time,
            '{"a": 1}'::jsonb AS extra, '127.0.0.1'::inet AS origin;
        CREATE VIEW items AS SELECT 9007199254740993 AS item_id,
            ARRAY['a', 'b'] AS tags, 1.25::money AS price;
    """)
    log = tallyrec.read(server.address, table="sales.events").with_item_features(
        f"{server.address}?table=items"
    )
    row = log.to_table()[0]
    assert (row["user"][-2:], row["item"], row["event"]) == ("0a", 9007199254740993, "view")
    assert row["time"] == np.datetime64("2024-01-01")
    cells = {name: column.cells[0] for name, column in log.item_table.features.columns.items()}
    assert cells == {"tags": ("a", "b"), "price": 1.25}


def test_a_connection_lost_in_mid_read_gives_no_partial_log(server):
    query = (
        "SELECT n AS user_id, CASE WHEN n < 300000 THEN 1 ELSE "
        "pg_terminate_backend(pg_backend_pid())::int END "
        "AS item_id FROM generate_series(1, 400000) AS n"
    )
    with pytest.raises(DatabaseError, match="Cannot read"):
        tallyrec.read(server.address, query=query)


@pytest.mark.parametrize("name", ["lists", 'Odd "name"; 5% :x'])
def test_a_result_is_written_exactly_and_replaced(database, name):
    quoted = name.replace('"', '""')
    assert write_table([LISTS, LISTS], database.address, name) == 4
    assert write_table(LISTS, database.address, name) == 2
    assert database.run(f'SELECT * FROM "{quoted}"') == ROWS
    write_table(LISTS[["item"]], database.address, name)
    assert database.run(f'SELECT * FROM "{quoted}"') == [row[1:2] for row in ROWS]
    assert tallyrec.read(database.address).n_pairs == 4  # the log is still the only table to choose


def test_only_our_own_table_is_replaced(database):
    write_table(LISTS, database.address, "lists")
    database.run("DROP TABLE lists; CREATE TABLE lists (x INTEGER)")
    for name in ("orders", "Orders", "lists"):
        with pytest.raises(DatabaseError, match="tallyrec did not write"):
            write_table(LISTS, database.address, name)
    assert database.run("SELECT count(*) FROM orders") == [(5,)]
    write_table(LISTS, database.address, "lists", replace=True)
    assert database.run("SELECT * FROM lists") == ROWS


@pytest.mark.parametrize("columns", [LISTS.columns, ["item"]])
def test_a_failure_in_mid_write_leaves_the_old_table(database, columns):
    def blocks():
        yield LISTS[columns][:1]
        raise KeyboardInterrupt

    write_table(LISTS, database.address, "lists")
    with pytest.raises(KeyboardInterrupt):
        write_table(blocks(), database.address, "lists")
    assert database.run("SELECT * FROM lists") == ROWS


def test_readers_see_the_old_rows_and_a_lost_connection_keeps_them(server):
    def blocks():
        yield LISTS[:1]
        assert server.run("SELECT * FROM shown") == ROWS
        server.run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state = 'idle in transaction'"
        )
        yield LISTS[:1]

    write_table(LISTS, server.address, "lists")
    server.run("CREATE VIEW shown AS SELECT * FROM lists")
    with pytest.raises(DatabaseError, match="Cannot write to"):
        write_table(blocks(), server.address, "lists")
    assert server.run("SELECT * FROM shown") == ROWS


def test_writers_at_one_time_leave_one_result(server):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: write_table([LISTS] * 20, server.address, "lists"), range(8)))
    assert server.run("SELECT count(*) FROM lists") == [(40,)]


@pytest.mark.parametrize("ending", ["db", "duckdb"])
def test_a_new_file_is_known_by_its_ending(tmp_path, ending):
    write_table(LISTS, tmp_path / f"new.{ending}", "lists")
    assert (
        Database("sqlite" if ending == "db" else ending, str(tmp_path / f"new.{ending}")).run(
            "SELECT * FROM lists"
        )
        == ROWS
    )


def test_no_password_reaches_a_notice_or_a_model_file(server, postgres_server, tmp_path, caplog):
    address = f"postgres://shop:{PASSWORD}@127.0.0.1:{postgres_server.port}/postgres"  # as typed, not encoded
    with caplog.at_level(logging.DEBUG, "tallyrec"):
        scan, features = (
            tallyrec.scan(address),
            tallyrec.FeatureTable(address, query="SELECT 'tea' AS sku, 1 AS stock"),
        )
        tallyrec.HPF(n_factors=2).fit(scan, item_features=features).save(tmp_path / "m.tally")
    assert "postgresql://shop@127.0.0.1" in caplog.text
    written = f"{caplog.text} {scan} {features} {(tmp_path / 'm.tally').read_bytes()}"
    assert "s3cr" not in written and "w0rd" not in written


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://shop:wr0ng@127.0.0.1:{port}/postgres",
        "postgresql://shop:wr0ng@x/y#wr0ng@127.0.0.1:{port}/postgres",
        "postgresql://shop@127.0.0.1:{port}/postgres?password=wr0ng",
        "postgresql://shop:wr0ng@127.0.0.1:x{port}/postgres",
        "postgresql:/shop:wr0ng@127.0.0.1:{port}/postgres",
        "nosuchdb://shop:wr0ng@127.0.0.1:{port}/postgres",
    ],
)
def test_no_password_reaches_an_error(postgres_server, address):
    address = address.format(port=postgres_server.port)
    calls = [
        tallyrec.read,
        lambda given: tallyrec.load(Path(given)),
        lambda given: write_table(LISTS, given, "t"),
    ]
    for call in calls:
        with pytest.raises(tallyrec.TallyrecError) as caught:
            call(address)
        assert "wr0ng" not in "".join(traceback.format_exception(caught.value))
