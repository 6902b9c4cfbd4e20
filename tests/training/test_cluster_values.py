"""A cluster reads ratings, quantities, returns and guests as one machine does."""

import numpy as np
import pandas as pd
import pytest
from support.reviews import reviews
from support.steady import steady_shop

import tallyrec
from tallyrec.training.cluster import connecting

MODELS = {
    "hpf": lambda: tallyrec.HPF(2, max_epochs=4),
    "fading hpf": lambda: tallyrec.HPF(2, max_epochs=4, half_life=20),
    "ensemble": lambda: tallyrec.EnsemblePF(4, n_chains=2, n_sweeps=4),
}


@pytest.fixture(scope="module")
def client():
    with connecting.local_cluster(2, n_threads=2) as client:
        yield client


def rated_twice():
    log = reviews(low=0, high=7, top=10)
    return pd.concat([log, log[::9].assign(rating=3, time=log["time"].max())])


def weighed():
    return reviews(low=2000, high=2).rename(columns={"rating": "quantity"})


@pytest.mark.parametrize(
    ("name", "log"),
    [("hpf", rated_twice), ("hpf", weighed), ("fading hpf", weighed), ("ensemble", rated_twice)],
)
def test_a_cluster_learns_from_the_same_strengths(name, log, client, tmp_path):
    for number in range(2):
        log()[number::2].to_parquet(tmp_path / f"{number}.parquet", index=False)
    expected = MODELS[name]().fit(tallyrec.scan(tmp_path)).recommend(n=5)
    found = MODELS[name]().fit(tallyrec.scan(tmp_path), client=client).recommend(n=5)
    np.testing.assert_allclose(found["score"], expected["score"], rtol=1e-3)


def test_a_cluster_reads_returns_guests_and_twins_as_one_machine_does(client, tmp_path, caplog):
    log = steady_shop().assign(user=lambda rows: (rows["user"] + 1).astype(str), quantity=2, status="paid")
    log.loc[::40, "status"] = "cancelled"
    returns = log[::7].assign(quantity=-2, time=log["time"].max())
    guests = log[:900].assign(user=["0", "0", ""] * 300)
    pd.concat([log[:4000], guests[:500]]).to_csv(tmp_path / "1.csv", index=False)
    later = pd.concat([log[3000:], returns, guests[500:]])
    later.assign(item=later["item"].astype(float)).to_csv(tmp_path / "2.csv", index=False)

    caplog.set_level("INFO")
    found = MODELS["hpf"]().fit(tallyrec.scan(tmp_path), client=client)._fitted.data
    expected = tallyrec.read(tmp_path)
    assert (expected.n_users, expected.n_items, expected.source.dropped["guest"]) == (200, 60, 900)
    assert (found.users, found.items, len(found.returned)) == (
        expected.users,
        expected.items,
        len(expected.returned),
    )
    np.testing.assert_array_equal(found.to_scipy().toarray(), expected.to_scipy().toarray())
    assert [notice for notice in caplog.messages if "rows:" in notice] == [expected.source.describe()] * 2
