"""MediaPipe's mesh and expressions on the chosen faces (model-labelled)."""

import numpy as np

from weights.default.choose import chosen_faces
from weights.default.data import WithData
from weights.default.label import human_faces, peers_opinions
from weights.mesh.teacher import MeshTeacher, is_firm
from weights.tables import Table, joined, rows_of
from weights.upright import open_colour

_MOST_YAW = 50  # degrees; the teacher is not asked beyond


def _labelled(faces: Table, name: str, build: WithData) -> Table:
    faces = faces | {"first": peers_opinions(faces, name, build)["mesh"]}
    faces = rows_of(faces, (np.abs(faces["pose"][:, 1]) < _MOST_YAW) & ~faces.get("masked", np.False_))

    def look(rows: slice) -> Table:
        teacher = MeshTeacher(build.work)
        pairs = zip(faces["image"][rows], faces["first"][rows], strict=True)
        meshes, presences = zip(
            *(teacher.refine(open_colour(build.work / i), first) for i, first in pairs), strict=True
        )
        expressions = [teacher.expressions(mesh) for mesh in meshes]
        return {
            "mesh": np.array(meshes),
            "presence": np.array(presences),
            "expressions": np.array(expressions),
        }

    said = build.kept_in_chunks(f"meshes/{name}", len(faces["image"]), look)
    labelled = {key: faces[key] for key in ("image", "measures")} | said
    return rows_of(labelled, is_firm(said["mesh"], faces["first"], said["presence"]))


def labelled_photos(build: WithData) -> Table:
    """`image`, `mesh` and `expressions`, and whether the face only `measures`."""
    sets = {"human": human_faces(build), "chosen": chosen_faces(build)}
    return joined(_labelled(faces, name, build) for name, faces in sets.items())
