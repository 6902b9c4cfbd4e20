"""AutoPF's signals. A new one is a file here, and a line at the end of `SIGNALS`."""

from tallyrec.models.auto.signal import SignalTypes
from tallyrec.models.auto.signals import activity, habit, links, taste, trend

# An explanation adds them in this order, so those that share a part stand together. Taste must be the first
# that has scores.
SIGNALS: SignalTypes = (
    activity.Activity,
    trend.Trend,
    taste.Taste,
    links.RecentLinks,
    habit.Habit,
)

# Without times, taste ranks alone and the users' activity only calibrates.
WITHOUT_TIMES: SignalTypes = (activity.Activity, taste.Taste)
