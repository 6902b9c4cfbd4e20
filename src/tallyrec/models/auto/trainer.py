"""AutoPF's fit: the taste model on the whole log and on its past, the coefficients, and the visits."""

import logging
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from tallyrec.data.dataset import Dataset, without_events
from tallyrec.data.horizon import default_horizon
from tallyrec.data.side_table import SideTable
from tallyrec.data.traffic import DAY
from tallyrec.messages import counted, option
from tallyrec.models.auto import signals
from tallyrec.models.auto.clock import Clock, new_clock
from tallyrec.models.auto.coefficients import Coefficients
from tallyrec.models.auto.event_types import EventTypes
from tallyrec.models.auto.features import Features
from tallyrec.models.auto.learning import learn
from tallyrec.models.auto.next.predictor import VisitPredictor
from tallyrec.models.auto.next.ranker import Ranker
from tallyrec.models.auto.occasions import require_supported
from tallyrec.models.auto.pooling import ENOUGH_HITS, with_pooled_repeats
from tallyrec.models.auto.scorer import AutoScorer
from tallyrec.models.auto.settings import AutoSettings
from tallyrec.models.auto.snapshot import Snapshot
from tallyrec.models.auto.taste_fit import TasteFit
from tallyrec.models.auto.windows import cut_window, earlier_windows
from tallyrec.numerics.threads import Threads
from tallyrec.query.scorer import Scorer
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.trainer import PreviousFit, Progress, Record, Trainer

logger = logging.getLogger(__name__)


_FEW_HITS = 30


class _Frame(NamedTuple):
    """What is settled before anything is learned."""

    clock: Clock | None  # None if times cannot be used
    types: EventTypes


class AutoTrainer(Trainer[AutoScorer]):
    """The trace is that of the first taste fit. Only the back end's processes read the events and pairs.

    An update keeps the coefficients if they have all of today's features, and the window is much the same.
    """

    def __init__(
        self, settings: AutoSettings, backend: Backend, previous: PreviousFit[AutoScorer] | None
    ) -> None:
        self._settings = settings
        self._backend = backend
        require_supported(backend.gather().pairs.shape)
        self._frame, self._coefficients = backend.run(
            _starting_point, settings, previous.scorer if previous else None
        )
        clock, types = self._frame
        self._usual = Coefficients.usual(signals.suiting(types)) if clock else Coefficients.without_times()
        self._ranker = None  # of what comes next, which is kept as long as the coefficients are
        if previous and self._coefficients is not None and previous.scorer.next_predictor:
            self._ranker = previous.scorer.next_predictor.ranker
        previous_taste = None
        if previous:
            taste = previous.scorer.taste
            previous_taste = PreviousFit(taste, previous.item_rows, previous.degrees, previous.degrees_gained)
        self._whole = TasteFit(settings._new_taste_model(), backend, previous_taste)
        self._past: TasteFit | None = None

    @property
    def atomic_steps(self) -> bool:  # type: ignore[override]
        running = self._running()
        return running is None or running.atomic_steps

    def advance(self) -> Record | None:
        if self._whole.trainer:
            return self._whole.advance()
        if self._past and self._past.trainer:
            self._past.advance()
        elif self._coefficients is None and self._past is None:
            self._begin_past()
        elif self._coefficients is None:
            self._learn()
        else:
            self.finished = True
        return None

    def stop_early(self) -> None:
        self._whole.stop_early()

    def progress(self) -> Progress:
        running = self._running()
        if running is None:
            return Progress("Trend and habit", 0, 1)
        stage, done, total = running.progress()
        when = "now" if self._whole.trainer else "in the past"
        return Progress(f"Taste {when}: {stage.lower()}", done, total)

    def result(self) -> AutoScorer:
        assert self._coefficients is not None
        parts = self._whole.scorer, self._frame, self._coefficients, self._ranker
        return self._backend.run(_scorer, self._settings, *parts)

    def state(self) -> State:
        state = State({}, {}).with_child("whole", self._whole.state())
        state = state.with_child("types", self._frame.types.state())
        if self._coefficients is not None:
            return state.with_child("coefficients", self._coefficients.state())
        return state if self._past is None else state.with_child("past", self._past.state())

    def resume(self, state: State) -> None:
        self._whole.resume(state.child("whole"))
        if EventTypes.restore(state.child("types")) != self._frame.types:  # so what it learned is no use
            return
        if "coefficients" in state.header:
            self._coefficients = Coefficients.restore(state.child("coefficients"))
        elif "past" in state.header:
            self._begin_past()
            assert self._past is not None
            self._past.resume(state.child("past"))

    def _running(self) -> Trainer[Scorer] | None:
        """The trainer of the taste fit that is under way."""
        return self._whole.trainer or (self._past.trainer if self._past else None)

    def _begin_past(self) -> None:
        """Cut the log, and start a taste fit on its past that stops where the first one did."""
        past = self._backend.run(_past, self._frame, self._settings)
        if past is None:
            self._coefficients = self._usual
            return
        model = self._settings._new_taste_model()
        self._past = TasteFit(model, self._backend.over(past), max_records=self._whole.max_records)

    def _learn(self) -> None:
        assert self._past is not None
        learned = self._backend.run(_learned, self._frame, self._settings, self._past.scorer, self._usual)
        self._past.backend.close()
        n_new, n_repeats, _ = learned.reliability[:, :, 2].sum(axis=1)
        clock, types = self._frame
        if clock is not None and types.goal is not None:
            if (n_hits := round(n_new + n_repeats)) < _FEW_HITS:
                logger.warning(
                    "That window has only %s with the goal %s, so its probabilities are rough. "
                    "A longer %s has more.",
                    *(counted(n_hits, "pair"), types.goal, option("horizon")),
                )
        elif clock is not None and n_repeats == 0:
            logger.info("Nobody took an item again in that window, so repeats get probabilities near 0.")
        elif clock is not None and n_new == 0:
            logger.info("Nobody took a new item in that window, so new items get probabilities near 0.")
        self._coefficients = learned
        self._past = None


def _starting_point(
    data: Dataset, threads: Threads, settings: AutoSettings, previous: AutoScorer | None
) -> tuple[_Frame, Coefficients | None]:
    """The frame, and any coefficients that need not be learned again."""
    types = EventTypes.of(data, settings.goal)
    clock = new_clock(data, settings.horizon)
    if previous and previous.clock and clock and previous.coefficients.cover(signals.suiting(types)):
        assert data.events is not None
        if types.serve_as(previous.snapshot.types) and clock.has_a_window_like(previous.clock, data.events):
            return _Frame(replace(clock, window=previous.clock.window), types), previous.coefficients
    if clock is not None:
        logger.info("AutoPF learns from the %s.", clock.describe_window())
    return _Frame(clock, types), None


def _past(data: Dataset, threads: Threads, frame: _Frame, settings: AutoSettings) -> Dataset | None:
    """What the taste model needs of the window's past. No item there is new, so the item table is no use."""
    window = cut_window(replace(data, item_table=SideTable()), *frame, settings)
    return None if window is None else without_events(window.past)


def _learned(
    data: Dataset, threads: Threads, frame: _Frame, settings: AutoSettings, taste: Scorer, usual: Coefficients
) -> Coefficients:
    """The window is cut a second time here, so that its events take no memory while ``taste`` is fitted."""
    window = cut_window(data, *frame, settings)
    assert window is not None
    clock, types = frame
    is_pooled = bool(clock and types.goal and window.taken.n_pairs < ENOUGH_HITS)
    if clock and is_pooled:
        windows = chain([window], earlier_windows(data, clock, types, settings))
        usual = with_pooled_repeats(usual, windows, taste, settings.seed, threads)
    return learn(usual, window, taste, settings.seed, threads, is_pooled)


def _scorer(
    data: Dataset,
    threads: Threads,
    settings: AutoSettings,
    taste: Scorer,
    frame: _Frame,
    coefficients: Coefficients,
    ranker: Ranker | None,
) -> AutoScorer:
    clock, types = frame
    days = (
        clock.horizon if clock else (settings.horizon or default_horizon(data.events)) if data.events else 1.0
    )
    next_predictor = VisitPredictor.fit(data, days * DAY, ranker, settings.seed, threads)
    snapshot = Snapshot.of(data, taste, clock, coefficients.mixture, types)
    features = Features.fit(coefficients.signal_types, snapshot, data, threads)
    return AutoScorer(features, coefficients, next_predictor=next_predictor)
