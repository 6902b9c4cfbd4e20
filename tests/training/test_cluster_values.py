"""A cluster reads ratings and quantities as one machine does."""

import numpy as np
import pandas as pd
import pytest
from support.reviews import reviews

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
