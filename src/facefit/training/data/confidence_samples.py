"""Fits that go well and fits that fail: what scores and occlusion are learnt from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from facefit.cascade.stages import Stage
from facefit.evaluation.metrics import FAILURE_NME
from facefit.training.context import Course
from facefit.training.data import starts
from facefit.training.data.augment import Augmentation
from facefit.training.data.crops import Crops
from facefit.training.data.samples import Samples

AUGMENTATION = Augmentation(warp=0.4, light=0.7, roll=0.1, occluded=0.3, coarse=0.25)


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
    """Samples to learn from and to calibrate on.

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

        count = max(int(10_000 * min(effort, 1) * (256 / course.training.side) ** 2), 600)
        held = course.validation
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
