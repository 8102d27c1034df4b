"""The eight ways in which a stored picture is turned or mirrored to show it upright."""

from typing import NamedTuple

import numpy as np


class Orientation(NamedTuple):
    """What makes a stored picture upright: a transposition, and then a step of 1 or -1 along x and y."""

    is_transposed: bool = False
    across: int = 1
    down: int = 1

    @classmethod
    def from_exif(cls, tag: object) -> "Orientation":
        """From an EXIF orientation, 1 to 8. Any other value counts as upright."""
        return _BY_EXIF_TAG.get(tag, cls())

    @classmethod
    def from_linear(cls, linear: np.ndarray) -> "Orientation":
        """The nearest to a (2, 2) map from stored to upright (x, y), whatever its scale."""
        is_transposed = abs(int(linear[1, 0])) > abs(int(linear[0, 0]))
        steps = np.diagonal(linear[:, ::-1] if is_transposed else linear)
        return cls(is_transposed, *(-1 if step < 0 else 1 for step in steps))

    def apply(self, picture: np.ndarray) -> np.ndarray:
        """An upright view of a stored picture, (h, w) or (h, w, channels)."""
        return (picture.swapaxes(0, 1) if self.is_transposed else picture)[:: self.down, :: self.across]

    def turn_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The upright width and height from the stored ones, or the reverse."""
        return size[::-1] if self.is_transposed else size

    def transform(self, upright_size: tuple[int, int]) -> np.ndarray:
        """The (2, 3) map from stored pixels to those of the upright picture."""
        steps = np.array([self.across, self.down], float)
        linear = np.diag(steps)[:, ::-1] if self.is_transposed else np.diag(steps)
        return np.column_stack([linear, (steps < 0) * np.subtract(upright_size, 1)])


_BY_EXIF_TAG: dict[object, Orientation] = {
    2: Orientation(False, -1, 1),
    3: Orientation(False, -1, -1),
    4: Orientation(False, 1, -1),
    5: Orientation(True, 1, 1),
    6: Orientation(True, -1, 1),
    7: Orientation(True, -1, -1),
    8: Orientation(True, 1, -1),
}
