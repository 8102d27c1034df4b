"""The cascade with small networks as its regressors. Needs the `train` extra."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count, cycle
from typing import ClassVar

import numpy as np
from scipy.special import logit

from facefit.cascade.cascade import Cascade
from facefit.cascade.stages import Expert, Stage
from facefit.evaluation.metrics import FAILURE_NME
from facefit.kernels.vectors import aligned_floats
from facefit.training import starts, trials
from facefit.training.augmenting import Augmentation, copy_crops
from facefit.training.blinking import with_blinks
from facefit.training.course import Course
from facefit.training.network import (
    Batch,
    Shape,
    dropout_mask,
    mirrored_expert,
    recalibrated,
    train_network,
)
from facefit.training.samples import Samples
from facefit.training.solvers import platt

AUGMENTATION = Augmentation(warp=0.9, light=0.8, roll=0.1, occluded=0.3, coarse=0.12)
_RIGIDITY = 10.0
_BATCH = 128
_RECENT = 24  # batches of copies that are kept to draw from
_REUSE = 4  # steps for each new batch of copies


@dataclass(frozen=True)
class Plan:
    size: int
    cells: tuple[int, ...]
    shape: Shape
    steps: int  # at an effort of 1


PLANS = [
    Plan(32, (3, 6), Shape(16, 192), 2000),
    Plan(48, (3, 7), Shape(16, 192), 2000),
    Plan(72, (3, 7), Shape(16, 128), 2200),
    Plan(100, (3, 7), Shape(16, 128), 3200),
]
_CRITIC = Plan(56, (3, 6), Shape(16, 128, critic=True), 1200)


@dataclass(frozen=True)
class NeuralRecipe:
    """`effort` scales the number of steps of gradient descent."""

    effort: float = 1.0
    method: ClassVar[str] = "neural"

    def train(self, course: Course) -> Cascade:
        *sizes, critic_size = course.frame_sizes([plan.size for plan in (*PLANS, _CRITIC)])
        stages: list[Stage] = []
        for number, (plan, size) in enumerate(zip(PLANS, sizes, strict=True), 1):
            if plan is PLANS[-1]:  # only the finest frame resolves an eyelid
                course = replace(
                    course, training=with_blinks(course.training, course.scheme, course.random("blinks"))
                )
            stages += course.resumable(f"stage-{number}", self.learn_step, course, stages, plan, size)
            course.progress.say(f"stage {number}: validation NME {course.validation_error(stages):.2f}")
        # The finest network runs once more, averaged with its own mirror image where there is one.
        experts = stages[-1].experts
        if course.scheme.mirror:
            experts += (mirrored_expert(experts[0], course.scheme.mirror),)
        stages.append(replace(stages[-1], experts=experts))
        stages += course.resumable("critic", self._learn_critic, course, stages, critic_size)
        return Cascade(tuple(stages), track_from=2)

    def learn_step(self, course: Course, before: list[Stage], plan: Plan, size: float) -> list[Stage]:
        random, crops = course.random("stage", len(before)), course.training
        amounts = replace(AUGMENTATION, shrink=2 if plan.size <= 48 else 1)

        def fresh(random: np.random.Generator) -> Samples:
            copies = copy_crops(
                crops, random.choice(len(crops), _BATCH, p=course.odds), course.scheme, amounts, random
            )
            return Samples.of(
                copies, lambda _: starts.from_boxes(copies, course.start, random, 0.24, 1.6, 1.0)
            )

        def vary(samples: Samples) -> np.ndarray:
            if not before:
                boxed = starts.from_boxes(samples.copies, course.start, random, 0.24, 1.6, 1.0)
                rough = starts.perturbed(samples.truth, course.mean, course.basis, random, 0.6)
                return np.where(random.random((len(samples), 1, 1)) < 0.1, rough, boxed)
            shapes = starts.with_swapped_errors(samples.shapes, samples.truth, random, 0.4, 1.3)
            return starts.perturbed(shapes, course.mean, course.basis, random, 10.0 / size)

        return [self._learn(course, before, plan, size, fresh, vary, random)]

    def _learn_critic(self, course: Course, before: list[Stage], size: float) -> list[Stage]:
        random, amounts = course.random("critic"), trials.AUGMENTATION
        extras = min(_BATCH // 3, 1 + len(course.extra) // 8)

        def fresh(random: np.random.Generator) -> Samples:
            rows = trials.trial_rows(course.training, _BATCH - extras, random)
            copies = copy_crops(course.training, rows, course.scheme, amounts, random)
            copies += copy_crops(
                course.extra, random.integers(len(course.extra), size=extras), course.scheme, amounts, random
            )
            return Samples.of(copies, lambda _: trials.trial_starts(copies, course, random))

        def vary(samples: Samples) -> np.ndarray:
            return starts.perturbed(samples.shapes, course.mean, course.basis, random, 0.05)

        stage = self._learn(course, before, _CRITIC, size, fresh, vary, random)
        tried = trials.Trials.draw(course, self.effort).after(before)
        checks, covered = tried.validation, tried.occluded
        fit, hidden = checks.fit([stage]), covered.fit([stage]).occlusion.astype(float)
        sound = checks.errors(course.scheme) < FAILURE_NME
        distances = np.linalg.norm(fit.points - checks.copies.labels, axis=-1)
        expert = recalibrated(
            stage.experts[0],
            platt(logit(hidden), covered.copies.hidden[covered.rows]),
            float(np.nanmean((distances / fit.error)[sound])) if sound.any() else 1.0,
            platt(fit.score, trials.verdicts(checks, course)),
        )
        return [replace(stage, experts=(expert,))]

    def _learn(
        self,
        course: Course,
        before: list[Stage],
        plan: Plan,
        size: float,
        fresh: Callable[[np.random.Generator], Samples],
        vary: Callable[[Samples], np.ndarray],
        random: np.random.Generator,
    ) -> Stage:
        """Train on ever new copies, which the earlier stages fit, and on new variations of those fits."""
        transform = course.invariance if before else "similarity"
        blank = Stage(size, plan.cells, transform, (Expert(course.mean),), rigidity=_RIGIDITY)
        steps = max(int(plan.steps * self.effort), 20)
        stream = _batches(course, blank, plan.shape, _recent(fresh, before, random), vary, random)
        batches = course.progress.track(stream, steps, f"stage {len(before) + 1}")
        return replace(blank, experts=(train_network(course.mean, plan.shape, batches, steps, random),))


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
    # JAX reads aligned arrays in place, while the next is being filled: hence several, used in turn.
    buffers = [aligned_floats(length) for _ in range(3)]
    for samples, buffer in zip(source, cycle(buffers)):
        samples = replace(samples, shapes=vary(samples))
        seen, copies = samples.observe(looking, out=buffer), samples.copies
        steps = np.nan_to_num(seen.steps).clip(-1, 1)
        good = trials.verdicts(samples, course) if shape.critic else np.ones(len(samples))
        fields = (
            _RIGIDITY * np.nan_to_num(seen.nodes - course.mean),
            steps,
            copies.weights,
            np.nan_to_num(copies.hidden),
            np.where(np.isnan(copies.hidden), trials.PRESUMED_VISIBLE, 1)
            * (copies.weights > 0)
            * good[:, None],
            good,
            dropout_mask(len(samples), shape, random),
        )
        yield Batch(seen.features, *(field.astype(np.float32) for field in fields))
