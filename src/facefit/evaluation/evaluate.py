"""Pairing each labelled sample with a prediction: a model's fit, or a row of a file."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from facefit.dataset import Dataset
from facefit.errors import FacefitError
from facefit.evaluation.metrics import known_mean
from facefit.evaluation.report import Report
from facefit.faces import Faces
from facefit.geometry import box_centres, tight_boxes
from facefit.schemes import Scheme, numbered_scheme

if TYPE_CHECKING:
    from facefit.model import Model


def evaluate(
    model: "Model", dataset: Dataset, *, name: str = "model", progress: Callable[[Any], Iterable[Any]] = iter
) -> Report:
    """Fit every sample from its box, or from the whole picture if the model was trained that way.

    Args:
        dataset: the labels. If it or the model has only some of the other's points, those are compared.
        name: what the report and errors call the model.
        progress: wraps the list of pictures, as `tqdm` or `rich.progress.track` do.

    Returns:
        A Report, with a fit for each sample.

    Raises:
        FacefitError: if there is no sample, the labels are of other points, a picture cannot be read, or a box
            has no area.

    Example:
        >>> model = facefit.load()
        >>> labels = facefit.Dataset(model.scheme, [facefit.Sample(photo, model.detect(photo).points[0])])
        >>> report = facefit.evaluate(model, labels)
        >>> report.nme < 2, report.failure_rate
        (True, 0.0)
    """
    dataset, columns = _common_points(model.scheme, dataset, name)
    dataset.require_images()
    fits, order, boxes = [], [], dataset.boxes
    for image, rows in progress(list(dataset.by_image().items())):
        if model.whole_image:
            fits.append(model.detect(image, min_confidence=0)[[0] * len(rows)])
        else:
            fits.append(model.align(image, _with_area(boxes[rows], image)))
        order += rows

    faces = Faces.joined(fits)[np.argsort(order)]
    if model.whole_image:
        start = "the whole picture"
    elif boxless := sum(not sample.has_box for sample in dataset):
        start = f"boxes, of which {boxless} are tight around the labels because the data gives none"
    else:
        start = "the data's boxes"
    return Report(name, dataset, faces.select_points(columns, dataset.scheme), start)


def evaluate_predictions(predictions: Dataset, dataset: Dataset, *, name: str = "predictions") -> Report:
    """Score points from any tool. In each picture, predictions go to the labels that they are closest to.

    Returns:
        A Report, in which a label without a prediction counts as not found.

    Raises:
        FacefitError: if the two have other points, or no label has a prediction.

    Example:
        >>> from facefit.evaluation.evaluate import evaluate_predictions
        >>> scheme = facefit.Scheme("eyes", ("left", "right"), normalizer=(0, 1))
        >>> labels = facefit.Dataset(scheme, [facefit.Sample(photo, [[200, 100], [250, 100]])])
        >>> predictions = facefit.Dataset(scheme, [facefit.Sample(photo, [[200, 101], [250, 101]])])
        >>> evaluate_predictions(predictions, labels)
        Report('predictions', 1 samples, NME 2.00)
    """
    dataset, columns = _common_points(predictions.scheme, dataset, name)
    occlusion = np.array([sample.occluded for sample in predictions])

    def with_blank_row(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, np.full_like(values[:1], np.nan)])

    points, occlusion, pose = map(with_blank_row, (predictions.points, occlusion, predictions.poses))
    faces = Faces(points, predictions.scheme, occlusion=occlusion, pose=pose)
    faces = faces.select_points(columns, dataset.scheme)
    chosen, truth = np.full(len(dataset), -1), dataset.points
    for rows, candidates in _same_pictures(dataset, predictions):
        labels, found = _pair(truth[rows], faces.points[candidates])
        chosen[np.array(rows)[labels]] = np.array(candidates)[found]
    if (chosen < 0).all():
        raise FacefitError(
            f"{name}: has no prediction for any labelled object; do both name the same pictures?"
        )
    return Report(name, dataset, faces[chosen], "as in the file of predictions")


def _with_area(boxes: np.ndarray, image: Path) -> np.ndarray:
    if not (boxes[:, 2:] > boxes[:, :2]).all():
        raise FacefitError(f"{image}: an object has no box to start from, and its labels span no area")
    return boxes


def _common_points(predicted: Scheme, dataset: Dataset, name: str) -> tuple[Dataset, list[int]]:
    """The dataset on the points that are predicted, and where those are among the predicted ones."""
    if not len(dataset):
        raise FacefitError("there are no samples to evaluate on")
    labelled = dataset.scheme
    counted = [s.names == numbered_scheme(len(s)).names and not s.parts for s in (predicted, labelled)]
    if len(predicted) == len(labelled) and (any(counted) or predicted.names == labelled.names):
        return dataset, list(range(len(labelled)))
    shared = [index for index, point in enumerate(labelled.names) if point in predicted.names]
    smaller = min(predicted, labelled, key=len)
    # Counted points and the two face schemes share names without sharing their meaning.
    if len(shared) < len(smaller) or smaller == numbered_scheme(len(smaller)):
        raise FacefitError(f"{name}: has {predicted!r}, but the labels have other points: {labelled!r}")
    columns = [predicted.names.index(labelled.names[index]) for index in shared]
    return dataset if len(shared) == len(labelled) else dataset.select_points(shared), columns


def _same_pictures(dataset: Dataset, predictions: Dataset) -> Iterable[tuple[list[int], list[int]]]:
    """The rows of both for each picture: by its path, or else by a file name that is unique on both sides."""
    labelled, predicted = (
        {image.resolve(): rows for image, rows in side.by_image().items() if image}
        for side in (dataset, predictions)
    )
    counts = Counter(image.name for side in (labelled, predicted) for image in side)
    by_name = {
        image.name: rows
        for image, rows in predicted.items()
        if counts[image.name] == 2 and image not in labelled
    }
    for image, rows in labelled.items():
        if candidates := predicted.get(image) or by_name.get(image.name):
            yield rows, candidates


def _pair(truth: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One-to-one pairs. A prediction whose middle lies outside a label is of some other object."""
    from scipy.optimize import linear_sum_assignment

    distances = np.nan_to_num(
        known_mean(np.linalg.norm(truth[:, None] - predicted, axis=-1), axis=-1), nan=1e9
    )
    labels, found = linear_sum_assignment(distances)
    ours, theirs = (
        tight_boxes(truth[labels]),
        tight_boxes(np.where(np.isnan(truth[labels]), np.nan, predicted[found])),
    )
    reach = np.linalg.norm(ours[:, 2:] - ours[:, :2], axis=-1) / 2
    away = np.linalg.norm(box_centres(ours) - box_centres(theirs), axis=-1)
    # A lone point has no size to judge by.
    close = (away <= reach) | (reach == 0) & (len(truth) == len(predicted))
    return labels[close], found[close]
