"""A tiny family that uses all that a scorer may offer, with scores that can be worked out by hand."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import tallyrec
from tallyrec.query.capabilities import HasColdStart, HasLoadings, HasPairRates
from tallyrec.query.scorer import Explanation, Scorer
from tallyrec.settings import Settings
from tallyrec.storage.arrays import State
from tallyrec.training.trainer import Progress, Trainer

DAY = 86400.0
NOW = pd.Timestamp("2024-01-10", tz="UTC").timestamp()
PRIOR = 0.2
TASTE = 0.01  # for each item of a history
TREND = -0.02  # times the item's index
HABIT = 0.4  # for an event now, halving each day


def timed_frame():
    rows = ["ana a 2024-01-10", "ana b 2024-01-09", "ana b 2024-01-08", "bo b 2024-01-10", "cy c 2024-01-07"]
    return pd.DataFrame([row.split() for row in rows], columns=["user", "item", "time"])


class TimedScorer(Scorer, HasColdStart, HasLoadings, HasPairRates):
    scores_are_probabilities = True
    block_users = 2

    def __init__(self, data):
        self.data = data

    def habits(self, batch):
        events = batch.events if batch.users is None else self.data.events
        if events is None:
            return HABIT * (batch.histories.to_scipy().toarray() > 0)
        n_rows = batch.histories.n_users if batch.users is None else self.data.n_users
        habits = np.zeros((n_rows, self.data.n_items))
        np.maximum.at(habits, (events.users, events.items), HABIT * 0.5 ** ((NOW - events.times) / DAY))
        return habits if batch.users is None else habits[batch.users]

    def dense(self, batch):
        tastes = TASTE * batch.histories.user_degrees()[:, None]
        return (self.cold_start_scores() + tastes + self.habits(batch)).astype(np.float32)

    def cold_start_scores(self):
        return PRIOR + TREND * np.arange(self.data.n_items)

    def block_scorer(self, batch, with_seen=True):
        return self.dense(batch).__getitem__

    def explanation(self, batch, item):
        terms = {"trend": TREND * item, "habit": self.habits(batch)[0, item]}
        return Explanation(np.full(batch.histories.n_pairs, TASTE), PRIOR, terms)

    def pair_rates(self, batch):
        return self.dense(batch)

    def user_loadings(self):
        return np.ones((self.data.n_users, 1), np.float32)

    def item_loadings(self):
        return np.ones((self.data.n_items, 1), np.float32)

    n_distinct_factors = 1

    def state(self):
        return State({}, {})


class TimedTrainer(Trainer):
    def __init__(self, data):
        self.data = data

    def advance(self):
        self.finished = True
        return {"step": 1}

    def progress(self):
        return Progress("Fitting", int(self.finished), 1)

    def result(self):
        return TimedScorer(self.data)

    def state(self):
        return State({}, {})

    def resume(self, state):
        """There is nothing to take on."""


@dataclass(eq=False, repr=False)
class Timed(tallyrec.Model):
    _name = "timed"
    _settings_type = Settings
    _keeps_events = True

    def _trainer(self, settings, backend, previous):
        return TimedTrainer(backend.gather())

    def _restore_scorer(self, state, data):
        return TimedScorer(data)
