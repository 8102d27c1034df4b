"""The open model's answers to the pipeline's questions."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

import facefit
from facefit.detection.verifier import VerifiedDetector
from facefit.training.detector.calibrate import WEAK
from facefit.training.scenes import Scene
from weights.build import Build, DetectorPlan
from weights.open.faces import as_dataset, as_teachers, chosen_faces, model_labelled, rough_faces
from weights.open.find import found_faces, tenths
from weights.open.renders import N_FOR_POINTS, renders
from weights.open.scenes import rendered_portraits, scenes
from weights.scenes import Split
from weights.sources import CALIBRATING
from weights.tables import Table, rows_of
from weights.teacher.examples import LabelledFaces
from weights.teacher.rounds import Round

_PHOTO_COPIES = 2  # beside the renders
_N_HELD_OUT = 500


class Open(Build):
    name = "open"
    rounds = (Round(1, ((112, 2000), (140, 1000)), rate=2e-4),)
    effort = 0.35  # it has a third of the default's photos
    # The default's thresholds were chosen on WIDER, so these are the plain ones: both networks count alike.
    detector_plan = DetectorPlan(12_000, VerifiedDetector.propose_above, 1.0, WEAK)

    def __init__(self, work: Path) -> None:
        super().__init__(work, self.name, None, only_open=True)

    def find(self) -> None:
        found_faces(self)

    def teachers_labels(self, before: Round | None) -> list[tuple[LabelledFaces, float]]:
        return [(as_teachers(self, faces), 0.5) for faces in (self._teaching(self._sure()), self._renders())]

    def teachers_check(self) -> facefit.Dataset:
        return as_dataset(self, self._held_out(self._sure()))

    def held_out(self) -> facefit.Dataset:
        return as_dataset(self, self._held_out(self._trusted()))

    def measuring_faces(self) -> facefit.Dataset:
        faces = model_labelled(self)
        return as_dataset(self, rows_of(faces, faces["measures"] & faces["is_subject"]))

    def students_faces(self) -> facefit.Dataset:
        photos = as_dataset(self, self._teaching(self._trusted()))
        return photos[np.arange(len(photos)).repeat(_PHOTO_COPIES)] + as_dataset(self, self._renders())

    def scenes(self) -> Split:
        return scenes(self)

    def portraits(self) -> Iterator[Scene]:
        return rendered_portraits(self)

    def mesh_photos(self) -> Table:
        rough = rough_faces(self)
        return rows_of(found_faces(self), rough["is_sure"] & rough["is_large"])

    def _sure(self) -> Table:
        faces = chosen_faces(self)
        return rows_of(faces, faces["is_sure"])

    def _trusted(self) -> Table:
        faces = model_labelled(self)
        return rows_of(faces, faces["is_trusted"])

    def _renders(self) -> Table:
        heads = renders(self, N_FOR_POINTS)
        return rows_of(heads, ~heads["measures"])

    @cached_property
    def _held_out_images(self) -> np.ndarray:
        images = np.unique(chosen_faces(self)["image"])
        return images[tenths(images) == CALIBRATING][:_N_HELD_OUT]

    def _is_held_out(self, faces: Table) -> np.ndarray:
        return np.isin(faces["image"], self._held_out_images)

    def _held_out(self, faces: Table) -> Table:
        return rows_of(faces, self._is_held_out(faces))

    def _teaching(self, faces: Table) -> Table:
        return rows_of(faces, ~faces["measures"] & ~self._is_held_out(faces))
