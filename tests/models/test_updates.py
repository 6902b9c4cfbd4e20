"""Updating a model, removing users from it, and weighting by recency."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from support.models import make
from support.samples import numbers, same_table, tastes

import tallyrec
from tallyrec.errors import DataError, SettingsError
from tallyrec.query.fitted import fitted


def log(rows, columns=("user", "item", "count")):
    return pd.DataFrame(rows, columns=list(columns))


def test_an_update_takes_new_users_items_and_counts(model):
    before = model.recommend()
    rows = [(f"u{user:02}", "a-new", 5) for user in range(3, 60, 3)]
    rows += [("anna", f"i{item:02}", 5) for item in range(1, 30, 3)] + [
        ("u03", "a-new", 2),
        ("u00", "i01", 1),
    ]
    updated = model.updated(log(rows))
    assert same_table(model.recommend(), before)
    assert updated.get_params() == model.get_params()
    assert (numbers(updated.recommend("anna", 3)["item"]) % 3 == 1).all()
    assert "a-new" in updated.recommend("u63", 15)["item"]
    assert updated.predict("u63", "a-new") > updated.predict("u64", "a-new")
    assert fitted(updated).data.to_scipy()[4, 0] == 7
    assert updated.recommend("u01", 1, allow="i00")["name"].tolist() == ["Item 0"]
    lists = updated.recommend(model.user_ids, 99, deny="a-new")
    assert not tastes()[numbers(lists["user"]), numbers(lists["item"])].any()
    assert "i01" not in updated.recommend("u00", 99)["item"]


def test_integer_ids_stay_integers_until_they_meet_text(kind):
    model = make(kind).fit(csr_array(tastes(30, 20)))
    assert model.updated(log([("30", "3", 1)])).user_ids.tolist() == list(range(31))
    mixed = model.updated(log([("bo", "x", 1)]))
    assert sorted(mixed.recommend(12, 99, deny="x")["item"].astype(int)) == sorted(
        model.recommend(12, 99)["item"]
    )


def test_more_new_data_than_old_is_a_fresh_fit(caplog):
    caplog.set_level("INFO")
    counts, first = tastes(), np.arange(90)[:, None] < 9
    updated = make("fasthnbf").fit(csr_array(counts * first)).updated(csr_array(counts * ~first))
    assert same_table(updated.recommend(), make("fasthnbf").fit(csr_array(counts)).recommend())
    assert "afresh" in caplog.text


def timed_log():
    """User 0 had the taste of user 1 a year ago, and has that of user 2 now."""
    rows = [(u, i, 3, "2024-12-31") for u, i in np.argwhere(tastes()) if u]
    rows += [(0, i, 3, "2024-01-01") for i in range(1, 40, 3)] + [(0, i, 3, "2024-12-31") for i in (2, 5, 8)]
    return log(rows, ("user", "item", "count", "date"))


def test_a_half_life_favours_recent_events(kind):
    if kind in ("bhpf", "powerlaw", "powerlaw-em", "powerlaw-open"):
        with pytest.raises(SettingsError, match="ignores"):
            make(kind, half_life=30)
        return
    plain, recent = (make(kind, half_life=days).fit(timed_log()).recommend(0, 99) for days in (None, 30))
    assert (plain["item"][0] % 3, recent["item"][0] % 3) == (1, 2)
    assert sorted(plain["item"]) == sorted(recent["item"])
    with pytest.raises(DataError, match="needs times"):
        make(kind, half_life=30).fit(csr_array(tastes()))


def test_an_update_ages_the_old_counts(tmp_path):
    newer = log([(0, 2, 1, "2025-03-01"), (1, 1, 1, "2025-01-30")], timed_log().columns)
    make("hpf", half_life=30).fit(timed_log()).save(tmp_path / "m.tally")
    updated = tallyrec.load(tmp_path / "m.tally").updated(newer)
    refitted = make("hpf", half_life=30).fit(pd.concat([timed_log(), newer]))
    np.testing.assert_allclose(*(fitted(m).data.pairs.values for m in (updated, refitted)), rtol=1e-5)
