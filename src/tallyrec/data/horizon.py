"""How far ahead to predict, when the caller has not said."""

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.events import Events
from tallyrec.data.trading import TradingTime
from tallyrec.data.traffic import DAY, WEEK

_ROUND_HORIZONS = np.array([1, 2, 3, 7, 14, 28, 60, 90, 180, 365])  # days
_MAX_SAMPLED_EVENTS = 2_000_000


def default_horizon(events: Events) -> float:
    """Days in which a typical user comes back, as a round number from a 30th to a 6th of the log's span.

    Both are measured in trading time up to the log's present, so that neither a closure nor a stray date
    stretches them. The span leaves out the earliest and the latest 1% of events. The horizon is never shorter
    than the least gap between the log's dates.
    """
    now = events.present
    trading = TradingTime.of(events, now, WEEK / DAY)
    step = 1 + len(events) // _MAX_SAMPLED_EVENTS
    on_time = events.times <= now
    sample = events.where(on_time & (events.users % step == events.users[on_time].max() % step))
    first, last = np.quantile(trading.ages(sample.times, now), [0.99, 0.01])
    span = float(first - last) / DAY
    if span < 6 * _ROUND_HORIZONS[0]:
        return float(f"{span / 6:.2g}") or 1.0
    horizon = float(np.clip(_typical_gap(sample, trading, now) or span, span / 30, span / 6))
    choices = _ROUND_HORIZONS[span >= 6 * _ROUND_HORIZONS]
    chosen = float(choices[np.abs(np.log(choices / horizon)).argmin()])
    date_gap = float(np.diff(np.unique(sample.times)).min(initial=np.inf)) / DAY  # as in a monthly log
    return max(chosen, float(round(date_gap))) if np.isfinite(date_gap) else chosen


def _typical_gap(events: Events, trading: TradingTime, now: float) -> float:
    """The median over returning users of the mean gap between their active days, or 0 if nobody returns."""
    days = ((now - events.times) // DAY).astype(np.int64)  # before now
    n_days = int(days.max()) + 1
    keys = np.sort(events.users.astype(np.int64) * n_days + days)  # np.unique would hash, far more slowly
    users, active_days = np.divmod(keys[run_starts(keys)], n_days)
    ages = trading.ages(now - DAY * active_days, now) / DAY
    _, latests, n_active = np.unique(users, return_index=True, return_counts=True)
    returning = n_active > 1
    lengths = ages[latests + n_active - 1] - ages[latests]
    return float(np.median(lengths[returning] / (n_active[returning] - 1))) if returning.any() else 0.0
