"""Head pose as angles and as a matrix.

The camera's x points right, y down and z away from it. The rotation is Rx(-pitch) Ry(yaw) Rz(roll).
"""

import numpy as np

from facefit.geometry import rotations


def pose_matrices(pose: np.ndarray) -> np.ndarray:
    """(n, 3, 3) from (n, 3) degrees. The columns are the head's axes; a frontal face has the identity."""
    matrices = np.eye(3)
    for angles, plane in zip(np.radians(pose * [-1, 1, 1]).T, ([1, 2], [2, 0], [0, 1]), strict=True):
        turn = np.tile(np.eye(3), (len(pose), 1, 1))
        turn[:, np.array(plane)[:, None], plane] = rotations(angles)
        matrices = matrices @ turn
    return matrices


def pose_angles(matrices: np.ndarray) -> np.ndarray:
    """(n, 3) degrees from (n, 3, 3) rotations: the inverse of `pose_matrices`."""
    pitch = np.arctan2(matrices[:, 1, 2], matrices[:, 2, 2])
    yaw = np.arcsin(matrices[:, 0, 2].clip(-1, 1))
    roll = np.arctan2(-matrices[:, 0, 1], matrices[:, 0, 0])
    return np.degrees(np.column_stack([pitch, yaw, roll]))
