"""AutoPF's signals. A new one is a file here, and a line at the end of `SIGNALS`."""

from tallyrec.models.auto.event_types import EventTypes
from tallyrec.models.auto.signal import SignalTypes
from tallyrec.models.auto.signals import activity, goal, habit, links, other_types, taste, trend, weights

# An explanation adds them in this order, so those that share a part stand together. Taste must be the first
# that has scores.
SIGNALS: SignalTypes = (
    activity.Activity,
    trend.Trend,
    taste.Taste,
    links.RecentLinks,
    habit.Habit,
    goal.GoalEvents,
    weights.Weights,
    other_types.OtherTypes,
    other_types.Undoings,
)

# Without times, taste ranks alone and the users' activity only calibrates.
WITHOUT_TIMES: SignalTypes = (activity.Activity, taste.Taste)


def suiting(types: EventTypes) -> SignalTypes:
    """The signals of a fit with times and these event types."""
    return tuple(kind for kind in SIGNALS if kind.suits(types))
