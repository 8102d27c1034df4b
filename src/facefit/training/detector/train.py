"""Training a detector from boxes. Needs the `train` extra."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.ndimage import gaussian_filter

from facefit._native.gradients import BINS
from facefit._native.sampling import resample
from facefit.detection.detector import SMALLEST, Detector
from facefit.geometry import apply_transforms, box_centres, box_sizes, invert_transforms, rotations
from facefit.kernels.scanning import CELL, FIRST, STEP, TYPICAL, orientation_cells
from facefit.training.progress import Progress
from facefit.training.scenes import Scene
from facefit.training.solvers.adamw import descend

_LAYERS = ((3, 16), (3, 32), (3, 32), (3, 32), (3, 32), (1, 64), (1, 4))
_SIZES = (0.85 * SMALLEST, 2.3 * SMALLEST)
# Cells a side and crops a batch. The small crops teach objects that fill or overflow the picture.
_WIDE, _TIGHT = (24, 48), (10, 48)


def train_detector(
    scenes: Sequence[Scene], steps: int, *, mirror: bool, seed: int = 0, progress: Progress | None = None
) -> Detector:
    random = np.random.default_rng(seed)
    parameters, inputs = [], BINS
    for side, outputs in _LAYERS:
        weights = random.normal(0, np.sqrt(2 / (side * side * inputs)), (side, side, inputs, outputs))
        parameters.append([weights.astype(np.float32), np.zeros(outputs, np.float32)])
        inputs = outputs
    parameters[0][1] -= parameters[0][0].sum(axis=(0, 1, 2)) * 0.8  # cells average about 0.8
    parameters[-1][0] *= 0.05
    parameters[-1][1][0] = -4
    batches = (progress or Progress()).track(_batches(scenes, mirror, random), steps, "detector")
    return Detector(*zip(*descend(_loss, parameters, batches, steps, rate=3e-3, decay=0.05), strict=True))


def network(parameters: Any, cells: Any) -> Any:
    for index, (weights, bias) in enumerate(parameters):
        if len(weights) == 1:  # several times quicker on a CPU than a 1×1 convolution
            cells = cells @ weights[0, 0] + bias
        else:
            stride, layout = (1 + (index == 1),) * 2, ("NHWC", "HWIO", "NHWC")
            cells = (
                jax.lax.conv_general_dilated(cells, weights, stride, [(1, 1)] * 2, dimension_numbers=layout)
                + bias
            )
        if index < len(parameters) - 1:
            cells = jax.nn.relu(cells)
    return cells


def _loss(parameters: Any, batch: Any) -> Any:
    cells, positive, negative, target = batch
    out = network(parameters, cells)
    logit = out[..., 0]
    # A focal loss, which leaves the countless easy negatives out of the sum.
    missed = -jax.nn.log_sigmoid(logit) * jax.nn.sigmoid(-logit)
    imagined = -jax.nn.log_sigmoid(-logit) * jax.nn.sigmoid(logit)
    misplaced = (jnp.abs(out[..., 1:] - target) * jnp.array([0.3, 0.3, 1.5])).sum(axis=-1)
    return (positive * (missed + misplaced) + negative * imagined).sum() / len(cells)


def _batches(scenes: Sequence[Scene], mirror: bool, random: np.random.Generator) -> Iterator[Any]:
    objects = [
        (scene, box)
        for scene in scenes
        for box in scene.boxes[~scene.ignored & (box_sizes(scene.boxes) > 0.9 * SMALLEST)]
    ]
    # Pictures that are only partly labelled give no negatives, so their objects are drawn less often.
    odds = np.cumsum([1.0 if scene.complete else 0.6 for scene, _ in objects])
    complete = [scene for scene in scenes if scene.complete]
    noise = random.standard_normal(1 << 18, np.float32)
    while True:
        side, count = _TIGHT if random.random() < 0.2 else _WIDE
        span, crops = side * CELL + 2, []
        for _ in range(count):
            angle = random.uniform(-0.85, 0.85) if random.random() < 0.3 else random.normal(0, 0.12)
            if complete and random.random() < 0.45:
                scene = complete[random.integers(len(complete))]
                centre = random.uniform(0.1, 0.9, 2) * scene.grey.shape[::-1]
                scale = np.exp(random.uniform(-0.4, np.log(max(min(scene.grey.shape) / span, 1))))
            else:
                scene, box = objects[np.searchsorted(odds, random.uniform(0, odds[-1]))]
                size = float(box_sizes(box))
                wanted = np.exp(random.uniform(*np.log([_SIZES[0], min(_SIZES[1], 1.6 * size)])))
                if scene.complete and random.random() < 0.08:  # a part of an object is not one
                    wanted = random.uniform(65, 130)
                scale, angle = size / wanted, angle + scene.roll
                centre = box_centres(box) + random.uniform(-0.36, 0.36, 2) * span * scale
            stretch = np.exp(random.normal(0, 0.06))
            linear = (
                rotations(angle) * scale * [stretch * random.choice((1, -1 if mirror else 1)), 1 / stretch]
            )
            matrix = np.column_stack([linear, centre - linear.sum(axis=1) * span / 2])
            crops.append(
                (_cells(scene, matrix, side, noise, random), *_targets(scene, matrix, scale, side // 2))
            )
        yield tuple(np.array(column, np.float32) for column in zip(*crops, strict=True))


def _cells(
    scene: Scene, matrix: np.ndarray, side: int, noise: np.ndarray, random: np.random.Generator
) -> Any:
    frame = resample(scene.grey, matrix, side * CELL + 3, side * CELL + 2)
    if random.random() < 0.15:
        frame = gaussian_filter(frame, random.uniform(0.4, 1.0))
    frame = (frame / 255) ** np.float32(np.exp(random.normal(0, 0.3)))
    frame *= 255 * min(np.exp(random.normal(-0.1, 0.5)), 1.3)
    if random.random() < 0.3:
        start = random.integers(len(noise) - frame.size)
        frame += noise[start : start + frame.size].reshape(frame.shape) * random.uniform(0, 3)
    spare, cells = np.empty((2, (side + 2) ** 2 * BINS + 64 * side), np.float32)
    orientation_cells(frame.reshape(-1), frame.shape[1], side, side, spare, cells)
    return cells[: (side + 2) ** 2 * BINS].reshape(side + 2, side + 2, BINS)[1:-1, 1:-1]


def _targets(scene: Scene, matrix: np.ndarray, scale: float, side: int) -> tuple[np.ndarray, ...]:
    """Each output's weight as a positive and as a negative, and the offset and size that it should give."""
    if not len(scene.boxes):
        return np.zeros((side, side)), np.ones((side, side)), np.zeros((side, side, 3))
    centres = (apply_transforms(invert_transforms(matrix), box_centres(scene.boxes)) - FIRST) / STEP
    sizes = np.maximum(box_sizes(scene.boxes) / scale, 1)
    dx, dy = centres.T[..., None] - np.arange(side)
    distance = np.sqrt(dx[:, None] ** 2 + dy[..., None] ** 2) * (STEP / sizes)[:, None, None]
    wanted = ~scene.ignored & (sizes > _SIZES[0] * 0.95) & (sizes < _SIZES[1] * 1.05)
    close = distance < np.maximum(0.16, 0.72 * STEP / sizes)[:, None, None]
    positive = close * (wanted / np.maximum(close.sum(axis=(1, 2)), 2))[:, None, None]
    reach = np.where(sizes > 3.1 * SMALLEST, 0, np.where(wanted, 0.35, 0.6))[:, None, None]
    negative = (distance >= reach).all(axis=0) & (scene.complete or distance.min(axis=0) < 0.7)
    owner, grid = positive.argmax(axis=0), np.arange(side)
    target = np.stack([dx[owner, grid], dy[owner, grid[:, None]], np.log(sizes / TYPICAL)[owner]], axis=-1)
    return positive.max(axis=0), negative, target
