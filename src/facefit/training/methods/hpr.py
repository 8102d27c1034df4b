"""HPR: views, then parts, with a fit score that halts and occlusion that zeroes features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from facefit._util.parallel import in_parallel
from facefit.cascade.cascade import Cascade
from facefit.cascade.regressors import Dense, Restart
from facefit.cascade.stages import Expert, Stage
from facefit.geometry import box_centres, box_sizes, shape_sizes
from facefit.schemes import Indices
from facefit.training.context import Course
from facefit.training.data.augment import Augmentation
from facefit.training.data.confidence_samples import Trials
from facefit.training.data.samples import Samples
from facefit.training.heads.pose import view_angles
from facefit.training.methods.hpr_parts import hierarchy
from facefit.training.methods.hpr_score import judged
from facefit.training.methods.linear import Folds, accumulate, block_regressor, projected, with_regressors
from facefit.training.solvers.classifiers import large_classifier
from facefit.training.solvers.ridge import Ridge, Sums, cross_validated_ridge

SIZES, CELLS = [40, 40, 52, 72, 96, 112, 128, 128], [5, 5, 5, 5, 5, 5, 4, 4]  # the last is for the parts
AUGMENTATION = Augmentation(warp=0.6, light=0.5, roll=0.12, occluded=0.25, coarse=0.05)
VIEW_LIMIT = 22.5
_BETAS = (0.0, 10.0, 30.0, 100.0)
_BORROWED = 0.15  # the weight of other views' samples: side views have too few of their own
_ZERO_ABOVE = 0.7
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

    def train(self, course: Course) -> Cascade:
        experts = (Expert(course.mean),) * (3 if self.views else 1)
        *holistic, fine = (
            Stage(size, (cell,), "scale", experts, "keep", rigidity=4.0)
            for size, cell in zip(course.frame_sizes(SIZES), CELLS, strict=True)
        )
        layers = hierarchy(course.scheme, course.mean) if self.parts != "none" else ()
        everything = (tuple(range(len(course.scheme))),)
        plans = [(blank, everything) for blank in holistic] + [(fine, layer) for layer in layers]
        stages: list[Stage] = []
        folds, trials = Folds.draw(course, self.effort, AUGMENTATION), Trials.draw(course, self.effort)
        if self.views:
            stages += course.resumable("views", _view_starts, holistic[0], folds)
            folds.advance(stages[0])
            trials = trials.after(stages)
        for number, (blank, groups) in enumerate(plans, 1):
            choosing = self.views and blank is not fine
            lessons = folds.lessons(number)
            stages += course.resumable(
                f"stage-{number}", self._learn, blank, groups, choosing, lessons, trials, stages
            )
            folds.advance(stages[-1])
            trials = trials.after(stages[-1:])
            course.progress.say(f"stage {number}: validation NME {course.validation_error(stages):.2f}")
        last = projected(replace(holistic[3], experts=experts[:1]), trials.training)
        stages.append(judged(last, trials, occlusion=True, propagate=self.propagation))
        for index in range(len(stages) - 1 - len(layers), len(stages) - 1):
            stages[index] = _with_halting(course, stages, index)
        return Cascade(tuple(stages), refine_from=int(self.views), track_from=int(self.views) + 2)

    def _learn(
        self,
        blank: Stage,
        groups: Sequence[Indices],
        choosing: bool,
        lessons: list[Samples],
        trials: Trials,
        before: list[Stage],
    ) -> list[Stage]:
        course = trials.course
        stage = judged(projected(blank, lessons[0]), trials, occlusion=True, propagate=self.propagation)
        assert stage.judge
        stage = replace(stage, judge=replace(stage.judge, zero_above=_ZERO_ABOVE if self.zeroing else 1.0))
        sums = []
        for half in lessons:
            weights = np.eye(3)[_views(course, half)] if self.views else np.ones((len(half), 1))
            own = accumulate(course, stage, half, weights)
            everyone = reduce(Sums.plus, own)
            sums.append([view.plus(everyone, _BORROWED * self.views) for view in own])
        solve = partial(_solve_blocks, groups=groups, width=stage.width, derived=self.parts == "derived")
        by_view = in_parallel(solve, zip(*sums, strict=True))
        stage = with_regressors(stage, [block_regressor(groups, blocks) for blocks in by_view])
        if len(groups) > 1:
            shares = _useful_shares(course.checks.after(before), stage, groups)
            scaled = (
                [block * share for block, share in zip(blocks, shares, strict=True)] for blocks in by_view
            )
            stage = with_regressors(stage, [block_regressor(groups, blocks) for blocks in scaled])
        if not choosing:
            return [stage]
        views, reached = _view_classifier(course, stage, lessons), course.checks.after(before)
        options = [[replace(stage, gate="view", views=views, sharpness=beta)] for beta in _BETAS]
        return min(options, key=lambda option: course.mean_error(reached.after(option)))


def _views(course: Course, samples: Samples) -> np.ndarray:
    """(n,) 0, 1 or 2 for the true shapes."""
    return np.digitize(view_angles(course, samples.copies.points), [-VIEW_LIMIT, VIEW_LIMIT])[samples.rows]


def _view_classifier(course: Course, stage: Stage, halves: list[Samples]) -> Dense:
    """HPR (5): one logistic classifier for each view, on the features of the whole shape."""
    samples = [half[:: max(3, len(half) // 4000)] for half in halves]
    features = np.concatenate([part.survey(stage).features.reshape(len(part), -1) for part in samples])
    views = np.concatenate([_views(course, part) for part in samples])
    solutions = np.transpose(
        in_parallel(lambda v: large_classifier(features, views == v, 0.01, hinge=False), range(3))
    )
    return Dense.of(solutions[:-1], solutions[-1])


def _view_starts(blank: Stage, folds: Folds) -> list[Stage]:
    """A stage that only picks a view and jumps to that view's mean shape in the box."""
    course, half = folds.course, folds.halves[0]
    stage, views, boxes = projected(blank, half), _views(course, half), half.copies.boxes[half.rows]
    in_box = (half.truth - box_centres(boxes)[:, None]) / box_sizes(boxes)[:, None, None]
    starts = [
        in_box[views == view].mean(axis=0) if (views == view).any() else course.start for view in range(3)
    ]
    restarts = [Restart((start - course.start.mean(axis=0)) / shape_sizes(course.start)) for start in starts]
    return [
        replace(
            with_regressors(stage, restarts), gate="view", views=_view_classifier(course, stage, folds.halves)
        )
    ]


def _solve_blocks(
    pair: tuple[Sums, Sums], groups: Sequence[Indices], width: int, derived: bool
) -> list[np.ndarray]:
    """Each group's weights, with the bias last."""
    if len(groups) == 1:
        return [cross_validated_ridge(*pair).weights]
    holistic, blocks = cross_validated_ridge(*pair) if derived else None, []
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


def _useful_shares(checks: Samples, stage: Stage, groups: Sequence[Indices]) -> np.ndarray:
    """For each part, how much of its step, from none to all, leaves the least error on held-out objects."""
    shares, steps = np.linspace(0, 1, 5), checks.fit([stage]).points - checks.shapes
    misses = checks.shapes + shares[:, None, None, None] * steps - checks.copies.labels[checks.rows]
    errors = np.nansum(np.linalg.norm(misses, axis=-1) / shape_sizes(checks.truth)[:, None], axis=1)
    return shares[[errors[:, group].sum(axis=1).argmin() for group in groups]]


def _with_halting(course: Course, stages: list[Stage], index: int) -> Stage:
    """The stage with the lowest threshold d (Algorithm 1) that costs the validation faces next to nothing."""
    reached, stage = course.checks.after(stages[:index]), stages[index]
    allowed = _HALTING_COST * course.mean_error(reached.after(stages[index:]))
    for threshold in np.quantile(reached.fit([stage]).score, np.arange(0.1, 1, 0.1)):
        halting = replace(stage, halt=max(float(threshold), 0.0))
        if course.mean_error(reached.after([halting, *stages[index + 1 :]])) <= allowed:
            return halting
    return stage
