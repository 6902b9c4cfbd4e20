"""The ALS of the ``implicit`` library on log counts, as a baseline in a comparison."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix

from tallyrec.data.dataset import Dataset, latest_time
from tallyrec.data.liking import liked_log
from tallyrec.data.pairs import Pairs
from tallyrec.data.recency import weighted
from tallyrec.errors import needing_extra
from tallyrec.evaluation.rankers import excluded_pairs, liked_histories
from tallyrec.numerics.thread_limit import allowed_threads
from tallyrec.numerics.threads import serial_blas
from tallyrec.query.factor_scorer import dot_products
from tallyrec.query.rules import Seen
from tallyrec.query.scorer import UserBatch
from tallyrec.query.top import ItemIndex, Lists, top_of_pairs

_MIN_THREADED_PAIRS = 10_000  # with fewer, implicit's threads spend their time waiting for each other


@dataclass
class ALS:
    """Alternating least squares, as a `Ranker` that `compare` can fit and tune like a model.

    The defaults suit log counts of mean 1. Those of ``implicit`` hardly regularize, and rank far worse.
    """

    _search_space: ClassVar[Mapping[str, tuple[object, ...]]] = {
        "n_factors": (64, 128, 256, 512),
        "regularization": (10.0, 30.0, 100.0, 300.0),
        "alpha": (3.0, 10.0, 30.0, 100.0),
    }
    _toy_settings: ClassVar[Mapping[str, object]] = {"n_factors": 2}

    n_factors: int = 128
    regularization: float = 30.0
    alpha: float = 10.0
    seed: int = 0
    n_threads: int | None = None
    half_life: float | None = None  # days

    def __post_init__(self) -> None:
        with needing_extra("compare", "Comparing with ALS"):
            from implicit.cpu.als import AlternatingLeastSquares
        self._solver_class = AlternatingLeastSquares

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The settings by name. None of them is a model, so ``deep`` changes nothing."""
        return asdict(self)

    def fit(self, data: Dataset, progress: bool = False) -> Self:
        """Fit, and return the ranker. ``progress`` is accepted as a model accepts it, and ignored."""
        self.data = data
        counts = weighted(liked_log(data).data, self.half_life, latest_time(data)).pairs
        self._mean_log_count = np.log1p(counts.values).mean()
        self._threads = 1 if data.n_pairs < _MIN_THREADED_PAIRS else allowed_threads(self.n_threads)
        with serial_blas():
            self._solver = self._solver_class(
                self.n_factors,
                self.regularization,
                self.alpha,
                num_threads=self._threads,
                random_state=self.seed,
            )
            self._solver.fit(self._confidences(counts), show_progress=False)
        self._index = ItemIndex(self._solver.item_factors)
        return self

    def rank(self, batch: UserBatch, n: int, seen: Seen) -> Lists:
        own = liked_histories(self.data, batch)
        if batch.users is None:
            with serial_blas():
                factors = self._solver.recalculate_user(np.arange(own.n_users), self._confidences(own))
        else:
            factors = self._solver.user_factors[batch.users]
        if seen is Seen.ONLY:
            scores = dot_products(factors, self._solver.item_factors, own)
            return top_of_pairs(own.pair_users(), own.indices, scores, own.n_users, n)
        return self._index.top(factors, n, excluded_pairs(self.data, batch, seen), self._threads)

    def _confidences(self, pairs: Pairs) -> csr_matrix:
        """log(1 + count), scaled to a mean of 1 over the training data."""
        return csr_matrix(pairs.with_values(np.log1p(pairs.values) / self._mean_log_count).to_scipy())
