"""MediaPipe's mesh and expressions on the chosen faces (model-labelled): python -m weights.mesh.photos DATA WORK"""

import sys
from pathlib import Path

import numpy as np

from facefit.geometry import shape_sizes
from weights.choose import chosen_faces
from weights.label import human_faces, peers_opinions
from weights.mesh.teacher import MeshTeacher
from weights.steps import Table, joined, kept_in_chunks, rows_of
from weights.upright import open_colour

_MOST_YAW = 50  # degrees; the teacher is not asked beyond
_LEAST_PRESENCE = 0.9
_MOST_SECOND_THOUGHTS = 0.02  # between its two looks, in sizes of the face


def _labelled(faces: Table, name: str, work: Path) -> Table:
    faces = faces | {"first": peers_opinions(faces, name, work)["mesh"]}
    faces = rows_of(faces, (np.abs(faces["pose"][:, 1]) < _MOST_YAW) & ~faces.get("masked", np.False_))

    def look(rows: slice) -> Table:
        teacher = MeshTeacher(work)
        pairs = zip(faces["image"][rows], faces["first"][rows], strict=True)
        meshes, presences = zip(
            *(teacher.refine(open_colour(work / i), first) for i, first in pairs), strict=True
        )
        expressions = [teacher.expressions(mesh) for mesh in meshes]
        return {
            "mesh": np.array(meshes),
            "presence": np.array(presences),
            "expressions": np.array(expressions),
        }

    said = kept_in_chunks(work / "mesh/photos" / name, len(faces["image"]), look)
    flat = said["mesh"][..., :2]
    second_thoughts = np.linalg.norm(flat - faces["first"], axis=-1).mean(axis=1) / shape_sizes(flat)
    is_firm = (said["presence"] > _LEAST_PRESENCE) & (second_thoughts < _MOST_SECOND_THOUGHTS)
    return rows_of({key: faces[key] for key in ("image", "points", "measures")} | said, is_firm)


def labelled_photos(data: Path, work: Path) -> Table:
    """`image`, rough `points`, `mesh` and `expressions`, and whether the face only `measures`."""
    sets = {"human": human_faces(data, work), "chosen": chosen_faces(data, work)}
    return joined(_labelled(faces, name, work) for name, faces in sets.items())


if __name__ == "__main__":
    print(len(labelled_photos(*map(Path, sys.argv[1:]))["image"]), "faces")
