"""An ensemble of the first release, whose neighbour model gives way to the links and user kNN."""

import json
import pickle
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from support.samples import same_table

import tallyrec
from tallyrec.models.ensemble.members import damped
from tallyrec.models.ensemble.scorer import EnsembleScorer
from tallyrec.models.links import ItemLinks
from tallyrec.storage import archive
from tallyrec.storage.arrays import State
from tallyrec.storage.migrations import format_7
from tallyrec.storage.migrations.format_3 import ensemble

FILE = Path(__file__).parents[2] / "fixtures" / "format-1" / "ensemble.tally"


@pytest.fixture(scope="module")
def migrated():
    return tallyrec.load(FILE)


def test_its_ids_histories_and_chains_stay_whole(migrated):
    saved = archive.read_archive(FILE, "model").arrays
    assert migrated.user_ids.tolist() == [f"u{user:02}" for user in range(15)]
    assert migrated.item_ids.tolist() == [f"i{item:02}" for item in range(12)]
    for name in ("indptr", "indices", "values"):
        np.testing.assert_array_equal(getattr(migrated._fitted.data.pairs, name), saved[f"pairs.{name}"])
    for number, chain in enumerate(migrated._scorer.shares):
        np.testing.assert_array_equal(chain.shares, saved[f"posterior.{number}.shares"])
    expected = json.loads(FILE.with_suffix(".json").read_text())
    assert migrated.recommend(expected["user"], 3)["name"].tolist() == expected["names"]


def test_its_links_are_fitted_once_and_then_saved(migrated, tmp_path, monkeypatch):
    assert len(migrated._scorer.links.rows.indices) > 0
    migrated.save(tmp_path / "m.tally")
    monkeypatch.setattr(ItemLinks, "fit", None)
    assert same_table(tallyrec.load(tmp_path / "m.tally").recommend(), migrated.recommend())


def test_its_pickle_opens_as_its_file_does(migrated):
    class Pickled:
        def __reduce__(self):
            return tallyrec._blank_model, ("EnsemblePF",), (migrated.get_params(), FILE.read_bytes())

    assert same_table(pickle.loads(pickle.dumps(Pickled())).recommend(), migrated.recommend())


def test_it_explains_and_updates(migrated):
    parts = migrated.explain("u01", "i10")["contribution"]
    assert parts.sum() == pytest.approx(migrated.predict("u01", "i10").item(), rel=1e-4)
    updated = migrated.updated(pd.DataFrame({"user": "new", "item": ["i01", "i07"]}))
    assert set(updated.recommend("new", 2)["item"].tolist()) == {"i04", "i10"}


def test_its_checkpoint_ends_with_links(migrated, tmp_path):
    checkpoint = shutil.copy(FILE.with_name("ensemble.chains.checkpoint"), tmp_path)
    resumed = tallyrec.EnsemblePF(**migrated.get_params())
    resumed.fit(migrated._fitted.data, checkpoint=checkpoint, resume=True)
    np.testing.assert_array_equal(resumed._scorer.links.rows.values, migrated._scorer.links.rows.values)
    assert resumed.recommend("u01", 2)["item"].tolist() == ["i10", "i04"]


def neighbour_model_scores(has, weights):
    """The first release's member: the items of all overlapping users, by their squared overlap."""
    overlaps, degrees = has @ has.T, has.sum(axis=1)
    similarity = ((weights / np.sqrt(np.maximum(has.sum(axis=0), 1))) @ has.T) ** 2 / np.maximum(degrees, 1)
    similarity *= overlaps < degrees
    similarity *= similarity >= 0.01 * similarity.max(axis=1, keepdims=True)
    return (
        similarity @ has / np.maximum((similarity * (degrees - overlaps)).sum(axis=1, keepdims=True), 1e-30)
    )


@pytest.mark.parametrize(("n_items", "n_taken"), [(200, 25), (1500, 8)])
def test_its_lists_are_no_worse(n_items, n_taken):
    """Users take items near two places on a circle. A fifth of the pairs is held out."""
    rng = np.random.default_rng(0)
    places = np.take_along_axis(rng.random((800, 2)), rng.integers(2, size=(800, n_taken)), axis=1)
    items = (n_items * places + rng.laplace(0, n_taken / 2, places.shape)).astype(int) % n_items
    has, held_out = np.zeros((2, 800, n_items))
    np.put_along_axis(has, items[:, n_taken // 5 :], 1, axis=1)
    np.put_along_axis(held_out, items[:, : n_taken // 5], 1, axis=1)
    model = tallyrec.EnsemblePF(n_chains=3, n_sweeps=30, neighbour_weight=0, popularity_penalty=0.2)
    chains = model.fit(csr_array(has))._scorer
    pairs = model._fitted.data.pairs

    def n_hits(scores):
        top = np.argsort(np.where(has > 0, np.inf, -scores), axis=1)[:, :10]
        return np.take_along_axis(held_out, top, axis=1).sum()

    neighbours = neighbour_model_scores(has, damped(pairs).to_scipy().toarray())
    before = chains.all_scores(pairs) + 0.3 * neighbours * (has.sum(axis=0) + 1) ** -0.2

    arrays = {name: array for name, array in chains.state().arrays.items() if name[0].isdigit()}
    arrays |= {"rungs": chains.state().arrays["sizes"], "penalty": np.array([0.2])}
    arrays |= {"weights": np.array([1 / 3, 1 / 3, 1 / 3, 0.3])}
    saved = State({"plan": asdict(chains.plan) | {"neighbour_weight": None}}, arrays)
    state = format_7._with_blends(ensemble.scorer({}, saved))
    after = EnsembleScorer.restore(state, model._fitted.data).all_scores(pairs)
    assert n_hits(after) >= n_hits(before) > n_hits(chains.all_scores(pairs))
