"""AutoPF's signals on a sharded log. The workers fit their parts together, and the client only joins them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from tallyrec.data.dataset import Dataset, featured, with_ids, without_events
from tallyrec.data.events import occurring
from tallyrec.data.pairs import Pairs
from tallyrec.data.recency import weighted
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.team import Team
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.models.auto.clock import Clock, counted_span
from tallyrec.models.auto.coefficients import Coefficients
from tallyrec.models.auto.event_types import TypedOccasions
from tallyrec.models.auto.features import Features
from tallyrec.models.auto.forecast import Forecast
from tallyrec.models.auto.jobs import Frame, WholePast
from tallyrec.models.auto.next.past import Learned
from tallyrec.models.auto.next.predictor import VisitPredictor
from tallyrec.models.auto.next.ranker import Ranker
from tallyrec.models.auto.occasions import Occasions
from tallyrec.models.auto.scorer import AutoScorer
from tallyrec.models.auto.settings import AutoSettings
from tallyrec.models.auto.snapshot import Snapshot
from tallyrec.models.auto.windows import past_of_block
from tallyrec.numerics.threads import Threads
from tallyrec.query.scorer import Scorer
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.blocks import stacked_arrays

_NO_TASTE = cast(Scorer, None)  # which holds every user's history, and which no signal's fit reads


class _Part(NamedTuple):
    """What one block gives."""

    clock: Clock | None
    forecast: Forecast
    occasions: Occasions
    typed: TypedOccasions | None
    undone: TypedOccasions | None
    signals: State


def whole_past(backend: Backend, seed: int, frame: Frame, usual: Coefficients) -> WholePast:
    """The signals at the window's start. A sample's own are weaker, and would get too little weight."""
    parts = backend.together(partial(_past_part, frame, usual, seed))
    return parts[0]._replace(signals=[state for part in parts for state in part.signals])


def past_backend(backend: Backend, frame: Frame, settings: AutoSettings, items: Vocabulary) -> Backend:
    """Over every block's past, which has these ``items``. A user who came later has no pairs."""
    past = backend.mapped(partial(_past_block, frame, settings, items))
    past.change_outline(lambda whole: Dataset(whole.users, items, Pairs.empty(whole.n_users, len(items))))
    return past


def sharded_scorer(
    backend: Backend,
    seed: int,
    frame: Frame,
    taste: Scorer,
    coefficients: Coefficients,
    ranker: Ranker | None,
) -> AutoScorer:
    """As `jobs.scorer_of` and `jobs.visit_predictor` give it. A log without a ``ranker`` shows no visits."""
    backend.close_sample()
    data = backend.gather()
    parts = backend.together(partial(_part, frame, coefficients, seed))
    forecast, n_users = parts[0].forecast, [len(part.occasions.indptr) - 1 for part in parts]
    snapshot = Snapshot(
        taste,
        parts[0].clock,
        data.pairs,
        Occasions(*stacked_arrays([part.occasions for part in parts])),
        featured(data),
        None,
        forecast,
        frame.types,
        _stacked([part.typed for part in parts], n_users),
        _stacked([part.undone for part in parts], n_users),
    )
    features = Features.joined(coefficients.signal_types, snapshot, [part.signals for part in parts])
    scorer = AutoScorer(features, replace(coefficients, forecast=forecast))
    return scorer.with_next(_visit_predictor(backend, frame.visits_horizon, ranker) if ranker else None)


def _part(
    frame: Frame, coefficients: Coefficients, seed: int, block: Dataset, threads: Threads, team: Team
) -> _Part:
    if (clock := frame.clock) and block.events and block.last_time is not None:  # it is still the sample's
        window, _ = counted_span(block.events, clock.window.start, clock.window.end, team)
        clock = replace(clock, now=block.last_time, window=window)
    features = _features(frame._replace(clock=clock), coefficients, seed, block, threads, team)
    snapshot = features.snapshot
    return _Part(
        clock, snapshot.forecast, snapshot.occasions, snapshot.typed, snapshot.undone, features.state()
    )


def _past_part(
    frame: Frame, usual: Coefficients, seed: int, block: Dataset, threads: Threads, team: Team
) -> WholePast:
    clock = frame.clock and replace(frame.clock, now=frame.clock.window.start)
    past = past_of_block(block, frame.clock, frame.types, seed)
    items = block.items.take(team.all_max(occurring(past.items.ids, block.n_items)))
    past = _among(past, block.users, items)
    features = _features(frame._replace(clock=clock), usual, seed, past, threads, team)
    return WholePast(items, features.snapshot.trends, features.of_items, [features.state()])


def _past_block(frame: Frame, settings: AutoSettings, items: Vocabulary, block: Dataset) -> Dataset:
    past = _among(past_of_block(block, frame.clock, frame.types, settings.seed), block.users, items)
    return without_events(
        weighted(past, settings.half_life, frame.clock.window.start) if frame.clock else past
    )


def _among(data: Dataset, users: Vocabulary, items: Vocabulary) -> Dataset:
    return with_ids(data, Renumbering.between(data.users, users), Renumbering.between(data.items, items))


def _features(
    frame: Frame, coefficients: Coefficients, seed: int, block: Dataset, threads: Threads, team: Team
) -> Features:
    snapshot = Snapshot.of(block, _NO_TASTE, frame.clock, coefficients.forecast, frame.types)
    snapshot = replace(snapshot, team=team).with_own_forecast(seed)
    return Features.fit(coefficients.signal_types, snapshot, block, threads)


def _stacked(blocks: Sequence[TypedOccasions | None], n_users: Sequence[int]) -> TypedOccasions | None:
    """A block that has none gets empty rows."""
    if (some := next(filter(None, blocks), None)) is None:
        return None
    no_entries = [array[:0] for array in some[1:]]
    filled = [
        block or [np.zeros(count + 1, np.int64), *no_entries]
        for block, count in zip(blocks, n_users, strict=True)
    ]
    return TypedOccasions(*stacked_arrays(filled))


def _visit_predictor(backend: Backend, horizon: float, ranker: Ranker) -> VisitPredictor:
    parts = backend.together(partial(VisitPredictor.learned_part, horizon))
    names, takes_again = parts[0]
    learned = {name: Learned.joined([own[name] for own, _ in parts]) for name in names}
    return VisitPredictor(backend.gather(), horizon, learned, takes_again, ranker)
