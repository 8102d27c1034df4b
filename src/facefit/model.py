"""A trained model, and the three ways to fit it."""

import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from facefit._native.sampling import as_pixels
from facefit._util.files import PathLike
from facefit.cascade.cascade import Cascade, Fit
from facefit.cascade.judge import Graph, Judge
from facefit.cascade.regressors import Dense, Linear, Network, Restart, require_shape
from facefit.cascade.stages import Expert, Lean, PoseRegressor, Stage
from facefit.detection.detector import Detector
from facefit.detection.search import DOUBTFUL, Search, default_min_face, distinct
from facefit.errors import FacefitError, require
from facefit.faces import Faces
from facefit.geometry import placed
from facefit.images import ImageLike, read_image
from facefit.schemes import Scheme
from facefit.storage import read_tree, tree_digest, write_tree

BUNDLED = ("default", "mix", "hpr")
MODELS = Path(__file__).parent / "models"
MIN_CONFIDENCE = 0.5
MAX_COORDINATE = 1e6
SMALLEST_FACE = 8
_RETRIES, _SURE = (0.7, 1.3), 2.0  # a failed fit is tried from boxes of these sizes, for one with this logit

# Every class that a model file may hold.
PARTS = (
    Scheme,
    Cascade,
    Stage,
    Expert,
    Dense,
    Linear,
    Network,
    Restart,
    Judge,
    Graph,
    Lean,
    PoseRegressor,
    Search,
    Detector,
)


@dataclass(frozen=True)
class DetectOptions:
    """The keywords of `Model.detect`, checked. None stands for the default."""

    min_face: float | None = None
    min_confidence: float | None = None
    any_rotation: bool = False

    def __post_init__(self) -> None:
        if self.min_face is not None and not SMALLEST_FACE <= self.min_face <= MAX_COORDINATE:
            raise FacefitError(
                f"min_face must be a size of at least {SMALLEST_FACE} pixels, not {self.min_face}"
            )
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise FacefitError(f"min_confidence must lie between 0 and 1, not {self.min_confidence}")


@dataclass(frozen=True, eq=False)
class Model:
    """Immutable, picklable and safe to share between threads.

    Images are paths, PIL images, or arrays in RGB or grey; `bgr=True` takes OpenCV's arrays. Coordinates are
    x y, 0-based, with pixel centres at integers, in the upright image.

    Attributes:
        start: (p, 2) the mean shape in a box of size 1 about the origin.
        search: how `detect` proposes boxes; None if the model needs them given.
        info: `method`, `recipe`, data `sources`, their `terms`, and what training measured.
    """

    scheme: Scheme
    cascade: Cascade
    start: np.ndarray
    search: Search | None
    info: dict[str, Any]

    def __post_init__(self) -> None:
        kinds = (Scheme, Cascade, np.ndarray, Search | None, dict)
        require(all(map(isinstance, vars(self).values(), kinds)), "a model's parts are of the wrong kinds")
        require(self.cascade.points == len(self.scheme), "the cascade is not for this scheme")
        require(self.cascade.has_score, "the cascade has no fit score")
        require_shape(self.start, (len(self.scheme), 2), "the start shape")

    def __repr__(self) -> str:
        return f"Model({self.info.get('method')!r}, {self.scheme!r})"

    @property
    def whole_image(self) -> bool:
        """Whether `detect` takes each picture to hold one object."""
        return self.search is not None and self.search.detector is None

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that the model holds."""
        return tree_digest(self)

    def no_faces(self) -> Faces:
        """An empty result, with the fields that this model estimates."""
        return self.align(np.zeros((1, 1), np.uint8), [])

    def detect(
        self,
        image: ImageLike,
        *,
        min_face: float | None = None,
        min_confidence: float | None = None,
        any_rotation: bool = False,
        bgr: bool = False,
    ) -> Faces:
        """Find every face and fit it; the most confident comes first.

        Args:
            min_face: the smallest size to look for, in pixels. By default 40; less on thumbnails.
                Time grows with the inverse of its square.
            min_confidence: by default 0.5; 0 where the model takes a picture to hold one object.
            any_rotation: look for faces at any roll, not only within ±45°.
        """
        if self.search is None:
            raise FacefitError("this model has no detector: give it boxes, or train it with --detector")
        DetectOptions(min_face, min_confidence, any_rotation)
        if min_confidence is None:
            min_confidence = 0.0 if self.whole_image else MIN_CONFIDENCE
        picture = read_image(image, bgr=bgr)
        proposals = self.search.propose(
            picture, min_face or default_min_face(*picture.shape[:2]), 4 if any_rotation else 1
        )
        return self.verify(picture, *proposals, min_confidence)

    def verify(
        self,
        picture: np.ndarray,
        logits: np.ndarray,
        boxes: np.ndarray,
        rolls: np.ndarray,
        min_confidence: float,
    ) -> Faces:
        """The second half of `detect`: fit what `search.propose` gave, and keep each object's best fit."""
        assert self.search
        fit = self.cascade.run(
            as_pixels(picture), placed(self.start, boxes, rolls), screened=logits < DOUBTFUL
        )
        scores = self.search.fused(fit.score, logits, rolls)
        rows = np.argsort(-scores, kind="stable")[: 1 if self.whole_image else None]
        rows = rows[
            (_probability(scores[rows]) >= min_confidence) & (self.whole_image | (scores[rows] > -np.inf))
        ]
        rows = rows[distinct(fit.points[rows])]
        return self.faces(Fit(*(field[rows] for field in fit._replace(score=scores))))

    def align(self, image: ImageLike, boxes: ArrayLike, *, bgr: bool = False) -> Faces:
        """Fit one face in each box. Boxes are (n, 4) or (4,), x0 y0 x1 y1, from any detector."""
        boxes = _coordinates(boxes, (4,), "box")
        filled = boxes[:, 2:] > boxes[:, :2]
        if not filled.all():
            box = boxes[~filled.all(axis=1)][0].tolist()
            raise FacefitError(
                f"box {box} is empty or reversed: it must be x0 y0 x1 y1 with x0 < x1 and y0 < y1"
            )
        pixels = as_pixels(read_image(image, bgr=bgr))
        fit = self.cascade.run(pixels, placed(self.start, boxes))
        # The linear methods fit once, as their papers do.
        for scale in _RETRIES if self.cascade.has_error and (fit.score < 0).any() else ():
            rows = np.flatnonzero(fit.score < 0)
            again = self.cascade.run(pixels, placed(self.start * scale, boxes[rows]))
            for field, new in zip(fit, again, strict=True):
                field[rows[again.score > _SURE]] = new[again.score > _SURE]
        return self.faces(fit)

    def refine(self, image: ImageLike, points: ArrayLike, *, bgr: bool = False) -> Faces:
        """Fit from rough shapes, (n, p, 2) or (p, 2)."""
        shapes = _coordinates(points, (len(self.scheme), 2), "shape")
        if not np.ptp(shapes, axis=1).any(axis=1).all():
            raise FacefitError("a shape is empty: all its points are at one place")
        pixels = as_pixels(read_image(image, bgr=bgr))
        return self.faces(self.cascade.run(pixels, shapes, self.cascade.refine_from))

    def faces(self, fit: Fit) -> Faces:
        """The fields of a cascade's result that this model can estimate."""
        cascade = self.cascade
        return Faces(
            fit.points,
            self.scheme,
            _probability(fit.score),
            fit.occlusion if cascade.has_occlusion else None,
            fit.error if cascade.has_error else None,
            fit.pose if cascade.pose else None,
        )

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, atomically."""
        write_tree(self, path)


def load(model: PathLike = "default") -> Model:
    """The default model, another bundled one ("mix", "hpr"), or a file."""
    if model in BUNDLED:
        return _bundled(model)
    if not Path(model).is_file():
        raise FacefitError(
            f"{os.fspath(model)}: no such model file; the bundled models are {', '.join(BUNDLED)}"
        )
    return read_tree(model, Model, PARTS)


@cache
def _bundled(name: str) -> Model:
    return read_tree(MODELS / f"{name}.safetensors", Model, PARTS)


def _probability(logits: np.ndarray) -> np.ndarray:
    return (1 / (1 + np.exp(-np.maximum(logits, -80)))).astype(np.float32)


def _coordinates(values: ArrayLike, shape: tuple[int, ...], what: str) -> np.ndarray:
    """One or more boxes or shapes, checked, with a leading axis."""
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise FacefitError(f"a {what} must be an array of numbers: {error}") from error
    if array.shape not in (shape, (0,)) and array.shape[1:] != shape:
        raise FacefitError(f"expected a {what} of shape {shape}, or a stack of them, not shape {array.shape}")
    if not np.abs(array).max(initial=0) < MAX_COORDINATE:
        raise FacefitError(
            f"a {what} has a coordinate that is not finite, or beyond {MAX_COORDINATE:.0f} pixels"
        )
    return array.reshape(-1, *shape)
