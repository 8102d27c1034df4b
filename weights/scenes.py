"""What the face detector and the confidence learn from: crowds, portraits, and what only looks like a face."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from facefit.geometry import box_centres, box_sizes, rotations, square_boxes, tight_boxes
from facefit.schemes import IBUG68
from facefit.training.data import validate
from facefit.training.data.split import hold_out
from facefit.training.data.synthetic.edits import EDITS
from facefit.training.data.synthetic.face import Face
from facefit.training.scenes import Scene, read_scene
from weights.boxes import Boxed, mask_boxes, wider_boxes
from weights.data import landmark_faces
from weights.duplicates import duplicated_photos, new_faces
from weights.find import SURE, found_faces
from weights.sources import (
    CALIBRATING,
    FLOWERS,
    MASK_SCENES,
    MEASURING,
    OBJECTS,
    PETS,
    PORTRAITS,
    WIDER,
    Source,
)
from weights.upright import face_roll, open_colour

_PORTRAIT_FACE = 72  # pixels
_EDIT_ODDS = 1.2
_PORTRAIT_ODDS = 0.35
_HARD_PORTRAIT_ODDS = 2.0  # of one that the first model was not sure of
_MASK_ODDS = 1.2
_PORTRAIT_SOURCES = PORTRAITS[:-1]  # the last is large, and its faces easy
# For photos of other things: YuNet's score from which a box may be a person's face, and the photo's odds.
_OTHER_THINGS = {OBJECTS: (0.6, 0.4), FLOWERS: (0.6, 0.12), PETS: (0.88, 0.25)}


class Split(NamedTuple):
    training: list[Scene]
    calibrating: list[Scene]


def _split(source: Source, work: Path, scenes: Iterator[tuple[Path, Scene]]) -> Split:
    split = Split([], [])
    for path, scene in scenes:
        (split.calibrating if source.tenth(work, path) == CALIBRATING else split.training).append(scene)
    return split


def _usable(source: Source, data: Path, work: Path) -> set[Path]:
    duplicates = {source.folder(work) / name for name in duplicated_photos(source, data, work)}
    return {path for path in source.pictures(work) if source.tenth(work, path) != MEASURING} - duplicates


def crowds(source: Source, data: Path, work: Path) -> Split:
    """Scenes with boxes that people drew. A face's roll is that of its fit, where that is sure."""
    faces = found_faces(source, work)
    usable = _usable(source, data, work)

    def scene_of(boxed: Boxed) -> tuple[Path, Scene]:
        scene = read_scene(boxed.picture, boxed.boxes, boxed.ignored)
        is_here = faces["name"] == boxed.picture.relative_to(source.folder(work)).as_posix()
        for row in np.flatnonzero(is_here & (faces["confidence"] > SURE)):
            scene.rolls[faces["number"][row]] = face_roll(faces["points"][row])
        return boxed.picture, scene if source is WIDER else scene._replace(complete=False, odds=_MASK_ODDS)

    boxes = (wider_boxes if source is WIDER else mask_boxes)(work)
    return _split(source, work, (scene_of(boxed) for boxed in boxes if boxed.picture in usable))


def other_things(source: Source, work: Path) -> Split:
    least, odds = _OTHER_THINGS[source]
    strays = found_faces(source, work)

    def scene_of(path: Path) -> tuple[Path, Scene]:
        is_here = strays["name"] == path.relative_to(source.folder(work)).as_posix()
        boxes = strays["box"][is_here & (strays["score"] >= least)]
        return path, read_scene(path, boxes, np.ones(len(boxes), bool))._replace(odds=odds)

    return _split(
        source, work, (scene_of(p) for p in source.pictures(work) if source.tenth(work, p) != MEASURING)
    )


def portrait(path: Path, points: np.ndarray, odds: float, random: np.random.Generator) -> Scene:
    """A face with points, perhaps edited, and boxed as WIDER would box it: up to the hairline."""
    photo = open_colour(path)
    scale = min(_PORTRAIT_FACE / np.ptp(points, axis=0).max(), 1)
    picture = np.array(photo.resize([round(side * scale) for side in photo.size], Image.Resampling.BILINEAR))
    points = (points + 0.5) * scale - 0.5
    face = Face(picture, points, np.zeros(len(points)), IBUG68)
    for edit in EDITS:
        if random.random() < _EDIT_ODDS * edit.share and edit.suits(face):
            edit.apply(face, random)
    roll = face_roll(points)
    box = tight_boxes(points @ rotations(roll))
    box[1] -= (box[3] - box[1]) / 4
    box = square_boxes(rotations(roll) @ box_centres(box), box_sizes(box))
    return Scene(picture, box[None], np.zeros(1, bool), np.array([roll]), complete=False, odds=odds)


def portraits(data: Path, work: Path) -> Iterator[Scene]:
    random = np.random.default_rng(0)
    labelled = hold_out(landmark_faces(data), 0)[0]
    for sample, points in zip(labelled, validate.filled_points(labelled), strict=True):
        yield portrait(sample.image, points, 2 * _PORTRAIT_ODDS, random)
    for source in _PORTRAIT_SOURCES:
        faces = new_faces(source, data, work)
        for name, points, confidence in zip(faces["name"], faces["points"], faces["confidence"], strict=True):
            path = source.folder(work) / name
            if source.tenth(work, path) != MEASURING:
                yield portrait(
                    path, points, _PORTRAIT_ODDS if confidence > SURE else _HARD_PORTRAIT_ODDS, random
                )


def scenes_with_backgrounds(data: Path, work: Path) -> Split:
    splits = [crowds(source, data, work) for source in (WIDER, MASK_SCENES)]
    splits += [other_things(source, work) for source in _OTHER_THINGS]
    splits.append(Split([read_scene(path) for path in sorted(data.glob("no_faces/train/*"))], []))
    return Split(*(list(chain(*parts)) for parts in zip(*splits, strict=True)))


def detector_scenes(data: Path, work: Path) -> Split:
    training, calibrating = scenes_with_backgrounds(data, work)
    return Split([*training, *portraits(data, work)], calibrating)
