"""Every use of numba's private API. Run the tests before raising the cap on numba's version."""

import contextlib
import functools
import math
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args, overload

import numba
from llvmlite import ir
from numba import types
from numba.core import (
    caching,
    cgutils,
    codegen,
    compiler,
    cpu,
    registry,
    typed_passes,
    untyped_passes,
)
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
)

from river_ext._arrays import Arrays

Function = TypeVar("Function", bound=Callable[..., Any])

_WORD, _INT, _DOUBLE = ir.IntType(64), ir.IntType(32), ir.DoubleType()


class _CacheFile(caching.IndexDataCacheFile):
    """Damage is a miss. zlib's checksum keeps damaged machine code from being run."""

    def _load_index(self) -> Any:
        with contextlib.suppress(Exception):
            return super()._load_index()
        return {}

    def _load_data(self, name: str) -> Any:
        with contextlib.suppress(zlib.error):
            return pickle.loads(zlib.decompress(Path(self._data_path(name)).read_bytes()))
        return None

    def _save_data(self, name: str, data: Any) -> None:
        with self._open_for_write(self._data_path(name)) as file:
            file.write(zlib.compress(self._dump(data), 1))


class _Cache(caching.FunctionCache):
    def _guard_against_spurious_io_errors(self) -> Any:
        return contextlib.suppress(OSError)


def cache_on_disk(compiled: Any, stamp: str) -> None:
    """Keep a kernel's machine code for as long as `stamp` stays the same, if there is a folder."""
    with contextlib.suppress(RuntimeError):
        cache = compiled._cache = _Cache(compiled.py_func)
        cache._cache_file = _CacheFile(cache.cache_path, cache._impl.filename_base, stamp)


NO_REFERENCE_COUNTS = {"_nrt": False, "no_cfunc_wrapper": True}

# Parts have no closures, array expressions or branches on types for these to work on.
_IDLE_PASSES = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.DeadBranchPrune,
    typed_passes.NopythonRewrites,
)


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [entry for entry in manager.passes if entry[0] not in _IDLE_PASSES]
        manager.finalize()
        return [manager]


class _LinkedOnly(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@overload
def part(function: Function, /) -> Function: ...
@overload
def part(*, inline: bool = False, fastmath: bool = False) -> Callable[[Function], Function]: ...
def part(function: Any = None, /, *, inline: bool = False, fastmath: bool = False) -> Any:
    """Let kernels call a function, by position. It may not allocate: references are not counted.

    numba would optimise it again with each of its callers, which doubles the time to compile. A
    part is optimised once, with the kernel. `fastmath` lets it reorder a sum.
    """
    if function is None:
        return functools.partial(part, inline=inline, fastmath=fastmath)

    @functools.cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
        flags.fastmath = cpu.FastMathOptions(fastmath)
        typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
        library = _LinkedOnly(target.codegen(), function.__qualname__)
        return compiler.compile_extra(
            typing, target, function, arguments, None, flags, {}, library, _Compiler
        )

    class Call(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            # Otherwise each constant argument would get a copy of its own.
            return compiled(tuple(map(types.unliteral, arguments))).signature

    infer_global(function, types.Function(Call))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = compiled(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    return function


class _ArraysType(types.Type):
    def __init__(self, kind: type[Arrays]) -> None:
        super().__init__(f"{kind.__module__}.{kind.__name__}")
        self.fields = {}
        for place, (name, annotation) in enumerate(kind.__annotations__.items()):
            _, dtype, axes = get_args(annotation)
            element = numba.from_dtype(dtype)
            self.fields[name] = place, dtype, types.Array(element, axes, "C") if axes else element


register_model(_ArraysType)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _ArraysType

    def generic_resolve(self, owner: Any, name: str) -> Any:
        return owner.fields[name][-1] if name in owner.fields else None


@lower_getattr_generic(_ArraysType)
def _field(context: Any, builder: Any, owner: Any, address: Any, name: str) -> Any:
    place, dtype, kind = owner.fields[name]
    table = builder.bitcast(address, _WORD.as_pointer())
    offset, length, last_axis = facts = [
        builder.load(builder.gep(table, [_WORD(3 * place + fact)])) for fact in range(3)
    ]
    for fact in facts:
        fact.set_metadata("invariant.load", builder.module.add_metadata([]))
    data = builder.gep(builder.bitcast(address, ir.IntType(8).as_pointer()), [offset])
    if not isinstance(kind, types.Array):
        return builder.bitcast(data, context.get_value_type(kind))
    view, size = context.make_array(kind)(context, builder), _WORD(dtype.itemsize)
    shape = [length, last_axis][: kind.ndim]
    strides = [builder.mul(last_axis, size), size][-kind.ndim :]
    data = builder.bitcast(data, view.data.type)
    context.populate_array(
        view, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return view._getvalue()


def opener(kind: Any) -> Any:
    """A function for kernels that gives what is at an address: `Arrays`, or a dtype's record."""
    arrays = _ArraysType(kind) if isinstance(kind, type) else numba.from_dtype(kind)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(arrays))

    return intrinsic(lambda _, address: (arrays(types.intp), generate))


def _number_at(_: Any, row: Any, names: Any, index: Any) -> Any:
    """Whether `row[names[index]]` is a number or None, and its value, with NaN for None.

    The kernel must hold the GIL. Copying a dict into an array would cost more than learning it.
    """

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


def _element(kind: Any, step: Any, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A pointer of this kind, `values[1]` steps into the data of `values[0]`."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    start = builder.bitcast(data, step.as_pointer())
    return builder.bitcast(builder.gep(start, [values[1]]), kind.as_pointer())


def _integer_at(_: Any, packed: Any, index: Any) -> Any:
    """Read what `struct.pack("q")` wrote: bytes are quicker to pass than an array."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_element(_WORD, _WORD, context, builder, *call), align=1)

    return types.int64(packed, types.intp), generate


LANES = 8


class _LanesType(types.Type):
    """`LANES` numbers in one register. LLVM leaves loops as short as ours scalar."""


_LANES, _VECTOR = _LanesType("Lanes"), ir.VectorType(_DOUBLE, LANES)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _load(_: Any, values: Any, at: Any) -> Any:
    """values.flat[at : at + LANES]"""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_element(_VECTOR, _DOUBLE, context, builder, *call), align=8)

    return _LANES(values, types.intp), generate


def _store(_: Any, values: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, *call: Any) -> None:
        builder.store(call[1][2], _element(_VECTOR, _DOUBLE, context, builder, *call), align=8)

    return types.void(values, types.intp, _LANES), generate


def _add_multiple(_: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor * lanes"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factors = ir.Constant(_VECTOR, None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, values[1], _INT(lane))
        return builder.fadd(values[0], builder.fmul(factors, values[2]))

    return _LANES(_LANES, types.float64, _LANES), generate


number_at: Any = intrinsic(_number_at)
integer_at: Any = intrinsic(_integer_at)
zero_lanes: Any = intrinsic(lambda _: (_LANES(), lambda *_: ir.Constant(_VECTOR, [0.0] * LANES)))
load_lanes: Any = intrinsic(_load)
store_lanes: Any = intrinsic(_store)
add_multiple: Any = intrinsic(_add_multiple)
