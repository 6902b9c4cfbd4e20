"""The ensemble's public class."""

from functools import partial
from typing import ClassVar, Self

import numpy as np

from tallyrec.data.dataset import Dataset, pairs_with_own_items
from tallyrec.data.team import Team
from tallyrec.models.base import Model
from tallyrec.models.ensemble.plan import Plan, lean_settings
from tallyrec.models.ensemble.scorer import EnsembleScorer
from tallyrec.models.ensemble.settings import EnsembleSettings
from tallyrec.models.ensemble.trainer import EnsembleTrainer
from tallyrec.models.sections import FamilyReport
from tallyrec.numerics.machine import require_memory
from tallyrec.numerics.threads import Threads
from tallyrec.query.compression import DENSE_RANK
from tallyrec.query.fitted import fitted
from tallyrec.settings import MAX_FACTORS, whole
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.trainer import PreviousFit


class EnsemblePF(EnsembleSettings, Model[EnsembleSettings, EnsembleScorer]):
    """Poisson factorization with the factors integrated out, averaged over short chains.

    A sparse linear model of the links between items is blended in. It ranks taste best of the models here.
    Settings left at None come from the data.

    Parameters
    ----------
    n_factors
        Chains have a third of this, this many, or three times as many.
    seed
        Fixes every random draw.
    n_threads
        By default, one for each processor. Chains run side by side on them, and no result depends on it.
    half_life
        The days in which an event loses half its weight. By default, events do not fade.
    n_chains
        The one setting that trades time for accuracy. The time, the file's size and the time to recommend
        all follow it.
    n_sweeps
        The length of a chain, whose second half is averaged.
    user_prior, item_prior
        The prior's total weight for a user and for an item, in pairs.
    neighbour_weight
        The weight of the links between neighbouring items, beside the chains' 1. Setting it also leaves out
        the votes of the nearest users (user kNN), so with 0 the chains rank alone.
    popularity_penalty
        Scores are divided by an item's number of users, plus 1, to this power.

    Examples
    --------
    >>> ensemble = tallyrec.EnsemblePF(n_chains=3).fit(log)
    >>> ensemble.history["chain"].tolist()
    [1, 2, 3]
    >>> len(ensemble.recommend("ana", n=2))
    2
    """

    _name = "ensemble"
    _continues_from_its_past = True
    _settings_type = EnsembleSettings
    _search_space: ClassVar = {
        "item_prior": (0.5, None, 4.0),
        "user_prior": (2.0, None, 18.0),
        "n_factors": (64, None, 512, 1500),
    }
    _toy_settings: ClassVar = {"n_factors": 2, "half_life": None, "n_sweeps": 2}
    _drops_low_ratings: ClassVar[bool] = True

    def dense_factors(self, rank: int = DENSE_RANK) -> tuple[np.ndarray, np.ndarray]:
        """User and item factors for a vector index, whose inner products approximate the scores.

        `user_factors` and `item_factors` are these at the default rank. Either takes about three times as
        long as recommending for everyone.

        Parameters
        ----------
        rank
            The largest number of columns. More come closer to the exact scores.

        Examples
        --------
        >>> users, items = tallyrec.EnsemblePF(n_chains=3).fit(log).dense_factors(rank=2)
        >>> users.shape
        (6, 2)
        """
        return fitted(self).factors(whole(1, MAX_FACTORS)("rank", rank))

    def _trainer(
        self, settings: EnsembleSettings, backend: Backend, previous: PreviousFit[EnsembleScorer] | None
    ) -> EnsembleTrainer:
        plan = previous.scorer.plan if previous else backend.together(partial(_plan, settings))[0]
        backend.run_everywhere(partial(_check_memory, plan, self._describe_fit(backend.gather().pairs.shape)))
        return EnsembleTrainer(plan, backend, previous)

    def _beside_other_signals(self, backend: Backend) -> Self:
        """A few short chains of few factors, without links. A setting that the user has changed stays."""
        usual = EnsembleSettings()
        given = {name: value for name, value in vars(self).items() if value != getattr(usual, name, value)}
        return self.set_params(**(backend.together(_lean_settings)[0] | given))

    def _lists_new_items(self) -> bool:
        return True

    def _restore_scorer(self, state: State, data: Dataset) -> EnsembleScorer:
        return EnsembleScorer.restore(state, data)

    def _report(self) -> FamilyReport:
        return FamilyReport(
            curves={"entries": "Entries kept of the chain"},
            convergence_note=(
                "Chains are short and independent by design: more of them lower the noise in their mean."
            ),
            factors_note="They are the factors of the first chain.",
            checks_note=(
                "This model takes the length of each history as given, so user activity tests it little."
            ),
        )


def _plan(settings: EnsembleSettings, data: Dataset, threads: Threads, team: Team) -> Plan:
    return Plan.make(settings, pairs_with_own_items(data), team)


def _lean_settings(data: Dataset, threads: Threads, team: Team) -> dict[str, float]:
    return lean_settings(pairs_with_own_items(data), team)


def _check_memory(plan: Plan, work: str, data: Dataset, threads: Threads) -> None:
    needed = plan.memory_needed(pairs_with_own_items(data), threads.count)
    require_memory(needed, work, "Use fewer chains or threads, or FastHNBF.")
