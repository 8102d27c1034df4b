"""How a result field is described. The fields themselves are declared on `Faces`."""

from dataclasses import dataclass
from enum import Enum, auto


class Unit(Enum):
    """What a field's numbers are, which says how they follow a resized picture and how they are smoothed."""

    POSITION = auto()  # x and y in pixels
    LENGTH = auto()  # pixels
    SOLID = auto()  # x and y in pixels, and then a depth or a radius
    MILLIMETRES = auto()
    ANGLE = auto()  # degrees
    PROBABILITY = auto()
    COEFFICIENT = auto()  # from 0 to 1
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
        items: the labels along its second axis, if that runs over something else than the points.
        prefix: of its columns' names.
    """

    key: str
    unit: Unit
    decimals: int
    rank: int
    per_point: bool = False
    components: tuple[str, ...] = ()
    keyed: bool = False
    items: tuple[str, ...] = ()
    prefix: str = ""

    def shape(self, n_points: int) -> tuple[int, ...]:
        """The shape of one face's values."""
        n_items = n_points if self.per_point else len(self.items)
        components = (len(self.components),) if self.components else ()
        return (n_items, *components) if n_items else components

    def columns(self, point_labels: tuple[str, ...]) -> list[str]:
        """A name for each of one face's values, in their order in memory."""
        names = [self.prefix + name for name in self.components or (self.key,)]
        labels = point_labels if self.per_point else self.items
        return [f"{name}_{label}" for label in labels for name in names] if labels else names
