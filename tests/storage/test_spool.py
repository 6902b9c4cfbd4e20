import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from safetensors.numpy import load_file

from tallyrec.errors import ModelFileError, TallyrecError
from tallyrec.storage import archive, spool
from tallyrec.storage.arrays import State
from tallyrec.storage.spool import Spool, as_bytes, concatenated, in_pieces

any_arrays = arrays.arrays(
    st.sampled_from(["?", "u1", "i1", "u2", "f2", "i4", "f4", "u8", "i8", "f8"]),
    arrays.array_shapes(min_side=0, max_side=4),
)


def spooled(array, folder=None):
    return Spool(folder).keep(in_pieces(array), array.nbytes).view(array.dtype).reshape(array.shape)


@settings(max_examples=25)
@given(named=st.dictionaries(st.text("ab.é", min_size=1), any_arrays, max_size=4))
def test_safetensors_and_the_spool_read_what_is_written(named, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "PIECE_BYTES", 8)
    monkeypatch.setattr(spool, "_MAX_BYTES_IN_MEMORY", 300)
    archive.write_archive(tmp_path / "c", "checkpoint", State({"step": 3}, named))
    content = archive.read_spooled_archive(tmp_path / "c", "checkpoint", Spool(tmp_path))
    assert content.header == {"step": 3, "format": 7}
    for found in (content.arrays, load_file(tmp_path / "c")):
        assert found.keys() == named.keys()
        for name, array in named.items():
            np.testing.assert_array_equal(found[name], array, strict=True)


def test_a_cut_or_altered_file_is_refused_through_the_spool(tmp_path):
    content = archive.archive_bytes("checkpoint", State({}, {"numbers": np.arange(9.0)}))
    altered = [content + b"0", content[:-1] + b"0", content.replace(b"F64", b"X64"), b"user,item\n1,2\n"]
    for damaged in [*(content[:length] for length in range(len(content))), *altered]:
        (tmp_path / "c").write_bytes(damaged)
        with pytest.raises(ModelFileError, match="damaged"):
            archive.read_spooled_archive(tmp_path / "c", "checkpoint", Spool())


def test_joined_rows_stay_in_a_file_without_a_name(tmp_path):
    rows = np.arange(2**20, dtype=np.int32).reshape(-1, 2)
    joined = concatenated([rows[:3], spooled(rows[3:], tmp_path), rows[:0]])
    np.testing.assert_array_equal(joined, rows, strict=True)
    assert spool._mapping_of(joined).spool.folder == tmp_path
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not psutil.LINUX, reason="reads the process's memory maps")
def test_writing_a_spooled_array_leaves_none_of_it_in_memory(tmp_path):
    def resident():
        return sum(one.rss for one in psutil.Process().memory_maps() if one.path.startswith(str(tmp_path)))

    numbers = spooled(np.arange(2**22), tmp_path)
    archive.write_archive(tmp_path / "m", "model", State({}, {"numbers": numbers}))
    assert resident() == 0
    assert numbers.sum() == 2**21 * (2**22 - 1)
    assert resident() == numbers.nbytes


def test_another_kind_of_mapping_keeps_its_changes(tmp_path):
    (tmp_path / "zeros").write_bytes(bytes(2**16))
    private = np.memmap(tmp_path / "zeros", mode="c")
    private[:] = 1
    spool.release(as_bytes(private))
    assert private.all()


def test_a_folder_that_takes_no_file_is_named(tmp_path):
    with pytest.raises(TallyrecError, match=r"Cannot keep 8 MB in a temporary file in .*absent"):
        spooled(np.zeros(10**6), tmp_path / "absent")
