"""What every family does with item features."""

import pickle

import numpy as np
import pandas as pd
import pytest
from safetensors import safe_open
from support.models import make
from support.samples import same_table

import tallyrec
from tallyrec import ModelFileError, SettingsError
from tallyrec.storage import archive
from tallyrec.storage.arrays import State


def shop_table(data):
    """Rows for all but the first item, and for one that has no events."""
    ids = [*data.items.ids[1:].tolist(), "fresh"]
    numbers = np.arange(len(ids))
    return pd.DataFrame(
        {"item": ids, "price": numbers + 0.1, "tags": [f"t{n % 3}|é" for n in numbers], "aisle": "north"}
    )


def cells(model):
    features = model._fitted.data.item_table.features
    return {"item": features.vocabulary.ids.tolist()} | {
        name: column.cells.tolist() for name, column in features.columns.items()
    }


def format_of(path):
    with safe_open(path, "numpy") as file:
        return file.metadata()["format"]


def test_features_are_added_and_changed_without_a_fit(model, data, tmp_path, monkeypatch):
    monkeypatch.setattr(type(model), "_train", lambda *_: pytest.fail("fitted again"))
    featured = model.updated(item_features=shop_table(data))
    repriced = featured.updated(item_features={"fresh": {"price": 9.99}})
    assert model._fitted.data.item_table.features is None
    expected = cells(featured)
    expected["price"][expected["item"].index("fresh")] = 9.99
    repriced.save(tmp_path / "m.tally")
    assert format_of(tmp_path / "m.tally") == "7"
    for copy in (repriced, tallyrec.load(tmp_path / "m.tally"), pickle.loads(pickle.dumps(repriced))):
        assert cells(copy) == expected
        assert ("fresh" in copy.item_ids) == model._lists_new_items()
        assert same_table(copy.recommend(), (repriced if model._lists_new_items() else model).recommend())


def test_the_table_outlasts_new_events_and_removed_users(data):
    model = make("hpf").fit(data, item_features=shop_table(data))
    assert same_table(model.recommend(), make("hpf").fit(data).recommend())
    later = model.updated(pd.DataFrame({"user": ["gil"], "item": ["fresh"]})).without_users(data.users.ids[0])
    assert cells(later) == cells(model)
    prices = later._fitted.data.item_table.feature_columns()["price"].cells
    assert prices[later.item_ids.tolist().index("fresh")] == data.n_items - 1 + 0.1


def test_an_update_needs_something_to_add(data):
    with pytest.raises(SettingsError, match="nothing to add"):
        make("hpf").fit(data).updated()


@pytest.mark.parametrize("name", ["hpf", "ensemble", "auto"])
def test_models_and_checkpoints_are_written_in_one_format(name, data, tmp_path):
    make(name).fit(data, checkpoint=tmp_path / "c", checkpoint_every=0).save(tmp_path / "m")
    assert format_of(tmp_path / "m") == format_of(tmp_path / "c") == "7"


def test_a_checkpoint_is_tied_to_the_features(data, tmp_path):
    table = shop_table(data)
    make("hpf").fit(data, item_features=table, checkpoint=tmp_path / "c", checkpoint_every=0)
    make("hpf").fit(data, item_features=table, checkpoint=tmp_path / "c", resume=True)
    with pytest.raises(ModelFileError, match="other data"):
        make("hpf").fit(data, item_features=table.assign(price=1), checkpoint=tmp_path / "c", resume=True)


def test_features_that_do_not_fit_their_items_are_refused(data, tmp_path):
    path = tmp_path / "m.tally"
    make("hpf").fit(data, item_features=shop_table(data)).save(path)
    content = archive.read_archive(path, "model")
    names = [name for name in content.arrays if name.startswith("item_table.features.")]
    assert names
    for name in names:
        archive.write_archive(
            path, "model", State(content.header, content.arrays | {name: content.arrays[name][:-1]})
        )
        with pytest.raises(ModelFileError, match="consistent"):
            tallyrec.load(path)
