"""AutoPF in files of format 2, which held its coefficients by position and its links beside them."""

from collections.abc import Mapping
from itertools import compress

from tallyrec.storage.arrays import Header, State, unprefixed
from tallyrec.storage.migrations.format_3 import taste_models

_SHARES = ["half-life 0.0625", "half-life 0.25", "half-life 1", "half-life 4", "all time", "flat"]
_SCORES = ["taste: score", "links: score"]
_ITEMS = [
    "trend: next share",
    "trend: popularity",
    *(f"trend: burst, half-life {half_life}" for half_life in ("1/16", "1/4", "1", "4")),
    "trend: rate of being taken again",
    "trend: recent occasions",
]
_PAIRS = [
    "habit: occasions",
    *(f"habit: occasions, half-life {half_life}" for half_life in ("1/4", "1", "4")),
    "habit: time since the last occasion",
    "habit: time passed over while the user came back",
    "habit: time since the first occasion",
    "habit: usual gap",
    "habit: taken only once",
]
_USERS = [
    "activity: occasions",
    "activity: time since the last occasion",
    "activity: time since the first occasion",
    "activity: recent occasions",
    "activity: recent new items",
    "activity: regularity",
    "activity: occasions an item",
]
_PRODUCTS = [f"{feature} times {user}" for feature in [*_SCORES, _ITEMS[0]] for user in _USERS[:2]]
_POSITIONS = {
    "mixture": _SHARES,
    "ranking": [*_SCORES, *_PRODUCTS, *_ITEMS],
    "cold_start": _ITEMS,
    "new": ["share, low", "share, middle", "share, high", *_USERS, "intercept"],
    "repeats": ["share", *_PAIRS, *_ITEMS, *_USERS, "intercept"],
    "activity": [*_USERS, "intercept"],
    "user_least": _USERS,
    "user_mean": _USERS,
    "user_greatest": _USERS,
}
_ALWAYS = ["activity", "taste"]
_WITH_TIMES = ["trend", "links", "habit"]
_SHARED_SETTINGS = {"n_factors", "seed", "n_threads", "half_life"}


def settings(model: str, old: Header) -> Header:
    """A taste model that was given as an object was saved with all of its settings, which are migrated."""
    described = old["taste"]
    if not isinstance(described, Mapping) or not described.keys() >= _SHARED_SETTINGS:
        return old
    return {**old, "taste": {"model": described["model"], **taste_models.settings(*_taste(old))}}


def scorer(model: str, old_settings: Header, state: State) -> State:
    """The links become one signal's state."""
    clock = state.header["clock"]
    coefficients = _coefficients(state, has_times=clock is not None)
    signals = State({name: {} for name in coefficients.entry("signals", list)}, {})
    if clock is not None:
        links = {name: array for name, array in state.arrays.items() if name.startswith("links.")}
        signals = signals.with_child("links", State({}, links))
    return (
        State({"clock": clock}, {})
        .with_child("taste", taste_models.scorer(*_taste(old_settings), state.child("taste")))
        .with_child("signals", signals)
        .with_child("coefficients", coefficients)
    )


def trainer(model: str, old_settings: Header, state: State) -> State:
    """It holds the taste fit of the whole log, and then either that of the past or the coefficients."""
    migrated = State({}, {})
    for name in state.header.keys() & {"whole", "past"}:
        migrated = migrated.with_child(name, _taste_fit(*_taste(old_settings), state.child(name)))
    if "weights" not in state.header:
        return migrated
    has_times = bool(state.arrays["weights.reliability"][2].any())  # only then is activity learned
    return migrated.with_child("coefficients", _coefficients(state, has_times))


def _taste(old: Header) -> tuple[str, Header]:
    """The name and the settings of the taste model."""
    described = old["taste"] or "ensemble"
    taste = dict(described) if isinstance(described, Mapping) else {"model": described}
    return str(taste.pop("model")).lower(), taste


def _taste_fit(model: str, settings: Header, state: State) -> State:
    if "scorer" in state.header:
        return state.with_child("scorer", taste_models.scorer(model, settings, state.child("scorer")))
    return state.with_child("trainer", taste_models.trainer(model, settings, state.child("trainer")))


def _coefficients(state: State, has_times: bool) -> State:
    """Name each position. A fit without times held unused values for the signals that need times."""
    arrays = unprefixed("weights", state.arrays)
    arrays["cold_start"] = arrays.pop("trend")
    arrays["user_least"], arrays["user_mean"], arrays["user_greatest"] = arrays.pop("traits")
    unused = () if has_times else tuple(_WITH_TIMES)
    header = {"signals": _ALWAYS + _WITH_TIMES if has_times else _ALWAYS}
    for field, names in _POSITIONS.items():
        if len(arrays[field]) != len(names):
            raise ValueError(f"{field} does not have {len(names)} values")
        used = [not name.startswith(unused) for name in names]
        header[field] = list(compress(names, used))
        arrays[field] = arrays[field][used]
    return State(header, arrays)
