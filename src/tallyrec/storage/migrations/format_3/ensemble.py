"""EnsemblePF in files of formats 1 and 2.

The first release blended the chains with a neighbour model that no longer exists. Its fits, whose plan lacks
``has_links``, keep their chains and get today's two members in that model's place: the links between items,
and user kNN.
"""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from tallyrec.storage.arrays import Header, State

Value = TypeVar("Value")

_NEW_NAMES = {"rungs": "sizes", "lookalike_weight": "user_knn_weight"}
_USUAL_LINKS_WEIGHT = 1.4
_USER_KNN_RATIO = 1.5  # to the neighbour model's weight. On sparse data the links alone do not replace it


def scorer(settings: Header, state: State) -> State:
    """A fit without links is marked, so that they are fitted when it is restored."""
    arrays = {"user_knn_weight": np.zeros(1)} | _renamed(state.arrays)
    if not _has_links(state):
        weights, user_knn_weight = _without_neighbour_model(arrays["weights"].tolist(), state)
        arrays |= {"weights": np.array(weights), "user_knn_weight": np.array([user_knn_weight])}
    return State({"plan": _plan(settings, state), "links_to_fit": not _has_links(state)}, arrays)


def trainer(settings: Header, state: State) -> State:
    """A fit in progress has no links yet, so it needs no mark."""
    blend = _renamed(state.entry("blend", dict))
    if not _has_links(state):
        blend["weights"], blend["user_knn_weight"] = _without_neighbour_model(blend["weights"], state)
    return State(_renamed(state.header), _renamed(state.arrays)).with_entries(
        plan=_plan(settings, state), blend=blend
    )


def _has_links(state: State) -> bool:
    return bool(state.entry("plan", dict).get("has_links"))


def _plan(settings: Header, state: State) -> Header:
    plan = {name: value for name, value in state.entry("plan", dict).items() if name != "has_links"}
    if _has_links(state):
        return {"has_half_life": False, **plan}
    return {**plan, "has_half_life": settings.get("half_life") is not None}


def _without_neighbour_model(weights: list[float], state: State) -> tuple[list[float], float]:
    """The blend's weights, of which the last becomes the links', and the weight of user kNN."""
    *chain_weights, neighbour_weight = weights
    is_set_by_user = state.entry("plan", dict)["neighbour_weight"] is not None
    links_weight = neighbour_weight if is_set_by_user else _USUAL_LINKS_WEIGHT
    return [*chain_weights, links_weight], _USER_KNN_RATIO * neighbour_weight


def _renamed(entries: Mapping[str, Value]) -> dict[str, Value]:
    return {_NEW_NAMES.get(name, name): value for name, value in entries.items()}
