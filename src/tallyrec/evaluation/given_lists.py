"""Another system's lists as a ranker, with a count of what is wrong with them."""

import logging

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError
from tallyrec.evaluation.holdout import HoldOut, Target, liked_test_set
from tallyrec.io.ranked_lists import RankedEntries
from tallyrec.messages import option, shown
from tallyrec.query.rules import Seen
from tallyrec.query.scorer import UserBatch
from tallyrec.query.top import Lists

logger = logging.getLogger(__name__)


class GivenLists:
    """The first k places of the judged users' lists, as a `Ranker` for that hold-out.

    An entry that cannot be a hit keeps its place, since it took one in front of the user.
    """

    def __init__(self, entries: RankedEntries, hold_out: HoldOut, k: int) -> None:
        if hold_out.histories is not None:
            raise DataError(
                "No test user is in the training data, so the lists cannot be judged as a model would be. "
                "Check that both use the same ids, and hold out pairs or events, not whole users."
            )
        self.data = data = hold_out.train
        n_judged, n_columns = hold_out.relevant.shape
        self._row_of_user = np.full(data.n_users + 1, -1)  # the last place serves the unknown index, -1
        self._row_of_user[hold_out.users] = np.arange(n_judged)
        row_of_list = self._row_of_user[data.users.indices(entries.users.ids, warn=True)]
        if (row_of_list < 0).all():
            raise DataError(
                "No judged user has a list. Check that the ids agree: the lists have user "
                f"{shown(entries.users.ids[0])}, and the data {shown(data.users.ids[hold_out.users[0]])}."
            )

        owners = entries.user_indices
        places = np.arange(len(owners)) - np.searchsorted(owners, owners)
        judged = (row_of_list[owners] >= 0) & (places < min(k, len(owners)))
        places = places[judged]
        rows = row_of_list[owners[judged]]
        columns = hold_out.columns(entries.items, warn=True)[entries.item_indices[judged]]

        cells = rows * n_columns + columns
        known = columns >= 0
        first = np.zeros(len(cells), bool)
        first[np.flatnonzero(known)[np.unique(cells[known], return_index=True)[1]]] = True
        self._lists = Lists.empty(n_judged, places.max(initial=0) + 1)
        self._lists.items[rows[first], places[first]] = columns[first]

        n_seen = 0
        if hold_out.target is Target.NEW:
            n_seen = np.isin(cells[first], hold_out.seen_pairs.take(hold_out.users).cells(n_columns)).sum()
        lengths = np.bincount(rows, minlength=n_judged)
        self.faults = {
            "missing_lists": int((lengths == 0).sum()),
            "short_lists": int(((lengths > 0) & (lengths < k)).sum()),
            "unused_lists": int((row_of_list < 0).sum()),
            "duplicate_entries": int((known & ~first).sum()),
            "unknown_entries": int((~known).sum()),
            "seen_entries": int(n_seen),
        }
        _report(self.faults, k)

    def rank(self, batch: UserBatch, n: int, seen: Seen) -> Lists:
        """The lists as they were given, without scores. They may hit items that only the test set has."""
        assert batch.users is not None
        rows = self._row_of_user[batch.users]
        return Lists(self._lists.items[rows], self._lists.scores[rows])


def whole_test_set(test: Dataset, graded: bool) -> HoldOut:
    """The test pairs, numbered as in the test set itself, for lists whose training data is not known."""
    test = liked_test_set(test, test, graded)
    users = np.flatnonzero(test.pairs.user_degrees())
    return HoldOut(test, test.pairs.take(users), users, Target.ALL, Vocabulary.of([]))


def _report(faults: dict[str, int], k: int) -> None:
    """Log each kind of fault that occurs."""
    descriptions = {
        "missing_lists": "Judged users without a list, who score 0",
        "short_lists": f"Lists shorter than {k}, whose empty places are misses",
        "unused_lists": "Lists of users who are not judged",
        "duplicate_entries": "Entries that are already higher in their list, counted as misses",
        "unknown_entries": "Entries whose item is not in the data, counted as misses",
        "seen_entries": f"Entries that the user already had, misses without {option('repeats', True)}",
    }
    for name, count in faults.items():
        if count:
            logger.info("%s: %s.", descriptions[name], f"{count:,}")
