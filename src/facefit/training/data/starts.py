"""Shapes for training to start from. Each function gives one for every copy."""

from typing import NamedTuple

import numpy as np

from facefit.geometry import (
    apply_transforms,
    box_centres,
    box_sizes,
    fit_transforms,
    fit_turns,
    placed,
    rotations,
    shape_sizes,
    square_boxes,
)
from facefit.schemes import Indices
from facefit.training.data.crops import TrainingCrops

_ROLLED_SHARE = 0.4
# Deviations of MIX's perturbations, at an amount of 1: in sizes of the shape, radians, and a logarithm.
_SHIFT = 0.06
_POINT_NOISE = 0.01
_TURN = 0.2
_STRETCH = 0.08
_PLAIN_DIFFERENCE = 0.07  # between two forms of a part, in sizes of the shape


class BoxNoise(NamedTuple):
    """The most that a box is changed."""

    shift: float  # in its sizes
    scale: float  # a factor, either way
    roll: float = 0.0  # radians from the object's own; only some boxes are turned


# Kinds of start, by their share: sound ones, boxes far off, boxes of a wrong size, and turns of any angle.
_OFTEN_FAILING = {
    BoxNoise(0.1, 1.25): 0.45,
    BoxNoise(0.75, 2.2): 0.35,
    BoxNoise(0.3, 4.0): 0.1,
    BoxNoise(0.1, 1.25, np.pi): 0.1,
}


def from_boxes(
    copies: TrainingCrops, start: np.ndarray, random: np.random.Generator, noise: BoxNoise
) -> np.ndarray:
    """The mean shape in each box, after the box is disturbed."""
    count = len(copies)
    sizes = box_sizes(copies.boxes)
    reach = np.sqrt(random.random((count, 1)))  # small changes are the commonest
    changes = random.uniform(-1, 1, (count, 3)) * reach
    centres = box_centres(copies.boxes) + changes[:, :2] * noise.shift * sizes[:, None]
    boxes = square_boxes(centres, sizes * noise.scale ** changes[:, 2])
    rolls = fit_turns(start, copies.points) + random.uniform(-noise.roll, noise.roll, count)
    is_rolled = random.random(count) < (_ROLLED_SHARE if noise.roll else 0)
    return placed(start, boxes, rolls * is_rolled)


def perturbed(
    shapes: np.ndarray, mean: np.ndarray, basis: np.ndarray, random: np.random.Generator, amount: float
) -> np.ndarray:
    """MIX 3.4: moves along principal deformations, then rotation, shift, anisotropic scale and noise."""
    count = len(shapes)
    centres = shapes.mean(axis=1, keepdims=True)
    moves = (random.normal(0, amount, (count, len(basis))) @ basis).reshape(shapes.shape)
    moves += random.normal(0, _SHIFT * amount, (count, 1, 2))
    moves += random.normal(0, _POINT_NOISE * amount, shapes.shape)
    frames = fit_transforms(mean, shapes)[..., :2].swapaxes(1, 2)
    turns = rotations(random.normal(0, _TURN * amount, count))
    stretches = np.exp(random.normal(0, _STRETCH * amount, (count, 1, 2)))
    return (shapes - centres + moves @ frames) @ (turns * stretches) + centres


def noisy(shapes: np.ndarray, random: np.random.Generator, deviation: float) -> np.ndarray:
    """Independent noise on every point, in sizes of the shape."""
    return shapes + random.normal(0, deviation, shapes.shape) * shape_sizes(shapes)[:, None, None]


def with_swapped_errors(
    shapes: np.ndarray, truth: np.ndarray, random: np.random.Generator, share: float, most: float
) -> np.ndarray:
    """Give a share of the samples another's error in place of their own, enlarged by up to `most`.

    What is left of a face's own error late in the cascade is largely its labels' noise. Another's has nothing
    to do with the picture, so only looking closely can correct it.
    """
    others = random.permutation(len(shapes))
    each = (len(shapes), 1, 1)
    carry = fit_transforms(truth[others], truth)[..., :2].swapaxes(1, 2) * random.uniform(1, most, each)
    return np.where(random.random(each) < share, truth + (shapes - truth)[others] @ carry, shapes)


def with_mean_shapes(
    shapes: np.ndarray, truth: np.ndarray, mean: np.ndarray, random: np.random.Generator, share: float
) -> np.ndarray:
    """Give a share of the samples the mean shape, at their true place, size and roll."""
    placed_means = apply_transforms(fit_transforms(mean, truth), mean)
    return np.where(random.random((len(shapes), 1, 1)) < share, placed_means, shapes)


def with_swapped_part(
    shapes: np.ndarray, part: Indices, random: np.random.Generator, share: float
) -> np.ndarray:
    """Give some shapes another's form of one part, such as a closed mouth for an open one, joined at a random point.

    Most forms are alike and teach little. So it is this share of those that differ plainly, and fewer of the rest.
    """
    if not part:
        return shapes
    count = len(shapes)
    others = shapes[random.permutation(count)]
    theirs = apply_transforms(fit_transforms(others, shapes, affine=True), others)[:, part]
    changes = theirs - shapes[:, part]
    changes -= changes[np.arange(count), random.integers(len(part), size=count), None]
    differences = np.linalg.norm(changes, axis=-1).mean(axis=1) / shape_sizes(shapes)
    is_swapped = random.random(count) < share * np.minimum(differences / _PLAIN_DIFFERENCE, 1) ** 2
    swapped = shapes.copy()
    swapped[:, part] += np.where(is_swapped[:, None, None], changes, 0)
    return swapped


def often_failing(copies: TrainingCrops, start: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Starts of which about half will fail."""
    kinds = random.choice(len(_OFTEN_FAILING), len(copies), p=list(_OFTEN_FAILING.values()))
    options = [from_boxes(copies, start, random, noise) for noise in _OFTEN_FAILING]
    return np.stack(options)[kinds, np.arange(len(copies))]
