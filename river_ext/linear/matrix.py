"""The two O(d²) loops of Newton's method, four numbers at a time.

LLVM leaves loops as short as these scalar, so the vector instruction is spelled out. Rows of the
matrix are padded with zeros to a multiple of `LANES`.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from river_ext._parts import part

LANES = 4


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def _add_multiple(_: Any, into: Any, at: Any, factor: Any, source: Any, start: Any) -> Any:
    """into.flat[at : at + LANES] += factor * source.flat[start : start + LANES]"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), LANES)

        def lanes(array: int, offset: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, values[array]).data
            return builder.bitcast(builder.gep(data, [values[offset]]), vector.as_pointer())

        factors = ir.Constant(vector, None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, values[2], ir.IntType(32)(lane))
        product = builder.fmul(factors, builder.load(lanes(3, 4), align=8))
        total = builder.fadd(builder.load(lanes(0, 1), align=8), product)
        builder.store(total, lanes(0, 1), align=8)

    return types.void(into, types.intp, types.float64, source, types.intp), generate


add_multiple: Any = intrinsic(_add_multiple)


@part
def multiply(matrix: np.ndarray, row: np.ndarray, product: np.ndarray) -> None:
    """product = matrix @ deviations, for a symmetric matrix and a row of entries."""
    stride = matrix.shape[1]
    for start in range(0, stride, LANES):
        for lane in range(LANES):
            product[start + lane] = 0.0
        for entry in row:
            add_multiple(product, start, entry.deviation, matrix, entry.slot * stride + start)


@part
def subtract_outer(matrix: np.ndarray, vector: np.ndarray, factor: float) -> None:
    """matrix -= factor * outer(vector, vector), exactly symmetric. Overwrites the vector."""
    stride, root = matrix.shape[1], math.sqrt(factor)
    for index in range(stride):
        vector[index] *= root
    for start in range(0, stride, LANES):
        for index in range(stride):
            add_multiple(matrix, index * stride + start, -vector[index], vector, start)
