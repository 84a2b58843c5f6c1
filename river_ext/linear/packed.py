"""Let a kernel read what `struct.pack` wrote: the quickest way to hand it one row's numbers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _double_at(_: Any, packed: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(packed)(context, builder, values[0]).data
        doubles = builder.bitcast(data, ir.DoubleType().as_pointer())
        return builder.load(builder.gep(doubles, [values[1]]), align=1)

    return types.float64(packed, types.intp), generate


# `np.frombuffer` would do, at the price of reference counting throughout the caller.
double_at: Any = intrinsic(_double_at)
