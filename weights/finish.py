"""The default model's last lesson, in which the labels that people made weigh as much as the ensemble's."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import facefit
from facefit.cascade.cascade import Cascade
from facefit.cascade.features import Features
from facefit.cascade.heads import LabelOffset
from facefit.cascade.networks import Network
from facefit.cascade.stages import MixtureStage
from facefit.geometry import fit_transforms
from facefit.training.context import TrainingContext
from facefit.training.methods.neural import NeuralRecipe, StagePlan, with_mirror


@dataclass(frozen=True)
class Finish(NeuralRecipe):
    """Every network goes on from its counterpart in `start`. A stage without steps stays as it is."""

    start: Any = None

    def learn_stage(
        self, context: TrainingContext, before: list[MixtureStage], plan: StagePlan
    ) -> MixtureStage:
        if plan.steps:
            return super().learn_stage(context, before, plan)
        return with_mirror(self.start.stages[len(before)], None)

    def first_weights(self, before: list[MixtureStage], plan: StagePlan) -> tuple[Features, Network]:
        start: Cascade = self.start
        if len(before) == len(start.stages):
            return start.heads[0].features, start.heads[0].network
        (expert,) = start.stages[len(before)].experts
        return expert.features, expert.regressor


def with_offset_of(human: facefit.Dataset, model: facefit.Model) -> facefit.Model:
    """Its label offset becomes the median way from its fits to these labels. The ensemble's would dilute that."""
    heads = tuple(head for head in model.cascade.heads if not isinstance(head, LabelOffset))
    plain = replace(model, cascade=replace(model.cascade, heads=heads))
    fitted = np.concatenate([plain.align(sample.image, sample.box).points for sample in human])
    prototype = heads[0].features.prototype
    misses = (human.points - fitted) @ fit_transforms(fitted, prototype)[..., :2].swapaxes(1, 2)
    offset = LabelOffset(prototype, np.nanmedian(misses, axis=0))
    return replace(model, cascade=replace(model.cascade, heads=(*heads, offset)))
