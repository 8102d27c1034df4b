"""The teacher's two rounds: on the human labels, and then also on its own."""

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

    def checkpoint(self, work: Path) -> Path:
        return work / f"teacher-{self.number}.pt"


FIRST = Round(1, ((112, 2000), (140, 1000), (168, 1000)), rate=2e-4)
SECOND = Round(2, ((196, 3000),), rate=1.2e-4)
ROUNDS = {"1": FIRST, "2": SECOND}


def last_round(work: Path) -> Round:
    """The second is optional."""
    return SECOND if SECOND.checkpoint(work).exists() else FIRST
