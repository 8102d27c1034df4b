"""MediaPipe's mesh and expressions on the chosen faces (model-labelled)."""

import numpy as np

from weights.default.choose import chosen_faces
from weights.default.data import WithData
from weights.default.find import human_faces
from weights.mesh.teacher import MeshTeacher
from weights.tables import Table, joined, rows_of
from weights.upright import face_frame, open_colour

_MOST_YAW = 50  # degrees; the teacher is not asked beyond
# Its first look: the side, in sides of the 68 points' box, and how far its centre lies above theirs.
_MARGIN = 1.72
_RAISED = 0.05


def _labelled(faces: Table, name: str, build: WithData) -> Table:
    faces = rows_of(faces, (np.abs(faces["pose"][:, 1]) < _MOST_YAW) & ~faces.get("masked", np.False_))

    def look(rows: slice) -> Table:
        teacher = MeshTeacher(build.work)

        def at_face(image: str, points: np.ndarray) -> Table:
            photo = open_colour(build.work / image)
            frame = face_frame(points, _MARGIN)
            frame[:, 2] -= _RAISED * frame[:, 1]
            return teacher.labels(photo, frame, 1)

        return joined(map(at_face, faces["image"][rows], faces["points"][rows]))

    said = build.kept_in_chunks(f"meshes/{name}", len(faces["image"]), look)
    firm = said.pop("is_firm")
    return rows_of({key: faces[key] for key in ("image", "measures")} | said, firm)


def labelled_photos(build: WithData) -> Table:
    """`image`, `mesh` and `expressions`, and whether the face only `measures`."""
    sets = {"human": human_faces(build), "chosen": chosen_faces(build)}
    return joined(_labelled(faces, name, build) for name, faces in sets.items())
