"""Compiling kernels: all of them in one pause, on first use.

A `kernel` is called from Python. An `inner` function is called only from compiled code. Neither allocates, and
both trust their arguments: each docstring says what the function requires, and callers check that at the boundary.
"""

import gc
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, update_wrapper
from importlib import import_module
from typing import Any, cast

import numba
from numba import types

from facefit._native.kernel_cache import KERNEL_MODULES, KernelCache
from facefit._native.pipeline import InnerCompiler, KernelCompiler

# No fast-math: NaN must compare false, since clamping relies on it.
_njit: Any = partial(
    cast(Any, numba.njit), error_model="numpy", no_cfunc_wrapper=True, no_rewrites=True, _nrt=False
)
_WIDENED = {types.int32: types.intp, types.float32: types.float64}
_loading = threading.RLock()
_kernels: list["Kernel"] = []


def inner(function: Callable[..., Any]) -> Any:
    dispatcher = _njit(function, no_cpython_wrapper=True, pipeline_class=InnerCompiler)
    resolve = dispatcher.get_call_template

    def resolve_widened(arguments: Any, keywords: Any) -> Any:
        """Numba would compile it again for each constant, and each width of number, that it is called with."""
        kinds = map(types.unliteral, arguments)
        return resolve([_WIDENED.get(kind, kind) for kind in kinds], keywords)

    dispatcher.get_call_template = resolve_widened
    return dispatcher


def kernel(*argument_types: Any) -> Callable[[Callable[..., Any]], "Kernel"]:
    """A decorator. Arguments of other types are refused with a TypeError, never compiled for."""
    return partial(Kernel, argument_types=argument_types)


def array(element: Any, dimensions: int = 1, *, read_only: bool = False) -> Any:
    """The type of a kernel's contiguous array argument."""
    return types.Array(element, dimensions, "C", readonly=read_only)


class Kernel:
    """A function that is compiled for one signature, kept on disk, and run without the GIL."""

    def __init__(self, function: Callable[..., Any], argument_types: tuple[Any, ...]) -> None:
        update_wrapper(self, function)
        self.dispatcher = _njit(function, nogil=True, pipeline_class=KernelCompiler)
        self.argument_types = argument_types
        self.cache = KernelCache(function, on_miss=_announce)
        self._is_loaded = False
        _kernels.append(self)

    def __call__(self, *arguments: Any) -> Any:
        if not self._is_loaded:
            self.load()
            if self.cache.has_saved:  # a first run: spare the user later pauses
                compile_kernels()
        return self.dispatcher(*arguments)

    def load(self) -> None:
        with _loading, _collector_paused():
            if not self._is_loaded:
                self.cache.serve(self.dispatcher)
                self.dispatcher.compile(self.argument_types)
                self.dispatcher.disable_compile()
                self._is_loaded = True


def compile_kernels() -> list[Kernel]:
    """Compile every kernel that is not on disk yet, and give them all."""
    for module in KERNEL_MODULES:
        import_module(f"facefit.{module}")
    for known in _kernels:
        known.load()
    return _kernels


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes objects by the million, and searching them for cycles is a twelfth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _announce() -> None:
    logging.getLogger("facefit").warning(
        "facefit is compiling its kernels for this processor; later runs start at once"
    )
