"""The pinhole camera that a head's position assumes: x right, y down, z away, and its axis through the middle."""

from collections.abc import Sequence

import numpy as np

from facefit.errors import require
from facefit.pose import pose_matrices

USUAL_FOCAL_LENGTH = 0.8  # in longer sides of the picture: 64° across, as webcams and phones have about
_LONGEST_FOCAL_LENGTH = 1e7


def check_focal_length(focal_length: float | None) -> None:
    is_length = focal_length is None or 1 <= focal_length <= _LONGEST_FOCAL_LENGTH
    require(is_length, f"focal_length must be a number of pixels from 1 up, not {focal_length}")


def place(
    pixel: Sequence[float], millimetres: float, size: tuple[int, ...], focal_length: float | None
) -> tuple[float, float, float]:
    """Where a thing is that is seen at this x and y, if a pixel spans so many millimetres of it."""
    height, width = size
    x, y = pixel[0] - (width - 1) / 2, pixel[1] - (height - 1) / 2
    return x * millimetres, y * millimetres, (focal_length or USUAL_FOCAL_LENGTH * max(size)) * millimetres


def sight_turns(position: np.ndarray) -> np.ndarray:
    """(n, 3, 3) from the frame of the line of sight to each position into the camera's."""
    x, y, z = position.T
    angles = [np.arctan2(y, z), np.arctan2(x, np.hypot(y, z)), np.zeros_like(x)]
    return pose_matrices(np.degrees(np.column_stack(angles)))
