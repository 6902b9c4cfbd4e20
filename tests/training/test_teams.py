"""What a team works out from its blocks of users is what one process works out from them all."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.orders import kit_orders
from support.reviews import reviews
from support.samples import pairs_of, random_counts, tastes
from support.shop import shop
from support.teams import together, user_blocks

import tallyrec
from tallyrec.data import team as teams
from tallyrec.data.liking import Liking
from tallyrec.data.merging import for_model
from tallyrec.data.pairs import Pairs
from tallyrec.data.team import ALONE
from tallyrec.data.traffic import DAY
from tallyrec.models import link_solver
from tallyrec.models.auto.clock import new_clock
from tallyrec.models.auto.forecast import Forecast
from tallyrec.models.auto.next.past import Learned
from tallyrec.models.auto.next.predictor import VisitPredictor
from tallyrec.models.auto.occasions import Occasions
from tallyrec.models.auto.popularity import Popularity
from tallyrec.models.ensemble.chain import ChainTask, IndexedPairs
from tallyrec.models.ensemble.plan import N_SAMPLES, Plan, lean_settings
from tallyrec.models.ensemble.sharded_chains import ShardedChain
from tallyrec.models.ensemble.shares import ChainShares
from tallyrec.models.link_solver import THOROUGH
from tallyrec.models.links import ItemLinks
from tallyrec.numerics.threads import Threads
from tallyrec.training import blocks

SEEDS = st.integers(0, 999)
CUTS = st.lists(st.integers(0, 20), max_size=3).map(sorted)  # so a block may have no users


@pytest.fixture(autouse=True, scope="module")
def small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(teams, "_MAX_GATHERED", 4)
        patch.setattr(teams, "_ROWS_AT_ONCE", 16)
        patch.setattr(link_solver, "_BYTES_A_ROUND", 1)
        yield


def alone(job, data):
    with Threads(1) as threads:
        return job(data, threads, ALONE)


def cut_up(log, *cuts):
    data = for_model(tallyrec.read(log), None, keep_events=True)
    edges = [0, *cuts, data.n_users]
    return data, [blocks.user_block(data, *span) for span in pairwise(edges)]


@given(SEEDS, st.integers(1, 4), st.integers(1, 40))
def test_sums_and_maxima(seed, size, n_rows):
    arrays = [random_counts(n_rows, 3, seed=seed + number) for number in range(size)]

    def job(own, threads, team):
        rows = Pairs.stacked(
            list(team.summed_rows(n_rows, lambda span: pairs_of(own).block(span.start, span.stop)))
        )
        return team.all_sum(own), team.all_max(own), team.mean(own), rows

    *same, rows = zip(*together(job, arrays), strict=True)
    for found, expected in zip(same, (np.sum(arrays, 0), np.max(arrays, 0), np.mean(arrays)), strict=True):
        np.testing.assert_allclose(found, [expected] * size)
    np.testing.assert_array_equal(Pairs.stacked(rows).to_scipy().toarray(), np.sum(arrays, 0))


def links_of(pairs, cuts, effort):
    def job(block, threads, team):
        return ItemLinks.fit(block, threads, effort, team).arrays()

    both = together(job, user_blocks(pairs, *cuts)), [alone(job, pairs)]
    return [ItemLinks.joined(parts).rows.to_scipy().toarray() for parts in both]


@settings(max_examples=20)
@given(SEEDS, CUTS, st.integers(1, 12))
def test_a_small_catalogues_links_are_exact(seed, cuts, n_items):
    np.testing.assert_allclose(
        *links_of(pairs_of(random_counts(20, n_items, seed=seed)), cuts, THOROUGH), atol=1e-4
    )


def test_clusters_are_exact_where_a_block_holds_all_that_is_related():
    effort = THOROUGH._replace(max_exact_items=1, cluster_items=5, block_items=40)
    found, expected = links_of(pairs_of(tastes(200, 60, n_groups=4) > 0), [50, 120], effort)
    assert expected.any()
    np.testing.assert_allclose(found, expected, atol=1e-5)


@settings(max_examples=20)
@given(SEEDS, CUTS)
def test_a_chains_counts_and_shares_are_those_of_all_the_labels(seed, cuts):
    pairs, n_factors = pairs_of(random_counts(20, 9, seed=seed)), 4
    task = ChainTask(Plan(n_factors, seed, 1, 6, 2.0, 1.5, 0, None), 0, 1)

    def dense_counts(labels):
        return np.eye(9)[pairs.indices].T @ np.eye(n_factors)[labels]

    def job(block, threads, team):
        chain, tallies = ShardedChain(IndexedPairs(block, team), task, team), 0
        for n_done in range(1, 7):
            chain.sweep()
            chain.agree()
            counts = dense_counts(np.concatenate(team.all_gather(chain.sampler.labels)))
            starts, factors, listed = chain.sampler.lists
            for start, expected in zip(starts, counts, strict=False):
                slots = start + 2 + np.arange(0, factors[start], 2)
                assert sorted(zip(factors[slots], listed[slots + 1], strict=True)) == [
                    (factor, count) for factor, count in enumerate(expected) if count
                ]
            np.testing.assert_allclose(chain.sampler.totals, counts.sum(0) + chain.sampler.prior.all_items)
            tallies += counts * np.count_nonzero(task.schedule() == n_done)
        assert chain.is_finished
        return chain.own_shares(), tallies

    parts, (tallies, *_) = zip(*together(job, user_blocks(pairs, *cuts)), strict=True)
    chain = ChainShares.joined(parts)
    found = Pairs(chain.indptr(), chain.factors, chain.shares.astype("f4"), n_factors).to_scipy().toarray()
    expected = tallies * (tallies >= 2) / np.maximum(N_SAMPLES * pairs.item_degrees(), 1)[:, None]
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_the_defaults_are_those_of_the_whole_log():
    def job(block, threads, team):
        return lean_settings(block, team), link_solver.Effort.affordable(block, team)

    pairs = pairs_of(random_counts(900, 300))
    assert together(job, user_blocks(pairs, 10)) == [alone(job, pairs)] * 2


def test_the_forecast_is_that_of_the_whole_log():
    data, parts = cut_up(shop(), 40, 100)
    clock = new_clock(data, 7)

    def job(block, threads, team):
        occasions = Occasions.of(block.events, block.pairs.shape, clock.now, clock.horizon, clock.trading)
        forecast = Forecast.fit(occasions, block.n_items, clock, 0, team)
        assert forecast.network.linear.any()
        return forecast.next_shares(
            Popularity(occasions, np.zeros(block.n_items, bool), team), occasions, clock, team
        )

    np.testing.assert_allclose(together(job, parts), [alone(job, data)] * 3, rtol=1e-3)


def test_the_tables_of_visits_are_those_of_the_whole_log():
    """Every line has its own instant, since the order within one depends on the block."""
    log = kit_orders(600)
    data, parts = cut_up(
        log.assign(time=log["time"] + np.arange(len(log)) % 60 * np.timedelta64(1, "s")), 40, 100
    )
    assert data.guests

    def job(block, threads, team):
        return VisitPredictor.learned_part(7 * DAY, block, threads, team)

    found, (expected, takes_again) = together(job, parts), alone(job, data)
    assert [each for _, each in found] == [takes_again] * 3
    for name, learned in expected.items():
        joined = Learned.joined([own[name] for own, _ in found])
        for key, table in learned.tables.items():
            np.testing.assert_allclose(
                joined.tables[key].to_scipy().toarray(), table.to_scipy().toarray(), rtol=1e-3
            )
        for key, vectors in learned.vectors.items():
            np.testing.assert_allclose(joined.vectors[key], vectors, atol=0.02 if key == "places" else 1e-4)


@pytest.mark.parametrize("column", ["rating", "quantity", "value"])
def test_the_liking_is_that_of_the_whole_log(column):
    """Only the second block has the top of the scale."""
    data, parts = cut_up(reviews(low=2, high=8, top=10).rename(columns={"rating": column}), 1)
    expected = Liking.of(data)
    assert not expected.takes_values_as_counts
    for found in together(lambda block, threads, team: Liking.of(block, True, team), parts):
        assert found.scale == expected.scale
        np.testing.assert_array_equal(found.units, expected.units)


def test_blocks_give_back_the_log_and_the_same_sample_however_it_is_cut():
    data, parts = cut_up(kit_orders(600), 40, 100)
    outline = replace(data, pairs=Pairs.empty(*data.pairs.shape), events=None)

    def sorted_rows(each):
        baskets = each.events.columns["basket"]
        return sorted(
            zip(*each.events.arrays().values(), baskets.vocabulary.ids[baskets.indices], strict=True)
        )

    whole = blocks.joined(outline, list(map(blocks.bulk_of, parts)))
    assert sorted_rows(whole) == sorted_rows(data) and (whole.to_scipy() != data.to_scipy()).nnz == 0
    assert sum(len(part.guests) for part in parts) == len(data.guests)
    sample = blocks.joined(outline, [blocks.bulk_of(blocks.sampled(part, 0.5)) for part in parts])
    assert sorted_rows(sample) == sorted_rows(blocks.sampled(blocks.user_block(data, 0, data.n_users), 0.5))
    assert 0.35 < sample.n_pairs / data.n_pairs < 0.65
