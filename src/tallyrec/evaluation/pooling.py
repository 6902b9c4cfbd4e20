"""Results on one target over several folds: their means, intervals and verdicts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tallyrec.evaluation.accuracy import Accuracy
from tallyrec.evaluation.bootstrap import interval, resampled_pooled_means
from tallyrec.evaluation.holdout import Target
from tallyrec.messages import counted

MIN_USERS = 20  # for a verdict: the bootstrap of fewer is far too sure of itself


class ListFigures(NamedTuple):
    """What one ranker's lists were like."""

    coverage: float  # the share of the items that are in any list
    best_seller_share: float  # of the places
    revenue: float  # in the hits


class Example(NamedTuple):
    """One judged user."""

    user: str
    n_items: int  # in their history
    recent: list[str]  # the names of the latest of those
    n_taken: int  # in the window
    lists: dict[str, list[tuple[str, bool]]]  # by label: each entry's name, and whether it was a hit


class Lift(NamedTuple):
    """One ranker's nDCG over another's, less 1, with its 95% interval. It is infinite over an nDCG of 0."""

    value: float
    low: float
    high: float

    @property
    def outcome(self) -> str:
        return "beats" if self.low > 0 else "loses to" if self.high < 0 else "cannot be told from"


@dataclass(frozen=True, eq=False)
class FoldResult:
    """How every ranker did on one target in one fold."""

    fold: int
    users: np.ndarray  # the judged users' indices in the whole log
    accuracies: dict[str, Accuracy]  # by label
    degrees: np.ndarray  # each of those users' number of items before the window
    figures: Mapping[str, ListFigures] = field(default_factory=dict)  # by label
    revenue: float = 0.0  # in all the pairs that could be hits
    examples: Sequence[Example] = ()

    def where(self, keep: np.ndarray) -> "FoldResult":
        """The accuracies of the marked users, of whom there must be one."""
        accuracies = {}
        for label, accuracy in self.accuracies.items():
            per_user = {key: values[keep] for key, values in accuracy.per_user.items()}
            accuracies[label] = Accuracy(
                per_user, {key: float(each.mean()) for key, each in per_user.items()}
            )
        return FoldResult(self.fold, self.users[keep], accuracies, self.degrees[keep])


class Pooled:
    """Means over every judged user of every fold. The bootstrap draws a user with all of their folds."""

    def __init__(self, target: Target, results: Sequence[FoldResult], k: int, seed: int) -> None:
        self.target = target
        self.results = results
        self._k = k
        self._seed = seed
        self._labels = list(results[0].accuracies)
        users = np.concatenate([result.users for result in results])
        self.n_users = len(np.unique(users))
        ndcg = self._per_user("ndcg")
        self._ndcg = ndcg.mean(axis=1)
        self._best_first: list[int] = np.argsort(-self._ndcg, kind="stable").tolist()
        self._resampled = resampled_pooled_means(ndcg, users, seed)

    @property
    def ranked(self) -> list[str]:
        """The labels, best first."""
        return [self._labels[row] for row in self._best_first]

    @property
    def median_degree(self) -> int:
        """The judged users' median number of items before their window."""
        return int(np.median(np.concatenate([result.degrees for result in self.results])))

    def are_alike(self, label: str, other: str) -> bool:
        """Whether two rankers score the same for every user, as habit and trend may on new items."""
        rows = self._per_user("ndcg")
        return np.array_equal(rows[self._labels.index(label)], rows[self._labels.index(other)])

    def columns(self) -> dict[str, np.ndarray]:
        """A row for each ranker, best first."""
        low, high = interval(self._resampled)
        columns = {
            "target": np.full(len(self._labels), self.target.value),
            "model": np.array(self._labels),
            "ndcg": self._ndcg,
            "low": low,
            "high": high,
            "precision": self._per_user("precision").mean(axis=1),
            "recall": self._per_user("recall").mean(axis=1),
            "users": np.full(len(self._labels), self.n_users),
        }
        return {name: column[self._best_first] for name, column in columns.items()}

    def mean(self, metric: str, label: str) -> float:
        """One ranker's mean of a metric, such as "hit_rate"."""
        return float(self._per_user(metric)[self._labels.index(label)].mean())

    def by_fold(self) -> dict[int, "Pooled"]:
        """The same for each fold alone."""
        return {result.fold: Pooled(self.target, [result], self._k, self._seed) for result in self.results}

    def by_history(self) -> dict[str, "Pooled"]:
        """The same for light and for heavy users, whose histories are longer than the median."""
        groups = {}
        for name, is_heavy in (("Light users", False), ("Heavy users", True)):
            marks = [(result.degrees > self.median_degree) == is_heavy for result in self.results]
            if own := [
                result.where(keep) for result, keep in zip(self.results, marks, strict=True) if keep.any()
            ]:
                groups[name] = Pooled(self.target, own, self._k, self._seed)
        return groups

    def lift(self, label: str, rival: str) -> Lift:
        """Both are resampled on the same users."""
        rows = [self._labels.index(label), self._labels.index(rival)]
        own, theirs = np.vstack([self._ndcg, self._resampled])[:, rows].T
        lifts = np.divide(own - theirs, theirs, out=np.where(own > 0, np.inf, 0.0), where=theirs > 0)
        low, high = np.quantile(lifts[1:], [0.025, 0.975], method="nearest")
        return Lift(float(lifts[0]), float(low), float(high))

    def n_ahead(self, label: str, rival: str) -> int:
        """The folds in which one ranker has the higher nDCG."""
        key = f"ndcg@{self._k}"
        return sum(
            each.accuracies[label].overall[key] > each.accuracies[rival].overall[key] for each in self.results
        )

    def best_baseline(self, models: Collection[str]) -> str:
        """The best of the rankers that are not among the ``models``."""
        return next(label for label in self.ranked if label not in models)

    def verdicts(self, models: Collection[str]) -> Iterator[str]:
        """A sentence for each of the ``models`` on how it stands against the best of the other rankers."""
        if self.n_users < MIN_USERS:
            yield f"On {self.target.phrase}, there is no verdict from {counted(self.n_users, 'user')}."
            return
        for label in self.ranked:
            if label in models:
                yield self.verdict(label, models)

    def verdict(self, label: str, models: Collection[str]) -> str:
        """How one of the ``models`` stands, by the interval of its lead over the best baseline."""
        rival = self.best_baseline(models)
        model, baseline = self._labels.index(label), self._labels.index(rival)
        low, high = interval(self._resampled[:, model] - self._resampled[:, baseline])
        return (
            f"On {self.target.phrase}, {label} {self.lift(label, rival).outcome} the best baseline, {rival}: "
            f"nDCG@{self._k} {self._ndcg[model]:.4f} against {self._ndcg[baseline]:.4f} "
            f"(difference {low:+.4f} to {high:+.4f}, 95% interval), "
            f"ahead in {self.n_ahead(label, rival)} of {counted(len(self.results), 'fold')}."
        )

    def _per_user(self, metric: str) -> np.ndarray:
        """(rankers, judged users of all folds)"""
        key = f"{metric}@{self._k}"
        return np.hstack(
            [[result.accuracies[label].per_user[key] for label in self._labels] for result in self.results]
        )
