"""A fitted variational model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.inference.stored import checked
from tallyrec.inference.variational.fold_in import fold_in
from tallyrec.inference.variational.plan import Plan
from tallyrec.inference.variational.users import ItemView
from tallyrec.inference.variational.zeros import posterior_means
from tallyrec.kernels import epoch
from tallyrec.kernels.layout import woven
from tallyrec.kernels.threads import serial_blas
from tallyrec.ranking.scorer import FactorScorer


@dataclass(eq=False)
class VariationalScorer(FactorScorer):
    plan: Plan
    user_posterior: np.ndarray  # (users, K, 2): shapes and rates
    item_posterior: np.ndarray
    item_totals: np.ndarray
    exposure_mean: float
    zero_factors: np.ndarray | None

    def __post_init__(self) -> None:
        self.user_factors = posterior_means(self.user_posterior, self.plan.n_factors)
        self.item_factors = posterior_means(self.item_posterior, self.plan.n_factors)

    @classmethod
    def restore(
        cls, facts: Mapping[str, Any], arrays: Mapping[str, np.ndarray], pairs: Pairs
    ) -> "VariationalScorer":
        plan = Plan(**facts["plan"])
        users, items = (
            checked(arrays, name, np.float32, (n_rows, plan.n_factors, 2), least=1e-30)
            for name, n_rows in zip(("user_posterior", "item_posterior"), pairs.shape, strict=True)
        )
        totals = checked(arrays, "item_totals", np.float64, (plan.n_factors,))
        delta = (
            checked(arrays, "zero_factors", np.float32, items.shape[:2]) if "zero_factors" in arrays else None
        )
        return cls(plan, users, items, totals, float(facts["exposure_mean"]), delta)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        names = ("user_posterior", "item_posterior", "item_totals", "zero_factors")
        arrays = {name: array for name in names if (array := getattr(self, name)) is not None}
        return {"plan": asdict(self.plan), "exposure_mean": self.exposure_mean}, arrays

    def fold_in(self, histories: Pairs) -> np.ndarray:
        with serial_blas():
            users = fold_in(self.plan, self.plan.in_units(histories), self.view)
        return posterior_means(users.posterior, self.plan.n_factors)

    @cached_property
    def view(self) -> ItemView:
        means = woven(self.item_posterior[..., 0], self.item_posterior[..., 1])
        epoch.fill_means(means, means)
        return ItemView(means, self.item_totals, self.exposure_mean, self.zero_factors)
