"""A fit with contexts: its answers, updates, files and checkpoints, and the models that have none."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from models.test_conformance import assert_best
from support.contexts import TAGS, tagged, tagged_frame, triples
from support.models import make
from support.samples import numbers, same_table, tastes
from training.test_checkpoints import assert_same_fit, every_checkpoint

import tallyrec
from tallyrec.errors import DataError, ModelFileError, SettingsError, UnknownIdError
from tallyrec.storage import archive
from tallyrec.storage.arrays import State

FIXTURES = Path(__file__).parents[3] / "fixtures/format-2"


@pytest.fixture(scope="module")
def data():
    return tagged(tagged_frame())


@pytest.fixture(scope="module", params=["powerlaw", "powerlaw-em"])
def model(request, data):
    return make(request.param, n_factors=8).fit(data)  # three tastes in two contexts need six


def scores_in(model, context, **options):
    pairs = np.repeat(model.user_ids, 60), np.tile(model.item_ids, 90)
    return model.predict(*pairs, context=context, **options).reshape(90, 60)


@pytest.mark.parametrize("parity", [0, 1])
def test_lists_suit_both_the_user_and_the_context(model, parity):
    lists = model.recommend(n=1, context=TAGS[parity])
    items = numbers(lists["item"])
    assert (items % 3 == numbers(lists["user"]) % 3).mean() > 0.95
    assert (items % 2 == parity).mean() > 0.95


def test_scores_match_the_dense_equations_and_add_up_over_contexts(model, data):
    scorer = model._scorer
    y = scorer.y.reshape(2, -1).astype(float)
    weights = model.item_factors.astype(float)
    counts = np.zeros((60, 2))
    np.add.at(counts, (data.contexts.items, data.contexts.indices), 1)
    from_factors = weights @ y.T / weights.sum(axis=1, keepdims=True)
    shares = y * (scorer.kappa + counts / from_factors)[:, :, None]
    shares /= shares.sum(axis=1, keepdims=True)
    found = np.array([scores_in(model, tag) for tag in TAGS])
    np.testing.assert_allclose(found, np.einsum("uk,ik,ick->cui", model.user_factors, weights, shares), 1e-3)
    np.testing.assert_allclose(found.sum(axis=0), scores_in(model, None), rtol=1e-4)
    chances = scores_in(model, "jazz", probability=True)
    assert np.all((chances > 0) & (chances <= -np.expm1(-found[0]) * 1.001))


def test_every_kind_of_list_follows_the_contexts_scores(model, data):
    scores = scores_in(model, "rock")
    seen = tastes() > 0
    assert_best(model.recommend(n=5, context="rock"), "user", "item", scores, ~seen, 5)
    assert_best(model.recommend(n=3, context="rock", only_seen=True), "user", "item", scores, seen, 3)
    assert_best(model.recommend_for(data, 5, context="rock"), "user", "item", scores, ~seen, 5)
    assert_best(
        model.audience(None, 4, context="rock", keep_seen=False), "item", "user", scores.T, ~seen.T, 4
    )
    offered = dict.fromkeys(model.user_ids, model.item_ids[:20])
    lists = model.recommend(n=3, context="rock", candidates=offered)
    assert_best(lists, "user", "item", scores, ~seen & (np.arange(60) < 20), 3)
    history = [*model.item_ids[seen[0]], "i01"]
    visited = model.recommend("u00", visit=["i01"], context="rock")
    np.testing.assert_allclose(visited["score"], model.recommend_for(history, context="rock")["score"], 1e-4)


def test_a_stranger_gets_the_contexts_popular_items(model):
    for parity, tag in enumerate(TAGS):
        assert np.all(
            numbers(model.recommend("stranger", cold_start=True, context=tag)["item"]) % 2 == parity
        )


def test_a_wrong_context_is_refused(model):
    with pytest.raises(UnknownIdError, match=r"context.*polka.*sum over all"):
        model.recommend("u00", context="polka", cold_start=True)
    with pytest.raises(SettingsError, match="one id"):
        model.predict("u00", "i00", context=["jazz", "rock"])


@pytest.mark.parametrize("kind", ["hpf", "auto"])
def test_other_models_say_that_they_ignore_contexts(kind, data, caplog):
    model = make(kind).fit(data)
    plain = make(kind).fit(tagged_frame())
    assert "ignores the contexts" in caplog.text
    assert model.recommend()["score"].tolist() == plain.recommend()["score"].tolist()
    with pytest.raises(SettingsError, match="no contexts"):
        model.recommend("u00", context="jazz")


def test_the_full_forecast_says_what_it_assumes_of_contexts(data, caplog):
    model = make("powerlaw").fit(data)
    model.forecast_new_items(10)
    assert "contexts as independent" not in caplog.text
    model.forecast_new_items(10, method="full")
    assert "contexts as independent" in caplog.text


def test_open_users_takes_no_contexts(data):
    with pytest.raises(SettingsError, match="contexts"):
        make("powerlaw-open").fit(data)


def test_evaluation_says_that_it_sums_over_contexts(data, caplog):
    train, test = tallyrec.split(data)
    model = make("powerlaw-em").fit(train)
    pairs = pd.DataFrame(list(triples(test)), columns=["user", "item", "tag"])
    expected = tallyrec.evaluate(model, tallyrec.Interactions.from_frame(pairs))
    assert "whatever their contexts" not in caplog.text
    assert tallyrec.evaluate(model, test) == expected
    assert "whatever their contexts" in caplog.text


def test_an_update_brings_users_items_and_contexts(model, tmp_path):
    more = pd.DataFrame({"user": ["zed", "u00", "u03"], "item": ["i00", "new", "new"], "tag": "blues"})
    more.to_csv(tmp_path / "more.csv", index=False)
    for given in (more, tmp_path / "more.csv"):
        newer = model.updated(given)
        assert triples(newer._fitted.data) == triples(tagged_frame()) | triples(more)
        parts = [newer.predict("zed", "new", context=tag) for tag in ("blues", *TAGS)]
        assert min(parts) > 0
        assert sum(parts) == pytest.approx(newer.predict("zed", "new"), rel=1e-4)
        lists = newer.recommend(model.user_ids, 1, context="rock", deny="new")
        assert (numbers(lists["item"]) % 2).mean() > 0.95
    with pytest.raises(DataError, match="'tag'"):
        model.updated(more[["user", "item"]])
    with pytest.raises(DataError, match="new data has none"):
        model.updated(tallyrec.Interactions.from_frame(more))


def test_the_same_events_in_a_new_context_are_no_replay(caplog):
    frame = tagged_frame(12, 15, timed=True)
    model = make("powerlaw-em").fit(tagged(frame))
    caplog.set_level("INFO")
    assert same_table(model.updated(frame).recommend(), model.recommend())
    assert "already has" in caplog.text
    caplog.clear()
    assert len(model.updated(frame.assign(tag="blues")).recommend("u00", 1, context="blues")) == 1
    assert "already has" not in caplog.text


def test_a_model_without_contexts_says_that_it_ignores_an_updates(data, caplog):
    newer = make("powerlaw-em").fit(tagged_frame()).updated(data)
    assert "ignores the new data's" in caplog.text
    assert newer._fitted.data.contexts is None


def test_a_removal_and_new_features_keep_the_contexts(model, tmp_path):
    features = pd.DataFrame({"item": ["i00", "a-new-one"], "shelf": "top"})
    model.without_users("u00").updated(item_features=features).save(tmp_path / "m.tally")
    loaded = tallyrec.load(tmp_path / "m.tally")
    assert triples(loaded._fitted.data) == triples(tagged_frame().query("user != 'u00'"))
    fresh = type(model)(**model.get_params()).fit(tagged(tagged_frame().query("user != 'u00'")))
    np.testing.assert_array_equal(
        *(each.recommend("u07", context="jazz")["score"] for each in (loaded, fresh))
    )


def test_a_file_keeps_the_contexts_and_refuses_inconsistent_ones(model, tmp_path):
    model.save(path := tmp_path / "m.tally")
    for copy in (tallyrec.load(path), pickle.loads(pickle.dumps(model))):
        assert same_table(copy.recommend(context="jazz"), model.recommend(context="jazz"))
    content = archive.read_archive(path, "model")
    assert content.header["format"] == archive.FORMAT_VERSION
    for name in ["events.users", "events.items", "events.columns.context.indices", "posterior.y"]:
        for wrong in (content.arrays[name][:-1], content.arrays[name] + 2):
            archive.write_archive(path, "model", State(content.header, content.arrays | {name: wrong}))
            with pytest.raises(ModelFileError, match="consistent"):
                tallyrec.load(path)


def test_the_first_file_with_contexts_keeps_its_answers():
    lists = tallyrec.load(FIXTURES / "powerlaw-contexts.tally").recommend("u01", 2, context="rock")
    assert lists["item"].tolist() == ["i01", "i06"]
    np.testing.assert_allclose(lists["score"], [0.082422, 0.051227], rtol=1e-4)


@pytest.mark.parametrize("kind", ["powerlaw", "powerlaw-em"])
def test_resuming_after_any_step_equals_never_stopping(kind, data, tmp_path):
    short = {"em_passes": 3, "n_sweeps": 4}
    whole = make(kind, **short)
    for path in every_checkpoint(whole, data, tmp_path):
        assert archive.read_archive(Path(path), "checkpoint").header["format"] == archive.FORMAT_VERSION
        resumed = make(kind, **short).fit(data, checkpoint=path, resume=True)
        assert_same_fit(resumed, whole)
        assert same_table(resumed.recommend(context="jazz"), whole.recommend(context="jazz"))
    with pytest.raises(ModelFileError, match="other data"):
        make(kind, **short).fit(tagged(tagged_frame().replace("jazz", "soul")), checkpoint=path, resume=True)
