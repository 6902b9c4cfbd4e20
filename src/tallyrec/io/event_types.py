"""Weighting a log's rows by their event types."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tallyrec.data.event_weights import EventWeights, type_key
from tallyrec.data.vocabulary import id_text
from tallyrec.errors import OptionNeededError, SettingsError
from tallyrec.io.categorical import Categorical
from tallyrec.io.options import ColumnChoice, WeightsLike
from tallyrec.io.rows import Locate, Rows
from tallyrec.messages import listed, option

_MISSING = -1.0  # in place of a weight: the row has no type
_UNWEIGHTED = -2.0  # in place of a weight: the row's type has none


def checked_weights(event: ColumnChoice, weights: WeightsLike | None) -> EventWeights | None:
    """The weights to read with. A column alone gets empty ones, so that an error lists its types."""
    if event is False or event == "none":
        if weights is not None and not isinstance(weights, EventWeights):
            raise SettingsError(
                f"{option('weights')} needs event types, and {option('event', 'none')} reads none."
            )
        return None
    if weights is None:
        return None if event is None else EventWeights({})
    return weights if isinstance(weights, EventWeights) else EventWeights(weights)


def check_and_weigh(
    rows: Rows,
    types: Categorical,
    weights: EventWeights,
    locate: Locate,
    drop_invalid: bool,
    skipped: Mapping[str, np.ndarray],
) -> None:
    """`Rows.check`, and then multiply each count by its type's weight.

    A row of weight 0 is dropped whatever else it holds: a page view in a shop's log names no item.
    """
    by_type = [weights.get(key, _UNWEIGHTED) if key else _MISSING for key in map(type_key, types.categories)]
    row_weights = types.per_row(np.array(by_type, np.float32), _MISSING)
    unweighted = row_weights == _UNWEIGHTED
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

    rows.arrays["event"] = row_weights
    rows.check(locate, drop_invalid, {**skipped, "zero weight": row_weights == 0})
    values = rows.arrays.pop("event")
    values *= rows.arrays["value"]
    rows.arrays["value"] = np.maximum(values, np.finfo(np.float32).tiny, out=values)
    rows.source = replace(rows.source, weights=EventWeights(weights, rows.source.columns["event"]))
