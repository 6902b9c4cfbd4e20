"""Digests of the data that a model has taken, by which it knows the same data when it comes again."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallyrec.data.events import Events
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Vocabulary

MAX_DIGESTS = 1000  # of batches, and again of days

_DAY = 86400.0  # seconds
_MAX_DAYS_BACK = 100_000  # events that are older still share one digest
_CHUNK = 1 << 16  # rows hashed at a time


@dataclass(frozen=True)
class Batches:
    """The latest digests, oldest first. A batch is the data of one fit or update.

    A digest is the sum, modulo 2^64, of a hash of each row. So it does not depend on the order of the rows
    or on their file format, and the digests of subsets add up to that of the whole.
    """

    wholes: tuple[int, ...] = ()
    days: tuple[tuple[int, int], ...] = ()  # a UTC day, and the digest of one batch's events on it

    @classmethod
    def of(cls, users: Vocabulary, items: Vocabulary, rows: Events | Pairs) -> Self:
        """The digests of one batch, with all its days."""
        user_keys = _id_keys(users) << np.uint64(32)
        item_keys = _id_keys(items)
        row_users = rows.users if isinstance(rows, Events) else rows.pair_users()
        row_items = rows.items if isinstance(rows, Events) else rows.indices
        last_day = int(rows.times.max() // _DAY) if isinstance(rows, Events) and len(rows) else 0
        sums = np.zeros(_MAX_DAYS_BACK + 1, np.uint64)  # by the days before the last
        for first in range(0, len(row_users), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            hashes = _mixed(user_keys[row_users[chunk]] | item_keys[row_items[chunk]])
            hashes = _mixed(hashes ^ rows.values[chunk].astype(np.float32).view(np.uint32))
            if isinstance(rows, Events):
                times = rows.times[chunk]
                hashes = _mixed(hashes ^ times.view(np.uint64))
                np.add.at(sums, np.minimum(last_day - day_numbers(times), _MAX_DAYS_BACK), hashes)
            else:
                sums[:1] += hashes.sum()
        days_back = np.flatnonzero(sums[:-1])[::-1].tolist() if isinstance(rows, Events) else []
        return cls((int(sums.sum()),), tuple((last_day - back, int(sums[back])) for back in days_back))

    def followed_by(self, later: "Batches") -> "Batches":
        """The digests of both, cut to the latest `MAX_DIGESTS`."""
        return Batches((self.wholes + later.wholes)[-MAX_DIGESTS:], (self.days + later.days)[-MAX_DIGESTS:])

    def shared_days(self, batch: "Batches") -> list[int]:
        """The days on which ``batch`` has exactly the events of one earlier batch, or of all together."""
        sums: dict[int, int] = {}
        for day, digest in self.days:
            sums[day] = (sums.get(day, 0) + digest) % 2**64
        known = {*self.days, *sums.items()}
        return [day for day, digest in batch.days if (day, digest) in known]

    def to_header(self) -> dict[str, list[str]]:
        """The digests as text, since not every reader of JSON keeps 64-bit integers."""
        return {
            "wholes": [f"{digest:016x}" for digest in self.wholes],
            "days": [f"{day} {digest:016x}" for day, digest in self.days],
        }

    @classmethod
    def from_header(cls, header: Mapping[str, list[str]]) -> Self:
        """Undo `to_header`. Raises KeyError, TypeError or ValueError for what it could not have written."""
        days = map(str.split, header["days"])
        return cls(
            tuple(int(digest, 16) for digest in header["wholes"]),
            tuple((int(day), int(digest, 16)) for day, digest in days),
        )


NO_BATCHES = Batches()


def day_numbers(times: np.ndarray) -> np.ndarray:
    """The UTC day of each time, counted from 1970."""
    return np.floor(times / _DAY).astype(np.int64)


def _id_keys(vocabulary: Vocabulary) -> np.ndarray:
    """A 32-bit key for each id, which is the same for 42 and "42"."""
    encoded = (str(id_).encode(errors="surrogatepass") for id_ in vocabulary.ids.tolist())
    return np.fromiter(map(zlib.crc32, encoded), np.uint64, len(vocabulary))


def _mixed(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's step. Model files keep its results, so it must never change."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
