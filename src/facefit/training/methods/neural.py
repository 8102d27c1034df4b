"""The cascade with small networks as its regressors. Needs the `train` extra."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, cycle
from typing import ClassVar

import numpy as np
from scipy.special import logit

from facefit._native.simd import aligned_floats
from facefit.cascade.cascade import Cascade
from facefit.cascade.stages import Expert, Stage
from facefit.evaluation.metrics import FAILURE_NME
from facefit.training.context import Course
from facefit.training.data import confidence_samples, starts
from facefit.training.data.augment import Augmentation, copy_crops
from facefit.training.data.blinks import with_blinks
from facefit.training.data.crops import Crops
from facefit.training.data.samples import Samples
from facefit.training.methods.network import (
    Batch,
    Shape,
    dropout_mask,
    recalibrated,
    train_network,
)
from facefit.training.solvers.classifiers import platt

_RIGIDITY = 10.0
_BATCH = 128
_RECENT = 24  # batches of copies that are kept to draw from
_REUSE = 4  # steps for each new batch of copies


@dataclass(frozen=True)
class Plan:
    """How one stage is trained."""

    size: float
    cells: tuple[int, ...]
    shape: Shape
    steps: int  # at an effort of 1
    amounts: Augmentation
    swapped: float = 0.4  # the share of starts with another face's error
    most_effort: float = np.inf  # beyond this, more steps only teach the labels' noise


_STRONG = Augmentation(warp=0.9, light=0.8, roll=0.1, occluded=0.3, coarse=0.12)
_GENTLE = Augmentation(warp=0.5, light=0.6, roll=0.1, occluded=0.15, coarse=0.05)
PLANS = [
    Plan(32, (3, 6), Shape(16, 192), 2000, replace(_STRONG, shrink=2)),
    Plan(48, (3, 7), Shape(16, 192), 2000, replace(_STRONG, shrink=2)),
    Plan(72, (3, 7), Shape(16, 128), 2200, _STRONG),
    Plan(100, (3, 7), Shape(16, 128), 3200, _STRONG),
    Plan(112, (3, 6), Shape(16, 128), 1200, _GENTLE, swapped=0.25, most_effort=3),
]
_CRITIC = Plan(
    64,
    (2, 5),
    Shape(16, 128, critic=True),
    1200,
    Augmentation(warp=1.3, light=1.0, roll=0.1, occluded=0.2, coarse=0.2),
    most_effort=3.5,
)
_FINE = 3  # the first stage that resolves an eyelid, and is worth its mirror image


@dataclass(frozen=True)
class NeuralRecipe:
    """`effort` scales the number of steps of gradient descent."""

    effort: float = 1.0
    method: ClassVar[str] = "neural"

    def train(self, course: Course) -> Cascade:
        sizes = course.frame_sizes([plan.size for plan in (*PLANS, _CRITIC)])
        *plans, critic = (
            replace(plan, size=size) for plan, size in zip((*PLANS, _CRITIC), sizes, strict=True)
        )
        stages: list[Stage] = []
        for index, plan in enumerate(plans):
            if index == _FINE:
                course = replace(
                    course, training=with_blinks(course.training, course.scheme, course.random("blinks"))
                )
            stages += course.resumable(f"stage-{index + 1}", self.learn_step, course, stages, plan)
            course.progress.say(f"stage {index + 1}: validation NME {course.validation_error(stages):.2f}")
        stages += course.resumable("critic", self._learn_critic, course, stages, critic)
        mirrored = (replace(stage, mirror=course.scheme.mirror) for stage in stages[_FINE:])
        return Cascade((*stages[:_FINE], *mirrored), track_from=1)

    def learn_step(self, course: Course, before: list[Stage], plan: Plan) -> list[Stage]:
        random, crops = course.random("stage", len(before)), course.training

        def boxed(copies: Crops, random: np.random.Generator) -> np.ndarray:
            return starts.from_boxes(copies, course.start, random, shift=0.24, scale=1.6, roll=1.0)

        def fresh(random: np.random.Generator) -> Samples:
            rows = random.choice(len(crops), _BATCH, p=course.odds)
            return Samples.of(
                copy_crops(crops, rows, course.scheme, plan.amounts, random), partial(boxed, random=random)
            )

        def vary(samples: Samples) -> np.ndarray:
            if not before:
                anew, rough = (
                    boxed(samples.copies, random),
                    starts.perturbed(samples.truth, course.mean, course.basis, random, 0.6),
                )
                return np.where(random.random((len(samples), 1, 1)) < 0.1, rough, anew)
            shapes = starts.with_swapped_errors(samples.shapes, samples.truth, random, plan.swapped, 1.3)
            return starts.perturbed(shapes, course.mean, course.basis, random, 10 / plan.size)

        return [self._learn(course, before, plan, fresh, vary, random)]

    def _learn_critic(self, course: Course, before: list[Stage], plan: Plan) -> list[Stage]:
        random, extras = course.random("critic"), min(_BATCH // 3, 1 + len(course.extra) // 8)

        def fresh(random: np.random.Generator) -> Samples:
            rows = confidence_samples.trial_rows(course.training, _BATCH - extras, random)
            copies = copy_crops(course.training, rows, course.scheme, plan.amounts, random)
            rows = random.integers(len(course.extra), size=extras)
            copies += copy_crops(course.extra, rows, course.scheme, plan.amounts, random)
            return Samples.of(copies, lambda _: confidence_samples.trial_starts(copies, course, random))

        def vary(samples: Samples) -> np.ndarray:
            return starts.perturbed(samples.shapes, course.mean, course.basis, random, 0.05)

        stage = replace(self._learn(course, before, plan, fresh, vary, random), mirror=course.scheme.mirror)
        return [_calibrated(stage, confidence_samples.Trials.draw(course, self.effort).after(before))]

    def _learn(
        self,
        course: Course,
        before: list[Stage],
        plan: Plan,
        fresh: Callable[[np.random.Generator], Samples],
        vary: Callable[[Samples], np.ndarray],
        random: np.random.Generator,
    ) -> Stage:
        """Train on ever new copies, which the earlier stages fit, and on new variations of those fits."""
        transform = course.invariance if before else "similarity"
        blank = Stage(plan.size, plan.cells, transform, (Expert(course.mean),), rigidity=_RIGIDITY)
        steps = max(int(plan.steps * min(self.effort, plan.most_effort)), 20)
        stream = _batches(course, blank, plan.shape, _recent(fresh, before, random), vary, random)
        batches = course.progress.track(stream, steps, f"stage {len(before) + 1}")
        return replace(blank, experts=(train_network(course.mean, plan.shape, batches, steps, random),))


def _calibrated(critic: Stage, tried: confidence_samples.Trials) -> Stage:
    checks, covered = tried.validation, tried.occluded
    fit, hidden = checks.fit([critic]), covered.fit([critic]).occlusion.astype(float)
    sound = checks.errors(tried.course.scheme) < FAILURE_NME
    distances = np.linalg.norm(fit.points - checks.copies.labels, axis=-1)
    expert = recalibrated(
        critic.experts[0],
        platt(logit(hidden), covered.copies.hidden[covered.rows]),
        float(np.nanmean((distances / fit.error)[sound])) if sound.any() else 1.0,
        platt(fit.score, confidence_samples.verdicts(checks, tried.course)),
    )
    return replace(critic, experts=(expert,))


def _recent(
    fresh: Callable[[np.random.Generator], Samples], before: list[Stage], random: np.random.Generator
) -> Iterator[Samples]:
    """Draw from the latest batches of copies, while another thread makes and fits the next."""
    cascade = Cascade(tuple(before)) if before else None

    def make(own: np.random.Generator) -> Samples:
        samples = fresh(own)
        return replace(samples, shapes=samples.fit_here(cascade).points) if cascade else samples

    recent: deque[Samples] = deque(maxlen=_RECENT)
    with ThreadPoolExecutor(1) as maker:
        coming = deque(maker.submit(make, own) for own in random.spawn(3))
        for step in count():
            if step % _REUSE == 0 or step < _RECENT:
                recent.append(coming.popleft().result())
                coming.append(maker.submit(make, *random.spawn(1)))
            yield recent[-1 if step < _RECENT else random.integers(len(recent))]


def _batches(
    course: Course,
    blank: Stage,
    shape: Shape,
    source: Iterator[Samples],
    vary: Callable[[Samples], np.ndarray],
    random: np.random.Generator,
) -> Iterator[Batch]:
    looking, length = Cascade((blank,)), _BATCH * len(course.scheme) * 128 * len(blank.cells)
    # Where real occlusion labels exist, points that nobody said anything about hardly count as visible.
    presumed = 0.02 if np.isfinite(course.training.hidden).any() else 0.5
    # JAX reads aligned arrays in place, while the next is being filled: hence several, used in turn.
    buffers = [aligned_floats(length) for _ in range(3)]
    for samples, buffer in zip(source, cycle(buffers)):
        samples = replace(samples, shapes=vary(samples))
        seen, copies = samples.observe(looking, out=buffer), samples.copies
        steps = np.nan_to_num(seen.steps).clip(-1, 1)
        good = confidence_samples.verdicts(samples, course) if shape.critic else np.ones(len(samples))
        fields = (
            _RIGIDITY * np.nan_to_num(seen.nodes - course.mean),
            steps,
            copies.weights,
            np.nan_to_num(copies.hidden),
            np.where(np.isnan(copies.hidden), presumed, 1) * (copies.weights > 0) * good[:, None],
            good,
            dropout_mask(len(samples), shape, random),
        )
        yield Batch(seen.features, *(field.astype(np.float32) for field in fields))
