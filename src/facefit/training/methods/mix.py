"""MIX, with SDM and TI-SDM as its simplest cases."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from facefit._util.parallel import in_parallel
from facefit.cascade.cascade import Cascade
from facefit.cascade.stages import Expert, Stage
from facefit.kernels.fitting import NEGLIGIBLE
from facefit.training.context import Course
from facefit.training.data import starts
from facefit.training.data.augment import Augmentation
from facefit.training.data.confidence_samples import Trials
from facefit.training.data.samples import Samples
from facefit.training.data.shape_model import cluster_shapes
from facefit.training.methods.hpr_score import judged
from facefit.training.methods.linear import (
    RIGIDITY,
    Folds,
    accumulate,
    block_regressor,
    projected,
    with_regressors,
)
from facefit.training.solvers.ridge import cross_validated_ridge

# Frame size and cell side of each stage; validation decides how many are kept.
SIZES, CELLS = [40, 40, 52, 72, 96, 112, 128], [5, 5, 5, 5, 5, 5, 4]
AUGMENTATION = Augmentation(warp=0.6, light=0.5, roll=0.12, occluded=0.08, coarse=0.05)
_TEMPERATURE = 2.7  # of the gate, over the mean misfit of a training shape to its prototype
_FINE_NOISE, _FINE_SHARE = 0.01, 0.3


@dataclass(frozen=True)
class MixRecipe:
    """Attributes:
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
        return "mix" if self.experts > 1 or self.constrained else "ti-sdm" if self.invariant else "sdm"

    def train(self, course: Course) -> Cascade:
        prototypes, sharpness = course.mean[None], 0.0
        if self.experts > 1:
            random = course.random("clusters")
            prototypes, misfit = cluster_shapes(
                course.shapes, course.mean, course.scheme, self.experts, random
            )
            sharpness = 1 / (_TEMPERATURE * max(misfit, 1e-6))
        experts, transform = tuple(map(Expert, prototypes)), course.invariance if self.invariant else "scale"
        blanks = [
            Stage(
                size, (cell,), transform, experts, sharpness=sharpness, rigidity=RIGIDITY * self.constrained
            )
            for size, cell in zip(course.frame_sizes(SIZES), CELLS, strict=True)
        ]
        stages: list[Stage] = []
        folds, error = Folds.draw(course, self.effort, AUGMENTATION), np.inf
        for number, blank in enumerate([*blanks, blanks[-1]], 1):
            lessons = folds.lessons(number) if number <= len(blanks) else _fine_lessons(course, folds)
            (stage,) = course.resumable(f"stage-{number}", _learn, course, blank, lessons)
            new_error = course.validation_error([*stages, stage])
            kept = not stages or new_error < error
            course.progress.say(
                f"stage {number}: validation NME {new_error:.2f}{'' if kept else ', not kept'}"
            )
            if kept:
                stages, error = [*stages, stage], new_error
                folds.advance(stage)
        del folds, lessons
        last = Stage(blanks[3].size, blanks[3].cells, transform, (Expert(course.mean),), rigidity=RIGIDITY)
        (scorer,) = course.resumable("score", _learn_score, course, stages, last, self.effort)
        return Cascade((*stages, scorer), track_from=min(2, len(stages) - 1))


def _gate(stage: Stage, samples: Samples) -> np.ndarray:
    """(n, experts) soft assignments (18)."""
    cascade = Cascade((stage,))
    misfits = [
        samples.observe(cascade, expert, describe=False).misfit for expert in range(len(stage.experts))
    ]
    weights = softmax(-stage.sharpness * np.nan_to_num(misfits).T, axis=1)
    return weights * (weights >= NEGLIGIBLE * weights.max(axis=1, keepdims=True))


def _fine_lessons(course: Course, folds: Folds) -> list[Samples]:
    """For the appended fine cascade: the truth under a little noise, beside the fits that it will meet."""
    random, lessons = course.random("fine"), []
    for half in folds.halves:
        true = random.random((len(half), 1, 1)) < _FINE_SHARE
        lessons.append(
            replace(half, shapes=starts.noisy(np.where(true, half.truth, half.shapes), random, _FINE_NOISE))
        )
    return lessons


def _learn(course: Course, blank: Stage, lessons: list[Samples]) -> list[Stage]:
    stage, everything = projected(blank, lessons[0]), [tuple(range(len(course.scheme)))]
    sums = [accumulate(course, stage, half, _gate(stage, half)) for half in lessons]
    ridges = in_parallel(lambda pair: cross_validated_ridge(*pair), zip(*sums, strict=True))
    return [with_regressors(stage, [block_regressor(everything, [ridge.weights]) for ridge in ridges])]


def _learn_score(course: Course, stages: list[Stage], blank: Stage, effort: float) -> list[Stage]:
    trials = Trials.draw(course, effort).after(stages)
    return [judged(projected(blank, trials.training), trials, occlusion=False)]
