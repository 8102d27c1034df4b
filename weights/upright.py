"""Upright colour crops of faces, as the teachers take them."""

from pathlib import Path

import numpy as np
from PIL import Image

from facefit.geometry import apply_transforms, as_complex, box_centres, rotations, tight_boxes
from facefit.images import read_image
from facefit.schemes import IBUG68

MARGIN = 1.28  # a crop's side, in longer sides of the points' upright box

_CHIN = 8
_SHARPEST_STEP = 1.3  # source pixels a crop's pixel; beyond it, bicubic sampling would alias


def face_roll(points: np.ndarray) -> float:
    """Radians clockwise, by the line from between the eyes to the chin."""
    places = as_complex(points)
    return float(np.angle((places[_CHIN] - places[list(IBUG68.part("eyes"))].mean()) / 1j))


def face_frame(points: np.ndarray, margin: float = MARGIN) -> np.ndarray:
    """The (2, 3) map into the picture from a square of side 1 about the origin."""
    turn = rotations(face_roll(points))
    box = tight_boxes(points @ turn)
    return np.column_stack([turn * margin * (box[2:] - box[:2]).max(), turn @ box_centres(box)])


def cut(
    picture: Image.Image, frame: np.ndarray, side: int, sampling: int = Image.Resampling.BICUBIC
) -> np.ndarray:
    """(side, side, 3) the frame's square; black beyond the picture."""
    step = np.sqrt(abs(np.linalg.det(frame[:, :2]))) / side
    drawn = side if step < _SHARPEST_STEP else round(side * step)
    # Pillow's pixel centres lie at halves.
    corner = apply_transforms(frame, np.array([[-0.5, -0.5]]))[0] + 0.5
    matrix = np.column_stack([frame[:, :2] / drawn, corner])
    crop = picture.transform((drawn, drawn), Image.Transform.AFFINE, matrix.ravel(), sampling)
    return np.array(crop.resize((side, side), Image.Resampling.BICUBIC))


def open_colour(path: Path) -> Image.Image:
    return Image.fromarray(read_image(path).squeeze()).convert("RGB")
