"""Train a build's cascade. The student learns from a teacher's labels too; the papers' methods from people's alone."""

from dataclasses import replace

import facefit
from facefit.training.data.augment import Augmentation
from facefit.training.methods.network import NetworkSettings
from facefit.training.methods.neural import NeuralRecipe, StagePlan
from facefit.training.recipes import Recipe
from weights.build import Build
from weights.detector import trained_detector

# With tens of thousands of faces, networks can be wide and need little to keep them from learning by heart.
_COARSE = NetworkSettings(n_features=16, n_units=192, dropout=0.0, rate=1.5e-3, decay=0.04, whitens=True)
_FINE = NetworkSettings(n_features=32, n_units=256, dropout=0.0, rate=8e-4, decay=0.06, whitens=True)
_ROUGH = Augmentation(warp=0.6, light=0.8, roll=0.1, occluded=0.2, coarse=0.1, shrink=2, cut=0.1)
_GENTLE = Augmentation(warp=0.4, light=0.6, roll=0.1, occluded=0.1, coarse=0.03, cut=0.04)
_MISLEADING = Augmentation(warp=1.3, light=1.0, roll=0.1, occluded=0.2, coarse=0.15, cut=0.12)
STUDENT = NeuralRecipe(
    stages=(
        StagePlan(32, (3, 6), _COARSE, 12_000, _ROUGH),
        StagePlan(52, (3, 7), _COARSE, 30_000, _ROUGH, swapped=0.2, continues=0),
        StagePlan(80, (3, 7), _FINE, 83_000, _GENTLE, swapped=0.2, continues=1),
        StagePlan(112, (3, 7), _FINE, 109_000, _GENTLE, swapped=0.2, is_mirrored=True, continues=2),
    ),
    confidence=StagePlan(
        60,
        (3, 7),
        replace(_COARSE, dropout=0.2, decay=0.25),  # it would learn the few human labels by heart
        24_000,
        _MISLEADING,
        is_mirrored=True,
        continues=1,
    ),
    winks=0.12,
)
_SCENES_EVERY = 3  # these give the confidence thousands of candidates


def _train(build: Build, method: str | Recipe) -> None:
    model = facefit.train(
        build.students_faces(),
        method,
        effort=build.effort,
        face_detector=trained_detector(build),
        validation=build.held_out(),
        scenes=build.scenes().training[::_SCENES_EVERY],
        checkpoints=build.folder / "checkpoints",
        verbose=True,
    )
    build.finished(model).save(build.model_file("landmarks"))


def train_student(build: Build) -> None:
    _train(build, STUDENT)


def train_papers_method(build: Build) -> None:
    _train(build, build.name)
