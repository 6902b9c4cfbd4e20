"""AutoPF's probabilities in a large catalogue, from a few hundred items for each person.

The signals propose candidates from their sparse rows, and those are scored exactly. The softmax still needs
a sum over all items. The candidates and the person's own items enter it as they are, and a fixed weighted
sample of the catalogue, the *panel*, stands for all others.
"""

from collections.abc import Sequence

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores, union
from tallyrec.models.auto.kernels.shares import SEEN_WEIGHT, cell_scores
from tallyrec.models.auto.predictor import CellShares, Predictor
from tallyrec.models.auto.snapshot import People
from tallyrec.numerics.layout import padded
from tallyrec.query.shortlists import Shortlist
from tallyrec.query.taste import LazyRows, LazyScorer

MIN_ITEMS = 50_000  # below this, whole rows are about as quick
_N_PROPOSED = 400  # by each score
_N_LEADERS = 150  # by the items' features alone
_N_LAUNCHES = 50
_PANEL_ITEMS = 600
_FLAT_SHARE = 0.1  # of the panel, drawn whatever an item's score
_TASTE_POWER = 0.7  # of an item's popularity, which is about its usual taste score
_DEPTH = 100  # the place among a person's new candidates down to which none is taken to be missing
_MIN_SLOPE = 0.3
_MAX_LOG_WEIGHT = 20.0


class Shortlists:
    """A person's probabilities do not depend on the other people, or on which pairs are asked for."""

    def __init__(
        self, predictor: Predictor, scorers: Sequence[LazyScorer[People]], usual_scores: np.ndarray
    ) -> None:
        self._predictor = predictor
        self._scorers = scorers
        self._item_terms = predictor.terms_by_item()
        n_items = len(usual_scores)
        leaders, order = np.split(np.argsort(-usual_scores, kind="stable"), [_N_LEADERS])
        self._leaders = Pairs.repeated(np.sort(leaders), 1, n_items)

        # A systematic sample in the order of the usual scores, whose draws each stand for an equal mass.
        masses = np.exp(usual_scores[order] - usual_scores.max(), dtype=float)
        masses = masses / (masses.sum() + 1e-300) + _FLAT_SHARE / max(len(order), 1)
        edges = np.cumsum(np.minimum(_PANEL_ITEMS * masses, 1))
        is_drawn = np.diff(np.floor(edges + 0.5), prepend=0) > 0
        self._panel = Pairs.repeated(np.sort(order[is_drawn]), 1, n_items)
        self._panel_weights = np.zeros(n_items, np.float32)
        self._panel_weights[order[is_drawn]] = 1 / np.minimum(_PANEL_ITEMS * masses[is_drawn], 1)

    @classmethod
    def of(cls, predictor: Predictor) -> "Shortlists | None":
        """None for a small catalogue, a log without times, a graph, or signals that need whole rows."""
        features = predictor.features
        snapshot = features.snapshot
        if snapshot.pairs.n_items < MIN_ITEMS or snapshot.clock is None or snapshot.nodes is not None:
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
        popularity = snapshot.popularity
        by_taste = _TASTE_POWER * slopes[0] * popularity.log_of_every_item(popularity.all_time_shares)
        return cls(predictor, scorers, np.where(popularity.is_old, by_item + by_taste, -np.inf))

    def shortlist(self, people: People, wanted: Pairs | None, with_repeats: bool) -> Shortlist:
        """Their likeliest items, their own, and the ``wanted`` pairs."""
        predictor = self._predictor
        user_features = predictor.features.of_users(people)
        terms = predictor.user_terms(user_features)
        rows = [scorer(people) for scorer in self._scorers]
        parts: list[Pairs | SparseScores] = [people.histories, predictor.adjusted_cells(people)]
        parts += [] if wanted is None else [wanted]
        guesses = rows[0].guesses
        launches = predictor.best_launches(guesses.estimates, _N_LAUNCHES) if guesses else None
        named = union([*parts, launches] if launches else parts)
        cells, is_candidate, log_sums = self._softmax(people.histories, rows, terms, named)

        best = SparseScores.of(cells, np.exp(cells.values.clip(-80, 0)) * is_candidate).largest(_DEPTH)
        kept = union([named, best])
        kept = kept.with_values(SparseScores.of(cells).at(kept))
        softmax = CellShares(kept, log_sums, user_features, rows[0])
        kept = kept.with_values(predictor.cell_probabilities(people, terms, softmax, with_repeats))
        floors = best._replace(values=SparseScores.of(kept).at(best)).least()
        if launches:  # they were proposed by estimates, so one that was not may beat the worse of them
            better = launches._replace(values=SparseScores.of(kept).at(launches)).largest(_N_LAUNCHES // 2)
            floors += better.least() * (np.diff(launches.indptr) == _N_LAUNCHES)
        return Shortlist(kept, floors)

    def log_sums(self, people: People) -> np.ndarray:
        """(people,): what whole rows need, to agree with the shortlists."""
        terms = self._predictor.user_terms(self._predictor.features.of_users(people))
        rows = [scorer(people) for scorer in self._scorers]
        return self._softmax(people.histories, rows, terms, people.histories)[2]

    def _softmax(
        self, histories: Pairs, rows: Sequence[LazyRows], terms: np.ndarray, named: Pairs
    ) -> tuple[Pairs, np.ndarray, np.ndarray]:
        """The log shares of the ``named`` cells and of others, marks on the candidates, and the log sums."""
        everyone = np.zeros(histories.n_users, int)
        proposed = [own.estimates.largest(_N_PROPOSED, histories) for own in rows]
        candidates = union([*proposed, self._leaders.take(everyone)])
        cells = union([candidates, named, self._panel.take(everyone)])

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
        return cells.with_values(log_shares[: cells.n_pairs]), is_candidate, log_sums


def _marks(some: Pairs, cells: Pairs) -> np.ndarray:
    """`Pairs.are_in`, without a search."""
    return np.asarray(SparseScores.of(some.binary()).at(cells) > 0)
