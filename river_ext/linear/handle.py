"""Hand a whole `State` to a kernel as one pointer.

numba would pass a tuple of arrays as some eighty arguments, which is slow to compile and to call.
Instead, Python lists where each array lies, and `state.columns` in a kernel looks that up.
"""

import array
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
)

from river_ext.linear.state import ARRAYS, State

_PLACE = {name: place for place, name in enumerate(State._fields)}
_ADDRESS, _LENGTH, _LAST_AXIS = _FACTS = range(3)


class Handle:
    """Keeps a state's arrays alive for as long as `address` may be given to a kernel."""

    __slots__ = ("_table", "address", "state")

    def __init__(self, state: State) -> None:
        self.state = state
        self._table = array.array("q")
        for part in state:
            self._table.extend((part.ctypes.data, len(part), part.shape[-1]))
        self.address = self._table.buffer_info()[0]


class _StateType(types.Type):
    pass


_STATE = _StateType("LinearState")
register_model(_StateType)(models.OpaqueModel)


def _array_type(name: str) -> Any:
    dtype, axes = ARRAYS[name]
    return types.Array(numba.from_dtype(dtype), axes, "C")


@infer_getattr
class _Fields(AttributeTemplate):
    key = _STATE

    def generic_resolve(self, _: Any, name: str) -> Any:
        return _array_type(name) if name in ARRAYS else None


@lower_getattr_generic(_STATE)
def _field(context: Any, builder: Any, _: Any, handle: Any, name: str) -> Any:
    word, kind = ir.IntType(64), _array_type(name)
    table = builder.bitcast(handle, word.as_pointer())

    def look_up(fact: int) -> Any:
        value = builder.load(builder.gep(table, [word(len(_FACTS) * _PLACE[name] + fact)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    view = context.make_array(kind)(context, builder)
    size = word(ARRAYS[name][0].itemsize)
    shape, strides = [look_up(_LENGTH)], [size]
    if kind.ndim == 2:
        shape.append(look_up(_LAST_AXIS))
        strides.insert(0, builder.mul(shape[1], size))
    data = builder.inttoptr(look_up(_ADDRESS), view.data.type)
    context.populate_array(
        view, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return view._getvalue()


def _state_at(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(_STATE))

    return _STATE(types.intp), generate


state_at: Any = intrinsic(_state_at)
