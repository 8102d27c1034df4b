"""Noticing labels that evidently do not sit on their pictures."""

from pathlib import Path

import numpy as np
from PIL import Image

from facefit.dataset import Dataset, Sample
from facefit.errors import FacefitError
from facefit.formats.coordinates import upright_size
from facefit.formats.records import Record
from facefit.geometry import apply_transforms, fit_transforms, shape_sizes, unit_shapes
from facefit.images import read_image

_SAMPLES = 16
_FACE_PARTS = ("image_left_eye", "image_right_eye", "mouth")
_PATCH = np.stack(np.meshgrid(*[np.linspace(-0.08, 0.08, 9)] * 2), axis=-1).reshape(-1, 2)


def check_inside(sized: list[tuple[Record, tuple[int, int]]], path: Path) -> None:
    """Look at a few records, each with its picture's size."""
    spread = sized[:: max(len(sized) // _SAMPLES, 1)][:_SAMPLES]
    outside = [r for r, size in spread if r.points is not None and _share_outside(r.points, size) > 0.5]
    if 2 * len(outside) > len(spread):
        raise FacefitError(
            f"{path}: most points lie outside their pictures, as in {outside[0].image}; were the pictures "
            "resized, or labelled with another EXIF orientation (--exif, --no-exif)?"
        )


def check_placement(dataset: Dataset, path: Path, *, y_up: bool | None) -> None:
    """Look at a few samples. `y_up` is the direction that was assumed, or None if it is not in doubt."""
    spread = dataset.samples[:: max(len(dataset) // _SAMPLES, 1)][:_SAMPLES]
    sized = [(sample, size) for sample in spread if (size := upright_size(sample.image))]
    several = [(s, size) for s, size in sized if np.isfinite(s.points[:, 0]).sum() > 2 and min(size) > 32]
    if several and all(np.nanmax(np.ptp(s.box.reshape(2, 2), axis=0)) <= 1 for s, _ in several):
        raise FacefitError(f"{path}: each object is smaller than a pixel; coordinates must be in pixels")
    if y_up is not None and _other_way_up(dataset, [sample for sample, _ in several]):
        better, assumed = ("down", "up") if y_up else ("up", "down")
        raise FacefitError(
            f"{path}: the points fit their pictures only if y points {better}; "
            f"pass --y-{better} (y_up={not y_up} in Python), or --y-{assumed} to insist"
        )


def _share_outside(points: np.ndarray, size: tuple[int, int]) -> float:
    points = points[np.isfinite(points[:, 0])]
    return float(((points < -1) | (points > size)).any(axis=1).mean())


def _other_way_up(dataset: Dataset, samples: list[Sample]) -> bool:
    if samples and dataset.scheme.parts.keys() >= set(_FACE_PARTS):
        return _mostly_mirrored(dataset, np.array([sample.points for sample in samples]))
    samples = [sample for sample in samples if shape_sizes(sample.points) > 4]
    if len(samples) < 3:
        return False
    reference = unit_shapes(max((sample.points for sample in samples), key=lambda p: np.isfinite(p).sum()))
    try:
        patches = np.array([_patches_both_ways(sample, reference) for sample in samples])
    except FacefitError:  # a damaged picture is for the command that uses it to report
        return False
    # Right labels show the same thing at the same point of every picture.
    others = patches.sum(axis=0) - patches
    gains = np.diff((patches * others).sum(axis=-1) / (len(samples) - 1), axis=1)[:, 0].mean(axis=-1)
    evident = 3 + 30 / (len(gains) - 1) ** 2  # standard errors: close to Student's t at 0.5%
    return bool(gains.mean() > max(evident * gains.std(ddof=1) / np.sqrt(len(gains)), 0.1))


def _mostly_mirrored(dataset: Dataset, points: np.ndarray) -> bool:
    """Whether the eyes and the mouth go round the wrong way, which no turn of a head can cause."""
    left, right, mouth = (points[:, dataset.scheme.part(name)] for name in _FACE_PARTS)
    across, down = ((part.mean(axis=1) - left.mean(axis=1)).T for part in (right, mouth))
    has_eyes = np.ptp(left, axis=1).max(axis=1) < np.hypot(*across)  # 68 points need not be a face
    return bool((has_eyes & (across[0] * down[1] < across[1] * down[0])).mean() > 0.5)


def _patches_both_ways(sample: Sample, reference: np.ndarray) -> np.ndarray:
    """(2, p, k) patches of unit length at the points as they are, and with y turned over."""
    assert sample.image
    picture = Image.fromarray(read_image(sample.image)).convert("L")
    step = max(int(shape_sizes(sample.points) / 50), 1)
    grey = np.asarray(picture.reduce(step), float)
    offsets = apply_transforms(fit_transforms(reference, sample.points) * [1, 1, 0], _PATCH)
    places = np.nan_to_num(sample.points)[:, None] + offsets
    both = np.stack([places, places * [1, -1] + [0, picture.height]])
    pixels = np.clip((both + 0.5) // step, 0, np.subtract(grey.shape[::-1], 1)).astype(int)
    patches = grey[pixels[..., 1], pixels[..., 0]] * np.isfinite(sample.points[:, :1])
    patches -= patches.mean(axis=-1, keepdims=True)
    return patches / (np.linalg.norm(patches, axis=-1, keepdims=True) + 20)
