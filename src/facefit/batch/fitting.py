"""Fitting picture files, wherever the worker runs."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit._util.files import PathLike
from facefit.batch.inputs import list_pictures
from facefit.detection.search import default_min_face
from facefit.errors import FacefitError
from facefit.executors import in_order, open_executor
from facefit.faces import Faces
from facefit.images.decode import decode_reduced
from facefit.model import BUNDLED, Model, load

# A JPEG is decoded smaller only as long as the smallest face looked for keeps this many pixels.
KEPT_FACE = 60
BLANK = np.zeros((1, 1), np.uint8)


class Detection(NamedTuple):
    """One file's faces. If it could not be read they are empty, and `error` says why."""

    path: Path
    faces: Faces
    error: FacefitError | None = None


@dataclass(frozen=True)
class Fitter:
    """A model and the options of its `detect`. A model given by name is loaded once by each worker."""

    source: Model | PathLike
    min_face: float | None = None
    min_confidence: float | None = None
    any_rotation: bool = False
    folder: Path = field(default_factory=Path.cwd)  # workers have working folders of their own

    @property
    def model(self) -> Model:
        if isinstance(self.source, Model):
            return self.source
        if self.source in BUNDLED:
            return load(self.source)
        path = self.folder / self.source
        return _load_file(path, path.is_file() and path.stat().st_mtime_ns)

    def check(self) -> None:
        """Refuse bad options once, rather than for every picture."""
        self._detect(BLANK, self.min_face)

    def no_faces(self) -> Faces:
        return self.model.align(BLANK, [])

    @contextmanager
    def locating(self, path: Path) -> Iterator[Path]:
        """The absolute path; errors in the block name the file as it was given."""
        absolute = self.folder / path
        try:
            yield absolute
        except FacefitError as error:
            raise FacefitError(f"{path}: {str(error).removeprefix(f'{absolute}: ')}") from error
        except MemoryError as error:
            raise FacefitError(f"{path}: not enough memory") from error

    def find(self, path: Path) -> Faces:
        """As `Model.detect`, decoding no more pixels than the search needs."""

        def smallest(width: int, height: int) -> float:
            return self.min_face or default_min_face(height, width)

        whole = self.model.whole_image
        pixels, factor, offset, size = decode_reduced(
            path, lambda *size: 1 if whole else smallest(*size) / KEPT_FACE
        )
        faces = self._detect(pixels, smallest(*size) / factor)
        if factor == 1:
            return faces
        error = None if faces.error is None else faces.error * factor
        return replace(faces, points=(faces.points * factor + offset).astype(np.float32), error=error)

    def attempt(self, path: Path) -> Detection:
        try:
            with self.locating(path) as absolute:
                return Detection(path, self.find(absolute))
        except FacefitError as error:
            # A new error, as the traceback of the old one would keep the pixels alive.
            return Detection(path, self.no_faces(), FacefitError(*error.args))

    def _detect(self, pixels: np.ndarray, min_face: float | None) -> Faces:
        return self.model.detect(
            pixels, min_face=min_face, min_confidence=self.min_confidence, any_rotation=self.any_rotation
        )


@lru_cache(maxsize=2)
def _load_file(path: Path, modified: int) -> Model:
    return load(path)


def detect_files(
    files: PathLike | Iterable[PathLike],
    model: Model | PathLike = "default",
    *,
    min_face: float | None = None,
    min_confidence: float | None = None,
    any_rotation: bool = False,
    executor: Executor | None = None,
) -> Generator[Detection, None, None]:
    """Find the faces in many files, on every core. Results come in order, and memory stays flat.

    Args:
        files: a folder or a glob; or any iterable of files, which is read only as far as needed.
        model: a Model, a bundled name or a file. Give processes and clusters a name or a file, since a Model
            is sent with every task.
        executor: runs the work instead of this machine's threads.
    """
    fitter = Fitter(model, min_face, min_confidence, any_rotation)
    fitter.check()
    if isinstance(files, Iterable) and not isinstance(files, str):
        paths: Iterable[Path] = map(Path, files)
    else:
        paths = (path for path, _ in list_pictures([Path(files)]))
    with nullcontext(executor) if executor else open_executor() as workers:
        yield from in_order(workers, fitter.attempt, paths)
