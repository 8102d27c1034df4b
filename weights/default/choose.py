"""Which of the found faces are worth the teacher's time."""

from pathlib import Path

import numpy as np

from facefit.geometry import box_sizes
from facefit.training.data import shape_model
from weights.default.data import WithData
from weights.default.duplicates import new_faces
from weights.open.build import Open
from weights.open.renders import N_FOR_POINTS, renders
from weights.sources import CALIBRATING, FAIRFACE, MASK_SCENES, MEASURING, PORTRAITS, WIDER, Source, tenth
from weights.tables import Table, joined, rows_of

# Of CelebA, only so many of the rarest shapes: wide mouths, winks, puckers and turned heads. The other sources are
# taken whole, for their children, dark skin, closed eyes, masks, crowds and sharp detail.
_N_FROM_CELEBA = 22_000
_LEAST_BOX = {WIDER: 48, MASK_SCENES: 36}  # pixels
_DEFORMATIONS = 30
_N_TURNED_RENDERS = 4000
_LEAST_TURN = 35  # degrees


def _rarest(points: np.ndarray, count: int) -> np.ndarray:
    mean = shape_model.mean_shape(points)
    shapes = shape_model.aligned(points, mean)
    basis = shape_model.deformations(shapes, _DEFORMATIONS)
    deviations = (shapes - mean).reshape(len(shapes), -1) @ np.linalg.pinv(basis)
    return np.sort(np.argsort(-np.linalg.norm(deviations, ord=4, axis=1))[:count])


def _of_source(source: Source, build: WithData) -> Table:
    faces = new_faces(source, build)
    tenths = np.array([tenth(name) for name in faces["name"]])
    faces["measures"] = tenths == MEASURING
    # FairFace's held-out tenth is labelled too, as the model card compares its groups with the teacher.
    is_wanted = ~faces["measures"] | (source is FAIRFACE)
    if source in _LEAST_BOX:
        is_wanted &= (tenths != CALIBRATING) & (box_sizes(faces["box"]) >= _LEAST_BOX[source])
    faces = rows_of(faces, is_wanted)
    if source.name == "celeba":
        faces = rows_of(faces, _rarest(faces["points"], _N_FROM_CELEBA))
    return {
        "image": np.char.add(f"{source.folder(Path()).as_posix()}/", faces["name"]),
        "masked": faces.get("masked", np.zeros(len(faces["name"]), bool)),
        **{name: faces[name] for name in ("points", "confidence", "pose", "measures")},
    }


def chosen_faces(build: WithData) -> Table:
    """In a seeded shuffle. Images are named from WORK."""

    def choose() -> Table:
        faces = joined(_of_source(source, build) for source in (*PORTRAITS, *_LEAST_BOX))
        return rows_of(faces, np.random.default_rng(0).permutation(len(faces["image"])))

    return build.kept("chosen", choose)


def turned_renders(build: WithData) -> Table:
    """As `chosen_faces`: renders of the profiles that photos lack. Their own points only frame them for the teacher."""

    def choose() -> Table:
        heads = renders(Open(build.work), N_FOR_POINTS)
        (rows,) = np.nonzero(~heads["measures"] & (np.abs(heads["pose"][:, 1]) > _LEAST_TURN))
        rows = rows[:_N_TURNED_RENDERS]
        faces = {name: heads[name][rows] for name in ("image", "points", "pose", "measures")}
        return faces | {"masked": np.zeros(len(rows), bool), "confidence": np.ones(len(rows))}

    return build.kept("turned", choose)
