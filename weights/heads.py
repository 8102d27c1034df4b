"""Give a bundled linear model today's last heads, and keep its stages: python -m weights.heads {mix,hpr} DATA"""

import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import facefit
from facefit.cascade.cascade import Cascade
from facefit.modelfile.bundle import BUNDLED_FOLDER
from facefit.training.context import TrainingContext
from facefit.training.data.confidence_samples import ConfidenceSamples
from facefit.training.data.split import hold_out
from facefit.training.heads.error import learn_error
from weights.data import human_labels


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


def main(name: str, data: Path) -> None:
    model = facefit.load(name)
    training, held_out = hold_out(human_labels(name, data), 0)
    learnt = facefit.train(training, SameStages(name, model.cascade), validation=held_out, verbose=True)
    replace(model, cascade=learnt.cascade).save(BUNDLED_FOLDER / f"{name}.safetensors")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
