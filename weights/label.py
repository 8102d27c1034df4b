"""Ask each member of the ensemble about the chosen faces: python -m weights.label {1,2} DATA WORK

The number is the teacher's round. All also look at faces with human labels, on which `ensemble.py` learns to
read the peers' points, and is measured.
"""

import sys
from pathlib import Path

import numpy as np

import facefit
from facefit._native.sampling import as_pictures
from facefit.images import read_image
from facefit.training.data.split import hold_out
from weights.choose import chosen_faces
from weights.data import landmark_faces
from weights.find import SURE, first_model
from weights.steps import Table, kept, kept_in_chunks, rows_of
from weights.teacher.rounds import ROUNDS, Round

# Between these degrees of yaw, labels pass from 300W's convention to MERL-RAV's, which alone covers profiles.
_CONVENTION_YAWS = (30, 50)
_REFINING_STAGES = 3


def human_faces(data: Path, work: Path) -> Table:
    """As `chosen_faces`, with their `labels`: the held-out faces, which are `measures`, and then those of 300W."""

    def fit() -> Table:
        training, held_out = hold_out(landmark_faces(data), 0)
        dataset: facefit.Dataset = held_out + training[~np.isfinite(training.hidden).any(axis=1)]
        fits = [first_model().align(sample.image, sample.box) for sample in dataset]
        return {
            "image": np.array([str(sample.image.resolve()) for sample in dataset]),
            "labels": dataset.points,
            "hidden": dataset.hidden,
            "measures": np.arange(len(dataset)) < len(held_out),
            **{
                name: np.concatenate([getattr(fit, name) for fit in fits])
                for name in ("points", "confidence", "pose")
            },
        }

    return kept(work / "human.npz", fit)


def convention(faces: Table) -> np.ndarray:
    """(n,) from 0 for 300W's to 1 for MERL-RAV's."""
    return np.interp(np.abs(faces["pose"][:, 1]), _CONVENTION_YAWS, (0, 1))


def peers_opinions(faces: Table, name: str, work: Path) -> Table:
    def look(rows: slice) -> Table:
        from weights.peers import Peers

        return Peers(work).look([work / image for image in faces["image"][rows]], faces["points"][rows])

    return kept_in_chunks(work / "peers" / name, len(faces["image"]), look)


def teachers_opinions(after: Round, faces: Table, name: str, work: Path) -> Table:
    """Its `Prediction`, the `rough` points that framed it, and its points `refined` by the bundled cascade, which
    places edges more exactly."""

    def look(rows: slice) -> Table:
        from weights.teacher.predict import load_teacher, predict, quickened

        teacher = quickened(load_teacher(after.checkpoint(work)))
        side = after.sides[-1]
        some = rows_of(faces, rows)
        images = np.array([work / image for image in some["image"]])
        rough = some["points"].copy()
        unsure = np.flatnonzero(some["confidence"] < SURE)
        if len(unsure):  # a first look, at their mirror images, frames those faces
            rough[unsure] = predict(
                teacher, images[unsure], rough[unsure], convention(some)[unsure], side, mirrored=True
            ).points
        return predict(teacher, images, rough, convention(some), side)._asdict() | {"rough": rough}

    def refine(rows: slice) -> Table:
        cascade = first_model().cascade
        fits = (
            cascade.run(
                as_pictures(read_image(work / image)), points[None], len(cascade.stages) - _REFINING_STAGES
            )
            for image, points in zip(faces["image"][rows], said["points"][rows], strict=True)
        )
        return {"refined": np.concatenate([fit["points"] for fit in fits])}

    folder = work / f"teacher-{after.number}"
    said = kept_in_chunks(folder / name, len(faces["image"]), look)
    return said | kept_in_chunks(folder / f"{name}-refined", len(faces["image"]), refine)


def main(number: str, data: Path, work: Path) -> None:
    after = ROUNDS[number]
    human = human_faces(data, work)
    chosen = chosen_faces(data, work)
    peers_opinions(human, "human", work)
    peers_opinions(chosen, "chosen", work)
    teachers_opinions(after, rows_of(human, human["measures"]), "human", work)
    teachers_opinions(after, chosen, "chosen", work)


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
