"""The two O(d²) loops of Newton's method, four numbers at a time.

LLVM leaves loops as short as these scalar, so the vector instruction is spelled out. Rows of the
matrix are padded with zeros to a multiple of `LANES`.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from river_ext._parts import part

LANES = 4


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


class _LanesType(types.Type):
    """`LANES` numbers in one register."""


_LANES, _VECTOR = _LanesType("Lanes"), ir.VectorType(ir.DoubleType(), LANES)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


def _zeros(_: Any) -> Any:
    return _LANES(), lambda *_: ir.Constant(_VECTOR, [0.0] * LANES)


def _load(_: Any, array: Any, at: Any) -> Any:
    """array.flat[at : at + LANES]"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values), align=8)

    return _LANES(array, types.intp), generate


def _store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values), align=8)

    return types.void(array, types.intp, _LANES), generate


def _add_multiple(_: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor * lanes"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, values[1], ir.IntType(32)(lane))
        return builder.fadd(values[0], builder.fmul(factors, values[2]))

    return _LANES(_LANES, types.float64, _LANES), generate


zeros: Any = intrinsic(_zeros)
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
add_multiple: Any = intrinsic(_add_multiple)


@part
def multiply(matrix: np.ndarray, row: np.ndarray, product: np.ndarray) -> None:
    """product = matrix @ deviations, for a symmetric matrix and a row of entries."""
    stride = matrix.shape[1]
    for start in range(0, stride, LANES):
        total = zeros()
        for entry in row:
            total = add_multiple(total, entry.deviation, load(matrix, entry.slot * stride + start))
        store(product, start, total)


@part
def subtract_outer(matrix: np.ndarray, vector: np.ndarray, factor: float) -> None:
    """matrix -= factor * outer(vector, vector), exactly symmetric. Overwrites the vector."""
    stride, root = matrix.shape[1], math.sqrt(factor)
    for index in range(stride):
        vector[index] *= root
    for start in range(0, stride, LANES):
        lanes = load(vector, start)
        for index in range(stride):
            at = index * stride + start
            store(matrix, at, add_multiple(load(matrix, at), -vector[index], lanes))
