"""Exact simulation of a tensor, as that of a matrix with a row for every user in every context."""

import numpy as np

from tallyrec.data.contexts import CONTEXT
from tallyrec.data.event_rows import EventColumn, EventRows
from tallyrec.data.events import sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.io.interactions import Interactions


def every_row(gamma: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The factors of each user in each context, (users * contexts, K)."""
    return np.asarray(gamma[:, None] * y).reshape(-1, y.shape[1])


def as_tensor(rows: Pairs, n_contexts: int) -> Interactions:
    """The pairs and the triples of a matrix that was drawn for `every_row`."""
    users, indices = np.divmod(rows.pair_users(), np.int32(n_contexts))
    pairs = sum_pairs(users, rows.indices, rows.values, (rows.n_users // n_contexts, rows.n_items))
    column = EventColumn(Vocabulary(np.arange(n_contexts)), indices, CONTEXT)
    triples = EventRows(users, rows.indices, columns={CONTEXT: column})
    ids = Vocabulary(np.arange(pairs.n_users)), Vocabulary(np.arange(pairs.n_items))
    return Interactions(*ids, pairs, untimed_rows=triples)
