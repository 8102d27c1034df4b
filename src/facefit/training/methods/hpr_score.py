"""Training HPR's linear fit score (8, 9, 14), and each point's occlusion classifier."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from facefit.cascade.cascade import Cascade, Fit
from facefit.cascade.features import Features
from facefit.cascade.heads import ScoreHead
from facefit.cascade.hpr_score import FitScorer
from facefit.cascade.layers import Dense
from facefit.cascade.outputs import OCCLUSION, SCORE
from facefit.detection.search import Screen
from facefit.evaluation.metrics import FAILURE_NME
from facefit.training.context import TrainingContext
from facefit.training.data import starts
from facefit.training.data.augment import Augmentation
from facefit.training.data.confidence_samples import SOUND_BOXES, ConfidenceSamples, success_labels
from facefit.training.data.crops import TrainingCrops
from facefit.training.data.samples import Samples
from facefit.training.methods.hpr_parts import landmark_graph
from facefit.training.methods.linear import RIGIDITY, projected
from facefit.training.solvers.classifiers import large_classifier, logistic, platt

_BORDERLINE = 1.5  # fits within this NME of failing teach the score nothing
_TRUE_EVERY = 4  # of so many samples, one also joins with its true shape
_HINGE_PENALTY = 0.02
_WILDEST_INPUT = 100
_OCCLUSION_PENALTY = 0.3
_OCCLUSION_NME = 2 * FAILURE_NME  # occlusion is learnt from fits up to this error, or the median one
_PRESUMED_VISIBLE = 0.1  # the weight, as visible, of a point that nobody said anything about
_SPREADS = (0.0, 0.3, 0.6, 0.8)
_LEAST_CHANCE = 1e-6

_SCREEN_SIZE = 32
_SCREEN_CELL = 3
_SCREEN_COMPONENTS = 14
_SCREEN_AUGMENTATION = Augmentation(warp=0.3, light=0.4, roll=0.1)
# The share of real objects that would fail the screen. It sees only weak candidates, and the real ones among those
# that it drops would seldom have ended with a useful confidence.
_SCREEN_LOSS = 0.14


def learn_scorer(
    features: Features, samples: ConfidenceSamples, *, occlusion: bool, propagate: bool = True
) -> FitScorer:
    """A calibrated score, on these projected features, of the samples' shapes."""
    context = samples.context
    training = samples.training
    errors = training.errors(context.scheme)
    clear = training[~(np.abs(errors - FAILURE_NME) < _BORDERLINE)]
    true = replace(training, shapes=training.truth)[np.isfinite(errors)][::_TRUE_EVERY]
    scorer = _hinge_scorer(context, features, [clear, true])
    scores = _scored(features, scorer, samples.validation)[SCORE]
    slope, offset = platt(scores, success_labels(samples.validation, context))
    unary = scorer.local.matrix * slope
    scorer = replace(
        scorer,
        local=Dense.of(unary, scorer.local.bias),
        pair_weights=scorer.pair_weights * slope,
        bias=scorer.bias * slope + offset,
    )
    if not occlusion:
        return scorer

    near = training[errors <= max(_OCCLUSION_NME, np.median(errors[np.isfinite(errors)]))]
    hidden = near.copies.hidden[near.rows].T
    weights = np.where(np.isnan(hidden), _PRESUMED_VISIBLE, 1)
    inputs = near.survey(features).features.swapaxes(0, 1)
    solution = logistic(inputs, np.nan_to_num(hidden), weights, _OCCLUSION_PENALTY)
    local = Dense.of(np.dstack([unary, solution[:, :-1]]), np.hstack([scorer.local.bias, solution[:, -1:]]))
    options = [
        _calibrated(features, replace(scorer, local=local, spread=spread), samples.occluded)
        for spread in (_SPREADS if propagate else [0.0])
    ]
    return min(options, key=lambda option: option[0])[1]


def learn_screen(context: TrainingContext, cascade: Cascade) -> Screen:
    """A cheap score, after the first step, that rejects the detector's weak candidates."""
    after = cascade.refine_from + 1
    random = context.random("screen")

    def candidates(crops: TrainingCrops, amounts: Augmentation, repeats: int) -> Samples:
        copies = context.copies(crops, np.arange(len(crops)).repeat(repeats), amounts, "screen")
        samples = Samples.of(copies, lambda _: starts.from_boxes(copies, context.start, random, SOUND_BOXES))
        return samples.after(cascade.stages[:after])

    training = candidates(context.extra, _SCREEN_AUGMENTATION, repeats=3)
    validation = candidates(context.extra_validation, Augmentation(), repeats=2)
    features = Features(context.mean, _SCREEN_SIZE, (_SCREEN_CELL,), context.invariance, RIGIDITY)
    features = projected(features, training, _SCREEN_COMPONENTS)
    scorer = _hinge_scorer(context, features, [training])
    of_objects = _scored(features, scorer, validation)[SCORE][validation.copies.is_object]
    return Screen(ScoreHead(features, scorer), after, float(np.quantile(of_objects, _SCREEN_LOSS)))


def _hinge_scorer(context: TrainingContext, features: Features, groups: Sequence[Samples]) -> FitScorer:
    """Unary and pairwise weights by hinge loss (14)."""
    graph = landmark_graph(context.scheme, context.mean)
    rest_lengths = graph.pair_lengths(features.prototype)
    rows = []
    for samples in groups:
        seen = samples.survey(features)
        lengths = graph.pair_lengths(seen.nodes)
        pairwise = np.stack([lengths, np.abs(lengths - rest_lengths)], axis=-1)
        rows.append(
            np.hstack([part.reshape(len(samples), -1) for part in (seen.features, pairwise)], dtype="f")
        )
    inputs = np.nan_to_num(np.vstack(rows)).clip(-_WILDEST_INPUT, _WILDEST_INPUT)
    labels = np.concatenate([success_labels(samples, context) for samples in groups])
    solution = large_classifier(inputs, labels, _HINGE_PENALTY, hinge=True)
    unary, pair_weights = np.split(solution[:-1].astype("f"), [features.n_points * features.width])
    local = Dense.of(unary.reshape(features.n_points, -1, 1), np.zeros(features.n_points))
    return FitScorer(graph, local, pair_weights.reshape(-1, 2), solution[-1])


def _scored(features: Features, scorer: FitScorer, samples: Samples) -> Fit:
    return samples.fit(heads=[ScoreHead(features, scorer)])


def _calibrated(features: Features, scorer: FitScorer, samples: Samples) -> tuple[float, FitScorer]:
    """The scorer with its occlusion calibrated, after its logistic loss."""
    labels = samples.copies.hidden[samples.rows]
    chances = _scored(features, scorer, samples)[OCCLUSION].astype(float)
    logits = logit(chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))
    slope, offset = platt(logits, labels)
    logits = slope * logits + offset
    loss = float(np.nanmean(np.logaddexp(0, logits) - labels * logits))
    return loss, replace(scorer, calibration=(slope, offset))
