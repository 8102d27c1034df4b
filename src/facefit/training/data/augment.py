"""Random copies of crops: other shapes, light, sharpness and things in front.

Lengths are in sizes of the shape. A deviation is that at an amount of 1.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from facefit._native.sampling import LARGEST_STEP
from facefit._native.simd import padded
from facefit.geometry import (
    apply_transforms,
    box_centres,
    box_sizes,
    invert_transforms,
    rotations,
    shape_sizes,
    square_boxes,
    tight_boxes,
)
from facefit.schemes import Scheme
from facefit.training.data.crops import TrainingCrops, reaches
from facefit.training.data.render import BUMPS, EFFECTS, LIGHT, PATCHES, SHIFT_Y, Copies, Patches, render

# Framing
_COPY_SHARE = 7 / 8  # of a crop's side
_FILLING = (0.46, 0.6)  # the share of a copy that the object spans
_STRETCH_DEVIATION = 0.04
_JITTER = 2.0  # pixels
_COARSEST_LEVEL = 2
_COARSEST_OBJECT = 28  # pixels that a coarse copy leaves the object at least

# Light
_GAIN_DEVIATION = 0.6  # of its logarithm
_TONE_DEVIATION = 0.5
_MEAN_GRAIN = 2.0  # grey levels
_GRAINY_SHARE = 0.5
_NOISE_STARTS = 1 << 16

# Bumps: the first imitates a turn of the head, and the last two narrow or widen a face's eyes.
_BUMP_WIDTHS = (0.07, 0.35)
_BUMP_SHIFT = 0.09  # the deviation, in widths of the bump
_BUMP_LIGHT = 0.2
_MOST_BUMP_STRENGTH = 1.3  # each copy draws its own from 0, so that many keep nearly their shape
_TURN_WIDTH = 0.3
_TURN_STRENGTH = 1.6
_EYE_WIDTHS = (0.09, 0.035)
_EYE_SQUEEZE = (-0.3, 1.4)
_SQUEEZED_SHARE = 0.2
_LEAST_EXPONENT = -20  # smaller tails would be denormal, and slow

# Patches: the first is an occluder, and the second is a shadow or the occluder's second part.
_PATCH_SCATTER = 0.12
_SECOND_PART_SHARE = 0.35
_SHADOW_SHARE = 0.25
# The least and the most, along both axes; a shadow has twice these.
_PATCH_RADII = ((0.04, 0.15), (0.28, 0.5))
_TILTED_SHARE = 0.8
_SQUARE_SHARE = 0.4
_TEXTURE_ZOOMS = (0.25, 1.1)
_TEXTURE_PLACES = (0.15, 0.85)  # in sides of its crop
_TEXTURE_GAINS = (0.6, 1.1)
_PLAIN_SHARE = 0.15
_PLAIN_GREYS = (-60, 255)  # so that a fifth are black
_OCCLUDER_EDGES = (3, 15)
_SHADOW_EDGES = (2, 10)
_SHADOW_GAINS = (0.35, 0.8)
_HIDING_OPACITY = 0.6

# The picture's edge: how far outside the points' box each side lies, in sizes of the shape.
_TIGHT_SHARE = 0.6  # of the cut copies. The others lose much of one side, as at the edge of a video
_TIGHT_MARGINS = (-0.08, 0.15)
_DEEP_MARGINS = (-0.35, 0.0)


@dataclass(frozen=True)
class Augmentation:
    """How much to change. With every amount at 0, a copy is its source, or its mirror image."""

    warp: float = 0.0
    light: float = 0.0
    roll: float = 0.0  # standard deviation, in radians
    occluded: float = 0.0  # the share of copies with something in front
    coarse: float = 0.0  # the share that is drawn from a half or a quarter of the resolution
    shrink: int = 1  # coarse stages need only small copies
    cut: float = 0.0  # the share whose picture ends at the object, or inside it


def copy_crops(
    crops: TrainingCrops, rows: np.ndarray, scheme: Scheme, amounts: Augmentation, random: np.random.Generator
) -> TrainingCrops:
    """One copy of each of `rows`. Occluders are cut from the other crops."""
    count = len(rows)
    side = padded(int(crops.side * _COPY_SHARE) // amounts.shrink)
    source = crops[rows]
    is_mirrored = random.random(count) < (0.5 if scheme.mirror else 0)
    order = np.where(is_mirrored[:, None], scheme.mirror or 0, np.arange(len(scheme)))

    reach = reaches(source.points, source.boxes)
    scales = reach / (side * random.uniform(*_FILLING, count))
    stretch = np.exp(random.normal(0, _STRETCH_DEVIATION * amounts.warp, count))
    axes = np.stack([np.where(is_mirrored, -stretch, stretch), 1 / stretch], axis=1) * scales[:, None]
    linear = axes[:, :, None] * rotations(random.normal(0, amounts.roll, count))
    centres = crops.side / 2 + random.uniform(-_JITTER, _JITTER, (count, 2))
    matrices = _about(linear, np.full((count, 2), side / 2), centres)
    forward = invert_transforms(matrices)
    points = apply_transforms(forward, np.take_along_axis(source.points, order[..., None], 1)).astype(
        np.float32
    )
    box_middles = apply_transforms(forward, box_centres(source.boxes)[:, None])[:, 0]
    boxes = square_boxes(box_middles, box_sizes(source.boxes) / scales)

    gains = np.exp(-np.abs(random.normal(0, _GAIN_DEVIATION * amounts.light, count)))
    grains = random.exponential(_MEAN_GRAIN * amounts.light, count) * (random.random(count) < _GRAINY_SHARE)
    profiles, effects = _bumps(points, side, scheme, amounts, random)
    copies = Copies(
        side=side,
        sources=rows,
        levels=_levels(reach, scales, amounts, random),
        matrices=matrices,
        profiles=profiles,
        effects=effects,
        gains=gains,
        tones=random.normal(0, _TONE_DEVIATION * amounts.light, count).clip(-1, 1),
        grains=grains * gains,
        noise=_noise(side),
        noise_starts=random.integers(_NOISE_STARTS, size=count),
    )
    patches = _patches(points, crops, amounts, random)
    images = render(crops.pictures, copies, patches, points)
    hidden = np.where(_covered(patches, points), 1, np.take_along_axis(source.hidden, order, 1))
    for row in np.flatnonzero(random.random(count) < amounts.cut) if amounts.cut else ():
        hidden[row, _cut_off(images[row], points[row], random)] = 1
    weights = np.take_along_axis(source.weights, order, 1)
    return TrainingCrops(images, points, weights, boxes, hidden, source.is_object)


def _cut_off(image: np.ndarray, points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Repeat a new edge outward, as a fit sees what lies beyond a picture. Returns which points lie there."""
    if random.random() < _TIGHT_SHARE:
        margins = random.uniform(*_TIGHT_MARGINS, 4)
    else:
        margins = np.where(np.arange(4) == random.integers(4), random.uniform(*_DEEP_MARGINS), np.inf)
    box = tight_boxes(points) + margins * [-1, -1, 1, 1] * shape_sizes(points)
    first, last = box.clip(0, len(image) - 1).astype(int).reshape(2, 2)
    columns, rows = np.arange(len(image)).clip(first[:, None], last[:, None])
    image[:] = image[rows][:, columns]
    return ((points < first) | (points > last)).any(axis=1)


def _about(linear: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Affine maps with these linear parts that take `source` to `target`."""
    return np.concatenate([linear, target[..., None] - linear @ source[..., None]], axis=-1)


def _log_uniform(bounds: ArrayLike, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    low, high = np.log(bounds)
    return np.exp(random.uniform(low, high, shape))


@cache
def _noise(side: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(_NOISE_STARTS + side * side, np.float32)


def _levels(
    reach: np.ndarray, scales: np.ndarray, amounts: Augmentation, random: np.random.Generator
) -> np.ndarray:
    """Which level of its source's pyramid each copy is drawn from."""
    coarsest = np.log2(np.maximum(reach / _COARSEST_OBJECT, 1)).astype(int)
    drawn = np.minimum(random.integers(1, _COARSEST_LEVEL + 1, len(reach)), coarsest)
    is_shrunk = (scales >= LARGEST_STEP) & (amounts.shrink > 1)
    return np.maximum(drawn * (random.random(len(reach)) < amounts.coarse), is_shrunk)


def _bumps(
    points: np.ndarray, side: int, scheme: Scheme, amounts: Augmentation, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The profiles and effects of Gaussian bumps."""
    count = len(points)
    sizes = shape_sizes(points)[:, None]
    centres = np.take_along_axis(points, random.integers(len(scheme), size=(count, BUMPS, 1)), 1)
    widths = _log_uniform(_BUMP_WIDTHS, (count, BUMPS), random) * sizes
    centres[:, 0] = points.mean(axis=1)
    widths[:, :1] = _TURN_WIDTH * sizes
    effects = np.zeros((count, BUMPS, EFFECTS))
    effects[..., :LIGHT] = random.normal(0, _BUMP_SHIFT * amounts.warp, (count, BUMPS, 2)) * widths[..., None]
    effects[:, 0] *= _TURN_STRENGTH
    effects[:, 1:] *= random.uniform(0, _MOST_BUMP_STRENGTH, (count, 1, 1))
    effects[..., LIGHT] = random.normal(0, _BUMP_LIGHT * amounts.light, (count, BUMPS))

    eye_bumps = slice(BUMPS - 2, BUMPS)
    effects[:, eye_bumps] = 0
    widths = np.repeat(widths[..., None], 2, axis=-1)
    eyes = [scheme.parts.get(f"image_{name}_eye") for name in ("left", "right")]
    squeeze = random.uniform(*_EYE_SQUEEZE, count) * (random.random(count) < _SQUEEZED_SHARE * amounts.warp)
    for bump, eye in enumerate(filter(None, eyes), eye_bumps.start):
        centres[:, bump] = points[:, eye].mean(axis=1)
        widths[:, bump] = sizes * _EYE_WIDTHS
        effects[:, bump, SHIFT_Y] = squeeze * widths[:, bump, 1]

    along = (np.arange(side, dtype="f") - centres[..., None]) / widths[..., None].astype("f")
    profiles = np.exp(np.maximum(-0.5 * along * along, _LEAST_EXPONENT))
    profiles[:, eye_bumps, 1] *= along[:, eye_bumps, 1]  # the lids move in opposite directions
    return profiles, effects


def _patches(
    points: np.ndarray, crops: TrainingCrops, amounts: Augmentation, random: np.random.Generator
) -> Patches:
    shape = (len(points), PATCHES)
    sizes = shape_sizes(points)[:, None, None]
    centres = np.take_along_axis(points, random.integers(points.shape[1], size=(*shape, 1)), 1)
    centres = centres + random.normal(0, _PATCH_SCATTER, (*shape, 2)) * sizes
    is_occluded = random.random(len(points)) < amounts.occluded
    covers = is_occluded[:, None] & (random.random(shape) < [1, _SECOND_PART_SHARE])
    shades = ~covers & (random.random(shape) < [0, _SHADOW_SHARE * amounts.light])
    radii = _log_uniform(_PATCH_RADII, (*shape, 2), random) * sizes * (1 + shades[..., None])
    tilts = rotations(random.uniform(0, np.pi, shape) * (random.random(shape) < _TILTED_SHARE))
    zooms = rotations(random.uniform(0, 2 * np.pi, shape)) * random.uniform(*_TEXTURE_ZOOMS, (*shape, 1, 1))
    is_plain = random.random(shape) < _PLAIN_SHARE
    return Patches(
        sources=random.integers(len(crops), size=shape),
        outlines=_about(tilts / radii[..., None], centres, np.zeros_like(centres)),
        matrices=_about(zooms, centres, random.uniform(*_TEXTURE_PLACES, (*shape, 2)) * crops.side),
        squareness=(random.random(shape) < _SQUARE_SHARE).astype(float),
        edges=covers * random.uniform(*_OCCLUDER_EDGES, shape)
        + shades * random.uniform(*_SHADOW_EDGES, shape),
        keep=shades * random.uniform(*_SHADOW_GAINS, shape),
        paste=(covers & ~is_plain) * random.uniform(*_TEXTURE_GAINS, shape),
        flat=(covers & is_plain) * random.uniform(*_PLAIN_GREYS, shape).clip(0),
    )


def _covered(patches: Patches, points: np.ndarray) -> np.ndarray:
    """(n, p) which points lie under an occluder."""
    squares = apply_transforms(patches.outlines, points[:, None]) ** 2
    radius = squares.max(axis=-1) + squares.min(axis=-1) * (1 - patches.squareness[..., None])
    edges = patches.edges * (patches.keep == 0)  # a shadow hides nothing
    return ((1 - radius) * edges[..., None] > _HIDING_OPACITY).any(axis=1)
