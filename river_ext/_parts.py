"""Functions that only kernels call, optimised once: as a part of the kernel.

numba optimises and generates machine code for each function together with everything that it calls,
so code at the foot of a deep call chain is compiled again at each level. That was over half of the
time to a model's first prediction.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from numba import types
from numba.core import codegen, compiler, registry, typed_passes, untyped_passes
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Function = TypeVar("Function", bound=Callable[..., Any])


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
def part(*, inline: bool) -> Callable[[Function], Function]: ...
def part(function: Any = None, /, *, inline: bool = False) -> Any:
    """Let kernels call a function, by position. It may not allocate: references are not counted."""
    if function is None:
        return functools.partial(part, inline=inline)

    @functools.cache
    def compiled(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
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
