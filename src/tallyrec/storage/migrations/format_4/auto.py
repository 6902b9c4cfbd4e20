"""AutoPF, whose clock before format 4 ran by the calendar, and which learned nothing about launches."""

import numpy as np

from tallyrec.storage.arrays import State

_DAY = 86400.0  # seconds


def scorer(old: State) -> State:
    """The model answers as before. Its window counts as empty, so its next update learns again."""
    in_full_if_unsold = np.array([1.0, 0.0])
    new = _with_launch_ratio(
        State({**old.header, "next": None}, old.arrays | {"launch_scales": in_full_if_unsold})
    )
    if old.header["clock"] is None:
        return new
    old_clock = old.child("clock")
    horizon, end = old_clock.number("horizon"), old_clock.number("window_end")
    clock = {
        "horizon": horizon,
        "now": old_clock.number("now"),
        "trading": {"turns": [0.0], "idle": [0.0], "pace": 1.0},
        "window": {"start": end - horizon * _DAY, "end": end, "n_pairs": 0, "n_events": 0},
    }
    return new.with_entries(clock=clock)


def trainer(old: State) -> State:
    """The taste fit of the past starts again, since the log may now be cut elsewhere."""
    header = {name: entry for name, entry in old.header.items() if name != "past"}
    arrays = {name: array for name, array in old.arrays.items() if not name.startswith("past.")}
    return _with_launch_ratio(State(header, arrays))


def _with_launch_ratio(state: State) -> State:
    if "coefficients" not in state.header:
        return state
    arrays = {name: array for name, array in state.arrays.items() if name != "coefficients.new_per_user"}
    return State(state.header, arrays | {"coefficients.launch_ratio": np.zeros(1)})
