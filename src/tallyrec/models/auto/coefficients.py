"""What AutoPF learns from a window of the log, and the values from which it starts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallyrec.errors import ModelFileError
from tallyrec.models.auto import signals
from tallyrec.models.auto.features import INTERCEPT, SHARE, SHARE_SEGMENTS, FeatureNames
from tallyrec.models.auto.forecast import Forecast
from tallyrec.models.auto.signal import SignalTypes
from tallyrec.storage.arrays import State, checked

ByName = Mapping[str, float]
"""A number for each of some features. One that is missing counts as zero."""

N_BINS = 12
LOGISTIC_REGRESSIONS = ("new", "repeats", "activity")

_MAX_COEFFICIENT = 1e4
_CERTAIN = 30.0  # a logit
_REGRESSIONS = ("ranking", "cold_start", "adjustments", *LOGISTIC_REGRESSIONS)
_BY_NAME = (*_REGRESSIONS, "user_least", "user_mean", "user_greatest")


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The regressions over the features of some signals."""

    signal_types: SignalTypes
    forecast: Forecast  # of an item's next share
    ranking: ByName  # the softmax over a user's new items
    cold_start: ByName  # the same by item features alone, for someone of unknown taste
    new: ByName  # the logistic regression for an active user's new items
    repeats: ByName  # that for their own items
    activity: ByName  # that for being active
    adjustments: ByName  # added to the log odds of `new` or `repeats`
    user_least: ByName  # these three describe the user features in the window
    user_mean: ByName
    user_greatest: ByName
    launch_ratio: float  # the window's new pairs with items that had no past, over those with the others
    knots: np.ndarray  # (2,): the log shares at which the slope of `new` changes
    reliability: np.ndarray  # (LOGISTIC_REGRESSIONS, N_BINS, 3): cases, their probabilities' sum, hits

    @classmethod
    def usual(cls, types: SignalTypes) -> Self:
        """The centres of the priors: round figures near those that shop and rating logs arrive at."""
        names = FeatureNames(types)

        def declared(terms: list[str], regression: str) -> dict[str, float]:
            known = {name: getattr(feature, regression) for name, feature in names.features.items()}
            return {name: known.get(name, 0.0) for name in terms}

        zeros = dict.fromkeys(names.users, 0.0)
        return cls(
            signal_types=types,
            forecast=Forecast.usual(),
            ranking=declared(names.ranking, "ranking"),
            cold_start=declared(names.items, "cold_start"),
            new=dict.fromkeys(SHARE_SEGMENTS, 1.0) | zeros | {INTERCEPT: -5.0},
            repeats=declared(names.repeats, "repeats") | {SHARE: 0.3},
            activity=zeros | {INTERCEPT: _CERTAIN},
            adjustments=declared(names.adjustments, "adjustments"),
            user_least=zeros,
            user_mean=zeros,
            user_greatest=zeros,
            launch_ratio=0.0,
            knots=np.array([-7.0, -5.0]),
            reliability=np.zeros((3, N_BINS, 3)),
        )

    @classmethod
    def without_times(cls) -> Self:
        """Taste ranks alone, and every user counts as active."""
        usual = cls.usual(signals.WITHOUT_TIMES)
        return replace(usual, ranking=dict.fromkeys(FeatureNames(usual.signal_types).scores, 1.0))

    @classmethod
    def restore(cls, state: State) -> Self:
        """Undo `state`, checking everything."""
        saved_signals = state.entry("signals", list)
        types = tuple(kind for kind in signals.SIGNALS if kind.name in saved_signals)
        _require_known("signal", saved_signals, [kind.name for kind in types])
        if not set(signals.WITHOUT_TIMES) <= set(types):
            raise ValueError("a signal that every fit has is missing")
        usual = cls.usual(types)
        by_name = {}
        for field in _BY_NAME:
            names = state.entry(field, list)
            _require_known("feature", names, getattr(usual, field))
            limits = -_MAX_COEFFICIENT, _MAX_COEFFICIENT
            values = (
                checked(state.arrays, field, np.float64, (len(names),), *limits) if names else np.empty(0)
            )
            by_name[field] = named(names, values)
        return cls(
            signal_types=types,
            forecast=Forecast.restore(state.child("forecast")),
            launch_ratio=checked(state.arrays, "launch_ratio", np.float64, (1,), high=1e12).item(),
            knots=checked(state.arrays, "knots", np.float64, (2,), -_MAX_COEFFICIENT, _MAX_COEFFICIENT),
            reliability=checked(state.arrays, "reliability", np.float64, (3, N_BINS, 3), high=1e18),
            **by_name,
        )

    def state(self) -> State:
        """The names go in the header, and the values in arrays of the same order."""
        by_name: dict[str, ByName] = {field: getattr(self, field) for field in _BY_NAME}
        header = {field: list(values) for field, values in by_name.items()}
        header["signals"] = [kind.name for kind in self.signal_types]
        arrays = {field: vector(values, values) for field, values in by_name.items() if values}
        arrays |= {"knots": self.knots, "reliability": self.reliability}
        state = State(header, arrays | {"launch_ratio": np.array([self.launch_ratio])})
        return state.with_child("forecast", self.forecast.state())

    def cover(self, types: SignalTypes) -> bool:
        """Whether these were learned with every feature of these signals, and with no other signal."""
        usual = self.usual(types)
        return self.signal_types == types and all(
            getattr(usual, field).keys() <= getattr(self, field).keys() for field in _REGRESSIONS
        )

    def only_of(self, types: SignalTypes) -> Self:
        """These coefficients with zeros for the features of all other signals."""
        usual = self.usual(types)
        kept = {
            field: {name: getattr(self, field).get(name, 0.0) for name in getattr(usual, field)}
            for field in _REGRESSIONS
        }
        return replace(self, **kept)  # type: ignore[arg-type]


def vector(values: ByName, names: Iterable[str]) -> np.ndarray:
    """The values of these names, in float64."""
    return np.array([values.get(name, 0.0) for name in names], np.float64)


def named(names: Iterable[str], values: np.ndarray) -> dict[str, float]:
    """Undo `vector`."""
    return dict(zip(names, values.tolist(), strict=True))


def _require_known(noun: str, saved: Iterable[str], known: Iterable[str]) -> None:
    """Refuse what this release cannot compute, since leaving it out would change the scores."""
    if unknown := sorted(set(saved) - set(known)):
        raise ModelFileError(
            f"This AutoPF was saved with the {noun} {unknown[0]!r}, which this release lacks.",
            "Upgrade tallyrec, or fit the model again.",
        )
