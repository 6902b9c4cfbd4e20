import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from support.counts import counts

import tallyrec
from tallyrec import Interactions
from tallyrec.data.pairs import Pairs
from tallyrec.errors import DataError, LimitError
from tallyrec.io.inputs import as_interactions

every_frame = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


@every_frame
def test_frames_keep_id_types_and_sum_pairs(frame):
    days = [datetime(1970, 1, day) for day in (1, 2, 3, 4)]
    table = {
        "Qty": [1, 5, 0, 2],
        "sku": ["x", "x", "y", "z"],
        "CustomerID": [10, 10, 5, 10**12],
        "date": days,
    }
    data = as_interactions(frame(table))
    assert counts(data) == {(10, "x"): 6, (10**12, "z"): 2}
    assert (data.n_users, data.n_items) == (2, 2)
    assert data.events.times.tolist() == [0, 86_400, 3 * 86_400]
    summary = json.loads(json.dumps(data.summary()))
    assert [summary[key] for key in ("total", "rows", "used", "merged", "dropped")] == [8, 4, 2, 1, 1]
    assert (summary["density"], summary["overdispersion"]) == (0.5, 1.0)


@every_frame
@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("count", [1.0, -np.inf], r"'count', row 1.*'-inf' is not a finite count"),
        ("count", [1.0, np.inf], "not a finite count"),
        ("count", [1.0, np.nan], "not a finite count"),
        ("count", [1.0, None], "row 1"),
        ("count", ["1", "n/a"], "'n/a'"),
        ("count", [1.0, 1e13], "above the limit"),
        ("item", ["x", None], "item id is missing"),
        ("item", ["x", " "], "item id is missing"),
    ],
)
def test_bad_cells_are_named_or_dropped(frame, column, cells, message):
    table = frame({"user": [1, 2], "item": ["x", "y"], "count": [1, 1]} | {column: cells})
    with pytest.raises(DataError, match=message):
        Interactions.from_frame(table)
    data = Interactions.from_frame(table, drop_invalid=True)
    assert counts(data) == {(1, "x"): 1}
    assert data.source.dropped == {"invalid": 1}


def test_pandas_oddities():
    frame = pd.DataFrame(
        {
            0: pd.array([2**60 + 1, None, 2**60], "Int64"),
            1: pd.Categorical(["x", "x", "y"], categories=["z", "y", "x"]),
            2: [1, "2", 3.5],
        },
        index=[7, 7, 3],
    )
    before = frame.copy()
    data = Interactions.from_frame(frame, user=0, item=1, value=2, drop_invalid=True)
    assert counts(data) == {(2**60 + 1, "x"): 1, (2**60, "y"): 3.5}
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "lil", "dok", "dia", "bsr"])
def test_a_matrix_keeps_its_empty_rows_and_columns(layout):
    dense = np.array([[0, 2, 0], [0, 0, 0], [1, 3, 0]])
    data = as_interactions(sparse.coo_array(dense).asformat(layout))
    assert data.users.ids.tolist() == data.items.ids.tolist() == [0, 1, 2]
    assert np.array_equal(data.to_scipy().toarray(), dense)


def test_a_matrix_is_copied_and_left_as_it_was():
    matrix = sparse.csr_array((np.float32([1, 0, 2]), [1, 0, 1], [0, 3]), shape=(1, 2))
    data = Interactions.from_matrix(matrix)
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([1, 0, 2], [1, 0, 1])
    matrix.data[:] = 9
    assert data.pairs.values.tolist() == [3]


def test_bad_matrices_are_refused():
    with pytest.raises(DataError, match=r"row 0, column 1.*not a finite count"):
        as_interactions(sparse.csr_array([[1, np.inf]]))
    with pytest.raises(LimitError, match="add up to"):
        as_interactions(sparse.coo_array(([9e11, 9e11], ([0, 0], [0, 0]))))
    with pytest.raises(DataError, match="csr_array"):
        as_interactions(np.ones((2, 2)))


def test_names_come_from_mappings_frames_and_files(write):
    data = as_interactions(sparse.eye_array(3))
    frame = pl.DataFrame({"title": ["One", "Uno"], "id": [1, 1]})
    for names in ({"1": "One", 2: None, 9: "Nine"}, pd.Series({1: "One"}), frame, write("1|One\n9|Nine\n")):
        assert data.with_names(names).names.tolist() == ["0", "One", "2"]
    assert data.names is None
    with pytest.raises(DataError, match="match no item"):
        data.with_names({"One": 1})


@every_frame
def test_a_frame_of_names_without_ids_is_refused(frame):
    data = as_interactions(sparse.eye_array(2))
    with pytest.raises(DataError, match="no id beside any of its names"):
        data.with_names(frame({"id": [None, None], "title": ["Nought", "One"]}))
    assert data.with_names(frame({"id": [0, 1], "title": ["", ""]})).names.tolist() == ["0", "1"]


def test_arrays_need_no_duckdb():
    script = (
        "import sys, scipy.sparse, tallyrec; tallyrec.split(scipy.sparse.eye_array(4)); "
        "sys.exit('duckdb' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_narrow_integers_do_not_overflow_when_summed():
    matrix = sparse.coo_array((np.uint8([200, 200]), ([0, 0], [0, 0])))
    assert Pairs.from_scipy(matrix).values.tolist() == as_interactions(matrix).pairs.values.tolist() == [400]
    assert matrix.data.tolist() == [200, 200]


@pytest.mark.parametrize("option", [{"skip": 1}, {"header": False}, {"sep": ";"}, {"sheet": "x"}])
def test_a_frame_is_not_read_with_the_options_of_files(option):
    frame = pd.DataFrame({"user": ["ana", "bo"], "item": ["tea", "pot"]})
    with pytest.raises(tallyrec.SettingsError, match=f"{next(iter(option))}= applies only to files"):
        tallyrec.read(frame, **option)
    with pytest.raises(tallyrec.SettingsError, match=r"Expected a path, not DataFrame\.$"):
        tallyrec.read([frame, frame])
