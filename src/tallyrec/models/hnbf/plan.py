"""Everything that decides a variational fit, with no default left open."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.hnbf.kernels.epoch import FIXED, LEARNED, POISSON, Dispersion, Priors
from tallyrec.numerics.layout import round_up
from tallyrec.numerics.primitives.lanes import WIDTH

Family = Literal["fasthnbf", "hnbf", "nbf", "hpf"]
Stopping = Literal["ranking", "likelihood", "none"]

USUAL_FACTORS = 20  # for which the priors were chosen
_MIN_GROUPED = 96  # factors
_GROUP_FACTORS = 250  # past two groups
_MAX_VALUE = 1e12  # in the plan's units


@dataclass(frozen=True)
class Plan:
    """The settings with every default filled in. Model files store the fields by name."""

    family: Family
    n_factors: int
    seed: int
    binarize: bool
    unit: float  # values are divided by this
    typical: float  # the median value, in those units
    factor_shape: float  # a
    scale_shape: float  # b
    scale_rate: float  # c
    exposure: float  # r, for NBF
    zero_shape: float  # g0, or K g0 for FastHNBF under a preset
    zero_exposure: float  # h0
    warm_sweeps: int  # 0 for a cold start
    max_epochs: int
    stopping: Stopping
    fold_in_steps: int
    least_peak: float  # fold-in scales a history up until its largest value is at least this

    @property
    def is_dense(self) -> bool:
        """Whether an epoch visits every cell, and not only the pairs."""
        return self.family in ("hnbf", "nbf")

    @property
    def learns_exposure(self) -> bool:
        """Whether each pair has an exposure r of its own."""
        return self.family in ("fasthnbf", "hnbf")

    @property
    def warm_groups(self) -> list[tuple[int, int]]:
        """The first and the stop of each group of the padded factors, which the warm start fits by itself.

        A mean of separate fits ranks better than one large fit, which is noisy on small or dense data.
        """
        n_groups = 1 if self.n_factors < _MIN_GROUPED else max(2, round(self.n_factors / _GROUP_FACTORS))
        starts = [WIDTH * round(self.n_factors * number / n_groups / WIDTH) for number in range(n_groups)]
        return list(pairwise([*starts, round_up(self.n_factors)]))

    @property
    def prior_scale(self) -> float:
        """The prior mean b / c of epsilon and eta."""
        return self.scale_shape / self.scale_rate

    @property
    def priors(self) -> Priors:
        """The factors' priors, as the kernels take them."""
        posterior_scale_shape = self.scale_shape + self.n_factors * self.factor_shape
        return Priors(self.factor_shape, posterior_scale_shape, self.scale_rate)

    def pair_dispersion(self, exposure_mean: float) -> Dispersion:
        """The prior of d on pairs, where g+ = h+ = ``exposure_mean``."""
        if self.learns_exposure:
            return Dispersion(LEARNED, exposure_mean, 1.0)
        return Dispersion(FIXED if self.family == "nbf" else POISSON, self.exposure, 1.0)

    @property
    def zero_dispersion(self) -> Dispersion:
        """The prior of d on zeros."""
        if self.family == "nbf":
            return Dispersion(FIXED, self.exposure, 1.0)
        return Dispersion(LEARNED, self.zero_shape, self.zero_shape / self.zero_exposure)

    @property
    def max_idle_deviation(self) -> float:
        """How far gamma and delta may deviate from 1 while FastHNBF's zero model is skipped.

        The second term is where the K squared deviations would begin to lower mu against g0 / h0.
        """
        return min(1e-5, 0.3 * math.sqrt(2 * self.zero_dispersion.rate / self.n_factors))

    def in_units(self, pairs: Pairs) -> Pairs:
        """The pairs with their values as the model sees them: binarized, or divided by the unit."""
        if self.binarize:
            return pairs.binary()
        if self.unit == 1:
            return pairs
        return pairs.with_values(np.minimum(pairs.values, _MAX_VALUE * self.unit) / np.float32(self.unit))

    def scaled_up(self, histories: Pairs) -> Pairs:
        """Scale up each history whose values are all so small that the prior would drown them.

        ``histories`` is in the plan's units.
        """
        degrees = histories.user_degrees()
        has_pairs = degrees > 0
        user_peaks = np.maximum.reduceat(histories.values, histories.indptr[:-1][has_pairs])
        if (user_peaks >= self.least_peak).all():
            return histories
        peaks = user_peaks.repeat(degrees[has_pairs])
        scaled = histories.values / peaks * np.float32(self.least_peak)
        return histories.with_values(np.where(peaks < self.least_peak, scaled, histories.values))
