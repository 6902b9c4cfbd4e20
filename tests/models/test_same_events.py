"""The same events give the same model, however they were exported and whatever fitted the first of them."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import make
from support.samples import same_table
from support.shop import quick_auto
from support.steady import days_of, expected_hits, steady_shop

import tallyrec
from tallyrec.data.horizon import default_horizon
from tallyrec.errors import DataError
from tallyrec.query.fitted import fitted

SHOP = steady_shop(n_days=63)
HOURS = (SHOP["time"] - pd.Timestamp("2024-01-01")).dt.total_seconds() / 3600
LAST_WEEK = 56 * 24
FIXTURES = Path(__file__).parents[1] / "fixtures"


def unfitted(kind):
    return quick_auto() if kind == "auto" else make(kind)


@cache
def fitted_until(kind, hour):
    return unfitted(kind).fit(SHOP[hour > HOURS])


def counts(model):
    return fitted(model).data.to_scipy().toarray()


@st.composite
def exports(draw):
    """Spans of hours that cover the last week between them. They overlap, repeat and come in any order."""
    cuts = sorted(draw(st.lists(st.integers(LAST_WEEK, 63 * 24), min_size=1, max_size=2)))
    edges = [LAST_WEEK, *cuts, 63 * 24]
    spans = [(first - draw(st.integers(1, 72)), stop) for first, stop in pairwise(edges)]
    return draw(st.permutations([*spans, draw(st.sampled_from(spans))]))


@pytest.mark.parametrize("kind", ["auto", "ensemble", "fasthnbf", "powerlaw-em"])
@settings(max_examples=3)
@given(spans=exports())
def test_any_exports_give_the_model_of_one_fit(kind, spans):
    model, fresh = fitted_until(kind, LAST_WEEK), fitted_until(kind, np.inf)
    for first, stop in spans:
        model = model.updated(SHOP[HOURS.between(first, stop)].sample(frac=1, random_state=0))
    np.testing.assert_array_equal(counts(model), counts(fresh))
    assert fitted(model).data.last_time == fitted(fresh).data.last_time
    scores = [each.predict(SHOP["user"], SHOP["item"]) for each in (model, fresh)]
    assert np.corrcoef(scores)[0, 1] > 0.9
    if kind == "auto":
        assert expected_hits(model) == pytest.approx(expected_hits(fresh), rel=0.05)


@pytest.mark.parametrize("kind", ["auto", "ensemble"])
def test_neither_the_order_of_rows_nor_an_overlap_changes_a_bit(kind):
    shuffled = SHOP.sample(frac=1, random_state=0)
    assert same_table(unfitted(kind).fit(shuffled).recommend(), fitted_until(kind, np.inf).recommend())
    model = fitted_until(kind, LAST_WEEK)
    assert same_table(
        model.updated(shuffled).recommend(), model.updated(SHOP[HOURS >= LAST_WEEK]).recommend()
    )


@pytest.mark.parametrize("kind", ["auto", "fasthnbf"])
def test_exports_of_today_so_far_count_each_event_once(kind):
    """With dates alone, like rows are common."""
    dated = SHOP.assign(time=SHOP["time"].dt.normalize())
    model = unfitted(kind).fit(dated[HOURS < LAST_WEEK])
    for hour in (6, 12, 24):
        model = model.updated(dated[(HOURS >= LAST_WEEK) & (LAST_WEEK + hour > HOURS)])
    assert counts(model).sum() == (HOURS < LAST_WEEK + 24).sum()


def test_the_format_of_an_export_does_not_make_its_events_new(tmp_path):
    model, rows = fitted_until("fasthnbf", np.inf), SHOP[HOURS >= LAST_WEEK]
    local = rows.assign(time=rows["time"].dt.tz_localize("UTC").dt.tz_convert("-05:00"))
    local.to_csv(tmp_path / "offset.csv", index=False)
    local.astype({"user": str}).to_parquet(tmp_path / "zone.parquet")
    rows.to_csv(tmp_path / "z.tsv.gz", sep="\t", index=False, date_format="%Y-%m-%dT%H:%M:%SZ")
    milliseconds = rows["time"].dt.as_unit("ms").astype("int64")
    rows.assign(time=milliseconds)[::-1].to_json(tmp_path / "epoch.jsonl", orient="records", lines=True)
    for file in tmp_path.iterdir():
        assert fitted(model.updated(file)).scorer is fitted(model).scorer, file.name


@pytest.mark.parametrize("name", ["format-1/hpf", "format-2/auto", "format-3/auto", "format-3/ensemble"])
def test_a_file_of_an_older_format_does_not_count_its_log_twice(name):
    model = tallyrec.load(FIXTURES / f"{name}.tally")
    data = fitted(model).data
    users, items = (data.events.users, data.events.items) if data.events else data.to_scipy().nonzero()
    log = pd.DataFrame({"user": data.users.ids[users], "item": data.items.ids[items]})
    log["count"] = (data.events or data.pairs).values
    if data.last_time is not None:
        log["time"] = pd.to_datetime(data.events.times if data.events else data.last_time, unit="s")
    assert counts(model.updated(log)).sum() == counts(model).sum()
    if data.events:
        assert fitted(model.updated(log[::2])).scorer is fitted(model).scorer
    else:
        with pytest.raises(DataError, match="or the whole log"):
            model.updated(log[::2])


def floored(log, unit):
    return log.assign(time=log["time"].dt.floor(unit))


def total(model):
    return float(fitted(model).data.pairs.values.sum())


STEADY, NEXT_DAYS = steady_shop(), steady_shop(90, 8)


@pytest.fixture(scope="module")
def steady():
    return make("hpf").fit(STEADY)


@pytest.mark.parametrize("unit", ["s", "min", "D"])
def test_an_export_counts_once_in_a_model_of_mixed_precision(steady, unit):
    assert total(steady.updated(floored(NEXT_DAYS, unit)).updated(NEXT_DAYS)) == len(STEADY) + len(NEXT_DAYS)


def test_a_few_shared_rows_count_once_at_another_precision(steady):
    export = floored(pd.concat([STEADY.sort_values("time")[-3:], NEXT_DAYS]), "min")
    assert total(steady.updated(export)) == len(STEADY) + len(NEXT_DAYS)


def test_a_days_totals_count_as_they_last_stood_in_either_order():
    def totals(log):
        return (
            floored(log, "D")
            .groupby(["user", "item", "time"], as_index=False)
            .size()
            .rename(columns={"size": "plays"})
        )

    day = pd.concat([NEXT_DAYS[days_of(NEXT_DAYS) == 90]] * 2)
    model, so_far, whole = make("hpf").fit(totals(STEADY)), totals(day[:50]), totals(day)
    for first, second in ((so_far, whole), (whole, so_far)):
        assert total(model.updated(first).updated(second)) == len(STEADY) + len(day)


@pytest.mark.parametrize("time", [{}, {"time": "2024-01-01"}], ids=["untimed", "at one time"])
def test_an_update_may_raise_a_rating(time):
    log = pd.DataFrame({"user": list("aabbcc"), "item": list("xyxzyz"), "rating": [1, 5, 5, 4, 2, 5], **time})
    model = make("ensemble").fit(log).updated(log[:1].assign(rating=5))
    assert fitted(model).data.to_scipy()[0, 0] == 5


def test_a_row_without_a_quantity_counts_as_one_ordinary_event():
    model = make("hpf").fit(STEADY.assign(quantity=3))
    assert total(model.updated(NEXT_DAYS)) == pytest.approx(3 * (len(STEADY) + len(NEXT_DAYS)))


@pytest.mark.parametrize("unit", ["s", "min", "D"])
def test_an_export_with_finer_times_restores_no_removed_user(unit):
    last = STEADY.sort_values("time")[-10:]["user"].unique()
    model = make("hpf").fit(floored(STEADY, unit)).without_users(last).updated(STEADY[days_of(STEADY) >= 87])
    assert not np.isin(last, model.user_ids).any()


def test_a_stray_date_neither_restores_a_removed_item_nor_blocks_its_return():
    stray = STEADY[:1].assign(item=5, time=pd.Timestamp("2042-03-30"))
    model = make("hpf").fit(pd.concat([STEADY, stray])).without_items([5])
    assert 5 not in model.updated(stray).item_ids
    assert 5 in model.updated(NEXT_DAYS).item_ids


def test_the_horizon_of_a_monthly_log_is_at_least_a_month():
    log = STEADY.assign(time=STEADY["time"].dt.to_period("M").dt.start_time)
    assert default_horizon(tallyrec.read(log).events) >= 28
