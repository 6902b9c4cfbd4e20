"""The one place where a family's training data turns from a log's values into strengths of liking."""

import logging
from dataclasses import replace
from functools import partial

from tallyrec.data.dataset import Dataset
from tallyrec.data.liking import Liking, changed_log, liked_log, without_panned
from tallyrec.data.pairs import Pairs
from tallyrec.data.team import Team
from tallyrec.data.values import ValueKind
from tallyrec.errors import DataError
from tallyrec.messages import counted, option
from tallyrec.numerics.threads import Threads
from tallyrec.training.backend import Backend

logger = logging.getLogger(__name__)


def liked_backend(backend: Backend, drops_low_ratings: bool, half_life: float | None) -> Backend:
    """A back end over the `liked_log` of this one's data, which may be this one itself."""
    if backend.value_kind is ValueKind.COUNT:
        return backend
    if not backend.is_sharded:
        data = backend.run(_liked_data, drops_low_ratings, half_life)
        return backend if data is None else backend.over(data)
    liking, *_ = backend.together(partial(_liking, drops_low_ratings))
    if liking.takes_values_as_counts:
        return backend
    degrees = backend.item_degrees()
    liked = backend.mapped(partial(_liked_block, liking, half_life))
    n_likes = liked.item_degrees()
    _report(backend.value_kind, liking, int(n_likes.sum()), int(degrees.sum()))
    liked.change_outline(
        lambda data: replace(data, item_table=without_panned(data.item_table, n_likes, degrees - n_likes))
    )
    return liked if all(liked.map_blocks(_has_pairs)) else backend.over(liked.gather())


def _has_pairs(pairs: Pairs, first_user: int) -> bool:
    """A team's steps need that of every block."""
    return pairs.n_pairs > 0


def _liking(drops_low_ratings: bool, block: Dataset, threads: Threads, team: Team) -> Liking:
    return Liking.of(block, drops_low_ratings, team)


def _liked_block(liking: Liking, half_life: float | None, block: Dataset) -> Dataset:
    return changed_log(block, liking, half_life).data


def _liked_data(
    data: Dataset, threads: Threads, drops_low_ratings: bool, half_life: float | None
) -> Dataset | None:
    """None if the data stays as it is."""
    liking, liked, _ = liked_log(data, drops_low_ratings, half_life)
    _report(data.value_kind, liking, liked.n_pairs, data.n_pairs)
    return None if liked is data else liked


def _report(kind: ValueKind, liking: Liking, n_liked: int, n_pairs: int) -> None:
    """Say what was assumed, or refuse data in which nothing is liked."""
    if n_liked == 0:
        raise DataError("There is nothing to fit: the data has no rating above zero.")
    if kind is ValueKind.UNSTATED and not liking.takes_values_as_counts:
        guess = (
            f"ratings out of {liking.scale.top:g}" if liking.scale else "quantities in each item's own unit"
        )
        logger.info(
            "The values look like %s. If they are counts, add %s.", guess, option("value_kind", "count")
        )
    if liking.scale is not None and n_liked < n_pairs:
        logger.info(
            "A rating of %g or less is seen but not liked: %s of %s.",
            *(liking.scale.middle, counted(n_pairs - n_liked, "pair"), f"{n_pairs:,}"),
        )
