"""A log's event types: their weights, and the types that undo others."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tallyrec.data.actions import UNTYPED, Action, known_meaning, meaning_of
from tallyrec.data.event_weights import EventWeights, type_key
from tallyrec.data.id_text import id_text
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import OptionNeededError, SettingsError
from tallyrec.io.categorical import Categorical
from tallyrec.io.options import ColumnChoice, WeightsLike, says_none
from tallyrec.io.rows import Locate, Rows
from tallyrec.messages import listed, option


def checked_weights(event: ColumnChoice, weights: WeightsLike | None) -> EventWeights | None:
    """The weights to read with, if any."""
    if says_none(event):
        if weights is not None and not isinstance(weights, EventWeights):
            raise SettingsError(
                f"{option('weights')} needs event types, and {option('event', 'none')} reads none."
            )
        return None
    return weights if weights is None or isinstance(weights, EventWeights) else EventWeights(weights)


def add_types(rows: Rows, types: Categorical, weights: EventWeights | None) -> None:
    """Give the rows their types. Only where there are weights is a row without a type invalid."""
    blank = UNTYPED if weights is None else ""
    rows.ids["event"], indices = Vocabulary.encode(
        [*(type_key(cell) or blank for cell in types.categories), blank]
    )
    rows.arrays["event"] = indices[types.codes]


def count_looks(rows: Rows) -> None:
    """Let a view, a cart and the like count 1 where their quantity is 0, since nothing was bought yet."""
    is_look = np.array([meaning_of(name).action is not Action.PURCHASE for name in rows.ids["event"].texts()])
    values = rows.arrays["value"]
    rows.arrays["value"] = np.where((values == 0) & is_look[rows.arrays["event"]], np.float32(1), values)


def type_weights(types: Vocabulary, weights: EventWeights | None) -> np.ndarray:
    """What a row of each type counts for, or NaN if its weight is lacking.

    A type that undoes, unless it has a weight of its own, takes back the weight of what it undoes.
    """

    def weight_of(event_type: str) -> float:
        if weights is not None and event_type in weights:
            return weights[event_type]
        action, undoes = meaning_of(event_type)
        if not undoes:
            return 1 if weights is None else np.nan
        undone = [name for name in weights or () if meaning_of(name) == (action, False)]
        undone = list(filter(known_meaning, undone)) or undone
        return -max((weights[name] for name in undone), default=1) if weights else -1

    return np.array(list(map(weight_of, types.texts())), np.float32)


def weightless_rows(
    rows: Rows, types: Categorical, weights: EventWeights, locate: Locate, skipped: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Mark the rows of weight 0, which go whatever else they hold. A type without a weight is refused."""
    by_type = np.append(type_weights(rows.ids["event"], weights), np.float32(1))
    unweighted = np.isnan(by_type)[rows.arrays["event"]]
    for mask in skipped.values():
        unweighted &= ~mask
    if unweighted.any():
        where, _ = locate(int(unweighted.argmax()), "event")
        names = sorted(
            {id_text(types.categories[code]) for code in np.unique(types.codes[unweighted]).tolist()}
        )
        known = f" There are weights for {listed(list(weights))}." if weights else ""
        raise OptionNeededError(
            f"{where}: no weight for the event type{'s' if len(names) > 1 else ''} {listed(names, 30)}.",
            f"Give every type one with {option('weights')}, where 0 drops its rows.{known}",
            ["weights"],
        )
    rows.source = replace(rows.source, weights=EventWeights(weights, rows.source.columns["event"]))
    return np.asarray((by_type == 0)[rows.arrays["event"]])


def weigh(rows: Rows, weights: EventWeights | None) -> np.ndarray:
    """Multiply each checked count by its type's weight, whatever its sign, and mark the rows that undo."""
    by_type = type_weights(rows.ids["event"], weights)
    if weights is not None:
        values = np.abs(by_type)[rows.arrays["event"]]
        values *= np.abs(rows.arrays["value"])
        np.maximum(values, np.finfo(np.float32).tiny, out=values)
        rows.arrays["value"] = np.copysign(values, rows.arrays["value"], out=values)
    return np.asarray((by_type < 0)[rows.arrays["event"]])
