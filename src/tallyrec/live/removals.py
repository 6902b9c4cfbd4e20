"""Who has been removed. A store keeps only digests, by which any model's users can be checked."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from tallyrec.data.vocabulary import Vocabulary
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
        self.fitted_users: set[str] = set()  # whom the model still holds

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
        indices = self._fit.data.users.indices(fitted)
        hidden: list[int] = indices[indices >= 0].tolist()
        return hidden + [user for text, user in added if self._store.digest(text) in digests]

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
        """The sorted digests of the ids that the model has anywhere, and those ids."""
        data = self._fit.data
        others = [
            data.user_table.features and data.user_table.features.vocabulary,
            data.returned and data.returned.users,
        ]
        ids = np.concatenate([each.texts() for each in (data.users, *others) if isinstance(each, Vocabulary)])
        digests = np.array(list(map(self._store.digest, ids.tolist())), "S24")
        order = np.argsort(digests)
        return digests[order], ids[order]

    def _fitted_user(self, digest: object) -> str | None:
        """None also for one whose events in the model all came after the removal."""
        (digests, users), data = self._fitted_digests, self._fit.data
        place = int(np.searchsorted(digests, str(digest).encode()))
        if place == len(digests) or digests[place].decode() != digest:
            return None
        (index,) = data.users.indices([users[place]])
        times = data.events.times[data.events.users == index] if data.events else np.empty(0)
        return None if len(times) and times.min() > self._times[digest] else str(users[place])
