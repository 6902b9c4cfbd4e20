"""What a model keeps of removed users and items, so that an old export cannot bring them back."""

import hashlib
import secrets
from dataclasses import dataclass, field

import numpy as np

from tallyrec.data.twin_ids import plain_spelling
from tallyrec.data.vocabulary import Vocabulary, text_array

_KEY_BYTES = 16


@dataclass(frozen=True, eq=False)
class RemovedIds:
    """A keyed digest of each removed id of one side, and the time up to which its events are refused."""

    key: bytes = b""  # drawn at the first removal, so that two models' digests cannot be matched
    digests: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # ascending
    times: np.ndarray = field(default_factory=lambda: np.empty(0, np.float64))  # inf if the log had none

    def __len__(self) -> int:
        return len(self.digests)

    def with_ids(self, ids: Vocabulary, times: np.ndarray, has_twin: np.ndarray) -> "RemovedIds":
        """These and more. An id that is removed again keeps the later of its times.

        A whole number is removed in every spelling, as 7, 007 and 7.0, unless it ``has_twin`` that stays.
        """
        key = self.key or secrets.token_bytes(_KEY_BYTES)
        texts = np.where(has_twin, ids.texts(), _in_any_spelling(ids))
        digests, places = np.unique(np.concatenate([self.digests, _digests(texts, key)]), return_inverse=True)
        latest = np.full(len(digests), -np.inf)
        np.maximum.at(latest, places, np.concatenate([self.times, times]))
        return RemovedIds(key, digests, latest)

    def times_of(self, ids: Vocabulary) -> np.ndarray:
        """The time of each id's removal, or -inf if it was never removed."""
        if not len(self):
            return np.full(len(ids), -np.inf)
        return np.maximum(self._times_of(ids.texts()), self._times_of(_in_any_spelling(ids)))

    def with_events(self, ids: np.ndarray, times: np.ndarray) -> "RemovedIds":
        """These, and single events of removed ids that are dated after their removal."""
        events = Vocabulary.of(_event_texts(ids, times))
        return self.with_ids(events, np.full(len(events), np.inf), np.ones(len(events), bool))

    def refuses(self, ids: Vocabulary, indices: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Mark the events, each of one of the ``ids``, that an old export would bring back."""
        until = self.times_of(ids)[indices]
        marks = times <= until
        if len(later := np.flatnonzero(~marks & (until > -np.inf))):
            marks[later] = self._times_of(_event_texts(ids.texts()[indices[later]], times[later])) > 0
        return np.asarray(marks)

    def _times_of(self, texts: np.ndarray) -> np.ndarray:
        digests = _digests(texts, self.key)
        places = np.minimum(np.searchsorted(self.digests, digests), len(self) - 1)
        return np.where(self.digests[places] == digests, self.times[places], -np.inf)


@dataclass(frozen=True, eq=False)
class Removed:
    """The removed ids of both sides."""

    users: RemovedIds = field(default_factory=RemovedIds)
    items: RemovedIds = field(default_factory=RemovedIds)


def _in_any_spelling(ids: Vocabulary) -> np.ndarray:
    """Each id as text. A whole number is spelled plainly and ends in a NUL, which no id does."""
    texts = ids.texts().tolist()
    return text_array(f"{plain}\0" if (plain := plain_spelling(text)) else text for text in texts)


def _event_texts(ids: np.ndarray, times: np.ndarray) -> np.ndarray:
    """What stands for an id's events of one minute. No id holds the separator."""
    return text_array(
        f"{plain_spelling(id_) or id_}\0{time // 60:.0f}" for id_, time in zip(ids, times, strict=True)
    )


def _digests(texts: np.ndarray, key: bytes) -> np.ndarray:
    """64 bits for each text. Model files keep them."""
    hashes = (hashlib.blake2b(text.encode(), digest_size=8, key=key) for text in texts.tolist())
    return np.frombuffer(b"".join(each.digest() for each in hashes), "<u8").astype(np.uint64)
