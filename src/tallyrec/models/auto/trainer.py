"""AutoPF's fit: the taste model on the whole log, the same on the log's past, and then the weights."""

import logging
from dataclasses import replace

from tallyrec.data.dataset import latest_time
from tallyrec.data.events import Events
from tallyrec.data.horizon import default_horizon
from tallyrec.data.item_table import ItemTable
from tallyrec.data.recency import DAY
from tallyrec.data.splits import time_text
from tallyrec.io.interactions import Interactions
from tallyrec.messages import option
from tallyrec.models.auto.learning import learn
from tallyrec.models.auto.occasions import require_supported
from tallyrec.models.auto.scorer import MAX_HORIZON, MIN_HORIZON, AutoScorer, Clock, occasions_of
from tallyrec.models.auto.settings import AutoSettings
from tallyrec.models.auto.snapshot import Snapshot
from tallyrec.models.auto.taste_fit import TasteFit
from tallyrec.models.auto.weights import Weights
from tallyrec.models.auto.windows import MIN_WINDOW_EVENTS, Window, random_window, timed_window, window_end
from tallyrec.numerics.threads import Threads
from tallyrec.query.scorer import Scorer
from tallyrec.storage.arrays import State, prefixed, unprefixed
from tallyrec.training.backend import Backend
from tallyrec.training.trainer import PreviousFit, Progress, Record, Trainer

logger = logging.getLogger(__name__)

_WITHOUT_TIMES = (
    "AutoPF ranks by taste alone. A probability is the chance that the user would have the item "
    "if the log were a quarter larger."
)


class AutoTrainer(Trainer[AutoScorer]):
    """The history is that of the first taste fit. An update keeps weights that are under a horizon old.

    Only the back end's processes read the events and pairs.
    """

    def __init__(
        self, settings: AutoSettings, backend: Backend, previous: PreviousFit[AutoScorer] | None
    ) -> None:
        self._settings = settings
        self._backend = backend
        require_supported(backend.gather().pairs.shape)
        self._clock, self._weights = backend.run(
            _starting_point, settings.horizon, previous.scorer if previous else None
        )
        previous_taste = None
        if previous:
            taste = previous.scorer.snapshot.taste
            previous_taste = PreviousFit(taste, previous.item_rows, previous.degrees, previous.degrees_gained)
        self._whole = TasteFit(settings._new_taste_model(), backend, previous_taste)
        self._window: Window | None = None
        self._past: TasteFit | None = None

    @property
    def atomic_steps(self) -> bool:  # type: ignore[override]
        running = self._running()
        return running is None or running.atomic_steps

    def advance(self) -> Record | None:
        if running := self._running():
            record = running.advance()
            return record if running is self._whole else None
        if self._weights is None and self._past is None:
            self._begin_past()
        elif self._weights is None:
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
        return Progress(
            f"Taste {'now' if running is self._whole else 'in the past'}: {stage.lower()}", done, total
        )

    def result(self) -> AutoScorer:
        assert self._weights is not None
        snapshot = self._backend.run(_snapshot, self._whole.scorer, self._clock)
        return AutoScorer(snapshot, self._weights, self._clock)

    def state(self) -> State:
        parts = {"whole": self._whole.state()}
        if self._weights is not None:
            parts["weights"] = State({}, self._weights.arrays())
        elif self._past is not None:
            parts["past"] = self._past.state()
        arrays = {
            key: array for name, part in parts.items() for key, array in prefixed(name, part.arrays).items()
        }
        return State({name: part.header for name, part in parts.items()}, arrays)

    def resume(self, state: State) -> None:
        self._whole.resume(state.part("whole"))
        if "weights" in state.header:
            self._weights = Weights.restore(unprefixed("weights", state.arrays))
        elif "past" in state.header:
            self._begin_past()
            assert self._past is not None
            self._past.resume(state.part("past"))

    def _running(self) -> TasteFit | None:
        return next((fit for fit in (self._whole, self._past) if fit and not fit.finished), None)

    def _begin_past(self) -> None:
        """Cut the log, and start a taste fit on its past that stops where the first one did."""
        self._window = self._backend.run(_window, self._clock, self._settings.seed, self._settings.half_life)
        if self._window is None:
            self._weights = Weights.usual(with_times=False)
            return
        model = self._settings._new_taste_model()
        self._past = TasteFit(
            model, self._backend.over(self._window.past), max_records=self._whole.max_records
        )

    def _learn(self) -> None:
        assert self._window is not None and self._past is not None
        weights = self._past.backend.run(_learned, self._past.scorer, self._window, self._settings.seed)
        self._past.backend.close()
        n_new, n_repeats, _ = weights.reliability[:, :, 2].sum(axis=1)
        if self._clock is not None and n_repeats == 0:
            logger.info("Nobody took an item again in that window, so repeats get probabilities near 0.")
        if self._clock is not None and n_new == 0:
            logger.info("Nobody took a new item in that window, so new items get probabilities near 0.")
        self._weights = weights
        self._past = None
        self._window = None


def _window(
    data: Interactions, threads: Threads, clock: Clock | None, seed: int, half_life: float | None
) -> Window | None:
    data = replace(data, item_table=ItemTable())  # only items with a past teach the weights
    if clock is None:
        return random_window(data, seed)
    return timed_window(data, clock.window_end, clock.horizon, half_life)


def _learned(past: Interactions, threads: Threads, taste: Scorer, window: Window, seed: int) -> Weights:
    return learn(Snapshot.fit(taste, past, window.occasions, threads), window, seed, threads)


def _snapshot(data: Interactions, threads: Threads, taste: Scorer, clock: Clock | None) -> Snapshot:
    return Snapshot.fit(taste, data, None if clock is None else occasions_of(data, clock), threads)


def _starting_point(
    data: Interactions, threads: Threads, horizon: float | None, previous: AutoScorer | None
) -> tuple[Clock | None, Weights | None]:
    """The clock, or None if times cannot be used, and any weights that need not be learned again."""
    if previous is None or previous.clock is None:
        clock = _new_clock(data, horizon)
        return clock, previous.weights if previous and clock is None else None
    assert data.events is not None
    old = previous.clock
    now = max(window_end(data.events, old.horizon) or old.now, old.now)
    if now - old.window_end < old.horizon * DAY:
        _warn_of_later_events(data.events, now)
        return replace(old, now=now), previous.weights
    return _new_clock(data, old.horizon), None


def _new_clock(data: Interactions, horizon: float | None) -> Clock | None:
    """Find the window to learn from, and say which it is or why there is none."""
    now = latest_time(data)
    if data.events is None and now is not None:
        logger.warning("The model began without times, so only a fresh fit can use them. %s", _WITHOUT_TIMES)
        return None
    if data.events is None or now is None:
        logger.warning(
            "The data has no times (name their column with %s). %s", option("time"), _WITHOUT_TIMES
        )
        return None
    if data.events.times.min() == data.events.times.max():
        logger.warning("Every event has the same time. %s", _WITHOUT_TIMES)
        return None
    chosen = "" if horizon else f" (chosen from the log; set it with {option('horizon')})"
    horizon = horizon or min(max(default_horizon(data.events), MIN_HORIZON), MAX_HORIZON)
    days = "1 day" if horizon == 1 else f"{horizon:g} days"
    end = window_end(data.events, horizon)
    if end is None:
        logger.warning(
            "No recent window of %s%s has %d events whose user and item were seen before it. %s",
            *(days, chosen, MIN_WINDOW_EVENTS, _WITHOUT_TIMES),
        )
        return None
    logger.info(
        "The horizon is %s%s. AutoPF learns from the %s up to %s.", days, chosen, days, time_text(end)
    )
    _warn_of_later_events(data.events, end)
    return Clock(horizon, end, end)


def _warn_of_later_events(events: Events, now: float) -> None:
    if (latest := float(events.times.max())) > now:
        logger.warning(
            "The events after %s, up to %s, are too few to learn from, so the model's now is the first of "
            "those dates. If the later ones are wrong, remove them.",
            *(time_text(now), time_text(latest)),
        )
