"""Fits that go well and fits that fail: what scores and occlusion are learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from facefit.cascade.stages import Stage
from facefit.evaluation.metrics import FAILURE_NME, known_mean, normalizers
from facefit.geometry import box_centres, shape_sizes, turned_about
from facefit.training.context import TrainingContext
from facefit.training.data import starts
from facefit.training.data.augment import Augmentation
from facefit.training.data.crops import REFERENCE_SIDE, TrainingCrops
from facefit.training.data.samples import Samples

SOUND_BOXES = starts.BoxNoise(shift=0.05, scale=1.1)

_TRAINING = Augmentation(warp=0.4, light=0.7, roll=0.1, occluded=0.3, coarse=0.25)
_VALIDATION = Augmentation(light=0.3, coarse=0.1)
_OCCLUDED = Augmentation(occluded=0.4)
_UNLABELLED_BOXES = starts.BoxNoise(shift=0.08, scale=1.15)
_TURNED_SHARE = 0.4
_OCCLUSION_ODDS = 3  # crops with real occlusion labels are scarce, so they are drawn this many times as often
# People's labels, 0 or 1, teach more than a teacher's chances. They get this share, at up to so many times the odds.
_CERTAIN_SHARE = 0.35
_MOST_CERTAIN_ODDS = 6
# Most of a teacher's faces are in plain view. Those with so many covered points get these odds among them.
_MANY_COVERED = 3
_COVERED_ODDS = 4
_SAMPLES = 10_000  # at an effort of 1, which is also the most
_FEWEST_SAMPLES = 600
_MOST_COPIES = 50  # of a labelled crop
_MOST_EXTRA_COPIES = 10
_OCCLUDED_COPIES = 1000
_OCCLUDED_STARTS = 3
# In sizes of the face: turning shortens the eyes' span, and must not make a good fit a failure.
_LEAST_SPAN = 0.55
_HIDDEN_ERROR_WEIGHT = 0.4


def success_labels(samples: Samples, context: TrainingContext) -> np.ndarray:
    """(n,) 1 for a good fit, and for an object without landmarks; 0 for a failed fit and for background."""
    return 1.0 - (samples.errors(context.scheme) > FAILURE_NME)


def trust_labels(samples: Samples, context: TrainingContext) -> np.ndarray:
    """As `success_labels`, but a face's visible mouth must be right, and what is hidden may be further off."""
    mouth = context.scheme.parts.get("mouth")
    if not mouth:
        return success_labels(samples, context)
    copies = samples.copies
    labels = copies.labels[samples.rows]
    spans = np.fmax(normalizers(labels, context.scheme), _LEAST_SPAN * shape_sizes(samples.truth))
    errors = 100 * np.linalg.norm(samples.shapes - labels, axis=-1) / spans[:, None]
    errors[copies.hidden[samples.rows] > 0.5] *= _HIDDEN_ERROR_WEIGHT
    has_failed = (known_mean(errors, 1) > FAILURE_NME) | (known_mean(errors[:, mouth], 1) > FAILURE_NME)
    return 1.0 * (copies.is_object[samples.rows] & np.isfinite(samples.shapes).all(axis=(1, 2)) & ~has_failed)


def confidence_odds(crops: TrainingCrops) -> np.ndarray:
    """(n,) how often to draw each crop."""
    odds = np.where(np.isfinite(crops.hidden).any(axis=1), _OCCLUSION_ODDS, 1.0)
    is_certain = ((crops.hidden == 0) | (crops.hidden == 1)).all(axis=1)
    is_teachers = np.isfinite(crops.hidden).all(axis=1) & ~is_certain
    if is_teachers.any():
        n_covered = ((crops.hidden > 0.5) & (crops.weights == 1))[is_teachers].sum(axis=1)
        favour = np.where(n_covered >= _MANY_COVERED, _COVERED_ODDS, 1)
        odds[is_teachers] *= favour / favour.mean()
    if is_certain.any():
        wanted = _CERTAIN_SHARE / (1 - _CERTAIN_SHARE) * odds[~is_certain].sum()
        odds[is_certain] *= np.clip(wanted / odds[is_certain].sum(), 1, _MOST_CERTAIN_ODDS)
    return odds / odds.sum()


def draw_starts(copies: TrainingCrops, context: TrainingContext, random: np.random.Generator) -> np.ndarray:
    """An object without landmarks gets a sound start, as only then can its fit be presumed good."""
    is_presumed = copies.is_object & ~copies.weights.any(axis=1)
    sound = starts.from_boxes(copies, context.start, random, _UNLABELLED_BOXES)
    shapes = starts.often_failing(copies, context.start, random)
    if context.headings > 1:  # the score must tell the right heading from all the others
        turned = turned_about(sound, box_centres(copies.boxes), random.uniform(-np.pi, np.pi, len(copies)))
        shapes = np.where(random.random((len(copies), 1, 1)) < _TURNED_SHARE, turned, shapes)
    return np.where(is_presumed[:, None, None], sound, shapes)


@dataclass(frozen=True)
class ConfidenceSamples:
    """Samples to learn from and to calibrate on.

    `occluded` are sound fits of held-out objects with real occlusion labels or, failing those, synthetic ones.
    """

    context: TrainingContext
    training: Samples
    validation: Samples
    occluded: Samples

    @classmethod
    def draw(cls, context: TrainingContext, effort: float) -> "ConfidenceSamples":
        random = context.random("confidence")

        def draw(labelled: TrainingCrops, extra: TrainingCrops, most: int, amounts: Augmentation) -> Samples:
            count = min(most, _MOST_COPIES * len(labelled))
            rows = random.choice(len(labelled), count, p=confidence_odds(labelled))
            copies = context.copies(labelled, rows, amounts, "confidence")
            rows = random.integers(len(extra), size=min(count // 2, _MOST_EXTRA_COPIES * len(extra)))
            copies += context.copies(extra, rows, amounts, "extra")
            return Samples.of(copies, lambda _: draw_starts(copies, context, random))

        count = max(
            int(_SAMPLES * min(effort, 1) * (REFERENCE_SIDE / context.training.side) ** 2), _FEWEST_SAMPLES
        )
        held = context.validation
        covered = held[np.isfinite(held.hidden).any(axis=1)]
        if not len(covered):
            covered = context.copies(
                held, np.resize(range(len(held)), _OCCLUDED_COPIES), _OCCLUDED, "occluded"
            )
            covered = replace(covered, hidden=np.nan_to_num(covered.hidden))
        return cls(
            context,
            draw(context.training, context.extra, count, _TRAINING),
            draw(held, context.extra_validation, count // 3, _VALIDATION),
            Samples.of(
                covered,
                lambda _: starts.from_boxes(covered, context.start, random, SOUND_BOXES),
                _OCCLUDED_STARTS,
            ),
        )

    def after(self, stages: Sequence[Stage]) -> "ConfidenceSamples":
        parts = (self.training, self.validation, self.occluded)
        return ConfidenceSamples(self.context, *(part.after(stages) for part in parts))
