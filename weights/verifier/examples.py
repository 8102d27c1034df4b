"""Faces, and the scan's false candidates, as patches. Those that the network still gets wrong are drawn more often."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from facefit.detection.base import Detections
from facefit.detection.convnet import ConvDetector
from facefit.detection.layers import N_INPUTS
from facefit.detection.verifier import BLOCKS, BLUE, INSIDE, RED, fill_patch, patch_map
from facefit.geometry import as_complex, box_centres, box_sizes
from facefit.training.log import TrainingLog
from facefit.training.scenes import Scene
from weights.tables import Table, joined

_MIN_FACES = (20, 36)  # that a scene is scanned for
_WEAKEST = -2.2
_TURNED_SHARE = 0.3
_LEAST_FACE = 15  # pixels
# A candidate is false if it lies this many of the larger sizes from every box, or differs in size by this factor.
_FALSE_GAP = 0.45
_FALSE_RATIO = 2.1

_FACE_SHARE = 0.42
_UPSIDE_DOWN_SHARE = 0.04  # of the faces, which then count as false
# How candidates miss: deviations in sizes, of the size's logarithm, and in radians.
_FACE_NOISE = (0.075, 0.14, 0.22)
_FALSE_NOISE = (0.03, 0.05, 0.1)
_STRETCH = 0.06
# An example's odds by its recent error. One that is always wrong is likely mislabelled, or cannot be told at all.
_ERRORS = (0.05, 0.4, 0.6, 0.95)
_ODDS = (0.05, 0.4, 0.4, 0.05)
_FIRST_ERROR = 0.5
_USUAL_SIZE = 32  # pixels: smaller faces are blurs that users seldom ask for, and are drawn less often
_REFRESH_EVERY = 50  # batches

_GREY_SHARE = 0.3  # video is searched in grey
_BEHIND_SHARE = 0.15
_CUT_OFF_SHARE = 0.15


class Batch(NamedTuple):
    rows: np.ndarray
    patches: np.ndarray
    is_face: np.ndarray
    targets: np.ndarray  # (n, 5) the outputs after the logit


def _table(number: int, found: Detections, is_face: bool, odds: float, error: np.ndarray) -> Table:
    count = len(found)
    return {
        "scene": np.full(count, number),
        "centre": as_complex(found.centres),
        "frame": found.sizes * np.exp(1j * found.rolls),
        "is_face": np.full(count, is_face),
        "odds": np.full(count, odds),
        "error": error,
    }


def mine(scan: ConvDetector, scenes: Sequence[Scene]) -> Table:
    """A row for each labelled face, and for each false candidate where every face is labelled."""
    random = np.random.default_rng(0)
    tables = []
    for number, scene in enumerate(TrainingLog(verbose=True).track(scenes, len(scenes), "candidates")):
        sizes = box_sizes(scene.boxes)
        labelled = Detections(np.column_stack([0 * sizes, box_centres(scene.boxes), sizes, scene.rolls]))
        faces = labelled.select(~scene.ignored & (sizes >= _LEAST_FACE))
        tables.append(_table(number, faces, True, scene.odds, np.full(len(faces), _FIRST_ERROR)))
        if scene.complete:
            any_rotation = random.random() < _TURNED_SHARE
            found = scan.find(scene.picture, random.uniform(*_MIN_FACES), _WEAKEST, any_rotation=any_rotation)
            larger = np.maximum(found.sizes[:, None], sizes)
            gaps = np.linalg.norm(found.centres[:, None] - labelled.centres, axis=-1) / larger
            ratios = larger / np.minimum(found.sizes[:, None], sizes)
            false = found.select(((gaps > _FALSE_GAP) | (ratios > _FALSE_RATIO)).all(axis=1))
            tables.append(_table(number, false, False, 1.0, expit(false.logits)))
    return joined(tables)


class Examples:
    def __init__(self, scenes: Sequence[Scene], mined: Table, context: float) -> None:
        self._scenes = scenes
        self._mined = mined
        self._context = context
        self._n_batches = 0
        self.errors = mined["error"].copy()

    def batch(self, count: int, random: np.random.Generator) -> Batch:
        mined = self._mined
        if self._n_batches % _REFRESH_EVERY == 0:
            odds = mined["odds"] * np.interp(self.errors, _ERRORS, _ODDS)
            odds *= np.minimum(np.abs(mined["frame"]) / _USUAL_SIZE, 1) ** 2
            is_face = mined["is_face"]
            odds *= np.where(
                is_face, _FACE_SHARE / odds[is_face].sum(), (1 - _FACE_SHARE) / odds[~is_face].sum()
            )
            self._cumulative = odds.cumsum()
        self._n_batches += 1
        rows = self._cumulative.searchsorted(random.uniform(0, self._cumulative[-1], count))
        is_face = mined["is_face"][rows]
        shift, zoom, turn = np.where(is_face[:, None], _FACE_NOISE, _FALSE_NOISE).T
        is_upside_down = is_face & (random.random(count) < _UPSIDE_DOWN_SHARE)
        rolls = random.normal(0, turn) + is_upside_down * random.uniform(0.6, 1.4, count) * np.pi
        frames = mined["frame"][rows] * np.exp(random.normal(0, zoom) + 1j * rolls)
        offsets = as_complex(random.normal(0, 1, (count, 2))) * shift
        centres = mined["centre"][rows] - frames * offsets
        flips = random.choice([-1, 1], count)
        stretches = np.exp(random.normal(0, _STRETCH, count))

        patches = np.empty((count, BLOCKS, BLOCKS, N_INPUTS), np.float32)
        views = zip(
            centres.tolist(), (frames * self._context).tolist(), (flips * stretches).tolist(), strict=True
        )
        for patch, number, (centre, side, across) in zip(patches, mined["scene"][rows], views, strict=True):
            fill_patch(self._scenes[number].picture, patch_map(centre, side, across), patch)
        _disturb(patches, is_face, random)
        change = mined["frame"][rows] / frames
        axis = change / np.abs(change)
        targets = [offsets.real * flips, offsets.imag, np.log(np.abs(change)), axis.real, axis.imag * flips]
        return Batch(rows, patches, is_face & ~is_upside_down, np.column_stack(targets).astype("f"))

    def learn_from(self, batch: Batch, logits: np.ndarray) -> None:
        is_as_labelled = batch.is_face == self._mined["is_face"][batch.rows]
        errors = np.abs(expit(logits) - batch.is_face)[is_as_labelled]
        rows = batch.rows[is_as_labelled]
        self.errors[rows] = (self.errors[rows] + errors) / 2


def _disturb(patches: np.ndarray, is_face: np.ndarray, random: np.random.Generator) -> None:
    """Other heads in front, other colours and light, and the picture's edge."""
    count = len(patches)
    places = np.arange(BLOCKS) - (BLOCKS - 1) / 2
    heads = patches[is_face]
    for row in np.flatnonzero(random.random(count) < _BEHIND_SHARE * is_face.any()):
        away = random.uniform(0.3, 0.5) * BLOCKS * np.exp(1j * random.uniform(-0.3, np.pi + 0.3))
        is_covered = np.hypot((places - away.real) / 0.23, (places[:, None] - away.imag) / 0.33) < BLOCKS
        head = np.roll(heads[random.integers(len(heads))], (round(away.imag), round(away.real)), (0, 1))
        patches[row, is_covered] = head[is_covered]

    # Each channel's distance from its middle is scaled, and the middle is moved.
    gains = np.ones((count, N_INPUTS), np.float32)
    middles = np.full((count, N_INPUTS), 0.5, np.float32)
    has_colour = random.random((count, 1)) > _GREY_SHARE
    gains[:, :RED] = np.exp(random.normal(0, 0.1, (count, 1)))
    gains[:, RED : BLUE + 1] = np.exp(random.normal(0, 0.3, (count, 1))) * has_colour
    middles[:, RED : BLUE + 1] += random.normal(0, 0.025, (count, 2)) * has_colour
    gains[:, BLUE + 1] = np.exp(random.normal(-0.1, 0.3, count))
    middles[:, BLUE + 1] *= gains[:, BLUE + 1]
    inside = patches[..., INSIDE:].copy()
    for row in np.flatnonzero(random.random(count) < _CUT_OFF_SHARE):
        left, top, right, bottom = random.integers(0, 0.38 * BLOCKS, 4) * (random.random(4) < 0.6)
        inside[row, :top] = inside[row, BLOCKS - bottom :] = 0
        inside[row, :, :left] = inside[row, :, BLOCKS - right :] = 0
    patches *= gains[:, None, None]
    patches += (middles - 0.5 * gains)[:, None, None]
    patches.clip(0, 1, out=patches)
    patches *= inside
