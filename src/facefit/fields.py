"""How a result field is described. The fields themselves are declared on `Faces`."""

from dataclasses import dataclass
from enum import Enum, auto


class Unit(Enum):
    """What a field's numbers are, which says how they follow a resized picture and how they are smoothed."""

    POSITION = auto()  # x and y in pixels
    LENGTH = auto()  # pixels
    ANGLE = auto()  # degrees
    PROBABILITY = auto()
    INDEX = auto()


@dataclass(frozen=True)
class Field:
    """One array of a result, with a row for each face.

    Attributes:
        key: its name in result files.
        decimals: how many are written.
        rank: its place in a written row.
        per_point: whether its second axis runs over the scheme's points.
        components: the names along its last axis, if it has more than one number a face or point.
        keyed: whether JSON names the components, or lists them.
    """

    key: str
    unit: Unit
    decimals: int
    rank: int
    per_point: bool = False
    components: tuple[str, ...] = ()
    keyed: bool = False

    def shape(self, n_points: int) -> tuple[int, ...]:
        """The shape of one face's values."""
        points = (n_points,) if self.per_point else ()
        components = (len(self.components),) if self.components else ()
        return points + components

    def columns(self, point_labels: tuple[str, ...]) -> list[str]:
        """A name for each of one face's values, in their order in memory."""
        names = self.components or (self.key,)
        if self.per_point:
            return [f"{name}_{label}" for label in point_labels for name in names]
        return list(names)
