"""Another system in a backtest: its lists, or an object that can be fitted and asked."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Protocol, TypeAlias, cast, runtime_checkable

import numpy as np
from scipy.sparse import csr_matrix

from tallyrec.data.liking import liked_log
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Ids
from tallyrec.errors import DataError, SettingsError
from tallyrec.evaluation.folds import Fold
from tallyrec.evaluation.given_lists import GivenLists
from tallyrec.evaluation.holdout import HoldOut, Target
from tallyrec.io.inputs import as_interactions
from tallyrec.io.ranked_lists import RankedEntries, read_lists_by_fold, read_ranked_lists
from tallyrec.io.types import TableLike
from tallyrec.messages import shown
from tallyrec.models.base import Model
from tallyrec.query.ids import id_list


@runtime_checkable
class Recommender(Protocol):
    """Takes ``fit(log)`` and ``recommend(users, n)``, or the arguments of implicit's models."""

    fit: Callable[..., object]
    recommend: Callable[..., object]


OutsiderLike: TypeAlias = Recommender | TableLike


def is_outsider(given: object, is_labelled: bool) -> bool:
    """Whether an entry of ``models`` is another system. Text names a file only under a label."""
    if isinstance(given, str):
        return is_labelled and ("." in given or "/" in given)
    is_table = isinstance(given, os.PathLike) or hasattr(given, "columns")
    return is_table or (isinstance(given, Recommender) and not isinstance(given, Model))


class Outsider:
    """Its lists are judged on new items and on all together. For the first, what a user had is taken out."""

    def __init__(self, label: str, given: OutsiderLike) -> None:
        if isinstance(given, type):
            raise SettingsError(f"Give a model, such as {given.__name__}(), and not its class.")
        self._label = label
        self._given = given
        self._by_fold = None if isinstance(given, Recommender) else read_lists_by_fold(given)

    @property
    def folds(self) -> set[int] | None:
        """The folds that it has lists for. None for any."""
        return None if self._by_fold is None else set(self._by_fold)

    def rankers(self, fold: Fold, k: int) -> dict[Target, GivenLists]:
        """Its lists for one fold, by target."""
        if Target.ALL not in fold.hold_outs:
            return {}
        hold_outs = {target: each for target, each in fold.hold_outs.items() if target is not Target.REPEATS}
        try:
            entries = (
                self._asked(fold.hold_outs[Target.ALL], k)
                if self._by_fold is None
                else self._by_fold[fold.number]
            )
            return {
                target: GivenLists(_unseen(entries, each) if target is Target.NEW else entries, each, k)
                for target, each in hold_outs.items()
            }
        except DataError as error:
            raise DataError(f"{shown(self._label)} in fold {fold.number}: {error}") from None

    def _asked(self, hold_out: HoldOut, k: int) -> RankedEntries:
        """Fit a copy, and ask for lists that are long enough to lose every item that their user had."""
        model, past, users = self._copy(), hold_out.train, hold_out.users
        n = min(k + int(hold_out.seen_pairs.user_degrees()[users].max()), past.n_items)
        ids = past.users.ids[users].tolist()
        parameters = inspect.signature(model.recommend).parameters
        if "user_items" in parameters:
            counts = csr_matrix(liked_log(past).data.pairs.to_scipy())
            model.fit(counts)
            found = model.recommend(users, counts[users], N=n, filter_already_liked_items=False)
            answer: object = [past.items.ids[row[row >= 0]] for row in cast(tuple[np.ndarray, ...], found)[0]]
        else:
            model.fit(as_interactions(past))
            answer = model.recommend(ids, n, **({"keep_seen": True} if "keep_seen" in parameters else {}))
        return read_ranked_lists(self._as_table(answer, ids))

    def _copy(self) -> Recommender:
        try:
            return deepcopy(cast(Recommender, self._given))
        except TypeError as error:
            raise SettingsError(
                f"{shown(self._label)} is copied for each fold, which failed: {error}.",
                "Open connections and files in its fit().",
            ) from None

    def _as_table(self, answer: object, users: list[object]) -> TableLike:
        if hasattr(answer, "columns"):
            return cast(TableLike, answer)
        if not isinstance(answer, Mapping):
            rows = list(answer) if isinstance(answer, Iterable) else []
            if len(rows) != len(users) or any(
                isinstance(row, str) or not isinstance(row, Iterable) for row in rows
            ):
                raise SettingsError(
                    f"{shown(self._label)}: recommend(users, n) must return a table of users and items, a "
                    "mapping of user to items, or a list of items for each user."
                )
            answer = dict(zip(users, rows, strict=True))
        pairs = [(user, item) for user, own in answer.items() for item in id_list(cast(Ids, own)).tolist()]
        return Table(
            {role: np.array([pair[at] for pair in pairs], object) for at, role in enumerate(("user", "item"))}
        )


def _unseen(entries: RankedEntries, hold_out: HoldOut) -> RankedEntries:
    """The entries without the items that their user had."""
    train = hold_out.train
    users = train.users.indices(entries.users.ids)[entries.user_indices].astype(np.int64)
    items = train.items.indices(entries.items.ids)[entries.item_indices]
    is_seen = np.isin(users * train.n_items + items, hold_out.seen_pairs.cells(train.n_items))
    keep = ~(is_seen & (users >= 0) & (items >= 0))
    return entries._replace(user_indices=entries.user_indices[keep], item_indices=entries.item_indices[keep])
