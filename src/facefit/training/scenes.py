"""Whole pictures with boxes: what a detector learns from, and where the fit score finds its non-faces."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit._native.sampling import resample
from facefit.dataset import Dataset
from facefit.geometry import box_centres, box_sizes
from facefit.images import read_image

_KEPT_SIZE = 60  # pixels of a picture's smallest object: more than a detector learns from
# Two boxes match if their centres are within this share of the larger, and their sizes within this factor.
_MATCH_GAP = 0.4
_MATCH_RATIO = 1.8


class Scene(NamedTuple):
    picture: np.ndarray  # grey or RGB
    boxes: np.ndarray  # (n, 4)
    ignored: np.ndarray  # (n,) boxes that are neither to be found nor held against the detector
    rolls: np.ndarray  # (n,) radians; 0 where they are not known
    complete: bool = True  # whether every object in the picture has a box
    odds: float = 1.0  # how often a detector is shown it, and each of its objects

    def in_grey(self, scale: float = 1) -> "Scene":
        """Shrunk by `scale`."""
        height, width = (max(int(side / scale), 1) for side in self.picture.shape[:2])
        return self._replace(
            picture=resample(self.picture, np.eye(2, 3) * scale, height, width), boxes=self.boxes / scale
        )


def read_scene(image: Path, boxes: np.ndarray | None = None, ignored: np.ndarray | None = None) -> Scene:
    """Without boxes, the picture is taken to show no object."""
    boxes = np.empty((0, 4)) if boxes is None else boxes
    ignored = np.zeros(len(boxes), bool) if ignored is None else ignored
    return Scene(read_image(image), boxes, ignored, np.zeros(len(boxes)))


def dataset_scenes(dataset: Dataset) -> list[Scene]:
    """Each picture with its objects' boxes, no larger than a detector needs it."""
    scenes = []
    for image, rows in dataset.by_image().items():
        assert image
        boxes = dataset[rows].boxes
        scenes.append(read_scene(image, boxes).in_grey(max(box_sizes(boxes).min() / _KEPT_SIZE, 1)))
    return scenes


def matches(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """(n, m) which boxes are the same object, whatever their conventions."""
    first = box_sizes(found)[:, None]
    second = box_sizes(true)
    apart = np.linalg.norm(box_centres(found)[:, None] - box_centres(true), axis=-1)
    return (
        (apart < _MATCH_GAP * np.maximum(first, second))
        & (first < _MATCH_RATIO * second)
        & (second < _MATCH_RATIO * first)
    )
