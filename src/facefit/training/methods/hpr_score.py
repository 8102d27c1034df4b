"""HPR's linear judges: the fit score (8, 9, 14) and each point's occlusion classifier."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logit

from facefit.cascade.cascade import Cascade
from facefit.cascade.judge import Judge
from facefit.cascade.packing import pair_lengths
from facefit.cascade.regressors import Dense
from facefit.cascade.stages import Expert, Stage
from facefit.evaluation.metrics import FAILURE_NME
from facefit.training.context import Course
from facefit.training.data import starts
from facefit.training.data.augment import Augmentation
from facefit.training.data.confidence_samples import Trials, verdicts
from facefit.training.data.crops import Crops
from facefit.training.data.samples import Samples
from facefit.training.methods.hpr_parts import landmark_graph
from facefit.training.methods.linear import RIGIDITY, projected
from facefit.training.solvers.classifiers import large_classifier, logistic, platt

_PRESUMED_VISIBLE = 0.1  # the weight, as visible, of a point that nobody said anything about
_SPREADS = (0.0, 0.3, 0.6, 0.8)
# The share of real objects that would fail the screen. It sees only doubtful candidates, and the real ones
# among those that it drops would seldom have ended with a useful confidence.
_SCREEN_LOSS = 0.14


def judged(stage: Stage, trials: Trials, *, occlusion: bool, propagate: bool = True) -> Stage:
    """The stage, which has a projection, with a calibrated judge of the shapes that reach it."""
    course, samples = trials.course, trials.training
    errors = samples.errors(course.scheme)
    clear = samples[~(np.abs(errors - FAILURE_NME) < 1.5)]
    true = replace(samples, shapes=samples.truth)[np.isfinite(errors)][::4]
    judge = _scorer(course, stage, [clear, true])
    slope, offset = platt(_scores(stage, judge, trials.validation), verdicts(trials.validation, course))
    unary, bias = judge.local.matrix * slope, judge.local.bias
    judge = replace(
        judge,
        local=Dense.of(unary, bias),
        pair_weights=judge.pair_weights * slope,
        bias=judge.bias * slope + offset,
    )
    if not occlusion:
        return replace(stage, judge=judge)
    near = samples[errors <= max(2 * FAILURE_NME, np.median(errors[np.isfinite(errors)]))]
    hidden, features = near.copies.hidden[near.rows].T, near.survey(stage).features.swapaxes(0, 1)
    weights = np.where(np.isnan(hidden), _PRESUMED_VISIBLE, 1)
    solution = logistic(features, np.nan_to_num(hidden), weights, 0.3)
    local = Dense.of(np.dstack([unary, solution[:, :-1]]), np.hstack([bias, solution[:, -1:]]))
    options = [
        _calibrated(stage, replace(judge, local=local, spread=s), trials.occluded)
        for s in (_SPREADS if propagate else [0.0])
    ]
    return replace(stage, judge=min(options, key=lambda option: option[0])[1])


def with_screen(course: Course, cascade: Cascade) -> Cascade:
    """Add, after the first step, a cheap stage that rejects the detector's doubtful candidates."""
    at, random = cascade.refine_from + 1, course.random("screen")

    def candidates(crops: Crops, amounts: Augmentation, repeats: int) -> Samples:
        copies = course.copies(crops, np.arange(len(crops)).repeat(repeats), amounts, "screen")
        samples = Samples.of(copies, lambda _: starts.from_boxes(copies, course.start, random, 0.05, 1.1))
        return samples.after(cascade.stages[:at])

    training = candidates(course.extra, Augmentation(warp=0.3, light=0.4, roll=0.1), 3)
    validation = candidates(course.extra_validation, Augmentation(), 2)
    stage = projected(
        Stage(32, (3,), course.invariance, (Expert(course.mean),), rigidity=RIGIDITY), training, 14
    )
    judge = _scorer(course, stage, [training])
    reject = float(np.quantile(_scores(stage, judge, validation)[validation.copies.genuine], _SCREEN_LOSS))
    stages = (*cascade.stages[:at], replace(stage, judge=judge, reject=reject), *cascade.stages[at:])
    return replace(cascade, stages=stages, track_from=cascade.track_from + (cascade.track_from >= at))


def _scorer(course: Course, stage: Stage, groups: Sequence[Samples]) -> Judge:
    """Unary and pairwise weights by hinge loss (14)."""
    graph, points, rows = landmark_graph(course.scheme, course.mean), len(course.scheme), []
    for samples in groups:
        seen = samples.survey(stage)
        lengths = pair_lengths(graph, seen.nodes)
        pairwise = np.stack(
            [lengths, np.abs(lengths - pair_lengths(graph, stage.experts[0].prototype))], axis=-1
        )
        rows.append(
            np.hstack([part.reshape(len(samples), -1) for part in (seen.features, pairwise)], dtype="f")
        )
    labels = np.concatenate([verdicts(samples, course) for samples in groups])
    solution = large_classifier(np.nan_to_num(np.vstack(rows)).clip(-100, 100), labels, 0.02, hinge=True)
    unary, pair_weights = np.split(solution[:-1].astype("f"), [points * stage.width])
    return Judge(
        graph,
        Dense.of(unary.reshape(points, -1, 1), np.zeros(points)),
        pair_weights.reshape(-1, 2),
        solution[-1],
    )


def _scores(stage: Stage, judge: Judge, samples: Samples) -> np.ndarray:
    return samples.fit([replace(stage, judge=judge)]).score


def _calibrated(stage: Stage, judge: Judge, samples: Samples) -> tuple[float, Judge]:
    """The judge with its occlusion calibrated, after its logistic loss."""
    labels = samples.copies.hidden[samples.rows]
    logits = logit(samples.fit([replace(stage, judge=judge)]).occlusion.astype(float).clip(1e-6, 1 - 1e-6))
    slope, offset = platt(logits, labels)
    logits = slope * logits + offset
    return float(np.nanmean(np.logaddexp(0, logits) - labels * logits)), replace(
        judge, calibration=(slope, offset)
    )
