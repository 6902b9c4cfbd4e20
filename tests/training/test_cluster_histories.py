"""What a cluster's client fetches goes through files, and work on the whole data runs on the workers."""

import logging
import mmap
import os
import pickle

import numpy as np
import pandas as pd
import psutil
import pytest
from support.models import make
from support.samples import same_table, tastes

import tallyrec
from tallyrec.errors import ModelFileError, SettingsError
from tallyrec.models.auto import jobs as auto_jobs
from tallyrec.models.auto import trainer as auto_trainer
from tallyrec.models.auto.occasions import Occasions
from tallyrec.models.ensemble import blending, chain
from tallyrec.models.links import ItemLinks
from tallyrec.storage import archive, spool
from tallyrec.training.cluster import connecting, loading, transfers

QUICK = {
    "fasthnbf": {"warm_sweeps": 2, "max_epochs": 4},
    "ensemble": {"n_sweeps": 4},
    "auto": {"horizon": 10, "taste": {"model": "ensemble", "n_chains": 2, "n_sweeps": 4}},
}


@pytest.fixture(scope="module")
def client():
    with connecting.local_cluster(2, n_threads=2) as client:
        yield client


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """Shuffled, timed rows in files that share users and pairs."""
    counts, rng = tastes(500, 120), np.random.default_rng(0)
    users, items = np.nonzero(counts)
    log = pd.DataFrame({"user": [f"u{u}" for u in users], "item": items * 7, "plays": counts[users, items]})
    log = pd.concat([log, log[::5]]).sample(frac=1, random_state=0)
    log["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=len(log)), "D")
    folder = tmp_path_factory.mktemp("logs")
    for number in range(3):
        log[number::3].to_parquet(folder / f"{number}.parquet", index=False)
    return tallyrec.scan(folder)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """The client treats this data as it does large data."""
    monkeypatch.setattr(spool, "_MAX_BYTES_IN_MEMORY", 2**10)
    monkeypatch.setattr(spool, "PIECE_BYTES", 2**12)
    monkeypatch.setattr(transfers, "PIECE_BYTES", 100_003)
    monkeypatch.setattr(loading, "_SUMMARIES_A_MERGE", 2)


def quick(kind, **settings):
    return make(kind, **QUICK[kind] | settings)


def is_mapped(array):
    return isinstance(spool._mapping_of(array), mmap.mmap)


def assert_same_file(found, expected, folder):
    """All but the times taken. The data is equal to the bit, and the fit up to rounding.

    The workers regroup the events by user. Each user's stay in the order in which they were read.
    """
    contents = []
    for model in (found, expected):
        model.save(folder / "m.tally")
        contents.append(archive.read_archive(folder / "m.tally", "model"))
    ours, theirs = contents
    if "events.times" in theirs.arrays:
        for arrays in (ours.arrays, theirs.arrays):
            order = np.argsort(arrays["events.users"], kind="stable")
            for name in [name for name in arrays if name.startswith("events.") and ".ids." not in name]:
                arrays[name] = arrays[name][order]
    assert ours.arrays.keys() == theirs.arrays.keys()
    for name in ours.header.keys() - {"fit_time", "posterior"}:
        assert ours.header[name] == theirs.header[name]
    for name in ours.arrays.keys() - {"history.seconds"}:
        rounding = 1e-3 if name.startswith(("posterior", "history")) else 0
        np.testing.assert_allclose(
            ours.arrays[name], theirs.arrays[name], rounding, err_msg=name, strict=True
        )


def forbid_heavy_work(monkeypatch):
    """In this process only."""

    def refuse(*arguments, **keywords):
        pytest.fail("done by the client")

    for owner, name in [
        (tallyrec.Scan, "read"),
        (chain.Sampler, "sweep"),
        (blending, "validation_mask"),
        (blending, "best_blend"),
        (ItemLinks, "fit"),
        (Occasions, "of"),
        (auto_jobs, "learn"),
    ]:
        monkeypatch.setattr(owner, name, refuse)


@pytest.mark.parametrize("kind", QUICK)
def test_workers_write_one_machines_file(kind, client, scan, tmp_path, monkeypatch):
    expected = quick(kind).fit(scan)
    with monkeypatch.context() as patch:
        forbid_heavy_work(patch)
        model = quick(kind).fit(scan, client=client)
    data = model._fitted.data
    assert is_mapped(data.pairs.indices) and is_mapped(data.pairs.values)
    assert_same_file(model, expected, tmp_path)
    if kind != "fasthnbf":
        holder = model._scorer.snapshot if kind == "auto" else model._scorer
        assert np.shares_memory(holder.pairs.indices, data.pairs.indices)
        assert same_table(model.recommend(), expected.recommend())


def test_autopf_takes_a_variational_taste_and_repeats_the_workers_notices(client, scan, tmp_path, caplog):
    settings = {"taste": {"model": "fasthnbf", "warm_sweeps": 2, "max_epochs": 3}, "half_life": 30}
    with caplog.at_level(logging.INFO, "tallyrec"):
        model = quick("auto", **settings).fit(scan, client=client)
    assert caplog.text.count("The horizon is 10 days") == 1
    expected = quick("auto", **settings).fit(scan)
    np.testing.assert_allclose(model.recommend()["score"], expected.recommend()["score"], rtol=1e-2)
    with pytest.raises(SettingsError, match="PowerLawMF runs on one machine"):
        quick("auto", taste="powerlaw").fit(scan, client=client)


@pytest.mark.parametrize("kind", ["fasthnbf", "auto"])
def test_a_checkpoint_passes_through_the_spool(kind, client, scan, tmp_path):
    def stop(record):
        if 2 in (record.get("epoch"), record.get("chain")):
            raise KeyboardInterrupt

    how = {"checkpoint": tmp_path / "c", "client": client}
    with pytest.raises(KeyboardInterrupt):
        quick(kind).fit(scan, callback=stop, **how)
    rest = []
    model = quick(kind).fit(scan, resume=True, callback=rest.append, **how)
    assert len(rest) == len(model.history) - 2
    assert [path.name for path in tmp_path.iterdir()] == ["c"]
    assert_same_file(model, quick(kind).fit(scan), tmp_path)


def test_a_damaged_checkpoint_is_refused_on_a_cluster(client, scan, tmp_path):
    quick("fasthnbf").fit(scan, checkpoint=tmp_path / "c", checkpoint_every=0)
    (tmp_path / "c").write_bytes((tmp_path / "c").read_bytes()[:-1])
    with pytest.raises(ModelFileError, match="damaged"):
        quick("fasthnbf").fit(scan, checkpoint=tmp_path / "c", resume=True, client=client)


def test_a_killed_worker_costs_no_result_and_the_model_outlives_the_cluster(
    client, scan, tmp_path, monkeypatch
):
    """The worker dies in AutoPF's second taste fit, when two back ends are open. This closes the cluster."""
    begin_past, killed = auto_trainer.AutoTrainer._begin_past, []

    def begin_and_kill_once(trainer):
        begin_past(trainer)
        if not killed:
            killed.append(min(client.run(os.getpid).items())[1])
            psutil.Process(killed[0]).kill()

    expected = quick("auto").fit(scan)
    monkeypatch.setattr(auto_trainer.AutoTrainer, "_begin_past", begin_and_kill_once)
    model = quick("auto").fit(scan, client=client, checkpoint=tmp_path / "c", checkpoint_every=0)
    assert killed
    client.cluster.close()
    assert_same_file(model, expected, tmp_path)
    assert same_table(pickle.loads(pickle.dumps(model)).recommend(), expected.recommend())
    assert "u0" not in model.without_users("u0").user_ids
