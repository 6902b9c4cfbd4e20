"""AutoPF's fit: the taste model on the log's past and on all of it, the coefficients, and the visits."""

import logging
from dataclasses import replace
from functools import partial

from tallyrec.messages import counted, option
from tallyrec.models.auto import jobs, signals
from tallyrec.models.auto.coefficients import Coefficients
from tallyrec.models.auto.event_types import EventTypes
from tallyrec.models.auto.next.ranker import Ranker
from tallyrec.models.auto.occasions import require_supported
from tallyrec.models.auto.scorer import AutoScorer
from tallyrec.models.auto.settings import AutoSettings
from tallyrec.models.auto.sharded import past_backend, sharded_scorer, whole_past
from tallyrec.models.auto.taste_fit import TasteFit
from tallyrec.query.scorer import Scorer
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.trainer import PreviousFit, Progress, Record, Trainer

logger = logging.getLogger(__name__)


_FEW_HITS = 30
_MIN_SLIGHT_PAIRS = 30_000  # a smaller log is fitted again whole in about a second


class AutoTrainer(Trainer[AutoScorer]):
    """The trace is that of the taste fit of the whole log. Only the back end's processes read the log.

    Of a sharded log, the coefficients are learned on a sample of the users.

    An update keeps the coefficients if they have all of today's features, and the window is much the same.
    It is then *slight*: the chains, the links and the tables of visits change only for the young items.
    """

    def __init__(
        self, settings: AutoSettings, backend: Backend, previous: PreviousFit[AutoScorer] | None
    ) -> None:
        self._settings = settings
        self._backend = backend
        require_supported(backend.gather().pairs.shape)
        if backend.is_sharded:
            logger.info(
                "AutoPF learns its weights from a sample of %.0f%% of the users.", 100 * backend.sampled_share
            )
        self._frame, self._coefficients = backend.sample().run(
            jobs.starting_point,
            settings,
            EventTypes.of(backend.gather(), settings.goal),
            previous.scorer if previous else None,
        )
        clock, types, _ = self._frame
        self._usual = Coefficients.usual(signals.suiting(types)) if clock else Coefficients.without_times()
        self._kept = None  # the previous fit, if its coefficients stay
        if previous and self._coefficients is not None:
            self._kept = previous = replace(
                previous, is_slight=bool(previous.degrees.sum() >= _MIN_SLIGHT_PAIRS)
            )
        elif previous and previous.scorer.clock and not clock:  # its taste model was not fitted to rank alone
            previous = None

        self._taste_model = settings._new_taste_model()
        goes_on = clock is not None and self._taste_model._continues_from_its_past
        if clock is not None:
            self._taste_model = self._taste_model._beside_other_signals(backend)
        self._past: TasteFit | None = None
        self._whole_past: jobs.WholePast | None = None  # until the coefficients are learned
        self._whole: TasteFit | None = None
        self._ranker: Ranker | None = None  # of the visits, if a second worker has learned it meanwhile
        if self._kept is not None or not goes_on:
            start = previous.with_scorer(previous.scorer.taste) if previous else None
            self._whole = TasteFit(self._taste_model, backend, start)

    @property
    def atomic_steps(self) -> bool:  # type: ignore[override]
        running = self._running()
        return running is None or running.atomic_steps

    def advance(self) -> Record | None:
        if self._whole and self._whole.trainer:
            return self._whole.advance()
        if self._past and self._past.trainer:
            self._past.advance()
        elif self._coefficients is None and self._past is None:
            self._begin_past()
        elif self._coefficients is None:
            self._learn()
        elif self._whole is None:
            self._begin_whole()
        else:
            self.finished = True
        return None

    def stop_early(self) -> None:
        assert self._whole is not None
        self._whole.stop_early()

    def progress(self) -> Progress:
        running = self._running()
        if running is None:
            return Progress("Trend and habit", 0, 1)
        stage, done, total = running.progress()
        when = "now" if self._whole and self._whole.trainer else "in the past"
        return Progress(f"Taste {when}: {stage.lower()}", done, total)

    def result(self) -> AutoScorer:
        assert self._coefficients is not None and self._whole is not None
        self._past = None
        settings, frame, kept = self._settings, self._frame, self._kept
        taste, coefficients = self._whole.scorer, self._coefficients
        if self._backend.is_sharded:
            ranker = self._ranker or self._backend.sample().run(jobs.learned_ranker, frame, settings)
            return sharded_scorer(self._backend, settings.seed, frame, taste, coefficients, ranker)
        scorer, next_predictor = self._backend.run_both(
            partial(
                jobs.scorer_of,
                settings=settings,
                frame=frame,
                taste=taste,
                coefficients=coefficients,
                kept=kept,
            ),
            partial(jobs.visit_predictor, settings=settings, frame=frame, ranker=self._ranker, kept=kept),
        )
        return scorer.with_next(next_predictor)

    def state(self) -> State:
        state = State({"sampled_share": self._backend.sampled_share}, {})
        state = state.with_child("types", self._frame.types.state())
        for name, part in (
            ("past", self._past),
            ("coefficients", self._coefficients),
            ("whole", self._whole),
        ):
            if part is not None:
                state = state.with_child(name, part.state())
        return state

    def resume(self, state: State) -> None:
        # With another sample or other types, what it has learned from the past is no use.
        has_same_sample = state.header.get("sampled_share", 1.0) == self._backend.sampled_share
        if has_same_sample and EventTypes.restore(state.child("types")) == self._frame.types:
            if "past" in state.header:
                self._begin_past()
                assert self._past is not None
                self._past.resume(state.child("past"))
            if "coefficients" in state.header:
                self._coefficients = Coefficients.restore(state.child("coefficients"))
        if "whole" in state.header:
            if self._whole is None:
                self._begin_whole()
            assert self._whole is not None
            self._whole.resume(state.child("whole"))

    def _running(self) -> Trainer[Scorer] | None:
        """The trainer of the taste fit that is under way."""
        return next((fit.trainer for fit in (self._whole, self._past) if fit and fit.trainer), None)

    def _begin_past(self) -> None:
        """Cut the log, and start a taste fit on its past. It stops where any fit of the whole log did."""
        backend, frame, settings = self._backend, self._frame, self._settings
        if backend.is_sharded:
            self._whole_past = whole_past(backend, settings.seed, frame, self._usual)
            past = past_backend(backend, frame, settings, self._whole_past.items)
        elif (data := backend.run(jobs.past_of, frame, settings)) is not None:
            past = backend.over(data)
        else:
            self._coefficients = self._usual
            return
        max_records = self._whole.max_records if self._whole else None
        self._past = TasteFit(self._taste_model, past, max_records=max_records)

    def _begin_whole(self) -> None:
        """Go on from the fit of the past. The other way round, the window would leak into its features."""
        start = None
        if self._past is not None and self._past.trainer is None:
            items = self._backend.sample().gather().items
            item_rows, degrees = (
                self._past.backend.gather().items.indices(items.ids),
                self._backend.item_degrees(),
            )
            start = PreviousFit(self._past.scorer, item_rows, degrees, degrees * (item_rows < 0))
        self._whole = TasteFit(self._taste_model, self._backend, start)

    def _learn(self) -> None:
        assert self._past is not None
        frame, settings, taste = self._frame, self._settings, self._past.scorer
        if self._past.backend.is_sharded:
            taste = taste.of_items_alone()
        learning = partial(
            jobs.learned_coefficients,
            frame=frame,
            settings=settings,
            taste=taste,
            usual=self._usual,
            whole=self._whole_past,
        )
        if self._backend.is_local:  # where the visits would only take memory until the end
            learned = self._backend.run(learning)
        else:
            ranking = partial(jobs.learned_ranker, frame=frame, settings=settings)
            learned, self._ranker = self._backend.sample().run_both(learning, ranking)
        self._past.backend.close()
        self._whole_past = None
        n_new, n_repeats, _ = learned.reliability[:, :, 2].sum(axis=1)
        clock, types, _ = self._frame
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
        if self._whole is not None:
            self._past = None
