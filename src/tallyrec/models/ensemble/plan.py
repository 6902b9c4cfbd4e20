"""Everything that decides an ensemble's fit, from the settings and the shape of the data."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.team import ALONE, Team
from tallyrec.models.ensemble.settings import EnsembleSettings

# Chains come in three sizes. A chain's `size` is an index into these multiples of `n_factors`.
SIZE_RATIOS = (1 / 3, 1.0, 3.0)
N_SIZES = len(SIZE_RATIOS)
N_SAMPLES = 10  # of each label, spread over the second half of a chain

_MAX_CHAIN_FACTORS = 2**15  # labels are 16-bit
_DEFAULT_ITEM_PRIOR = 1.5


@dataclass(frozen=True)
class Plan:
    """The settings with their defaults worked out. Model files hold these fields by name."""

    n_factors: int  # of a middle-sized chain
    seed: int
    n_chains: int
    n_sweeps: int
    user_prior: float  # A
    item_prior: float  # L
    neighbour_weight: float | None  # None is chosen on validation pairs
    popularity_penalty: float | None  # likewise
    has_half_life: bool = False

    @classmethod
    def make(cls, settings: EnsembleSettings, pairs: Pairs, team: Team = ALONE) -> Self:
        """Choose from the data each setting that was left at None."""
        degrees = team.all_sum(pairs.item_degrees())
        n_pairs, n_users = team.all_sum([pairs.n_pairs, int(np.count_nonzero(pairs.user_degrees()))]).tolist()
        item_shares = degrees[degrees > 0] / n_pairs
        return cls(
            n_factors=settings.n_factors or _default_n_factors(item_shares),
            seed=settings.seed,
            n_chains=settings.n_chains or _default_n_chains(len(item_shares), n_pairs),
            n_sweeps=settings.n_sweeps,
            user_prior=settings.user_prior or _default_user_prior(n_pairs / n_users),
            item_prior=settings.item_prior or _DEFAULT_ITEM_PRIOR,
            neighbour_weight=settings.neighbour_weight,
            popularity_penalty=settings.popularity_penalty,
            has_half_life=settings.half_life is not None,
        )

    def chain_factors(self, size: int) -> int:
        """The number of factors in a chain of this size."""
        return int(np.clip(round(self.n_factors * SIZE_RATIOS[size]), 1, _MAX_CHAIN_FACTORS))

    def memory_needed(self, pairs: Pairs, n_threads: int) -> float:
        """The bytes that a fit takes beyond the data, for its running chains and its finished ones."""
        list_entries = np.minimum(pairs.item_degrees(), self.chain_factors(N_SIZES - 1)).sum()
        running_chain = (2 + 2 * N_SAMPLES) * pairs.n_pairs + 20 * list_entries
        share_entries = min(0.5 * pairs.n_pairs + pairs.n_items, 60 * pairs.n_items)
        finished_chain = 21 * share_entries + 30 * pairs.n_items
        n_running = min(n_threads, self.n_chains)
        return float(32 * pairs.n_pairs + n_running * running_chain + self.n_chains * finished_chain)


def lean_settings(pairs: Pairs, team: Team) -> dict[str, float]:
    """The settings of an ensemble within AutoPF.

    What people take next depends on broad tastes, which smaller chains find sooner and with less noise.
    AutoPF has links of its own, and learns how to weigh them and popularity. A small or sparse log, where
    chains disagree most, gets more of them.
    """
    plan = Plan.make(EnsembleSettings(), pairs, team)
    n_users, n_pairs = team.all_sum([pairs.n_users, pairs.n_pairs])
    return {
        "n_factors": max(plan.n_factors // 2, 6),
        "n_chains": int(np.clip(1 + (20 * (n_users + pairs.n_items) + 2e5) / n_pairs, 2, 5)),
        "n_sweeps": 20,
        "user_prior": plan.user_prior,
        "neighbour_weight": 0,
    }


def _default_n_factors(item_shares: np.ndarray) -> int:
    """Grows with the number of items in effective use, between the Shannon and Simpson measures of it."""
    entropy = -item_shares @ np.log(item_shares)
    effective_items = math.sqrt(math.exp(entropy) / (item_shares @ item_shares))
    return int(np.clip(2.5 * effective_items ** (2 / 3), 6, 4096))


def _default_n_chains(n_items: int, n_pairs: int) -> int:
    """Chains disagree most where items have few pairs. Past a few million pairs, time sets the limit."""
    wanted = np.clip(60 * math.sqrt(n_items / n_pairs), 6, 24)
    affordable = max(3e7 / n_pairs, 2)
    return 2 * round(float(min(wanted, affordable)) / 2)


def _default_user_prior(mean_degree: float) -> float:
    return float(np.clip(0.8 * math.sqrt(mean_degree), 1, 16))
