"""The console's pages about customers and products."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
from starlette.datastructures import QueryParams

from tallyrec.data.actions import UNTYPED
from tallyrec.data.event_rows import EVENT_TYPE
from tallyrec.data.features import FeatureKind
from tallyrec.data.splits import time_text
from tallyrec.errors import DatabaseError, SettingsError, TallyrecError
from tallyrec.live.catalogue import storable_cells
from tallyrec.live.follower import as_baseline
from tallyrec.live.view import View
from tallyrec.query import declarations as ask
from tallyrec.query.request import AnyRequest
from tallyrec.server.live import LiveWorker

_N_ROWS = 10
_N_EVENTS = 25
_N_FOUND = 40
_WINDOWS = {"1": "Last hour", "24": "Last day", "168": "Last week", "720": "Last 30 days"}
_TESTS = ("is", "is not", "at least", "at most")
_N_RULES = 2


class Entry(NamedTuple):
    """A row of a panel, which links to a product or a customer."""

    id: str
    name: str
    figure: float | None = None
    note: str = ""


class Panel(NamedTuple):
    """One list on a page."""

    title: str
    entries: list[Entry]
    measure: str = ""  # what the figures are
    of_users: bool = False
    remark: str = ""  # such as why it is empty


def trending(worker: LiveWorker, query: QueryParams) -> Mapping[str, object]:
    view = worker.service.views[0]
    hours = query.get("hours", "") if query.get("hours") in _WINDOWS else "24"
    panels = [
        _panel(view, "Most taken", ask.Trending(n=2 * _N_ROWS, hours=float(hours)), "people"),
        _panel(view, "Rising", ask.Trending(n=2 * _N_ROWS, hours=float(hours), rising=True), "rise"),
    ]
    return {"panels": panels, "windows": _WINDOWS, "hours": hours}


def customer(worker: LiveWorker, query: QueryParams) -> Mapping[str, object]:
    service, user = worker.service, query.get("user", "").strip()
    view = service.views[0]
    index = int(view.data.users.indices([user])[0]) if user else -1
    if index < 0:
        return {"user": user, "is_known": False, "panels": [_latest_users(view)]}
    lists = _panel(view, "Recommended", ask.Recommend([user]))
    reasons = [entry._replace(note=_reason(view, user, entry.id)) for entry in lists.entries]
    given = []
    with suppress(DatabaseError):
        for listed in service.store.lists_of(user, 5):
            names = [entry.name for entry in _entries(view, json.loads(listed.items))]
            given.append((time_text(listed.time), listed.kind, listed.arm, names))
    panels = [
        _history(view, index),
        lists._replace(entries=reasons),
        _panel(view, "Next", ask.RecommendNext([user])),
        _panel(view, "Again", ask.Recommend([user], only_seen=True)),
    ]
    return {"user": user, "is_known": True, "panels": panels, "given": given}


def product(worker: LiveWorker, query: QueryParams) -> Mapping[str, object]:
    view, item = worker.service.views[0], query.get("item", "").strip()
    index = int(view.data.items.indices([item])[0]) if item else -1
    if index < 0:
        return {"item": item, "name": None, "panels": [_popular(view)]}
    table, cells = view.data.item_table, {}
    if table.features is not None and (row := table.feature_rows[index]) >= 0:
        cells = {
            name: storable_cells(column, slice(row, row + 1))[0]
            for name, column in table.features.columns.items()
        }
    panels = [
        _panel(view, "Taken together with", ask.Together([item]), "baskets"),
        _panel(view, "Similar", ask.SimilarItems([item]), "similarity"),
        _panel(view, "Audience", ask.Audience([item], _N_ROWS)),
    ]
    shown = {
        name: ", ".join(map(str, cell)) if isinstance(cell, list) else cell
        for name, cell in cells.items()
        if cell not in (None, "", [])
    }
    return {"item": item, "name": _entries(view, [item])[0].name, "cells": shown, "panels": panels}


def cart(worker: LiveWorker, query: QueryParams) -> Mapping[str, object]:
    view, typed = worker.service.views[0], query.get("add", "").strip()
    found = _matching(view, typed)
    exact = [
        entry for entry in found if typed.casefold() in (entry.id.casefold(), entry.name.casefold())
    ] or found
    added = [exact[0].id] if len(exact) == 1 else []
    items = list(dict.fromkeys([*query.getlist("item"), *added]))[:100]
    given = zip(*(query.getlist(name) for name in ("column", "test", "value")), strict=False)
    rules = list(islice([rule for rule in given if rule[0]], _N_RULES))
    user, limited = query.get("user", "").strip(), query.get("one_per", "")
    try:
        request = ask.RecommendNext(
            [user] if user else None,
            visit=[{"item": item} for item in items] or {},
            where=_conditions(rules) or None,
            at_most={limited: 1} if limited else None,
        )
        panel = _panel(view, "What comes next", request)
    except SettingsError as error:
        panel = Panel("What comes next", [], remark=str(error))
    features = view.data.item_table.features
    columns = (
        []
        if features is None
        else [name for name, each in features.columns.items() if each.kind is not FeatureKind.TEXT]
    )
    fields = {name: query.getlist(name) for name in ("user", "column", "test", "value", "one_per")}
    return {
        "cart": _entries(view, items),
        "choices": None if added or not typed else found,
        "panel": panel,
        "columns": columns,
        "tests": _TESTS,
        "rules": rules + [("", "is", "")] * (_N_RULES - len(rules)),
        "with_items": lambda own: fields | {"item": own},
        "items": items,
    }


def search(worker: LiveWorker, query: QueryParams) -> Mapping[str, object]:
    view, text = worker.service.views[0], query.get("q", "").strip()
    users = [Entry(text, text)] if text and view.data.users.indices([text])[0] >= 0 else []
    products = Panel("Products", _matching(view, text), remark="")
    return {
        "panels": [
            products,
            Panel("Customers", users, of_users=True, remark="" if users else "Type a whole id."),
        ]
    }


def _panel(view: View, title: str, request: AnyRequest, measure: str = "score") -> Panel:
    """The answer to a request, or why there is none."""
    try:
        result = request.answer(view)
    except TallyrecError as error:
        return Panel(title, [], remark=error.finding if view.baskets or view.base.data.n_pairs else "")
    table = result.table
    measure = "probability" if "probability" in table else measure
    ids, figures = (
        list(map(str, table[request.entry].tolist())),
        table[measure if measure in table else "score"].tolist(),
    )
    entries = [Entry(id_, id_) for id_ in ids] if request.entry == "user" else _entries(view, ids)
    entries = [entry._replace(figure=figure) for entry, figure in zip(entries, figures, strict=True)]
    return Panel(title, entries, measure, request.entry == "user", " ".join(result.notices))


def _entries(view: View, items: Iterable[object]) -> list[Entry]:
    ids, names = list(map(str, items)), view.data.names
    indices = view.data.items.indices(ids).tolist()
    return [
        Entry(id_, id_ if names is None or index < 0 else names[index])
        for id_, index in zip(ids, indices, strict=True)
    ]


def _popular(view: View) -> Panel:
    return _panel(
        as_baseline(view), "Popular lately", ask.RecommendNext(None, 2 * _N_ROWS, visit={}), "share"
    )


def _latest_users(view: View) -> Panel:
    rows, hidden = view.tail.rows[-1000:][::-1], view.listable_users
    latest = {
        user: time for user, time in rows[["user", "time"]].tolist()[::-1] if hidden is None or hidden[user]
    }
    users = (
        sorted(latest, key=latest.__getitem__, reverse=True)[: 2 * _N_ROWS]
        or view.all_users()[: 2 * _N_ROWS].tolist()
    )
    ids = list(map(str, view.data.users.ids[users].tolist()))
    entries = [
        Entry(id_, id_, note=time_text(latest[user]) if latest else "")
        for id_, user in zip(ids, users, strict=True)
    ]
    return Panel("Seen lately" if latest else "Some customers", entries, of_users=True)


def _history(view: View, user: int) -> Panel:
    history = view.history(np.array([user]))
    events = history.events or view.tail.events(np.array([user]))
    latest = events.where(np.argsort(events.times, kind="stable")[::-1][:_N_EVENTS])
    column = latest.columns.get(EVENT_TYPE)
    types = [UNTYPED] * len(latest) if column is None else column.vocabulary.texts()[column.indices].tolist()
    notes = [
        time_text(time) + ("" if name == UNTYPED else f", {name}")
        for time, name in zip(latest.times, types, strict=True)
    ]
    earlier = np.setdiff1d(history.pairs.indices, latest.items)[: _N_EVENTS - len(latest)]
    entries = _entries(view, view.data.items.ids[np.append(latest.items, earlier)].tolist())
    return Panel(
        "History",
        [entry._replace(note=note) for entry, note in zip(entries, notes + [""] * len(earlier), strict=True)],
    )


def _reason(view: View, user: str, item: str) -> str:
    """The items of a history that add most to a score."""
    table = ask.Explain([user], [item]).answer(view).table
    own = table[
        (view.data.items.indices(table["item"]) >= 0)
        & (table["contribution"] > 0.05 * table["contribution"].sum())
    ]
    names = [entry.name for entry in _entries(view, own["item"][:2].tolist())]
    return f"because of {' and '.join(names)}" if names else "popular"


def _matching(view: View, text: str) -> list[Entry]:
    """The item with this id, and those whose names hold all these words."""
    data, words = view.data, text.casefold().split()
    if not words:
        return []
    names = data.items.texts() if data.names is None else data.names
    places = (at for at, name in enumerate(names) if all(word in name.casefold() for word in words))
    exact = [index for index in data.items.indices([text]).tolist() if index >= 0]
    return _entries(view, data.items.ids[list(dict.fromkeys([*exact, *islice(places, _N_FOUND)]))].tolist())


def _conditions(rules: list[tuple[str, str, str]]) -> dict[str, dict[str, object]]:
    keys = dict(zip(_TESTS, ("any", "not", "min", "max"), strict=True))
    where: dict[str, dict[str, object]] = {}
    for column, test, value in rules:
        key, own = keys.get(test, "any"), where.setdefault(column, {})
        earlier = own.get(key)
        own[key] = value if key in ("min", "max") or earlier is None else [earlier, value]
    return where
