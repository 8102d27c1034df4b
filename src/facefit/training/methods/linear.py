"""What the linear methods share: projections, sums over chunks, and the two folds of samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from facefit._native.dot import TOP_ACTIVATION
from facefit._util.parallel import cores
from facefit.cascade.cascade import Cascade
from facefit.cascade.features import Features
from facefit.cascade.layers import DEFORMATION, Dense
from facefit.cascade.regressors import Block, Linear
from facefit.cascade.stages import Stage
from facefit.cascade.workspace import MAX_FEATURES
from facefit.schemes import Indices
from facefit.training.context import TrainingContext
from facefit.training.data import starts
from facefit.training.data.augment import Augmentation
from facefit.training.data.crops import REFERENCE_SIDE, TrainingCrops
from facefit.training.data.samples import Samples
from facefit.training.solvers.ridge import Sums, principal_components

RIGIDITY = 4.0  # λ of MIX (10): gives the deformation features about the spread of the others
OUTLIERS = 0.05
STARTS_A_COPY = 3

_SAMPLES_AN_OBJECT = 30  # the paper's 15 starts for each face and its mirror
_SAMPLE_RANGE = (24_000, 96_000)
_FEWEST_SAMPLES = 300
_MOST_INPUTS = 2040  # of a regressor: time grows with the square
_FEWEST_COMPONENTS = 2
_PROJECTION_DESCRIPTORS = 200_000
_CHUNK = 3072
_CHUNKS_A_CORE = 4
_BOXES = starts.BoxNoise(shift=0.14, scale=1.3)
_PERTURBED_SHARE = 0.25
_SWAPPED_SHARE = 0.4
_MOST_SWAPPED_GAIN = 1.5


def sample_count(n_objects: int, effort: float, side: int) -> int:
    """The paper's number; more for few objects, and fewer for very many."""
    fewest = _SAMPLE_RANGE[0] * (REFERENCE_SIDE / side) ** 2
    most = max(_SAMPLE_RANGE[1], STARTS_A_COPY * n_objects)
    return max(int(effort * np.clip(_SAMPLES_AN_OBJECT * n_objects, fewest, most)), _FEWEST_SAMPLES)


def projected(features: Features, samples: Samples, most: int = MAX_FEATURES) -> Features:
    """The features, with each point's descriptors projected on their principal components."""
    some = samples[:: max(1, len(samples) * features.n_points // _PROJECTION_DESCRIPTORS)]
    descriptors = some.survey(features).features.swapaxes(0, 1) / np.float32(TOP_ACTIVATION)
    n_components = int(np.clip(_MOST_INPUTS // features.n_points - DEFORMATION, _FEWEST_COMPONENTS, most))
    directions, mean, _ = principal_components(descriptors, n_components)
    projection = Dense.of(directions, np.zeros((features.n_points, n_components)))
    return replace(features, projection=replace(projection, bias=-(mean @ projection.matrix)[:, 0]))


def block_regressor(groups: Sequence[Indices], solutions: Sequence[np.ndarray]) -> Linear:
    """From each group's weights, with the bias last."""
    pairs = zip(groups, solutions, strict=True)
    return Linear(
        tuple(Block(group, group, Dense.of(solution[:-1], solution[-1])) for group, solution in pairs)
    )


def _chunk_sums(probes: Sequence[Cascade], chunk: Samples, weights: np.ndarray) -> list[Sums]:
    sums = []
    for through, column in zip(probes, weights.T, strict=True):
        seen = chunk[column > 0].observe(through)
        inputs, targets = (
            array.reshape(len(array), math.prod(array.shape[1:])) for array in (seen.features, seen.steps)
        )
        sums.append(Sums.of(inputs, targets, column[column > 0]))
    return sums


def accumulate(
    context: TrainingContext, probes: Sequence[Cascade], samples: Samples, weights: np.ndarray
) -> list[Sums]:
    """The normal equations through each probe, under (n, probes) weights, without the worst samples (MIX 3.4)."""
    residuals = np.nan_to_num(samples.residuals, nan=np.inf)
    weights = weights * (residuals <= np.quantile(residuals, 1 - OUTLIERS, method="lower"))[:, None]
    chunks = samples.chunks(_CHUNK)
    shares = np.split(weights, range(_CHUNK, len(weights), _CHUNK))
    work = partial(_chunk_sums, probes)
    wave = _CHUNKS_A_CORE * cores()
    totals = None
    for first in range(0, len(chunks), wave):  # in waves, so that finished sums cannot pile up
        for sums in context.executor.map(work, chunks[first : first + wave], shares[first : first + wave]):
            totals = sums if totals is None else list(map(Sums.plus, totals, sums))
    assert totals
    return totals


@dataclass
class Folds:
    """The training samples, in the two halves over which γ is validated."""

    context: TrainingContext
    halves: list[Samples]

    @classmethod
    def draw(cls, context: TrainingContext, effort: float, amounts: Augmentation) -> "Folds":
        random = context.random("starts")

        def start(copies: TrainingCrops) -> np.ndarray:
            boxed = starts.from_boxes(copies, context.start, random, _BOXES)
            moved = starts.perturbed(copies.points, context.mean, context.basis, random, 1.0)
            return np.where(random.random((len(copies), 1, 1)) < _PERTURBED_SHARE, moved, boxed)

        count = sample_count(len(context.training), effort, context.training.side) // (2 * STARTS_A_COPY)
        halves = []
        for fold in range(2):
            rows = np.resize(random.permutation(np.flatnonzero(context.folds == fold)), count)
            halves.append(
                Samples.of(context.copies(context.training, rows, amounts, fold), start, STARTS_A_COPY)
            )
        return cls(context, halves)

    def advance(self, stage: Stage) -> None:
        self.halves = [half.after([stage]) for half in self.halves]

    def for_stage(self, number: int) -> list[Samples]:
        """What stage `number`, from 1, learns from: the residuals so far, some of them swapped between samples."""
        random = self.context.random("swaps", number)
        share = _SWAPPED_SHARE if number > 1 else 0.0
        return [
            replace(
                half,
                shapes=starts.with_swapped_errors(half.shapes, half.truth, random, share, _MOST_SWAPPED_GAIN),
            )
            for half in self.halves
        ]
