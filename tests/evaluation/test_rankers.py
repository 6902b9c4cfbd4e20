import numpy as np
import pytest
from scipy.sparse import csr_array

from tallyrec import Interactions
from tallyrec.evaluation.accuracy import judge
from tallyrec.evaluation.holdout import line_up_targets
from tallyrec.evaluation.rankers import Popularity
from tallyrec.query.rules import Seen
from tallyrec.query.scorer import UserBatch
from tallyrec.query.top import Lists


def lists_of(ranker, users, n):
    return ranker.rank(UserBatch(ranker.data.pairs.take(users), users), n, Seen.EXCLUDE).items.tolist()


@pytest.mark.parametrize("n", [1, 4, 30])
def test_popularity_lists_the_most_used_unseen_items(n):
    rng = np.random.default_rng(0)
    seen = rng.random((60, 9)) < np.linspace(0, 1, 60)[:, None]
    popular = Popularity(Interactions.from_matrix(csr_array(seen * rng.integers(1, 99, seen.shape))))
    order = sorted(range(9), key=lambda item: (-seen[:, item].sum(), item))
    expected = [([item for item in order if not row[item]] + [-1] * 9)[: min(n, 9)] for row in seen]
    assert lists_of(popular, np.arange(60), n) == expected
    # Alone, a user with a short history is ranked from the head of the catalogue only.
    assert [lists_of(popular, np.array([user]), n)[0] for user in range(60)] == expected


def test_a_ranker_from_outside_needs_only_data_and_rank():
    class LastItem:
        data = Interactions.from_matrix(csr_array([[1, 0, 0], [0, 1, 1]]))

        def rank(self, batch, n, seen):
            shape = (batch.histories.n_users, 1)
            return Lists(np.full(shape, 2), np.ones(shape))

    test = Interactions.from_matrix(csr_array([[0, 1, 1], [0, 0, 1]]))
    recalls = {
        target: judge(LastItem(), hold_out, [2]).per_user["recall@2"].tolist()
        for target, hold_out in line_up_targets(LastItem.data, test).items()
    }
    assert recalls == {"new": [0.5], "repeats": [1], "all": [0.5, 1]}
