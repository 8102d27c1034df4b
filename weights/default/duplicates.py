"""Which of the found faces show a photo that measures a model, and so must not teach one."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import facefit
from facefit._native.sampling import resample
from facefit.images import read_image
from facefit.training.data.split import hold_out
from weights.default.data import WithData, landmark_faces
from weights.default.find import first_model, found_faces
from weights.sources import REAL_MASKS, Source
from weights.tables import Table, rows_of
from weights.upright import face_frame

_SIDE = 24
_MARGIN = 1.6
# The correlation from which two faces count as one photo. It errs towards dropping a face.
_SAME = 0.7


def fingerprints(images: Iterable[Path], shapes: np.ndarray) -> np.ndarray:
    """(n, side, side) of length 1: the detail of each face and its surroundings, whatever the light and the size."""
    from_pixels = np.array([[1, 0, 0.5 - _SIDE], [0, 1, 0.5 - _SIDE], [0, 0, 2 * _SIDE]]) / (2 * _SIDE)
    crops = np.empty((len(shapes), 2 * _SIDE, 2 * _SIDE), np.float32)
    last = picture = None
    for crop, image, points in zip(crops, images, shapes, strict=True):
        picture, last = (picture if image == last else read_image(image)), image
        crop[:] = resample(picture, face_frame(points, _MARGIN) @ from_pixels, *crop.shape)
    detail = gaussian_filter(crops, 1.2, axes=(1, 2)) - gaussian_filter(crops, 3.5, axes=(1, 2))
    detail = np.tanh(detail / (detail.std(axis=(1, 2), keepdims=True) + 1e-3))[:, ::2, ::2]
    return detail / (np.linalg.norm(detail, axis=(1, 2), keepdims=True) + 1e-6)


def _measuring_faces(build: WithData) -> Table:
    labelled = facefit.read_dataset(build.data / "300w/test")
    labelled += facefit.read_dataset(build.data / "merl_rav/val.json")
    labelled += hold_out(landmark_faces(build.data), 0)[1]
    masked = found_faces(REAL_MASKS, build)
    # Both sides are framed by the same model's fits, so that its errors cancel.
    shapes = [first_model().align(sample.image, sample.box).points[0] for sample in labelled]
    images = [sample.image for sample in labelled] + [
        REAL_MASKS.folder(build.work) / name for name in masked["name"]
    ]
    shapes = np.concatenate([shapes, masked["points"]])
    return {"image": np.array(images, str), "points": shapes, "print": fingerprints(images, shapes)}


def likeness(source: Source, build: WithData) -> Table:
    """For each of the source's found faces: the nearest measuring face, or its mirror image, and their correlation."""
    theirs = build.kept("duplicates/measuring", lambda: _measuring_faces(build))["print"]
    both = np.concatenate([theirs, theirs[..., ::-1]]).reshape(2 * len(theirs), -1)
    faces = found_faces(source, build)

    def compare(rows: slice) -> Table:
        images = (source.folder(build.work) / name for name in faces["name"][rows])
        correlations = fingerprints(images, faces["points"][rows]).reshape(-1, _SIDE**2) @ both.T
        return {"nearest": correlations.argmax(axis=1) % len(theirs), "correlation": correlations.max(axis=1)}

    return build.kept_in_chunks(f"duplicates/{source.name}", len(faces["name"]), compare)


def duplicated_photos(source: Source, build: WithData) -> np.ndarray:
    """Their names."""
    return found_faces(source, build)["name"][likeness(source, build)["correlation"] > _SAME]


def new_faces(source: Source, build: WithData) -> Table:
    faces = found_faces(source, build)
    return rows_of(faces, ~np.isin(faces["name"], duplicated_photos(source, build)))
