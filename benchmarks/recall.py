"""How many labelled faces are found before false ones reach a given rate."""

from collections.abc import Iterable

import numpy as np

from facefit.geometry import box_sizes
from facefit.training.scenes import Scene, matches

SMALLEST = 32  # pixels of a face that counts
MIN_FACE = 28  # that facefit is told to look for
RATES = (0.1, 1)  # false faces an image

Results = Iterable[tuple[np.ndarray, np.ndarray]]  # scores and boxes, for each scene


def hits(scenes: list[Scene], results: Results) -> list[np.ndarray]:
    """For each scene, (faces, rates): 1 where found, and NaN for a face that does not count.

    A box on no labelled face, and a second box on one, is false.
    """
    best, false = [], []
    for scene, (scores, boxes) in zip(scenes, results, strict=True):
        same = matches(boxes, scene.boxes)
        found = np.full(len(scene.boxes), -np.inf)
        for row in np.argsort(-scores):
            if len(free := np.flatnonzero(same[row] & ~scene.ignored & (found == -np.inf))):
                found[free[0]] = scores[row]
            elif not (same[row] & scene.ignored).any():
                false.append(scores[row])
        best.append(np.where(~scene.ignored & (box_sizes(scene.boxes) >= SMALLEST), found, np.nan)[:, None])
    ranked = sorted(false, reverse=True) + [-np.inf] * len(scenes) * 2
    limits = [ranked[int(rate * len(scenes))] for rate in RATES]
    return [np.where(np.isnan(found), np.nan, found > limits) for found in best]


def recalls(scenes: list[Scene], results: Results) -> list[float]:
    return np.nanmean(np.concatenate(hits(scenes, results)), axis=0).tolist()
