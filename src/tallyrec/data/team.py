"""The processes that each have one block of a log's users, and what they work out together."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tallyrec.data.pairs import Pairs

Value = TypeVar("Value")

_MAX_GATHERED = 2**14  # numbers. Of more, each process combines only a span
_ROWS_AT_ONCE = 2**15  # over all the owners


class Team:
    """A team as its process of this ``number`` sees it. A subclass connects it to others.

    Every process must make the same calls in the same order, and from one thread.
    """

    number = 0
    size = 1

    def all_to_all(self, messages: Sequence[Value]) -> list[Value]:
        """Send each process its one of the ``messages``. Returns what each has sent here."""
        return list(messages)

    def all_gather(self, value: Value) -> list[Value]:
        """Every process's ``value``, in user order."""
        return self.all_to_all([value] * self.size)

    def all_sum(self, numbers: ArrayLike) -> np.ndarray:
        """The sum of every process's ``numbers``, which is the same in all to the bit."""
        return self._combined(np.add, np.asarray(numbers))

    def all_max(self, numbers: ArrayLike) -> np.ndarray:
        """The same for the greatest."""
        return self._combined(np.maximum, np.asarray(numbers))

    def mean(self, numbers: np.ndarray) -> float:
        """Over the ``numbers`` of all processes."""
        total, count = self.all_sum([numbers.sum(dtype=float), numbers.size])
        return float(total / count)

    def spans(self, n_rows: int) -> list[slice]:
        """The rows that each process *owns*."""
        return _even_spans(slice(0, n_rows), self.size)

    def own(self, n_rows: int) -> slice:
        """Those of this one."""
        return self.spans(n_rows)[self.number]

    def summed_rows(self, n_rows: int, rows_at: Callable[[slice], Pairs]) -> Iterator[Pairs]:
        """The own rows of the sum of every process's sparse matrix, which is made and sent in pieces."""
        pieces = [_even_spans(span, 1 + n_rows // _ROWS_AT_ONCE) for span in self.spans(n_rows)]
        for step in zip(*pieces, strict=True):
            parts = self.all_to_all([rows_at(span) for span in step])
            yield Pairs.from_scipy(reduce(operator.add, (part.to_scipy() for part in parts)))

    def _combined(self, combine: np.ufunc, numbers: np.ndarray) -> np.ndarray:
        if self.size == 1 or numbers.size <= _MAX_GATHERED:
            return np.asarray(reduce(combine, self.all_gather(numbers)))
        flat = numbers.ravel()
        own = reduce(combine, self.all_to_all([flat[span] for span in self.spans(len(flat))]))
        return np.concatenate(self.all_gather(own)).reshape(numbers.shape)


ALONE = Team()


def _even_spans(whole: slice, count: int) -> list[slice]:
    edges = [whole.start + (whole.stop - whole.start) * number // count for number in range(count + 1)]
    return [slice(*span) for span in pairwise(edges)]
