"""A new model from an old one's events and a store's. A server runs this module as a process of its own."""

import json
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tallyrec.data.actions import UNTYPED
from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import EVENT_TYPE, EventColumn
from tallyrec.data.events import Events
from tallyrec.data.pairs import Pairs
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.signed_rows import with_signed_rows
from tallyrec.data.splits import without_removed_features
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import TallyrecError
from tallyrec.live.catalogue import ItemRows, merged_rows, with_rows
from tallyrec.live.experiment import settle
from tallyrec.live.follower import entries, fit_of
from tallyrec.live.monitoring import Facts
from tallyrec.live.removals import Removals
from tallyrec.live.rows import RowReader, mark_of, model_key
from tallyrec.live.store import ITEMS, Change, Mark, Store, Stored
from tallyrec.models.base import AnyModel
from tallyrec.models.loading import load
from tallyrec.models.registry import model_class
from tallyrec.query.declarations import Recommend, RecommendFor
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.storage.atomic import atomic_path
from tallyrec.storage.locking import locked

MIN_EVENTS, MIN_USERS = 500, 20  # for a first model
N_KEPT = 3  # earlier models

_ROWS_AT_A_TIME = 100_000
_N_CHECKED_USERS = 300
_MIN_HIT_SHARE = 0.5  # of the old model's hits, which the new one must have
_HIT_SLACK = 5


class Refit(NamedTuple):
    """A model to swap in, if there is one, and why the store's events are not in it, if they are not."""

    model: AnyModel | None
    refusal: str = ""


def refitted(model: AnyModel | None, store: Store) -> Refit:
    """A model that holds all the store. A removal is carried out even if the rest is refused."""
    old = fit_of(model)
    mark, until = mark_of(old, store), store.head().position
    removals = Removals(store, old, mark)
    removals.take(change for change in store.removals() if change.position <= until)
    if until == mark.position:
        return Refit(None)
    rows, changes = _gathered(store, old, mark, until, removals)
    smaller = None
    if model is not None and removals.fitted_users:
        users = Vocabulary.of(sorted(removals.fitted_users))
        model = smaller = _marked(model._without(users, Vocabulary.of([])), store, mark)
    try:
        newer = _with_entries(model, rows, merged_rows(changes))
        if model is not None and rows is not None:
            _check(fitted(model), fitted(newer))
    except TallyrecError as error:
        return Refit(smaller, str(error))
    return Refit(_marked(newer, store, mark._replace(position=until)))


def tidy(store: Store, fits: Sequence[Fitted]) -> None:
    """Delete what is past keeping, once the experiment has counted it and all these models hold it."""
    head = store.head()
    now = head.clock(time.time())
    settle(store, now, Facts.of(head).is_hit(store, with_goal=True))
    store.prune(min(mark_of(fit, store).position for fit in fits), now)


def refit_file(path: Path, store: Store) -> Refit:
    """Replace a model file, which may not exist yet, and keep the old one."""
    with locked(path):
        refit = refitted(load(path) if path.exists() else None, store)
        if refit.model is not None:
            with atomic_path(path) as temporary:
                refit.model.save(temporary)
                fit = fitted(load(temporary))
                Recommend(fit.data.users.ids[:1]).answer(fit)
                if path.exists():
                    _keep(path)
    return refit


def _keep(path: Path) -> None:
    """Copy a model file to the folder of its last few versions."""
    folder = path.with_name(f"{path.name}.kept")
    folder.mkdir(exist_ok=True, mode=0o700)
    with atomic_path(
        folder / f"{np.datetime64(time.time_ns() // 10**6, 'ms')}.tally".replace(":", "")
    ) as copy:
        copy.write_bytes(path.read_bytes())
    for old in sorted(folder.glob("????-??-??T*.tally"))[:-N_KEPT]:
        old.unlink()


def _gathered(
    store: Store, fit: Fitted, mark: Mark, until: int, removals: Removals
) -> tuple[RawRows | None, list[Change]]:
    """The events that count, and the changes to items."""
    reader = RowReader(fit, mark)
    parts, item_changes = [], []
    waiting: list[Stored] = []
    for stop, events, changes in entries(store, mark.position, until):
        item_changes += [change for change in changes if change.kind == ITEMS]
        waiting += removals.surviving(events)
        if waiting and (stop == until or len(waiting) >= _ROWS_AT_A_TIME):
            parts.append(reader.rows(waiting))
            waiting = []
    if not any(parts):
        return None, item_changes
    users, items = (
        reduce(Vocabulary.joined, [getattr(part, side) for part in parts]) for side in ("users", "items")
    )
    rows = reduce(Events.followed_by, [part.among(users, items) for part in parts])
    if fit.goal is not None and EVENT_TYPE not in rows.columns:
        blank = EventColumn(Vocabulary.of([UNTYPED]), np.zeros(len(rows), np.int32), EVENT_TYPE)
        rows = replace(rows, columns={**rows.columns, EVENT_TYPE: blank})
    return RawRows(users, items, rows), item_changes


def _with_entries(model: AnyModel | None, rows: RawRows | None, item_rows: ItemRows) -> AnyModel:
    known = fit_of(model).data
    batch = None
    if rows is not None:
        empty = Dataset(
            rows.users, rows.items, Pairs.empty(len(rows.users), len(rows.items)), reading=known.reading
        )
        batch = with_signed_rows(empty, rows)
    if model is not None:
        if item_rows:
            table = with_rows(known.item_table, known.items, item_rows)
            model = model._with_table(
                model._with_catalogue(without_removed_features(replace(known, item_table=table)), None)
            )
        return model if batch is None else model.updated(batch, allow_replay=True)
    if rows is None or batch is None or len(rows) < MIN_EVENTS or batch.n_users < MIN_USERS:
        raise TallyrecError(f"A first model needs {MIN_EVENTS} events, from {MIN_USERS} users.")
    table = with_rows(batch.item_table, batch.items, item_rows) if item_rows else batch.item_table
    return model_class("auto")().fit(replace(batch, item_table=table))


def _check(old: Fitted, new: Fitted) -> None:
    """Refuse a model that is far worse than the old one at finding an item that is hidden from a history."""
    pairs = old.liked.data.pairs
    users = np.flatnonzero(pairs.user_degrees() > 1)
    rng = np.random.default_rng(0)
    pairs = pairs.take(np.sort(rng.permutation(users)[:_N_CHECKED_USERS]))
    if pairs.n_users == 0:
        return
    hidden = rng.integers(pairs.indptr[:-1], pairs.indptr[1:])
    items = old.data.items.texts()[pairs.indices]
    shown = np.delete(np.arange(pairs.n_pairs), hidden)
    histories = Table({"user": pairs.pair_users()[shown] + 1, "item": items[shown]})
    n_hits = []
    for fit in (old, new):
        lists = RecommendFor(histories).answer(fit).table
        if not np.isfinite(lists["score"]).all():
            raise TallyrecError("The new model has scores that are no numbers.")
        n_hits.append(int((items[hidden][lists["user"].astype(int) - 1] == lists["item"].astype(str)).sum()))
    if n_hits[1] < _MIN_HIT_SHARE * n_hits[0] - _HIT_SLACK:
        raise TallyrecError(
            f"The new model finds {n_hits[1]} of {pairs.n_users} hidden items, and the old one {n_hits[0]}."
        )


def _marked(model: AnyModel, store: Store, mark: Mark) -> AnyModel:
    """A copy with a key of its own, for which the store knows how much of it the model holds."""
    stamped = model._unfitted_copy()
    stamped._fitted = replace(fitted(model), fit_time=time.time())
    store.set_mark(model_key(stamped._fitted), mark)
    return stamped


def _main() -> None:
    """Refit some files. The order comes on standard input, since the store's address may hold a password."""
    order = json.load(sys.stdin)
    if os.name == "posix":
        os.nice(10)
    try:
        store = Store(order["store"])
        paths = list(map(Path, order["models"]))
        refusals = [
            f"{path}: {refit.refusal}" for path in paths if (refit := refit_file(path, store)).refusal
        ]
        if all(path.exists() for path in paths):
            tidy(store, [fitted(load(path)) for path in paths])
    except TallyrecError as error:
        refusals = [str(error)]
    print(" ".join(refusals))


if __name__ == "__main__":
    _main()
