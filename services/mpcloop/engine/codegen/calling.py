"""What numba code needs in order to call kernels."""

import time
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from mpcloop.engine.codegen.target import LANES

# Nothing that drives kernels allocates, and without reference counts a call costs next to nothing.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
native = numba.njit(no_cpython_wrapper=True, **OPTIONS)


def pasted(function: Any) -> Any:
    """Leave `function` as plain Python, and have compiled callers take in its text.

    Numba optimises a function again with all that it calls, so each level of calls above a large
    one takes another second to compile. The attributes are those of `njit(inline="always")`.
    """
    function.py_func, function.targetoptions = function, {"inline": "always"}
    return register_jitable(function)


@intrinsic
def call(_: Any, kernel: Any, memory: Any, offsets: Any, count: Any, stride: Any) -> Any:
    """Run a kernel of `loops.Module`. The first three arguments are addresses."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        word, pointer = ir.IntType(64), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, pointer, word, word]).as_pointer()
        places = [builder.inttoptr(address, pointer) for address in arguments[1:3]]
        builder.call(builder.inttoptr(arguments[0], kind), [*places, *arguments[3:]])

    return numba.void(*[numba.int64] * 5), generate


_ONE_NODE = np.zeros(1, np.int64)


@numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)
def call_once(kernel: int, memory: np.ndarray) -> None:
    """Run a kernel on the one node that starts its memory."""
    call(kernel, memory.ctypes.data, _ONE_NODE.ctypes.data, 1, 0)


def caller_of(signature: Any) -> Any:
    """Return `call_at(address, arguments)`, for a function that numba compiled for `signature`.

    Calling that function by its name would compile it all over again, as a part of the caller.
    """
    returned, kinds = signature.return_type, signature.args

    @intrinsic
    def call_at(_: Any, address: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, _: Any, given: Any) -> Any:
            convention, values = context.call_conv, cgutils.unpack_tuple(builder, given[1])
            kind = convention.get_function_type(returned, kinds).as_pointer()
            callee = builder.inttoptr(given[0], kind)
            status, result = convention.call_function(builder, callee, returned, kinds, values)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return returned(numba.int64, numba.types.Tuple(kinds)), generate

    return call_at


def address_of(function: Any, signature: Any) -> int:
    """Return where a numba `function` lies, once it has been compiled for `signature`."""
    compiled = function.overloads[signature.args]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def doubles(_: Any, address: Any) -> Any:
    """View memory as doubles."""
    kind = numba.types.CPointer(numba.float64)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return kind(numba.int64), generate


@intrinsic
def now(_: Any) -> Any:
    """Seconds on the monotonic clock."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        word, real = ir.IntType(64), ir.DoubleType()
        moment = cgutils.alloca_once(builder, word, size=2)
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(32), moment.type])
        read = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(read, [ir.IntType(32)(time.CLOCK_MONOTONIC), moment])
        seconds, nanoseconds = (
            builder.sitofp(builder.load(builder.gep(moment, [word(i)])), real) for i in range(2)
        )
        return builder.fadd(seconds, builder.fmul(nanoseconds, real(1e-9)))

    return numba.float64(), generate


def table_of(dtype: np.dtype) -> Any:
    """Return `row(address, index)`, which views one record of an array of `dtype`."""
    kind = numba.from_dtype(dtype)

    @intrinsic
    def row(_: Any, address: Any, index: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
            offset = builder.mul(arguments[1], ir.IntType(64)(dtype.itemsize))
            return builder.inttoptr(builder.add(arguments[0], offset), context.get_value_type(kind))

        return kind(numba.int64, numba.int64), generate

    return row


@register_jitable
def aligned_zeros(size: int) -> np.ndarray:
    """Return memory in which no vector straddles two cache lines."""
    raw = np.zeros(size + LANES)
    start = -np.int64(raw.ctypes.data) // 8 % LANES
    return raw[start : start + size]
