"""Teams of threads, with queues for their connections."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from queue import SimpleQueue

import numpy as np

from tallyrec.numerics.threads import Threads
from tallyrec.training.cluster.peers import WorkerTeam


class QueueChannels:
    def __init__(self, number, count, queues):
        self.number = number
        self.addresses = range(count)
        self.others = [peer for peer in range(count) if peer != number]
        self.queues = queues
        self.bytes_sent = 0

    def open(self):
        pass

    def exchange(self, messages):
        for peer, array in messages:
            self.bytes_sent += array.nbytes
            self.queues[self.number, peer].put(array.reshape(-1).view(np.uint8).copy())
        for peer in self.others:
            yield peer, self.queues[peer, self.number].get(timeout=60)


def connected(count, work):
    """``work(channels)`` of so many workers at once."""
    queues = {(sender, receiver): SimpleQueue() for sender in range(count) for receiver in range(count)}
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, [QueueChannels(number, count, queues) for number in range(count)]))


def together(job, blocks):
    """``job(block, threads, team)`` for each block."""

    def work(channels):
        with Threads(1) as threads:
            return job(blocks[channels.number], threads, WorkerTeam(channels))

    return connected(len(blocks), work)


def user_blocks(pairs, *cuts):
    edges = [0, *cuts, pairs.n_users]
    return [pairs.block(first, stop) for first, stop in pairwise(edges)]
