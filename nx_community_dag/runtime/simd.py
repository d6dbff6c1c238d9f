"""Explicit vectors for kernels whose rows are too short for LLVM to vectorise by itself.

A vector is `LANES` single-precision numbers: one cache line. LLVM splits it to suit the processor.
In a kernel, `+` and `*` take a vector on the left and a vector or a number on the right.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .types import Array

LANES = 16
_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("community_dag_vector")
register_model(_VectorType)(lambda owner, kind: models.PrimitiveModel(owner, kind, _FLOATS))


def round_up_to_lanes(count: int) -> int:
    """Return `count` rounded up to whole vectors."""
    return -(-count // LANES) * LANES


def allocate_aligned(*shape: int) -> Array:
    """Return float32 zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + LANES, np.float32)
    offset = -memory.ctypes.data // 4 % LANES
    return memory[offset : offset + size].reshape(shape)


def _get_address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.bitcast(builder.gep(array.data, [args[1]]), pointee.as_pointer())


def _get_vector_address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Return the address of a vector. Under NUMBA_BOUNDSCHECK, check its first and last lanes."""
    if context.enable_boundscheck:
        size = context.make_array(signature.args[0])(context, builder, args[0]).nitems
        for offset in (args[1], builder.add(args[1], args[1].type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, offset, size)
    return _get_address(context, builder, signature, args, _FLOATS)


def _splat(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _define_operator(function: Any, instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return _VECTOR if left == _VECTOR else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, right = signature.args[1], args[1]
        if kind != _VECTOR:
            right = _splat(builder, context.cast(builder, right, kind, types.float32))
        return getattr(builder, instruction)(args[0], right)

    type_callable(function)(lambda context: result_type)
    for right in (_VectorType, types.Number):
        lower_builtin(function, _VectorType, right)(generate)


for _name, _instruction in {"add": "fadd", "mul": "fmul"}.items():
    _define_operator(getattr(operator, _name), _instruction)


@_intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    return _VECTOR(types.float32), lambda context, builder, _, args: _splat(builder, args[0])


@_intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Return the vector at a flat offset of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_get_vector_address(context, builder, signature, args), align=4)

    return _VECTOR(array, types.intp), generate


@_intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at a flat offset of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _get_vector_address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _VECTOR), generate


@_intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start loading the cache line at a flat offset. An offset outside the array is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _get_address(context, builder, signature, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), generate
