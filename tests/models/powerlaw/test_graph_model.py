"""What every model promises, for the model that takes only graphs. ``test_graphs.py`` has the rest."""

import asyncio
import pickle
import shutil
from itertools import combinations

import httpx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graphs import edge_frame
from support.models import GRAPH_MAKERS, make
from support.samples import same_table

import tallyrec
from tallyrec.errors import DataError, ModelFileError, NotFittedError, SettingsError, UnknownIdError
from tallyrec.server.processes import Service
from tallyrec.storage import archive
from tallyrec.storage.arrays import State
from tallyrec.training.checkpoints import Checkpoints

N_NODES = 40


@pytest.fixture(scope="module", params=GRAPH_MAKERS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def graph():
    return tallyrec.Interactions.from_edges(edge_frame())


@pytest.fixture(scope="module")
def model(kind, graph):
    return make(kind).fit(graph)


def all_scores(model, **options):
    ids = model.user_ids
    return model.predict(np.repeat(ids, len(ids)), np.tile(ids, len(ids)), **options).reshape(len(ids), -1)


def test_scores_are_symmetric_and_lists_and_audiences_follow_them(model, graph):
    scores = all_scores(model)
    np.testing.assert_allclose(scores, scores.T, rtol=1e-4)
    eligible = (graph.to_scipy().toarray() == 0) & ~np.eye(N_NODES, dtype=bool)
    best = -np.sort(-scores * eligible)[:, :4]
    np.testing.assert_allclose(model.recommend(n=4)["score"], best.ravel(), rtol=1e-4)
    np.testing.assert_allclose(model.audience(None, 4, keep_seen=False)["score"], best.ravel(), rtol=1e-4)
    own = model.recommend("n04", 99, only_seen=True)
    assert len(own) == graph.pairs.user_degrees()[4]
    np.testing.assert_allclose(own["score"], model.predict("n04", own["item"]), rtol=1e-4)


def test_probabilities_add_up_to_about_the_edges(model, graph):
    chances = all_scores(model, probability=True)
    assert not chances.diagonal().any()
    assert (chances <= 1 - np.exp(-all_scores(model)) + 1e-6).all()  # by Jensen's inequality
    assert chances.sum() == pytest.approx(graph.n_pairs, rel=0.15)


def test_a_new_node_joins_the_community_of_its_neighbours(model):
    listed = model.recommend_for(["n01", "n03", "n05", "n07"], 5)["item"]
    assert all(int(node[1:]) % 2 == 1 for node in listed)


def test_a_seed_fixes_the_fit_whatever_the_threads_weights_and_order_of_rows(kind, model):
    frame = edge_frame().sample(frac=1, random_state=0).assign(weight=lambda rows: 1 + rows.index)
    graph = tallyrec.Interactions.from_edges(frame.rename(columns={"source": "to", "target": "from"}))
    assert same_table(make(kind, n_threads=3).fit(graph).recommend(), model.recommend())
    assert not same_table(make(kind, seed=1).fit(graph).recommend(), model.recommend())


def test_saving_and_pickling_keep_everything(model, tmp_path):
    model.save(tmp_path / "m.tally")
    for copy in (tallyrec.load(tmp_path / "m.tally"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is tallyrec.PowerLawGraph and copy.get_params() == model.get_params()
        assert same_table(copy.recommend(), model.recommend())
        assert same_table(copy.recommend_for(["n01"]), model.recommend_for(["n01"]))
        np.testing.assert_array_equal(all_scores(copy, probability=True), all_scores(model, probability=True))


def test_a_file_with_a_short_array_is_refused(model, tmp_path):
    model.save(path := tmp_path / "m.tally")
    content = archive.read_archive(path, "model")
    for name in ("weights", "variances", "rates", "draws"):
        short = {f"posterior.{name}": content.arrays[f"posterior.{name}"][:-1]}
        archive.write_archive(path, "model", State(content.header, content.arrays | short))
        with pytest.raises(ModelFileError, match="consistent"):
            tallyrec.load(path)


def test_resuming_after_any_step_equals_never_stopping(kind, graph, model, tmp_path, monkeypatch):
    copies = []
    save = Checkpoints.save

    def keep(self, *state):
        save(self, *state)
        copies.append(shutil.copy(self.path, tmp_path / f"{len(copies)}.checkpoint"))

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", keep)
        make(kind).fit(graph, checkpoint=tmp_path / "c", checkpoint_every=0)
    for path in copies[::8]:
        resumed = make(kind).fit(graph, checkpoint=path, resume=True)
        assert same_table(resumed.recommend(), model.recommend())
        np.testing.assert_array_equal(resumed.history["sigma"], model.history["sigma"])


def test_a_callback_can_end_the_fit(kind, graph):
    model = make(kind).fit(graph, callback=lambda record: True)
    assert len(model.history) == 1 and len(model.recommend("n00")) == 10


def test_only_the_sampler_has_a_posterior_and_a_fixed_sigma_stays(graph):
    model = make("graph", sigma=0.25).fit(graph)
    assert model.diagnostics["quantity"].tolist() == ["sigma", "alpha", "tau"]
    np.testing.assert_array_equal(model.posterior["sigma"], np.full((2, 10), 0.25))
    with pytest.raises(SettingsError, match="single mode"):
        _ = make("graph-em").fit(graph).posterior


def test_bad_data_settings_and_questions_get_clear_errors(kind, model, data):
    with pytest.raises(DataError, match="from_edges"):
        make(kind).fit(data)
    with pytest.raises(NotFittedError):
        make(kind).recommend("n00")
    with pytest.raises(UnknownIdError, match="stranger"):
        model.recommend("stranger")
    for bad in ({"sigma": 1.0}, {"method": "thinning"}, {"n_chains": 0}):
        with pytest.raises(SettingsError, match=next(iter(bad))):
            make(kind, **bad)
    with pytest.raises(SettingsError, match="half-life"):
        make(kind, half_life=3)


def test_a_node_without_edges_scores_least(kind):
    frame = pd.concat([edge_frame(), pd.DataFrame({"source": ["n00"], "target": ["zed"]})])
    whole = tallyrec.Interactions.from_edges(frame)
    pairs = whole.pairs.where(np.maximum(whole.pairs.pair_users(), whole.pairs.indices) < N_NODES)
    model = make(kind).fit(tallyrec.Interactions(whole.users, whole.items, pairs, is_graph=True))
    totals = all_scores(model).sum(axis=1)
    assert 0 < totals[-1] < totals[:-1].min()


@settings(max_examples=10)
@given(edges=st.sets(st.sampled_from(list(combinations(range(7), 2))), min_size=1))
def test_any_small_graph_gives_finite_lists_of_all_the_missing_edges(kind, edges):
    graph = tallyrec.Interactions.from_edges(pd.DataFrame(sorted(edges)))
    model = make(kind, n_threads=1).fit(graph)
    lists = model.recommend(n=99)
    assert np.isfinite(model.item_factors).all() and np.isfinite(lists["score"]).all()
    assert len(lists) == graph.n_users * (graph.n_users - 1) - graph.n_pairs


def test_the_report_has_the_traces_and_counts_edges(graph, tmp_path):
    tallyrec.write_report(make("graph").fit(graph), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Traces of the hyperparameters" in page
    assert f"<b>{graph.n_pairs // 2}</b>edges" in page


def test_the_server_gives_the_lists_of_the_library(graph, tmp_path):
    model = make("graph").fit(graph)
    model.save(tmp_path / "m.tally")
    with Service(tmp_path / "m.tally", None, None, "").app() as app:
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
        answer = asyncio.run(client.post("/recommend", json={"user": "n04", "n": 99, "keep_seen": True}))
    listed = [row["item"] for row in answer.json()["items"]]
    assert listed == model.recommend("n04", 99, keep_seen=True)["item"].tolist()
    assert len(listed) == N_NODES - 1
