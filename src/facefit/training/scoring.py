"""Learning to tell good fits from bad, and hidden points from visible ones (HPR 8, 9, 14)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from facefit.cascade.judge import Judge
from facefit.cascade.packing import pair_lengths
from facefit.cascade.regressors import Dense
from facefit.cascade.stages import Stage
from facefit.evaluation.metrics import FAILURE_NME
from facefit.training import starts
from facefit.training.augmenting import Augmentation
from facefit.training.course import Course
from facefit.training.crops import Crops
from facefit.training.parts import landmark_graph
from facefit.training.samples import Samples
from facefit.training.solvers import large_classifier, logistic, platt

AUGMENTATION = Augmentation(warp=0.4, light=0.7, roll=0.1, occluded=0.3, coarse=0.25)
PRESUMED_VISIBLE = 0.1  # the weight, as visible, of a point that nobody said anything about
_SPREADS = (0.0, 0.3, 0.6, 0.8)


def verdicts(samples: Samples, course: Course) -> np.ndarray:
    """(n,) 1 for a good fit, and for an object without landmarks; 0 for a failed fit and for background."""
    return 1.0 - (samples.errors(course.scheme) > FAILURE_NME)


def trial_rows(crops: Crops, count: int, random: np.random.Generator) -> np.ndarray:
    """Crops with real occlusion labels are scarce, so they are drawn three times as often."""
    odds = 1 + 2 * np.isfinite(crops.hidden).any(axis=1)
    return random.choice(len(crops), count, p=odds / odds.sum())


def trial_starts(copies: Crops, course: Course, random: np.random.Generator) -> np.ndarray:
    """An object without landmarks gets a sound start, as only then can its fit be presumed good."""
    presumed = copies.genuine & ~copies.weights.any(axis=1)
    sound = starts.from_boxes(copies, course.start, random, 0.08, 1.15)
    return np.where(presumed[:, None, None], sound, starts.astray(copies, course.start, random))


@dataclass(frozen=True)
class Trials:
    """Fits that go well and fits that fail, to learn from and to calibrate on.

    `occluded` are sound fits of held-out objects with real occlusion labels or, failing those, synthetic ones.
    """

    course: Course
    training: Samples
    validation: Samples
    occluded: Samples

    @classmethod
    def draw(cls, course: Course, effort: float) -> "Trials":
        random = course.random("trials")

        def trials(labelled: Crops, extra: Crops, count: int, amounts: Augmentation) -> Samples:
            copies = course.copies(labelled, trial_rows(labelled, count, random), amounts, "trials")
            rows = random.integers(len(extra), size=min(count // 2, 10 * len(extra)))
            copies += course.copies(extra, rows, amounts, "extra")
            return Samples.of(copies, lambda _: trial_starts(copies, course, random))

        held, count = (
            course.validation,
            max(int(10_000 * min(effort, 1) * (256 / course.training.side) ** 2), 600),
        )
        real = held[np.isfinite(held.hidden).any(axis=1)]
        if not len(real):
            real = course.copies(
                held, np.resize(range(len(held)), 1000), Augmentation(occluded=0.4), "occluded"
            )
            real = replace(real, hidden=np.nan_to_num(real.hidden))
        return cls(
            course,
            trials(course.training, course.extra, min(count, 50 * len(course.training)), AUGMENTATION),
            trials(
                held,
                course.extra_validation,
                min(count // 3, 50 * len(held)),
                Augmentation(light=0.3, coarse=0.1),
            ),
            Samples.of(real, lambda _: starts.from_boxes(real, course.start, random, 0.05, 1.1), 3),
        )

    def after(self, stages: Sequence[Stage]) -> "Trials":
        return Trials(
            self.course, *(part.after(stages) for part in (self.training, self.validation, self.occluded))
        )

    def judged(self, stage: Stage, *, occlusion: bool, propagate: bool = True) -> Stage:
        """The stage, which has a projection, with a calibrated judge of the shapes that reach it."""
        course, samples = self.course, self.training
        graph, seen = landmark_graph(course.scheme, course.mean), samples.survey(stage)
        good, errors = verdicts(samples, course), samples.errors(course.scheme)
        labelled = np.isfinite(errors)
        true = replace(samples, shapes=samples.truth)[labelled][::4].survey(stage)
        clear = ~(labelled & (np.abs(errors - FAILURE_NME) < 1.5))
        features, nodes = (
            np.concatenate([mine[clear], theirs])
            for mine, theirs in ((seen.features, true.features), (seen.nodes, true.nodes))
        )
        lengths = pair_lengths(graph, nodes)
        pairwise = np.stack(
            [lengths, np.abs(lengths - pair_lengths(graph, stage.experts[0].prototype))], axis=-1
        )
        inputs = np.concatenate(
            [part.reshape(len(part), -1) for part in (features, pairwise)], axis=1, dtype="f"
        )
        inputs = np.nan_to_num(inputs, copy=False).clip(-100, 100, out=inputs)
        solution = large_classifier(
            inputs, np.append(good[clear], np.ones(len(true.nodes))), 0.02, hinge=True
        )
        unary, pair_weights = np.split(solution[:-1], [features[0].size])
        weights = unary.reshape(*features.shape[1:], 1)
        biases = np.zeros((len(weights), 1))
        if occlusion:
            usable = labelled & (errors < 2 * FAILURE_NME) | (
                labelled & (errors <= np.median(errors[labelled]))
            )
            classifiers = _occlusion_classifiers(
                seen.features[usable], samples.copies.hidden[samples.rows[usable]]
            )
            weights = np.concatenate([weights, classifiers[:, :-1, None]], axis=-1)
            biases = np.concatenate([biases, classifiers[:, -1:]], axis=-1)
        judge = Judge(graph, Dense.of(weights, biases), pair_weights.reshape(-1, 2).astype("f"), solution[-1])
        judge = self._calibrated_score(stage, judge)
        if occlusion:
            judge = self._calibrated_occlusion(stage, judge, _SPREADS if propagate else _SPREADS[:1])
        return replace(stage, judge=judge)

    def _calibrated_score(self, stage: Stage, judge: Judge) -> Judge:
        scores = self.validation.fit([replace(stage, judge=judge)]).score
        slope, offset = platt(scores, verdicts(self.validation, self.course))
        factors = np.array([slope, 1], np.float32)[: judge.local.scale.shape[1]]
        local = replace(judge.local, scale=judge.local.scale * factors)
        return replace(
            judge, local=local, pair_weights=judge.pair_weights * slope, bias=judge.bias * slope + offset
        )

    def _calibrated_occlusion(self, stage: Stage, judge: Judge, spreads: Sequence[float]) -> Judge:
        labels, options = self.occluded.copies.hidden[self.occluded.rows], []
        for spread in spreads:
            chances = self.occluded.fit([replace(stage, judge=replace(judge, spread=spread))]).occlusion
            logits = logit(chances.astype(float).clip(1e-6, 1 - 1e-6))
            slope, offset = platt(logits, labels)
            loss = np.nanmean(np.logaddexp(0, slope * logits + offset) - labels * (slope * logits + offset))
            options.append((loss, replace(judge, spread=spread, calibration=(slope, offset))))
        return min(options, key=lambda option: option[0])[1]


def _occlusion_classifiers(features: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """(p, width + 1) a logistic classifier for each point."""
    weights = np.where(np.isnan(hidden), PRESUMED_VISIBLE, 1)
    return logistic(np.ascontiguousarray(features.swapaxes(0, 1)), np.nan_to_num(hidden).T, weights.T, 0.3)
