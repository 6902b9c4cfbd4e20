"""A signal from outside the package, which takes one class and one entry in the list."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.checkpoints import every_checkpoint
from support.samples import same_table
from support.shop import START, quick_auto
from support.toy_signal import Sequel

import tallyrec
from tallyrec.errors import ModelFileError
from tallyrec.models.auto import signals
from tallyrec.models.auto.signal import Feature, Signal
from tallyrec.query.explanations import part_totals

RELEASED = Path(__file__).parents[2] / "fixtures" / "format-2" / "auto.tally"


class Evenness(Signal):
    """The other two kinds of feature, and nothing to save."""

    name = "evenness"
    ITEM_FEATURES = (Feature("even item", interacts=True),)
    USER_FEATURES = (Feature("even items", interacts=True),)

    def item_features(self):
        return (np.arange(self.snapshot.pairs.n_items) % 2 == 0)[:, None]

    def user_features(self, people):
        histories = people.histories
        n_even = np.bincount(histories.pair_users(), histories.indices % 2 == 0, histories.n_users)
        return np.log1p(n_even)[:, None]


def serial_log():
    """Each user's next item is either their last one's sequel, or any other. Only the order tells which."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(200):
        item = rng.integers(40)
        for day in np.flatnonzero(rng.random(100) < 0.15):
            item = sequel_of(item) if rng.random() < 0.5 else rng.integers(40)
            rows.append((user, item, START + pd.Timedelta(days=day)))
    return pd.DataFrame(rows, columns=["user", "item", "time"])


def sequel_of(item):
    return (item + 7) % 40


LOG = serial_log()
DAYS = (LOG["time"] - START).dt.days
PAST, NEXT_DAY = LOG[DAYS < 99], LOG[DAYS == 99]
SEQUELS = sequel_of(PAST.groupby("user")["item"].last())
IS_REPEAT = pd.MultiIndex.from_arrays([SEQUELS.index, SEQUELS]).isin(PAST.set_index(["user", "item"]).index)


def plug_in(patch, *toys):
    patch.setattr(signals, "SIGNALS", (*signals.SIGNALS, *toys))


@pytest.fixture
def plugged_in(monkeypatch):
    plug_in(monkeypatch, Sequel)


@pytest.fixture(scope="module")
def plain():
    return quick_auto().fit(PAST)


@pytest.fixture(scope="module")
def with_toy():
    with pytest.MonkeyPatch.context() as patch:
        plug_in(patch, Sequel)
        return quick_auto().fit(PAST)


def everything(model):
    return model.recommend(n=40, keep_seen=True)


def parts_of(model):
    return list(part_totals(model.explain(model.user_ids[0], model.item_ids[0])))


@pytest.mark.parametrize("repeats", [False, True])
def test_it_is_learned_for_new_items_and_for_repeats(plain, with_toy, repeats):
    wanted = SEQUELS[repeats == IS_REPEAT]
    before, after = (model.predict(wanted.index, wanted).mean() for model in (plain, with_toy))
    assert after > 2 * before
    learned = with_toy._scorer.coefficients
    assert learned.ranking["sequel: follows the last item"] > 0.3
    assert learned.repeats["sequel: follows the last item again"] > 0.1


@pytest.mark.parametrize("repeats", [False, True])
def test_it_has_a_row_in_an_explanation(with_toy, repeats):
    user, item = next(SEQUELS[repeats == IS_REPEAT].items())
    table = with_toy.explain(user, item)
    assert table["item"].tolist()[-4:] == ["(trend)", "(habit)", "(sequel)", "(prior)"]
    totals = part_totals(table)
    assert sum(totals.values()) == pytest.approx(with_toy.predict(user, item)[0], rel=1e-4)
    assert max(totals, key=totals.get) == "sequel"


def test_it_scores_histories_from_outside(with_toy):
    assert same_table(with_toy.recommend_for(PAST, 40, keep_seen=True), everything(with_toy))
    history = pd.DataFrame({"item": [20, 3], "time": [START, PAST["time"].max()]})
    assert with_toy.recommend_for(history, 1)["item"].tolist() == [sequel_of(3)]


def test_it_is_saved_and_loaded_without_a_refit(with_toy, plugged_in, tmp_path, monkeypatch):
    with_toy.save(tmp_path / "m.tally")
    monkeypatch.setattr(Sequel, "fit", None)
    for loaded in (tallyrec.load(tmp_path / "m.tally"), pickle.loads(pickle.dumps(with_toy))):
        assert same_table(everything(loaded), everything(with_toy))


def test_it_follows_updates_removals_and_new_items(with_toy, plugged_in):
    def follows(model):
        return model._scorer.features.signals[-1].follows

    secret = pd.DataFrame({"user": 999, "item": [40, 41], "time": START + pd.to_timedelta([97, 98], "D")})
    updated = with_toy.updated(secret)
    assert updated._scorer.coefficients is with_toy._scorer.coefficients
    assert follows(updated)[40, 41] > 0
    np.testing.assert_array_equal(follows(updated.without_users(999)), follows(with_toy))
    larger = with_toy.updated(item_features=pd.DataFrame({"item": range(-2, 40), "kind": ["a", "b"] * 21}))
    np.testing.assert_array_equal(follows(larger)[2:, 2:], follows(with_toy))
    assert 0 < larger.predict(0, -1)[0] < 1


def test_it_follows_checkpoints(with_toy, plugged_in, tmp_path):
    copies = every_checkpoint(quick_auto(), PAST, tmp_path)
    for path in (copies[1], copies[-4], copies[-1]):
        resumed = quick_auto().fit(PAST, checkpoint=path, resume=True)
        assert same_table(everything(resumed), everything(with_toy))


def test_a_file_without_it_keeps_its_lists_and_gains_it_at_an_update(plain, plugged_in, tmp_path):
    plain.save(tmp_path / "m.tally")
    loaded = tallyrec.load(tmp_path / "m.tally")
    assert same_table(everything(loaded), everything(plain))
    assert "sequel" not in parts_of(loaded)
    updated = loaded.updated(NEXT_DAY)
    assert "sequel" in parts_of(updated)
    assert updated._scorer.coefficients.ranking["sequel: follows the last item"] > 0.3


def test_the_released_file_keeps_its_lists_and_gains_it_at_an_update(plugged_in):
    model, expected = tallyrec.load(RELEASED), json.loads(RELEASED.with_suffix(".json").read_text())
    lists = model.recommend(expected["user"], 3)
    assert lists["name"].tolist() == expected["names"]
    np.testing.assert_allclose(lists["score"], expected["scores"], rtol=1e-4)
    assert parts_of(model) == ["taste", "trend", "habit", "prior"]
    event = {"user": [expected["user"]], "item": lists["item"][:1], "time": [model._scorer.now]}
    assert "sequel" in parts_of(model.updated(pd.DataFrame(event)))


def test_a_feature_that_a_file_lacks_counts_as_zero(with_toy, plugged_in, tmp_path, monkeypatch):
    with_toy.save(tmp_path / "m.tally")
    users, items = np.indices((200, 40)).reshape(2, -1)
    expected = with_toy.predict(users, items)
    for kind in ("ITEM_FEATURES", "USER_FEATURES", "item_features", "user_features"):
        monkeypatch.setattr(Sequel, kind, getattr(Evenness, kind), raising=False)
    loaded = tallyrec.load(tmp_path / "m.tally")
    np.testing.assert_allclose(loaded.predict(users, items), expected, rtol=1e-5)
    assert loaded.updated(NEXT_DAY)._scorer.coefficients.ranking["sequel: even item"] != 0


def test_features_of_items_and_users_reach_every_regression(monkeypatch):
    plug_in(monkeypatch, Evenness)
    model = quick_auto().fit(PAST)
    learned = model._scorer.coefficients
    assert all(each["evenness: even item"] for each in (learned.ranking, learned.cold_start, learned.repeats))
    assert all(each["evenness: even items"] for each in (learned.new, learned.repeats, learned.activity))
    assert learned.ranking["evenness: even item times evenness: even items"]
    assert part_totals(model.explain(0, 2))["evenness"] != 0


def test_a_file_with_an_unknown_signal_or_feature_is_refused(with_toy, tmp_path, monkeypatch):
    with_toy.save(tmp_path / "m.tally")
    with pytest.raises(ModelFileError, match=r"the signal 'sequel', which this release lacks\. Upgrade"):
        tallyrec.load(tmp_path / "m.tally")
    plug_in(monkeypatch, Sequel)
    monkeypatch.setattr(Sequel, "PAIR_FEATURES", ())
    with pytest.raises(ModelFileError, match="the feature 'sequel: follows the last item again'"):
        tallyrec.load(tmp_path / "m.tally")
