"""`Live`: what is added shows in every query, once."""

import numpy as np
import pandas as pd
import pytest
from support.funnel import cut, fitted_to_past, funnel
from support.orders import STAPLES, START, kit, kit_model, kit_orders, later, quick_auto
from support.samples import same_table

import tallyrec
from tallyrec import DataError, Live
from tallyrec.data.splits import holds
from tallyrec.live import refit
from tallyrec.query.fitted import fitted


def items(table):
    return table["item"].tolist()


def n_events(model):
    return len(fitted(model).data.events)


@pytest.fixture
def live():
    return Live(kit_model())


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.recommend([1, 2]),
        lambda model: model.recommend(3, only_seen=True),
        lambda model: model.recommend_next(4, visit=[8]),
        lambda model: model.recommend_for([8, 9]),
        lambda model: model.together(8),
        lambda model: model.trending(),
        lambda model: model.audience(8, n=5),
        lambda model: model.similar_items(8),
        lambda model: model.explain(1, 8),
    ],
)
def test_without_events_it_answers_as_its_model(live, ask):
    assert live.add([]) == live.add(kit_orders()[:0]) == 0
    assert same_table(tallyrec.Table(dict(ask(live))), ask(kit_model()))


def test_an_event_joins_its_users_history_and_visit(live):
    first = items(live.recommend(1, n=1))
    live.add(later(1, first) + later("ana", kit(7)[:2]))
    assert first[0] not in items(live.recommend(1, n=100))
    assert first[0] in items(live.recommend(1, n=100, only_seen=True))
    assert set(items(live.recommend_next("ana", n=2))) == set(kit(7)[2:])
    assert set(kit(7)[2:]) <= set(items(live.recommend("ana", n=4)))
    assert live.explain("ana", kit(7)[2])["contribution"].sum() == pytest.approx(
        live.predict(["ana"], [kit(7)[2]])[0], rel=1e-3
    )


def test_an_item_that_the_fit_never_saw_rises_with_its_traffic(live):
    for user in range(1, 80):
        live.add(later(user, [8], user) + later(user, [5000], user + 0.5))
    assert 5000 in items(live.trending(hours=2, n=2))
    assert items(live.together(5000, n=1)) == [8]
    assert 5000 in items(live.recommend_next(visit=[8], n=2))
    assert 5000 in items(live.recommend(100, n=3))
    assert not set(live.audience(5000, n=20)["user"].tolist()) & set(range(1, 80))


def test_the_order_of_arrival_does_not_matter():
    events = [event for user in range(1, 30) for event in later(user, kit(user % 5)[:2], 7 * user)]
    in_order, reversed_ = Live(kit_model()), Live(kit_model())
    in_order.add(events)
    for event in reversed(events):
        reversed_.add(event)
    assert reversed_.recommend([1, 9])["score"] == pytest.approx(
        in_order.recommend([1, 9])["score"], rel=1e-4
    )


def test_a_retry_adds_nothing(live):
    twice = later(1, [8, 8])
    assert [live.add(twice), live.add(twice), live.add(pd.DataFrame(twice))] == [2, 0, 0]
    assert [live.add({"user": 1, "item": 8, "id": id_}) for id_ in (1, "1", 2)] == [1, 0, 1]
    assert [live.add({"user": 1, "item": 8}) for _ in range(2)] == [1, 1]


def test_events_that_the_models_log_has_count_once(live):
    live.add(kit_orders()[-200:])
    assert same_table(tallyrec.Table(dict(live.trending())), kit_model().trending())
    assert n_events(live.refit()) == n_events(kit_model())


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"user": 1}, "no item"),
        ({"user": 1, "item": 2, "time": "soon"}, "time"),
        ({"user": 1, "item": 2, "count": "many"}, "count"),
        ({"user": 1, "item": 2, "colour": 1}, "'colour'"),
        ({"user": "a\0b", "item": 2}, "NUL"),
        ({"user": 1, "item": "x" * 501}, "limit"),
        ({"user": 1, "item": "undefined"}, "no item"),
        ({"user": 1, "item": 2, "rating": 1}, "fitted to ratings"),
        ({"user": 1, "item": 2, "time": "03/02/24"}, "time"),
        ("tea", "no record"),
    ],
)
def test_a_bad_batch_is_refused_whole(live, bad, cause):
    with pytest.raises(tallyrec.TallyrecError, match=f"Event 2: .*{cause}"):
        live.add([{"user": 1, "item": 2}, bad])
    assert live.monitor().n_events == 0


def test_a_time_in_the_future_does_not_move_the_clock(live):
    live.add([*later(1, [8]), {"user": 2, "item": 9, "time": "2090-01-01"}])
    assert {8, 9} <= set(items(live.trending(days=1, n=100)))
    assert fitted(live.refit()).data.events.times.max() < (START + pd.Timedelta(days=91)).timestamp()


def test_a_return_takes_its_purchase_back(live):
    (item,) = items(live.recommend(1, n=1))
    live.add(later(1, [item]) + later(1, [item], 5, count=-1))
    assert item not in items(live.recommend(1, n=100, only_seen=True))
    assert n_events(live.refit()) == n_events(kit_model())


@pytest.mark.parametrize("make", [quick_auto, lambda: tallyrec.HPF(2, max_epochs=2)])
def test_a_return_reaches_into_the_models_log(make):
    live = Live(make().fit(pd.concat([kit_orders(200), pd.DataFrame(later(777, [8, 9, 9], -60))])))
    live.add(later(777, [8, 9], count=-1))
    assert (
        items(live.recommend(777, only_seen=True))
        == items(live.refit().recommend(777, only_seen=True))
        == [9]
    )


@pytest.mark.parametrize("exported", ["2024-03-31 14:31:07", "2024-03-31"])
def test_a_later_export_may_time_an_event_less_exactly(tmp_path, exported):
    with Live(kit_model(), tmp_path / "s.db") as live:
        live.add({"user": 777, "item": 8, "time": "2024-03-31T14:30"})
        live.update_items({8: {"stock": 0}, 9: {"stock": 1}})
    own = quick_auto().fit(
        pd.concat([kit_orders(200), pd.DataFrame([{"user": 777, "item": 8, "time": pd.Timestamp(exported)}])])
    )
    with Live(own, tmp_path / "s.db") as live:
        assert items(live.recommend(777, where={"stock": {"min": 1}}, keep_seen=True)) == [9]
        assert n_events(live.refit()) == n_events(own)


def test_a_file_keeps_its_ids_and_an_order_its_lines(live, tmp_path):
    (tmp_path / "e.csv").write_text("User,Item,ID\n1,8,o1\n1,9,o1\n")
    assert [live.add(tmp_path / "e.csv"), live.add(pd.read_csv(tmp_path / "e.csv"))] == [2, 0]
    with pytest.raises(DataError, match="unlike 'qty'"):
        live.add(pd.DataFrame({"user": [1], "item": [8], "id": ["e"], "qty": [-1]}))


def test_ids_are_read_as_a_fit_reads_them(live):
    assert live.add([{"user": user, "item": 8} for user in ("guest", "null", -1, "0777", "777")]) == 2
    assert live.remove_users(777) == 1
    live.add({"user": "001", "item": "08"})
    assert live.refit().user_ids.tolist() == kit_model().user_ids.tolist()


@pytest.mark.parametrize(
    ("order", "time"), [(None, 20240403), (None, "3 April 2024"), ("dmy", "03/04/24"), ("mdy", "4/3/2024")]
)
def test_a_date_is_read_in_the_logs_own_order(order, time):
    log = pd.DataFrame({"user": [1, 2], "item": [8, 9], "time": "01/01/2024" if order else "2024-01-01"})
    live = Live(quick_auto().fit(tallyrec.read(log, date_order=order)))
    live.add({"user": 1, "item": 9, "time": time})
    assert fitted(live.refit()).data.events.times.max() == pd.Timestamp("2024-04-03").timestamp()


def test_a_removal_finds_every_trace_and_a_retry_brings_none_back(tmp_path):
    live = Live(kit_model().updated(user_features={1: {"region": "a"}, 888: {"region": "b"}}))
    retried = {"user": 999, "item": 8, "id": "o1"}
    live.add([*later(777, [8]), *later(777, [8], 5, count=-1), retried])
    live.refit()
    live.remove_users([777, 888, 999])
    assert live.add(retried) == 0
    assert not holds(fitted(live.refit()).data, "user", [777, 888, 999]).any()


def test_a_goal_needs_types_and_takes_their_synonyms():
    live, (item,) = Live(fitted_to_past()), items(fitted_to_past().recommend(1, n=1))
    event = {"user": 1, "item": item, "time": cut(funnel())[0]["time"].max() + pd.Timedelta(hours=1)}
    with pytest.raises(DataError, match="no field event"):
        live.add(event)
    live.add(event | {"event": "Add to cart"})
    assert items(live.recommend(1, n=1)) == [item]
    live.add(event | {"event": "buy"})
    assert item not in items(live.recommend(1, n=200))
    assert live.refit().fitted_goal == ["purchase"]


def test_a_low_rating_rules_its_item_out():
    log = kit_orders().dropna().drop(columns="order")
    live = Live(quick_auto().fit(log.assign(rating=np.resize([5, 4, 5, 1], len(log)))))
    live.add(later("ana", [8], rating=5) + later("ana", [9], rating=1))
    for model in (live, live.refit()):
        assert items(model.recommend("ana", only_seen=True)) == [8]
        assert 9 not in items(model.recommend("ana", n=100, keep_seen=True))


def test_changes_to_items_hold_at_once_and_after_a_refit(live):
    live.update_items(
        {8: {"stock": 0, "brand": "a"}, 9: {"stock": 3, "brand": "a"}, 7000: {"stock": 1, "brand": "b"}}
    )
    live.update_items({8: {"stock": 2}, 9: {"stock": 0}})
    for _ in range(2):
        assert set(items(live.recommend(1, keep_seen=True, where={"stock": {"min": 1}}))) == {8, 7000}
        assert set(items(live.recommend(1, keep_seen=True, where={"brand": "a"}))) == {8, 9}
        assert live.refit() is not kit_model()


def test_refits_lose_and_double_nothing(tmp_path):
    with Live(kit_model(), tmp_path / "s.db") as live:
        live.add(later(1, [8, 9]) + later("ana", [8], 5))
        live.refit().save(tmp_path / "m.tally")
        live.add(later(2, [8], -600) + later(1, [8, 9]))
    for model in (kit_model(), tallyrec.load(tmp_path / "m.tally")):
        with Live(model, tmp_path / "s.db") as live:
            assert n_events(live.refit()) == n_events(live.refit()) == n_events(kit_model()) + 4


def test_a_bad_model_is_not_swapped_in_but_a_removal_is(live, monkeypatch, caplog):
    noise = kit_orders().assign(item=lambda log: log["item"] + 2000)
    monkeypatch.setattr(refit, "_with_entries", lambda *_: tallyrec.HPF(2, max_epochs=2).fit(noise))
    live.add(later("ana", [8]))
    live.remove_users(5)
    model = live.refit()
    assert "not swapped in" in caplog.text
    assert 8 in model.item_ids and 5 not in model.user_ids
    assert items(live.recommend("ana", only_seen=True)) == [8]


def test_a_removal_reaches_everything_and_survives_a_roll_back(tmp_path):
    with Live(kit_model(), tmp_path / "s.db", against="popular") as live:
        live.add(later("rosalind", [8]) + later(5, [9]))
        live.recommend("rosalind")
        assert live.remove_users(["rosalind", 5, "nobody"]) == 2
        assert live.add(later(5, [10])) == 0
        assert not {"5", "rosalind"} & set(map(str, live.refit().user_ids))
    assert not any(b"rosalind" in file.read_bytes() for file in tmp_path.iterdir())
    with Live(kit_model(), tmp_path / "s.db") as live:
        with pytest.raises(tallyrec.UnknownIdError):
            live.recommend(5)
        for table in (
            live.recommend(n=1),
            live.audience(8, n=999, keep_seen=True),
            live.similar_users(25, n=999),
        ):
            assert "5" not in set(map(str, table["user"]))
        live.add({"user": 5, "item": 12})
        assert (
            items(live.recommend(5, only_seen=True))
            == items(live.refit().recommend(5, only_seen=True))
            == [12]
        )


def test_the_store_does_not_bring_back_whom_the_model_has_removed(tmp_path):
    with Live(kit_model(), tmp_path / "s.db") as live:
        live.add(later("ana", [8]))
        model = live.refit().without_users("ana")
    with Live(model, tmp_path / "s.db") as live, pytest.raises(tallyrec.UnknownIdError):
        live.recommend("ana")


def test_it_grows_from_a_catalogue_into_a_model(caplog):
    live = Live()
    assert len(live.trending()) == 0
    live.update_items({8: {"name": "Tea"}, 9: {"name": "Pot"}})
    assert set(live.recommend_next("ana")["name"]) == {"Tea", "Pot"}
    live.add(later(1, [9]))
    assert items(live.recommend_next("ana", n=1)) == [9]
    assert live.refit() is None and "needs 500 events" in caplog.text
    live.add(kit_orders(300))
    assert isinstance(live.refit(), tallyrec.AutoPF)
    assert set(items(live.recommend_next(visit=[8], n=5))) == {9, 10, 11, *STAPLES}
    assert "Pot" in live.together(8)["name"]
