"""The mean count of a session, as a user's size times an item's. It turns rates of sessions into counts."""

import numpy as np

from tallyrec.data.pairs import Pairs

_PRIOR_SESSIONS = 3.0  # of the usual size, that every item is taken to have besides its own


class SessionSizes:
    """Each draw weighs the pairs at random, as in the Bayesian bootstrap. Poisson counts give sizes of 1."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._has_pairs = pairs.user_degrees() > 0
        self.items = np.ones(pairs.n_items, np.float32)
        self.users = np.ones(pairs.n_users, np.float32)

    def draw(self, rng: np.random.Generator, sessions: np.ndarray) -> None:
        """From each pair's ``sessions``. The users come last, so that each one's counts add up.

        An item's counts are measured in their users' sizes, so one huge count moves little but its own user.
        """
        pairs = self._pairs
        weights = rng.standard_exponential(pairs.n_pairs, np.float32) + np.float32(1e-6)
        counts, sessions = weights * pairs.values, weights * sessions
        self._match_users(counts, sessions)
        counts_in_sizes = counts / np.repeat(self.users, pairs.user_degrees())
        found, expected = (
            np.bincount(pairs.indices, each, pairs.n_items) for each in (counts_in_sizes, sessions)
        )
        self.items = ((found + _PRIOR_SESSIONS) / (expected + _PRIOR_SESSIONS)).astype(np.float32)
        self._match_users(counts, sessions)

    def _match_users(self, counts: np.ndarray, sessions: np.ndarray) -> None:
        starts = self._pairs.indptr[:-1][self._has_pairs]
        expected = np.add.reduceat(sessions * self.items[self._pairs.indices], starts)
        sizes = np.maximum(np.add.reduceat(counts, starts) / expected, np.float32(1e-30))
        self.users[:] = np.median(sizes)
        self.users[self._has_pairs] = sizes
