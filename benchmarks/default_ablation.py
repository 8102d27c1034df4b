"""Why the default model is built as it is, measured on the faces held out from its training.

The experts are compared by training the last stage anew, with the same number of steps in all.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import logit

import facefit
from benchmarks.common import data_folder, table
from facefit.cascade.cascade import Cascade
from facefit.cascade.heads import ScoreHead
from facefit.cascade.outputs import OCCLUSION, SCORE
from facefit.cascade.stages import ViewStage
from facefit.evaluation.metrics import recall_at_precision
from facefit.training.context import TrainingContext
from facefit.training.data.augment import Augmentation
from facefit.training.data.confidence_samples import ConfidenceSamples
from facefit.training.heads.pose import view_angles
from facefit.training.methods.hpr_parts import landmark_graph
from facefit.training.methods.hpr_score import learn_scorer
from facefit.training.methods.neural import NeuralRecipe, with_mirror
from weights.default.data import landmark_faces
from weights.landmarks import STUDENT

LAST_PLAN = replace(STUDENT.stages[-1], steps=1200)


def three_experts(context: TrainingContext, coarse: list, recipe: NeuralRecipe):
    """One network for each view, on that view's faces and its own mean shape, gated by distance as in MIX."""
    both = context.copies(
        context.training, np.tile(range(len(context.training)), 2), Augmentation(), "mirrors"
    )
    yaw, unmirrored = view_angles(context, both.points), replace(context.scheme, mirror=None)
    views = (
        replace(context, scheme=unmirrored, training=both[kept])
        for kept in (yaw < -8, abs(yaw) < 22.5, yaw > 8)
    )
    stages = [recipe.learn_stage(view, coarse, LAST_PLAN) for view in views]
    return replace(stages[0], experts=tuple(stage.experts[0] for stage in stages), inverse_temperature=500.0)


@dataclass(frozen=True)
class Ablation:
    """A recipe only so that `train` prepares the same crops and split as the default had."""

    effort: float = 1.0
    method: str = "neural"

    def train(self, context: TrainingContext) -> Cascade:
        cascade = facefit.load().cascade
        *coarse, fine, last = cascade.stages
        before = [*coarse, fine]
        plain = with_mirror(last, None)
        samples = ConfidenceSamples.draw(context, 0.3).after(before)
        scorer = learn_scorer(plain.experts[0].features, samples, occlusion=True)
        scored = context.held_out.after(before).fit(heads=[ScoreHead(plain.experts[0].features, scorer)])
        (expert,) = plain.experts
        as_hpr = partial(ViewStage, expert.features, (expert.regressor,))
        variants = {
            "the default": [fine, last],
            "without the last stage": [fine],
            "last stage unmirrored": [fine, plain],
            "the same, with HPR's zeroing": [fine, as_hpr(scorer=replace(scorer, zero_above=0.7))],
            "the same, halting for half of the faces": [
                fine,
                as_hpr(scorer=scorer, halt_above=float(np.median(scored[SCORE]))),
            ],
            "last stage anew: one expert": [fine, NeuralRecipe(1.5).learn_stage(context, before, LAST_PLAN)],
            "last stage anew: three experts": [fine, three_experts(context, before, NeuralRecipe(0.5))],
        }
        turned, rows = np.abs(view_angles(context, context.held_out.truth)) > 45, []
        for name, stages in variants.items():
            fitted = context.held_out.after([*coarse, *stages])
            rows.append([name, *(f"{context.mean_error(fitted[kept]):.2f}" for kept in (~turned, turned))])
        table(["Validation NME", "yaw to 45°", "beyond"], rows)

        labels, graph = (
            context.held_out.copies.hidden[context.held_out.rows],
            landmark_graph(context.scheme, context.mean),
        )
        own = logit(context.held_out.fit(cascade.stages, cascade.heads)[OCCLUSION].clip(1e-6, 1 - 1e-6))
        spread = (own + (own[:, graph.neighbours] * graph.affinity).sum(axis=-1)) / 2
        recalls = [f"{recall_at_precision(scores, labels):.2f}" for scores in (own, spread)]
        table(
            ["Hidden points", "the default", "smoothed over HPR's graph"],
            [["recall at 80% precision", *recalls]],
        )
        return cascade


def main(data: Path) -> None:
    facefit.train(landmark_faces(data), Ablation())


if __name__ == "__main__":
    main(data_folder())
