"""What a model keeps of removed users and items, so that an old export cannot bring them back."""

import hashlib
import secrets
from dataclasses import dataclass, field

import numpy as np

from tallyrec.data.vocabulary import Vocabulary

_KEY_BYTES = 16


@dataclass(frozen=True, eq=False)
class RemovedIds:
    """A keyed digest of each removed id of one side, and the time up to which its events are refused."""

    key: bytes = b""  # drawn at the first removal, so that two models' digests cannot be matched
    digests: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # ascending
    times: np.ndarray = field(default_factory=lambda: np.empty(0, np.float64))  # inf if the log had none

    def __len__(self) -> int:
        return len(self.digests)

    def with_ids(self, ids: Vocabulary, times: np.ndarray) -> "RemovedIds":
        """These and more. An id that is removed again keeps the later of its times."""
        if not len(ids):
            return self
        key = self.key or secrets.token_bytes(_KEY_BYTES)
        digests, places = np.unique(np.concatenate([self.digests, _digests(ids, key)]), return_inverse=True)
        latest = np.full(len(digests), -np.inf)
        np.maximum.at(latest, places, np.concatenate([self.times, times]))
        return RemovedIds(key, digests, latest)

    def times_of(self, ids: Vocabulary) -> np.ndarray:
        """The time of each id's removal, or -inf if it was never removed."""
        if not len(self):
            return np.full(len(ids), -np.inf)
        digests = _digests(ids, self.key)
        places = np.minimum(np.searchsorted(self.digests, digests), len(self) - 1)
        return np.where(self.digests[places] == digests, self.times[places], -np.inf)


@dataclass(frozen=True, eq=False)
class Removed:
    """The removed ids of both sides."""

    users: RemovedIds = field(default_factory=RemovedIds)
    items: RemovedIds = field(default_factory=RemovedIds)


def _digests(ids: Vocabulary, key: bytes) -> np.ndarray:
    """64 bits for each id, which are the same for 42 and "42". Model files keep them."""
    hashes = (hashlib.blake2b(text.encode(), digest_size=8, key=key) for text in ids.texts().tolist())
    return np.frombuffer(b"".join(each.digest() for each in hashes), "<u8").astype(np.uint64)
