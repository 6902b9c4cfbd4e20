"""Files of earlier formats are brought to today's layout as they are read."""

import shutil
from pathlib import Path

import pytest
from support.samples import same_table

import tallyrec
from tallyrec.data.vocabulary import pack_text
from tallyrec.errors import ModelFileError
from tallyrec.storage import archive, model_file
from tallyrec.storage.arrays import State, prefixed
from tallyrec.storage.dataset import dataset_state
from tallyrec.storage.migrations import migrated_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
OLD_MODELS = sorted(FIXTURES.glob("format-[1-6]/*.tally"))


@pytest.mark.parametrize("file", OLD_MODELS, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_migrated_file_has_the_layout_of_a_new_one(file, tmp_path):
    migrated = migrated_model(archive.read_archive(file, "model"))
    model = tallyrec.load(file)
    model.save(tmp_path / "m.tally")
    new = archive.read_archive(tmp_path / "m.tally", "model")
    assert migrated.header.keys() == new.header.keys()
    assert migrated.header["settings"].keys() == new.header["settings"].keys()
    data = dataset_state(model_file.read(file).data)
    assert {name for name in migrated.arrays if not name.startswith(("history.", "posterior."))} == set(
        data.arrays
    )
    assert same_table(tallyrec.load(tmp_path / "m.tally").recommend(), model.recommend())


def test_half_of_a_character_in_an_old_id_is_spelled_as_in_a_new_one(tmp_path, monkeypatch):
    file = FIXTURES / "format-1" / "hpf.tally"
    content = archive.read_archive(file, "model")
    ids = [*tallyrec.load(file).user_ids[:-1], "z\ud83d"]
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", 1)
        arrays = content.arrays | prefixed("users", pack_text(ids))
        archive.write_archive(tmp_path / "m.tally", "model", State(content.header, arrays))
    assert set(tallyrec.load(tmp_path / "m.tally").recommend("z\ud83d")["user"]) == {"z\\ud83d"}


def test_a_setting_that_an_old_checkpoint_left_out_must_be_at_its_default(tmp_path):
    finished = tallyrec.load(FIXTURES / "format-1" / "powerlaw.tally")
    checkpoint = shutil.copy(FIXTURES / "format-1" / "powerlaw.sweeps.checkpoint", tmp_path)
    model = tallyrec.PowerLawMF(**finished.get_params() | {"open_users": True})
    with pytest.raises(ModelFileError, match="open_users=False, not True"):
        model.fit(finished._fitted.data, checkpoint=checkpoint, resume=True)
