"""The teacher's two rounds: on a build's first labels, and then also on its own."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Round:
    """Coarse crops teach most of what a face is at half the cost, so their side grows.

    Attributes:
        phases: a crop's side, and the steps at it.
    """

    number: int
    phases: tuple[tuple[int, int], ...]
    rate: float

    @property
    def sides(self) -> list[int]:
        return [side for side, steps in self.phases for _ in range(steps)]

    def checkpoint(self, folder: Path) -> Path:
        return folder / f"teacher-{self.number}.pt"


SECOND = Round(2, ((196, 3000),), rate=1.2e-4)  # optional; each build has its own first
