"""The signals of what comes next in a visit."""

from tallyrec.models.auto.next.signal import Signal
from tallyrec.models.auto.next.signals.followers import Followers
from tallyrec.models.auto.next.signals.habit import Habit
from tallyrec.models.auto.next.signals.taste import Taste
from tallyrec.models.auto.next.signals.together import Together
from tallyrec.models.auto.next.signals.trend import Trend

SIGNALS: tuple[type[Signal], ...] = (Followers, Together, Taste, Habit, Trend)
