"""What every detector gives."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from facefit.geometry import as_complex, as_real, square_boxes

LOGIT, X, Y, SIZE, ROLL = range(5)  # the columns of a table of candidates
N_COLUMNS = 5
N_TURNS = 4  # that stand for every roll


@dataclass(frozen=True, eq=False)
class Detections:
    """Square candidates, the likeliest first."""

    table: np.ndarray  # (n, N_COLUMNS)

    @property
    def logits(self) -> np.ndarray:
        return self.table[:, LOGIT]

    @property
    def centres(self) -> np.ndarray:
        return self.table[:, X : Y + 1]

    @property
    def sizes(self) -> np.ndarray:
        return self.table[:, SIZE]

    @property
    def rolls(self) -> np.ndarray:
        """Radians, clockwise."""
        return self.table[:, ROLL]

    @property
    def boxes(self) -> np.ndarray:
        return square_boxes(self.centres, self.sizes)

    def __len__(self) -> int:
        return len(self.table)

    def select(self, rows: np.ndarray) -> "Detections":
        return Detections(self.table[rows])

    def place(self, shape: np.ndarray) -> np.ndarray:
        """(n, p, 2) as `geometry.placed`, for a shape that is given in a box of size 1 about the origin."""
        frames = self.sizes * np.exp(1j * self.rolls)
        return as_real(frames[:, None] * as_complex(shape) + as_complex(self.centres)[:, None])


def whole_picture(height: int, width: int, any_rotation: bool = False, logit: float = 0.0) -> Detections:
    rolls = np.arange(N_TURNS if any_rotation else 1) * (2 * np.pi / N_TURNS)
    return Detections(
        np.array([[logit, width / 2, height / 2, math.sqrt(width * height), roll] for roll in rolls])
    )


class Detector(Protocol):
    def find(
        self, image: np.ndarray, min_size: float, threshold: float, *, any_rotation: bool = False
    ) -> Detections:
        """One candidate for each object in a uint8 picture whose logit is over the threshold.

        Objects under `min_size` pixels need not be found.
        """
        return self.checked(image, self.glance(image, min_size, threshold, any_rotation), min_size, threshold)

    def glance(
        self,
        image: np.ndarray,
        min_size: float,
        threshold: float,
        any_rotation: bool,
        max_size: float | None = None,
    ) -> Detections:
        """The first half of `find`: rough candidates, among which a tracker chooses before it pays for the rest."""

    def guessed(self, places: Detections) -> Detections:
        """Rough candidates at places where objects were lately. By default none, as `checked` would not look."""
        return places.select(np.zeros(len(places), bool))

    def checked(self, image: np.ndarray, found: Detections, min_size: float, threshold: float) -> Detections:
        """The second half: what becomes of some of those. By default they stay as they are."""
        return found
