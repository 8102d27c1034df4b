"""Giving a model its way of finding objects, and calibrating what `detect` reports."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facefit._native.sampling import as_pictures
from facefit._util.parallel import in_parallel
from facefit.cascade.cascade import Cascade
from facefit.cascade.outputs import POINTS, SCORE
from facefit.dataset import Dataset
from facefit.detection.base import Detections, Detector, whole_picture
from facefit.detection.search import Search
from facefit.evaluation.metrics import FAILURE_NME, nme
from facefit.geometry import box_centres, box_sizes, placed, shape_sizes
from facefit.images import image_size, read_image
from facefit.training.data.crops import TrainingCrops, crop_side, cut_around
from facefit.training.scenes import Scene, matches
from facefit.training.solvers.classifiers import logistic

WEAK = -1.5  # the detector's logit from which a candidate is worth checking, given a calibrated check
FOUND_SHARE = 0.6  # of a dataset's objects, for a detector to count as theirs

_TRIED_OBJECTS = 100
_LEAST_MIN_SIZE = 16
_LEAST_PICTURE_SHARE = 0.01  # of the longer side: bounds the time that a small part of a face takes
_MOST_BOX_RATIO = 10  # the points may be only a part of the object
_SCENE_FACE = 24
_WEAKEST_EXTRA = -4.0
_MOST_EXTRA = 6000
_OBJECT_SHARE = 0.4  # of the extra crops
_EMPTY_SCENE_ODDS = 3  # false candidates in a picture without objects are surely false
_BLANK_NOISES = np.repeat([0, 2, 10, 60], 4)
_FUSION_PENALTY = 1.0
_CEILING = (0.4, 2.0)  # a sure face is reported, with a low confidence, down to a fit's score of -5


def _reframing(found: np.ndarray, wanted: np.ndarray) -> tuple[float, ...]:
    shifts = (box_centres(wanted) - box_centres(found)) / box_sizes(found)[:, None]
    return tuple(np.median(np.column_stack([shifts, box_sizes(wanted) / box_sizes(found)]), axis=0).tolist())


def detector_search(detector: Detector, dataset: Dataset) -> Search | None:
    """A search with this detector, if it finds most of the dataset's objects."""
    some = dataset[:: max(1, len(dataset) // _TRIED_OBJECTS)]

    def find(row: int) -> np.ndarray:
        sample = some[row]
        assert sample.image
        picture = read_image(sample.image)
        size = shape_sizes(sample.points)
        found = detector.find(
            picture, max(size / 2, max(picture.shape) * _LEAST_PICTURE_SHARE, _LEAST_MIN_SIZE), 0.0
        )
        is_near = np.linalg.norm(found.centres - np.nanmean(sample.points, axis=0), axis=1) < found.sizes / 2
        return found.boxes[is_near & (found.sizes > size / 2) & (found.sizes < _MOST_BOX_RATIO * size)][:1]

    found = in_parallel(find, range(len(some)))
    hits = [len(boxes) > 0 for boxes in found]
    if np.mean(hits) < FOUND_SHARE:
        return None
    return Search(detector, _reframing(np.concatenate(found), some.boxes[hits]))


def whole_image_search(dataset: Dataset) -> tuple[Search, Dataset]:
    """For one object a picture: the search, and the dataset with the boxes that it proposes."""
    search = Search(None, _reframing(_whole_pictures(dataset).boxes, dataset.boxes))
    return search, with_whole_boxes(search, dataset)


def with_whole_boxes(search: Search, dataset: Dataset) -> Dataset:
    boxes = search.reframed(_whole_pictures(dataset)).boxes
    samples = [replace(sample, box=box, keeps_box=True) for sample, box in zip(dataset, boxes, strict=True)]
    return replace(dataset, samples=tuple(samples))


def _whole_pictures(dataset: Dataset) -> Detections:
    sizes = (image_size(sample.image or "") for sample in dataset)
    return Detections(np.concatenate([whole_picture(height, width).table for width, height in sizes]))


def _candidates(search: Search, scene: Scene, threshold: float) -> tuple[Detections, np.ndarray]:
    """The search's candidates, and whether each is an object; those on ignored boxes are left out."""
    assert search.detector
    found = search.detector.find(scene.picture, _SCENE_FACE, threshold)
    same = matches(found.boxes, scene.boxes)
    is_object = same[:, ~scene.ignored].sum(axis=1) > 0
    is_clear = is_object | ~same.any(axis=1)
    return search.reframed(found.select(is_clear)), is_object[is_clear]


def extra_crops(
    search: Search | None, scenes: Sequence[Scene], start: np.ndarray, span: int, random: np.random.Generator
) -> TrainingCrops:
    """Crops without landmarks: plain and noisy ones, and the detector's candidates in the scenes, right or wrong."""
    side = crop_side(span)
    middle = np.array([[0.25, 0.25, 0.75, 0.75]]) * side
    pictures = []
    boxes = []
    labels = []
    for noise in _BLANK_NOISES:
        pictures.append(
            random.normal(random.uniform(0, 255), noise, (side, side)).clip(0, 255).astype(np.uint8)
        )
        boxes.append(middle)
        labels.append(np.zeros(1, bool))
    if search and search.detector and scenes:
        found = in_parallel(lambda scene: _candidates(search, scene, _WEAKEST_EXTRA), scenes)
        n_false, n_true = np.bincount(np.concatenate([is_object for _, is_object in found]), minlength=2) + 1
        for scene, (candidates, is_object) in zip(scenes, found, strict=True):
            false_odds = (1 - _OBJECT_SHARE) / n_false * (1 if len(scene.boxes) else _EMPTY_SCENE_ODDS)
            odds = np.where(is_object, _OBJECT_SHARE / n_true, false_odds) * _MOST_EXTRA
            is_kept = random.random(len(candidates)) < odds
            pictures.append(scene.picture)
            boxes.append(candidates.boxes[is_kept])
            labels.append(is_object[is_kept])
    every_box = np.concatenate(boxes)
    rows = np.split(np.arange(len(every_box)), np.cumsum(list(map(len, boxes)))[:-1])
    crops = cut_around(
        zip(pictures, (part.tolist() for part in rows), strict=True),
        placed(start, every_box),
        every_box,
        span,
    )
    return replace(crops, is_object=np.concatenate(labels))


def calibrated_search(
    search: Search, cascade: Cascade, start: np.ndarray, scenes: Sequence[Scene], labelled: Dataset
) -> Search:
    """Learn how the fit's score and the detector's logit together tell a well-fitted object from the rest."""
    weak = replace(search, threshold=WEAK)

    def in_scene(scene: Scene) -> np.ndarray:
        candidates, is_object = _candidates(search, scene, WEAK)
        scores = cascade.run_from_boxes(
            as_pictures(scene.picture), candidates.place(start), candidates.boxes
        )[SCORE]
        return np.column_stack([scores, candidates.logits, is_object])

    def on_object(row: int) -> np.ndarray:
        """Fits from every quarter turn: the detector may be right about the place and the fit still wrong."""
        sample = labelled[row]
        picture = read_image(sample.image or "")
        candidates = weak.propose(picture, max(box_sizes(sample.box) / 2, _LEAST_MIN_SIZE), any_rotation=True)
        candidates = candidates.select(matches(candidates.boxes, sample.box[None])[:, 0])
        fit = cascade.run_from_boxes(as_pictures(picture), candidates.place(start), candidates.boxes)
        is_good = nme(fit[POINTS], sample.points, labelled.scheme) < FAILURE_NME
        return np.column_stack([fit[SCORE], candidates.logits, is_good])

    rows = np.concatenate(in_parallel(in_scene, scenes) + in_parallel(on_object, range(len(labelled))))
    rows = rows[np.isfinite(rows[:, 0])]
    fusion = logistic(rows[:, :2], rows[:, 2], np.ones(len(rows)), _FUSION_PENALTY)
    return replace(weak, fusion=tuple(fusion.tolist()), ceiling=_CEILING) if fusion[0] > 0 else search
