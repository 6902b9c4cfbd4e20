"""Real worker processes on loopback."""

import os
import socket
import subprocess

import numpy as np
import pandas as pd
import psutil
import pytest
from support.models import make
from support.processes import COMMAND
from support.samples import same_table, tastes

import tallyrec
from tallyrec.errors import DataError, SettingsError
from tallyrec.training.cluster import connecting, workers
from tallyrec.training.cluster.backend import ClusterBackend


@pytest.fixture(scope="module")
def client():
    with connecting.local_cluster(2, n_threads=2) as client:
        yield client


@pytest.fixture(scope="module")
def log():
    """Shuffled rows in which some pairs recur, so that files share users and pairs."""
    counts, rng = tastes(500, 120), np.random.default_rng(0)
    users, items = np.nonzero(counts)
    frame = pd.DataFrame({"user": [f"u{u}" for u in users], "item": items * 7, "plays": counts[users, items]})
    frame = pd.concat([frame, frame[::5]]).sample(frac=1, random_state=0)
    return frame.assign(
        time=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=len(frame)), "D")
    )


@pytest.fixture(scope="module")
def folder(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    for number, rows in enumerate((log[:100], log[100:9000], log[9000:], log[:0])):
        rows.to_parquet(folder / f"{number}.parquet", index=False, row_group_size=2000)
    return folder


def quick(kind="fasthnbf", **settings):
    return make(kind, **{"warm_sweeps": 4, "max_epochs": 10} | settings)


def assert_close(found, expected):
    np.testing.assert_array_equal(found.user_ids, expected.user_ids)
    np.testing.assert_array_equal(found.item_ids, expected.item_ids)
    np.testing.assert_allclose(found.item_factors, expected.item_factors, rtol=1e-3)
    np.testing.assert_allclose(found.user_factors, expected.user_factors, rtol=1e-3)
    np.testing.assert_allclose(found.history["validation"], expected.history["validation"], rtol=1e-2)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("fasthnbf", {}), ("fasthnbf-zeros", {"half_life": 30}), ("hpf", {"warm_sweeps": 0}), ("hnbf", {})],
)
def test_workers_give_one_machines_model(kind, settings, client, folder, tmp_path):
    scan = tallyrec.scan(folder / "*.parquet", names={0: "First"})
    quick(kind, **settings).fit(scan, client=client).save(tmp_path / "m.tally")
    model, alone = tallyrec.load(tmp_path / "m.tally"), quick(kind, **settings).fit(scan)
    assert_close(model, alone)
    assert np.isfinite(model.history["validation"]).any()
    assert set(model.recommend("u0", 200)["item"]) == set(alone.recommend("u0", 200)["item"])
    assert "First" in model.recommend("u1", 200)["name"]


@pytest.mark.parametrize("kind", ["hpf", "ensemble"])
def test_workers_read_a_scan_that_has_item_features(kind, client, folder, monkeypatch):
    items = {"item": ["fresh", *range(0, 840, 7)], "aisle": [f"a{number % 3}" for number in range(121)]}
    scan = tallyrec.scan(folder / "*.parquet")
    alone = make(kind).fit(scan, item_features=items)
    monkeypatch.setattr(tallyrec.Scan, "read", lambda _: pytest.fail("read by the client"))
    model = make(kind).fit(scan, item_features=items, client=client)
    assert ("fresh" in model.item_ids) == (kind == "ensemble")
    assert model.item_ids.tolist() == alone.item_ids.tolist()
    data, expected = model._fitted.data, alone._fitted.data
    assert (data.to_scipy() != expected.to_scipy()).nnz == 0
    np.testing.assert_array_equal(data.item_table.feature_rows, expected.item_table.feature_rows)


def test_pairs_stay_spread_until_the_fit_ends_and_are_then_let_go(client, folder, monkeypatch):
    shares, gathered, gather = [], [], ClusterBackend.gather
    monkeypatch.setattr(ClusterBackend, "gather", lambda backend: gathered.append(True) or gather(backend))

    def pairs_held():
        from tallyrec.training.cluster import worker_state

        return sum(one.pairs.n_pairs for one in worker_state._states.values())

    def look(record):
        assert not gathered
        shares.append(list(client.run(pairs_held).values()))

    quick(max_epochs=2).fit(tallyrec.scan(folder), client=client, callback=look)
    n_pairs = tallyrec.read(folder).n_pairs
    assert sum(shares[-1]) == n_pairs and max(shares[-1]) < 0.55 * n_pairs
    assert not any(client.run(pairs_held).values())


def test_a_frame_a_text_file_and_a_lone_user_also_fit(client, log, tmp_path):
    assert_close(quick().fit(log, client=client), quick().fit(log))
    for rows in (log, log[log["user"] == "u3"]):
        rows.to_csv(tmp_path / "log.csv", index=False, sep=";")
        scan = tallyrec.scan(tmp_path / "log.csv")
        assert_close(quick().fit(scan, client=client), quick().fit(scan))


def test_workers_weigh_event_types(client, log, tmp_path):
    typed = log.assign(action=np.resize(["view", "purchase", "search"], len(log)))
    typed.to_parquet(tmp_path / "log.parquet")
    weights = {"view": 1, "purchase": 5, "search": 0}
    model = quick().fit(tallyrec.scan(tmp_path / "log.parquet", weights=weights), client=client)
    by_hand = log.assign(plays=log["plays"] * typed["action"].map(weights).to_numpy())
    assert_close(model, quick().fit(by_hand))
    with pytest.raises(DataError, match="no weight for the event type 'like'"):
        model.updated(typed[:1].assign(action="like"))


def test_chains_and_rankings_spread_without_changing_a_bit(client, folder):
    model = make("ensemble").fit(tallyrec.scan(folder), client=client)
    expected = make("ensemble").fit(tallyrec.read(folder)).recommend(deny=[0])
    assert same_table(model.recommend(deny=[0]), expected)
    assert same_table(model.recommend(deny=[0], client=client), expected)
    assert same_table(model.recommend(only_seen=True, client=client), model.recommend(only_seen=True))
    own = {user: [item] for user, item in zip(expected["user"][::30], expected["item"][::30], strict=True)}
    rules = {"deny": own, "boost": {7: 5}, "at_most": {"aisle": 2}, "where": {"aisle": ["a0", "a1"]}}
    model = model.updated(item_features={item: {"aisle": f"a{item % 3}"} for item in range(0, 840, 7)})
    assert same_table(model.recommend(client=client, **rules), model.recommend(**rules))
    assert len(model.recommend(["nobody"], cold_start=True, client=client)) == 10


def test_workers_read_a_folders_dates_in_one_order(client, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,date\nana,x,13/01/2024\n")
    (tmp_path / "b.csv").write_text("user,item,date\nbo,y,02/03/2024\n")
    model = quick(half_life=30).fit(tallyrec.scan(tmp_path), client=client)
    assert_close(model, quick(half_life=30).fit(tallyrec.read(tmp_path, date_order="dmy")))


def test_faults_found_on_a_worker_are_the_usual_errors(client, log, tmp_path):
    bad = log.reset_index(drop=True)
    bad.loc[9999, "plays"] = None
    bad.to_parquet(tmp_path / "bad.parquet")
    with pytest.raises(DataError, match=r"bad\.parquet, row 10000.*missing"):
        quick().fit(tallyrec.scan(tmp_path), client=client)
    scan = tallyrec.scan(tmp_path, drop_invalid=True)
    assert_close(quick().fit(scan, client=client), quick().fit(scan))
    with pytest.raises(DataError, match="no file"):
        quick().fit(tallyrec.scan(tmp_path / "absent-*.parquet"), client=client)
    with pytest.raises(SettingsError, match="one machine"):
        make("powerlaw").fit(log, client=client)
    with pytest.raises(SettingsError, match="Dask distributed Client"):
        quick().fit(log, client="tcp://127.0.0.1:8786")


def test_a_checkpoint_moves_between_one_machine_and_a_cluster(client, folder, tmp_path):
    def stop(record):
        if record["epoch"] in (3, 6):
            raise KeyboardInterrupt

    how = {"checkpoint": tmp_path / "c", "resume": True, "callback": stop}
    for place in (None, client):
        with pytest.raises(KeyboardInterrupt):
            quick().fit(tallyrec.scan(folder), client=place, **how)
    assert_close(quick().fit(tallyrec.scan(folder), **how), quick().fit(tallyrec.scan(folder)))


def test_an_interrupt_does_not_offer_the_temporary_checkpoint(client, log, caplog):
    def stop(_):
        raise KeyboardInterrupt

    with caplog.at_level("INFO", "tallyrec"), pytest.raises(KeyboardInterrupt):
        quick().fit(log, client=client, callback=stop)
    assert "checkpoint" not in caplog.text


def test_the_command_uses_a_scheduler_or_starts_its_own_workers(client, folder, tmp_path):
    def run(*arguments):
        done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
        return done

    fit = [
        "fit",
        folder,
        "--model",
        "fasthnbf",
        "--factors",
        "3",
        "--max-epochs",
        "3",
        "--set",
        "warm_sweeps=3",
    ]
    assert "merged" in run(*fit, "-o", "own.tally", "--workers", "2").stderr
    run(*fit, "-o", "given.tally", "--scheduler", client.scheduler.address)
    assert_close(tallyrec.load(tmp_path / "own.tally"), tallyrec.load(tmp_path / "given.tally"))
    lists = run("recommend", "own.tally", "--all", "--scheduler", client.scheduler.address).stdout
    assert lists == run("recommend", "own.tally", "--all").stdout


def test_a_local_cluster_listens_on_loopback_alone(client):
    processes = map(psutil.Process, [os.getpid(), *client.run(os.getpid).values()])
    listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert set(listening) == {"127.0.0.1"}


def test_a_killed_worker_costs_only_the_epochs_since_the_checkpoint(client, folder, monkeypatch, caplog):
    from tallyrec.training.checkpoints import Checkpoints

    epochs = []

    def kill_once(record):
        epochs.append(record["epoch"])
        if len(epochs) == 6:
            psutil.Process(min(client.run(os.getpid).values())).kill()

    monkeypatch.setattr(Checkpoints, "is_due", lambda self: len(epochs) == 3)
    model = quick().fit(tallyrec.scan(folder), client=client, callback=kill_once)
    assert epochs == [1, 2, 3, 4, 5, 6, 5, 6, 7, 8, 9, 10]
    assert "last checkpoint" in caplog.text
    assert_close(model, quick().fit(tallyrec.scan(folder)))


def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(connecting, "CONNECT_SECONDS", 1)
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{own.getsockname()[1]}" for own in (closed, silent)):
            with (
                pytest.raises(tallyrec.TallyrecError, match=f"Cannot reach a Dask scheduler at {address}"),
                connecting.connected(address),
            ):
                pass


def test_a_cluster_without_workers_or_that_closes_is_a_clear_error(log, monkeypatch):
    from distributed import Client, LocalCluster

    monkeypatch.setattr(workers, "WORKER_SECONDS", 1)
    with LocalCluster(n_workers=0, host="127.0.0.1", processes=True, dashboard_address=None) as cluster:
        client = Client(cluster, set_as_default=False)
        with client, pytest.raises(tallyrec.TallyrecError, match="No worker"):
            quick().fit(log, client=client)
        with pytest.raises(tallyrec.TallyrecError, match="Cannot reach"):
            quick().fit(log, client=client)
