"""The life of every model: its fit, its updates and its file."""

import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, cast

import numpy as np

from tallyrec.data.dataset import Dataset, with_every_featured_item, with_only_columns
from tallyrec.data.merging import merged, new_events, with_tables_of
from tallyrec.data.splits import without_users
from tallyrec.data.vocabulary import Ids
from tallyrec.errors import SettingsError
from tallyrec.io.features import FeaturesLike
from tallyrec.io.inputs import DataLike, as_interactions, as_more_of
from tallyrec.messages import option
from tallyrec.models.params import ParamMethods
from tallyrec.models.results import ResultMethods
from tallyrec.models.sections import FamilyReport
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.query.capabilities import with_items
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.query.ids import known_indices
from tallyrec.query.inspection import InspectionMethods
from tallyrec.query.methods import QueryMethods
from tallyrec.query.scorer import Scorer
from tallyrec.settings import SettingsT, copy_as, function, saved_values, thread_count
from tallyrec.storage import model_file
from tallyrec.storage.arrays import State
from tallyrec.storage.model_file import SavedModel
from tallyrec.storage.spool import Spool
from tallyrec.training.backend import Backend
from tallyrec.training.checkpoints import Checkpoints, FitIdentity
from tallyrec.training.loop import Callback, Monitors, train
from tallyrec.training.placement import local_backend, open_backend
from tallyrec.training.trainer import PreviousFit, Trainer

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

ScorerT = TypeVar("ScorerT", bound=Scorer)


class Model(QueryMethods, InspectionMethods, ResultMethods, ParamMethods, ABC, Generic[SettingsT, ScorerT]):
    """What every model can do. Make one of its subclasses, such as `FastHNBF`, or `load` a saved one.

    Examples
    --------
    >>> isinstance(model, tallyrec.Model)
    True
    """

    # A family fills these in, and the two abstract methods. docs/architecture.md has the steps.
    _name: ClassVar[str]  # its key in the registry, on the command line and in model files
    _settings_type: type[SettingsT]
    _search_space: ClassVar[Mapping[str, tuple[object, ...]]]  # the values that `compare` may try
    _toy_settings: ClassVar[Mapping[str, object]]  # for a tiny fit that loads every kernel
    _runs_on_clusters: ClassVar[bool] = True
    _needs_graph: ClassVar[bool] = False  # whether it refuses data of users and items
    _keeps_events: ClassVar[bool] = False  # whether the trainer and the fitted model get the timed events
    _event_columns: ClassVar[tuple[str, ...]] = ()  # the named columns that they get, such as "context"
    _uses_contexts: ClassVar[bool] = False

    def fit(
        self,
        data: DataLike,
        *,
        item_features: FeaturesLike | None = None,
        progress: bool = False,
        callback: Callback | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float | None = None,
        resume: bool = False,
        client: "Client | None" = None,
    ) -> Self:
        """Fit afresh, and return the model.

        Parameters
        ----------
        data
            `Interactions`, a `scan`, a file, a pandas, Polars or Arrow table, or a sparse matrix of users by
            items.
        item_features
            A file or table with a row for each item: its id, and any categories, lists, text and numbers.
            Every model keeps it. `EnsemblePF` and `AutoPF` learn from it, and list items that have no events.
        progress
            Show a bar on standard error.
        callback
            Called with each new row of `history` as a dict. Returning True ends the fit early.
        checkpoint
            A file that takes the fit's state on Ctrl-C, and from time to time.
        checkpoint_every
            The seconds between checkpoints, by default about 60.
        resume
            Go on from ``checkpoint``, which must come from the same data and settings.
        client
            A Dask ``Client``, whose workers do the work. The model's histories are then kept in a temporary
            file: beside any ``checkpoint``, or else in the system's folder for such files.

        Examples
        --------
        >>> tallyrec.FastHNBF(n_factors=2).fit(log).user_factors.shape
        (6, 2)
        """
        settings = self._settings_for_fit()
        callbacks = [
            function("callback", each) for each in (self._own_callback(), callback) if each is not None
        ]
        if resume and checkpoint is None:
            raise SettingsError(f"{option('resume', True)} needs the checkpoint to go on from.")
        if client is not None:
            self._check_runs_on_clusters()
        spool = Spool(None if checkpoint is None else Path(checkpoint).absolute().parent)
        with limited_threads(thread_count(settings)), ExitStack() as stack:
            is_temporary = checkpoint is None and client is not None
            if is_temporary:  # to go back to when a worker is lost
                checkpoint = Path(stack.enter_context(TemporaryDirectory(prefix="tallyrec-")), "checkpoint")
            checkpoints = None
            if checkpoint is not None:
                cluster_spool = None if client is None else spool
                checkpoints = Checkpoints(checkpoint, checkpoint_every, resume, cluster_spool, is_temporary)
            with_catalogue = partial(self._with_catalogue, item_features=item_features)
            backend = stack.enter_context(
                open_backend(data, settings, client, self._keeps_events, with_catalogue, spool)
            )
            if checkpoints:
                checkpoints.identify = lambda: FitIdentity(
                    self._name, saved_values(settings), backend.digest()
                )
            self._train(settings, backend, Monitors(progress, callbacks, checkpoints))
        return self

    def updated(
        self,
        data: DataLike | None = None,
        *,
        item_features: FeaturesLike | None = None,
        progress: bool = False,
        allow_replay: bool = False,
    ) -> Self:
        """A new model that has also seen ``data``. It starts from this model's state and keeps its settings.

        Parameters
        ----------
        data
            Events that the model has not seen, in any form that `fit` takes. They may bring new users, new
            items and more counts on old pairs. Timed events that it is known to have taken already are
            skipped, with a warning. Rows without times get the warning, and count again.
        item_features
            Rows to add to the item features, or to put in place of the same items' rows. Without ``data``,
            nothing is fitted again.
        progress
            Show a bar on standard error.
        allow_replay
            Count every event, without looking for those that the model has already taken.

        Examples
        --------
        >>> import pandas as pd
        >>> newer = model.updated(pd.DataFrame({"user": ["gil"], "item": ["tea"]}))
        >>> "gil" in newer.user_ids, "gil" in model.user_ids
        (True, False)
        """
        state = fitted(self)
        if data is None and item_features is None:
            raise SettingsError(
                f"There is nothing to add. Give new events, {option('item_features')} or both."
            )
        with limited_threads(state.n_threads):
            joined, new = state.data, None
            if data is not None:
                batch = as_more_of(state.data, data, with_columns=True)
                new = new_events(state.data, batch, allow_replay)
                half_life = state.settings.half_life
                joined = with_tables_of(joined, batch) if new is None else merged(joined, new, half_life)
            joined = self._unfitted_copy()._with_catalogue(joined, item_features)
            return self._with_table(joined) if new is None else self._with_events(joined, progress)

    def _with_catalogue(self, data: Dataset, item_features: FeaturesLike | None) -> Dataset:
        """The data with any more features, and with the event columns and the items that the family takes."""
        taken = ("context",) if self._uses_contexts else self._event_columns
        for name in data.event_columns:
            if name not in taken:
                logger.warning(
                    "%s ignores the %ss. To learn from them, choose a model that takes them.",
                    type(self).__name__,
                    name,
                )
        data = with_only_columns(data, taken)
        if item_features is not None:
            data = as_interactions(data).with_item_features(item_features)
        return with_every_featured_item(data) if self._lists_new_items() else data

    def _with_table(self, data: Dataset) -> Self:
        """A new model with this fit, for data that has the same events."""
        state = fitted(self)
        scorer = state.scorer
        old, new = state.data.item_table.features, data.item_table.features
        if (
            new
            and new is not old
            and not (data.items == state.data.items and new.differs_only_in_status(old))
        ):
            scorer = with_items(scorer, data, state.data.items.indices(data.items.ids))
        model = self._unfitted_copy()
        model._fitted = replace(state, data=data, scorer=scorer)
        return model

    def _with_events(self, joined: Dataset, progress: bool) -> Self:
        """A new model that is fitted to this one's data joined with more events."""
        old = fitted(self).data
        settings = self._fitted_settings
        previous = None
        if joined.n_pairs > 2 * old.n_pairs:
            logger.info("The new data outweighs the old, so the model is fitted afresh to both.")
        else:
            previous = PreviousFit.lined_up(self._scorer, old, joined)
        model = self._unfitted_copy()
        with local_backend(joined, settings) as backend:
            model._train(settings, backend, Monitors(progress), previous)
        return model

    def without_users(self, users: Ids) -> Self:
        """A new model without some users' ids, histories and factors.

        The items' factors still sum over everyone who was there. Only a fresh `fit` removes that too.
        A graph's node is an item as well, so the model of a graph is fitted afresh without it.

        Parameters
        ----------
        users
            One user's id, or several.

        Examples
        --------
        >>> model.without_users(["ana", "bo"]).user_ids.tolist()
        ['cy', 'di', 'ed', 'flo']
        """
        state = fitted(self)
        removed = known_indices(state.data.users, users, "user")
        data = without_users(state.data, removed)
        model = self._unfitted_copy()
        if data.n_items < state.data.n_items:  # a scorer can drop users, but not items
            with limited_threads(state.n_threads), local_backend(data, state.settings) as backend:
                model._train(self._fitted_settings, backend, Monitors())
        elif len(removed):
            kept = np.setdiff1d(np.arange(state.data.n_users), removed)
            model._fitted = replace(state, data=data, scorer=state.scorer.select_users(kept, data))
        else:
            model._fitted = state
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model, users' histories included, to one file that `tallyrec.load` opens.

        Parameters
        ----------
        path
            The file to write. An earlier one stays whole until the new one is complete. To change
            a file that others may change too, load and save it within `tallyrec.locked`.

        Examples
        --------
        >>> model.save("plays.tally")
        """
        model_file.write(path, self._as_saved())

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

    def _lists_new_items(self) -> bool:
        """Whether items that have only features join the data, as items without pairs."""
        return False

    def _report(self) -> FamilyReport:
        """What the family adds to the report."""
        return FamilyReport()

    def _own_callback(self) -> Callback | None:
        """A callback that is among the family's settings."""
        return None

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

    def _train(
        self,
        settings: SettingsT,
        backend: Backend,
        monitors: Monitors,
        previous: PreviousFit[ScorerT] | None = None,
    ) -> None:
        scorer, trace = train(partial(self._trainer, settings, backend, previous), backend, monitors)
        self._fitted = Fitted(backend.gather(), scorer, settings, trace, time.time())

    def _as_saved(self) -> SavedModel:
        state = fitted(self)
        settings = saved_values(state.settings)
        return SavedModel(
            self._name,
            settings,
            state.data,
            state.history,
            state.scorer.state(),
            state.fit_time,
        )

    def _restore(self, saved: SavedModel) -> None:
        """Take on a saved fit."""
        build: Callable[..., SettingsT] = self._settings_type
        settings = copy_as(self._settings_type, build(**saved.settings))
        as_fitted = copy(self)
        vars(as_fitted).update(vars(settings))  # its own settings may have changed since
        scorer = as_fitted._restore_scorer(saved.scorer, saved.data)
        self._fitted = Fitted(saved.data, scorer, settings, saved.trace, saved.fit_time)

    def __copy__(self) -> Self:
        """A fit never changes, so a shallow copy shares it."""
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        return model

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the class's public name, the settings and the model file's bytes, which outlive a rename."""
        package = import_module("tallyrec")
        kind = type(self)
        is_public = getattr(package, kind.__name__, None) is kind
        content = None if self._fitted is None else model_file.to_bytes(self._as_saved())
        attributes = {name: value for name, value in vars(self).items() if name != "_fitted"}
        return package._blank_model, (kind.__name__ if is_public else kind,), (attributes, content)

    def __setstate__(self, state: tuple[dict[str, object], bytes | None]) -> None:
        attributes, content = state
        vars(self).update(attributes)
        if content is not None:
            self._restore(model_file.from_bytes(content))


AnyModel = Model[Any, Any]
"""A model of any family."""
