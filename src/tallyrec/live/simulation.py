"""A simulated shop, whose customers heed a list when it offers what they like."""

import time

import numpy as np

from tallyrec.data.table import Table
from tallyrec.data.traffic import DAY
from tallyrec.live.api import Live

_RANGES = {
    "Tea": "Teapot, Sencha, Strainer, Teacups, Oolong, Tea caddy, Matcha whisk, Rooibos",
    "Coffee": "Coffee beans, Coffee mill, Paper filters, Milk jug, Moka pot, Espresso cups, Tamper, Decaf",
    "Garden": "Trowel, Tulip bulbs, Compost, Gloves, Secateurs, Twine, Watering can, Seed trays",
    "Drawing": "Sketchbook, Charcoal, Fixative, Eraser, Pastels, Ink, Brush set, Easel",
    "Baking": "Loaf tin, Yeast, Rye flour, Dough scraper, Proving basket, Rolling pin, Vanilla, Sieve",
    "Cycling": "Inner tube, Tyre levers, Chain oil, Pump, Rear light, Bell, Pannier, Bottle cage",
}
_RANGE_SIZE = 8
_N_CUSTOMERS = 1500
_N_PAST_ORDERS = 5000
_PAST_DAYS = 120
_HEED = 0.12  # the chance of taking a listed item from one's own range


class Shop:
    """Its live days end now."""

    def __init__(self, n_live_days: float, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self._opening = time.time() - n_live_days * DAY
        self._names = [name for names in _RANGES.values() for name in names.split(", ")]
        self._ids = [f"P{101 + number}" for number in range(len(self._names))]

    def catalogue(self) -> Table:
        n_items = len(self._ids)
        prices, stock = self._rng.integers(3, 40, n_items) - 0.5, self._rng.integers(0, 30, n_items)
        ranges = np.repeat(list(_RANGES), _RANGE_SIZE)
        return Table(
            {"item": self._ids, "name": self._names, "category": ranges, "price": prices, "stock": stock}
        )

    def past_orders(self) -> Table:
        times = self._opening - self._rng.uniform(0, _PAST_DAYS * DAY, _N_PAST_ORDERS)
        customers = self._rng.integers(_N_CUSTOMERS, size=_N_PAST_ORDERS)
        rows = [
            (f"C{user}", item, moment)
            for user, moment in zip(customers, times, strict=True)
            for item in self._wants(user)
        ]
        return Table(dict(zip(("user", "item", "time"), zip(*rows, strict=True), strict=True)))

    def moments(self, n_visits: int) -> list[float]:
        """The times of the visits from the opening until now."""
        return sorted(self._rng.uniform(self._opening, time.time() - 60, n_visits))

    def visit(self, live: Live, moment: float | None) -> None:
        """One customer, who may be new, sees the home page, takes an item, and sees what might come next."""
        number = int(self._rng.integers(_N_CUSTOMERS + _N_CUSTOMERS // 10))
        user, (first, *others) = f"C{number}", self._wants(number)
        live.recommend(user, n=5, cold_start=True)
        live.add({"user": user, "item": first, "time": moment})
        offer = live.recommend_next(user, n=5)
        list_id = getattr(offer, "list_ids", {}).get(user)
        heeded = [
            item
            for item in offer["item"].tolist()
            if item in self._range(number) and self._rng.random() < _HEED
        ]
        taken = dict.fromkeys(others) | dict.fromkeys(heeded, list_id)
        live.add(
            [
                {"user": user, "item": item, "time": moment, "list_id": source}
                for item, source in taken.items()
            ]
        )

    def _range(self, customer: int) -> list[str]:
        first = customer % len(_RANGES) * _RANGE_SIZE
        return self._ids[first : first + _RANGE_SIZE]

    def _wants(self, customer: int) -> list[str]:
        """A few items of one range, most often the customer's own."""
        items = self._range(customer if self._rng.random() < 0.7 else int(self._rng.integers(len(_RANGES))))
        appeal = 1 / np.arange(1, _RANGE_SIZE + 1)
        return list(
            map(
                str, self._rng.choice(items, self._rng.integers(1, 4), replace=False, p=appeal / appeal.sum())
            )
        )
