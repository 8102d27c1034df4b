"""A trained model, and the three ways to fit it."""

import os
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from facefit._native.sampling import as_pictures
from facefit._util.files import PathLike
from facefit._util.frozen import FrozenDict
from facefit._util.part import Part, require_shape
from facefit.camera import check_focal_length
from facefit.cascade.cascade import Cascade, Fit, select
from facefit.cascade.outputs import CONFIDENCE, POINTS, SCORE
from facefit.cascade.run import place_in_boxes
from facefit.detection.base import Detections
from facefit.detection.search import Search, default_min_face
from facefit.detection.suppress import distinct
from facefit.errors import FacefitError, require
from facefit.faces import FIELDS, Faces
from facefit.geometry import diagonal_squares, placed
from facefit.images import ImageLike, read_image
from facefit.mesh_assembly import N_POINTS
from facefit.modelfile.bundle import BUNDLED, BUNDLED_FOLDER
from facefit.modelfile.container import read_tree, tree_digest, write_tree
from facefit.schemes import Scheme
from facefit.whole_face import ESTIMATES, WholeFace

MIN_CONFIDENCE = 0.5
MAX_COORDINATE = 1e6
SMALLEST_FACE = 8
_LOWEST_LOGIT = -80


@dataclass(frozen=True)
class DetectOptions:
    """The keywords of `Model.detect`, checked. None stands for the default."""

    min_face: float | None = None
    min_confidence: float | None = None
    any_rotation: bool = False
    mesh: bool = False
    focal_length: float | None = None

    def __post_init__(self) -> None:
        check_focal_length(self.focal_length)
        if self.min_face is not None and not SMALLEST_FACE <= self.min_face <= MAX_COORDINATE:
            raise FacefitError(
                f"min_face must be a size of at least {SMALLEST_FACE} pixels, not {self.min_face}"
            )
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise FacefitError(f"min_confidence must lie between 0 and 1, not {self.min_confidence}")

    def smallest_face(self, search: Search, height: int, width: int) -> float:
        return self.min_face or default_min_face(height, width, search.smallest)

    def least_confidence(self, model: "Model") -> float:
        if self.min_confidence is None:
            return 0.0 if model.whole_image else MIN_CONFIDENCE
        return self.min_confidence


@dataclass(frozen=True, eq=False)
class Model(Part):
    """Immutable, picklable and safe to share between threads. `facefit.load` and `facefit.train` give one.

    Images are paths, PIL images, or arrays in RGB or grey; `bgr=True` takes OpenCV's arrays. Coordinates are
    x y, 0-based, with pixel centres at integers, in the upright image.

    Attributes:
        start: (p, 2) the mean shape in a box of size 1 about the origin.
        search: how `detect` proposes boxes; None if the model needs them given.
        info: `method`, `recipe`, data `sources`, their `terms`, and what training measured. It is read-only.
        whole_face: what `mesh=True` runs; None if the model has no such heads.
    """

    scheme: Scheme
    cascade: Cascade
    start: np.ndarray
    search: Search | None
    info: dict[str, Any]
    whole_face: WholeFace | None = None

    def __post_init__(self) -> None:
        kinds = (Scheme, Cascade, np.ndarray, Search | None, dict, WholeFace | None)
        require(all(map(isinstance, vars(self).values(), kinds)), "a model's parts are of the wrong kinds")
        n_points = len(self.scheme)
        require(self.cascade.n_points == n_points, "the cascade is not for this scheme")
        require(SCORE in self.cascade.outputs, "the cascade has no fit score")
        require(not self.whole_face or n_points == N_POINTS, "the mesh is for other points")
        require_shape(self.start, (n_points, 2), "the start shape")
        require(np.abs(self.start).max() < MAX_COORDINATE, "the start shape is out of range")
        for name in self.estimates:
            require(self.cascade.outputs[name] == FIELDS[name].shape(n_points), f"{name} has the wrong shape")
        if screen := self.search and self.search.screen:
            is_ours = screen.cascade.n_points == n_points and 0 <= screen.after <= len(self.cascade.stages)
            require(is_ours, "the screen is not for this cascade")
        object.__setattr__(self, "info", FrozenDict(self.info))

    def __repr__(self) -> str:
        return f"Model({self.info.get('method')!r}, {self.scheme!r})"

    @cached_property
    def estimates(self) -> tuple[str, ...]:
        """The fields of `Faces` that it fills, besides the points."""
        return tuple(name for name in FIELDS if name in self.cascade.outputs)

    @property
    def mesh_estimates(self) -> tuple[str, ...]:
        """Those that it also fills with `mesh=True`."""
        return ESTIMATES if self.whole_face else ()

    @property
    def whole_image(self) -> bool:
        """Whether `detect` takes each picture to hold one object."""
        return self.search is not None and self.search.detector is None

    @property
    def noun(self) -> str:
        """What messages call the things that it fits."""
        has_face_detector = "face detector" in self.info.get("finds_objects_with", "")
        is_for_faces = "mouth" in self.scheme.parts or has_face_detector
        return "face" if is_for_faces else "object"

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that the model holds."""
        return tree_digest(self)

    def detect(
        self,
        image: ImageLike,
        *,
        min_face: float | None = None,
        min_confidence: float | None = None,
        any_rotation: bool = False,
        mesh: bool = False,
        focal_length: float | None = None,
        bgr: bool = False,
    ) -> Faces:
        """Find every face and fit it.

        Args:
            min_face: the smallest size to look for, in pixels. By default 40; less on thumbnails. Time grows with
                the inverse of its square.
            min_confidence: by default 0.5; 0 where the model takes a picture to hold one object.
            any_rotation: look for faces at any roll, not only within ±45°.
            mesh: also give the mesh, irises, gaze, expressions and position, if the model has them.
            focal_length: the camera's, in pixels, for the position; by default 0.8 of the picture's longer side.

        Returns:
            The faces, the most confident first; an empty Faces if there is none.

        Raises:
            FacefitError: if the image cannot be read, an option is out of range, or the model has no detector.

        Example:
            >>> faces = facefit.load().detect(photo)
            >>> faces.points.shape, bool(faces.confidence[0] > 0.9)
            ((1, 68, 2), True)
        """
        options = DetectOptions(min_face, min_confidence, any_rotation, mesh, focal_length)
        if self.search is None:
            raise FacefitError("this model has no detector: give it boxes, or train it with --detector")
        picture = read_image(image, bgr=bgr)
        smallest = options.smallest_face(self.search, *picture.shape[:2])
        candidates = self.search.propose(picture, smallest, any_rotation and self.cascade.headings == 1)
        faces = self.verify(picture, candidates, options.least_confidence(self))
        return self._whole(as_pictures(picture), faces, focal_length) if mesh else faces

    def align(
        self,
        image: ImageLike,
        boxes: ArrayLike,
        *,
        mesh: bool = False,
        focal_length: float | None = None,
        bgr: bool = False,
    ) -> Faces:
        """Fit one face in each box.

        Args:
            boxes: (n, 4) or (4,), x0 y0 x1 y1, from any detector.
            mesh, focal_length: as for `detect`.

        Returns:
            A face for each box, in their order. A box on no face gives a low confidence.

        Raises:
            FacefitError: if the image cannot be read, or a box is empty, reversed or not finite.

        Example:
            >>> facefit.load().align(photo, [178, 80, 272, 176])
            Faces(1 × 68 points)
        """
        boxes = _numbers(boxes, (4,), "box")
        starts = np.empty((len(boxes), len(self.start), 2), np.float32)
        if (row := place_in_boxes(self._start, boxes, MAX_COORDINATE, starts)) < len(boxes):
            _require_finite(boxes, "box")
            raise FacefitError(
                f"box {boxes[row].tolist()} is empty or reversed: it must be x0 y0 x1 y1 with x0 < x1 and y0 < y1"
            )
        pictures = as_pictures(read_image(image, bgr=bgr))
        if self.cascade.headings > 1:
            boxes = diagonal_squares(boxes)
            starts = placed(self.start, boxes)
        fit = self.cascade.run_from_boxes(pictures, starts, boxes)
        self._retry_failures(pictures, boxes, fit)
        faces = self.faces(fit)
        return self._whole(pictures, faces, focal_length) if mesh else faces

    def refine(
        self,
        image: ImageLike,
        points: ArrayLike,
        *,
        mesh: bool = False,
        focal_length: float | None = None,
        bgr: bool = False,
    ) -> Faces:
        """Fit from rough shapes.

        Args:
            points: (n, p, 2) or (p, 2).
            mesh, focal_length: as for `detect`.

        Returns:
            A face for each shape, in their order.

        Raises:
            FacefitError: if the image cannot be read, or a shape is not finite or has no extent.

        Example:
            >>> model = facefit.load()
            >>> found = model.detect(photo).points
            >>> bool(abs(model.refine(photo, found + 3).points - found).mean() < 1)
            True
        """
        shapes = _numbers(points, (len(self.scheme), 2), "shape")
        _require_finite(shapes, "shape")
        if not np.ptp(shapes, axis=1).any(axis=1).all():
            raise FacefitError("a shape is empty: all its points are at one place")
        pictures = as_pictures(read_image(image, bgr=bgr))
        faces = self.faces(self.cascade.run(pictures, shapes, self.cascade.refine_from))
        return self._whole(pictures, faces, focal_length) if mesh else faces

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, atomically.

        Raises:
            FacefitError: if it cannot be written.

        Example:
            >>> facefit.load().save(folder / "copy.safetensors")
        """
        write_tree(self, path)

    def no_faces(self, mesh: bool = False) -> Faces:
        """An empty result, with the fields that this model estimates."""
        return Faces.empty(self.scheme, self.estimates + (self.mesh_estimates if mesh else ()))

    def faces(self, fit: Fit) -> Faces:
        """The result fields among a cascade's outputs."""
        estimated: dict[str, Any] = {name: fit[name] for name in self.estimates}
        return Faces(fit[POINTS], self.scheme, **estimated)

    def verify(self, picture: np.ndarray, candidates: Detections, min_confidence: float) -> Faces:
        """The second half of `detect`: fit what `search.propose` gave, and keep each object's best fit."""
        assert self.search
        if not len(candidates):
            return self.no_faces()
        fit = self.search.fit(self.cascade, as_pictures(picture), self.start, candidates)
        scores = fit[SCORE]
        fit[CONFIDENCE] = (1 / (1 + np.exp(-np.maximum(scores, _LOWEST_LOGIT)))).astype(np.float32)
        rows = (-scores).argsort(kind="stable")
        rows = rows[:1] if self.whole_image else rows[scores[rows] > -np.inf]
        rows = rows[fit[CONFIDENCE][rows] >= min_confidence]
        return self.faces(select(fit, rows[distinct(fit[POINTS][rows])]))

    @cached_property
    def _start(self) -> np.ndarray:
        return np.array(self.start, np.float64, order="C")

    def _whole(self, pictures: np.ndarray, faces: Faces, focal_length: float | None) -> Faces:
        check_focal_length(focal_length)
        if self.whole_face is None:
            return faces
        more: dict[str, Any] = self.whole_face.fields(pictures, faces.arrays, focal_length)
        return replace(faces, **more)

    def _retry_failures(self, pictures: np.ndarray, boxes: np.ndarray, fit: Fit) -> None:
        retry = self.cascade.retry
        if retry is None or min(fit[SCORE].tolist(), default=retry.below) >= retry.below:
            return
        for scale in retry.scales:
            (failed,) = (fit[SCORE] < retry.below).nonzero()
            if not len(failed):
                return
            again = self.cascade.run_from_boxes(
                pictures, placed(self.start * scale, boxes[failed]), boxes[failed]
            )
            is_sure = again[SCORE] > retry.above
            for name, values in fit.items():
                values[failed[is_sure]] = again[name][is_sure]


def load(model: PathLike = "default") -> Model:
    """Open a model. A bundled one is read once, and then shared.

    Args:
        model: "default", "open", "mix", "hpr", or a file that any release of facefit saved. Of the four, only
            "open" allows commercial use.

    Raises:
        FacefitError: if the file is missing, damaged, or from a newer release.

    Example:
        >>> facefit.load("hpr")
        Model('hpr', Scheme('ibug68', 68 points))
    """
    if model in BUNDLED:
        return _bundled(model)
    if not Path(model).is_file():
        raise FacefitError(
            f"{os.fspath(model)}: no such model file; the bundled models are {', '.join(BUNDLED)}"
        )
    return read_tree(model, Model)


@cache
def _bundled(name: str) -> Model:
    return read_tree(BUNDLED_FOLDER / f"{name}.safetensors", Model)


def _numbers(values: ArrayLike, shape: tuple[int, ...], what: str) -> np.ndarray:
    """One or more boxes or shapes, as a new array with a leading axis."""
    try:
        array = np.array(values, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise FacefitError(f"a {what} must be an array of numbers: {error}") from error
    if array.shape not in (shape, (0,)) and array.shape[1:] != shape:
        raise FacefitError(f"expected a {what} of shape {shape}, or a stack of them, not shape {array.shape}")
    return array.reshape(-1, *shape)


def _require_finite(array: np.ndarray, what: str) -> None:
    if np.count_nonzero(np.abs(array) < MAX_COORDINATE) < array.size:
        raise FacefitError(
            f"a {what} has a coordinate that is not finite, or beyond {MAX_COORDINATE:.0f} pixels"
        )
