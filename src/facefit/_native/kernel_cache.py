"""Compiled kernels on disk. A file that is damaged, stale or unreadable is compiled anew and replaced.

Numba's own cache would miss an edit to a function in another file, and would run a truncated file. This one takes
its place, through the private `Dispatcher._cache`. Should Numba rename that, kernels compile in every process.
"""

import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

from facefit._util.files import replacing
from facefit.errors import FacefitError

# Every module whose text ends up in a kernel, constants included. A test keeps the list whole.
KERNEL_MODULES = (
    "_native.conv",
    "_native.dense",
    "_native.dot",
    "_native.gradients",
    "_native.jit",
    "_native.memory",
    "_native.pipeline",
    "_native.sampling",
    "_native.scalars",
    "_native.simd",
    "cascade.features",
    "cascade.heads",
    "cascade.hpr_score",
    "cascade.layers",
    "cascade.networks",
    "cascade.regressors",
    "cascade.run",
    "cascade.stages",
    "cascade.workspace",
    "detection.base",
    "detection.scan",
    "detection.suppress",
    "tracking.scene_cuts",
    "tracking.smoothing",
    "tracking.track_state",
    "training.data.render",
)
_DIGEST_BYTES = 32


class KernelCache(caching.NullCache):
    """One file for each kernel and processor: a digest of the sources and of the code, then the code.

    Attributes:
        path: None until `serve` has found a folder that can be written, and if there is none.
        has_saved: whether this process compiled the kernel and kept it.
    """

    def __init__(self, function: Callable[..., Any], on_miss: Callable[[], None]) -> None:
        self._function = function
        self._on_miss = on_miss
        self.path: Path | None = None
        self.has_saved = False

    def serve(self, dispatcher: Any) -> None:
        dispatcher._cache = self
        with suppress(RuntimeError):  # no folder can be written
            self._format = caching.CompileResultCacheImpl(self._function)
            target = (dispatcher.targetctx.codegen().magic_tuple(), bool(numba.config.BOUNDSCHECK))  # type: ignore[attr-defined]
            variant = hashlib.sha256(repr((target, sys.version_info[:2])).encode()).hexdigest()[:16]
            name = f"{self._function.__module__}.{self._function.__name__}-{variant}.kernel"
            self.path = Path(self._format.locator.get_cache_path(), name)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):  # on Windows, also while another process replaces the file
            stored = self.path.read_bytes() if self.path else b""
            code = stored[_DIGEST_BYTES:]
            if stored[:_DIGEST_BYTES] == self._digest(code):
                return self._format.rebuild(target_context, pickle.loads(code))
        self._on_miss()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if self.path is None:
            return
        code = numba.core.serialize.dumps(self._format.reduce(cres))
        # A full or read-only disk costs the next run its time, and nothing else.
        with suppress(FacefitError):
            with replacing(self.path) as temporary:
                temporary.write_bytes(self._digest(code) + code)
            self.has_saved = True

    def _digest(self, code: bytes) -> bytes:
        own_source = Path(inspect.getfile(self._function)).read_bytes()
        return hashlib.sha256(_sources_digest() + own_source + code).digest()


@cache
def _sources_digest() -> bytes:
    digest = hashlib.sha256(numba.__version__.encode())
    for module in KERNEL_MODULES:
        digest.update((Path(__file__).parents[1] / f"{module.replace('.', '/')}.py").read_bytes())
    return digest.digest()
