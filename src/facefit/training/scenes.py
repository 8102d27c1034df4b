"""Whole pictures with boxes: what a detector learns from, and where the fit score finds its non-faces."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit._native.sampling import resample
from facefit.dataset import Dataset
from facefit.detection.detector import SMALLEST
from facefit.geometry import box_centres, box_sizes
from facefit.images import read_image


class Scene(NamedTuple):
    grey: np.ndarray
    boxes: np.ndarray  # (n, 4)
    ignored: np.ndarray  # (n,) boxes that are neither to be found nor held against the detector
    complete: bool = True  # whether every object in the picture has a box
    roll: float = 0.0  # of the objects, in radians, where it is known


def read_scene(
    image: Path, boxes: np.ndarray | None = None, ignored: np.ndarray | None = None, scale: float = 1
) -> Scene:
    """A picture in grey, shrunk by `scale`. Without boxes, it is taken to show no object."""
    picture, boxes = read_image(image), np.empty((0, 4)) if boxes is None else boxes
    height, width = (max(int(side / scale), 1) for side in picture.shape[:2])
    grey = resample(picture, np.eye(2, 3) * scale, height, width)[:, :width] + 0.5
    return Scene(
        grey.astype(np.uint8), boxes / scale, np.zeros(len(boxes), bool) if ignored is None else ignored
    )


def dataset_scenes(dataset: Dataset) -> list[Scene]:
    """Each picture with its objects' boxes, no larger than a detector needs it."""
    scenes = []
    for image, rows in dataset.by_image().items():
        assert image
        boxes = dataset[rows].boxes
        scenes.append(read_scene(image, boxes, scale=max(box_sizes(boxes).min() / (3 * SMALLEST), 1)))
    return scenes


def matches(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """(n, m) which boxes are the same object, whatever their conventions: close centres, sizes within 1.8."""
    first, second = box_sizes(found)[:, None], box_sizes(true)
    apart = np.linalg.norm(box_centres(found)[:, None] - box_centres(true), axis=-1)
    return (apart < 0.4 * np.maximum(first, second)) & (first < 1.8 * second) & (second < 1.8 * first)
