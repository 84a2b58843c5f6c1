"""Let a kernel that holds the GIL read a Python dict. Copying it first costs more than learning."""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD, _INT, _DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()


def _number_at(_: Any, row: Any, names: Any, index: Any) -> Any:
    """Whether `row[names[index]]` is a number or None, and its value, with NaN for None."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        row, names, index = values

        def call(function: str, result: Any, *arguments: Any) -> Any:
            kind = ir.FunctionType(result, [argument.type for argument in arguments])
            callee = cgutils.get_or_insert_function(builder.module, kind, function)
            return builder.call(callee, arguments)

        position = cgutils.alloca_once_value(builder, index)
        key, item = (cgutils.alloca_once_value(builder, python.get_null_object()) for _ in "ki")
        number = cgutils.alloca_once_value(builder, _DOUBLE(math.nan))
        name = call("PyTuple_GetItem", python.pyobj, names, index)
        # Rows mostly list the same key objects in the same order, which saves hashing them.
        call("PyDict_Next", _INT, row, position, key, item)
        with builder.if_then(builder.icmp_unsigned("!=", builder.load(key), name)):
            builder.store(call("PyDict_GetItem", python.pyobj, row, name), item)
        found = builder.load(item)
        readable = cgutils.alloca_once_value(builder, cgutils.is_not_null(builder, found))
        present = builder.icmp_unsigned("!=", found, python.borrow_none())
        with builder.if_then(builder.and_(builder.load(readable), present)):
            value = python.float_as_double(found)
            builder.store(value, number)
            with builder.if_then(builder.fcmp_ordered("==", value, _DOUBLE(-1)), likely=False):
                builder.store(builder.not_(python.c_api_error()), readable)
                python.err_clear()
        outcome = [builder.load(readable), builder.load(number)]
        return context.make_tuple(builder, signature.return_type, outcome)

    return types.Tuple((types.boolean, types.float64))(row, names, types.intp), generate


def _slot_at(_: Any, slots: Any, index: Any) -> Any:
    """Read what `struct.pack` wrote: bytes are quicker to pass than an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(slots)(context, builder, values[0]).data
        words = builder.bitcast(data, _WORD.as_pointer())
        return builder.load(builder.gep(words, [values[1]]), align=1)

    return types.int64(slots, types.intp), generate


number_at: Any = intrinsic(_number_at)
slot_at: Any = intrinsic(_slot_at)
