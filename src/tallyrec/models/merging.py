"""A model's counts joined with newer events."""

import logging

import numpy as np

from tallyrec.data.events import sum_pairs
from tallyrec.data.interactions import Interactions
from tallyrec.data.recency import aged, latest_time, weighted
from tallyrec.data.rows import check_sums
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.data.wording import counted
from tallyrec.inference.run import Earlier
from tallyrec.models.answers import asked_ids
from tallyrec.models.fitted import Fitted

logger = logging.getLogger(__name__)


def merged(state: Fitted, new: Interactions) -> tuple[Interactions, float | None]:
    """A model's counts plus newer ones, and the time of the latest event in either."""
    old, half_life = state.data, state.settings["half_life"]
    now = max((time for time in (state.latest_time, latest_time(new)) if time is not None), default=None)
    new, old_values = weighted(new, half_life, now), old.pairs.values
    if half_life is not None and now is not None and state.latest_time is not None:
        old_values = aged(old_values, now - state.latest_time, half_life)
    if (
        new.events
        and state.latest_time is not None
        and (early := np.sum(new.events.times < state.latest_time))
    ):
        logger.warning(
            "%s came before the latest that the model has seen. Any that it already has now count twice.",
            counted(int(early), "new event"),
        )
    users, items = _joined(old.users, new.users), _joined(old.items, new.items)
    rows = [users.indices(part.users.ids).astype(np.int32)[part.pairs.pair_users()] for part in (old, new)]
    columns = [items.indices(part.items.ids).astype(np.int32) for part in (old, new)]
    pairs = sum_pairs(
        np.concatenate(rows),
        np.concatenate([columns[0][old.pairs.indices], columns[1][new.pairs.indices]]),
        np.concatenate([old_values, new.pairs.values]),
        (len(users), len(items)),
    )
    check_sums(pairs, users.ids, items.ids, "With the new events")
    names = None if old.names is None and new.names is None else np.array(items.texts())
    for part, places in zip((old, new), columns, strict=True):
        if names is not None and part.names is not None:
            named = part.names != part.items.texts()
            names[places[named]] = part.names[named]
    return Interactions(users, items, pairs, names), now


def start_for(state: Fitted, data: Interactions) -> Earlier | None:
    """The fitted state lined up with the merged ``data``, unless it knows too little of it to help."""
    if data.n_pairs > 2 * state.data.n_pairs:
        logger.info("The new data outweighs the old, so the model is fitted afresh to both.")
        return None
    rows, degrees = state.data.items.indices(data.items.ids), data.pairs.item_degrees()
    return Earlier(state.scorer, rows, degrees, degrees - np.append(state.data.pairs.item_degrees(), 0)[rows])


def _joined(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    """Integer ids stay integers when the new ones are the same kind of number, read as text."""
    return old.union(Vocabulary.of(asked_ids(old, new.ids, old.indices(new.ids))))
