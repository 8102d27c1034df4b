"""Giving a model its way of finding objects, and calibrating what `detect` reports."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facefit._native.sampling import as_pixels
from facefit._util.parallel import in_parallel
from facefit.cascade.cascade import Cascade
from facefit.dataset import Dataset
from facefit.detection.detector import Detector
from facefit.detection.search import Search
from facefit.evaluation.metrics import FAILURE_NME, nme
from facefit.geometry import box_centres, box_sizes, placed, shape_sizes
from facefit.images import image_size, read_image
from facefit.model import MODELS
from facefit.storage import read_tree
from facefit.training.data.crops import Crops, crop_side, cut_around
from facefit.training.scenes import Scene, matches
from facefit.training.solvers.classifiers import logistic

WEAK = -1.2  # the detector's logit from which a candidate is worth checking, given a calibrated check
_SCENE_FACE = 24
_MOST_EXTRA = 6000


def face_detector() -> Detector:
    return read_tree(MODELS / "detector.safetensors", Detector)


def _reframing(found: np.ndarray, wanted: np.ndarray) -> tuple[float, ...]:
    shifts = (box_centres(wanted) - box_centres(found)) / box_sizes(found)[:, None]
    return tuple(np.median(np.column_stack([shifts, box_sizes(wanted) / box_sizes(found)]), axis=0).tolist())


def detector_search(detector: Detector, dataset: Dataset) -> Search | None:
    """A search with this detector, if it finds most of the dataset's objects."""
    some = dataset[:: max(1, len(dataset) // 100)]

    def find(row: int) -> np.ndarray:
        sample = some[row]
        assert sample.image
        picture, size = read_image(sample.image), shape_sizes(sample.points)
        boxes = detector.find(picture, max(size / 2, max(picture.shape) / 100, 16), 0.0)[:, 1:5]
        near = (
            np.linalg.norm(box_centres(boxes) - np.nanmean(sample.points, axis=0), axis=1)
            < box_sizes(boxes) / 2
        )
        return boxes[near & (box_sizes(boxes) > size / 2) & (box_sizes(boxes) < 10 * size)][:1]

    found = in_parallel(find, range(len(some)))
    hits = [len(boxes) > 0 for boxes in found]
    return (
        Search(detector, _reframing(np.concatenate(found), some.boxes[hits]))
        if np.mean(hits) >= 0.6
        else None
    )


def whole_image_search(dataset: Dataset) -> tuple[Search, Dataset]:
    """For one object a picture: the search, and the dataset with the boxes that it proposes."""
    pictures = np.array([(0, 0, *image_size(sample.image or "")) for sample in dataset], float)
    search = Search(None, _reframing(pictures, dataset.boxes))
    boxes = search.reframed(pictures, np.zeros(len(pictures)))
    samples = [replace(sample, box=box, has_box=True) for sample, box in zip(dataset, boxes, strict=True)]
    return search, replace(dataset, samples=tuple(samples))


def _candidates(search: Search, scene: Scene, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The detector's logits and boxes, and whether each is an object; those on ignored boxes are left out."""
    assert search.detector
    found = search.detector.find(scene.grey, _SCENE_FACE, threshold)
    same = matches(found[:, 1:5], scene.boxes)
    genuine = same[:, ~scene.ignored].sum(axis=1) > 0
    clear = genuine | ~same.any(axis=1)
    return found[clear, 0], search.reframed(found[clear, 1:5], found[clear, 5]), genuine[clear]


def extra_crops(
    search: Search | None, scenes: Sequence[Scene], start: np.ndarray, span: int, random: np.random.Generator
) -> Crops:
    """Crops without landmarks: plain and noisy ones, and the detector's candidates in the scenes, right or wrong."""
    side = crop_side(span)
    blanks = [
        random.normal(random.uniform(0, 255), noise, (side, side)).clip(0, 255)
        for noise in np.repeat([0, 2, 10, 60], 4)
    ]
    whole = np.array([[0.25, 0.25, 0.75, 0.75]]) * side
    work = [(blank.astype(np.uint8), whole, np.zeros(1, bool)) for blank in blanks]
    if search and search.detector:
        found = in_parallel(lambda scene: _candidates(search, scene, WEAK - 0.8), scenes)
        counts = np.bincount(np.concatenate([genuine for *_, genuine in found] + [[0, 1]]).astype(int))
        for scene, (_, boxes, genuine) in zip(scenes, found, strict=True):
            odds = (
                np.where(genuine, 0.4 / counts[1], 0.6 / counts[0] * (1 if len(scene.boxes) else 3))
                * _MOST_EXTRA
            )
            kept = random.random(len(boxes)) < odds
            work.append((scene.grey, boxes[kept], genuine[kept]))
    boxes, genuine = (np.concatenate([item[field] for item in work]) for field in (1, 2))
    ends = np.cumsum([len(item[1]) for item in work])
    pictures = [(item[0], list(range(end - len(item[1]), end))) for item, end in zip(work, ends, strict=True)]
    return replace(cut_around(pictures, placed(start, boxes), boxes, span), genuine=genuine)


def calibrated_search(
    search: Search, cascade: Cascade, start: np.ndarray, scenes: Sequence[Scene], labelled: Dataset
) -> Search:
    """Learn how the fit's score and the detector's logit together tell a well-fitted object from the rest."""

    def in_scene(scene: Scene) -> np.ndarray:
        logits, boxes, genuine = _candidates(search, scene, WEAK)
        return np.column_stack(
            [cascade.run(as_pixels(scene.grey), placed(start, boxes)).score, logits, genuine]
        )

    def on_object(row: int) -> np.ndarray:
        """Fits from every quarter turn: the detector may be right about the place and the fit still wrong."""
        sample, size = labelled[row], box_sizes(labelled[row].box)
        picture = read_image(sample.image or "")
        logits, boxes, rolls = replace(search, threshold=WEAK).propose(picture, max(size / 2, 16), 4)
        fit = cascade.run(as_pixels(picture), placed(start, boxes, rolls))
        good = nme(fit.points, sample.points, labelled.scheme) < FAILURE_NME
        return np.column_stack([fit.score, logits, good])[matches(boxes, sample.box[None])[:, 0]]

    rows = np.concatenate(in_parallel(in_scene, scenes) + in_parallel(on_object, range(len(labelled))))
    rows = rows[np.isfinite(rows[:, 0])]
    fusion = logistic(rows[:, :2], rows[:, 2], np.ones(len(rows)), 1.0)
    return replace(search, threshold=WEAK, fusion=tuple(fusion.tolist())) if fusion[0] > 0 else search
