"""AutoPF's public class."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

from tallyrec.data.dataset import Dataset
from tallyrec.models.auto.scorer import AutoScorer
from tallyrec.models.auto.settings import NAME, AutoSettings
from tallyrec.models.auto.trainer import AutoTrainer
from tallyrec.models.base import AnyModel, Model
from tallyrec.models.sections import FamilyReport
from tallyrec.query.fitted import fitted
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.trainer import PreviousFit


class AutoPF(AutoSettings, Model[AutoSettings, AutoScorer]):
    """What each user will take next, from taste, trend and habit, weighted as the log's last days suggest.

    A score is the probability of at least one event of the pair within the horizon. A log without times, or
    with too few events to learn from, gets the taste model's ranking and a notice.

    Parameters
    ----------
    n_factors
        The taste model's, in place of its own.
    seed
        Fixes every random draw. It is added to the taste model's seed.
    n_threads
        By default, one for each processor.
    half_life
        The days in which an event loses half its weight in the taste model. Trend and habit need none.
    horizon
        The days ahead to predict. By default it follows the log's span and how often its users come back.
    goal
        The event type to predict, such as ``"purchase"``, or a list of types. The other events are evidence,
        and an item counts as seen only once it has a goal event. By default it is the log's purchases, if it
        has other types too. ``"any"`` predicts every event.
    taste
        Any other model or its name, by default ``EnsemblePF()`` with a few short chains. It is copied,
        and never fitted itself. A loaded AutoPF holds it as a dict of its name, under "model", and its
        settings.

    Examples
    --------
    >>> auto = tallyrec.AutoPF(horizon=7, taste=tallyrec.FastHNBF(n_factors=2)).fit(log)
    >>> "probability" in auto.recommend("ana", n=2).columns
    True
    """

    _name = NAME
    _settings_type = AutoSettings
    _search_space: ClassVar = {"taste": (None, "fasthnbf"), "n_factors": (16, None, 128)}
    _toy_settings: ClassVar = {"n_factors": 2, "half_life": None}
    _keeps_events = True
    _drops_low_ratings = True
    _learns_from_guests = True

    @property
    def fitted_horizon(self) -> float | None:
        """The days that the probabilities cover. None if the log's times could not be used."""
        clock = self._scorer.clock
        return None if clock is None else clock.horizon

    @property
    def fitted_goal(self) -> list[str] | None:
        """The event types that the probabilities are of. None if they are of any event."""
        goal = self._scorer.goal
        return None if goal is None else list(goal.types)

    def _settings_for_fit(self) -> AutoSettings:
        """With the taste model's half-life and threads, which apply before it is made."""
        taste = self._new_taste_model()
        return replace(super()._settings_for_fit(), half_life=taste.half_life, n_threads=taste.n_threads)

    def _check_runs_on_clusters(self) -> None:
        self._new_taste_model()._check_runs_on_clusters()

    def _lists_new_items(self) -> bool:
        return self._new_taste_model()._lists_new_items()

    def _trainer(
        self, settings: AutoSettings, backend: Backend, previous: PreviousFit[AutoScorer] | None
    ) -> AutoTrainer:
        return AutoTrainer(settings, backend, previous)

    def _restore_scorer(self, state: State, data: Dataset) -> AutoScorer:
        taste = self._new_taste_model()
        return AutoScorer.restore(state, data, partial(taste._restore_scorer, data=data))

    def _fitted_taste_model(self) -> AnyModel:
        """The taste model as a model of its own, sharing this one's memory."""
        model = self._fitted_settings._new_taste_model()
        model._fitted = replace(fitted(self), scorer=self._scorer.taste, settings=model._settings_for_fit())
        return model

    def _report(self) -> FamilyReport:
        from tallyrec.models.auto.report import family_report  # needs the extra "report"

        return family_report(self._scorer, self._fitted_taste_model()._report())
