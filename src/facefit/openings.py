"""How far eyes and mouths are open, with the foreshortening of a turned head undone."""

import numpy as np

from facefit.pose import pose_matrices
from facefit.schemes import Scheme

EYES = ("image_left_eye", "image_right_eye")
LIPS = "inner_lips"
_MOST_FORESHORTENED = 0.3  # beyond this, a length tells nothing of the true one


def eye_openness(points: np.ndarray, pose: np.ndarray | None, scheme: Scheme) -> np.ndarray:
    """(n, 2) the mean gap between each eye's lids, over the eyes' mean width."""
    eyes = np.stack([points[:, list(scheme.part(name))] for name in EYES], axis=1)
    corner = eyes.shape[2] // 2
    gaps = eyes[:, :, corner + 1 :].mean(axis=2) - eyes[:, :, 1:corner].mean(axis=2)
    widths = (eyes[:, :, corner] - eyes[:, :, 0]).mean(axis=1)
    return _over_width(gaps, widths, pose)


def mouth_opening(points: np.ndarray, pose: np.ndarray | None, scheme: Scheme) -> np.ndarray:
    """(n,) the gap between the middles of the lips, over the distance between the outer eye corners."""
    lips, (left, right) = scheme.part(LIPS), map(scheme.part, EYES)
    gaps = points[:, lips[3 * len(lips) // 4]] - points[:, lips[len(lips) // 4]]
    return _over_width(gaps[:, None], points[:, right[len(right) // 2]] - points[:, left[0]], pose)[:, 0]


def _over_width(gaps: np.ndarray, across: np.ndarray, pose: np.ndarray | None) -> np.ndarray:
    """(n, k) from (n, k, 2) vectors down the face and (n, 2) vectors across it. Crossed lids or lips give 0."""
    width = np.linalg.norm(across, axis=-1)
    down = across @ [[0, 1], [-1, 0]] / np.maximum(width, 1e-9)[:, None]
    if pose is not None:
        axes = pose_matrices(pose)[:, :2, :2]
        shown = np.maximum(np.linalg.norm(axes, axis=1), _MOST_FORESHORTENED)
        width = width / shown[:, 0]
        down = axes[..., 1] / shown[:, 1:] ** 2
    heights = (gaps * down[:, None]).sum(axis=-1).clip(0)
    return (heights / np.maximum(width, 1e-9)[:, None]).astype(np.float32)
