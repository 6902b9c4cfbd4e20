"""Every model takes a graph, keeps it a graph, and offers no node to itself."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support.graphs import edge_frame, edges_of
from support.models import GRAPH_MAKERS, MAKERS, make

import tallyrec
from tallyrec.compat.implicit import Recommender
from tallyrec.evaluation.rankers import ModelRanker, Popularity
from tallyrec.query.fitted import fitted
from tallyrec.query.rules import Seen
from tallyrec.query.scorer import UserBatch
from tallyrec.storage import model_file

N_NODES = 40
NODE = "n04"


@pytest.fixture(scope="module")
def graph():
    return tallyrec.Interactions.from_edges(edge_frame(timed=True))


@pytest.fixture(scope="module", params=[*MAKERS, *GRAPH_MAKERS])
def model(request, graph):
    return make(request.param).fit(graph)


def others(graph, node=NODE):
    return sorted(set(graph.users.ids) - {node})


def test_lists_hold_every_node_but_their_own(model, graph):
    everyone = graph.users.ids.tolist()
    history = pd.DataFrame({"user": NODE, "item": ["n06", NODE]})
    whole = {"n": N_NODES, "keep_seen": True}
    tables = [
        model.recommend(NODE, **whole),
        model.recommend(NODE, **whole, allow=everyone, boost={NODE: 9.0}),
        model.recommend(NODE, **whole, deny={"n01": ["n03"]}),
        model.recommend(NODE, **whole, visit=["n01", NODE]),
        model.recommend(candidates={NODE: everyone}, **whole),
        model.recommend_for(history, **whole),
        model.recommend_for(history.assign(item="unknown"), **whole),
    ]
    for table in tables:
        assert sorted(table["item"]) == others(graph)
    assert sorted(model.audience(NODE, **whole)["user"]) == others(graph)
    assert NODE not in model.recommend(NODE, only_seen=True, visit=[NODE])["item"]
    assert NODE not in model.similar_items(NODE, N_NODES)["item"]
    assert NODE not in model.similar_users(NODE, N_NODES)["user"]
    assert len(model.recommend("stranger", N_NODES, cold_start=True)) == N_NODES
    assert len(model.recommend_for(["n06"], **whole)) == N_NODES


def test_new_links_stay_in_the_community(model, graph):
    table = model.recommend(n=3)
    links = [(int(a[1:]), int(b[1:])) for a, b in zip(table["user"], table["item"], strict=True)]
    assert all(a != b for a, b in links)
    assert np.mean([a % 2 == b % 2 for a, b in links]) > 0.8


def test_lists_by_index_skip_their_own_node(model, graph):
    nodes = np.arange(N_NODES)
    lists = [
        ranker.rank(UserBatch(graph.pairs, nodes), N_NODES, seen).items
        for ranker in (ModelRanker(fitted(model)), Popularity(graph))
        for seen in (Seen.EXCLUDE, Seen.KEEP)
    ]
    for options in ({}, {"items": nodes}, {"recalculate_user": True}, {"filter_already_liked_items": False}):
        lists.append(Recommender(model).recommend(nodes, graph.to_scipy(), N_NODES, **options)[0])
    for items in lists:
        assert (items[:, 0] >= 0).all() and not (items == nodes[:, None]).any()


def test_an_explanation_adds_up(model):
    parts = model.explain(NODE, "n08")["contribution"]
    assert parts.sum() == pytest.approx(model.predict(NODE, "n08")[0], rel=1e-2, abs=1e-5)


def test_a_saved_model_is_still_of_a_graph(model, tmp_path):
    model.save(tmp_path / "graph.tally")
    assert b'"format": 7' in (tmp_path / "graph.tally").read_bytes().replace(b'\\"', b'"')
    for copy in (tallyrec.load(tmp_path / "graph.tally"), pickle.loads(pickle.dumps(model))):
        assert edges_of(fitted(copy).data) == edges_of(fitted(model).data)
        assert (
            copy.recommend(keep_seen=True)["item"].tolist()
            == model.recommend(keep_seen=True)["item"].tolist()
        )


def test_an_update_takes_edges_listed_once_and_new_nodes(model, graph):
    frame = pd.DataFrame(
        {"source": ["n01", "zed", "zed"], "target": [NODE, NODE, "zed"], "date": "2024-02-11"}
    )
    updated = model.updated(frame)
    assert edges_of(fitted(updated).data) == edges_of(graph) | {("n01", NODE): 1, (NODE, "zed"): 1}
    assert sorted(updated.recommend("zed", 99, keep_seen=True)["item"]) == graph.users.ids.tolist()


def test_a_forgotten_node_is_nobodys_neighbour(model, graph):
    smaller = model.without_users(NODE)
    assert edges_of(fitted(smaller).data) == {ends: 1 for ends in edges_of(graph) if NODE not in ends}
    assert smaller.item_ids.tolist() == others(graph)


def test_item_features_filter_and_add_no_node(model, graph):
    ids = [*graph.users.ids, "zed"]
    featured = model.updated(
        item_features=pd.DataFrame({"item": ids, "city": ["rome", "oslo"] * 20 + ["rome"]})
    )
    assert edges_of(fitted(featured).data) == edges_of(graph)
    listed = featured.recommend(NODE, N_NODES, keep_seen=True, where={"city": "rome"})["item"]
    assert sorted(listed) == [node for node in ids[:-1:2] if node != NODE]


def test_a_file_that_claims_a_graph_is_checked(graph, tmp_path):
    saved = make("hpf").fit(graph)._as_saved()
    one_way = graph.pairs.where(graph.pairs.pair_users() < graph.pairs.indices)
    data = tallyrec.Interactions(graph.users, graph.items, one_way, is_graph=True)
    model_file.write(tmp_path / "bad.tally", saved._replace(data=data))
    with pytest.raises(tallyrec.ModelFileError, match="graph"):
        tallyrec.load(tmp_path / "bad.tally")


@pytest.mark.parametrize("family", ["fasthnbf", "ensemble"])
def test_a_checkpoint_of_a_graph_resumes_only_for_the_graph(family, graph, tmp_path):
    path = tmp_path / "fit.checkpoint"

    def interrupt(record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        make(family).fit(graph, checkpoint=path, checkpoint_every=0, callback=interrupt)
    with pytest.raises(tallyrec.ModelFileError, match="other data"):
        log = tallyrec.Interactions(graph.users, graph.items, graph.pairs)
        make(family).fit(log, checkpoint=path, resume=True)
    resumed = make(family).fit(graph, checkpoint=path, resume=True)
    assert resumed.recommend()["item"].tolist() == make(family).fit(graph).recommend()["item"].tolist()


def test_a_model_of_a_log_refuses_a_graph(graph, data):
    with pytest.raises(tallyrec.DataError, match="not fitted on one"):
        make("hpf").fit(data).updated(graph)


def test_test_edges_listed_once_count_for_both_ends(graph):
    train, test = tallyrec.split(graph)
    model = make("hpf").fit(train)
    once = pd.DataFrame(list(edges_of(test)), columns=["source", "target"])
    assert tallyrec.evaluate(model, once) == tallyrec.evaluate(model, test)


def test_held_out_nodes_are_folded_in(graph):
    train, test = tallyrec.split(graph, by="user")
    scores = tallyrec.evaluate(make("ensemble").fit(train), test)
    assert scores["judged_users"] == N_NODES - train.n_users
    assert scores["recall@10"] > 0.3


def test_the_ensemble_offers_the_friends_of_friends():
    """Without self-links, a fit to an even ring would only ever join odd nodes to even ones."""
    ring = tallyrec.Interactions.from_edges(pd.DataFrame({"a": range(30), "b": np.roll(range(30), 1)}))
    table = make("ensemble").fit(ring).recommend(n=2)
    distances = np.abs(table["user"] - table["item"])
    assert np.mean(np.minimum(distances, 30 - distances) == 2) > 0.8
