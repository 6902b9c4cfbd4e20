import shutil
from pathlib import Path

import numpy as np
import pytest
from support.checkpoints import every_checkpoint
from support.models import make
from support.samples import labelled, same_table, tastes

import tallyrec
from tallyrec.errors import ModelFileError, SettingsError
from tallyrec.storage import archive
from tallyrec.storage.arrays import State

FIXTURES = Path(__file__).parents[1] / "fixtures"


def assert_same_fit(found, expected):
    assert same_table(found.recommend(n=5), expected.recommend(n=5))
    for name in set(expected.history.columns) - {"seconds"}:
        np.testing.assert_array_equal(found.history[name], expected.history[name])


def test_resuming_after_any_step_equals_never_stopping(kind, data, model, tmp_path):
    copies = every_checkpoint(make(kind), data, tmp_path)
    for path in {*copies[:2], *copies[::3], *copies[-13:]}:
        assert_same_fit(make(kind).fit(data, checkpoint=path, resume=True), model)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("fasthnbf", {"warm_sweeps": 6, "max_epochs": 40, "n_threads": 3}),
        ("fasthnbf-zeros", {"warm_sweeps": 0, "early_stopping": "likelihood", "max_epochs": 30}),
        ("ensemble", {"n_chains": 9, "n_sweeps": 6}),
    ],
)
def test_validation_pairs_stay_held_out_across_a_resume(kind, settings, tmp_path):
    data, model = labelled(tastes(600, 150)), make(kind, **settings)
    copies = every_checkpoint(model, data, tmp_path)
    assert kind == "ensemble" or np.isfinite(model.history["validation"]).any()
    for path in copies[:: 1 if kind == "ensemble" else 2]:
        assert_same_fit(make(kind, **settings).fit(data, checkpoint=path, resume=True), model)


def interrupt_at(step):
    steps = iter(range(1, 10**6))

    def callback(record):
        if next(steps) == step:
            raise KeyboardInterrupt

    return callback


@pytest.fixture
def stopped(data, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        make("fasthnbf").fit(data, checkpoint=tmp_path / "c", callback=interrupt_at(3))
    return tmp_path / "c"


def test_an_interrupt_saves_the_state_and_no_step_is_run_twice(kind, data, model, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        make(kind).fit(data, checkpoint=tmp_path / "c", callback=interrupt_at(3))
    rest = []
    assert_same_fit(make(kind).fit(data, checkpoint=tmp_path / "c", resume=True, callback=rest.append), model)
    assert len(rest) == len(model.history) - 3


def test_other_threads_change_only_rounding(data, stopped):
    resumed = make("fasthnbf", n_threads=5).fit(data, checkpoint=stopped, resume=True)
    np.testing.assert_allclose(resumed.item_factors, make("fasthnbf").fit(data).item_factors, rtol=1e-3)


def test_other_data_settings_and_models_are_refused(data, stopped):
    changed, before = tastes(), stopped.read_bytes()
    changed[np.unravel_index(changed.argmax(), changed.shape)] += 1
    for model, given, fault in [
        (make("fasthnbf"), labelled(changed), "other data"),
        (make("fasthnbf"), data.to_scipy(), "other data"),
        (make("fasthnbf", seed=1), data, "seed=0, not 1"),
        (make("hpf"), data, "another model.*--model fasthnbf"),
    ]:
        with pytest.raises(ModelFileError, match=fault):
            model.fit(given, checkpoint=stopped, resume=True)
    assert stopped.read_bytes() == before


def test_a_damaged_or_inconsistent_checkpoint_is_refused(data, stopped):
    content = archive.read_archive(stopped, "checkpoint")
    arrays = content.arrays
    for name in [name for name, array in arrays.items() if array.size]:
        archive.write_archive(
            stopped, "checkpoint", State(content.header, arrays | {name: arrays[name][:-1]})
        )
        with pytest.raises(ModelFileError, match="consistent"):
            make("fasthnbf").fit(data, checkpoint=stopped, resume=True)
    stopped.write_bytes(stopped.read_bytes()[:-1])
    with pytest.raises(ModelFileError, match="damaged"):
        make("fasthnbf").fit(data, checkpoint=stopped, resume=True)


def test_a_checkpoint_is_no_model_and_overwrites_no_other_file(data, stopped, tmp_path):
    with pytest.raises(ModelFileError, match="not a tallyrec model"):
        tallyrec.load(stopped)
    (notes := tmp_path / "notes.txt").write_text("precious")
    with pytest.raises(SettingsError, match="no checkpoint"):
        make("hpf").fit(data, checkpoint=notes, checkpoint_every=0)
    assert notes.read_text() == "precious"


def test_resuming_from_nothing_warns_and_starts_afresh(data, tmp_path, caplog):
    assert_same_fit(make("hpf").fit(data, checkpoint=tmp_path / "c", resume=True), make("hpf").fit(data))
    assert "no checkpoint" in caplog.text
    with pytest.raises(SettingsError, match="needs the checkpoint"):
        make("hpf").fit(data, resume=True)


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("format-*/*.checkpoint")), ids=lambda f: f"{f.parent.name}-{f.name}"
)
def test_checkpoints_of_every_released_format_resume(file, tmp_path):
    """Each stopped part of the way to the model file of its name, whose log is in that file."""
    finished, rest = tallyrec.load(file.with_name(file.name.split(".")[0] + ".tally")), []
    resumed = type(finished)(**finished.get_params()).fit(
        finished._fitted.data, checkpoint=shutil.copy(file, tmp_path), resume=True, callback=rest.append
    )
    assert len(resumed.history) == len(finished.history) >= len(rest) > 0
    assert np.isfinite(resumed.recommend()["score"]).all()
    saved = archive.read_archive(file, "checkpoint").arrays.get("history.seconds", [])
    np.testing.assert_array_equal(resumed.history["seconds"][: len(saved)], saved)
    assert len(saved) + len(rest) == len(finished.history)
