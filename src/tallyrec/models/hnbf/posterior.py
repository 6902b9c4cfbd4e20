"""Gamma posteriors of factors: a (rows, K or more, 2) array of each factor's shape and rate."""

from typing import NamedTuple

import numpy as np

from tallyrec.models.hnbf.plan import Plan
from tallyrec.numerics.layout import interleaved
from tallyrec.training.validation import row_uniforms

_COLD_NOISE = 1e-3


class Gammas(NamedTuple):
    """Independent gamma distributions, as two read-only (rows, K) arrays. A mean is shape over rate."""

    shape: np.ndarray
    rate: np.ndarray

    @classmethod
    def of(cls, posterior: np.ndarray) -> "Gammas":
        """Views of a posterior without padding."""
        view = posterior.view()
        view.flags.writeable = False
        return cls(view[..., 0], view[..., 1])


def posterior_means(posterior: np.ndarray, n_factors: int) -> np.ndarray:
    """Each shape over its rate, as (rows, K)."""
    return posterior[:, :n_factors, 0] / posterior[:, :n_factors, 1]


def cold_posterior(plan: Plan, indices: np.ndarray, key: int) -> np.ndarray:
    """The prior for these users or items, with just enough noise to tell the factors apart."""
    noise = _COLD_NOISE * row_uniforms(indices, 2 * plan.n_factors, key)
    return interleaved(plan.factor_shape + noise[:, ::2], plan.prior_scale + noise[:, 1::2])
