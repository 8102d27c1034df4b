"""The cascade with small networks as its regressors. Needs the `train` extra."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count
from typing import ClassVar

import numpy as np
from scipy.special import logit

from facefit.cascade.cascade import Cascade, Retry
from facefit.cascade.features import Features
from facefit.cascade.heads import NetworkHead
from facefit.cascade.networks import Network
from facefit.cascade.outputs import ERROR, OCCLUSION, POINTS, SCORE
from facefit.cascade.stages import Expert, MixtureStage
from facefit.evaluation.metrics import FAILURE_NME
from facefit.training.context import TrainingContext
from facefit.training.data import starts
from facefit.training.data.augment import Augmentation, copy_crops
from facefit.training.data.confidence_samples import (
    ConfidenceSamples,
    confidence_odds,
    draw_starts,
    trust_labels,
)
from facefit.training.data.samples import Samples, probe
from facefit.training.data.synthetic.edits import with_edits
from facefit.training.methods.network import (
    CONFIDENCE_OUTPUTS,
    STEP_OUTPUTS,
    Batch,
    Declared,
    NetworkSettings,
    rescaled,
    train_network,
)
from facefit.training.solvers.classifiers import platt

_RIGIDITY = 10.0
_BATCH = 128
_RECENT = 24  # batches of copies that are kept to draw from
_REUSE = 4  # steps for each new batch of copies
_BATCHES_AHEAD = 3
_FEWEST_STEPS = 20
_TRACK_FROM = 1
_TRACKED_SHARE = 0.15  # of that stage's starts, which are as a tracker gives them

_BOXES = starts.BoxNoise(shift=0.24, scale=1.6, roll=1.0)
_ROUGH_SHARE = 0.1  # of the first stage's starts, which are true shapes perturbed by _ROUGHNESS
_ROUGHNESS = 0.6
_MOST_SWAPPED_GAIN = 1.3
_JITTER = 10  # later stages' starts are perturbed by this, over the frame's size
_CONFIDENCE_JITTER = 0.05
_WRONG_MOUTH_SHARE = 0.5
_MOST_EXTRA = _BATCH // 3  # crops without landmarks in a batch of the confidence head's
_EXTRA_EVERY = 8  # and at most one for so many that exist
# The weight, as visible, of a point that nobody said anything about: where real occlusion labels exist, and not.
_PRESUMED_BESIDE_LABELS = 0.02
_PRESUMED_ALONE = 0.5
# That of a point without a place, as behind the head. At full weight, those get their visible neighbours flagged too.
_PLACELESS_WEIGHT = 0.3

Draw = Callable[[np.random.Generator], Samples]
Vary = Callable[[Samples], np.ndarray]


@dataclass(frozen=True)
class StagePlan:
    """How one stage, or the confidence head, is trained."""

    size: float
    cells: tuple[int, ...]
    network: NetworkSettings
    steps: int  # at an effort of 1
    amounts: Augmentation
    swapped: float = 0.4  # the share of starts with another face's error
    most_effort: float = np.inf  # beyond this, more steps only teach the labels' noise
    is_mirrored: bool = False  # whether a fit also runs it on the mirror image
    continues: int | None = None  # the earlier stage, counted from 0, whose network it starts from


_STRONG = Augmentation(warp=0.9, light=0.8, roll=0.1, occluded=0.3, coarse=0.12)
_GENTLE = Augmentation(warp=0.5, light=0.6, roll=0.1, occluded=0.15, coarse=0.05)
_HARSH = Augmentation(warp=1.3, light=1.0, roll=0.1, occluded=0.2, coarse=0.2)
_WIDE = NetworkSettings(n_units=192)
_NARROW = NetworkSettings(n_units=128)


@dataclass(frozen=True)
class NeuralRecipe:
    """`effort` scales the number of steps of gradient descent. `winks` is a further share of the faces that are
    copied with one eye closed: a long training on a teacher's labels otherwise learns that both eyes move together."""

    effort: float = 1.0
    stages: tuple[StagePlan, ...] = (
        StagePlan(32, (3, 6), _WIDE, 2000, replace(_STRONG, shrink=2)),
        StagePlan(48, (3, 7), _WIDE, 2000, replace(_STRONG, shrink=2)),
        StagePlan(72, (3, 7), _NARROW, 2200, _STRONG),
        StagePlan(100, (3, 7), _NARROW, 3200, _STRONG, is_mirrored=True),
        StagePlan(112, (3, 6), _NARROW, 1200, _GENTLE, swapped=0.25, most_effort=3, is_mirrored=True),
    )
    confidence: StagePlan = StagePlan(64, (2, 5), _NARROW, 1200, _HARSH, most_effort=3.5, is_mirrored=True)
    winks: float = 0.0
    method: ClassVar[str] = "neural"

    def train(self, context: TrainingContext) -> Cascade:
        plans = (*self.stages, self.confidence)
        sizes = context.frame_sizes([plan.size for plan in plans])
        *stage_plans, head_plan = (replace(plan, size=size) for plan, size in zip(plans, sizes, strict=True))
        resumable = context.checkpoints.resumable
        stages: list[MixtureStage] = []
        context = replace(
            context,
            training=with_edits(context.training, context.scheme, context.random("edits"), self.winks),
        )
        for number, plan in enumerate(stage_plans, 1):
            stages.append(resumable(f"stage-{number}", self.learn_stage, context, stages, plan))
            context.log.say(f"stage {number}: validation NME {context.validation_error(stages):.2f}")
        head = resumable("confidence", self._learn_confidence, context, stages, head_plan)
        # Later networks learn from the plain stages' fits, which are quicker, and a little further off.
        mirrored = (
            with_mirror(stage, context.scheme.mirror if plan.is_mirrored else None)
            for stage, plan in zip(stages, stage_plans, strict=True)
        )
        return Cascade(
            context.n_points,
            tuple(mirrored),
            (head,),
            track_from=_TRACK_FROM,
            retry=Retry(),
            track_keeps=0.0,
            calm_from=max(len(stages) - 1, _TRACK_FROM),
        )

    def learn_stage(
        self, context: TrainingContext, before: list[MixtureStage], plan: StagePlan
    ) -> MixtureStage:
        random = context.random("stage", len(before))

        def draw(own: np.random.Generator) -> Samples:
            rows = own.choice(len(context.training), _BATCH, p=context.odds)
            copies = copy_crops(context.training, rows, context.scheme, plan.amounts, own)
            return Samples.of(copies, lambda _: starts.from_boxes(copies, context.start, own, _BOXES))

        def vary_box(samples: Samples) -> np.ndarray:
            boxed = starts.from_boxes(samples.copies, context.start, random, _BOXES)
            rough = starts.perturbed(samples.truth, context.mean, context.basis, random, _ROUGHNESS)
            return np.where(random.random((len(samples), 1, 1)) < _ROUGH_SHARE, rough, boxed)

        def vary_fit(samples: Samples) -> np.ndarray:
            shapes = starts.with_swapped_errors(
                samples.shapes, samples.truth, random, plan.swapped, _MOST_SWAPPED_GAIN
            )
            if len(before) == _TRACK_FROM:
                shapes = starts.with_mean_shapes(shapes, samples.truth, context.mean, random, _TRACKED_SHARE)
            return starts.perturbed(shapes, context.mean, context.basis, random, _JITTER / plan.size)

        learnt = self._learn(
            context, before, plan, STEP_OUTPUTS, draw, vary_fit if before else vary_box, random
        )
        return MixtureStage((Expert(*learnt),))

    def _learn_confidence(
        self, context: TrainingContext, before: list[MixtureStage], plan: StagePlan
    ) -> NetworkHead:
        random = context.random("confidence head")
        n_extra = min(_MOST_EXTRA, 1 + len(context.extra) // _EXTRA_EVERY)
        odds = confidence_odds(context.training)

        def draw(own: np.random.Generator) -> Samples:
            rows = own.choice(len(odds), _BATCH - n_extra, p=odds)
            copies = copy_crops(context.training, rows, context.scheme, plan.amounts, own)
            rows = own.integers(len(context.extra), size=n_extra)
            copies += copy_crops(context.extra, rows, context.scheme, plan.amounts, own)
            return Samples.of(copies, lambda _: draw_starts(copies, context, own))

        def vary(samples: Samples) -> np.ndarray:
            mouth = context.scheme.parts.get("mouth", ())
            shapes = starts.with_swapped_part(samples.shapes, mouth, random, _WRONG_MOUTH_SHARE)
            return starts.perturbed(shapes, context.mean, context.basis, random, _CONFIDENCE_JITTER)

        features, network = self._learn(context, before, plan, CONFIDENCE_OUTPUTS, draw, vary, random)
        head = NetworkHead(
            replace(features, mirror=context.scheme.mirror if plan.is_mirrored else None), network
        )
        return _calibrated(head, ConfidenceSamples.draw(context, self.effort).after(before))

    def _learn(
        self,
        context: TrainingContext,
        before: list[MixtureStage],
        plan: StagePlan,
        outputs: tuple[Declared, ...],
        draw: Draw,
        vary: Vary,
        random: np.random.Generator,
    ) -> tuple[Features, Network]:
        """Train on ever new copies, which the earlier stages fit, and on new variations of those fits."""
        transform = context.invariance if before else "similarity"
        features = Features(context.mean, plan.size, plan.cells, transform, _RIGIDITY)
        steps = max(int(plan.steps * min(self.effort, plan.most_effort)), _FEWEST_STEPS)
        source = _recent(draw, Cascade(context.n_points, tuple(before)), random)
        stream = _batches(context, features, plan.network, outputs, source, vary, random)
        label = f"stage {len(before) + 1}" if outputs == STEP_OUTPUTS else "confidence"
        batches = context.log.track(stream, steps, label)
        earlier = None if plan.continues is None else _network_of(before[plan.continues])
        mirror = context.scheme.mirror
        return train_network(features, outputs, plan.network, mirror, batches, steps, random, earlier)


def _network_of(stage: MixtureStage) -> tuple[Features, Network]:
    (expert,) = stage.experts
    assert isinstance(expert.regressor, Network)
    return expert.features, expert.regressor


def with_mirror(stage: MixtureStage, mirror: tuple[int, ...] | None) -> MixtureStage:
    """The stage with its networks averaged with their mirror images; or, with None, not."""
    experts = (replace(expert, features=replace(expert.features, mirror=mirror)) for expert in stage.experts)
    return replace(stage, experts=tuple(experts))


def _calibrated(head: NetworkHead, samples: ConfidenceSamples) -> NetworkHead:
    held_out = samples.validation
    covered = samples.occluded
    fit = held_out.fit(heads=[head])
    is_sound = held_out.errors(samples.context.scheme) < FAILURE_NME
    distances = np.linalg.norm(fit[POINTS] - held_out.copies.labels, axis=-1)
    error_factor = np.nanmean((distances / fit[ERROR])[is_sound]) if is_sound.any() else 1.0
    hidden_logits = logit(covered.fit(heads=[head])[OCCLUSION].astype(float))
    slopes_and_offsets = {
        OCCLUSION: platt(hidden_logits, covered.copies.hidden[covered.rows]),
        ERROR: (1.0, float(np.log(error_factor))),
        SCORE: platt(fit[SCORE], trust_labels(held_out, samples.context)),
    }
    outputs = (rescaled(output, *slopes_and_offsets[output.name]) for output in head.network.outputs)
    return replace(head, network=replace(head.network, outputs=tuple(outputs)))


def _recent(draw: Draw, before: Cascade, random: np.random.Generator) -> Iterator[Samples]:
    """Draw from the latest batches of copies, while another thread makes and fits the next."""

    def make(own: np.random.Generator) -> Samples:
        samples = draw(own)
        return replace(samples, shapes=samples.fit_here(before)[POINTS])

    recent: deque[Samples] = deque(maxlen=_RECENT)
    with ThreadPoolExecutor(1) as maker:
        coming = deque(maker.submit(make, own) for own in random.spawn(_BATCHES_AHEAD))
        for step in count():
            if step % _REUSE == 0 or step < _RECENT:
                recent.append(coming.popleft().result())
                coming.append(maker.submit(make, *random.spawn(1)))
            yield recent[-1 if step < _RECENT else random.integers(len(recent))]


def _batches(
    context: TrainingContext,
    features: Features,
    settings: NetworkSettings,
    outputs: tuple[Declared, ...],
    source: Iterator[Samples],
    vary: Vary,
    random: np.random.Generator,
) -> Iterator[Batch]:
    through = probe(context.n_points, features)
    presumed = _PRESUMED_BESIDE_LABELS if np.isfinite(context.training.hidden).any() else _PRESUMED_ALONE
    for samples in source:
        samples = replace(samples, shapes=vary(samples))
        seen = samples.observe(through)
        copies = samples.copies
        good = np.ones(len(samples)) if outputs == STEP_OUTPUTS else trust_labels(samples, context)
        hidden_weights = np.where(np.isnan(copies.hidden), presumed, 1) * good[:, None]
        hidden_weights *= np.where(copies.weights == 1, 1, _PLACELESS_WEIGHT * (copies.weights > 0))
        yield Batch.of(
            features,
            seen.features,
            seen.nodes,
            steps=np.nan_to_num(seen.steps).clip(-1, 1),
            step_weights=copies.weights,
            hidden=np.nan_to_num(copies.hidden),
            hidden_weights=hidden_weights,
            good=good,
            kept=settings.dropout_mask(len(samples), random),
        )
