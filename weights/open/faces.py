"""Which of the found faces teach, and their labels: first MediaPipe's, then the teacher's."""

from functools import cache

import numpy as np

import facefit
from facefit.geometry import box_centres, box_sizes, placed, shape_sizes
from facefit.schemes import IBUG68
from weights.build import Build
from weights.mesh.point_map import yaws
from weights.mesh.teacher import LEAST_PRESENCE
from weights.open.find import found_faces
from weights.open.renders import head_anchors
from weights.tables import Table, rows_of
from weights.teacher.examples import LabelledFaces
from weights.teacher.labelling import is_trusted, predictions

MOST_YAW = 42  # degrees, by its own mesh; beyond, MediaPipe bends the face to keep all of it in view
LEAST_SIZE = 56  # pixels of a face that teaches points

_MEDIAPIPE_WEIGHT = 2.0  # against the teacher's 1
# The teacher was only told weakly which points are in view, so its low chances of a cover are too high.
_COVERED_BETWEEN = (0.2, 0.7)
_LEAST_FOR_ROUGH = 0.5  # presence


@cache
def rough_faces(build: Build) -> Table:
    """`found_faces`, with their `points` and those `behind`. Where MediaPipe sees no face, they are the usual ones."""

    def read() -> Table:
        faces = found_faces(build)
        faces |= head_anchors(build)[1].labels(faces["mesh"])
        firm = rows_of(faces, faces["is_firm"])
        in_boxes = (firm["points"] - box_centres(firm["box"])[:, None]) / box_sizes(firm["box"])[
            :, None, None
        ]
        is_lost = faces["presence"] < _LEAST_FOR_ROUGH
        faces["points"][is_lost] = placed(np.median(in_boxes, axis=0), faces["box"][is_lost])
        faces["is_face"] = faces["is_subject"] | (faces["presence"] > LEAST_PRESENCE)
        faces["is_large"] = shape_sizes(faces["points"]) >= LEAST_SIZE
        faces["is_sure"] = faces["is_firm"] & (yaws(faces.pop("mesh")) < MOST_YAW)
        del faces["expressions"]
        return faces

    return build.kept("rough", read)


def chosen_faces(build: Build) -> Table:
    faces = rough_faces(build)
    return rows_of(faces, faces["is_face"] & faces["is_large"])


def model_labelled(build: Build) -> Table:
    """The chosen faces with the teacher's labels, and whether each `is_trusted`.

    Where MediaPipe is sure, and a point is in view, the two share the say.
    """
    faces = chosen_faces(build)
    said = predictions(
        build, build.rounds[-1], faces | {"convention": np.zeros(len(faces["image"]))}, "chosen"
    )
    said["covered"] = np.interp(said["covered"], _COVERED_BETWEEN, (0, 1))
    weights = (_MEDIAPIPE_WEIGHT * faces["is_sure"][:, None] * (1 - said["covered"]))[..., None]
    points = (said["points"] + weights * faces["points"]) / (1 + weights)
    return faces | said | {"points": points, "is_trusted": is_trusted(said)}


def as_teachers(build: Build, faces: Table) -> LabelledFaces:
    """Nobody has said which of their points are covered, so all are presumed to be in view."""
    points = faces["points"].astype(float)
    covered = np.full(points.shape[:2], np.nan)
    images = [build.work / image for image in faces["image"]]
    return LabelledFaces(
        images, points, np.ones(points.shape[:2]), covered, 1.0 * faces["behind"], np.zeros(len(points))
    )


def as_dataset(build: Build, faces: Table) -> facefit.Dataset:
    hidden = 1 - (1 - faces.get("covered", 0)) * (1.0 - faces["behind"])
    poses = faces.get("pose", [None] * len(hidden))
    rows = zip(faces["image"], faces["points"], hidden, poses, strict=True)
    samples = (
        facefit.Sample(build.work / image, points, None, flags, pose=pose)
        for image, points, flags, pose in rows
    )
    return facefit.Dataset(IBUG68, samples)
