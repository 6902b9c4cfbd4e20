"""One epoch of every variational family, densely and in float64, from the equations in the docs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln


def gap(r):
    return np.where(r > 1e5, 0.5 + 1 / (12 * r), r * (np.log(r) - digamma(r)))


@dataclass
class Side:
    shape: np.ndarray
    rate: np.ndarray
    scale: np.ndarray  # epsilon or eta
    zero_factors: np.ndarray  # gamma or delta
    zero_exposure: np.ndarray  # mu or pi

    @property
    def mean(self):
        return self.shape / self.rate

    @property
    def log_mean(self):
        return digamma(self.shape) - np.log(self.rate)


class Oracle:
    def __init__(self, plan, x, users, items, exposures, exposure_mean):
        self.plan, self.x, self.users, self.items = plan, x, users, items
        self.r, self.h = exposures, exposure_mean

    def epoch(self):
        plan, x, users, items, on = self.plan, self.x, self.users, self.items, self.x > 0
        k, g0, h0 = plan.n_factors, plan.zero_shape, plan.zero_exposure
        s = users.mean @ items.mean.T
        phi = np.exp(users.log_mean[:, None, :] + items.log_mean[None, :, :])
        parts = x[:, :, None] * phi / phi.sum(axis=2, keepdims=True)
        d = np.ones_like(s)
        if plan.family == "nbf":
            d = (plan.exposure + x) / (plan.exposure + s)
        elif plan.family != "hpf":
            d = (self.r + x) / (self.r + s)
            g, h = np.where(on, self.h, g0), np.where(on, self.h, h0)
            self.r = (g + gap(self.r)) / (g / h + (d - 1) - np.log(d))
            self.h = min(x[on].mean() ** 2 / s[on].var(), x[on].mean() / 3)
        if plan.family == "fasthnbf":
            self._update_zero_model(users, (s * ~on) @ items.zero_factors)
            d = np.where(on, d, users.zero_factors @ items.zero_factors.T / k)
            self._update_zero_model(items, (s * ~on).T @ users.zero_factors)
        for side, other, own_parts, own_d in (
            (users, items, parts.sum(1), d),
            (items, users, parts.sum(0), d.T),
        ):
            side.shape, side.rate = plan.factor_shape + own_parts, side.scale[:, None] + own_d @ other.mean
            side.scale = (plan.scale_shape + k * plan.factor_shape) / (
                plan.scale_rate + side.mean.sum(axis=1)
            )

    def _update_zero_model(self, side, on_zeros):
        k, g0, h0, mu = self.plan.n_factors, self.plan.zero_shape, self.plan.zero_exposure, side.zero_exposure
        side.zero_factors = factors = mu[:, None] / (mu[:, None] + on_zeros / k)
        side.zero_exposure = (g0 + k * gap(mu)) / (g0 / h0 + ((factors - 1) - np.log(factors)).sum(axis=1))


def elbo(plan, x, users, items):
    """HPF's or NBF's evidence lower bound up to a constant, with the allocations and d at their optima."""
    s = users.mean @ items.mean.T
    bound = (x * np.log(np.exp(users.log_mean) @ np.exp(items.log_mean).T)).sum()
    bound -= s.sum() if plan.family == "hpf" else ((plan.exposure + x) * np.log(plan.exposure + s)).sum()
    a, scale_shape = plan.factor_shape, plan.scale_shape + plan.n_factors * plan.factor_shape
    for side in (users, items):
        log_scale = digamma(scale_shape) - np.log(scale_shape / side.scale)
        bound += (a * log_scale[:, None] + (a - 1) * side.log_mean - side.scale[:, None] * side.mean).sum()
        bound += ((plan.scale_shape - 1) * log_scale - plan.scale_rate * side.scale).sum()
        bound += _entropy(side.shape, side.rate) + _entropy(scale_shape, scale_shape / side.scale)
    return bound


def _entropy(shape, rate):
    return (shape - np.log(rate) + gammaln(shape) + (1 - shape) * digamma(shape)).sum()
