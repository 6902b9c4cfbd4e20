"""A model that has also seen newer events, or a newer item table."""

import logging
from dataclasses import replace
from typing import Self

from tallyrec.data.dataset import Dataset
from tallyrec.data.goals import refuse_untyped
from tallyrec.data.liking import liked_log
from tallyrec.data.merging import merged
from tallyrec.data.splits import without_removed_features
from tallyrec.errors import SettingsError
from tallyrec.io.features import FeaturesLike
from tallyrec.io.inputs import DataLike, as_interactions, as_more_of
from tallyrec.messages import option
from tallyrec.models.family import Family, ScorerT
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.query.capabilities import with_items
from tallyrec.query.fitted import fitted
from tallyrec.settings import SettingsT
from tallyrec.training.loop import Monitors
from tallyrec.training.placement import local_backend
from tallyrec.training.trainer import PreviousFit

logger = logging.getLogger(__name__)


class UpdatingMethods(Family[SettingsT, ScorerT]):
    """The methods of `Model` that add to its data."""

    def updated(
        self,
        data: DataLike | None = None,
        *,
        item_features: FeaturesLike | None = None,
        user_features: FeaturesLike | None = None,
        progress: bool = False,
        allow_replay: bool = False,
    ) -> Self:
        """A new model that has also seen ``data``. It starts from this model's state and keeps its settings.

        Parameters
        ----------
        data
            Events, in any form that `fit` takes. They may bring new users, new items, more counts on old
            pairs, and returns. Exports may overlap, repeat and come in any order: a timed row that the
            model has already counts once. Rows without times add up, unless they repeat a whole earlier
            batch. If nothing is new, nothing is fitted again.
        item_features
            Rows to add to the item features, or to put in place of the same items' rows. Without ``data``,
            nothing is fitted again.
        user_features
            The same for the table of users.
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
        if data is None and item_features is None and user_features is None:
            raise SettingsError(
                f"There is nothing to add. Give new events, {option('item_features')} or "
                f"{option('user_features')}."
            )
        with limited_threads(state.n_threads):
            joined = state.data
            if data is not None:
                batch = as_more_of(state.data, data, with_columns=True)
                batch = state.liked.liking.for_events_of(state.data).with_values(batch, state.data.items)
                refuse_untyped(batch, state.goal)
                joined = merged(state.data, batch, state.settings.half_life, allow_replay)
            has_new_guests = self._learns_from_guests and joined.guests is not state.data.guests
            has_same_events = joined.pairs is state.data.pairs and not has_new_guests
            if item_features is not None:
                joined = as_interactions(joined).with_item_features(item_features)
            if user_features is not None:
                joined = as_interactions(joined).with_user_features(user_features)
            joined = self._unfitted_copy()._with_catalogue(without_removed_features(joined), None)
            return self._with_table(joined) if has_same_events else self._with_events(joined, progress)

    def _liked(self, data: Dataset) -> Dataset:
        """Fitted or joined data as this model's scorer knows it."""
        return liked_log(data, self._drops_low_ratings, fitted(self).settings.half_life).data

    def _with_table(self, data: Dataset) -> Self:
        """A new model with this fit, for data that has the same events."""
        state = fitted(self)
        scorer = state.scorer
        old, new = state.data.item_table.features, data.item_table.features
        has_same_items = data.items == state.data.items
        if new and new is not old and not (has_same_items and new.differs_only_in_status(old)):
            scorer = with_items(scorer, self._liked(data), state.data.items.indices(data.items.ids))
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
            previous = PreviousFit.lined_up(self._scorer, self._liked(old), self._liked(joined))
        model = self._unfitted_copy()
        with local_backend(joined, settings) as backend:
            model._train(settings, backend, Monitors(progress), previous)
        return model
