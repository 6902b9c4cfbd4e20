"""A SIMD vector of sixteen float32 lanes, one cache line, as a value inside kernels.

Numba leaves loops over a few dozen factors scalar, so kernels spell their vectors out. These are plain LLVM
vectors, which become one AVX-512 register, two AVX2 registers or four NEON registers. Arithmetic operators
work lane by lane and broadcast a scalar operand. Offsets count elements of a C-contiguous array of any shape.

A function whose first parameter is a builder emits LLVM code. A kernel calls it without that parameter.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from tallyrec.numerics.compiling import Kernel
from tallyrec.numerics.primitives.codegen import (
    FLOATS,
    I32,
    I64,
    INTS,
    LANES,
    WIDTH,
    broadcast,
    call_llvm,
    generic_operation,
    lanewise,
    operation,
    shuffle,
)
from tallyrec.numerics.primitives.jit import CHECKS_BOUNDS, inlined, inlined_on_floats

CACHED_FLOATS = 2**18  # the rows of a larger array are worth prefetching

Lanes = Any
"""The vector in a kernel's annotations. It exists only in compiled code."""

_POINTER = types.CPointer(types.float32)
_MANTISSA_BITS = INTS([23] * WIDTH)
_EXPONENT_BIAS = INTS([127] * WIDTH)


@lanewise()
def splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """A scalar in every lane."""
    return value


@lanewise()
def where_less(
    builder: ir.IRBuilder, a: ir.Value, b: ir.Value, then: ir.Value, otherwise: ir.Value
) -> ir.Value:
    """``np.where(a < b, then, otherwise)``"""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@lanewise()
def larger(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """The maximum in each lane, or b where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@lanewise(types.int64)
def less_bits(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """An integer whose bit j is set where lane j of a is below that of b."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH)), I64)


@lanewise(types.float32)
def total(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """The sum of the lanes."""
    for half in (8, 4, 2, 1):
        low = shuffle(builder, a, a, range(half))
        high = shuffle(builder, a, a, range(half, 2 * half))
        a = builder.fadd(low, high)
    return builder.extract_element(a, I32(0))


@lanewise()
def exponent(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """floor(log2 a), for positive normal numbers."""
    biased = builder.lshr(builder.bitcast(a, INTS), _MANTISSA_BITS)
    return builder.sitofp(builder.sub(biased, _EXPONENT_BIAS), FLOATS)


@lanewise()
def power_of_two(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """2^a, for whole numbers from -126 to 127."""
    biased = builder.add(builder.fptosi(a, INTS), _EXPONENT_BIAS)
    return builder.bitcast(builder.shl(biased, _MANTISSA_BITS), FLOATS)


@lanewise()
def floor(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """Each lane rounded down."""
    return call_llvm(builder, f"llvm.floor.v{WIDTH}f32", FLOATS, a)


@lanewise()
def sqrt(builder: ir.IRBuilder, a: ir.Value) -> ir.Value:
    """The square root of each lane."""
    return call_llvm(builder, f"llvm.sqrt.v{WIDTH}f32", FLOATS, a)


def _permutation(source: Callable[[int], int]) -> Kernel:
    """A function whose lane j is lane ``source(j)`` of its two operands laid end to end."""
    return lanewise()(lambda builder, a, b: shuffle(builder, a, b, map(source, range(WIDTH))))


# An interleaved vector holds eight couples: one quantity in its even lanes and another in its odd lanes.
# Each comment shows the result for the operands a and b.
evens = _permutation(lambda j: 2 * j)  # a0 a2 ... a14 b0 b2 ... b14
odds = _permutation(lambda j: 2 * j + 1)  # a1 a3 ... a15 b1 b3 ... b15
weave_low = _permutation(lambda j: j // 2 + WIDTH * (j % 2))  # a0 b0 a1 b1 ... a7 b7
weave_high = _permutation(lambda j: WIDTH // 2 + j // 2 + WIDTH * (j % 2))  # a8 b8 a9 b9 ... a15 b15
firsts = _permutation(lambda j: j - j % 2 + WIDTH * (j % 2))  # a0 b0 a2 b2 ... a14 b14
seconds = _permutation(lambda j: j - j % 2 + 1 + WIDTH * (j % 2))  # a1 b1 a3 b3 ... a15 b15
first_second = _permutation(lambda j: j + WIDTH * (j % 2))  # a0 b1 a2 b3 ... a14 b15
transposed = _permutation(lambda j: j // 4 + 4 * (j % 4))  # a0 a4 a8 a12 a1 a5 ... a15


def _fold(distance: int) -> Kernel:
    """A function that adds up the lanes that are ``distance`` apart, in both of its operands.

    The result has runs of that many sums, from a and from b by turns.
    """
    lower = [j - distance + WIDTH if j & distance else j for j in range(WIDTH)]
    upper = [j + distance for j in lower]
    return lanewise()(
        lambda builder, a, b: builder.fadd(shuffle(builder, a, b, lower), shuffle(builder, a, b, upper))
    )


# Folds sum many vectors at once. Folding the halves first costs no shuffle where a vector is two registers.
fold_halves = _fold(8)  # a0+a8 ... a7+a15 b0+b8 ... b7+b15
fold_quarters = _fold(4)  # a0+a4 ... a3+a7 b0+b4 ... b3+b7 a8+a12 ...
fold_couples = _fold(2)  # a0+a2 a1+a3 b0+b2 b1+b3 a4+a6 ...
fold_neighbours = _fold(1)  # a0+a1 b0+b1 a2+a3 ...


@operation(LANES, _POINTER, types.int64)
def _load(builder: ir.IRBuilder, start: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.load(_address(builder, start, offset, FLOATS), align=4)


@operation(LANES, _POINTER, types.int64)
def _load_couple(builder: ir.IRBuilder, start: ir.Value, offset: ir.Value) -> ir.Value:
    couple = builder.load(_address(builder, start, offset, ir.DoubleType()), align=4)
    return builder.bitcast(broadcast(builder, couple, WIDTH // 2), FLOATS)


@operation(types.void, _POINTER, types.int64, LANES)
def _store(builder: ir.IRBuilder, start: ir.Value, offset: ir.Value, vector: ir.Value) -> None:
    builder.store(vector, _address(builder, start, offset, FLOATS), align=4)


@generic_operation(lambda start, offset: types.void(types.CPointer(start.dtype), types.int64))
def _prefetch(builder: ir.IRBuilder, start: ir.Value, offset: ir.Value) -> None:
    pointer = _address(builder, start, offset, ir.IntType(8))
    # The three numbers mean: for reading, into every level of cache, as data.
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))


def _address(builder: ir.IRBuilder, start: ir.Value, offset: ir.Value, kind: ir.Type) -> ir.Value:
    """A pointer to a ``kind`` of value, ``offset`` elements after ``start``."""
    return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())


@inlined
def _check_bounds(array: np.ndarray, offset: int, count: int) -> None:
    if offset < 0 or offset + count > array.size:
        raise IndexError("vector is out of bounds")


@inlined_on_floats
def load(array: np.ndarray, offset: int) -> Lanes:
    """The sixteen elements from ``offset`` on."""
    if CHECKS_BOUNDS:
        _check_bounds(array, offset, WIDTH)
    return _load(array.ctypes, offset)


@inlined_on_floats
def load_couple(array: np.ndarray, offset: int) -> Lanes:
    """The two elements from ``offset`` on, repeated eight times."""
    if CHECKS_BOUNDS:
        _check_bounds(array, offset, 2)
    return _load_couple(array.ctypes, offset)


@inlined_on_floats
def store(array: np.ndarray, offset: int, vector: Lanes) -> None:
    """Write a vector over the sixteen elements from ``offset`` on."""
    if CHECKS_BOUNDS:
        _check_bounds(array, offset, WIDTH)
    _store(array.ctypes, offset, vector)


@inlined
def prefetch(array: np.ndarray, offset: int) -> None:
    """Ask for a cache line that will be needed soon."""
    _prefetch(array.ctypes, offset)
