"""Just-in-time compilation with numba, with the same options everywhere."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast, overload

import numba


@overload
def jit_compile[Function: Callable[..., Any]](function: Function) -> Function: ...
@overload
def jit_compile[Function: Callable[..., Any]](
    *, reorder: bool
) -> Callable[[Function], Function]: ...
def jit_compile[Function: Callable[..., Any]](
    function: Function | None = None, *, reorder: bool = False
) -> Any:
    """Decorate a function to be compiled, cached on disk, and run without the GIL.

    `reorder` allows floating-point reassociation, so that sums can be vectorised.
    """

    def compile_function(function: Function) -> Function:
        fastmath = {"reassoc", "contract"} if reorder else False
        kernel = numba.njit(function, nogil=True, error_model="numpy", fastmath=fastmath)
        # If no cache directory is writable, each process compiles the function again.
        with suppress(RuntimeError):
            kernel.enable_caching()
        return cast(Function, kernel)

    return compile_function if function is None else compile_function(function)
