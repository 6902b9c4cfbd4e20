import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import pairs_of, random_counts
from support.variational import Oracle, Side, elbo

from tallyrec.models.hnbf import users as users_module
from tallyrec.models.hnbf.defaults import make_plan
from tallyrec.models.hnbf.shard_factory import VariationalShardFactory
from tallyrec.models.hnbf.summary import DataSummary
from tallyrec.models.hnbf.trainer import VariationalTrainer
from tallyrec.models.hnbf.zeros import equilibrium_exposure
from tallyrec.models.registry import model_class
from tallyrec.numerics.primitives.lanes import CACHED_FLOATS
from tallyrec.numerics.threads import Threads
from tallyrec.training.segments import Segments


@pytest.fixture(scope="module")
def threads():
    with Threads(3) as pool:
        yield pool


def started(family, x, threads, **settings):
    """A trainer past its warm start, which gives the factors a spread."""
    defaults = {"n_factors": 5, "seed": 1, "early_stopping": False, "warm_sweeps": 3}
    pairs = pairs_of(x)
    summary = DataSummary.of(pairs)
    plan = make_plan(family, model_class(family)._settings_type(**(defaults | settings)), summary)
    trainer = VariationalTrainer(plan, summary, Segments(VariationalShardFactory(plan), pairs, threads))
    while trainer.is_warming:
        trainer.advance()
    return trainer


def sides(trainer):
    """The users' and the items' state, in the oracle's form."""

    def side(owners):
        posterior = np.concatenate([owner.posterior for owner in owners])[:, : trainer.plan.n_factors].astype(
            float
        )
        scales = np.concatenate([owner.scales for owner in owners]).astype(float)
        zero_exposures = np.full(len(scales), equilibrium_exposure(trainer.plan))
        return Side(
            posterior[..., 0], posterior[..., 1], scales, np.ones(posterior.shape[:2]), zero_exposures
        )

    return side([shard.users for shard in trainer.segments.segment.shards.shards]), side(
        [trainer.segments.segment.items]
    )


def check_against_oracle(family, x, threads, n_epochs=4, **settings):
    trainer = started(family, x, threads, **settings)
    if trainer.plan.binarize:
        x = (x > 0).astype(float)
    exposures = np.where(x > 0, trainer.segments.segment.items.exposure_mean, trainer.plan.zero_exposure)
    zero_shape = 10.0 * (trainer.plan.n_factors if "preset" in settings else 1)
    oracle = Oracle(
        trainer.plan, x, *sides(trainer), exposures, trainer.segments.segment.items.exposure_mean, zero_shape
    )
    for _ in range(n_epochs):
        trainer.advance()
        oracle.epoch()
        for found, expected in zip(sides(trainer), (oracle.users, oracle.items), strict=True):
            for name in ("shape", "rate", "scale"):
                np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=5e-4)
    return trainer, oracle


@pytest.mark.parametrize("n_factors", [1, 5, 16, 21])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("hpf", {}),
        ("hpf", {"binarize": True}),
        ("nbf", {"exposure": 2.0}),
        ("hnbf", {}),
        ("hnbf", {"zero_exposure": 3.0}),
        ("fasthnbf", {}),
        ("fasthnbf", {"zero_exposure": 100.0}),
        ("fasthnbf", {"zero_exposure": 100.0, "preset": "paper-counts"}),
    ],
)
def test_epochs_match_the_oracle(family, settings, n_factors, threads):
    x = random_counts(37, 150)
    x[0] = 1 + np.arange(150) % 7  # a user with several groups of pairs
    x[1] = 0
    x[:, 2] = 0
    check_against_oracle(family, x, threads, n_factors=n_factors, **settings)


def test_the_zero_model_matters_at_a_small_exposure_and_idles_by_default(threads):
    x = random_counts(30, 40)
    trainer, oracle = check_against_oracle("fasthnbf", x, threads, 8, zero_exposure=100.0)
    assert oracle.items.zero_factors.min() < 0.98
    np.testing.assert_allclose(
        trainer.segments.segment.items.zero_factors.factors, oracle.items.zero_factors, rtol=1e-3
    )
    np.testing.assert_allclose(
        trainer.segments.segment.items.zero_factors.exposures, oracle.items.zero_exposure, rtol=1e-3
    )
    trainer, oracle = check_against_oracle("fasthnbf", x, threads, 8)
    assert trainer.segments.segment.items.zero_factors is None
    assert oracle.items.zero_factors.min() > 1 - 1e-5


@pytest.mark.parametrize("n_factors", [20, 30])
def test_a_catalogue_large_enough_to_be_prefetched_matches_the_oracle(n_factors, threads):
    x = random_counts(6, 6000, 0.02)
    trainer, _ = check_against_oracle("fasthnbf", x, threads, 2, n_factors=n_factors)
    assert trainer.segments.segment.items.means.size > CACHED_FLOATS


def test_small_blocks_of_users_change_nothing(threads, monkeypatch):
    monkeypatch.setattr(users_module, "BLOCK_PAIRS", 20)
    for family in ("fasthnbf", "hnbf"):
        trainer, _ = check_against_oracle(family, random_counts(30, 40), threads, zero_exposure=100.0)
        assert trainer.epoch == 4


@given(
    family=st.sampled_from(["hpf", "nbf", "hnbf", "fasthnbf"]),
    shape=st.tuples(st.integers(2, 20), st.integers(2, 90)),
    n_factors=st.integers(1, 40),
    seed=st.integers(0, 99),
)
def test_any_shape_matches_the_oracle(family, shape, n_factors, seed, threads):
    x = random_counts(*shape, seed=seed)
    x[0, :2] = 1, 5
    settings = {"zero_exposure": 100.0} if family in ("hnbf", "fasthnbf") else {}
    trainer, _ = check_against_oracle(family, x, threads, 2, n_factors=n_factors, **settings)
    assert trainer.epoch == 2


@pytest.mark.parametrize("warm_sweeps", [0, 3])
@pytest.mark.parametrize(("family", "settings"), [("hpf", {}), ("nbf", {"exposure": 1.5})])
def test_the_elbo_never_falls(family, settings, warm_sweeps, threads):
    x = random_counts(40, 30)
    trainer = started(family, x, threads, warm_sweeps=warm_sweeps, **settings)
    bounds = []
    for _ in range(80):
        trainer.advance()
        bounds.append(elbo(trainer.plan, x, *sides(trainer)))
    assert np.diff(bounds).min() > -1e-7 * abs(bounds[-1])
    assert bounds[-1] > bounds[0] + 10


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("hpf", {}),
        ("hpf", {"factor_shape": 0.1, "scale_rate": 2.0, "warm_sweeps": 0, "n_factors": 21}),
        ("nbf", {"exposure": 1.5}),
        ("nbf", {}),
    ],
)
def test_the_history_has_the_oracles_elbo_and_it_never_falls(family, settings, size, threads):
    x = size * random_counts(40, 30)
    x[1] = 0
    trainer = started(family, x, threads, max_epochs=42, **settings)
    bounds = {}
    while not trainer.finished:
        record = trainer.advance()
        if np.isfinite(record["elbo"]):
            bounds[record["epoch"]] = record["elbo"]
            assert record["elbo"] == pytest.approx(elbo(trainer.plan, x, *sides(trainer)), rel=2e-5)
    assert list(bounds) == [*range(5, 42, 5), 42]
    assert np.diff(list(bounds.values())).min() > -1e-6 * abs(bounds[42])


@pytest.mark.parametrize("family", ["fasthnbf", "hpf"])
def test_many_shards_keep_rows_only_for_their_own_items(family):
    x = np.kron(np.eye(8), 1 + random_counts(5, 30))
    with Threads(8) as pool:
        trainer, _ = check_against_oracle(family, x, pool)
    assert sum(map(len, trainer.segments.segment.shards._statistics)) == x.shape[1]
    assert len(trainer.segments.segment.shards._stack) == 1


@pytest.mark.parametrize("count", [1, 2])
def test_few_shards_and_a_catalogue_past_the_cache_match_the_oracle(count):
    with Threads(count) as pool:
        trainer, _ = check_against_oracle("fasthnbf", random_counts(6, 9000, 0.02), pool, 2, n_factors=17)
    assert trainer.segments.segment.items.means.size > CACHED_FLOATS
