"""Learning head pose from points."""

import numpy as np

from facefit.cascade.heads import PoseHead
from facefit.cascade.layers import Dense
from facefit.geometry import apply_transforms, fit_transforms, shape_sizes
from facefit.pose import pose_matrices
from facefit.training.context import TrainingContext
from facefit.training.data.shape_model import aligned, mirrored
from facefit.training.solvers.ridge import Sums, cross_validated_ridge

_FEWEST_POSES = 50
_UNITS = 512
_SOUND_FIT = 0.06  # the mean distance from the truth, in sizes of the shape, up to which a fit teaches pose
_UNIT_GAIN = 0.3  # against the offsets, under the one ridge penalty
_DEGREES_A_DEVIATION = 20


def _inputs(hidden: Dense, offsets: np.ndarray) -> np.ndarray:
    return np.hstack([offsets, np.maximum(offsets @ hidden.matrix + hidden.bias, 0)])


def learn_pose(context: TrainingContext, poses: np.ndarray, shapes: np.ndarray) -> PoseHead | None:
    """Ridge regression to the rotation matrix, from the aligned points and from random ReLU features of them.

    `poses` and `shapes` are those of the training objects; shapes that are far from the truth are left out.
    """
    truth = context.training.points
    scheme = context.scheme
    mean = context.mean
    random = context.random("pose")
    sound = np.linalg.norm(shapes - truth, axis=-1).mean(axis=1) < _SOUND_FIT * shape_sizes(truth)
    kept = sound & np.isfinite(poses).all(axis=1)
    if kept.sum() < _FEWEST_POSES:
        return None
    shapes = shapes[kept]
    poses = poses[kept]
    folds = context.folds[kept]
    if scheme.mirror:
        shapes = np.concatenate([shapes, mirrored(shapes, scheme.mirror)])
        poses = np.vstack([poses, poses * [1, -1, -1]])
        folds = np.tile(folds, 2)
    to_mean = fit_transforms(shapes, mean)
    offsets = (apply_transforms(to_mean, shapes) - mean).reshape(len(shapes), -1)
    turns = to_mean[..., :2] / np.linalg.norm(to_mean[:, :1, :2], axis=-1, keepdims=True)
    targets = (turns @ pose_matrices(poses)[:, :2]).reshape(-1, 6)
    # Differences of shapes point where the data varies; each unit bends at one of the shapes.
    first, second, bends = offsets[random.integers(len(offsets), size=(3, _UNITS))]
    directions = (
        _UNIT_GAIN * (first - second) / (np.linalg.norm(first - second, axis=1, keepdims=True) + 1e-9)
    )
    hidden = Dense.of(directions.T, -(directions * bends).sum(axis=1))
    inputs = _inputs(hidden, offsets)
    centre = inputs.mean(axis=0)
    average = targets.mean(axis=0)
    sums = (Sums.of(inputs - centre, targets - average, folds == fold) for fold in range(2))
    solution = cross_validated_ridge(*sums).weights
    output = Dense.of(solution[:-1], solution[-1])
    return PoseHead(mean, hidden, Dense.of(solution[:-1], solution[-1] + average - centre @ output.matrix))


def view_angles(context: TrainingContext, shapes: np.ndarray) -> np.ndarray:
    """(n,) yaw in degrees. Without poses to learn from, the first deformation stands in."""
    if context.pose:
        offsets = (aligned(shapes, context.pose.prototype) - context.pose.prototype).reshape(len(shapes), -1)
        rows = _inputs(context.pose.hidden, offsets) @ context.pose.output.matrix + context.pose.output.bias
        return np.degrees(np.arcsin(rows[:, 2].clip(-1, 1)))
    offsets = (aligned(shapes, context.mean) - context.mean).reshape(len(shapes), -1)
    return _DEGREES_A_DEVIATION * offsets @ context.basis[0] / max(context.basis[0] @ context.basis[0], 1e-12)
