"""Find the faces in the photos, and fit them roughly.

The bundled model does most of it. YuNet's boxes keep the faces that it misses, which teach the most.
"""

import sys
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import facefit
from facefit.geometry import box_centres, box_sizes, placed, square_boxes
from facefit.training.data.split import hold_out
from weights.build import Build
from weights.default.boxes import Boxed, mask_boxes, wider_boxes
from weights.default.data import WithData, landmark_faces
from weights.sources import MASK_SCENES, PORTRAITS, REAL_MASKS, WIDER, Source
from weights.tables import Table, joined
from weights.upright import open_colour

SURE = 0.9  # the confidence of a fit that needs no second look

_PORTRAIT_SIDE = 160
_STRAY_SIDE = 224
_YUNET_SURE = 0.7
_YUNET_ANY = 0.6
_LEAST_SHARE = 0.22  # of a portrait's shorter side, for its subject
_FURTHEST_SUBJECT = 0.3  # from the middle, in the same sides
_LEAST_BOX = 16  # pixels
_BELOW_HAIRLINE = 0.08  # how far the points' box lies under one that reaches the hairline, in its sizes


@cache
def first_model() -> facefit.Model:
    return facefit.load()


def yunet(picture: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Scores from 0 to 1, and boxes."""
    import yuface

    with warnings.catch_warnings(action="ignore"):  # of large pictures
        scores, boxes, _ = yuface.detect(
            np.ascontiguousarray(np.atleast_3d(picture)[..., [-1, -2, -3]]), least
        )
    boxes = np.reshape(boxes, (-1, 4)).astype(float)
    return np.ravel(scores) / 100, np.hstack([boxes[:, :2], boxes[:, :2] + np.maximum(boxes[:, 2:], 1)])


def yunet_on_small(photo: Image.Image, side: int, least: float) -> tuple[np.ndarray, np.ndarray]:
    scale = max(photo.size) / side
    small = photo.resize((max(round(photo.width / scale), 32), max(round(photo.height / scale), 32)))
    scores, boxes = yunet(np.array(small), least)
    return scores, boxes * np.tile(np.divide(photo.size, small.size), 2)


def _fits(picture: np.ndarray, boxes: np.ndarray) -> Table:
    """From boxes that reach the hairline. A fit that fails leaves the mean shape in its box."""
    model = first_model()
    sizes = box_sizes(boxes)
    lowered = square_boxes(box_centres(boxes) + np.outer(sizes, [0, _BELOW_HAIRLINE]), 0.95 * sizes)
    faces = model.align(picture, lowered)
    is_near = np.linalg.norm(box_centres(faces.boxes) - box_centres(lowered), axis=1) < 0.3 * sizes
    confidence = faces.confidence * is_near
    points = np.where(confidence[:, None, None] > 0.2, faces.points, placed(model.start, lowered))
    return {"points": points.astype("f"), "confidence": confidence, "pose": faces.pose, "box": boxes}


def _subject(path: Path) -> Table:
    photo = open_colour(path)
    picture = np.array(photo)
    side = min(photo.size)

    def best(boxes: np.ndarray) -> np.ndarray:
        away = np.linalg.norm(box_centres(boxes) - np.divide(photo.size, 2), axis=1) / side
        return np.array([row for row in away.argsort() if away[row] < _FURTHEST_SUBJECT][:1], int)

    faces = first_model().detect(picture, min_face=max(_LEAST_SHARE * side, _LEAST_BOX), min_confidence=SURE)
    faces = faces[best(faces.boxes)]
    if len(faces):
        box = np.full((1, 4), np.nan)
        return {"points": faces.points, "confidence": faces.confidence, "pose": faces.pose, "box": box}
    _, boxes = yunet_on_small(photo, _PORTRAIT_SIDE, _YUNET_SURE)
    boxes = boxes[box_sizes(boxes) > _LEAST_SHARE * side]
    return _fits(picture, boxes[best(boxes)])


def _boxed(scene: Boxed) -> Table:
    (rows,) = np.nonzero(~scene.ignored & (box_sizes(scene.boxes) >= _LEAST_BOX))
    fits = _fits(np.array(open_colour(scene.picture)), scene.boxes[rows])
    return fits | {"number": rows, "masked": scene.masked[rows]}


def _strays(path: Path) -> Table:
    """Faces in photos of other things, where only people's count."""
    scores, boxes = yunet_on_small(open_colour(path), _STRAY_SIDE, _YUNET_ANY)
    return {"box": boxes, "score": scores}


def found_faces(source: Source, build: Build) -> Table:
    """A row for each face, with its photo's `name` below the source's folder."""
    find: Callable[[Path], Table] = _subject if source in (*PORTRAITS, REAL_MASKS) else _strays
    if source in (WIDER, MASK_SCENES):
        boxed = wider_boxes(build.work) if source is WIDER else mask_boxes(build.work)
        scenes = {scene.picture: scene for scene in boxed}
        find = lambda path: _boxed(scenes[path])  # noqa: E731
    pictures = source.pictures(build.work)

    def in_picture(path: Path) -> Table:
        try:
            faces = find(path)
        except facefit.FacefitError as error:
            print(error, file=sys.stderr)
            return {}
        return faces | {"name": np.repeat(source.name_of(build.work, path), len(faces["box"]))}

    return build.kept_in_chunks(
        f"found/{source.name}", len(pictures), lambda rows: joined(map(in_picture, pictures[rows]))
    )


def human_faces(build: WithData) -> Table:
    """As `chosen_faces`, with their `labels`: the held-out faces, which are `measures`, and then those of 300W."""

    def fit() -> Table:
        training, held_out = hold_out(landmark_faces(build.data), 0)
        dataset: facefit.Dataset = held_out + training[~np.isfinite(training.hidden).any(axis=1)]
        fits = [first_model().align(sample.image, sample.box) for sample in dataset]
        return {
            "image": np.array([str(sample.image.resolve()) for sample in dataset]),
            "labels": dataset.points,
            "hidden": dataset.hidden,
            "measures": np.arange(len(dataset)) < len(held_out),
            **{
                name: np.concatenate([getattr(fit, name) for fit in fits])
                for name in ("points", "confidence", "pose")
            },
        }

    return build.kept("human", fit)
