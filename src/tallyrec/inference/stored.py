"""Checks on arrays that come from a file, so that nothing inconsistent reaches a kernel."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tallyrec.data.pairs import Pairs

Arrays = dict[str, np.ndarray]
State = tuple[dict[str, Any], Arrays]  # facts fit for JSON, and arrays


def checked(
    arrays: Mapping[str, np.ndarray],
    name: str,
    dtype: Any,
    shape: tuple[int | None, ...],
    least: float = 0,
    most: float = float(np.finfo(np.float32).max),
) -> np.ndarray:
    """The named array, or ValueError. None in ``shape`` stands for any length."""
    array = arrays[name]
    fits = len(shape) == array.ndim and all(
        n in (None, found) for n, found in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not fits:
        raise ValueError(f"{name} is {array.dtype}{list(array.shape)}, not {np.dtype(dtype)}{list(shape)}")
    if array.size and not (float(array.min()) >= least and float(array.max()) <= most):
        raise ValueError(f"{name} holds a value outside {least:g} to {most:g}")
    return np.require(array, requirements=["C", "W", "A"])


def pairs_arrays(name: str, pairs: Pairs) -> dict[str, np.ndarray]:
    return {f"{name}.indptr": pairs.indptr, f"{name}.indices": pairs.indices, f"{name}.values": pairs.values}


def checked_pairs(arrays: Mapping[str, np.ndarray], name: str, shape: tuple[int, int]) -> Pairs:
    """Undo ``pairs_arrays``."""
    indices = checked(arrays, f"{name}.indices", np.int32, (None,), most=shape[1] - 1)
    values = checked(arrays, f"{name}.values", np.float32, indices.shape, least=1e-45)
    indptr = checked(arrays, f"{name}.indptr", np.int64, (shape[0] + 1,), most=len(indices))
    if indptr[0] != 0 or indptr[-1] != len(indices) or np.any(np.diff(indptr) < 0):
        raise ValueError(f"the rows of {name} do not cover its entries")
    if not np.isin(np.flatnonzero(indices[1:] <= indices[:-1]) + 1, indptr).all():
        raise ValueError(f"a row of {name} is not in ascending order")
    return Pairs(indptr, indices, values, shape[1])


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Undo ``under``."""
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}


def refill(targets: Mapping[str, np.ndarray], arrays: Mapping[str, np.ndarray]) -> None:
    """Copy saved arrays into those of a new fit, whose types and shapes they must have."""
    for name, target in targets.items():
        target[...] = checked(arrays, name, target.dtype, target.shape, -1e300, 1e300)
