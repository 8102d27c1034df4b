"""The named outputs of a fit, and where each lies in the row of floats that the kernel fills."""

import math

import numpy as np

from facefit.errors import require

# Every fit has these two.
POINTS = "points"
VIEW = "view"  # the one that HPR took last
# Outputs that the loop itself knows. Any other name is passed through.
SCORE = "score"  # the logit of the confidence; -inf for a fit that was lost
CONFIDENCE = "confidence"
OCCLUSION = "occlusion"  # becomes 1 outside the picture
ERROR = "error"  # passed through: each point's expected distance from the truth

Shapes = dict[str, tuple[int, ...]]  # of one object's outputs, by name


class Layout:
    """Gives each output a place. Parts that declare the same name share it, and the last to run decides."""

    def __init__(self) -> None:
        self.shapes: Shapes = {}
        self.starts: dict[str, int] = {}
        self.width = 0
        self._views: list[tuple[str, int | slice, tuple[int, ...] | None]] = []

    def place(self, shapes: Shapes) -> dict[str, int]:
        """Where each of these outputs starts."""
        for name, shape in shapes.items():
            if name not in self.shapes:
                self._add(name, shape)
            require(self.shapes[name] == shape, f"the output {name!r} has two shapes")
        return {name: self.starts[name] for name in shapes}

    def split(self, results: np.ndarray) -> dict[str, np.ndarray]:
        """Views of (n, width) results, by name."""
        return {
            name: results[:, columns].reshape(shape) if shape else results[:, columns]
            for name, columns, shape in self._views
        }

    def _add(self, name: str, shape: tuple[int, ...]) -> None:
        start = self.starts[name] = self.width
        self.shapes[name] = shape
        self.width += math.prod(shape)
        columns = slice(start, self.width) if shape else start
        self._views.append((name, columns, (-1, *shape) if len(shape) > 1 else None))
