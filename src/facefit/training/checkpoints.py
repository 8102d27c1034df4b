"""Finished steps of a training, kept so that the same call resumes, and no other."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from facefit._util.part import Part
from facefit.errors import FacefitError
from facefit.modelfile.container import read_tree, write_tree
from facefit.training.log import TrainingLog

Result = TypeVar("Result", bound=Part)

# The code that decides what a step learns, below the package's folder.
_CODE = ("_native/*.py", "cascade/*.py", "detection/*.py", "training/**/*.py", "geometry.py")
_KEY_LENGTH = 16


@dataclass(frozen=True)
class Checkpoints:
    """A folder of parts; without one, nothing is kept."""

    folder: Path | None
    log: TrainingLog

    def depending_on(self, *inputs: object) -> "Checkpoints":
        """Checkpoints that serve only the same code and the same inputs: arrays, and values with a whole `repr`."""
        if self.folder is None:
            return self
        digest = hashlib.sha256(_code_digest())
        for value in inputs:
            if isinstance(value, np.ndarray):
                digest.update(repr(value.shape).encode())
                digest.update(np.ascontiguousarray(value).reshape(-1).data)
            else:
                digest.update(repr(value).encode())
        return replace(self, folder=self.folder / digest.hexdigest()[:_KEY_LENGTH])

    def resumable(self, name: str, make: Callable[..., Result], *arguments: Any) -> Result:
        """The part that was kept under this name; or else what `make` gives, which is then kept."""
        if self.folder is None:
            return make(*arguments)
        path = self.folder / f"{name}.safetensors"
        with suppress(FacefitError):  # missing or damaged
            kept: Any = read_tree(path, Part)
            self.log.say(f"{name}: resumed")
            return kept
        part = make(*arguments)
        write_tree(part, path)
        return part


@cache
def _code_digest() -> bytes:
    package = Path(__file__).parents[1]
    files = sorted(file for pattern in _CODE for file in package.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
