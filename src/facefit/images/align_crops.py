"""Aligned crops in the geometry that ArcFace, FFHQ and dlib expect."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from facefit.errors import FacefitError
from facefit.geometry import apply_transforms, fit_transforms, invert_transforms
from facefit.images import ImageLike, read_image
from facefit.schemes import IBUG68, Scheme

PRESET_SIZES = {"arcface": 112, "ffhq": 1024, "dlib": 150}
MAX_CROP_SIZE = 8192

_FIVE_PARTS = ("image_left_eye", "image_right_eye", "nose_bridge", "outer_lips")
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])

# InsightFace's targets in a crop of 112 pixels.
_ARCFACE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)

# dlib's mean face in the unit square, for the points that it fits: nose, eyes and upper lip.
_DLIB_POINTS = [*range(27, 55), *range(60, 65)]
# fmt: off
_DLIB = np.array([
    [0.4901, 0.2034], [0.4901, 0.3070], [0.4901, 0.4098], [0.4901, 0.5156], [0.3669, 0.5873],
    [0.4260, 0.6093], [0.4901, 0.6281], [0.5542, 0.6093], [0.6134, 0.5873], [0.1217, 0.2164],
    [0.1871, 0.1788], [0.2658, 0.1799], [0.3346, 0.2317], [0.2609, 0.2451], [0.1827, 0.2441],
    [0.6456, 0.2317], [0.7144, 0.1799], [0.7931, 0.1788], [0.8585, 0.2164], [0.7975, 0.2441],
    [0.7193, 0.2451], [0.2541, 0.7802], [0.3410, 0.7454], [0.4289, 0.7274], [0.4901, 0.7426],
    [0.5514, 0.7274], [0.6393, 0.7454], [0.7261, 0.7802], [0.2904, 0.7848], [0.4281, 0.7787],
    [0.4901, 0.7853], [0.5522, 0.7787], [0.6899, 0.7848],
])
# fmt: on


class Crops(NamedTuple):
    """Crops, (n, size, size) or (n, size, size, 3) uint8, and (n, 2, 3) maps from image pixels to theirs."""

    images: np.ndarray
    transforms: np.ndarray


def five_points(points: np.ndarray, scheme: Scheme) -> np.ndarray:
    """(n, 5, 2) eye centres, nose tip and mouth corners, the image's left before its right."""
    if not scheme.parts.keys() >= set(_FIVE_PARTS):
        raise FacefitError(f"this needs a face's eyes, nose and mouth, which {scheme!r} does not name")
    left, right, nose, lips = (points[:, scheme.part(name)] for name in _FIVE_PARTS)
    corners = lips[:, 0], lips[:, lips.shape[1] // 2]
    return np.stack([left.mean(axis=1), right.mean(axis=1), nose[:, -1], *corners], axis=1)


def crop_faces(
    image: ImageLike,
    points: np.ndarray,
    scheme: Scheme,
    preset: str = "arcface",
    *,
    size: int | None = None,
    padding: float | None = None,
) -> Crops:
    """Crop each shape, (n, p, 2). An array's channel order is kept. `padding` is dlib's, 0.25 by default."""
    size = check_preset(preset, size, padding)
    points = np.asarray(points, np.float64)
    five = five_points(points, scheme)
    if not (np.abs(five) < 1e9).all() or (np.ptp(five[:, :2], axis=1).max(axis=1) < 1e-3).any():
        raise FacefitError("cannot crop a face whose points are not finite or whose eyes coincide")
    if preset == "arcface":
        transforms = _arcface_transforms(five, size)
    elif preset == "ffhq":
        transforms = _ffhq_transforms(five, size)
    elif scheme.names == IBUG68.names and np.isfinite(points[:, _DLIB_POINTS]).all():
        transforms = _dlib_transforms(points, size, 0.25 if padding is None else padding)
    else:
        raise FacefitError("the dlib preset needs the 68 points of a face")
    pixels = read_image(image)
    images = np.empty((len(points), size, size, *pixels.shape[2:]), np.uint8)
    for crop, transform in zip(images, transforms, strict=True):
        crop[:] = warp(pixels, transform, size, extend=preset == "ffhq")
    return Crops(images, transforms)


def check_preset(preset: str, size: int | None, padding: float | None) -> int:
    """The side of the crops that these settings give."""
    if preset not in PRESET_SIZES:
        raise FacefitError(f"no preset named {preset!r}; choose from {', '.join(PRESET_SIZES)}")
    if padding is not None and not (preset == "dlib" and 0 <= padding <= 10):
        raise FacefitError("padding is for the dlib preset only, and lies between 0 and 10")
    if size is not None and not 8 <= size <= MAX_CROP_SIZE:
        raise FacefitError(f"a crop's size is 8 to {MAX_CROP_SIZE} pixels, not {size}")
    return size or PRESET_SIZES[preset]


def _arcface_transforms(five: np.ndarray, size: int) -> np.ndarray:
    wide = size % 128 == 0 and size % 112 != 0
    return fit_transforms(five, (_ARCFACE + np.array([8, 0])) * size / 128 if wide else _ARCFACE * size / 112)


def _ffhq_transforms(five: np.ndarray, size: int) -> np.ndarray:
    left, right, _, mouth_left, mouth_right = (five @ [1, 1j]).T
    eyes, across = (left + right) / 2, right - left
    down = (mouth_left + mouth_right) / 2 - eyes
    half_side = np.exp(1j * np.angle(across - 1j * down)) * np.maximum(2 * abs(across), 1.8 * abs(down))
    corners = (eyes + 0.1 * down)[:, None] + half_side[:, None] * (_CORNERS @ [1, 1j])
    return fit_transforms(np.stack([corners.real, corners.imag], axis=-1), (_CORNERS + 1) * size / 2 - 0.5)


def _dlib_transforms(points: np.ndarray, size: int, padding: float) -> np.ndarray:
    to_image = fit_transforms((_DLIB + padding) * size / (1 + 2 * padding), points[:, _DLIB_POINTS])
    # dlib's rectangles are inclusive, so its square is one pixel of the image short.
    scales = np.linalg.norm(to_image[:, :1, :2], axis=-1, keepdims=True)
    corners = apply_transforms(to_image, size / 2 + _CORNERS * np.maximum(size - 1 / scales, 1) / 2)
    return fit_transforms(corners, (_CORNERS + 1) * (size - 1) / 2)


def warp(pixels: np.ndarray, transform: np.ndarray, size: int, *, extend: bool = False) -> Image.Image:
    """A square crop under a similarity, low-pass filtered where it shrinks. Only its region is touched.

    Beyond the picture it is black or, with `extend`, the picture's reflection, blurring and fading away.
    """
    inverse, shrink = invert_transforms(transform), min(float(np.hypot(*transform[0, :2])), 1)
    corners = apply_transforms(inverse, (_CORNERS + 1) * size / 2 - 0.5)
    wanted = np.array([corners.min(axis=0) - 4 / shrink, corners.max(axis=0) + 4 / shrink + 1])
    low, high = np.clip(wanted, 0, pixels.shape[1::-1]).astype(int)
    if (high <= low).any():
        return Image.fromarray(np.zeros((size, size, *pixels.shape[2:]), np.uint8))
    region = Image.fromarray(pixels[low[1] : high[1], low[0] : high[0]])
    small = np.maximum(np.round((high - low) * shrink), 1).astype(int)
    region, zoom = region.resize(small.tolist(), Image.Resampling.LANCZOS), small / (high - low)
    margins = np.zeros((2, 2), int)
    if extend:
        overhang = np.array([low - wanted[0], wanted[1] - high]) * zoom
        margins = np.clip(np.ceil(overhang - 1), 0, 2 * size).astype(int)
        region = _extended(region, margins, float(np.linalg.norm(corners[1] - corners[0])) * shrink)
    # Pillow counts from the corner of the first pixel, where we count from its centre.
    shift = (inverse @ [-0.5, -0.5, 1] + 0.5 - low) * zoom + margins[0]
    matrix = np.column_stack([inverse[:, :2] * zoom[:, None], shift])
    return region.transform(
        (size, size), Image.Transform.AFFINE, matrix.ravel().tolist(), Image.Resampling.BICUBIC
    )


def _extended(region: Image.Image, margins: np.ndarray, side: float) -> Image.Image:
    """The region with (left, top) and (right, bottom) margins; `side` is the crop's, in its pixels."""
    if not margins.any():
        return region
    pixels, (columns, rows) = np.asarray(region), margins.T.tolist()
    sharp = Image.fromarray(np.pad(pixels, [rows, columns, (0, 0)][: pixels.ndim], "symmetric"))
    across, down = (
        np.concatenate([np.arange(before, 0, -1), np.zeros(length), np.arange(1, after + 1)]).astype(
            np.float32
        )
        for (before, after), length in zip((columns, rows), region.size, strict=True)
    )
    outside = np.maximum.outer(down, across) / max(0.3 * side, margins.max())
    median = np.median(pixels[::4, ::4], axis=(0, 1)).astype(int).reshape(-1).tolist()
    blurred, plain = (
        sharp.filter(ImageFilter.GaussianBlur(0.02 * side)),
        Image.new(sharp.mode, sharp.size, tuple(median)),
    )
    for layer, weight in ((blurred, 6 * outside), (plain, outside)):
        sharp.paste(layer, mask=Image.fromarray((255 * np.minimum(weight, 1)).astype(np.uint8)))
    return sharp
