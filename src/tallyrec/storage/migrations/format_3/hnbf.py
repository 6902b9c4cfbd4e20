"""FastHNBF and its relatives in files of formats 1 and 2."""

import numpy as np

from tallyrec.storage.arrays import Header, State


def scorer(state: State) -> State:
    """A plan without ``least_peak`` scaled no history up."""
    return state.with_entries(plan={"least_peak": 0.0, **state.entry("plan", dict)})


def trainer(settings: Header, state: State) -> State:
    """A rule without ``closing_epochs`` ran three. The first release's warm start was a Gibbs sampler."""
    state = state.with_entries(rule={"closing_epochs": 3, **state.entry("rule", dict)})
    return _with_soft_counts(settings, state) if "users.label_counts" in state.arrays else state


def _with_soft_counts(settings: Header, state: State) -> State:
    """The sampler gave each pair one factor as its label. The counts of those labels start the sweeps."""
    user_counts = state.arrays["users.label_counts"]
    n_pairs = len(state.arrays["users.pair.labels"]) + state.entry("n_held", int)
    prior_weight = float(np.clip(0.1 * (n_pairs / max(1, len(user_counts))), 2, 10))
    user_prior = np.float32(prior_weight / max(1, state.child("plan").entry("n_factors", int)))
    item_prior = user_prior / np.float32(8)
    item_counts = np.maximum(state.arrays["items.weights"] - item_prior, 0)
    arrays = {
        "users.counts": user_counts,
        "users.weights": user_counts + user_prior,
        "items.counts": item_counts,
        "items.weights": item_counts + item_prior,
        "items.totals": state.arrays["items.totals"],
    }
    sweeps = state.entry("sweeps", int)
    if settings["warm_sweeps"] is None:  # the sampler took more sweeps by default
        sweeps = min(sweeps, int(np.clip(3e7 / max(1, n_pairs), 28, 100)))
    return State(state.header, arrays).with_entries(sweeps=sweeps)
