"""The answers of the default model, and of the papers' methods, to the pipeline's questions."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import facefit
from facefit.cascade.heads import LabelOffset
from facefit.training.data.split import hold_out
from facefit.training.detector.calibrate import WEAK
from facefit.training.heads.label_offset import median_miss
from facefit.training.scenes import Scene
from weights.build import DetectorPlan
from weights.default.choose import chosen_faces, turned_renders
from weights.default.data import WithData, landmark_faces
from weights.default.find import found_faces
from weights.default.label import model_labelled
from weights.default.mesh_photos import labelled_photos
from weights.default.scenes import portraits, scenes_with_backgrounds
from weights.scenes import Split
from weights.sources import FLOWERS, MASK_SCENES, OBJECTS, PETS, PORTRAITS, WIDER
from weights.tables import Table
from weights.teacher.examples import LabelledFaces
from weights.teacher.rounds import Round

_HUMAN_COPIES = 3
_MERL_RAV_COPIES = 6
_OWN_SHARE = 0.55  # of the examples of the teacher's later rounds


class Default(WithData):
    name = "default"
    rounds = (
        Round(1, ((168, 2000), (224, 1500)), rate=3e-4, batch=64),
        Round(2, ((224, 2200), (252, 700)), rate=2e-4, batch=64, looks_twice=True),
    )
    # Chosen on the calibrating scenes. Its fit is quick and sure enough to rescue a weak candidate.
    detector_plan = DetectorPlan(28_000, propose_above=-1.7, scan_weight=1.2, weakest=-3.0)

    def human_labels(self) -> tuple[facefit.Dataset, facefit.Dataset]:
        """Those to learn from, and those that no teacher sees either."""
        return hold_out(landmark_faces(self.data), 0)

    def find(self) -> None:
        for source in (WIDER, MASK_SCENES, OBJECTS, FLOWERS, PETS, *PORTRAITS):
            found_faces(source, self)

    def teachers_labels(self, before: Round | None) -> list[tuple[LabelledFaces, float]]:
        human = LabelledFaces.of(self.human_labels()[0])
        return [(human, 1 - _OWN_SHARE), (self._own_labels(before), _OWN_SHARE)] if before else [(human, 1)]

    def teachers_check(self) -> facefit.Dataset:
        return self.held_out()

    def _own_labels(self, after: Round) -> LabelledFaces:
        """The photos as the teacher has labelled them."""
        dataset, conventions = model_labelled(after, chosen_faces(self), "chosen", self)
        own = LabelledFaces.of(dataset)
        # Only profiles' labels leave out what lies behind the head.
        behind = np.where(conventions[:, None] > 0.5, own.behind, np.nan)
        return replace(own, convention=conventions, behind=behind)

    def held_out(self) -> facefit.Dataset:
        return self.human_labels()[1]

    def measuring_faces(self) -> facefit.Dataset:
        return model_labelled(self.rounds[-1], chosen_faces(self), "chosen", self, measures=True)[0]

    def students_faces(self) -> facefit.Dataset:
        human, _ = self.human_labels()
        copies = np.where(np.isfinite(human.hidden).any(axis=1), _MERL_RAV_COPIES, _HUMAN_COPIES)
        faces = human[np.arange(len(human)).repeat(copies)]
        for name, photos in {"chosen": chosen_faces(self), "turned": turned_renders(self)}.items():
            faces += model_labelled(self.rounds[-1], photos, name, self)[0]
        return faces

    def scenes(self) -> Split:
        return scenes_with_backgrounds(self)

    def portraits(self) -> Iterator[Scene]:
        return portraits(self)

    def mesh_photos(self) -> Table:
        return labelled_photos(self)

    def finished(self, model: facefit.Model) -> facefit.Model:
        """Its label offset becomes the median way from its fits to people's labels. The teacher's dilute it."""
        human, _ = self.human_labels()
        *heads, own = model.cascade.heads
        plain = replace(model, cascade=replace(model.cascade, heads=tuple(heads)))
        fitted = np.concatenate([plain.align(sample.image, sample.box).points for sample in human])
        offset = LabelOffset(own.prototype, median_miss(fitted, human.points, own.prototype))
        return replace(model, cascade=replace(model.cascade, heads=(*heads, offset)))


class PapersMethod(Default):
    """It has the default's detector and scenes, and learns its points from people alone."""

    detector_plan = Default.detector_plan._replace(weakest=WEAK)

    def __init__(self, work: Path, data: Path, name: str) -> None:
        super().__init__(work, data)
        self.name = name

    def human_labels(self) -> tuple[facefit.Dataset, facefit.Dataset]:
        """MIX is measured on its paper's ground: 300W alone."""
        if self.name == "mix":
            return hold_out(facefit.read_dataset(self.data / "300w/train"), 0)
        return super().human_labels()

    def students_faces(self) -> facefit.Dataset:
        return self.human_labels()[0]

    def finished(self, model: facefit.Model) -> facefit.Model:
        return model
