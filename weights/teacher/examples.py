"""Augmented crops for the teacher to learn from."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance

import facefit
from facefit.geometry import apply_transforms, invert_transforms, rotations
from facefit.schemes import IBUG68
from facefit.training.data import shape_model, validate
from facefit.training.data.crops import GUESSED_WEIGHT
from facefit.training.data.synthetic.edits import EDITS
from facefit.training.data.synthetic.face import Face
from weights.teacher.occluders import cut_off, paste_hair, paste_patch
from weights.upright import cut, face_frame, open_colour

_EDIT_ODDS = 1.5  # times the shares that the cascade learns from
_PATCH_SHARE = 0.15
_HAIR_SHARE = 0.2
_CUT_OFF_SHARE = 0.06
_COARSE_SHARE = 0.2
_GREY_SHARE = 0.15
_PRESUMED_VISIBLE = 0.1  # the weight of a point whose visibility nobody labelled
_MOST_RARITY = 2.5


class Example(NamedTuple):
    """One crop, or a batch. Points are in sides of the crop, from its centre; each label has weights."""

    crop: np.ndarray
    convention: np.ndarray
    mirrored: np.ndarray
    points: np.ndarray
    point_weights: np.ndarray
    covered: np.ndarray
    covered_weights: np.ndarray
    behind: np.ndarray
    behind_weights: np.ndarray


@dataclass(frozen=True)
class LabelledFaces:
    images: list[Path]
    points: np.ndarray  # (n, p, 2), none missing
    weights: np.ndarray  # (n, p)
    covered: np.ndarray  # (n, p) from 0 to 1, or NaN
    behind: np.ndarray  # the same
    convention: np.ndarray  # (n,) how far the labels follow MERL-RAV's

    @classmethod
    def of(cls, dataset: facefit.Dataset) -> "LabelledFaces":
        is_missing = np.isnan(dataset.points[..., 0])
        has_visibility = np.isfinite(dataset.hidden).any(axis=1)
        return cls(
            [sample.image for sample in dataset],
            validate.filled_points(dataset),
            np.where(is_missing, GUESSED_WEIGHT, 1),
            np.where(is_missing, np.nan, dataset.hidden),
            np.where(has_visibility[:, None], is_missing, np.nan),
            has_visibility.astype(float),
        )

    def odds(self) -> np.ndarray:
        """(n,) how often to draw each face: rare shapes more often."""
        mean = shape_model.mean_shape(self.points)
        misfits = np.linalg.norm(shape_model.aligned(self.points, mean) - mean, axis=(1, 2))
        odds = np.clip(misfits / np.median(misfits), 1, _MOST_RARITY)
        return odds / odds.sum()

    def example(self, row: int, side: int, random: np.random.Generator) -> Example:
        image = np.array(open_colour(self.images[row]))
        points = self.points[row].copy()
        covered = self.covered[row].copy()
        face = Face(image, points, covered, IBUG68)
        for edit in EDITS:
            if random.random() < _EDIT_ODDS * edit.share and edit.suits(face):
                edit.apply(face, random)

        is_mirrored = random.random() < 0.5
        frame = _disturbed(face_frame(points), is_mirrored, random)
        points = apply_transforms(invert_transforms(frame), points)
        crop = Image.fromarray(cut(Image.fromarray(image), frame, side))
        if random.random() < _HAIR_SHARE:
            donor = random.integers(len(self.images))
            covered[paste_hair(crop, open_colour(self.images[donor]), self.points[donor], points, random)] = 1
        if random.random() < _PATCH_SHARE:
            other = open_colour(self.images[random.integers(len(self.images))])
            covered[paste_patch(crop, other, points, random)] = 1
        if random.random() < _CUT_OFF_SHARE:
            covered[cut_off(crop, points, random)] = 1

        order = list(IBUG68.mirror) if is_mirrored else slice(None)
        covered = covered[order]
        behind = self.behind[row, order]
        return Example(
            np.array(_degraded(crop, random)),
            self.convention[row],
            np.float32(is_mirrored),
            points[order],
            self.weights[row, order],
            np.nan_to_num(covered),
            np.where(np.isnan(covered), _PRESUMED_VISIBLE, 1),
            np.nan_to_num(behind),
            np.isfinite(behind),
        )


def _disturbed(frame: np.ndarray, is_mirrored: bool, random: np.random.Generator) -> np.ndarray:
    scales = np.exp(random.normal(0, 0.05) + random.normal(0, 0.04) * np.array([1, -1]))
    change = rotations(random.normal(0, 0.13)) * scales * [-1 if is_mirrored else 1, 1]
    return frame @ np.vstack([np.column_stack([change, random.normal(0, 0.028, 2)]), [0, 0, 1]])


def _degraded(crop: Image.Image, random: np.random.Generator) -> Image.Image:
    for kind in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        crop = kind(crop).enhance(np.exp(random.normal(-0.05, 0.2)))
    if random.random() < _GREY_SHARE:
        crop = crop.convert("L").convert("RGB")
    if random.random() < _COARSE_SHARE:
        small = int(random.uniform(40, 110))
        file = io.BytesIO()
        crop.resize((small, small)).save(file, "JPEG", quality=int(random.uniform(40, 95)))
        crop = Image.open(file).resize(crop.size)
    return crop
