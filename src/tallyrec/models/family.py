"""What a family of models supplies, and what it may call. ``docs/architecture.md`` has the steps."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Generic, Self, TypeVar, cast

from tallyrec.data.dataset import Dataset, with_every_featured_item, with_guests_items, with_only_columns
from tallyrec.errors import SettingsError
from tallyrec.families import offering
from tallyrec.io.features import FeaturesLike
from tallyrec.io.inputs import as_interactions
from tallyrec.models.params import ParamMethods
from tallyrec.models.sections import FamilyReport
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.query.scorer import Scorer
from tallyrec.settings import SettingsT, copy_as
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.liked import liked_backend
from tallyrec.training.loop import Callback, Monitors, train
from tallyrec.training.trainer import PreviousFit, Trainer

logger = logging.getLogger(__name__)

ScorerT = TypeVar("ScorerT", bound=Scorer)


class Family(ParamMethods, ABC, Generic[SettingsT, ScorerT]):
    """The private side of `Model`."""

    _fitted: Fitted | None = None

    # What a family supplies

    _name: ClassVar[str]  # its key in the registry, on the command line and in model files
    _settings_type: type[SettingsT]
    _search_space: ClassVar[Mapping[str, tuple[object, ...]]]  # the values that `compare` may try
    _toy_settings: ClassVar[Mapping[str, object]]  # for a tiny fit that loads every kernel
    _runs_on_clusters: ClassVar[bool] = True
    _needs_graph: ClassVar[bool] = False  # whether it refuses data of users and items
    _keeps_events: ClassVar[bool] = False  # whether the trainer and the fitted model get the timed events
    _drops_low_ratings: ClassVar[bool] = False  # whether a low rating is seen but not liked, and no count
    _learns_from_guests: ClassVar[bool] = False  # whether their baskets and their items count in a fit
    _continues_from_its_past: ClassVar[bool] = False  # whether an update is as good as a fit, and cheaper
    _event_columns: ClassVar[tuple[str, ...]] = ()  # the named columns that they get, such as "context"

    @abstractmethod
    def _trainer(
        self, settings: SettingsT, backend: Backend, previous: PreviousFit[ScorerT] | None
    ) -> Trainer[ScorerT]:
        """Begin a fit, afresh or from a ``previous`` one, or refuse one that cannot be done."""

    @abstractmethod
    def _restore_scorer(self, state: State, data: Dataset) -> ScorerT:
        """Undo the scorer's ``state``, checking everything."""

    def _settings_for_fit(self) -> SettingsT:
        """A copy of the settings, which later changes to the model leave alone."""
        return copy_as(self._settings_type, self)

    def _check_runs_on_clusters(self) -> None:
        if not self._runs_on_clusters:
            raise SettingsError(f"{type(self).__name__} runs on one machine. Fit it without a cluster.")

    def _beside_other_signals(self, backend: Backend) -> Self:
        """The model as AutoPF fits it, whose own links and trend may make some of its work needless."""
        return self

    def _lists_new_items(self) -> bool:
        """Whether items that have only features join the data, as items without pairs."""
        return False

    def _report(self) -> FamilyReport:
        """What the family adds to the report."""
        return FamilyReport()

    def _own_callback(self) -> Callback | None:
        """A callback that is among the family's settings."""
        return None

    # What every family gets

    @property
    def _scorer(self) -> ScorerT:
        return cast(ScorerT, fitted(self).scorer)

    @property
    def _fitted_settings(self) -> SettingsT:
        """The settings as they stood at the fit."""
        return cast(SettingsT, fitted(self).settings)

    def _describe_fit(self, shape: tuple[int, int]) -> str:
        return f"{self!r} on {shape[0]:,} users by {shape[1]:,} items"

    def _unfitted_copy(self) -> Self:
        """A new model with the settings that this one was fitted with."""
        return copy_as(type(self), self._fitted_settings)

    def _with_catalogue(
        self, data: Dataset, item_features: FeaturesLike | None, user_features: FeaturesLike | None = None
    ) -> Dataset:
        """The data with any more features, and with the event columns and the items that the family takes."""
        for name in data.event_columns:
            if name not in self._event_columns:
                logger.warning(
                    "%s ignores the %ss. %s learns from them.", type(self).__name__, name, offering(name)
                )
        data = with_only_columns(data, self._event_columns)
        if item_features is not None:
            data = as_interactions(data).with_item_features(item_features)
        if user_features is not None:
            data = as_interactions(data).with_user_features(user_features)
        if self._learns_from_guests:
            data = with_guests_items(data)
        return with_every_featured_item(data) if self._lists_new_items() else data

    def _train(
        self,
        settings: SettingsT,
        backend: Backend,
        monitors: Monitors,
        previous: PreviousFit[ScorerT] | None = None,
    ) -> None:
        def start() -> Trainer[ScorerT]:
            liked = liked_backend(backend, self._drops_low_ratings, settings.half_life)
            return self._trainer(settings, liked, previous)

        scorer, trace = train(start, backend, monitors)
        self._fitted = Fitted(backend.gather(), scorer, settings, trace, time.time(), self._drops_low_ratings)
