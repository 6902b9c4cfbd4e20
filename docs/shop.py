"""Simulate a shop's order export: orders.csv for January to November, and december.csv.

Each customer keeps to one aisle, buys a staple again and again, and is drawn to what is in fashion there.
The products of an aisle come in twos that go together.
Like a real export, it has returns (a negative quantity) and guest orders (no customer).
"""

import csv
import random
from pathlib import Path

AISLES = [
    ["teapot", "teacup", "strainer", "sencha", "oolong", "tea cosy", "kettle", "caddy"],
    ["trowel", "gloves", "twine", "tulip bulbs", "watering can", "secateurs", "compost", "seed tray"],
    ["sketchbook", "charcoal", "easel", "gouache", "brush set", "palette", "canvas", "fixative"],
]


def order_lines(months, rng):
    yield ["InvoiceNo", "InvoiceDate", "CustomerID", "Product", "Quantity", "UnitPrice"]
    for month in months:
        for customer in rng.sample(range(500 + 40 * month), 400):
            aisle = AISLES[customer % 3]
            staple = aisle[customer % 8]
            in_fashion = aisle[month // 2]
            date = f"2025-{month:02}-{rng.randint(1, 28):02}"
            name = "" if rng.random() < 0.02 else f"c{customer}"
            pick = rng.randrange(8)
            wishes = [(aisle[pick], 0.8), (aisle[pick ^ 1], 0.4), (staple, 0.6), (in_fashion, 0.5)]
            for product, chance in wishes:
                if rng.random() < chance:
                    quantity = -1 if rng.random() < 0.02 else rng.randint(1, 3)
                    yield [f"{month}-{customer}", date, name, product, quantity, "4.50"]


rng = random.Random(0)
for path, months in [(Path("orders.csv"), range(1, 12)), (Path("december.csv"), [12])]:
    rows = list(order_lines(months, rng))
    if path.exists():
        print(f"Kept {path}, which already exists.")
        continue
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    print(f"Wrote {path}.")
