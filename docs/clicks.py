"""Simulate a shop's database, shop.db, with the tables events, items and customers.

Most events are views. A cart often leads to a purchase a few days later.
"""

import random
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

CATEGORIES = ["tea", "garden", "art"]
ITEMS = [
    (f"{CATEGORIES[at % 3]}-{at}", CATEGORIES[at % 3], "Bela" if at % 4 else "Acme", 2 + at)
    for at in range(60)
]
CUSTOMERS = [(f"c{number}", "north" if number % 2 else "south") for number in range(300)]
N_DAYS = 70


def events(rng):
    for number, (customer, _) in enumerate(CUSTOMERS):
        for day in rng.sample(range(N_DAYS), 15):
            item = rng.choice(ITEMS[number % 3 :: 3])[0]
            steps = [("view", day)]
            if rng.random() < 0.3:
                steps += [("cart", day), ("purchase", day + rng.randint(1, 6))][: rng.randint(1, 2)]
            for event, when in steps:
                if when < N_DAYS:
                    yield customer, item, event, str(date(2025, 1, 1) + timedelta(when))


if Path("shop.db").exists():
    print("Kept shop.db, which already exists.")
else:
    with closing(sqlite3.connect("shop.db")) as connection, connection:
        for table, columns, rows in [
            ("events", ["customer", "item", "event", "date"], events(random.Random(0))),
            ("items", ["item", "category", "brand", "price"], ITEMS),
            ("customers", ["customer", "region"], CUSTOMERS),
        ]:
            connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
    print("Wrote shop.db.")
