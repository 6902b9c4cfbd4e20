"""The scores and lists that every fitted model gives, in the caller's own ids."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.data.events import renumbered
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Ids
from tallyrec.messages import option
from tallyrec.query.audience import best_users
from tallyrec.query.capabilities import HasProbabilities
from tallyrec.query.conditions import AtMost, Where
from tallyrec.query.contexts import ContextId, in_context
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.query.histories import CandidatesLike, HistoryLike, candidates_of, histories_of
from tallyrec.query.ids import find, id_list, known_indices, pair_indices, refuse_file
from tallyrec.query.requests import Boost, FilterLike, ListIds, rules_of
from tallyrec.query.results import item_ranking, list_length, user_ranking
from tallyrec.query.rules import Rules, Seen
from tallyrec.query.scorer import UserBatch
from tallyrec.query.top import Lists
from tallyrec.query.visit import named_users, with_visit
from tallyrec.settings import flag

if TYPE_CHECKING:
    from distributed import Client


class QueryMethods:
    """The part of `Model` that scores and ranks. It reads a fit and changes nothing."""

    _fitted: Fitted | None = None

    def recommend(
        self,
        users: Ids | None = None,
        n: int = 10,
        *,
        allow: FilterLike | None = None,
        deny: FilterLike | None = None,
        where: Where | None = None,
        at_most: AtMost | None = None,
        boost: Boost | None = None,
        keep_seen: bool = False,
        only_seen: bool = False,
        cold_start: bool = False,
        candidates: CandidatesLike | None = None,
        visit: HistoryLike = None,
        context: ContextId | None = None,
        client: "Client | None" = None,
    ) -> Table:
        """Each user's best items, with the columns ``user``, ``item``, ``rank`` and ``score``.

        A model whose scores are probabilities adds the column ``probability``.

        Parameters
        ----------
        users
            One id, several, or None for everyone.
        n
            The length of each list. A list with too few items comes back short.
        allow, deny
            Item ids to keep to, and to leave out. Both apply, and unknown ids change nothing. A mapping of
            user to items, or a table of users and items, binds each user that it names to their own.
        where
            For columns of the item table, the value that an item must have, or a list of values of which it
            must have one. Numbers and dates also take a range, such as ``{"min": 5, "max": 20}``.
        at_most
            For columns of the item table, how many items of one list may share a value.
        boost
            A positive factor for some items' scores. It changes the order, and no score or probability shown.
        keep_seen
            Let a user's own training items compete.
        only_seen
            Rank nothing but a user's own training items, for a "buy again" list. An unknown user has none.
        cold_start
            Give unknown users the most popular items, marked in a column, rather than an error.
        candidates
            A table of users and items, or a mapping of user to items. Each user's list then comes from their
            own candidates, and ``users`` defaults to those who have any.
        visit
            Events since the fit, in any form that `recommend_for` takes. They are added to the user's stored
            history for this call, and count as seen. For several users, give a table with a user column, to
            whose users ``users`` then defaults. With ``cold_start``, an unknown user gets the visit alone.
        context
            The context to rank for, from a model that was fitted with contexts. None sums over them all. An
            item that the user has in any context counts as seen.
        client
            A Dask ``Client``, whose workers each get the model and rank for a share of the users.

        Examples
        --------
        >>> model.recommend(["cy", "di"], n=1)["item"].tolist()
        ['cups', 'filters']
        """
        state = in_context(fitted(self), context)
        data = state.data
        offered = None
        if candidates is not None:
            offered = candidates_of(candidates, data.items)
            offered.warn_of_unknown()
        visited = None
        if visit is not None:
            visited = histories_of(visit, data)
            visited.warn_of_unknown()
            if users is None and offered is None:
                users = named_users(visited)
        if users is None:
            users = data.users.ids if offered is None else offered.users
        ids = id_list(users)
        if cold_start:
            refuse_file(data.users, users)
            indices = find(data.users, ids)
        else:
            remedy = f"For the most popular items instead, add {option('cold_start', True)}."
            indices = known_indices(data.users, ids, "user", remedy)
        owners = data.users.spelled(ids, indices)
        rules = rules_of(
            data, ListIds("user", owners, data.users, data.items), allow, deny, where, at_most, boost
        )._replace(seen=_seen(keep_seen, only_seen))
        if visited is not None:
            state, indices = with_visit(state, ids, indices, visited)
            data = state.data
        cold = indices < 0
        if offered is None:
            known = indices[~cold]
            longest = data.n_items
            if only_seen:
                longest = int((data.pairs.indptr[known + 1] - data.pairs.indptr[known]).max(initial=1))
            n = list_length(n, len(indices), longest)
            rank = state.rank if client is None else partial(state.rank_on, client)
            lists = rank(known, n, rules.among(~cold))
            lists = _with_cold_start(state, lists, cold, rules, only_seen)
        else:
            own = offered.of_users(ids)
            n = list_length(n, len(indices), int(own.user_degrees().max(initial=1)))
            lists = state.rerank(indices, own, n, rules)
        marks = cold if cold_start else None
        return item_ranking(data, "user", owners, lists, marks, state.scorer.scores_are_probabilities)

    def recommend_for(
        self,
        history: HistoryLike,
        n: int = 10,
        *,
        allow: FilterLike | None = None,
        deny: FilterLike | None = None,
        where: Where | None = None,
        at_most: AtMost | None = None,
        boost: Boost | None = None,
        keep_seen: bool = False,
        only_seen: bool = False,
        context: ContextId | None = None,
    ) -> Table:
        """The best items for someone known only by their history. The model does not change.

        Parameters
        ----------
        history
            A mapping of item to count, a list of items, a list of records with the keys ``item`` and perhaps
            ``count`` and ``time``, or a table or the ``Path`` of a file, which may hold many users. A string
            is one item. Times are read only by a model that uses them. Unknown items are left out with a
            logged warning. Whoever has no other gets the most popular items, marked in the column
            ``cold_start``.
        n, allow, deny, where, at_most, boost, keep_seen, only_seen, context
            As in `recommend`.

        Examples
        --------
        >>> model.recommend_for({"beans": 3, "mill": 1}, n=1)["item"].tolist()
        ['filters']
        """
        state = in_context(fitted(self), context)
        data = state.data
        histories = histories_of(history, data)
        histories.warn_of_unknown()
        degrees = histories.pairs.user_degrees()
        n = list_length(n, len(degrees), int(degrees.max(initial=1)) if only_seen else data.n_items)
        cold = degrees == 0
        list_ids = ListIds("user", histories.users, None, data.items)
        rules = rules_of(data, list_ids, allow, deny, where, at_most, boost)._replace(
            seen=_seen(keep_seen, only_seen)
        )
        pairs = histories.pairs.take(np.flatnonzero(~cold))
        events = histories.events
        if events is not None:
            events = replace(events, users=renumbered(events.users, ~cold))
        lists = state.rank_batch(UserBatch(pairs, events=events), n, rules.among(~cold))
        lists = _with_cold_start(state, lists, cold, rules, only_seen)
        marks = cold if cold.any() and not only_seen else None
        return item_ranking(
            data, "user", histories.users, lists, marks, state.scorer.scores_are_probabilities
        )

    def audience(
        self,
        items: Ids | None,
        n: int = 10,
        *,
        keep_seen: bool = True,
        only_seen: bool = False,
        allow: FilterLike | None = None,
        deny: FilterLike | None = None,
        boost: Boost | None = None,
        context: ContextId | None = None,
    ) -> Table:
        """Each item's best users by `predict`, with the columns ``item``, ``user``, ``rank`` and ``score``.

        A call scores every user once, so ask for many items together. A model whose scores are probabilities
        adds the column ``probability``.

        Parameters
        ----------
        items
            One id, several, or None for all.
        n
            The length of each list. A list with too few users comes back short.
        keep_seen
            Let the users who already have the item compete. False finds only new ones.
        only_seen
            Rank nothing but the users who already have the item.
        allow, deny
            User ids to keep to, and to leave out. Both apply, and unknown ids change nothing. A mapping of
            item to users, or a table of items and users, binds each item that it names to its own.
        boost
            A positive factor for some users' scores. It changes the order, and no score or probability shown.
        context
            As in `recommend`.

        Examples
        --------
        >>> model.audience("pot", n=1, keep_seen=False)["user"].tolist()
        ['ana']
        """
        state = in_context(fitted(self), context)
        data = state.data
        indices = np.arange(data.n_items) if items is None else known_indices(data.items, items, "item")
        n = list_length(n, len(indices), data.n_users)
        rules = rules_of(
            data, ListIds("item", data.items.ids[indices], data.items, data.users), allow, deny, boost=boost
        )
        lists = best_users(state, indices, n, rules._replace(seen=_seen(keep_seen, only_seen)))
        names = None if data.names is None else data.names[indices]
        return user_ranking(
            data, "item", data.items.ids[indices], lists, names, state.scorer.scores_are_probabilities
        )

    def predict(
        self, users: Ids, items: Ids, *, probability: bool = False, context: ContextId | None = None
    ) -> np.ndarray:
        """The score of each pair. It ranks items, and forecasts no count.

        Parameters
        ----------
        users, items
            Equally many ids, or one id on either side, which pairs with all of the other's.
        probability
            Return probabilities instead, which not every model has. `AutoPF` gives that of an event within
            its horizon, and `PowerLawMF` that of the user having the item.
        context
            As in `recommend`.

        Examples
        --------
        >>> pot, mill = model.predict("ana", ["pot", "mill"])
        >>> bool(pot > mill)
        True
        """
        state = in_context(fitted(self), context)
        rows, columns = pair_indices(state.data, users, items)
        if flag("probability", probability) and not state.scorer.scores_are_probabilities:
            return HasProbabilities.required(
                state.scorer, f"Leave out {option('probability', True)}, or fit a model that has them."
            ).probabilities(rows, columns)
        return state.scores(rows, columns)


def _seen(keep: bool, only: bool) -> Seen:
    return Seen.ONLY if only else Seen.KEEP if keep else Seen.EXCLUDE


def _with_cold_start(state: Fitted, known: Lists, cold: np.ndarray, rules: Rules, only_seen: bool) -> Lists:
    """The ``known`` lists, with the cold-start list put in the marked places between them."""
    if not cold.any():
        return known
    n = known.items.shape[1]
    lists = Lists.empty(len(cold), n)
    if n > 0 and not only_seen:
        lists.items[cold], lists.scores[cold] = state.cold_start(rules.among(cold), int(cold.sum()), n)
    lists.items[~cold] = known.items
    lists.scores[~cold] = known.scores
    return lists
