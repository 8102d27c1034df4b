"""What the linear methods share: projections, sums over chunks, and the two folds of samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from facefit._util.parallel import cores
from facefit.cascade.cascade import Cascade
from facefit.cascade.regressors import Dense, Linear, Restart
from facefit.cascade.stages import Stage
from facefit.schemes import Indices
from facefit.training.context import Course
from facefit.training.data import starts
from facefit.training.data.augment import Augmentation
from facefit.training.data.crops import Crops
from facefit.training.data.samples import Samples
from facefit.training.solvers.ridge import Sums, principal_components

RIGIDITY = 4.0  # λ of MIX (10): gives the deformation features about the spread of the others
OUTLIERS = 0.05
STARTS_A_COPY = 3
_FEATURES = 2040  # of a regressor, at most: time grows with the square
_CHUNK = 3072
_SWAPPED = 0.4


def sample_count(objects: int, effort: float, side: int) -> int:
    """The paper's 15 starts for each face and its mirror; more for few objects, fewer for very many."""
    fewest = 24_000 * (256 / side) ** 2
    return max(int(effort * np.clip(30 * objects, fewest, max(96_000, STARTS_A_COPY * objects))), 300)


def projected(stage: Stage, samples: Samples, most: int = 64) -> Stage:
    """Give the stage's experts one projection of each point's descriptors on their principal components."""
    points = samples.shapes.shape[1]
    some = samples[:: max(1, len(samples) * points // 200_000)]
    descriptors = some.observe(Cascade((stage,)), len(stage.experts) // 2).features
    directions, mean, _ = principal_components(descriptors, int(np.clip(_FEATURES // points - 2, 2, most)))
    projection = Dense.of(directions, np.zeros(directions.shape[::2]))
    projection = replace(projection, bias=-(mean @ projection.matrix)[:, 0])
    return replace(stage, experts=tuple(replace(expert, projection=projection) for expert in stage.experts))


def block_regressor(groups: Sequence[Indices], solutions: Sequence[np.ndarray]) -> Linear:
    return Linear(tuple(groups), tuple(Dense.of(solution[:-1], solution[-1]) for solution in solutions))


def with_regressors(stage: Stage, regressors: Sequence[Linear | Restart]) -> Stage:
    pairs = zip(stage.experts, regressors, strict=True)
    return replace(stage, experts=tuple(replace(expert, regressor=regressor) for expert, regressor in pairs))


def _chunk_sums(cascade: Cascade, chunk: Samples, weights: np.ndarray) -> list[Sums]:
    sums = []
    for expert, column in enumerate(weights.T):
        seen = chunk[column > 0].observe(cascade, expert)
        inputs, targets = (
            array.reshape(len(array), math.prod(array.shape[1:])) for array in (seen.features, seen.steps)
        )
        sums.append(Sums.of(inputs, targets, column[column > 0]))
    return sums


def accumulate(course: Course, stage: Stage, samples: Samples, weights: np.ndarray) -> list[Sums]:
    """Each expert's normal equations under (n, experts) weights, without the worst samples (MIX 3.4)."""
    residuals = np.nan_to_num(samples.residuals, nan=np.inf)
    weights = weights * (residuals <= np.quantile(residuals, 1 - OUTLIERS, method="lower"))[:, None]
    chunks, shares = samples.chunks(_CHUNK), np.split(weights, range(_CHUNK, len(weights), _CHUNK))
    work, totals, wave = partial(_chunk_sums, Cascade((stage,))), None, 4 * cores()
    for first in range(0, len(chunks), wave):  # in waves, so that finished sums cannot pile up
        for sums in course.executor.map(work, chunks[first : first + wave], shares[first : first + wave]):
            totals = sums if totals is None else list(map(Sums.plus, totals, sums))
    assert totals
    return totals


@dataclass
class Folds:
    """The training samples, in the two halves over which γ is validated."""

    course: Course
    halves: list[Samples]

    @classmethod
    def draw(cls, course: Course, effort: float, amounts: Augmentation) -> "Folds":
        random = course.random("starts")

        def start(copies: Crops) -> np.ndarray:
            boxed = starts.from_boxes(copies, course.start, random, 0.14, 1.3)
            moved = starts.perturbed(copies.points, course.mean, course.basis, random, 1.0)
            return np.where(random.random((len(copies), 1, 1)) < 0.25, moved, boxed)

        halves = []
        for fold in range(2):
            count = sample_count(len(course.training), effort, course.training.side) // (2 * STARTS_A_COPY)
            rows = np.resize(random.permutation(np.flatnonzero(course.folds == fold)), count)
            halves.append(
                Samples.of(course.copies(course.training, rows, amounts, fold), start, STARTS_A_COPY)
            )
        return cls(course, halves)

    def advance(self, stage: Stage) -> None:
        self.halves = [half.after([stage]) for half in self.halves]

    def lessons(self, number: int) -> list[Samples]:
        """What stage `number` learns from: the residuals so far, some of them swapped between samples."""
        random, share = self.course.random("swaps", number), _SWAPPED * (number > 1)
        return [
            replace(half, shapes=starts.with_swapped_errors(half.shapes, half.truth, random, share, 1.5))
            for half in self.halves
        ]
