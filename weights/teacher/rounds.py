"""The teacher's rounds: on a build's first labels, and then also on its own."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Round:
    """Coarse crops teach most of what a face is at half the cost, so their side grows.

    Attributes:
        phases: a crop's side, and the steps at it.
        batch: crops a step.
        looks_twice: whether its labels are the mean of a look at the face and one at its mirror image.
    """

    number: int
    phases: tuple[tuple[int, int], ...]
    rate: float
    batch: int = 8
    looks_twice: bool = False

    @property
    def sides(self) -> list[int]:
        return [side for side, steps in self.phases for _ in range(steps)]

    def checkpoint(self, folder: Path) -> Path:
        return folder / f"teacher-{self.number}.pt"
