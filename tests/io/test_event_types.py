"""Weights for event types, from the reader to an updated model."""

import io
import pickle

import pandas as pd
import pytest

import tallyrec
from tallyrec import DataError, Interactions, SettingsError
from tallyrec.query.fitted import fitted

LOG = "user,item,action\nana,tea,view\nana,tea,Purchase\nbo,,search\nbo,cups,view\nbo,pot,purchase\n"
WEIGHTS = {"view": 1, "purchase": 5, "search": 0}
COUNTS = {("ana", "tea"): 6, ("bo", "cups"): 1, ("bo", "pot"): 5}


def counts(data):
    entries = data.to_scipy().todok().items()
    return {(data.users.ids[user], data.items.ids[item]): count for (user, item), count in entries}


def frame_of(text):
    return pd.read_csv(io.StringIO(text))


@pytest.fixture
def model(write):
    return tallyrec.FastHNBF(n_factors=2, seed=0).fit(tallyrec.read(write(LOG), weights=WEIGHTS))


@pytest.mark.parametrize("event", [None, "action", 3])
def test_text_is_weighted(write, both_ways, event):
    data = tallyrec.read(write(LOG + "user,item,action\n,,\n"), event=event, weights=WEIGHTS)
    assert counts(data) == COUNTS
    assert data.source.dropped == {"zero weight": 1, "header": 1, "empty": 1}
    assert data.event_weights == WEIGHTS


def test_every_other_form_is_weighted_alike(write, tmp_path):
    frame = frame_of(LOG)
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    write(LOG.partition("\n")[2], "headerless.csv")
    write(LOG.replace("action", "what"), "unusual.csv")
    for path in tmp_path.iterdir():
        assert counts(tallyrec.scan(path, weights=WEIGHTS).read()) == COUNTS
    assert counts(Interactions.from_frame(frame, weights=WEIGHTS)) == COUNTS


def test_a_weight_multiplies_the_count_and_types_may_be_numbers(write, both_ways):
    text = "user,item,behavior_type,quantity,date\nana,tea,1,2,2024-01-05\nana,tea,4,3,2024-01-06\n"
    weights = {1: 0.5, 4: 5}
    for data in (
        tallyrec.read(write(text), weights=weights),
        Interactions.from_frame(frame_of(text), weights=weights),
    ):
        assert data.events.values.tolist() == [1, 15]


def test_a_type_without_a_weight_is_refused_by_name(write, both_ways):
    with pytest.raises(DataError, match=r"line 3.*event types 'Purchase', 'purchase', 'search'\."):
        tallyrec.read(write(LOG), weights={"view": 1}, drop_invalid=True)


def test_a_column_of_types_may_be_named_without_weights(write):
    data = tallyrec.read(
        write("user,item,code,time\nana,tea,1,2024-01-01\nana,tea,4,2024-01-02\n"), event="code"
    )
    assert counts(data) == {("ana", "tea"): 2}
    assert data.events.columns["event"].vocabulary.texts().tolist() == ["1", "4"]


def test_a_view_counts_although_its_quantity_is_zero(write):
    data = tallyrec.read(
        write("user,item,event,quantity\nana,tea,view,0\nana,pot,purchase,0\nbo,pot,purchase,2\n")
    )
    assert counts(data) == {("ana", "tea"): 1, ("bo", "pot"): 2}
    assert "ignoring" not in data.source.describe()


def test_a_row_without_a_type_is_invalid(write, both_ways):
    path = write(LOG + "cy,tea,\n")
    with pytest.raises(DataError, match=r"line 7.*the event type is missing"):
        tallyrec.read(path, weights=WEIGHTS)
    assert counts(tallyrec.read(path, weights=WEIGHTS, drop_invalid=True)) == COUNTS


@pytest.mark.parametrize(
    "weights",
    ["view=1", {"view": -1}, {"view": float("nan")}, {"view": "1"}, {"": 1}, {"view": 1, "View": 2}],
)
def test_bad_weights_are_refused(write, weights):
    with pytest.raises(SettingsError, match="weights="):
        tallyrec.read(write(LOG), weights=weights)


def test_weights_need_a_column(write):
    with pytest.raises(DataError, match="which column is the event type"):
        tallyrec.read(write("user,item\nana,tea\n"), weights=WEIGHTS)
    with pytest.raises(SettingsError, match="needs event types"):
        tallyrec.read(write(LOG), event="none", weights=WEIGHTS)


@pytest.mark.parametrize("name", ["action", "event_name", "what"])
def test_event_types_without_weights_get_a_notice(write, name):
    path = write(f"user,item,{name}\nana,tea,view\nana,tea,add_to_cart\n")
    data = tallyrec.read(path)
    assert counts(data) == {("ana", "tea"): 2}
    assert f"'{name}' looks like event types ('view', 'add_to_cart')" in data.source.describe()
    assert "event types" not in tallyrec.read(path, event="none").source.describe()


def test_a_saved_model_weights_its_updates(model, write, tmp_path):
    model.save(tmp_path / "m.tally")
    new = "user,item,action\ncy,tea,purchase\ncy,,search\n"
    path = write(new, "new.csv")
    for kept in tallyrec.load(tmp_path / "m.tally"), pickle.loads(pickle.dumps(model)):
        for given in path, frame_of(new), tallyrec.scan(path):
            data = fitted(kept.updated(given).without_users(["ana"])).data
            assert counts(data)["cy", "tea"] == 5
            assert data.event_weights == WEIGHTS


def test_an_update_without_types_is_refused_unless_it_is_to_count_as_it_is(model):
    untyped = frame_of("user,item\ncy,tea\n")
    for given in (untyped, tallyrec.read(untyped)):
        with pytest.raises(DataError, match="no column of types"):
            model.updated(given)
    assert counts(fitted(model.updated(tallyrec.read(untyped, event="none"))).data)["cy", "tea"] == 1


def test_an_update_may_add_and_change_weights(model, caplog):
    frame = frame_of("user,item,action\ncy,tea,like\n")
    with pytest.raises(DataError, match="'like'"):
        model.updated(frame)
    newer = model.updated(Interactions.from_frame(frame, weights={"like": 2, "view": 3}))
    assert fitted(newer).data.event_weights == WEIGHTS | {"like": 2, "view": 3}
    assert "The weight of 'view' differs" in caplog.text


def test_a_history_and_a_test_log_are_weighted_as_the_model_was(model, write):
    history = "item,action\ntea,purchase\ncups,search\n"
    expected = model.recommend_for({"tea": 5})["score"].tolist()
    assert model.recommend_for(write(history, "h.csv"))["score"].tolist() == expected
    assert model.recommend_for(frame_of(history))["score"].tolist() == expected
    test = frame_of("user,item,action\nana,pot,purchase\nbo,tea,search\n")
    assert tallyrec.evaluate(model, test) == tallyrec.evaluate(model, frame_of("user,item\nana,pot\n"))


def test_a_split_keeps_the_weights(write):
    train, _ = tallyrec.split(tallyrec.read(write(LOG), weights=WEIGHTS), test=0.3)
    assert train.event_weights == WEIGHTS
