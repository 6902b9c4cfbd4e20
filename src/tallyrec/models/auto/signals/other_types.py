"""What a user's other events with an item say about the goal: views and carts, and events that undo."""

import numpy as np

from tallyrec.data.actions import Action
from tallyrec.models.auto.event_types import GROUPS, PART, EventTypes
from tallyrec.models.auto.signal import Feature, Signal
from tallyrec.models.auto.snapshot import People

HALF_LIVES = (1 / 8, 1 / 2, 2)
_FEW_EVENTS = 0.3  # a feature is log(1 + the decayed events over this)
UNDOINGS = {
    Action.PURCHASE: "refund",
    Action.CART: "removal from a cart",
    Action.LIKE: "dislike",
    Action.SAVE: "removal from a list",
    Action.FOLLOW: "unfollowing",
    Action.OTHER: "negative count",
}


class OtherTypes(Signal):
    """Any weights that the caller gives take this signal's place."""

    name = "types"
    part = PART
    PAIR_FEATURES = tuple(
        Feature(f"{group}, half-life {half_life:g}", repeats=0.2 * (group == "cart"))
        for half_life in HALF_LIVES
        for group in GROUPS[1:]
    )

    @classmethod
    def suits(cls, types: EventTypes) -> bool:
        return types.goal is not None and not types.weights

    def pair_features(self, people: People) -> np.ndarray:
        typed, shape = people.typed, (people.histories.n_pairs, len(GROUPS))
        assert typed is not None
        cells = typed.pair_places() * len(GROUPS) + self.snapshot.types.groups[typed.types]
        counts = (
            np.bincount(cells, typed.sizes * typed.decay(each), shape[0] * shape[1]) for each in HALF_LIVES
        )
        return np.log1p(
            np.hstack([each.reshape(shape)[:, 1:] for each in counts]) / _FEW_EVENTS, dtype=np.float32
        )


class Undoings(Signal):
    """Such an event leaves no pair in a history, so it adjusts the odds instead. Each feature is 0 or 1."""

    name = "undoings"
    part = PART
    ADJUSTMENTS = tuple(
        Feature(name, adjustments=-2.0 * (action is Action.LIKE)) for action, name in UNDOINGS.items()
    )

    @classmethod
    def suits(cls, types: EventTypes) -> bool:
        return types.goal is not None

    def adjustments(self, people: People) -> tuple[np.ndarray, np.ndarray]:
        undone = people.undone
        if undone is None:
            return np.empty(0, np.int64), np.empty((0, len(UNDOINGS)), np.float32)
        cells = undone.owners().astype(np.int64) * people.histories.n_items + undone.items
        cells, places = np.unique(cells, return_inverse=True)
        features = np.zeros((len(cells), len(UNDOINGS)), np.float32)
        features[places, undone.types] = 1
        return cells, features
