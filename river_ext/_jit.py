"""How every hot loop is compiled: without the GIL, and cached on disk where that is possible."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, overload

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_KERNELS = Path(__file__).parent / "filters"
_PARTS = Path(__file__).parent / "_parts.py"


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function with numba on its first call. Options go to `numba.njit`."""
    if function is None:
        return functools.partial(kernel, **options)
    compiled = numba.njit(function, **{"nogil": True, "error_model": "numpy", **options})
    # With no writable folder (a read-only install and home), each process compiles for itself.
    with contextlib.suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
        # numba stamps a kernel with its own file alone, and would keep a stale copy of a callee.
        folder = Path(function.__code__.co_filename).parent
        compiled._cache._cache_file._source_stamp = _digest(folder)
    return compiled


@functools.cache
def _digest(folder: Path) -> str:
    sources = sorted({*folder.glob("*.py"), *_SHARED_KERNELS.glob("*.py"), _PARTS})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
