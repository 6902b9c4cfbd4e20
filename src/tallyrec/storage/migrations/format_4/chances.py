"""AutoPF's launches, of which it learned nothing before format 4."""

import numpy as np

from tallyrec.storage.arrays import State


def migrated(file: State) -> State:
    """The model answers as before: an item without events counts in full, and no other is a launch."""
    if file.header.get("model") != "auto":
        return file
    name = "posterior" if "posterior" in file.header else "run"
    state = file.child(name)
    arrays = {key: array for key, array in state.arrays.items() if key != "coefficients.new_per_user"}
    if "coefficients" in state.header:
        arrays["coefficients.launch_ratio"] = np.zeros(1)
    if name == "posterior":
        arrays["launch_scales"] = np.array([1.0, 0.0])
    return file.with_child(name, State(state.header, arrays))
