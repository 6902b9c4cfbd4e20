"""A model that has never seen some users or items."""

from dataclasses import replace
from typing import Self

from tallyrec.data.dataset import Dataset
from tallyrec.data.removal import removed_from
from tallyrec.data.splits import holds
from tallyrec.data.vocabulary import Ids, Vocabulary
from tallyrec.models.family import Family, ScorerT
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.query.fitted import fitted
from tallyrec.query.ids import id_list, known_indices, refuse_file
from tallyrec.settings import SettingsT
from tallyrec.training.loop import Monitors
from tallyrec.training.placement import local_backend


class RemovalMethods(Family[SettingsT, ScorerT]):
    """The methods of `Model` that take from its data."""

    def without_users(self, users: Ids) -> Self:
        """A new model that is fitted afresh without some users, so that nothing of theirs stays in it.

        Items that only they had go too, and so does a graph's node. The model keeps a keyed digest of each
        id, by which `updated` leaves out their old events. A later event makes a new user.

        Parameters
        ----------
        users
            One user's id, or several. Give them all at once, since each call takes as long as a fit.

        Examples
        --------
        >>> model.without_users(["ana", "bo"]).user_ids.tolist()
        ['cy', 'di', 'ed', 'flo']
        """
        return self._without(held_ids(fitted(self).data, "user", users), Vocabulary.of([]))

    def without_items(self, items: Ids) -> Self:
        """A new model that is fitted afresh without some items, their events and their rows of features.

        Users who had nothing else go too. `updated` leaves out those items' old events, and a later event
        makes a new item. To keep an item out of the lists and still learn from it, use a rule instead.

        Parameters
        ----------
        items
            One item's id, or several. Give them all at once, since each call takes as long as a fit.

        Examples
        --------
        >>> "tea" in model.without_items(["tea"]).item_ids
        False
        """
        return self._without(Vocabulary.of([]), held_ids(fitted(self).data, "item", items))

    def _without(self, users: Vocabulary, items: Vocabulary, *, progress: bool = False) -> Self:
        """Remove ids of both sides in one fit. Of an id that the model lacks, only the digest is added."""
        state = fitted(self)
        model = self._unfitted_copy()
        with limited_threads(state.n_threads):
            data = removed_from(state.data, users, items, state.settings.half_life)
            if data.pairs is state.data.pairs:
                model._fitted = replace(state, data=data)
                return model
            with local_backend(model._with_catalogue(data, None), state.settings) as backend:
                model._train(self._fitted_settings, backend, Monitors(progress))
        return model


def held_ids(data: Dataset, side: str, ids: Ids) -> Vocabulary:
    """The given ids of a "user" or an "item", each of which the data must hold somewhere."""
    known = data.users if side == "user" else data.items
    refuse_file(known, ids)
    given = id_list(ids)
    known_indices(known, given[~holds(data, side, given)], side)
    return Vocabulary.of(given)
