"""What the teacher says of faces whose rough points are known."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.ao.quantization import per_channel_dynamic_qconfig, quantize_dynamic

from facefit._util.parallel import in_parallel
from facefit.geometry import apply_transforms
from facefit.schemes import IBUG68
from weights.precision import has_bfloat16
from weights.teacher.network import Teacher
from weights.upright import cut, face_frame, open_colour

_BATCHES = {"cpu": 8, "cuda": 250}


class Prediction(NamedTuple):
    points: np.ndarray  # (n, p, 2)
    covered: np.ndarray  # (n, p) probabilities
    behind: np.ndarray
    spread: np.ndarray  # (n, p) the votes' mean distance from the point, in pixels


def load_teacher(work: Path, checkpoint: Path | None) -> Teacher:
    """Without a checkpoint, it is as pretrained."""
    teacher = Teacher(work)
    if checkpoint:
        teacher.load_state_dict(torch.load(checkpoint, map_location="cpu")[1])
    return teacher.to("cuda" if torch.cuda.is_available() else "cpu")


def quickened(teacher: Teacher) -> Teacher:
    """For labelling without bfloat16. In bytes it takes about half the time, and gains 0.4 NME of noise."""
    if not has_bfloat16(teacher.device):
        teacher.blocks = quantize_dynamic(teacher.blocks, {torch.nn.Linear: per_channel_dynamic_qconfig})
    return teacher


@torch.inference_mode()
def predict(
    teacher: Teacher,
    images: Sequence[Path],
    rough: np.ndarray,
    convention: np.ndarray,
    side: int,
    *,
    mirrored: bool = False,
) -> Prediction:
    """With `mirrored`, it looks at the faces' mirror images; the results are the faces' own all the same."""
    frames = np.array([face_frame(points) for points in rough]) * [-1 if mirrored else 1, 1, 1]
    crops = np.stack(
        in_parallel(lambda row: cut(open_colour(images[row]), frames[row], side), range(len(images)))
    )
    parts = []
    batch = _BATCHES[teacher.device.type]
    for first in range(0, len(images), batch):
        rows = slice(first, first + batch)
        inputs = crops[rows], convention[rows].astype("f"), np.full(len(crops[rows]), mirrored, "f")
        votes = teacher(*(torch.as_tensor(array, device=teacher.device) for array in inputs))
        spread = (votes.log_weights.exp() * (votes.votes - votes.points[:, None]).norm(dim=-1)).sum(dim=1)
        parts.append([votes.points, votes.covered.sigmoid(), votes.behind.sigmoid(), spread])
    order = list(IBUG68.mirror) if mirrored else slice(None)
    points, covered, behind, spread = (
        torch.cat(part).cpu().numpy()[:, order] for part in zip(*parts, strict=True)
    )
    sides = np.linalg.norm(frames[:, :, 1], axis=1, keepdims=True)
    return Prediction(apply_transforms(frames, points), covered, behind, spread * sides)
