"""Vectors are loaded only from memory that holds them."""

import numba
import numpy as np
import pytest

from tallyrec.numerics.primitives import lanes


def sum_from(array, offset):
    return lanes.total(lanes.load(array, offset))


@pytest.mark.parametrize("array", [np.ones(32), np.ones(32, np.float32)[::2]], ids=["float64", "strided"])
def test_only_contiguous_float32_arrays_are_loaded(array):
    with pytest.raises(numba.TypingError):
        numba.njit(sum_from)(array, 0)


@pytest.mark.parametrize("offset", [-1, 17])
def test_the_bounds_check_covers_the_whole_vector(offset):
    check = numba.njit(lambda array, offset: lanes._check_bounds(array, offset, lanes.WIDTH))
    check(np.ones((2, 16), np.float32), 16)
    with pytest.raises(IndexError):
        check(np.ones((2, 16), np.float32), offset)
