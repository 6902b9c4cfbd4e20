"""A model's scores, for histories that have grown, moved by the traffic, and with items that it never saw."""

from collections.abc import Callable

import numpy as np

from tallyrec.data.events import Events
from tallyrec.data.goals import Goal
from tallyrec.live.next_items import PART, LiveNext
from tallyrec.live.tail import TailView
from tallyrec.live.traffic import Counts
from tallyrec.query.capabilities import HasColdStart, HasGoal
from tallyrec.query.fitted import Fitted
from tallyrec.query.next_scores import PredictsNext
from tallyrec.query.scorer import Explanation, Scorer, UserBatch
from tallyrec.storage.arrays import State


class LiveScorer(Scorer, HasColdStart, HasGoal, PredictsNext):
    """Items and users are numbered as in the tail. Without ``is_personal``, all get what is popular."""

    def __init__(
        self,
        fit: Fitted,
        tail: TailView,
        counts: Counts,
        predictor: LiveNext | None,
        is_personal: bool = True,
    ) -> None:
        self._fit = fit
        self._tail = tail
        self._counts = counts
        self._predictor = predictor
        self._is_personal = is_personal and fit.data.n_pairs > 0
        self.scores_are_probabilities = self._is_personal and fit.scorer.scores_are_probabilities  # type: ignore[misc]
        self.block_users = fit.scorer.block_users

    def impersonal(self) -> "LiveScorer":
        return LiveScorer(self._fit, self._tail, self._counts, None, is_personal=False)

    @property
    def ranks_quickly(self) -> bool:
        return self._fit.scorer.ranks_quickly

    @property
    def goal(self) -> Goal | None:
        return self._fit.goal

    @property
    def next_predictor(self) -> LiveNext | None:
        return self._predictor

    def state(self) -> State:
        raise NotImplementedError("only the model is saved")

    def cold_start_scores(self) -> np.ndarray:
        if not self._is_personal:
            return self._counts.shares.astype(np.float32)
        return np.asarray(self._moved(self._fit.cold_start_scores[None], None)[0])

    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        def scores_of(block: slice) -> np.ndarray:
            if not self._is_personal:
                return np.tile(self.cold_start_scores(), (block.stop - block.start, 1))
            own = _rows_of(batch, np.arange(block.start, block.stop))
            return self._moved(self._fitted_scores(own, with_seen), own)

        return scores_of

    def activities(self, batch: UserBatch) -> np.ndarray:
        """NaN for someone who has none of the model's items."""
        found = np.full(batch.histories.n_users, np.nan)
        for rows, part in self._parts(batch) if self._is_personal else ():
            found[rows] = self._fit.scorer.activities(part)
        return found

    def score_of_any(self, batch: UserBatch, scores: np.ndarray) -> np.ndarray:
        """As the model has it. It cannot tell for someone who has none of its items."""
        found = (
            -np.expm1(np.log1p(-np.minimum(scores, 1 - 1e-7)).sum(axis=1))
            if self.scores_are_probabilities
            else scores.sum(axis=1)
        )
        for rows, part in self._parts(batch) if self._is_personal else ():
            found[rows] = np.maximum(
                self._fit.scorer.score_of_any(part, scores[rows]), scores[rows].max(axis=1)
            )
        return np.asarray(found)

    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        """The model's own parts, and the rest as one term."""
        whole = float(self.block_scorer(batch)(slice(0, 1))[0, item])
        history = np.zeros(batch.histories.n_pairs)
        parts = self._parts(batch) if self._is_personal and item < self._fit.data.n_items else []
        if not parts:
            return Explanation(history, 0.0, {PART: whole})
        fitted = self._fit.scorer.explanation(parts[0][1], item)
        history[: len(fitted.history)] = fitted.history  # the new items come last
        rest = whole - history.sum() - fitted.prior - sum(fitted.terms.values())
        return Explanation(
            history, fitted.prior, {**fitted.terms, PART: rest} if len(self._tail.rows) else fitted.terms
        )

    def _parts(self, batch: UserBatch) -> list[tuple[np.ndarray, UserBatch]]:
        """The rows of the users who are as they were, and of the others who have any fitted item."""
        n_items = self._fit.data.n_items
        narrowed = UserBatch(
            batch.histories.with_width(n_items),
            None,
            _within(batch.events, n_items),
            None,
            _within(batch.undone, n_items),
        )
        is_as_fitted = np.zeros(batch.histories.n_users, bool)
        parts = []
        if batch.users is not None:
            is_as_fitted = (batch.users < self._fit.data.n_users) & ~self._tail.has(batch.users)
            if len(rows := np.flatnonzero(is_as_fitted)):
                parts.append((rows, self._fit.batch(batch.users[rows])))
        if len(rows := np.flatnonzero(~is_as_fitted & (narrowed.histories.user_degrees() > 0))):
            parts.append((rows, _rows_of(narrowed, rows)))
        return parts

    def _fitted_scores(self, batch: UserBatch, with_seen: bool) -> np.ndarray:
        """(users, the model's items)."""
        n_users, n_items = batch.histories.n_users, self._fit.data.n_items
        scores = np.tile(self._fit.cold_start_scores, (n_users, 1))
        for rows, part in self._parts(batch):
            scores[rows] = self._fit.scorer.block_scorer(part, with_seen)(slice(0, len(rows)))[:, :n_items]
        return scores

    def _moved(self, scores: np.ndarray, batch: UserBatch | None) -> np.ndarray:
        """Scores for all items, from those for the model's. A new one gets its share of the user's unseen."""
        lifts, n_fitted = self._counts.lifts, scores.shape[1]
        if len(self._tail.rows) == 0 and len(lifts) == n_fitted:
            return scores
        moved = np.empty((len(scores), len(lifts)), np.float32)
        known, new = moved[:, :n_fitted], moved[:, n_fitted:]
        np.multiply(scores, lifts[:n_fitted], out=known)
        if self.scores_are_probabilities:
            known /= 1 - scores + known  # the lift multiplies the odds
        if new.size:
            unseen = np.maximum(scores, 0)
            if batch is not None:
                own = batch.histories.with_width(n_fitted)
                unseen[own.pair_users(), own.indices] = 0
            new[:] = np.maximum(unseen.sum(axis=1, keepdims=True), 1e-6) * lifts[n_fitted:]
            if self.scores_are_probabilities:
                new /= 1 + new
        return moved


def _within(events: Events | None, n_items: int) -> Events | None:
    return events if not events or events.items.max() < n_items else events.where(events.items < n_items)


def _rows_of(batch: UserBatch, rows: np.ndarray) -> UserBatch:
    if len(rows) == batch.histories.n_users:
        return batch
    users = None if batch.users is None else batch.users[rows]
    events, undone = (None if each is None else each.take(rows) for each in (batch.events, batch.undone))
    return UserBatch(batch.histories.take(rows), users, events, None, undone)
