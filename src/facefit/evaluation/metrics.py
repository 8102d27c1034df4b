"""Measures of landmarks and of probabilities. Shapes are (..., p, 2); unlabelled (NaN) points are skipped."""

import numpy as np

from facefit.geometry import box_sizes, tight_boxes
from facefit.schemes import IBUG68, Scheme

FAILURE_NME = 10.0

_INNER_49 = [i for i in range(17, 68) if i not in (60, 64)]


def normalizers(truth: np.ndarray, scheme: Scheme) -> np.ndarray:
    """(...,) the scheme's normalising distance in pixels; without its two points, the size of the box."""
    sizes = box_sizes(tight_boxes(truth))
    if scheme.normalizer:
        first, second = scheme.normalizer
        spans = np.linalg.norm(truth[..., first, :] - truth[..., second, :], axis=-1)
        sizes = np.where(spans > 0, spans, sizes)
    return np.where(sizes > 0, sizes, np.nan)


def point_errors(predicted: np.ndarray, truth: np.ndarray, scheme: Scheme) -> np.ndarray:
    """(..., p) percent of the normalising distance; NaN where unlabelled, infinite where not predicted."""
    return 100 * distances(predicted, truth) / normalizers(truth, scheme)[..., None]


def nme(predicted: np.ndarray, truth: np.ndarray, scheme: Scheme) -> np.ndarray:
    """(...,) each face's mean point error in percent."""
    return known_mean(point_errors(predicted, truth, scheme), axis=-1)


def curve_errors(predicted: np.ndarray, truth: np.ndarray, scheme: Scheme) -> np.ndarray:
    """(...,) the errors, as fractions, that NAUC sums up.

    On the 68 points they are the MIX paper's: no jaw and no inner mouth corners, by the distance between the
    eye centres. For other schemes, and faces with an eye not fully labelled, they are NME / 100.
    """
    general = nme(predicted, truth, scheme) / 100
    if scheme.names != IBUG68.names:
        return general
    left, right = (
        truth[..., scheme.part(f"image_{side}_eye"), :].mean(axis=-2) for side in ("left", "right")
    )
    between_eyes = np.linalg.norm(left - right, axis=-1)
    inner = known_mean(distances(predicted, truth)[..., _INNER_49], axis=-1)
    return np.where(between_eyes > 0, inner / np.maximum(between_eyes, 1e-12), general)


def nauc(predicted: np.ndarray, truth: np.ndarray, scheme: Scheme, limit: float = 0.1) -> float:
    """The area under the cumulative curve of `curve_errors` up to `limit`, over `limit`: 1 is perfect."""
    return float(known_mean(np.maximum(1 - curve_errors(predicted, truth, scheme) / limit, 0)))


def rms_by_size(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(...,) the HPR paper's error: root mean square, in percent of the size of the labels' box."""
    sizes = box_sizes(tight_boxes(truth))
    return (
        100
        * np.sqrt(known_mean(distances(predicted, truth) ** 2, axis=-1))
        / np.where(sizes > 0, sizes, np.nan)
    )


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Expected calibration error over ten equal-width bins. Labels are 1, 0 or NaN for unknown."""
    probabilities, labels = _known_pairs(probabilities, labels)
    gaps = np.bincount(np.minimum(probabilities * 10, 9).astype(int), probabilities - labels)
    return float(np.abs(gaps).sum() / len(labels)) if len(labels) else np.nan


def recall_at_precision(scores: np.ndarray, labels: np.ndarray, precision: float = 0.8) -> float:
    """The best recall of any threshold that reaches the precision; NaN without positive labels."""
    hits, misses = _counts_by_threshold(scores, labels)
    return float(hits[hits >= precision * (hits + misses)].max() / hits[-1]) if hits[-1] else np.nan


def roc_auc(scores: np.ndarray, labels: np.ndarray) -> float:
    """The chance that a positive outscores a negative, ties counting half; NaN without both kinds."""
    hits, misses = _counts_by_threshold(scores, labels)
    pairs = hits[-1] * misses[-1]
    return float(np.diff(misses) @ (hits[1:] + hits[:-1]) / 2 / pairs) if pairs else np.nan


def known_mean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The mean of the values that are not NaN; NaN, with no warning, where there are none."""
    counts = (~np.isnan(values)).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(counts, counts, np.nan)


def distances(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(..., p) in pixels; NaN where unlabelled, infinite where not predicted."""
    return np.linalg.norm(np.where(np.isnan(predicted), np.inf, predicted) - truth, axis=-1)


def _known_pairs(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scores, labels = np.asarray(scores, float).ravel(), np.asarray(labels, float).ravel()
    known = ~np.isnan(scores + labels)
    return scores[known], labels[known]


def _counts_by_threshold(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positives and negatives accepted as the threshold falls through the distinct scores, from none."""
    scores, labels = _known_pairs(scores, labels)
    ranks = np.unique(-scores, return_inverse=True)[1] + 1
    return np.bincount(ranks, labels, 1).cumsum(), np.bincount(ranks, 1 - labels, 1).cumsum()
