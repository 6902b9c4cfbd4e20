import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallyrec.data.id_text import id_text
from tallyrec.data.vocabulary import Vocabulary, pack_text, unpack_text
from tallyrec.errors import DataError


@pytest.mark.parametrize(
    ("raw", "ids"),
    [
        ([10**12, 10, 20, 10], [10, 20, 10**12]),
        (np.array([3, 1, 3], np.uint8), [1, 3]),
        (np.array([2.0, np.nan, 1.0]), [1, 2]),
        ([2**63 + 1, 1], [1, 2**63 + 1]),
        ([10**20, 3], ["100000000000000000000", "3"]),
        ([1.5, 2.0], ["1.5", "2"]),
        ([7, "7", "007", None], ["007", "7"]),
        (["Bjo\u0308rk", " Björk ", "a", "a \0\0", "Z", ""], ["Björk", "Z", "a"]),
        ([], []),
    ],
)
def test_ids_are_distinct_and_sorted(raw, ids):
    vocabulary, codes = Vocabulary.encode(raw)
    assert vocabulary.ids.tolist() == ids
    assert vocabulary.indices(raw).tolist() == codes.tolist()
    assert Vocabulary.from_arrays(vocabulary.to_arrays()) == vocabulary
    assert pickle.loads(pickle.dumps(vocabulary)) == vocabulary


@pytest.mark.parametrize("ids", [np.array([2.0**53]), np.array([2.0**24], np.float32)])
def test_floats_that_may_have_been_rounded_are_refused(ids):
    with pytest.raises(DataError, match="too large to be exact"):
        Vocabulary.of(ids)


@pytest.mark.parametrize("copies", [1, 50])
def test_numbers_find_their_text_and_the_reverse(copies):
    asked = [42, "42", 42.0, " 42", "007", 7, 10**30, None, "x"] * copies
    assert Vocabulary.of([7, 42]).indices(asked).tolist() == [1, 1, 1, 1, -1, 0, -1, -1, -1] * copies
    assert Vocabulary.of(["007", "42"]).indices(asked).tolist() == [1, 1, 1, 1, 0, -1, -1, -1, -1] * copies


def test_signed_and_unsigned_ids_do_not_wrap():
    assert Vocabulary.of([-1]).indices(np.array([2**64 - 1], np.uint64)).tolist() == [-1]
    assert Vocabulary.of([2**64 - 1]).indices([-1]).tolist() == [-1]


def test_union_and_take():
    numbers = Vocabulary.of([9, 10])
    assert numbers.union(Vocabulary.of([1])).ids.tolist() == [1, 9, 10]
    assert numbers.union(Vocabulary.of(["9", "a"])).ids.tolist() == ["10", "9", "a"]
    assert numbers.take(np.array([1])).ids.tolist() == [10]


@pytest.mark.parametrize(
    "arrays",
    [
        {},
        {"integers": np.array([2, 1])},
        {"integers": np.array([1.0])},
        pack_text(["a", "a"]),
        pack_text([" a"]),
        pack_text(["a"]) | {"offsets": np.array([0, 2])},
        pack_text(["a"]) | {"utf8": np.array([255], np.uint8)},
    ],
)
def test_inconsistent_arrays_are_refused(arrays):
    with pytest.raises(ValueError, match=r"ids?|text|arrays|decode"):
        Vocabulary.from_arrays(arrays)


def test_text_round_trips():
    texts = ["", "東京", "a\0b", " x\n"]
    assert unpack_text(pack_text(texts)).tolist() == texts


@given(st.sets(st.text("ao \0\n\u0308ö", max_size=3), max_size=4))
def test_sorted_text_is_spelled_like_any_other(texts):
    vocabulary, indices = Vocabulary.encode(sorted(texts))
    assert vocabulary.ids.tolist() == sorted({id_text(text) for text in texts} - {""})
    assert [[*vocabulary.ids, ""][index] for index in indices] == [id_text(text) for text in sorted(texts)]
