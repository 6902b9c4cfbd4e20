"""What the library and the server share: a store, the models that follow it, and the record of lists."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from tallyrec.data.dataset import latest_time
from tallyrec.data.id_text import id_text
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Ids, text_array
from tallyrec.errors import DataError, SettingsError
from tallyrec.io.features import FeaturesLike
from tallyrec.io.roles import NEWCOMER
from tallyrec.live.batches import EventsLike
from tallyrec.live.catalogue import checked_rows
from tallyrec.live.events import Event, spellings
from tallyrec.live.experiment import arm_of
from tallyrec.live.follower import Follower, as_baseline
from tallyrec.live.monitoring import Facts
from tallyrec.live.recording import Recorder
from tallyrec.live.rows import mark_of
from tallyrec.live.store import Store
from tallyrec.live.view import View
from tallyrec.query.declarations import Recommend, RecommendNext, Together, Trending
from tallyrec.query.fitted import Fitted
from tallyrec.query.ids import id_list
from tallyrec.query.request import AnyRequest, Result

MODEL, BASELINE = "model", "popular"  # the names of the served model's arm, and of recent best sellers


class LiveService:
    """Any thread may call it. A query reads `views` once, and never waits."""

    def __init__(
        self, store: Store, fits: Sequence[Fitted], against: str | None, may_lag: bool = False
    ) -> None:
        """``against`` names the second of the ``fits``, or is `BASELINE`. Baskets ``may_lag`` a little."""
        if against == MODEL:
            raise SettingsError(f"The served model's arm is called {MODEL}. Give the other one another name.")
        self.store = store
        self.arms = [] if against is None else [MODEL, against]
        self.recorder = Recorder(store, self.arms)
        self.head = store.head()
        self._may_lag = may_lag
        self._lock = threading.RLock()
        self.followers = [Follower(fit, mark_of(fit, store), store, may_lag) for fit in fits]
        self.views: list[View] = []
        self.catch_up()
        self.publish_facts()

    def catch_up(self) -> None:
        """Take in all that the store has."""
        with self._lock:
            head = self.store.head()
            try:
                for follower in self.followers:
                    follower.catch_up(head.position)
            finally:
                self.head, self.views = head, [follower.view() for follower in self.followers]

    def swap(self, arm: int, fit: Fitted) -> None:
        """Put another model in service, once it has caught up."""
        follower = Follower(fit, mark_of(fit, self.store), self.store, self._may_lag)
        with self._lock:
            follower.learner.take_over(self.followers[arm].learner)
        follower.catch_up(self.store.head().position)
        with self._lock:
            self.followers[arm] = follower
            self.catch_up()
        self.publish_facts()

    def publish_facts(self) -> None:
        view = self.views[0]
        scale, goal = view.liked.liking.scale, view.goal
        low_value = 0 if scale is None else float(scale.middle)
        self.store.set_facts(
            Facts(view.data.n_items, goal.types if goal else (), low_value, self.arms)._asdict()
        )

    def _present(self, wall: float) -> float:
        """The store's clock, or before any event the model's."""
        fit = self.followers[0].fit
        if self.head.now is None and fit.fit_time is not None and (now := latest_time(fit.data)) is not None:
            return min(now + max(wall - fit.fit_time, 0), wall)
        return self.head.clock(wall)

    def checked(self, given: EventsLike) -> list[Event]:
        """The events to store. A removed user's old ones are left out."""
        follower, wall = self.followers[0], time.time()
        events = follower.checker.checked(given, self._present(wall), wall)
        return [event for event in events if not follower.removals.refuses(event.user_id, event.time)]

    def change_items(self, given: FeaturesLike) -> int:
        """Store some cells of some items. Returns the number of items."""
        rows = checked_rows(given, self.views[0].data)
        self.store.change_items(rows)
        self.catch_up()
        self.publish_facts()
        return len(rows)

    def remove_users(self, users: Ids) -> int:
        """Remove users, also as a model spells their ids. Returns the number that were known."""
        ids = id_list(users)
        if len(ids) == 0 or not all(map(id_text, ids.tolist())):
            raise DataError("Name at least one user, and no blank one.")
        self.catch_up()
        texts, is_known = list(map(id_text, ids.tolist())), np.zeros(len(ids), bool)
        for known in [view.data.users for view in self.views]:
            texts += spellings(known, texts).values()
            is_known |= known.indices(ids) >= 0
        self.store.remove_users(list(dict.fromkeys(texts)))
        self.catch_up()
        return int(is_known.sum())

    def answer(self, request: AnyRequest) -> Result:
        """Answer from each user's arm, and record the lists."""
        views = self.views
        if isinstance(request, Together | Trending) and not (views[0].base.data.n_pairs or views[0].baskets):
            return Result(Table({"item": text_array([]), "rank": np.empty(0, int), "score": np.empty(0)}))
        if not (self.arms and isinstance(request, Recommend | RecommendNext)):
            return self._recorded(request, request.answer(views[0]), views[0], "")
        views = views if len(views) > 1 else [views[0], as_baseline(views[0])]
        if request.users is not None and not hasattr(request.users, "columns"):
            request = replace(request, users=id_list(cast(Ids, request.users)))
        users = request.users
        arms = set(self._arms_of(users).tolist()) if isinstance(users, np.ndarray) and len(users) else {0, 1}
        if (
            isinstance(request, Recommend)
            and isinstance(users, np.ndarray)
            and views[1].base is not views[0].base
        ):
            is_known = np.any([view.data.users.indices(users) >= 0 for view in views], axis=0)
            request = replace(request, cold_start=True) if is_known.all() else request
        results = []
        for arm in sorted(arms):
            result = request.answer(views[arm])
            if len(arms) > 1:
                result = result._replace(table=result.table[self._arms_of(result.table["user"]) == arm])
            results.append(self._recorded(request, result, views[arm], self.arms[arm]))
        return results[0] if len(results) == 1 else _joined(results[0], results[1], users)

    def _arms_of(self, users: np.ndarray) -> np.ndarray:
        """Whoever has no id gets the served model's lists."""
        texts = list(map(id_text, users.tolist()))
        arms = {
            text: 0 if text in ("", NEWCOMER) else arm_of(self.store, self.arms[1], text)
            for text in set(texts)
        }
        return np.array([arms[text] for text in texts], int)

    def _recorded(self, request: AnyRequest, result: Result, view: View, arm: str) -> Result:
        now, horizon = self.head.clock(time.time()), self.followers[0].horizon
        return result._replace(list_ids=self.recorder.note(request, result.table, view, now, horizon, arm))


def _joined(first: Result, second: Result, users: object) -> Result:
    """The lists of both arms in the order of any ``users``, with the columns that both have."""
    tables = [each.table for each in (first, second) if len(each.table)] or [first.table]
    names = [name for name in tables[0].columns if all(name in table for table in tables)]
    table = Table({name: np.concatenate([table[name] for table in tables]) for name in names})
    if isinstance(users, np.ndarray):
        places = {id_text(user): place for place, user in enumerate(users.tolist())}
        table = table[
            np.argsort([places.get(id_text(user), 0) for user in table["user"].tolist()], kind="stable")
        ]
    notices = list(dict.fromkeys([*first.notices, *second.notices]))
    return first._replace(table=table, notices=notices, list_ids={**first.list_ids, **second.list_ids})
