"""Data that comes twice, through a model's updates and its file."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.samples import same_table
from support.shop import quick_auto
from support.steady import steady_shop

import tallyrec
from tallyrec.data import recent
from tallyrec.errors import DataError
from tallyrec.query.fitted import fitted


def log(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "count", "date"][: len(rows[0])])


SHOP = log(*[(u, 10 + (u + 3 * k) % 20, 1 + k, f"2024-01-0{1 + k}") for u in range(30) for k in range(5)])
NEW = log((99, 12, 1, "2024-01-06"), (0, 10, 2, "2024-01-06"))
UNTIMED = SHOP.drop(columns="date")


def fit(data, **settings):
    return tallyrec.FastHNBF(n_factors=2, max_epochs=2, **settings).fit(data)


def counts(model):
    return fitted(model).data.pairs.values


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.tally")
    return tallyrec.load(tmp_path / "m.tally")


def since(date):
    return pd.concat([SHOP[SHOP["date"] >= date], NEW])


@pytest.mark.parametrize("make", [fit, lambda data: fit(data, half_life=9), quick_auto().fit])
def test_an_update_with_nothing_new_fits_nothing(make, tmp_path, caplog):
    once = reloaded(make(SHOP).updated(NEW), tmp_path)
    NEW[::-1].to_csv(tmp_path / "new.csv", index=False)
    for replay in (tmp_path / "new.csv", SHOP, SHOP[::7], NEW[:1], pd.concat([NEW, SHOP])):
        caplog.clear()
        with caplog.at_level(logging.INFO, "tallyrec"):
            again = once.updated(replay)
        assert fitted(again).scorer is fitted(once).scorer
        assert same_table(again.recommend(), once.recommend())
        assert "that the model already has" in caplog.text
        assert all(record.levelno == logging.INFO for record in caplog.records)
    assert counts(once.updated(NEW, allow_replay=True)).sum() == pytest.approx(counts(once).sum() + 3)


@pytest.mark.parametrize("half_life", [None, 1.7])
def test_a_large_log_keeps_its_newest_events(half_life, tmp_path, monkeypatch):
    monkeypatch.setattr(recent, "MIN_KEPT", 70)
    model = reloaded(fit(SHOP, half_life=half_life), tmp_path)
    assert len(fitted(model).data.recent.events) == 60
    expected = counts(fit(pd.concat([SHOP, NEW]), half_life=half_life))
    for first_day in ("2024-01-04", "2024-01-06", "2024-01-01"):
        np.testing.assert_allclose(counts(model.updated(since(first_day))), expected, rtol=1e-6)
    assert fitted(model.updated(SHOP)).scorer is fitted(model).scorer
    with pytest.raises(DataError, match=r"up to 2024-01-03 UTC only as sums.* 30 rows .*allow_replay=True"):
        model.updated(since("2024-01-03").assign(count=9))
    late = model.updated(log((0, 11, 1, "2024-01-02")))
    assert len(counts(late)) == len(counts(model)) + 1


def test_a_model_that_has_kept_no_events_takes_later_ones_and_refuses_an_overlap():
    model = fit(SHOP)
    model._fitted = replace(fitted(model), data=replace(fitted(model).data, recent=None))
    with pytest.raises(DataError, match="after that time, or the whole log"):
        model.updated(since("2024-01-05"))
    for newer in (model.updated(NEW).updated(NEW), model.updated(since("2024")).updated(since("2024-01-05"))):
        assert counts(newer).sum() == SHOP["count"].sum() + 3


def test_untimed_rows_add_up_unless_they_repeat_a_whole_batch(tmp_path):
    week = log(*[(u, 10 + u % 20, 7) for u in range(12)])
    model = reloaded(fit(UNTIMED).updated(week).updated(log((99, 12, 1))).updated(log((0, 10, 1))), tmp_path)
    total = counts(model).sum()
    assert total == 450 + 84 + 2
    more = log((98, 12, 5), (0, 10, 1))
    everything = pd.concat([UNTIMED, week, log((99, 12, 1), (0, 10, 1))])
    for batch, added in [
        (log((0, 10, 1)), 0),
        (week[::-1], 0),
        (UNTIMED, 0),
        (everything, 0),
        (pd.concat([everything, more]), 6),
        (pd.concat([week, more]), 6),
        (log((99, 12, 1)), 1),
        (week[:5], 35),
    ]:
        assert counts(model.updated(batch)).sum() == total + added
    assert counts(model.updated(week, allow_replay=True)).sum() == total + 84


def test_untimed_rows_that_are_mostly_the_models_own_are_refused():
    model = fit(UNTIMED[:100])
    with pytest.raises(DataError, match=r"already has 70 of the 100 new pairs.*allow_replay=True"):
        model.updated(UNTIMED[30:130])


def test_untimed_exports_that_overlap_are_refused_and_the_next_days_count():
    shop = steady_shop().drop(columns="time")
    model = fit(shop[:4000])
    for first, stop in [(1000, 1500), (3700, 4300)]:
        with pytest.raises(DataError, match="as if the exports overlap"):
            model.updated(shop[first:stop])
    assert counts(model.updated(shop[4000:4600])).sum() == 4600


def test_a_log_in_which_no_pair_repeats_counts_each_pair_once():
    likes = UNTIMED.drop(columns="count")
    model = fit(likes[:100]).updated(likes[97:120]).updated(likes[50:])
    assert counts(model).tolist() == [1] * len(likes)


def test_autopf_dates_a_few_untimed_rows_and_refuses_more_than_a_days_worth():
    model = quick_auto().fit(SHOP)
    few = log((99, 12, 1))
    once = model.updated(few).updated(few)
    assert len(fitted(once).data.events) == len(SHOP) + 1
    assert fitted(once).data.events.times[-1] == fitted(model).data.last_time
    assert fitted(model.updated(UNTIMED)).scorer is fitted(model).scorer
    with pytest.raises(DataError, match="150 pairs without times"):
        model.updated(UNTIMED.assign(user=UNTIMED["user"] + 100))


@pytest.mark.parametrize("n_kept", [20, 1000])
def test_counts_are_halved_at_most_twenty_times_over_all_updates(n_kept, tmp_path, monkeypatch):
    monkeypatch.setattr(recent, "MIN_KEPT", n_kept)
    model = fit(SHOP, half_life=1)
    for date in ("2024-01-12", "2024-01-20", "2024-02-01"):
        model = reloaded(model.updated(log(*[(100 + u, 12, 3, date) for u in range(30)])), tmp_path)
    old = SHOP.sort_values(["user", "item"])["count"]
    np.testing.assert_allclose(counts(model)[: len(old)], old * 0.5**20, rtol=1e-5)


@pytest.mark.parametrize("n_kept", [70, 1000])
def test_a_mistyped_year_takes_no_weight_from_the_rest(n_kept, monkeypatch):
    monkeypatch.setattr(recent, "MIN_KEPT", n_kept)
    stray = log((99, 11, 1, "2099-06-30"))
    model = fit(SHOP, half_life=30)
    for other in (fit(pd.concat([SHOP, stray]), half_life=30), model.updated(stray)):
        np.testing.assert_allclose(counts(other), [*counts(model), 1], rtol=1e-6)
