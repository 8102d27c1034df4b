"""Where a model starts its fits in a picture, and which of them it keeps."""

from dataclasses import dataclass

import numpy as np

from facefit.detection.detector import Detector
from facefit.errors import require
from facefit.geometry import box_centres, box_sizes, rotations, square_boxes, tight_boxes

DOUBTFUL = 0.5  # under this logit of the detector, a candidate may be rejected after one stage


def default_min_face(height: int, width: int) -> float:
    """40 pixels, however large the picture; less on thumbnails."""
    return max(min(40.0, min(height, width) / 6), 12.0)


@dataclass(frozen=True, eq=False)
class Search:
    """How boxes are proposed.

    Attributes:
        detector: None where a picture holds one object: the whole picture is then the only box.
        reframe: shift (x, y), in sizes of the proposed box, and scale that give a box like those of training.
        threshold: the detector's logit from which a box is worth a fit.
        fusion: weights of the fit's score and of the detector's logit, and a bias, that give the final logit.
    """

    detector: Detector | None
    reframe: tuple[float, ...] = (0.0, 0.0, 1.0)
    threshold: float = 0.0
    fusion: tuple[float, ...] = (1.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        numbers = np.array([self.reframe, self.fusion, [self.threshold] * 3], float)
        require(np.isfinite(numbers).all() and self.fusion[0] > 0, "the search's settings are out of range")
        require(isinstance(self.detector, Detector | None), "the search has no detector")

    def propose(
        self, image: np.ndarray, min_face: float, turns: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Logits (n,), boxes (n, 4) and the objects' roll (n,) in radians, best first."""
        if self.detector:
            found = self.detector.find(image, min_face, self.threshold, turns)
        else:
            found = np.array(
                [[0, 0, 0, image.shape[1], image.shape[0], turn] for turn in range(turns)], float
            )
        rolls = found[:, 5] * (np.pi / 2)
        return found[:, 0], self.reframed(found[:, 1:5], rolls), rolls

    def reframed(self, boxes: np.ndarray, rolls: np.ndarray) -> np.ndarray:
        sizes = box_sizes(boxes)
        centres = box_centres(boxes) + rotations(rolls) @ self.reframe[:2] * sizes[:, None]
        return square_boxes(centres, sizes * self.reframe[2])

    def fused(self, scores: np.ndarray, logits: np.ndarray, rolls: np.ndarray) -> np.ndarray:
        """Four turns give four times the chances to be fooled, so a turned box needs that much better odds."""
        return self.fusion[0] * scores + self.fusion[1] * logits + self.fusion[2] - np.log(4) * (rolls != 0)


def distinct(points: np.ndarray) -> np.ndarray:
    """(n,) which shapes, taken in order, are not another fit of an object already taken.

    One that lies across the first, or upside down on it, counts from further off: a brow can pass for a mouth.
    """
    kept = np.ones(len(points), bool)
    if len(points) > 1:
        boxes, shapes = tight_boxes(points), points @ np.array([1, 1j])
        sizes, centres = (boxes[:, 2:] - boxes[:, :2]).max(axis=1), shapes.mean(axis=1)
        shapes -= centres[:, None]
        for index in range(1, len(points)):
            gaps = np.abs(centres[:index] - centres[index]) / np.maximum(sizes[:index], sizes[index])
            near = np.flatnonzero(kept[:index] & (gaps < 0.75))
            crossed = np.abs(np.angle(shapes[near] @ shapes[index].conj())) > 1.2
            kept[index] = not (crossed | (gaps[near] < 0.35)).any()
    return kept
