"""The store: shared, durable, versioned, and not for ever."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support.orders import kit_model, later
from support.processes import wait_until

import tallyrec
from tallyrec import Live
from tallyrec.live import store as stores
from tallyrec.query.fitted import fitted

FIXTURE = Path(__file__).parents[1] / "fixtures" / "store-1"


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    return (
        request.getfixturevalue("postgres_url")
        if request.param == "postgresql"
        else f"sqlite:///{tmp_path}/s.db"
    )


def test_writers_share_a_store_and_no_reader_skips_an_event(address):
    def write(number):
        with Live(None, address, against="popular") as live:
            return sum(
                live.add({"user": "ana", "item": item, "id": item}) for item in range(number, 90 + number)
            )

    with ThreadPoolExecutor(3) as pool, Live(None, address, against="popular") as reader:
        written = pool.map(write, (0, 5, 10))
        wait_until(lambda: len(reader.recommend("ana", n=999, keep_seen=True, cold_start=True)) == 100)
        assert sum(written) == 100
        assert reader.remove_users("ana") == 1
        reader.recommend_next("bo")
        reader.refit()
        assert reader.monitor().n_events == 100
        assert sum(arm.users for arm in reader.monitor().experiment.arms) == 1


def test_lists_go_on_while_postgresql_is_away(postgres_server, postgres_url):
    with Live(kit_model(), postgres_url) as live:
        live.add(later("ana", [8]))
        postgres_server.stop()
        try:
            with pytest.raises(tallyrec.TallyrecError, match="Cannot write") as caught:
                live.add(later("ana", [9]))
            assert "w0rd" not in str(caught.value)
            time.sleep(0.25)
            assert live.recommend("ana", only_seen=True)["item"].tolist() == [8]
        finally:
            postgres_server.start()
        assert live.add(later("ana", [8, 9])) == 1
        assert live.monitor().days[["lists", "hits"]][0] == {"lists": 1, "hits": 0}


def test_old_entries_go_only_once_a_model_holds_them(tmp_path, monkeypatch):
    def n_stored():
        with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
            return connection.execute("SELECT count(*) FROM tallyrec_events").fetchone()[0]

    with Live(kit_model(), tmp_path / "s.db") as live:
        live.add(later("ana", [8, 9]))
        live.refit()
        assert n_stored() == 2
        monkeypatch.setattr(stores, "KEPT_DAYS", -1)
        with Live(None, tmp_path / "s.db") as young:
            assert young.refit() is None
        assert n_stored() == 2
        live.refit()
        assert n_stored() == 0
        assert set(live.recommend("ana", only_seen=True)["item"]) == {8, 9}


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    (tmp_path / "log.csv").write_text("user,item\n")
    with pytest.raises(tallyrec.SettingsError, match="neither"):
        Live(None, tmp_path / "log.csv")
    tallyrec.write_table(tallyrec.Table({"a": [1]}), tmp_path / "shop.db", "t")
    before = (tmp_path / "shop.db").read_bytes()
    for name in ("shop.db", "log.csv", "absent.db"):
        with pytest.raises(tallyrec.TallyrecError, match="no live store"):
            tallyrec.monitor(tmp_path / name)
    assert (tmp_path / "shop.db").read_bytes() == before
    assert sorted(file.name for file in tmp_path.iterdir()) == ["log.csv", "shop.db"]


def test_a_store_of_version_1_opens_whole(tmp_path):
    """Its model holds the first of ana's three events. The user bo has been removed."""
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    assert tallyrec.monitor(tmp_path / "shop.tally", days=35).experiment.arms[0].name == "model"
    with Live(
        tallyrec.load(tmp_path / "shop.tally"), tmp_path / "shop.tally.live.db", against="popular"
    ) as live:
        assert (
            live.add([{"user": "ana", "item": "pot", "id": "2"}, {"user": "bo", "item": "tea", "time": 9}])
            == 0
        )
        assert live.add({"user": "bo", "item": "pot", "id": "3"}) == 0
        assert live.add({"user": "ana", "item": "mill", "time": "2025-01-03", "basket": "b", "count": 2}) == 0
        assert live.recommend_next(visit=[], where={"stock": 3})["item"].tolist() == ["cups"]
        assert sum(arm.users for arm in live.monitor().experiment.arms) == 1
        model = live.refit()
    assert "bo" not in model.user_ids
    assert fitted(model).data.to_scipy().sum() == 2 + 4


def test_a_store_of_a_later_version_is_refused(tmp_path):
    Live(None, tmp_path / "s.db").close()
    with closing(sqlite3.connect(tmp_path / "s.db")) as connection, connection:
        connection.execute("UPDATE tallyrec_head SET version = 99")
    with pytest.raises(tallyrec.TallyrecError, match="newer release"):
        Live(None, tmp_path / "s.db")
