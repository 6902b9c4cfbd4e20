"""The one place where a family's training data turns from a log's values into strengths of liking."""

import logging

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.liking import Liking, liked_log, undecayed_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.scales import RatingScale, log_sums
from tallyrec.data.values import ValueKind
from tallyrec.errors import DataError
from tallyrec.messages import counted, option
from tallyrec.numerics.threads import Threads
from tallyrec.training.backend import Backend

logger = logging.getLogger(__name__)


def liked_backend(backend: Backend, drops_low_ratings: bool, half_life: float | None) -> Backend:
    """A back end over the `liked_log` of this one's data, which may be this one itself."""
    kind = backend.value_kind
    if kind is ValueKind.COUNT:
        return backend
    if backend.is_local or drops_low_ratings or (kind is ValueKind.RATING and half_life is not None):
        liked = backend.run(_liked_data, drops_low_ratings, half_life)
        return backend if liked is None else backend.over(liked)
    # Each pair can be judged alone, so no worker needs all the data.
    if kind is ValueKind.RATING:
        liking = Liking(scale=RatingScale.of_counts())
    elif half_life is None:
        liking = Liking.of_amounts(kind, np.sum(backend.map_blocks(_log_sums), axis=0))
    else:
        liking = Liking.of_amounts(kind, log_sums(undecayed_pairs(backend.gather())))
    if liking.takes_values_as_counts:
        return backend
    liked_blocks = backend.mapped(liking.of_pairs)
    _require_pairs(sum(liked_blocks.map_blocks(_n_pairs)))
    _say_what_was_assumed(kind, liking)
    return liked_blocks


def _liked_data(
    data: Dataset, threads: Threads, drops_low_ratings: bool, half_life: float | None
) -> Dataset | None:
    """None if the data stays as it is."""
    liking, liked, disliked = liked_log(data, drops_low_ratings, half_life)
    _require_pairs(liked.n_pairs)
    _say_what_was_assumed(data.value_kind, liking)
    if liking.scale is not None and disliked is not None:
        logger.info(
            "A rating of %g or less is seen but not liked: %s of %s.",
            liking.scale.middle,
            counted(disliked.n_pairs, "pair"),
            f"{data.n_pairs:,}",
        )
    return None if liked is data else liked


def _require_pairs(n_liked: int) -> None:
    if n_liked == 0:
        raise DataError("There is nothing to fit: the data has no rating above zero.")


def _say_what_was_assumed(kind: ValueKind, liking: Liking) -> None:
    if kind is ValueKind.UNSTATED and not liking.takes_values_as_counts:
        guess = (
            f"ratings out of {liking.scale.top:g}" if liking.scale else "quantities in each item's own unit"
        )
        logger.info(
            "The values look like %s. If they are counts, add %s.", guess, option("value_kind", "count")
        )


def _log_sums(pairs: Pairs, first_user: int) -> np.ndarray:
    return log_sums(pairs)


def _n_pairs(pairs: Pairs, first_user: int) -> int:
    return pairs.n_pairs
