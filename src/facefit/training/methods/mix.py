"""MIX, with SDM and TI-SDM as its simplest cases."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from facefit._util.parallel import in_parallel
from facefit.cascade.cascade import Cascade
from facefit.cascade.features import Features
from facefit.cascade.heads import ScoreHead
from facefit.cascade.stages import Expert, MixtureStage, Stage
from facefit.training.context import TrainingContext
from facefit.training.data import starts
from facefit.training.data.augment import Augmentation
from facefit.training.data.confidence_samples import ConfidenceSamples
from facefit.training.data.samples import Samples, probe
from facefit.training.data.shape_model import cluster_shapes
from facefit.training.heads.error import learn_error
from facefit.training.methods.hpr_score import learn_scorer
from facefit.training.methods.linear import RIGIDITY, Folds, accumulate, block_regressor, projected
from facefit.training.solvers.ridge import cross_validated_ridge

# The frame's size and the cell's side of each stage; validation decides how many are kept.
SIZES = (40, 40, 52, 72, 96, 112, 128)
CELLS = (5, 5, 5, 5, 5, 5, 4)
AUGMENTATION = Augmentation(warp=0.6, light=0.5, roll=0.12, occluded=0.08, coarse=0.05)

_SCORED_LIKE = 3  # the stage whose frame the score has
_TRACK_FROM = 2
_TEMPERATURE = 2.7  # of the gate, over the mean misfit of a training shape to its prototype
_LEAST_MISFIT = 1e-6
_FINE_NOISE = 0.01
_FINE_TRUE_SHARE = 0.3


@dataclass(frozen=True)
class MixRecipe:
    """MIX, or a part of it.

    Attributes:
        invariant: warp to the prototype by an affine map (6), and not only by shift and scale.
        constrained: add the deformation features (10).
        effort: scales the number of training samples.
    """

    experts: int = 3
    invariant: bool = True
    constrained: bool = True
    effort: float = 1.0

    @property
    def method(self) -> str:
        if self.experts > 1 or self.constrained:
            return "mix"
        return "ti-sdm" if self.invariant else "sdm"

    def train(self, context: TrainingContext) -> Cascade:
        prototypes, inverse_temperature = self._prototypes(context)
        transform = context.invariance if self.invariant else "scale"
        rigidity = RIGIDITY if self.constrained else 0.0
        frames = list(zip(context.frame_sizes(SIZES), CELLS, strict=True))
        folds = Folds.draw(context, self.effort, AUGMENTATION)
        stages: list[Stage] = []
        error = np.inf
        for number, (size, cell) in enumerate([*frames, frames[-1]], 1):  # the last is the fine cascade
            features = [Features(prototype, size, (cell,), transform, rigidity) for prototype in prototypes]
            halves = folds.for_stage(number) if number <= len(frames) else _fine_samples(context, folds)
            stage = context.checkpoints.resumable(
                f"stage-{number}", _learn, context, features, inverse_temperature, halves
            )
            new_error = context.validation_error([*stages, stage])
            is_kept = not stages or new_error < error
            context.log.say(
                f"stage {number}: validation NME {new_error:.2f}{'' if is_kept else ', not kept'}"
            )
            if is_kept:
                stages.append(stage)
                error = new_error
                folds.advance(stage)
        del folds, halves
        size, cell = frames[_SCORED_LIKE]
        scored = Features(context.mean, size, (cell,), transform, RIGIDITY)
        heads = context.checkpoints.resumable(
            "score", _learn_heads, context, stages, scored, self.effort
        ).heads
        return Cascade(context.n_points, tuple(stages), heads, track_from=min(_TRACK_FROM, len(stages) - 1))

    def _prototypes(self, context: TrainingContext) -> tuple[np.ndarray, float]:
        """The experts' prototypes, and the inverse temperature of their gate."""
        if self.experts == 1:
            return context.mean[None], 0.0
        random = context.random("clusters")
        prototypes, misfit = cluster_shapes(
            context.shapes, context.mean, context.scheme, self.experts, random
        )
        return prototypes, 1 / (_TEMPERATURE * max(misfit, _LEAST_MISFIT))


def _gate(features: list[Features], inverse_temperature: float, samples: Samples) -> np.ndarray:
    """(n, experts) soft assignments (18)."""
    misfits = [samples.observe(probe(samples.n_points, own, looks=False)).misfit for own in features]
    weights = softmax(-inverse_temperature * np.nan_to_num(misfits).T, axis=1)
    return weights * (weights >= MixtureStage.negligible * weights.max(axis=1, keepdims=True))


def _fine_samples(context: TrainingContext, folds: Folds) -> list[Samples]:
    """For the appended fine cascade: the truth under a little noise, beside the fits that it will meet."""
    random = context.random("fine")
    halves = []
    for half in folds.halves:
        is_true = random.random((len(half), 1, 1)) < _FINE_TRUE_SHARE
        shapes = starts.noisy(np.where(is_true, half.truth, half.shapes), random, _FINE_NOISE)
        halves.append(replace(half, shapes=shapes))
    return halves


def _learn(
    context: TrainingContext, features: list[Features], inverse_temperature: float, halves: list[Samples]
) -> MixtureStage:
    projection = projected(features[len(features) // 2], halves[0]).projection  # one serves all experts
    features = [replace(own, projection=projection) for own in features]
    probes = [probe(context.n_points, own) for own in features]
    sums = [accumulate(context, probes, half, _gate(features, inverse_temperature, half)) for half in halves]
    ridges = in_parallel(lambda pair: cross_validated_ridge(*pair), zip(*sums, strict=True))
    everything = [tuple(range(context.n_points))]
    regressors = (block_regressor(everything, [ridge.weights]) for ridge in ridges)
    return MixtureStage(tuple(map(Expert, features, regressors)), inverse_temperature)


def _learn_heads(context: TrainingContext, stages: list[Stage], features: Features, effort: float) -> Cascade:
    samples = ConfidenceSamples.draw(context, effort).after(stages)
    features = projected(features, samples.training)
    score = ScoreHead(features, learn_scorer(features, samples, occlusion=False))
    return Cascade(context.n_points, (), (score, learn_error(features, samples)))
