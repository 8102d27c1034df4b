"""What a worker does with one picture of a run: fit it, draw it, and put the result in the output's form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit._util.files import replacing
from facefit.batch.fitting import Fitter
from facefit.batch.pictures import Picture
from facefit.dataset import Sample
from facefit.errors import FacefitError
from facefit.faces import Faces
from facefit.images import read_image
from facefit.results.rows import Rows, format_rows, to_samples

Box = tuple[float, ...] | None  # None is the whole picture


class Outcome(NamedTuple):
    path: Path
    faces: int = 0
    rows: Rows | None = None
    samples: Sequence[Sample] = ()
    failure: str | None = None


@dataclass(frozen=True)
class Job:
    """Called with each picture.

    Attributes:
        kind: of result rows; None for the samples that annotation formats take.
        boxes: to fit in every picture, instead of searching it.
        redraw: whether a drawing that exists is replaced, or kept as the work of an interrupted run.
    """

    fitter: Fitter
    kind: str | None
    boxes: Sequence[Box] = ()
    draw: Path | None = None
    redraw: bool = False

    def __call__(self, picture: Picture) -> Outcome:
        try:
            with self.fitter.locating(picture.path) as path:
                faces, originals = self._fit(path, picture.objects)
                if self.draw:
                    self._draw(
                        path, faces, picture._replace(path=path).drawing(self.fitter.folder / self.draw)
                    )
        except FacefitError as error:
            return Outcome(picture.path, failure=str(error))
        if self.kind:
            return Outcome(
                picture.path, len(faces), format_rows(faces, self.kind, {"file": str(picture.path)})
            )
        return Outcome(picture.path, len(faces), samples=to_samples(path, faces, originals))

    def _fit(self, path: Path, objects: Sequence[Sample] | None) -> tuple[Faces, Sequence[Sample]]:
        """The faces, and for each the annotation whose id and scale it keeps."""
        if not self.boxes and (objects is None or self._needs_search(objects)):
            faces = self.fitter.find(path)
            if not objects or len(objects) == len(faces) == 1:
                return faces, objects or ()
            return faces, [replace(objects[0], id=None)] * len(faces)  # nothing says which is which
        pixels = read_image(path)
        whole = (0, 0, pixels.shape[1], pixels.shape[0])
        boxes = [sample.box for sample in objects] if objects else np.array([b or whole for b in self.boxes])
        faces = self.fitter.model.align(pixels, boxes)
        assert faces.confidence is not None
        kept = faces.confidence >= (self.fitter.min_confidence or 0)
        return faces[kept], list(compress(objects or (), kept))

    def _needs_search(self, objects: Sequence[Sample]) -> bool:
        # A model of whole pictures has never seen a box that is tight around the points.
        if self.fitter.model.whole_image and len(objects) == 1 and not objects[0].has_box:
            return True
        return bool(objects) and all(np.isnan(sample.box).any() for sample in objects)

    def _draw(self, path: Path, faces: Faces, target: Path) -> None:
        from facefit.drawing import draw_faces

        if self.redraw or not target.exists():
            with replacing(target) as temporary:
                draw_faces(path, faces).save(temporary, quality=92, compress_level=3)
