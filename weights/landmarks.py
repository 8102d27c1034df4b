"""Rebuild a bundled model: python -m weights.landmarks {default,mix,hpr} DATA WORK

The default learns from the human labels and the ensemble's; the papers' methods from the human labels alone.
"""

import sys
from pathlib import Path

import numpy as np

import facefit
from facefit.training.data.augment import Augmentation
from facefit.training.data.split import hold_out
from facefit.training.methods.network import NetworkSettings
from facefit.training.methods.neural import NeuralRecipe, StagePlan
from weights import search
from weights.data import landmark_faces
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
        StagePlan(52, (3, 7), _COARSE, 16_000, _ROUGH, swapped=0.2, continues=0),
        StagePlan(80, (3, 7), _FINE, 24_000, _GENTLE, swapped=0.2, continues=1),
        StagePlan(112, (3, 7), _FINE, 26_000, _GENTLE, swapped=0.2, is_mirrored=True, continues=2),
    ),
    confidence=StagePlan(64, (2, 5), _COARSE, 15_000, _MISLEADING, continues=1),
)
_SCENES_EVERY = 3  # these give the confidence thousands of candidates
_HUMAN_COPIES = 2
_MERL_RAV_COPIES = 4


def student_faces(data: Path, work: Path) -> tuple[facefit.Dataset, facefit.Dataset]:
    """To train on, and to calibrate on. The latter have human labels, and no teacher has seen them."""
    human, held_out = hold_out(landmark_faces(data), 0)
    copies = np.where(np.isfinite(human.hidden).any(axis=1), _MERL_RAV_COPIES, _HUMAN_COPIES)
    faces = human[np.arange(len(human)).repeat(copies)] + model_labelled(last_round(work), data, work)[0]
    sources = (f"{source.name} (model-labelled)" for source in (*PORTRAITS, WIDER, MASK_SCENES))
    return facefit.Dataset(human.scheme, faces, (*human.sources, *sources)), held_out


def main(name: str, data: Path, work: Path) -> None:
    scenes = scenes_with_backgrounds(data, work)
    if name == "default":
        faces, held_out = student_faces(data, work)
    else:  # MIX is measured on its paper's ground: 300W alone
        faces, held_out = hold_out(
            facefit.read_dataset(data / "300w/train") if name == "mix" else landmark_faces(data), 0
        )
    model = facefit.train(
        faces,
        STUDENT if name == "default" else name,
        validation=held_out,
        scenes=scenes.training[::_SCENES_EVERY],
        terms=TERMS,
        checkpoints=work / "checkpoints",
        verbose=True,
    )
    search.bundle(name, model, scenes.calibrating, held_out)


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
