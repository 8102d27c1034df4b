"""The rules by which any array of pixels becomes 8-bit grey or RGB."""

import numpy as np

from facefit.errors import FacefitError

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


def eight_bit(array: np.ndarray, bgr: bool = False) -> np.ndarray:
    """uint8 (h, w) or (h, w, 3), without alpha; a view if the array is uint8 already."""
    shape = array.shape
    if len(shape) == 3 and 0 < shape[2] <= 4:
        if shape[2] < 3:
            array = array[..., 0]
        elif bgr or shape[2] == 4:
            array = array[..., 2::-1] if bgr else array[..., :3]
    elif len(shape) != 2:
        raise FacefitError(
            f"an image must have shape (height, width) or (height, width, 1 to 4 channels), not {shape}"
        )
    check_size(shape[1], shape[0])
    if array.dtype.char == "B":
        return array
    if array.dtype.kind == "b":
        return array * np.uint8(255)
    if array.dtype.kind in "iu":
        return _from_integers(array)
    if array.dtype.kind == "f":
        return _from_floats(array)
    raise FacefitError(f"an image must hold integers or floats, not {array.dtype}")


def _from_integers(array: np.ndarray) -> np.ndarray:
    """The top 8 bits of the least depth (8, 10, 12...) that holds every value, as cameras store 12 in 16."""
    if array.dtype.kind == "i" and (low := array.min()) < 0:
        raise FacefitError(f"an image cannot have negative values, and this one goes down to {low}")
    depth = max(8, int(array.max()).bit_length())
    return (array >> (depth + depth % 2 - 8)).astype(np.uint8)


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
