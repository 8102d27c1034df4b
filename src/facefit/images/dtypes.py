"""The rules by which any array of pixels becomes 8-bit grey or RGB."""

import numpy as np

from facefit.errors import FacefitError
from facefit.images.alpha import has_even_alpha, over_white
from facefit.images.depth import bit_depth, top_bits

MAX_SIDE = 65_535
MAX_PIXELS = 300_000_000

# Resampling rings past black and white by up to this share of the range.
_OVERSHOOT = 0.2
# Floats whose brightest value lies between white in 0..1 and this could be on either scale, or on neither.
_DIMMEST_255 = 16


def check_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= MAX_PIXELS):
        raise FacefitError(
            f"an image may have 1 to {MAX_SIDE:,} pixels a side and {MAX_PIXELS // 10**6} megapixels in all, "
            f"not {width}×{height}"
        )


def eight_bit(
    array: np.ndarray, bgr: bool = False, *, depth: int | None = None, may_be_padded: bool = True
) -> np.ndarray:
    """Any array of pixels as 8-bit grey or RGB, laid over white where it is transparent.

    Args:
        array: (h, w), or (h, w, channels): grey, grey and alpha, RGB, or RGB and alpha.
        bgr: whether the colours are in OpenCV's order.
        depth: how many bits of its integers the picture uses; by default its `bit_depth`.
        may_be_padded: whether an alpha channel that is zero throughout is mere padding.

    Returns:
        uint8 (h, w) or (h, w, 3); a view if the array is uint8 and has no transparency.

    Raises:
        FacefitError: if the array is no picture, is too large, or has values on no known scale.
    """
    shape = array.shape
    if not (len(shape) == 2 or (len(shape) == 3 and 0 < shape[2] <= 4)):
        raise FacefitError(
            f"an image must have shape (height, width) or (height, width, 1 to 4 channels), not {shape}"
        )
    check_size(shape[1], shape[0])
    if len(shape) == 2:
        return _as_bytes(array, depth)
    if shape[2] % 2:
        colours = _as_bytes(array, depth)
    else:
        if array.dtype != np.uint8:  # alpha may be on a scale of its own, such as 16 bits beside 12
            array = np.dstack([_as_bytes(array[..., :-1], depth), _as_bytes(array[..., -1])])
        colours = array[..., :-1] if may_be_padded and has_even_alpha(array, 0) else over_white(array)
    if shape[2] < 3:
        return colours[..., 0]
    return colours[..., ::-1] if bgr else colours


def _as_bytes(array: np.ndarray, depth: int | None = None) -> np.ndarray:
    if array.dtype.char == "B":
        return array
    if array.dtype.kind == "b":
        return array * np.uint8(255)
    if array.dtype.kind == "i" and (low := array.min()) < 0:
        raise FacefitError(f"an image cannot have negative values, and this one goes down to {low}")
    if array.dtype.kind in "iu":
        return top_bits(array, depth or bit_depth(array))
    if array.dtype.kind == "f":
        return _from_floats(array)
    raise FacefitError(f"an image must hold integers or floats, not {array.dtype}")


def _from_floats(array: np.ndarray) -> np.ndarray:
    low, high = float(array.min()), float(array.max())
    white = 255 if high >= _DIMMEST_255 else 1
    if not (low >= -_OVERSHOOT * white and high <= (1 + _OVERSHOOT) * white):
        raise FacefitError(
            f"a float image must run from 0 to 1 or from 0 to 255, and this one runs from {low:.4g} to "
            f"{high:.4g}; convert it to uint8"
        )
    scaled = np.multiply(array, 255 / white, dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
