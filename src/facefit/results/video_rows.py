"""A frame's faces as text: in the project's own columns, in OpenFace's, or in DeepLabCut's."""

from functools import lru_cache

import numpy as np

from facefit.faces import Faces
from facefit.formats.text import csv_cell
from facefit.results.rows import RESULT_KINDS, Rows, format_rows
from facefit.schemes import Scheme, point_labels

OF_ONE_VIDEO = {"openface": "OpenFace", "deeplabcut": "DeepLabCut"}  # CSV layouts that cannot name a file
KINDS = (*RESULT_KINDS, *OF_ONE_VIDEO)


def frame_rows(
    faces: Faces, kind: str, number: int, time: float, file: str | None = None, count: int = 1
) -> Rows:
    """At least one row. `file` leads the rows of a table that holds several videos; `count` is of the ids."""
    if kind == "openface":
        return _openface_rows(faces, number, time)
    if kind == "deeplabcut":
        return _deeplabcut_rows(faces, number, count)
    leading = {"frame": number, "time": round(time, 6), "smoothed": int(faces.smoothed)}
    return format_rows(faces, kind, leading if file is None else {"file": file, **leading}, keep_empty=True)


def _openface_rows(faces: Faces, number: int, time: float) -> Rows:
    """Frames count from 1, angles are radians with + pitch looking down, and no face is a row of zeros."""
    assert faces.ids is not None and faces.confidence is not None
    names = [f"{axis}_{index}" for axis in "xy" for index in range(len(faces.scheme))]
    columns = [faces.points[..., 0], faces.points[..., 1]]
    if faces.pose is not None:
        names, columns = (
            ["pose_Rx", "pose_Ry", "pose_Rz", *names],
            [np.radians(faces.pose) * [-1, 1, 1], *columns],
        )
    table = np.column_stack([faces.ids, faces.confidence, np.ones(len(faces)), *columns]).tolist()
    template = f"{number + 1},%d,{time:.3f},%.3f,%d,{'%.3f,' * len(names)}{faces.smoothed:d}\n"
    return Rows(
        f"frame,face_id,timestamp,confidence,success,{','.join(names)},smoothed\n",
        "".join(template % tuple(row) for row in table or [[0] * (3 + len(names))]),
    )


def _deeplabcut_rows(faces: Faces, number: int, count: int) -> Rows:
    """One row a frame. A point's likelihood is the fit's confidence, times the chance that the point is seen."""
    assert faces.ids is not None and faces.confidence is not None
    table = np.full((count, len(faces.scheme), 3), [np.nan, np.nan, 0])
    table[faces.ids, :, :2] = faces.points
    table[faces.ids, :, 2] = faces.confidence[:, None] * (
        1 if faces.occlusion is None else 1 - faces.occlusion
    )
    cells = ",%.3f" * table.size % tuple(table.ravel().tolist())
    return Rows(_deeplabcut_header(faces.scheme, count), f"{number}{cells.replace('nan', '')}\n")


@lru_cache(maxsize=4)
def _deeplabcut_header(scheme: Scheme, count: int) -> str:
    columns = [
        ("facefit", f"individual{identity + 1}", csv_cell(label), axis)
        for identity in range(count)
        for label in point_labels(scheme)
        for axis in ("x", "y", "likelihood")
    ]
    levels = zip(("scorer", "individuals", "bodyparts", "coords"), *columns, strict=True)
    return "".join(",".join(level) + "\n" for level in levels if count > 1 or level[0] != "individuals")
