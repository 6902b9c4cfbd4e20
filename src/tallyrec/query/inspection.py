"""The queries that look into a fit: what is alike, what lies behind a score, and what the factors hold."""

import os
from collections.abc import Mapping
from typing import cast

import numpy as np

from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Id, Ids
from tallyrec.errors import DataError, SettingsError
from tallyrec.query.capabilities import HasIntervals
from tallyrec.query.conditions import AtMost, Where
from tallyrec.query.explanations import explanation_table
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.query.histories import HistoryLike, histories_of
from tallyrec.query.ids import known_indices, pair_indices
from tallyrec.query.requests import Boost, FilterLike, ListIds, rules_of
from tallyrec.query.results import item_ranking, list_length, user_ranking
from tallyrec.query.scorer import UserBatch
from tallyrec.settings import between


class InspectionMethods:
    """The part of `Model` that shows what a fit has learned."""

    _fitted: Fitted | None = None

    def similar_items(
        self,
        items: Ids | None = None,
        n: int = 10,
        *,
        allow: FilterLike | None = None,
        deny: FilterLike | None = None,
        where: Where | None = None,
        at_most: AtMost | None = None,
        boost: Boost | None = None,
    ) -> Table:
        """The items most like each item, with the columns ``query``, ``item``, ``rank`` and ``score``.

        Parameters
        ----------
        items
            One id, several, or None for all.
        n
            The length of each list. Scores run from 0 to 1.
        allow, deny
            Item ids to keep to, and to leave out. A mapping of query item to items, or a table with the
            columns ``query`` and ``item``, binds each query that it names to its own.
        where, at_most, boost
            As in `recommend`.

        Examples
        --------
        >>> sorted(model.similar_items("tea", n=2)["item"])
        ['cups', 'pot']
        """
        state = fitted(self)
        data = state.data
        queries = np.arange(data.n_items) if items is None else known_indices(data.items, items, "item")
        owners = data.items.ids[queries]
        rules = rules_of(
            data, ListIds("query", owners, data.items, data.items), allow, deny, where, at_most, boost
        )
        n = list_length(n, len(queries), data.n_items)
        return item_ranking(
            data, "query", owners, state.item_profiles.nearest(queries, n, state.n_threads, rules)
        )

    def similar_users(self, users: Ids | None = None, n: int = 10) -> Table:
        """The users most like each user, with the columns ``query``, ``user``, ``rank`` and ``score``.

        Parameters
        ----------
        users
            One id, several, or None for all.
        n
            The length of each list. Scores run from 0 to 1.

        Examples
        --------
        >>> sorted(model.similar_users("ana", n=2)["user"])
        ['bo', 'cy']
        """
        state = fitted(self)
        data = state.data
        queries = np.arange(data.n_users) if users is None else known_indices(data.users, users, "user")
        lists = state.user_profiles.nearest(
            queries, list_length(n, len(queries), data.n_users), state.n_threads
        )
        return user_ranking(data, "query", data.users.ids[queries], lists)

    def explain(self, user: Id | HistoryLike, item: Ids) -> Table:
        """A user's items by their part in one item's score, and last the prior's. The parts add up to it.

        A model that has more to it than taste adds rows such as ``(trend)`` before the prior's, and a column
        ``part`` that gives each row's kind. Its contributions may be negative.

        Parameters
        ----------
        user
            One user's id. A mapping of item to count, a list of records or a table explains a score of
            `recommend_for`.
        item
            One item's id.

        Examples
        --------
        >>> model.explain("ana", "pot")["item"].tolist()
        ['tea', 'cups', '(prior)']
        """
        state = fitted(self)
        data = state.data
        targets = known_indices(data.items, item, "item")
        if _is_history(user):
            histories = histories_of(user, data)
            histories.warn_of_unknown()
            if histories.pairs.n_pairs == 0:
                raise DataError("The history has no known item, so its list is the most popular items.")
            queries = UserBatch(histories.pairs, events=histories.events)
        else:
            queries = state.batch(known_indices(data.users, cast(Ids, user), "user"))
        if queries.histories.n_users != 1 or len(targets) != 1:
            raise SettingsError("An explanation is for one user and one item.")
        return explanation_table(data, queries.histories, state.scorer.explanation(queries, int(targets[0])))

    def predict_interval(self, users: Ids, items: Ids, *, interval: float = 0.95) -> Table:
        """Each pair's score and its credible interval, from `FastHNBF`, `HNBF`, `NBF` or `HPF`.

        The columns are ``user``, ``item``, ``score``, ``low`` and ``high``. The interval is for the score,
        not for a count. A mean-field posterior is too sure of itself, so the interval is too narrow.

        Parameters
        ----------
        users, items
            As in `predict`.
        interval
            The share of the posterior that lies between ``low`` and ``high``.

        Examples
        --------
        >>> row = model.predict_interval("ana", "pot")[0]
        >>> bool(row["low"] < row["score"] < row["high"])
        True
        """
        state = fitted(self)
        data = state.data
        level = between(0.01, 0.9999)("interval", interval)
        rows, columns = pair_indices(data, users, items)
        low, high = (
            HasIntervals.required(state.scorer, "The variational models do.")
            .intervals(rows, columns, level)
            .T.copy()
        )
        pairs = {"user": data.users.ids[rows], "item": data.items.ids[columns]}
        return Table(pairs | {"score": state.scores(rows, columns), "low": low, "high": high})

    def top_items(self, n: int = 10) -> Table:
        """Each factor's largest items, scored by their share of it. The largest factor is number 1.

        Parameters
        ----------
        n
            The number of items for each factor. A model of several chains shows the first chain's factors.

        Examples
        --------
        >>> sorted(model.top_items(1)["item"])
        ['beans', 'tea']
        """
        state = fitted(self)
        lists = state.factor_lists(list_length(n, state.loadings.n_distinct_factors, state.data.n_items))
        return item_ranking(state.data, "factor", np.arange(len(lists.items)) + 1, lists)


def _is_history(user: object) -> bool:
    """Whether ``explain`` was given a history. A list of bare ids names users."""
    if isinstance(user, list | tuple):
        return any(isinstance(entry, Mapping) for entry in user)
    return isinstance(user, os.PathLike) or hasattr(user, "items") or hasattr(user, "columns")
