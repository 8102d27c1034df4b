"""Training HPR's linear fit score (8, 9, 14), and each point's occlusion classifier."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from facefit.cascade.cascade import Fit
from facefit.cascade.features import Features
from facefit.cascade.heads import ScoreHead
from facefit.cascade.hpr_score import FitScorer
from facefit.cascade.layers import Dense
from facefit.cascade.outputs import OCCLUSION, SCORE
from facefit.evaluation.metrics import FAILURE_NME
from facefit.training.context import TrainingContext
from facefit.training.data.confidence_samples import ConfidenceSamples, success_labels
from facefit.training.data.samples import Samples
from facefit.training.methods.hpr_parts import landmark_graph
from facefit.training.solvers.classifiers import large_classifier, logistic, platt
from facefit.training.solvers.ridge import tamed

_BORDERLINE = 1.5  # fits within this NME of failing teach the score nothing
_TRUE_EVERY = 4  # of so many samples, one also joins with its true shape
_HINGE_PENALTY = 0.02
_OCCLUSION_PENALTY = 0.3
_OCCLUSION_NME = 2 * FAILURE_NME  # occlusion is learnt from fits up to this error, or the median one
_PRESUMED_VISIBLE = 0.1  # the weight, as visible, of a point that nobody said anything about
_SPREADS = (0.0, 0.3, 0.6, 0.8)
_LEAST_CHANCE = 1e-6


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
    inputs = tamed(np.vstack(rows))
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
