"""Learning head pose from points."""

import numpy as np

from facefit.cascade.regressors import Dense
from facefit.cascade.stages import PoseRegressor
from facefit.geometry import apply_transforms, fit_transforms, shape_sizes
from facefit.pose import pose_matrices
from facefit.training.context import Course
from facefit.training.data.shape_model import aligned, mirrored
from facefit.training.solvers.ridge import Sums, cross_validated_ridge

_FEWEST_POSES = 50
_UNITS = 512


def _inputs(hidden: Dense, offsets: np.ndarray) -> np.ndarray:
    return np.hstack([offsets, np.maximum(offsets @ hidden.matrix + hidden.bias, 0)])


def learn_pose(course: Course, poses: np.ndarray, shapes: np.ndarray) -> PoseRegressor | None:
    """Ridge regression to the rotation matrix, from the aligned points and from random ReLU features of them.

    `poses` and `shapes` are those of the training objects; shapes that are far from the truth are left out.
    """
    truth, scheme, mean, random = course.training.points, course.scheme, course.mean, course.random("pose")
    sound = np.linalg.norm(shapes - truth, axis=-1).mean(axis=1) < 0.06 * shape_sizes(truth)
    kept = sound & np.isfinite(poses).all(axis=1)
    if kept.sum() < _FEWEST_POSES:
        return None
    shapes, poses, folds = shapes[kept], poses[kept], course.folds[kept]
    if scheme.mirror:
        shapes, poses = (
            np.concatenate([shapes, mirrored(shapes, scheme.mirror)]),
            np.vstack([poses, poses * [1, -1, -1]]),
        )
        folds = np.tile(folds, 2)
    to_mean = fit_transforms(shapes, mean)
    offsets = (apply_transforms(to_mean, shapes) - mean).reshape(len(shapes), -1)
    turns = to_mean[..., :2] / np.linalg.norm(to_mean[:, :1, :2], axis=-1, keepdims=True)
    targets = (turns @ pose_matrices(poses)[:, :2]).reshape(-1, 6)
    # Differences of shapes point where the data varies; each unit bends at one of the shapes.
    first, second, bends = offsets[random.integers(len(offsets), size=(3, _UNITS))]
    directions = 0.3 * (first - second) / (np.linalg.norm(first - second, axis=1, keepdims=True) + 1e-9)
    hidden = Dense.of(directions.T, -(directions * bends).sum(axis=1))
    inputs = _inputs(hidden, offsets)
    centre, average = inputs.mean(axis=0), targets.mean(axis=0)
    sums = (Sums.of(inputs - centre, targets - average, folds == fold) for fold in range(2))
    solution = cross_validated_ridge(*sums).weights
    output = Dense.of(solution[:-1], solution[-1])
    return PoseRegressor(
        mean, hidden, Dense.of(solution[:-1], solution[-1] + average - centre @ output.matrix)
    )


def view_angles(course: Course, shapes: np.ndarray) -> np.ndarray:
    """(n,) yaw in degrees. Without poses to learn from, the first deformation stands in, at 20° a deviation."""
    if course.pose:
        offsets = (aligned(shapes, course.pose.prototype) - course.pose.prototype).reshape(len(shapes), -1)
        rows = _inputs(course.pose.hidden, offsets) @ course.pose.output.matrix + course.pose.output.bias
        return np.degrees(np.arcsin(rows[:, 2].clip(-1, 1)))
    offsets = (aligned(shapes, course.mean) - course.mean).reshape(len(shapes), -1)
    return 20 * offsets @ course.basis[0] / max(course.basis[0] @ course.basis[0], 1e-12)
