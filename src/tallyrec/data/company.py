"""The company that items keep: which others come with each one, or after it, in visits and in histories."""

from typing import NamedTuple

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores, scratch
from tallyrec.data.team import ALONE, Team
from tallyrec.data.visits import Visits
from tallyrec.numerics import neighbours as kernels
from tallyrec.numerics.threads import Threads, balanced_spans

_MAX_ROW = 100  # entries of one item
_MIN_ROW = 10
_MAX_ENTRIES = 10**7  # past which rows get shorter
_SENT_MULTIPLE = 3  # of the entries that a row keeps, which each process of a team offers
_SHRINKAGE = 3  # lines that every item is taken to have besides its own
_MAX_HALVINGS = 20
_LINES_A_TASK = 2**15  # few, since Ctrl-C waits for each task


class Company(NamedTuple):
    """A way to count it. A line meets only those within ``reach`` places, so no basket is too large."""

    reach: int
    within_visits: bool  # or else within a user's history
    half_life: float = 16  # in horizons
    distance_power: float = 0  # by which a count falls with the places between two lines
    across: float = 1  # the weight of two lines of different visits
    is_directed: bool = False  # counts what follows, as shares of the item's lines. Otherwise gives cosines
    size_power: float = 0  # by which a line's weight falls with the size of its visit or history

    def table(
        self,
        visits: Visits,
        horizon: float,
        threads: Threads,
        items: np.ndarray | None = None,
        team: Team = ALONE,
    ) -> Pairs:
        """The largest entries in the rows of all items, or of ascending ``items``. ``horizon`` is seconds.

        A team's process gets its own rows. Each entry then lacks what was too small for a process to send.
        """
        n_items = visits.n_items
        if self.within_visits:
            groups = visits.line_visits, visits.starts
        else:
            is_first = run_starts(visits.users)
            user_of = np.cumsum(is_first, dtype=np.int32) - 1
            groups = user_of[visits.line_visits], visits.starts[np.append(is_first, True)]
        sizes = np.minimum(np.diff(groups[1]), 2 * self.reach)
        weights = fading(visits, self.half_life * horizon)
        weights *= (sizes ** -float(self.size_power)).astype(np.float32)[groups[0]]
        totals = team.all_sum(visits.sums_by_item(weights)) + _SHRINKAGE * team.mean(weights)
        row_scales, column_scales = (
            (1 / totals, np.ones(n_items)) if self.is_directed else (totals**-0.5,) * 2
        )

        lines = visits.items, visits.times, visits.line_visits, weights
        by_distance = (np.arange(1.0, self.reach + 1) ** -self.distance_power).astype(np.float32)
        shape = by_distance, float(self.across), self.is_directed
        rows = slice(None) if items is None else items
        starts = np.append(0, np.cumsum(visits.counts[rows]))
        occurrences = visits.lines_by_item if items is None else visits.lines_of_items(items)
        n_kept = int(
            np.clip(_MAX_ENTRIES // np.count_nonzero(team.all_sum(visits.counts)), _MIN_ROW, _MAX_ROW)
        )
        n_counted = n_kept if team.size == 1 else _SENT_MULTIPLE * n_kept
        scales = column_scales.astype(np.float32)

        def count_rows(span: tuple[int, int]) -> Pairs:
            first, stop = span
            out = SparseScores.with_room(stop - first, n_counted * (stop - first), n_items)
            room = SparseScores.with_room(0, n_items + 1, n_items)
            buffers = scratch(n_items), room.indices, room.values
            own = starts[first : stop + 1], occurrences
            kernels.count_company(own, lines, groups, shape, scales, buffers, n_counted, out.compressed())
            return out.trimmed().to_pairs()

        def rows_at(span: slice) -> Pairs:
            own = starts[span.start : span.stop + 1] - starts[span.start]
            tasks = np.add(balanced_spans(own, 1 + own[-1] // _LINES_A_TASK), span.start).tolist()
            return Pairs.stacked(threads.map(count_rows, tasks))

        if team.size == 1:
            table = rows_at(slice(0, len(starts) - 1))
        else:
            rows, sums = team.own(n_items), team.summed_rows(n_items, rows_at)
            table = Pairs.stacked([SparseScores.of(each).largest(n_kept).to_pairs() for each in sums])
        table.values[:] *= np.repeat(row_scales[rows].astype(np.float32), table.user_degrees())
        return table


FOLLOWERS = Company(10, within_visits=False, distance_power=1, across=0.5, is_directed=True)
TOGETHER = Company(50, within_visits=True, size_power=0.5)


def fading(visits: Visits, half_life: float) -> np.ndarray:
    """Each line's float32 weight at the visits' now, for a half-life in seconds."""
    halvings = np.clip(visits.ages / np.float32(half_life), 0, _MAX_HALVINGS)
    return np.asarray(np.exp2(-halvings, out=halvings))
