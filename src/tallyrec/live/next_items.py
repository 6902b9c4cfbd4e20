"""What comes next, from the model's answer and from the traffic of the moment."""

import time
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.pairs import Pairs, pairs_at
from tallyrec.data.questions import Questions, given_items
from tallyrec.data.sparse_scores import SparseScores, union
from tallyrec.data.visits import MAX_GAP, Visits
from tallyrec.live.tail import TailView
from tallyrec.live.traffic import N_HALF_LIVES, Counts
from tallyrec.query.next_scores import NextExplanation, NextPredictor

PART = "live"  # of an explanation

_COMPANY = {"after the last item": 0.3, "near the visit": 0.1, "near the earlier visits": 0.0}
_PRIOR_LINES = (2, 30)  # that an item's neighbours are taken to have had in proportion to their popularity
_FORMS = ("count", "over chance", *(f"over a prior of {size}" for size in _PRIOR_LINES))

# Each feature's coefficient before any learning. A feature is a logarithm, or 0 or 1.
USUAL = {
    "the model's rate": 0.0,  # besides the 1 that it always has
    "new to the model": 0.0,
    "below the model's leaders": 0.0,
    "age": 0.0,
    **{f"rise {number}": 0.12 for number in range(N_HALF_LIVES)},
    **{f"count {number}": 0.0 for number in range(N_HALF_LIVES)},
    **{f"share within visits {number}": 0.1 for number in range(N_HALF_LIVES)},
    **{
        f"{name}, {form}": usual if form == "count" else 0.0
        for name, usual in _COMPANY.items()
        for form in _FORMS
    },
    "other age than the last item's": 0.0,
    "taken since the fit": 0.0,
    "the same, and new to the model": -1.0,
}

_N_READ_ITEMS = 4  # the latest of a visit, whose neighbours count
_VISIT_DECAY = 0.7
_N_NEIGHBOURS = 20  # of each kind, that compete
_N_LEADERS = 50
_NEW_ITEM_RATE = 0.3  # of that of the model's last leader
_BELOW = np.float32(0.999)


class Blend(NamedTuple):
    """What has been learned about the traffic's say."""

    coefficients: np.ndarray
    scale: float  # of the candidates' summed rates
    power: float = 1.0  # to which that sum is raised first. A stale model's says little


USUAL_BLEND = Blend(np.array(list(USUAL.values()), np.float32), 1.0)


class Described(NamedTuple):
    """Some items for each question."""

    cells: Pairs  # with the model's rates as values
    is_candidate: np.ndarray
    features: np.ndarray  # (cells, USUAL)


@dataclass(frozen=True, eq=False)
class _LiveQuestions(Questions):
    taken: Pairs | None = None  # in the visits that have ended since the fit

    def take(self, rows: np.ndarray) -> Self:
        return replace(super().take(rows), taken=self.taken and self.taken.take(rows))


class LiveNext(NextPredictor):
    """Items are numbered as in the tail. The model's own predictor sees only those that it knows."""

    def __init__(
        self, fitted: NextPredictor, n_fitted_users: int, tail: TailView, counts: Counts, blend: Blend
    ) -> None:
        self.visits, self.takes_again = fitted.visits, fitted.takes_again
        self._fitted = fitted
        self._n_fitted_users = n_fitted_users
        self._tail = tail
        self.counts = counts
        self._blend = blend

    def questions(self, users: np.ndarray, visit: Questions) -> Questions:
        """A user's events join their history, but for those of a visit that is still going on."""
        asked = self._fitted.questions(np.where(users < self._n_fitted_users, users, -1), visit)
        owns = {
            row: self._tail.of_user(int(users[row])) for row in np.flatnonzero(self._tail.has(users)).tolist()
        }
        closed: dict[int, np.ndarray] = {}
        going_on: dict[int, np.ndarray] = {}
        for row, own in owns.items():
            own = own[own["is_liked"]]
            starts = _visit_starts(own)
            stop = starts[-1] if len(own) and self._goes_on(own[-1], visit.times[row]) else len(own)
            closed |= {row: own[:stop]} if stop else {}
            going_on |= {row: own[stop:]} if stop < len(own) else {}
        if closed:
            asked = self._with_histories(asked, closed)
            rows = np.repeat(list(closed), list(map(len, closed.values())))
            lines = np.concatenate(list(closed.values()))
            taken = given_items(rows, lines["item"], lines["time"], asked.given.shape)
            asked = _LiveQuestions(
                **{each.name: getattr(asked, each.name) for each in fields(Questions)}, taken=taken
            )
        return self._with_visits(asked, going_on) if going_on else asked

    def probabilities(self, questions: Questions, extra: Pairs | None = None) -> tuple[Pairs, np.ndarray]:
        n_items = questions.given.n_items
        if len(self._tail.rows) == 0 and self._blend is USUAL_BLEND and n_items == self.visits.n_items:
            return self._fitted.probabilities(questions, extra)
        cells, is_candidate, features = self.describe(questions, extra)
        rows = cells.pair_users()
        rates = cells.values * np.exp(
            np.minimum(np.einsum("ck,k->c", features, self._blend.coefficients), 50), dtype=float
        )
        before, after = (
            np.bincount(rows, each * is_candidate, len(questions)) for each in (cells.values, rates)
        )
        rates *= (self._blend.scale * before**self._blend.power / np.maximum(after, 1e-300))[rows]
        probabilities = np.maximum(-np.expm1(-rates), 1e-30).astype(np.float32)
        floors = SparseScores.of(cells, probabilities * is_candidate).largest(_N_LEADERS).least()
        cells = cells.with_values(np.minimum(probabilities, np.where(is_candidate, 1, _BELOW * floors[rows])))
        return (cells.where(cells.values >= floors[rows]) if extra is None else cells), floors

    def explanation(self, question: Questions, item: int) -> NextExplanation:
        """The model's own parts, and the rest as one term."""
        wanted = pairs_at(np.array([item]), question.given.shape)
        whole = float(SparseScores.of(self.probabilities(question, wanted)[0]).at(wanted)[0])
        if item >= self.visits.n_items or whole == 0:
            return NextExplanation(np.empty(0, int), {}, {PART: whole})
        items, by_signal, terms = self._fitted.explanation(self._narrowed(question), item)
        explained = sum(terms.values()) + sum(float(each.sum()) for each in by_signal.values())
        return NextExplanation(items, by_signal, {**terms, PART: whole - explained})

    def describe(self, questions: Questions, extra: Pairs | None = None) -> Described:
        """The model's leaders, the traffic's, and any ``extra`` items."""
        n_questions, n_items = questions.given.shape
        taken = questions.taken if isinstance(questions, _LiveQuestions) else None
        last_items, after, near = self._neighbours(questions.given)
        earlier = (
            _summed([], questions.given.shape)
            if taken is None
            else self._neighbours(taken.with_values(taken.values + 1))[2]
        )
        leaders = self.counts.leaders
        popular = pairs_at(
            (np.arange(n_questions)[:, None] * n_items + leaders).ravel(), questions.given.shape
        )
        proposed = union([popular, after.largest(_N_NEIGHBOURS), near.largest(_N_NEIGHBOURS)])
        wanted = proposed if extra is None else union([proposed, extra])
        n_fitted = self.visits.n_items
        known, floors = self._fitted.probabilities(self._narrowed(questions), wanted.with_width(n_fitted))
        cells = known = known.with_width(n_items)
        if n_items > n_fitted:
            new = wanted.where(
                (wanted.indices >= n_fitted) & (SparseScores.of(questions.barred).at(wanted) == 0)
            )
            cells = union([known, new])
        rows, chances = cells.pair_users(), SparseScores.of(known).at(cells)
        is_leader = chances >= floors[rows]
        is_candidate = is_leader | (SparseScores.of(proposed).at(cells) > 0)
        if extra is None:
            cells, rows, chances = cells.where(is_candidate), rows[is_candidate], chances[is_candidate]
            is_leader, is_candidate = is_leader[is_candidate], is_candidate[is_candidate]
        is_new = cells.indices >= n_fitted
        chances = np.where(is_new, _NEW_ITEM_RATE * floors[rows], chances)
        rates = -np.log1p(-np.clip(chances, 1e-20, 1 - 1e-6))
        features = np.empty((len(rows), len(USUAL)), np.float32)
        features[:, :3] = np.array([np.log(rates), is_new, ~is_leader]).T
        features[:, 3:-2] = np.array(self._traffic_features(cells, last_items, [after, near, earlier])).T
        features[:, -2] = 0 if taken is None else SparseScores.of(taken).at(cells) > 0
        features[:, -1] = features[:, -2] * is_new
        return Described(cells.with_values(rates), is_candidate, features)

    def _traffic_features(
        self, cells: Pairs, last_items: np.ndarray, tables: list[SparseScores]
    ) -> list[np.ndarray]:
        counts, items, rows = self.counts, cells.indices, cells.pair_users()
        own = counts.decayed[items]
        rises = np.log((own + 1) / (counts.shares_at_fit[items, None] * counts.totals + 1))
        shares = (counts.later[items, 2] + 0.3) / (counts.later_totals[2] + 1)
        ages = np.log1p(counts.ages(np.append(items, last_items)) / counts.traffic.half_lives[1])
        gaps = np.abs(ages[: len(items)] - ages[len(items) :][rows]) * (last_items >= 0)[rows]
        usual = (counts.later_totals + 1) / (counts.totals + 2)
        within = (
            np.log((counts.later[items] + 2 * usual) / ((own + 2) * usual)) * (last_items >= 0)[rows, None]
        )
        company = []
        for table in tables:
            found = table.at(cells)
            by_chance = np.bincount(table.rows(), table.values, cells.n_users)[rows] * shares
            company += [np.log1p(found), np.log((found + 1) / (by_chance + 1))]
            company += [
                np.log((found + size * shares) / (by_chance + size * shares)) for size in _PRIOR_LINES
            ]
        return [ages[: len(items)], *rises.T, *np.log(own + 0.2).T, *within.T, *company, gaps]

    def _neighbours(self, given: Pairs) -> tuple[np.ndarray, SparseScores, SparseScores]:
        """Each visit's last item or -1, what lately followed that, and what came near its latest items."""
        traffic, n_items = self.counts.traffic, given.n_items
        last_items = np.full(given.n_users, -1)
        followers: list[tuple[np.ndarray, np.ndarray]] = []
        near: list[tuple[np.ndarray, np.ndarray]] = []
        for row in range(given.n_users):
            own = slice(*given.indptr[row : row + 2])
            order = np.argsort(given.values[own], kind="stable")[:_N_READ_ITEMS]
            for item, place in zip(
                given.indices[own][order].tolist(), given.values[own][order].tolist(), strict=True
            ):
                for table in (traffic.after, traffic.before):
                    items, weights = traffic.neighbours(table, item)
                    is_known = items < n_items  # the traffic may be ahead of these counts
                    entries = row * n_items + items[is_known], weights[is_known] * _VISIT_DECAY ** (place - 1)
                    (followers if table is traffic.after and place == 1 else near).append(entries)
                last_items[row] = item if last_items[row] < 0 else last_items[row]
        return last_items, _summed(followers, given.shape), _summed(near, given.shape)

    def _narrowed(self, questions: Questions) -> Questions:
        """The questions with only the items that the model knows."""
        given = questions.given.with_width(self.visits.n_items)
        n_unknown = questions.n_unknown + questions.given.user_degrees() - given.user_degrees()
        return replace(
            questions, given=given, n_unknown=n_unknown, barred=questions.barred.with_width(given.n_items)
        )

    def _goes_on(self, last: np.void, moment: float) -> bool:
        """Whether a user's last event is of the visit that is asked about, at a moment that may be NaN."""
        if not np.isnan(moment) and self.visits.is_timed:
            return bool(abs(moment - last["time"]) <= MAX_GAP)
        return bool(max(self.counts.now - last["time"], time.time() - last["received"]) <= MAX_GAP)

    def _with_histories(self, asked: Questions, closed: dict[int, np.ndarray]) -> Questions:
        """The questions with visits of their own, which are the stored ones and then the tail's."""
        stored = self.visits
        parts, new_items = [], []
        for row, (first, stop) in enumerate(
            zip(asked.first_lines.tolist(), asked.stop_lines.tolist(), strict=True)
        ):
            items, times = stored.items[first:stop], stored.times[first:stop]
            is_first = run_starts(stored.line_visits[first:stop])
            if (own := closed.get(row)) is not None:
                new_items += [
                    row * asked.given.n_items + item
                    for item in set(own["item"].tolist())
                    if item >= stored.n_items
                ]
                numbers = np.searchsorted(_visit_starts(own), np.arange(len(own)), side="right")
                lines = np.sort(np.unique(numbers * asked.given.n_items + own["item"], return_index=True)[1])
                lines = lines[own["item"][lines] < stored.n_items]
                later = own["time"][lines] if stored.is_timed else np.full(len(lines), stored.now)
                items = np.append(items, own["item"][lines])
                times = np.append(times, np.maximum(later, times[-1]) if len(times) else later)
                is_first = np.append(is_first, run_starts(numbers[lines]))
            parts.append((items, times, is_first))
        items, times, is_first = map(np.concatenate, zip(*parts, strict=True))
        starts = np.append(np.flatnonzero(is_first), len(items))
        histories: Visits = replace(
            stored, items=items, times=times, starts=starts, users=np.zeros(len(starts) - 1, np.int32)
        )
        stop_lines = np.cumsum([len(part[0]) for part in parts])
        barred = asked.barred
        if new_items and not self.takes_again:
            barred = union([barred, pairs_at(np.sort(new_items), barred.shape)])
        first_lines = np.append(0, stop_lines[:-1])
        return replace(
            asked, histories=histories, first_lines=first_lines, stop_lines=stop_lines, barred=barred
        )

    def _with_visits(self, asked: Questions, going_on: dict[int, np.ndarray]) -> Questions:
        """The questions with the tail's part of each visit, before any items that the caller gave."""
        given, times = asked.given, asked.times.copy()
        rows, items = [given.pair_users()], [given.indices]
        order = [np.float64(1e12) - given.values]
        for row, own in going_on.items():
            rows.append(np.full(len(own), row))
            items.append(own["item"])
            order.append(own["time"])
            times[row] = np.fmax(times[row], own["time"][-1]) if self.visits.is_timed else np.nan
        joined = given_items(np.concatenate(rows), np.concatenate(items), np.concatenate(order), given.shape)
        return replace(asked, given=joined, times=times, barred=union([asked.barred, joined]))


def _visit_starts(own: np.ndarray) -> np.ndarray:
    """The first of one user's rows in each visit: a basket, or else a run without a long gap."""
    is_first = run_starts(own["basket"])
    is_first[1:] |= (np.diff(own["time"]) > MAX_GAP) & (own["basket"][1:] < 0)
    return np.flatnonzero(is_first)


def _summed(entries: list[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int]) -> SparseScores:
    """Rows from cells and their weights."""
    all_cells, weights = map(np.concatenate, zip((np.empty(0, np.int64), np.empty(0)), *entries, strict=True))
    cells, places = np.unique(all_cells, return_inverse=True)
    return SparseScores.of(pairs_at(cells, shape, np.bincount(places, weights, len(cells))))
