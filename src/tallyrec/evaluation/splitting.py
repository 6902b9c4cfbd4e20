"""The public `split`, which takes data in any form."""

import logging
import math
from contextlib import suppress
from datetime import date
from numbers import Real
from typing import TypeAlias

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.present import warn_of_strays
from tallyrec.data.splits import (
    cut_for_share,
    split_at_random,
    split_by_item,
    split_by_time,
    split_by_user,
    time_text,
    timed_events,
)
from tallyrec.data.traffic import DAY
from tallyrec.errors import DataError, SettingsError
from tallyrec.io.inputs import DataLike, as_interactions
from tallyrec.io.interactions import Interactions
from tallyrec.io.times import parse_times
from tallyrec.messages import option, shown
from tallyrec.settings import between, flag, seed_number

logger = logging.getLogger(__name__)

Moment: TypeAlias = str | date | np.datetime64 | float
"""A date or a time, or seconds since 1970."""

check_horizon = between(1e-6, 1e6)  # days

_DEFAULT_SHARE = 0.2
_MAX_SECONDS = 1e11  # the year 5138


def split(
    data: DataLike,
    test: float = _DEFAULT_SHARE,
    seed: int = 0,
    by: str = "random",
    *,
    at: Moment | None = None,
    horizon: float | None = None,
    repeats: bool = False,
) -> tuple[Interactions, Interactions]:
    """Split data into a training and a test side, which share no pair unless ``repeats`` is set.

    Parameters
    ----------
    data
        Anything that ``fit`` takes.
    test
        The share to hold out, between 0 and 1.
    seed
        The same seed gives the same split, whatever the order of the input rows.
    by
        ``"random"`` holds out pairs, ``"user"`` whole users and ``"item"`` whole items, which only item
        features can rank. ``"time"`` holds out the latest events, less those of pairs already seen in
        training; events at one instant stay together. The test side leaves out stray events that
        are dated long after the rest.
    at
        With ``by="time"``, the last moment of the training side, in place of a share: text such as
        ``"2024-01-31"``, a date, a datetime, or seconds since 1970. A date means its first instant, and a
        time without a zone is in UTC.
    horizon
        With ``by="time"``, the days after ``at`` to test on. Without ``at``, the log's last so many days.
    repeats
        With ``by="time"``, keep the test events of pairs that were already seen in training.

    Returns
    -------
    train, test
        Each knows only its own users and items. Both keep the whole table of any item features, except that
        a training side by time has the features of its own items alone.

    Examples
    --------
    >>> train, test = tallyrec.split(log, test=0.3)
    >>> train.n_pairs, test.n_pairs
    (10, 4)
    >>> train, test = tallyrec.split(log, by="time", at="2024-01-13", horizon=7)
    >>> train.n_pairs, test.n_pairs
    (10, 3)
    """
    if by not in ("random", "time", "user", "item"):
        raise SettingsError(f"{option('by')} must be random, time, user or item, not {by!r}.")
    if not isinstance(test, Real) or not 0 < test < 1:
        raise SettingsError(f"{option('test')} must be a share between 0 and 1, such as 0.2, not {test!r}.")
    seed = seed_number(option("seed"), seed)
    repeats = bool(flag("repeats", repeats))
    given = {"at": at is not None, "horizon": horizon is not None, "repeats": repeats}
    for name in filter(given.get, given):
        if by != "time":
            raise SettingsError(f"{option(name)} belongs to a split by time. Add {option('by', 'time')}.")
        if name != "repeats" and test != _DEFAULT_SHARE:
            raise SettingsError(f"{option('test')} and {option(name)} both place the cut. Give one of them.")
    cut = None if at is None else _seconds(at)
    length = None if horizon is None else check_horizon("horizon", horizon) * DAY

    log = as_interactions(data)
    if by == "time":
        return _split_at(log, test, cut, length, repeats)
    if by == "user":
        return split_by_user(log, test, seed)
    if by == "item":
        return split_by_item(log, test, seed)
    return split_at_random(log, test, seed)


def days_ahead(train: Dataset, test: Dataset) -> float:
    """The days from the training data's present to that of the test data."""
    return (timed_events(test).present - timed_events(train).present) / DAY


def _split_at(
    log: Interactions, share: float, cut: float | None, length: float | None, repeats: bool
) -> tuple[Interactions, Interactions]:
    """Split by time, given any of the cut and the window's length, in seconds."""
    events = timed_events(log)
    if cut is not None and length is not None:
        sides = split_by_time(log, cut, cut + length, repeats)
        if (last := float(events.times.max())) < cut + length:
            logger.info("The log ends on %s, %.3g days into the window.", time_text(last), (last - cut) / DAY)
        return sides
    now = events.present
    if cut is not None and cut >= now:
        return split_by_time(log, cut, math.inf, repeats)
    warn_of_strays(events.times, now, "The split leaves them out.")
    if length is not None:
        return split_by_time(log, now - length, now, repeats)
    end = now + DAY
    if cut is None:
        cut = cut_for_share(events.where(events.times <= end), share)
    return split_by_time(log, cut, end, repeats)


def _seconds(at: Moment) -> float:
    """A moment as seconds since 1970."""
    seconds = math.nan
    if isinstance(at, np.datetime64):
        seconds = float((at.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
    elif isinstance(at, str | date):
        with suppress(DataError):  # its day and month could be swapped
            seconds = float(parse_times([str(at).strip()], None, "The cut")[0])
    elif isinstance(at, Real) and not isinstance(at, bool):
        seconds = float(at)
    if not abs(seconds) < _MAX_SECONDS:
        raise SettingsError(
            f"{option('at')} must be a date with its year first, such as '2024-01-31' or '2024-01-31 18:00', "
            f"or seconds since 1970, not {shown(at)}."
        )
    return seconds
