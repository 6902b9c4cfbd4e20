"""The decorators that compile kernels with Numba.

Python calls a `kernel` or a `sampler`. Compiled code calls only the functions under the other decorators.
"""

from typing import Any

import numba
from numba import types
from numba.extending import overload, register_jitable

from tallyrec.numerics.compiling import Kernel, compile_cached

CHECKS_BOUNDS = bool(getattr(numba.config, "BOUNDSCHECK", False))

_MAY_ALLOCATE = {"nogil": True, "error_model": "numpy", "boundscheck": CHECKS_BOUNDS, "_nrt": True}
# Kernels fill their caller's buffers. Without Numba's runtime they cannot allocate, and passing an array
# costs no atomic reference count. The documentation of ``register_jitable`` gives this option.
_NO_RUNTIME = _MAY_ALLOCATE | {"_nrt": False}
_INLINED: Any = _NO_RUNTIME | {"forceinline": True}


def kernel(function: Kernel) -> Kernel:
    """Compile a function on first use, and keep the machine code on disk."""
    return compile_cached(function, _NO_RUNTIME)


def sampler(function: Kernel) -> Kernel:
    """Compile a `kernel` that may allocate, as drawing from a NumPy generator requires."""
    return compile_cached(function, _MAY_ALLOCATE)


def sampler_subroutine(function: Kernel) -> Kernel:
    """Let samplers call a function that may allocate."""
    return register_jitable(**_MAY_ALLOCATE)(function)


def subroutine(function: Kernel) -> Kernel:
    """Let kernels call a function that is too large or too rarely run to be worth inlining."""
    return register_jitable(**_NO_RUNTIME)(function)


def inlined(function: Kernel) -> Kernel:
    """Let kernels call a function, whose code is copied into them."""
    return register_jitable(**_INLINED)(function)


def inlined_early(function: Kernel) -> Kernel:
    """An `inlined` function that is copied before it is optimized, which takes longer to compile.

    Use it for a loop whose length only the caller knows. LLVM would otherwise unroll it for any length.
    """
    return register_jitable(inline="always", **_NO_RUNTIME)(function)


def inlined_on_floats(function: Kernel) -> Kernel:
    """An `inlined` function that compiles only if its first argument is a C-contiguous float32 array."""

    @overload(function, jit_options=_INLINED, strict=False)
    def choose(*given: types.Type) -> Kernel | None:
        array = given[0]
        fits = isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"
        return function if fits else None

    return function
