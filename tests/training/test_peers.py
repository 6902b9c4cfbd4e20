"""The workers' exchanges of item rows, with threads for workers and queues for their connections."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.teams import connected

from tallyrec.numerics.threads import Threads
from tallyrec.training.cluster.peers import WorkerPeers


def on_every_worker(step, is_used, n_threads):
    """``step(peers, number)`` of each worker, whose items are marked in its row of ``is_used``."""

    def work(channels):
        with Threads(n_threads) as threads:
            peers = WorkerPeers(channels, is_used[channels.number], threads)
            channels.bytes_sent = 0
            return step(peers, channels.number)

    return connected(len(is_used), work)


cases = given(
    n_workers=st.integers(1, 4),
    n_threads=st.integers(1, 2),
    n_items=st.integers(1, 30),
    n_factors=st.integers(1, 8),
    row_shape=st.sampled_from([(16,), (8, 2)]),
    seed=st.integers(0, 99),
)


@cases
def test_owners_get_the_sum_from_only_the_rows_in_use(
    n_workers, n_threads, n_items, n_factors, row_shape, seed
):
    rng = np.random.default_rng(seed)
    is_used = rng.random((n_workers, n_items)) < 0.6
    stacks = rng.integers(1, 9, (n_workers, n_threads, n_items, *row_shape)).astype(np.float32)
    stacks[:, :, :, n_factors:] = 0
    stacks.swapaxes(1, 2)[~is_used] = 0
    expected = stacks.sum(axis=(0, 1))

    def step(peers, number):
        own = peers.reduce_scatter(stacks[number], n_factors)
        summed = own.sum(axis=0)
        own[...] = 0
        n_rows_sent = is_used[number].sum() - is_used[number, peers.own].sum()
        assert peers.channels.bytes_sent == n_rows_sent * expected[0, :n_factors].nbytes
        return summed

    np.testing.assert_array_equal(np.concatenate(on_every_worker(step, is_used, n_threads)), expected)
    assert not stacks.any()


@cases
def test_workers_get_the_rows_that_they_ask_for(n_workers, n_threads, n_items, n_factors, row_shape, seed):
    rng = np.random.default_rng(seed)
    is_used = rng.random((n_workers, n_items)) < 0.6
    truth = rng.random((n_items, *row_shape), np.float32)
    truth[:, n_factors:] = -1

    def step(peers, number):
        array = np.full_like(truth, -1)
        array[peers.own] = truth[peers.own]
        is_fresh = is_used[number].copy()
        is_fresh[peers.own] = True
        peers.share_used(array, n_factors)
        np.testing.assert_array_equal(array[is_fresh], truth[is_fresh])
        assert (array[~is_fresh] == -1).all()
        peers.share_unused(array, n_factors)
        np.testing.assert_array_equal(array, truth)
        return peers.all_gather(number)

    assert on_every_worker(step, is_used, n_threads) == [list(range(n_workers))] * n_workers
