"""The lists that were given, on their way into the store. No request waits for that."""

import json
import secrets
from collections import deque
from itertools import groupby
from operator import itemgetter

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.id_text import id_text
from tallyrec.data.table import Table
from tallyrec.data.traffic import DAY
from tallyrec.data.visits import MAX_GAP
from tallyrec.io.roles import NEWCOMER
from tallyrec.live.events import is_storable
from tallyrec.live.store import Listed, Store
from tallyrec.live.view import View
from tallyrec.query.request import AnyRequest

NEXT, RECOMMEND = "next", "recommend"  # the kinds of list that are someone's own
MAX_WAITING = 50_000  # lists, past which the oldest go unrecorded
_MAX_ITEMS = 100  # of a list, that are recorded


class Recorder:
    """Any thread may note lists, and one at a time may flush them."""

    def __init__(self, store: Store, arms: list[str]) -> None:
        self._store = store
        self._arms = arms
        self._waiting: deque[Listed] = deque(maxlen=MAX_WAITING)
        self._fresh: deque[tuple[View, int, Listed]] = deque(maxlen=MAX_WAITING)  # with their users' indices

    def __len__(self) -> int:
        return len(self._waiting) + len(self._fresh)

    def note(
        self, request: AnyRequest, table: Table, view: View, now: float, horizon: float, arm: str
    ) -> dict[str, str]:
        """Give each list of an answer an id. Returns those by the lists' owners."""
        if request.route is None or request.entry != "item" or "rank" not in table or len(table) == 0:
            return {}
        kind = request.route.strip("/")
        is_personal = kind in (NEXT, RECOMMEND)
        starts = np.flatnonzero(np.append(True, np.diff(table["rank"]) <= 0))
        if is_personal and "user" in table:
            starts = np.union1d(starts, np.flatnonzero(run_starts(table["user"])))
        if len(starts) > MAX_WAITING // 5:  # an export, which nobody was shown
            return {}
        owners = (
            list(map(id_text, table[request.owner][starts].tolist()))
            if request.owner and request.owner in table
            else [""] * len(starts)
        )
        indices = view.data.users.indices(owners).tolist()
        list_ids = {}
        for owner, index, start, stop in zip(owners, indices, starts, [*starts[1:], len(table)], strict=True):
            rows = slice(start, min(stop, start + _MAX_ITEMS))
            user = owner if is_personal and owner not in ("", NEWCOMER) and is_storable(owner) else None
            listed = Listed(
                id=secrets.token_hex(10),
                day=int(now // DAY),
                kind=kind,
                arm=arm if user else "",
                time=now,
                position=view.position,
                user_id=user,
                is_stranger=is_personal and index < 0,
                items=json.dumps(list(map(str, table["item"][rows].tolist()))),
                expected=float(table["probability"][rows].sum()) if "probability" in table else None,
                seconds=MAX_GAP if kind == NEXT else horizon * DAY,
            )
            list_ids[owner] = listed.id
            if kind == RECOMMEND and listed.expected is not None and user and index >= 0:
                self._fresh.append((view, index, listed))
            else:
                self._waiting.append(listed._replace(expected=None) if kind == RECOMMEND else listed)
        return list_ids

    def flush(self) -> None:
        """Write the waiting lists. If the store fails, they go on waiting."""
        self._expect_of_active_users()
        lists = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            if lists:
                self._store.add_lists(lists, self._arms)
        except BaseException:
            self._waiting.extendleft(reversed(lists))
            raise

    def _expect_of_active_users(self) -> None:
        """A list is judged only if its user goes on, so its probabilities are divided by that chance."""
        fresh = [self._fresh.popleft() for _ in range(len(self._fresh))]
        for view, own in groupby(fresh, itemgetter(0)):
            _, indices, lists = zip(*own, strict=True)
            users, places = np.unique(indices, return_inverse=True)
            activities = view.scorer.activities(view.batch(users))[places].tolist()
            for listed, activity in zip(lists, activities, strict=True):
                self._waiting.append(
                    listed._replace(expected=listed.expected / activity if activity > 0 else None)
                )
