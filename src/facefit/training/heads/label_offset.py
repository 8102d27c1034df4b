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
    fitted = context.fitted(
        stages[: max(2, (len(stages) + 1) // 3)]
    )  # later stages know these faces by heart
    to_mean = fit_transforms(fitted, context.mean)[..., :2]
    misses = (context.training.labels - fitted) @ to_mean.swapaxes(1, 2)
    typical = np.ma.median(np.ma.masked_invalid(misses), axis=0).filled(0)
    return LabelOffset(context.mean, (typical - mirrored(typical, mirror)) / 2)
