"""Searching 64 bytes at once. A function whose first parameter is a builder is called without it."""

import numpy as np
from llvmlite import ir
from numba import types

from tallyrec.numerics.primitives.codegen import I64, broadcast, call_llvm, operation
from tallyrec.numerics.primitives.jit import CHECKS_BOUNDS, inlined

N_BYTES = 64
_BYTES = ir.VectorType(ir.IntType(8), N_BYTES)


@operation(types.uint64, types.CPointer(types.uint8), types.int64, types.uint8)
def _equal_bits(builder: ir.IRBuilder, start: ir.Value, offset: ir.Value, byte: ir.Value) -> ir.Value:
    found = builder.load(builder.bitcast(builder.gep(start, [offset]), _BYTES.as_pointer()), align=1)
    return builder.bitcast(builder.icmp_unsigned("==", found, broadcast(builder, byte, N_BYTES)), I64)


@inlined
def equal_bits(text: np.ndarray, offset: int, byte: int) -> np.uint64:
    """An integer whose bit j is set where ``text[offset + j]`` is the byte. ``text`` is contiguous uint8."""
    if CHECKS_BOUNDS and not 0 <= offset <= len(text) - N_BYTES:
        raise IndexError("bytes are out of bounds")
    return np.uint64(_equal_bits(text.ctypes, offset, byte))


@operation(types.int64, types.uint64)
def lowest_bit(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """The place of the lowest bit that is set."""
    return call_llvm(builder, "llvm.cttz.i64", I64, bits, ir.IntType(1)(0))
