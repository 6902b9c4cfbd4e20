"""The kind of a log's values, and how ratings are held."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyrec.data.values import ValueKind, given_ratings, held_ratings, kind_named, rated_pairs

NAMES = {
    ValueKind.RATING: [
        "rating",
        "My Rating",
        "rating_value",
        "starRating",
        "Book-Rating",
        "overall",
        "liked",
    ],
    ValueKind.QUANTITY: ["Quantity", "Lineitem quantity", "QTY", "sales_value", "ms_played", "weight (kg)"],
    ValueKind.COUNT: ["plays", "clicks", "total_views"],
    ValueKind.UNSTATED: ["value", "weight", "3", "score", "rating_count", "count", ""],
}
ratings = st.integers(-20, 200).map(lambda halves: halves / 2)


@pytest.mark.parametrize("kind", NAMES)
def test_a_columns_name_tells_its_kind(kind):
    assert {name: kind_named(name) for name in NAMES[kind]} == dict.fromkeys(NAMES[kind], kind)


@given(st.lists(ratings))
def test_any_rating_is_held_as_a_positive_value_and_comes_back(some):
    held = held_ratings(np.array(some))
    assert (held > 0).all()
    assert given_ratings(held).tolist() == some


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), ratings, st.integers(0, 2)), min_size=1))
def test_a_pair_has_the_lowest_of_its_latest_ratings(rows):
    users, items, values, times = map(np.array, zip(*rows, strict=True))
    pairs = rated_pairs(users, items, held_ratings(values), (3, 3), times)
    latest_last = sorted(rows, key=lambda row: (row[3], -row[2]))
    found = zip(pairs.pair_users(), pairs.indices, given_ratings(pairs.values), strict=True)
    assert {(user, item): rating for user, item, rating in found} == {row[:2]: row[2] for row in latest_last}
