"""What programs written for implicit rely on, with two camps of users who each lack one item of their own."""

import inspect
import pickle

import numpy as np
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from implicit.evaluation import precision_at_k
from implicit.recommender_base import RecommenderBase
from scipy.sparse import csr_matrix
from support.models import make

import tallyrec
from tallyrec.compat.implicit import Recommender

SIZE = 40
ALL = np.arange(SIZE)
CAMPS = csr_matrix(((ALL[:, None] - ALL) % 2 == 0) & (ALL[:, None] != ALL), dtype=float)


@pytest.fixture(scope="module")
def camps():
    return Recommender().fit(CAMPS)


def test_each_user_gets_the_missing_item_alone_in_a_batch_or_folded_in(camps):
    items, scores = camps.recommend(ALL, CAMPS, N=1)
    assert items[:, 0].tolist() == ALL.tolist()
    assert camps.recommend(7, CAMPS[7], N=1) == (items[7], scores[7])
    folded = camps.recommend(np.zeros(SIZE, int), CAMPS, N=1, recalculate_user=True)
    np.testing.assert_allclose(folded, (items, scores), atol=5e-4)
    assert 7 not in camps.recommend(7, CAMPS[7], filter_items=[7])[0]
    assert precision_at_k(camps, CAMPS, csr_matrix(np.eye(SIZE)), K=1, show_progress=False) == 1


@pytest.fixture(scope="module")
def als():
    peer = AlternatingLeastSquares(factors=2, iterations=3, random_state=0)
    peer.fit(CAMPS, show_progress=False)
    return peer


def listed(ranking):
    """The numbers that a ranking really holds."""
    numbers, scores = ranking
    return set(numbers[scores > -1e30].tolist())


@pytest.mark.parametrize("method", ["fit", "recommend", "similar_items", "similar_users"])
def test_arguments_have_implicits_names_and_places(method):
    ours, theirs = (
        inspect.signature(getattr(cls, method)).parameters for cls in (Recommender, RecommenderBase)
    )
    assert [(name, each.kind) for name, each in ours.items()] == [
        (n, each.kind) for n, each in theirs.items()
    ]


@pytest.mark.parametrize("recalculate", [False, True])
@pytest.mark.parametrize("width", [8, SIZE, SIZE + 3])
def test_every_stored_entry_is_seen_as_in_implicit(camps, als, recalculate, width):
    row = csr_matrix(([2.0, 0, -1], [3, 5, 7], [0, 3]), (1, width))
    arguments = 1, row, SIZE, True, [9], recalculate
    ours, theirs = listed(camps.recommend(*arguments)), listed(als.recommend(*arguments))
    assert ours == theirs == set(ALL) - {3, 5, 7, 9}
    assert row.data.tolist() == [2, 0, -1]


def test_a_negative_entry_is_not_liked(camps):
    signed = csr_matrix(CAMPS.toarray() - 3 * (ALL[:, None] - ALL == 1))
    np.testing.assert_array_equal(Recommender().fit(signed).item_factors, camps.item_factors)
    assert signed.min() == -3
    users = [camps.recommend(1, rows[1], 5, False, None, True) for rows in (signed, CAMPS)]
    np.testing.assert_array_equal(*users)
    items = [camps.similar_items(1, 5, True, rows.T.tocsr()[1], [3]) for rows in (signed, CAMPS)]
    np.testing.assert_array_equal(*items)


@pytest.mark.parametrize("rows", [None, CAMPS[:2], CAMPS[0].toarray(), csr_matrix(np.ones((1, SIZE + 1)))])
def test_rows_that_do_not_fit_the_query_are_refused(camps, rows):
    with pytest.raises(tallyrec.DataError, match="user_items must"):
        camps.recommend(0, rows)


def test_scores_descend_however_long_the_list(camps):
    scores = camps.recommend(ALL, CAMPS, N=500)[1]
    assert scores.shape == (SIZE, 500) and (scores[:, :-1] >= scores[:, 1:]).all()


def test_given_items_all_come_back_with_the_liked_ones_last(camps):
    items, scores = camps.recommend(1, CAMPS[1], N=30, items=[5, 8, 1, 3])
    assert items.tolist() == [1, 8, 3, 5]
    assert (scores[2:] == np.finfo(np.float32).min).all()
    assert (np.sort(camps.recommend(ALL, CAMPS, items=[9, 4, 2])[0]) == [2, 4, 9]).all()
    assert camps.recommend(1, CAMPS[1], N=1, items=[5, 8, 1])[0].tolist() == [1]
    assert camps.recommend([1, 2], CAMPS[1:3], items=[])[0].shape == (2, 0)


@pytest.mark.parametrize("outside", [-1, SIZE])
def test_a_number_outside_the_model_is_an_index_error(camps, outside):
    with pytest.raises(IndexError):
        camps.recommend(0, CAMPS[0], items=[1, outside])


@pytest.mark.parametrize("side", ["items", "users"])
def test_similar_rows_are_of_one_camp_and_obey_the_filters(camps, side):
    similar = getattr(camps, f"similar_{side}")
    found, scores = similar(ALL, N=8)
    assert (found[:, 0] == ALL).all() and (scores[:, 0] == 1).all()
    assert (found % 2 == ALL[:, None] % 2).all()
    assert (similar(ALL, N=8, **{f"filter_{side}": ALL[::3]})[0] % 3 > 0).all()
    assert (np.sort(similar(ALL, N=4, **{side: [0, 1, 2, 3]})[0]) == [0, 1, 2, 3]).all()


def test_every_family_folds_an_item_in_from_its_users(kind):
    wrapped = Recommender(make(kind)).fit(CAMPS)
    columns = CAMPS.T.tocsr()
    found = wrapped.similar_items(ALL, 5, True, columns)[0]
    assert (found[:, 0] == ALL).all() and (found % 2 == ALL[:, None] % 2).all()
    for number in (0, SIZE):  # the row decides, whatever number it is given
        assert (wrapped.similar_items(number, 5, True, columns[1])[0] % 2 == 1).all()
    assert (wrapped.similar_items(SIZE, 5, True, csr_matrix((1, SIZE)))[0] == -1).all()
    with pytest.raises(ValueError, match="item_users"):
        wrapped.similar_items(0, recalculate_item=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_item_without_users_is_like_no_other(dtype):
    steps = []
    emptied = csr_matrix(CAMPS.multiply(ALL != 6), dtype=dtype)
    wrapped = Recommender().fit(emptied, callback=lambda step, *_: steps.append(step))
    assert 6 not in wrapped.similar_items(ALL[ALL != 6])[0]
    assert steps == list(range(len(wrapped.model.history)))


def test_it_pickles_fitted_or_not(camps):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(camps)).similar_items(3), camps.similar_items(3))
    assert repr(pickle.loads(pickle.dumps(Recommender())).model) == repr(Recommender().model)
