"""Line a test set up with the training data: who is judged, from what, and against what."""

import logging
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.goals import Goal
from tallyrec.data.liking import Liking
from tallyrec.data.merging import not_held
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError, SettingsError
from tallyrec.messages import counted, option, shown
from tallyrec.numerics.sorting import lexsort
from tallyrec.query.rules import Seen
from tallyrec.query.scorer import UserBatch

logger = logging.getLogger(__name__)

_SCORED_SHARE = 0.2  # of a held-out user's pairs; the user is folded in from the others


class Target(StrEnum):
    """Which of a user's test items count, and so which items compete for the user's list."""

    NEW = "new"  # those that the user did not have in training
    REPEATS = "repeats"  # those that the user had
    ALL = "all"
    NEXT = "next"  # the rest of a visit, which has questions of its own and no `HoldOut`

    @property
    def phrase(self) -> str:
        """The target in a sentence."""
        phrases = {
            "new": "new items",
            "all": "new items and repeats together",
            "next": "what comes next in a visit",
        }
        return phrases.get(self.value, self.value)

    @property
    def seen(self) -> Seen:
        """What a list for this target does with the items that its user had."""
        return {"new": Seen.EXCLUDE, "repeats": Seen.ONLY, "all": Seen.KEEP}[self.value]


@dataclass(frozen=True, eq=False)
class HoldOut:
    """The judged users, one row each, with items numbered as in training."""

    train: Dataset
    relevant: Pairs  # their test pairs; items outside the training catalogue take the columns after it
    users: np.ndarray  # their training indices, or -1 if they are folded in
    target: Target
    outside_items: Vocabulary  # the ids of the columns after the training catalogue
    unknown_users: int = 0
    unknown_items: int = 0
    histories: Pairs | None = None  # to fold the users in from, if training has none of them
    new_items: Vocabulary | None = None  # if only items without training events compete, those items
    goal: Goal | None = None  # whose events alone are in ``relevant``, and alone make an item seen
    had: Pairs | None = None  # with a goal, the training pairs that have it

    @property
    def seen_pairs(self) -> Pairs:
        """The training pairs that count as seen."""
        return self.train.pairs if self.had is None else self.had

    def take(self, rows: np.ndarray) -> "HoldOut":
        """The hold-out of some of the judged users."""
        histories = None if self.histories is None else self.histories.take(rows)
        return replace(self, relevant=self.relevant.take(rows), users=self.users[rows], histories=histories)

    def batch(self, data: Dataset) -> UserBatch:
        """The judged users as a ranker gets them. Its ``data`` may have more items than the training data."""
        if self.histories is None:
            return UserBatch(data.pairs.take(self.users), self.users)
        return UserBatch(self.numbered_as(data, self.histories))

    def numbered_as(self, data: Dataset, pairs: Pairs) -> Pairs:
        """Pairs of training items, with those numbered as in ``data``."""
        if data.items is self.train.items:
            return pairs
        return _renumber_items(pairs, data.items.indices(self.train.items.ids), data.n_items)

    def columns(self, items: Vocabulary, warn: bool = False) -> np.ndarray:
        """Each item's column in ``relevant``, or -1. ``warn`` is as in `Vocabulary.indices`."""
        inside = self.train.items.indices(items.ids, warn=warn)
        outside = self.outside_items.indices(items.ids)
        return np.where(outside >= 0, self.train.n_items + outside, inside)

    def counts(self) -> dict[str, int]:
        """The counts that `evaluate` returns beside the metrics."""
        return {
            "judged_users": self.relevant.n_users,
            "unknown_users": self.unknown_users,
            "unknown_items": self.unknown_items,
        }

    def describe(self) -> str:
        """One line that says who is judged."""
        relevant = self.relevant
        how = "" if self.histories is None else ", each folded in from the rest of their history"
        if self.target is Target.ALL:
            how = ", repeats included"
        if self.goal is not None:
            how += f", with the goal {self.goal}"
        untrained = f"counted {counted(self.unknown_items, 'item')} that training never saw as missed"
        if self.new_items is not None:
            untrained = f"ranked only the test set's {counted(len(self.new_items), 'new item')}"
        return (
            f"Judged {counted(relevant.n_users, 'user')} on {counted(relevant.n_pairs, 'test pair')}{how}; "
            f"left out {counted(self.unknown_users, 'user')} with no known history; {untrained}."
        )


def line_up(
    train: Dataset,
    test: Dataset,
    *,
    drop_seen: bool = False,
    repeats: bool = False,
    seed: int = 0,
    graded: bool = False,
    allow_unknown_items: bool = False,
    goal: Goal | None = None,
) -> HoldOut:
    """Match the test set's ids to the training data's, and choose whom to judge.

    The test users who have training pairs are judged. If there are none, every test user is folded in from
    some of their pairs, which ``seed`` chooses, and judged on the rest. If training knows the test items
    only by their features, they are ranked among themselves. A low rating is no test pair, unless ``graded``.
    A test set of unknown items is refused unless ``allow_unknown_items``, as for lists that may hold any.
    With a ``goal``, only its events are test pairs.
    """
    if drop_seen and repeats:
        raise SettingsError(
            f"Give either {option('drop_seen', True)} or {option('repeats', True)}, not both."
        )
    if test.n_pairs == 0:
        raise DataError("The test set is empty. Hold out a larger share of the data.")
    warn_of_contexts(test)
    test = liked_test_set(train, _untrained(train, test) if repeats else test, graded)
    hold_out, pairs = _matched(train, test, goal)
    if pairs.n_pairs == 0:
        raise DataError(f"The test set has no event of the goal {goal}, so no list can have a hit.")
    if train.is_graph and (hold_out.relevant.indices >= train.n_items).all():  # whole nodes were held out
        pairs = pairs.take(np.flatnonzero(train.users.indices(test.users.ids) < 0))
        hold_out = _narrowed(hold_out, np.zeros(hold_out.relevant.n_pairs, bool), Target.NEW)
    if hold_out.relevant.n_users == 0 and _one_item_each(train) and _one_item_each(test):
        raise DataError(
            "Every user has only one item, so nobody has one to learn from and another to be judged on. "
            "Use a log in which users return, or check that its column of users does not number the rows."
        )
    if hold_out.relevant.n_users == 0 and repeats:
        raise DataError(f"No test user is in the training data, so none can repeat. {_id_hint(train, test)}")
    if hold_out.relevant.n_users == 0:
        hold_out = _folded_in(hold_out, pairs, seed)
    elif not repeats:
        hold_out = _without_seen(hold_out, drop_seen)
    if hold_out.relevant.n_users == 0:
        finding = "Every test user is new and has only one item. " if _one_item_each(test) else ""
        raise DataError(
            "No test user can be judged: that takes a user from the training data, or a new user with at "
            f"least two items, one of them known. {finding}{_id_hint(train, test)}"
        )
    if (new_items := _new_items(train, test)) is not None:
        return replace(hold_out, new_items=new_items)
    if len(hold_out.outside_items) == test.n_items and not allow_unknown_items:
        raise DataError(
            f"No test item is in the training data, so no model can hit one. {_id_hint(train, test)}"
        )
    return hold_out


def liked_test_set(train: Dataset, test: Dataset, graded: bool) -> Dataset:
    """The test set without the ratings that are low on the training data's scale, unless ``graded``."""
    liking = Liking.of(train, drops_low_ratings=not graded)
    liked = liking.liked(test)
    if liked.n_pairs == 0:
        raise DataError("Every rating in the test set is low, so no list can have a hit.")
    if n_low := test.n_pairs - liked.n_pairs:
        logger.info("Left out %s with a low rating, since that is no hit.", counted(n_low, "test pair"))
    return liked if graded else liking.with_values(liked, train.items)  # to fold its users in from


def warn_of_contexts(data: Dataset) -> None:
    """Say that an evaluation takes no account of the data's contexts, if it has any."""
    if data.contexts is not None:
        logger.warning("The metrics are of users and items, whatever their contexts.")


def line_up_targets(train: Dataset, test: Dataset, goal: Goal | None = None) -> dict[Target, HoldOut]:
    """A hold-out for each target on which some user of the training data can be judged."""
    whole, _ = _matched(train, Liking.of(train).liked(test), goal)
    seen = _are_seen(whole)
    hold_outs = [_narrowed(whole, ~seen, Target.NEW), _narrowed(whole, seen, Target.REPEATS), whole]
    return {hold_out.target: hold_out for hold_out in hold_outs if hold_out.relevant.n_users}


def _untrained(train: Dataset, test: Dataset) -> Dataset:
    """The test set without the events that training has, which would count as predicted repeats."""
    rest = not_held(train, test)
    if rest is None:
        raise DataError("Every test event is also in the training data, so there is nothing to predict.")
    if rest.events and test.events and (n_held := len(test.events) - len(rest.events)):
        logger.info("Left out %s that training has too.", counted(n_held, "test event"))
    return rest


def _matched(train: Dataset, test: Dataset, goal: Goal | None) -> tuple[HoldOut, Pairs]:
    """The hold-out of all test pairs of users with training pairs, and everyone's pairs, numbered alike."""
    test = test if goal is None else goal.alone_in(test)
    users = train.users.indices(test.users.ids, warn=True)
    items = train.items.indices(test.items.ids, warn=True)
    in_test = test.pairs.user_degrees() > 0
    trained = _has_pairs(users, train.pairs.user_degrees())
    unknown_items = (test.pairs.item_degrees() > 0) & ~_has_pairs(items, train.pairs.item_degrees())
    pairs = _renumber_items(test.pairs, items, train.pairs.n_items)
    rows = np.flatnonzero(in_test & trained)
    hold_out = HoldOut(
        train=train,
        relevant=pairs.take(rows),
        users=users[rows],
        unknown_users=int((in_test & ~trained).sum()),
        unknown_items=int(unknown_items.sum()),
        outside_items=test.items.take(items < 0),
        target=Target.ALL,
        goal=goal,
        had=goal.pairs_of(train.events, train.pairs.shape) if goal and train.events else None,
    )
    return hold_out, pairs


def _new_items(train: Dataset, test: Dataset) -> Vocabulary | None:
    """The test set's items, if none has a training pair and training has features of some."""
    features = train.item_table.features
    if features is None or train.is_graph:
        return None
    items = test.items.take(test.pairs.item_degrees() > 0)
    is_trained = _has_pairs(train.items.indices(items.ids), train.pairs.item_degrees())
    return None if is_trained.any() or features.vocabulary.indices(items.ids).max() < 0 else items


def _one_item_each(data: Dataset) -> bool:
    return bool(data.pairs.user_degrees().max(initial=0) == 1)


def _has_pairs(indices: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Mark the indices that are known, and so not -1, and have a pair in the training data."""
    return (indices >= 0) & (degrees[indices] > 0)


def _renumber_items(pairs: Pairs, items: np.ndarray, n_trained: int) -> Pairs:
    """The pairs with item j in column ``items[j]``. Unknown items, at -1, follow the ``n_trained`` known."""
    outside = items < 0
    columns = np.where(outside, n_trained + np.cumsum(outside) - 1, items)
    shape = (pairs.n_users, n_trained + int(outside.sum()))
    return Pairs.from_triples(pairs.pair_users(), columns[pairs.indices], pairs.values, shape)


def _without_seen(hold_out: HoldOut, drop_seen: bool) -> HoldOut:
    """The hold-out less the pairs that training has too.

    A list of new items can never hold such a pair, so it would lower every metric in silence. It is refused
    unless ``drop_seen`` is set.
    """
    train = hold_out.train
    relevant = hold_out.relevant
    seen = _are_seen(hold_out)
    if seen.all():
        raise DataError(
            "Every test pair of a known user is also in the training data, so there is nothing to predict. "
            "Split the data first and fit on the training side alone. If these are later events, count them "
            f"with {option('repeats', True)}."
        )
    if seen.any() and not drop_seen:
        first = int(seen.argmax())
        user = shown(train.users.ids[hold_out.users[relevant.pair_users()[first]]])
        item = shown(train.items.ids[relevant.indices[first]])
        raise DataError(
            f"The test set overlaps the training data in {counted(seen.sum(), 'pair')}, such as user {user} "
            f"with item {item}. Split the data before fitting, leave those pairs out with "
            f"{option('drop_seen', True)}, or count them with {option('repeats', True)}."
        )
    if seen.any():
        logger.info("Left out %s already seen in training.", counted(seen.sum(), "test pair"))
    return _narrowed(hold_out, ~seen, Target.NEW)


def _are_seen(hold_out: HoldOut) -> np.ndarray:
    """Mark the relevant pairs that are also training pairs."""
    return hold_out.relevant.are_in(hold_out.seen_pairs.take(hold_out.users))


def _narrowed(hold_out: HoldOut, keep: np.ndarray, target: Target) -> HoldOut:
    """The relevant pairs marked in ``keep``, and only the users who are left with one."""
    narrowed = replace(hold_out, relevant=hold_out.relevant.where(keep), target=target)
    return narrowed.take(np.flatnonzero(narrowed.relevant.user_degrees()))


def _folded_in(hold_out: HoldOut, pairs: Pairs, seed: int) -> HoldOut:
    """Split each row of ``pairs`` into a history and test pairs. A history needs an item of training."""
    n_trained = hold_out.train.n_items
    users = pairs.pair_users()
    shuffled = lexsort((np.random.default_rng(seed).random(pairs.n_pairs), users))
    n_scored = np.maximum(1, np.rint(_SCORED_SHARE * pairs.user_degrees()))
    scored = np.empty(pairs.n_pairs, bool)
    position_in_row = np.arange(pairs.n_pairs) - pairs.indptr[users]
    scored[shuffled] = position_in_row < n_scored[users]
    histories = pairs.where(~scored & (pairs.indices < n_trained))
    rows = np.flatnonzero(histories.user_degrees())
    return replace(
        hold_out,
        relevant=pairs.where(scored),
        users=np.full(pairs.n_users, -1),
        histories=Pairs(histories.indptr, histories.indices, histories.values, n_trained),
        unknown_users=hold_out.unknown_users - len(rows),
        target=Target.NEW,
    ).take(rows)


def _id_hint(train: Dataset, test: Dataset) -> str:
    """Advice for sides that do not match, with an example of each side's ids."""
    return (
        "Check that both sides use the same ids: "
        f"training has user {shown(train.users.ids[0])} and item {shown(train.items.ids[0])}, "
        f"the test set user {shown(test.users.ids[0])} and item {shown(test.items.ids[0])}."
    )
