"""Give a bundled linear model today's last heads, and keep its stages. It takes the place of `landmarks`."""

from dataclasses import dataclass, field, replace

import facefit
from facefit.cascade.cascade import Cascade
from facefit.training.context import TrainingContext
from facefit.training.data.confidence_samples import ConfidenceSamples
from facefit.training.heads.error import learn_error
from weights.build import Build


@dataclass(frozen=True)
class SameStages:
    """A recipe that learns only the expected error. `facefit.train` then adds the pose and the label offset."""

    method: str
    cascade: Cascade = field(repr=False)
    effort: float = 1.0

    def train(self, context: TrainingContext) -> Cascade:
        score = self.cascade.heads[0]
        samples = ConfidenceSamples.draw(context, self.effort).after(self.cascade.stages)
        return replace(self.cascade, heads=(score, learn_error(score.features, samples)))


def learn_last_heads(build: Build) -> None:
    model = facefit.load(build.name)
    recipe = SameStages(build.name, model.cascade)
    learnt = facefit.train(build.students_faces(), recipe, validation=build.held_out(), verbose=True)
    replace(model, cascade=learnt.cascade).save(build.model_file("landmarks"))
