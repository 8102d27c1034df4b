"""What a detector learns from: random windows of the scenes, as cells, with what each output should say."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from facefit._native.sampling import FRAME_SCALE, fill_frame
from facefit._native.simd import padded
from facefit.detection.convnet import ConvDetector
from facefit.detection.layers import OUTPUTS
from facefit.detection.scan import orientation_cells
from facefit.geometry import (
    apply_transforms,
    as_complex,
    box_centres,
    box_sizes,
    invert_transforms,
    rotations,
)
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
_OFF_CENTRE = 0.36  # in sides of the window
_ROLLED_SHARE = 0.3
_MOST_ROLL = 0.85
_ROLL_DEVIATION = 0.12
_SIDEWAYS_SHARE = 0.17  # for a detector that scans two turns
_MOST_SIDEWAYS_ROLL = 1.75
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


class View(NamedTuple):
    """Where in a scene to look."""

    centre: np.ndarray
    scale: float
    roll: float


class Window(NamedTuple):
    scene: Scene
    matrix: np.ndarray  # from its pixels to the scene's
    scale: float


def batches(
    scenes: Sequence[Scene], detector: ConvDetector, mirror: bool, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, ...]]:
    """Cells; and each output's weights as a positive and a negative, and the offset, size and roll to give."""
    objects = [
        (scene, int(row))
        for scene in scenes
        for row in np.flatnonzero(
            ~scene.ignored & (box_sizes(scene.boxes) > _LEAST_SOURCE * detector.smallest)
        )
    ]
    odds = np.cumsum([scene.odds for scene, _ in objects])
    complete = [scene for scene in scenes if scene.complete]
    background_odds = np.cumsum([scene.odds for scene in complete])
    noise = random.standard_normal(_NOISE_LENGTH, np.float32)
    while True:
        n_cells = _TIGHT_WINDOW if random.random() < _TIGHT_SHARE else _WIDE_WINDOW
        side = n_cells * detector.cell + 2
        n_outputs = -(-n_cells * detector.cell // detector.step)
        examples = []
        for _ in range(_BATCH):
            if complete and random.random() < _BACKGROUND_SHARE:
                scene = complete[draw_index(background_odds, random)]
                view = _anywhere(scene, side, random)
            else:
                scene, row = objects[draw_index(odds, random)]
                view = _around(scene, row, detector.smallest, side, random)
            window = _window(scene, view, side, mirror, detector.turns, random)
            cells = orientation_cells(_frame(window, side, noise, random), detector.cell)
            examples.append((cells, *_targets(window, detector, n_outputs)))
        yield tuple(np.array(column, np.float32) for column in zip(*examples, strict=True))


def draw_index(cumulative_odds: np.ndarray, random: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative_odds, random.uniform(0, cumulative_odds[-1])))


def _anywhere(scene: Scene, side: int, random: np.random.Generator) -> View:
    centre = random.uniform(*_BACKGROUND_PLACES, 2) * scene.picture.shape[1::-1]
    scale = np.exp(random.uniform(_LEAST_LOG_SCALE, np.log(max(min(scene.picture.shape[:2]) / side, 1))))
    return View(centre, scale, 0.0)


def _around(scene: Scene, row: int, smallest: float, side: int, random: np.random.Generator) -> View:
    box = scene.boxes[row]
    size = float(box_sizes(box))
    largest = min(_SIZES[1] * smallest, _MOST_ENLARGEMENT * size)
    shown = np.exp(random.uniform(np.log(_SIZES[0] * smallest), np.log(largest)))
    if scene.complete and random.random() < _PART_SHARE:
        shown = random.uniform(*_PART_SIZES) * smallest
    scale = size / shown
    centre = box_centres(box) + random.uniform(-_OFF_CENTRE, _OFF_CENTRE, 2) * side * scale
    return View(centre, scale, scene.rolls[row])


def _window(
    scene: Scene, view: View, side: int, mirror: bool, turns: int, random: np.random.Generator
) -> Window:
    centre, scale, roll = view
    if turns == 1:
        roll += random.uniform(-np.pi, np.pi)
    elif turns == 2 and random.random() < _SIDEWAYS_SHARE:
        roll += random.choice([-1, 1]) * random.uniform(_MOST_ROLL, _MOST_SIDEWAYS_ROLL)
    elif random.random() < _ROLLED_SHARE:
        roll += random.uniform(-_MOST_ROLL, _MOST_ROLL)
    else:
        roll += random.normal(0, _ROLL_DEVIATION)
    stretch = np.exp(random.normal(0, _STRETCH_DEVIATION))
    flip = -1 if mirror and random.random() < 0.5 else 1
    linear = rotations(roll) * scale * [flip * stretch, 1 / stretch]
    return Window(scene, np.column_stack([linear, centre - linear.sum(axis=1) * side / 2]), scale)


def _frame(window: Window, side: int, noise: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The window's pixels, under another sharpness, tone and noise."""
    sampled = np.empty((side, padded(side)), np.uint16)
    fill_frame(window.scene.picture, window.matrix.flat, sampled)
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
    into_window = invert_transforms(window.matrix)
    in_window = apply_transforms(into_window, box_centres(scene.boxes))
    sizes = np.maximum(box_sizes(scene.boxes) / window.scale, 1)
    half_side = n_outputs * detector.step / 2
    is_near = np.abs(in_window - half_side).max(axis=1) < half_side + _TRUSTED_REACH * sizes
    if not is_near.any():
        nothing = np.zeros((n_outputs, n_outputs))
        return nothing, nothing + scene.complete, np.zeros((n_outputs, n_outputs, len(OUTPUTS) - 1))
    in_window = in_window[is_near]
    sizes = sizes[is_near]
    # A mirror reverses an object's x axis, so the roll is read from the way down.
    downs = as_complex(rotations(scene.rolls[is_near])[..., 1] @ into_window[:, :2].T)
    axes = -1j * downs / np.abs(downs)
    relative = sizes / detector.smallest
    grid = np.arange(n_outputs)
    dx, dy = ((in_window - detector.first) / detector.step).T[..., None] - grid
    # (objects, rows, columns)
    distance = np.sqrt(dx[:, None] ** 2 + dy[..., None] ** 2) * (detector.step / sizes)[:, None, None]

    is_wanted = (
        ~scene.ignored[is_near]
        & ((np.abs(np.angle(axes)) < _MOST_SIDEWAYS_ROLL) | (detector.turns == 1))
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
    of_objects = np.column_stack([np.log(sizes / detector.typical), axes.real, axes.imag])
    target = np.dstack([dx[owner, grid], dy[owner, grid[:, None]], of_objects[owner]])
    return positive.max(axis=0), negative, target
