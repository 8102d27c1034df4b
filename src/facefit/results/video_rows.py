"""A frame's faces as text: in the project's own columns, or in OpenFace's."""

import numpy as np

from facefit.faces import Faces
from facefit.results.rows import RESULT_KINDS, Rows, format_rows

KINDS = (*RESULT_KINDS, "openface")


def frame_rows(faces: Faces, kind: str, number: int, time: float, file: str | None = None) -> Rows:
    """At least one row. `file` leads the rows of a table that holds several videos."""
    if kind == "openface":
        return _openface_rows(faces, number, time)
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
