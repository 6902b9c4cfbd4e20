"""The nonparametric model for undirected graphs. ``docs/powerlaw.md`` explains it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.errors import DataError, SettingsError
from tallyrec.models.base import Model
from tallyrec.models.powerlaw.graph.scorer import QUANTITIES, GraphScorer, by_name, identified
from tallyrec.models.powerlaw.graph.settings import GraphSettings
from tallyrec.models.powerlaw.graph.variant import Symmetric
from tallyrec.models.powerlaw.posterior_methods import PosteriorMethods
from tallyrec.models.powerlaw.trainer import PowerLawTrainer
from tallyrec.models.sections import FamilyReport, Section
from tallyrec.numerics.machine import require_memory
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.trainer import PreviousFit, Trainer


@dataclass(eq=False, repr=False)
class PowerLawGraph(GraphSettings, PosteriorMethods, Model[GraphSettings, GraphScorer]):
    """Todeschini, Miscouridou and Caron's model of a sparse graph with overlapping communities.

    Each node has a weight in each community, and two different nodes are linked with probability
    1 - exp(-x), where x = 2 w_i . w_j. A pair's score is its mean x, the same in both directions. Every edge
    counts as 1. The data must be a graph, such as `Interactions.from_edges` makes.

    Parameters
    ----------
    n_factors
        The number of communities in each chain.
    seed
        The same seed gives the same fit.
    n_threads
        Chains run side by side on the threads, whose number changes no result. By default, one for each core.
    half_life
        Must stay None, since this model ignores the counts that a half-life would weigh.
    method
        "gibbs" is the sampler. "em" finds one mode: it is quicker, ranks worse and gives no posterior.
    n_chains, n_sweeps
        The number of chains and the length of each. The first half of a chain's sweeps is discarded.
    max_sweeps
        Chains that have not settled double their length, for as long as it stays within this budget. By
        default that is 800, but a fit with another ``n_sweeps`` than the default does not run on.
    em_passes
        The length of an EM fit, with which every chain also starts.
    sigma
        Fixes the index of the degrees' tail, from 0 to 0.999, instead of learning it.

    Examples
    --------
    >>> import pandas
    >>> edges = pandas.DataFrame({"source": ["ana", "ana", "bo", "cy"], "target": ["bo", "cy", "cy", "di"]})
    >>> model = tallyrec.PowerLawGraph(n_factors=2, n_sweeps=10).fit(tallyrec.Interactions.from_edges(edges))
    >>> model.recommend("ana")["item"].tolist()
    ['di']
    """

    _name = "graph"
    _settings_type = GraphSettings
    _search_space: ClassVar[Mapping[str, tuple[object, ...]]] = {"n_factors": (10, 20, 40, 80)}
    _toy_settings: ClassVar[Mapping[str, object]] = {"n_factors": 2, "n_sweeps": 2, "em_passes": 2}
    _runs_on_clusters = False
    _needs_graph = True

    @property
    def posterior(self) -> dict[str, np.ndarray]:
        """Draws of "sigma", "alpha", "lambda" and "tau", each (chains, draws)."""
        return by_name(self._draws())

    def _identified(self) -> dict[str, np.ndarray]:
        return identified(self._draws())

    def _draws(self) -> np.ndarray:
        if self._fitted_settings.method == "em":
            raise SettingsError("An EM fit is a single mode, with no posterior. Fit with the method gibbs.")
        return self._scorer.draws

    def _trainer(
        self, settings: GraphSettings, backend: Backend, previous: PreviousFit[GraphScorer] | None
    ) -> Trainer[GraphScorer]:
        data = backend.gather()
        if not data.is_graph:
            raise DataError(
                "PowerLawGraph needs a graph, and this data has users and items. Make one from two columns "
                "of nodes with Interactions.from_edges, or with --edges in a command."
            )
        if previous is not None:
            settings = replace(settings, em_passes=1 + settings.em_passes // 4)
        variant = Symmetric(settings, data.pairs)
        needed = variant.memory_needed(variant.settings, data)
        require_memory(needed, self._describe_fit(data.pairs.shape), "Use fewer factors or chains.")
        return PowerLawTrainer(variant, backend.threads, previous)

    def _restore_scorer(self, state: State, data: Dataset) -> GraphScorer:
        return GraphScorer.restore(state, data)

    def _report(self) -> FamilyReport:
        from tallyrec.models.powerlaw.report import CURVES, traces  # needs the extra "report"

        is_sampled = self._fitted_settings.method != "em"
        sections = (
            [Section("Traces", traces(self.posterior, QUANTITIES, self._identified()))] if is_sampled else []
        )
        return FamilyReport(sections, CURVES, factors_note="They are the communities of the first chain.")
