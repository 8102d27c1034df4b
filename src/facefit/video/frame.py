"""A decoded frame, as upright arrays."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from facefit.images.orientation import Orientation

if TYPE_CHECKING:
    from av import VideoFrame

_HAS_LUMA_PLANE = re.compile(r"yuv[aj]?4\d\dp|nv(12|16|21|24)|gray")


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture of a video: upright, with square pixels, and of the same size as the video's first.

    Attributes:
        number: counts decoded frames from 0, so it skips those that a live source dropped.
        time: the container's timestamp in seconds; for a live source without a clock, the time of arrival.
        duration: for how many seconds the source means it to be shown.

    Example:
        >>> [(frame.rgb().shape, frame.grey().shape) for frame, _ in facefit.track(video)][0]
        ((512, 512, 3), (512, 512))
    """

    number: int
    time: float
    duration: float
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
