"""From the members' opinions to model-labelled faces."""

import numpy as np

import facefit
from facefit.evaluation.metrics import nme, recall_at_precision
from facefit.geometry import apply_transforms, fit_transforms, invert_transforms, shape_sizes
from facefit.schemes import IBUG68
from facefit.training.data.shape_model import aligned, mean_shape
from weights.default.choose import chosen_faces
from weights.default.data import WithData
from weights.default.label import convention, human_faces, peers_opinions, teachers_opinions
from weights.tables import Table, rows_of
from weights.teacher.opinions import is_trusted
from weights.teacher.rounds import Round

# Chosen on the held-out faces. The teacher has a weight of 1.
WEIGHTS = {"cascade": 1.2, "mesh": 0.25, "pfld": 0.1}
STRAYING = 0.05  # in sizes of the face: a member this far from the teacher has half its weight

_PARTS = ("jaw", "brows", "eyes", "nose", "mouth")
_WIDE_GAPS = (
    0.08,
    0.18,
)  # of the lips, in sizes of the face: between them, the others lose their say on the mouth
_WIDE_WEIGHT = 0.15
_FACING_LIPS = ([61, 62, 63], [67, 66, 65])
_LEAST_OPEN_GAP = 0.05  # in sizes of the face
_RIDGE = 1e-4
_WORST_SHARE = 0.03  # of a peer's fits, which do not teach how to read it


def read_as_68(theirs: np.ndarray, labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Learn a linear map from a peer's points to the labels, and apply it to its other points."""
    mean = mean_shape(theirs)

    def inputs(shapes: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [(aligned(shapes, mean) - mean).reshape(len(shapes), -1), np.full(len(shapes), 100)]
        )

    known = inputs(theirs)
    targets = apply_transforms(fit_transforms(theirs, mean), labels).reshape(len(labels), -1)
    rows = np.arange(len(known))
    for _ in range(2):
        squares = known[rows].T @ known[rows] + _RIDGE * len(rows) * np.eye(known.shape[1])
        solution = np.linalg.solve(squares, known[rows].T @ targets[rows])
        misses = np.linalg.norm(known @ solution - targets, axis=1)
        rows = np.flatnonzero(misses < np.quantile(misses, 1 - _WORST_SHARE))
    back = invert_transforms(fit_transforms(others, mean))
    return apply_transforms(back, (inputs(others) @ solution).reshape(len(others), -1, 2))


def members(teacher: Table, peers: Table, build: WithData) -> dict[str, np.ndarray]:
    """The 68 points of each member but the teacher."""
    human = human_faces(build)
    known = rows_of(human | peers_opinions(human, "human", build), ~human["measures"])
    return {"cascade": teacher["refined"]} | {
        name: read_as_68(known[name].astype(float), known["labels"], points) for name, points in peers.items()
    }


def combined(faces: Table, teacher: Table, others: dict[str, np.ndarray]) -> np.ndarray:
    """(n, p, 2) the weighted mean. The peers know neither profiles nor what lies under a cover."""
    sizes = shape_sizes(teacher["points"])[:, None]
    gaps = np.linalg.norm(teacher["points"][:, 62] - teacher["points"][:, 66], axis=-1, keepdims=True) / sizes
    total = teacher["points"].astype(float)
    total_weights = np.ones(total.shape[:2])
    for name, points in others.items():
        distances = np.linalg.norm(points - teacher["points"], axis=-1) / sizes
        for part in (list(IBUG68.part(part)) for part in _PARTS):
            distances[:, part] = (distances[:, part] + distances[:, part].mean(axis=1, keepdims=True)) / 2
        weights = WEIGHTS[name] / (1 + (distances / STRAYING) ** 4)
        weights[:, IBUG68.part("mouth")] *= np.interp(gaps, _WIDE_GAPS, (1, _WIDE_WEIGHT))
        if name != "cascade":
            weights *= (1 - convention(faces))[:, None] * (1 - teacher["covered"])
        total += weights[..., None] * points
        total_weights += weights
    return total / total_weights[..., None]


def _lip_gaps(points: np.ndarray) -> np.ndarray:
    """(n, 3, 2) from the upper lip to the lower."""
    upper, lower = _FACING_LIPS
    return points[:, lower] - points[:, upper]


def _gap_gain(points: np.ndarray, labels: np.ndarray) -> float:
    """How many times as wide people draw an open mouth. A mean of unsure opinions leans to the usual, closed one."""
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


def _on_held_out(after: Round, build: WithData) -> tuple[Table, Table, dict[str, np.ndarray]]:
    """The held-out faces with human labels, the teacher's opinions of them, and the other members' points."""
    human = human_faces(build)
    faces = rows_of(human, human["measures"])
    teacher = teachers_opinions(after, faces, "human", build)
    peers = rows_of(peers_opinions(human, "human", build), human["measures"])
    return faces, teacher, members(teacher, peers, build)


def model_labelled(
    after: Round, build: WithData, *, measures: bool = False
) -> tuple[facefit.Dataset, np.ndarray]:
    """The faces to train on or, with `measures`, FairFace's held-out ones; and the convention of each."""
    faces = chosen_faces(build)
    peers = peers_opinions(faces, "chosen", build)
    teacher = teachers_opinions(after, faces, "chosen", build)
    points = combined(faces, teacher, members(teacher, peers, build))
    held_out = _on_held_out(after, build)
    points = _widened(points, _gap_gain(combined(*held_out), held_out[0]["labels"]))
    # As in MERL-RAV, what the head itself hides has no place; 300W moves those points to the outline, in plain view.
    behind = teacher["behind"] * (convention(faces) > 0.5)[:, None]
    points[behind > 0.5] = np.nan
    hidden = 1 - (1 - teacher["covered"]) * (1 - behind)
    hidden[np.ix_(faces["masked"], IBUG68.part("mouth"))] = 1
    rows = np.flatnonzero(faces["measures"] if measures else ~faces["measures"] & is_trusted(teacher))
    samples = (
        facefit.Sample(build.work / faces["image"][row], points[row], occluded=hidden[row]) for row in rows
    )
    return facefit.Dataset(IBUG68, samples), convention(faces)[rows]


def measure_ensemble(build: WithData) -> None:
    """Print each member's error, and their mean's, on the held-out human labels."""
    faces, teacher, others = _on_held_out(build.last_round, build)
    is_300w = np.isnan(faces["hidden"]).all(axis=1)
    for name, points in {
        **others,
        "teacher": teacher["points"],
        "ensemble": combined(faces, teacher, others),
    }.items():
        errors = nme(points, faces["labels"], IBUG68)
        print(
            f"{name}: held-out NME {errors[is_300w].mean():.3f} on 300W, {errors[~is_300w].mean():.3f} on MERL-RAV"
        )
    print(
        f"people's open mouths are {_gap_gain(combined(faces, teacher, others), faces['labels']):.2f} times as wide"
    )
    covered = np.where(np.isnan(faces["labels"][..., 0]), np.nan, faces["hidden"])
    print(
        f"teacher: covered points' recall at 80% precision {recall_at_precision(teacher['covered'], covered):.2f}"
    )
