"""How far ahead to predict, when the caller has not said."""

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.events import Events
from tallyrec.data.recency import DAY

_ROUND_HORIZONS = np.array([1, 2, 3, 7, 14, 28, 60, 90, 180, 365])  # days
_MAX_SAMPLED_EVENTS = 2_000_000


def default_horizon(events: Events) -> float:
    """Days in which a typical user comes back, as a round number from a 30th to a 6th of the log's span.

    The span leaves out the earliest and latest 1% of events, so that a few stray dates do not stretch it.
    """
    step = 1 + len(events) // _MAX_SAMPLED_EVENTS
    sample = events if step == 1 else events.where(events.users % step == events.users[0] % step)
    first, last = np.quantile(sample.times, [0.01, 0.99])
    span = float(last - first) / DAY
    if span < 6 * _ROUND_HORIZONS[0]:
        return float(f"{span / 6:.2g}") or 1.0
    horizon = float(np.clip(_typical_gap(sample) or span, span / 30, span / 6))
    choices = _ROUND_HORIZONS[span >= 6 * _ROUND_HORIZONS]
    return float(choices[np.abs(np.log(choices / horizon)).argmin()])


def _typical_gap(events: Events) -> float:
    """The median over returning users of the mean gap between their active days, or 0 if nobody returns."""
    days = np.floor((events.times - events.times.min()) / DAY).astype(np.int64)
    n_days = int(days.max()) + 1
    keys = np.sort(events.users.astype(np.int64) * n_days + days)  # np.unique would hash, far more slowly
    users, active_days = np.divmod(keys[run_starts(keys)], n_days)
    _, firsts, n_active = np.unique(users, return_index=True, return_counts=True)
    returning = n_active > 1
    lengths = active_days[firsts + n_active - 1] - active_days[firsts]
    return float(np.median(lengths[returning] / (n_active[returning] - 1))) if returning.any() else 0.0
