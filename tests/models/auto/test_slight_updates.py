"""An update that keeps the coefficients, and fits only the young items again."""

import numpy as np
import pandas as pd
import pytest
from support.samples import same_table
from support.shop import START, quick_auto, shop

import tallyrec
from tallyrec.models.auto import trainer
from tallyrec.training.trainer import PreviousFit

SHOP = shop(n_users=600, n_days=90).assign(item=lambda log: 2 * log["item"])
NEW, PARTNER = 31, 30  # the new id sorts among the old ones
BUYERS = np.arange(0, 120, 3)
DAY = pd.DataFrame(
    {"user": BUYERS.repeat(2), "item": [NEW, PARTNER] * len(BUYERS), "time": START + pd.Timedelta(days=90)}
)


@pytest.fixture(scope="module")
def models():
    old = quick_auto(horizon=14).fit(SHOP)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "_MIN_SLIGHT_PAIRS", 0)
        slight = old.updated(DAY)
    assert slight._scorer.coefficients is old._scorer.coefficients
    return old, slight, old.updated(DAY)


def test_a_new_item_finds_its_taste_and_its_company(models):
    _, slight, whole = models
    others = slight.user_ids[120:]
    chances = np.array([model.predict(others, np.full(len(others), NEW)) for model in (slight, whole)])
    contrasts = chances[:, others % 3 == 0].mean(axis=1) / chances[:, others % 3 != 0].mean(axis=1)
    assert contrasts[0] == pytest.approx(contrasts[1], rel=0.25) and contrasts[0] > 1.5
    assert slight.recommend_next(visit=[NEW], n=1)["item"][0] == PARTNER
    assert NEW in slight.recommend_next(visit=[PARTNER], n=3)["item"]


def test_old_items_keep_their_shares(models):
    old, slight, _ = models
    rows = np.searchsorted(slight.item_ids, old.item_ids)
    for before, after in zip(old._scorer.taste.shares, slight._scorer.taste.shares, strict=True):
        np.testing.assert_array_equal(after.with_items(rows).shares[:20], before.shares[:20])


def test_it_is_close_to_a_whole_update_and_can_be_saved(models, tmp_path):
    _, slight, whole = models
    pairs = whole.recommend(n=30, keep_seen=True)
    found = slight.predict(pairs["user"], pairs["item"])
    assert np.corrcoef(found, pairs["probability"])[0, 1] > 0.97
    assert found.sum() == pytest.approx(pairs["probability"].sum(), rel=0.05)
    slight.save(tmp_path / "m.tally")
    loaded = tallyrec.load(tmp_path / "m.tally")
    assert same_table(loaded.recommend(), slight.recommend())
    assert same_table(loaded.recommend_next(visit=[PARTNER]), slight.recommend_next(visit=[PARTNER]))


def test_an_item_that_grows_slowly_is_young_again_before_it_has_grown_by_half():
    degrees = np.arange(1, 100)
    young = PreviousFit(None, degrees, degrees, np.ones(99, int)).young_items()
    assert degrees[young].tolist() == [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96]
