"""Fine-tune the teacher. A later round goes on from the one before, also with the photos that it has labelled."""

from itertools import pairwise

import numpy as np

import facefit
from facefit.evaluation.metrics import nme, recall_at_precision
from facefit.training.detector.batches import draw_index
from weights.build import Build
from weights.teacher.examples import Example, LabelledFaces
from weights.teacher.rounds import Round


def _report(teacher, dataset: facefit.Dataset, side: int) -> str:
    from weights.teacher.predict import predict

    faces = LabelledFaces.of(dataset)
    said = predict(teacher, faces.images, faces.points, faces.convention, side)
    errors = nme(said.points, dataset.points, dataset.scheme)
    means = (f"{errors[faces.convention == each].mean():.3f}" for each in np.unique(faces.convention))
    recall = recall_at_precision(said.covered, faces.covered)
    return f"held-out NME {' and '.join(means)}, covered {recall:.2f}"


def _teach_round(build: Build, schedule: Round, before: Round | None) -> None:
    import torch

    from weights.teacher.descent import fine_tune
    from weights.teacher.predict import load_teacher

    sets, shares = zip(*build.teachers_labels(before), strict=True)
    cumulative_odds = [faces.odds().cumsum() for faces in sets]
    held_out = build.teachers_check()
    torch.manual_seed(0)
    teacher = load_teacher(build.work, before and before.checkpoint(build.folder))

    def draw(side: int, random: np.random.Generator) -> Example:
        which = random.choice(len(sets), p=shares)
        return sets[which].example(draw_index(cumulative_odds[which], random), side, random)

    checkpoint = schedule.checkpoint(build.folder)
    fine_tune(teacher, draw, schedule, checkpoint, lambda side: _report(teacher, held_out, side))


def teach(build: Build) -> None:
    for before, schedule in pairwise((None, *build.rounds)):
        _teach_round(build, schedule, before)
