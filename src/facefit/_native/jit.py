"""How kernels are compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numba

# Numba's cache notices edits to a kernel's own file only, but kernels call across files.
_SOURCES = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
_STAMP = hashlib.sha256(
    b"".join(text for text in _SOURCES if b"_native.jit" in text or b"numba" in text)
    + bytes([bool(numba.config.BOUNDSCHECK)])  # type: ignore[attr-defined]
).hexdigest()

# No fast-math: NaN must compare false, since clamping relies on it.
_compile: Any = partial(
    cast(Any, numba.njit), nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True
)


def inner(function: Callable[..., Any]) -> Any:
    """Compile a function that only other kernels call."""
    return _compile(function, no_cpython_wrapper=True)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and keep it on disk."""
    compiled = _compile(function)
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled.enable_caching()
        compiled._cache._cache_file._source_stamp = _STAMP
        # The public loader first imports all of the compiler, which takes half a second and is not needed.
        compiled._cache.load_overload = compiled._cache._load_overload
    compile_anew = compiled._compiler.compile

    def announce_and_compile(*arguments: Any) -> Any:
        _announce()
        return compile_anew(*arguments)

    compiled._compiler.compile = announce_and_compile
    return compiled


@cache
def _announce() -> None:
    logging.getLogger("facefit").warning(
        "facefit is compiling its kernels for this processor; later runs start at once"
    )
