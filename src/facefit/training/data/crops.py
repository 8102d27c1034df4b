"""The small grey crops that are all that training keeps of the pictures."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from facefit._native.sampling import resample
from facefit._native.simd import padded
from facefit._util.parallel import in_parallel
from facefit.dataset import Dataset
from facefit.geometry import box_centres, box_sizes, rotations, shape_sizes, tight_boxes
from facefit.images import read_image

GUESSED_WEIGHT = 0.1  # in the loss, of a point that was filled in and not labelled
REFERENCE_SIDE = 256  # of a face's crop, on which the recipes' settings were chosen

_SURROUNDINGS = 1.75  # a crop's side, in reaches of its object
# An object reaches at least these shares of its shape's size and of its box's.
_SIZE_SHARE = 0.8
_BOX_SHARE = 0.5
_LEAST_SHRINKING = 1.15  # less is not worth the blur


@dataclass(frozen=True)
class TrainingCrops:
    """n objects, each in a square of its own. Coordinates are the squares'."""

    images: np.ndarray  # (n, side, side) uint8
    points: np.ndarray  # (n, p, 2), none missing
    weights: np.ndarray  # (n, p) 1 where labelled; all 0 where the points are only a place to start from
    boxes: np.ndarray  # (n, 4)
    hidden: np.ndarray  # (n, p) 1, 0 or NaN
    is_object: np.ndarray  # (n,) whether the crop shows an object, and not background

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: np.ndarray | slice) -> "TrainingCrops":
        return TrainingCrops(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "TrainingCrops") -> "TrainingCrops":
        return TrainingCrops(
            *(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self))
        )

    @property
    def side(self) -> int:
        return self.images.shape[1]

    @property
    def labels(self) -> np.ndarray:
        """The points, with NaN where they were not labelled."""
        return np.where(self.weights[..., None] == 1, self.points, np.nan)

    @property
    def pictures(self) -> np.ndarray:
        """As the kernels take a stack of pictures."""
        return self.images[..., None]


def crop_side(span: int) -> int:
    """The side of a crop that holds an object of `span` pixels with its surroundings."""
    return padded(int(_SURROUNDINGS * span))


def reaches(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """How many pixels each shape needs, however it is turned; a part, such as the nose, needs its surroundings."""
    tight = tight_boxes(points)
    return np.max(
        [
            (tight[:, 2:] - tight[:, :2]).max(axis=1),
            _SIZE_SHARE * shape_sizes(points),
            _BOX_SHARE * box_sizes(boxes),
        ],
        axis=0,
    )


def cut_around(
    pictures: Iterable[tuple[Any, list[int]]],
    points: np.ndarray,
    boxes: np.ndarray,
    span: int,
    rolls: np.ndarray | None = None,
) -> TrainingCrops:
    """Unlabelled crops around shapes, shrunk to `span` pixels if larger, and turned back by their rolls.

    Each picture comes with its rows.
    """
    side = crop_side(span)
    turns = rotations(np.zeros(len(points)) if rolls is None else rolls)
    points = points @ turns
    boxes = boxes + np.tile((box_centres(boxes)[:, None] @ turns)[:, 0] - box_centres(boxes), 2)
    scales = reaches(points, boxes) / span
    scales[scales < _LEAST_SHRINKING] = 1
    corners = np.rint(box_centres(tight_boxes(points)) - scales[:, None] * side / 2)
    images = np.empty((len(points), side, side), np.uint8)

    def cut(picture: tuple[Any, list[int]]) -> None:
        pixels = read_image(picture[0])
        for row in picture[1]:
            matrix = turns[row] @ np.column_stack([scales[row] * np.eye(2), corners[row]])
            images[row] = resample(pixels, matrix, side, side)

    in_parallel(cut, pictures)
    return TrainingCrops(
        images,
        ((points - corners[:, None]) / scales[:, None, None]).astype(np.float32),
        np.zeros(points.shape[:2], np.float32),
        (boxes - np.tile(corners, 2)) / scales[:, None],
        np.full(points.shape[:2], np.nan, np.float32),
        np.ones(len(points), bool),
    )


def cut_crops(
    dataset: Dataset, points: np.ndarray, span: int, rolls: np.ndarray | None = None
) -> TrainingCrops:
    """Crop every sample around its completed `points`."""
    weights = np.where(np.isnan(dataset.points[..., 0]), GUESSED_WEIGHT, 1).astype(np.float32)
    crops = cut_around(dataset.by_image().items(), points, dataset.boxes, span, rolls)
    return replace(crops, weights=weights, hidden=dataset.hidden.astype(np.float32))
