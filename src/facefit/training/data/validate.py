"""From a user's dataset to one that can be trained on, with clear errors where it cannot."""

from dataclasses import replace

import numpy as np

from facefit.dataset import Dataset
from facefit.errors import FacefitError, require
from facefit.geometry import box_sizes, rotations, shape_sizes, square_boxes
from facefit.model import MAX_COORDINATE
from facefit.training.data import shape_model
from facefit.training.log import TrainingLog

_FLATTEST_BOX = 0.1  # in sizes of the shape
_FEWEST_FOR_OUTLINE = 0.3  # the share of a face's points from which their hull is its outline


def usable(dataset: Dataset, log: TrainingLog) -> Dataset:
    """The samples with enough labelled points, each with a proper box, under a scheme that their shapes bear out."""
    require(len(dataset.scheme) > 1, "training needs at least two points an object, to give it a size")
    dataset.require_images()
    points = dataset.points
    is_wild = (np.abs(points) > MAX_COORDINATE).any(axis=(1, 2))
    if is_wild.any():
        raise FacefitError(
            f"{dataset[int(is_wild.argmax())].image}: a point lies beyond {MAX_COORDINATE:.0f} pixels"
        )
    enough = np.isfinite(points).all(axis=-1).sum(axis=1) >= 2
    enough[enough] = shape_sizes(points[enough]) > 1
    if not enough.all():
        first = dataset[int(enough.argmin())].image
        log.say(f"leaving out {(~enough).sum()} object(s) without two distinct points, the first in {first}")
    dataset = dataset[enough]
    points = points[enough]
    require(len(dataset) >= 3, f"training needs at least 3 labelled objects, not {len(dataset)}")
    coverage = np.isfinite(points[..., 0]).mean(axis=0)
    never = [name for name, share in zip(dataset.scheme.names, coverage, strict=True) if not share]
    require(not never, f"no object has point(s) {', '.join(never[:10])}; choose the others with --points")
    if coverage.min() < 1:
        rarest = ", ".join(f"{dataset.scheme.names[i]} {coverage[i]:.0%}" for i in coverage.argsort()[:5])
        log.say(f"{coverage.mean():.0%} of the points are labelled; least often: {rarest}")
    samples = list(dataset)
    with np.errstate(invalid="ignore"):
        flat = ~(box_sizes(dataset.boxes) > _FLATTEST_BOX * shape_sizes(points))
    for row in np.flatnonzero(flat):  # points on a line have no box
        box = square_boxes(np.nanmean(points[row], axis=0), 0.5 * shape_sizes(points[row]))
        samples[row] = replace(samples[row], box=box, keeps_box=True)
    return Dataset(shape_model.checked_scheme(dataset.scheme, points), samples, dataset.sources)


def with_face_symmetry(dataset: Dataset) -> Dataset:
    """Faces are symmetric, so their mirror pairs can be read off the mean shape. Other objects may only seem so."""
    if dataset.scheme.mirror:
        return dataset
    return replace(
        dataset,
        scheme=replace(dataset.scheme, mirror=shape_model.symmetry(shape_model.mean_shape(dataset.points))),
    )


def filled_points(dataset: Dataset, rolls: np.ndarray | None = None) -> np.ndarray:
    """(n, p, 2) the labels, with a guess for each that is missing. `rolls` are those of tilted objects."""
    points = dataset.points
    turns = rotations(np.zeros(len(points)) if rolls is None else rolls)
    filled = shape_model.completed(points @ turns, dataset.scheme) @ turns.swapaxes(1, 2)
    known = np.isfinite(points[..., 0])
    if dataset.scheme.hierarchy:
        behind_head = (~known & (dataset.hidden == 1)).any(axis=1) & (
            known.mean(axis=1) > _FEWEST_FOR_OUTLINE
        )
        for row in np.flatnonzero(behind_head):
            filled[row] = shape_model.pulled_inside(filled[row], known[row])
    return filled
