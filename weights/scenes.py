"""What the face detector and the confidence learn from: photos with boxes as WIDER draws them, up to the hairline."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from facefit.geometry import box_centres, box_sizes, rotations, square_boxes, tight_boxes
from facefit.schemes import IBUG68
from facefit.training.data.synthetic.edits import EDITS
from facefit.training.data.synthetic.face import Face
from facefit.training.scenes import Scene
from weights.sources import CALIBRATING
from weights.upright import face_roll, open_colour

_PORTRAIT_FACE = 72  # pixels
_EDIT_ODDS = 1.2
_FOREHEAD = 0.25  # of the height from the brows to the chin


class Split(NamedTuple):
    training: list[Scene]
    calibrating: list[Scene]

    @classmethod
    def of(cls, tenths_and_scenes: Iterable[tuple[int, Scene]]) -> "Split":
        split = cls([], [])
        for tenth, scene in tenths_and_scenes:
            (split.calibrating if tenth == CALIBRATING else split.training).append(scene)
        return split


def _head_box(points: np.ndarray, roll: float) -> np.ndarray:
    box = tight_boxes(points @ rotations(roll))
    box[1] -= _FOREHEAD * (box[3] - box[1])
    return square_boxes(rotations(roll) @ box_centres(box), box_sizes(box))


def photo_scene(
    path: Path, shapes: np.ndarray, ignored: np.ndarray, scale: float, random: np.random.Generator
) -> Scene:
    """A photo at this scale, with faces of (n, 68, 2) points, some of them edited, and (m, 4) boxes to ignore."""
    photo = open_colour(path)
    picture = np.array(photo.resize([round(side * scale) for side in photo.size], Image.Resampling.BILINEAR))
    shapes = (shapes + 0.5) * scale - 0.5
    for points in shapes:
        face = Face(picture, points, np.zeros(len(points)), IBUG68)
        for edit in EDITS:
            if random.random() < _EDIT_ODDS * edit.share and edit.suits(face):
                edit.apply(face, random)
    rolls = [face_roll(points) for points in shapes]
    boxes = np.vstack([*map(_head_box, shapes, rolls), ignored * scale])
    return Scene(
        picture, boxes, np.arange(len(boxes)) >= len(shapes), np.append(rolls, np.zeros(len(ignored)))
    )


def portrait(path: Path, points: np.ndarray, odds: float, random: np.random.Generator) -> Scene:
    """One face, in a photo that may show others."""
    scale = min(_PORTRAIT_FACE / np.ptp(points, axis=0).max(), 1)
    return photo_scene(path, points[None], np.empty((0, 4)), scale, random)._replace(
        complete=False, odds=odds
    )
