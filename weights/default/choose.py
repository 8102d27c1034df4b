"""Which of the found faces are worth the teacher's time."""

from pathlib import Path

import numpy as np

from facefit.geometry import box_sizes
from facefit.training.data import shape_model
from weights.default.data import WithData
from weights.default.duplicates import new_faces
from weights.open.build import Open
from weights.open.renders import N_FOR_POINTS, renders
from weights.sources import (
    CALIBRATING,
    FAIRFACE,
    MASK_SCENES,
    MEASURING,
    PORTRAITS,
    SOURCES,
    WIDER,
    Source,
    tenth,
)
from weights.tables import Table, joined, rows_of

# Of these sources, only so many of the rarest shapes: wide mouths, winks, puckers and turned heads. The others are
# taken whole, for their children, dark skin, closed eyes, masks, crowds and sharp detail.
_RAREST = {"genki": 1500, "emotions": 1500, "celeba": 7000}
_NEXT_RAREST = 15_000  # at most, of each
_N_TURNED_RENDERS = 4000
_LEAST_TURN = 35  # degrees
_LEAST_BOX = {WIDER: 48, MASK_SCENES: 36}  # pixels
_DEFORMATIONS = 30


def _rarest_first(points: np.ndarray) -> np.ndarray:
    mean = shape_model.mean_shape(points)
    shapes = shape_model.aligned(points, mean)
    basis = shape_model.deformations(shapes, _DEFORMATIONS)
    deviations = (shapes - mean).reshape(len(shapes), -1) @ np.linalg.pinv(basis)
    return np.argsort(-np.linalg.norm(deviations, ord=4, axis=1))


def _of_source(source: Source, build: WithData, ranks: slice | None) -> Table:
    """All its faces, or those of these ranks by rarity."""
    faces = new_faces(source, build)
    tenths = np.array([tenth(name) for name in faces["name"]])
    faces["measures"] = tenths == MEASURING
    # FairFace's held-out tenth is labelled too, as the model card compares its groups with the ensemble.
    is_wanted = ~faces["measures"] | (source is FAIRFACE)
    if source in _LEAST_BOX:
        is_wanted &= (tenths != CALIBRATING) & (box_sizes(faces["box"]) >= _LEAST_BOX[source])
    faces = rows_of(faces, is_wanted)
    if ranks:
        faces = rows_of(faces, np.sort(_rarest_first(faces["points"])[ranks]))
    return {
        "image": np.char.add(f"{source.folder(Path()).as_posix()}/", faces["name"]),
        "masked": faces.get("masked", np.zeros(len(faces["name"]), bool)),
        **{name: faces[name] for name in ("points", "confidence", "pose", "measures")},
    }


def chosen_faces(build: WithData) -> Table:
    """In a seeded shuffle. Images are named from WORK."""

    def choose() -> Table:
        ranks = {name: slice(count) for name, count in _RAREST.items()}
        faces = joined(
            _of_source(source, build, ranks.get(source.name)) for source in (*PORTRAITS, *_LEAST_BOX)
        )
        return rows_of(faces, np.random.default_rng(0).permutation(len(faces["image"])))

    return build.kept("chosen", choose)


def further_faces(build: WithData) -> Table:
    """As `chosen_faces`, for the cascade alone: more usual shapes, and renders of the profiles that photos lack."""

    def choose() -> Table:
        usual = (
            _of_source(SOURCES[name], build, slice(count, count + _NEXT_RAREST))
            for name, count in _RAREST.items()
        )
        heads = renders(Open(build.work), N_FOR_POINTS)
        (rows,) = np.nonzero(~heads["measures"] & (np.abs(heads["pose"][:, 1]) > _LEAST_TURN))
        heads = rows_of(heads, rows[:_N_TURNED_RENDERS])
        count = len(heads["image"])
        return joined([*usual, heads | {"masked": np.zeros(count, bool), "confidence": np.ones(count)}])

    return build.kept("further", choose)
