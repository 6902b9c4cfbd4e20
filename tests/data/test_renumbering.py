import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.samples import matrices, pairs_of

from tallyrec.data.renumbering import Renumbering, moved_pairs
from tallyrec.data.vocabulary import Vocabulary

NEW_IDS = st.sets(st.integers(5, 15), min_size=1)


@given(matrices, NEW_IDS, NEW_IDS, st.sampled_from([int, str]))
def test_moved_pairs_equal_the_dense_matrix_looked_up_by_id(matrix, user_ids, item_ids, spelling):
    """As text, 10 sorts before 7, so the order of the ids changes too."""
    users, items = (
        Renumbering.between(Vocabulary(7 + np.arange(size)), Vocabulary.of(list(map(spelling, ids))))
        for size, ids in zip(matrix.shape, (user_ids, item_ids), strict=True)
    )
    by_id = np.zeros((16, 16), np.float32)
    by_id[np.ix_(users.old.ids, items.old.ids)] = matrix
    moved = moved_pairs(pairs_of(matrix), users, items).to_scipy()
    assert moved.has_canonical_format
    assert np.array_equal(
        moved.toarray(), by_id[np.ix_(users.new.ids.astype(int), items.new.ids.astype(int))]
    )
