"""Rebuild a bundled model: python -m weights.landmarks {default,mix,hpr} DATA WORK

The default learns from the human labels and the ensemble's; the papers' methods from the human labels alone.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import facefit
from facefit.cascade.heads import LabelOffset
from facefit.training.data.augment import Augmentation
from facefit.training.data.split import hold_out
from facefit.training.heads.label_offset import median_miss
from facefit.training.methods.network import NetworkSettings
from facefit.training.methods.neural import NeuralRecipe, StagePlan
from weights import search
from weights.data import human_labels
from weights.ensemble import model_labelled
from weights.scenes import scenes_with_backgrounds
from weights.sources import MASK_SCENES, PORTRAITS, WIDER
from weights.teacher.rounds import last_round

TERMS = "Non-commercial research only: the terms of its training data exclude commercial use."

# With tens of thousands of faces, networks can be wide and need little to keep them from learning by heart.
_COARSE = NetworkSettings(n_features=16, n_units=192, dropout=0.0, rate=1.5e-3, decay=0.04, whitens=True)
_FINE = NetworkSettings(n_features=32, n_units=256, dropout=0.0, rate=8e-4, decay=0.06, whitens=True)
_ROUGH = Augmentation(warp=0.6, light=0.8, roll=0.1, occluded=0.2, coarse=0.1, shrink=2)
_GENTLE = Augmentation(warp=0.4, light=0.6, roll=0.1, occluded=0.1, coarse=0.03)
_MISLEADING = Augmentation(warp=0.6, light=0.9, roll=0.1, occluded=0.12, coarse=0.15)
STUDENT = NeuralRecipe(
    stages=(
        StagePlan(32, (3, 6), _COARSE, 12_000, _ROUGH),
        StagePlan(52, (3, 7), _COARSE, 18_000, _ROUGH, swapped=0.2, continues=0),
        StagePlan(80, (3, 7), _FINE, 42_000, _GENTLE, swapped=0.2, continues=1),
        StagePlan(112, (3, 7), _FINE, 50_000, _GENTLE, swapped=0.2, is_mirrored=True, continues=2),
    ),
    confidence=StagePlan(
        60,
        (3, 7),
        replace(_COARSE, dropout=0.05, decay=0.08),
        14_000,
        _MISLEADING,
        is_mirrored=True,
        continues=1,
    ),
)
_SCENES_EVERY = 3  # these give the confidence thousands of candidates
_HUMAN_COPIES = 2
_MERL_RAV_COPIES = 4


def student_faces(human: facefit.Dataset, labelled: facefit.Dataset) -> facefit.Dataset:
    copies = np.where(np.isfinite(human.hidden).any(axis=1), _MERL_RAV_COPIES, _HUMAN_COPIES)
    faces = human[np.arange(len(human)).repeat(copies)] + labelled
    sources = (f"{source.name} (model-labelled)" for source in (*PORTRAITS, WIDER, MASK_SCENES))
    return facefit.Dataset(human.scheme, faces, (*human.sources, *sources))


def with_offset_of(human: facefit.Dataset, model: facefit.Model) -> facefit.Model:
    """Its label offset becomes the median way from its fits to these labels. The ensemble's would dilute that."""
    *heads, own = model.cascade.heads
    plain = replace(model, cascade=replace(model.cascade, heads=tuple(heads)))
    fitted = np.concatenate([plain.align(sample.image, sample.box).points for sample in human])
    offset = LabelOffset(own.prototype, median_miss(fitted, human.points, own.prototype))
    return replace(model, cascade=replace(model.cascade, heads=(*heads, offset)))


def main(name: str, data: Path, work: Path) -> None:
    scenes = scenes_with_backgrounds(data, work)
    human, held_out = hold_out(human_labels(name, data), 0)  # no teacher has seen the held-out faces
    train = partial(
        facefit.train,
        validation=held_out,
        scenes=scenes.training[::_SCENES_EVERY],
        terms=TERMS,
        checkpoints=work / "checkpoints",
        verbose=True,
    )
    if name == "default":
        faces = student_faces(human, model_labelled(last_round(work), data, work)[0])
        model = with_offset_of(human, train(faces, STUDENT))
    else:
        model = train(human, name)
    search.bundle(name, model, scenes.calibrating, held_out)


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
