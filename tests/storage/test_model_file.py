import copy
import json
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support.models import make
from support.samples import matrices, same_table

import tallyrec
from tallyrec.errors import ModelFileError
from tallyrec.storage import archive
from tallyrec.storage.arrays import State

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def path(data, tmp_path):
    make("fasthnbf").fit(data).save(tmp_path / "m.tally")
    return tmp_path / "m.tally"


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("format-*/*.tally")), ids=lambda f: f"{f.parent.name}-{f.stem}"
)
def test_files_of_every_released_format_open_whole(file):
    model, expected = tallyrec.load(file), json.loads(file.with_suffix(".json").read_text())
    lists = model.recommend(expected["user"], 3)
    assert lists["name"].tolist() == expected["names"]
    if file != FIXTURES / "format-1" / "ensemble.tally":  # which is migrated to other members
        np.testing.assert_allclose(lists["score"], expected["scores"], rtol=1e-4)
    assert expected["settings"].items() <= model.get_params().items()
    assert len(model.history) == expected["history"]
    if "next" in expected:
        lists = model.recommend_next(expected["user"], visit=expected["next"]["visit"], n=3)
        assert lists["item"].tolist() == expected["next"]["items"]
        np.testing.assert_allclose(lists["probability"], expected["next"]["probabilities"], rtol=1e-4)


def test_a_cut_or_altered_file_is_refused_by_name(path):
    content = path.read_bytes()
    flipped = content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]
    renamed = content.replace(b'seed\\": 0', b'seed\\": 1')
    for damaged in (b"", b"user,item\n1,2\n", content[:100], content[:-1], flipped, renamed):
        path.write_bytes(damaged)
        with pytest.raises(ModelFileError, match=r"m\.tally"):
            tallyrec.load(path)


def test_missing_foreign_and_newer_files_are_told_apart(path, monkeypatch):
    model = tallyrec.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", 99)
        model.save(path)
    with pytest.raises(ModelFileError, match="newer release"):
        tallyrec.load(path)
    save_file({"weights": np.ones(3)}, path)
    with pytest.raises(ModelFileError, match="not a tallyrec model"):
        tallyrec.load(path)
    with pytest.raises(ModelFileError, match="No such file"):
        tallyrec.load(path.with_name("absent"))


def test_inconsistent_arrays_are_refused_despite_a_valid_checksum(model, tmp_path):
    model.save(tmp_path / "m.tally")
    content = archive.read_archive(tmp_path / "m.tally", "model")
    arrays = content.arrays
    for name, array in arrays.items():
        poisoned = np.full_like(
            array, np.nan if array.dtype.kind == "f" else np.int64(-2).astype(array.dtype)
        )
        for changed in (
            [array[:-1]] if name.startswith("history") else [array[:-1], poisoned, array.astype("i1")]
        ):
            archive.write_archive(
                tmp_path / "m.tally", "model", State(content.header, arrays | {name: changed})
            )
            with pytest.raises(ModelFileError, match="consistent"):
                tallyrec.load(tmp_path / "m.tally")


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(path, monkeypatch):
    def fill_the_disk(kind, content):
        yield b"half"
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(archive, "_file_pieces", fill_the_disk)
    with pytest.raises(tallyrec.TallyrecError, match="No space"):
        tallyrec.load(path).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_model_file_gets_ordinary_permissions(path):
    path.with_name("plain").touch()
    assert path.stat().st_mode == path.with_name("plain").stat().st_mode


@settings(max_examples=8)
@given(matrix=matrices, ids=st.lists(st.text(min_size=1, max_size=4), min_size=7, max_size=7))
def test_any_model_round_trips(kind, matrix, ids, tmp_path):
    users, items = np.nonzero(matrix)
    frame = pd.DataFrame(
        {"user": [f"<{ids[u]}>" for u in users], "item": items - 3, "count": matrix[users, items]}
    )
    model = make(kind, n_threads=1).fit(
        tallyrec.Interactions.from_frame(frame).with_names(dict(enumerate(ids, -3)))
    )
    model.save(tmp_path / "m.tally")
    loaded = tallyrec.load(tmp_path / "m.tally")
    assert loaded.get_params() == model.get_params()
    assert same_table(loaded.recommend(keep_seen=True), model.recommend(keep_seen=True))


def test_a_pickle_is_the_model_file_and_names_no_private_module(model, tmp_path):
    model.save(tmp_path / "m.tally")
    parts = [argument for _, argument, _ in pickletools.genops(pickle.dumps(model))]
    assert [part for part in parts if isinstance(part, str) and "tallyrec" in part] == ["tallyrec"]
    assert len({pickle.dumps(model) for _ in range(8)}) == 1
    (content,) = [part for part in parts if isinstance(part, bytes)]
    (tmp_path / "pickled.tally").write_bytes(content)
    assert same_table(tallyrec.load(tmp_path / "pickled.tally").recommend(), model.recommend())


class Tuned(tallyrec.HPF):
    """A user's own subclass."""

    def __init__(self, n_factors=2, **settings):
        super().__init__(n_factors, **(settings | {"max_epochs": 2}))


def test_copies_keep_subclasses_unfitted_models_and_settings_changed_since_the_fit(data):
    unfitted = pickle.loads(pickle.dumps(tallyrec.HPF(7, callback=print)))
    assert (unfitted.n_factors, unfitted.callback) == (7, print)
    model = Tuned().fit(data).set_params(n_factors=5)
    again = copy.deepcopy(model)
    assert (type(again), again.n_factors, again.item_factors.shape[1]) == (Tuned, 5, 2)


def test_a_model_that_needs_no_events_keeps_only_the_latest_time():
    frame = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "time": [1.6e9, 1.7e9]})
    kept = make("fasthnbf").fit(frame)._fitted.data
    assert (kept.events, kept.last_time) == (None, 1.7e9)


def test_the_fit_time_is_kept_until_the_next_fit(model, path):
    def fit_time(model):
        model.save(path)
        return archive.read_archive(path, "model").header["fit_time"]

    first = fit_time(model)
    assert abs(first - path.stat().st_mtime) < 3600
    assert fit_time(tallyrec.load(path).updated(item_features={model.item_ids[0]: {"price": 2}})) == first
    assert fit_time(model.updated(pd.DataFrame({"user": ["new"], "item": model.item_ids[:1]}))) > first
    content = archive.read_archive(path, "model")
    archive.write_archive(path, "model", State(content.header | {"fit_time": 1e300}, content.arrays))
    with pytest.raises(ModelFileError, match="fit_time"):
        tallyrec.load(path)


def test_readers_survive_a_file_that_is_overwritten_in_place(tmp_path):
    """A reader that mapped the file would die of SIGBUS, so it gets a process of its own."""
    archive.write_archive(path := tmp_path / "m.tally", "model", State({}, {"numbers": np.ones(2**19)}))
    content = path.read_bytes()
    script = """
import contextlib, pathlib, sys
from tallyrec.errors import ModelFileError
from tallyrec.storage import archive
path = pathlib.Path(sys.argv[1])
for _ in range(100):
    archive.is_archive(path, "model")
    with contextlib.suppress(ModelFileError):
        assert archive.read_archive(path, "model").arrays["numbers"].all()
"""
    with subprocess.Popen([sys.executable, "-c", script, path]) as reader:
        while reader.poll() is None:
            path.write_bytes(content)
    assert reader.returncode == 0
    assert archive.is_archive(path, "model")
    assert not archive.is_archive(path, "checkpoint")
