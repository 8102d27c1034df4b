"""A frame's faces as text: in the project's own columns, in OpenFace's, or in DeepLabCut's."""

from functools import lru_cache

import numpy as np

from facefit.camera import sight_turns
from facefit.faces import Faces
from facefit.formats.text import csv_cell
from facefit.pose import pose_angles, pose_matrices
from facefit.results.rows import RESULT_KINDS, Rows, format_rows
from facefit.schemes import Scheme, point_labels

OF_ONE_VIDEO = {"openface": "OpenFace", "deeplabcut": "DeepLabCut"}  # CSV layouts that cannot name a file
KINDS = (*RESULT_KINDS, *OF_ONE_VIDEO)

_OPENFACE_GAZE = "gaze_0_x,gaze_0_y,gaze_0_z,gaze_1_x,gaze_1_y,gaze_1_z,gaze_angle_x,gaze_angle_y"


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
    """Frames count from 1, and no face is a row of zeros."""
    assert faces.ids is not None and faces.confidence is not None
    names = [f"{axis}_{index}" for axis in "xy" for index in range(len(faces.scheme))]
    blocks = _openface_head(faces) | {
        ",".join(names): np.hstack([faces.points[..., 0], faces.points[..., 1]])
    }
    table = np.column_stack([faces.ids, faces.confidence, np.ones(len(faces)), *blocks.values()])
    template = f"{number + 1},%d,{time:.3f},%.3f,%d,{'%.3f,' * (table.shape[1] - 3)}{faces.smoothed:d}\n"
    return Rows(
        f"frame,face_id,timestamp,confidence,success,{','.join(blocks)},smoothed\n",
        "".join(template % tuple(row) for row in table.tolist() or [[0] * table.shape[1]]),
    )


def _openface_head(faces: Faces) -> dict[str, np.ndarray]:
    """Blocks of columns by their names. Angles are radians, with + pitch looking down; an unknown gaze is zeros.

    They are relative to the camera's axes if the head's position is known, and otherwise to the line of sight.
    """
    if faces.pose is None:
        return {}
    blocks = {}
    pose = faces.pose
    if faces.position is not None and faces.gaze is not None:
        turns = sight_turns(faces.position)
        pose = pose_angles(turns @ pose_matrices(pose))
        x, y, z = -(turns @ pose_matrices(np.pad(faces.gaze, [(0, 0), (0, 1)])))[..., 2].T
        gaze = np.column_stack([x, y, z, x, y, z, np.arctan2(x, -z), np.arctan2(y, -z)])
        blocks = {_OPENFACE_GAZE: np.nan_to_num(gaze), "pose_Tx,pose_Ty,pose_Tz": faces.position}
    return blocks | {"pose_Rx,pose_Ry,pose_Rz": np.radians(pose) * [-1, 1, 1]}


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
