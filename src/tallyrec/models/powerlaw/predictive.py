"""The posterior predictive distribution of users and items not yet seen."""

from collections.abc import Iterator

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.draws import Draws
from tallyrec.models.powerlaw.open_users.draws import OpenDraws
from tallyrec.models.powerlaw.open_users.simulator import simulate_open
from tallyrec.models.powerlaw.process import CompoundProcess, draw_gamma
from tallyrec.models.powerlaw.rare_items import FORECAST_DRAWS
from tallyrec.models.powerlaw.side import draw_unobserved
from tallyrec.models.powerlaw.simulator import simulate


def new_items(rng: np.random.Generator, draws: Draws, n_users: int) -> np.ndarray:
    """Draws of Poisson(alpha [psi(G + G') - psi(G)]), where G' is the mass of ``n_users`` more users."""
    if isinstance(draws, OpenDraws):
        return newcomers(rng, draws, draws.users, n_users)
    rates = []
    for process, masses in draws.evenly_spaced(FORECAST_DRAWS):
        new_masses = draw_gamma(rng, n_users * process.a, process.b)
        rates.append(process.alpha * (process.psi(masses + new_masses) - process.psi(masses)))
    return rng.poisson(np.clip(rates, 0, 1e18))


def newcomers(rng: np.random.Generator, side: Draws, other: Draws, count: int) -> np.ndarray:
    """Draws of the number of unseen rows of one ``side`` that about ``count`` more of the ``other`` bring.

    Both sides are open. The other's alpha grows by as much as is expected to add ``count`` observed rows.
    """
    if count == 0:
        return np.zeros(FORECAST_DRAWS, np.int64)
    rates = []
    both = zip(side.evenly_spaced(FORECAST_DRAWS), other.evenly_spaced(FORECAST_DRAWS), strict=True)
    for (process, masses), (grown, other_masses) in both:
        added = CompoundProcess(count / grown.psi(other_masses), grown.sigma, grown.tau, grown.lam)
        new_masses = process.a / process.b * draw_unobserved(rng, added, np.zeros(len(masses)))
        rates.append(process.alpha * (process.psi(masses + new_masses) - process.psi(masses)))
    return rng.poisson(np.clip(rates, 0, 1e18))


def replicas(rng: np.random.Generator, draws: Draws, n_users: int, count: int) -> Iterator[Pairs]:
    """Data sets of fresh users and items, each from another draw. The number of open users is random too."""
    if isinstance(draws, OpenDraws):
        both = zip(draws.evenly_spaced(count), draws.users.evenly_spaced(count), strict=True)
        for (items, _), (users, _) in both:
            yield simulate_open(rng, users, items, items.a / items.b).pairs
    else:
        for process, _ in draws.evenly_spaced(count):
            yield simulate(rng, process, process.draw_users(rng, n_users)).pairs
