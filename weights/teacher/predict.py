"""What the teacher says of faces whose rough points are known."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.ao.quantization import per_channel_dynamic_qconfig, quantize_dynamic

from facefit.geometry import apply_transforms
from facefit.schemes import IBUG68
from weights.teacher.network import Teacher
from weights.upright import cut, face_frame, open_colour

_BATCH = 8


class Prediction(NamedTuple):
    points: np.ndarray  # (n, p, 2)
    covered: np.ndarray  # (n, p) probabilities
    behind: np.ndarray
    spread: np.ndarray  # (n, p) the votes' mean distance from the point, in pixels


def load_teacher(checkpoint: Path | None) -> Teacher:
    """Without a checkpoint, it is as pretrained."""
    teacher = Teacher()
    if checkpoint:
        teacher.load_state_dict(torch.load(checkpoint, map_location="cpu")[1])
    return teacher.to("cuda" if torch.cuda.is_available() else "cpu")


def quickened(teacher: Teacher) -> Teacher:
    """For labelling on a CPU. In bytes it takes little over half the time, and its points gain 0.4 NME of noise."""
    if next(teacher.parameters()).device.type == "cpu":
        teacher.blocks = quantize_dynamic(teacher.blocks, {torch.nn.Linear: per_channel_dynamic_qconfig})
    return teacher


@torch.inference_mode()
def predict(
    teacher: Teacher,
    images: Sequence[Path],
    rough: np.ndarray,
    merl_rav: np.ndarray,
    side: int,
    *,
    mirrored: bool = False,
) -> Prediction:
    """With `mirrored`, it looks at the faces' mirror images; the results are the faces' own all the same."""
    device = next(teacher.parameters()).device
    frames = np.array([face_frame(points) for points in rough]) * [-1 if mirrored else 1, 1, 1]
    parts = []
    for first in range(0, len(images), _BATCH):
        rows = slice(first, first + _BATCH)
        crops = [
            cut(open_colour(image), frame, side)
            for image, frame in zip(images[rows], frames[rows], strict=True)
        ]
        inputs = np.stack(crops), merl_rav[rows].astype("f"), np.full(len(crops), mirrored, "f")
        votes = teacher(*(torch.as_tensor(array, device=device) for array in inputs))
        spread = (votes.log_weights.exp() * (votes.votes - votes.points[:, None]).norm(dim=-1)).sum(dim=1)
        parts.append([votes.points, votes.covered.sigmoid(), votes.behind.sigmoid(), spread])
    order = list(IBUG68.mirror) if mirrored else slice(None)
    points, covered, behind, spread = (
        torch.cat(part).cpu().numpy()[:, order] for part in zip(*parts, strict=True)
    )
    sides = np.linalg.norm(frames[:, :, 1], axis=1, keepdims=True)
    return Prediction(apply_transforms(frames, points), covered, behind, spread * sides)
