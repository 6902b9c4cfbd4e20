"""Events in model files and in the digest of a checkpoint."""

import pickle

import numpy as np
import pytest
from safetensors import safe_open
from support.models import make
from support.samples import same_table
from support.timed import Timed, timed_frame

import tallyrec
from tallyrec.errors import ModelFileError, TallyrecError
from tallyrec.storage import archive
from tallyrec.storage.arrays import State


def format_of(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()["format"]


def test_a_file_keeps_the_events(timed, tmp_path):
    path = tmp_path / "m.tally"
    timed.save(path)
    assert format_of(path) == "7"
    for copy in (tallyrec.load(path), pickle.loads(pickle.dumps(timed))):
        assert same_table(copy.recommend(keep_seen=True), timed.recommend(keep_seen=True))
        np.testing.assert_equal(copy._fitted.data.events.arrays(), timed._fitted.data.events.arrays())
    for model in (make("hpf").fit(timed_frame()), Timed().fit(timed_frame().drop(columns="time"))):
        model.save(path)
        assert format_of(path) == "7"


def test_events_that_do_not_fit_the_rest_are_refused(timed, tmp_path):
    path = tmp_path / "m.tally"
    timed.save(path)
    content = archive.read_archive(path, "model")
    path.write_bytes(path.read_bytes().replace(b'"format":"7"', b'"format":"1"'))
    with pytest.raises(ModelFileError, match="not that of format 1"):
        tallyrec.load(path)
    arrays = content.arrays
    faulty = [State(content.header | {"latest_time": time}, arrays) for time in (None, 1e300)]
    faulty.append(State(content.header, arrays | {"events.items": arrays["events.items"][::-1]}))
    for name in ("events.users", "events.items", "events.values", "events.times"):
        array = arrays[name]
        poisoned = np.full_like(array, np.nan if array.dtype.kind == "f" else 3)
        faulty += [State(content.header, arrays | {name: bad}) for bad in (array[:-1], poisoned)]
        faulty.append(State(content.header, {key: arrays[key] for key in arrays if key != name}))
    for state in faulty:
        archive.write_archive(path, "model", state)
        with pytest.raises(ModelFileError, match="consistent"):
            tallyrec.load(path)


def test_a_checkpoint_is_tied_to_the_times_only_if_events_are_kept(tmp_path):
    frame = timed_frame()
    moved = frame.assign(time=frame["time"].replace("2024-01-08", "2024-01-08T00:00:00.000001"))
    own = {"checkpoint": tmp_path / "timed", "checkpoint_every": 0}
    Timed().fit(frame, **own)
    assert format_of(tmp_path / "timed") == "7"
    with pytest.raises(TallyrecError, match="data"):
        Timed().fit(moved, resume=True, **own)
    assert len(Timed().fit(frame[::-1], resume=True, **own).user_ids) == 3
    other = {"checkpoint": tmp_path / "hpf", "checkpoint_every": 0}
    expected = make("hpf").fit(frame, **other).recommend()
    assert same_table(make("hpf").fit(moved, resume=True, **other).recommend(), expected)
