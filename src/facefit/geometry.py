"""Boxes and transforms on batches of shapes. Shapes are (..., p, 2); NaN marks an unlabelled point."""

import numpy as np


def tight_boxes(points: np.ndarray) -> np.ndarray:
    """(..., 4) boxes, x0 y0 x1 y1, around the labelled points."""
    return np.concatenate([np.fmin.reduce(points, axis=-2), np.fmax.reduce(points, axis=-2)], axis=-1)


def box_centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def box_sizes(boxes: np.ndarray) -> np.ndarray:
    """The square root of each box's area."""
    return np.sqrt((boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]))


def square_boxes(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    half = np.asarray(sizes)[..., None] / 2
    return np.concatenate([centres - half, centres + half], axis=-1)


def box_overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m) intersection over union."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    shared = np.maximum(high - low, 0).prod(axis=-1)
    return shared / np.maximum(box_sizes(first)[:, None] ** 2 + box_sizes(second) ** 2 - shared, 1e-9)


def shape_sizes(points: np.ndarray) -> np.ndarray:
    """A size that does not change with rotation: about the side of the box around a frontal face."""
    return np.sqrt(8 * np.nanvar(points, axis=-2).sum(axis=-1))


def unit_shapes(points: np.ndarray) -> np.ndarray:
    """Shapes moved to the origin and scaled to size 1."""
    return (points - np.nanmean(points, axis=-2, keepdims=True)) / shape_sizes(points)[..., None, None]


def rotations(angles: np.ndarray) -> np.ndarray:
    """(..., 2, 2) matrices that turn clockwise on screen by angles in radians."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.stack([np.stack([cos, -sin], axis=-1), np.stack([sin, cos], axis=-1)], axis=-2)


def fit_transforms(source: np.ndarray, target: np.ndarray, *, affine: bool = False) -> np.ndarray:
    """(..., 2, 3) least-squares similarity or affine maps, over the points labelled in both shapes."""
    known = np.isfinite(source + target).all(axis=-1, keepdims=True)
    count = np.maximum(known.sum(axis=-2, keepdims=True), 1)
    source_centre = np.where(known, source, 0).sum(axis=-2, keepdims=True) / count
    target_centre = np.where(known, target, 0).sum(axis=-2, keepdims=True) / count
    source, target = np.where(known, source - source_centre, 0), np.where(known, target - target_centre, 0)
    spread, cross = source.swapaxes(-1, -2) @ source, target.swapaxes(-1, -2) @ source
    if affine:
        linear = cross @ np.linalg.pinv(spread, hermitian=True)
    else:
        along, across = cross[..., 0, 0] + cross[..., 1, 1], cross[..., 1, 0] - cross[..., 0, 1]
        scale = np.hypot(along, across) / np.maximum(spread[..., 0, 0] + spread[..., 1, 1], 1e-12)
        linear = scale[..., None, None] * rotations(np.arctan2(across, along))
    shift = target_centre.swapaxes(-1, -2) - linear @ source_centre.swapaxes(-1, -2)
    return np.concatenate([linear, shift], axis=-1)


def apply_transforms(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrices[..., :2].swapaxes(-1, -2) + matrices[..., None, :, 2]


def invert_transforms(matrices: np.ndarray) -> np.ndarray:
    linear = np.linalg.inv(matrices[..., :2])
    return np.concatenate([linear, -linear @ matrices[..., 2:]], axis=-1)
