"""Making a video's pictures alike: 8 bits deep, opaque, with square pixels, and all of one size."""

from functools import lru_cache
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from facefit.images.alpha import has_even_alpha
from facefit.images.depth import bit_depth, top_bits
from facefit.images.dtypes import check_size, eight_bit
from facefit.images.orientation import Orientation

SAME_SHAPE = 0.01  # proportions that differ by this share differ only by rounding, as 854×480 and 1280×720


class _Samples(NamedTuple):
    """What a pixel format holds."""

    is_16_bit: bool
    has_alpha: bool
    is_grey: bool
    is_rgb: bool


class FrameConverter:
    """Converts one video's pictures, in order. The first sets the size and the orientation of them all."""

    def __init__(self) -> None:
        self.orientation = Orientation()
        self._size: tuple[int, int] | None = None
        self._depth = 8  # never falls, so that a dark moment does not flash
        self._may_be_padded = True
        self._unpacker = VideoReformatter()
        self._scaler = VideoReformatter()

    def convert(self, picture: av.VideoFrame, pixel_aspect: float) -> av.VideoFrame:
        """The picture, not yet turned upright; an ordinary one as it is. `pixel_aspect` is width over height."""
        width = max(round(picture.width * pixel_aspect), 1)
        if self._size is None:
            check_size(width, picture.height)
            self._size = (width, picture.height)
            self.orientation = _orientation(picture)
        picture = self._as_bytes(picture)
        if self._size == (picture.width, picture.height) and width == picture.width:
            return picture
        return self._fit(picture, np.array([width, picture.height]), np.array(self._size))

    def _as_bytes(self, picture: av.VideoFrame) -> av.VideoFrame:
        """By the rules for still pictures. A depth of 10, 12 or 14 bits that the format states is trusted."""
        samples = _describe(picture.format.name)
        if not (samples.is_16_bit or samples.has_alpha):
            return picture
        if not (samples.is_rgb or samples.is_grey or samples.has_alpha):
            return self._yuv_as_bytes(picture)
        if samples.has_alpha:
            pixels = self._unpack(picture, "rgba64le" if samples.is_16_bit else "rgba")
            self._may_be_padded = self._may_be_padded and has_even_alpha(pixels, 0)
        else:
            pixels = self._unpack(picture, "gray16le" if samples.is_grey else "rgb48le")
        if samples.is_16_bit:
            self._depth = bit_depth(pixels[..., :3] if samples.has_alpha else pixels, self._depth)
        pixels = eight_bit(pixels, depth=self._depth, may_be_padded=self._may_be_padded)
        return av.VideoFrame.from_ndarray(pixels, "gray" if pixels.ndim == 2 else "rgb24")

    def _yuv_as_bytes(self, picture: av.VideoFrame) -> av.VideoFrame:
        luma, *chroma = np.moveaxis(self._unpack(picture, "yuv444p16le"), -1, 0)
        self._depth = bit_depth(luma, self._depth)
        # Chroma lies about the middle of its range, so it shows its own depth even in the dark.
        planes = [top_bits(luma, self._depth), *(top_bits(plane, bit_depth(plane)) for plane in chroma)]
        result = av.VideoFrame.from_ndarray(np.stack(planes), "yuv444p")
        result.colorspace = picture.colorspace
        result.color_range = picture.color_range
        return result

    def _unpack(self, picture: av.VideoFrame, pixel_format: str) -> np.ndarray:
        return self._unpacker.reformat(picture, format=pixel_format).to_ndarray()

    def _fit(self, picture: av.VideoFrame, shown: np.ndarray, size: np.ndarray) -> av.VideoFrame:
        """Scale a picture with the proportions `shown` to fit `size`, centred between any black bars."""
        fitted = np.maximum(np.rint(shown * min(size / shown)), 1).astype(int)
        width, height = size.tolist()
        if np.allclose(fitted, size, rtol=SAME_SHAPE):
            pixel_format = "rgb24" if picture.format.is_rgb else None
            return self._scaler.reformat(picture, width, height, pixel_format)
        scaled = self._scaler.reformat(picture, int(fitted[0]), int(fitted[1]), "rgb24").to_ndarray()
        left, top = (size - fitted) // 2
        canvas = np.zeros((height, width, 3), np.uint8)
        canvas[top : top + fitted[1], left : left + fitted[0]] = scaled
        return av.VideoFrame.from_ndarray(canvas, "rgb24")


@lru_cache
def _describe(name: str) -> _Samples:
    layout = av.VideoFormat(name)
    bits = layout.bits_per_pixel if layout.is_bayer else layout.components[0].bits
    return _Samples(
        is_16_bit=bits == 16 and "f16" not in name,
        has_alpha=layout.has_palette or any(component.is_alpha for component in layout.components),
        is_grey=len(layout.components) == 1,
        is_rgb=layout.is_rgb,
    )


def _orientation(picture: av.VideoFrame) -> Orientation:
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    # FFmpeg's (3, 3) matrix acts on row vectors.
    return Orientation.from_linear(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].T)
