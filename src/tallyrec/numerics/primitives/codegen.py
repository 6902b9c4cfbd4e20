"""Teaches Numba the vector type of `lanes`, with helpers that emit LLVM code for it."""

import operator
from collections.abc import Callable, Iterable
from functools import wraps

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from tallyrec.numerics.compiling import Kernel

WIDTH = 16  # float32 lanes in a vector, which fill one cache line

I32 = ir.IntType(32)
I64 = ir.IntType(64)
FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
INTS = ir.VectorType(I32, WIDTH)

Emitter = Callable[..., ir.Value | None]
"""Takes an LLVM builder and some operands, and emits the instructions of one operation."""


class _LanesType(types.Type):
    """The vector's type in Numba."""

    def __init__(self) -> None:
        super().__init__("tallyrec.Lanes")


LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    """Represents the vector as a plain LLVM vector."""

    def __init__(self, manager: object, kind: types.Type) -> None:
        super().__init__(manager, kind, FLOATS)


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, order: Iterable[int]) -> ir.Value:
    """The lanes at the positions ``order``, among those of two vectors laid end to end."""
    positions = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(positions)), positions))


def broadcast(builder: ir.IRBuilder, scalar: ir.Value, count: int = WIDTH) -> ir.Value:
    """A vector with ``scalar`` in each of ``count`` lanes."""
    vector = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, vector, vector, [0] * count)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call one of LLVM's own intrinsic functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)


def generic_operation(signature_for: Callable[..., object]) -> Callable[[Emitter], Kernel]:
    """Turn ``emit(builder, *operands)`` into a function that kernels call without the builder.

    ``signature_for`` takes the types of a call's arguments, which Numba then converts to the signature's.
    """

    def decorate(emit: Emitter) -> Kernel:
        @wraps(emit)  # Numba takes the name and the parameters from here, and skips the first parameter
        def definition(typing_context: object, *given: types.Type) -> tuple[object, Emitter]:
            return signature_for(*given), _lowering(emit)

        return intrinsic(definition)

    return decorate


def operation(result: types.Type, *operands: types.Type) -> Callable[[Emitter], Kernel]:
    """A `generic_operation` with one signature."""
    return generic_operation(lambda *given: result(*operands))


def lanewise(result: types.Type = LANES) -> Callable[[Emitter], Kernel]:
    """An `operation` on vectors. A scalar operand is broadcast first."""
    decorate = generic_operation(lambda *given: _signature(result, given))
    return lambda emit: decorate(_broadcasting(emit))


def _lowering(emit: Emitter) -> Emitter:
    """``emit``, with the parameters that Numba gives to a function that generates code."""
    return lambda context, builder, signature, values: emit(builder, *values)


def _broadcasting(emit: Emitter) -> Emitter:
    """``emit``, after each scalar operand has been made a vector."""

    @wraps(emit)
    def emit_on_vectors(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        vectors = [value if value.type == FLOATS else broadcast(builder, value) for value in values]
        return emit(builder, *vectors)

    return emit_on_vectors


def _signature(result: types.Type, operands: Iterable[types.Type]) -> object:
    """A signature that makes Numba convert each scalar operand to float32."""
    return result(*(LANES if operand == LANES else types.float32 for operand in operands))


def _overload_arithmetic(instruction: str, *operators: Kernel) -> None:
    """Let Python operators take vectors. LLVM may fuse a multiplication with an addition."""

    def emit(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        return getattr(builder, instruction)(a, b, flags=["contract"])

    def signature_for(a: types.Type, b: types.Type) -> object:
        return _signature(LANES, (a, b)) if LANES in (a, b) else None

    for function in operators:
        type_callable(function)(lambda context: signature_for)
        for operands in ((LANES, LANES), (LANES, types.float32), (types.float32, LANES)):
            lower_builtin(function, *operands)(_lowering(_broadcasting(emit)))


_overload_arithmetic("fadd", operator.add, operator.iadd)
_overload_arithmetic("fsub", operator.sub, operator.isub)
_overload_arithmetic("fmul", operator.mul, operator.imul)
_overload_arithmetic("fdiv", operator.truediv)
