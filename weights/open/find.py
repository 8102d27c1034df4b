"""The faces of FairFace, its bystanders among them, and of the photos of other things, as MediaPipe sees them."""

from pathlib import Path

import numpy as np
from scipy.special import expit

from facefit._util.parallel import in_parallel
from facefit.detection.base import Detections
from facefit.detection.suppress import distinct
from facefit.geometry import rotations
from weights.build import Build
from weights.mesh.teacher import MeshTeacher
from weights.open.blazeface import BlazeFace
from weights.open.credits import photographers
from weights.sources import FAIRFACE, MEASURING, tenth
from weights.tables import Table, joined, rows_of
from weights.upright import open_colour

_MARGIN = 1.5  # the first crop's side, in sizes of a box
_REFINEMENTS = 2  # as a box gives only a rough first crop
# FairFace has its subject in the middle. In sides of the photo: how far away at most, and the usual size.
_SUBJECT_WITHIN = 0.13
_SUBJECT_SIZE = 0.33
_SUBJECT_SIZES = (0.2, 0.7)
_UNSEEN_LOGIT = -10.0
_PHOTOS_A_THREAD = 100


def _with_subject(found: Detections, side: int) -> tuple[Detections, np.ndarray]:
    """And which one it is. A subject that the detector has missed gets the usual box."""
    is_central = np.linalg.norm(found.centres / side - 0.5, axis=1) < _SUBJECT_WITHIN
    is_subject = (
        is_central & (found.sizes > _SUBJECT_SIZES[0] * side) & (found.sizes < _SUBJECT_SIZES[1] * side)
    )
    if is_subject.any():
        return found, np.arange(len(found)) == is_subject.argmax()
    usual = [_UNSEEN_LOGIT, side / 2, side / 2, _SUBJECT_SIZE * side, 0]
    return Detections(np.vstack([usual, found.table])), np.arange(len(found) + 1) == 0


def _in_photos(paths: list[Path], work: Path) -> Table:
    detector, teacher = BlazeFace(work), MeshTeacher(work)
    tables = []
    for path in paths:
        photo = open_colour(path)
        found = detector.find(photo)
        is_subject = np.zeros(len(found), bool)
        if path.is_relative_to(FAIRFACE.folder(work)):
            found, is_subject = _with_subject(found, photo.width)
        if len(found):
            frames = np.dstack([rotations(found.rolls) * _MARGIN * found.sizes[:, None, None], found.centres])
            image = np.repeat(path.relative_to(work).as_posix(), len(found))
            boxed = {
                "image": image,
                "box": found.boxes,
                "score": expit(found.logits),
                "is_subject": is_subject,
            }
            faces = boxed | joined(teacher.labels(photo, frame, _REFINEMENTS) for frame in frames)
            rows = (~is_subject).argsort(kind="stable")  # two boxes may lead to one face
            tables.append(rows_of(faces, rows[distinct(faces["mesh"][rows, :, :2])]))
    return joined(tables)


def photos(work: Path) -> list[Path]:
    return [*FAIRFACE.pictures(work), *photographers(work)]


def tenths(images: np.ndarray) -> np.ndarray:
    """Of images that are named from WORK."""
    return np.array([tenth(image.split("/", 2)[2]) for image in images])


def found_faces(build: Build) -> Table:
    """A row for all that may be a face: its `image`, the detector's `box` and `score`, whether it `is_subject`, and
    MediaPipe's `mesh`, its `presence`, whether it `is_firm`, and its `expressions`."""
    paths = photos(build.work)

    def find(rows: slice) -> Table:
        some = paths[rows]
        parts = (some[first : first + _PHOTOS_A_THREAD] for first in range(0, len(some), _PHOTOS_A_THREAD))
        return joined(in_parallel(lambda part: _in_photos(part, build.work), parts))

    faces = build.kept_in_chunks("found", len(paths), find)
    return faces | {"measures": tenths(faces["image"]) == MEASURING}
