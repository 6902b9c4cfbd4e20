"""Two spellings of one number are one id, unless a table tells them apart."""

import pandas as pd
import pytest
from support.counts import counts

import tallyrec
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.query.fitted import fitted

TWINS = [
    ("12", "12.0"),
    ("12.0", "12"),
    ("0007", "7"),
    ("7", "0007"),
    (7, "0007"),
    ("0007", 7),
    (12, "12.00"),
]


def log_of(*items):
    return pd.DataFrame({"user": "ana", "item": list(items)})


@pytest.mark.parametrize(
    ("items", "kept"),
    [
        (["12", "12.0", " 12 ", "12,00"], ["12"]),
        (["001", "002", "003", "1", "2", "3", "4"], ["001", "002", "003", "4"]),
        (["007", "7"], ["007", "7"]),
        (["2", "2.0", "2.1", "2.10"], ["2", "2.0", "2.1", "2.10"]),
        (["1", "1.000", "A1", "A01"], ["1", "1.000", "A01", "A1"]),
    ],
)
def test_twins_in_one_column(items, kept):
    log = tallyrec.read(log_of(*items))
    assert log.items.ids.tolist() == kept
    assert sum(counts(log).values()) == len(items)


@pytest.mark.parametrize(("first", "later"), TWINS)
def test_twins_in_two_files_an_update_and_a_query(first, later, tmp_path):
    for name, item in (("a", first), ("b", later)):
        log_of(item).to_parquet(tmp_path / f"{name}.parquet")
    assert counts(tallyrec.read(tmp_path)) == {("ana", str(first)): 2}
    model = tallyrec.FastHNBF(n_factors=2, max_epochs=2).fit(log_of(first))
    assert counts(fitted(model.updated(log_of(later), allow_replay=True)).data) == {("ana", first): 2}
    assert model.recommend("ana", keep_seen=True, allow=[later])["item"].tolist() == [first]


def test_ids_that_either_side_holds_apart_find_no_twin():
    assert Vocabulary.of(["007", "7"]).indices(["07", "7", "007"]).tolist() == [-1, 1, 0]
    assert Vocabulary.of(["007"]).indices(["7", "007"]).tolist() == [-1, 0]
    assert Vocabulary.of(["2", "2.1"]).indices(["2.0"]).tolist() == [-1]
    for join in (Vocabulary.joined, Vocabulary.union):
        assert join(Vocabulary.of(["007"]), Vocabulary.of(["007", "7"])).ids.tolist() == ["007", "7"]


def test_integer_ids_stay_integers_when_new_ones_come_as_floats():
    assert Vocabulary.of([12]).joined(Vocabulary.of(["12.0", "13.0"])).ids.tolist() == [12, 13]
