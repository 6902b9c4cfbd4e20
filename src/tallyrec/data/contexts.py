"""The column of contexts, such as tags or times of day, seen as triples of a user, an item and a context."""

from dataclasses import dataclass

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Vocabulary

CONTEXT = "context"  # the column's name among a data set's event columns


@dataclass(frozen=True, eq=False)
class Contexts:
    """A data set's `EventRows` with that one column."""

    vocabulary: Vocabulary
    users: np.ndarray  # int32 indices
    items: np.ndarray  # int32 indices
    indices: np.ndarray  # int32, into the vocabulary

    def __len__(self) -> int:
        return len(self.users)

    def by_user_and_context(self, n_items: int) -> tuple[Pairs, np.ndarray, np.ndarray]:
        """Distinct triples as a matrix with a row for each user and context, and the rows' two indices."""
        starts = np.flatnonzero(run_starts(self.users, self.indices))
        matrix = Pairs(np.append(starts, len(self)), self.items, np.ones(len(self), np.float32), n_items)
        return matrix, self.users[starts], self.indices[starts]
