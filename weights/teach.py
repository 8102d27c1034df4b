"""Fine-tune the teacher: python -m weights.teach {1,2} DATA WORK

The first round learns from the human labels; the second goes on from it, with the photos that it has labelled.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import facefit
from facefit.evaluation.metrics import nme, recall_at_precision
from facefit.training.data.split import hold_out
from weights.data import landmark_faces
from weights.ensemble import model_labelled
from weights.teacher.descent import fine_tune
from weights.teacher.examples import Example, LabelledFaces
from weights.teacher.network import Teacher
from weights.teacher.predict import load_teacher, predict
from weights.teacher.rounds import FIRST, ROUNDS, Round

_OWN_SHARE = 0.55  # of the second round's examples, which the ensemble labelled


def held_out_report(teacher: Teacher, dataset: facefit.Dataset, side: int) -> str:
    faces = LabelledFaces.of(dataset)
    said = predict(teacher, faces.images, faces.points, faces.merl_rav, side)
    errors = nme(said.points, dataset.points, dataset.scheme)
    recall = recall_at_precision(said.covered, faces.covered)
    is_merl_rav = faces.merl_rav == 1
    return f"held-out NME {errors[~is_merl_rav].mean():.3f} and {errors[is_merl_rav].mean():.3f}, covered {recall:.2f}"


def main(schedule: Round, data: Path, work: Path) -> None:
    training, validation = hold_out(landmark_faces(data), 0)
    sets = [LabelledFaces.of(training)]
    if schedule is not FIRST:
        dataset, conventions = model_labelled(FIRST, data, work)
        own = LabelledFaces.of(dataset)
        # Only profiles' labels leave out what lies behind the head.
        behind = np.where(conventions[:, None] > 0.5, own.behind, np.nan)
        sets.append(replace(own, merl_rav=conventions, behind=behind))
    odds = [faces.odds() for faces in sets]
    torch.manual_seed(0)
    teacher = load_teacher(None if schedule is FIRST else FIRST.checkpoint(work))

    def draw(side: int, random: np.random.Generator) -> Example:
        which = int(len(sets) > 1 and random.random() < _OWN_SHARE)
        return sets[which].example(random.choice(len(odds[which]), p=odds[which]), side, random)

    fine_tune(
        teacher,
        draw,
        schedule,
        schedule.checkpoint(work),
        lambda side: held_out_report(teacher, validation, side),
    )


if __name__ == "__main__":
    main(ROUNDS[sys.argv[1]], *map(Path, sys.argv[2:]))
