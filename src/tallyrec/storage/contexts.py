"""A data set's contexts as a file holds them."""

import numpy as np

from tallyrec.data.contexts import Contexts
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.storage.arrays import State, check_rows_of, checked, prefixed, unprefixed


def contexts_state(contexts: Contexts) -> State:
    """The column's name, the ids and the triples."""
    triples = {"users": contexts.users, "items": contexts.items, "indices": contexts.indices}
    return State({"column": contexts.column}, triples | prefixed("ids", contexts.vocabulary.to_arrays()))


def checked_contexts(state: State, pairs: Pairs) -> Contexts:
    """Undo `contexts_state`. The triples must be those of exactly these ``pairs``."""
    arrays = state.arrays
    vocabulary = Vocabulary.from_arrays(unprefixed("ids", arrays))
    users = checked(arrays, "users", np.int32, (None,), high=pairs.n_users - 1)
    items = checked(arrays, "items", np.int32, users.shape, high=pairs.n_items - 1)
    indices = checked(arrays, "indices", np.int32, users.shape, high=len(vocabulary) - 1)
    check_rows_of(pairs, users, items, "contexts")
    return Contexts(vocabulary, users, items, indices, state.entry("column", str))
