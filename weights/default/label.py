"""From the teacher's predictions to model-labelled faces."""

import numpy as np

import facefit
from facefit.evaluation.metrics import nme, recall_at_precision
from facefit.geometry import shape_sizes
from facefit.schemes import IBUG68
from weights.default.data import WithData
from weights.default.find import SURE, human_faces
from weights.tables import Table, rows_of
from weights.teacher.labelling import is_trusted, predictions
from weights.teacher.rounds import Round

# Between these degrees of yaw, labels pass from 300W's convention to MERL-RAV's, which alone covers profiles.
_CONVENTION_YAWS = (30, 50)
_FACING_LIPS = ([61, 62, 63], [67, 66, 65])
_LEAST_OPEN_GAP = 0.05  # in sizes of the face


def convention(faces: Table) -> np.ndarray:
    """(n,) from 0 for 300W's to 1 for MERL-RAV's."""
    return np.interp(np.abs(faces["pose"][:, 1]), _CONVENTION_YAWS, (0, 1))


def _predictions(after: Round, faces: Table, name: str, build: WithData) -> Table:
    asked = {"is_sure": faces["confidence"] >= SURE, "convention": convention(faces)}
    return predictions(build, after, faces | asked, name)


def _on_held_out(after: Round, build: WithData) -> tuple[Table, Table]:
    """The held-out faces with human labels, and the teacher's predictions of them."""
    human = human_faces(build)
    faces = rows_of(human, human["measures"])
    return faces, _predictions(after, faces, "human", build)


def _lip_gaps(points: np.ndarray) -> np.ndarray:
    """(n, 3, 2) from the upper lip to the lower."""
    upper, lower = _FACING_LIPS
    return points[:, lower] - points[:, upper]


def _gap_gain(points: np.ndarray, labels: np.ndarray) -> float:
    """How many times as wide people draw an open mouth. A mean of unsure predictions leans to the usual, closed one."""
    ours, theirs = (np.linalg.norm(_lip_gaps(shapes), axis=-1).mean(axis=1) for shapes in (points, labels))
    sizes = shape_sizes(points)
    is_open = (ours > _LEAST_OPEN_GAP * sizes) & np.isfinite(theirs)
    ours, theirs = ours[is_open] / sizes[is_open], theirs[is_open] / sizes[is_open]
    return float(ours @ theirs / (ours @ ours))


def _widened(points: np.ndarray, gain: float) -> np.ndarray:
    upper, lower = _FACING_LIPS
    moves = (gain - 1) / 2 * _lip_gaps(points)
    widened = points.copy()
    widened[:, upper] -= moves
    widened[:, lower] += moves
    return widened


def model_labelled(
    after: Round, faces: Table, name: str, build: WithData, *, measures: bool = False
) -> tuple[facefit.Dataset, np.ndarray]:
    """Of these faces, those to train on or, with `measures`, the held-out ones; and the convention of each."""
    said = _predictions(after, faces, name, build)
    human, of_human = _on_held_out(after, build)
    points = _widened(said["points"], _gap_gain(of_human["points"], human["labels"]))
    # As in MERL-RAV, what the head itself hides has no place; 300W moves those points to the outline, in plain view.
    behind = said["behind"] * (convention(faces) > 0.5)[:, None]
    points[behind > 0.5] = np.nan
    hidden = 1 - (1 - said["covered"]) * (1 - behind)
    hidden[np.ix_(faces["masked"], IBUG68.part("mouth"))] = 1
    rows = np.flatnonzero(faces["measures"] if measures else ~faces["measures"] & is_trusted(said))
    samples = (
        facefit.Sample(build.work / faces["image"][row], points[row], occluded=hidden[row]) for row in rows
    )
    return facefit.Dataset(IBUG68, samples), convention(faces)[rows]


def measure_teacher(build: WithData) -> None:
    """Print its errors on the held-out human labels, after each round."""
    for after in build.rounds:
        faces, said = _on_held_out(after, build)
        is_300w = np.isnan(faces["hidden"]).all(axis=1)
        errors = nme(said["points"], faces["labels"], IBUG68)
        covered = np.where(np.isnan(faces["labels"][..., 0]), np.nan, faces["hidden"])
        print(
            f"round {after.number}",
            f"NME {errors[is_300w].mean():.2f} on 300W, {errors[~is_300w].mean():.2f} on MERL-RAV",
            f"people's open mouths are {_gap_gain(said['points'], faces['labels']):.2f} times as wide",
            f"covered points' recall at 80% precision {recall_at_precision(said['covered'], covered):.2f}",
            sep="; ",
        )
