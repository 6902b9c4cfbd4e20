"""What every model promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy.sparse import coo_array, csr_array
from support.models import make
from support.samples import matrices, numbers, same_table, tastes

import tallyrec
from tallyrec.errors import DataError, NotFittedError, SettingsError, UnknownIdError
from tallyrec.families import MODELS
from tallyrec.query import audience, fitted
from tallyrec.query.capabilities import HasIntervals


def test_users_get_unseen_items_of_their_own_taste(model):
    lists = model.recommend(n=2)
    users, items = numbers(lists["user"]), numbers(lists["item"])
    extra_columns = ["probability"] if isinstance(model, tallyrec.AutoPF) else []
    assert lists.columns == ["user", "item", "rank", "score", "name", *extra_columns]
    assert lists["rank"].tolist() == [1, 2] * 90
    assert lists["name"].tolist() == [f"Item {item}" for item in items]
    assert not tastes()[users, items].any()
    assert (users % 3 == items % 3).mean() > 0.97


def test_lists_follow_predict_and_do_not_depend_on_the_batch(model):
    alone, batch = model.recommend("u07", 1000, keep_seen=True), model.recommend(n=1000, keep_seen=True)
    assert len(alone) == 60
    assert np.all(np.diff(alone["score"]) <= 0)
    np.testing.assert_allclose(model.predict("u07", alone["item"]), alone["score"], rtol=1e-4)
    np.testing.assert_allclose(model.predict(batch["user"], batch["item"]), batch["score"], rtol=1e-4)
    for column in alone.columns:
        np.testing.assert_array_equal(batch[column][batch["user"] == "u07"], alone[column])


def test_filters_combine_and_lists_come_back_short(model):
    unseen = [f"i{item:02}" for item in np.flatnonzero(tastes()[0] == 0)]
    assert sorted(model.recommend("u00", 10**12)["item"]) == unseen
    assert sorted(model.recommend("u00", deny=[*unseen[2:], "nothing"])["item"]) == unseen[:2]
    both = model.recommend("u00", allow=[*unseen[:3], *unseen[:3], "nothing"], deny=unseen[0])
    assert sorted(both["item"]) == unseen[1:3]
    assert len(model.recommend("u00", allow=[])) == len(model.recommend([])) == 0


def all_scores(model):
    return model.predict(np.repeat(model.user_ids, 60), np.tile(model.item_ids, 90)).reshape(90, 60)


def assert_best(table, owner, entry, scores, eligible, n):
    """Each row of ``scores`` has its n best ``eligible`` columns in the table, up to rounding."""
    rows = numbers(table[owner])
    columns = numbers(table[entry])
    best = [np.sort(row[mask])[::-1][:n] for row, mask in zip(scores, eligible, strict=True)]
    assert rows.tolist() == [row for row, values in enumerate(best) for _ in values]
    assert table["rank"].tolist() == [rank + 1 for values in best for rank in range(len(values))]
    assert eligible[rows, columns].all()
    assert len(set(zip(rows, columns, strict=True))) == len(table)
    np.testing.assert_allclose(table["score"], np.concatenate(best), rtol=1e-4)
    np.testing.assert_allclose(table["score"], scores[rows, columns], rtol=1e-4)


def test_only_seen_ranks_each_users_own_items(model, data, monkeypatch):
    monkeypatch.setattr(fitted, "_SEEN_BLOCK_USERS", 16)
    scores = all_scores(model)
    seen = tastes() > 0
    assert_best(model.recommend(n=10**12, only_seen=True), "user", "item", scores, seen, 60)
    assert_best(model.recommend(n=3, only_seen=True, keep_seen=True), "user", "item", scores, seen, 3)
    passing = seen & (np.arange(60) < 20) & (np.arange(60) != 3)
    filtered = model.recommend(n=3, only_seen=True, allow=model.item_ids[:20], deny="i03")
    assert_best(filtered, "user", "item", scores, passing, 3)
    offered = dict.fromkeys([*model.user_ids, "stranger"], model.item_ids[:20])
    reranked = model.recommend(n=3, only_seen=True, candidates=offered, deny="i03", cold_start=True)
    assert_best(reranked, "user", "item", scores, passing, 3)
    folded = model.recommend_for(data, 60, only_seen=True)
    assert sorted(zip(numbers(folded["user"]), numbers(folded["item"]), strict=True)) == list(
        map(tuple, np.argwhere(seen))
    )


def test_only_seen_gives_strangers_nothing_and_histories_their_own_scores(model):
    assert set(model.recommend(["stranger", "u00"], only_seen=True, cold_start=True)["user"]) == {"u00"}
    assert len(model.recommend("stranger", only_seen=True, cold_start=True)) == 0
    assert len(model.recommend_for([], only_seen=True)) == 0
    assert len(model.recommend("u00", only_seen=True, allow=[])) == 0
    history = {"i00": 1, "i03": 5, "i04": 2}
    own = model.recommend_for(history, only_seen=True)
    expected = model.recommend_for(history, keep_seen=True, allow=list(history))
    assert own["item"].tolist() == expected["item"].tolist()
    np.testing.assert_allclose(own["score"], expected["score"], rtol=1e-4)


@pytest.mark.parametrize("n", [4, 10**12])
def test_an_audience_is_the_best_users_by_predict(model, n, monkeypatch):
    monkeypatch.setattr(audience, "_MAX_BLOCK_USERS", 16)
    monkeypatch.setattr(audience, "_ITEMS_PER_TASK", 25)
    scores = all_scores(model).T
    seen = tastes().T > 0
    passing = (np.arange(90) >= 30) & (np.arange(90) != 33)
    filters = {"allow": [*model.user_ids[30:], "stranger"], "deny": "u33"}
    for options, eligible in [({}, seen | ~seen), ({"keep_seen": False}, ~seen), ({"only_seen": True}, seen)]:
        assert_best(model.audience(None, n, **options), "item", "user", scores, eligible, n)
        some = model.audience(model.item_ids[:7], n, **options, **filters)
        assert_best(some, "item", "user", scores[:7], (eligible & passing)[:7], n)


def test_audiences_come_in_the_order_asked_for(model):
    table = model.audience(["i07", "i02", "i07"], 2)
    assert table.columns[:5] == ["item", "user", "rank", "score", "name"]
    assert table["name"].tolist() == ["Item 7"] * 2 + ["Item 2"] * 2 + ["Item 7"] * 2
    np.testing.assert_allclose(table["score"], model.predict(table["user"], table["item"]), rtol=1e-4)
    assert len(model.audience([])) == len(model.audience("i00", allow=[])) == 0
    assert len(model.audience("i00", only_seen=True, allow="u01")) == 0
    with pytest.raises(UnknownIdError, match="nothing"):
        model.audience("nothing")
    with pytest.raises(SettingsError, match="n must be"):
        model.audience("i00", 0)


def test_an_unknown_user_is_named_or_given_the_marked_popular_list(model):
    with pytest.raises(UnknownIdError, match="stranger"):
        model.recommend(["u00", "stranger"])
    lists = model.recommend(["stranger", "u00"], 3, cold_start=True)
    assert lists["user"].tolist() == ["stranger"] * 3 + ["u00"] * 3
    assert lists["cold_start"].tolist() == [True] * 3 + [False] * 3
    popular = np.argsort(-(tastes() > 0).sum(axis=0), kind="stable")[:3]
    assert numbers(lists["item"][:3]).tolist() == popular.tolist()
    assert lists["item"][3:].tolist() == model.recommend("u00", 3)["item"].tolist()


def test_bad_questions_get_clear_errors(kind, model):
    with pytest.raises(NotFittedError):
        make(kind).recommend("u00")
    with pytest.raises(SettingsError, match="n must be"):
        model.recommend("u00", 0)
    with pytest.raises(UnknownIdError, match="item"):
        model.predict("u00", "nothing")
    with pytest.raises(DataError, match="2 users and 3 items"):
        model.predict(["u00", "u01"], ["i00", "i01", "i02"])


def test_bad_settings_are_refused(kind):
    with pytest.raises(SettingsError, match="Did you mean n_factors"):
        make(kind, factors=3)
    for bad in ({"n_factors": 0}, {"n_factors": 2.5}, {"seed": -1}, {"n_threads": True}):
        with pytest.raises(SettingsError, match=next(iter(bad))):
            make(kind).set_params(**bad)
    with pytest.raises(DataError, match=r"no (pair|row)|empty|nothing"):
        make(kind).fit(csr_array((3, 4)))


def test_a_second_fit_starts_afresh_and_a_seed_fixes_the_bits(kind, model, data):
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    again = make(kind).fit(csr_array(np.eye(3))).fit(data)
    assert same_table(again.recommend(), model.recommend())
    assert not same_table(make(kind, seed=1).fit(data).recommend(), model.recommend())
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_the_thread_count_changes_only_rounding(kind, model, data):
    pairs = np.repeat(data.users.ids, 60), np.tile(data.items.ids, 90)
    other = make(kind, n_threads=3).fit(data)
    np.testing.assert_allclose(other.predict(*pairs), model.predict(*pairs), rtol=5e-3, atol=1e-5)


def test_inputs_are_left_alone_and_their_row_order_is_immaterial(kind):
    matrix = coo_array(tastes(30, 20))
    frame = pd.DataFrame({"user": matrix.row, "item": matrix.col, "count": matrix.data}).sample(
        frac=1, random_state=0
    )
    copies = matrix.copy(), frame.copy()
    first, second = make(kind).fit(matrix), make(kind).fit(frame)
    assert same_table(first.recommend(), second.recommend())
    assert same_table(first.recommend(3), first.recommend("3"))
    assert (matrix != copies[0]).nnz == 0
    assert frame.equals(copies[1])


def test_saving_and_pickling_keep_everything(model, data, tmp_path):
    model.save(tmp_path / "m.tally")
    newcomers = tallyrec.Interactions.from_frame(pd.DataFrame({"user": "new", "item": data.items.ids[::3]}))
    for copy in (tallyrec.load(tmp_path / "m.tally"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert copy.get_params() == model.get_params()
        assert same_table(copy.recommend(), model.recommend())
        assert copy.history.to_pandas().equals(model.history.to_pandas())
        assert tallyrec.evaluate(copy, newcomers) == tallyrec.evaluate(model, newcomers)


def test_a_callback_sees_the_history_and_can_end_the_fit(kind, data, capsys):
    records = []
    model = make(kind).fit(data, callback=lambda record: records.append(record) or len(records) == 2)
    assert len(model.history) == 2
    assert [record["seconds"] for record in records] == model.history["seconds"].tolist()
    assert len(model.recommend("u00")) == 10
    assert capsys.readouterr() == ("", "")


@settings(max_examples=12)
@given(matrix=matrices)
def test_any_small_matrix_gives_finite_factors_and_valid_lists(kind, matrix):
    model = make(kind, n_threads=1).fit(csr_array(matrix))
    lists = model.recommend(n=99)
    assert np.isfinite(model.user_factors).all()
    assert np.isfinite(model.item_factors).all()
    assert np.isfinite(lists["score"]).all()
    assert sorted(zip(lists["user"], lists["item"], strict=True)) == list(
        map(tuple, np.argwhere(matrix == 0))
    )


def test_the_table_of_models_says_what_each_offers(model):
    offers = set(model._event_columns) | ({"interval"} if HasIntervals.of(model._scorer) else set())
    assert set(MODELS[model._name].offers) == offers
