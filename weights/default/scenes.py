"""The default detector's scenes: crowds, portraits, and what only looks like a face."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from facefit.training.data import validate
from facefit.training.data.split import hold_out
from facefit.training.scenes import Scene, read_scene
from weights.default.boxes import Boxed, mask_boxes, wider_boxes
from weights.default.data import WithData, landmark_faces
from weights.default.duplicates import duplicated_photos, new_faces
from weights.default.find import SURE, found_faces
from weights.scenes import Split, portrait
from weights.sources import FLOWERS, MASK_SCENES, MEASURING, OBJECTS, PETS, PORTRAITS, WIDER, Source
from weights.upright import face_roll

_PORTRAIT_ODDS = 0.35
_HARD_PORTRAIT_ODDS = 2.0  # of one that the first model was not sure of
_MASK_ODDS = 1.2
_PORTRAIT_SOURCES = PORTRAITS[:-1]  # the last is large, and its faces easy
# For photos of other things: YuNet's score from which a box may be a person's face, and the photo's odds.
_OTHER_THINGS = {OBJECTS: (0.6, 0.4), FLOWERS: (0.6, 0.12), PETS: (0.88, 0.25)}


def _split(source: Source, work: Path, scenes: Iterator[tuple[Path, Scene]]) -> Split:
    return Split.of((source.tenth(work, path), scene) for path, scene in scenes)


def _usable(source: Source, build: WithData) -> set[Path]:
    duplicates = {source.folder(build.work) / name for name in duplicated_photos(source, build)}
    return {
        path for path in source.pictures(build.work) if source.tenth(build.work, path) != MEASURING
    } - duplicates


def crowds(source: Source, build: WithData) -> Split:
    """Scenes with boxes that people drew. A face's roll is that of its fit, where that is sure."""
    faces = found_faces(source, build)
    usable = _usable(source, build)

    def scene_of(boxed: Boxed) -> tuple[Path, Scene]:
        scene = read_scene(boxed.picture, boxed.boxes, boxed.ignored)
        is_here = faces["name"] == source.name_of(build.work, boxed.picture)
        for row in np.flatnonzero(is_here & (faces["confidence"] > SURE)):
            scene.rolls[faces["number"][row]] = face_roll(faces["points"][row])
        return boxed.picture, scene if source is WIDER else scene._replace(complete=False, odds=_MASK_ODDS)

    boxes = (wider_boxes if source is WIDER else mask_boxes)(build.work)
    return _split(source, build.work, (scene_of(boxed) for boxed in boxes if boxed.picture in usable))


def other_things(source: Source, build: WithData) -> Split:
    least, odds = _OTHER_THINGS[source]
    strays = found_faces(source, build)

    def scene_of(path: Path) -> tuple[Path, Scene]:
        is_here = strays["name"] == source.name_of(build.work, path)
        boxes = strays["box"][is_here & (strays["score"] >= least)]
        return path, read_scene(path, boxes, np.ones(len(boxes), bool))._replace(odds=odds)

    paths = (path for path in source.pictures(build.work) if source.tenth(build.work, path) != MEASURING)
    return _split(source, build.work, map(scene_of, paths))


def portraits(build: WithData) -> Iterator[Scene]:
    random = np.random.default_rng(0)
    labelled = hold_out(landmark_faces(build.data), 0)[0]
    for sample, points in zip(labelled, validate.filled_points(labelled), strict=True):
        yield portrait(sample.image, points, 2 * _PORTRAIT_ODDS, random)
    for source in _PORTRAIT_SOURCES:
        faces = new_faces(source, build)
        for name, points, confidence in zip(faces["name"], faces["points"], faces["confidence"], strict=True):
            path = source.folder(build.work) / name
            if source.tenth(build.work, path) != MEASURING:
                yield portrait(
                    path, points, _PORTRAIT_ODDS if confidence > SURE else _HARD_PORTRAIT_ODDS, random
                )


def scenes_with_backgrounds(build: WithData) -> Split:
    splits = [crowds(source, build) for source in (WIDER, MASK_SCENES)]
    splits += [other_things(source, build) for source in _OTHER_THINGS]
    splits.append(Split([read_scene(path) for path in sorted(build.data.glob("no_faces/train/*"))], []))
    return Split(*(list(chain(*parts)) for parts in zip(*splits, strict=True)))
