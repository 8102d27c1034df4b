"""What a detector learns from: random windows of the scenes, as cells, with what each output should say."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from facefit._native.sampling import FRAME_SCALE, fill_frame
from facefit._native.simd import padded
from facefit.detection.convnet import ConvDetector
from facefit.detection.scan import orientation_cells
from facefit.geometry import apply_transforms, box_centres, box_sizes, invert_transforms, rotations
from facefit.training.scenes import Scene

_BATCH = 48
# A window's cells a side. Tight ones teach objects that fill or overflow the picture.
_WIDE_WINDOW = 24
_TIGHT_WINDOW = 10
_TIGHT_SHARE = 0.2

# Sizes, in units of the detector's smallest.
_SIZES = (0.85, 2.3)  # at which objects are shown
_SIZE_SLACK = 0.05
_LEAST_SOURCE = 0.9  # smaller objects are not drawn
_PART_SIZES = (3.25, 6.5)  # a part of an object is not one, so some are shown far too large
_BACKGROUND_SIZE = 3.1  # from which an object counts as background

_MOST_ENLARGEMENT = 1.6
_PART_SHARE = 0.08
_BACKGROUND_SHARE = 0.45  # windows anywhere in a scene
_BACKGROUND_PLACES = (0.1, 0.9)
_LEAST_LOG_SCALE = -0.4
_PARTLY_LABELLED_ODDS = 0.6  # such pictures give no negatives, so their objects are drawn less often
_OFF_CENTRE = 0.36  # in sides of the window
_ROLLED_SHARE = 0.3
_MOST_ROLL = 0.85
_ROLL_DEVIATION = 0.12
_STRETCH_DEVIATION = 0.06

_WHITE = 255 * FRAME_SCALE
_BLURRED_SHARE = 0.15
_BLURS = (0.4, 1.0)
_GAMMA_DEVIATION = 0.3
_LOG_GAIN = (-0.1, 0.5)  # mean and deviation
_MOST_GAIN = 1.3
_NOISY_SHARE = 0.3
_MOST_NOISE = 3 * FRAME_SCALE
_NOISE_LENGTH = 1 << 18

# Distances of an output from an object's centre, in its sizes. Between positive and negative, nothing is asked.
_POSITIVE_WITHIN = 0.16
_POSITIVE_STEPS = 0.72  # or within this many steps, so that every object has an output
_NEGATIVE_BEYOND = 0.35
_UNWANTED_REACH = 0.6  # of an ignored object, or one of a size that another octave finds
_TRUSTED_REACH = 0.7  # in a partly labelled scene, only this near to a labelled object is surely not another


class Window(NamedTuple):
    scene: Scene
    matrix: np.ndarray  # from its pixels to the scene's
    scale: float


def batches(
    scenes: Sequence[Scene], detector: ConvDetector, mirror: bool, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, ...]]:
    """Cells, each output's weight as a positive and as a negative, and the offset and size that it should give."""
    objects = [
        (scene, box)
        for scene in scenes
        for box in scene.boxes[~scene.ignored & (box_sizes(scene.boxes) > _LEAST_SOURCE * detector.smallest)]
    ]
    odds = np.cumsum([1.0 if scene.complete else _PARTLY_LABELLED_ODDS for scene, _ in objects])
    complete = [scene for scene in scenes if scene.complete]
    noise = random.standard_normal(_NOISE_LENGTH, np.float32)
    while True:
        n_cells = _TIGHT_WINDOW if random.random() < _TIGHT_SHARE else _WIDE_WINDOW
        side = n_cells * detector.cell + 2
        n_outputs = -(-n_cells * detector.cell // detector.step)
        examples = []
        for _ in range(_BATCH):
            if complete and random.random() < _BACKGROUND_SHARE:
                window = _anywhere(complete[random.integers(len(complete))], side, mirror, random)
            else:
                scene, box = objects[np.searchsorted(odds, random.uniform(0, odds[-1]))]
                window = _around(scene, box, detector.smallest, side, mirror, random)
            cells = orientation_cells(_frame(window, side, noise, random), detector.cell)
            examples.append((cells, *_targets(window, detector, n_outputs)))
        yield tuple(np.array(column, np.float32) for column in zip(*examples, strict=True))


def _anywhere(scene: Scene, side: int, mirror: bool, random: np.random.Generator) -> Window:
    centre = random.uniform(*_BACKGROUND_PLACES, 2) * scene.grey.shape[::-1]
    scale = np.exp(random.uniform(_LEAST_LOG_SCALE, np.log(max(min(scene.grey.shape) / side, 1))))
    return _window(scene, centre, scale, 0.0, side, mirror, random)


def _around(
    scene: Scene, box: np.ndarray, smallest: float, side: int, mirror: bool, random: np.random.Generator
) -> Window:
    size = float(box_sizes(box))
    largest = min(_SIZES[1] * smallest, _MOST_ENLARGEMENT * size)
    shown = np.exp(random.uniform(np.log(_SIZES[0] * smallest), np.log(largest)))
    if scene.complete and random.random() < _PART_SHARE:
        shown = random.uniform(*_PART_SIZES) * smallest
    scale = size / shown
    centre = box_centres(box) + random.uniform(-_OFF_CENTRE, _OFF_CENTRE, 2) * side * scale
    return _window(scene, centre, scale, scene.roll, side, mirror, random)


def _window(
    scene: Scene,
    centre: np.ndarray,
    scale: float,
    roll: float,
    side: int,
    mirror: bool,
    random: np.random.Generator,
) -> Window:
    is_rolled = random.random() < _ROLLED_SHARE
    roll += random.uniform(-_MOST_ROLL, _MOST_ROLL) if is_rolled else random.normal(0, _ROLL_DEVIATION)
    stretch = np.exp(random.normal(0, _STRETCH_DEVIATION))
    flip = -1 if mirror and random.random() < 0.5 else 1
    linear = rotations(roll) * scale * [flip * stretch, 1 / stretch]
    return Window(scene, np.column_stack([linear, centre - linear.sum(axis=1) * side / 2]), scale)


def _frame(window: Window, side: int, noise: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The window's pixels, under another sharpness, tone and noise."""
    sampled = np.empty((side, padded(side)), np.uint16)
    fill_frame(window.scene.grey, window.matrix.flat, sampled)
    frame = sampled[:, :side] / np.float32(_WHITE)
    if random.random() < _BLURRED_SHARE:
        frame = gaussian_filter(frame, random.uniform(*_BLURS))
    frame **= np.float32(np.exp(random.normal(0, _GAMMA_DEVIATION)))
    frame *= _WHITE * min(np.exp(random.normal(*_LOG_GAIN)), _MOST_GAIN)
    if random.random() < _NOISY_SHARE:
        start = random.integers(len(noise) - frame.size)
        frame += noise[start : start + frame.size].reshape(frame.shape) * random.uniform(0, _MOST_NOISE)
    return (frame.clip(0) + 0.5).astype(np.uint16)


def _targets(window: Window, detector: ConvDetector, n_outputs: int) -> tuple[np.ndarray, ...]:
    scene = window.scene
    if not len(scene.boxes):
        return (
            np.zeros((n_outputs, n_outputs)),
            np.ones((n_outputs, n_outputs)),
            np.zeros((n_outputs, n_outputs, 3)),
        )
    in_window = apply_transforms(invert_transforms(window.matrix), box_centres(scene.boxes))
    sizes = np.maximum(box_sizes(scene.boxes) / window.scale, 1)
    relative = sizes / detector.smallest
    grid = np.arange(n_outputs)
    dx, dy = ((in_window - detector.first) / detector.step).T[..., None] - grid
    # (objects, rows, columns)
    distance = np.sqrt(dx[:, None] ** 2 + dy[..., None] ** 2) * (detector.step / sizes)[:, None, None]

    is_wanted = (
        ~scene.ignored
        & (relative > _SIZES[0] * (1 - _SIZE_SLACK))
        & (relative < _SIZES[1] * (1 + _SIZE_SLACK))
    )
    is_close = distance < np.maximum(_POSITIVE_WITHIN, _POSITIVE_STEPS * detector.step / sizes)[:, None, None]
    shares = is_wanted / np.maximum(is_close.sum(axis=(1, 2)), 2)  # each object counts once
    positive = is_close * shares[:, None, None]

    reach = np.where(is_wanted, _NEGATIVE_BEYOND, _UNWANTED_REACH) * (relative <= _BACKGROUND_SIZE)
    is_known = scene.complete or distance.min(axis=0) < _TRUSTED_REACH
    negative = (distance >= reach[:, None, None]).all(axis=0) & is_known

    owner = positive.argmax(axis=0)
    target = np.stack(
        [dx[owner, grid], dy[owner, grid[:, None]], np.log(sizes / detector.typical)[owner]], axis=-1
    )
    return positive.max(axis=0), negative, target
