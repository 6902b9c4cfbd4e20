"""Named arrays and a header as a file holds them, and the checks that keep bad ones away from the kernels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from tallyrec.data.pairs import Pairs
from tallyrec.storage.spool import in_pieces

Arrays = dict[str, np.ndarray]
Header = Mapping[str, object]  # fit for JSON
Kind = TypeVar("Kind")

_MAX_FLOAT32 = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class State:
    """What a scorer or a trainer saves. Reading a bad one raises KeyError, TypeError or ValueError."""

    header: Header
    arrays: Arrays

    def entry(self, name: str, kind: type[Kind]) -> Kind:
        """An entry of the header that must be of this type."""
        value = self.header[name]
        if not isinstance(value, kind):
            raise TypeError(f"{name} is {type(value).__name__}, not {kind.__name__}")
        return value

    def number(self, name: str) -> float:
        """An entry of the header that must be a number, whole or not."""
        value = self.header[name]
        return float(value) if isinstance(value, int) else self.entry(name, float)

    def record(self, name: str, kind: Callable[..., Kind]) -> Kind:
        """A dataclass that was saved with ``asdict``."""
        return kind(**self.entry(name, dict))

    def child(self, name: str) -> "State":
        """The state that was saved as the entry ``name`` and the arrays under that prefix."""
        return State(self.entry(name, dict), unprefixed(name, self.arrays))

    def with_child(self, name: str, child: "State") -> "State":
        """This state with a `child` added, or put in place of the one of that name."""
        others = {key: array for key, array in self.arrays.items() if not key.startswith(f"{name}.")}
        return State({**self.header, name: dict(child.header)}, others | prefixed(name, child.arrays))

    def with_entries(self, **entries: object) -> "State":
        """This state with entries of the header added or replaced."""
        return State({**self.header, **entries}, self.arrays)


def checked(
    arrays: Mapping[str, np.ndarray],
    name: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    low: float = 0,
    high: float = _MAX_FLOAT32,
) -> np.ndarray:
    """The named array, ready for a kernel, or ValueError. None in ``shape`` stands for any length."""
    array = arrays[name]
    has_shape = len(shape) == array.ndim and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not has_shape:
        raise ValueError(f"{name} is {array.dtype}{list(array.shape)}, not {np.dtype(dtype)}{list(shape)}")
    for piece in in_pieces(array):
        numbers = piece.view(array.dtype)
        if not (float(numbers.min()) >= low and float(numbers.max()) <= high):
            raise ValueError(f"{name} holds a value outside {low:g} to {high:g}")
    return np.require(array, requirements=["C", "W", "A"])


def pairs_arrays(name: str, pairs: Pairs) -> Arrays:
    """The three arrays of a sparse matrix, under the prefix ``name``."""
    return prefixed(name, {"indptr": pairs.indptr, "indices": pairs.indices, "values": pairs.values})


def checked_pairs(arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int, int]) -> Pairs:
    """Undo `pairs_arrays`."""
    n_users, n_items = shape
    indices = checked(arrays, f"{name}.indices", np.int32, (None,), high=n_items - 1)
    values = checked(arrays, f"{name}.values", np.float32, indices.shape, low=1e-45)
    indptr = checked(arrays, f"{name}.indptr", np.int64, (n_users + 1,), high=len(indices))
    if indptr[0] != 0 or indptr[-1] != len(indices) or np.any(np.diff(indptr) < 0):
        raise ValueError(f"the rows of {name} do not cover its entries")
    descents = np.flatnonzero(indices[1:] <= indices[:-1]) + 1
    if not np.isin(descents, indptr).all():
        raise ValueError(f"a row of {name} is not in ascending order")
    return Pairs(indptr, indices, values, n_items)


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """The arrays with ``prefix`` and a dot before each name."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unprefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Undo `prefixed`, leaving out the arrays that lack the prefix."""
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def copy_into(targets: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> None:
    """Copy saved arrays into those of a new fit, whose types and shapes they must have."""
    for name, target in targets.items():
        target[...] = checked(arrays, name, target.dtype, target.shape, -1e300, 1e300)
