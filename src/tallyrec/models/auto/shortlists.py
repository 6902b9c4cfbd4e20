"""AutoPF's probabilities in a large catalogue, from a few hundred items for each person.

The signals propose candidates from their sparse rows, and those are scored exactly. The softmax still needs
a sum over all items. The candidates and the person's own items enter it as they are, and a fixed weighted
sample of the catalogue, the *panel*, stands for all others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores, union
from tallyrec.models.auto.kernels.shares import SEEN_WEIGHT, cell_scores
from tallyrec.models.auto.predictor import Predictor, Sums
from tallyrec.models.auto.snapshot import People
from tallyrec.numerics.layout import padded
from tallyrec.query.shortlists import Shortlist
from tallyrec.query.taste import LazyScorer

MIN_ITEMS = 50_000  # below this, whole rows are about as quick
_N_PROPOSED = 400  # by each score
_N_LEADERS = 150  # by the items' features alone
_N_LAUNCHES = 100
_PANEL_ITEMS = 600
_DEPTH = 100  # the place among a person's new candidates down to which none is taken to be missing
_MIN_SLOPE = 0.3
_MAX_LOG_WEIGHT = 20.0


class _Scored(NamedTuple):
    """Some people's cells, after the softmax."""

    cells: Pairs
    log_shares: np.ndarray
    is_candidate: np.ndarray  # marks the new items that a signal proposed
    sums: Sums


class Shortlists:
    """A person's probabilities do not depend on the other people, or on which pairs are asked for."""

    def __init__(
        self, predictor: Predictor, scorers: Sequence[LazyScorer[People]], usual_scores: np.ndarray
    ) -> None:
        self._predictor = predictor
        self._scorers = scorers
        self._item_terms = predictor.terms_by_item()
        n_items = len(usual_scores)
        leaders = np.argsort(-usual_scores, kind="stable")[:_N_LEADERS]
        self._leaders = Pairs.repeated(np.sort(leaders), 1, n_items)

        # A systematic sample in the order of the usual scores, whose draws each stand for an equal mass.
        order = np.argsort(-usual_scores, kind="stable")[_N_LEADERS:]
        masses = np.exp(usual_scores[order] - usual_scores.max(), dtype=float)
        masses = masses / (masses.sum() + 1e-300) + 0.1 / max(len(order), 1)
        edges = np.cumsum(np.minimum(_PANEL_ITEMS * masses, 1))
        is_drawn = np.diff(np.floor(edges + 0.5), prepend=0) > 0
        self._panel = Pairs.repeated(np.sort(order[is_drawn]), 1, n_items)
        self._panel_weights = np.zeros(n_items, np.float32)
        self._panel_weights[order[is_drawn]] = 1 / np.minimum(_PANEL_ITEMS * masses[is_drawn], 1)

    @classmethod
    def of(cls, predictor: Predictor) -> "Shortlists | None":
        """None for a small catalogue, a graph, or signals that can only give whole rows."""
        features = predictor.features
        if features.snapshot.pairs.n_items < MIN_ITEMS or features.snapshot.nodes is not None:
            return None
        by_item, slopes = predictor.usual_item_scores(), predictor.usual_slopes()
        signals = [signal for signal in features.signals if signal.SCORES]
        launches = predictor.launches.items if predictor.launches else np.empty(0, int)
        scorers = []
        for signal, slope in zip(signals, slopes, strict=False):
            log_weights = np.clip(by_item / max(slope, _MIN_SLOPE), -_MAX_LOG_WEIGHT, _MAX_LOG_WEIGHT)
            weights = np.exp(log_weights) * signal.scaling().item_scales
            scorer = signal.lazy_scorer((weights / weights.max()).astype(np.float32), launches)
            if scorer is None:
                return None
            scorers.append(scorer)
        popularity = features.snapshot.popularity
        by_taste = slopes[0] * popularity.log_of_every_item(popularity.all_time_shares)
        return cls(predictor, scorers, np.where(popularity.is_old, by_item + 0.7 * by_taste, -np.inf))

    def shortlist(self, people: People, wanted: Pairs | None, with_repeats: bool) -> Shortlist:
        """Their likeliest items, and the ``wanted`` pairs."""
        predictor = self._predictor
        user_features = predictor.features.of_users(people)
        terms = predictor.user_terms(user_features)
        cells, log_shares, is_candidate, sums = self._scored(people, terms, wanted)
        probabilities = predictor.cell_probabilities(
            people, user_features, cells.with_values(log_shares), sums, with_repeats
        )

        best = SparseScores.of(cells, probabilities * is_candidate).largest(_DEPTH)
        floors = np.ones(cells.n_users, np.float32)
        np.minimum.at(floors, best.rows(), best.values)
        is_kept = probabilities >= np.repeat(floors, cells.user_degrees())
        if wanted is not None:
            is_kept |= _marks(wanted, cells)
        return Shortlist(cells.with_values(probabilities).where(is_kept), floors)

    def sums(self, people: People) -> Sums:
        """What whole rows need, to agree with the shortlists."""
        terms = self._predictor.user_terms(self._predictor.features.of_users(people))
        return self._scored(people, terms, None).sums

    def _scored(self, people: People, terms: np.ndarray, wanted: Pairs | None) -> _Scored:
        histories, everyone = people.histories, np.zeros(people.histories.n_users, int)
        rows = [scorer(people) for scorer in self._scorers]
        proposed = [own.estimates.largest(_N_PROPOSED, histories) for own in rows]
        candidates = union([*proposed, self._leaders.take(everyone)])
        launch_shares = rows[0].guesses
        others: list[Pairs | SparseScores] = [
            histories,
            self._panel.take(everyone),
            *([] if wanted is None else [wanted]),
        ]
        if launch_shares is not None:
            owners = launch_shares.rows()
            launch_shares = launch_shares._replace(values=launch_shares.values / rows[0].totals[owners])
            others.append(self._predictor.best_launches(launch_shares, _N_LAUNCHES))
        others += [self._predictor.adjusted_cells(people)]
        cells = union([candidates, *others])

        is_own = _marks(histories, cells)
        is_candidate = _marks(candidates, cells) & ~is_own
        weights = np.where(is_candidate, np.float32(1), self._panel_weights[cells.indices])
        weights[is_own] = SEEN_WEIGHT
        scores = padded(np.array([own.at(cells) for own in rows]))
        totals = np.array([own.totals for own in rows])
        log_shares, log_sums = np.zeros(scores.shape[1], np.float32), np.empty(cells.n_users, np.float32)
        cell_scores(
            (cells.indptr, cells.indices, weights),
            (scores, totals),
            self._predictor.scalings,
            self._item_terms,
            terms,
            (log_shares, log_sums),
        )
        return _Scored(cells, log_shares[: cells.n_pairs], is_candidate, Sums(log_sums, launch_shares))


def _marks(some: Pairs, cells: Pairs) -> np.ndarray:
    """Mark the ``cells`` that are among ``some``, which they all hold. It is quicker than `Pairs.are_in`."""
    return np.asarray(SparseScores.of(some.binary()).at(cells) > 0)
