"""Telling the user of events that lie beyond a log's present."""

import logging

import numpy as np

from tallyrec.data.events import Events
from tallyrec.data.present import present
from tallyrec.data.splits import time_text
from tallyrec.data.traffic import DAY
from tallyrec.messages import counted

logger = logging.getLogger(__name__)


def noted_present(events: Events, consequence: str) -> float:
    """The log's present. If it has later events, name them and the ``consequence``.

    That is a warning if they are more than a day later, since their dates are then probably wrong.
    """
    now = present(events.users, events.times)
    strays = events.where(events.times > now)
    if len(strays):
        last = float(strays.times.max())
        logger.log(
            logging.WARNING if last > now + DAY else logging.INFO,
            "The log's regular events end on %s, and it has %s of %s after that, up to %s. %s",
            time_text(now),
            counted(len(strays), "event"),
            counted(len(np.unique(strays.users)), "user"),
            time_text(last),
            consequence,
        )
    return now
