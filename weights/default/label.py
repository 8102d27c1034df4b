"""Ask each member of the ensemble about the chosen faces.

All also look at faces with human labels, on which `ensemble.py` learns to read the peers' points, and is measured.
"""

import numpy as np

import facefit
from facefit._native.sampling import as_pictures
from facefit._util.parallel import in_parallel
from facefit.images import read_image
from facefit.training.data.split import hold_out
from weights.default.data import WithData, landmark_faces
from weights.default.find import SURE, first_model
from weights.tables import Table
from weights.teacher.opinions import opinions
from weights.teacher.rounds import Round

# Between these degrees of yaw, labels pass from 300W's convention to MERL-RAV's, which alone covers profiles.
_CONVENTION_YAWS = (30, 50)
_REFINING_STAGES = 3


def human_faces(build: WithData) -> Table:
    """As `chosen_faces`, with their `labels`: the held-out faces, which are `measures`, and then those of 300W."""

    def fit() -> Table:
        training, held_out = hold_out(landmark_faces(build.data), 0)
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

    return build.kept("human", fit)


def convention(faces: Table) -> np.ndarray:
    """(n,) from 0 for 300W's to 1 for MERL-RAV's."""
    return np.interp(np.abs(faces["pose"][:, 1]), _CONVENTION_YAWS, (0, 1))


def peers_opinions(faces: Table, name: str, build: WithData) -> Table:
    def look(rows: slice) -> Table:
        from weights.default.peers import Peers

        return Peers(build.work).look(
            [build.work / image for image in faces["image"][rows]], faces["points"][rows]
        )

    return build.kept_in_chunks(f"peers/{name}", len(faces["image"]), look)


def teachers_opinions(after: Round, faces: Table, name: str, build: WithData) -> Table:
    """Its `opinions`, and its points `refined` by the bundled cascade, which places edges more exactly."""

    def refine(rows: slice) -> Table:
        cascade = first_model().cascade
        first = len(cascade.stages) - _REFINING_STAGES

        def fit(row: int) -> np.ndarray:
            pictures = as_pictures(read_image(build.work / faces["image"][row]))
            return cascade.run(pictures, said["points"][row, None], first)["points"]

        return {"refined": np.concatenate(in_parallel(fit, range(len(faces["image"]))[rows]))}

    asked = {"is_sure": faces["confidence"] >= SURE, "convention": convention(faces)}
    said = opinions(build, after, faces | asked, name)
    return said | build.kept_in_chunks(f"teacher-{after.number}/{name}-refined", len(faces["image"]), refine)
