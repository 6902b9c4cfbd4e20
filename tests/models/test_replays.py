"""Data that comes twice, and weights over several updates."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shop import quick_auto

import tallyrec
from tallyrec.data.batches import MAX_DIGESTS, NO_BATCHES, Batches
from tallyrec.data.replays import digests
from tallyrec.query.fitted import fitted


def log(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "count", "date"][: len(rows[0])])


SHOP = log(*[(u, 10 + (u + 3 * k) % 20, 1 + k, f"2024-01-0{1 + k}") for u in range(30) for k in range(5)])
NEW = log((99, 12, 1, "2024-01-06"), (0, 11, 2, "2024-01-06"))


def fit(data, **settings):
    return tallyrec.FastHNBF(n_factors=2, max_epochs=2, **settings).fit(data)


def counts(model):
    return fitted(model).data.pairs.values


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.tally")
    return tallyrec.load(tmp_path / "m.tally")


@pytest.mark.parametrize("make", [fit, lambda data: fit(data, half_life=9), quick_auto().fit])
def test_a_timed_batch_is_taken_once_in_any_order_and_format(make, tmp_path, caplog):
    once = reloaded(make(SHOP).updated(NEW), tmp_path)
    assert "twice" not in caplog.text
    NEW[::-1].to_csv(tmp_path / "new.csv", index=False)
    for replay in (tmp_path / "new.csv", SHOP, SHOP[SHOP["date"] == "2024-01-05"], pd.concat([NEW, SHOP])):
        caplog.clear()
        np.testing.assert_array_equal(counts(once.updated(replay)), counts(once))
        assert "already taken" in caplog.text and "allow_replay=True" in caplog.text
    assert counts(once.updated(NEW, allow_replay=True)).sum() == pytest.approx(counts(once).sum() + 3)


def test_overlapping_exports_add_only_their_new_days(caplog):
    model = fit(SHOP).updated(pd.concat([SHOP[SHOP["date"] >= "2024-01-04"], NEW]))
    assert counts(model).sum() == SHOP["count"].sum() + 3
    assert "Skipped 60 events up to 2024-01-05" in caplog.text


def test_other_events_of_the_same_day_count(caplog):
    model = fit(SHOP).updated(NEW).updated(log((98, 12, 1, "2024-01-06")))
    assert "twice" not in caplog.text
    assert counts(model.updated(NEW[:1])).sum() == SHOP["count"].sum() + 5
    assert "1 new event came no later" in caplog.text


def test_a_replay_does_not_bring_back_a_removed_user_but_does_bring_names():
    model = pickle.loads(pickle.dumps(fit(SHOP).updated(NEW).without_users(99)))
    replayed = model.updated(tallyrec.Interactions.from_frame(NEW).with_names({12: "Tea"}))
    assert 99 not in replayed.user_ids
    assert replayed.recommend(0, allow=12)["name"].tolist() == ["Tea"]


def test_an_untimed_replay_counts_with_a_warning(tmp_path, caplog):
    untimed = SHOP.drop(columns="date")
    once = reloaded(fit(untimed).updated(log((99, 12))).updated(log((0, 10))), tmp_path)
    assert "twice" not in caplog.text
    for replay, total in ((log((99, 12)), 1), (untimed, 450), (untimed[:20], 60)):
        caplog.clear()
        assert counts(once.updated(replay)).sum() == counts(once).sum() + total
        assert "twice" in caplog.text


@pytest.mark.parametrize("columns", [3, 4])
def test_a_model_without_digests_still_warns(columns, caplog):
    rows = SHOP[SHOP["date"] == "2024-01-05"].iloc[:, :columns]
    model = fit(rows)
    model._fitted = replace(fitted(model), data=replace(fitted(model).data, batches=NO_BATCHES))
    model.updated(rows[:2])
    assert "twice" in caplog.text


@settings(max_examples=15)
@given(order=st.permutations(range(12)), cut=st.integers(1, 11))
def test_digests_of_parts_add_up_and_no_row_is_ignored(order, cut):
    rows = SHOP.iloc[order]
    whole, first, rest = (
        digests(tallyrec.Interactions.from_frame(part)).wholes[0]
        for part in (SHOP[:12], rows[:cut], rows[cut:])
    )
    assert (first + rest) % 2**64 == whole not in (first, rest)


def test_only_the_latest_digests_are_kept():
    many = Batches(tuple(range(MAX_DIGESTS)), tuple((day, day) for day in range(MAX_DIGESTS)))
    kept = Batches.from_header(many.followed_by(Batches((2**64 - 1,), ((-3, 7),))).to_header())
    assert kept == Batches((*many.wholes[1:], 2**64 - 1), (*many.days[1:], (-3, 7)))


@pytest.mark.parametrize("make", [fit, lambda data, half_life: quick_auto(half_life=half_life).fit(data)])
def test_counts_are_halved_at_most_twenty_times_over_all_updates(make, tmp_path):
    model = make(SHOP, half_life=1).without_users(1)
    later = [log((99, 12, 3, date)) for date in ("2024-01-20", "2024-02-01", "2024-03-01")]
    for batch in later:
        model = reloaded(model.updated(batch), tmp_path)
    old = SHOP[SHOP["user"] != 1].sort_values(["user", "item"])["count"]
    np.testing.assert_allclose(counts(model), [*(old * 0.5**20), 3], rtol=1e-5)


def test_a_date_that_outweighs_the_log_is_named(caplog):
    stray = log((0, 11, 1, "2099-12-31"))
    model = fit(SHOP, half_life=30)
    fit(pd.concat([SHOP, stray]))
    fit(pd.concat([SHOP, log((0, 11, 1, "1970-01-01"))]), half_life=30)
    model.updated(log((0, 11, 1, "2024-02-20")))
    assert "leap" not in caplog.text
    fit(pd.concat([SHOP, stray]), half_life=30)
    model.updated(stray)
    assert caplog.text.count("from 2024-01-05 to 2099-12-31, with 1 event") == 2
    model.updated(pd.concat([NEW, log((0, 11, 1, "2025-01-06"))]))
    assert "from 2024-01-06 to 2025-01-06" in caplog.text
