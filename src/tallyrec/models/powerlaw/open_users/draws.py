"""The kept draws of both sides' hyperparameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallyrec.models.powerlaw.draws import Draws, as_row
from tallyrec.models.powerlaw.open_users.chain import OpenChain
from tallyrec.models.powerlaw.process import Process
from tallyrec.storage.arrays import unprefixed


def as_open_row(chain: OpenChain) -> np.ndarray:
    """A row of `Draws` for the items, and then one with the sides swapped."""
    rows = []
    for side, other in ((chain.items, chain.users), (chain.users, chain.items)):
        own = side.process
        shapes = other.process.lam
        process = Process(own.alpha, own.sigma, own.tau, own.lam, shapes, shapes / chain.strengths)
        rows.append(as_row(process, chain.strengths * other.total()))
    return np.concatenate(rows)


@dataclass(frozen=True, eq=False)
class OpenDraws(Draws):
    """The items' draws, in which a and b are those of a user of size 1, and the users' own."""

    users: Draws

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> Self:
        """The draws whose (chains, draws) rows came from `as_open_row`."""
        items, users = map(np.ascontiguousarray, np.split(rows, 2, axis=2))
        return cls(items, Draws(users))

    @classmethod
    def restore_with(cls, items: Draws, arrays: Mapping[str, np.ndarray]) -> Self:
        """The ``items``' draws with the users' from a model file, or ValueError."""
        n_chains, _, n_factors = items.masses.shape
        users = Draws.restore(unprefixed("open_users", arrays), n_chains, n_factors)
        if users.rows.shape != items.rows.shape or (users.tau != 1).any() or (items.tau != 1).any():
            raise ValueError("the users' draws do not go with the items'")
        return cls(items.rows, users)

    def posterior(self, learns_tau: bool) -> dict[str, np.ndarray]:
        own = {"user_sigma": self.users.sigma.copy(), "user_alpha": self.users.alpha.copy()}
        return super().posterior(learns_tau) | own

    def identified(self) -> dict[str, np.ndarray]:
        return super().identified() | {"user_sigma": self.users.sigma}
