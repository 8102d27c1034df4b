"""Shapes for training to start from. Each function gives one for every copy."""

import numpy as np

from facefit.geometry import (
    box_centres,
    box_sizes,
    fit_transforms,
    placed,
    rotations,
    shape_sizes,
    square_boxes,
)
from facefit.training.data.crops import Crops


def from_boxes(
    copies: Crops,
    start: np.ndarray,
    random: np.random.Generator,
    shift: float,
    scale: float,
    roll: float = 0.0,
) -> np.ndarray:
    """The mean shape in each box, after the box is moved and scaled by up to these amounts.

    With a `roll`, two in five are also turned to lie up to that many radians from the object.
    """
    count, sizes = len(copies), box_sizes(copies.boxes)
    reach = np.sqrt(random.random((count, 1)))  # small changes are the commonest
    changes = random.uniform(-1, 1, (count, 3)) * reach
    boxes = square_boxes(
        box_centres(copies.boxes) + changes[:, :2] * shift * sizes[:, None], sizes * scale ** changes[:, 2]
    )
    onto = fit_transforms(start, copies.points)
    rolls = np.arctan2(onto[:, 1, 0], onto[:, 0, 0]) + random.uniform(-roll, roll, count)
    return placed(start, boxes, rolls * (random.random(count) < 0.4 * (roll > 0)))


def perturbed(
    shapes: np.ndarray, mean: np.ndarray, basis: np.ndarray, random: np.random.Generator, amount: float
) -> np.ndarray:
    """MIX 3.4: moves along principal deformations, then rotation, shift, anisotropic scale and noise."""
    count, centres = len(shapes), shapes.mean(axis=1, keepdims=True)
    moves = (random.normal(0, amount, (count, len(basis))) @ basis).reshape(shapes.shape)
    moves += random.normal(0, 0.06 * amount, (count, 1, 2)) + random.normal(0, 0.01 * amount, shapes.shape)
    frames = fit_transforms(mean, shapes)[..., :2].swapaxes(1, 2)
    linear = rotations(random.normal(0, 0.2 * amount, count)) * np.exp(
        random.normal(0, 0.08 * amount, (count, 1, 2))
    )
    return (shapes - centres + moves @ frames) @ linear + centres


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
    others, count = random.permutation(len(shapes)), (len(shapes), 1, 1)
    carry = fit_transforms(truth[others], truth)[..., :2].swapaxes(1, 2) * random.uniform(1, most, count)
    return np.where(random.random(count) < share, truth + (shapes - truth)[others] @ carry, shapes)


def astray(copies: Crops, start: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Starts of which about half will fail: sound ones, boxes far off, and turns of any angle."""
    kinds = random.choice(4, len(copies), p=[0.45, 0.35, 0.1, 0.1])
    settings = (0.1, 1.25, 0.0), (0.75, 2.2, 0.0), (0.3, 4.0, 0.0), (0.1, 1.25, np.pi)
    options = [from_boxes(copies, start, random, *amounts) for amounts in settings]
    return np.stack(options)[kinds, np.arange(len(copies))]
