"""What the pipeline's steps ask of a build. The default and the open model differ in the answers alone."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import facefit
from facefit.training.log import TrainingLog
from facefit.training.scenes import Scene
from weights.record import Record
from weights.scenes import Split
from weights.tables import Table, joined, kept
from weights.teacher.examples import LabelledFaces
from weights.teacher.rounds import Round

_CHUNK = 1000


class DetectorPlan(NamedTuple):
    """See `VerifiedDetector`. `weakest` is the logit from which the model fits a candidate."""

    verifier_steps: int
    propose_above: float
    scan_weight: float
    weakest: float


class Build(ABC):
    """Its results lie in its own folder of WORK. Tables name their images from WORK."""

    name: str  # of the bundled model
    rounds: tuple[Round, ...]  # of the teacher
    effort = 1.0  # of the cascade's training
    detector_plan: DetectorPlan

    def __init__(self, work: Path, folder: str, data: Path | None, *, only_open: bool) -> None:
        self.work = work
        self.folder = work / folder
        self.record = Record(work, folder, data, only_open=only_open)

    def kept(self, name: str, make: Callable[[], Table]) -> Table:
        file = self.folder / f"{name}.npz"
        if self.record.step is None and not file.exists():  # what it reads would not be recorded
            raise SystemExit(f"{file} is missing; run `python -m weights {self.folder.name} {self.work}`")
        return kept(file, make)

    def kept_in_chunks(self, name: str, count: int, make: Callable[[slice], Table]) -> Table:
        """The tables that `make` gives for each run of the items, joined."""
        firsts = range(0, count, _CHUNK)
        return joined(
            self.kept(f"{name}/{first}", lambda first=first: make(slice(first, first + _CHUNK)))
            for first in TrainingLog(verbose=True).track(firsts, len(firsts), name)
        )

    def model_file(self, step: str) -> Path:
        """The model as this step left it."""
        return self.folder / f"{self.name}-{step}.safetensors"

    @abstractmethod
    def find(self) -> None:
        """Find the photos' faces, and fit them roughly."""

    @abstractmethod
    def teachers_labels(self, before: Round | None) -> list[tuple[LabelledFaces, float]]:
        """What the teacher learns from in the round after `before`, with each set's share of its examples."""

    @abstractmethod
    def teachers_check(self) -> facefit.Dataset:
        """Faces like those, that it is measured on as it learns."""

    @abstractmethod
    def held_out(self) -> facefit.Dataset:
        """Faces that no landmarks are learnt from, to calibrate on."""

    @abstractmethod
    def measuring_faces(self) -> facefit.Dataset:
        """The subjects of FairFace's measuring tenth, model-labelled, however unsure the teacher is."""

    @abstractmethod
    def students_faces(self) -> facefit.Dataset: ...

    @abstractmethod
    def scenes(self) -> Split:
        """Those with backgrounds."""

    @abstractmethod
    def portraits(self) -> Iterator[Scene]:
        """More faces for the detector."""

    @abstractmethod
    def mesh_photos(self) -> Table:
        """`image`, MediaPipe's `mesh` and `expressions`, and whether the face only `measures`."""

    def finished(self, model: facefit.Model) -> facefit.Model:
        """The trained student, as it is to be kept."""
        return model
