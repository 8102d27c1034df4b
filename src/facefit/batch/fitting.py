"""Fitting picture files, wherever the worker runs."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit._util.files import PathLike
from facefit.batch.inputs import PICTURES, Listing
from facefit.errors import FacefitError, require
from facefit.executors import in_order, open_executor
from facefit.faces import Faces
from facefit.images import read_image
from facefit.images.decode import decode_reduced
from facefit.model import DetectOptions, Model, load
from facefit.modelfile.bundle import BUNDLED

# A JPEG is decoded smaller only as long as the smallest face looked for keeps this many pixels.
KEPT_FACE = 60


class Found(NamedTuple):
    """What a search found, and the smallest face that it looked for; None if the picture was taken whole."""

    faces: Faces
    min_face: float | None


class Detection(NamedTuple):
    """One file's faces. If it could not be read they are empty, and `error` says why."""

    path: Path
    faces: Faces
    error: FacefitError | None = None


@dataclass(frozen=True)
class Fitter:
    """A model and the options of its `detect`. A model given by name is loaded once by each worker."""

    source: Model | PathLike
    options: DetectOptions
    folder: Path = field(default_factory=Path.cwd)  # workers have working folders of their own

    @property
    def model(self) -> Model:
        if isinstance(self.source, Model):
            return self.source
        if self.source in BUNDLED:
            return load(self.source)
        path = self.folder / self.source
        return _load_file(path, path.is_file() and path.stat().st_mtime_ns)

    def require_mesh(self) -> None:
        """Refuse to write files that lack the columns that were asked for."""
        has_mesh = self.model.whole_face or not self.options.mesh
        require(
            has_mesh, f"{self._name}: has no mesh; leave out --mesh, or take the default or the open model"
        )
        require(self.options.mesh or not self.options.focal_length, "--focal-length needs --mesh")

    def require_search(self) -> None:
        """Refuse a model without a detector once, rather than for every item."""
        require(
            self.model.search, f"{self._name}: has no detector; give it boxes, or train it with --detector"
        )

    @property
    def _name(self) -> PathLike:
        return "the model" if isinstance(self.source, Model) else self.source

    def files(self) -> list[Path]:
        """The model's file, if it was given as one."""
        return [] if isinstance(self.source, Model) or self.source in BUNDLED else [Path(self.source)]

    def settings(self) -> dict[str, object]:
        """What decides the results, by option name."""
        options = {f"--{name.replace('_', '-')}": value for name, value in asdict(self.options).items()}
        return {"model": self.model.fingerprint, **options}

    def min_face(self, height: int, width: int) -> float | None:
        """The smallest face looked for in a picture; None if the model takes it whole."""
        search = self.model.search
        return self.options.smallest_face(search, height, width) if search and search.detector else None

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

    def search(self, pixels: np.ndarray) -> Found:
        """As `Model.detect`."""
        return Found(self.model.detect(pixels, **asdict(self.options)), self.min_face(*pixels.shape[:2]))

    def find(self, path: Path) -> Found:
        """As `search`, decoding no more pixels than it needs."""
        if self.options.mesh:  # the irises need them all
            return self.search(read_image(path))
        pixels, factor, offset, (width, height) = decode_reduced(
            path, lambda width, height: (self.min_face(height, width) or KEPT_FACE) / KEPT_FACE
        )
        min_face = self.min_face(height, width)
        if factor == 1 or min_face is None:
            return self.search(pixels)
        options = replace(self.options, min_face=min_face / factor)
        return Found(self.model.detect(pixels, **asdict(options)).transformed(factor, offset), min_face)

    def attempt(self, path: Path) -> Detection:
        try:
            with self.locating(path) as absolute:
                return Detection(path, self.find(absolute).faces)
        except FacefitError as error:
            # A new error, as the traceback of the old one would keep the pixels alive.
            return Detection(path, self.model.no_faces(self.options.mesh), FacefitError(*error.args))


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
    mesh: bool = False,
    focal_length: float | None = None,
    executor: Executor | None = None,
) -> Generator[Detection, None, None]:
    """Find the faces in many files, on every core. Results come in order, and memory stays flat.

    Args:
        files: a folder or a glob; or any iterable of files, which is read only as far as needed.
        model: a Model, a bundled name or a file. Give processes and clusters a name or a file, since a Model
            is sent with every task.
        min_face, min_confidence, any_rotation, mesh, focal_length: as for `Model.detect`.
        executor: runs the work instead of this machine's threads.

    Returns:
        A Detection for each file, those that cannot be read too.

    Raises:
        FacefitError: an option or the model is unusable, or the folder or glob names nothing. It is raised as
            the first result is asked for.

    Example:
        >>> for path, faces, error in facefit.detect_files([photo, folder / "missing.jpg"]):
        ...     print(len(faces), error is None)
        1 True
        0 False
    """
    fitter = Fitter(model, DetectOptions(min_face, min_confidence, any_rotation, mesh, focal_length))
    fitter.require_search()
    if isinstance(files, Iterable) and not isinstance(files, str):
        paths: Iterable[Path] = map(Path, files)
    else:
        paths = (item.path for item in Listing([Path(files)], PICTURES))
    with nullcontext(executor) if executor else open_executor() as workers:
        yield from in_order(workers, fitter.attempt, paths)
