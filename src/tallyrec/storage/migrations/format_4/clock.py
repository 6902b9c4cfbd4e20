"""AutoPF's clock, which before format 4 ran by the calendar and knew only the end of its window."""

from tallyrec.storage.arrays import State

_DAY = 86400.0  # seconds


def migrated(file: State) -> State:
    """The file with this part in the layout of format 4."""
    if file.header.get("model") != "auto":
        return file
    if "posterior" in file.header:
        return file.with_child("posterior", _scorer(file.child("posterior")))
    return file.with_child("run", _trainer(file.child("run")))


def _scorer(scorer: State) -> State:
    """The model answers as before. Its window counts as empty, so its next update learns again."""
    if scorer.header["clock"] is None:
        return scorer
    old = scorer.child("clock")
    horizon, end = old.number("horizon"), old.number("window_end")
    clock = {
        "horizon": horizon,
        "now": old.number("now"),
        "trading": {"turns": [0.0], "idle": [0.0], "pace": 1.0},
        "window": {"start": end - horizon * _DAY, "end": end, "n_pairs": 0, "n_events": 0},
    }
    return scorer.with_entries(clock=clock)


def _trainer(trainer: State) -> State:
    """The taste fit of the past starts again, since the log may now be cut elsewhere."""
    header = {name: entry for name, entry in trainer.header.items() if name != "past"}
    return State(
        header, {name: each for name, each in trainer.arrays.items() if not name.startswith("past.")}
    )
