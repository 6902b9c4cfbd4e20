"""From the user's settings and a summary of the data to a complete plan."""

import logging
from dataclasses import fields, replace

import numpy as np

from tallyrec.messages import option
from tallyrec.models.hnbf.plan import USUAL_FACTORS, Family, Plan, Stopping
from tallyrec.models.hnbf.settings import PoissonSettings, VariationalSettings
from tallyrec.models.hnbf.summary import DataSummary

logger = logging.getLogger(__name__)

_MAX_UPDATE_EPOCHS = 15
_MIN_UPDATE_SWEEPS = 12
_STOPPING: dict[bool | str, Stopping] = {  # by the value of early_stopping
    True: "ranking",
    False: "none",
    "ranking": "ranking",
    "likelihood": "likelihood",
}


def make_plan(family: Family, settings: VariationalSettings, summary: DataSummary) -> Plan:
    """Fill each setting left at None from the preset if there is one, and otherwise from the data."""
    plan = _plan_from_data(family, settings, summary)
    plan = (
        _for_its_factors(plan, settings) if settings.preset is None else _with_preset(plan, settings.preset)
    )
    plan = _with_given_settings(plan, settings)
    if settings.preset is not None and family == "fasthnbf":
        # The authors' code counts the prior of mu and pi once for each factor. Otherwise long fits drift.
        plan = replace(plan, zero_shape=plan.n_factors * plan.zero_shape)
    return plan


def warn_of_small_zero_exposure(plan: Plan, summary: DataSummary) -> None:
    """Warn if FastHNBF's zeros are likely to count for too little.

    The bound is a rule of thumb: a user's mean total count times a pair's mean count.
    """
    total = summary.total / plan.unit
    bound = total / summary.n_users * total / summary.n_pairs
    if plan.family == "fasthnbf" and plan.zero_exposure < bound:
        logger.warning(
            "%s is %g, and on these counts a value below about %.2g is likely to ruin the ranking. "
            "Raise it, or leave it and any preset out so that it comes from the data.",
            option("zero_exposure"),
            plan.zero_exposure,
            bound,
        )


def shortened_for_update(plan: Plan) -> Plan:
    """The plan with fewer sweeps and epochs, for a fit that starts from a previous one."""
    return replace(
        plan,
        warm_sweeps=max(plan.warm_sweeps // 4, _MIN_UPDATE_SWEEPS),
        max_epochs=min(plan.max_epochs, _MAX_UPDATE_EPOCHS),
        stopping="none",
    )


def _plan_from_data(family: Family, settings: VariationalSettings, summary: DataSummary) -> Plan:
    """The defaults that suit this data."""
    binarize = isinstance(settings, PoissonSettings) and settings.binarize
    if binarize:
        unit = 1.0
        median = 1.0
        total = float(summary.n_pairs)
    else:
        unit = 1.0 if settings.preset else min(summary.median, 1.0)  # the prior would drown tiny values
        median = summary.median / unit
        total = summary.total / unit
    return Plan(
        family=family,
        n_factors=settings.n_factors,
        seed=settings.seed,
        binarize=binarize,
        unit=unit,
        typical=median,
        factor_shape=float(np.clip(0.3 * total / summary.n_pairs, 0.3, 3.0)),
        scale_shape=0.1,
        scale_rate=0.1,
        exposure=200.0,
        zero_shape=10.0,
        zero_exposure=float(np.clip(100 * total**2, 1e8, 1e30)),  # so large that the zero model stays idle
        warm_sweeps=int(np.clip(3e7 / summary.n_pairs, 28, 100)),
        max_epochs=100,
        stopping="ranking",
        fold_in_steps=5,
        least_peak=median,
    )


def _for_its_factors(plan: Plan, settings: VariationalSettings) -> Plan:
    """The defaults for the usual number of factors, changed to suit a larger one.

    A row's prior weighs K a, which must not come to drown its counts. And many factors can fit a row's noise,
    as every further step of fold-in does, and every epoch that blends the warm start's groups.
    """
    share = min(USUAL_FACTORS / plan.n_factors, 1)
    has_groups = len(plan.warm_groups) > 1 and settings.warm_sweeps != 0
    least_shape = max(max(2.4 * plan.typical, 4) / plan.n_factors, 0.01)
    return replace(
        plan,
        factor_shape=min(plan.factor_shape, max(plan.factor_shape * share**2, least_shape)),
        fold_in_steps=max(round(plan.fold_in_steps * share**0.4), 2),
        max_epochs=1 if has_groups and not settings.early_stopping else plan.max_epochs,
    )


def _with_preset(plan: Plan, preset: str) -> Plan:
    """The plan with the settings of Kuo and Chen's own code."""
    for_counts = preset == "paper-counts"
    if plan.family == "nbf":
        plan = replace(plan, factor_shape=0.3, scale_shape=0.3, scale_rate=0.3)
    elif for_counts and not plan.binarize:
        plan = replace(plan, factor_shape=3.0, scale_shape=0.1, scale_rate=0.1)
    else:
        plan = replace(plan, factor_shape=0.3, scale_shape=0.1, scale_rate=1.0)
    return replace(
        plan,
        zero_exposure=1e8,
        warm_sweeps=0,
        max_epochs=400 if for_counts else 300,
        stopping="none",
        fold_in_steps=30,
        least_peak=0.0,
    )


def _with_given_settings(plan: Plan, settings: VariationalSettings) -> Plan:
    """The plan with every setting that is not None in place of the field of the same name."""
    values = {field.name: getattr(settings, field.name, None) for field in fields(plan)}
    plan = replace(plan, **{name: value for name, value in values.items() if value is not None})
    if settings.early_stopping is not None:
        plan = replace(plan, stopping=_STOPPING[settings.early_stopping])
    return plan
