"""Random copies of crops: other shapes, light, sharpness and things in front."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from facefit._native.sampling import ROW_FLOATS, padded
from facefit.geometry import (
    apply_transforms,
    box_centres,
    box_sizes,
    invert_transforms,
    rotations,
    shape_sizes,
    square_boxes,
)
from facefit.schemes import Scheme
from facefit.training.data.crops import Crops, reaches
from facefit.training.data.render import BUMPS, COPY, PATCH, PATCHES, render

_NOISE_STARTS = 1 << 16


@dataclass(frozen=True)
class Augmentation:
    """How much to change. With every amount at 0, a copy is its source, or its mirror image."""

    warp: float = 0.0
    light: float = 0.0
    roll: float = 0.0  # standard deviation, in radians
    occluded: float = 0.0  # the share of copies with something in front
    coarse: float = 0.0  # the share that is drawn from a half to a quarter of the resolution
    shrink: int = 1  # coarse stages need only small copies


def copy_crops(
    crops: Crops, rows: np.ndarray, scheme: Scheme, amounts: Augmentation, random: np.random.Generator
) -> Crops:
    """One copy of each of `rows`. Occluders are cut from the other crops."""
    count, side, source = len(rows), padded(crops.side * 7 // 8 // amounts.shrink), crops[rows]
    flipped = random.random(count) < 0.5 * bool(scheme.mirror)
    order = np.where(flipped[:, None], scheme.mirror or 0, np.arange(len(scheme)))
    reach = reaches(source.points, source.boxes)
    scales = reach / (side * random.uniform(0.46, 0.6, count))
    stretch = np.exp(random.normal(0, 0.04 * amounts.warp, count))
    axes = np.stack([np.where(flipped, -stretch, stretch), 1 / stretch], axis=1) * scales[:, None]
    linear = axes[:, :, None] * rotations(random.normal(0, amounts.roll, count))
    centres = crops.side / 2 + random.uniform(-2, 2, (count, 2))
    matrices = _about(linear, np.full((count, 2), side / 2), centres)
    forward = invert_transforms(matrices)
    points = apply_transforms(forward, np.take_along_axis(source.points, order[..., None], 1)).astype(
        np.float32
    )
    boxes = square_boxes(
        apply_transforms(forward, box_centres(source.boxes)[:, None])[:, 0], box_sizes(source.boxes) / scales
    )

    copies = np.zeros(count, COPY)
    copies["source"], copies["matrix"] = rows, matrices.reshape(count, 6)
    coarsest = np.clip(reach / 28, 1, 4).astype(int)
    copies["coarseness"] = np.where(
        random.random(count) < amounts.coarse, random.integers(2, 5, count).clip(1, coarsest), 1
    )
    copies["coarseness"] = np.maximum(copies["coarseness"], np.minimum(scales + 0.3, amounts.shrink))
    copies["gain"] = np.exp(-np.abs(random.normal(0, 0.6 * amounts.light, count)))
    copies["tone"] = random.normal(0, 0.5 * amounts.light, count).clip(-1, 1)
    copies["noise"] = (
        random.exponential(2.0 * amounts.light, count) * (random.random(count) < 0.5) * copies["gain"]
    )
    copies["noise_start"] = random.integers(_NOISE_STARTS, size=count)
    profiles, copies["effects"] = _bumps(points, side, scheme, amounts, random)
    patches = _patches(points, crops, amounts, random)

    images = np.empty((count, side, side), np.uint8)
    scratch = np.empty(ROW_FLOATS, "f"), np.empty(6 * crops.side**2, np.uint8), np.empty(side**2, "f")
    render(crops.pixels, copies, patches, profiles, _noise(side), scratch, points, images.reshape(count, -1))
    hidden = np.where(_covered(patches, points), 1, np.take_along_axis(source.hidden, order, 1))
    return Crops(images, points, np.take_along_axis(source.weights, order, 1), boxes, hidden, source.genuine)


def _about(linear: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Affine maps with these linear parts that take `source` to `target`."""
    return np.concatenate([linear, target[..., None] - linear @ source[..., None]], axis=-1)


@cache
def _noise(side: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(_NOISE_STARTS + side * side, np.float32)


def _bumps(
    points: np.ndarray, side: int, scheme: Scheme, amounts: Augmentation, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian bumps: the first imitates a turn of the head, the last two narrow or widen a face's eyes."""
    count, sizes = len(points), shape_sizes(points)[:, None]
    centres = np.take_along_axis(points, random.integers(len(scheme), size=(count, BUMPS, 1)), 1)
    widths = np.exp(random.uniform(np.log(0.07), np.log(0.35), (count, BUMPS))) * sizes
    centres[:, 0], widths[:, :1] = points.mean(axis=1), 0.3 * sizes
    effects = np.zeros((count, BUMPS, 3))
    effects[..., :2] = random.normal(0, 0.09 * amounts.warp, (count, BUMPS, 2)) * widths[..., None]
    effects[:, 0] *= 1.6
    effects[:, 1:] *= random.uniform(0, 1.3, (count, 1, 1))  # many copies keep nearly their own shape
    effects[..., 2] = random.normal(0, 0.2 * amounts.light, (count, BUMPS))
    effects[:, -2:] = 0
    widths = np.repeat(widths[..., None], 2, axis=-1)
    eyes = [scheme.parts.get(f"image_{name}_eye") for name in ("left", "right")]
    squeeze = random.uniform(-0.3, 1.4, count) * (random.random(count) < 0.2 * amounts.warp)
    for bump, eye in enumerate(filter(None, eyes), BUMPS - 2):
        centres[:, bump], widths[:, bump] = points[:, eye].mean(axis=1), sizes * [0.09, 0.035]
        effects[:, bump, 1] = squeeze * widths[:, bump, 1]
    along = (np.arange(side, dtype="f") - centres[..., None]) / widths[..., None].astype("f")
    profiles = np.exp(np.maximum(-0.5 * along * along, -20))
    profiles[:, -2:, 1] *= along[:, -2:, 1]
    return profiles.reshape(count, -1), effects


def _patches(
    points: np.ndarray, crops: Crops, amounts: Augmentation, random: np.random.Generator
) -> np.ndarray:
    """The first patch is an occluder; the second is a shadow, or the occluder's second part."""
    shape, sizes = (len(points), PATCHES), shape_sizes(points)[:, None, None]
    patches = np.zeros(shape, PATCH)
    centres = np.take_along_axis(points, random.integers(points.shape[1], size=(*shape, 1)), 1)
    centres = centres + random.normal(0, 0.12, (*shape, 2)) * sizes
    covers = (random.random(shape[0]) < amounts.occluded)[:, None] & (random.random(shape) < [1, 0.35])
    shades = ~covers & (random.random(shape) < [0, 0.25 * amounts.light])
    radii = np.exp(random.uniform(np.log([0.04, 0.15]), np.log([0.28, 0.5]), (*shape, 2))) * sizes
    turns = rotations(random.uniform(0, np.pi, shape) * (random.random(shape) < 0.8))
    outline = turns / (radii * (1 + shades[..., None]))[..., None]
    patches["outline"] = _about(outline, centres, np.zeros_like(centres)).reshape(*shape, 6)
    zooms = rotations(random.uniform(0, 2 * np.pi, shape)) * random.uniform(0.25, 1.1, (*shape, 1, 1))
    patches["matrix"] = _about(zooms, centres, random.uniform(0.15, 0.85, (*shape, 2)) * crops.side).reshape(
        *shape, 6
    )
    patches["source"] = random.integers(len(crops), size=shape)
    patches["squareness"] = random.random(shape) < 0.4
    patches["edge"] = covers * random.uniform(3, 15, shape) + shades * random.uniform(2, 10, shape)
    plain = random.random(shape) < 0.15
    patches["keep"] = shades * random.uniform(0.35, 0.8, shape)
    patches["paste"] = covers * ~plain * random.uniform(0.6, 1.1, shape)
    patches["flat"] = covers * plain * random.uniform(-60, 255, shape).clip(0)
    return patches


def _covered(patches: np.ndarray, points: np.ndarray) -> np.ndarray:
    squares = apply_transforms(patches["outline"].reshape(*patches.shape, 2, 3), points[:, None]) ** 2
    across, down = squares[..., 0], squares[..., 1]
    radius = np.maximum(across, down) + np.minimum(across, down) * (1 - patches["squareness"][..., None])
    return ((1 - radius) * (patches["edge"] * (patches["keep"] == 0))[..., None] > 0.6).any(axis=1)
