"""A folder of pictures as a video. Needs the `video` extra."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np

from facefit.errors import require
from facefit.images import read_image
from facefit.images.orientation import Orientation
from facefit.video.connection import DEFAULT_RATE
from facefit.video.frame import Frame
from facefit.video.sources import frames_in


class FrameFolder:
    """As a `Video`. Its frames are the folder's pictures, in the order of the numbers in their names."""

    is_live = False
    start = 0.0

    def __init__(self, folder: Path, rate: float | None = None) -> None:
        self.name = str(folder)
        self._pictures = frames_in(folder)
        require(self._pictures, f"{folder}: holds no pictures to take as frames")
        self.rate = Fraction(rate or DEFAULT_RATE).limit_denominator(1001)
        self.time_base = 1 / self.rate
        self.duration: float | None = float(len(self._pictures) * self.time_base)
        self.audio: list[av.AudioStream] = []
        self.sound: deque[av.Packet] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __iter__(self) -> Iterator[Frame]:
        step = float(self.time_base)
        size = None
        for number, path in enumerate(self._pictures):
            pixels = np.ascontiguousarray(read_image(path))
            size = size or pixels.shape[:2]
            require(pixels.shape[:2] == size, f"{path}: is not of the size of the frames before it")
            decoded = av.VideoFrame.from_ndarray(pixels, "gray" if pixels.ndim == 2 else "rgb24")
            yield Frame(number, number * step, step, decoded, Orientation())
