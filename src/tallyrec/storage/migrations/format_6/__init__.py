"""From format 5 to format 6. AutoPF's next share was a plain mixture, and its links had another form."""

import numpy as np

from tallyrec.storage.arrays import State

_SHARES = ["half-life 0.0625", "half-life 0.25", "half-life 1", "half-life 4", "all time", "flat"]
_FORM_OF_LINKS = (0.0, 0.0, 0.0, 1.0)


def model(file: State) -> State:
    """The model answers as before. Its window counts as empty, so its next update learns again."""
    if file.header["model"] != "auto":
        return file
    scorer = file.child("posterior")
    scorer = scorer.with_child("coefficients", _with_forecast(scorer.child("coefficients")))
    if "links" in scorer.entry("signals", dict):
        scorer = State(scorer.header, scorer.arrays | {"signals.links.form": np.array(_FORM_OF_LINKS)})
    if scorer.header["clock"] is not None:
        clock = scorer.child("clock")
        window = {**clock.entry("window", dict), "n_pairs": 0, "n_events": 0}
        scorer = scorer.with_child("clock", clock.with_entries(window=window))
    return file.with_child("posterior", scorer)


def checkpoint(file: State) -> State:
    """The fit keeps its taste models, and learns the coefficients again for today's features."""
    if file.header["model"] != "auto":
        return file
    run = file.child("run")
    header = {name: entry for name, entry in run.header.items() if name != "coefficients"}
    arrays = {name: array for name, array in run.arrays.items() if not name.startswith("coefficients.")}
    return file.with_child("run", State(header, arrays)).with_entries(finished=False)


def _with_forecast(coefficients: State) -> State:
    header, arrays = dict(coefficients.header), dict(coefficients.arrays)
    if header.pop("mixture") != _SHARES:
        raise ValueError("the mixture is of other shares")
    forecast = State({}, {"mixture": arrays.pop("mixture")})
    return State(header, arrays).with_child("forecast", forecast)
