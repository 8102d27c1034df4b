"""Taking out differences of convention between two sets of points."""

import numpy as np

from facefit.geometry import apply_transforms, fit_transforms, invert_transforms
from facefit.training.data.shape_model import aligned, mean_shape

_RIDGE = 1e-4
_WORST_SHARE = 0.03  # of a model's fits, which do not teach how to read it


def read_as_68(theirs: np.ndarray, labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Learn a linear map from a model's points to the labels, and apply it to its other points."""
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
