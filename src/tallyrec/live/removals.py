"""Who has been removed. A store keeps only digests, by which any model's users can be checked."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from tallyrec.live.store import Change, Mark, Store, Stored
from tallyrec.live.tail import Tail
from tallyrec.query.fitted import Fitted


class Removals:
    """A store's removals, as they bear on one model."""

    def __init__(self, store: Store, fit: Fitted, mark: Mark) -> None:
        self._store = store
        self._fit = fit
        self._mark = mark
        self._position = 0  # of the last that was taken
        self._times: dict[object, float] = {}  # by digest
        self.fitted_users: set[int] = set()  # whom the model still holds

    def take(self, changes: Iterable[Change], tail: Tail | None = None) -> list[int]:
        """Note some removals. Returns the indices of the users, in the model or in the ``tail``, to hide."""
        digests = set()
        for change in changes:
            if change.position > self._position:
                self._position = change.position
                self._times |= dict.fromkeys(change.content, change.received)
                digests |= set(change.content) if change.position > self._mark.position else set()
        if not digests:
            return []
        fitted = [user for digest in digests if (user := self._fitted_user(digest)) is not None]
        self.fitted_users.update(fitted)
        added = tail.users.added.items() if tail else ()
        return fitted + [user for text, user in added if self._store.digest(text) in digests]

    def surviving(self, events: Sequence[Stored]) -> Sequence[Stored]:
        """The events but those of a removed user from before the removal, as a late retry brings them."""
        return (
            [event for event in events if not self.refuses(event.user_id, event.time)]
            if self._times
            else events
        )

    def refuses(self, user: str, time: float) -> bool:
        return bool(self._times) and time <= self._times.get(self._store.digest(user), -np.inf)

    @cached_property
    def _fitted_digests(self) -> tuple[np.ndarray, np.ndarray]:
        digests = np.array(list(map(self._store.digest, self._fit.data.users.texts().tolist())), "S24")
        order = np.argsort(digests)
        return digests[order], order

    def _fitted_user(self, digest: object) -> int | None:
        """None also for one whose events in the model all came after the removal."""
        digests, users = self._fitted_digests
        place = int(np.searchsorted(digests, str(digest).encode()))
        if place == len(digests) or digests[place].decode() != digest:
            return None
        events = self._fit.data.events
        times = events.times[events.users == users[place]] if events else np.empty(0)
        return None if len(times) and times.min() > self._times[digest] else int(users[place])
