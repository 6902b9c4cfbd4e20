"""The steps of AutoPF's fit that read the log. Each runs in one process, on the log or on its sample."""

import logging
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from tallyrec.data.dataset import Dataset, without_events
from tallyrec.data.horizon import default_horizon
from tallyrec.data.side_table import SideTable
from tallyrec.data.traffic import DAY
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.models.auto import signals
from tallyrec.models.auto.clock import Clock, new_clock
from tallyrec.models.auto.coefficients import Coefficients
from tallyrec.models.auto.event_types import EventTypes
from tallyrec.models.auto.features import Features
from tallyrec.models.auto.learning import learn
from tallyrec.models.auto.next.predictor import VisitPredictor
from tallyrec.models.auto.next.ranker import Ranker
from tallyrec.models.auto.pooling import ENOUGH_HITS, with_pooled_repeats
from tallyrec.models.auto.scorer import AutoScorer
from tallyrec.models.auto.settings import AutoSettings
from tallyrec.models.auto.snapshot import Snapshot, Trends
from tallyrec.models.auto.windows import cut_window, earlier_windows
from tallyrec.numerics.threads import Threads
from tallyrec.query.scorer import Scorer
from tallyrec.storage.arrays import State
from tallyrec.training.trainer import PreviousFit

logger = logging.getLogger(__name__)


class Frame(NamedTuple):
    """What is settled before anything is learned."""

    clock: Clock | None  # None if times cannot be used
    types: EventTypes
    visits_horizon: float  # seconds. The model of visits needs one even where there is no clock


def starting_point(
    data: Dataset, threads: Threads, settings: AutoSettings, types: EventTypes, previous: AutoScorer | None
) -> tuple[Frame, Coefficients | None]:
    """The frame, and any coefficients that need not be learned again."""
    clock = new_clock(data, settings.horizon)
    if clock:
        days = clock.horizon
    elif data.events:
        days = settings.horizon or default_horizon(data.events)
    else:
        days = 1
    frame = Frame(clock, types, days * DAY)
    if previous and previous.clock and clock and previous.coefficients.cover(signals.suiting(types)):
        assert data.events is not None
        if types.serve_as(previous.snapshot.types) and clock.has_a_window_like(previous.clock, data.events):
            return frame._replace(clock=replace(clock, window=previous.clock.window)), previous.coefficients
    if clock is not None:
        logger.info("AutoPF learns from the %s.", clock.describe_window())
    return frame, None


class WholePast(NamedTuple):
    """What all the users of a sharded log say of the items of its past. The sample is scored with that."""

    items: Vocabulary
    trends: Trends
    item_features: np.ndarray
    signals: list[State]  # of each block


def past_of(data: Dataset, threads: Threads, frame: Frame, settings: AutoSettings) -> Dataset | None:
    """What the taste model needs of the window's past. No item there is new, so the item table is no use."""
    window = cut_window(replace(data, item_table=SideTable()), frame.clock, frame.types, settings)
    return None if window is None else without_events(window.past)


def learned_coefficients(
    data: Dataset,
    threads: Threads,
    frame: Frame,
    settings: AutoSettings,
    taste: Scorer,
    usual: Coefficients,
    whole: WholePast | None,
) -> Coefficients:
    """The window is cut a second time here, so that its events take no memory while ``taste`` is fitted."""
    window = cut_window(data, frame.clock, frame.types, settings, whole.items if whole else None)
    assert window is not None
    clock, types, _ = frame
    is_pooled = bool(clock and types.goal and window.taken.n_pairs < ENOUGH_HITS)
    if clock and is_pooled:
        windows = chain([window], earlier_windows(data, clock, types, settings))
        usual = with_pooled_repeats(usual, windows, taste, settings.seed, threads)
    snapshot = Snapshot.of(window.past, taste, window.clock, usual.forecast, types)
    if whole is None:
        features = Features.fit(
            usual.signal_types, snapshot.with_own_forecast(settings.seed), window.past, threads
        )
    else:
        features = Features.joined(
            usual.signal_types, replace(snapshot, whole_trends=whole.trends), whole.signals
        )
        features.of_items = whole.item_features
    return learn(usual, window, features, settings.seed, threads, is_pooled)


def scorer_of(
    data: Dataset,
    threads: Threads,
    settings: AutoSettings,
    frame: Frame,
    taste: Scorer,
    coefficients: Coefficients,
    kept: PreviousFit[AutoScorer] | None,
) -> AutoScorer:
    """All but the model of visits. ``kept`` is the previous fit, if these are its coefficients."""
    snapshot = Snapshot.of(data, taste, frame.clock, coefficients.forecast, frame.types)
    if kept is None:
        snapshot = snapshot.with_own_forecast(settings.seed)
        coefficients = replace(coefficients, forecast=snapshot.forecast)
    if kept and kept.is_slight:
        features = kept.scorer.features.carried_over(snapshot, data, kept.changes(), threads)
    else:
        features = Features.fit(coefficients.signal_types, snapshot, data, threads)
    return AutoScorer(features, coefficients)


def learned_ranker(data: Dataset, threads: Threads, frame: Frame, settings: AutoSettings) -> Ranker | None:
    """That of the model of visits."""
    return VisitPredictor.learned_ranker(data, frame.visits_horizon, settings.seed, threads)


def visit_predictor(
    data: Dataset,
    threads: Threads,
    settings: AutoSettings,
    frame: Frame,
    ranker: Ranker | None,
    kept: PreviousFit[AutoScorer] | None,
) -> VisitPredictor | None:
    """The ranker is learned here, unless it is given or is ``kept`` with the coefficients."""
    if kept and (previous := kept.scorer.next_predictor):
        if kept.is_slight and previous.is_current:
            return previous.followed(data, kept.changes(), threads)
        ranker = previous.ranker
    return VisitPredictor.fit(data, frame.visits_horizon, ranker, settings.seed, threads)
