"""A decoded frame, as upright arrays."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from av import VideoFrame

_HAS_LUMA_PLANE = re.compile(r"yuv[aj]?4\d\dp|nv(12|16|21|24)|gray")


class Orientation(NamedTuple):
    """What turns a stored picture upright: whether to transpose it, then the steps along rows and columns."""

    is_transposed: bool = False
    down: int = 1
    across: int = 1

    @classmethod
    def of(cls, frame: "VideoFrame") -> "Orientation":
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # x' = ax + cy, y' = bx + dy
        is_transposed = abs(b) > abs(a)
        return cls(
            is_transposed, *(-1 if entry < 0 else 1 for entry in ((b, c) if is_transposed else (d, a)))
        )

    def apply(self, picture: np.ndarray) -> np.ndarray:
        return (picture.swapaxes(0, 1) if self.is_transposed else picture)[:: self.down, :: self.across]


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture of a video.

    Attributes:
        number: counts decoded frames from 0, so it skips those that a live source dropped.
        time: the container's timestamp, in seconds.
    """

    number: int
    time: float
    decoded: "VideoFrame"
    orientation: Orientation

    def grey(self) -> np.ndarray:
        """(h, w) uint8, upright: a view of the decoder's luma plane, where it has one of 8 bits."""
        frame = self.decoded
        if not _HAS_LUMA_PLANE.fullmatch(frame.format.name) or frame.planes[0].line_size < 0:
            return self.orientation.apply(frame.to_ndarray(format="gray"))
        plane = frame.planes[0]
        rows = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)
        rows.flags.writeable = False  # the decoder predicts later frames from it
        return self.orientation.apply(rows[: frame.height, : frame.width])

    def rgb(self) -> np.ndarray:
        """(h, w, 3) uint8, upright."""
        return self.orientation.apply(self.decoded.to_ndarray(format="rgb24"))
