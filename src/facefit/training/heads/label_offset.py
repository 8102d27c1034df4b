"""Learning the side to which the labels tend."""

from collections.abc import Sequence

import numpy as np

from facefit.cascade.heads import LabelOffset
from facefit.cascade.stages import Stage
from facefit.geometry import fit_transforms
from facefit.training.context import TrainingContext
from facefit.training.data.shape_model import mirrored

_FEWEST_OBJECTS = 50


def learn_label_offset(context: TrainingContext, stages: Sequence[Stage]) -> LabelOffset | None:
    """The part of the fits' median error, on pictures as they were labelled, that a mirror reverses."""
    mirror = context.scheme.mirror
    if not mirror or len(context.training) < _FEWEST_OBJECTS:
        return None
    early = stages[: max(2, (len(stages) + 1) // 3)]  # later stages know these faces by heart
    typical = median_miss(context.fitted(early), context.training.labels, context.mean)
    return LabelOffset(context.mean, (typical - mirrored(typical, mirror)) / 2)


def median_miss(fitted: np.ndarray, labels: np.ndarray, prototype: np.ndarray) -> np.ndarray:
    """(p, 2) from fits to their labels, in the prototype's frame; 0 for a point that is never labelled."""
    misses = (labels - fitted) @ fit_transforms(fitted, prototype)[..., :2].swapaxes(1, 2)
    return np.ma.median(np.ma.masked_invalid(misses), axis=0).filled(0)
