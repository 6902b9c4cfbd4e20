"""Together: what shares visits with the visit's items, one by one and as a whole."""

from functools import cached_property

import numpy as np

from tallyrec.data.company import TOGETHER, fading
from tallyrec.data.questions import ranges
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.models.auto.next.asked import Asked
from tallyrec.models.auto.next.past import Learned, Past
from tallyrec.models.auto.next.signal import Feature, Signal
from tallyrec.numerics.sorting import lexsort_in_groups
from tallyrec.numerics.threads import Threads

_PIECE_LINES = 60  # a longer visit is cut into pieces, each of which is compared on its own
_PIECES_AN_ITEM = 300  # its latest, among which like visits are sought
_N_LIKE_VISITS = 100
_HALF_LIFE = 8  # horizons


class Together(Signal):
    name = "together"
    SCORES = (Feature("in visits", 0.4), Feature("in recent visits", 0.1), Feature("in like visits", 0.2))
    TABLES = ("always", "recent")

    @classmethod
    def learn(cls, past: Past, threads: Threads, earlier: Learned) -> Learned:
        recent = TOGETHER._replace(half_life=1)
        return Learned.counted({"always": TOGETHER, "recent": recent}, past, threads, earlier)

    def scores(self, asked: Asked) -> list[SparseScores]:
        visit, (by_item, by_piece) = asked.visit, self._pieces
        like = visit._replace(values=visit.values * self.past.rarities[visit.indices]).times(by_item)
        like = like.largest(_N_LIKE_VISITS)
        votes = like._replace(values=like.values**2).times(by_piece)
        return [visit.times(self.learned.tables["always"]), visit.times(self.learned.tables["recent"]), votes]

    @cached_property
    def _pieces(self) -> tuple[SparseScores, SparseScores]:
        """Items by their latest pieces of visits, with each piece's weight; and pieces by items."""
        visits = self.past.visits
        is_first = (np.arange(len(visits.items)) - visits.starts[visits.line_visits]) % _PIECE_LINES == 0
        starts, pieces = (
            np.append(np.flatnonzero(is_first), len(is_first)),
            np.cumsum(is_first, dtype=np.int32) - 1,
        )
        sizes = np.diff(starts)[pieces]
        weights = fading(visits, _HALF_LIFE * self.past.horizon) / np.sqrt(sizes)

        lines = np.flatnonzero(sizes > 1)
        lines = lines[lexsort_in_groups([-visits.times[lines]], visits.items[lines])]
        counts = np.bincount(visits.items[lines], minlength=visits.n_items)
        n_kept = np.minimum(counts, _PIECES_AN_ITEM)
        lines = lines[ranges(np.cumsum(counts) - counts, n_kept)[1]]
        indptr = np.append(0, np.cumsum(n_kept))
        by_item = SparseScores(indptr, pieces[lines], weights[lines].astype(np.float32), len(starts) - 1)
        return by_item, visits.by_visit._replace(indptr=starts)
