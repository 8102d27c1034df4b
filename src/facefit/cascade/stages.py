"""The two kinds of stage. Both move a shape by a regressed step; they differ in how they choose among regressors."""

import math
from dataclasses import dataclass

import numpy as np

from facefit._native.dense import NO_FLOOR
from facefit._native.jit import inner
from facefit._native.memory import Floats, Integers, Points, Struct
from facefit._native.sampling import Pixels
from facefit._native.scalars import Affine, map_vector, sigmoid
from facefit._native.simd import smaller
from facefit._util.part import Part, require_indices, require_numbers, require_shape
from facefit.cascade.features import Features, PackedFeatures, align, extract
from facefit.cascade.hpr_score import FitScorer, PackedScorer, score_fit
from facefit.cascade.layers import Dense, JointLayer, apply_joint
from facefit.cascade.outputs import Layout
from facefit.cascade.regressors import PackedRegressor, Regressor, pack_regressor, regress
from facefit.cascade.workspace import MAX_EXPERTS, Workspace
from facefit.errors import require
from facefit.schemes import Indices

HALTED = -1  # in place of a view


@dataclass(frozen=True, eq=False)
class PackedExpert(Struct):
    features: PackedFeatures
    regressor: PackedRegressor


@dataclass(frozen=True, eq=False)
class PackedMixture(Struct):
    experts: tuple[PackedExpert, ...]
    inverse_temperature: float
    negligible: float


@dataclass(frozen=True, eq=False)
class PackedViews(Struct):
    features: PackedFeatures
    regressors: tuple[PackedRegressor, ...]
    classifier: JointLayer | None
    beta: float
    scorer: PackedScorer | None
    halt_above: float


@dataclass(frozen=True, eq=False)
class PackedStage(Struct):
    moved: Integers
    mixture: PackedMixture | None = None
    views: PackedViews | None = None


@dataclass(frozen=True, eq=False)
class Expert(Part):
    """A regressor with a prototype, and so features, of its own (MIX 14)."""

    features: Features
    regressor: Regressor


@dataclass(frozen=True, eq=False)
class MixtureStage(Part):
    """Takes the mean of its experts' steps, by a softmax of the distance to their prototypes (MIX 16, 17).

    Attributes:
        negligible: an expert with less than this of the best one's weight is not consulted.
        moved: the points that it moves; None for all. They need not be those that its experts sample.
    """

    experts: tuple[Expert, ...]
    inverse_temperature: float = 0.0
    negligible: float = 0.02
    moved: Indices | None = None

    def pack(self, n_points: int, layout: Layout) -> PackedStage:
        require(0 < len(self.experts) <= MAX_EXPERTS, f"a stage has 1 to {MAX_EXPERTS} experts")
        require(self.inverse_temperature >= 0 and 0 <= self.negligible <= 1, "a gate is out of range")
        moved = _moved_points(self.moved, n_points)
        experts = []
        for expert in self.experts:
            expert.features.check(n_points)
            regressor = pack_regressor(expert.regressor, expert.features, moved)
            experts.append(PackedExpert(expert.features.packed, regressor))
        return PackedStage(
            np.array(moved), mixture=PackedMixture(tuple(experts), self.inverse_temperature, self.negligible)
        )


@dataclass(frozen=True, eq=False)
class ViewStage(Part):
    """Takes the step of one view's regressor (HPR).

    Attributes:
        classifier: each view's logit, from the features of all points (5). None keeps the view taken last.
        beta: how much a long step counts against a view (6).
        scorer: scores the shape that the stage is given, and zeroes the features of hidden points.
        halt_above: a score over this ends the fit before the step is taken (Algorithm 1).
        moved: the points that it moves; None for all.
    """

    features: Features
    regressors: tuple[Regressor, ...]
    classifier: Dense | None = None
    beta: float = 0.0
    scorer: FitScorer | None = None
    halt_above: float | None = None
    moved: Indices | None = None

    def pack(self, n_points: int, layout: Layout) -> PackedStage:
        features = self.features
        features.check(n_points)
        require(0 < len(self.regressors) <= MAX_EXPERTS, f"a stage has 1 to {MAX_EXPERTS} views")
        halt_above = np.inf if self.halt_above is None else self.halt_above
        require_numbers((self.beta, halt_above), "a stage's settings")
        if self.classifier:
            shape = (features.n_points * features.width, len(self.regressors))
            require_shape(self.classifier.weights, shape, "a view classifier")
        moved = _moved_points(self.moved, n_points)
        views = PackedViews(
            features=features.packed,
            regressors=tuple(pack_regressor(regressor, features, moved) for regressor in self.regressors),
            classifier=JointLayer.over_points(self.classifier, features.width) if self.classifier else None,
            beta=self.beta,
            scorer=self.scorer.pack(features, layout) if self.scorer else None,
            halt_above=halt_above,
        )
        return PackedStage(np.array(moved), views=views)


Stage = MixtureStage | ViewStage


def _moved_points(moved: Indices | None, n_points: int) -> Indices:
    if moved is None:
        return tuple(range(n_points))
    require_indices(moved, n_points, "a list of moved points")
    require(0 < len(moved) == len(set(moved)), "a stage moves no point, or one twice")
    return moved


@inner
def _blend_step(back: Affine, share: float, n_moved: int, work: Workspace) -> None:
    """Map `work.step` into the picture, and give it this share of `work.mean_step`."""
    for i in range(n_moved):
        x, y = map_vector(back, work.step[2 * i], work.step[2 * i + 1])
        if share < 1:
            x = share * x + (1 - share) * work.mean_step[i][0]
            y = share * y + (1 - share) * work.mean_step[i][1]
        work.mean_step[i] = x, y


@inner
def _mixture_step(stage: PackedMixture, n_moved: int, pixels: Pixels, shape: Points, work: Workspace) -> None:
    experts = stage.experts
    misfits = work.weights
    least = math.inf
    for index in range(len(experts)):
        misfits[index] = (
            align(experts[index].features.alignment, shape, work.nodes)[1] if len(experts) > 1 else 0.0
        )
        least = smaller(misfits[index], least)
    total = 0.0
    for index in range(len(experts)):
        weight = math.exp(stage.inverse_temperature * (least - misfits[index]))  # MIX 16
        if weight < stage.negligible:
            continue
        expert = experts[index]
        back = extract(expert.features, pixels, shape, work)
        regress(expert.regressor, expert.features, back, work)
        total += weight
        _blend_step(back, weight / total, n_moved, work)  # MIX 17, as a running mean


@inner
def _choose_view(stage: PackedViews, n_moved: int, back: Affine, work: Workspace) -> int:
    """The view whose class (5) and step (6) are likeliest together (4). Leaves its step in `work.mean_step`."""
    chances = work.weights
    apply_joint(stage.classifier, work.appearance, work.deformation, 1, work.outputs, NO_FLOOR, work)
    for view in range(len(stage.regressors)):
        chances[view] = sigmoid(work.outputs[view])
    best = 0
    best_likelihood = -1.0
    for _ in range(len(stage.regressors)):
        view = 0
        for other in range(len(stage.regressors)):
            view = other if chances[other] > chances[view] else view
        if chances[view] <= best_likelihood:  # a step can only lower it, so the views that are left have lost
            break
        regress(stage.regressors[view], stage.features, back, work)
        squares = 0.0
        for at in range(2 * n_moved):
            squares += work.step[at] * work.step[at]
        likelihood = chances[view] * math.exp(-stage.beta * math.sqrt(squares / n_moved))
        if not likelihood <= best_likelihood:
            best = view
            best_likelihood = likelihood
            _blend_step(back, 1.0, n_moved, work)
        chances[view] = -1.0
    return best


@inner
def run_stage(
    stage: PackedStage, pixels: Pixels, shape: Points, view: int, results: Floats, work: Workspace
) -> int:
    """Move the shape. Takes the view so far, at least 0, and gives the new one; or HALTED, if the score says so."""
    n_moved = len(stage.moved)
    if stage.mixture:
        _mixture_step(stage.mixture, n_moved, pixels, shape, work)
    elif stage.views:
        views = stage.views
        back = extract(views.features, pixels, shape, work)
        if views.scorer and score_fit(views.scorer, results, work) > views.halt_above:
            return HALTED
        if views.classifier:
            view = _choose_view(views, n_moved, back, work)
        else:
            regress(views.regressors[view % len(views.regressors)], views.features, back, work)
            _blend_step(back, 1.0, n_moved, work)
    for i in range(n_moved):
        x, y = shape[stage.moved[i]]
        shape[stage.moved[i]] = x + work.mean_step[i][0], y + work.mean_step[i][1]
    return view
