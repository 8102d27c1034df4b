"""HPR: views, then parts, with a fit score that halts and occlusion that zeroes features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from facefit._util.parallel import in_parallel
from facefit.cascade.cascade import Cascade
from facefit.cascade.features import Features
from facefit.cascade.heads import ScoreHead
from facefit.cascade.hpr_score import FitScorer
from facefit.cascade.layers import Dense
from facefit.cascade.outputs import POINTS, SCORE
from facefit.cascade.regressors import Restart
from facefit.cascade.stages import ViewStage
from facefit.geometry import box_centres, box_sizes, shape_sizes
from facefit.schemes import Indices
from facefit.training.context import TrainingContext
from facefit.training.data.augment import Augmentation
from facefit.training.data.confidence_samples import ConfidenceSamples
from facefit.training.data.samples import Samples, probe
from facefit.training.heads.error import learn_error
from facefit.training.heads.pose import view_angles
from facefit.training.methods.hpr_parts import hierarchy
from facefit.training.methods.hpr_score import learn_scorer
from facefit.training.methods.linear import (
    RIGIDITY,
    STARTS_A_COPY,
    Folds,
    accumulate,
    block_regressor,
    projected,
)
from facefit.training.solvers.classifiers import large_classifier
from facefit.training.solvers.ridge import Ridge, Sums, cross_validated_ridge

# The frame's size and the cell's side of each holistic stage, and last of the parts' stages.
SIZES = (40, 40, 52, 72, 96, 112, 128, 128)
CELLS = (5, 5, 5, 5, 5, 5, 4, 4)
AUGMENTATION = Augmentation(warp=0.6, light=0.5, roll=0.12, occluded=0.25, coarse=0.05)
VIEW_LIMIT = 22.5  # degrees of yaw
N_VIEWS = 3

_SCORED_LIKE = 3  # the holistic stage whose frame the last score has
_TRACK_FROM = 2  # among the holistic stages
_BETAS = (0.0, 10.0, 30.0, 100.0)
_BORROWED = 0.15  # the weight of other views' samples: side views have too few of their own
_CLASSIFIER_SAMPLES = 4000  # from each fold, at most
_CLASSIFIER_PENALTY = 0.01
_ZERO_ABOVE = 0.7
_PART_SHARES = np.linspace(0, 1, 5)
_HALTING_QUANTILES = np.arange(0.1, 1, 0.1)
_HALTING_COST = 1.002  # how much halting may raise the validation error


@dataclass(frozen=True)
class HprRecipe:
    """Each piece can be left out, to measure what it gives. `parts` is "derived", "direct" or "none"."""

    views: bool = True
    parts: str = "derived"
    zeroing: bool = True
    propagation: bool = True
    effort: float = 1.0
    method: ClassVar[str] = "hpr"

    def train(self, context: TrainingContext) -> Cascade:
        frames = zip(context.frame_sizes(SIZES), CELLS, strict=True)
        *holistic, fine = (Features(context.mean, size, (cell,), "scale", RIGIDITY) for size, cell in frames)
        layers = hierarchy(context.scheme, context.mean) if self.parts != "none" else ()
        everything = (tuple(range(context.n_points)),)
        plans = [(features, everything) for features in holistic] + [(fine, layer) for layer in layers]
        folds = Folds.draw(context, self.effort, AUGMENTATION)
        attempts = ConfidenceSamples.draw(context, self.effort)
        resumable = context.checkpoints.resumable
        stages: list[ViewStage] = []
        if self.views:
            stages.append(resumable("views", _view_starts, holistic[0], folds))
            folds.advance(stages[0])
            attempts = attempts.after(stages)
        first = len(stages)
        for number, (features, groups) in enumerate(plans, 1):
            chooses = self.views and features is not fine
            halves = folds.for_stage(number)
            stage = resumable(
                f"stage-{number}", self._learn, features, groups, chooses, halves, attempts, stages
            )
            stages.append(stage)
            folds.advance(stage)
            attempts = attempts.after([stage])
            context.log.say(f"stage {number}: validation NME {context.validation_error(stages):.2f}")
        scored = projected(holistic[_SCORED_LIKE], attempts.training)
        head = ScoreHead(scored, learn_scorer(scored, attempts, occlusion=True, propagate=self.propagation))
        for index in range(len(stages) - len(layers), len(stages)):
            stages[index] = _with_halting(context, stages, index)
        return Cascade(
            context.n_points,
            tuple(stages),
            (head, learn_error(scored, attempts)),
            refine_from=first,
            track_from=first + _TRACK_FROM,
        )

    def _learn(
        self,
        features: Features,
        groups: Sequence[Indices],
        chooses_view: bool,
        halves: list[Samples],
        attempts: ConfidenceSamples,
        before: list[ViewStage],
    ) -> ViewStage:
        context = attempts.context
        features = projected(features, halves[0])
        scorer = learn_scorer(features, attempts, occlusion=True, propagate=self.propagation)
        scorer = replace(scorer, zero_above=_ZERO_ABOVE if self.zeroing else 1.0)
        through = probe(context.n_points, features, scorer)
        sums = []
        for half in halves:
            weights = np.eye(N_VIEWS)[_views(context, half)] if self.views else np.ones((len(half), 1))
            own = accumulate(context, [through] * weights.shape[1], half, weights)
            everyone = reduce(Sums.plus, own)
            sums.append([view.plus(everyone, _BORROWED if self.views else 0.0) for view in own])
        solve = partial(_solve_blocks, groups=groups, width=features.width, derived=self.parts == "derived")
        by_view = in_parallel(solve, zip(*sums, strict=True))
        stage = ViewStage(
            features, tuple(block_regressor(groups, blocks) for blocks in by_view), scorer=scorer
        )
        reached = context.held_out.after(before)
        if len(groups) > 1:
            shares = _useful_shares(reached, stage, groups)
            scaled = (
                [block * share for block, share in zip(blocks, shares, strict=True)] for blocks in by_view
            )
            stage = replace(stage, regressors=tuple(block_regressor(groups, blocks) for blocks in scaled))
        if not chooses_view:
            return stage
        classifier = _view_classifier(context, features, scorer, halves)
        options = [replace(stage, classifier=classifier, beta=beta) for beta in _BETAS]
        return min(options, key=lambda option: context.mean_error(reached.after([option])))


def _views(context: TrainingContext, samples: Samples) -> np.ndarray:
    """(n,) 0, 1 or 2 for the true shapes."""
    return np.digitize(view_angles(context, samples.copies.points), [-VIEW_LIMIT, VIEW_LIMIT])[samples.rows]


def _view_classifier(
    context: TrainingContext, features: Features, scorer: FitScorer | None, halves: list[Samples]
) -> Dense:
    """HPR (5): one logistic classifier for each view, on the features of the whole shape."""
    samples = [half[:: max(STARTS_A_COPY, len(half) // _CLASSIFIER_SAMPLES)] for half in halves]
    inputs = np.concatenate(
        [part.survey(features, scorer).features.reshape(len(part), -1) for part in samples]
    )
    views = np.concatenate([_views(context, part) for part in samples])

    def learn(view: int) -> np.ndarray:
        return large_classifier(inputs, views == view, _CLASSIFIER_PENALTY, hinge=False)

    solutions = np.transpose(in_parallel(learn, range(N_VIEWS)))
    return Dense.of(solutions[:-1], solutions[-1])


def _view_starts(features: Features, folds: Folds) -> ViewStage:
    """A stage that only picks a view and jumps to that view's mean shape in the box."""
    context = folds.context
    half = folds.halves[0]
    features = projected(features, half)
    views = _views(context, half)
    boxes = half.copies.boxes[half.rows]
    in_box = (half.truth - box_centres(boxes)[:, None]) / box_sizes(boxes)[:, None, None]
    means = [
        in_box[views == view].mean(axis=0) if (views == view).any() else context.start
        for view in range(N_VIEWS)
    ]
    restarts = (Restart((mean - context.start.mean(axis=0)) / shape_sizes(context.start)) for mean in means)
    return ViewStage(features, tuple(restarts), _view_classifier(context, features, None, folds.halves))


def _solve_blocks(
    pair: tuple[Sums, Sums], groups: Sequence[Indices], width: int, derived: bool
) -> list[np.ndarray]:
    """Each group's weights, with the bias last."""
    if len(groups) == 1:
        return [cross_validated_ridge(*pair).weights]
    holistic = cross_validated_ridge(*pair) if derived else None
    blocks = []
    for group in groups:
        inputs, outputs = ((np.array(group)[:, None] * size + np.arange(size)).ravel() for size in (width, 2))
        rows = np.append(inputs, -1)
        first, second = (Sums(sums.xx[np.ix_(rows, rows)], sums.xy[np.ix_(rows, outputs)]) for sums in pair)
        if holistic:
            wholes = (holistic.weights, *holistic.by_fold)
            ridge = _derived(first, second, [whole[np.ix_(inputs, outputs)] for whole in wholes])
        else:
            ridge = cross_validated_ridge(first, second)
        blocks.append(ridge.weights)
    return blocks


def _derived(first: Sums, second: Sums, blocks: list[np.ndarray]) -> Ridge:
    """HPR (11) to (13): a part reads its own features through W, orthonormal and taken from the holistic
    regressor's block, and only the small map from there is fitted. `blocks` are from both folds, then each."""
    # U Vᵀ is the orthonormal matrix nearest to a block, and unlike U alone it is comparable between folds.
    factors = (np.linalg.svd(block, full_matrices=False) for block in blocks)
    both, of_first, of_second = (block_diag(u @ vt, np.float32(1)) for u, _, vt in factors)
    # Each fold's W meets the other fold's residuals; on its own, the small map would trust W's noise.
    crossed = (of_second, first), (of_first, second)
    small = cross_validated_ridge(*(Sums(w.T @ sums.xx @ w, w.T @ sums.xy) for w, sums in crossed))
    return small._replace(weights=both @ small.weights)


def _useful_shares(held_out: Samples, stage: ViewStage, groups: Sequence[Indices]) -> np.ndarray:
    """For each part, how much of its step, from none to all, leaves the least error on held-out objects."""
    steps = held_out.fit([stage])[POINTS] - held_out.shapes
    misses = (
        held_out.shapes + _PART_SHARES[:, None, None, None] * steps - held_out.copies.labels[held_out.rows]
    )
    errors = np.nansum(np.linalg.norm(misses, axis=-1) / shape_sizes(held_out.truth)[:, None], axis=1)
    return _PART_SHARES[[errors[:, group].sum(axis=1).argmin() for group in groups]]


def _with_halting(context: TrainingContext, stages: list[ViewStage], index: int) -> ViewStage:
    """The stage with the lowest threshold d (Algorithm 1) that costs the validation faces next to nothing."""
    reached = context.held_out.after(stages[:index])
    stage = stages[index]
    allowed = _HALTING_COST * context.mean_error(reached.after(stages[index:]))
    for threshold in np.quantile(reached.fit([stage])[SCORE], _HALTING_QUANTILES):
        halting = replace(stage, halt_above=max(float(threshold), 0.0))
        if context.mean_error(reached.after([halting, *stages[index + 1 :]])) <= allowed:
            return halting
    return stage
