"""Content neighbours: an item as a weighted sum of the items with events whose features are most like it.

The weights are those of kernel ridge regression on the items' tokens, solved among the nearest items only.
They discount neighbours that repeat each other, so some are negative.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tallyrec.data.pairs import Pairs
from tallyrec.models.ensemble.kernels import content as kernels
from tallyrec.numerics.threads import Threads, serial_blas, spans, stop_if_abandoned

N_KEPT = 64  # the largest weights, which are kept

_N_CANDIDATES = 128  # the nearest items, among which the regression is solved
_RARITY_POWER = 0.75  # of a token's inverse document frequency
_LENGTH_POWER = 0.7  # under 1, so that an item with more tokens counts as better known
_SQUARED_SHARE = 0.3  # of the kernel, which so rewards sharing several tokens at once
_RIDGE = 1.0  # an item of median length has a kernel of 1 with itself
_MAX_TOKEN_ITEMS = 4096  # neighbours are sought among this many of a token's items, the most popular


class ContentNeighbours(NamedTuple):
    """For each of some items, its neighbours, largest weight first. An unused place has weight 0."""

    sources: np.ndarray  # int32, (items, N_KEPT)
    weights: np.ndarray  # float32, (items, N_KEPT)

    def sums(self, rows: np.ndarray) -> np.ndarray:
        """(rows, these items): the weighted sums of ``rows``, which have a column for every item."""
        out = np.empty((len(rows), len(self.sources)), np.float32)
        kernels.weighted_sums(self.sources, self.weights, rows, out)
        return out

    def main(self, places: np.ndarray, count: int) -> "ContentNeighbours":
        """The first ``count`` neighbours of the items at ``places``, with shares that add up to 1.

        A neighbour of negative weight gets no share.
        """
        shares = np.maximum(self.weights[places, :count], 0) ** 2
        shares /= shares.sum(axis=1, keepdims=True) + np.float32(1e-30)
        return ContentNeighbours(self.sources[places, :count], shares)


class TokenSpace:
    """The items' token vectors. Only items with pairs can be neighbours."""

    def __init__(self, tokens: Pairs, degrees: np.ndarray) -> None:
        self.vectors = token_vectors(tokens)
        popular_first = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)].astype(np.int32)
        by_token = self.vectors.take(popular_first).transposed()
        places = np.arange(by_token.n_pairs) - np.repeat(by_token.indptr[:-1], by_token.user_degrees())
        by_token = by_token.where(places < _MAX_TOKEN_ITEMS)
        self._by_item = self.vectors.compressed()
        self._by_token = by_token.indptr, popular_first[by_token.indices], by_token.values

    def neighbours(self, items: np.ndarray, threads: Threads) -> ContentNeighbours:
        """An item is never its own neighbour, so one with pairs is treated as if it had none."""
        shape = len(items), N_KEPT
        found = ContentNeighbours(np.zeros(shape, np.int32), np.zeros(shape, np.float32))

        def fill(span: tuple[int, int]) -> None:
            stop_if_abandoned()
            row = np.zeros(self.vectors.n_users, np.float32)
            touched = np.empty(len(row) + 1, np.int32)
            vector = np.zeros(self.vectors.n_items, np.float32)
            for place in range(*span):
                candidates = self._candidates(int(items[place]), row, touched)
                if len(candidates):
                    weights = self._weights(items[place], candidates, vector)
                    largest = np.argsort(-np.abs(weights), kind="stable")[:N_KEPT]
                    found.sources[place, : len(largest)] = candidates[largest]
                    found.weights[place, : len(largest)] = weights[largest]

        with serial_blas():
            threads.map(fill, spans(len(items), 256))
        return found

    def _candidates(self, item: int, row: np.ndarray, touched: np.ndarray) -> np.ndarray:
        near = touched[: kernels.add_overlaps(item, self._by_item, self._by_token, row, touched)]
        others = near[near != item]
        overlaps = row[others]
        row[near] = 0
        if len(others) <= _N_CANDIDATES:
            return others
        least = np.partition(overlaps, -_N_CANDIDATES)[-_N_CANDIDATES]
        return np.concatenate([others[overlaps > least], others[overlaps == least]])[:_N_CANDIDATES]

    def _weights(self, item: int, candidates: np.ndarray, vector: np.ndarray) -> np.ndarray:
        members = np.append(candidates, item).astype(np.int32)
        products = np.empty((len(members), len(members)))
        kernels.fill_products(members, self._by_item, vector, products)
        products *= 1 - _SQUARED_SHARE + _SQUARED_SHARE * products
        products[np.diag_indices(len(members))] += _RIDGE
        return np.asarray(lapack.dposv(products[:-1, :-1], products[-1, :-1])[1])


def token_vectors(tokens: Pairs) -> Pairs:
    """Items by tokens, weighted by rarity and damped by length. A token of only one item links nothing."""
    counts = tokens.item_degrees()
    tokens = tokens.where(counts[tokens.indices] > 1)
    if tokens.n_pairs == 0:
        return tokens
    values = tokens.values * np.log((tokens.n_users + 1) / counts[tokens.indices]) ** _RARITY_POWER
    items = tokens.pair_users()
    lengths = np.sqrt(np.bincount(items, values**2))
    usual = np.median(lengths[lengths > 0])
    return tokens.with_values(values / usual * (usual / lengths[items]) ** _LENGTH_POWER)
